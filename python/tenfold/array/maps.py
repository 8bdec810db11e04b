"""Linear maps on flat vectors, described by arrays of positions.

Rearranging, summing and multiplying by a plain matrix are all one thing here: NumPy does to the
positions what is to be done to the values, and the scheme applies the sparse matrix that results.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._native import room
from .packing import ABSENT, Packing, Places, reserve
from .vector import Plain, Vector

# Larger maps and products are done in pieces, which bounds their memory.
_ENTRIES_AT_ONCE = 1 << 23
_PRODUCTS_AT_ONCE = 1 << 20


class View(NamedTuple):
    """The array whose elements are at these places of a vector."""

    vector: Vector
    places: Places
    # How many elements the vector holds, whether or not they are all in view.
    held: int

    def at(self, places: Places) -> View:
        return self._replace(places=places)


def _total(parts: Iterator[Vector]) -> Vector:
    return functools.reduce(lambda total, part: total.add(part), parts)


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

    return _total(map(piece, range(0, max(arrays[0].size, 1), _ENTRIES_AT_ONCE)))


def move(source: View, rows: Places, size: int) -> Vector:
    """Puts each element at its row, which costs nothing if all are there already."""
    unmoved = source.places.shape == rows.shape and np.array_equal(source.places, rows)
    if unmoved and size == source.vector.size and rows.size == source.held:
        return source.vector
    return apply(source, rows, None, size)


def lines_up(source: View, rows: Places, target: Packing) -> bool:
    """Whether a fold, which costs no depth, would sum each element into its row."""
    fits = source.places.size > 0 and target.room <= room(source.vector.size, target.slots)
    return fits and bool((source.places % target.room == rows).all())


def contract(left: View, right: View, places: Places, target: Packing) -> Vector:
    """The sum over the first axis of a product; the other axes broadcast to `places`.

    The terms are laid one after another, each as long as the result's room, so a fold sums them.
    """
    length, terms = target.room, len(left.places)
    step = max(_PRODUCTS_AT_ONCE // length, 1)

    def piece(start: int) -> Vector:
        count = min(step, terms - start)
        reserve(count * length)
        rows = np.add.outer(np.arange(count) * length, places)
        size = max(count - 1, 0) * length + target.size
        a, b = (move(v.at(v.places[start : start + count]), rows, size) for v in (left, right))
        return a.multiply(b).fold(length, target.size)

    return _total(map(piece, range(0, max(terms, 1), step)))
