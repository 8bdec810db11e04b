"""The columns that a study agrees on, and how each is read from a party's frame."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._util import frames
from ..._util.conversion import Floats, as_floats, whole_number
from ...errors import FormatError, RangeError, ShapeError
from .moments import step

MAX_BINS = 10_000
# Within these, a variance and a column's step are both normal doubles.
_EXTENTS = (1e-100, 1e100)


@dataclass(frozen=True)
class Numbers:
    """A column of numbers or booleans. `edges` are its histogram's, if it has one."""

    name: str
    low: float
    high: float
    edges: tuple[float, ...]

    @classmethod
    def stated(cls, name: str, interval: Any, bins: Any) -> Numbers:
        ends = as_floats(interval, f"the range of {name!r}") + 0.0
        if ends.shape != (2,) or not (
            ends[0] < ends[1] and _EXTENTS[0] <= np.abs(ends).max() <= _EXTENTS[1]
        ):
            raise RangeError(
                f"the range of {name!r} is {interval!r}. Give (low, high), with low below high and "
                f"the larger magnitude from {_EXTENTS[0]:g} to {_EXTENTS[1]:g}."
            )
        low, high = ends.tolist()
        return cls(name, low, high, () if bins is None else _edges(name, low, high, bins))

    @property
    def step(self) -> Fraction:
        return step(self.low, self.high)

    @property
    def cells(self) -> int:
        return max(len(self.edges) - 1, 0)

    def read(self, column: Any) -> Floats:
        """A gap is NaN."""
        values = as_floats(column, f"column {self.name!r}")
        if values.ndim != 1:
            raise ShapeError(f"column {self.name!r} is not a list of numbers. Give one a row.")
        if (outside := np.flatnonzero((values < self.low) | (values > self.high))).size:
            raise RangeError(
                f"row {outside[0]} of column {self.name!r} is outside its range, {self.low:g} to "
                f"{self.high:g}. Mend the row, or have every party widen the range."
            )
        return values

    def tally(self, values: Floats) -> NDArray[np.int64]:
        present = values[~np.isnan(values)]
        return np.histogram(present, self.edges)[0] if self.edges else np.zeros(0, np.int64)


@dataclass(frozen=True)
class Categories:
    """A column whose values are among `labels`."""

    name: str
    labels: tuple[str | float, ...]

    @classmethod
    def stated(cls, name: str, given: Any) -> Categories:
        # The order of a set differs from one process to the next.
        listed = isinstance(given, Iterable) and not isinstance(given, str | set | frozenset)
        labels = tuple(map(_label, given)) if listed else ()
        known = all(isinstance(label, str | int | float) and label == label for label in labels)
        if not (known and 0 < len(labels) == len(set(labels)) <= MAX_BINS):
            raise FormatError(
                f"the categories of {name!r} must be a list of 1 to {MAX_BINS:,} different texts "
                "or numbers. Give such a list, with no entry for a gap."
            )
        return cls(name, labels)

    @property
    def cells(self) -> int:
        return len(self.labels)

    def read(self, column: Any) -> Floats:
        """Each value's place among the labels. A gap is NaN."""
        places: dict[Any, int] = {label: place for place, label in enumerate(self.labels)}
        cells = np.asarray(column, object)
        codes = np.full(cells.size, np.nan)
        for row, cell in enumerate(cells.flat):
            if cell is None or frames.is_nan(cell):
                continue
            if cells.ndim != 1 or not isinstance(cell, _LABELS) or cell not in places:
                raise RangeError(
                    f"row {row} of column {self.name!r} is not one of its categories. Mend the "
                    "row, or have every party add the category."
                )
            codes[row] = places[cell]
        return codes

    def tally(self, codes: Floats) -> NDArray[np.int64]:
        return np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=self.cells)


_LABELS = (str, numbers.Number, np.bool_)


def _label(label: Any) -> Any:
    """Equal labels must look equal, since parties compare studies by their text."""
    label = label.item() if isinstance(label, np.generic) else label
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _edges(name: str, low: float, high: float, bins: Any) -> tuple[float, ...]:
    if np.ndim(bins) == 0:
        edges = np.linspace(low, high, whole_number(bins, f"bins of {name!r}", MAX_BINS) + 1)
    else:
        edges = as_floats(bins, f"the bins of {name!r}") + 0.0
    if edges.ndim != 1 or not (2 <= edges.size <= MAX_BINS + 1 and (edges[1:] > edges[:-1]).all()):
        raise RangeError(
            f"the bins of {name!r} are {bins!r}. Give a count from 1 to {MAX_BINS:,}, or a list of "
            "rising edges, or None."
        )
    return tuple(edges.tolist())


def by_name(given: Any, what: str) -> dict[str, Any]:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise FormatError(f"{what} is not a dict by column name. Give one, with texts as its keys.")
    return dict(given)


def read(frame: Any, columns: Iterable[Numbers | Categories]) -> dict[str, Floats]:
    """Other columns of the frame are never looked at."""
    wanted = {column.name: column for column in columns}
    frame = frames.collected(frame)
    if isinstance(frame, list) and not frame:
        return {name: np.zeros(0) for name in wanted}
    if (table := frames.named(frame)) is None:
        raise FormatError(
            f"{type(frame).__name__} has no column names. Give a data frame, or a dict of columns."
        )
    names = list(wanted)
    found = table.match(names)
    if absent := [name for place, name in enumerate(names) if place not in found]:
        raise ShapeError(
            f"the table lacks the columns {absent}. Add them, filled with gaps if they were not "
            "recorded."
        )
    values = {name: wanted[name].read(table.column(found[k])) for k, name in enumerate(names)}
    if len({len(column) for column in values.values()}) > 1:
        raise ShapeError("the table's columns are not of one length. Give one value a row.")
    return values
