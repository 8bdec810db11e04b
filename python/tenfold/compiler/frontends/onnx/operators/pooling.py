"""Pooling and reductions: a mean, sum or maximum over windows."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tenfold.compiler.ir import contractions
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.matrices import ABSENT, Array
from tenfold.compiler.ir.tensor import Tensor, Value, batch_of, check_elements
from tenfold.compiler.ir.windows import Window
from tenfold.compiler.lowering.tournament import candidates, check_compared, maximum_over
from tenfold.errors import FormatError

from .convolution import axis_values, padding, sliding
from .operands import Attributes, Operator, axis_index, check_apart, drop_axis, listed, moved

_LEAST_FLOAT = float(np.finfo(np.float32).min)

# Takes a tensor, and a window for each of its axes.
Reduction = Callable[[Builder, Value, Sequence[Window]], Value]


def _weighted(builder: Builder, x: Value, windows: Sequence[Window], factors: Array) -> Value:
    matrix = contractions.pooling(windows, factors)
    return builder.linear(matrix, x, matrix.output_shape, batch_of(x))


def _sum(builder: Builder, x: Value, windows: Sequence[Window]) -> Value:
    return _weighted(builder, x, windows, np.ones(()))


def _mean(builder: Builder, x: Value, windows: Sequence[Window]) -> Value:
    return _weighted(builder, x, windows, np.asarray(1 / math.prod(w.taps for w in windows)))


def _maximum(builder: Builder, x: Value, windows: Sequence[Window]) -> Value:
    if not isinstance(x, Tensor):
        return np.asarray(x.ravel()[candidates(windows)].max(axis=0))
    return maximum_over(builder, x, windows)


def _minimum(builder: Builder, x: Value, windows: Sequence[Window]) -> Value:
    largest = _maximum(builder, builder.multiply(x, np.asarray(-1)), windows)
    return builder.multiply(largest, np.asarray(-1))


def _sum_of_squares(builder: Builder, x: Value, windows: Sequence[Window]) -> Value:
    return _sum(builder, builder.multiply(x, x), windows)


def _product(builder: Builder, x: Value, windows: Sequence[Window]) -> Value:
    assert isinstance(x, Tensor)
    picks = ([w._replace(taps=1, offset=tap) for tap in range(w.taps)] for w in windows)
    factors: list[Value] = [moved(builder, x, pick) for pick in itertools.product(*picks)]
    # Multiplying in the order of a queue reaches the least depth.
    for first in range(0, 2 * len(factors) - 2, 2):
        factors.append(builder.multiply(factors[first], factors[first + 1]))
    return factors[-1]


def reduced_axes(attributes: Attributes, rank: int, axes: Value | None) -> list[int]:
    given = listed(attributes, "axes", axes)
    given = given or ([] if attributes.get("noop_with_empty_axes") else list(range(rank)))
    return sorted({axis_index(axis, rank) for axis in given})


def _reduce(reduction: Reduction) -> Operator:
    def operator(
        builder: Builder, attributes: Attributes, x: Value, axes: Value | None = None
    ) -> Value:
        chosen = reduced_axes(attributes, len(x.shape), axes)
        check_apart(x, chosen, "reduces")
        windows = [
            Window.full(size, 1) if axis in chosen else Window.same(size)
            for axis, size in enumerate(x.shape)
        ]
        result = reduction(builder, x, windows)
        for axis in [] if attributes.get("keepdims", 1) else reversed(chosen):
            result = drop_axis(result, axis)
        return result

    return operator


def _globally(reduction: Reduction) -> Operator:
    def operator(builder: Builder, _: Attributes, x: Value) -> Any:
        attributes = {"axes": range(2, len(x.shape)), "noop_with_empty_axes": 1}
        return _reduce(reduction)(builder, attributes, x)

    return operator


def _windows(attributes: Attributes, x: Value) -> tuple[list[Window], list[Window]]:
    """A window for each axis; and for the pooled axes, the same over `x` and its stated padding."""
    rank, sizes = len(x.shape) - 2, x.shape[2:]
    if rank < 1:
        raise FormatError(f"shape {x.shape} has no axes to pool")
    check_apart(x, range(2, 2 + rank), "pools")
    kernel, strides, dilations = (
        axis_values(attributes, name, rank, 1) for name in ("kernel_shape", "strides", "dilations")
    )
    spans = [(taps - 1) * step + 1 for taps, step in zip(kernel, dilations, strict=True)]
    pads = padding(attributes, sizes, spans, strides)
    origins = []
    for size, span, stride, (before, after) in zip(sizes, spans, strides, pads, strict=True):
        end = size + after - span + 1
        # Rounding up adds a window that overhangs, unless it would start beyond the input.
        end = max(end, min(end + stride - 1, size)) if attributes.get("ceil_mode") else end
        origins.append(range(-before, end, stride))
    shape = (*x.shape[:2], *map(len, origins))
    if 0 in shape:
        raise FormatError(f"a window that spans {tuple(spans)} does not fit shape {x.shape}")
    check_elements(shape)
    windows = list(map(sliding, sizes, origins, kernel, dilations))
    _check_filled(windows)
    padded = [
        w._replace(inputs=before + w.inputs + after, offset=0)
        for w, (before, after) in zip(windows, pads, strict=True)
    ]
    return [*map(Window.same, x.shape[:2]), *windows], padded


def _check_filled(windows: Sequence[Window]) -> None:
    if not all(window.live_taps()[1].all() for window in windows):
        raise FormatError("a window holds nothing but padding")


def _average_pool(builder: Builder, attributes: Attributes, x: Value) -> Value:
    windows, padded = _windows(attributes, x)
    counted = padded if attributes.get("count_include_pad") else windows[2:]
    counts = (w.live_taps()[1] if any(w.padding) else np.array([w.taps]) for w in counted)
    return _weighted(
        builder, x, windows, functools.reduce(np.multiply.outer, (1 / n for n in counts))
    )


def _max_pool(builder: Builder, attributes: Attributes, x: Value) -> Value:
    windows, _ = _windows(attributes, x)
    # Exporters also pad beforehand, with minus infinity or the least float.
    if not isinstance(x, Tensor) or (live := ~(x.expression.bias <= _LEAST_FLOAT)).all():
        return _maximum(builder, x, windows)
    if not live.any():
        raise FormatError("a window holds nothing but padding")
    box = [(int(at.min()), int(np.ptp(at)) + 1) for at in np.nonzero(live.reshape(x.shape))]
    if math.prod(length for _, length in box) > np.count_nonzero(live):
        return _masked_maximum(builder, x, windows, live)
    pairs = list(zip(windows, box, strict=True))
    windows = [w._replace(inputs=length, offset=w.offset - start) for w, (start, length) in pairs]
    _check_filled(windows)
    cuts = [Window(w.inputs, length, offset=start) for w, (start, length) in pairs]
    return _maximum(builder, moved(builder, x, cuts), windows)


def _masked_maximum(builder: Builder, x: Tensor, windows: Sequence[Window], live: Array) -> Value:
    check_compared(windows)
    places = candidates(windows)
    places = np.where(live[places], places, ABSENT)
    if (places == ABSENT).all(axis=0).any():
        raise FormatError("a window holds nothing but padding")
    # An element that is entered twice changes no maximum.
    players = builder.gather(x, np.where(places == ABSENT, places.max(axis=0), places), None)
    first = contractions.along(players.shape, 0, Window.full(len(places), 1))
    return Tensor(places.shape[1:], maximum_over(builder, players, first).expression, x.batch)


OPERATORS: Mapping[str, Operator] = {
    "AveragePool": _average_pool,
    "GlobalAveragePool": _globally(_mean),
    "GlobalMaxPool": _globally(_maximum),
    "MaxPool": _max_pool,
    "ReduceMax": _reduce(_maximum),
    "ReduceMean": _reduce(_mean),
    "ReduceMin": _reduce(_minimum),
    "ReduceProd": _reduce(_product),
    "ReduceSum": _reduce(_sum),
    "ReduceSumSquare": _reduce(_sum_of_squares),
}
