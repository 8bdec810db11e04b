"""How far fresh values go beyond those of the samples, and how widely typical ones spread."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from tenfold._util.conversion import Floats

from ..options import SMALLEST

# The extremes of samples follow a Gumbel law, which exceeds its mean by this many deviations once
# in 10,000.
_EXTREME_DEVIATIONS = 6.7
_RARE = 1e-4
# A power law is fitted to this share of the samples, and believed up to this multiple of them all.
_TAIL_SHARE, _FURTHEST = 0.2, 16.0
# Fewer samples say next to nothing about a tail or a spread.
FEWEST = 8
_SORTED_AT_ONCE = 1 << 18


class Tails(IntEnum):
    """How far beyond its samples a model's inputs may go."""

    # The samples crowd at the ends of their range, as pixels do.
    NONE = 0
    NORMAL = 1
    # A fresh input may be many times as far out as any sample.
    LONG = 2


def gumbel(highs: Floats, caution: float = 1.0) -> float:
    """The value that one fresh sample in 10,000 exceeds, from each sample's greatest value."""
    return float(max(highs.max(), highs.mean() + caution * _EXTREME_DEVIATIONS * highs.std()))


def pareto(magnitudes: Floats) -> Floats:
    """As `gumbel`, along axis 0, for a tail that is a power law, by Hill's estimator."""
    falling = np.sort(magnitudes, axis=0)[::-1].clip(min=SMALLEST)
    if len(falling) < FEWEST:
        return np.asarray(falling[0])
    count = int(_TAIL_SHARE * len(falling)) + 1
    exponent = np.log(falling[:count] / falling[count]).mean(axis=0).clip(max=8)
    far = falling[count] * (count / len(falling) / _RARE) ** exponent
    return np.asarray(far.clip(falling[0], _FURTHEST * falling[0]))


def extent(lows: Floats, highs: Floats, margin: float, tails: Tails | None) -> tuple[float, float]:
    """Where a tensor's values stay, from each sample's least and greatest. It is at least `margin`
    times as wide as they are, and with no `tails` leaves the least room that will do."""
    low, high = float(lows.min()), float(highs.max())
    extra = (margin - 1) / 2 * max(max(high - low, abs(high) * 2.0**-10) or 1.0, SMALLEST)
    # Few samples may understate the deviation. Long tails get more room below.
    caution = 1 + (tails in (Tails.NONE, Tails.NORMAL)) * min(30 / len(lows), 0.3)
    low, high = min(low - extra, -gumbel(-lows, caution)), max(high + extra, gumbel(highs, caution))
    if tails is not Tails.LONG:
        return low, high
    # A hundred rows of a medical table often hold none of the outliers that one row in 200 has.
    # Twice the range covers those, and more samples need less.
    middle = float(np.median(lows + highs)) / 2
    factor = float(np.clip(2 * (100 / len(lows)) ** (1 / 6), 1.25, 2))
    return middle + factor * (low - middle), middle + factor * (high - middle)


def typical_spread(values: Floats) -> Floats:
    """By column, the least width that holds half of the values. A long tail does not widen it, and
    repeats, such as the zeros of a sparse output, count once."""
    step = max(_SORTED_AT_ONCE // len(values), 1)
    blocks = (values[:, start : start + step] for start in range(0, values.shape[1], step))
    return np.concatenate([_shortest_halves(block.T.copy()) for block in blocks])


def _shortest_halves(rows: Floats) -> Floats:
    rows.sort()
    # Repeats go to the end, where NaN keeps them out of every width.
    rows[:, 1:][rows[:, 1:] == rows[:, :-1]] = np.nan
    rows.sort()
    halves, widths = (~np.isnan(rows)).sum(axis=1) // 2, np.zeros(len(rows))
    for half in np.unique(halves):
        own = rows[halves == half]
        widths[halves == half] = np.fmin.reduce(own[:, half:] - own[:, : own.shape[1] - half], 1)
    return widths
