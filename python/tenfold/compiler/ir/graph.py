"""The compiler's intermediate form: affine maps, elementwise products and activations.

Every value is one sample's tensor, flattened row-major, so a node may read an operand in any shape
of the same size. Operands are indices into `Graph.nodes`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tenfold import _native

from .linear import Linear
from .matrices import Shape

_VALUES_AT_ONCE = 1 << 24

Domain = tuple[float, float]
EVERYWHERE: Domain = (-math.inf, math.inf)


class _Shaped:
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Input(_Shaped):
    """An encrypted input. `shape` is that of one sample, without the batch axis."""

    name: str
    shape: Shape

    @property
    def label(self) -> str:
        return self.name

    @property
    def operands(self) -> tuple[int, ...]:
        return ()


@dataclass(frozen=True, eq=False)
class Product(_Shaped):
    """The elementwise product of two nodes of equal size; a square has `left == right`."""

    left: int
    right: int
    shape: Shape
    label: str

    @property
    def operands(self) -> tuple[int, ...]:
        return (self.left, self.right)


@dataclass(frozen=True, eq=False)
class Affine(_Shaped):
    """`bias` plus the sum of `matrix @ node` over one or more terms, each on a different node."""

    terms: tuple[tuple[int, Linear], ...]
    bias: NDArray[np.float64]
    shape: Shape
    label: str

    @property
    def operands(self) -> tuple[int, ...]:
        return tuple(operand for operand, _ in self.terms)


@dataclass(frozen=True, eq=False)
class Activation(_Shaped):
    """Any elementwise function of an affine node that nothing else reads, so that each element can
    be scaled there for free. The compiler replaces it with a polynomial.

    An operand outside `domain` is refused. A guard has no sharp edge, so one just outside may pass,
    and then gets the function's value. `error` is the most that its polynomial may be off.
    """

    operand: int
    function: Callable[[NDArray[np.float64]], NDArray[np.float64]]
    shape: Shape
    label: str
    domain: Domain = EVERYWHERE
    error: float = math.inf

    @property
    def operands(self) -> tuple[int, ...]:
        return (self.operand,)


@dataclass(frozen=True, eq=False)
class Polynomial(_Shaped):
    """What stands for an activation: a Chebyshev series, whose operand must stay within [-1, 1].

    It is fitted up to ±`reach`, a little further, and its guard must be sure to trip by there.
    """

    operand: int
    coefficients: NDArray[np.float64]
    shape: Shape
    label: str
    reach: float

    @property
    def operands(self) -> tuple[int, ...]:
        return (self.operand,)

    def function(self, x: NDArray[np.float64], limit: float = 1.0) -> NDArray[np.float64]:
        """NaN beyond the interval, where the encrypted model refuses."""
        return np.where(np.abs(x) <= limit, _series(self.coefficients, x), np.nan)

    def slope(self, x: NDArray[np.float64]) -> NDArray[np.float64]:
        return _series(np.polynomial.chebyshev.chebder(self.coefficients), x)


def _series(coefficients: NDArray[Any], x: NDArray[np.float64]) -> NDArray[np.float64]:
    # A matrix leaves its batch transposed, and this then needs no copy.
    order: Literal["C", "F"] = "F" if x.flags.f_contiguous else "C"
    return _native.chebyshev(coefficients.tolist(), x.ravel(order)).reshape(x.shape, order=order)


Node = Input | Product | Affine | Activation | Polynomial


@dataclass(frozen=True, eq=False)
class Output:
    """A result. `shape` is that of one sample, without the batch axis."""

    name: str
    shape: tuple[int, ...]
    node: int


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in topological order, inputs first. Every other node contributes to an output."""

    nodes: tuple[Node, ...]
    outputs: tuple[Output, ...]

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(node for node in self.nodes if isinstance(node, Input))

    def evaluate(
        self, inputs: Sequence[NDArray[np.floating]], *, lenient: bool = False, single: bool = False
    ) -> list[NDArray[np.float64]]:
        """Returns every node's value. Inputs and values have the shape `(batch, size)`.

        If `lenient`, a polynomial takes all that its guard might let pass. If `single`, each
        value is rounded to float32.
        """
        values = [
            np.asarray(batch, dtype=np.float64).reshape(len(batch), node.size)
            for node, batch in zip(self.inputs, inputs, strict=True)
        ]
        for number, node in enumerate(self.nodes):
            if isinstance(node, Product):
                values.append(values[node.left] * values[node.right])
            elif isinstance(node, Affine):
                terms = (matrix.apply(values[operand]) for operand, matrix in node.terms)
                values.append(sum(terms, node.bias))
            elif isinstance(node, Polynomial) and lenient:
                values.append(node.function(values[node.operand], node.reach))
            elif isinstance(node, Activation | Polynomial):
                values.append(node.function(values[node.operand]))
            if single:
                values[number] = values[number].astype(np.float32).astype(np.float64)
        return values

    def evaluate_in_parts(
        self, inputs: Sequence[NDArray[np.floating]]
    ) -> Iterator[list[NDArray[np.float64]]]:
        """Every node's value, for a few samples at a time, which bounds the memory."""
        step = max(1, _VALUES_AT_ONCE // sum(node.size for node in self.nodes))
        for start in range(0, len(inputs[0]), step):
            yield self.evaluate([batch[start : start + step] for batch in inputs])

    def results(self, inputs: Sequence[NDArray[np.floating]]) -> list[NDArray[np.float64]]:
        """Each output, with the shape `(batch, size)`."""
        parts = self.evaluate_in_parts(inputs)
        outputs = [[values[output.node] for output in self.outputs] for values in parts]
        return [np.concatenate(output) for output in zip(*outputs, strict=True)]

    @property
    def work(self) -> int:
        """Roughly the operations that one sample takes in the clear."""
        affine = (node for node in self.nodes if isinstance(node, Affine))
        entries = sum(matrix.uses for node in affine for _, matrix in node.terms)
        return entries + 16 * sum(node.size for node in self.nodes)
