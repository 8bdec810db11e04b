"""Irregular linear maps on flat vectors, as sparse matrices given by arrays of positions."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from .packing import ABSENT, Places, reserve
from .vector import Plain, Vector

# Larger maps are done in pieces, which bounds their memory.
_ENTRIES_AT_ONCE = 1 << 23


class View(NamedTuple):
    """The array whose elements are at these places of a vector."""

    vector: Vector
    places: Places
    # How many elements the vector holds, whether or not they are all in view.
    held: int

    def at(self, places: Places) -> View:
        return self._replace(places=places)


def apply(source: View, rows: Places, weights: Plain | None, size: int) -> Vector:
    """Adds each element, times its weight, to its row. The three broadcast together."""
    arrays = np.broadcast_arrays(rows, source.places, *([] if weights is None else [weights]))

    def piece(start: int) -> Vector:
        reserve(min(arrays[0].size, _ENTRIES_AT_ONCE))
        whole = arrays[0].size <= _ENTRIES_AT_ONCE
        flat = [a.ravel() if whole else a.flat[start : start + _ENTRIES_AT_ONCE] for a in arrays]
        if not (present := flat[1] != ABSENT).all():
            flat = [part[present] for part in flat]
        to, origin = flat[0].astype(np.uint32), flat[1].astype(np.uint32)
        return source.vector.transform(to, origin, None if weights is None else flat[2], size)

    pieces = map(piece, range(0, max(arrays[0].size, 1), _ENTRIES_AT_ONCE))
    return functools.reduce(lambda total, part: total.add(part), pieces)


def move(source: View, rows: Places, size: int) -> Vector:
    """Puts each element at its row, which costs nothing if all are there already."""
    unmoved = source.places.shape == rows.shape and np.array_equal(source.places, rows)
    if unmoved and size == source.vector.size and rows.size == source.held:
        return source.vector
    return apply(source, rows, None, size)
