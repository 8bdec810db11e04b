"""The products of a few long columns with one another, summed over rows, as a small matrix.

A matrix product would first transpose the columns, which takes thousands of rotations. Here they
are *skewed* instead, which takes none: slot `t` of the vector `s` holds row `t` of the column
`t - s`, modulo the width. The product of the vectors `s` and `s - d`, moved `s` slots to the left,
then holds terms of the matrix's diagonal `d`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..array.array import EncryptedArray
from ..array.totals import combined


def width(columns: int) -> int:
    """Of the matrix. It is padded with zeros."""
    return 1 << (columns - 1).bit_length()


def normal_equations(
    columns: Sequence[EncryptedArray], label: EncryptedArray, mask: EncryptedArray, scale: float
) -> tuple[EncryptedArray, EncryptedArray]:
    """`X.T @ X` and `X.T @ label` over the rows of `mask`, times `scale`.

    That takes four levels of the columns, and three of the mask.
    """
    side = width(len(columns))
    if (copies := max(side**2 // mask.size, 1)) > 1:
        tile: Any = np.tile
        label, mask, *columns = (tile(x, copies) for x in (label, mask, *columns))
    scale, slots = scale / copies, np.arange(mask.size)
    skewed = [
        combined([(x * ((slots - s) % side == place), 1) for place, x in enumerate(columns)])
        for s in range(side)
    ]
    masked = [vector * mask for vector in skewed]

    def diagonal(factors: Sequence[EncryptedArray]) -> Any:
        total: Any = masked[-1] * factors[-1]
        for left, right in zip(masked[-2::-1], factors[-2::-1], strict=True):
            total = np.roll(total, -1) + left * right
        return total

    # Each run of `side**2` slots becomes a matrix of partial sums, in which this is the diagonal.
    offsets, parts = (slots // side - slots) % side, []
    for d in (0, *range(side // 2, side)):
        terms = diagonal([skewed[s - d] for s in range(side)])
        for bit in range(side.bit_length() - 1):
            terms = terms + np.roll(terms, -side << bit)
        parts.append(terms * ((offsets == d) * scale))
        if d > side // 2:
            parts.append(np.roll(terms, d - side) * ((offsets == side - d) * scale))
    matrix = combined([(part, 1) for part in parts]).reshape(-1, side**2).sum(0)
    return matrix.reshape(side, side), diagonal([label] * side).reshape(-1, side).sum(0) * scale
