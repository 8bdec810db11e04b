"""The rows of a CSV file or of a worksheet, as a batch."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tenfold.cli.readers import cells, csv_columns, csv_layout, csv_text
from tenfold.cli.readers.batch import Batch
from tenfold.cli.readers.settings import Reading
from tenfold.cli.readers.target import Target
from tenfold.cli.rows import Rows, check_count

_TOTAL = re.compile(
    r"((grand )?total[es]?|sum(me|a)?|gesamt(ergebnis)?|average|mean):?", re.IGNORECASE
)


def read(data: bytes, target: Target, reading: Reading) -> Batch:
    text = csv_text.decode(data, reading.encoding)
    sheet = csv_layout.sheet(text, sought(target, reading), reading, prose=bool(target.documents))
    return of_sheet(sheet, target, reading)


def sought(target: Target, reading: Reading) -> list[str]:
    """The names that the header should have."""
    given = [x for x in (*(reading.ids or ()), *(reading.ignore or ())) if not x.isdigit()]
    return [*(target.names or ()), *given]


def of_sheet(sheet: csv_layout.Sheet, target: Target, reading: Reading) -> Batch:
    count = check_count(len(sheet.body))
    choice = csv_columns.choose(sheet, target, reading)
    cells.check_size(count, choice)

    def column(place: int, body: Sequence[csv_text.Record]) -> list[str]:
        return [row.cells[place] if place < len(row.cells) else "" for row in body]

    ids = {choice.heading(x): column(x, sheet.body) for x in choice.ids}
    rows = Rows("row", [row.row for row in sheet.body], ids)
    (_check_lengths if sheet.delimiter else _check_remarks)(sheet, choice, rows)
    _check_total(sheet, choice, target, rows)
    # The cells of a ragged row are out of place, so they show nothing of how numbers are written.
    body = [row._replace(cells=[]) if i in rows.faults else row for i, row in enumerate(sheet.body)]
    columns = {i: column(place, body) for i, place in enumerate(choice.inputs) if place is not None}
    return cells.batch(columns, choice, rows, target, reading, sheet.delimiter or "\t")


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


def _check_remarks(sheet: csv_layout.Sheet, choice: csv_columns.Choice, rows: Rows) -> None:
    """A model that takes gaps would score a footnote, or the heading of a section."""
    places = [place for place in choice.inputs if place is not None]
    for index, row in enumerate(sheet.body):
        filled = [place for place, cell in enumerate(row.cells) if cell]
        is_lone_text = len(filled) == 1 and type(row.cells[filled[0]]) is not cells.Numeral
        is_empty = not any(row.cells[place] for place in places)
        if (is_empty and len(places) > 1) or (is_lone_text and len(places) > 2):
            cause = "holds text in a row that is otherwise empty, like a note. Remove or fill it"
            rows.refuse(index, choice.call(filled[0]), cause)


def _check_total(
    sheet: csv_layout.Sheet, choice: csv_columns.Choice, target: Target, rows: Rows
) -> None:
    last = (rows.good() or [0])[-1]
    own = sheet.body[last].cells
    place = next((i for i, cell in enumerate(own[: len(choice.names)]) if cell), None)
    categorical = {choice.inputs[index] for index in target.categories}
    if place is not None and place not in categorical and _TOTAL.fullmatch(own[place]):
        rows.refuse(
            last, choice.call(place), "marks a row of totals, which is no sample. Remove it"
        )
