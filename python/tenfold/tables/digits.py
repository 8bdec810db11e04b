"""Exact tests of a column's keys against constants.

A *key* is a value's place among those that the schema allows. As for trees, the owner encrypts a
flag for "this digit is at least v". Tests of one digit are then linear, and products merge
neighbouring digits in logarithmic depth (Garay, Schoenmakers and Villegas, PKC 2007).
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .terms import ZERO, Term, disjoint, linear, product, without

_LARGEST_RADIX = 4


def radices(count: int) -> list[int]:
    """Of the digits for so many keys: the fewest levels to merge them, then the fewest flags."""
    length = next(2**levels for levels in itertools.count() if _LARGEST_RADIX**2**levels >= count)
    found = [1] * length
    for place in itertools.cycle(range(length)):
        if math.prod(found) >= max(count, 2):
            break
        found[place] += 1
    return [radix for radix in found if radix > 1]


def flags(keys: NDArray[np.int64], count: int) -> Iterator[NDArray[np.bool_]]:
    """Each digit's flags, from the most significant digit. A gap has the key 0."""
    bases = radices(count)
    for digit, radix in zip(np.unravel_index(keys, bases), bases, strict=True):
        yield from (digit >= value for value in range(1, radix))


@dataclass(frozen=True)
class Digits:
    """The encrypted keys of a column. Every test fails on a gap."""

    present: Term
    # By digit, from the most significant: the flags for at least 1, at least 2, and so on.
    flags: tuple[tuple[Term, ...], ...]
    count: int

    def _halves(self) -> tuple[Digits, Digits]:
        middle = len(self.flags) // 2
        high, low = (
            Digits(self.present, part, math.prod(len(digit) + 1 for digit in part))
            for part in (self.flags[:middle], self.flags[middle:])
        )
        return high, low

    def at_least(self, key: int) -> Term:
        if not 0 < key < self.count:
            return ZERO if key > 0 else self.present
        if len(self.flags) == 1:
            return self.flags[0][key - 1]
        high, low = self._halves()
        top, rest = divmod(key, low.count)
        if not rest:
            return high.at_least(top)
        return disjoint([high.at_least(top + 1), product(high.equal(top), low.at_least(rest))])

    def equal(self, key: int) -> Term:
        if len(self.flags) == 1:
            return without(self.at_least(key), self.at_least(key + 1))
        high, low = self._halves()
        return product(high.equal(key // low.count), low.equal(key % low.count))

    def within(self, keys: range) -> Term:
        if len(keys) <= 1:
            return self.equal(keys.start) if keys else ZERO
        return without(self.at_least(keys.start), self.at_least(keys.stop))

    def among(self, keys: Iterable[int]) -> Term:
        """Consecutive keys are tested together."""
        runs = itertools.groupby(enumerate(sorted(set(keys))), lambda pair: pair[1] - pair[0])
        members = ([key for _, key in run] for _, run in runs)
        return disjoint(self.within(range(run[0], run[-1] + 1)) for run in members)

    def key(self) -> Term:
        """The key itself, which is 0 for a gap."""
        weight, terms = 1, []
        for digit in reversed(self.flags):
            terms += [(flag, weight) for flag in digit]
            weight *= len(digit) + 1
        return linear(terms)
