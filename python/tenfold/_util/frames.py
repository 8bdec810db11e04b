"""Data that carries names: the frames of any library, structured arrays, and rows with labels."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ShapeError

if TYPE_CHECKING:
    import narwhals.stable.v2 as nw

# What `namedtuple(rename=True)`, and so `itertuples`, makes of a name that is no identifier.
_RENAMED = re.compile(r"_\d+")
_UNLABELLED = {list, tuple, np.ndarray, float, int, str}


@dataclass(frozen=True)
class Named:
    """A table whose columns have names. Only the columns that are asked for are converted."""

    names: tuple[str, ...]
    column: Callable[[str], Any]
    # For a table that was given row by row: which rows lack a name that others have.
    lacking: Callable[[str], NDArray[np.bool_]] | None = None
    # Whether it is made of dicts, whose order says nothing of the columns'.
    keyed: bool = False

    def match(self, wanted: Sequence[str]) -> dict[int, str]:
        """By place in `wanted`, the name that it has here. Those that are absent are left out."""
        counts = Counter(self.names)
        if twice := [name for name in wanted if counts[name] > 1]:
            raise ShapeError(f"the columns {twice} appear more than once. Keep one of each.")
        found = {place: name for place, name in enumerate(wanted) if counts[name]}
        absent = [place for place in range(len(wanted)) if place not in found]
        renamed = [name for name in self.names if _RENAMED.fullmatch(name) and name not in wanted]
        if len(absent) != len(renamed) or any(wanted[place].isidentifier() for place in absent):
            return found
        found |= dict(zip(absent, renamed, strict=True))
        if len(renamed) < 2:
            return found
        # Several names are lost, so the rows are as good as plain ones: fit only if in order.
        if [name for name in self.names if name in found.values()] != [
            found[k] for k in sorted(found)
        ]:
            return {place: name for place, name in found.items() if place not in absent}
        warnings.warn(
            f"the rows have lost the names {[wanted[place] for place in absent]}, so those columns "
            "are read by position. itertuples() drops names that are not identifiers: give the "
            "frame itself, to have them matched by name.",
            stacklevel=2,
        )
        return found

    @property
    def repeats(self) -> bool:
        return len(set(self.names)) < len(self.names)

    def absent(self, names: Sequence[str]) -> ShapeError:
        fix = "Add them; spec.columns lists all"
        if any(map(_RENAMED.fullmatch, self.names)):
            fix = "itertuples() drops names that are not identifiers, so give the frame itself"
        return ShapeError(f"the table lacks the columns {list(names)}. {fix}.")


def labels(values: Any) -> list[Any] | None:
    """A frame's column names, a Series' index, or the fields of a record or a structured array.

    They are as the user gave them, of any type and perhaps repeated. Anything else has none.
    """
    if isinstance(values, np.ndarray | np.generic):
        return list(values.dtype.names) if values.dtype.names else None
    if hasattr(values, "_fields"):
        return list(values._fields)
    if _is_series(values):
        return list(values.index)
    if (frame := _frame(values)) is not None:
        return list(frame.collect_schema().names())
    return list(values.columns) if hasattr(values, "columns") else None


def collected(values: Any) -> Any:
    """Rows from an iterator and lazy frames are read once, so that they can be used again."""
    if isinstance(values, Iterator):
        return list(values)
    frame = _frame(values)
    return values if frame is None else _eager(frame).to_native()


def named(table: Any) -> Named | None:
    """From a frame, a structured array, a dict of columns, or a list of rows that have labels.

    None if it has no names. Labels that are all numbers are positions, as in scikit-learn.
    """
    if isinstance(table, Mapping):
        found = _by_label(list(table), table.__getitem__)
        return found and replace(found, keyed=True)
    if isinstance(table, list | tuple):
        return _from_rows(table)
    if _is_series(table) or isinstance(table, np.generic):
        return None
    if (frame := _frame(table)) is not None:
        eager = _eager(frame)
        return Named(tuple(eager.columns), lambda name: _values(eager.get_column(name)))
    return _by_label(labels(table) or [], lambda label: table[label])


def column_names(table: Any) -> tuple[str, ...] | None:
    """The names that a model takes from its samples."""
    found = named(table)
    if found is None or (found.lacking and any(map(_RENAMED.fullmatch, found.names))):
        return None
    if found.repeats:
        raise ShapeError("the samples have two columns of one name. Rename one.")
    return found.names


def is_nan(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return is_na(value)


def is_na(value: object) -> bool:
    """Whether it is pandas' NA, which need not be installed."""
    return type(value).__name__ == "NAType"


def _frame(values: Any) -> nw.DataFrame[Any] | nw.LazyFrame[Any] | None:
    """Not for pandas, whose frames may repeat a name that is never read: narwhals refuses that."""
    if isinstance(values, np.ndarray | list | tuple | dict) or hasattr(values, "iloc"):
        return None
    # It would add a quarter to the time that importing Tenfold takes.
    import narwhals.stable.v2 as nw

    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(values, arrow.RecordBatch):
        values = arrow.Table.from_batches([values])
    try:
        frame = nw.from_native(values, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise ShapeError("some columns appear more than once. Keep one of each.") from None
    return frame if isinstance(frame, nw.DataFrame | nw.LazyFrame) else None


def _eager(frame: Any) -> nw.DataFrame[Any]:
    eager: nw.DataFrame[Any] = frame.collect() if hasattr(frame, "collect") else frame
    return eager


def _is_series(values: Any) -> bool:
    """Only the Series of pandas and its imitators have labels."""
    return hasattr(values, "iloc") and values.ndim == 1


def _values(column: nw.Series[Any]) -> NDArray[Any]:
    """A null is NaN among numbers and None elsewhere, as scikit-learn gets it."""
    if column.dtype.is_numeric():
        return column.to_numpy()
    return np.fromiter(column.to_list(), object, len(column))


def _by_label(given: Sequence[Any], column: Callable[[Any], Any]) -> Named | None:
    if not any(isinstance(label, str) for label in given):
        return None
    names = tuple(map(str, given))
    originals = dict(zip(names, given, strict=True))
    return Named(names, lambda name: column(originals[name]))


def _row(row: Any) -> Named | None:
    """One sample. A frame is one too, for a model that takes a sequence of rows."""
    if hasattr(row, "keys") and getattr(row, "ndim", 1) == 1:
        return _by_label(list(row.keys()), row.__getitem__)
    if hasattr(row, "_fields") or isinstance(row, np.void):
        cells = dict(zip(labels(row) or [], row, strict=False))
        return _by_label(list(cells), cells.__getitem__)
    return None if isinstance(row, list | tuple) else named(row)


def _from_rows(table: Sequence[Any]) -> Named | None:
    if set(map(type, table)) <= _UNLABELLED:
        return None
    rows = [found for row in table if (found := _row(row))]
    if not rows:
        return None
    if len(rows) < len(table):
        raise ShapeError("only some of the rows name their columns. Give names in all or none.")
    counts = Counter[str]()
    for names in dict.fromkeys(row.names for row in rows):
        counts |= Counter(names)
    known = {row.names: set(row.names) for row in rows}
    present = [known[row.names] for row in rows]

    def column(name: str) -> list[Any]:
        pairs = zip(rows, present, strict=True)
        cells = [row.column(name) if name in names else None for row, names in pairs]
        numbers = [x for x in cells if x is not None and not is_na(x)]
        if not numbers or not all(isinstance(x, Real) for x in numbers):
            return cells
        # As a frame of these rows would have it. This NaN keeps a float32 column float32.
        return [np.float32("nan") if x is None or is_na(x) else x for x in cells]

    def lacking(name: str) -> NDArray[np.bool_]:
        return np.array([name not in names for names in present])

    return Named(tuple(counts.elements()), column, lacking, isinstance(table[0], Mapping))
