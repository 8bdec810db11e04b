"""Sums of values and of their products, in fixed point and with no rounding on the way.

A variance is a small difference of two large sums, so any rounding of those ruins it when the
mean is large. Each value is rounded once, to 2**-PLACES of its column's range, which changes no
double above 2**-43 of that range.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from ..._util.conversion import Floats
from .digits import Whole

PLACES = 96
MAX_ROW_BITS = 40
# The bits of the largest sum that one party makes.
WIDTH = 2 * PLACES + MAX_ROW_BITS

_LIMB_BITS = 20
_LIMBS = PLACES // _LIMB_BITS + 1
# Products of two limbs over this many rows add up to less than 2**53, so BLAS sums them exactly.
_BLOCK = 1 << 12
# In 64 bits, this many blocks can be added before Python's integers must take over.
_RUN = _BLOCK << 9


@dataclass(frozen=True)
class Moments:
    """Each is a square matrix. Entry (i, j) is over the rows that have both column i and j."""

    count: Whole
    # Of column i, and of its square.
    total: Whole
    squares: Whole
    products: Whole

    def flat(self) -> list[Whole]:
        return [getattr(self, field.name).ravel() for field in fields(self)]

    def spread(self, i: int, j: int) -> int:
        """The count times the sum of column i's squared deviations from its mean."""
        return int(self.count[i, j] * self.squares[i, j] - self.total[i, j] ** 2)

    def joint_spread(self, i: int, j: int) -> int:
        """The count times the sum of products of the two columns' deviations."""
        return int(self.count[i, j] * self.products[i, j] - self.total[i, j] * self.total[j, i])


def step(low: float, high: float) -> Fraction:
    """The power of two that a column of this range is counted in."""
    return Fraction(2) ** (math.frexp(max(-low, high))[1] - PLACES)


def _limbs(values: Floats) -> Floats:
    """By row, limb and column, the highest limb first. Scaling and subtracting are exact."""
    limbs = np.empty((len(values), _LIMBS, values.shape[1]))
    for limb in range(_LIMBS):
        unit = 2.0 ** (_LIMB_BITS * (_LIMBS - 1 - limb))
        limbs[:, limb] = np.trunc(values / unit)
        values = values - limbs[:, limb] * unit
    return limbs


def _joined(sums: NDArray[np.int64]) -> Whole:
    """From sums by limb, along the first axis."""
    total = np.zeros(sums.shape[1:], object)
    for part in sums:
        total = (total << _LIMB_BITS) + part.astype(object)
    return total


def _by_weight(products: NDArray[np.int64]) -> Whole:
    """From sums by the limbs of two factors, along the first two axes."""
    total = np.zeros(products.shape[2:], object)
    for part in products:
        total = (total << _LIMB_BITS) + _joined(part)
    return total


def _runs(values: Floats) -> Iterator[Moments]:
    width = values.shape[1]
    for start in range(0, max(len(values), 1), _RUN):
        count = np.zeros((width, width), np.int64)
        total = np.zeros((_LIMBS * width, width), np.int64)
        products = np.zeros((_LIMBS * width, _LIMBS * width), np.int64)
        # What the rows that lack column j add to the squares of column i.
        lacking = np.zeros((_LIMBS, _LIMBS, width, width), np.int64)
        for first in range(start, min(start + _RUN, len(values)), _BLOCK):
            block = values[first : first + _BLOCK]
            gaps = np.isnan(block)
            present, limbs = 1.0 - gaps, _limbs(np.where(gaps, 0, block))
            flat = limbs.reshape(len(block), -1)
            count += (present.T @ present).astype(np.int64)
            total += (flat.T @ present).astype(np.int64)
            products += (flat.T @ flat).astype(np.int64)
            some = gaps.any(axis=1)
            part, absent = limbs[some], gaps[some].astype(np.float64)
            for limb in range(_LIMBS if some.any() else 0):
                pairs = (part * part[:, limb, None]).reshape(len(part), -1).T @ absent
                lacking[limb] += pairs.reshape(_LIMBS, width, width).astype(np.int64)
        joint = _by_weight(products.reshape(_LIMBS, width, _LIMBS, width).transpose(0, 2, 1, 3))
        squares = joint.diagonal()[:, None] - _by_weight(lacking)
        sums = _joined(total.reshape(_LIMBS, width, width))
        yield Moments(count.astype(object), sums, squares, joint)


def measure(values: Floats) -> Moments:
    """Of columns of whole numbers up to `2**PLACES`, in which NaN is a gap."""
    parts = zip(*(run.flat() for run in _runs(values)), strict=True)
    return Moments(*(np.sum(part, axis=0).reshape(values.shape[1:] * 2) for part in parts))
