"""What a compilation tells its user: what it guessed or gave up, and an option that would pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tenfold.compiler.ir.classes import Task
from tenfold.compiler.ir.graph import Graph, Polynomial
from tenfold.compiler.options import CLASSIFICATION, REGRESSION, Options
from tenfold.errors import DepthError

from ..ranges import Ranges
from .accuracy import DEFAULT_AGREEMENT
from .activations import OutOfReachError
from .efforts import Effort
from .intervals import Span
from .survey import Survey

_AGREEMENTS = (0.999, 0.99, 0.95, 0.9, 0.8, 0.5)
# How many options are tried for an error to suggest, by a model of up to so much work. For a larger
# one, each try would take many minutes.
_SUGGESTIONS = {1e7: 3, 5e8: 1}


def on_guess(task: Task) -> str:
    other = REGRESSION if task.name == CLASSIFICATION else CLASSIFICATION
    return (
        f'The task was guessed to be "{task.name}", which sets the goals for accuracy. '
        f'Say task="{task.name}" or task="{other}".'
    )


def on_agreement(agreement: float) -> str:
    return (
        f"No polynomials reach the usual agreement of {DEFAULT_AGREEMENT:.0%}, as the model's "
        f"scores are too close on these samples. About {math.floor(100 * agreement)}% of such "
        "inputs keep their class. Check that the samples are like real inputs, and scaled as the "
        "model expects."
    )


def on_effort(effort: Effort, errors: Sequence[float]) -> Iterator[str]:
    if effort.ease > 1:
        yield (
            "The usual goals for accuracy are out of reach for this model or this memory, so they "
            f"were eased. An output may be off by {max(errors):g}; see the report."
        )
    if effort.tails is None:
        yield (
            "The goals for accuracy leave no room for rare values, so more than one ordinary input "
            "in 1,000 may be refused. Give more samples, or ask for less accuracy."
        )
    if max(errors) > (effort.options.tolerance or math.inf):
        yield (
            "tolerance= holds near the samples, but the client's last steps magnify errors "
            f"elsewhere, up to {max(errors):g}."
        )


def on_stated_range(graph: Graph, spans: dict[int, Span], ranges: Ranges) -> Iterator[str]:
    """A warning if part of `input_range` may be refused, with the cost of accepting all of it."""
    guarded = {node.operand for node in graph.nodes if isinstance(node, Polynomial)}
    ratios = (proof / bound for proof, bound in zip(ranges.proved, ranges.bounds, strict=True))
    short = {number: ratio for number, ratio in enumerate(ratios) if number not in guarded}
    cost = "bits for each product after it"
    if any(span.shortfall > 1 for span in spans.values()):
        short, cost = {number: span.shortfall for number, span in spans.items()}, "levels of depth"
    short = {number: min(ratio, 2.0**64) for number, ratio in short.items()}
    if short[number := max(short, key=short.__getitem__)] > 1:
        doublings = math.ceil(math.log2(short[number]))
        yield (
            "Inputs within input_range that are unlike the samples may be refused. To be sure of "
            f"accepting them all, layer {graph.nodes[number].label!r} needs a range up to "
            f"2**{doublings} times as wide, which costs about {doublings} more {cost}, and that is "
            "too much. Add such inputs to the samples, or narrow input_range."
        )


def explained(
    error: DepthError, options: Options, survey: Survey, passes: Callable[[Options], bool]
) -> DepthError:
    """The error, with the goal and the layer at fault, and an option that was tried and passes."""
    graph, text = survey.graph, str(error)
    if not isinstance(error, OutOfReachError):
        stated = {"tolerance": options.tolerance, "agreement": options.agreement}
        goal = " with ".join(f"{name}={value:g}" for name, value in stated.items() if value)
        last = graph.nodes[graph.outputs[0].node].label
        text = f"{goal or 'the default accuracy'} cannot be kept as far as layer {last!r}: {text}"
    tries = next((count for work, count in _SUGGESTIONS.items() if graph.work <= work), 0)
    unstated = replace(options, agreement=None)
    if options.agreement is not None and options.tolerance is None:
        for share in [share for share in _AGREEMENTS if share < options.agreement][: 2 * tries]:
            if passes(replace(options, agreement=share)):
                return DepthError(f"{text} It compiles with agreement={share:g}.")
    for _, tolerance in zip(range(tries), _tolerances(error, options, survey), strict=False):
        if passes(replace(unstated, tolerance=tolerance)):
            alone = " and no agreement" * (options.agreement is not None)
            return DepthError(f"{text} It compiles with tolerance={tolerance:g}{alone}.")
    if isinstance(error, OutOfReachError):
        text += " Use a model with fewer or smoother activations."
    return DepthError(text)


def _tolerances(error: DepthError, options: Options, survey: Survey) -> Iterator[float]:
    """Round numbers, from the least that is likely to pass."""
    size = max(float(np.abs(values).max()) for values in survey.exact)
    tolerance, factor = max(16 * (options.tolerance or 0), size * 2.0**-10), 32
    if isinstance(error, OutOfReachError):
        tolerance, factor = 1.5 * max(*error.worst_errors(), options.tolerance or 0), 3
    while 2.0**-100 < tolerance < 2.0**100:
        unit = 10.0 ** math.floor(math.log10(tolerance))
        yield float(f"{math.ceil(tolerance / unit) * unit:g}")
        tolerance *= factor
