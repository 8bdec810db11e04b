"""Polynomials for one activation, fitted to the values that the samples give it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import fft, linalg

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Activation, Polynomial
from tenfold.compiler.options import SMALLEST
from tenfold.errors import RangeError

from ..schedule import guard_reach
from .composites import Kink, composite, find_kink
from .intervals import Span

# The weight that is spread over the whole interval, to keep the error small where no sample was.
_UNSEEN_SHARE = 0.05
# The function is sampled at so many Chebyshev nodes for each term, and at least `_FEWEST_NODES`.
# Between two nodes, the error at a kink can be `BETWEEN_NODES` times that at the nodes.
_NODES_PER_TERM, _FEWEST_NODES, BETWEEN_NODES = 128, 1 << 14, 1.05
# Near a pole a guard is made this much sharper, if that keeps the fit away from it.
_SHARPNESS = (1, 2, 4, 8)
# Rounds of Lawson's iteration, which moves the weight to where the error is largest.
_ROUNDS = 3
# The nearest polynomial of degree n is this much over n from |x|, on [-1, 1].
_BERNSTEIN = 0.28


class Fit(NamedTuple):
    polynomial: Polynomial
    # The root-mean-square error where the values lie, and the largest wherever one is accepted.
    typical: float
    worst: float
    # The ends of what may be accepted.
    low: float
    high: float


class Fitter:
    """Fits Chebyshev series in `(x - middle) / radius`: by least squares where the values lie, or
    with no values, near to minimax. A fit of more than `SERIES_LEVELS` is a composite, as accurate
    as one series of that depth would be."""

    SERIES_LEVELS, COMPOSITE_LEVELS = 10, 14

    def __init__(
        self, node: Activation, span: Span, values: Floats | None, guard_weight: float
    ) -> None:
        self.middle, self.radius = (span.high + span.low) / 2, (span.high - span.low) / 2
        self.node, self.span, self.values, self.guard_weight = node, span, values, guard_weight
        self._fits: dict[int, Fit] = {}

    def fit(self, levels: int) -> Fit:
        if levels not in self._fits:
            self._fits[levels] = self._solve(levels)
        return self._fits[levels]

    @property
    def most_levels(self) -> int:
        return self.COMPOSITE_LEVELS if self._kink else self.SERIES_LEVELS

    def least_levels(self) -> int:
        """The least depth that keeps to the activation's own limit."""
        depths = range(1, self.most_levels)
        return next((n for n in depths if self.fit(n).worst <= self.node.error), self.most_levels)

    def seen(self, edges: Floats) -> Floats | None:
        """How many of the values lie between each two edges."""
        return (
            None if self.values is None else np.abs(np.diff(np.searchsorted(self._points, edges)))
        )

    @cached_property
    def _points(self) -> Floats:
        assert self.values is not None
        return np.sort((self.values - self.middle) / self.radius)

    @cached_property
    def _kink(self) -> Kink | None:
        return find_kink(
            lambda x: self.node.function(self.middle + self.radius * x), self._reach(32)
        )

    def _reach(self, terms: int) -> float:
        span = self.span
        gaps = [gap for gap in (span.low - span.floor, span.ceiling - span.high) if gap > 0]
        reaches = [guard_reach(self.guard_weight, terms, sharpness) for sharpness in _SHARPNESS]
        room = 1 + min(gaps, default=np.inf) / self.radius
        return next((reach for reach in reaches if reach <= room), reaches[-1])

    def _solve(self, levels: int) -> Fit:
        if levels > self.SERIES_LEVELS:
            return self._compose(levels)
        node, span, terms = self.node, self.span, 1 << levels
        reach, count, series = self._reach(terms), node_count(terms), np.zeros(1)
        nodes = self.middle + self.radius * reach * _nodes(count)
        wanted = np.asarray(node.function(nodes.clip(span.floor, span.ceiling)), np.float64)
        if not np.isfinite(wanted).all():
            raise RangeError(
                f"{node.label!r} is not finite all over its input's range, which with a margin is "
                f"{self.middle:.3g} ± {self.radius:.3g}. Keep that input away from where it is "
                "undefined, for instance by clipping."
            )

        def solve(weights: Floats) -> Floats:
            nonlocal series
            series = _least_squares(wanted, weights, terms)
            return _values(series, count)

        seen = self.seen(reach * np.cos(np.linspace(0, np.pi, count + 1)))
        fitted, weights = solve_weighted(solve, wanted, seen)
        typical = float(np.sqrt(weights @ (fitted - wanted) ** 2))
        errors = np.abs(fitted - node.function(nodes))
        worst = BETWEEN_NODES * float(errors[np.isfinite(errors)].max())
        # The same polynomial, in the variable that is guarded.
        inner = np.polynomial.chebyshev.chebval(_nodes(terms) / reach, series)
        series = _moments(np.asarray(inner, np.float64)) * np.r_[1, np.full(terms - 1, 2)] / terms
        # What is zero but for rounding should cost no product.
        series[np.abs(series) < 1e-11 * np.abs(series).max()] = 0
        polynomial = Polynomial(node.operand, series, node.shape, node.label, reach)
        return Fit(polynomial, typical, worst, float(nodes[-1]), float(nodes[0]))

    def _compose(self, levels: int) -> Fit:
        assert self._kink
        node, reach, count = self.node, self._reach(32), 64 << levels
        like = Polynomial(node.operand, np.zeros(1), node.shape, node.label, reach)
        fitted, points = (
            composite(like, self._kink, _BERNSTEIN / (1 << levels)),
            reach * _nodes(count),
        )
        nodes = self.middle + self.radius * points
        errors = np.abs(fitted.function(points, reach) - node.function(nodes))
        weights = _weights(self.seen(reach * np.cos(np.linspace(0, np.pi, count + 1))), count)
        typical, worst = float(np.sqrt(weights @ errors**2)), BETWEEN_NODES * float(errors.max())
        return Fit(fitted, typical, worst, float(nodes[-1]), float(nodes[0]))


def node_count(terms: int) -> int:
    return max(_FEWEST_NODES, _NODES_PER_TERM << (terms - 1).bit_length())


def _weights(seen: Floats | None, count: int) -> Floats:
    even = np.full(count, 1 / count)
    if seen is None:
        return even
    return np.asarray((1 - _UNSEEN_SHARE) * seen / max(seen.sum(), 1) + _UNSEEN_SHARE * even)


def solve_weighted(
    solve: Callable[[Floats], Floats], wanted: Floats, seen: Floats | None
) -> tuple[Floats, Floats]:
    """The values of the last fit that `solve` makes, and the weights that it was given."""
    weights = _weights(seen, len(wanted))
    for _ in range(_ROUNDS if seen is None else 0):
        gaps = np.abs(solve(weights) - wanted)
        weights = weights * (gaps + gaps.max() / 64 + SMALLEST)
        weights /= weights.sum()
    return solve(weights), weights


def _nodes(count: int) -> Floats:
    return np.cos((np.arange(count) + 0.5) * np.pi / count)


def _moments(values: Floats) -> Floats:
    """For each k, the sum over the nodes of the values times T(k)."""
    return np.asarray(fft.dct(values, 2) / 2)


def _values(series: Floats, count: int) -> Floats:
    return np.asarray((fft.dct(series, 3, count) + series[0]) / 2)


def _least_squares(wanted: Floats, weights: Floats, terms: int) -> Floats:
    """The normal equations come from one transform, since 2 T(i) T(j) = T(i + j) + T(i - j)."""
    moments, degrees = _moments(weights), np.arange(terms)
    gram = (moments[np.add.outer(degrees, degrees)] + linalg.toeplitz(moments[:terms])) / 2
    return np.asarray(np.linalg.solve(gram, _moments(weights * wanted)[:terms]), np.float64)
