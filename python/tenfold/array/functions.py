"""Functions of encrypted arrays, as polynomials on a stated interval.

The interval is the `interval` argument, else the one given to the array's `within`, else the
context's bound each way. Outside it a polynomial soon has nothing to do with its function.
`tolerance=` and `depth=` are as for `Approximation`, whose error counts in the result's.

In a function that is being compiled they are optional, and the samples set the interval.
"""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import FormatError, RangeError
from . import elementwise
from .approximation import Approximation, activation, checked_interval, refuse_exact
from .operands import is_bootstrapped, is_encrypted, is_traced
from .polynomials import with_depth

if TYPE_CHECKING:
    from .array import EncryptedArray

# At a kink the error falls only as 1 / degree, so the default asks for less.
_KINKED = 1e-2


def _sigmoid(t: Any) -> Any:
    return (1 + np.tanh(t / 2)) / 2


def _relu(t: Any) -> Any:
    return np.maximum(t, 0)


def _interval(x: Any, given: Any) -> tuple[float, float]:
    refuse_exact(x)
    if given is not None:
        return checked_interval(given)
    if not is_encrypted(x):
        values = np.asarray(x, dtype=np.float64)
        return float(values.min()), float(values.max())
    bound = float(getattr(x.context, "bound", 1))
    return x._interval or (-bound, bound)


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
    result: EncryptedArray = Approximation(function, _interval(x, interval), **options)(x)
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
    inverse = Approximation(np.reciprocal, _divisor_interval(divisor, None))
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
    interval = _difference(a, b, interval)
    if is_traced(a) or is_traced(b):
        return relu(a - b, interval, **options)
    ramp = Approximation(_relu, interval, **{"relative": _KINKED, **options})
    return ramp(_subtracted(a, b, ramp.depth))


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
    result: EncryptedArray = _excess(a, b, interval, options) + b
    return result


def minimum(a: Any, b: Any, interval: Any = None, **options: Any) -> EncryptedArray:
    """The smaller of each pair. The arguments are those of `maximum`."""
    result: EncryptedArray = -_excess(a, b, interval, options) + a
    return result


def greater(
    a: Any, b: Any, interval: Any = None, *, gap: float | None = None, tolerance: float = 0.01
) -> EncryptedArray:
    """Within `tolerance` of 1 where `a > b` and of 0 where `a < b`, if they differ by `gap`.

    Closer than that it passes smoothly through 1/2, and `error` does not apply. The default gap is
    1/32 of the largest difference.
    """
    low, high = _difference(a, b, interval)
    if gap is None and interval is None and any(is_traced(x) and not x._interval for x in (a, b)):
        raise RangeError(
            "a compiled comparison needs to know how close its operands come. Give gap=, or state "
            "their interval with x.within(low, high)."
        )
    gap = max(-low, high) / 32 if gap is None else gap
    if (
        not all(isinstance(value, Real) and value > 0 for value in (gap, tolerance))
        or tolerance > 0.5
    ):
        raise RangeError(
            "gap and tolerance must be positive, and tolerance at most 0.5. Change them."
        )
    # Half the tolerance goes to rounding the step off, and half to the polynomial.
    width = gap / -NormalDist().inv_cdf(tolerance / 2)
    if is_traced(a) or is_traced(b):
        return activation(NormalDist(0, width).cdf, a - b)
    step = Approximation(NormalDist(0, width).cdf, (low, high), tolerance=tolerance / 2)
    step.error += tolerance / 2
    result: EncryptedArray = step(_subtracted(a, b, step.depth))
    return result


def _difference(a: Any, b: Any, interval: Any) -> tuple[float, float]:
    if not (is_encrypted(a) or is_encrypted(b)):
        raise FormatError("neither operand is encrypted. Encrypt one, or use NumPy.")
    (a_low, a_high), (b_low, b_high) = (
        _interval(x, interval if is_encrypted(x) else None) for x in (a, b)
    )
    return a_low - b_high, a_high - b_low


def _stated(
    x: Any, interval: Any, name: str, is_defined: Callable[[float, float], bool]
) -> tuple[float, float] | None:
    """For functions that the context's bound is no interval for."""
    refuse_exact(x)
    stated = interval if interval is not None else getattr(x, "_interval", None)
    if stated is None and is_traced(x):
        return None
    if stated is None or not is_defined(*(ends := checked_interval(stated))):
        raise RangeError(
            f"{name} needs an interval on which it is defined, and has {stated}. State the one "
            "that the values lie in, with x.within(low, high)."
        )
    return ends
