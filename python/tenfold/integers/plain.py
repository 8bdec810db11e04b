"""Users' integers and names of types, as the extension takes them."""

from __future__ import annotations

import re
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._util.conversion import as_array
from ..errors import FormatError, RangeError, ShapeError, UnsupportedError

Objects: TypeAlias = NDArray[Any]

# Each element is an object of its own, and takes milliseconds for the least operation.
MAX_ELEMENTS = 1 << 20


class Dtype(NamedTuple):
    """Names a form of integer. With no moduli, a "crt" is the widest possible."""

    name: str
    bits: int = 0
    moduli: tuple[int, ...] = ()


def check_size(size: int) -> None:
    if not 1 <= size <= MAX_ELEMENTS:
        raise ShapeError(f"an array of integers cannot have {size} elements. Give 1 to 2**20.")


def whole(value: object, what: str, bits: int = 32) -> int:
    """A count or a position."""
    if not isinstance(value, Integral) or not 0 <= int(value) < 1 << bits:
        raise RangeError(f"{what} must be a plain whole number, not negative and below 2**{bits}.")
    return int(value)


def pack(value: object) -> bytes:
    if not isinstance(value, Integral | np.bool_):
        raise FormatError(
            f"got {type(value).__name__} where an integer was needed. Scale and round it first."
        )
    number = int(value)
    return number.to_bytes(number.bit_length() // 8 + 1, "little", signed=True)


def unpack(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


def arrange(items: list[Any], shape: tuple[int, ...]) -> Objects:
    return np.fromiter(items, object, len(items)).reshape(shape)


def pack_all(values: Any) -> Objects:
    array = as_array(values, "the value")
    check_size(array.size)
    # NumPy makes floats of a list whose integers fit no one type.
    exact = np.array(values, dtype=object) if isinstance(values, list | tuple) else array
    return arrange([pack(value) for value in exact.flat], array.shape)


def parse_dtype(dtype: Any) -> Dtype:
    name = dtype
    if isinstance(dtype, np.dtype | type) and dtype is not int:
        with suppress(TypeError):
            name = np.dtype(dtype).name
    if isinstance(name, str):
        if name in ("bool", "message", "crt"):
            return Dtype(name)
        if fixed := re.fullmatch(r"(u?int)([0-9]{1,9})", name):
            return Dtype(fixed[1], int(fixed[2]))
        if re.fullmatch(r"crt\( *[0-9]{1,9}( *, *[0-9]{1,9})* *\)", name):
            return Dtype("crt", moduli=tuple(sorted(map(int, re.findall("[0-9]+", name)))))
    raise UnsupportedError(
        f'{dtype!r} is no type of encrypted integer. Use a fixed width such as "uint8" or "int64", '
        '"bool", "message", "crt" or "crt(7,8,9)"; for integers that grow, encrypt with bits=.'
    )
