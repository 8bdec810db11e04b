"""Folding: one linear map in place of two in a row, which saves a level.

Two contractions fold axis by axis into a third. What has no such form folds as sparse matrices.
Every choice here follows from shapes and patterns, and none from the weights.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from . import matrices
from .axes import MAX_WINDOWS, aligned, read_axes, simplified, written_axes
from .contractions import kernel_of, pooling, weighted
from .linear import Contraction, Linear, Sparse
from .matrices import Array, check_weights
from .strided import summed_product
from .windows import Window

# A level is not worth a map that is both large and much denser.
GROWTH, _SMALL = 4, 10**6
# Nor is it worth spelling out more weights than this from a contraction that shares them.
MAX_SPELLED = 1 << 25
# A contraction may have this many times the entries of the sparse matrix, the others being zeros.
SLACK = 2


def fold(outer: Linear, inners: Sequence[Linear]) -> list[Linear] | None:
    """`outer` after each of `inners`, unless those would cost more than a level is worth."""
    room = max(GROWTH * (outer.uses + sum(inner.uses for inner in inners)), _SMALL)
    plans = [_plan(outer, inner) for inner in inners]
    room -= sum(plan.entries for plan in plans if plan)
    irregular = [inner for inner, plan in zip(inners, plans, strict=True) if not plan]
    if room < 0 or (irregular and not can_spell(outer, *irregular)):
        return None
    products: Iterator[Linear] = iter(())
    if irregular:
        first, others = outer.sparse(), [inner.sparse() for inner in irregular]
        if not matrices.stays_sparse(first, others, room):
            return None
        products = (Sparse(matrices.compose(first, other)) for other in others)
    return [simplified(plan.run() if plan else next(products)) for plan in plans]


def can_spell(*maps: Linear) -> bool:
    return all(isinstance(x, Sparse) or x.uses <= MAX_SPELLED for x in maps)


class _Scaling(NamedTuple):
    matrix: Linear
    factor: float

    @property
    def entries(self) -> int:
        return self.matrix.uses

    def run(self) -> Linear:
        return self.matrix if self.factor == 1 else self.matrix.scaled(self.factor)


class _Axis(NamedTuple):
    """Two windows in a row. The outer has outputs `o` and taps `t`, and the inner has taps `u`."""

    outer: Window
    inner: Window

    @property
    def steps(self) -> tuple[int, int]:
        """How far `t` and `u` move in the operand."""
        a, b = self
        return b.stride * a.dilation * (a.taps > 1), b.dilation * (b.taps > 1)

    @property
    def window(self) -> Window:
        a, b = self
        spans = self.steps[0] * (a.taps - 1), self.steps[1] * (b.taps - 1)
        dilation = math.gcd(*self.steps) or 1
        offset = b.stride * a.offset + b.offset + sum(min(span, 0) for span in spans)
        taps = sum(map(abs, spans)) // dilation + 1
        return Window(b.inputs, a.outputs, taps, a.stride * b.stride, dilation, offset)

    @property
    def leaks(self) -> bool:
        """Whether the inner window, slid on into the outer's padding, would still read inputs."""
        b, (before, after) = self.inner, self.outer.padding
        return any(
            b._replace(outputs=count, offset=b.offset + b.stride * first).uses
            for first, count in ((-before, before), (b.outputs, after))
            if count
        )

    @property
    def entries(self) -> int:
        """Of the true product, without the zeros that fill out `window`."""
        a, b = self
        if b.stride == 0:
            return int(np.count_nonzero(a.live_taps()[1])) * b.taps
        gapless = min(a.taps, b.taps) == 1 or (b.dilation == 1 and abs(self.steps[0]) <= b.taps)
        if gapless and not self.leaks:
            return self.window.uses
        return int((_pattern(a) @ _pattern(b)).nnz)

    def inner_lengths(self) -> tuple[int, int, int]:
        """Along `o`, `t` and `u`, of the inner weights as the outer window meets them."""
        a, b = self
        varies = bool(b.weights_per_output) or self.leaks
        outputs = a.outputs if varies and a.stride else 1
        return outputs, a.taps if varies else 1, b.taps if b.weights_per_tap else 1

    def folded_size(self) -> int:
        """A bound on this axis's share of the folded weights, before and after taps are merged."""
        a, b = self
        outputs, taps, inner_taps = self.inner_lengths()
        outputs = a.outputs if a.weights_per_output else outputs
        taps = (a.taps if a.weights_per_tap else taps) if self.steps[0] else 1
        merged = max(self.window.taps, a.taps * b.taps) if all(self.steps) else 1
        return outputs * max(taps * inner_taps, merged)

    def met(self, kernel: Array, axis: int) -> Array:
        """The inner weights, with `o` and `t` in place of their outputs, which are at `axis`."""
        a, b = self
        outputs, taps, _ = self.inner_lengths()
        shape = (*kernel.shape[:axis], outputs, taps, *kernel.shape[axis + 1 :])
        if a.dense or a.elementwise or not (b.weights_per_output or self.leaks):
            return kernel.reshape(shape)
        read = np.add.outer(a.stride * np.arange(outputs), a.dilation * np.arange(taps)) + a.offset
        kernel = np.take(kernel, read, axis, mode="clip")
        inside = (read >= 0) & (read < a.inputs)
        return np.where(inside.reshape(read.shape + (1,) * (len(shape) - axis - 2)), kernel, 0.0)

    def merged(self, kernel: Array, axis: int) -> Array:
        """The weights with the taps of `window` in place of `t` and `u`, from `axis` on."""
        a, b = self
        window, before, after = self.window, kernel.shape[:axis], kernel.shape[axis + 2 :]
        is_even = kernel.shape[axis : axis + 2] == (1, 1) and self._tiles
        if not all(self.steps) or is_even:
            flat = kernel.reshape(*before, -1, *after)
            return np.flip(flat, axis) if min(self.steps) < 0 else flat
        terms = np.broadcast_to(kernel, (*before, a.taps, b.taps, *after))
        terms = np.moveaxis(terms, (axis, axis + 1), (0, 1))
        places = np.add.outer(self.steps[0] * np.arange(a.taps), self.steps[1] * np.arange(b.taps))
        places = (places - places.min()) // window.dilation
        if a.taps > b.taps:
            terms, places = terms.swapaxes(0, 1), places.T
        result = np.zeros((*before, window.taps, *after))
        for row, where in zip(terms, places, strict=True):
            np.moveaxis(result, axis, 0)[where] += row
        return result

    @property
    def _tiles(self) -> bool:
        """Whether each tap of `window` is one pair of `t` and `u`."""
        return abs(self.steps[0]) == abs(self.steps[1]) * self.inner.taps


class _Composition(NamedTuple):
    outer: Contraction
    inner: Contraction
    # For each window of the result, the outer's and the inner's that it is made of, or None.
    pairs: list[tuple[int | None, int | None]]

    @property
    def axes(self) -> list[_Axis]:
        def pick(c: Contraction, index: int | None) -> Window:
            return Window.same(1) if index is None else c.windows[index]

        return [_Axis(pick(self.outer, i), pick(self.inner, j)) for i, j in self.pairs]

    @property
    def entries(self) -> int:
        return math.prod(axis.entries for axis in self.axes)

    @property
    def size(self) -> int:
        """The most weights that folding holds in one array."""
        met = math.prod(math.prod(axis.inner_lengths()) for axis in self.axes)
        return max(met, math.prod(axis.folded_size() for axis in self.axes))

    def run(self) -> Contraction:
        check_weights(self.size, 16)
        axes = self.axes
        first = kernel_of([axis.outer for axis in axes], self.outer.weights)
        second = kernel_of([axis.inner for axis in axes], self.inner.weights)
        first, second = (x.astype(np.float64, copy=False) for x in (first, second))
        for index, axis in enumerate(axes):
            first, second = np.expand_dims(first, 3 * index + 2), axis.met(second, 3 * index)
        summed = [3 * index + 1 for index, axis in enumerate(axes) if not axis.steps[0]]
        # A sum of terms that are all alike still has that many.
        alike = [i for i in summed if second.shape[i] == 1]
        lengths = [axes[i // 3].outer.taps if i in alike else n for i, n in enumerate(first.shape)]
        kernel = summed_product(second, np.broadcast_to(first, lengths), summed)
        for index, axis in enumerate(axes):
            kernel = axis.merged(kernel, 2 * index + 1)
        inners = [j for _, j in self.pairs]
        order = [inners.index(j) for j in self.inner.order]
        order += [index for index, j in enumerate(inners) if j is None]
        return weighted([axis.window for axis in axes], kernel, order)


def _plan(outer: Linear, inner: Linear) -> _Scaling | _Composition | None:
    for one, other in ((inner, outer), (outer, inner)):
        if isinstance(one, Contraction) and one.is_scalar:
            return _Scaling(other, float(one.weights[0]))
    if not isinstance(outer, Contraction) or not isinstance(inner, Contraction):
        return None
    if (both := aligned(outer, inner, reads=True)) is None:
        return None
    first, second = both
    partners = dict(zip(read_axes(first), written_axes(second), strict=True))
    pairs: list[tuple[int | None, int | None]] = [
        (index, partners.get(index)) for index in range(len(first.windows))
    ]
    pairs += [(None, j) for j in range(len(second.windows)) if j not in partners.values()]
    plan = _Composition(first, second, pairs)
    most = max(MAX_SPELLED, GROWTH * (outer.weights.size + inner.weights.size))
    if len(pairs) > MAX_WINDOWS or plan.size > most:
        return None
    uses = math.prod(axis.window.uses for axis in plan.axes)
    return plan if uses <= SLACK * plan.entries else None


def _pattern(window: Window) -> csr_array:
    return pooling([window._replace(weights_per_tap=0)]).sparse()
