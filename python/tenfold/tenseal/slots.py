"""A TenSEAL vector in the engine's slots, and its elementwise operations.

The engine takes slots past a vector's end to be zero, and TenSEAL leaves anything there. So the
engine's vector always fills its slots, and only the first `size` of its values count.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from .. import _native
from .._native import room
from ..array import maps, polynomials
from ..array.array import EncryptedArray
from ..array.packing import Packing, Places
from ..array.vector import Plain, Vector
from .engines import Engine, Keys
from .errors import invalid

Operation: TypeAlias = Literal["add", "subtract", "multiply"]


def cycle_room(size: int, slots: int) -> int:
    """The positions in which `size` values repeat as TenSEAL repeats them."""
    return size if size == room(size, slots) else -(-size // slots) * slots


def repeated(values: Plain, total: int, slots: int) -> Plain:
    """Fills the last ciphertext with copies of its own values."""
    if len(values) == total:
        return values
    whole = len(values) // slots * slots
    rest = np.tile(values[whole:], -(-(total - whole) // (len(values) - whole)))
    return np.concatenate([values[:whole], rest[: total - whole]])


@dataclass(slots=True)
class Slots:
    """Never changed once made."""

    engine: Engine
    vector: Vector
    size: int
    # Whether the slots past `size` are known to repeat the values.
    repeats: bool = False

    def __post_init__(self) -> None:
        self.repeats = self.repeats or self.size == self.vector.size

    @classmethod
    def encrypt(cls, engine: Engine, values: Plain, like: Vector | None = None) -> Slots:
        if not values.size:
            raise invalid("Attempting to encrypt an empty vector", "Give at least one value.")
        flat = repeated(values, cycle_room(values.size, engine.slots), engine.slots)
        return cls(engine, engine.encrypt(flat, like), values.size, True)

    def decrypt(self) -> Plain:
        return self.engine.decrypt(self.vector)[: self.size]

    def holding(self, vector: Vector) -> Slots:
        return Slots(self.engine, vector, self.size, self.repeats)

    def moved(self, engine: Engine, total: int) -> Slots:
        if engine is self.engine and total == self.vector.size:
            return self
        move = engine.repeat if engine is self.engine else engine.adopt
        return Slots(engine, move(self.vector, total), self.size, self.repeats)

    def under(self, keys: Keys) -> Slots:
        if self.engine.owner is keys.native:
            return self
        return self.moved(keys.engine(self.engine.scale), self.vector.size)

    def mapped(self, places: Places, rows: Places, weights: Plain | None, size: int) -> Slots:
        """Adds the value at each place, times its weight, to its row. It takes one level."""
        self.engine.before_rotating()
        view = maps.View(self.vector, places, self.vector.size)
        return Slots(
            self.engine, maps.apply(view, rows, weights, room(size, self.engine.slots)), size
        )

    def weighed(self, weights: Plain, size: int, **window: int) -> Slots:
        """`size` weighted sums, by the arrays' lowering. `window` has the other fields of the
        core's `Window`. It takes one level."""
        self.engine.before_rotating()
        operation = _native.Operation(
            [_native.Window(self.vector.size, size, **window)], [0], [size]
        )
        source, target = (Packing((n,), None, self.engine.slots) for n in (self.vector.size, size))
        vector = self.vector.contract(source, operation, weights, target)[0]
        return Slots(self.engine, vector.fold(target.room, target.room), size)

    def spread(self, size: int) -> Slots:
        """One value as `size` of them. It takes a level unless every slot holds it already."""
        if size == self.size:
            return self
        if self.size != 1:
            note = f"They have {self.size} and {size} values. Give them one size, or one value."
            raise invalid("can't compute on vectors of different sizes", note)
        first = np.zeros(1, np.int64)
        single = self if self.repeats else self.mapped(first, first, None, 1)
        total = max(room(size, self.engine.slots), single.vector.size)
        return Slots(self.engine, single.moved(self.engine, total).vector, size, True)

    def negate(self) -> Slots:
        return self.holding(self.vector.negate())

    def with_encrypted(self, operation: Operation, other: Slots) -> Slots:
        size = other.size if self.size == 1 else self.size
        left, right = aligned([self.spread(size), other.spread(size)])
        vector = getattr(left.vector, operation)(right.vector)
        return Slots(left.engine, vector, size, left.repeats and right.repeats)

    def with_plain(self, operation: Operation, values: Plain) -> Slots:
        """`values` is 0-d or flat."""
        x = self
        values = np.asarray(-values) if operation == "subtract" else values
        if values.size == 1:
            values = values.reshape(())
        elif values.size == self.size or (self.size == 1 and values.size):
            x = self.spread(values.size)
            total = max(x.vector.size, cycle_room(x.size, x.engine.slots) * x.repeats)
            x, values = x.moved(x.engine, total), repeated(values, total, x.engine.slots)
        else:
            verb = "sub" if operation == "subtract" else operation
            note = f"They have {self.size} and {values.size} values. Give them one size."
            raise invalid(f"can't {verb} vectors of different sizes", note)
        apply = x.vector.multiply_plain if operation == "multiply" else x.vector.add_plain
        return x.holding(apply(values))

    def _powers(self) -> polynomials.Powers:
        packing = Packing((self.vector.size,), None, self.engine.slots)
        return polynomials.Powers(EncryptedArray(self.engine.context, self.vector, packing))

    def power(self, exponent: int) -> Slots:
        return self.holding(self._powers()[exponent]._vector) if exponent else self.polyval([1])

    def polyval(self, coefficients: Sequence[Any]) -> Slots:
        """The last coefficient is not zero, unless it is the only one."""
        powers, degree = self._powers(), len(coefficients) - 1
        # TenSEAL spends no level on a leading 1, so the lower terms must not spend one either.
        if degree > 1 and degree.bit_count() == 1 and coefficients[-1] == 1:
            lower = powers.evaluate(coefficients[:-1])
            return self.holding((powers[degree] + lower)._vector)
        return self.holding(powers.evaluate(coefficients)._vector)


def aligned(operands: Sequence[Slots]) -> list[Slots]:
    """In one layout, and at the largest of their scales, so that none loses precision."""
    engine = max((x.engine for x in operands), key=lambda engine: engine.scale)
    total = max(x.vector.size for x in operands)
    return [x.moved(engine, total) for x in operands]
