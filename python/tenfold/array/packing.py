"""Where an array's elements lie in its flat vector."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._util import memory
from .._util.conversion import MAX_ELEMENTS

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


class Packing(_native.Packing):
    """The core's packing, which defines the positions, applied to NumPy's arrays of any dtype.

    It is made from one of the core's, or in row-major order from a shape, a batch axis and the
    slots of a ciphertext.
    """

    __slots__ = ()

    def like(self, shape: Shape) -> Packing:
        """The canonical packing of a result. It keeps the batch axis if that is in its place."""
        return Packing(self.canonical(shape))

    def places(self) -> Places:
        reserve(self.count)
        return self.flat_places().astype(np.int64).reshape(self.shape)

    def scatter(self, values: NDArray[Any]) -> NDArray[Any]:
        """The flat vector of `values`, broadcast to the shape."""
        is_in_order = self.is_row_major and self.count
        if values.shape != self.shape or not values.flags.c_contiguous or not is_in_order:
            reserve(self.size / _COPIES)
        if values.shape != self.shape:
            values = np.broadcast_to(values, self.shape)
        if is_in_order:
            return values.ravel()
        flat, places = np.zeros(self.size, values.dtype), self.places()
        for copy in self.copy_offsets:
            flat[copy:][places] = values
        return flat

    def collect(self, flat: NDArray[Any]) -> NDArray[Any]:
        if self.is_row_major:
            return flat[: self.count].reshape(self.shape)
        return flat[self.places()]
