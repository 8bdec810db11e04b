"""Elementwise arithmetic, with broadcasting."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.graph import MINUS_INFINITY
from tenfold.compiler.ir.tensor import Expression, Tensor, Value, batch_of, broadcast, joint_shape
from tenfold.compiler.lowering.tournament import maximum
from tenfold.errors import FormatError, UnsupportedError

from .operands import Attributes, Operator, plain

FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)


def _sum(builder: Builder, _: Attributes, *operands: Value) -> Value:
    return functools.reduce(builder.add, operands)


def _mean(builder: Builder, _: Attributes, *operands: Value) -> Value:
    return builder.multiply(_sum(builder, {}, *operands), np.asarray(1 / len(operands)))


def _sub(builder: Builder, _: Attributes, left: Value, right: Value) -> Value:
    return builder.subtract(left, right)


def _neg(builder: Builder, _: Attributes, x: Value) -> Value:
    return builder.multiply(x, np.asarray(-1))


def _mul(builder: Builder, _: Attributes, left: Value, right: Value) -> Value:
    return builder.multiply(left, right)


def _div(builder: Builder, _: Attributes, left: Value, right: Value) -> Value:
    if isinstance(right, Tensor):
        fused = builder.fuse(np.divide, left, right)
        if fused is not None:
            return fused
        return builder.multiply(left, builder.activate(right, np.reciprocal))
    return builder.multiply(left, np.asarray(1 / right))


def _pow(builder: Builder, _: Attributes, base: Value, exponent: Value) -> Value:
    exponent = plain(exponent, "exponent")
    shape, batch = broadcast((base.shape, batch_of(base)), (exponent.shape, None))
    assert isinstance(base, Tensor)
    if exponent.size != 1 or not np.isfinite(exponent).all():
        raise UnsupportedError("the exponent is not one finite number. Raise each part by itself.")
    given = float(exponent.item())
    if given < 0 or given % 1:
        return builder.activate(Tensor(shape, base.expression, batch), lambda x: x**given)
    count = int(given)
    # Taking the squares from the lowest up reaches the least depth, ceil(log2(count)).
    square: Value = Tensor(shape, base.expression, batch)
    result: Value | None = None
    for bit in range(count.bit_length()):
        if bit:
            square = builder.multiply(square, square)
        if count >> bit & 1:
            result = square if result is None else builder.multiply(result, square)
    if result is None:
        return Tensor(shape, Expression({}, np.ones(base.size), ("Pow",)), batch)
    return result


def _max(builder: Builder, _: Attributes, *operands: Value) -> Value:
    return maximum(builder, operands)


def _min(builder: Builder, _: Attributes, *operands: Value) -> Value:
    return _neg(builder, {}, maximum(builder, [_neg(builder, {}, x) for x in operands]))


def _clip(
    builder: Builder,
    attributes: Attributes,
    x: Value,
    low: Value | None = None,
    high: Value | None = None,
) -> Value:
    if low is None and "min" in attributes:
        low = np.asarray(attributes["min"])
    if high is None and "max" in attributes:
        high = np.asarray(attributes["max"])
    x = x if low is None else _max(builder, {}, x, low)
    return x if high is None else _min(builder, {}, x, high)


def _comparison(compare: Callable[[Any, Any], Any]) -> Operator:
    def operator(builder: Builder, _: Attributes, left: Value, right: Value) -> Value:
        fused = builder.fuse(compare, left, right)
        if fused is not None:
            return fused
        return builder.activate(builder.subtract(left, right), lambda x: compare(x, 0))

    return operator


def _where(builder: Builder, _: Attributes, condition: Value, a: Value, b: Value) -> Value:
    if not isinstance(condition, Tensor) and (condition.all() or not condition.any()):
        chosen = a if condition.all() else b
        if joint_shape(condition, a, b) == (chosen.shape, batch_of(chosen)):
            return chosen
    fused = builder.fuse(np.where, condition, a, b)
    if fused is not None:
        return fused
    if not isinstance(condition, Tensor):
        a, b = (x if isinstance(x, Tensor) else np.maximum(x, MINUS_INFINITY) for x in (a, b))
        return builder.add(builder.multiply(a, condition), builder.multiply(b, condition == 0))
    return builder.add(builder.multiply(condition, builder.subtract(a, b)), b)


def _not(builder: Builder, _: Attributes, x: Value) -> Value:
    return builder.subtract(np.ones(()), x)


def _or(builder: Builder, _: Attributes, a: Value, b: Value) -> Value:
    return _not(builder, {}, builder.multiply(_not(builder, {}, a), _not(builder, {}, b)))


def _equal(_builder: Builder, _: Attributes, _left: Value, _right: Value) -> Value:
    raise UnsupportedError(
        "encrypted numbers are approximate, so only a mask of zeros and ones can be tested for "
        "equality. Use Less or Greater."
    )


def _cast(builder: Builder, attributes: Attributes, x: Value) -> Value:
    """Encrypted numbers stay real, whatever their stated width."""
    to = attributes["to"]
    if to in FLOATS:
        return x
    if to == TensorProto.BOOL:
        return builder.activate(x, lambda values: values != 0)
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(to))
    raise UnsupportedError(f"this value cannot be cast to {dtype}. Keep it a real number.")


def _batch_normalization(
    builder: Builder, attributes: Attributes, x: Value, *statistics: Value
) -> Value:
    if attributes.get("training_mode") or attributes["output_count"] > 1:
        raise UnsupportedError("it is in training mode. Export the model for inference.")
    shape = x.shape[1:] if attributes.get("spatial") == 0 else x.shape[1:2]
    if any(value.shape != (shape or (1,)) for value in statistics):
        raise FormatError(f"its statistics do not fit shape {x.shape}")
    shape += (1,) * (len(x.shape) - 1 - len(shape))
    scale, bias, mean, variance = (plain(s, "statistic").reshape(shape) for s in statistics)
    factor = np.asarray(scale / np.sqrt(variance + attributes.get("epsilon", 1e-5)))
    return builder.add(builder.multiply(x, factor), np.asarray(bias - mean * factor))


OPERATORS: Mapping[str, Operator] = {
    "Add": _sum,
    "And": _mul,
    "BatchNormalization": _batch_normalization,
    "Cast": _cast,
    # The reader turns it into a Cast.
    "CastLike": _cast,
    "Clip": _clip,
    "Div": _div,
    "Equal": _equal,
    "Greater": _comparison(np.greater),
    "GreaterOrEqual": _comparison(np.greater_equal),
    "Less": _comparison(np.less),
    "LessOrEqual": _comparison(np.less_equal),
    "Max": _max,
    "Mean": _mean,
    "Min": _min,
    "Mul": _mul,
    "Neg": _neg,
    "Not": _not,
    "Or": _or,
    "Pow": _pow,
    "Sub": _sub,
    "Sum": _sum,
    "Where": _where,
}
