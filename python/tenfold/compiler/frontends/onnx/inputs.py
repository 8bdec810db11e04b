"""Fits an ONNX model's declared inputs to the samples."""

from __future__ import annotations

from collections.abc import Sequence

import onnx

from tenfold.compiler.ir.graph import Input
from tenfold.compiler.ir.matrices import Shape
from tenfold.compiler.ir.tensor import Batch
from tenfold.errors import ShapeError, UnsupportedError

from .operators.arithmetic import FLOATS
from .operators.operands import MAX_RANK


def declared_shape(info: onnx.ValueInfoProto, sample: Shape) -> tuple[int | None, ...]:
    """The dimensions of an input that is encrypted as it is."""
    if info.type.tensor_type.elem_type not in FLOATS:
        raise UnsupportedError(
            f"input {info.name!r} is not a floating-point tensor. Export it as float32."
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
