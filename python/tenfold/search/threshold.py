"""The polynomial that takes a cosine to nearly 0 below a threshold, and nearly 1 above it."""

from __future__ import annotations

import bisect
import functools
import math
from numbers import Real
from typing import Any, cast

import numpy as np
from numpy.polynomial import chebyshev

from .._util.conversion import Floats
from ..array.approximation import MAX_LEVELS, Approximation
from ..errors import RangeError

LEAST_LEVELS = 5
# Beside the step's own, a search takes a level for the scores, and two to tidy the step.
OTHER_LEVELS = 3
# Kaiser's parameter. Further than the margin from its threshold, a step is then within 1e-3.
_WINDOW = 6.0
_WIDEST = 0.2
# As a share of the margin. At a smaller angle, even an equal embedding would not surely match.
_LEAST_ANGLE = 0.7
# A filter's cutoff is a whole number of so many parts of half a turn.
_CUTOFFS = 1 << 48


def margin_of(levels: int) -> float:
    """Half the width of the step, as an angle. In cosines it is no wider."""
    return _WIDEST / (1 << levels - LEAST_LEVELS)


def levels_for(margin: Any) -> int:
    if not (isinstance(margin, Real) and margin_of(MAX_LEVELS) <= cast(float, margin)):
        raise RangeError(f"margin is {margin!r}. Give {margin_of(MAX_LEVELS)} or more.")
    return next(
        n for n in range(LEAST_LEVELS, MAX_LEVELS + 1) if margin_of(n) <= cast(float, margin)
    )


def checked_threshold(threshold: Any, levels: int) -> float:
    most = math.cos(_LEAST_ANGLE * margin_of(levels))
    if not (isinstance(threshold, Real) and abs(cast(float, threshold)) <= most):
        shown = math.floor(most * 1e6) / 1e6
        raise RangeError(
            f"the threshold is {threshold!r}. Give a cosine from {-shown} to {shown}, or for one "
            "nearer to 1 use a SearchContext with a narrower margin."
        )
    return float(threshold)


def far_below(threshold: float) -> float:
    """A score that never matches, for padding."""
    return math.cos((math.acos(threshold) + math.pi) / 2)


@functools.lru_cache(maxsize=16)
def step(threshold: float, levels: int) -> Approximation:
    """It is above one half exactly where the cosine is above the threshold.

    A Chebyshev series in a cosine is a cosine series in the angle, so this is a low-pass filter
    with Kaiser's window.
    """
    orders = np.arange(1 << levels)
    window = np.kaiser(2 * len(orders) - 1, _WINDOW)[-len(orders) :] * np.where(orders, 2, 1)

    def series(cutoff: int) -> Floats:
        return np.asarray(window * cutoff / _CUTOFFS * np.sinc(orders * (cutoff / _CUTOFFS)))

    # Near either end the filter meets its own mirror image, which moves its middle. SciPy's root
    # finders would take as long to import as a search takes.
    cutoff = bisect.bisect(
        range(_CUTOFFS), 0.5, key=lambda x: float(chebyshev.chebval(threshold, series(x)))
    )
    return Approximation(chebyshev.Chebyshev(series(cutoff)), (-1, 1), depth=levels)
