"""The compiler's intermediate form: affine maps, elementwise products and activations.

Every value is one sample's tensor, flattened row-major, so a node may read an operand in any shape
of the same size. Operands are indices into `Graph.nodes`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import special

from tenfold import _native

from .bilinear import Bilinear
from .linear import Linear
from .matrices import Array, Shape

# A part of a batch keeps its largest value within the first count, for the cache. It grows towards
# the second if that spreads the reading of the weights over more samples.
_PART_VALUES = 1 << 19, 1 << 23

Domain = tuple[float, float]
EVERYWHERE: Domain = (-math.inf, math.inf)
# What stands for it in a mask, since it can be multiplied by zero. It rounds to it in float32.
MINUS_INFINITY = -(2.0**128)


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
class MaskInput(Input):
    """An input whose every element is 0 or 1, such as a padding mask."""


@dataclass(frozen=True, eq=False)
class FlagInput(Input):
    """An input of which few values can occur, such as the digits of a number.

    `examples` are some that drive the model hard, since no blend of them is valid. Its readers'
    patterns are secret, so the client never arranges it for them.
    """

    examples: Array
    # Whether a batch takes all the slots of a ciphertext, even one that does not fill them.
    takes_all_slots: bool = False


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
class MatMul(_Shaped):
    """A matrix product of two nodes, or a stack of them. The two may be the same."""

    left: int
    right: int
    bilinear: Bilinear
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
    # What each element is known to lie within, beyond what interval arithmetic can prove.
    within: tuple[Array, Array] | None = None

    @property
    def operands(self) -> tuple[int, ...]:
        return tuple(operand for operand, _ in self.terms)

    def apply(self, operands: Sequence[Array]) -> Array:
        pairs = zip(self.terms, operands, strict=True)
        parts = (matrix.apply(x) for (_, matrix), x in pairs)
        total = next(parts)
        for part in parts:
            total += part
        total += self._single_bias if total.dtype == np.float32 else self.bias
        return total

    @cached_property
    def _single_bias(self) -> Array:
        return self.bias.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Dropped(Affine):
    """1 where a mask leaves a score out, and else 0. Its readers give it a huge negative weight."""


@dataclass(frozen=True, eq=False)
class Combination(Affine):
    """The plain sum of its operands and one number. With no weights to round, it takes no more
    modulus than the product that its first operand may be."""


@dataclass(frozen=True, eq=False)
class Pick(Affine):
    """Its weights are whole numbers, so it takes no modulus where each element is a ciphertext.

    Several operands must be plain `Affine` nodes, which can be given one scale.
    """


@dataclass(frozen=True, eq=False, kw_only=True)
class Shift(Affine):
    """Each element is its operand's `step` further on, in runs of `run`, a power of two.

    The last `step` of a run may get any elements of the operand, so nothing may depend on them.
    It is then a bare rotation, which takes no modulus, wherever a ciphertext holds whole runs.
    """

    step: int
    run: int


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
class Exponential(Activation):
    """The exponential inside a softmax. Room above its operand's values costs precision, and is of
    no use, since their sum would be refused."""


@dataclass(frozen=True, eq=False)
class Softmax(_Shaped):
    """Along `axis`, of an affine node that nothing else reads. It lasts only until a front end has
    the whole graph, on which `lowering.softmax` measures the scores and replaces it."""

    operand: int
    axis: int
    shape: Shape
    label: str
    log: bool = False

    @property
    def operands(self) -> tuple[int, ...]:
        return (self.operand,)

    def function(self, x: Array) -> Array:
        normalise = special.log_softmax if self.log else special.softmax
        return np.asarray(normalise(x.reshape(-1, *self.shape), 1 + self.axis)).reshape(x.shape)


@dataclass(frozen=True, eq=False)
class Polynomial(_Shaped):
    """What stands for an activation: a Chebyshev series, whose operand must stay within [-1, 1].

    It is fitted up to ±`reach`, a little further, and its guard must be sure to trip by there. It
    is not `guarded` if its operand is an earlier polynomial, which keeps within that interval.
    """

    operand: int
    coefficients: NDArray[np.float64]
    shape: Shape
    label: str
    reach: float
    guarded: bool = True
    # Whether it is part of a norm or a softmax.
    normalises: bool = False

    @property
    def operands(self) -> tuple[int, ...]:
        return (self.operand,)

    @property
    def depth(self) -> int:
        return (len(self.coefficients) - 1).bit_length()

    def accepted_values(self) -> NDArray[np.float64]:
        """Its values on a fine grid of all that its guard may let pass."""
        end = self.reach if self.guarded else 1.0
        return self.function(np.linspace(-end, end, 8 * len(self.coefficients)), end)

    def function(self, x: Array, limit: float = 1.0) -> Array:
        """NaN beyond the interval, where the encrypted model refuses."""
        return _evaluate(self._series, x, limit)

    def slope(self, x: Array) -> Array:
        return _evaluate(self._derivative, x, math.inf)

    @cached_property
    def _series(self) -> _native.ChebyshevSeries:
        return _native.ChebyshevSeries(self.coefficients.tolist())

    @cached_property
    def _derivative(self) -> _native.ChebyshevSeries:
        return _native.ChebyshevSeries(np.polynomial.chebyshev.chebder(self.coefficients).tolist())


def _evaluate(series: _native.ChebyshevSeries, x: Array, limit: float) -> Array:
    # A matrix may leave its batch transposed, and this then needs no copy.
    order: Literal["C", "F"] = "F" if x.flags.f_contiguous else "C"
    evaluate = series.single if x.dtype == np.float32 else series.double
    return evaluate(x.ravel(order), limit).reshape(x.shape, order=order)


Node = Input | Product | MatMul | Affine | Activation | Softmax | Polynomial


def renumbered(node: Node, moved: Mapping[int, int]) -> Node:
    """The node with each operand at its new number."""
    match node:
        case Product() | MatMul():
            return replace(node, left=moved[node.left], right=moved[node.right])
        case Activation() | Softmax() | Polynomial():
            return replace(node, operand=moved[node.operand])
        case Affine():
            return replace(node, terms=tuple((moved[i], matrix) for i, matrix in node.terms))
        case Input():
            return node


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

    @property
    def normalises(self) -> bool:
        return any(isinstance(node, Polynomial) and node.normalises for node in self.nodes)

    @property
    def flag_inputs(self) -> list[FlagInput]:
        return [node for node in self.inputs if isinstance(node, FlagInput)]

    def value(self, number: int, operands: Sequence[Array], *, lenient: bool = False) -> Array:
        """A node's value from its operands', in their type, which is float32 or float64.

        If `lenient`, a polynomial takes all that its guard might let pass.
        """
        node = self.nodes[number]
        if isinstance(node, Product):
            return np.asarray(operands[0] * operands[1])
        if isinstance(node, MatMul):
            return node.bilinear.apply(*operands)
        if isinstance(node, Affine):
            return node.apply(operands)
        if isinstance(node, Polynomial):
            return node.function(operands[0], node.reach if lenient else 1.0)
        assert isinstance(node, Activation | Softmax)
        return np.asarray(node.function(operands[0]), operands[0].dtype)

    def walk(
        self, known: Sequence[Array], *, lenient: bool = False, rounded: bool = False
    ) -> Iterator[tuple[int, Array]]:
        """Each node's number and value in turn, letting go of a value once it has been read.

        `known` are the values of the first nodes, at least of the inputs, with the shape
        `(batch, size)`. If `rounded`, each value is rounded to float32.
        """
        values = dict[int, Array]()
        for number, node in enumerate(self.nodes):
            if number < len(known):
                value = known[number]
            else:
                value = self.value(number, [values[i] for i in node.operands], lenient=lenient)
            values[number] = value.astype(np.float32).astype(value.dtype) if rounded else value
            yield number, values[number]
            for spent in self.spent[number]:
                del values[spent]

    @cached_property
    def spent(self) -> list[list[int]]:
        """By node, the values that no later node reads."""
        last = {i: n for n, node in enumerate(self.nodes) for i in (n, *node.operands)}
        spent = [list[int]() for _ in self.nodes]
        for value, reader in last.items():
            spent[reader].append(value)
        return spent

    def outputs_from(
        self, known: Sequence[Array], *, lenient: bool = False, rounded: bool = False
    ) -> list[Array]:
        """Where a `walk` ends."""
        ends = {output.node for output in self.outputs}
        found = {i: x for i, x in self.walk(known, lenient=lenient, rounded=rounded) if i in ends}
        return [found[output.node] for output in self.outputs]

    def evaluate(self, inputs: Sequence[Array]) -> list[NDArray[np.float64]]:
        """Every node's value, in float64 and with the shape `(batch, size)`."""
        return [value for _, value in self.walk(self._doubles(inputs))]

    def results(self, inputs: Sequence[Array]) -> list[NDArray[np.float64]]:
        """As `evaluate`, but only each output, and in bounded memory."""
        parts = ([batch[part] for batch in inputs] for part in self.parts(len(inputs[0])))
        outputs = [self.outputs_from(self._doubles(part)) for part in parts]
        return [np.concatenate(output) for output in zip(*outputs, strict=True)]

    def _doubles(self, inputs: Sequence[Array]) -> list[Array]:
        pairs = zip(self.inputs, inputs, strict=True)
        return [np.asarray(x, np.float64).reshape(len(x), node.size) for node, x in pairs]

    def parts(self, count: int) -> list[slice]:
        """Cuts a batch into the parts that are quickest to evaluate."""
        return [slice(start, start + self.part_size) for start in range(0, count, self.part_size)]

    @cached_property
    def part_size(self) -> int:
        least, most = (limit // max(node.size for node in self.nodes) for limit in _PART_VALUES)
        weights = sum(matrix.weights.size for matrix in self.matrices)
        return max(least, min(most, 4 * weights // self.size), 1)

    @property
    def matrices(self) -> list[Linear]:
        return [m for node in self.nodes if isinstance(node, Affine) for _, m in node.terms]

    @cached_property
    def size(self) -> int:
        """The elements of all the values of one sample."""
        return sum(node.size for node in self.nodes)

    @cached_property
    def work(self) -> int:
        """Roughly the operations that one sample takes in the clear."""
        products = sum(node.bilinear.uses for node in self.nodes if isinstance(node, MatMul))
        return sum(matrix.uses for matrix in self.matrices) + products + 16 * self.size


def live_graph(nodes: Sequence[Node], outputs: Sequence[Output]) -> Graph:
    """The graph of the inputs, and after them those other nodes that an output needs."""
    live = {output.node for output in outputs}
    for index, node in reversed(list(enumerate(nodes))):
        if index in live or isinstance(node, Input):
            live.update((index, *node.operands))
    order = sorted(live, key=lambda index: (not isinstance(nodes[index], Input), index))
    moved = {old: new for new, old in enumerate(order)}
    kept = tuple(renumbered(nodes[old], moved) for old in moved)
    return Graph(kept, tuple(replace(output, node=moved[output.node]) for output in outputs))
