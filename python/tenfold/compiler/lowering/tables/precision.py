"""Whether a step computes in float32, which depends on the types of the columns that it is given.

A tree's threshold often lies exactly on a value of the training set, so the rounding of the steps
before it decides which way such a row goes.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.model.steps.before import Step, calculate


@dataclass(frozen=True)
class Precision:
    """The type of an array, in terms of the user's columns.

    Integers of 16 bits join float32 without widening it, but alone they are converted to float64.
    So columns that nothing has converted yet are kept apart from those that were.
    """

    raw: frozenset[int] = frozenset()
    # The array is float32 if that is the common type of each of these sets. An empty one never is.
    groups: frozenset[frozenset[int]] = frozenset()

    @staticmethod
    def join(parts: Iterable[Precision]) -> Precision:
        """The precision of arrays that are put side by side."""
        distinct = set(parts)
        if DOUBLE in distinct:
            return DOUBLE
        raw = frozenset[int]().union(*(part.raw for part in distinct))
        return Precision(raw, frozenset().union(*(part.groups for part in distinct)))

    def converted(self) -> Precision:
        """The precision of the array once it has been converted to floats."""
        if not self.raw:
            return self
        partner = min(self.groups, key=sorted, default=frozenset())
        return Precision(groups=self.groups | {self.raw | partner})

    def is_single(self, dtypes: Mapping[int, np.dtype[Any]]) -> bool:
        """For columns of these types."""
        sets = ({dtypes[index] for index in group if index in dtypes} for group in self.listed())
        return all(
            all(x.kind in "biuf" for x in found) and np.result_type(*found) == np.float32
            for found in sets
            if found
        )

    def listed(self) -> tuple[tuple[int, ...], ...]:
        return tuple(sorted(tuple(sorted(group)) for group in self.converted().groups))


DOUBLE = Precision(groups=frozenset([frozenset()]))


@dataclass(frozen=True, eq=False)
class Curves:
    """A rising function for each of a transformer's columns, as a client would compute them."""

    # The step for some of the client's columns, their places in the transformer, and a precision.
    describe: Callable[[Sequence[int], Sequence[int], int | None], Step]
    disclosure: str
    # What every result lies within, if anything.
    bounds: tuple[float, float] | None = None
    # Whether the results are whole numbers.
    whole: bool = False


@dataclass(frozen=True, eq=False)
class Curve:
    """The function of an `Operation` whose operand is the width of the floats that it takes."""

    curves: Curves
    place: int
    # It takes finite numbers, in one axis.
    function: Callable[[Floats], Floats]

    def __call__(self, x: Floats, bits: float) -> Floats:
        info, gaps = np.finfo(f"f{int(bits) // 8}"), np.isnan(x)
        if gaps.all():
            return x
        finite = np.clip(np.where(gaps, 1.0, x), info.min, info.max).astype(info.dtype)
        return np.where(gaps, np.nan, self.function(finite.ravel()).reshape(np.shape(x)))


@dataclass(frozen=True)
class Operation:
    """One operation of `before.Arithmetic`, or a `Curve`. It never reverses the order of two
    floats, since factors and divisors are positive."""

    function: Callable[..., Any]
    operand: Any
    # Its operand where it computes in float32, to which some steps round theirs first.
    single_operand: Any
    precision: Precision = DOUBLE

    @property
    def is_affine(self) -> bool:
        return not (isinstance(self.function, Curve) or self.function in (np.minimum, np.maximum))

    def __call__(self, x: Floats, single: Container[Precision] = ()) -> Floats:
        """`single` has the precisions that are float32."""
        is_single = self.precision in single
        operand = float(self.single_operand if is_single else self.operand)
        return calculate(self.function, x, operand, single=is_single)
