"""Functions of encrypted arrays, as polynomials on a stated interval.

The interval is the `interval` argument, else the one given to the array's `within`, else the
array's own range, up to the context's bound each way. Decryption refuses an input outside it.
`tolerance=` and `depth=` are as for `Approximation`, whose error counts in the result's.

In a function that is being compiled they are optional, and the samples set the interval.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from numbers import Real
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from .._util.conversion import as_floats
from ..errors import FormatError, RangeError
from . import elementwise, ranges
from .approximation import Approximation, activation, refuse_exact, values_at
from .operands import is_bootstrapped, is_encrypted, is_traced
from .polynomials import with_depth
from .ranges import Interval, checked_interval

if TYPE_CHECKING:
    from .array import EncryptedArray

# At a kink the error falls only as 1 / degree, so the default asks for less.
_KINKED = 1e-2


def _sigmoid(t: Any) -> Any:
    return (1 + np.tanh(t / 2)) / 2


def _relu(t: Any) -> Any:
    return np.maximum(t, 0)


def _interval(x: Any, given: Any, widest: bool) -> Interval:
    """Unless it is to be the `widest`, the array's own range counts where none is stated."""
    refuse_exact(x)
    if given is not None:
        return checked_interval(given)
    if not is_encrypted(x):
        values = as_floats(x, "the operand")
        return (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    bound = float(getattr(x._scheme, "bound", 1))
    low, high = ranges.followed(x) or (-bound, bound)
    low, high = max(low, -bound), min(high, bound)
    return x._interval or ((-bound, bound) if widest or low >= high else (low, high))


def _shallowest(
    fit: Callable[[Interval], Approximation], interval: Callable[[bool], Interval]
) -> Approximation:
    """The fit on the narrower interval, unless that on the widest takes less depth."""
    fits, refusals = [], []
    for ends in dict.fromkeys([interval(False), interval(True)]):
        try:
            fits.append(fit(ends))
        except RangeError as refusal:
            refusals.append(refusal)
    if not fits:
        raise refusals[0]
    return min(fits, key=lambda approximation: approximation.depth)


def _with_room(fit: Approximation, x: EncryptedArray) -> Approximation:
    """`fit`, or one of its depth on a wider interval if an earlier function's error needs that.

    A root of `relu(x)` has inputs on the end of its interval that are held below zero.
    """
    held, (low, high) = ranges.bounds(x), fit.interval
    room = min(held.error, (high - low) / 32)
    below, above = min(max(low - held.low, 0), room), min(max(held.high - high, 0), room)
    if min(held.drift, max(below, above)) <= fit._reach or fit.depth < 2:
        return fit

    def continued(points: Any) -> Any:
        values = values_at(fit._function, points.clip(low, high))
        with contextlib.suppress(Exception):
            beyond = values_at(fit._function, points)
            values = np.where(np.isfinite(beyond), beyond, values)
        return values

    wider = Approximation(continued, (low - below, high + above), depth=fit.depth)
    # Just past the interval there may be a pole.
    return wider if wider.error <= 4 * (fit.error + fit._slope * fit._factor * room) else fit


def apply(
    function: Callable[[Any], Any], x: EncryptedArray, interval: Any = None, **options: Any
) -> EncryptedArray:
    """Any function of one number."""
    if not is_encrypted(x):
        raise FormatError(f"{type(x).__name__} is not encrypted. Give an EncryptedArray.")
    if is_traced(x):
        return activation(
            function, x, x._interval if interval is None else checked_interval(interval)
        )
    fit = _shallowest(
        lambda ends: Approximation(function, ends, **options),
        lambda widest: _interval(x, interval, widest),
    )
    result: EncryptedArray = _with_room(fit, x)(x)
    return result


def sigmoid(x: EncryptedArray, interval: Any = None, **options: Any) -> EncryptedArray:
    """`1 / (1 + e ** -x)`. The options are those of `apply`."""
    return apply(_sigmoid, x, interval, **options)


def tanh(x: EncryptedArray, interval: Any = None, **options: Any) -> EncryptedArray:
    """The hyperbolic tangent. The options are those of `apply`."""
    return apply(np.tanh, x, interval, **options)


def exp(x: EncryptedArray, interval: Any = None, **options: Any) -> EncryptedArray:
    """`e ** x`. It needs a stated interval."""
    return apply(np.exp, x, _stated(x, interval, "exp", lambda low, high: True), **options)


def log(x: EncryptedArray, interval: Any = None, **options: Any) -> EncryptedArray:
    """The natural logarithm. It needs a stated interval above zero."""
    return apply(np.log, x, _stated(x, interval, "log", lambda low, high: low > 0), **options)


def reciprocal(x: EncryptedArray, interval: Any = None, **options: Any) -> EncryptedArray:
    """`1 / x`. It needs a stated interval that leaves out zero."""
    return apply(np.reciprocal, x, _divisor_interval(x, interval), **options)


def _divisor_interval(x: EncryptedArray, interval: Any) -> Any:
    return _stated(x, interval, "division", lambda low, high: low > 0 or high < 0)


def quotient(dividend: Any, divisor: EncryptedArray) -> EncryptedArray:
    if not is_bootstrapped(divisor):
        return elementwise.multiply(reciprocal(divisor), dividend)
    # The reciprocal may be far beyond the bound, so it must not be left to be bootstrapped.
    inverse = _with_room(Approximation(np.reciprocal, _divisor_interval(divisor, None)), divisor)
    divisor, dividend = elementwise.aligned(divisor, dividend)
    divisor = with_depth(divisor, inverse.depth + 1, "this division")
    return elementwise.multiply(inverse(divisor), dividend)


def _subtracted(a: Any, b: Any, levels: int) -> Any:
    """`a - b`, able to take so many products. It may be beyond the bound, and they are not."""
    if is_bootstrapped(a):
        a, b = elementwise.aligned(a, b)
    elif is_bootstrapped(b):
        b, a = elementwise.aligned(b, a)
    a, b = (with_depth(x, levels, "this comparison") if is_bootstrapped(x) else x for x in (a, b))
    return a - b


def _excess(a: Any, b: Any, interval: Any, options: dict[str, Any]) -> Any:
    """`max(a - b, 0)`."""
    if is_traced(a) or is_traced(b):
        return relu(a - b, _difference(a, b, interval, True), **options)
    ramp = _shallowest(
        lambda ends: Approximation(_relu, ends, **{"relative": _KINKED, **options}),
        lambda widest: _difference(a, b, interval, widest),
    )
    return ramp._evaluate(_subtracted(a, b, ramp.depth), "COMPARISON")


def sqrt(x: EncryptedArray, interval: Any = None, **options: Any) -> EncryptedArray:
    """The square root. It needs a stated interval that is not below zero."""
    interval = _stated(x, interval, "sqrt", lambda low, high: low >= 0)
    return apply(
        np.sqrt,
        x,
        interval,
        **{"relative": 1e-3 if interval and interval[0] else _KINKED, **options},
    )


def relu(x: EncryptedArray, interval: Any = None, **options: Any) -> EncryptedArray:
    """`max(x, 0)`, which is least accurate near zero. The options are those of `apply`."""
    return apply(_relu, x, interval, **{"relative": _KINKED, **options})


def absolute(x: EncryptedArray, interval: Any = None, **options: Any) -> EncryptedArray:
    """`abs(x)`, which is least accurate near zero. The options are those of `apply`."""
    return apply(np.abs, x, interval, **{"relative": _KINKED, **options})


def maximum(a: Any, b: Any, interval: Any = None, **options: Any) -> EncryptedArray:
    """`interval` holds both operands. Either may be plain."""
    return ranges.between(_excess(a, b, interval, options) + b, [a, b], max, max)


def minimum(a: Any, b: Any, interval: Any = None, **options: Any) -> EncryptedArray:
    """The smaller of each pair. The arguments are those of `maximum`."""
    return ranges.between(-_excess(a, b, interval, options) + a, [a, b], min, min)


def greater(
    a: Any, b: Any, interval: Any = None, *, gap: float | None = None, tolerance: float = 0.01
) -> EncryptedArray:
    """Within `tolerance` of 1 where `a > b` and of 0 where `a < b`, if they differ by `gap`.

    The default gap is 1/32 of the largest difference, and decryption refuses operands that were
    closer, ties included. Giving `gap=` accepts them: the result passes smoothly through 1/2 there.
    """
    widest = _difference(a, b, interval, True)
    if gap is None and interval is None and any(is_traced(x) and not x._interval for x in (a, b)):
        raise RangeError(
            "a compiled comparison needs to know how close its operands come. Give gap=, or state "
            "their interval with x.within(low, high)."
        )
    given = [tolerance] if gap is None else [tolerance, gap]
    if not all(isinstance(value, Real) and value > 0 for value in given) or tolerance > 0.5:
        raise RangeError(
            "gap and tolerance must be positive, and tolerance at most 0.5. Change them."
        )

    def gap_on(ends: Interval) -> float:
        return max(-ends[0], ends[1]) / 32 if gap is None else gap

    def smooth_step(ends: Interval) -> Callable[[float], float]:
        # Half the tolerance goes to rounding the step off, and half to the polynomial.
        return NormalDist(0, gap_on(ends) / -NormalDist().inv_cdf(tolerance / 2)).cdf

    if is_traced(a) or is_traced(b):
        difference = a - b
        tracer = difference._scheme
        result: EncryptedArray = tracer.compare(smooth_step(widest), difference, gap is None)
        return result
    step = _shallowest(
        lambda ends: Approximation(smooth_step(ends), ends, tolerance=tolerance / 2),
        lambda widest: _difference(a, b, interval, widest),
    )
    step.error += tolerance / 2
    difference = _subtracted(a, b, step.depth)
    if gap is None:
        return step._evaluate(difference, "COMPARISON", gap_on(step.interval))
    smooth = step._evaluate(difference, "COMPARISON")
    vector: Any = smooth._vector
    return smooth._with(vector.as_smooth())


def _difference(a: Any, b: Any, interval: Any, widest: bool) -> Interval:
    if not (is_encrypted(a) or is_encrypted(b)):
        raise FormatError("neither operand is encrypted. Encrypt one, or use NumPy.")
    (a_low, a_high), (b_low, b_high) = (
        _interval(x, interval if is_encrypted(x) else None, widest) for x in (a, b)
    )
    return a_low - b_high, a_high - b_low


def _stated(
    x: Any, interval: Any, name: str, is_defined: Callable[[float, float], bool]
) -> Interval | None:
    """For functions that the context's bound is no interval for."""
    refuse_exact(x)
    stated = interval if interval is not None else getattr(x, "_interval", None)
    if stated is None and is_traced(x):
        return None
    if stated is None and is_encrypted(x) and (own := ranges.followed(x)):
        # A true zero is held on either side of zero.
        low = 0.0 if abs(own[0]) <= 2 * ranges.bounds(x).error else own[0]
        if max(-low, own[1]) < getattr(x._scheme, "bound", 0):
            stated = low, own[1]
    if stated is None or not is_defined(*(ends := checked_interval(stated))):
        raise RangeError(
            f"{name} needs an interval on which it is defined, and has {stated}. State the one "
            "that the values lie in, with x.within(low, high)."
        )
    return ends
