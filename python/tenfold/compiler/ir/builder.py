"""Turns operations on symbolic tensors into a graph.

The builder remembers which values are elementwise functions of which, so that a chain of such
operations with an activation in it becomes one activation. `finish` drops the nodes it replaces.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeGuard

import numpy as np
from scipy.sparse import csr_array

from . import contractions
from .axes import simplified
from .bilinear import Bilinear
from .curves import IDENTITY, Curve
from .folding import fold
from .graph import (
    EVERYWHERE,
    MINUS_INFINITY,
    Activation,
    Affine,
    Domain,
    Exponential,
    Graph,
    Input,
    MatMul,
    Node,
    Output,
    Product,
    Softmax,
    live_graph,
)
from .linear import Contraction, Linear, Sparse
from .matrices import Array, Shape
from .sums import total
from .tensor import (
    Batch,
    Expression,
    Tensor,
    Value,
    check_elements,
    check_finite,
    check_uses,
    is_number,
    joint_shape,
)

# Up to this many elements are centred by one dense matrix, which saves a level.
_CENTRED_AT_ONCE = 256


class Builder:
    """Collects nodes. `operator` names the operation being traced."""

    def __init__(self) -> None:
        self.operator = ""
        self.nodes: list[Node] = []
        # The inputs whose samples are all 0 or 1, which may be masks, and the nodes made of those.
        self.of_flags: set[int] = set()
        self._emitted: dict[Expression, int] = {}
        self._products: dict[frozenset[int], Expression] = {}
        self._curves: dict[Expression, tuple[Expression, Curve]] = {}
        # What each transposed value was before, since a matrix product can read that as it lies.
        self._transposed: dict[Expression, tuple[Tensor, Contraction]] = {}
        # What each broadcast value was before, since a function of it is cheaper there.
        self._broadcast: dict[Expression, tuple[Tensor, Contraction]] = {}
        # The node that later sums read in place of a value's terms.
        self._settled: dict[Expression, Expression] = {}

    def input(
        self, node: Input, shape: Shape, batch: Batch | None, *, flags: bool = False
    ) -> Tensor:
        """`flags` says that its samples are all 0 or 1."""
        check_elements(shape)
        self.of_flags |= {len(self.nodes)} if flags else set()
        return Tensor(shape, self._identity(self.append(node)), batch)

    def adopt(self, graph: Graph, shape: Shape, batch: Batch | None) -> Tensor:
        """Starts from the first output of a finished graph, in place of inputs."""
        self.nodes = list(graph.nodes)
        return Tensor(shape, self._identity(graph.outputs[0].node), batch)

    def append(self, node: Node) -> int:
        if node.operands and self.of_flags.issuperset(node.operands):
            self.of_flags.add(len(self.nodes))
        self.nodes.append(node)
        return len(self.nodes) - 1

    def unfolded(self, node: Affine) -> Tensor:
        """The node's value as an expression, which further maps can be folded into."""
        return Tensor(node.shape, Expression(dict(node.terms), node.bias), None)

    def value(self, node: int) -> Tensor:
        return Tensor(self.nodes[node].shape, self._identity(node), None)

    def node(self, x: Tensor) -> int:
        return self._emit(x.expression, x.shape)

    def linear(self, matrix: Linear, x: Value, shape: Shape, batch: Batch | None) -> Value:
        """Applies `matrix` to the flattened `x`."""
        if isinstance(x, Tensor):
            return self.transform(matrix, x, shape, batch)
        check_uses(matrix)
        return simplified(matrix).apply(x.astype(np.float64, copy=False).ravel()).reshape(shape)

    def transform(self, matrix: Linear, x: Tensor, shape: Shape, batch: Batch | None) -> Tensor:
        """`linear`, for what is known to be encrypted."""
        check_elements(shape)
        check_uses(matrix)
        return Tensor(shape, self._apply(simplified(matrix), x), batch)

    def move(self, matrix: Linear, x: Tensor, shape: Shape, batch: Batch | None) -> Tensor:
        """`transform` by weights that are all 1. If it moves nothing, it is only a reshape."""
        check_elements(shape)
        if isinstance(matrix := simplified(matrix), Contraction) and matrix.is_scalar:
            return Tensor(shape, x.expression, batch)
        result = self.transform(matrix, x, shape, batch)
        if _is_transposition(matrix):
            source, earlier = self._transposed.get(x.expression, (x, None))
            both = fold(matrix, [earlier]) if earlier else None
            if both and _is_transposition(whole := both[0]):
                x, matrix = source, whole
            self._transposed[result.expression] = x, matrix
        elif _is_broadcast(matrix):
            self._broadcast[result.expression] = x, matrix
        return result

    def gather(self, x: Tensor, index: Array, batch: Batch | None) -> Tensor:
        """Picks elements of the flattened `x`, or zero for ABSENT, in the shape of `index`."""
        check_elements(index.shape)
        return self.move(contractions.picking(index.ravel(), x.size), x, index.shape, batch)

    def add(self, left: Value, right: Value) -> Value:
        shape, batch = joint_shape(left, right)
        if not isinstance(left, Tensor) and not isinstance(right, Tensor):
            return np.asarray(left + right)
        traced = self._curve(np.add, (left, right), shape, rising=True)
        if traced and traced[1].activated and all(isinstance(x, Tensor) for x in (left, right)):
            return Tensor(shape, self._activation(*traced, shape), batch)
        a, b = (self._spread(self._summand(*x), shape) for x in ((left, right), (right, left)))
        return Tensor(shape, self._note(self._sum(a, b, shape), traced), batch)

    def multiply(self, left: Value, right: Value) -> Value:
        shape, batch = joint_shape(left, right)
        if not isinstance(left, Tensor) and not isinstance(right, Tensor):
            return np.asarray(left * right)
        traced = self._curve(np.multiply, (left, right), shape, rising=False)
        for x, other in ((left, right), (right, left)):
            if isinstance(x, Tensor) and (factors := _known(other)) is not None:
                scaled = self.transform(
                    contractions.product(x.shape, shape, factors), x, shape, batch
                )
                self._note(scaled.expression, traced)
                return scaled
        if traced and traced[1].activated:
            return Tensor(shape, self._activation(*traced, shape), batch)
        first, second = (self._emit(self._spread(x, shape), shape) for x in (left, right))
        for x, other in ((left, right), (right, left)):
            if other.size < x.size:
                self._settle(x)
        key = frozenset((first, second))
        if key not in self._products:
            product = Product(first, second, shape, self.operator)
            self._products[key] = self._note(self._identity(self.append(product)), traced)
        return Tensor(shape, self._products[key], batch)

    def bilinear(self, loop: Bilinear, left: Tensor, right: Tensor, batch: Batch | None) -> Tensor:
        operands, factors = [], []
        for x, factor in zip((left, right), loop.factors, strict=True):
            source, transposition = self._transposed.get(x.expression, (x, None))
            operands.append(self._emit(source.expression, source.shape))
            factors.append(factor._replace(transposition=transposition))
        loop, shape = replace(loop, factors=(factors[0], factors[1])), loop.lengths[: loop.kept]
        node = MatMul(operands[0], operands[1], loop, shape, self.operator)
        return Tensor(shape, self._identity(self.append(node)), batch)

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
            return Tensor(x.shape, self._activation(x.expression, curve, x.shape, error), x.batch)
        result = self.fuse(function, x, rising=rising)
        assert result is not None
        return result

    def exponential(self, x: Tensor, error: float) -> Tensor:
        operand = self._emit(replace(x.expression), x.shape)
        node = Exponential(operand, np.exp, x.shape, self.operator, error=error)
        return Tensor(x.shape, self._identity(self.append(node)), x.batch)

    def softmax(self, x: Value, axis: int, *, log: bool = False) -> Value:
        if not isinstance(x, Tensor):
            return Softmax(0, axis, x.shape, self.operator, log).function(x)
        bias = np.maximum(x.expression.bias, MINUS_INFINITY)
        operand = self._emit(replace(x.expression, bias=bias), x.shape)
        node = Softmax(operand, axis, x.shape, self.operator, log)
        return Tensor(x.shape, self._identity(self.append(node)), x.batch)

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
        x, *others = (x for x in operands if isinstance(x, Tensor))
        if not others and x.expression in self._broadcast and all(map(is_number, plain)):
            source, spread = self._broadcast[x.expression]
            few = (source if own is x else np.asarray(_known(own)).flat[0] for own in operands)
            result = self.fuse(function, *few, rising=rising)
            assert isinstance(result, Tensor)
            return self.move(spread, result, shape, batch)
        traced = self._curve(function, operands, shape, rising)
        if traced is None:
            return None
        curve = replace(traced[1], activated=True)
        return Tensor(shape, self._activation(traced[0], curve, shape), batch)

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
        return Tensor(x.shape, self._identity(self._emit(x.expression, x.shape)), x.batch)

    def output(self, name: str, value: Value, shape: Shape) -> Output:
        check_elements(value.shape)
        return Output(name, shape, self._emit(self._spread(value, value.shape), shape))

    def finish(self, outputs: Sequence[Output]) -> Graph:
        """Returns the graph without the nodes that no output needs."""
        return live_graph(self.nodes, outputs)

    def _summand(self, x: Value, other: Value) -> Value:
        """`x`, in the form in which it is best added to `other`."""
        if not isinstance(x, Tensor):
            return x
        if isinstance(other, Tensor) and _is_statistic(x, other):
            return x if self._centres_at_once(x, other) else self.materialise(x)
        if _is_statistic(other, x):
            self._settle(x)
            return x
        return replace(x, expression=self._settled.get(x.expression, x.expression))

    def _centres_at_once(self, mean: Tensor, x: Tensor) -> bool:
        """Whether the mean can go into the maps of `x`. It would make a convolution dense."""
        maps = x.expression.terms
        if x.size > _CENTRED_AT_ONCE * mean.size or not all(map(_is_dense, maps.values())):
            return False
        spread = self._spread(mean, x.shape).terms
        return all(i in spread and _is_dense(total(own, spread[i])) for i, own in maps.items())

    def _settle(self, x: Value) -> None:
        """Gives a sum that is being normalised a node, for any later sum to read. A residual stream
        would otherwise gain a term with each block, and every norm would apply them all again."""
        if isinstance(x, Tensor) and sum(m.uses for m in x.expression.terms.values()) > x.size:
            self._settled[x.expression] = self._identity(self._emit(x.expression, x.shape))

    def _identity(self, node: int) -> Expression:
        size = self.nodes[node].size
        expression = Expression({node: contractions.identity(size)}, np.zeros(size))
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

    def _activation(
        self, root: Expression, curve: Curve, shape: Shape, error: float = math.inf
    ) -> Expression:
        if not root.terms:
            return self._derive({}, curve(root.bias), root)
        # The copy gets a node of its own, which nothing else reads.
        operand = self._emit(replace(root), shape)
        label = "+".join(curve.operators)
        node = Activation(operand, curve, shape, label, curve.domain, error)
        return self._note(self._identity(self.append(node)), (root, curve))

    def _derive(self, terms: Mapping[int, Linear], bias: Array, *sources: Expression) -> Expression:
        names = [name for source in sources for name in source.operators]
        return Expression(terms, bias, tuple(dict.fromkeys([*names, self.operator])))

    def _spread(self, value: Value, shape: Shape) -> Expression:
        if not isinstance(value, Tensor):
            return Expression({}, np.broadcast_to(value, shape).astype(np.float64).ravel())
        if value.size == math.prod(shape):
            return value.expression
        return self.move(contractions.product(value.shape, shape), value, shape, None).expression

    def _sum(self, a: Expression, b: Expression, shape: Shape) -> Expression:
        terms = dict(a.terms)
        for node, matrix in b.terms.items():
            if (both := total(terms[node], matrix) if node in terms else matrix) is None:
                # No one map is the sum, so the operand with the shorter history gets a node.
                a, b = sorted((a, b), key=lambda x: len(x.operators))
                return self._sum(self._identity(self._emit(replace(a), shape)), b, shape)
            terms[node] = both
        return self._derive(terms, a.bias + b.bias, a, b)

    def _apply(self, matrix: Linear, x: Tensor) -> Expression:
        source, bias = x.expression, np.zeros(matrix.shape[0])
        folded = fold(matrix, list(source.terms.values()))
        if folded is None:
            return self._derive({self._emit(source, x.shape): matrix}, bias)
        # Terms with no entries are dropped, or their nodes would still count towards the depth.
        terms = {node: m for node, m in zip(source.terms, folded, strict=True) if m.uses}
        return self._derive(terms, matrix.apply(source.bias) if source.bias.any() else bias, source)

    def _emit(self, expression: Expression, shape: Shape) -> int:
        if expression not in self._emitted:
            label = "+".join(expression.operators) or (
                "Identity" if expression.terms else "Constant"
            )
            terms = dict(expression.terms) or {
                0: Sparse(csr_array((expression.bias.size, self.nodes[0].size)))
            }
            for values in (expression.bias, np.array([m.largest for m in terms.values()])):
                check_finite(values, f"the folded layer {label}")
            node = Affine(
                tuple((i, terms[i]) for i in sorted(terms)), expression.bias, shape, label
            )
            self._emitted[expression] = self.append(node)
        return self._emitted[expression]


def _is_transposition(move: Linear) -> TypeGuard[Contraction]:
    return isinstance(move, Contraction) and all(window.elementwise for window in move.windows)


def _is_broadcast(move: Linear) -> TypeGuard[Contraction]:
    return isinstance(move, Contraction) and all(
        window.elementwise or (window.inputs == 1 and window.dense) for window in move.windows
    )


def _is_dense(matrix: Linear | None) -> bool:
    return isinstance(matrix, Contraction) and all(w.elementwise or w.dense for w in matrix.windows)


def _is_statistic(x: Value, of: Value) -> bool:
    """Whether `x` is a smaller linear function of the same nodes, as a mean is."""
    if not (isinstance(x, Tensor) and isinstance(of, Tensor) and x.size < of.size):
        return False
    return bool(x.expression.terms) and x.expression.terms.keys() == of.expression.terms.keys()


def _known(x: Value) -> Array | None:
    """Its numbers, unless it depends on an input."""
    if not isinstance(x, Tensor):
        return x
    return None if x.expression.terms else x.expression.bias.reshape(x.shape)
