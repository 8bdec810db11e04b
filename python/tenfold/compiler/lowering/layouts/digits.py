"""Layouts, as the compiler builds and reads them.

A layout writes each index in *digits*, the least significant first, and a position is the sum of
each digit's value times its stride. Positions that hold no element hold zero.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from tenfold import _native
from tenfold.compiler.ir.linear import Contraction
from tenfold.compiler.ir.tensor import MAX_ELEMENTS

Layout: TypeAlias = _native.TensorLayout


class Digit(NamedTuple):
    length: int
    stride: int


def padded(length: int) -> int:
    """The next power of two."""
    return 1 << (length - 1).bit_length()


def row_major(size: int, slots: int) -> Layout:
    return Layout([size], [[(size, 1)]], [], slots)


def build(
    shape: Sequence[int],
    axes: Sequence[Iterable[Digit]],
    slots: int,
    replicas: Iterable[Digit] = (),
) -> Layout | None:
    """Each axis takes as many of its digits as it needs, and its last grows or shrinks to fit. None
    if two elements would meet, or if there would be more positions than a value may have."""
    fitted = [_fitted(length, list(digits)) for length, digits in zip(shape, axes, strict=True)]
    copies, end = [digit for digit in replicas if digit.length > 1], 1
    for length, stride in sorted(sum(fitted, copies), key=lambda digit: digit.stride):
        if stride < end:
            return None
        end += (length - 1) * stride
    if end > 2 * MAX_ELEMENTS:
        return None
    layout = Layout(shape, fitted, copies, slots)
    # Layouts compare equal only in the same shape.
    return (layout.reshape([math.prod(shape)]) or layout) if layout.size <= MAX_ELEMENTS else None


def _fitted(length: int, digits: list[Digit]) -> list[Digit]:
    kept = []
    for number, digit in enumerate(digits, 1):
        own = length if number == len(digits) else min(length, digit.length)
        kept += [Digit(own, digit.stride)] * (own > 1)
        length = -(-length // own)
    return kept


def digits_of(layout: Layout) -> list[list[Digit]]:
    """By axis."""
    return [[Digit(*x) for x in layout.digits(axis) or ()] for axis in range(len(layout.shape))]


def as_operand(layout: Layout, term: Contraction) -> Layout | None:
    """With an axis for each window, or None if a window would cut across its digits."""
    shaped = layout.reshape(term.input_shape)
    return shaped and shaped.permute([term.order.index(i) for i in range(len(term.order))])


def from_windows(
    term: Contraction, axes: Sequence[Iterable[Digit]], slots: int, replicas: Iterable[Digit] = ()
) -> Layout | None:
    """A layout of the operand, from the digits of the axis that each window reads."""
    return build(term.input_shape, [axes[index] for index in term.order], slots, replicas)
