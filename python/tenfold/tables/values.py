"""Arithmetic on columns.

A value is `origin + scale * term`, where the term lies in [-1, 1] and the rest is public and exact.
So the error follows a column's spread, and not its size or its unit.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from ..errors import RangeError
from .terms import ONE, ZERO, Term, linear, product, without

# The squares of larger numbers are no floats.
_LARGEST = 10**150


def _common(steps: Sequence[Fraction | None]) -> Fraction | None:
    """The largest number of which all are multiples."""
    known = [step for step in steps if step is not None]
    if len(known) < len(steps):
        return None
    below = math.lcm(*(step.denominator for step in known))
    return Fraction(math.gcd(*(int(step * below) for step in known)), below) or Fraction(1)


@dataclass(frozen=True)
class Values:
    origin: Fraction
    scale: Fraction
    term: Term
    # The flag of the rows that are no gaps. In the others, the term may be anything in its range.
    present: Term
    # If it is known, `scale * term` is a multiple of this, so that rounding makes sums exact.
    step: Fraction | None
    # Whether pandas would hold integers.
    is_whole: bool

    def __post_init__(self) -> None:
        if abs(self.origin) + abs(self.scale) > _LARGEST:
            raise RangeError("this column could pass 1e150. Use smaller units or lower powers.")

    @classmethod
    def of_flag(cls, flag: Term, present: Term) -> Values:
        return cls(Fraction(0), Fraction(1), flag, present, Fraction(1), True)

    @classmethod
    def constant(cls, value: Fraction, is_whole: bool) -> Values:
        return cls(value, Fraction(0), ZERO, ONE, Fraction(1), is_whole)

    def _part(self, factor: Fraction) -> _Part:
        return self.term, self.scale * factor, self.step and abs(self.step * factor)

    def _combined(self, other: Values, origin: Fraction, parts: Sequence[_Part]) -> Values:
        parts = [part for part in parts if part[1]]
        scale = parts[0][1] if len(parts) == 1 else Fraction(sum(abs(part[1]) for part in parts))
        term = linear((term, float(weight / scale)) for term, weight, _ in parts)
        present, step = product(self.present, other.present), _common([part[2] for part in parts])
        return Values(origin, scale, term, present, step, self.is_whole and other.is_whole)

    def plus(self, other: Values) -> Values:
        parts = [self._part(Fraction(1)), other._part(Fraction(1))]
        return self._combined(other, self.origin + other.origin, parts)

    def times(self, other: Values) -> Values:
        step = self.step and other.step and self.step * other.step
        both = product(self.term, other.term), self.scale * other.scale, step
        parts = [self._part(other.origin), other._part(self.origin), both]
        return self._combined(other, self.origin * other.origin, parts)

    def negated(self) -> Values:
        return replace(self, origin=-self.origin, scale=-self.scale)

    def filled(self, constant: Values) -> Values:
        """With a constant in its gaps."""
        distance = constant.origin - self.origin
        parts = [
            (product(self.term, self.present), self.scale, self.step),
            (without(ONE, self.present), distance, abs(distance)),
        ]
        return replace(self._combined(constant, self.origin, parts), present=ONE)


# A term, its weight, and the step of their product.
_Part = tuple[Term, Fraction, Fraction | None]
