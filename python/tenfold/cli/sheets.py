"""Results as a Parquet file or an Excel workbook. Text stays text, and a gap is an empty cell."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tenfold.cli import extras
from tenfold.cli.results import Results
from tenfold.errors import ShapeError

LIBRARIES = {".parquet": "pyarrow.parquet", ".xlsx": "xlsxwriter"}
# The memory that a cell of a workbook takes until that is written.
CELL_BYTES = 400
_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS, _MAX_WHOLE = 1 << 20, 1 << 14, 32767, 10**15
_NARROWEST, _WIDEST = 12, 60


def check_workbook(rows: int, columns: int, texts: Iterable[str]) -> None:
    """Excel's own limits. It counts characters in UTF-16."""
    if rows >= _MAX_ROWS:
        cause = f"{_MAX_ROWS - 1:,} rows below its header, and the results have {rows:,}"
    elif columns > _MAX_COLUMNS:
        cause = f"{_MAX_COLUMNS:,} columns, and the results need {columns:,}"
    elif any(len(_encodable(x).encode("utf-16-le")) > 2 * _MAX_CHARACTERS for x in texts):
        cause = f"{_MAX_CHARACTERS:,} characters in a cell, and an ID or a name has more"
    else:
        return
    raise ShapeError(f"an Excel sheet holds {cause}. Write a .parquet or .csv file.")


def write_workbook(results: Results, header: list[str], path: Path) -> None:
    # Otherwise it would leave the results in temporary files.
    options = {"in_memory": True, "use_zip64": True}
    with path.open("wb") as file:
        book = extras.imported("xlsxwriter").Workbook(file, options)
        sheet = book.add_worksheet("Results")
        # This format keeps a cell as text even when someone edits it.
        text, bold = (book.add_format({"num_format": "@", "bold": x}) for x in (False, True))
        widths = [_NARROWEST] * len(header)
        for row, cells in enumerate(itertools.chain([header], results.cells())):
            for column, value in enumerate(cells):
                if isinstance(value, bool):
                    sheet.write_boolean(row, column, value)
                elif _is_number(value):
                    sheet.write_number(row, column, value)
                elif value not in (None, ""):
                    value, style = _encodable(str(value))[:_MAX_CHARACTERS], text if row else bold
                    widths[column] = max(widths[column], len(value) + 2)
                    if value.startswith("<r>") and value.endswith("</r>"):
                        # `write_string` would copy this into the file as XML.
                        sheet.write_rich_string(
                            row, column, value[:1], value[1:2], value[2:], style
                        )
                    else:
                        sheet.write_string(row, column, value, style)
        for column, width in enumerate(widths):
            sheet.set_column(column, column, min(width, _WIDEST))
        sheet.freeze_panes(1, 0)
        try:
            book.close()
        except extras.imported("xlsxwriter.exceptions").FileCreateError as error:
            raise error.args[0] from None


def _is_number(value: object) -> bool:
    """Whether a spreadsheet can hold it as one."""
    if isinstance(value, int):
        return abs(value) < _MAX_WHOLE
    return isinstance(value, float) and math.isfinite(value)


def write_parquet(results: Results, header: list[str], path: Path) -> None:
    arrow, rows = extras.imported("pyarrow"), results.rows
    count, good = len(rows.numbers), rows.good()
    places = np.full(count, -1)
    places[good] = range(len(good))
    spread = arrow.array(places, mask=places < 0)
    columns = [arrow.array(map(_encodable, ids), "string") for ids in rows.ids.values()]
    for array in results.arrays.values():
        for values in array.reshape(len(good), -1).T:
            own = [_encodable(str(x)) for x in values] if values.dtype.kind in "OU" else values
            columns.append(arrow.array(own).take(spread))
    if rows.faults:
        errors = (_encodable(rows.faults[i]) if i in rows.faults else None for i in range(count))
        columns.append(arrow.array(errors, "string"))
    table = arrow.table(columns, names=list(map(_encodable, header)))
    with path.open("wb") as file:
        extras.imported("pyarrow.parquet").write_table(table, file)


def _encodable(text: str) -> str:
    """A file's name may hold bytes that are no characters."""
    return text.encode(errors="backslashreplace").decode()
