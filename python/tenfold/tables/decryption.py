"""A result's totals and listings, decrypted, and numbers that carry their errors."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._util.conversion import Floats
from ..array.real import Context
from ..array.totals import decrypt_totals
from ..errors import FormatError, RangeError
from . import reading
from .blocks import opened
from .keys import capacity
from .query import at_once
from .schema import Field

# An answer is refused unless its error is within this share of it. Beside zero no share can be
# kept, so the error may also be below `_FLOOR`, both absolutely and as a share of the range.
RELATIVE, _FLOOR = 1e-5, 1e-7
# An answer that cannot be told from zero is given as zero, if that is sure to within this.
_ZERO = 1e-3


def imprecise(what: str) -> RangeError:
    return RangeError(
        f"{what} cannot be given to five digits: it is too small beside the range of its column. "
        "Use TableContext(frame, precise=True), round the column with decimals=, or remove its "
        "outliers before encrypting."
    )


@dataclass(frozen=True)
class Estimate:
    """A number, and a bound on its error. It is exact if that is zero."""

    value: Fraction
    error: float = 0.0

    def __add__(self, other: Estimate) -> Estimate:
        return Estimate(self.value + other.value, self.error + other.error)

    def __sub__(self, other: Estimate) -> Estimate:
        return Estimate(self.value - other.value, self.error + other.error)

    def __mul__(self, other: Estimate) -> Estimate:
        error = abs(self.value) * other.error + (abs(other.value) + other.error) * self.error
        return Estimate(self.value * other.value, error)

    def __truediv__(self, divisor: int) -> Estimate:
        return Estimate(self.value / divisor, self.error / abs(divisor))

    def root(self) -> Estimate:
        value = max(self.value, Fraction(0))
        ends = math.sqrt(max(value - self.error, 0)), math.sqrt(value + self.error)
        return Estimate(Fraction(math.sqrt(value)), ends[1] - ends[0] if self.error else 0.0)

    def rounded(self, step: Fraction | None) -> Estimate:
        """The true value is a multiple of `step`, so it is exact if only one is in reach."""
        if step is None or self.error >= step / 2:
            return self
        return Estimate(round(self.value / step) * step)

    def checked(self, spread: Fraction | float, what: str) -> float:
        """`spread` is the range that it was computed in."""
        floor, is_zero = _FLOOR * abs(float(spread)), abs(self.value) <= self.error
        if self.error > max(RELATIVE * abs(self.value), min(floor, _ZERO if is_zero else _FLOOR)):
            raise imprecise(what)
        return 0.0 if is_zero else float(self.value)


@dataclass(frozen=True)
class Unit:
    """How a column's term stands for its values: see `Values`."""

    origin: Fraction
    scale: Fraction
    step: Fraction | None
    is_whole: bool
    field: Field | None
    title: str

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Unit:
        origin, scale, step = (
            stored[x] and Fraction(*stored[x]) for x in ("origin", "scale", "step")
        )
        field = stored["field"] and Field.parse(stored["field"])
        return cls(origin, scale, step, stored["whole"], field, stored["title"])

    def values(
        self, terms: Floats, error: float, present: NDArray[np.bool_] | None = None
    ) -> tuple[Any, float]:
        """The Series that these terms stand for, and the error that is left in it."""
        own, error = self.field, error * abs(self.scale)
        if own and own.on_grid:
            keys = np.clip(np.rint(terms * own.reach) + (own.middle - own.low), 0, own.count - 1)
            left = 0.0 if error < own.step / 2 else error + float(own.step)
            return reading.of_keys(own, keys.astype(np.int64), present), left
        offsets, is_exact = terms * float(self.scale), self.step and error < self.step / 2
        if self.step and is_exact:
            steps = np.rint(offsets / float(self.step)).astype(np.int64).astype(object)
            numbers = steps * self.step + self.origin
        elif own and own.kind == "date":
            numbers = np.array([round(offset) for offset in offsets], object) + self.origin
        else:
            numbers = offsets + float(self.origin)
            numbers[np.abs(numbers) <= error] = 0
        if own is None or (own.kind == "number" and own.is_whole and not is_exact):
            # Integers would claim digits that are not known.
            fits = is_exact and self.is_whole and abs(self.origin) + abs(self.scale) < 2**63
            own = Field("", "number", "int64" if fits else "float64")
        return reading.typed(own, numbers, present), 0.0 if is_exact else error


class Decryption:
    def __init__(self, description: dict[str, Any], parts: list[bytes], context: Context) -> None:
        self._description, self._context = description, context
        self.rows = sum(description["blocks"])
        self._errors = np.array(description["totals"], float)
        self._listings = parts[-(-len(self._errors) // at_once(context)) :]
        if self.rows > capacity(context):
            raise ValueError("there are too many rows")
        copies = description["copies"]
        self.totals, noise = decrypted_totals(context, parts, len(self._errors), copies)
        if not (np.abs(noise) <= self._errors).all():
            raise _damaged()
        for blinded, title in description["doubts"]:
            if self.is_some(blinded):
                raise RangeError(
                    f"{title} has too many digits to be compared exactly, and a row lies too near "
                    "the constant to tell. Give the constant fewer digits, round the column with "
                    "TableContext(frame, decimals=...), or compare more digits with precise=True."
                )

    def deviations(self, number: int, *units: Unit) -> Estimate:
        """The total of the product of these columns' distances from their origins."""
        steps = [unit.step for unit in units if unit.step]
        step = Fraction(math.prod(steps)) if len(steps) == len(units) else None
        held = Estimate(Fraction(self.totals[number]), float(self._errors[number]))
        return (held * Estimate(Fraction(math.prod(x.scale for x in units)))).rounded(step)

    def count(self, number: int) -> int:
        value, error = self.totals[number], self._errors[number]
        if not (abs(value - round(value)) <= error < 0.5 and 0 <= round(value) <= self.rows):
            raise _damaged()
        return round(float(value))

    def is_some(self, blinded: list[int]) -> bool:
        return bool((np.abs(self.totals[blinded]) > self._errors[blinded]).any())

    def listing(self, number: int, *, shuffled: bool = False) -> tuple[Floats, float]:
        """Its values and their error. A shuffle has mixed the rows with the padding after them."""
        blocks, context = self._description["blocks"], self._context
        parts = self._listings[number * len(blocks) :][: len(blocks)]
        each = [
            context.decrypt(opened(part, context))[: None if shuffled else rows]
            for part, rows in zip(parts, blocks, strict=True)
        ]
        return np.concatenate(each), float(self._description["listings"][number])


def decrypted_totals(context: Context, parts: list[bytes], count: int, copies: int) -> Floats:
    """A row of the totals that the first parts hold, and a row of samples of their noise."""
    if copies < 1:
        raise ValueError("the rows are never counted")
    starts = range(0, count, step := at_once(context))
    each = [
        decrypt_totals(context, opened(part, context), min(count - start, step))
        for start, part in zip(starts, parts[: len(starts)], strict=True)
    ]
    return np.asarray(np.concatenate([np.zeros((2, 0)), *each], axis=1) / copies)


def _damaged() -> FormatError:
    return FormatError(
        "this result is noisier than it says, so it was not computed from this table as it was "
        "encrypted. Get the table and the public context again, and repeat the query."
    )
