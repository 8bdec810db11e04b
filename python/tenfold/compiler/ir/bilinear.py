"""Bilinear maps: sums of products of two encrypted values, such as a matrix product."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .linear import Contraction
from .matrices import Array, Shape

Indices = tuple[int, ...]


class Factor(NamedTuple):
    """How a loop reads an operand: row-major over these indices, after any transposition."""

    indices: Indices
    transposition: Contraction | None = None


@dataclass(frozen=True, eq=False)
class Bilinear:
    """A loop, whose first `kept` indices are the result's. Both factors have each of the others,
    which are summed, and neither has an index twice. Values are flat, after an axis of samples."""

    lengths: Shape
    kept: int
    factors: tuple[Factor, Factor]

    @property
    def terms(self) -> int:
        return math.prod(self.lengths[self.kept :])

    @property
    def uses(self) -> int:
        """The multiplications that one sample takes."""
        return math.prod(self.lengths)

    @property
    def shapes(self) -> list[Shape]:
        """Of each operand as it lies, before any transposition, and then of the result."""
        return [
            *(
                own.transposition.input_shape if own.transposition else self.shape(own.indices)
                for own in self.factors
            ),
            self.lengths[: self.kept],
        ]

    def shape(self, indices: Sequence[int]) -> Shape:
        return tuple(self.lengths[index] for index in indices)

    def apply(self, left: Array, right: Array) -> Array:
        """Either may also be one sample alone."""
        operands = [
            (self._read(side, x), self.factors[side].indices)
            for side, x in enumerate((left, right))
        ]
        result = self._contract(*operands[0], *operands[1], tuple(range(self.kept)))
        return result if max(left.ndim, right.ndim) > 1 else result[0]

    def pulled(self, side: int, gradient: Array, other: Array) -> Array:
        """The gradient by one operand, from that by the result and from the other operand."""
        own, opposite = self.factors[side], self.factors[1 - side]
        found = self._contract(
            gradient,
            tuple(range(self.kept)),
            self._read(1 - side, other),
            opposite.indices,
            own.indices,
        )
        return own.transposition.apply_transposed(found) if own.transposition else found

    def largest_sums(self, side: int, values: Array) -> Array:
        """By sample, the greatest sum of one operand's values over the terms of one result."""
        indices = self.factors[side].indices
        axes = tuple(1 + at for at, index in enumerate(indices) if index >= self.kept)
        sums = self._read(side, values).reshape(-1, *self.shape(indices)).sum(axes)
        return np.asarray(sums.reshape(len(sums), -1).max(axis=1))

    def _read(self, side: int, x: Array) -> Array:
        transposition = self.factors[side].transposition
        return transposition.apply(x) if transposition else x

    def _contract(
        self, a: Array, left: Indices, b: Array, right: Indices, result: Indices
    ) -> Array:
        """The einsum of each sample, as one stack of matrix products."""
        # An index of length 1 may be in the result and in neither operand.
        left, right, result = (
            tuple(i for i in own if self.lengths[i] > 1) for own in (left, right, result)
        )
        stack = [index for index in result if index in left and index in right]
        rows = [index for index in result if index not in right]
        columns = [index for index in result if index not in left]
        inner = [index for index in left if index not in result]

        def matrices(x: Array, own: Indices, groups: list[list[int]]) -> Array:
            axes = [1 + own.index(index) for group in groups for index in group]
            ordered = x.reshape(-1, *self.shape(own)).transpose(0, *axes)
            return ordered.reshape(len(ordered), *(math.prod(self.shape(own)) for own in groups))

        product = matrices(a, left, [stack, rows, inner]) @ matrices(
            b, right, [stack, inner, columns]
        )
        order = stack + rows + columns
        product = product.reshape(-1, *self.shape(order))
        ordered = product.transpose(0, *(1 + order.index(index) for index in result))
        return np.asarray(ordered.reshape(-1, math.prod(self.shape(result))))
