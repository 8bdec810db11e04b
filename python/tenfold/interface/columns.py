"""A user's table, read by what it can do, so that pandas need not be installed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..conversion import Floats, as_array, as_floats
from ..errors import RangeError, ShapeError

Faults: TypeAlias = dict[int, tuple[int, str]]


def column_names(x: Any) -> tuple[str, ...] | None:
    """A DataFrame's column names, if all are text."""
    names = list(x.columns) if hasattr(x, "columns") else []
    return tuple(map(str, names)) if names and all(isinstance(n, str) for n in names) else None


def is_nan(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return type(value).__name__ == "NAType"


class Columns:
    """The table's columns, and then those that the steps add. Errors name places, never values.

    With `faults`, a bad value raises nothing: its row's first column and cause are put there.
    """

    def __init__(
        self, x: Any, width: int, names: Sequence[str] | None, faults: Faults | None = None
    ) -> None:
        self._names, self._width, self._faults = names, width, faults
        self._given: dict[int, NDArray[Any]] = {}
        self._added: list[NDArray[Any]] = []
        self._origins: list[int] = []
        if isinstance(x, Mapping) or (names and column_names(x)):
            self._by_name(x)
        else:
            self._by_position(x)
        shapes = {column.shape for column in self._given.values()}
        if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
            raise ShapeError("the columns are not lists of one length. Give one value a row.")
        self.rows = shapes.pop()[0] if shapes else 0

    def _by_name(self, x: Any) -> None:
        if not self._names:
            raise ShapeError("the model's columns have no names. Give an array of rows.")
        counts = Counter(x.keys() if isinstance(x, Mapping) else x.columns)
        if twice := [name for name in self._names if counts[name] > 1]:
            raise ShapeError(f"the columns {twice} appear more than once. Keep one of each.")
        for index, name in enumerate(self._names):
            if counts[name]:
                self._given[index] = _cells(x[name], f"column {name!r}")

    def _by_position(self, x: Any) -> None:
        table = _cells(x.toarray() if hasattr(x, "toarray") else x, "the table")
        if table.shape[1:] != (self._width,):
            fix = "Add a batch axis: x[None]" if table.shape == (self._width,) else "Reshape it"
            raise ShapeError(
                f"the table has shape {table.shape}, and the model takes "
                f"(batch, {self._width}). {fix}."
            )
        self._given = dict(enumerate(table.T))

    def require(self, indices: Sequence[int]) -> None:
        absent = [i for i in sorted(set(indices)) if i < self._width and i not in self._given]
        if absent and self._names:
            raise ShapeError(
                f"the table lacks the columns {[self._names[i] for i in absent]}. Add them; "
                "spec.columns lists all."
            )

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

    def numbers(self, indices: Sequence[int], *, missing: bool) -> Floats:
        """Of shape `(rows, len(indices))`. `missing` lets NaN pass."""
        block = np.empty((len(indices), self.rows))
        for row, index in zip(block, indices, strict=True):
            cells = self.cells(index)
            if cells.dtype == object:
                cells = np.where([x is None or is_nan(x) for x in cells], np.nan, cells)
            row[:] = cells if cells.dtype.kind in "biuf" else as_floats(cells, self.name(index))
        self.refuse(np.isinf(block.T), indices, "is infinite. Replace it with a finite number")
        if not missing:
            cause = "is missing (NaN), and the model has no imputer for it. Fill it in"
            self.refuse(np.isnan(block.T), indices, cause)
        return block.T

    def refuse(self, wrong: NDArray[np.bool_], indices: Sequence[int], cause: str) -> None:
        if self._faults is not None:
            for row in np.flatnonzero(wrong.any(axis=1)).tolist():
                self._faults.setdefault(row, (self._origin(indices[wrong[row].argmax()]), cause))
        elif wrong.any():
            row, place = np.argwhere(wrong)[0]
            raise RangeError(f"{self.name(indices[place])} of row {row} {cause}.")


def _cells(values: Any, what: str) -> NDArray[Any]:
    array = as_array(values, what)
    # NumPy makes text of every number in a list that holds any text.
    mixed = array.dtype.kind in "US" and not isinstance(values, np.ndarray)
    return np.array(values, dtype=object) if mixed else array
