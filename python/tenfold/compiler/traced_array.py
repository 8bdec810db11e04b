"""A scheme for encrypted arrays that encrypts nothing, and records each operation in a builder.

A vector may also hold plain numbers, which the builder simply computes with.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from scipy.sparse import coo_array

from ..array.array import EncryptedArray
from ..array.packing import Packing, Shape
from ..array.real import Context
from ..array.vector import Plain, Positions, Vector
from ..conversion import MAX_ELEMENTS
from ..errors import UnsupportedError
from .builder import Builder
from .matrices import Array, check_entries
from .tensor import Tensor, Value, check_elements

# More than any ring allows. The compiler finds the real depth.
_DEPTH = 1 << 16


def _absent(*args: Any, **options: Any) -> NoReturn:
    raise UnsupportedError(
        "a function that is being compiled has no keys or ciphertexts. Compute only with its "
        "arguments and plain numbers."
    )


class TracedVector(Vector):
    __slots__ = ("builder", "value")

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder, self.value = builder, value

    @property
    def size(self) -> int:
        return self.value.size

    @property
    def depth(self) -> int:
        return _DEPTH

    @property
    def error(self) -> float:
        _absent()

    @property
    def ciphertexts(self) -> int:
        return 0

    @property
    def nbytes(self) -> int:
        return 0

    def _record(self, name: str, operation: Callable[..., Value], *operands: Any) -> TracedVector:
        self.builder.operator = name
        return TracedVector(self.builder, operation(self.value, *operands))

    def negate(self) -> TracedVector:
        return self.multiply_plain(np.asarray(-1.0))

    def add(self, other: TracedVector) -> TracedVector:
        return self._record("add", self.builder.add, other.value)

    def subtract(self, other: TracedVector) -> TracedVector:
        return self._record("subtract", self.builder.subtract, other.value)

    def multiply(self, other: TracedVector) -> TracedVector:
        return self._record("multiply", self.builder.multiply, other.value)

    def add_plain(self, values: Plain) -> TracedVector:
        return self._record("add", self.builder.add, values)

    def multiply_plain(self, values: Plain) -> TracedVector:
        return self._record("multiply", self.builder.multiply, values)

    def transform(
        self, rows: Positions, columns: Positions, weights: Plain | None, size: int
    ) -> TracedVector:
        if isinstance(self.value, Tensor):
            check_elements((size,))
            check_entries(len(rows))
        data = np.ones(len(rows)) if weights is None else weights
        where = (rows.astype(np.int32), columns.astype(np.int32))
        matrix = coo_array((data, where), shape=(size, self.size)).tocsr()
        return self._record("linear", lambda x: self.builder.linear(matrix, x, (size,), None))

    def fold(self, length: int, size: int) -> TracedVector:
        columns = np.flatnonzero(np.arange(self.size) % length < size).astype(np.uint32)
        return self.transform(columns % np.uint32(length), columns, None, size)

    def activate(self, function: Callable[[Array], Array], name: str) -> TracedVector:
        return self._record(name, self.builder.activate, function)

    store = _absent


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


def _continued(
    function: Callable[[Array], Array], end: float, reach: float, strict: bool
) -> Callable[[Array], Array] | None:
    """`function`, but its tangent past `end`; or None if it is finite from there to `end + reach`.

    The compiler fits a wider range than the samples', which would cross a pole or leave a domain.
    """
    strip = np.linspace(end, end + reach, 257)
    if np.isfinite(function(np.append(strip, np.clip(0.0, strip.min(), strip.max())))).all():
        return None
    step = -reach * 2.0**-12
    at_end, inside = function(np.array([end, end + step]))
    # A root has no tangent at zero.
    slope = math.nan if strict else (inside - at_end) / step if end else 0.0

    def continued(x: Array) -> Array:
        past = (x - end) * reach > 0
        return np.where(past, at_end + slope * (x - end), function(np.where(past, end, x)))

    return continued


class TracingContext(Context):
    """With `strict`, a function gives NaN where it would be continued."""

    is_tracing = True

    def __init__(self, builder: Builder, strict: bool = False) -> None:
        self._builder, self._strict = builder, strict
        self._key_id = b""
        self.depth, self.levels, self.slots = _DEPTH, _DEPTH, MAX_ELEMENTS

    def array(self, flat: Value, shape: Shape) -> EncryptedArray:
        vector = TracedVector(self._builder, flat)
        return EncryptedArray(self, vector, Packing.of(shape, None, self.slots))

    def activate(
        self, function: Callable[[Any], Any], x: EncryptedArray, interval: Any
    ) -> EncryptedArray:
        name, total = getattr(function, "__name__", "").strip("_"), _elementwise(function)
        if interval:
            width = interval[1] - interval[0]
            for end, reach in zip(interval, (-4 * width, 4 * width), strict=True):
                total = _continued(total, end, reach, self._strict) or total
        vector: Any = x._vector
        return x._with(vector.activate(total, name if name.isidentifier() else "function"))

    def __repr__(self) -> str:
        return "<the context of a function that is being compiled>"

    _ability = _encrypt = _store = decrypt = public = _absent
