"""A scheme for encrypted arrays that encrypts nothing, and records each operation in a builder.

A vector may also hold plain numbers, which the builder simply computes with.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from scipy.sparse import coo_array

from tenfold._native import Operation, Product
from tenfold._util.conversion import MAX_ELEMENTS
from tenfold.array.array import EncryptedArray
from tenfold.array.packing import Packing, Shape
from tenfold.array.prepared import Prepared
from tenfold.array.ranges import Interval
from tenfold.array.scheme import RealScheme
from tenfold.array.vector import Plain, Positions, Vector
from tenfold.compiler.ir import products
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.linear import Contraction, Sparse
from tenfold.compiler.ir.matrices import Array, check_entries
from tenfold.compiler.ir.tensor import Tensor, Value, check_elements
from tenfold.compiler.ir.windows import Window
from tenfold.compiler.lowering.decisions import decide
from tenfold.errors import UnsupportedError

# More than any ring allows. The compiler finds the real depth.
_DEPTH = 1 << 16
_NO_KEYS = (
    "a function that is being compiled has no keys or ciphertexts. Compute only with its arguments "
    "and plain numbers."
)


class NoKeysError(UnsupportedError, AttributeError):
    """A function that is being compiled asked for what only a real context or array has."""


class TracedVector(Vector):
    __slots__ = ("builder", "is_decided", "is_smooth", "value")

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder, self.value = builder, value
        # Whether it is a comparison's 0 or 1; and whether it was computed from one whose smooth
        # step the user accepted.
        self.is_decided = self.is_smooth = False

    @property
    def size(self) -> int:
        return self.value.size

    @property
    def depth(self) -> int:
        return _DEPTH

    @property
    def error(self) -> float:
        raise NoKeysError(_NO_KEYS)

    @property
    def ciphertexts(self) -> int:
        return 0

    @property
    def nbytes(self) -> int:
        return 0

    def _record(self, name: str, operation: Callable[..., Value], *operands: Any) -> TracedVector:
        self.builder.operator = name
        values = (x.value if isinstance(x, TracedVector) else x for x in operands)
        result = TracedVector(self.builder, operation(self.value, *values))
        result.is_smooth = any(
            isinstance(x, TracedVector) and x.is_smooth for x in (self, *operands)
        )
        return result

    def negate(self) -> TracedVector:
        return self.multiply_plain(np.asarray(-1.0))

    def add(self, other: TracedVector) -> TracedVector:
        return self._record("add", self.builder.add, other)

    def subtract(self, other: TracedVector) -> TracedVector:
        return self._record("subtract", self.builder.subtract, other)

    def multiply(self, other: TracedVector) -> TracedVector:
        return self._record("multiply", self.builder.multiply, other)

    def add_plain(self, values: Plain) -> TracedVector:
        return self._record("add", self.builder.add, values)

    def multiply_plain(self, values: Plain) -> TracedVector:
        return self._record("multiply", self.builder.multiply, values)

    def contract(
        self,
        packing: Packing,
        operation: Operation,
        weights: Plain | Prepared | None,
        target: Packing | None,
    ) -> tuple[TracedVector, Packing]:
        result = target or packing.like(tuple(operation.shape))
        windows = tuple(Window(*fields) for fields in operation.windows)
        if not all(window.inputs and window.outputs for window in windows):
            nothing = np.zeros(0, np.uint32)
            return self.transform(nothing, nothing, None, result.size), result
        flat = np.ones(1) if weights is None else np.array(weights, order="C").ravel()
        matrix, shape = Contraction(windows, flat, tuple(operation.order)), (result.size,)

        if weights is None and matrix.is_scalar:
            return self, result
        if weights is None and isinstance(tensor := self.value, Tensor):
            return self._record(
                "linear", lambda _: self.builder.move(matrix, tensor, shape, None)
            ), result
        return self._record("linear", lambda x: self.builder.linear(matrix, x, shape, None)), result

    def product(
        self, packing: Packing, other: TracedVector, other_packing: Packing, product: Product
    ) -> tuple[TracedVector, Packing]:
        result = packing.like(product.shape)
        if 0 in product.shape + product.summed:
            nothing = np.zeros(0, np.uint32)
            return self.transform(nothing, nothing, None, result.size), result

        def flat(left: Value, right: Value) -> Value:
            return products.reshaped(
                products.product(self.builder, product, left, right), (result.size,)
            )

        return self._record("matmul", flat, other), result

    def transform(
        self, rows: Positions, columns: Positions, weights: Plain | None, size: int
    ) -> TracedVector:
        if isinstance(self.value, Tensor):
            check_elements((size,))
            check_entries(len(rows))
        data = np.ones(len(rows)) if weights is None else weights
        where = (rows.astype(np.int32), columns.astype(np.int32))
        matrix = Sparse(coo_array((data, where), shape=(size, self.size), dtype=float).tocsr())
        return self._record("linear", lambda x: self.builder.linear(matrix, x, (size,), None))

    def fold(self, length: int, size: int) -> TracedVector:
        columns = np.flatnonzero(np.arange(self.size) % length < size).astype(np.uint32)
        return self.transform(columns % np.uint32(length), columns, None, size)

    def activate(
        self, function: Callable[[Array], Array], name: str, domain: Interval
    ) -> TracedVector:
        return self._record(name, lambda x: self.builder.activate(x, function, domain=domain))

    def compare(self, step: Callable[[Array], Array], is_sharp: bool) -> TracedVector:
        if is_sharp:
            result = self._record("greater", lambda x: decide(self.builder, x, step))
        else:
            result = self._record("greater", self.builder.activate, step)
        result.is_decided, result.is_smooth = is_sharp, not is_sharp or result.is_smooth
        return result

    def as_condition(self, packing: Packing) -> TracedVector:
        if self.is_decided or self.is_smooth:
            return self
        return self._record("where", lambda x: decide(self.builder, x))

    def store(self, *_: object) -> NoReturn:
        raise NoKeysError(_NO_KEYS)


def _elementwise(function: Callable[[Any], Any]) -> Callable[[Array], Array]:
    """`function` may take a list of numbers, or like those of `math` only one."""

    def one(value: float) -> Any:
        try:
            return function(value)
        except (ValueError, ArithmeticError):
            return np.nan

    def each(values: Array) -> Array:
        try:
            result = function(values.flatten())
        except (TypeError, ValueError):
            result = None
        if np.shape(result) != (values.size,):
            result = [one(value) for value in values.ravel().tolist()]
        return np.asarray(result, np.float64).reshape(values.shape)

    return each


def _domain(function: Callable[[Array], Array], interval: Interval) -> Interval:
    """The ends of a stated interval that face a pole, or the end of where `function` is defined.

    Past any other end the compiler fits the function itself, so a value there is right or refused.
    """

    def is_needed(end: float, reach: float) -> bool:
        strip = np.linspace(end, end + reach, 257)
        nearest_zero = np.clip(0.0, strip.min(), strip.max())
        return not np.isfinite(function(np.append(strip, nearest_zero))).all()

    low, high = interval
    reach = 4 * (high - low)
    return low if is_needed(low, -reach) else -math.inf, high if is_needed(
        high, reach
    ) else math.inf


class Tracer(RealScheme):
    """Makes the arrays that a function is called on, and records their activations."""

    is_tracing = True

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self.depth, self.levels, self.slots = _DEPTH, _DEPTH, MAX_ELEMENTS

    def array(self, flat: Value, shape: Shape) -> EncryptedArray:
        vector = TracedVector(self._builder, flat)
        return EncryptedArray(self, vector, Packing(shape, None, self.slots))

    def activate(
        self, function: Callable[[Any], Any], x: EncryptedArray, interval: Any
    ) -> EncryptedArray:
        name, total = getattr(function, "__name__", "").strip("_"), _elementwise(function)
        domain = _domain(total, interval) if interval else (-math.inf, math.inf)
        vector: Any = x._vector
        return x._with(vector.activate(total, name if name.isidentifier() else "function", domain))

    def compare(
        self, step: Callable[[Any], Any], difference: EncryptedArray, is_sharp: bool
    ) -> EncryptedArray:
        """If it `is_sharp`, an input for which the smooth `step` is undecided is refused."""
        vector: Any = difference._vector
        return difference._with(vector.compare(_elementwise(step), is_sharp))

    def __getattr__(self, name: str) -> NoReturn:
        """The function sees this as its arrays' `context`, and may ask it to decrypt."""
        raise NoKeysError(_NO_KEYS)

    def __repr__(self) -> str:
        return "<the context of a function that is being compiled>"
