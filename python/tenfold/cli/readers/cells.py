"""A table's columns as a batch, with what is wrong in each bad row."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenfold.cli.readers import numerals
from tenfold.cli.readers.batch import Batch
from tenfold.cli.readers.csv_columns import Choice
from tenfold.cli.readers.csv_layout import folded
from tenfold.cli.readers.settings import Decimal, Reading
from tenfold.cli.readers.target import Target
from tenfold.cli.rows import Rows
from tenfold.cli.terminal import note, plural
from tenfold.errors import ShapeError

MAX_CELLS = 1 << 27
# A gap in a file that tells one from empty text.
NULL = "\\N"
_PADDED = re.compile(r"0\d+")

# Texts, or numbers with NaN for a gap.
Cells: TypeAlias = Sequence[str] | NDArray[Any]


class Numeral(str):
    """A cell that its file holds as a number, so that no decimal mark is in doubt."""

    __slots__ = ()

    @classmethod
    def of(cls, value: float) -> Numeral:
        return cls(int(value) if float(value).is_integer() else value)


class _Wrong(NamedTuple):
    cause: str


def check_size(rows: int, choice: Choice) -> None:
    if rows * len(choice.inputs) > MAX_CELLS:
        raise ShapeError("the table has over 2**27 cells, which is the limit. Split it.")


def batch(
    cells: Mapping[int, Cells],
    choice: Choice,
    rows: Rows,
    target: Target,
    reading: Reading,
    delimiter: str = "\t",
) -> Batch:
    """`cells` is keyed by the model's column. A tab shows nothing of how numbers are written."""
    free = {i for i, surely in target.texts.items() if surely or _holds_text(cells[i])}
    categorical = free | target.categories.keys()
    texts, stored = {}, {}
    for index, column in cells.items():
        if index in categorical or index in target.markers:
            texts[index] = _as_texts(column)
        elif isinstance(column, np.ndarray):
            stored[index] = slice(None), column
        else:
            texts[index], stored[index] = _parted(column)
    numeric = {
        index: numerals.Column(_parted(column)[0] if index in target.markers else column)
        for index, column in texts.items()
        if index not in categorical
    }
    mark = reading.decimal or _decimal_mark(list(numeric.values()), delimiter)
    rows.semicolons, rows.decimal_comma = delimiter == ";", mark == Decimal.COMMA

    labels = ["" if place is None else choice.call(place) for place in choice.inputs]
    has_text = bool(categorical or target.markers)
    table = np.full((len(rows.numbers), len(labels)), np.nan, object if has_text else np.float64)
    for index, column in texts.items():
        is_plain = index in numeric and index not in target.markers
        if is_plain and (floats := numeric[index].values(mark)) is not None:
            table[:, index] = floats
            continue
        parse = _label if index in free else _parser(index, target, mark)
        # A number and a text may be spelled alike.
        keys = list(zip(column, map(type, column), strict=True))
        values = {key: parse(key[0]) for key in set(keys)}
        if wrong := {key: x.cause for key, x in values.items() if isinstance(x, _Wrong)}:
            for row in (row for row, key in enumerate(keys) if key in wrong):
                rows.refuse(row, labels[index], wrong[keys[row]])
            values |= dict.fromkeys(wrong, math.nan)
        table[:, index] = [values[key] for key in keys]
        if index in target.lenient:
            _note_unknown(table[:, index], target.categories[index], labels[index], rows)
    for index, (places, numbers) in stored.items():
        table[places, index] = numbers
    header = tuple(choice.names[x] for x in choice.inputs if x is not None)
    arrays = _by_input(_with_types(table, cells, target), target)
    return Batch(arrays, rows, labels, header if all(header) else None)


def _parted(column: Sequence[str]) -> tuple[Sequence[str], tuple[Any, Any]]:
    """The column with gaps for its `Numeral`s, and their places and values."""
    if Numeral not in set(map(type, column)):
        return column, ([], [])
    places = [row for row, cell in enumerate(column) if type(cell) is Numeral]
    rest = ["" if type(cell) is Numeral else cell for cell in column]
    return rest, (places, [float(column[row]) for row in places])


def _as_texts(column: Cells) -> Sequence[str]:
    if not isinstance(column, np.ndarray):
        return column
    if column.dtype == bool:
        return list(map(str, column.tolist()))
    return [NULL if math.isnan(x) else Numeral.of(x) for x in column.tolist()]


def _holds_text(column: Cells) -> bool:
    distinct = set(() if isinstance(column, np.ndarray) else column)
    filled = (cell for cell in distinct if cell.lower() not in numerals.MISSING)
    return any(
        _PADDED.fullmatch(cell) or cell.isalpha() or not numerals.is_number(cell) for cell in filled
    )


def _label(cell: str) -> Any:
    """With no list of categories to go by, even `NA` may be one."""
    if cell in numerals.ERRORS:
        return _Wrong(numerals.IS_AN_ERROR)
    return math.nan if cell in ("", NULL) else str(cell)


def _decimal_mark(columns: list[numerals.Column], delimiter: str) -> Decimal | None:
    mark, is_grouped = numerals.decimal_mark(columns, delimiter)
    if mark and is_grouped:
        example = "1,234" if mark == Decimal.POINT else "1.234"
        note(f"the file has decimal {mark.value}s, so {example} is read as 1234.")
    return mark


def _document(cell: str) -> Any:
    """Any text is one, even `NA` or none at all. A null is a gap, which the client refuses."""
    if cell in numerals.ERRORS:
        return _Wrong(numerals.IS_AN_ERROR)
    return math.nan if cell == NULL else str(cell)


def _parser(index: int, target: Target, mark: Decimal | None) -> Callable[[str], Any]:
    if index in target.documents:
        return _document
    marker = target.markers.get(index, math.nan)
    categories = target.categories.get(index)
    texts = [x for x in (*(categories or ()), marker) if isinstance(x, str)]
    exact = {_composed(x.strip()): x for x in texts} | {x: x for x in texts}
    alike = set(map(folded, texts))
    figures = {numerals.readings(x)[0] for x in texts} - {None}
    # pandas reads a gap as NaN, and a model that was fitted on other data may know it as None.
    gap = None if marker is None or None in (categories or ()) else math.nan

    def parse(given: str) -> Any:
        cell = given.strip()
        if exact and (found := exact.get(given, exact.get(_composed(cell)))) is not None:
            return found
        if categories is None:
            value = float(given) if type(given) is Numeral else numerals.number(cell, mark)
            return _Wrong(value) if isinstance(value, str) else gap if math.isnan(value) else value
        if cell.lower() in numerals.MISSING:
            return gap
        # A model that takes unknown categories would give these no weight, and say nothing.
        if cell in numerals.ERRORS:
            return _Wrong(numerals.IS_AN_ERROR)
        if folded(cell) in alike:
            return _Wrong("differs from a known category only in case or spacing. Respell it")
        if figures and numerals.readings(cell)[0] in figures:
            return _Wrong(
                "is a known category only as a number, as when a spreadsheet drops leading zeros. "
                "Keep the column as text, spelled as in training"
            )
        return str(cell)

    return parse


def _note_unknown(values: NDArray[Any], known: Sequence[Any], label: str, rows: Rows) -> None:
    categories = set(known)
    if found := [i for i, x in enumerate(values) if isinstance(x, str) and x not in categories]:
        note(
            f"{label} has a category that the model was not fitted on in "
            f"{plural(len(found), 'row')}, from {rows.call(found[0])}. The model allows that."
        )


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _with_types(table: NDArray[Any], cells: Mapping[int, Cells], target: Target) -> NDArray[Any]:
    """Records, if a column is float32. A pipeline then rounds so, which can change a split."""
    own = {
        index: column.dtype
        for index, column in cells.items()
        if isinstance(column, np.ndarray) and np.can_cast(column.dtype, np.float32)
        if index not in target.categories
    }
    if target.needed is None or np.dtype(np.float32) not in own.values():
        return table
    names = target.columns or map(str, range(table.shape[1]))
    texts = target.categories.keys() | target.markers.keys()
    types = [(name, own.get(i, "O" if i in texts else "f8")) for i, name in enumerate(names)]
    return np.asarray(np.rec.fromarrays(list(table.T), dtype=types))


def _by_input(table: NDArray[Any], target: Target) -> dict[str, NDArray[Any]]:
    if table.dtype.names:
        return dict.fromkeys(target.shapes, table)
    parts = np.hsplit(table, len(target.shapes))
    arrays = {}
    for (name, shape), part in zip(target.shapes.items(), parts, strict=True):
        known = tuple(filter(None, shape))
        arrays[name] = part.reshape(len(part), *known) if known == shape else part
    return arrays
