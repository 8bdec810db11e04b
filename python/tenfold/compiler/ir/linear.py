"""Linear maps with plain weights: contractions, and sparse matrices for what is irregular.

A map has an entry wherever the layers' structure allows one, zero or not. That pattern decides the
packing, which is public, so it must not depend on the weights.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array

from . import strided
from .matrices import ENTRY_BYTES, Array, Shape, check_entries
from .strided import Weigh
from .windows import Window

# A float32 copy of up to this many weights is kept. More are converted as they are used.
_KEPT = 1 << 23


class Linear(ABC):
    """A matrix of `shape`, from one flattened tensor to another."""

    # Each weight once, however often it is used: flat, contiguous, and float32 or float64.
    weights: Array

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    @abstractmethod
    def uses(self) -> int:
        """The entries of the matrix, which are the multiplications that one sample takes."""

    @abstractmethod
    def row_counts(self) -> Array:
        """The entries in each row."""

    @abstractmethod
    def weighed(self, weigh: Weigh) -> Linear:
        """The same entries, with `weigh` applied to the weights."""

    def scaled(self, factor: float) -> Linear:
        return self.weighed(lambda weights: np.multiply(weights, factor, dtype=np.float64))

    @abstractmethod
    def sparse(self) -> csr_array:
        """Every entry, in float64."""

    @abstractmethod
    def _multiply(self, x: Array, weights: Array, weigh: Weigh | None, transposed: bool) -> Array:
        """The product with each row of `x`, with these weights in place of its own."""

    def apply(self, x: Array, weigh: Weigh | None = None) -> Array:
        """The map of a vector, or of each row of a batch; in float32 if `x` is, else in float64.

        `weigh`, such as `np.abs`, is applied to each weight first.
        """
        return self._apply(x, weigh, transposed=False)

    def apply_transposed(self, y: Array, weigh: Weigh | None = None) -> Array:
        return self._apply(y, weigh, transposed=True)

    def row_norms(self) -> Array:
        return np.asarray(np.sqrt(self.apply(np.ones(self.shape[1]), np.square)))

    @cached_property
    def largest(self) -> float:
        """The greatest magnitude of a weight, or NaN if one is."""
        return float(np.maximum(self.weights.max(initial=0), -self.weights.min(initial=0)))

    @cached_property
    def _single(self) -> Array:
        return self.weights.astype(np.float32, copy=False)

    def _apply(self, x: Array, weigh: Weigh | None, transposed: bool) -> Array:
        height, width = self.shape[:: -1 if transposed else 1]
        single = x.dtype == np.float32
        rows = (x if single else x.astype(np.float64, copy=False)).reshape(-1, width)
        if not len(rows):
            return np.zeros((0, height), rows.dtype)
        weights = self._single if single and self.weights.size <= _KEPT else self.weights
        return self._multiply(rows, weights, weigh, transposed).reshape(*x.shape[:-1], height)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves out what is cached."""
        return type(self), tuple(getattr(self, x.name) for x in fields(self))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Sparse(Linear):
    """Any matrix, at an entry for each use of a weight."""

    matrix: csr_array
    # The stride and the number of its baby steps, where those must not follow from its pattern.
    baby_steps: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", self.matrix.data)

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.matrix.shape[0]), int(self.matrix.shape[1])

    @property
    def uses(self) -> int:
        return int(self.matrix.nnz)

    def row_counts(self) -> Array:
        return np.diff(self.matrix.indptr)

    def weighed(self, weigh: Weigh) -> Sparse:
        return replace(self, matrix=self._with(weigh(self.weights)))

    def sparse(self) -> csr_array:
        return self.matrix

    def _with(self, weights: Array) -> csr_array:
        return csr_array((weights, self.matrix.indices, self.matrix.indptr), shape=self.shape)

    def _multiply(self, x: Array, weights: Array, weigh: Weigh | None, transposed: bool) -> Array:
        weights = weights.astype(x.dtype, copy=False)
        weights = weights if weigh is None else weigh(weights)
        matrix = self.matrix if weights is self.weights else self._with(weights)
        return np.asarray((matrix.T if transposed else matrix) @ x.T).T


@dataclass(frozen=True, eq=False)
class Contraction(Linear):
    """A product, convolution, sum or move: one window for each axis, and one array of weights.

    The result is row-major over the windows' outputs. The operand is row-major over their inputs,
    taken in `order`. So a reshape before or after it changes nothing, and a transpose only the
    order of the windows.
    """

    windows: tuple[Window, ...]
    weights: Array
    # For each axis of the operand, the window that reads it.
    order: tuple[int, ...]

    @property
    def input_shape(self) -> Shape:
        return tuple(self.windows[index].inputs for index in self.order)

    @property
    def output_shape(self) -> Shape:
        return tuple(window.outputs for window in self.windows)

    @property
    def shape(self) -> tuple[int, int]:
        return math.prod(self.output_shape), math.prod(self.input_shape)

    @property
    def is_scalar(self) -> bool:
        """Whether it multiplies every element by one number, and moves none."""
        in_order = list(self.order) == sorted(self.order)
        return in_order and self.weights.size == 1 and all(w.elementwise for w in self.windows)

    @cached_property
    def uses(self) -> int:
        return math.prod(window.uses for window in self.windows)

    def row_counts(self) -> Array:
        counts = (window.live_taps()[1] for window in self.windows)
        return np.ravel(reduce(np.multiply.outer, counts))

    def weighed(self, weigh: Weigh) -> Contraction:
        return replace(self, weights=weigh(self.weights))

    def sparse(self) -> csr_array:
        check_entries(self.uses, ENTRY_BYTES)
        if not self.uses:
            return csr_array(self.shape)
        heights, widths = strided.row_major(self.output_shape), strided.row_major(self.input_shape)
        rows = columns = places = np.zeros(1, np.int32)
        for index, w in enumerate(self.windows):
            output, tap, source = w.terms()
            rows = _outer_sum(rows, output * heights[index])
            columns = _outer_sum(columns, source * widths[self.order.index(index)])
            places = _outer_sum(places, output * w.weights_per_output + tap * w.weights_per_tap)
        data = self.weights[places].astype(np.float64, copy=False)
        return coo_array((data, (rows, columns)), shape=self.shape).tocsr()

    def _multiply(self, x: Array, weights: Array, weigh: Weigh | None, transposed: bool) -> Array:
        if self.is_scalar:
            factor = weights.astype(x.dtype)
            return np.asarray(x * (factor if weigh is None else weigh(factor)))
        run = strided.contract_transposed if transposed else strided.contract
        return run(self.windows, self.order, weights, x, weigh)


def _outer_sum(first: Array, second: Array) -> Array:
    return np.ravel(np.add.outer(first, second.astype(np.int32)))
