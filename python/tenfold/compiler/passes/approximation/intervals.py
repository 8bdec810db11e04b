"""The interval on which each activation is fitted, and outside which its input is refused."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Activation, Affine, Exponential, Graph, Input, MaskInput
from tenfold.errors import RangeError

from ..tails import Tails, extent, pareto

_MARGIN = 1.5
# An end that inputs can reach is moved out by a share of the width, so that errors do not carry
# them over it. The first share covers noise, and the second also earlier polynomials' errors.
_PADS = 2.0**-10, 2.0**-6
# A root is steepest at the end of its domain, and a polynomial resolves most at the very end of its
# interval. So there the pad is this much smaller.
_AT_ROOT = 1 / 8
# An interval stops this share of the way short of a pole, measured from the samples.
_SHORT_OF_POLE = 0.25
# A magnitude may be this many times beyond the samples', at least: with many samples, and with few.
_RATIOS = 1.5, 4.0
# A factor may be off by this share of a typical one. One that a later norm cancels does no harm to
# the outputs, but would still take that norm's input out of its interval.
_OF_FACTOR = 0.1


class Span(NamedTuple):
    low: float
    high: float
    # Beyond these the function is undefined or nears a pole, so the fit holds its last value.
    floor: float
    ceiling: float
    # How many times as wide it would have to be to refuse nothing, as far as can be proved.
    shortfall: float = 1.0
    # The most that its series may be off, whatever the goals.
    error: float = math.inf
    # Whether it is part of a norm or a softmax, and so steepest at an end.
    normalises: bool = False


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
        if _is_of_magnitude(graph, node, float(lows.min())):
            spans[number] = _of_magnitude(graph, node, extremes[number], proved, tails, cover)
            continue
        low, high = extent(lows, highs, _MARGIN, tails)
        if isinstance(node, Exponential):
            high = highs.max() + math.log(_beyond(np.exp(highs - highs.max()), tails))
        usual, extra = high - low, (cover - 1) * (high - low) / 2
        low, high = (
            low - extra,
            high + (math.log(min(cover, _RATIOS[1])) if isinstance(node, Exponential) else extra),
        )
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
        shortfall = float(np.nan_to_num(whole / covered, nan=np.inf))
        spans[number] = found._replace(
            shortfall=shortfall, normalises=isinstance(node, Exponential)
        )
    return spans


def _is_count(graph: Graph, number: int) -> bool:
    """Whether the node is a sum over masks, such as the length of a sentence."""
    node = graph.nodes[number]
    if isinstance(node, Affine):
        return all(_is_count(graph, operand) for operand in node.operands)
    return isinstance(node, MaskInput)


def _is_of_magnitude(graph: Graph, node: Activation, least: float) -> bool:
    """Whether it is a root, a reciprocal or a logarithm of a positive value that the model makes,
    such as a variance. Such a function ends at zero, or is held just short of a pole there."""
    sources = (graph.nodes[i] for i in graph.nodes[node.operand].operands)
    is_given = any(isinstance(x, Input) for x in sources) and not _is_count(graph, node.operand)
    if is_given or least <= 0 or np.isfinite(node.domain).any():
        return False
    beyond, zero, near, own = np.abs(node.function(least * np.array([-1, 0, 1 / 16, 1])))
    is_pole = zero > 2 * near and own < near <= 2**10 * own
    return bool(is_pole or not np.isfinite(beyond)) and bool(np.isfinite(near))


def _beyond(magnitudes: Floats, tails: Tails | None) -> float:
    """What fresh inputs stay below, from each sample's greatest magnitude."""
    near = magnitudes.max() * np.clip(1 + 10 / math.sqrt(len(magnitudes)), *_RATIOS)
    return float(near if tails is None else max(near, pareto(magnitudes)))


def _of_magnitude(
    graph: Graph,
    node: Activation,
    extremes: tuple[Floats, Floats],
    proved: Sequence[tuple[float, float]],
    tails: Tails | None,
    cover: float,
) -> Span:
    """Such values spread by ratios, so their room is a ratio too, and never reaches zero."""
    (lows, highs), (least, most) = extremes, proved[node.operand]
    cover = min(cover, _RATIOS[1])
    low, high = 1 / _beyond(1 / lows, tails) / cover, _beyond(highs, tails) * cover
    if _is_count(graph, node.operand):
        # Any sentence is accepted, from a single token to all.
        tokens = max(x.size for x in graph.inputs if isinstance(x, MaskInput))
        low, high = min(low, most / tokens / _RATIOS[0]), math.inf
    low, high = float(np.fmax(low, least / _RATIOS[0])), float(np.fmin(high, most * (1 + _PADS[1])))
    whole, covered = most - np.fmax(least, 0), np.fmin(most, high) - np.fmax(least, low)
    shortfall = float(np.nan_to_num(whole / covered, nan=np.inf))
    first, last = node.function(np.array([lows.min(), highs.max()]))
    typical = last if _is_count(graph, node.operand) else np.sqrt(first * last)
    error = _OF_FACTOR * typical if first > last > 0 else math.inf
    return Span(low, high, low / 2, math.inf, shortfall, float(error), normalises=True)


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
