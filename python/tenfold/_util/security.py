"""The levels of security that a user can ask for, and the warning that a key falls short."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from ..errors import RangeError

LEVELS = (128, 192, 256)


class SecurityWarning(UserWarning):
    """A stored key still works, but protects less than a new one would. Replace it."""

    __module__ = "tenfold"


def security_level(value: Any, name: str = "security") -> int:
    if not (isinstance(value, Integral) and int(value) in LEVELS):
        raise RangeError(f"{name} is {value!r}. Give 128, 192 or 256.")
    return int(value)
