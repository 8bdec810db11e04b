"""NumPy's reductions of a list of encrypted arrays.

NumPy looks for `__array_function__` on its arguments, and not on the items of a list. It converts
the list to an array instead. If each item says that it has no axes, that is an array of objects,
and NumPy reduces it with the items' own operators. That is right only along the list, so the call
that asks for the conversion is looked at first, and any other is refused.
"""

from __future__ import annotations

import inspect
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import UnsupportedError
from .operands import is_encrypted

_REDUCTIONS = {inspect.unwrap(own).__code__: own.__name__ for own in (np.sum, np.mean, np.prod)}
_OTHER_OPTIONS = ("dtype", "out", "keepdims", "initial", "where")


def as_item(x: object, caller: FrameType | None) -> NDArray[Any] | None:
    """`x` as an array with no axes, if `caller` is within NumPy's reduction of such a list."""
    while caller and caller.f_code not in _REDUCTIONS:
        is_numpy = caller.f_globals.get("__name__", "").startswith("numpy.")
        caller = caller.f_back if is_numpy else None
    if caller is None:
        return None
    name, given = _REDUCTIONS[caller.f_code], caller.f_locals
    items, axis = given.get("a"), given.get("axis")
    if not isinstance(items, list | tuple):
        return None
    defaults = inspect.signature(getattr(np, name)).parameters
    shapes = {item.shape if is_encrypted(item) else None for item in items}
    shape = shapes.pop() if len(shapes) == 1 else None
    # NumPy sees one axis, so it would take any other number for that one, or refuse it.
    is_along = isinstance(axis, int | np.integer | None) and (axis == 0 or shape == ())
    has_options = any(
        given[key] is not defaults[key].default for key in _OTHER_OPTIONS if key in given
    )
    if shape is None or not is_along or has_options:
        raise UnsupportedError(
            f"numpy.{name} of a list takes only encrypted arrays of one shape, with axis=0 and no "
            "other option. Join them with np.stack first, or add them with sum(arrays)."
        )
    item = np.empty((), object)
    item[()] = x
    return item
