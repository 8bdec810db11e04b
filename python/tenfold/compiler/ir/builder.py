"""Turns operations on symbolic tensors into a graph.

The builder remembers which values are elementwise functions of which, so that a chain of such
operations with an activation in it becomes one activation. `finish` drops the nodes it replaces.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from .curves import IDENTITY, Curve
from .graph import EVERYWHERE, Activation, Affine, Domain, Graph, Input, Node, Output, Product
from .linear import Sparse
from .matrices import (
    Array,
    Shape,
    compose,
    picking_matrix,
    positions,
    row_matrix,
    total,
    worth_folding,
)
from .tensor import (
    Batch,
    Expression,
    Tensor,
    Value,
    check_elements,
    check_finite,
    is_number,
    joint_shape,
)


class Builder:
    """Collects nodes. All inputs come first; `operator` names the operation being traced."""

    def __init__(self) -> None:
        self.operator = ""
        self._nodes: list[Node] = []
        self._emitted: dict[Expression, int] = {}
        self._products: dict[frozenset[int], Expression] = {}
        self._curves: dict[Expression, tuple[Expression, Curve]] = {}

    def input(self, node: Input, shape: Shape, batch: Batch | None) -> Tensor:
        check_elements(shape)
        return Tensor(shape, self._identity(self._append(node)), batch)

    def adopt(self, graph: Graph, shape: Shape, batch: Batch | None) -> Tensor:
        """Starts from the first output of a finished graph, in place of inputs."""
        self._nodes = list(graph.nodes)
        return Tensor(shape, self._identity(graph.outputs[0].node), batch)

    def linear(self, matrix: csr_array, x: Value, shape: Shape, batch: Batch | None) -> Value:
        """Applies `matrix` to the flattened `x`."""
        if not isinstance(x, Tensor):
            return np.asarray(matrix @ x.ravel()).reshape(shape)
        return Tensor(shape, self._apply(matrix, x.expression), batch)

    def gather(self, x: Tensor, index: Array, batch: Batch | None) -> Tensor:
        """Picks elements of the flattened `x`, or zero for ABSENT, in the shape of `index`."""
        check_elements(index.shape)
        if np.array_equal(index.ravel(), np.arange(x.size)):
            return Tensor(index.shape, x.expression, batch)
        matrix = picking_matrix(np.ones(1), index.reshape(-1, 1), x.size)
        return Tensor(index.shape, self._apply(matrix, x.expression), batch)

    def add(self, left: Value, right: Value) -> Value:
        shape, batch = joint_shape(left, right)
        if not isinstance(left, Tensor) and not isinstance(right, Tensor):
            return np.asarray(left + right)
        traced = self._curve(np.add, (left, right), shape, rising=True)
        if traced and traced[1].activated and all(isinstance(x, Tensor) for x in (left, right)):
            return Tensor(shape, self._activation(*traced), batch)
        a, b = self._spread(left, shape), self._spread(right, shape)
        terms = dict(a.terms)
        for node, matrix in b.terms.items():
            terms[node] = total(terms[node], matrix) if node in terms else matrix
        return Tensor(shape, self._note(self._derive(terms, a.bias + b.bias, a, b), traced), batch)

    def multiply(self, left: Value, right: Value) -> Value:
        shape, batch = joint_shape(left, right)
        if not isinstance(left, Tensor) and not isinstance(right, Tensor):
            return np.asarray(left * right)
        traced = self._curve(np.multiply, (left, right), shape, rising=False)
        a, b = self._spread(left, shape), self._spread(right, shape)
        size = math.prod(shape)
        if not a.terms or not b.terms:
            factor, other = (b, a) if a.terms else (a, b)
            diagonal = row_matrix(factor.bias[:, None], positions((size, 1)), size)
            return Tensor(shape, self._note(self._apply(diagonal, other), traced), batch)
        if traced and traced[1].activated:
            return Tensor(shape, self._activation(*traced), batch)
        first, second = self._emit(a), self._emit(b)
        key = frozenset((first, second))
        if key not in self._products:
            product = Product(first, second, shape, self.operator)
            self._products[key] = self._note(self._identity(self._append(product)), traced)
        return Tensor(shape, self._products[key], batch)

    def subtract(self, left: Value, right: Value) -> Value:
        return self.add(left, self.multiply(right, np.asarray(-1)))

    def activate(
        self,
        x: Value,
        function: Callable[[Array], Array],
        *,
        rising: bool = False,
        domain: Domain = EVERYWHERE,
        error: float = math.inf,
    ) -> Value:
        """Applies `function`, which treats each element of an array of any shape alike.

        `rising` promises that it never decreases, which lets it change places with a maximum.
        Outside `domain`, whose ends may be infinite, `x` is refused. `error` is the most that its
        polynomial may be off, whatever the goals.
        """
        if (domain != EVERYWHERE or error < math.inf) and isinstance(x, Tensor):
            # A guard watches an activation's operand, so nothing before this is fused with it.
            curve = Curve.of(function, [IDENTITY], self.operator, rising=False)
            curve = replace(curve, activated=True, domain=domain)
            return Tensor(x.shape, self._activation(x.expression, curve, error), x.batch)
        result = self.fuse(function, x, rising=rising)
        assert result is not None
        return result

    def fuse(
        self, function: Callable[..., Array], *operands: Value, rising: bool = False
    ) -> Value | None:
        """An elementwise function of several operands, as one activation.

        That takes operands that are numbers or functions of one tensor. With others it is None.
        """
        shape, batch = joint_shape(*operands)
        plain = [x for x in operands if not isinstance(x, Tensor)]
        if len(plain) == len(operands):
            return np.asarray(function(*plain))
        traced = self._curve(function, operands, shape, rising)
        if traced is None:
            return None
        return Tensor(shape, self._activation(traced[0], replace(traced[1], activated=True)), batch)

    def source(self, x: Tensor) -> tuple[Tensor, Curve]:
        """The earliest tensor that `x` is an elementwise function of, and that function."""
        root, curve = self._curves.get(x.expression, (x.expression, IDENTITY))
        return Tensor(x.shape, root, x.batch), curve

    def materialise(self, x: Value) -> Value:
        """Gives `x` a node of its own, so that its matrices are not folded into each of its
        readers.

        That costs no depth if `x` is computed beside an activation, which is deeper.
        """
        if not isinstance(x, Tensor) or not x.expression.terms:
            return x
        return Tensor(x.shape, self._identity(self._emit(x.expression)), x.batch)

    def output(self, name: str, value: Value, shape: Shape) -> Output:
        check_elements(value.shape)
        return Output(name, shape, self._emit(self._spread(value, value.shape)))

    def finish(self, outputs: Sequence[Output]) -> Graph:
        """Returns the graph without the nodes that no output needs."""
        live = {output.node for output in outputs}
        for index, node in reversed(list(enumerate(self._nodes))):
            if index in live or isinstance(node, Input):
                live.update((index, *node.operands))
        moved = {old: new for new, old in enumerate(sorted(live))}
        nodes = []
        for node in (self._nodes[old] for old in moved):
            if isinstance(node, Product):
                node = replace(node, left=moved[node.left], right=moved[node.right])
            elif isinstance(node, Activation):
                node = replace(node, operand=moved[node.operand])
            elif isinstance(node, Affine):
                node = replace(node, terms=tuple((moved[i], matrix) for i, matrix in node.terms))
            nodes.append(node)
        return Graph(tuple(nodes), tuple(replace(out, node=moved[out.node]) for out in outputs))

    def _append(self, node: Node) -> int:
        self._nodes.append(node)
        return len(self._nodes) - 1

    def _identity(self, node: int) -> Expression:
        size = self._nodes[node].size
        matrix = row_matrix(np.ones(1), positions((size, 1)), size)
        expression = Expression({node: matrix}, np.zeros(size))
        self._emitted[expression] = node
        return expression

    def _curve(
        self, function: Callable[..., Array], operands: Sequence[Value], shape: Shape, rising: bool
    ) -> tuple[Expression, Curve] | None:
        roots, parts = set(), list[Curve | float]()
        for x in operands:
            if isinstance(x, Tensor) and x.size == math.prod(shape):
                root, curve = self.source(x)
                roots.add(root.expression)
                parts.append(curve)
            elif not isinstance(x, Tensor) and is_number(x):
                parts.append(float(x.flat[0]))
            else:
                return None
        if len(roots) != 1:
            return None
        return roots.pop(), Curve.of(function, parts, self.operator, rising)

    def _note(self, result: Expression, traced: tuple[Expression, Curve] | None) -> Expression:
        if traced:
            self._curves[result] = traced
        return result

    def _activation(self, root: Expression, curve: Curve, error: float = math.inf) -> Expression:
        if not root.terms:
            return self._derive({}, curve(root.bias), root)
        # The copy gets a node of its own, which nothing else reads.
        operand = self._emit(replace(root))
        label = "+".join(curve.operators)
        node = Activation(operand, curve, (root.bias.size,), label, curve.domain, error)
        return self._note(self._identity(self._append(node)), (root, curve))

    def _derive(
        self, terms: Mapping[int, csr_array], bias: Array, *sources: Expression
    ) -> Expression:
        names = [name for source in sources for name in source.operators]
        return Expression(terms, bias, tuple(dict.fromkeys([*names, self.operator])))

    def _spread(self, value: Value, shape: Shape) -> Expression:
        if not isinstance(value, Tensor):
            return Expression({}, np.broadcast_to(value, shape).astype(np.float64).ravel())
        return self.gather(value, np.broadcast_to(positions(value.shape), shape), None).expression

    def _apply(self, matrix: csr_array, source: Expression) -> Expression:
        if not worth_folding(matrix, list(source.terms.values())):
            terms = {self._emit(source): matrix}
            return self._derive(terms, np.zeros(matrix.shape[0]))
        # Only an identity has terms and no operators.
        terms = {
            node: compose(matrix, inner) if source.operators else matrix
            for node, inner in source.terms.items()
        }
        # Terms with no entries are dropped, or their nodes would still count towards the depth.
        terms = {node: product for node, product in terms.items() if product.nnz}
        return self._derive(terms, matrix @ source.bias, source)

    def _emit(self, expression: Expression) -> int:
        if expression not in self._emitted:
            label = "+".join(expression.operators) or (
                "Identity" if expression.terms else "Constant"
            )
            terms = dict(expression.terms) or {
                0: csr_array((expression.bias.size, self._nodes[0].size))
            }
            for array in (expression.bias, *(matrix.data for matrix in terms.values())):
                check_finite(array, f"the folded layer {label}")
            node = Affine(
                tuple((i, Sparse(terms[i])) for i in sorted(terms)),
                expression.bias,
                expression.bias.shape,
                label,
            )
            self._emitted[expression] = self._append(node)
        return self._emitted[expression]
