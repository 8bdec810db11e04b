"""Powers and polynomials of encrypted arrays, by the Paterson-Stockmeyer plans of `series`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._util import series
from ..errors import DepthError, ShapeError, UnsupportedError
from .operands import is_moderate

if TYPE_CHECKING:
    from .array import EncryptedArray


class Powers:
    """The basis `x**k`, each made once, in `ceil(log2(k))` levels."""

    divide = staticmethod(series.divide_powers)

    def __init__(self, x: EncryptedArray) -> None:
        self._made = {1: x}

    def __getitem__(self, degree: int) -> EncryptedArray:
        if degree not in self._made:
            self._made[degree] = self.product(*series.halves(degree))
        return self._made[degree]

    def product(self, high: int, low: int) -> EncryptedArray:
        return self[high] * self[low]

    def evaluate(self, coefficients: Sequence[Any]) -> EncryptedArray:
        """The sum of `coefficients[k] * self[k]`."""
        return self._sum(series.split(coefficients, self.divide))

    def _sum(self, part: series.Split) -> EncryptedArray:
        x = self[1]
        terms = [(self._sum(factor) * self[degree], 1) for factor, degree in part.products]
        terms += [(self[degree], coefficient) for coefficient, degree in part.terms]
        plain = [(a._vector, x._scheme._plain(c, "a coefficient")) for a, c in terms or [(x, 0)]]
        result = x._with(plain[0][0].combine(plain[0][1], plain[1:]))
        return result + part.constant if part.constant != 0 else result


def with_depth(x: EncryptedArray, levels: int, what: str) -> EncryptedArray:
    """`x`, able to take so many products in a row. The parts of a polynomial may be beyond the
    bound, so none of them may be left to be bootstrapped."""
    scheme, name = x._scheme, type(x._scheme).__name__
    if levels <= x.depth:
        return x
    if scheme.depth is not None:
        needed = scheme.depth - x.depth + levels
        raise DepthError(
            f"{what} needs depth {needed}, but the context has {scheme.depth}. Use "
            f"{name}(depth={needed}){', or depth=None to bootstrap' * (name == 'Context')}."
        )
    if levels > scheme.levels:
        raise DepthError(
            f"{what} needs {levels} levels at once, but a bootstrap gives {scheme.levels}. Use "
            f"{name}(depth=None, levels={levels})."
        )
    return x._with(x._vector.with_depth(levels))


def polyval(x: EncryptedArray, coefficients: Any) -> EncryptedArray:
    values = x._scheme._plain(coefficients, "the coefficients")
    if values.ndim != 1 or not values.size:
        raise ShapeError(f"the coefficients have shape {values.shape}. Give a list of numbers.")
    trimmed = series.trimmed(values.tolist())
    # A whole leading coefficient can save a level, but to bootstrap, none may be missing.
    saved = x._scheme.depth is not None
    x = with_depth(x, max(len(trimmed) - 1 - saved, 0).bit_length(), "this polynomial")
    return Powers(x).evaluate(trimmed)


def power(x: EncryptedArray, exponent: Any) -> EncryptedArray:
    value = float(exponent) if is_moderate(exponent) else -1.0
    if value < 0 or value % 1:
        raise UnsupportedError(
            "the exponent must be one plain whole number, zero or more. For others, use "
            "tenfold.functions.apply on an interval."
        )
    degree = int(value)
    # Lower powers lie between the base and the result, so they can be bootstrapped.
    if x._scheme.depth is not None:
        with_depth(x, max(degree - 1, 0).bit_length(), f"the power {degree}")
    return Powers(x)[degree] if degree else x * 0 + 1
