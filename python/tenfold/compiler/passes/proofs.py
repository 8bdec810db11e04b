"""What interval arithmetic proves for every accepted input: each value's range."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from tenfold._util.conversion import Floats

from ..ir.graph import Activation, Affine, Graph, MatMul, Polynomial, Product
from .inputs import Interval

GRID = 4097
# With more turning points than this, every element gets the function's whole range.
_MOST_TURNS = 16


def prove_ranges(
    graph: Graph, inputs: list[Interval], guarded: Mapping[int, tuple[float, float]] | None = None
) -> list[Interval]:
    """By node and element. The operand of each `guarded` activation is refused outside its pair.
    NaN, which overflow leaves, stands for no limit."""
    intervals = [
        (np.broadcast_to(low, node.size), np.broadcast_to(high, node.size))
        for node, (low, high) in zip(graph.inputs, inputs, strict=True)
    ]
    for number, node in enumerate(graph.nodes):
        if isinstance(node, Product):
            corners = [a * b for a in intervals[node.left] for b in intervals[node.right]]
            low, high = np.min(corners, axis=0), np.max(corners, axis=0)
            intervals.append((np.maximum(low, 0) if node.left == node.right else low, high))
        elif isinstance(node, MatMul):
            intervals.append(_of_products(node, intervals[node.left], intervals[node.right]))
        elif isinstance(node, Affine):
            middle, radius = node.bias, np.zeros(node.size)
            for operand, matrix in node.terms:
                low, high = intervals[operand]
                middle = middle + matrix.apply((high + low) / 2)
                radius = radius + matrix.apply((high - low) / 2, np.abs)
            low, high = middle - radius, middle + radius
            if node.within:
                low, high = np.fmax(low, node.within[0]), np.fmin(high, node.within[1])
            intervals.append((low, high))
        elif isinstance(node, Activation):
            least, most = (guarded or {}).get(number, node.domain)
            low, high = intervals[node.operand]
            low, high = np.fmin(np.fmax(low, least), most), np.fmax(np.fmin(high, most), least)
            intervals.append(_image(node, low, high))
        elif isinstance(node, Polynomial):
            values = node.accepted_values()
            ends = values.min() - np.ptp(values) / 4, values.max() + np.ptp(values) / 4
            intervals.append((np.full(node.size, ends[0]), np.full(node.size, ends[1])))
    return intervals


def magnitude(interval: Interval) -> float:
    # The factor covers the rounding of the sums.
    limit = float(np.abs(interval).max()) * (1 + 1e-9)
    return math.inf if math.isnan(limit) else limit


def _of_products(node: MatMul, left: Interval, right: Interval) -> Interval:
    """The narrower of two bounds that take only matrix products. The first is tight for factors
    that are centred on zero, and the second for those that end at it."""
    product = node.bilinear.apply
    (a, r), (b, s) = (((high + low) / 2, (high - low) / 2) for low, high in (left, right))
    middle, radius = product(a, b), product(np.abs(a), s) + product(r, np.abs(b) + s)
    (a_down, a_up), (b_down, b_up) = (np.maximum([-low, high], 0) for low, high in (left, right))
    least = -product(a_up, b_down) - product(a_down, b_up)
    most = product(a_up, b_up) + product(a_down, b_down)
    return np.maximum(middle - radius, least), np.minimum(middle + radius, most)


def _image(node: Activation, low: Floats, high: Floats) -> Interval:
    """A function's extremes are at the ends, or where it turns."""
    grid = np.linspace(low.min(), high.max(), GRID)
    values, ends = node.function(grid), (node.function(low), node.function(high))
    if not np.isfinite(values).all():
        return np.full(node.size, np.nan), np.full(node.size, np.nan)
    least, most = np.minimum(*ends), np.maximum(*ends)
    turns = 1 + np.flatnonzero(np.diff(np.sign(np.diff(values))))
    if len(turns) > _MOST_TURNS:
        return np.minimum(least, values.min()), np.maximum(most, values.max())
    for turn in turns:
        near = node.function(np.linspace(grid[turn - 1], grid[turn + 1], 65))
        inside = (low <= grid[turn + 1]) & (grid[turn - 1] <= high)
        least = np.where(inside, np.minimum(least, near.min()), least)
        most = np.where(inside, np.maximum(most, near.max()), most)
    return least, most
