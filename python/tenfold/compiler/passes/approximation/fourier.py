"""Fourier series for one activation, which a bootstrap computes in place of a polynomial."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from scipy import fft, linalg

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Polynomial
from tenfold.compiler.ir.series import Fourier

from .. import sawtooth
from ..schedule import LATER_GUARDS
from .fitting import BETWEEN_NODES, Fit, Fitter, node_count, solve_weighted

# The series must go round the circle, so a gap is left in which its two ends can join. The error of
# that join falls as exp(-gap * degree). These products are tried, up to the widest half of a gap.
_GAPS, _WIDEST_GAP = (3.5, 6.0, 10.0, 16.0), 2.0
# In the gap a light weight holds the series near a straight line. It may stray by about this share
# of the function's range, which bounds the coefficients and with them the noise.
_STRAY, _LIGHTEST = 0.5, 1e-13


class FourierFitter(Fitter):
    """The errors are infinite where a guard's soft edge would reach a pole, or leave the domain."""

    @classmethod
    def like(cls, other: Fitter) -> FourierFitter:
        return cls(other.node, other.span, other.values, other.guard_weight)

    @property
    def most_levels(self) -> int:
        return self.SERIES_LEVELS

    def _solve(self, levels: int) -> Fit:
        degree, best = (1 << levels) - 1, None
        for gap in sorted({min(product / degree, _WIDEST_GAP) for product in _GAPS}):
            fit = self._with_gap(degree, math.pi - gap)
            if best and not self._judged(fit) < self._judged(best):
                break
            best = fit
        assert best
        return best

    def _judged(self, fit: Fit) -> float:
        return fit.worst if self.values is None else fit.typical

    def _with_gap(self, degree: int, end: float) -> Fit:
        node, span, count = self.node, self.span, node_count(2 * degree)
        start = sawtooth.guard(end, LATER_GUARDS * self.guard_weight).start
        reach = end / start
        low, high = (self.middle + sign * self.radius * reach for sign in (-1, 1))
        like = Polynomial(node.operand, np.zeros(1), node.shape, node.label, reach)
        angles = (np.arange(count) + 0.5) * (2 * math.pi / count) - math.pi
        inside = np.abs(angles) <= end
        wanted = np.asarray(node.function(self.middle + self.radius * angles[inside] / start))
        if low < span.floor or high > span.ceiling or not np.isfinite(wanted).all():
            return Fit(like, math.inf, math.inf, low, high)
        whole = np.interp(angles, angles[inside], wanted, period=2 * math.pi)
        edges = np.r_[angles[inside], angles[inside][-1] + 2 * math.pi / count] - math.pi / count
        ridge, harmonics = _LIGHTEST, np.zeros(1, np.complex128)

        def fitted(weights: Floats) -> Floats:
            nonlocal harmonics
            everywhere = np.full(count, ridge / (count - len(wanted)))
            everywhere[inside] = weights
            harmonics = _least_squares(whole, everywhere, degree)
            return _values(harmonics, count)[inside]

        for _ in range(2):
            values, weights = solve_weighted(fitted, wanted, self.seen(edges / start))
            typical = float(np.sqrt(weights @ (values - wanted) ** 2))
            ridge = max((typical / (_STRAY * np.ptp(wanted) or 1)) ** 2, _LIGHTEST)
        worst = BETWEEN_NODES * float(np.abs(values - wanted).max())
        return Fit(Fourier.of(like, harmonics, start), typical, worst, low, high)


def _phases(count: int, size: int) -> NDArray[np.complex128]:
    """exp(i k t) at the first angle of the grid."""
    return np.exp(1j * np.arange(count) * math.pi * (1 / size - 1))


def _least_squares(wanted: Floats, weights: Floats, degree: int) -> NDArray[np.complex128]:
    """The normal equations are a Toeplitz matrix of the weights' transform."""
    moments, sums = (
        fft.rfft(own)[:count] / _phases(count, len(own))
        for own, count in ((weights, 2 * degree + 1), (weights * wanted, degree + 1))
    )
    both = np.linalg.solve(linalg.toeplitz(moments), np.r_[sums[:0:-1].conj(), sums])
    # Rounding breaks the symmetry of the two halves, and their sum is what was fitted.
    return np.asarray(np.r_[both[degree].real, both[degree + 1 :] + both[degree - 1 :: -1].conj()])


def _values(harmonics: NDArray[np.complex128], count: int) -> Floats:
    return np.asarray(fft.ifft(harmonics * _phases(len(harmonics), count), count).real * count)
