"""Norms: a value over a statistic of its own.

The root and the reciprocal are one activation, of one number for each group. The centring is
linear, so it folds into the layer before, and a gain and a bias fold into the layers after.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ..ir import contractions
from ..ir.builder import Builder
from ..ir.tensor import Value, batch_of


class Standardised(NamedTuple):
    values: Value
    # With length 1 along the axes of a group.
    mean: Value
    inverse_deviation: Value


def summed(builder: Builder, x: Value, axes: Collection[int], factor: float = 1.0) -> Value:
    """The axes stay, with length 1."""
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
    matrix = contractions.product(x.shape, x.shape, np.asarray(factor), axes)
    return builder.linear(matrix, x, shape, batch_of(x))


def mean(builder: Builder, x: Value, axes: Collection[int]) -> Value:
    return summed(builder, x, axes, 1 / math.prod(x.shape[axis] for axis in axes))


def inverse_root_mean_square(
    builder: Builder, x: Value, axes: Collection[int], epsilon: float
) -> Value:
    squares = mean(builder, builder.multiply(x, x), axes)
    return builder.activate(squares, lambda values: 1 / np.sqrt(values + epsilon))


def standardised(builder: Builder, x: Value, axes: Collection[int], epsilon: float) -> Standardised:
    centre = mean(builder, x, axes)
    centred = builder.subtract(x, centre)
    factor = inverse_root_mean_square(builder, centred, axes, epsilon)
    return Standardised(builder.multiply(centred, factor), centre, factor)
