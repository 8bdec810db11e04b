"""Users' numbers as integers in units of a last decimal, and back, with no rounding.

A float stands for the decimal that Python prints for it, so 0.1 is one tenth.
"""

from __future__ import annotations

import math
from decimal import Decimal
from fractions import Fraction
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._util.conversion import as_array
from ..errors import FormatError, RangeError

# int64; float64 below 2**53; or objects that are ints and Fractions. Negating any of them is exact.
Numbers: TypeAlias = NDArray[Any]
# int64, or objects that are ints.
Units: TypeAlias = NDArray[Any]
# A row of little-endian words for each integer, in two's complement.
Words: TypeAlias = NDArray[np.uint64]

_INT64_MAX = 2**63 - 1
# Floats hold every integer up to the first, and every power of ten up to the second.
_FLOAT_INTEGERS = 2**53
_FLOAT_DECIMALS = 22
# Below this many units, a float's product with a power of ten rounds to the right one.
_FLOAT_UNITS = 2**50
# Beyond any context's range. It keeps a Decimal such as 1e999999999 from being written out.
_MAX_EXPONENT = 10_000
# Likewise. Every value is padded to the widest one's words.
_MAX_WORDS = 128


def _magnitude(values: NDArray[Any]) -> Any:
    """The largest, as a Python number, since that of an int64 may not be one."""
    return max(values.max(initial=0).item(), -values.min(initial=0).item())


def _objects(items: list[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    return np.array(items, dtype=object).reshape(shape)


def _unusable(what: str) -> RangeError:
    return RangeError(
        f"{what} holds NaN, infinity or a number too large to be exact. Give finite numbers, and "
        "those of 2**53 or more as integers."
    )


def rational(item: Any, what: str) -> int | Fraction:
    if isinstance(item, int | Integral | np.bool_):
        return int(item)
    if isinstance(item, Fraction):
        return item
    if isinstance(item, Decimal):
        if not item.is_finite() or abs(item.adjusted()) > _MAX_EXPONENT:
            raise _unusable(what)
        return Fraction(item)
    if not isinstance(item, float | np.floating):
        raise FormatError(f"{what} holds a {type(item).__name__}. Give real numbers.")
    if not abs(float(item)) < _FLOAT_INTEGERS:
        raise _unusable(what)
    return int(item) if item == int(item) else Fraction(str(item))


def as_numbers(values: Any, what: str) -> Numbers:
    array = as_array(values, what)
    kind = array.dtype.kind
    if kind in "biu":
        fits = array.itemsize < 8 or _magnitude(array) <= _INT64_MAX
        return array.astype(np.int64 if fits else object, copy=False)
    if kind not in "fO":
        raise FormatError(f"{what} holds {array.dtype} values that are not numbers. Convert them.")
    if kind == "f" and array.dtype == np.float64:
        if _magnitude(array) < _FLOAT_INTEGERS:
            return array
        # NumPy rounds a list such as [2**63, -1] to floats, so the list is read again.
        array = np.array(values, dtype=object) if isinstance(values, list | tuple) else array
    return _objects([rational(item, what) for item in array.flat], array.shape)


def to_units(values: Numbers, decimals: int) -> Units | None:
    """The flat values times `10**decimals`, if those are all whole."""
    flat, scale = values.ravel(), 10**decimals
    if flat.dtype == np.int64 and max(_magnitude(flat), 1) * scale <= _INT64_MAX:
        return flat * scale if decimals else flat
    floats = flat.dtype == np.float64 and decimals <= _FLOAT_DECIMALS
    if floats and _magnitude(flat) * scale < _FLOAT_UNITS:
        nearest = np.rint(flat * float(scale))
        return nearest.astype(np.int64) if (nearest / float(scale) == flat).all() else None
    scaled = [rational(item, "the array") * scale for item in flat.tolist()]
    whole = all(item.denominator == 1 for item in scaled)
    return _objects([item.numerator for item in scaled], flat.shape) if whole else None


def least_decimals(values: Numbers, most: int) -> tuple[Units, int] | None:
    """The units at the fewest decimals that hold the values, and that number."""
    decimals = 0 if values.dtype == np.int64 else most
    if (units := to_units(values, decimals)) is None:
        return None
    while decimals and not (units % 10).any():
        units, decimals = units // 10, decimals - 1
    return units, decimals


def to_words(units: Units) -> Words:
    if units.dtype == np.int64:
        return np.require(units, requirements=["C", "A"]).view(np.uint64).reshape(-1, 1)
    items = units.tolist()
    width = max((item.bit_length() for item in items), default=0) // 64 + 1
    if width > _MAX_WORDS:
        raise RangeError("a value is beyond any context's bound. Give smaller numbers.")
    data = b"".join(item.to_bytes(8 * width, "little", signed=True) for item in items)
    return np.frombuffer(data, "<u8").astype(np.uint64).reshape(-1, width)


def from_words(words: Words) -> Units:
    units: Units = words[:, -1].view(np.int64)
    for lower in words.T[-2::-1]:
        units = units.astype(object) << 64 | lower.astype(object)
    return units


def to_floats(units: Units, decimals: int) -> NDArray[np.float64]:
    """The nearest float to each."""
    small = units.dtype == np.int64 and _magnitude(units) <= _FLOAT_INTEGERS
    if small and decimals <= _FLOAT_DECIMALS:
        return np.asarray(units / float(10**decimals), dtype=np.float64)
    try:
        return np.asarray(units.astype(object) / 10**decimals, dtype=np.float64)
    except OverflowError:
        raise RangeError("a result is too large for a float. Decrypt with exact=True.") from None


def to_decimal(units: int, decimals: int) -> Decimal:
    """Built from its digits, since arithmetic on Decimals rounds."""
    sign, digits, _ = Decimal(units).as_tuple()
    return Decimal((sign, digits, -decimals))


def bound_in_units(bound: Any, decimals: int) -> int:
    try:
        # A bound is no data, so a float such as 1e30 will do.
        large = isinstance(bound, float) and abs(bound) >= _FLOAT_INTEGERS
        units: int = math.floor(rational(Decimal(bound) if large else bound, "") * 10**decimals)
    except (FormatError, RangeError):
        units = 0
    if units < 1:
        raise RangeError(f"the bound is unusable. Give a number of {10.0**-decimals:g} or more.")
    return units
