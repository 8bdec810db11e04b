"""Fits an ONNX model's declared inputs to the samples."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx

from tenfold.compiler.ir.graph import Input
from tenfold.compiler.ir.matrices import Array, Shape
from tenfold.compiler.ir.tensor import Batch
from tenfold.errors import ShapeError, UnsupportedError

from .operators.arithmetic import FLOATS
from .operators.operands import MAX_RANK

_INTEGERS = [
    onnx.helper.np_dtype_to_tensor_dtype(np.dtype(code))
    for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")
]


def declared_shape(info: onnx.ValueInfoProto, sample: Shape) -> tuple[int | None, ...]:
    """The dimensions of an input of a model that takes no table."""
    if info.type.tensor_type.elem_type not in (*FLOATS, *_INTEGERS):
        raise UnsupportedError(
            f"input {info.name!r} is not a tensor of floats, integers or booleans. Export it as "
            "float32, or as int64 for ids."
        )
    return dimensions(info, sample)


def dimensions(info: onnx.ValueInfoProto, sample: Shape) -> tuple[int | None, ...]:
    """With None for the dynamic ones."""
    tensor = info.type.tensor_type
    if len(sample) >= MAX_RANK:
        raise UnsupportedError(f"input {info.name!r} has over {MAX_RANK} axes. Merge some of them.")
    if not tensor.HasField("shape"):
        return (None,) * (len(sample) + 1)
    return tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)


def sample_rank(inputs: Sequence[onnx.ValueInfoProto]) -> int | None:
    """The axes of one sample of the only input, if it declares them."""
    if len(inputs) != 1 or not inputs[0].type.tensor_type.HasField("shape"):
        return None
    return len(inputs[0].type.tensor_type.shape.dim) - 1


def as_declared(info: onnx.ValueInfoProto, sample: Array) -> Array:
    """One sample as a runtime takes it, repeated if the batch is fixed."""
    shape, batch = traced_shape(Input(info.name, sample.shape), declared_shape(info, sample.shape))
    dtype = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
    one = sample.reshape(shape).astype(dtype)
    return one.repeat(batch.size, 0) if batch and batch.size else one


def fixed_length(inputs: Sequence[onnx.ValueInfoProto]) -> int | None:
    """The last dimension of the first input, if the model fixes it."""
    dims = inputs[0].type.tensor_type.shape.dim if inputs else []
    return dims[-1].dim_value if dims and dims[-1].dim_value > 0 else None


def traced_shape(node: Input, declared: tuple[int | None, ...]) -> tuple[Shape, Batch | None]:
    """The input's shape in a run on one sample, and the batch that must be kept apart."""

    def fits(dims: tuple[int | None, ...]) -> bool:
        return len(dims) == len(node.shape) and all(
            size > 0 and dim in (None, size) for dim, size in zip(dims, node.shape, strict=True)
        )

    if declared and fits(declared[1:]):
        return (1, *node.shape), None if declared[0] == 1 else Batch(0, declared[0])
    if declared[:1] != (None,) and fits(declared):
        return node.shape, None
    expected = str(declared[1:]).replace("None", "any")
    fix = "Reshape them, keeping a leading batch axis"
    if declared and fits(declared[2:]):
        fix += ". If this is one sample, give more of them"
    raise ShapeError(
        f"input {node.name!r} takes samples of shape {expected}, but these have shape "
        f"{node.shape}. {fix}."
    )
