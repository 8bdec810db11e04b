"""Runs the core's plan of a polynomial on any kind of value: arrays, or a schedule's tasks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from .._native import Series, SeriesNode

_Value = TypeVar("_Value")


def trimmed(coefficients: Sequence[Any]) -> list[Any]:
    kept = list(coefficients)
    while len(kept) > 1 and kept[-1] == 0:
        kept.pop()
    return kept


class Evaluator(ABC, Generic[_Value]):
    """Polynomials of `x`, which share the elements of their basis."""

    def __init__(self, x: _Value, *, chebyshev: bool) -> None:
        self._series = Series(chebyshev)
        # By node. A part of a polynomial is read once, and so is not kept.
        self.elements = {0: x}

    def __getitem__(self, degree: int) -> _Value:
        """An element of the basis, in `ceil(log2(degree))` levels."""
        return self._value(self._series.element(degree))

    def _polynomial(self, coefficients: Sequence[float], low: int | None = None) -> _Value:
        return self._value(self._series.polynomial(coefficients, low))

    def _value(self, number: int) -> _Value:
        if number in self.elements:
            return self.elements[number]
        node = self._series.node(number)
        products = [self._multiply(self._value(a), self._value(b)) for a, b in node.products]
        value = self._sum(node, products, [(self._value(i), weight) for i, weight in node.terms])
        if node.element:
            self.elements[number] = value
        return value

    @abstractmethod
    def _multiply(self, left: _Value, right: _Value) -> _Value: ...

    @abstractmethod
    def _sum(
        self, node: SeriesNode, products: list[_Value], terms: list[tuple[_Value, float]]
    ) -> _Value:
        """The node's value, given those of its products and its terms."""
