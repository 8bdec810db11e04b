"""Pooling and reductions: a mean, sum or maximum over windows."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.matrices import (
    ABSENT,
    ENTRY_BYTES,
    Array,
    check_entries,
    picking_matrix,
    positions,
)
from tenfold.compiler.ir.tensor import Batch, Tensor, Value, batch_of, check_elements
from tenfold.compiler.lowering.tournament import maximum_over
from tenfold.errors import FormatError, UnsupportedError

from .convolution import axis_values, padding
from .operands import Attributes, Operator, axis_index, check_apart, drop_axis, listed

_LEAST_FLOAT = float(np.finfo(np.float32).min)
# Each of them costs a polynomial, in one round of the tournament or another.
_MAX_COMPARED = 1 << 21

# Takes a tensor, positions with each window along the first axis, and the result's batch.
Reduction = Callable[[Builder, Value, Array, Batch | None], Value]


def _weighted(
    builder: Builder, x: Value, windows: Array, batch: Batch | None, weights: Array
) -> Value:
    matrix = picking_matrix(weights[..., None], np.moveaxis(windows, 0, -1), x.size)
    return builder.linear(matrix, x, windows.shape[1:], batch)


def _sum(builder: Builder, x: Value, windows: Array, batch: Batch | None) -> Value:
    return _weighted(builder, x, windows, batch, np.ones(()))


def _mean(builder: Builder, x: Value, windows: Array, batch: Batch | None) -> Value:
    return _weighted(builder, x, windows, batch, np.asarray(1 / len(windows)))


def _maximum(builder: Builder, x: Value, windows: Array, batch: Batch | None) -> Value:
    if not isinstance(x, Tensor):
        return np.asarray(x.ravel()[windows].max(axis=0))
    _check_compared(windows.size)
    return maximum_over(builder, x, windows, batch)


def _check_compared(count: int) -> None:
    if count > _MAX_COMPARED:
        raise UnsupportedError(
            f"its windows hold {count:,} values to compare, and the limit is 2**21. Use smaller "
            "or fewer windows, or an average."
        )


def _minimum(builder: Builder, x: Value, windows: Array, batch: Batch | None) -> Value:
    largest = _maximum(builder, builder.multiply(x, np.asarray(-1)), windows, batch)
    return builder.multiply(largest, np.asarray(-1))


def _sum_of_squares(builder: Builder, x: Value, windows: Array, batch: Batch | None) -> Value:
    return _sum(builder, builder.multiply(x, x), windows, batch)


def _product(builder: Builder, x: Value, windows: Array, batch: Batch | None) -> Value:
    assert isinstance(x, Tensor)
    factors: list[Value] = [builder.gather(x, index, batch) for index in windows]
    # Multiplying in the order of a queue reaches the least depth.
    for first in range(0, 2 * len(windows) - 2, 2):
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
        kept = [1 if axis in chosen else size for axis, size in enumerate(x.shape)]
        windows = np.moveaxis(positions(x.shape), chosen, range(len(chosen))).reshape(-1, *kept)
        result = reduction(builder, x, windows, batch_of(x))
        for axis in [] if attributes.get("keepdims", 1) else reversed(chosen):
            result = drop_axis(result, axis)
        return result

    return operator


def _globally(reduction: Reduction) -> Operator:
    def operator(builder: Builder, _: Attributes, x: Value) -> Any:
        attributes = {"axes": range(2, len(x.shape)), "noop_with_empty_axes": 1}
        return _reduce(reduction)(builder, attributes, x)

    return operator


def _windows(attributes: Attributes, x: Value, compared: bool = False) -> tuple[Array, Array]:
    """Positions by tap, ABSENT outside `x`; and each window's taps within the stated padding."""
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
    if compared:
        _check_compared(math.prod(shape) * math.prod(kernel))
    check_entries(math.prod(shape) * math.prod(kernel), ENTRY_BYTES)

    places, counts = positions(x.shape)[None], np.ones((), np.int64)
    for axis, (starts, taps, step) in enumerate(zip(origins, kernel, dilations, strict=True)):
        at = np.add.outer(np.arange(taps) * step, np.array(starts))
        inside = (at >= 0) & (at < sizes[axis])
        if not inside.any(axis=0).all():
            raise FormatError("a window holds nothing but padding")
        picked = np.take(places, np.where(inside, at, 0), axis + 3)
        picked = np.where(inside.reshape(*at.shape, *[1] * (rank - axis - 1)), picked, ABSENT)
        picked = np.moveaxis(picked, axis + 3, 1)
        places = picked.reshape(-1, *picked.shape[2:])
        counts = np.multiply.outer(counts, (at < sizes[axis] + pads[axis][1]).sum(axis=0))
    return places, counts


def _average_pool(builder: Builder, attributes: Attributes, x: Value) -> Value:
    windows, counts = _windows(attributes, x)
    if not attributes.get("count_include_pad"):
        counts = (windows != ABSENT).sum(axis=0)
    return _weighted(builder, x, windows, batch_of(x), 1 / counts)


def _max_pool(builder: Builder, attributes: Attributes, x: Value) -> Value:
    windows, _ = _windows(attributes, x, compared=isinstance(x, Tensor))
    if isinstance(x, Tensor):
        # Exporters also pad beforehand, with minus infinity or the least float.
        windows = np.where(x.expression.bias[windows] <= _LEAST_FLOAT, ABSENT, windows)
        if (windows == ABSENT).all(axis=0).any():
            raise FormatError("a window holds nothing but padding")
    # An element that is entered twice changes no maximum.
    windows = np.where(windows == ABSENT, windows.max(axis=0), windows)
    return _maximum(builder, x, windows, batch_of(x))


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
