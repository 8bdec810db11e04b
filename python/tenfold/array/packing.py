"""Where an array's elements lie in its flat vector."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._util import memory
from .._util.conversion import MAX_ELEMENTS
from ..errors import ShapeError

Shape: TypeAlias = tuple[int, ...]
# Positions in a vector. ABSENT stands for a zero that is in no slot, such as a border.
Places: TypeAlias = NDArray[np.int64]
ABSENT = -1

# An operation makes about this many arrays of positions, of eight bytes each, at once.
_COPIES = 4
# Asking takes longer than working on fewer positions does.
_FEW_POSITIONS = 1 << 19


def reserve(positions: float) -> None:
    """Raises unless there is memory to plan an operation on so many positions."""
    if positions > _FEW_POSITIONS:
        what = f"an operation on {positions:,.0f} values"
        memory.require(8 * _COPIES * positions, what, "Work on fewer values at a time.")


def reserve_copy(values: Any, dtype: type) -> None:
    """For a user's array that is about to be made contiguous, and of this type."""
    is_ready = not isinstance(values, np.ndarray) or (
        values.dtype == dtype and values.flags.c_contiguous
    )
    if not is_ready and values.size <= MAX_ELEMENTS:
        reserve(values.size / _COPIES)


def room(size: int, slots: int) -> int:
    """The positions that `size` values take: a power of two, or whole ciphertexts."""
    return 1 << max(size - 1, 0).bit_length() if size <= slots else -(-size // slots) * slots


class Packing(NamedTuple):
    """Row-major; or with the batch axis last, padded so that it never straddles a rotation.

    Then whatever treats each sample alike moves them together, with few diagonals or none.
    """

    shape: Shape
    batch_axis: int | None
    slots: int

    @classmethod
    def of(cls, shape: Shape, batch_axis: int | None, slots: int) -> Packing:
        plain = len(shape) < 2 or 0 in shape
        packing = cls(shape, None if plain else batch_axis, slots)
        if packing.size > MAX_ELEMENTS:
            raise ShapeError(f"an array of shape {shape} is beyond 2**30 values. Split it.")
        return packing

    @property
    def size(self) -> int:
        """The size of the flat vector, which is never empty."""
        count = math.prod(self.shape)
        if self.batch_axis is None:
            return max(count, 1)
        batch = self.shape[self.batch_axis]
        return (count // batch - 1) * room(batch, self.slots) + batch

    @property
    def room(self) -> int:
        return room(self.size, self.slots)

    @property
    def has_gaps(self) -> bool:
        return self.size != math.prod(self.shape)

    @property
    def occupied(self) -> tuple[int, int] | None:
        """If it has gaps: how many positions hold values, at the start of every how many."""
        if self.batch_axis is None or not self.has_gaps:
            return None
        batch = self.shape[self.batch_axis]
        return batch, room(batch, self.slots)

    def like(self, shape: Shape) -> Packing:
        """The packing of a result, which keeps the batch axis if it is still in its place."""
        axis = self.batch_axis
        kept = axis is not None and axis < len(shape) and shape[axis] == self.shape[axis]
        return self.of(shape, axis if kept else None, self.slots)

    def places(self) -> Places:
        reserve(math.prod(self.shape))
        if self.batch_axis is None:
            return np.arange(math.prod(self.shape)).reshape(self.shape)
        others = list(self.shape)
        batch = others.pop(self.batch_axis)
        starts = np.arange(math.prod(others)).reshape(*others, 1) * room(batch, self.slots)
        return np.moveaxis(starts + np.arange(batch), -1, self.batch_axis)

    def scatter(self, values: NDArray[Any]) -> NDArray[Any]:
        """The flat vector of `values`, broadcast to the shape."""
        if values.shape != self.shape or not values.flags.c_contiguous or self.occupied:
            reserve(self.size / _COPIES)
        if values.shape != self.shape:
            values = np.broadcast_to(values, self.shape)
        if self.batch_axis is None and values.size:
            return values.ravel()
        flat = np.zeros(self.size, values.dtype)
        flat[self.places()] = values
        return flat

    def collect(self, flat: NDArray[Any]) -> NDArray[Any]:
        if self.batch_axis is None:
            return flat[: math.prod(self.shape)].reshape(self.shape)
        return flat[self.places()]
