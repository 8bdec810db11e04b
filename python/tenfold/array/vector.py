"""What a scheme must offer for arrays to be built on it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .packing import Packing
from .prepared import Prepared

# Plain values, as the context's `_plain` returns them. Arrays only reshape, index, broadcast,
# negate and zero-pad them, so any dtype that NumPy can do that to will serve.
Plain: TypeAlias = NDArray[Any]
Positions: TypeAlias = NDArray[np.uint32]


class Vector(ABC):
    """An immutable flat vector, packed densely. Its slots past `size` hold zero.

    Operands are of one scheme and, unless said, one size. Keys come from `self`'s context.
    """

    __slots__ = ()

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    @abstractmethod
    def depth(self) -> int:
        """How many more products in a row it can take."""

    @property
    @abstractmethod
    def error(self) -> float:
        """An estimate, from public data, of the largest error."""

    @property
    @abstractmethod
    def ciphertexts(self) -> int: ...

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """Its memory."""

    @property
    def stated(self) -> tuple[float, float] | None:
        """The interval that the user gave for these very values, if it keeps that."""
        return None

    @property
    def checks(self) -> int:
        """How many earlier vectors it takes along, for decryption to verify."""
        return 0

    @property
    def is_converted(self) -> bool:
        """Whether a level went to a change of layout, beyond those that operations are allowed."""
        return False

    def unchecked(self) -> Vector:
        return self

    @abstractmethod
    def as_condition(self, packing: Packing) -> Vector:
        """Itself, refused with all that is made from it unless each value is 0 or 1."""

    def with_depth(self, levels: int) -> Vector:
        """Itself, bootstrapped if it has fewer levels left and its context can."""
        return self

    def rotate(self, step: int) -> Vector | None:
        """`np.roll(self, -step)`, if it has a quicker way to that than `transform`."""
        return None

    @abstractmethod
    def negate(self) -> Vector: ...

    @abstractmethod
    def add(self, other: Any) -> Vector: ...

    @abstractmethod
    def subtract(self, other: Any) -> Vector: ...

    @abstractmethod
    def multiply(self, other: Any) -> Vector:
        """`other` may also have size 1, and then multiplies every value."""

    @abstractmethod
    def add_plain(self, values: Plain) -> Vector:
        """`values` has `size` elements, or is 0-d and is added to each."""

    @abstractmethod
    def multiply_plain(self, values: Plain) -> Vector:
        """`values` has `size` elements, or is 0-d and multiplies each."""

    def combine(self, weight: Plain, others: Sequence[tuple[Any, Plain]]) -> Vector:
        """`weight * self`, plus each other vector times its weight. Weights are 0-d."""
        total = self.multiply_plain(weight)
        for vector, factor in others:
            total = total.add(vector.multiply_plain(factor))
        return total

    def takes(self, weights: Prepared) -> bool:
        """Whether they were prepared for its scheme. If not, they serve as a plain array."""
        return False

    @abstractmethod
    def contract(
        self,
        packing: Packing,
        operation: _native.Operation,
        weights: Plain | Prepared | None,
        target: Packing | None,
    ) -> tuple[Vector, Packing]:
        """`operation` on the array that it holds. The result's packing is `target`, if given."""

    @abstractmethod
    def product(
        self, packing: Packing, other: Any, other_packing: Packing, product: _native.Product
    ) -> tuple[Vector, Packing]:
        """`product` of the arrays that it and `other` hold."""

    def moved(self, packing: Packing, target: Packing) -> Vector:
        """The array that it holds, broadcast to the shape of `target` and laid out so."""
        operation = _native.Operation.broadcast(packing.shape, target.shape)
        return self.contract(packing, operation, None, target)[0]

    @abstractmethod
    def transform(
        self, rows: Positions, columns: Positions, weights: Plain | None, size: int
    ) -> Vector:
        """`result[rows[i]] += weights[i] * self[columns[i]]`. No weights means ones."""

    @abstractmethod
    def fold(self, length: int, size: int) -> Vector:
        """`result[i] = sum(self[i::length])`, at no depth.

        `length` is a power of two or a whole number of ciphertexts, and is the room that a vector
        of `size` takes. The caller knows that the result is zero from `size` on.
        """

    @abstractmethod
    def store(self, path: str | None, packing: Packing) -> bytes:
        """Writes the file of the array that it holds."""


_Own = TypeVar("_Own", bound="NativeVector[Any]")


class NativeVector(Vector, Generic[_Own]):
    """A vector whose ciphertexts the core holds. `_Own` is its scheme's class."""

    __slots__ = ("native",)

    def __init__(self, native: _native.Vector) -> None:
        self.native = native

    @abstractmethod
    def _result(self, native: _native.Vector) -> _Own: ...

    @abstractmethod
    def _operand(self, values: Plain) -> _native._Operand:
        """Plain values, as the core takes them."""

    @property
    def size(self) -> int:
        return self.native.size

    @property
    def depth(self) -> int:
        return self.native.depth

    @property
    def error(self) -> float:
        return self.native.error

    @property
    def ciphertexts(self) -> int:
        return self.native.ciphertexts

    @property
    def nbytes(self) -> int:
        return self.native.nbytes

    @property
    def checks(self) -> int:
        return self.native.checks

    @property
    def is_converted(self) -> bool:
        return self.native.is_converted

    def unchecked(self) -> _Own:
        return self._result(self.native.unchecked())

    def negate(self) -> _Own:
        return self._result(self.native.negate())

    def add(self, other: _Own) -> _Own:
        return self._result(self.native.add(other.native))

    def subtract(self, other: _Own) -> _Own:
        return self._result(self.native.subtract(other.native))

    def multiply(self, other: _Own) -> _Own:
        return self._result(self.native.multiply(other.native))

    def add_plain(self, values: Plain) -> _Own:
        return self._result(self.native.add_plain(self._operand(values)))

    def multiply_plain(self, values: Plain) -> _Own:
        return self._result(self.native.multiply_plain(self._operand(values)))

    def takes(self, weights: Prepared) -> bool:
        return weights._native.is_exact == self.native.context.is_exact

    def contract(
        self,
        packing: Packing,
        operation: _native.Operation,
        weights: Plain | Prepared | None,
        target: Packing | None,
    ) -> tuple[_Own, Packing]:
        array = _native.Array(self.native, packing)
        if isinstance(weights, Prepared):
            result = array.contract_prepared(operation, weights._native)
        else:
            given = None if weights is None else (self._operand(weights.ravel()), weights.shape)
            result = array.contract(operation, given, target)
        return self._result(result.vector), Packing(result.packing)

    def product(
        self, packing: Packing, other: _Own, other_packing: Packing, product: _native.Product
    ) -> tuple[_Own, Packing]:
        right = _native.Array(other.native, other_packing)
        result = _native.Array(self.native, packing).product(right, product)
        return self._result(result.vector), Packing(result.packing)

    def moved(self, packing: Packing, target: Packing) -> _Own:
        return self._result(_native.Array(self.native, packing).moved_into(target).vector)

    def transform(
        self, rows: Positions, columns: Positions, weights: Plain | None, size: int
    ) -> _Own:
        operand = None if weights is None else self._operand(weights)
        return self._result(self.native.transform(rows, columns, operand, size))

    def fold(self, length: int, size: int) -> _Own:
        return self._result(self.native.fold(length, size))

    def store(self, path: str | None, packing: Packing) -> bytes:
        return _native.Array(self.native, packing).store(path)
