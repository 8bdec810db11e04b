"""Schemes that add up cached encryptions of a radix's powers: one ciphertext for each number."""

from __future__ import annotations

import math
import os
from abc import ABC, abstractmethod
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._util.conversion import as_array, as_floats
from ..errors import RangeError, UnsupportedError
from .testbed import Ciphertexts, Scheme, from_residues, within

Counts: TypeAlias = NDArray[np.uint32]
MAX_BITS = 128
MAX_RADIX = 1024
# A public-key encryption's noise is below this at any degree here, by over a hundred deviations.
NOISE_BITS = 16


def _coins(rows: int, columns: int) -> Counts:
    return np.frombuffer(os.urandom(rows * columns), np.uint8).reshape(rows, columns) & np.uint32(1)


def _digit_count(bits: int, radix: int) -> int:
    return next(count for count in range(bits + 1) if radix**count >= 1 << bits)


class RadixScheme(Scheme, ABC):
    """Caches `powers` powers of `radix`, and `zeros` encryptions of zero."""

    def __init__(
        self, bits: int, radix: int, powers: int, zeros: int, scheme: str, insecure: bool
    ) -> None:
        if scheme not in ("ckks", "bfv"):
            raise UnsupportedError(f'scheme is {scheme!r}. Give "ckks" or "bfv".')
        self.bits, self.radix, self.scheme, self._powers = bits, radix, scheme, powers
        unit_bits = NOISE_BITS + (2 * radix * powers + zeros).bit_length() + 1
        super().__init__(bits + unit_bits + 2, insecure)
        # CKKS multiplies by a scale, and BFV by the modulus over the plain modulus.
        plain_modulus = 1 << bits + 1
        self._unit = 1 << unit_bits if scheme == "ckks" else math.prod(self.primes) // plain_modulus
        self._contents = [radix**exponent for exponent in range(powers)] + [0] * zeros
        self.rebuild_cache()

    def rebuild_cache(self) -> None:
        """Encrypts the cache afresh, under the same key."""
        self._cache = self._encrypt_each(self._contents)

    @property
    def cache_size(self) -> int:
        """How many ciphertexts the cache holds."""
        return len(self._cache)

    def _encrypt_each(self, integers: Any) -> _native.Specimens:
        residues = [integer * self._unit % prime for integer in integers for prime in self.primes]
        return self._testbed.encrypt_constants(residues)

    def to_integers(self, values: Any) -> NDArray[np.object_]:
        """The whole numbers that stand for `values`. This map is public."""
        array = as_array(values, "the tensor")
        # Beside a negative or a small integer, NumPy makes a float of one above 2**63.
        array = np.array(values, dtype=object) if isinstance(values, list | tuple) else array
        try:
            integers = [int(value) for value in array.flat]
        except (TypeError, ValueError, OverflowError):
            integers = [-1]
        if not all(
            0 <= n < 1 << self.bits and n == v for n, v in zip(integers, array.flat, strict=False)
        ):
            raise RangeError(
                f"a value is not a whole number from 0 to 2**{self.bits} - 1. Use more bits; for "
                "other values use RachePlus, or Chem with a bound."
            )
        return np.array(integers, dtype=object).reshape(array.shape)

    def from_integers(self, integers: NDArray[np.object_]) -> NDArray[Any]:
        """The inverse of `to_integers`."""
        return integers.astype(np.int64) if self.bits < 64 else integers

    def _prepare(self, values: Any) -> tuple[NDArray[np.object_], tuple[int, ...]]:
        self._testbed.check_room(as_array(values, "the tensor").size)
        integers = np.asarray(self.to_integers(values), dtype=object)
        return integers.reshape(-1), integers.shape

    def _digits(self, integers: NDArray[np.object_]) -> Counts:
        powers = np.array(self._contents[: self._powers], dtype=object)
        if self.radix**self._powers < 1 << 63:
            integers, powers = integers.astype(np.int64), powers.astype(np.int64)
        digits: Counts = (integers[:, None] // powers % self.radix).astype(np.uint32)
        return digits

    @abstractmethod
    def _counts(self, integers: NDArray[np.object_]) -> tuple[Counts, Counts]:
        """How often each number adds each entry of the cache, and how often it subtracts it."""

    def encrypt(self, values: Any) -> Ciphertexts:
        """A number or a tensor, from the cache, on all of Tenfold's threads."""
        integers, shape = self._prepare(values)
        added, subtracted = (counts.ravel() for counts in self._counts(integers))
        return Ciphertexts(self, self._testbed.add_up(self._cache, added, subtracted), shape)

    def encrypt_afresh(self, values: Any) -> Ciphertexts:
        """The papers' baseline, which uses no cache: a public-key encryption of each number."""
        integers, shape = self._prepare(values)
        return Ciphertexts(self, self._encrypt_each(integers), shape)

    def decrypt(self, ciphertexts: Ciphertexts) -> NDArray[Any]:
        """The tensor, in the shape that it was given."""
        constants = self._testbed.decrypt_constants(self._own(ciphertexts))
        scaled = (from_residues(residues, self.primes) for residues in constants)
        integers = np.array([(value + self._unit // 2) // self._unit for value in scaled], object)
        return self.from_integers(integers).reshape(ciphertexts.shape)

    def _reshuffle(self, digits: Counts, coins: Counts) -> tuple[Counts, Counts]:
        """On its coin, a power is taken away and `radix` copies of the one below are added."""
        coins[:, 0] = 0
        return digits + self.radix * np.roll(coins, -1, axis=1), coins


class Rache(RadixScheme):
    """Whole numbers from 0 to `2**bits - 1`, randomised by reshuffling radixes. Insecure.

    From Tawose et al., SIGMOD 2023.
    """

    def __init__(
        self,
        bits: int = 32,
        radix: int = 2,
        *,
        scheme: Literal["ckks", "bfv"] = "ckks",
        insecure: bool = False,
    ) -> None:
        bits, radix = within(bits, "bits", 1, MAX_BITS), within(radix, "radix", 2, MAX_RADIX)
        super().__init__(bits, radix, _digit_count(bits, radix), 0, scheme, insecure)

    def _counts(self, integers: NDArray[np.object_]) -> tuple[Counts, Counts]:
        return self._reshuffle(self._digits(integers), _coins(len(integers), self._powers))


class RachePlus(RadixScheme):
    """Rache for reals below `2**bits` in magnitude, kept to `2**-fraction_bits`. Insecure."""

    def __init__(
        self, bits: int = 16, radix: int = 2, *, fraction_bits: int = 16, insecure: bool = False
    ) -> None:
        radix = within(radix, "radix", 2, MAX_RADIX)
        self._limit = 1 << within(bits, "bits", 1, MAX_BITS // 2)
        self._places = _digit_count(within(fraction_bits, "fraction_bits", 1, MAX_BITS // 2), radix)
        # Counted in its last place, the fraction's negative powers are whole numbers.
        self._one: int = radix**self._places
        powers = self._places + _digit_count(int(bits), radix)
        super().__init__((self._limit * self._one).bit_length(), radix, powers, 0, "ckks", insecure)

    def to_integers(self, values: Any) -> NDArray[np.object_]:
        array = as_floats(values, "the tensor")
        if not (np.abs(array) < self._limit).all():
            raise RangeError(f"a value is NaN, or not below {self._limit}. Use more bits.")
        most = self._limit * self._one - 1
        rounded = [max(-most, min(most, round(value * self._one))) for value in array.flat]
        return np.array(rounded, dtype=object).reshape(array.shape)

    def from_integers(self, integers: NDArray[np.object_]) -> NDArray[Any]:
        return np.asarray(integers / self._one, dtype=np.float64)

    def _counts(self, integers: NDArray[np.object_]) -> tuple[Counts, Counts]:
        coins = _coins(len(integers), self._powers)
        # The integer and the fraction are rebuilt separately, so nothing crosses the point.
        coins[:, self._places] = 0
        added, subtracted = self._reshuffle(self._digits(np.abs(integers)), coins)
        negative = (integers < 0)[:, None]
        return np.where(negative, subtracted, added), np.where(negative, added, subtracted)


class Chem(RadixScheme):
    """Cached powers, randomised by a random subset of `bits` cached zeros. Insecure.

    It takes whole numbers from 0 to `2**bits - 1`, or with `bound` reals of up to that magnitude,
    which it quantises and offsets. From Zhao, arXiv 2212.11475.
    """

    def __init__(
        self,
        bits: int = 32,
        radix: int = 2,
        *,
        scheme: Literal["ckks", "bfv"] = "ckks",
        bound: float | None = None,
        insecure: bool = False,
    ) -> None:
        bits, radix = within(bits, "bits", 1, MAX_BITS), within(radix, "radix", 2, MAX_RADIX)
        if bound is not None and not (isinstance(bound, int | float) and 0 < bound < math.inf):
            raise RangeError(f"bound is {bound!r}. Give a positive number, or None.")
        self.bound, self._top = bound, (1 << bits) - 1
        super().__init__(bits, radix, _digit_count(bits, radix), bits, scheme, insecure)

    def to_integers(self, values: Any) -> NDArray[np.object_]:
        if self.bound is None:
            return super().to_integers(values)
        array = as_floats(values, "the tensor") / self.bound
        if not (np.abs(array) <= 1).all():
            raise RangeError(f"a value is NaN, or beyond the bound of {self.bound}. Widen that.")
        rounded = [min(self._top, round((value + 1) / 2 * self._top)) for value in array.flat]
        return np.array(rounded, dtype=object).reshape(array.shape)

    def from_integers(self, integers: NDArray[np.object_]) -> NDArray[Any]:
        if self.bound is None:
            return super().from_integers(integers)
        return np.asarray((2 * integers / self._top - 1) * self.bound, dtype=np.float64)

    def _counts(self, integers: NDArray[np.object_]) -> tuple[Counts, Counts]:
        added = np.hstack([self._digits(integers), _coins(len(integers), self.bits)])
        return added, np.zeros_like(added)
