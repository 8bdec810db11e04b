"""The distinct tests that an ensemble makes of one block of a client's flags.

A *block* is a column's digits in one type of float, or some of its categories. A column may
have several, and a row sets flags in one of them at most. Every test of the others then fails.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Indices: TypeAlias = NDArray[np.int64]
Keys: TypeAlias = NDArray[np.uint64]
Flags: TypeAlias = NDArray[np.bool_]
# By test and digit: a weight for each of the digit's flags, and then a bias.
Weights: TypeAlias = NDArray[np.int8]

# A block of categories has flags for up to so many digits.
SET_DIGITS = 8


@dataclass(frozen=True)
class Thresholds:
    """Whether a number's key, of so many `digits`, is at least each of `limits`."""

    limits: Keys
    digits: int
    base: int

    def __len__(self) -> int:
        return len(self.limits)

    def states(self) -> Keys:
        """Keys that tell all the tests apart. Those on a limit leave every digit to decide."""
        return np.unique([self.limits, self.limits - (self.limits > 0)])

    def outcomes(self, states: Keys, tests: Indices) -> Flags:
        return states[:, None] >= self.limits[tests]

    def flags(self, states: Keys) -> Flags:
        return (self._digits(states)[..., None] >= np.arange(self.base)).reshape(len(states), -1)

    def weights(self) -> tuple[Weights, Weights]:
        """Whether each digit passes the test, and whether it leaves that to the next.

        Flag `v` says that a digit is at least `v`. The last digit that is not zero decides.
        """
        digits, flag = self._digits(self.limits), np.arange(self.base + 1)
        places = np.arange(self.digits)
        last = np.max(places * (digits > 0), axis=1, keepdims=True, initial=0)
        at_least = flag == digits[..., None]
        above = (flag == digits[..., None] + 1) & (flag < self.base)
        early, deciding = (places < last)[..., None], (places == last)[..., None]
        passes = above & early | at_least & deciding
        both = np.array([passes, (at_least.astype(np.int8) - above) * early], np.int8)
        # The top digit leaves nothing of a gap to the others, whose flag 0 may so be taken as set.
        both[:, :, 1:, self.base], both[:, :, 1:, 0] = both[:, :, 1:, 0], 0
        return both[0], both[1]

    def is_read(self) -> Flags:
        """By flag, whether any thresholds could give it a weight."""
        flags = np.arange(self.digits * self.base)
        return np.asarray((flags % self.base > 0) | (flags == 0))

    def _digits(self, keys: Keys) -> Indices:
        shifts = np.arange(self.digits, dtype=np.uint64)[::-1] * np.uint64(
            self.base.bit_length() - 1
        )
        return ((keys[:, None] >> shifts) % np.uint64(self.base)).astype(np.int64)


@dataclass(frozen=True)
class Sets:
    """Whether a category is in each row of `members`. Each category has a flag of its own."""

    members: Flags
    base: int

    def __len__(self) -> int:
        return len(self.members)

    @property
    def digits(self) -> int:
        return -(-int(self.members.shape[1]) // self.base)

    def states(self) -> Keys:
        return np.arange(self.members.shape[1], dtype=np.uint64)

    def outcomes(self, states: Keys, tests: Indices) -> Flags:
        return self.members[tests][:, states].T

    def flags(self, states: Keys) -> Flags:
        # The last digit is filled with the first flags again.
        return np.equal.outer(states, np.resize(self.states(), self.digits * self.base))

    def weights(self) -> tuple[Weights, Weights]:
        """Every digit leaves the test to the next as well, since at most one of them passes."""
        spare = self.digits * self.base - self.members.shape[1]
        members = np.pad(self.members, ((0, 0), (0, spare))).reshape(-1, self.digits, self.base)
        passes = np.pad(members.astype(np.int8), ((0, 0), (0, 0), (0, 1)))
        leaves = np.zeros_like(passes)
        leaves[:, :-1, self.base] = 1
        return passes, leaves

    def is_read(self) -> Flags:
        return np.arange(self.digits * self.base) < int(self.members.shape[1])


@dataclass(frozen=True)
class Block:
    # The number of the column, among those that are tested.
    source: int
    tests: Thresholds | Sets
    # The client's columns: each digit's flags, or with public thresholds each test's outcome.
    columns: Indices
    # How many splits read it. Unlike the number of its tests, that depends on no threshold.
    splits: int
