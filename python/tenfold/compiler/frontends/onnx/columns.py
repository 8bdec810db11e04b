"""The user's table for a tree ensemble, and the trees' splits as tests on its columns."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from tenfold._util.conversion import Floats, as_array, as_floats, split_inputs
from tenfold._util.frames import column_names, is_nan
from tenfold.compiler.ir.graph import Input
from tenfold.compiler.lowering.tables.features import (
    Categories,
    Choice,
    ClientPlan,
    Feature,
    Number,
)
from tenfold.compiler.lowering.tables.splits import Tree
from tenfold.errors import ShapeError, UnsupportedError
from tenfold.model.steps import before
from tenfold.model.steps.columns import Columns, column_name

from .inputs import dimensions, traced_shape
from .preprocessing import COMPILE_THE_PIPELINE, Cell, Cells, input_cells


@dataclass(frozen=True)
class Given:
    """The samples as one table, whose columns are those of each input in turn."""

    columns: list[NDArray[Any]]
    names: tuple[str, ...] | None
    cells: dict[str, Cells]

    @classmethod
    def read(cls, inputs: Sequence[onnx.ValueInfoProto], samples: Any) -> Given:
        if len(inputs) == 1:
            (samples,) = split_inputs(samples, [inputs[0].name])
        elif isinstance(samples, tuple) and not column_names(samples):
            names = [info.name for info in inputs]
            samples = dict(zip(names, split_inputs(samples, names), strict=True))
        if isinstance(samples, Mapping):
            # A runtime takes each column with an axis of its own.
            flat = {k: np.ravel(x) for k, x in samples.items() if _shape(x)[1:] == (1,)}
            samples = {**samples, **flat}
        own = column_names(samples)
        if len(inputs) == 1:
            shape = (len(own),) if own else _shape(samples)[1:]
            if len(shape) != 1:
                raise ShapeError(f"the samples have shape {_shape(samples)}. Give a table.")
            traced_shape(Input(inputs[0].name, shape), dimensions(inputs[0], shape))
            widths = list(shape)
        else:
            widths, own = [1] * len(inputs), _names(inputs, own or ())
        table = Columns(samples, sum(widths), own)
        table.require(range(sum(widths)))
        if not table.rows:
            raise ShapeError("there are no samples. Give a table of one or more rows.")
        places = zip(inputs, itertools.accumulate([0, *widths]), widths, strict=False)
        cells = {info.name: input_cells(info, first, width) for info, first, width in places}
        for cell in (x for part in cells.values() for x in part[0].tolist() if x.dtype != object):
            # Found later, this would seem to be the model's fault.
            as_floats(table.given[cell.column], column_name(own, cell.column))
        return cls([table.given[index] for index in range(sum(widths))], own, cells)

    def __len__(self) -> int:
        return len(self.columns[0])

    def rows(self, chosen: Any = slice(None)) -> Any:
        """As a client takes them."""
        columns = [column[chosen] for column in self.columns]
        if self.names and len(set(self.names)) == len(self.names):
            return dict(zip(self.names, columns, strict=True))
        return np.array(columns, object if any(x.dtype.kind in "OU" for x in columns) else None).T

    def has_gaps(self) -> bool:
        return any(
            any(map(is_nan, x)) if x.dtype == object else x.dtype.kind == "f" and np.isnan(x).any()
            for x in self.columns
        )


def _shape(values: Any) -> tuple[int, ...]:
    """A sparse matrix has one, though it is no array."""
    return tuple(values.shape if hasattr(values, "shape") else as_array(values, "the table").shape)


def _names(inputs: Sequence[onnx.ValueInfoProto], given: Sequence[str]) -> tuple[str, ...]:
    if wide := [x.name for x in inputs if dimensions(x, (1,))[1:] not in ((1,), (None,))]:
        raise UnsupportedError(
            f"input {wide[0]!r} is not one column. Export trees with one input, or one for each "
            f"column. Or else: {COMPILE_THE_PIPELINE}"
        )
    # skl2onnx writes an underscore for what a name in C could not hold.
    spelled = {re.sub(r"\W", "_", name): name for name in given} | {name: name for name in given}
    return tuple(spelled.get(info.name, info.name) for info in inputs)


def feature_of(cell: Cell, plan: ClientPlan) -> Feature:
    if cell.labels is None:
        if cell.dtype == object:
            raise UnsupportedError("the trees read text. Put an encoder before them.")
        return Number(cell.column)
    column, count = cell.column, len(cell.labels)
    if cell.truncated:
        (column,) = plan.add(before.Function((column,), "trunc"))
    values = cell(np.array([*range(count), -1 if cell.gap is None else cell.gap, -1]))
    allowed = np.array([*[True] * count, cell.gap is not None, cell.takes_others])
    return Choice(Categories(column, cell.labels), values.astype(np.float64), allowed)


def on_columns(nodes: Tree, cells: Sequence[Cell], features: Sequence[Feature], bits: int) -> Tree:
    """The same splits for `features`, which are the columns from before any arithmetic."""
    threshold, missing_left = nodes.threshold.copy(), nodes.missing_left.copy()
    equals, members = np.array(nodes.equals), dict[int, Floats]()
    for index in np.unique(nodes.feature[nodes.left >= 0]).tolist():
        cell, feature = cells[index], features[index]
        own = np.flatnonzero((nodes.feature == index) & (nodes.left >= 0))
        exact, ordered = own[equals[own]], own[~equals[own]]
        if isinstance(feature, Choice):
            members |= {x: feature.values[feature.values != threshold[x]] for x in exact.tolist()}
            equals[exact] = False
            continue
        if exact.size and (cell.scaled or cell.truncated):
            raise UnsupportedError(
                f"a split tests a scaled column for equality. {COMPILE_THE_PIPELINE}"
            )
        if not np.isnan(filled := cell(np.full(1, np.nan, f"f{bits // 8}"))):
            missing_left[exact] = filled != threshold[exact]
            missing_left[ordered] = filled <= threshold[ordered]
        threshold[ordered] = _last_left(cell, threshold[ordered], bits)
    return replace(
        nodes, threshold=threshold, missing_left=missing_left, members=members, equals=equals
    )


def _last_left(cell: Cell, thresholds: Floats, bits: int) -> Floats:
    """The greatest floats that come to no more than each threshold, rounded as a runtime does."""
    floats, whole = np.dtype(f"f{bits // 8}"), np.dtype(f"i{bits // 8}")

    def flipped(x: NDArray[Any]) -> NDArray[Any]:
        """Between a float's bits and its rank, either way."""
        return np.where(x < 0, x ^ np.iinfo(whole).max, x)

    ends = flipped(np.array([-np.inf, np.inf], floats).view(whole))
    low, high = (np.full(len(thresholds), end) for end in ends)
    for _ in range(bits):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        above = cell(flipped(middle).view(floats)) > thresholds
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return flipped(low).view(floats).astype(np.float64)
