"""What is known of a real array's values without seeing them, and the checks that make it true.

The core follows each array's range and error through arithmetic. Here they are narrowed by what
only the caller knows. A statement that the range does not prove is checked at decryption.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from .._native import Bounds
from .._util.conversion import as_floats
from ..errors import RangeError
from .operands import is_encrypted

if TYPE_CHECKING:
    from .array import EncryptedArray

Interval: TypeAlias = tuple[float, float]
Pick: TypeAlias = Callable[[Sequence[float]], float]
Cause: TypeAlias = Literal["STATED", "FUNCTION", "COMPARISON", "CONDITION", "ROOT"]

# Covers the rounding in a difference of two errors.
_ROUNDING = 1e-12


def checked_interval(interval: Any) -> Interval:
    ends = as_floats(interval, "the interval")
    if ends.shape != (2,) or not 0 < float(ends[1]) - float(ends[0]) < math.inf:
        raise RangeError(f"the interval is {interval!r}. Give (low, high), with low below high.")
    return float(ends[0]), float(ends[1])


def is_real(x: EncryptedArray) -> bool:
    """Whether it is neither exact nor traced, and so has bounds."""
    return hasattr(x._vector, "assume")


def bounds(x: EncryptedArray) -> Bounds:
    vector: Any = x._vector
    known: Bounds = vector.native.bounds
    return known


def assume(x: EncryptedArray, known: Bounds) -> EncryptedArray:
    vector: Any = x._vector
    return x._with(vector.assume(known))


def narrowed(x: EncryptedArray, low: float, high: float, error: float = math.inf) -> EncryptedArray:
    """`x`, whose values are known to be held within these ends, and within this error."""
    own = bounds(x)
    low, high = max(own.low, low), min(own.high, high)
    if not low <= high:
        return x
    return assume(x, Bounds(low, high, min(own.error, error), own.noise, own.drift))


def gathered(result: EncryptedArray, sources: Sequence[EncryptedArray]) -> EncryptedArray:
    """`result`, each of whose values is one of some source's.

    The core cannot tell that: it counts the zeros between values too, and adds up the sources.
    """
    if not (is_real(result) and result.size and math.isfinite(bounds(result).error)):
        return result
    parts, total = [bounds(source) for source in sources], bounds(result).error
    own = max(total - sum(part.error for part in parts), 0) + total * _ROUNDING
    low, high = min(part.low for part in parts), max(part.high for part in parts)
    error = max(part.error for part in parts) + own if len(parts) > 1 else total
    return narrowed(result, low - own, high + own, error)


def between(
    result: EncryptedArray, operands: Sequence[Any], lowest: Pick, highest: Pick
) -> EncryptedArray:
    """`result`, whose true values lie between one of the operands' low ends and one of their high
    ends. The operands may be plain."""
    if not (is_real(result) and result.size):
        return result
    lows, highs = zip(*map(true_range, operands), strict=True)
    # A condition or an operand may itself be outside its interval by as much as its error.
    slack = 4 * bounds(result).error
    return narrowed(result, lowest(lows) - slack, highest(highs) + slack)


def true_range(operand: Any) -> Interval:
    if is_encrypted(operand):
        held = bounds(operand)
        return held.low - held.error, held.high + held.error
    values = as_floats(operand, "the operand")
    return float(values.min()), float(values.max())


def checked(
    x: EncryptedArray,
    cause: Cause,
    allowed: Interval,
    gap: Interval | None = None,
    most: float = math.inf,
) -> tuple[EncryptedArray, float]:
    """`x`, which decryption refuses unless its values are in `allowed` and not in `gap`.

    A value at an end is held with an error, so that much slack is given, up to `most`. It is
    returned too.
    """
    if not x.size:
        return x, 0.0
    vector: Any = x._vector
    sure = vector.checked(cause, allowed, gap, x._packing, most)
    return x._with(sure), vector.native.slack(most)


def magnified(x: EncryptedArray, product: EncryptedArray) -> EncryptedArray:
    """`product`, which is `x` times plain factors, unless those leave it nothing but error."""
    if is_real(x):
        vectors: Any = x._vector, product._vector
        vectors[0].native.check_magnified(vectors[1].native)
    return product


def stating(x: EncryptedArray, interval: Interval) -> EncryptedArray:
    """`x`, with the interval that functions of it are to use."""
    vector: Any = x._vector
    stated = x._with(vector.stating(interval) if is_real(x) else vector)
    stated._interval = interval
    return stated


def followed(x: EncryptedArray) -> Interval | None:
    """The range that arithmetic proves, if it is wide enough beside the error to fit on."""
    if not is_real(x):
        return None
    held = bounds(x)
    return (held.low, held.high) if held.high - held.low > 16 * held.error > 0 else None
