"""Pruning: each value is cut to the part of it that an output needs.

A classifier reads one token of a transformer's last layer, so only that token's query, norms and
feed-forward layers are left. Like folding, this follows from shapes and never from weights.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from . import contractions
from .axes import simplified
from .bilinear import Factor, Indices
from .folding import fold
from .graph import (
    Affine,
    Combination,
    Graph,
    Input,
    MatMul,
    Node,
    Pick,
    Product,
    Shift,
    Softmax,
    live_graph,
)
from .linear import Contraction, Linear, Sparse
from .matrices import Array, Shape
from .windows import Window

# A value is cut only if that leaves at most this share of it.
_WORTHWHILE = 0.5
# Nor is a contraction given up for a sparse matrix of more entries than this.
_MOST_SPELLED = 1 << 16


class _UncutError(Exception):
    """A map has no compact form between the parts."""


class _Box(NamedTuple):
    """A range along each axis of a tensor of the shape `whole`."""

    whole: Shape
    ranges: tuple[range, ...]

    @classmethod
    def around(cls, needed: Array, whole: Shape, uncut: int | None = None) -> _Box:
        needed, ranges = needed.reshape(whole), []
        for axis, length in enumerate(whole):
            used = np.flatnonzero(needed.any(tuple(i for i in range(len(whole)) if i != axis)))
            is_cut = axis != uncut and used.size
            ranges.append(range(used[0], used[-1] + 1) if is_cut else range(length))
        box = cls(whole, tuple(ranges))
        return box if math.prod(box.shape) <= _WORTHWHILE * needed.size else cls.of(whole)

    @classmethod
    def of(cls, whole: Shape) -> _Box:
        return cls(whole, tuple(map(range, whole)))

    @property
    def shape(self) -> Shape:
        return tuple(map(len, self.ranges))

    @property
    def is_whole(self) -> bool:
        return self.shape == self.whole

    def cut(self, values: Array) -> Array:
        return values.reshape(self.whole)[self._key].ravel()

    def flags(self) -> Array:
        inside = np.zeros(self.whole, bool)
        inside[self._key] = True
        return inside.ravel()

    def slicing(self) -> Linear:
        pairs = zip(self.whole, self.ranges, strict=True)
        return _move([Window(length, len(own), offset=own.start) for length, own in pairs])

    def padding(self) -> Linear:
        pairs = zip(self.whole, self.ranges, strict=True)
        return _move([Window(len(own), length, offset=-own.start) for length, own in pairs])

    @property
    def _key(self) -> tuple[slice, ...]:
        return tuple(slice(own.start, own.stop) for own in self.ranges)


def pruned(graph: Graph) -> Graph:
    """The same outputs from smaller values, or else the graph itself."""
    if any(isinstance(node, Combination | Pick | Shift) for node in graph.nodes):
        return graph
    boxes = _boxes(graph)
    pairs = zip(graph.nodes, boxes, strict=True)
    if all(box.is_whole or isinstance(node, Affine) for node, box in pairs):
        return graph
    try:
        return _Cutter(graph, boxes).run()
    except _UncutError:
        return graph


def _boxes(graph: Graph) -> list[_Box]:
    """By node, the part that is needed."""
    needed = {x.node: np.ones(graph.nodes[x.node].size, bool) for x in graph.outputs}
    boxes = [_Box.of(node.shape) for node in graph.nodes]
    for number, node in reversed(list(enumerate(graph.nodes))):
        if isinstance(node, Input):
            continue
        uncut = node.axis if isinstance(node, Softmax) else None
        boxes[number] = box = _Box.around(needed.pop(number), node.shape, uncut)
        if isinstance(node, Affine):
            reads = [_read_by(matrix, box.flags()) for _, matrix in node.terms]
        elif isinstance(node, MatMul):
            reads = [
                _read_by(factor.transposition, _factor_box(node, factor, box).flags())
                for factor in node.bilinear.factors
            ]
        else:
            reads = [box.flags()] * len(node.operands)
        for operand, flags in zip(node.operands, reads, strict=True):
            needed[operand] = needed.get(operand, False) | flags
    return boxes


def _read_by(matrix: Linear | None, rows: Array) -> Array:
    """The elements of its operand in which these rows of a map have entries."""
    if matrix is None:
        return rows
    return matrix.apply_transposed(rows, np.ones_like) > 0


def _factor_box(node: MatMul, factor: Factor, result: _Box) -> _Box:
    loop = node.bilinear
    ranges = (*result.ranges, *map(range, loop.lengths[loop.kept :]))
    return _Box(loop.shape(factor.indices), tuple(ranges[index] for index in factor.indices))


class _Cutter:
    def __init__(self, graph: Graph, boxes: list[_Box]) -> None:
        self._graph, self._boxes = graph, boxes
        self._nodes, self._moved = list[Node](), list[int]()
        # For a matrix product that became elementwise: that node, and the sum that readers take.
        self._summed = dict[int, tuple[int, Linear]]()

    def run(self) -> Graph:
        for node, box in zip(self._graph.nodes, self._boxes, strict=True):
            self._moved.append(self._append(self._cut(node, box)))
        outputs = [replace(x, node=self._moved[x.node]) for x in self._graph.outputs]
        return live_graph(self._nodes, outputs)

    def _append(self, node: Node) -> int:
        self._nodes.append(node)
        return len(self._nodes) - 1

    def _cut(self, node: Node, box: _Box) -> Node:
        if isinstance(node, Input):
            return node
        if isinstance(node, Affine):
            terms = tuple(self._term(self._between(box, m, i), i) for i, m in node.terms)
            # As in the builder, a term with no entries would still count towards the depth.
            terms = tuple(term for term in terms if term[1].uses) or terms[:1]
            within = node.within and (box.cut(node.within[0]), box.cut(node.within[1]))
            bias = box.cut(node.bias)
            return replace(node, terms=terms, bias=bias, shape=box.shape, within=within)
        if isinstance(node, MatMul):
            return self._matmul(node, box)
        parts = {i: self._part(box, None, i) for i in dict.fromkeys(node.operands)}
        if isinstance(node, Product):
            return replace(node, left=parts[node.left], right=parts[node.right], shape=box.shape)
        return replace(node, operand=parts[node.operand], shape=box.shape)

    def _term(self, matrix: Linear, operand: int) -> tuple[int, Linear]:
        if (number := self._moved[operand]) not in self._summed:
            return number, matrix
        products, total = self._summed[number]
        return products, _after(matrix, total)

    def _matmul(self, node: MatMul, box: _Box) -> Node:
        loop, operands, factors = node.bilinear, [], []
        lengths = box.shape + loop.lengths[loop.kept :]
        for factor in () if box.is_whole else loop.factors:
            if math.prod(lengths[i] for i in factor.indices) == math.prod(lengths):
                return self._with_vector(node, box, lengths, factor.indices)
        for operand, factor in zip(node.operands, loop.factors, strict=True):
            if (own := _factor_box(node, factor, box)).is_whole:
                operands.append(self._moved[operand])
                factors.append(factor)
            else:
                operands.append(self._part(own, factor.transposition, operand))
                factors.append(Factor(tuple(i for i in factor.indices if lengths[i] > 1)))
        loop = replace(loop, lengths=lengths, factors=(factors[0], factors[1]))
        return MatMul(operands[0], operands[1], loop, box.shape, node.label)

    def _with_vector(self, node: MatMul, box: _Box, lengths: Shape, order: Indices) -> Affine:
        """One factor has all the indices, in this order. So the products are no more than its
        elements, and taking them elementwise needs a tenth of the rotations."""
        shape, operands = tuple(lengths[i] for i in order), []
        for operand, factor in zip(node.operands, node.bilinear.factors, strict=True):
            own, spread = (
                _factor_box(node, factor, box),
                contractions.loop(lengths, factor.indices, order),
            )
            operands.append(self._part(own, factor.transposition, operand, spread))
        products = self._append(Product(operands[0], operands[1], shape, node.label))
        total = contractions.loop(lengths, order, tuple(range(node.bilinear.kept)))
        self._summed[len(self._nodes)] = products, total
        return Affine(((products, total),), np.zeros(total.shape[0]), box.shape, node.label)

    def _between(self, box: _Box, matrix: Linear, operand: int) -> Linear:
        """The map from what is left of the operand to the box."""
        if not box.is_whole:
            matrix = _after(box.slicing(), matrix)
        own = self._boxes[operand]
        return matrix if own.is_whole else _after(matrix, own.padding())

    def _part(
        self, box: _Box, move: Linear | None, operand: int, then: Contraction | None = None
    ) -> int:
        """A node that holds just the box of the operand, after the `move` and before `then`."""
        number, old = self._moved[operand], self._graph.nodes[operand]
        if move is then is None and np.array_equal(box.flags(), self._boxes[operand].flags()):
            return number
        matrix = self._between(box, move or contractions.identity(old.size), operand)
        matrix, shape = (_after(then, matrix), then.output_shape) if then else (matrix, box.shape)
        if isinstance(matrix, Contraction) and matrix.is_scalar:
            return number
        if not isinstance(node := self._nodes[number], Affine):
            bias = np.zeros(matrix.shape[0])
            return self._append(Affine(((number, matrix),), bias, shape, "Slice"))
        terms = tuple((i, _after(matrix, inner)) for i, inner in node.terms)
        return self._append(Affine(terms, matrix.apply(node.bias), shape, node.label))


def _move(windows: list[Window]) -> Linear:
    return simplified(contractions.pooling(windows))


def _after(outer: Linear, inner: Linear) -> Linear:
    if (folded := fold(simplified(outer), [simplified(inner)])) is None:
        raise _UncutError
    (both,), was_sparse = folded, isinstance(outer, Sparse) or isinstance(inner, Sparse)
    if isinstance(both, Sparse) and not was_sparse and both.uses > _MOST_SPELLED:
        raise _UncutError
    return both
