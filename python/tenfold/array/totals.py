"""Steps on real vectors for a caller that plans its own levels, and many sums in one ciphertext."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _native
from .._util.conversion import Floats
from .array import EncryptedArray
from .packing import Packing
from .real import Context, RealVector


def _core(x: EncryptedArray) -> _native.Vector:
    vector: Any = x._vector
    native: _native.Vector = vector.native
    return native


def at_level(x: EncryptedArray, level: int) -> EncryptedArray:
    """`x` with no more than so many levels left, which makes work on it cheaper."""
    return x._with(RealVector(_core(x).at_level(level)))


def combined(terms: Sequence[tuple[EncryptedArray, float]]) -> EncryptedArray:
    """The weighted sum of arrays that lie alike. Weights that are not whole share one level."""
    vectors, weights = [_core(x) for x, _ in terms], [weight for _, weight in terms]
    return terms[0][0]._with(RealVector(_native.Vector.combine(vectors, weights)))


def sums_of_products(
    rows: EncryptedArray, factors: Sequence[EncryptedArray]
) -> list[EncryptedArray]:
    """`(group * factors).sum(axis=0)` for each group of rows, in one level."""
    sums = _core(rows).sums_of_products([_core(x) for x in factors])
    return [factors[0]._with(RealVector(total)) for total in sums]


def totals(pairs: Sequence[tuple[EncryptedArray, EncryptedArray]]) -> EncryptedArray:
    """The dot product of each pair of vectors of one ciphertext, for `decrypt_totals` to read.

    A vector that repeats in the slots counts as often. The result has no level left, and can be
    added and multiplied by whole numbers.
    """
    packed, context = (
        _native.Vector.totals([(_core(a), _core(b)) for a, b in pairs]),
        pairs[0][0].context,
    )
    packing = Packing(context._native.packing((packed.size,), None))
    return EncryptedArray(context, RealVector(packed), packing)


def decrypt_totals(context: Context, packed: EncryptedArray, count: int) -> tuple[Floats, Floats]:
    """The totals, and beside each a sample of its noise."""
    parts = np.array(context._native.decrypt_totals(_core(context._check(packed)), count))
    return parts[::2], parts[1::2]
