"""The interval on which each activation is fitted, and outside which its input is refused."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Activation, Graph
from tenfold.errors import RangeError

from ..tails import Tails, extent

_MARGIN = 1.5
# An end that inputs can reach is moved out by a share of the width, so that errors do not carry
# them over it. The first share covers noise, and the second also earlier polynomials' errors.
_PADS = 2.0**-10, 2.0**-6
# A root is steepest at the end of its domain, and a polynomial resolves most at the very end of its
# interval. So there the pad is this much smaller.
_AT_ROOT = 1 / 8
# An interval stops this share of the way short of a pole, measured from the samples.
_SHORT_OF_POLE = 0.25


class Span(NamedTuple):
    low: float
    high: float
    # Beyond these the function is undefined or nears a pole, so the fit holds its last value.
    floor: float
    ceiling: float
    # How many times as wide it would have to be to refuse nothing, as far as can be proved.
    shortfall: float = 1.0


def choose_spans(
    graph: Graph,
    extremes: Mapping[int, tuple[Floats, Floats]],
    proved: Sequence[tuple[float, float]],
    tails: Tails | None,
    cover: float = 1.0,
) -> dict[int, Span]:
    """By activation, from each sample's least and greatest operand. An interval goes no further
    than what is `proved`, and towards that by `cover` times as far as the samples call for."""
    spans, fitted = {}, set[int]()
    for number, node in enumerate(graph.nodes):
        if isinstance(node, Activation) or fitted.intersection(node.operands):
            fitted.add(number)
        if not isinstance(node, Activation):
            continue
        lows, highs = extremes[number]
        low, high = extent(lows, highs, _MARGIN, tails)
        usual, extra = high - low, (cover - 1) * (high - low) / 2
        low, high = low - extra, high + extra
        if np.isfinite(node.domain).all():
            low, high = node.domain
        least, most = proved[node.operand]
        if not most > least:
            least, most = least - usual / 2, most + usual / 2
        # A proof is of the exact model, and earlier polynomials move its values.
        pad = _PADS[node.operand in fitted]
        slack = pad * (np.fmin(high, most) - np.fmax(low, least))
        wanted = float(np.fmax(low, least - slack)), float(np.fmin(high, most + slack))
        found = _span(node, (lows.min(), highs.max()), wanted, pad)
        whole = np.fmin(most, node.domain[1]) - np.fmax(least, node.domain[0])
        covered = np.fmin(most, found.high) - np.fmax(least, found.low)
        spans[number] = found._replace(shortfall=float(np.nan_to_num(whole / covered, nan=np.inf)))
    return spans


def _span(
    node: Activation, seen: tuple[float, float], wanted: tuple[float, float], pad: float
) -> Span:
    """As much of `wanted` as the function allows."""
    if seen[0] < node.domain[0] or seen[1] > node.domain[1]:
        raise RangeError(
            f"the samples take the input of {node.label!r} outside its stated interval, or "
            "into the gap of a comparison. Change the interval or the gap, or drop those samples."
        )
    width = wanted[1] - wanted[0]
    pad *= min(wanted[1], node.domain[1]) - max(wanted[0], node.domain[0])
    ends, limits = [], []
    for sign, last, end, stated in zip((-1, 1), seen, wanted, node.domain, strict=True):
        edge, is_pole = _edge(node, last, end + sign * width / 4)
        # Each distance is outward from the last sample.
        wish, allowed, room = (sign * (x - last) for x in (end, stated, edge))
        # The end of a root's domain is as costly to fit as a pole. It is treated as one if the
        # samples keep well away from it.
        is_pole |= allowed == np.inf and np.inf > room > (seen[1] - seen[0]) / 2
        if is_pole and allowed >= room:
            allowed = (1 - _SHORT_OF_POLE) * room
        far = min(wish, allowed, room)
        if far < wish or far == allowed:
            far += (
                min(pad, (room - far) / 4)
                if is_pole
                else pad * (_AT_ROOT if room < far + pad else 1)
            )
        ends.append(last + sign * far)
        limits.append(last + sign * (far + room) / 2 if is_pole else edge)
    return Span(ends[0], ends[1], limits[0], limits[1])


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
