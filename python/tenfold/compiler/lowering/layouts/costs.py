"""The plan of a linear map between two layouts, and what it costs.

Work is counted in products of a ciphertext with a plaintext, at the few limbs that a matrix has.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from tenfold import _native
from tenfold.compiler.ir.bilinear import Bilinear
from tenfold.compiler.ir.graph import Affine, Input, Node, Polynomial
from tenfold.compiler.ir.linear import Contraction, Linear, Sparse
from tenfold.compiler.ir.matrices import Array
from tenfold.compiler.ir.series import Fourier

from .digits import Layout, as_operand

_HOISTING, _BABY, _GIANT = 10, 8, 24
# For each ciphertext: receiving it, rescaling it, multiplying it by another, and bootstrapping it.
_RECEIVING, _RESCALING, _MULTIPLYING, _BOOTSTRAPPING = 10, 12, 40, 10_000
# An input that fills its slots takes this long to send, and one with a shorter period less.
_SENDING = 200
# A key is made and sent once for many runs, but it takes memory and is read at each.
KEY = 16
# What doubling a period adds to those. It costs half a bit of precision, and a bootstrap more keys.
_DOUBLING = 0.04
# From this ring on, keys are most of the memory, and one rotation keeps several threads busy.
_CHAINED_FROM = 16384
# A plan is not counted if it has this many times the diagonals that its entries could fill, unless
# they are still few. Nor is a sparse one with so many entries, which takes as long as to make it.
_WASTE, _FEW_DIAGONALS, _MANY_ENTRIES = 16, 1 << 14, 1 << 22


class Cost(NamedTuple):
    work: float
    # The rotations that need keys.
    keys: frozenset[int]


def node_work(node: Node, layout: Layout, bootstraps: bool) -> float:
    """The work of a node, without its matrices."""
    each: float = _RECEIVING if isinstance(node, Input) else _MULTIPLYING
    if isinstance(node, Affine):
        each = _RESCALING
    elif isinstance(node, Fourier):
        each = _BOOTSTRAPPING
    elif isinstance(node, Polynomial):
        terms = len(node.coefficients)
        # Its guard's squares are included, and it runs on about twice the limbs of a matrix.
        each = 2 * _MULTIPLYING * (2 * math.sqrt(terms) + math.log2(4 * terms))
        each += _BOOTSTRAPPING * bootstraps
    unsent = _SENDING * (1 - layout.period / layout.slots) * isinstance(node, Input)
    return each * layout.ciphertexts * (1 + _DOUBLING * math.log2(layout.period)) - unsent


class Planner:
    """Counts and makes plans, for ciphertexts in which a sample has `slots`."""

    def __init__(self, degree: int, slots: int) -> None:
        self._degree, self._chained = 2 * slots, degree >= _CHAINED_FROM
        self._ring_degree = degree
        self._costs: dict[Hashable, Cost] = {}
        self._products: dict[Hashable, _native.ProductPlan] = {}
        # By the id of an array, which several terms may share. It is kept, so that the id is too.
        self._weights: dict[int, tuple[Array, _native.Weights]] = {}

    def cost(self, term: Linear, source: Layout, target: Layout) -> Cost:
        """It depends on no weight, so layers of one shape are counted once."""
        structure = (term.windows, term.order) if isinstance(term, Contraction) else term
        if (key := (structure, source, target)) not in self._costs:
            self._costs[key] = self._count(term, source, target)
        return self._costs[key]

    def _count(self, term: Linear, source: Layout, target: Layout) -> Cost:
        if isinstance(term, Contraction) and (views := _views(term, source, target)):
            limit = _FEW_DIAGONALS + _WASTE * 2 * term.uses // self._degree
            count = _native.count_plan(
                _windows(term), *views, self._degree, self._chained, limit=limit
            )
            if count:
                return Cost(count.diagonals + _rotating(count), frozenset(count.keys))
        elif term.uses <= _MANY_ENTRIES:
            plan = self.plan(term, source, target)
            return Cost(plan.diagonals + _rotating(plan.rotation_counts), frozenset(plan.rotations))
        pairs, period = source.ciphertexts * target.ciphertexts, min(source.period, target.period)
        most = min(term.uses, pairs * period)
        return Cost(most + (_BABY + _GIANT + KEY) * math.sqrt(most), frozenset())

    def plan(self, term: Linear, source: Layout, target: Layout) -> _native.LinearPlan:
        if isinstance(term, Contraction) and (views := _views(term, source, target)):
            if (key := id(term.weights)) not in self._weights:
                self._weights[key] = term.weights, _native.Weights(term.weights)
            contraction = _native.Contraction(_windows(term), self._weights[key][1])
            # A bootstrap leaves noise in a layout's gaps, so no plan may count on their zeros.
            return contraction.plan(*views, self._degree, self._chained, zero_padded=False)
        matrix = term.sparse()
        rows = np.repeat(target.places(), np.diff(matrix.indptr))
        columns = source.places()[matrix.indices]
        weights = np.ascontiguousarray(matrix.data, dtype=np.float64)
        shape = target.size, source.size
        babies = term.baby_steps if isinstance(term, Sparse) else None
        chained = self._chained or babies is not None
        return _native.LinearPlan(rows, columns, weights, shape, self._degree, chained, babies)

    def rotation(self, layout: Layout, step: int) -> _native.LinearPlan:
        """Rotates each ciphertext. Its one diagonal is all ones, and is exact at any scale."""
        period, size = layout.period, layout.period * layout.ciphertexts
        rows = np.arange(size, dtype=np.uint32)
        columns = rows - rows % period + (rows + step) % period
        shape = size, size
        return _native.LinearPlan(rows, columns, np.ones(size), shape, self._degree, self._chained)

    def product_cost(self, loop: Bilinear, layouts: Sequence[Layout]) -> Cost:
        if not all(_product_views(loop, layouts)):
            return Cost(math.inf, frozenset())
        plan = self.product(loop, layouts)
        return Cost(_GIANT * plan.switches, frozenset(plan.keys))

    def product(self, loop: Bilinear, layouts: Sequence[Layout]) -> _native.ProductPlan:
        """`layouts` are those of the two operands and the result."""
        views = tuple(filter(None, _product_views(loop, layouts)))
        left, right = (factor.indices for factor in loop.factors)
        if (key := (loop.lengths, loop.kept, left, right, views)) not in self._products:
            # An axis of length 1 may be in the result alone.
            left += tuple(i for i in range(loop.kept) if i not in left + right)
            product = _native.Product.einsum(
                loop.shape(left), left, loop.shape(right), right, range(loop.kept)
            )
            self._products[key] = product.plan(views, self._degree, self._ring_degree)
        return self._products[key]


def _product_views(loop: Bilinear, layouts: Sequence[Layout]) -> list[Layout | None]:
    """Each as the loop reads or writes it, or None if digits cannot describe that."""
    operands = [
        as_operand(layout, factor.transposition) if factor.transposition else layout
        for factor, layout in zip(loop.factors, layouts, strict=False)
    ]
    return [*operands, layouts[2].reshape(loop.lengths[: loop.kept])]


def _rotating(count: _native.PlanCount | _native.RotationCounts) -> int:
    return _HOISTING * count.hoisted + _BABY * count.babies + _GIANT * count.giants


def _windows(term: Contraction) -> list[_native.Window]:
    return [_native.Window(*window) for window in term.windows]


def _views(term: Contraction, source: Layout, target: Layout) -> tuple[Layout, Layout] | None:
    operand, result = as_operand(source, term), target.reshape(term.output_shape)
    return (operand, result) if operand and result else None
