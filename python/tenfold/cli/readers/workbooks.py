"""A sheet of an Excel or OpenDocument workbook, which calamine reads, as a batch."""

from __future__ import annotations

import datetime
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from tenfold.cli import extras
from tenfold.cli.readers import csv_layout, table
from tenfold.cli.readers.batch import Batch
from tenfold.cli.readers.cells import Numeral
from tenfold.cli.readers.csv_layout import folded
from tenfold.cli.readers.csv_text import Record
from tenfold.cli.readers.settings import Reading
from tenfold.cli.readers.target import Target
from tenfold.cli.readers.xlsx_parts import Parts, check_room
from tenfold.cli.terminal import listed, note
from tenfold.errors import Error, FormatError, ShapeError

# A spreadsheet keeps this many digits of a number.
_DIGITS = 15


def read(file: BinaryIO, target: Target, reading: Reading) -> Batch:
    calamine = extras.imported("python_calamine")
    with _as_damage():
        parts = Parts(file)
        file.seek(0)
        book = calamine.load_workbook(file)
        own = [x for x in book.sheets_metadata if x.typ == calamine.SheetTypeEnum.WorkSheet]
        shown = [x.name for x in own if x.visible == calamine.SheetVisibleEnum.Visible]
        names = shown if reading.sheet is None else [_given([x.name for x in own], reading.sheet)]
        sheets = {name: rows for name in names if (rows := _rows(book, parts, name))}
    name = _chosen(sheets, target)
    if cell := parts.uncomputed.get(name):
        raise FormatError(
            f"cell {cell} of sheet {name!r} has a formula whose value was never computed. Open "
            "the workbook in a spreadsheet program, and save it."
        )
    sheet = csv_layout.arranged(sheets[name], table.sought(target, reading), reading)
    batch = table.of_sheet(sheet, target, reading)
    for heading, column in batch.rows.ids.items():
        longest = max((len(x) for x in column if type(x) is Numeral and x.isdigit()), default=0)
        if longest > _DIGITS or (longest and parts.pads_numbers):
            lost = f"digits after the {_DIGITS}th" if longest > _DIGITS else "leading zeros"
            note(
                f"the IDs in column {heading!r} are stored as numbers, which keep no {lost}, "
                "whatever the sheet shows. Store them as text to keep those."
            )
    return batch


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (Error, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in calamine is no Exception
        if type(error).__name__ == "PasswordError":
            raise FormatError("the workbook has a password. Save a copy without one.") from None
        raise FormatError(
            "the file is damaged, has a password, or is no workbook. Save it again as .xlsx."
        ) from None


def _given(names: list[str], wanted: str) -> str:
    """By name, or else by number from 1."""
    known = {str(number): name for number, name in enumerate(names, 1)}
    known |= {name.strip().casefold(): name for name in names}
    if (key := wanted.strip().casefold()) not in known:
        raise ShapeError(f"it has no sheet {wanted!r}. Give --sheet one of {listed(names)}.")
    return known[key]


def _chosen(sheets: dict[str, list[Record]], target: Target) -> str:
    if not sheets:
        raise ShapeError("there are no samples. Give a sheet with one or more rows of data.")
    if len(sheets) == 1:
        return next(iter(sheets))
    needed = {
        folded(name)
        for index, name in enumerate(target.names or ())
        if target.needed is None or index in target.needed
    }
    fitting = [
        name
        for name, rows in sheets.items()
        if any(needed <= set(map(folded, row.cells)) for row in rows[: csv_layout.ROWS_SEARCHED])
    ]
    if len(fitting) != 1:
        raise ShapeError(f"it has the sheets {listed(fitting or sheets)}. Choose one with --sheet.")
    note(f"read sheet {fitting[0]!r}, the only one with the model's columns.")
    return fitting[0]


def _rows(book: Any, parts: Parts, name: str) -> list[Record]:
    """Those that are not blank, each from column A."""
    parts.check_sheet(name)
    merges = not parts.is_open_document
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    if sheet.end is None:
        return []
    check_room(name, sheet.end[0] + 1, sheet.end[1] + 1)
    grid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    # A cell that is merged downwards holds for each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in grid[top + 1 : bottom + 1] if left < len(grid[0]) else ():
            row[left] = grid[top][left] if any(x != "" for x in row) else ""
    rows = (Record(number, list(map(_text, row))) for number, row in enumerate(grid, 1))
    return [row for row in rows if any(row.cells)]


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if type(value) in (int, float):
        return Numeral.of(value)
    if isinstance(value, bool | datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    return str(value.value)
