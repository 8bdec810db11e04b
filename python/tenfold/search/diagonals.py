"""Where embeddings lie in the slots, and their products with a query.

A block of records is stored by diagonals (Halevi and Shoup), which the owner has already turned
by their giant steps. A query has each feature in `stride` slots in a row. Slot `i` belongs to
record `i % room`, and diagonal `k` gives it feature `i // stride + k`. So a block with room for
fewer records than slots has fewer diagonals, and its copies of a record add up to the score.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._util.conversion import Floats
from ..array import ranges
from ..array.array import EncryptedArray
from ..array.totals import sums_of_products

# A query must fit one ciphertext.
MAX_DIMENSION = 8192
# This and the next are part of the stored format.
_BABY_STEPS = 32
# Each copy of a record adds its own noise to the score.
_MOST_COPIES = 16


def window_sums(x: EncryptedArray, step: int, span: int) -> EncryptedArray:
    """Each slot plus those `step`, `2 * step` and so on further, short of `span`."""
    while step < span:
        x, step = x + x.roll(-step), 2 * step
    return x


@dataclass(frozen=True)
class Layout:
    dimension: int
    slots: int

    @property
    def width(self) -> int:
        """The dimension, padded to a power of two."""
        return 1 << (self.dimension - 1).bit_length()

    @property
    def stride(self) -> int:
        return self.slots // self.width

    def room(self, rows: int) -> int:
        """For how many records a block of so many is padded."""
        return max(1 << max(rows - 1, 0).bit_length(), self.slots // min(self.width, _MOST_COPIES))

    def shape(self, rows: int) -> tuple[int, int]:
        """That of a block's diagonals."""
        return self.room(rows) // self.stride, self.slots

    def query(self, vector: Floats) -> Floats:
        return np.pad(vector, (0, self.width - self.dimension)).repeat(self.stride)

    def diagonals(self, rows: Floats) -> Floats:
        room = self.room(len(rows))
        padded = np.pad(rows, ((0, room - len(rows)), (0, self.width - self.dimension)))
        slots, diagonals = np.arange(self.slots), np.empty(self.shape(len(rows)))
        for k, diagonal in enumerate(diagonals):
            baby = k % _BABY_STEPS
            records = (slots - (k - baby) * self.stride) % room
            diagonal[:] = padded[records, (slots // self.stride + baby) % self.width]
        return diagonals


class Scorer:
    """One query's cosines with any number of blocks, which share its baby steps."""

    def __init__(self, layout: Layout, query: EncryptedArray) -> None:
        self._layout, self._turned = layout, [query]
        self.rotation_noise = query.roll(-layout.stride).error - query.error

    def _baby_steps(self, count: int) -> list[EncryptedArray]:
        # Each is one rotation by a power of two from an earlier one, so few keys serve.
        for k in range(len(self._turned), count):
            self._turned.append(self._turned[k & k - 1].roll(-(k & -k) * self._layout.stride))
        return self._turned[:count]

    def scores(self, diagonals: EncryptedArray, rows: int, padding: float) -> EncryptedArray:
        """In each slot, that of its record. Those past `rows` score `padding`."""
        stride, slots, room = self._layout.stride, self._layout.slots, self._layout.room(rows)
        *giants, total = sums_of_products(
            diagonals, self._baby_steps(min(len(diagonals), _BABY_STEPS))
        )
        for earlier in reversed(giants):
            total = earlier + total.roll(-_BABY_STEPS * stride)
        total = window_sums(total, room, slots)
        if rows < room:
            total = total + padding * (np.arange(slots) % room >= rows)
        # The arrays add up the worst cases of all terms. But each operand has length one and the
        # other's noise is independent from slot to slot, so errors add as squares: one for each
        # operand, and one for each rescale and rotation that reaches a score.
        each = math.hypot(max(diagonals.error, self._turned[0].error), self.rotation_noise)
        error = each * math.sqrt(3 + (len(giants) + 1) * slots // room)
        return ranges.narrowed(total, -1 - error, 1 + error, error)
