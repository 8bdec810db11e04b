"""The operations on vectors that move values between slots."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from ..array.vector import Plain
from .errors import invalid
from .slots import Slots, aligned, cycle_room


def padded_length(length: int) -> int:
    return 1 << (length - 1).bit_length()


def add_all(terms: Iterable[Slots]) -> Slots:
    return functools.reduce(lambda a, b: a.with_encrypted("add", b), terms)


def _sum_blocks(x: Slots, length: int) -> Slots:
    """The sum of its blocks of `length` values, at no depth. With a length of 1, of all values."""
    if length == x.size:
        return x
    x.engine.before_rotating()
    return Slots(x.engine, x.engine.sum_strided(x.vector, length, x.size // length), length)


def total(x: Slots) -> Slots:
    return _sum_blocks(x, 1)


def matmul(x: Slots, matrix: Plain) -> Slots:
    rows, columns = matrix.shape
    if rows != x.size or not columns:
        note = f"The vector has {x.size} values, and the matrix is {rows} by {columns}."
        raise invalid("matrix shape doesn't match with vector size", f"{note} Give a row for each.")
    return x.weighed(
        matrix, columns, taps=rows, stride=0, weights_per_output=1, weights_per_tap=columns
    )


def weigh_columns(x: Slots, weights: Plain, rows: int) -> Slots:
    """`x` holds a matrix by columns, with zero columns up to a power of two."""
    if not weights.size:
        raise invalid("Plain vector can't be empty", "Give a weight for each column.")
    columns = padded_length(weights.size)
    if x.size != rows * columns:
        note = (
            f"The vector has {x.size} values, and {rows} rows of {weights.size} weights need "
            f"{rows * columns}. Give the shape that it was encoded with."
        )
        raise invalid("Matrix shape doesn't match with vector size", note)
    if x.size > x.engine.slots:
        return x.weighed(weights, rows, taps=weights.size, dilation=rows, weights_per_tap=1)
    spread = np.zeros((columns, rows))
    spread[: weights.size] = weights[:, None]
    return _sum_blocks(x.with_plain("multiply", spread.ravel()), rows)


def pack(vectors: Sequence[Slots]) -> Slots:
    """One after another. Vectors that repeat need masks alone, and so no Galois keys."""
    length, slots = vectors[0].size, vectors[0].engine.slots
    if any(x.size != length for x in vectors):
        raise invalid("vectors sizes are different", "Give vectors of one size.")
    size, places = length * len(vectors), np.arange(length)
    if size > slots or not all(x.repeats for x in vectors):
        return add_all(
            [x.mapped(places, places + i * length, None, size) for i, x in enumerate(vectors)]
        )
    owners = np.arange(size) // length
    masks = (vectors[0].engine.plain(owners == i) for i in range(len(vectors)))
    wide = (
        x.moved(x.engine, max(x.vector.size, cycle_room(size, slots))) for x in aligned(vectors)
    )
    return add_all(
        [
            Slots(x.engine, x.vector, size, True).with_plain("multiply", mask)
            for x, mask in zip(wide, masks, strict=True)
        ]
    )


def combination(terms: Sequence[Slots], weights: Plain) -> Slots:
    """The sum of `weights[i] * terms[i]`, with one rescale."""
    first, *others = aligned(terms)
    pairs = [(x.vector, weights[i + 1, ...]) for i, x in enumerate(others)]
    vector = first.vector.combine(weights[0, ...], pairs)
    return Slots(first.engine, vector, first.size, all(x.repeats for x in terms))
