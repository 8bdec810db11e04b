"""What the operators do alike to their operands and attributes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenfold.compiler.ir import contractions
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.matrices import Array, Shape, positions
from tenfold.compiler.ir.tensor import Batch, Tensor, Value, batch_of, mixed_samples
from tenfold.compiler.ir.windows import Window
from tenfold.errors import FormatError, UnsupportedError

Attributes = Mapping[str, Any]
Operator = Callable[..., Any]

# Operators add up to two axes, and NumPy broadcasts at most 32.
MAX_RANK = 30
# Shape arithmetic is done for each of these batch sizes, to see which numbers follow the batch.
PROBES = (1, 2, 1009)


@dataclass(frozen=True)
class Varying:
    """A constant that depends on a dynamic batch size: its value at each of `PROBES`."""

    values: tuple[Array, ...]

    def batch_axis(self) -> int:
        """As a shape, the one axis that grows in proportion to the batch."""
        one = self.values[0]
        if all(value.shape == (one.size,) for value in self.values):
            for axis in np.flatnonzero(one != self.values[-1]):
                scaled = [np.where(np.arange(one.size) == axis, one * n, one) for n in PROBES]
                if np.array_equal(scaled, self.values):
                    return int(axis)
        raise mixed_samples("a shape does not hold the batch size on one axis")


def plain(value: Value, what: str) -> Array:
    if isinstance(value, Tensor):
        raise UnsupportedError(
            f"the {what} depends on an encrypted input. Export it as a constant of the model."
        )
    return value


def integers(value: Value, what: str) -> list[int]:
    array = plain(value, what)
    if array.ndim > 1 or (array.dtype.kind not in "iu" and array.size):
        raise FormatError(f"the {what} is not a list of integers")
    return [int(item) for item in array.reshape(-1)]


def listed(attributes: Attributes, name: str, operand: Value | None) -> list[int] | None:
    """Integers that older opsets give as an attribute, and newer ones as an input."""
    if operand is not None:
        return integers(operand, f"list of {name}")
    return list(attributes[name]) if name in attributes else None


def number(value: Value, what: str) -> float:
    array = plain(value, what)
    if array.size != 1:
        raise FormatError(f"the {what} is not one number")
    return float(array.flat[0])


def axis_index(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise FormatError(f"axis {axis} is outside a tensor of {rank} axes")
    return axis % rank


def check_apart(x: Value, axes: Sequence[int], verb: str) -> None:
    batch = batch_of(x)
    if batch and batch.axis in axes:
        raise mixed_samples(f"it {verb} the batch axis")


def rearrange(
    builder: Builder, x: Value, change: Callable[[Array], Array], batch: Batch | None
) -> Value:
    """`change` is a NumPy operation that selects or repeats elements, in no regular way."""
    if not isinstance(x, Tensor):
        return np.asarray(change(x))
    return builder.gather(x, np.asarray(change(positions(x.shape))), batch)


def transposed(builder: Builder, x: Value, order: Sequence[int]) -> Value:
    if not isinstance(x, Tensor):
        return x.transpose(order)
    batch = x.batch and Batch(order.index(x.batch.axis), x.batch.size)
    matrix = contractions.transposition(x.shape, order)
    return builder.move(matrix, x, matrix.output_shape, batch)


def moved(builder: Builder, x: Tensor, windows: Sequence[Window]) -> Tensor:
    """A slice or padding of `x`, by one window of one tap for each axis."""
    matrix = contractions.pooling(windows)
    return builder.move(matrix, x, matrix.output_shape, x.batch)


def view(x: Value, shape: Shape, axis: int | None) -> Value:
    """Reshapes `x`, moving its batch, if it has one, to `axis`."""
    if not isinstance(x, Tensor):
        return x.reshape(shape)
    if x.batch is None or axis is None:
        return Tensor(shape, x.expression, None)
    if math.prod(shape[:axis]) != math.prod(x.shape[: x.batch.axis]):
        raise mixed_samples("the new shape spreads the batch over several axes")
    return Tensor(shape, x.expression, Batch(axis, x.batch.size))


def insert_axis(x: Value, axis: int) -> Value:
    batch = batch_of(x)
    place = None if batch is None else batch.axis + (batch.axis >= axis)
    return view(x, (*x.shape[:axis], 1, *x.shape[axis:]), place)


def drop_axis(x: Value, axis: int) -> Value:
    batch = batch_of(x)
    place = None if batch is None else batch.axis - (batch.axis > axis)
    return view(x, x.shape[:axis] + x.shape[axis + 1 :], place)
