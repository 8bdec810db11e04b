"""Any function on an interval, as a Chebyshev series."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.polynomial import chebyshev

from .._native import Bounds, SeriesNode
from .._util.conversion import Floats, as_floats
from ..errors import RangeError, UnsupportedError
from . import ranges
from .operands import is_encrypted, is_traced
from .polynomials import Basis, with_depth
from .ranges import Cause, checked_interval

if TYPE_CHECKING:
    from .array import EncryptedArray

# Degree 1023 multiplies the noise of its lowest products by a million.
MAX_LEVELS = 10
# The function is sampled at this many Chebyshev extrema, 64 for each of the highest degree's.
_SAMPLES = 1 << 16
# Between two samples, an error can exceed those at the samples by a little.
_SAMPLING_MARGIN = 1.02
# An input's error may take it outside the interval, where a series' own error grows as its first
# missing term does. It is let through until that error is this part of the function's spread,
# though that growth is kept between these two factors.
_STRAY = 0.05
_GROWTH = (2.0, 1000.0)
# Nor is it let through further than this part of half the interval.
_FARTHEST = 1 / 8
# Of a narrow strip beside the interval.
_STRIP = np.linspace(0, 1, 17)


def _transform(values: Floats) -> Floats:
    """Between Chebyshev coefficients and values at the extrema: a cosine transform, unscaled."""
    return np.fft.rfft(np.concatenate([values, values[-2:0:-1]])).real


def _at_extrema(coefficients: Floats) -> Floats:
    halved = np.zeros(_SAMPLES + 1)
    halved[: len(coefficients)] = coefficients / 2
    halved[0] = coefficients[0]
    return _transform(halved)


def values_at(function: Callable[[Any], Any], points: Floats) -> Floats:
    """NaN where it is not defined."""
    with np.errstate(all="ignore"):
        try:
            values = function(points.copy())
        except (TypeError, ValueError):
            values = None
        if np.shape(values) != points.shape:
            # It takes one number at a time, as those of `math` do.
            try:
                values = [function(point) for point in points.tolist()]
            except (ValueError, ArithmeticError):
                values = np.full(points.shape, np.nan)
    return as_floats(values, "the function's result")


def _sample(function: Callable[[Any], Any], points: Floats) -> Floats:
    sampled = values_at(function, points)
    if sampled.shape != points.shape or not np.isfinite(sampled).all():
        raise RangeError("the function is not one finite number all over the interval. Narrow it.")
    return sampled


class Approximation:
    """A polynomial that stands for `function` on `interval`; call it on an array.

    It has the least `depth` at which its `error` is within `tolerance`, which by default is
    `relative` times the function's largest magnitude. Given `depth=` instead, it is the best of
    that depth.
    """

    def __init__(
        self,
        function: Callable[[Any], Any],
        interval: Any,
        *,
        tolerance: float | None = None,
        depth: int | None = None,
        relative: float = 1e-3,
    ) -> None:
        self._function = function
        low, high = self.interval = checked_interval(interval)
        self._factor, self._offset = 2 / (high - low), (low + high) / (low - high)
        extrema = np.cos(np.linspace(0, np.pi, _SAMPLES + 1))
        values = _sample(function, ((extrema - self._offset) / self._factor).clip(low, high))
        series = _transform(values) / _SAMPLES
        series[0] /= 2
        # What symmetry makes zero should cost no product.
        series[np.abs(series) < 1e-14 * np.abs(series).max()] = 0
        if tolerance is not None and not (isinstance(tolerance, Real) and tolerance > 0):
            raise RangeError(f"tolerance is {tolerance!r}. Give a positive number.")
        if tolerance is None and depth is None:
            tolerance = relative * np.abs(values).max()
        # Mapping the interval to [-1, 1] takes a level, unless the factor is a whole number.
        mapping = int(self._factor % 1 != 0)
        if depth is not None and not (isinstance(depth, int) and depth > mapping):
            raise RangeError(f"depth is {depth!r}. Give a whole number above {mapping}.")
        most = MAX_LEVELS if depth is None else min(depth - mapping, MAX_LEVELS)
        for levels in range(most if tolerance is None else 1, most + 1):
            self.coefficients = series[: 1 << levels].copy()
            fitted = _at_extrema(self.coefficients)
            missed = np.abs(fitted - values)
            self.error = float(missed.max() * _SAMPLING_MARGIN)
            self.depth = levels + mapping
            if tolerance is None or self.error <= tolerance:
                break
        else:
            raise RangeError(
                f"at depth {self.depth} the error on {self.interval} is still {self.error:.2g}, "
                f"above the tolerance of {tolerance:.2g}. Narrow the interval, or allow more."
            )
        # The error peaks sharply at a kink, which may lie between two samples.
        self.error = max(self.error, float(missed.max() + np.abs(np.diff(missed)).max() / 2))
        between = np.abs(np.diff(fitted, 2)).max()
        self._range = float(fitted.min() - between), float(fitted.max() + between)
        self._derivative = chebyshev.chebder(self.coefficients).astype(np.float64)
        self._slope = float(np.abs(_at_extrema(self._derivative)).max() * _SAMPLING_MARGIN)
        growth = np.clip(_STRAY * np.ptp(values) / (self.error or math.inf), *_GROWTH)
        # How far outside its interval an input is let through, if its own error is that large.
        reach = math.cosh(math.acosh(growth) / len(self.coefficients)) - 1
        self._reach = min(reach, _FARTHEST) / self._factor

    def __call__(self, x: Any) -> Any:
        """On plain numbers it gives what encryption will, less the noise, and checks nothing."""
        if not is_encrypted(x):
            points = as_floats(x, "the input") * self._factor + self._offset
            return chebyshev.chebval(points, self.coefficients)
        if is_traced(x):
            return activation(self._function, x, self.interval)
        return self._evaluate(x, "FUNCTION")

    def _evaluate(self, x: EncryptedArray, cause: Cause | None, gap: float = 0) -> EncryptedArray:
        """Decryption refuses an input outside the interval, or nearer than `gap` to zero.

        With no `cause`, the caller has seen to that.
        """
        refuse_exact(x)
        x = with_depth(x, self.depth, f"this function, within {self.error:.2g},")
        most = min(self._reach, gap / 16) if gap else self._reach
        around = (-gap, gap) if gap else None
        x, slack = ranges.checked(x, cause, self.interval, around, most) if cause else (x, 0.0)
        unit = x * self._factor + self._offset if self._offset else x * self._factor
        given = ranges.bounds(unit)
        extent = max(-given.low, given.high, 1.0) if x.size else 1.0
        # The input's own error passes through the polynomial's slope, not through every term's.
        basis = _Chebyshev(ranges.assume(unit, Bounds(-extent, extent, 0, 0, 0)), extent)
        result = basis.evaluate(self.coefficients.tolist())
        own, (slope, low, high) = ranges.bounds(result), self._out_to(extent)
        # The input as it is held may be this far past each end, and the true one its error further.
        held = ranges.bounds(x)
        past = self.interval[0] - held.low, held.high - self.interval[1]
        stray = self._factor * max(*past, slack if gap else 0) if x.size else 0
        error = self.error + own.error + (slope and slope * max(given.error, stray))
        error += self._change_beyond(*(max(side + held.error, 0) for side in past))
        # An error as large as the gap may have turned the comparison round.
        error += 0 < gap <= slack + held.error
        noise, drift = own.noise + slope * given.noise, own.drift + slope * given.drift + self.error
        return ranges.assume(result, Bounds(low - own.error, high + own.error, error, noise, drift))

    def _out_to(self, extent: float) -> tuple[float, float, float]:
        """The polynomial's steepest slope and its range, on `[-extent, extent]` once mapped."""
        with np.errstate(all="ignore"):
            strips = np.outer([-1, 1], 1 + (extent - 1) * _STRIP)
            slope = np.abs(chebyshev.chebval(strips, self._derivative)).max() * _SAMPLING_MARGIN
            values = chebyshev.chebval(strips, self.coefficients)
        if not np.isfinite(slope + values.sum()):
            return math.inf, -math.inf, math.inf
        low, high = self._range
        return max(self._slope, slope), min(low, values.min()), max(high, values.max())

    def _change_beyond(self, below: float, above: float) -> float:
        """How far the function moves from its values at the ends, up to so far outside them."""
        if not math.isfinite(below + above):
            return math.inf
        changes = [0.0]
        for end, side in zip(self.interval, (-below, above), strict=True):
            # It need not be defined there, and may say so in any way.
            with contextlib.suppress(Exception):
                values = values_at(self._function, end + side * _STRIP)
                changes.append(np.abs(values[np.isfinite(values)] - values[0]).max())
        return float(max(changes))

    def __repr__(self) -> str:
        return f"<Approximation on {self.interval}: depth {self.depth}, error {self.error:.2g}>"


def refuse_exact(x: Any) -> None:
    if is_encrypted(x) and not (is_traced(x) or ranges.is_real(x)):
        raise UnsupportedError(
            "comparisons, functions and encrypted divisors are approximated, which an exact array "
            "cannot be. Use a Context, or a polynomial, or decrypt first."
        )


def activation(
    function: Callable[[Any], Any], x: EncryptedArray, interval: Any = None
) -> EncryptedArray:
    """For a traced array: the compiler fits the function itself, to the range of the samples."""
    tracer: Any = x._scheme
    result: EncryptedArray = tracer.activate(function, x, interval)
    return result


class _Chebyshev(Basis):
    """Each element's range is known, and is far narrower than that of its terms."""

    def __init__(self, x: EncryptedArray, extent: float) -> None:
        """`x` is within `extent`, which its error may have taken a little above 1."""
        super().__init__(x, chebyshev=True)
        self._angle = math.acosh(extent)

    def evaluate(self, coefficients: list[float]) -> EncryptedArray:
        return self._polynomial(coefficients)

    def _sum(
        self,
        node: SeriesNode,
        products: list[EncryptedArray],
        terms: list[tuple[EncryptedArray, float]],
    ) -> EncryptedArray:
        result = super()._sum(node, products, terms)
        if node.element is None:
            return result
        with np.errstate(over="ignore"):
            largest = float(np.cosh(node.element * self._angle)) + ranges.bounds(result).error
        return ranges.narrowed(result, -largest, largest)
