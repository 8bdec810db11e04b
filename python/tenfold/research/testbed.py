"""What the schemes share: a key of their own, and ciphertexts that can be looked into."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._util.conversion import whole_number
from ..errors import FormatError, KeyMismatchError, RangeError, SecurityError

PRIME_BITS = 50
PUBLISHED_DEGREE = 4096


def within(value: Any, name: str, least: int, most: int) -> int:
    if whole_number(value, name, most) < least:
        raise RangeError(f"{name} is {value}. Give a whole number from {least} to {most}.")
    return int(value)


def from_residues(residues: Sequence[int], primes: Sequence[int]) -> int:
    """The integer nearest to zero that has these residues."""
    modulus = math.prod(primes)
    pairs = zip(residues, primes, strict=True)
    value = sum(residue * (modulus // q) * pow(modulus // q, -1, q) for residue, q in pairs)
    return (value + modulus // 2) % modulus - modulus // 2


class Scheme:
    def __init__(self, modulus_bits: int, insecure: bool) -> None:
        if insecure is not True:
            raise SecurityError(
                f"{type(self).__name__} leaks its plaintexts to anyone who knows a few of them. "
                "Pass insecure=True to study it; to encrypt quickly and safely, use precompute()."
            )
        limbs = math.ceil(modulus_bits / PRIME_BITS)
        self.ring_degree = next(
            degree
            for degree, limit in _native.security_limits()
            if degree >= PUBLISHED_DEGREE and limit >= limbs * PRIME_BITS
        )
        self.primes: list[int] = []
        for _ in range(limbs):
            prime = _native.prime_below(1 << PRIME_BITS, self.ring_degree, self.primes)
            self.primes += [prime] if prime else []
        self._testbed = _native.Testbed(self.ring_degree, self.primes)

    def _own(self, ciphertexts: Ciphertexts) -> _native.Specimens:
        if not isinstance(ciphertexts, Ciphertexts):
            raise FormatError(f"cannot take {type(ciphertexts).__name__}. Give what encrypt made.")
        if ciphertexts._testbed is not self._testbed:
            raise KeyMismatchError("these ciphertexts are another scheme's. Give them to that one.")
        return ciphertexts._native


class Ciphertexts:
    """A tensor of `shape`, as `len()` ciphertexts. They cannot be saved or sent."""

    def __init__(self, scheme: Scheme, native: _native.Specimens, shape: tuple[int, ...]) -> None:
        self._testbed, self._native, self.shape = scheme._testbed, native, shape
        self._axes = (2, len(scheme.primes), scheme.ring_degree)

    def __len__(self) -> int:
        return len(self._native)

    @property
    def nbytes(self) -> int:
        """Their size in memory."""
        return 8 * len(self) * math.prod(self._axes)

    def polynomials(self, index: int) -> NDArray[np.uint64]:
        """All that an observer sees of one ciphertext, by polynomial, prime and evaluation."""
        return self._native.residues(range(len(self))[index]).reshape(self._axes)

    def __repr__(self) -> str:
        return f"<{len(self)} insecure ciphertexts of shape {self.shape}>"
