"""What is public of a table: its columns' names, kinds, categories and rounded ranges."""

from __future__ import annotations

import bisect
import dataclasses
import itertools
import numbers
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from ..errors import UnsupportedError
from .digits import Digits, radices
from .terms import ONE, Stored, Term, linear

Name: TypeAlias = str | int
Label: TypeAlias = str | int | float | bool

MAX_KEYS = 1 << 32
MAX_CATEGORIES = 1024
MAX_DECIMALS = 100


@dataclass(frozen=True)
class Field:
    """One column of a schema.

    Numbers and dates lie on a grid from `low` to `high`, which count steps. If they are not
    `on_grid`, the even keys are the grid's points, and an odd key is anything between two of them.
    """

    name: Name
    kind: Literal["number", "date", "boolean", "category"]
    # pandas' name for the type in which values are decrypted.
    dtype: str
    gaps: bool = False
    # Whether a comparison with a gap is itself a gap, as in pandas' nullable types.
    nullable: bool = False
    low: int = 0
    high: int = 1
    # The step is `ticks * 10**-decimals`. That of a date is in the unit of its type.
    decimals: int = 0
    ticks: int = 1
    on_grid: bool = True
    # Whether values are rounded to the grid as they are encrypted.
    rounds: bool = False
    categories: tuple[Any, ...] = ()
    ordered: bool = False
    # If the categories are intervals, as `pd.cut` makes, each is its two ends. These are closed.
    closed: str = ""

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Field:
        labels = (tuple(x) if isinstance(x, list) else x for x in stored["categories"])
        own = dataclasses.replace(cls(**stored), categories=tuple(labels))
        if not (
            isinstance(own.name, Name)
            and own.kind in ("number", "date", "boolean", "category")
            and isinstance(own.dtype, str)
            and all(type(x) is int for x in (own.low, own.high, own.decimals, own.ticks))
            and own.closed in ("", "left", "right", "both", "neither")
            and all(map(own.is_label, own.categories))
            and own.ticks > 0
            and abs(own.decimals) <= MAX_DECIMALS
            and 0 < own.count <= MAX_KEYS
            and (own.kind != "category" or own.count == max(len(own.categories), 1))
        ):
            raise ValueError("a column is inconsistent")
        return own

    def describe(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def label(self, given: Any) -> Any:
        """A value, as `categories` would hold it."""
        if self.closed and getattr(given, "closed", None) == self.closed:
            return tuple(np.array([given.left, given.right]).tolist())
        return given

    def is_label(self, label: Any) -> bool:
        if not self.closed:
            return isinstance(label, Label)
        is_pair = isinstance(label, tuple) and [isinstance(x, int | float) for x in label] == [1, 1]
        return is_pair and label[0] <= label[1]

    @property
    def count(self) -> int:
        """How many keys it has."""
        return (self.high - self.low) * (1 if self.on_grid else 2) + 1

    @property
    def step(self) -> Fraction:
        return self.ticks * Fraction(10) ** -self.decimals

    @property
    def middle(self) -> int:
        return (self.low + self.high) // 2

    @property
    def reach(self) -> int:
        """The most steps that a value is from the middle."""
        return max(self.high - self.middle, 1)

    @property
    def has_values(self) -> bool:
        """Whether its values are stored beside its flags, which saves a level and their sum."""
        return self.kind in ("number", "date") and self.count > 2

    @property
    def is_whole(self) -> bool:
        return self.kind == "date" or "int" in self.dtype.lower()

    @property
    def is_single(self) -> bool:
        return self.dtype.lower() == "float32"

    def point(self, steps: Any) -> Any:
        """The number that so many steps stand for, in its own type. It takes arrays too."""
        if self.is_whole:
            return steps * int(self.step)
        power = 10.0 ** abs(self.decimals)
        exact = np.divide(steps, power) if self.decimals > 0 else np.multiply(steps, power)
        return exact.astype(np.float32) if self.is_single else exact

    def _constant(self, given: Any) -> Any:
        """As it compares with `point`."""
        if self.kind == "date":
            return given
        if not isinstance(given, numbers.Real | Decimal | np.bool_):
            raise UnsupportedError(
                f"the column {self.name!r} holds numbers, and cannot be compared with "
                f"{type(given).__name__}. Give a number."
            )
        return float(given) if isinstance(given, Decimal | Fraction | np.bool_) else given

    def locate(self, given: Any) -> range:
        """The keys that equal a constant. Those before are below it, and those after above.

        If values are not on the grid, an odd key is one that only may equal it. A date is
        given in the unit of its type.
        """
        if self.kind == "category":
            return self._place(self.label(given))
        constant, grid = self._constant(given), range(self.low, self.high + 1)
        with np.errstate(over="ignore"):
            start = bisect.bisect_left(grid, constant, key=self.point)
            stop = bisect.bisect_right(grid, constant, key=self.point)
        if self.on_grid:
            return range(start, stop)
        if start < stop:
            return range(2 * start, 2 * stop - 1)
        return range(max(2 * start - 1, 0), min(2 * start, self.count))

    def _place(self, label: Any) -> range:
        if label in self.categories:
            return range(place := self.categories.index(label), place + 1)
        if self.dtype != "category" and isinstance(label, str):
            return range(place := bisect.bisect(self.categories, label), place)
        return range(0)


BOOLEAN = Field("", "boolean", "bool")


@dataclass(frozen=True)
class Vectors:
    """The stored vectors of one column."""

    digits: Digits
    # Its distance from the middle of its range, as a share of its reach. It is 0 for a gap.
    values: Term
    # In the order in which they are encrypted: the gaps' flag, the values, the digits' flags.
    stored: tuple[Stored, ...]


@dataclass(frozen=True)
class Schema:
    fields: tuple[Field, ...]

    @classmethod
    def parse(cls, stored: list[Any]) -> Schema:
        return cls(tuple(map(Field.parse, stored)))

    def describe(self) -> list[Any]:
        return [field.describe() for field in self.fields]

    @cached_property
    def named(self) -> dict[Name, Field]:
        return {field.name: field for field in self.fields}

    @cached_property
    def vectors(self) -> dict[Field, Vectors]:
        counter = itertools.count(ONE.number + 1)
        return {field: _vectors(field, counter) for field in self.fields}


def _vectors(field: Field, counter: itertools.count[int]) -> Vectors:
    present = Stored(next(counter), is_flag=True) if field.gaps else ONE
    implied: frozenset[Term] = frozenset([present])
    held = [Stored(next(counter), implied)] if field.has_values else []
    flags = tuple(
        tuple(Stored(next(counter), implied, is_flag=True) for _ in range(1, radix))
        for radix in radices(field.count)
    )
    digits = Digits(present, flags, field.count)
    shares = [(digits.key(), 1 / field.reach), (present, (field.low - field.middle) / field.reach)]
    stored = (*[present] * field.gaps, *held, *itertools.chain(*flags))
    return Vectors(digits, held[0] if held else linear(shares), stored)
