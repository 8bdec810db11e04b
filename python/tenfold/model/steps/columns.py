"""A user's table, of whatever type, as an array for each of a model's columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenfold._util.conversion import as_array, as_floats, unwrapped
from tenfold._util.frames import Named, collected, named
from tenfold.errors import RangeError, ShapeError

# By row: the first column at fault, and the cause with its fix.
Faults: TypeAlias = dict[int, tuple[int, str]]


class Columns:
    """Each array keeps its type, which decides how the steps round."""

    def __init__(self, x: Any, width: int, names: Sequence[str] | None) -> None:
        self._names, self._width = names, width
        self.given: dict[int, NDArray[Any]] = {}
        self._lacking: dict[int, NDArray[np.bool_]] = {}
        x = collected(unwrapped(x, 1))
        self._named, self.sparse = named(x), hasattr(x, "toarray")
        self._matrix = x if self.sparse else None
        if self._named and self._named.keyed and not names:
            raise ShapeError("the model's columns have no names. Give an array of rows.")
        if self._named and (names or not self._named.repeats):
            self._by_name(self._named)
        else:
            self._by_position(x)
        shapes = {column.shape for column in self.given.values()}
        if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
            raise ShapeError("the columns are not lists of one length. Give one value a row.")
        self.rows = shapes.pop()[0] if shapes else 0
        # The core takes this list, with None for a column that is absent.
        self.arrays = [self.given.get(index) for index in range(width)]

    def _by_name(self, table: Named) -> None:
        """Where the model has no names, the columns are taken in their order."""
        names = self._names or table.names
        if len(names) != self._width:
            raise ShapeError(
                f"the table has {len(names)} columns, and the model takes (batch, {self._width}). "
                "Give the columns that it was fitted on, in their order."
            )
        for index, name in table.match(names).items():
            self.given[index] = _cells(table.column(name), f"column {names[index]!r}")
            if table.lacking:
                self._lacking[index] = table.lacking(name)

    def _by_position(self, x: Any) -> None:
        if isinstance(x, str):
            raise ShapeError("the table is one text. Give a list of rows, or of texts: [text].")
        table = _cells(x.toarray() if self.sparse else x, "the table")
        if self._width == 1 and is_texts(table):
            self.given = {0: table}
            return
        if table.shape[1:] != (self._width,):
            fix = "Add a batch axis: x[None]" if table.shape == (self._width,) else "Reshape it"
            raise ShapeError(
                f"the table has shape {table.shape}, and the model takes "
                f"(batch, {self._width}). {fix}."
            )
        # A frame's columns have types of their own.
        columns = (x.iloc[:, i] for i in range(self._width)) if hasattr(x, "iloc") else table.T
        self.given = {i: _cells(column, "the table") for i, column in enumerate(columns)}

    def require(self, indices: Sequence[int], faults: Faults | None = None) -> None:
        """Every row must have these columns. With `faults`, one that does not is put there."""
        absent = [index for index in indices if index not in self.given]
        if absent and self._named and self._names:
            raise self._named.absent([self._names[index] for index in absent])
        cause = "is absent. Add it, with NaN for a gap"
        for index in sorted(self._lacking.keys() & set(indices)):
            for row in np.flatnonzero(self._lacking[index]).tolist():
                self._refuse(row, index, cause, faults)

    def refuse_stored_zeros(self, indices: Sequence[int], faults: Faults | None = None) -> None:
        """For a model that tells those of a sparse matrix from the ones that it leaves out."""
        if self._matrix is None:
            return
        entries = self._matrix.tocoo()
        found = (entries.data == 0) & np.isin(entries.col, indices)
        cause = (
            "is a zero that the sparse matrix stores, which XGBoost tells from a gap and Tenfold "
            "cannot. If it is a gap, call eliminate_zeros(). If not, compile for arrays"
        )
        for row, index in zip(
            entries.row[found].tolist(), entries.col[found].tolist(), strict=True
        ):
            self._refuse(row, index, cause, faults)

    def _refuse(self, row: int, index: int, cause: str, faults: Faults | None) -> None:
        if faults is None:
            raise RangeError(f"{column_name(self._names, index)} of row {row} {cause}.")
        faults.setdefault(row, (index, cause))


def column_name(names: Sequence[str] | None, index: int) -> str:
    return f"column {names[index]!r}" if names else f"column {index}"


def is_texts(values: Any) -> bool:
    """Whether it is a flat list with text, as a vectoriser takes. A gap there is a bad row."""
    if isinstance(values, list | tuple) or getattr(values, "ndim", None) == 1:
        return any(isinstance(value, str) for value in values)
    # The Series of Polars and the arrays of Arrow do not count their axes.
    listed = getattr(values, "to_list", None) or getattr(values, "to_pylist", None)
    return listed is not None and is_texts(listed())


def _cells(values: Any, what: str) -> NDArray[Any]:
    if isinstance(values, list | tuple) and values and all(isinstance(x, str) for x in values):
        # NumPy would pad each to the longest.
        return np.array(values, dtype=object)
    array, dtype = as_array(values, what), getattr(values, "dtype", None)
    if array.dtype == object and getattr(dtype, "kind", "O") in "biuf":
        # pandas' nullable numbers, whose NA scikit-learn reads as NaN.
        return as_floats(array, what).astype("f4" if str(dtype) == "Float32" else "f8")
    # NumPy makes text of every number in a list that holds any text.
    mixed = array.dtype.kind in "US" and not isinstance(values, np.ndarray)
    return np.array(values, dtype=object) if mixed else array
