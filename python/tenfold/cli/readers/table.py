"""A CSV file as a batch, with what is wrong in each bad row."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenfold.cli.readers import csv_columns, csv_layout, csv_text, numerals
from tenfold.cli.readers.batch import Batch
from tenfold.cli.readers.csv_layout import folded
from tenfold.cli.readers.settings import Decimal, Reading
from tenfold.cli.readers.target import Target
from tenfold.cli.rows import Rows, check_count
from tenfold.cli.terminal import note, plural
from tenfold.errors import ShapeError

_MAX_CELLS = 1 << 27
_TOTAL = re.compile(
    r"((grand )?total[es]?|sum(me|a)?|gesamt(ergebnis)?|average|mean):?", re.IGNORECASE
)


class _Wrong(NamedTuple):
    cause: str


def read(data: bytes, target: Target, reading: Reading) -> Batch:
    text = csv_text.decode(data, reading.encoding)
    given = [x for x in (*(reading.ids or ()), *(reading.ignore or ())) if not x.isdigit()]
    sheet = csv_layout.sheet(text, [*(target.names or ()), *given], reading)
    count = check_count(len(sheet.body))
    choice = csv_columns.choose(sheet, target, reading)
    if count * len(choice.inputs) > _MAX_CELLS:
        raise ShapeError("the table has over 2**27 cells, which is the limit. Split it.")

    def column(place: int, body: Sequence[csv_text.Record]) -> list[str]:
        return [row.cells[place] if place < len(row.cells) else "" for row in body]

    ids = {choice.names[x] or f"column {x + 1}": column(x, sheet.body) for x in choice.ids}
    rows = Rows("row", [row.row for row in sheet.body], ids)
    _check_lengths(sheet, choice, rows)
    _check_total(sheet, choice, target, rows)
    # The cells of a ragged row are out of place, so they show nothing of how numbers are written.
    body = [row._replace(cells=[]) if i in rows.faults else row for i, row in enumerate(sheet.body)]
    cells = {i: column(place, body) for i, place in enumerate(choice.inputs) if place is not None}
    numeric = {i: numerals.Column(cells[i]) for i in cells if i not in target.categories}
    mark = reading.decimal or _decimal_mark(list(numeric.values()), sheet.delimiter)
    rows.semicolons, rows.decimal_comma = sheet.delimiter == ";", mark == Decimal.COMMA

    labels = ["" if place is None else choice.call(place) for place in choice.inputs]
    has_text = bool(target.categories or target.markers)
    table = np.full((count, len(labels)), np.nan, object if has_text else np.float64)
    for index, texts in cells.items():
        is_plain = index in numeric and index not in target.markers
        if is_plain and (floats := numeric[index].values(mark)) is not None:
            table[:, index] = floats
            continue
        parse = _parser(index, target, mark)
        values = {cell: parse(cell) for cell in set(texts)}
        if wrong := {cell: x.cause for cell, x in values.items() if isinstance(x, _Wrong)}:
            for row in (row for row, cell in enumerate(texts) if cell in wrong):
                rows.refuse(row, labels[index], wrong[texts[row]])
            values |= dict.fromkeys(wrong, math.nan)
        table[:, index] = [values[cell] for cell in texts]
        if index in target.lenient:
            _note_unknown(table[:, index], target.categories[index], labels[index], rows)
    header = tuple(choice.names[x] for x in choice.inputs if x is not None)
    return Batch(_by_input(table, target), rows, labels, header if all(header) else None)


def _check_lengths(sheet: csv_layout.Sheet, choice: csv_columns.Choice, rows: Rows) -> None:
    width = len(choice.names)
    for index, row in enumerate(sheet.body):
        length = len(row.cells) or 1
        if length < width:
            fix = "Keep an empty cell for each gap"
            cause = f"is absent: the row has {length} of {width} cells. {fix}"
            rows.refuse(index, choice.call(length), cause)
        elif any(row.cells[width:]):
            fix = f"Put quotes around a cell that holds {sheet.delimiter!r}"
            rows.refuse(index, f"column {width + 1}", f"is beyond the table's {width}. {fix}")


def _check_total(
    sheet: csv_layout.Sheet, choice: csv_columns.Choice, target: Target, rows: Rows
) -> None:
    cells = sheet.body[-1].cells
    place = next((i for i, cell in enumerate(cells[: len(choice.names)]) if cell), None)
    categorical = {choice.inputs[index] for index in target.categories}
    if place is not None and place not in categorical and _TOTAL.fullmatch(cells[place]):
        cause = "marks a row of totals, which is no sample. Remove it"
        rows.refuse(len(sheet.body) - 1, choice.call(place), cause)


def _decimal_mark(columns: list[numerals.Column], delimiter: str) -> Decimal | None:
    mark, is_grouped = numerals.decimal_mark(columns, delimiter)
    if mark and is_grouped:
        example = "1,234" if mark == Decimal.POINT else "1.234"
        note(f"the file has decimal {mark.value}s, so {example} is read as 1234.")
    return mark


def _parser(index: int, target: Target, mark: Decimal | None) -> Callable[[str], Any]:
    marker = target.markers.get(index, math.nan)
    categories = target.categories.get(index)
    texts = [x for x in (*(categories or ()), marker) if isinstance(x, str)]
    exact = {_composed(x.strip()): x for x in texts} | {x: x for x in texts}
    alike = set(map(folded, texts))
    # pandas reads a gap as NaN, and a model that was fitted on other data may know it as None.
    gap = None if marker is None or None in (categories or ()) else math.nan

    def parse(cell: str) -> Any:
        if exact and (found := exact.get(cell, exact.get(_composed(cell)))) is not None:
            return found
        if categories is None:
            value = numerals.number(cell, mark)
            return _Wrong(value) if isinstance(value, str) else gap if math.isnan(value) else value
        if cell.lower() in numerals.MISSING:
            return gap
        # A model that takes unknown categories would give this one no weight, and say nothing.
        if folded(cell) in alike:
            return _Wrong("differs from a known category only in case or spacing. Respell it")
        return cell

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


def _by_input(table: NDArray[Any], target: Target) -> dict[str, NDArray[Any]]:
    parts = np.hsplit(table, len(target.shapes))
    arrays = {}
    for (name, shape), part in zip(target.shapes.items(), parts, strict=True):
        known = tuple(filter(None, shape))
        arrays[name] = part.reshape(len(part), *known) if known == shape else part
    return arrays
