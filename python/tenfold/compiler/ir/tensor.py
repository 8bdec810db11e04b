"""Symbolic tensors, and the rules for their shapes.

A tensor stays an affine expression over nodes for as long as it can, since each emitted node costs
a level. Shapes are those of a run on one sample; `Batch` records where further samples would go,
so that an operation which combines them is refused.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tenfold._native import MAX_TENSOR
from tenfold.errors import FormatError, RangeError, UnsupportedError

from .linear import Linear
from .matrices import Array, Shape, check_entries

MAX_ELEMENTS = MAX_TENSOR
# One sample takes about a second for this many in the clear, and compiling runs hundreds.
MAX_USES = 2**34


@dataclass(frozen=True)
class Batch:
    """The samples lie one after another along `axis`. `size` is None when it is dynamic."""

    axis: int
    size: int | None


@dataclass(frozen=True, eq=False)
class Expression:
    """`bias` plus the sum of `matrix @ node`, over flattened values."""

    terms: Mapping[int, Linear]
    bias: NDArray[np.float64]
    operators: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Tensor:
    """An encrypted value. `batch` is None when the model itself runs on one sample at a time."""

    shape: Shape
    expression: Expression
    batch: Batch | None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Value = Tensor | Array


def check_elements(shape: Shape) -> None:
    if not 0 < math.prod(shape) <= MAX_ELEMENTS:
        raise UnsupportedError(
            f"a tensor of shape {shape} is outside the limit of 1 to 2**22 elements. "
            "Resize the input or the layer."
        )


def check_uses(matrix: Linear) -> None:
    if matrix.uses > MAX_USES:
        raise UnsupportedError(
            f"a layer of {matrix.uses:,} multiplications is over the limit of 2**34. "
            "Use a smaller layer."
        )


def check_finite(array: Array, what: str) -> None:
    if not np.isfinite(array).all():
        raise RangeError(
            f"{what} holds NaN or infinity, which cannot be encoded. "
            "Export the model with finite weights of moderate size."
        )


def mixed_samples(how: str) -> UnsupportedError:
    return UnsupportedError(
        f"the samples of a batch are not kept apart: {how}. Each sample is computed alone, so "
        "keep the batch on the first axis, or export the model with a batch size of 1."
    )


def batch_of(value: Value) -> Batch | None:
    return value.batch if isinstance(value, Tensor) else None


def broadcast(*operands: tuple[Shape, Batch | None]) -> tuple[Shape, Batch | None]:
    """Applies NumPy's broadcasting rule, provided that each sample meets only itself."""
    rank = max(len(shape) for shape, _ in operands)
    shapes = [(1,) * (rank - len(shape)) + shape for shape, _ in operands]
    batches = [b and Batch(b.axis + rank - len(shape), b.size) for shape, b in operands]
    present = [batch for batch in batches if batch]
    result = None
    if present:
        axis = present[0].axis
        sizes = {batch.size for batch in present} - {None}
        extents = {shape[axis] for shape, batch in zip(shapes, batches, strict=True) if batch}
        if len(sizes) > 1 or len(extents) > 1 or any(batch.axis != axis for batch in present):
            raise mixed_samples("the batch axes of the operands do not line up")
        if any(s[axis] != 1 for s, batch in zip(shapes, batches, strict=True) if not batch):
            raise mixed_samples("an operand varies along the batch axis")
        result = Batch(axis, next(iter(sizes), None))
    columns = [set(dims) - {1} for dims in zip(*shapes, strict=True)]
    if any(len(dims) > 1 for dims in columns):
        listed = " and ".join(str(shape) for shape, _ in operands)
        raise FormatError(f"shapes {listed} do not broadcast")
    return tuple(next(iter(dims), 1) for dims in columns), result


def joint_shape(*operands: Value) -> tuple[Shape, Batch | None]:
    """The shape and batch of an elementwise result, within the limits."""
    shape, batch = broadcast(*((x.shape, batch_of(x)) for x in operands))
    if any(isinstance(x, Tensor) for x in operands):
        check_elements(shape)
    check_entries(math.prod(shape))
    return shape, batch


def is_number(x: Array) -> bool:
    """Whether it is one number, perhaps broadcast. Weights that happen to be equal are not."""
    return x.size > 0 and all(n == 1 or not s for n, s in zip(x.shape, x.strides, strict=True))
