"""The root of a variance or of a sum of squares, with no interval from the user.

All that is known of the square is that it lies between zero and some largest value. No polynomial
follows a root near zero. So this fits `r * erf(r / width)` for the root `r`, which is smooth in the
square and joins the root within a few widths. Decryption refuses a root that is smaller than that,
unless it is zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import UnsupportedError
from . import functions, ranges
from .approximation import Approximation
from .operands import is_bootstrapped, is_traced
from .polynomials import with_depth

if TYPE_CHECKING:
    from .array import EncryptedArray

# The levels of the square, and the fewest and the most of the polynomial.
_SQUARE_LEVELS = 2
_LEVELS = (5, 9)
# As shares of the largest root, times the polynomial's terms: the width, and the least root that
# is within 1%.
_WIDTH = 1.4
_LEAST = 2.4
# The greatest value of `t * erfc(t)`.
_SHORTFALL = 0.241


def root(
    x: EncryptedArray,
    square: Callable[[float], EncryptedArray],
    largest: Callable[[], float],
    what: str,
) -> EncryptedArray:
    """`square` computes a factor times the square from `x`, and `largest` bounds the square."""
    if is_traced(x):
        return functions.sqrt(square(1.0))
    if not ranges.is_real(x):
        raise UnsupportedError(
            f"{what} takes a root, which an exact array cannot. Decrypt its square, or use a "
            "Context."
        )
    if is_bootstrapped(x):
        levels = x._scheme.levels
    else:
        levels = with_depth(x, _SQUARE_LEVELS + _LEVELS[0], what).depth - _SQUARE_LEVELS
    terms, top = 1 << int(np.clip(levels, *_LEVELS)), min(largest(), x.context.bound)  # type: ignore[attr-defined]
    if not top:
        return square(1.0)
    # The interval (0, 2) is mapped to that of the series at no depth.
    scaled, width = square(2 / top), _WIDTH * math.sqrt(top) / terms

    def smoothed(values: Any) -> Any:
        exact = np.sqrt(values * top / 2)
        return exact * np.vectorize(math.erf, otypes=[float])(exact / width)

    fit = Approximation(smoothed, (0, 2), depth=terms.bit_length() - 1)
    fit.error += _SHORTFALL * width
    scaled = with_depth(scaled, fit.depth, what)
    scaled = ranges.checked(scaled, "ROOT", (0, 2), (0, 2 * (_LEAST / terms) ** 2), fit._reach)[0]
    # That check is at least as strict as the one that the polynomial would add.
    return fit._evaluate(scaled, None)
