"""Powers and polynomials of encrypted arrays, by the Paterson-Stockmeyer plans of `series`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._native import SeriesNode
from .._util import series
from ..errors import DepthError, ShapeError, UnsupportedError
from .operands import is_moderate

if TYPE_CHECKING:
    from .array import EncryptedArray

_CONVERTED = (
    " One level went to moving a large array, which a reshape or a product left in another layout "
    "than the array that it met. Context(tiles=False) keeps all arrays in row-major order."
)


_MAX_EXPONENT = 2**127


class Basis(series.Evaluator["EncryptedArray"]):
    def _multiply(self, left: EncryptedArray, right: EncryptedArray) -> EncryptedArray:
        return left * right

    def _number(self, planned: float) -> Any:
        """What a number of the plan stands for."""
        return planned

    def _sum(
        self,
        node: SeriesNode,
        products: list[EncryptedArray],
        terms: list[tuple[EncryptedArray, float]],
    ) -> EncryptedArray:
        x, constant = self[1], self._number(node.constant)
        every = [(a, int(node.factor)) for a in products]
        every += [(a, self._number(weight)) for a, weight in terms]
        if len(every) == 1 and every[0][1] == 1:
            result = every[0][0]
        else:
            as_plain = x._scheme._plain
            plain = [(a._vector, as_plain(c, "a coefficient")) for a, c in every or [(x, 0)]]
            result = x._with(plain[0][0].combine(plain[0][1], plain[1:]))
        return result + constant if constant != 0 else result


class Powers(Basis):
    """The basis `x**k`."""

    def __init__(self, x: EncryptedArray) -> None:
        super().__init__(x, chebyshev=False)
        self._numbers: list[Any] = [0]

    def evaluate(self, coefficients: Sequence[Any]) -> EncryptedArray:
        """The sum of `coefficients[k] * x**k`.

        Exact coefficients may not fit a double. A plan in powers only moves them about, so it is
        made for their places in a list.
        """
        self._numbers = [0, *coefficients]
        return self._polynomial([k * (c != 0) for k, c in enumerate(coefficients, 1)])

    def _number(self, planned: float) -> Any:
        return self._numbers[int(planned)]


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
            + _CONVERTED
            * x._vector.is_converted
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
    if not 0 <= value <= _MAX_EXPONENT or value % 1:
        raise UnsupportedError(
            "the exponent must be one plain whole number, from 0 to 2**127. For others, use "
            "tenfold.functions.apply on an interval."
        )
    degree = int(value)
    # Lower powers lie between the base and the result, so they can be bootstrapped.
    if x._scheme.depth is not None:
        with_depth(x, max(degree - 1, 0).bit_length(), f"the power {degree}")
    return Powers(x)[degree] if degree else x * 0 + 1
