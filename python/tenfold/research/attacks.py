"""Reading the schemes' ciphertexts with no key.

These use only what is public: the parameters, the ciphertexts, and a few known plaintexts. Where a
ciphertext does not give in, as one that was encrypted afresh does not, they return NaN.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._util.conversion import Floats, as_floats
from ..errors import ShapeError
from .nemesis import MAX_VALUE, SCALE, Nemesis
from .radix import RadixScheme
from .testbed import Ciphertexts, from_residues

__all__ = ["recover_linear", "recover_nemesis"]

# Evaluations beyond the number of known ciphertexts. They tell one in their span from the rest.
_SPARE = 8


def _check_known(plaintexts: NDArray[Any], known: Ciphertexts) -> None:
    if plaintexts.shape != known.shape or not plaintexts.size:
        raise ShapeError(f"the known plaintexts must be of shape {known.shape}, and not empty.")


def _eliminate(rows: NDArray[np.object_], known: int, prime: int) -> None:
    """Takes from every row what the first `known` span, going by all columns but the last."""
    for index in range(known):
        pivots = np.flatnonzero(rows[index, :-1])
        if pivots.size:
            row = rows[index] * pow(rows[index, pivots[0]], -1, prime) % prime
            rest = rows[index + 1 :]
            rest[:] = (rest - rest[:, pivots[0], None] * row) % prime


def recover_linear(
    scheme: RadixScheme, plaintexts: Any, known: Ciphertexts, targets: Ciphertexts
) -> NDArray[Any]:
    """Breaks Rache, Rache+ and Chem, given a few more `known` ciphertexts than the cache has.

    Every ciphertext is a combination of the cache's, and its plaintext is the same combination of
    theirs. So a target that is a combination of known ciphertexts has a known plaintext.
    """
    integers = np.asarray(scheme.to_integers(plaintexts), dtype=object)
    _check_known(integers, known)
    width = len(known) + _SPARE
    # Copies, since a view would keep each whole ciphertext alive.
    seen = [c.polynomials(i)[1, :, :width].copy() for c in (known, targets) for i in range(len(c))]
    spanned, residues = np.ones(len(targets), bool), []
    for limb, prime in enumerate(scheme.primes):
        rows = np.zeros((len(seen), width + 1), object)
        rows[:, :-1] = [masks[limb].tolist() for masks in seen]
        rows[: len(known), -1] = integers.reshape(-1) % prime
        _eliminate(rows, len(known), prime)
        spanned &= (rows[len(known) :, :-1] == 0).all(axis=1)
        residues.append(-rows[len(known) :, -1] % prime)
    found = np.array([from_residues(r, scheme.primes) for r in zip(*residues, strict=True)], object)
    values = scheme.from_integers(np.where(spanned, found, 0))
    return (values if spanned.all() else np.where(spanned, values, np.nan)).reshape(targets.shape)


def recover_nemesis(
    scheme: Nemesis, plaintexts: Any, known: Ciphertexts, targets: Ciphertexts
) -> Floats:
    """Breaks Nemesis, given one `known` ciphertext of a batch that is not all zeros.

    The added noise never touches the second polynomial, which is exactly the cached one times the
    encoded batch. One known batch gives the cached one, and dividing by that gives any other batch.
    """
    array, slots = as_floats(plaintexts, "the known plaintexts"), scheme.ring_degree // 2
    _check_known(array, known)
    factors = scheme._factors(array)[: scheme.batch].tolist()
    padded = factors + [0.0] * (slots - len(factors))
    encoded = _native.encode(padded, SCALE, scheme.ring_degree, scheme.primes)
    divisors = np.array(
        [
            [
                plain * pow(mask, -1, q) % q if mask else 0
                for plain, mask in zip(*limbs, strict=True)
            ]
            for q, *limbs in zip(
                scheme.primes, encoded, known.polynomials(0)[1].tolist(), strict=True
            )
        ],
        object,
    )
    primes = np.array(scheme.primes, object)[:, None]
    values = np.full((len(targets), scheme.batch), np.nan)
    for index in range(len(targets) if any(factors) else 0):
        plain = targets.polynomials(index)[1].astype(object) * divisors % primes
        batch = np.array(_native.decode(plain.tolist(), SCALE, scheme.primes))[: scheme.batch, 0]
        if np.abs(batch).max() <= 4 * MAX_VALUE:
            values[index] = batch * scheme.base
    return values.reshape(-1)[: math.prod(targets.shape)].reshape(targets.shape)
