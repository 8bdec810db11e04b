"""Any function on an interval, as a Chebyshev series."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.polynomial import chebyshev

from ..conversion import Floats, as_floats
from ..errors import RangeError, UnsupportedError
from ..series import divide_chebyshev
from .operands import is_encrypted, is_traced
from .polynomials import Powers, with_depth

if TYPE_CHECKING:
    from .array import EncryptedArray

# Degree 1023 multiplies the noise of its lowest products by a million.
MAX_LEVELS = 10
# The function is sampled at this many Chebyshev extrema, 64 for each of the highest degree's.
_SAMPLES = 1 << 16
# Between two samples, an error can exceed those at the samples by a little.
_SAMPLING_MARGIN = 1.02


def checked_interval(interval: Any) -> tuple[float, float]:
    ends = as_floats(interval, "the interval")
    if ends.shape != (2,) or not (np.isfinite(ends).all() and ends[0] < ends[1]):
        raise RangeError(f"the interval is {interval!r}. Give (low, high), with low below high.")
    return float(ends[0]), float(ends[1])


def _transform(values: Floats) -> Floats:
    """Between Chebyshev coefficients and values at the extrema: a cosine transform, unscaled."""
    return np.fft.rfft(np.concatenate([values, values[-2:0:-1]])).real


def _at_extrema(coefficients: Floats) -> Floats:
    halved = np.zeros(_SAMPLES + 1)
    halved[: len(coefficients)] = coefficients / 2
    halved[0] = coefficients[0]
    return _transform(halved)


def _sample(function: Callable[[Any], Any], points: Floats) -> Floats:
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
    sampled = as_floats(values, "the function's result")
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
            self.error = float(np.abs(fitted - values).max() * _SAMPLING_MARGIN)
            self.depth = levels + mapping
            if tolerance is None or self.error <= tolerance:
                break
        else:
            raise RangeError(
                f"at depth {self.depth} the error on {self.interval} is still {self.error:.2g}, "
                f"above the tolerance of {tolerance:.2g}. Narrow the interval, or allow more."
            )
        self._largest = float(np.abs(fitted).max() * _SAMPLING_MARGIN)
        slopes = _at_extrema(chebyshev.chebder(self.coefficients).astype(np.float64))
        self._slope = float(np.abs(slopes).max() * _SAMPLING_MARGIN)

    def __call__(self, x: Any) -> Any:
        """On plain numbers it gives what encryption will, less the noise."""
        if not is_encrypted(x):
            points = as_floats(x, "the input") * self._factor + self._offset
            return chebyshev.chebval(points, self.coefficients)
        if is_traced(x):
            return activation(self._function, x, self.interval)
        refuse_exact(x)
        x = with_depth(x, self.depth, f"this function, within {self.error:.2g},")
        unit = x * self._factor + self._offset if self._offset else x * self._factor
        # The input's own error passes through the polynomial's slope, not through every term's.
        _, noise, drift = _estimate(unit)
        result = _Chebyshev(_assume(unit, 1.0, 0.0, 0.0)).evaluate(self.coefficients.tolist())
        _, own_noise, own_drift = _estimate(result)
        drift = own_drift + self._slope * drift + self.error
        return _assume(result, self._largest, own_noise + self._slope * noise, drift)

    def __repr__(self) -> str:
        return f"<Approximation on {self.interval}: depth {self.depth}, error {self.error:.2g}>"


def refuse_exact(x: Any) -> None:
    if is_encrypted(x) and not (is_traced(x) or hasattr(x._vector, "assume")):
        raise UnsupportedError(
            "comparisons, functions and encrypted divisors are approximated, which an exact array "
            "cannot be. Use a Context, or a polynomial, or decrypt first."
        )


def activation(
    function: Callable[[Any], Any], x: EncryptedArray, interval: Any = None
) -> EncryptedArray:
    """For a traced array: the compiler fits the function itself, to the range of the samples."""
    context: Any = x.context
    result: EncryptedArray = context.activate(function, x, interval)
    return result


def _estimate(x: EncryptedArray) -> tuple[float, float, float]:
    vector: Any = x._vector
    estimate: tuple[float, float, float] = vector.native.estimate
    return estimate


def _assume(x: EncryptedArray, magnitude: float, noise: float, drift: float) -> EncryptedArray:
    vector: Any = x._vector
    return x._with(vector.assume(magnitude, noise, drift))


class _Chebyshev(Powers):
    """`T(a + b) = 2 T(a) T(b) - T(a - b)`. All stay within [-1, 1], so nothing cancels."""

    divide = staticmethod(divide_chebyshev)

    def product(self, high: int, low: int) -> EncryptedArray:
        product = self[high] * self[low]
        result = product + product - (self[high - low] if high > low else 1)
        return _assume(result, 1.0, *_estimate(result)[1:])
