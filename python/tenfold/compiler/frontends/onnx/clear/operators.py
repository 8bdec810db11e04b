"""The ONNX operators that a client can run. Each takes the node's attributes and its inputs.

The inputs that `OPERATORS` counts as data are `Clear`, and the others are constants.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from onnx import helper

from tenfold.compiler.ir.matrices import Array, positions
from tenfold.compiler.ir.tensor import mixed_samples
from tenfold.errors import UnsupportedError
from tenfold.model.steps import tensors

from ..operators.operands import Attributes, axis_index, number
from ..operators.pooling import reduced_axes
from .values import Clear, Planned, apply, last, without

Rule = Callable[..., Clear]


def _function(name: str) -> Rule:
    return lambda _, *operands: apply(name, *operands)


def _in_turn(name: str) -> Rule:
    return lambda _, *operands: functools.reduce(functools.partial(apply, name), operands)


def _not(x: Clear) -> Clear:
    return apply("equal", x, 0)


def _cast(attributes: Attributes, x: Clear) -> Clear:
    to = np.dtype(helper.tensor_dtype_to_np_dtype(attributes["to"]))
    if to.kind not in "biuf":
        raise UnsupportedError(f"this value cannot be cast to {to}. Keep it a number.")
    if to.kind == "b" and x.dtype.kind != "b":
        return _not(_not(x))
    return apply("trunc", x) if to.kind in "iu" and x.dtype.kind == "f" else x


def _div(_: Attributes, x: Clear, y: Clear) -> Clear:
    if x.dtype.kind == "f":
        return apply("divide", x, y)
    # The division is then exact, however large the integers are.
    return apply("divide", apply("subtract", x, apply("fmod", x, y)), y)


def _mod(attributes: Attributes, x: Clear, y: Clear) -> Clear:
    rest = apply("fmod", x, y)
    if attributes.get("fmod"):
        return rest
    return apply("where", apply("less", apply("multiply", rest, y), 0), apply("add", rest, y), rest)


def _clip(
    attributes: Attributes, x: Clear, low: Clear | None = None, high: Clear | None = None
) -> Clear:
    for name, bound, key in (("maximum", low, "min"), ("minimum", high, "max")):
        if bound or key in attributes:
            x = apply(name, x, bound or attributes[key])
    return x


def _square(_: Attributes, x: Clear, _two: Array) -> Clear:
    return apply("multiply", x, x)


def check_apart(x: Clear, axes: Sequence[int]) -> None:
    if x.batch and x.batch.axis in axes:
        raise mixed_samples("it runs along the batch axis")


def _reduced(name: str, x: Clear, axes: Sequence[int], keep: bool = True) -> Clear:
    check_apart(x, axes)
    runs = replace(x, places=last(x.places, axes))
    shape, fields = runs.shape[:-1], {"name": "sum" if name == "mean" else name}
    base = Planned(
        math.prod(shape), tensors.Reduce, (runs.flat(),), fields | {"run": runs.shape[-1]}
    )
    if keep:
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    result = Clear.of(base, shape, x.batch if keep else without(x.batch, axes))
    if name != "mean":
        return result
    return _div(
        {}, replace(result, dtype=x.dtype), Clear.constant(np.asarray(runs.shape[-1], float))
    )


def _reduce(name: str) -> Rule:
    def rule(attributes: Attributes, x: Clear, axes: Array | None = None) -> Clear:
        chosen = reduced_axes(attributes, len(x.shape), axes)
        return _reduced(name, x, chosen, bool(attributes.get("keepdims", 1)))

    return rule


def _reduce_min(attributes: Attributes, x: Clear, axes: Array | None = None) -> Clear:
    return apply("subtract", 0, _reduce("max")(attributes, apply("subtract", 0, x), axes))


def _argmax(attributes: Attributes, x: Clear) -> Clear:
    axis = axis_index(attributes.get("axis", 0), len(x.shape))
    keep = bool(attributes.get("keepdims", 1))
    if not attributes.get("select_last_index"):
        return _reduced("argmax", x, [axis], keep)
    backward = _reduced("argmax", replace(x, places=np.flip(x.places, axis)), [axis], keep)
    return apply("subtract", x.shape[axis] - 1, backward)


def _cumulative_sum(attributes: Attributes, x: Clear, along: Array) -> Clear:
    axis = axis_index(int(number(along, "axis")), len(x.shape))
    check_apart(x, [axis])
    turn = slice(None, None, -1 if attributes.get("reverse") else 1)
    runs = replace(x, places=np.moveaxis(x.places, axis, -1)[..., turn])
    base = Planned(x.places.size, tensors.Accumulate, (runs.flat(),), {"run": x.shape[axis]})
    sums = replace(x, base=base, places=np.moveaxis(positions(runs.shape)[..., turn], -1, axis))
    return apply("subtract", sums, x) if attributes.get("exclusive") else sums


def _norm(centred: bool) -> Rule:
    def rule(attributes: Attributes, x: Clear, gain: Clear, bias: Clear | None = None) -> Clear:
        axes = range(axis_index(attributes.get("axis", -1), len(x.shape)), len(x.shape))
        x = apply("subtract", x, _reduced("mean", x, axes)) if centred else x
        variance = _reduced("mean", apply("multiply", x, x), axes)
        deviation = apply("sqrt", apply("add", variance, attributes.get("epsilon", 1e-5)))
        scaled = apply("multiply", apply("divide", x, deviation), gain)
        return apply("add", scaled, bias) if bias else scaled

    return rule


ELEMENTWISE: Mapping[str, Rule] = {
    "Abs": lambda _, x: apply("maximum", x, apply("subtract", 0, x)),
    "Add": _function("add"),
    "And": _function("minimum"),
    "Cast": _cast,
    "Ceil": lambda _, x: apply("subtract", 0, apply("floor", apply("subtract", 0, x))),
    "Clip": _clip,
    "Div": _div,
    "Equal": _function("equal"),
    "Floor": _function("floor"),
    "Greater": lambda _, x, y: apply("less", y, x),
    "GreaterOrEqual": lambda _, x, y: _not(apply("less", x, y)),
    "Less": _function("less"),
    "LessOrEqual": lambda _, x, y: _not(apply("less", y, x)),
    "Max": _in_turn("maximum"),
    "Min": _in_turn("minimum"),
    "Mod": _mod,
    "Mul": _function("multiply"),
    "Neg": lambda _, x: apply("subtract", 0, x),
    "Not": lambda _, x: _not(x),
    "Or": _function("maximum"),
    "Reciprocal": lambda _, x: apply("divide", 1, x),
    "Round": _function("round"),
    "Sqrt": _function("sqrt"),
    "Sub": _function("subtract"),
    "Sum": _in_turn("add"),
    "Where": _function("where"),
    "Xor": lambda _, x, y: _not(apply("equal", x, y)),
}
NORMS: Mapping[str, Rule] = {"LayerNormalization": _norm(True), "RMSNormalization": _norm(False)}
# Only the first input of these is data.
OF_ONE: Mapping[str, Rule] = {
    "ArgMax": _argmax,
    "CumSum": _cumulative_sum,
    # The tracer lets no other exponent through.
    "Pow": _square,
    "ReduceMax": _reduce("max"),
    "ReduceMean": _reduce("mean"),
    "ReduceMin": _reduce_min,
    "ReduceSum": _reduce("sum"),
}
OPERATORS: Mapping[str, Rule] = {**ELEMENTWISE, **NORMS, **OF_ONE}
