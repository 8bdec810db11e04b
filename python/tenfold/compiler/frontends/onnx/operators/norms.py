"""Norms whose statistics come from the sample itself."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.tensor import Value, batch_of
from tenfold.compiler.lowering import norms
from tenfold.errors import FormatError

from .operands import Attributes, Operator, axis_index, check_apart, view
from .pooling import OPERATORS as REDUCTIONS

_EPSILON = 1e-5


def _axes(x: Value, given: Sequence[int]) -> list[int]:
    axes = [axis_index(axis, len(x.shape)) for axis in given]
    check_apart(x, axes, "normalises over")
    return axes


def _last_axes(attributes: Attributes, x: Value) -> list[int]:
    rank = len(x.shape)
    return _axes(x, range(axis_index(attributes.get("axis", -1), rank), rank))


def _scaled(builder: Builder, x: Value, gain: Value, bias: Value | None) -> Value:
    result = builder.multiply(x, gain)
    result = result if bias is None else builder.add(result, bias)
    if result.shape != x.shape:
        raise FormatError(f"its scale and bias do not fit shape {x.shape}")
    return result


def _layer(
    builder: Builder, attributes: Attributes, x: Value, gain: Value, bias: Value | None = None
) -> tuple[Value, ...]:
    epsilon = attributes.get("epsilon", _EPSILON)
    values, *statistics = norms.standardised(builder, x, _last_axes(attributes, x), epsilon)
    return _scaled(builder, values, gain, bias), *statistics


def _root_mean_square(builder: Builder, attributes: Attributes, x: Value, gain: Value) -> Value:
    axes, epsilon = _last_axes(attributes, x), attributes.get("epsilon", _EPSILON)
    factor = norms.inverse_root_mean_square(builder, x, axes, epsilon)
    return _scaled(builder, builder.multiply(x, factor), gain, None)


def _group(builder: Builder, attributes: Attributes, x: Value, gain: Value, bias: Value) -> Value:
    """An instance norm has a group for each channel."""
    if len(x.shape) < 2:
        raise FormatError(f"shape {x.shape} has no channels")
    images, channels, *space = x.shape
    groups = attributes.get("num_groups", channels)
    if groups < 1 or channels % groups:
        raise FormatError(f"{channels} channels cannot be split into {groups} groups")
    _axes(x, range(1, len(x.shape)))
    axis = batch.axis if (batch := batch_of(x)) else None
    grouped = view(x, (images, groups, channels // groups, *space), axis)
    epsilon = attributes.get("epsilon", _EPSILON)
    values = norms.standardised(builder, grouped, range(2, len(x.shape) + 1), epsilon).values

    def spread(weights: Value) -> Value:
        # Before opset 21, a group's channels share their scale and bias.
        if weights.shape not in ((channels,), (groups,)):
            raise FormatError(f"its scale and bias do not fit shape {x.shape}")
        return view(weights, (groups, weights.size // groups, *[1] * len(space)), None)

    return view(_scaled(builder, values, spread(gain), spread(bias)), x.shape, axis)


def _mean_variance(builder: Builder, attributes: Attributes, x: Value) -> Value:
    axes = _axes(x, attributes.get("axes", (0, 2, 3)))
    centred = builder.subtract(x, norms.mean(builder, x, axes))
    variance = norms.mean(builder, builder.multiply(centred, centred), axes)
    epsilon = attributes.get("epsilon", 1e-9)
    factor = builder.activate(variance, lambda values: 1 / (np.sqrt(values) + epsilon))
    return builder.multiply(centred, factor)


def _lp(builder: Builder, attributes: Attributes, x: Value) -> Value:
    if (order := attributes.get("p", 2)) not in (1, 2):
        raise FormatError("p is neither 1 nor 2")
    length = (_l1 if order == 1 else _l2)(builder, {"axes": [attributes.get("axis", -1)]}, x)
    # A vector of zeros stays one.
    least = math.sqrt(np.finfo(np.float32).tiny)
    return builder.multiply(x, builder.activate(length, lambda n: 1 / np.maximum(n, least)))


def _l1(builder: Builder, attributes: Attributes, x: Value, axes: Value | None = None) -> Value:
    total: Value = REDUCTIONS["ReduceSum"](builder, attributes, builder.activate(x, np.abs), axes)
    return total


def _l2(builder: Builder, attributes: Attributes, x: Value, axes: Value | None = None) -> Value:
    squares = REDUCTIONS["ReduceSumSquare"](builder, attributes, x, axes)
    return builder.activate(squares, np.sqrt, rising=True)


OPERATORS: Mapping[str, Operator] = {
    "GroupNormalization": _group,
    "InstanceNormalization": _group,
    "LayerNormalization": _layer,
    "LpNormalization": _lp,
    "MeanVarianceNormalization": _mean_variance,
    "RMSNormalization": _root_mean_square,
    "ReduceL1": _l1,
    "ReduceL2": _l2,
}
