"""Fourier series of the angle itself, which give a bootstrap's operand back and guard it.

A bootstrap sees its operand only modulo a turn, so one that is too large would wrap round and look
ordinary. Its guard is the square of the operand less a sawtooth of it. That is nearly zero in
range, leaves zero just beyond, and is a whole turn away once the operand wraps.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from tenfold._util.conversion import Floats

# The series that refreshes a value has degree 7. Within an angle t, it is off by 2 tan(t / 4)^15.
REFRESH_DEPTH = 3
_WIDEST_REFRESH = 2.0
_GUARD_DEGREES = 31, 63, 127, 255, 511
# A guard takes a higher degree if it would leave less than this share of an arc to the values.
_LEAST_SHARE = 0.8
# How far the sawtooth is from the angle where the guard must trip. More would bear more noise, and
# take longer to rise.
_TRIPPED = 0.5
_GRID, _MIDDLES = 4096, 512


class Guard(NamedTuple):
    # Of sin(t), sin(2t) and so on.
    sines: Floats
    # The sawtooth is within half of `error` of each angle up to `start`.
    error: float
    start: float


def guard(end: float, weight: float, start: float | None = None) -> Guard:
    """A guard whose square over that of its error is at least `weight` at every angle beyond `end`.
    It accepts those up to `start`, or by default most of those below `end`."""
    ratio = 2.0 ** math.ceil(math.log2(weight) / 2)
    guards = (_design(end, ratio, degree) for degree in _GUARD_DEGREES)
    wanted = _LEAST_SHARE * end if start is None else start * (1 - 1e-9)
    found = next((own for own in guards if own.start >= wanted), None)
    assert found is not None, "the highest degree rises sixteen times as fast as the lowest"
    return found


@functools.lru_cache(maxsize=256)
def _design(end: float, ratio: float, degree: int) -> Guard:
    """The sawtooth falls in two steps of half a turn, at plus and minus a middle angle, smoothed by
    Kaiser's window. So the angle less the sawtooth rises and never comes back, but for a ripple."""
    error, orders = _TRIPPED / ratio, np.arange(1, degree + 1)
    # Kaiser's rule, for a ripple in decibels. Both steps ripple, and half the error is for noise.
    beta = 0.1102 * (20 * math.log10(4 * math.pi / error) - 8.7)
    window = np.kaiser(2 * degree + 1, beta)[degree + 1 :]
    middles = np.linspace(end, min(end + 4 * beta / degree, math.pi), _MIDDLES)
    choices = -2 * window * np.cos(np.outer(middles, orders)) / orders
    sines = choices[np.flatnonzero(end - choices @ np.sin(orders * end) >= _TRIPPED + error)[-1]]
    angles = np.linspace(0, end, _GRID)
    gaps = np.abs(angles - np.sin(np.outer(angles, orders)) @ sines)
    return Guard(sines, error, float(angles[max(int(np.argmax(gaps > error / 2)) - 1, 0)]))


def refresh_arc(error: float) -> float:
    """The angle within which `refresh` is off by at most this share of that angle."""
    return min(4 * math.atan((error / 8) ** (1 / (2 ** (REFRESH_DEPTH + 1) - 1))), _WIDEST_REFRESH)


@functools.lru_cache(maxsize=64)
def refresh(end: float) -> Floats:
    """The sines whose sum is the angle, up to `end`."""
    angles = end * np.cos((np.arange(64) + 0.5) * np.pi / 64)
    orders = np.arange(1, 1 << REFRESH_DEPTH)
    return np.asarray(np.linalg.lstsq(np.sin(np.outer(angles, orders)), angles, rcond=None)[0])
