"""The interval on which each activation is fitted, and outside which its input is refused."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..conversion import Floats
from ..errors import RangeError
from .graph import Activation
from .options import SMALLEST

MARGIN = 1.5
# The extremes of samples follow a Gumbel law, which exceeds its mean by this many deviations once
# in 10,000.
_EXTREME_DEVIATIONS = 6.7
# An end that inputs can reach is moved out by this share of the width, so that noise does not carry
# them over it; or by the second, where the errors of earlier polynomials could.
_PADS = 2.0**-10, 2.0**-6
# An interval stops this share of the way short of a pole, measured from the samples.
_SHORT_OF_POLE = 0.25


class Span(NamedTuple):
    low: float
    high: float
    # Beyond these the function is undefined or nears a pole, so the fit holds its last value.
    floor: float
    ceiling: float


def interval(lows: Floats, highs: Floats) -> tuple[float, float]:
    """From each sample's least and greatest value."""
    low, high = float(lows.min()), float(highs.max())
    extra = (MARGIN - 1) / 2 * max(max(high - low, abs(high) * 2.0**-10) or 1.0, SMALLEST)
    return (
        min(low - extra, float(lows.mean() - _EXTREME_DEVIATIONS * lows.std())),
        max(high + extra, float(highs.mean() + _EXTREME_DEVIATIONS * highs.std())),
    )


def span(
    node: Activation, seen: tuple[float, float], wanted: tuple[float, float], exact: bool
) -> Span:
    """As much of `wanted` as the function allows. An `exact` operand follows no activation."""
    if seen[0] < node.domain[0] or seen[1] > node.domain[1]:
        raise RangeError(
            f"the samples take the input of {node.label!r} outside its stated interval. Widen "
            "that, or drop those samples."
        )
    width = wanted[1] - wanted[0]
    pad = _PADS[not exact] * (min(wanted[1], node.domain[1]) - max(wanted[0], node.domain[0]))
    ends, limits = [], []
    for sign, last, end, stated in zip((-1, 1), seen, wanted, node.domain, strict=True):
        edge, is_pole = _edge(node, last, end + sign * width / 4)
        # Each distance is outward from the last sample.
        wish, allowed, room = (sign * (x - last) for x in (end, stated, edge))
        if is_pole and allowed >= room:
            allowed = (1 - _SHORT_OF_POLE) * room
        far = min(wish, allowed, room)
        if far < wish:
            far += min(pad, (room - far) / 4) if is_pole else pad
        ends.append(last + sign * far)
        limits.append(last + sign * (far + room) / 2 if is_pole else edge)
    return Span(*ends, *limits)


def _edge(node: Activation, start: float, end: float) -> tuple[float, bool]:
    """How far from `start` towards `end` the function is finite, and whether a pole ends that."""
    strip = np.linspace(start, end, 1025)
    if start * end < 0:
        strip[np.abs(strip[1:]).argmin() + 1] = 0.0
    finite = np.isfinite(node.function(strip))
    if finite.all() or not finite[0]:
        return float(np.copysign(np.inf, end - start)), False
    good, bad = strip[finite.argmin() - 1], strip[finite.argmin()]
    for _ in range(60):
        middle = (good + bad) / 2
        finite = np.isfinite(node.function(np.array([middle])))
        good, bad = (middle, bad) if finite.all() else (good, middle)
    first, near, nearer = node.function(good + (start - good) * np.array([1, 2.0**-20, 2.0**-40]))
    return float(good), bool(abs(nearer - near) > abs(near - first) / 16)
