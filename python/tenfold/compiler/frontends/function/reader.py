"""A Python function of encrypted arrays, traced by calling it on one sample."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.array.array import EncryptedArray
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.classes import classifier
from tenfold.compiler.ir.graph import Activation, Graph, Input
from tenfold.compiler.ir.matrices import Shape
from tenfold.compiler.ir.tensor import Value
from tenfold.compiler.ir.traced import Traced
from tenfold.errors import RangeError, ShapeError, UnsupportedError

from ..samples import read_samples, results, spread
from .traced_array import TracedVector, Tracer

_CHECKED_SAMPLES = 5
# The passes evaluate every sample, but only once they know that there is time for that.
_TRIED_SAMPLES = 1024
# Of an output's largest magnitude. Only the order of the sums differs.
_AGREEMENT = 1e-7


def parameter_names(function: Callable[..., Any], samples: Any) -> list[str]:
    """Of the positional parameters that the samples are for."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    count = sum(p.default is p.empty for p in named)
    if isinstance(samples, Mapping | tuple) and (count != 1 or len(samples) <= len(named)):
        count = max(count, len(samples))
    if count > len(named) and parameters and all(p.kind != p.VAR_POSITIONAL for p in parameters):
        count = len(named)
    others = list(samples) if isinstance(samples, Mapping) else [f"x{i}" for i in range(count + 1)]
    return ([p.name for p in named] + others[len(named) :])[: max(count, 1)]


def read_function(function: Callable[..., Any], samples: Any) -> Traced:
    names = parameter_names(function, samples)
    batches = read_samples(samples, names)
    nodes = [Input(name, batch.shape[1:]) for name, batch in zip(names, batches, strict=True)]
    graph, flat = _trace(function, nodes), [x.reshape(len(x), -1) for x in batches]
    if any(isinstance(node, Activation) for node in graph.nodes):
        with np.errstate(all="ignore"):
            outputs = graph.results([x[spread(len(x), _TRIED_SAMPLES)] for x in flat])
        if not all(np.isfinite(output).all() for output in outputs):
            raise RangeError(
                "the function gives NaN or infinity on the samples. Keep the operand of each "
                "logarithm, root and division within its domain, and within its stated interval."
            )
    traced = Traced(graph, flat, classify=classifier(graph.outputs))
    _check_apart(function, traced, _distinct(batches))
    return traced


def _trace(function: Callable[..., Any], nodes: Sequence[Input]) -> Graph:
    builder = Builder()
    inputs = [(builder.input(node, (node.size,), None), (1, *node.shape)) for node in nodes]
    try:
        returned = _call(function, builder, inputs)
    except ShapeError as error:
        raise type(error)(
            f"{error} The function was called on a batch of one sample, of shape "
            f"{', '.join(str(shape) for _, shape in inputs)}: it must take any number of samples."
        ) from error
    if any(shape[:1] != (1,) for _, shape in returned.values()):
        raise _mixed("a result does not have a leading batch axis")
    return builder.finish([builder.output(k, v, shape[1:]) for k, (v, shape) in returned.items()])


def _call(
    function: Callable[..., Any], builder: Builder, inputs: Sequence[tuple[Value, Shape]]
) -> dict[str, tuple[Value, Shape]]:
    tracer = Tracer(builder)
    with np.errstate(all="ignore"):
        result = function(*(tracer.array(flat, shape) for flat, shape in inputs))
    if isinstance(result, tuple | list):
        result = {f"output{index}": part for index, part in enumerate(result)}
    returned = {}
    for name, part in (result if isinstance(result, Mapping) else {"output": result}).items():
        vector = part._vector if isinstance(part, EncryptedArray) else None
        if not isinstance(vector, TracedVector) or vector.builder is not builder or not part.size:
            raise UnsupportedError(
                f"the function returned a {type(part).__name__} that holds nothing computed from "
                "its arguments. Return such an array, or a tuple or dict of them."
            )
        returned[str(name)] = (vector.value, part.shape)
    if not returned:
        raise UnsupportedError("the function returned no arrays. Return one or more.")
    return returned


def _distinct(batches: list[Floats]) -> list[Floats]:
    """A few samples, nudged so that no two are alike: mixing equal ones would not show."""
    chosen = np.resize(spread(len(batches[0]), _CHECKED_SAMPLES), _CHECKED_SAMPLES)
    nudges = np.linspace(0, 0.01, _CHECKED_SAMPLES)
    return [((batch[chosen].T * (1 + nudges)) + nudges * (not batch.any())).T for batch in batches]


def _check_apart(function: Callable[..., Any], traced: Traced, inputs: list[Floats]) -> None:
    """Calls the function on a batch in the clear, which must give what each sample gives alone."""
    try:
        together = _call(function, Builder(), [(x.ravel(), x.shape) for x in inputs])
    except ShapeError as error:
        raise _mixed(f"it fails on more than one ({error})") from error
    with np.errstate(all="ignore"):
        alone = results(traced, inputs)
    if [shape for _, shape in together.values()] != [y.shape for y in alone]:
        raise _mixed("a result does not have one row for each sample")
    for (flat, _), expected in zip(together.values(), alone, strict=True):
        # A nudge may leave a function's domain, and NaN then counts as equal to itself.
        allowed = _AGREEMENT * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        assert isinstance(flat, np.ndarray)
        if not np.allclose(flat, expected.ravel(), rtol=0, atol=allowed, equal_nan=True):
            raise _mixed("a sample's result depends on the others, on their number, or on chance")


def _mixed(how: str) -> UnsupportedError:
    return UnsupportedError(
        f"the function does not keep the samples of a batch apart: {how}. Each sample is computed "
        "alone, so do not sum, index or reshape across axis 0."
    )
