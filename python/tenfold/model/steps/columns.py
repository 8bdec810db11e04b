"""A user's table, as the columns that the client's steps read and add to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenfold._util.conversion import Floats, as_array, as_floats, unwrapped
from tenfold._util.frames import Named, collected, is_nan, named
from tenfold.errors import FormatError, RangeError, ShapeError

# By row: the first column at fault, and the cause with its fix.
Faults: TypeAlias = dict[int, tuple[int, str]]
# Sets of the user's columns. A step computes in float32 if that is the common type of each.
Precision: TypeAlias = tuple[tuple[int, ...], ...]


class Columns:
    """The table's columns, and then those that the steps add. Errors name places, never values.

    With `faults`, a bad value raises nothing: its row's first column and cause are put there.
    """

    def __init__(
        self,
        x: Any,
        width: int,
        names: Sequence[str] | None,
        faults: Faults | None = None,
        precisions: Sequence[Precision] = (),
    ) -> None:
        self._precisions = precisions
        self._types: dict[int, list[np.dtype[Any]]] = {}
        self._names, self._width, self._faults = names, width, faults
        self._given: dict[int, NDArray[Any]] = {}
        self._added: list[NDArray[Any]] = []
        self._origins: list[int] = []
        self._lacking: dict[int, NDArray[np.bool_]] = {}
        x = collected(unwrapped(x, 1))
        self._named, self.sparse = named(x), hasattr(x, "toarray")
        if self._named and self._named.keyed and not names:
            raise ShapeError("the model's columns have no names. Give an array of rows.")
        if self._named and (names or not self._named.repeats):
            self._by_name(self._named)
        else:
            self._by_position(x)
        shapes = {column.shape for column in self._given.values()}
        if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
            raise ShapeError("the columns are not lists of one length. Give one value a row.")
        self.rows = shapes.pop()[0] if shapes else 0
        self.dtypes = {index: column.dtype for index, column in self._given.items()}

    def _by_name(self, table: Named) -> None:
        """Where the model has no names, the columns are taken in their order."""
        names = self._names or table.names
        if len(names) != self._width:
            raise ShapeError(
                f"the table has {len(names)} columns, and the model takes (batch, {self._width}). "
                "Give the columns that it was fitted on, in their order."
            )
        for index, name in table.match(names).items():
            self._given[index] = _cells(table.column(name), f"column {names[index]!r}")
            if table.lacking:
                self._lacking[index] = table.lacking(name)

    def _by_position(self, x: Any) -> None:
        table = _cells(x.toarray() if self.sparse else x, "the table")
        if table.shape[1:] != (self._width,):
            fix = "Add a batch axis: x[None]" if table.shape == (self._width,) else "Reshape it"
            raise ShapeError(
                f"the table has shape {table.shape}, and the model takes "
                f"(batch, {self._width}). {fix}."
            )
        # A frame's columns have types of their own.
        columns = (x.iloc[:, i] for i in range(self._width)) if hasattr(x, "iloc") else table.T
        self._given = {i: _cells(column, "the table") for i, column in enumerate(columns)}

    def require(self, indices: Sequence[int]) -> None:
        absent = [i for i in sorted(set(indices)) if i < self._width and i not in self._given]
        if absent and self._named and self._names:
            raise self._named.absent([self._names[i] for i in absent])
        for index in sorted(self._lacking.keys() & set(indices)):
            cause = "is absent. Add it, with NaN for a gap"
            self.refuse(self._lacking[index][:, None], [index], cause)

    def add(self, block: NDArray[Any], sources: Sequence[int]) -> None:
        """`sources` has the column that each new one comes from, or one for all."""
        self._added.extend(block.T)
        origins = [self._origin(source) for source in sources]
        self._origins.extend(np.broadcast_to(origins, block.shape[1]).tolist())

    def _origin(self, index: int) -> int:
        return index if index < self._width else self._origins[index - self._width]

    def name(self, index: int) -> str:
        origin = self._origin(index)
        return f"column {self._names[origin]!r}" if self._names else f"column {origin}"

    def cells(self, index: int) -> NDArray[Any]:
        return self._given[index] if index < self._width else self._added[index - self._width]

    def types(self, precision: int) -> list[np.dtype[Any]]:
        if precision not in self._types:
            self._types[precision] = common_types(self._precisions[precision], self.dtypes)
        return self._types[precision]

    def is_single(self, precision: int | None) -> bool:
        return precision is not None and all(x == np.float32 for x in self.types(precision))

    def numbers(self, indices: Sequence[int], *, missing: bool) -> Floats:
        """Of shape `(rows, len(indices))`. `missing` lets NaN pass."""
        block = np.empty((len(indices), self.rows))
        for row, index in zip(block, indices, strict=True):
            cells = self.cells(index)
            row[:] = cells if cells.dtype.kind in "biuf" else self._converted(cells, index)
        self.refuse(np.isinf(block.T), indices, "is infinite. Replace it with a finite number")
        if not missing:
            cause = "is missing (NaN), and the model has no imputer for it. Fill it in"
            self.refuse(np.isnan(block.T), indices, cause)
        return block.T

    def _converted(self, cells: NDArray[Any], index: int) -> Floats:
        if cells.dtype == object:
            cells = np.where([x is None or is_nan(x) for x in cells], np.nan, cells)
        if self._faults is not None:
            wrong = np.array([not _is_number(cell) for cell in cells], bool)
            self.refuse(wrong[:, None], [index], "is not a real number. Convert it")
            cells = np.where(wrong, 0.0, cells.astype(object))
        return as_floats(cells, self.name(index))

    def refuse(self, wrong: NDArray[np.bool_], indices: Sequence[int], cause: str) -> None:
        if self._faults is not None:
            for row in np.flatnonzero(wrong.any(axis=1)).tolist():
                self._faults.setdefault(row, (self._origin(indices[wrong[row].argmax()]), cause))
        elif wrong.any():
            row, place = np.argwhere(wrong)[0]
            raise RangeError(f"{self.name(indices[place])} of row {row} {cause}.")


def common_types(precision: Precision, dtypes: Mapping[int, np.dtype[Any]]) -> list[np.dtype[Any]]:
    """Of each set. Columns that the model never reads need not be given, and then do not count."""
    sets = [{dtypes[index] for index in group if index in dtypes} for group in precision]
    return [
        np.result_type(*found) if all(x.kind in "biuf" for x in found) else np.dtype(object)
        for found in sets
        if found
    ]


def _is_number(cell: object) -> bool:
    try:
        return isinstance(cell, float) or as_floats(cell, "the cell").ndim == 0
    except (FormatError, RangeError):
        return False


def _cells(values: Any, what: str) -> NDArray[Any]:
    array, dtype = as_array(values, what), getattr(values, "dtype", None)
    if array.dtype == object and getattr(dtype, "kind", "O") in "biuf":
        # pandas' nullable numbers, whose NA scikit-learn reads as NaN.
        return as_floats(array, what).astype("f4" if str(dtype) == "Float32" else "f8")
    # NumPy makes text of every number in a list that holds any text.
    mixed = array.dtype.kind in "US" and not isinstance(values, np.ndarray)
    return np.array(values, dtype=object) if mixed else array
