"""Process-wide settings."""

from __future__ import annotations

from numbers import Integral

from .. import _native
from ..errors import RangeError


def backend() -> str:
    """The kernels in use: "avx512", "avx2", "neon" or "portable". `TENFOLD_SIMD` forces one."""
    return _native.backend()


def get_num_threads() -> int:
    """The number last set, else `TENFOLD_THREADS`, else one for each core."""
    return _native.num_threads()


def set_num_threads(count: int) -> None:
    """Sets how many threads each later call uses."""
    given: object = count
    if not isinstance(given, Integral) or int(given).bit_length() > 32:
        raise RangeError(f"cannot use {count!r} threads. Give a small whole number.")
    _native.set_num_threads(count)
