"""What a model's features are, in terms of the columns that the client has.

Preprocessing is kept symbolic until the model is known, so that its statistics can be folded into
the server's weights or thresholds. The client then sends little more than its raw cells.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenfold._util.conversion import Floats
from tenfold._util.frames import is_nan
from tenfold.compiler.options import Options
from tenfold.errors import UnsupportedError
from tenfold.model.steps import Table, before
from tenfold.model.steps.columns import Columns
from tenfold.model.steps.records import Label

from .precision import DOUBLE, Operation, Precision

MAX_CATEGORIES = 4096
# The values that the steps make of the samples at one time.
_SHEET_VALUES = 1 << 25


@dataclass(frozen=True, eq=False)
class Projection:
    """`matrix @ inputs + bias`."""

    inputs: Sequence[Feature]
    matrix: Floats
    bias: Floats
    precision: Precision


@dataclass(frozen=True, eq=False)
class Monomials:
    """For each row of `powers`, the product of the inputs raised to them."""

    inputs: Sequence[Feature]
    powers: NDArray[np.int64]


@dataclass(frozen=True)
class Number:
    """A client's column, or an output of a layer, after `operations`."""

    source: int | tuple[Projection | Monomials, int]
    operations: tuple[Operation, ...] = ()
    precision: Precision = DOUBLE
    # Whether its imputer takes None for a gap in a column of any type.
    fills_none: bool = False
    # Whether it has been through a matrix product, whose rounding depends on the machine.
    projected: bool = False

    def __call__(self, x: Floats, single: Container[Precision] = ()) -> Floats:
        """Rounds exactly as the steps that the operations came from, with `single` in float32."""
        for operation in self.operations:
            x = operation(x, single)
        return x

    def then(self, operation: Operation) -> Number:
        return replace(self, operations=(*self.operations, operation))

    @property
    def scaling(self) -> tuple[Operation, ...]:
        """The operations that change a number that is there."""
        return tuple(x for x in self.operations if x.function is not before.fill)

    @property
    def is_affine(self) -> bool:
        return all(operation.is_affine for operation in self.operations)

    def missing(self, single: Container[Precision] = ()) -> Any:
        """The feature's value where the column has NaN. Before an encoder, it may be text."""
        first = self.operations[0].operand if self.operations and not self.scaling else math.nan
        return float(self(np.array(math.nan), single)) if isinstance(first, float) else first

    def line(self) -> tuple[float, float]:
        """The slope and the intercept, if every operation is affine."""
        slope = 1.0
        for operation in self.scaling:
            slope = slope if operation.function is np.add else float(operation(np.array(slope)))
        return slope, float(self(np.zeros(1))[0])


@dataclass(frozen=True)
class Categories:
    """A column's states: each of `known`, then NaN, then anything else."""

    column: int
    known: tuple[Label | None, ...]
    # Whether pandas' NA is NaN, and not something else.
    na: bool = True


@dataclass(frozen=True, eq=False)
class Choice:
    """A value for each state. `allowed` is false for the states that the model refuses."""

    source: Categories
    values: NDArray[Any]
    allowed: NDArray[np.bool_]
    precision: Precision = DOUBLE

    def map(self, function: Callable[[Floats], Floats]) -> Choice:
        with np.errstate(all="ignore"):
            return replace(self, values=function(self.values.astype(np.float64)))

    def defined(self) -> NDArray[np.bool_]:
        return self.allowed & np.isfinite(self.values.astype(np.float64))


Feature: TypeAlias = Number | Choice


def is_imputed(feature: Number) -> bool:
    return not is_nan(feature.missing())


class ClientPlan:
    """The client's steps so far, and what they disclose."""

    def __init__(
        self, samples: Any, width: int, names: tuple[str, ...] | None, options: Options
    ) -> None:
        self.samples, self.width, self.names, self.options = samples, width, names, options
        self.disclosures: dict[str, None] = {}
        # As `Traced` has it.
        self.on_precision = ""
        self._added: dict[before.Step, range] = {}
        self._count = width
        self._precisions: dict[Precision, int] = {}
        table = Columns(samples, width, names)
        self._dtypes = {index: column.dtype for index, column in table.given.items()}
        self._given, self.sparse = table.given, table.sparse
        # By column, the labels of those that have pandas' categorical type.
        self.categories: dict[object, list[Any]] = {}
        # By added column, what it always lies within, where that is known.
        self.bounds: dict[int, tuple[float, float]] = {}
        # The added columns that the library holds in a sparse matrix.
        self.sparse_columns: set[int] = set()
        # The widths of floats at which a step rounds a sparse matrix otherwise than an array.
        self.form_matters: set[int] = set()
        self._narrowed = {
            i: np.dtype("f4") if x.kind == "f" else x for i, x in self._dtypes.items()
        }
        self._single: dict[tuple[Precision, bool], bool] = {}

    def precision(self, precision: Precision) -> int | None:
        """The number by which the client's steps refer to this precision, or None for doubles."""
        if precision == DOUBLE:
            return None
        return self._precisions.setdefault(precision, len(self._precisions))

    def single(self, precisions: Iterable[Precision], narrowed: bool = False) -> set[Precision]:
        """The precisions that are float32 for the samples. With `narrowed`, every float column
        counts as float32."""
        found = set(precisions) - {DOUBLE}
        for precision in (x for x in found if (x, narrowed) not in self._single):
            dtypes = self._narrowed if narrowed else self._dtypes
            self._single[precision, narrowed] = precision.is_single(dtypes)
        return {precision for precision in found if self._single[precision, narrowed]}

    def holds_objects(self, column: object) -> bool:
        """Whether it is one of the user's columns, and the samples have more than numbers there."""
        return isinstance(column, int) and self._dtypes.get(column) == np.dtype(object)

    def cells(self, column: object) -> list[Any]:
        """What the samples hold there, if it is one of the user's columns."""
        return (
            self._given[column].tolist()
            if isinstance(column, int) and column in self._given
            else []
        )

    def add(self, step: before.Step, disclosure: str = "") -> range:
        """The step's new columns."""
        if step not in self._added:
            self._added[step] = range(self._count, self._count + step.count())
            self._count += step.count()
        self.disclose(disclosure)
        return self._added[step]

    def disclose(self, sentence: str) -> None:
        if sentence:
            self.disclosures[sentence] = None

    def flags(self, source: Categories, allowed: NDArray[np.bool_]) -> range:
        """A column for each allowed state."""
        known = tuple(x for x, kept in zip(source.known, allowed, strict=False) if kept)
        if allowed[-1] and len(known) < len(source.known):
            raise UnsupportedError(
                "a known category becomes NaN or infinity, and an unknown one does not. Add an "
                "imputer after the encoder."
            )
        nan, other = bool(allowed[-2]), bool(allowed[-1])
        step = before.OneHot((source.column,), known, nan, other, source.na or not other)
        listed = "The client encodes categories, so the spec lists those that the model knows."
        return self.add(step, listed if set(known) - {None} else "")

    def numbers(self, columns: Sequence[int]) -> Floats:
        """Some columns' values for the samples, a few rows at a time if the steps are wide."""
        table, given = self.table(), self.samples
        rows, step = len(next(iter(self._given.values()))), max(1, _SHEET_VALUES // self._count)
        if rows <= step:
            return table.numbers(given, columns)
        parts = (slice(start, start + step) for start in range(0, rows, step))
        by_name = isinstance(given, dict)
        cut = ({k: x[own] for k, x in given.items()} if by_name else given[own] for own in parts)
        return np.vstack([table.numbers(part, columns) for part in cut])

    def table(self, *inputs: Sequence[int]) -> Table:
        """With the columns of each encrypted input, if those are known."""
        columns = tuple(map(tuple, inputs)) or None
        precisions = tuple(precision.listed() for precision in self._precisions)
        return Table(self.width, self.names, tuple(self._added), columns, precisions)
