"""The compiler's passes, in order, and what it gives up when they fail."""

from __future__ import annotations

import json
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import _native
from ..errors import DepthError, RangeError, UnsupportedError
from ..progress import stages
from .accuracy import Goals
from .activations import OutOfReachError, Search
from .classes import find_task
from .emit import Public
from .graph import Graph, Polynomial
from .inputs import input_ranges
from .intervals import Span, choose_spans
from .options import CLASSIFICATION, REGRESSION, Options
from .planning import plan
from .proofs import prove_ranges
from .ranges import Ranges, calibrate
from .schedule import schedule
from .survey import Survey
from .tails import Tails
from .traced import Traced

# To accept every input in range, activations get up to this many times their usual intervals; or
# the second, if a stated range leaves room beyond the samples. Where that is not enough they get
# the first, unless they would need over the third.
_COVER, _ROOMY_COVER, _HOPELESS = 4.0, 64.0, 256.0
# Nor may that take a server beyond this many bytes, unless `memory=` allows it.
_COVER_MEMORY = 4 << 30
# Default goals that are out of reach first allow this many times their errors.
_EASE = 4.0
_AGREEMENTS = (0.999, 0.99, 0.95, 0.9, 0.8, 0.5)
# How many options are tried for an error to suggest: by a small model, and by one of more work.
_SUGGESTIONS, _MUCH_WORK = (3, 1), 1e7

_FAILURES = (DepthError, RangeError, UnsupportedError)


class Effort(NamedTuple):
    # What the activations' intervals leave room for.
    tails: Tails
    # How many times their usual errors the default goals allow.
    ease: float = 1.0
    # How many times its usual width a range may take, towards refusing no input.
    cover: float = 1.0


def build(traced: Traced, options: Options) -> _native.Model:
    with stages("Compiling", 4) as begin, np.errstate(all="ignore"):
        begin("finding ranges")
        program, cautions = _Compilation(traced, options, begin).run()
        begin("storing weights")
        model = _native.Model(program)
    for caution in cautions:
        warnings.warn(caution, stacklevel=3)
    return model


class _Compilation:
    def __init__(self, traced: Traced, options: Options, begin: Callable[[str], None]) -> None:
        self._traced, self._options, self._begin = traced, options, begin
        graph = traced.graph
        self._inputs = input_ranges(graph, traced.samples, options.input_range, traced.input_range)
        self._survey = Survey(traced, self._inputs)
        self._task = find_task(traced, options, self._survey.exact)
        self._proved = prove_ranges(graph, self._inputs.accepted) if self._survey.extremes else []

    def run(self) -> tuple[_native.Program, list[str]]:
        options = self._options
        frugal = replace(options, memory=options.memory or min(options.room, _COVER_MEMORY))
        for effort in self._covering():
            try:
                return self._attempt(effort, frugal)
            except _FAILURES:
                continue
        *efforts, last = self._efforts(options)
        for effort in efforts:
            try:
                return self._attempt(effort, options)
            except _FAILURES:
                continue
        try:
            return self._attempt(last, options)
        except DepthError as error:
            raise DepthError(self._explained(error)) from None

    def _spans(self, effort: Effort) -> dict[int, Span]:
        graph, extremes = self._traced.graph, self._survey.extremes
        return choose_spans(graph, extremes, self._proved, effort.tails, effort.cover)

    def _covering(self) -> Iterator[Effort]:
        """Efforts to refuse nothing within a stated range. In a batch that is worth trying too,
        since one sample that is far beyond an activation's interval spoils its whole group."""
        inputs, tails = self._inputs, self._inputs.tails
        shortfall = max((x.shortfall for x in self._spans(Effort(tails)).values()), default=1.0)
        if not (inputs.stated or (self._options.lanes > 1 and shortfall > 1)):
            return
        if shortfall <= (_ROOMY_COVER if inputs.roomy else _COVER):
            yield Effort(tails, cover=math.inf)
        if (inputs.roomy or (tails and not inputs.stated)) and _COVER < shortfall <= _HOPELESS:
            yield Effort(tails, cover=_COVER)
            if inputs.roomy and self._options.tolerance is self._options.agreement is None:
                yield Effort(tails, _EASE, _COVER)

    def _efforts(self, options: Options) -> list[Effort]:
        """From what is wanted to the least that will do. A stated goal is never eased."""
        wide = self._inputs.tails
        narrow = min(wide, Tails.NORMAL) if self._survey.extremes else wide
        if options.tolerance is not None:
            efforts = [Effort(wide), Effort(narrow)]
        elif options.agreement is not None or not self._survey.extremes:
            efforts = [Effort(wide), Effort(narrow), Effort(narrow, math.inf)]
        else:
            efforts = [Effort(wide), Effort(wide, _EASE), Effort(narrow), Effort(narrow, math.inf)]
        return list(dict.fromkeys(efforts))

    def _attempt(self, effort: Effort, options: Options) -> tuple[_native.Program, list[str]]:
        traced, survey, task, inputs = self._traced, self._survey, self._task, self._inputs
        self._begin("fitting activations")
        spans, goals = self._spans(effort), Goals(traced, options, task, survey.exact, effort.ease)
        search = Search(survey, spans, goals, options.lanes)
        graph, levels, accuracy, changed = search.run()
        cover = inputs.stated and effort.cover > 1
        ranges = calibrate(graph, traced.samples, inputs, *goals.noise(), cover)
        refusals = list(self._refusals(graph, spans, ranges))
        if refusals and cover and not inputs.roomy:
            # The samples fill the range, so wider bounds are worth nothing short of a proof.
            raise RangeError(refusals[0])
        worst, proved = search.worst_errors(levels)
        errors = tuple(
            goals.stated_error(i, worst[i], ranges.tolerances[i], ranges.bounds[output.node])
            for i, output in enumerate(graph.outputs)
        )
        cautions = [*self._eased(effort, options, errors), *refusals]
        held_out, agreement = len(survey.held_out), accuracy.agreement
        notes = {
            "samples": len(traced.samples[0]),
            "agreement": agreement,
            "error": accuracy.error,
            "disclosures": traced.disclosures,
            "task": task.name,
            "guessed": task.guessed,
            "cautions": cautions,
        }
        if levels:
            least = accuracy.least_agreement(changed, held_out)
            notes |= {"held_out": held_out, "least_agreement": least, "proved": proved}
        else:
            notes["agreement"] = None if agreement is None else 1.0
        public = Public(
            traced.interface, json.dumps(notes), bool(options.encrypted_weights), errors
        )
        self._begin("choosing parameters")
        return plan(graph, schedule(graph, options.lanes), ranges, options, public), cautions

    def _eased(self, effort: Effort, options: Options, errors: tuple[float, ...]) -> Iterator[str]:
        """What the user should know of the goals."""
        task, fitted = self._task, bool(self._survey.extremes)
        unstated = options.tolerance is None and options.agreement is None
        if fitted and unstated and task.guessed and self._traced.classify:
            other = REGRESSION if task.name == CLASSIFICATION else CLASSIFICATION
            yield (
                f'The task was guessed to be "{task.name}", which sets the goals for accuracy. '
                f'Say task="{task.name}" or task="{other}".'
            )
        if effort.ease > 1:
            yield (
                "The usual goals for accuracy are out of reach for this model or this memory, so "
                f"they were eased. An output may be off by {max(errors):g}; see the report."
            )
        if effort.tails < self._inputs.tails:
            yield (
                "The inputs have long tails, and the goals for accuracy leave no room for them, so "
                "about one ordinary input in 200 may be refused. Give more samples."
            )
        if options.tolerance is not None and max(errors) > options.tolerance:
            yield (
                f"tolerance= holds near the samples, but the client's last steps magnify errors "
                f"elsewhere, up to {max(errors):g}."
            )

    def _refusals(self, graph: Graph, spans: dict[int, Span], ranges: Ranges) -> Iterator[str]:
        """What it would cost to accept all of a stated range, if that is not done."""
        if not self._inputs.stated:
            return
        guarded = {node.operand for node in graph.nodes if isinstance(node, Polynomial)}
        short = {
            number: proof / bound
            for number, (bound, proof) in enumerate(zip(ranges.bounds, ranges.proved, strict=True))
            if number not in guarded
        }
        cost = "bits for each product after it"
        if any(span.shortfall > 1 for span in spans.values()):
            short = {number: span.shortfall for number, span in spans.items()}
            cost = "levels of depth"
        if short[number := max(short, key=lambda i: min(short[i], 2.0**64))] > 1:
            doublings = math.ceil(math.log2(min(short[number], 2.0**64)))
            yield (
                "Inputs within input_range that are unlike the samples may be refused. To be sure "
                f"of accepting them all, layer {graph.nodes[number].label!r} needs a range up to "
                f"2**{doublings} times as wide, which costs about {doublings} more {cost}, and "
                "that is too much. Add such inputs to the samples, or narrow input_range."
            )

    def _explained(self, error: DepthError) -> str:
        """Adds an option that has been tried, and passes."""
        options, graph, text = self._options, self._traced.graph, str(error)
        if not isinstance(error, OutOfReachError):
            goal = "the default accuracy"
            for name in ("agreement", "tolerance"):
                if (value := getattr(options, name)) is not None:
                    goal = f"{name}={value:g}"
            last = graph.nodes[graph.outputs[0].node].label
            text = f"{goal} cannot be kept as far as layer {last!r}: {text}"
        tries = _SUGGESTIONS[graph.work > _MUCH_WORK]
        for _, (name, value) in zip(range(tries), self._looser(error), strict=False):
            looser = replace(options, **{"tolerance": None, "agreement": None, name: value})
            try:
                self._attempt(self._efforts(looser)[-1], looser)
            except _FAILURES:
                continue
            both = options.tolerance is not None and options.agreement is not None
            return f"{text} It compiles with {name}={value:g}{' alone' * both}."
        if isinstance(error, OutOfReachError):
            text += " Use a model with fewer or smoother activations."
        return text

    def _looser(self, error: DepthError) -> Iterator[tuple[str, float]]:
        options, exact = self._options, self._survey.exact
        if options.agreement is not None and options.tolerance is None:
            yield from (("agreement", x) for x in _AGREEMENTS if x < options.agreement)
            return
        size = max(float(np.abs(values).max()) for values in exact)
        tolerance, factor = max(16 * (options.tolerance or 0), size * 2.0**-10), 32
        if isinstance(error, OutOfReachError):
            tolerance, factor = 1.5 * max(*error.worst_errors(), options.tolerance or 0), 3
        while 0 < tolerance < math.inf:
            unit = 10.0 ** math.floor(math.log10(tolerance))
            yield "tolerance", float(f"{math.ceil(tolerance / unit) * unit:g}")
            tolerance *= factor
