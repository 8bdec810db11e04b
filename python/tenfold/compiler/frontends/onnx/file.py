"""Loads an ONNX model, and decodes its tensors, attributes and opsets."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import TensorProto

from tenfold.compiler.ir.matrices import Array, check_weights
from tenfold.errors import FormatError, RangeError, UnsupportedError

from .operators.operands import MAX_RANK

Source = str | os.PathLike[str] | bytes | onnx.ModelProto

ML_DOMAIN = "ai.onnx.ml"
EXPORT_AGAIN = "Export the model again, and check it with onnx.checker."
_OLDEST_OPSET = 7
_MAX_NODES = 2**20
_MAX_NESTING = 64


def load_onnx(source: Source) -> onnx.ModelProto:
    """Parses a model from a path or from bytes, and inlines its local functions."""
    fix = "Check that it is a complete ONNX file, with any external weights beside it."
    try:
        if isinstance(source, onnx.ModelProto):
            model = source
        elif isinstance(source, bytes):
            model = onnx.load_model_from_string(source)
        else:
            model = onnx.load_model(os.fspath(source), format="protobuf")
    except (OSError, MemoryError):
        raise
    except Exception as error:  # protobuf and onnx raise classes with no common base
        raise FormatError(f"the model cannot be read ({error}). {fix}") from error
    if not model.HasField("graph"):
        raise FormatError(f"the model holds no graph. {fix}")
    return _inlined(model) if model.functions else model


def _inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    bodies = {(f.domain, f.name, f.overload): f.node for f in model.functions}
    counts: dict[tuple[str, str, str], int] = {}

    def count(nodes: Any, nesting: int) -> int:
        if nesting > _MAX_NESTING:
            raise FormatError(f"the model's functions call themselves. {EXPORT_AGAIN}")
        keys = [(node.domain, node.op_type, node.overload) for node in all_nodes(nodes)]
        for key in keys:
            if key in bodies and key not in counts:
                counts[key] = count(bodies[key], nesting + 1)
        return sum(counts.get(key, 1) for key in keys)

    if count(model.graph.node, 0) > _MAX_NODES:
        raise UnsupportedError("the model's functions make over 2**20 nodes. Use a smaller model.")
    try:
        return onnx.inliner.inline_local_functions(model, convert_version=True)
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise FormatError(f"the functions cannot be inlined ({error}). {EXPORT_AGAIN}") from None


def all_nodes(nodes: Any) -> Iterator[onnx.NodeProto]:
    """These, and those of their branches."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


def operator_name(node: onnx.NodeProto) -> str:
    return str(node.op_type) if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def user_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    stored = {tensor.name for tensor in model.graph.initializer}
    stored |= {tensor.values.name for tensor in model.graph.sparse_initializer}
    return [info for info in model.graph.input if info.name not in stored]


def node_name(node: onnx.NodeProto, index: int) -> str:
    return repr(node.name) if node.name else f"#{index}"


def opsets(model: onnx.ModelProto) -> dict[str, int]:
    """By domain, the versions to read the operators in."""
    versions = {entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")}
    ml = [entry.version for entry in model.opset_import if entry.domain == ML_DOMAIN]
    if ml and not versions and all(x.domain == ML_DOMAIN for x in all_nodes(model.graph.node)):
        # XGBoost and CatBoost export no other operator.
        versions = {onnx.defs.onnx_opset_version()}
    if len(versions) != 1:
        raise FormatError(
            f"the model does not state one ONNX opset; it may be truncated. {EXPORT_AGAIN}"
        )
    version = versions.pop()
    if version < _OLDEST_OPSET:
        raise UnsupportedError(
            f"the model uses opset {version}. Export it with opset {_OLDEST_OPSET} or later, "
            "or upgrade it with onnx.version_converter."
        )
    return {
        "": min(version, onnx.defs.onnx_opset_version()),
        ML_DOMAIN: min(max([1, *ml]), onnx.defs.onnx_ml_opset_version()),
    }


def checked(node: onnx.NodeProto, versions: dict[str, int]) -> onnx.NodeProto:
    """A copy, with the inputs and attributes that its operator takes."""
    context = type(onnx.checker.DEFAULT_CONTEXT)()
    context.ir_version = onnx.IR_VERSION
    context.opset_imports = versions
    copy = onnx.NodeProto()
    copy.CopyFrom(node)
    # The checker knows the default domain only by its empty name.
    copy.domain = ML_DOMAIN if node.domain == ML_DOMAIN else ""
    try:
        onnx.checker.check_node(copy, context)
    except (onnx.checker.ValidationError, ValueError) as error:
        raise FormatError(str(error).partition("\n")[0].rstrip(".")) from None
    return copy


def decode(tensor: TensorProto) -> Array:
    """A stored tensor, in its own type."""
    what = f"tensor {tensor.name!r}"
    if tensor.data_location == TensorProto.EXTERNAL:
        raise UnsupportedError(f"{what} is in an external file. Pass the model's path instead.")
    if min(tensor.dims, default=0) < 0 or len(tensor.dims) > MAX_RANK:
        raise FormatError(f"{what} has the invalid shape {tuple(tensor.dims)}")
    check_weights(math.prod(tensor.dims))
    try:
        array = onnx.numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise FormatError(f"{what} cannot be decoded ({error})") from None
    return typed(array, what)


def typed(array: Array, what: str) -> Array:
    """Refuses the types that hold no real number, or that NumPy would misread."""
    if array.dtype.names == ("bfloat16",):
        return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    if array.dtype.kind == "c" or array.dtype.names:
        # onnx 1.17 and 1.18 give narrow types as their raw bits, under a field's name.
        fix = "Upgrade onnx, or export" if array.dtype.names else "Export"
        raise UnsupportedError(f"{what} has the type {array.dtype}. {fix} it as float32.")
    return array


def widened(array: Array) -> Array:
    """As float64, int64, booleans or text. One number that is broadcast stays one number."""
    if array.dtype.kind in "bOSU":
        return array
    stored = array[(*(slice(None) if stride else slice(1) for stride in array.strides), ...)]
    is_whole = array.dtype.kind in "iu" and int(stored.max(initial=0)) < 2**63
    with np.errstate(invalid="ignore"):  # a signalling NaN warns when it is cast
        wide = stored.astype(np.int64 if is_whole else np.float64, copy=False)
    return wide if wide.shape == array.shape else np.broadcast_to(wide, array.shape)


def weights(array: Array, what: str) -> Array:
    """A constant as it meets encrypted values. Infinity may be a bound, so it is refused later."""
    wide = widened(array)
    if wide.dtype.kind == "f" and np.isnan(wide).any():
        raise RangeError(f"{what} holds NaN. Export the model with finite weights.")
    return wide


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    attributes = {}
    for attribute in node.attribute:
        if attribute.ref_attr_name:
            raise FormatError(f"attribute {attribute.name!r} refers to a function's attribute")
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, float) and attribute.name != "replaced_value_float":
            weights(np.asarray(value), f"attribute {attribute.name!r}")
        attributes[attribute.name] = decode(value) if isinstance(value, TensorProto) else value
    return attributes
