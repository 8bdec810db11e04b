"""A graph's derivatives at some inputs: small errors carried forward, and gradients back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from ..ir.graph import Activation, Affine, Graph, MatMul, Polynomial, Product
from ..ir.matrices import Array


class Derivatives:
    """`values` are every node's. `slopes` may stand in for those of some elementwise functions."""

    def __init__(
        self, graph: Graph, values: Sequence[Array], slopes: Mapping[int, Array] | None = None
    ) -> None:
        self._graph, self._values, self._slopes = graph, values, slopes or {}

    def forward(self, error_at: Callable[[int], Array | None]) -> list[Array]:
        """By output, what the errors that enter at each node add up to."""
        graph, errors = self._graph, dict[int, Array]()
        ends = {output.node for output in graph.outputs}
        for number in range(len(graph.nodes)):
            parts = [*self._pushed(number, errors), error_at(number)]
            if found := [part for part in parts if part is not None]:
                errors[number] = sum(found[1:], found[0])
            for spent in set(graph.spent[number]) - ends:
                errors.pop(spent, None)
        return [errors.get(x.node, np.zeros_like(self._values[x.node])) for x in graph.outputs]

    def backward(self, seeds: Mapping[int, Array]) -> Iterator[tuple[int, Array]]:
        """The gradient of the sum of `seeds` times their nodes' values, by each node that it
        depends on, from the last."""
        gradients = dict(seeds)
        while gradients:
            gradient = gradients.pop(number := max(gradients))
            yield number, gradient
            for operand, part in self._pulled(number, gradient):
                gradients[operand] = gradients[operand] + part if operand in gradients else part

    def _pushed(self, number: int, errors: Mapping[int, Array]) -> list[Array]:
        """What each operand's error makes of this node's."""
        node = self._graph.nodes[number]
        if isinstance(node, Affine):
            return [matrix.apply(errors[i]) for i, matrix in node.terms if i in errors]
        if isinstance(node, MatMul):
            left, right = (self._values[i] for i in node.operands)
            pairs = (errors.get(node.left), right), (left, errors.get(node.right))
            return [node.bilinear.apply(a, b) for a, b in pairs if a is not None and b is not None]
        return [errors[i] * factor for i, factor in self._factors(number) if i in errors]

    def _pulled(self, number: int, gradient: Array) -> list[tuple[int, Array]]:
        """What this node's gradient adds to each operand's."""
        node = self._graph.nodes[number]
        if isinstance(node, Affine):
            return [(i, matrix.apply_transposed(gradient)) for i, matrix in node.terms]
        if isinstance(node, MatMul):
            sides = enumerate((node.operands, node.operands[::-1]))
            pulled = node.bilinear.pulled
            return [(i, pulled(side, gradient, self._values[other])) for side, (i, other) in sides]
        return [(i, gradient * factor) for i, factor in self._factors(number)]

    def _factors(self, number: int) -> Iterator[tuple[int, Array]]:
        """An elementwise node's derivative by each operand."""
        node, values = self._graph.nodes[number], self._values
        if number in self._slopes:
            yield node.operands[0], self._slopes[number]
        elif isinstance(node, Product):
            yield node.left, values[node.right]
            yield node.right, values[node.left]
        elif isinstance(node, Polynomial):
            yield node.operand, node.slope(values[node.operand])
        elif isinstance(node, Activation):
            x = values[node.operand].astype(np.float64, copy=False)
            step = 2.0**-24 * np.abs(x).max(axis=1, keepdims=True) + 2.0**-200
            slope = (node.function(x + step) - node.function(x)) / step
            yield node.operand, slope.astype(values[number].dtype, copy=False)
