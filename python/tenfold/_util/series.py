"""Paterson-Stockmeyer evaluation of a polynomial (SIAM J. Comput., 1973), for any kind of value.

A polynomial of degree `d` takes `ceil(log2(d + 1))` levels, and about `2 * sqrt(d)` products: it is
split at powers of two until each part is a plain combination of a few low elements of the basis.
This baby-step giant-step form, in the Chebyshev basis too, is Han and Ki's (ePrint 2019/688). The
least depth is reached as in Bossuat et al. (ePrint 2020/1203).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

# The quotient and the remainder by a basis element, whose degree is over half the polynomial's.
Divide: TypeAlias = Callable[[list[Any], int], tuple[list[Any], list[Any]]]


class Split(NamedTuple):
    """A constant, plus numbers times elements of the basis, plus polynomials times elements."""

    constant: Any
    terms: list[tuple[Any, int]]
    products: list[tuple[Split, int]]


def halves(degree: int) -> tuple[int, int]:
    """The two elements whose product gives this one in the fewest levels."""
    high = 1 << (degree - 1).bit_length() - 1
    return high, degree - high


def divide_powers(coefficients: list[Any], degree: int) -> tuple[list[Any], list[Any]]:
    return coefficients[degree:], coefficients[:degree]


def divide_chebyshev(coefficients: list[Any], degree: int) -> tuple[list[Any], list[Any]]:
    """By `T(a + b) = 2 T(a) T(b) - T(a - b)`."""
    upper, remainder = coefficients[degree + 1 :], coefficients[:degree]
    for distance, coefficient in enumerate(upper, 1):
        remainder[degree - distance] -= coefficient
    return [coefficients[degree], *(2 * coefficient for coefficient in upper)], remainder


def trimmed(coefficients: Sequence[Any]) -> list[Any]:
    kept = list(coefficients)
    while len(kept) > 1 and kept[-1] == 0:
        kept.pop()
    return kept


def split(coefficients: Sequence[Any], divide: Divide, *, staggered: bool = False) -> Split:
    """If `staggered`, only the first product of each sum takes all that sum's levels."""
    whole = trimmed(coefficients)
    depth = (len(whole) - 1).bit_length()
    low_degrees = 1 << (depth + 1) // 2

    def within(values: list[Any], levels: int, product_levels: int) -> Split:
        degree = len(values) - 1
        if degree < 2 or (degree < low_degrees and (degree - 1).bit_length() < levels):
            return Split(values[0], [(c, k) for k, c in enumerate(values) if k and c != 0], [])
        element = 1 << degree.bit_length() - 1
        quotient, remainder = divide(values, element)
        rest = within(trimmed(remainder), levels, levels - staggered)
        if len(quotient) == 1:
            return rest._replace(terms=[(quotient[0], element), *rest.terms])
        factor = within(quotient, product_levels - 1, product_levels - 1)
        return rest._replace(products=[(factor, element), *rest.products])

    return within(whole, depth, depth)
