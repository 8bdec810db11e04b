"""What vectors of both schemes have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from .. import linear
from ..engines import Engine, Stored
from ..errors import invalid
from ..primitives import SecretKey
from ..slots import Slots
from .abstract_tensor import AbstractTensor, engine_work

Self = TypeVar("Self", bound="Vector")


def encrypt_vector(engine: Engine, vector: Any) -> Slots:
    values = engine.plain(vector)
    if values.ndim != 1:
        raise invalid("can only encrypt a vector", "Flatten the values, or use a tensor.")
    return Slots.encrypt(engine, values)


class Vector(AbstractTensor):
    _is_tensor = False

    @classmethod
    def _restore(cls, engine: Engine, stored: Stored) -> Slots:
        return Slots(engine, stored.vectors[0], sum(stored.dimensions))

    def _to_store(self) -> Stored:
        x = self._body
        whole, rest = divmod(x.size, x.engine.slots)
        return Stored([x.engine.slots] * whole + [rest] * (rest > 0), 0, [x.vector])

    def _each(self: Self, operation: Callable[[Slots], Slots]) -> Self:
        return self._new(operation(self._body))

    def _all_slots(self) -> Sequence[Slots]:
        return [self._body]

    def size(self) -> int:
        """How many values it holds."""
        return int(self._body.size)

    @property
    def shape(self) -> list[int]:
        """A list that holds its size."""
        return [self.size()]

    def decrypt(self, secret_key: SecretKey | None = None) -> list[Any]:
        """The values. A public context needs `secret_key`."""
        values: list[Any] = self._decrypt(secret_key).tolist()
        return values

    @engine_work
    def sum(self: Self, axis: int = 0) -> Self:
        """The sum of its values, as a vector of one. `axis` is ignored."""
        return self._each(linear.total)

    def dot(self: Self, other: Any) -> Self:
        """The dot product with encrypted or plain values, as a vector of one."""
        return self.mul(other).sum()

    @classmethod
    def pack_vectors(cls: type[Self], vectors: Iterable[Self]) -> Self:
        """Joins vectors of one size, at the cost of one product."""
        vectors = list(vectors)
        if not all(isinstance(vector, cls) for vector in vectors):
            raise TypeError(f"vectors to pack must be of type tenseal.{cls.__name__}")
        if not vectors:
            raise invalid("empty input vector", "Give at least one vector.")
        return vectors[0]._packed(vectors)

    @engine_work
    def _packed(self: Self, vectors: Sequence[Self]) -> Self:
        return self._new(linear.pack([self._operand(vector) for vector in vectors]))
