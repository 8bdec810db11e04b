"""Nodes whose inputs are all constants, computed in the types that the model states.

Constants often decide a shape or an index, where `int(0.7 * 10)` is 7 in float32 and 6 in float64.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.matrices import Array, check_entries
from tenfold.compiler.ir.tensor import joint_shape
from tenfold.errors import FormatError, UnsupportedError

from .file import operator_name, typed, widened
from .operators import OPERATORS, TYPELESS, attention, norms
from .operators.operands import Attributes
from .operators.pooling import reduced_axes

# These are random, may never end, or give something other than tensors.
_NEVER_FOLDED = (
    *("Bernoulli", "Multinomial", "Random", "Loop", "Scan", "Regex"),
    *("Optional", "Sequence", "SplitToSequence"),
)
# ONNX's implementation starts at this opset, which only added types to the earlier ones.
_QUANTISERS, _QUANTISERS_FROM = ("DequantizeLinear", "QuantizeLinear"), 19
# Before this opset they merge all the axes from `axis` on, which ONNX's implementation ignores.
_SOFTMAXES, _SOFTMAXES_FROM = ("Hardmax", "LogSoftmax", "Softmax"), 13
# These operators are written for encrypted reals, so ONNX's implementation takes their constants.
_BY_REFERENCE = (*attention.OPERATORS, *norms.OPERATORS, "And", "Not", "Or")
# Their operators compute in doubles.
_OF_ANY_TYPE = ("CumSum", "DepthToSpace", "Einsum", "Resize", "SpaceToDepth", "Upsample")
# No larger constant is a shape, a list of axes or a count.
_SHAPE_VALUES = 1024
_NUMPY_TYPES = {
    helper.np_dtype_to_tensor_dtype(dtype): dtype
    for dtype in map(
        np.dtype, ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
    )
}


def can_fold(name: str) -> bool:
    return name.isascii() and onnx.defs.has(name) and not name.startswith(_NEVER_FOLDED)


def fold(
    node: onnx.NodeProto, attributes: Attributes, operands: list[Any], versions: dict[str, int]
) -> Any:
    """A value, or a tuple of them. An omitted input is None."""
    name = operator_name(node)
    if name in TYPELESS:
        return OPERATORS[name](Builder(), attributes, *operands)
    if name in _ELEMENTWISE:
        joint_shape(*operands)
        return np.asarray(_ELEMENTWISE[name](*operands))
    if name in _REDUCTIONS:
        return _reduce(_REDUCTIONS[name], attributes, *operands)
    if name in _OTHERS and (result := _OTHERS[name](attributes, *operands)) is not None:
        return np.asarray(result)
    if name in _OF_ANY_TYPE and (operands[0].dtype.kind != "f" or not operands[0].size):
        return _by_reference(node, operands, versions)
    if name in OPERATORS and name not in (*_OTHERS, *_BY_REFERENCE):
        # Runtimes round these in orders of their own, so one rounding at the end is as good.
        wide = [None if x is None else widened(x) for x in operands]
        dtype = np.float32 if name.startswith("ai.onnx.ml") else operands[0].dtype
        result = OPERATORS[name](Builder(), attributes, *wide)
        if isinstance(result, tuple):
            return tuple(np.asarray(part).astype(dtype) for part in result)
        return np.asarray(result).astype(dtype)
    if not can_fold(name):
        raise UnsupportedError(f"{name} is not supported. Rewrite the model.")
    if name in _SOFTMAXES and versions[""] < _SOFTMAXES_FROM:
        rows = OPERATORS["Flatten"](Builder(), attributes, *operands)
        last = helper.make_node(name, node.input, node.output, axis=-1)
        return _by_reference(last, [rows], {"": _SOFTMAXES_FROM})[0].reshape(operands[0].shape)
    if name in _QUANTISERS:
        versions = {"": max(versions[""], _QUANTISERS_FROM)}
    return _by_reference(node, operands, versions)


def _is_whole(x: Array) -> bool:
    return x.dtype.kind in "iu"


def _divide(left: Array, right: Array) -> Any:
    if not (_is_whole(left) and _is_whole(right)):
        return left / right
    if not right.all():
        raise FormatError("it divides an integer by zero")
    # ONNX rounds toward zero, and NumPy downward.
    return (left - np.fmod(left, right)) // right


def _power(base: Array, exponent: Array) -> Any:
    if _is_whole(base) and _is_whole(exponent) and (exponent >= 0).all():
        return np.power(base.astype(np.uint64), exponent.astype(np.uint64)).astype(base.dtype)
    power = np.asarray(base.astype(np.float64) ** exponent.astype(np.float64))
    if _is_whole(base) and not np.isfinite(power).all():
        raise FormatError("a power of an integer is not finite")
    return power.astype(base.dtype)


def _in_turn(function: np.ufunc) -> Callable[..., Any]:
    return lambda *operands: functools.reduce(function, operands)


def _mean(*operands: Array) -> Any:
    return _in_turn(np.add)(*operands) / np.array(len(operands), operands[0].dtype)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "Div": _divide,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Max": _in_turn(np.maximum),
    "Mean": _mean,
    "Min": _in_turn(np.minimum),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Pow": _power,
    "Round": np.rint,
    "Sub": np.subtract,
    "Sum": _in_turn(np.add),
    "Where": np.where,
}


def _average(x: Array, **options: Any) -> Any:
    count = math.prod(x.shape[axis] for axis in options["axis"])
    return _divide(np.asarray(x.sum(**options)), np.array(count, x.dtype))


def _extreme(x: Array, largest: bool) -> Any:
    """What a maximum or a minimum of no values is."""
    if x.dtype == bool:
        return largest
    ends = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if _is_whole(x) else (-np.inf, np.inf)
    return ends[largest]


_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceMax": lambda x, **options: x.max(initial=_extreme(x, False), **options),
    "ReduceMean": _average,
    "ReduceMin": lambda x, **options: x.min(initial=_extreme(x, True), **options),
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, **options: np.square(x).sum(**options),
}


def _reduce(
    reduction: Callable[..., Any], attributes: Attributes, x: Array, axes: Array | None = None
) -> Array:
    chosen = tuple(reduced_axes(attributes, x.ndim, axes))
    wide = x if x.dtype.kind in "biu" else x.astype(np.float64)
    result = reduction(wide, axis=chosen, keepdims=bool(attributes.get("keepdims", 1)))
    return np.asarray(result).astype(x.dtype)


def _cast(attributes: Attributes, x: Array) -> Array | None:
    """None for text and the types that NumPy lacks, which have rules of their own."""
    to = attributes["to"]
    if to not in _NUMPY_TYPES or x.dtype not in _NUMPY_TYPES.values():
        return None
    return x.astype(_NUMPY_TYPES[to], copy=False)


def _clip(
    attributes: Attributes, x: Array, low: Array | None = None, high: Array | None = None
) -> Array:
    for function, bound, name in ((np.maximum, low, "min"), (np.minimum, high, "max")):
        if bound is not None or name in attributes:
            x = function(x, np.array(attributes[name], x.dtype) if bound is None else bound)
    return x


def _range(_: Attributes, start: Array, limit: Array, delta: Array) -> Array:
    """Each value is the one before plus `delta`, as the standard defines it."""
    count = max(math.ceil((limit - start).item() / delta.item()), 0)
    check_entries(count)
    # Half precision is summed in single precision.
    dtype = start.dtype if _is_whole(start) or start.itemsize > 2 else np.dtype(np.float32)
    steps = np.full(count, delta.item(), dtype)
    steps[:1] = start.item()
    return steps.cumsum(dtype=dtype).astype(start.dtype)


_OTHERS: dict[str, Callable[..., Array | None]] = {"Cast": _cast, "Clip": _clip, "Range": _range}


def _by_reference(
    node: onnx.NodeProto, operands: Sequence[Any], versions: dict[str, int]
) -> tuple[Array, ...]:
    """With ONNX's own implementation."""
    # It is slow to import, and most models do not need it.
    from onnx.reference import ReferenceEvaluator

    feeds = {name: x for name, x in zip(node.input, operands, strict=True) if name}
    try:
        model = _alone(node, feeds, versions)
        stated = [info.type.tensor_type for info in model.graph.output]
        for tensor in stated:
            check_entries(math.prod(dim.dim_value for dim in tensor.shape.dim))
        results = ReferenceEvaluator(model).run(None, feeds)
    except (UnsupportedError, MemoryError):
        raise
    except Exception as error:  # each operator raises what it likes
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UnsupportedError(
            f"the onnx package cannot compute it from its constants ({cause}). Export the model "
            "with its constants folded, or upgrade onnx."
        ) from error
    found = map(_as_stated, results, (tensor.elem_type for tensor in stated))
    return tuple(next(found) if name else np.zeros(0) for name in node.output)


def _as_stated(result: Any, stated: int) -> Array:
    """Some of ONNX's operators give whatever type NumPy promotes to."""
    array = typed(np.asarray(result), "its result")
    converted = _cast({"to": stated}, array) if stated else None
    return array if converted is None else converted


def _alone(node: onnx.NodeProto, feeds: dict[str, Array], versions: dict[str, int]) -> Any:
    """A model of the one node, with the types and sizes of its outputs inferred."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    small = [numpy_helper.from_array(x, k) for k, x in feeds.items() if x.size <= _SHAPE_VALUES]
    graph = helper.make_graph([node], "constant", inputs, outputs, small)
    opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
    return onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=opsets))
