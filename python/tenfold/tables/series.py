"""What a column is, apart from its interface."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from ..errors import UnsupportedError
from .digits import Digits
from .schema import BOOLEAN, Field, Name, Schema
from .terms import ONE, Term
from .values import Values


@dataclass(frozen=True)
class Series:
    name: Name | None
    values: Values
    # Stored columns and conditions have these. The results of arithmetic do not.
    field: Field | None = None
    digits: Digits | None = None

    @classmethod
    def stored(cls, schema: Schema, field: Field) -> Series:
        vectors = schema.vectors[field]
        step = field.step if field.on_grid and not field.is_single else None
        is_whole = field.is_whole or field.kind == "boolean"
        origin, scale = field.middle * field.step, field.reach * field.step
        values = Values(origin, scale, vectors.values, vectors.digits.present, step, is_whole)
        return cls(field.name, values, field, vectors.digits)

    @classmethod
    def condition(cls, name: Name | None, true: Term, known: Term = ONE) -> Series:
        field = BOOLEAN if known == ONE else Field("", "boolean", "boolean", True, True)
        return cls(name, Values.of_flag(true, known), field, Digits(known, ((true,),), 2))

    @property
    def kind(self) -> str:
        return self.field.kind if self.field else "number"

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "boolean")

    @property
    def title(self) -> str:
        return "a computed column" if self.name is None else f"the column {self.name!r}"

    def coded(self, what: str) -> tuple[Field, Digits]:
        if self.field is None or self.digits is None:
            raise UnsupportedError(
                f"{what} needs a column as it was encrypted, and this one is computed. Apply it to "
                "that column, or compute this one before encrypting."
            )
        return self.field, self.digits

    def numbers(self, what: str) -> Values:
        if not self.is_numeric:
            raise UnsupportedError(
                f"{what} needs numbers, and {self.title} is of the kind {self.kind!r}. Select "
                "other columns, or give numeric_only=True where pandas takes it."
            )
        return self.values

    def unit(self) -> dict[str, Any]:
        """What the reader of a result needs to turn the term into values."""
        own = self.values
        return {
            "origin": _ratio(own.origin),
            "scale": _ratio(own.scale),
            "step": own.step and _ratio(own.step),
            "whole": own.is_whole,
            "field": self.field and self.field.describe(),
            "name": self.name,
            "title": self.title,
        }


def _ratio(number: Fraction) -> list[int]:
    return [number.numerator, number.denominator]
