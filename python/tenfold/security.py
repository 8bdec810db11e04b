"""The levels of security that a user can ask for."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from .errors import RangeError

LEVELS = (128, 192, 256)


def security_level(value: Any, name: str = "security") -> int:
    if not (isinstance(value, Integral) and int(value) in LEVELS):
        raise RangeError(f"{name} is {value!r}. Give 128, 192 or 256.")
    return int(value)
