"""Whole numbers of any size as digits that fit a key's `bits`, so that their sums are exact."""

from __future__ import annotations

import os
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...errors import RangeError

# An array of Python's integers.
Whole: TypeAlias = NDArray[Any]

_LEAST_BITS = 8


class Digits:
    """Signed digits for magnitudes below `2**width`, each of which is within `bound`.

    A sum of plain digits would show its carries, and so a little of how the total divides among
    the parties. Digits therefore take half of the key's bits, and a random carry the other half.
    """

    def __init__(self, width: int, key_bits: int) -> None:
        if key_bits < _LEAST_BITS:
            raise RangeError(
                f"statistics need a key of at least {_LEAST_BITS} bits, and this one has "
                f"{key_bits}. Make one with the default bits."
            )
        self._bits = key_bits // 2
        self._carry = 1 << key_bits - self._bits - 2
        self.bound = (1 << key_bits - 1) - 1
        self.count = width // self._bits + 2

    def split(self, numbers: Whole) -> NDArray[np.int64]:
        """Digits along a new first axis, the lowest first."""
        digits, half = np.empty((self.count, numbers.size), np.int64), 1 << self._bits - 1
        for digit in digits:
            rest = numbers + half >> self._bits
            digit[:], numbers = numbers - (rest << self._bits), rest
        random = np.frombuffer(os.urandom(4 * digits[1:].size), np.uint32).astype(np.int64)
        carries = (random % (2 * self._carry) - self._carry).reshape(digits[1:].shape)
        digits[:-1] += carries << self._bits
        digits[1:] -= carries
        return digits

    def join(self, digits: NDArray[np.int64]) -> Whole:
        """The numbers, or from a sum of digits the sum of theirs."""
        numbers = np.zeros(digits.shape[1], object)
        for digit in digits[::-1]:
            numbers = (numbers << self._bits) + digit.astype(object)
        return numbers
