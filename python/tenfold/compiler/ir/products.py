"""Records a sum of products of two values, from the loop that the core describes it by."""

from __future__ import annotations

import math

import numpy as np

from tenfold import _native

from . import contractions
from .bilinear import Bilinear, Factor, Indices
from .builder import Builder
from .matrices import ABSENT, Shape, check_entries
from .tensor import Batch, Tensor, Value, check_elements

# An axis's length, the step of each index of the loop along it, and its offset.
Subscript = tuple[int, list[tuple[int, int]], int]


def product(
    builder: Builder, loop: _native.Product, left: Value, right: Value, batch: Batch | None = None
) -> Value:
    """Both operands are encrypted, or both plain. None of the loop's lengths is 0."""
    lengths, kept = loop.shape + loop.summed, len(loop.shape)
    (a, first), (b, second) = (
        _by_indices(builder, x, subscripts, lengths)
        for x, subscripts in zip((left, right), loop.subscripts, strict=True)
    )
    needed = {*range(kept), *(set(first) & set(second))}
    (a, first), (b, second) = (
        _summed(builder, a, first, needed),
        _summed(builder, b, second, needed),
    )
    lengths = tuple(length if index in needed else 1 for index, length in enumerate(lengths))
    bilinear = Bilinear(lengths, kept, (Factor(first), Factor(second)))
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        return bilinear.apply(np.asarray(a).ravel(), np.asarray(b).ravel()).reshape(loop.shape)
    check_elements(loop.shape)
    if bilinear.terms > 1 and set(first) != set(second):
        return builder.bilinear(bilinear, a, b, batch)
    # With no sum, or with nothing to spread, the products are no more than a value that is there.
    # They are taken elementwise, and so share their level with the layers around them.
    factors = (_aligned(builder, x, own, lengths) for x, own in ((a, first), (b, second)))
    terms = contractions.product(lengths, lengths, summed=range(kept, len(lengths)))
    return builder.linear(terms, builder.multiply(*factors), loop.shape, batch)


def reshaped(x: Value, shape: Shape) -> Value:
    return Tensor(shape, x.expression, None) if isinstance(x, Tensor) else x.reshape(shape)


def _by_indices(
    builder: Builder, x: Value, subscripts: list[Subscript], lengths: Shape
) -> tuple[Value, Indices]:
    """`x` with one axis for each index that it is read by. Windows and diagonals are gathered."""
    read = [index for _, steps, _ in subscripts for index, _ in steps]
    indices = tuple(dict.fromkeys(index for index in read if lengths[index] > 1))
    shape = tuple(lengths[index] for index in indices)
    plain = [(lengths[index], [(index, 1)], 0) for index in indices]
    if [own for own in subscripts if own != (1, [], 0)] == plain:
        return reshaped(x, shape), indices
    check_entries(math.prod(shape))
    grid = dict(zip(indices, np.indices(shape, sparse=True), strict=True))
    places, inside = np.zeros(shape, np.int64), np.ones(shape, bool)
    for length, steps, offset in subscripts:
        along = offset + sum(step * grid.get(index, 0) for index, step in steps)
        places, inside = places * length + along, inside & (along >= 0) & (along < length)
    picking = contractions.picking(np.where(inside, places, ABSENT).ravel(), x.size)
    return builder.linear(picking, x, shape, None), indices


def _summed(
    builder: Builder, x: Value, indices: Indices, needed: set[int]
) -> tuple[Value, Indices]:
    """Sums over the indices that nothing else has."""
    axes = [axis for axis, index in enumerate(indices) if index not in needed]
    if not axes:
        return x, indices
    shape = tuple(length for axis, length in enumerate(x.shape) if axis not in axes)
    total = builder.linear(contractions.product(x.shape, x.shape, summed=axes), x, shape, None)
    return total, tuple(index for index in indices if index in needed)


def _aligned(builder: Builder, x: Tensor, indices: Indices, lengths: Shape) -> Tensor:
    """With the loop's axes, at length 1 for those that it lacks."""
    shape = tuple(length if index in indices else 1 for index, length in enumerate(lengths))
    return builder.move(
        contractions.transposition(x.shape, np.argsort(indices).tolist()), x, shape, None
    )
