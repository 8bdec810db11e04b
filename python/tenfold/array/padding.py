"""`np.pad`, in the modes that need no arithmetic."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ShapeError, UnsupportedError
from . import contractions, shaping
from .operands import axis_index, numpy_rules
from .packing import reserve

if TYPE_CHECKING:
    from .array import EncryptedArray

# With the options of each.
_MODES = {
    "constant": {"constant_values"},
    "edge": set(),
    "reflect": {"reflect_type"},
    "symmetric": {"reflect_type"},
    "wrap": set(),
}


def _widths(pad_width: Any, ndim: int) -> list[tuple[int, int]]:
    if isinstance(pad_width, dict):
        by_axis = {axis_index(axis, ndim): _widths(own, 1)[0] for axis, own in pad_width.items()}
        return [by_axis.get(axis, (0, 0)) for axis in range(ndim)]
    with numpy_rules("use this pad_width"):
        widths = np.broadcast_to(pad_width, (ndim, 2))
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ShapeError(f"pad_width is {pad_width!r}. Give whole numbers of 0 or more.")
    return [(before, after) for before, after in widths.tolist()]


def pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> EncryptedArray:
    if not isinstance(mode, str) or mode not in _MODES:
        raise UnsupportedError(
            f"numpy.pad does not support mode={mode!r} on an encrypted array. Use one of "
            f"{', '.join(_MODES)}."
        )
    for name, value in options.items():
        if name not in _MODES[mode] or (name == "reflect_type" and value != "even"):
            raise UnsupportedError(
                f"numpy.pad does not support this {name}= with mode={mode!r} on an encrypted "
                "array. Leave it out."
            )
    widths = _widths(pad_width, array.ndim)
    with numpy_rules("pad"):
        sides = zip(array.shape, widths, strict=True)
        shape = array._packing.like(tuple(length + sum(pair) for length, pair in sides)).shape
    if not array.ndim:
        return shaping.reshape(array, (), "C")
    reserve(math.prod(shape))
    if mode != "constant":
        return shaping.rearrange(array, "pad", lambda places: np.pad(places, widths, mode))  # type: ignore[call-overload]
    padded = contractions.pad(array, widths)
    if "constant_values" not in options:
        return padded
    constants = array._scheme._plain(options["constant_values"], "constant_values")
    with numpy_rules("use these constant_values"):
        border = np.pad(np.zeros(array.shape, constants.dtype), widths, constant_values=constants)
    return padded + border
