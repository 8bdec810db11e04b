"""What tensors of both schemes have in common."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from tenfold.array.operands import numpy_rules

from ..cells import Layout, Packed, Split
from ..engines import Engine, Stored
from ..errors import invalid
from ..plain import PlainTensor, reshaped
from ..primitives import SecretKey
from ..slots import Slots
from .abstract_tensor import AbstractTensor, engine_work, in_place

Self = TypeVar("Self", bound="Tensor")


def _product(left: Layout, right: Any) -> Layout:
    """NumPy's `dot`, for operands of one or two axes."""
    (*rows, inner), (other_inner, *columns) = left.shape, right.shape
    if inner != other_inner or 0 in columns:
        text = (
            "can't multiply matrices"
            if rows and columns
            else "can't perform dot: dimension mismatch"
        )
        raise invalid(
            text, f"The shapes are {list(left.shape)} and {list(right.shape)}. Match them."
        )
    if not rows and not columns and not isinstance(right, np.ndarray):
        return left.with_encrypted("multiply", right).sum(0)
    matrix = left.permuted(lambda cells: cells.reshape(-1, inner))
    if isinstance(right, np.ndarray):
        product = matrix.matmul_plain(right.reshape(inner, -1))
    else:
        product = matrix.split().matmul(right.permuted(lambda c: c.reshape(inner, -1)).split())
    return product.permuted(lambda cells: cells.reshape(rows + columns))


class Tensor(AbstractTensor):
    """A batch is an axis of `decrypt` and `sum` alone: everything else treats each sample alike."""

    _is_tensor = True

    @classmethod
    def _restore(cls, engine: Engine, stored: Stored) -> Split:
        cells = (Slots(engine, vector, stored.batch or 1) for vector in stored.vectors)
        array = np.fromiter(cells, object, math.prod(stored.dimensions))
        return Split(array.reshape(stored.dimensions), stored.batch > 0)

    def _to_store(self) -> Stored:
        body = self._body.split()
        return Stored(body.shape, body.batch, [cell.vector for cell in body.cells.flat])

    def _each(self: Self, operation: Callable[[Slots], Slots]) -> Self:
        return self._new(self._body.each(operation))

    def _all_slots(self) -> Sequence[Slots]:
        body = self._body
        return [body.slots] if isinstance(body, Packed) else list(body.cells.flat)

    @property
    def shape(self) -> list[int]:
        """The length of each axis, without the batch."""
        return list(self._body.shape)

    def decrypt(self, secret_key: SecretKey | None = None) -> PlainTensor:
        """The values. A public context needs `secret_key`."""
        return PlainTensor(self._decrypt(secret_key), dtype=self._dtype)

    @engine_work
    def sum(self: Self, axis: int = 0) -> Self:
        """The sum along an axis. Any batch is axis 0."""
        body = self._body
        batched = body.batch > 0
        axes = len(body.shape) + batched
        if not -axes <= operator.index(axis) < axes:
            raise invalid("invalid axis", f"The tensor has {axes} axes. Name one of them.")
        axis = axis % axes - batched
        return self._new(body.sum_batch() if axis < 0 else body.sum(axis))

    def sum_batch(self: Self) -> Self:
        """The sum over the samples of the batch."""
        if not self._body.batch:
            raise invalid("unsupported operation", "There is no batch. Encrypt with batch=True.")
        return self.sum(0)

    @engine_work
    def dot(self: Self, other: Any) -> Self:
        """NumPy's `dot`, for encrypted or plain operands of one or two axes."""
        operand = self._operand(other)
        if not {len(self.shape), len(operand.shape)} <= {1, 2}:
            text = "don't support dot operations of more than 2 dimensions"
            raise invalid(text, "Give vectors or matrices.")
        return self._new(_product(self._body, operand))

    @engine_work
    def mm(self: Self, other: Any) -> Self:
        """This matrix times an encrypted or plain one."""
        operand = self._operand(other)
        for name, shape in ("this", self.shape), ("operand", operand.shape):
            if len(shape) != 2:
                note = f"Its shape is {list(shape)}. Reshape it, or use dot."
                raise invalid(f"{name} tensor isn't a matrix", note)
        return self._new(_product(self._body, operand))

    def __rmatmul__(self: Self, other: Any) -> Self:
        return self.transpose().mm(self._operand(other).T).transpose()

    def reshape(self: Self, shape: Sequence[int]) -> Self:
        """The same values in another shape."""
        return self._new(self._body.permuted(lambda cells: reshaped(cells, shape)))

    def transpose(self: Self) -> Self:
        """The same values with the axes reversed."""
        return self._new(self._body.permuted(np.transpose))

    @engine_work
    def broadcast(self: Self, shape: Sequence[int]) -> Self:
        """The values repeated to fill `shape`, as in NumPy."""
        with numpy_rules("broadcast"):
            size = np.broadcast_to(np.empty(self.shape, bool), shape).size
        body = self._body if size == math.prod(self.shape) else self._body.split()
        return self._new(body.permuted(lambda cells: np.broadcast_to(cells, shape)))

    __matmul__ = mm
    mm_ = __imatmul__ = in_place(mm)
    sum_batch_ = in_place(sum_batch)
    reshape_ = in_place(reshape)
    transpose_ = in_place(transpose)
    broadcast_ = in_place(broadcast)
