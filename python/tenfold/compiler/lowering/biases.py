"""A value for each element of a node, as the table from which the core fills its positions."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..ir.matrices import Array, Shape
from ..ir.strided import row_major
from .layouts.digits import Digit, Layout, digits_of


class Tiled(NamedTuple):
    table: list[float]
    # Each has a length, a stride among the positions and one in the table, slowest first.
    digits: list[tuple[int, int, int]]
    # What the positions get that hold no element.
    rest: float


Bias = Tiled | list[float]


def tiled(values: Array, shape: Shape, layout: Layout, rest: float = 0.0) -> Bias:
    """A digit along which the values do not change takes no room in the table, so a convolution's
    has about one for each channel. `shape` only helps to find those digits."""
    if not (rest or values.any()):
        return []
    layout = layout.reshape(shape) or layout
    axes = digits_of(layout)
    # The digits of a ragged axis also spell indices past its end.
    spelt = [math.prod(digit.length for digit in digits) for digits in axes]
    table = values.reshape(layout.shape)
    if spelt != list(table.shape):
        ends = [(0, more - own) for more, own in zip(spelt, table.shape, strict=True)]
        table = np.pad(table, ends, constant_values=rest)
    digits = [digit for own in axes for digit in reversed(own)] or [Digit(1, 1)]
    table = table.reshape([digit.length for digit in digits])
    for axis in range(table.ndim):
        if (table == (first := table.take([0], axis))).all():
            table = first
    steps = [step * (n > 1) for step, n in zip(row_major(table.shape), table.shape, strict=True)]
    spread = [(*digit, step) for digit, step in zip(digits, steps, strict=True)]
    return Tiled(table.ravel().tolist(), sorted(spread, key=lambda digit: -digit[1]), rest)
