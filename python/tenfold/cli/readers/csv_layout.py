"""Finds a CSV file's delimiter, and the header of any table."""

from __future__ import annotations

import itertools
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tenfold._util import memory
from tenfold.cli.readers.csv_text import Record, records, stated_delimiter
from tenfold.cli.readers.numerals import MISSING, is_number
from tenfold.cli.readers.settings import Reading
from tenfold.cli.terminal import note
from tenfold.errors import FormatError, RangeError

# In order of preference: a comma may also be part of a number.
_DELIMITERS = "\t;|,"
_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
ROWS_SEARCHED = 100
_CHARACTERS_SEARCHED, _CHARACTERS_WEIGHED = 1 << 20, 1 << 18
# The memory that reading takes for each row, cell and character, beside the cells' own text.
_ROW_BYTES, _CELL_BYTES, _CHARACTER_BYTES = 250, 24, 4


@dataclass(frozen=True)
class Sheet:
    # None where the file itself keeps its cells apart.
    delimiter: str | None
    header: Record | None
    body: list[Record]


def folded(name: str) -> str:
    """What names that differ only in case, spaces, `_` or `-` have in common."""
    text = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<=\w)-(?=\w)|[\s_]", "", text).lstrip("#")


def sheet(text: str, names: Sequence[str], reading: Reading, *, prose: bool = False) -> Sheet:
    """`names` are those that the header should have, as far as any are known. With `prose`, a cell
    may be a sentence, so spaces do not part cells."""
    wanted = {folded(name) for name in names} - {""}
    delimiter = _given(reading.delimiter) or stated_delimiter(text)
    delimiter = delimiter or _delimiter(text, wanted, prose)
    memory.require(_memory(text, delimiter), "reading the table", "Split it, or give a .npy file.")
    return arranged(list(records(text, delimiter)), names, reading, delimiter)


def arranged(
    rows: list[Record], names: Sequence[str], reading: Reading, delimiter: str | None = None
) -> Sheet:
    """Parts the header from the titles above it and the samples below."""
    wanted = {folded(name) for name in names} - {""}
    if _usual_width(rows[:ROWS_SEARCHED]) > 1:
        rows = [row for row in rows if row.cells]
    if reading.header_row == 0 or not rows:
        return Sheet(delimiter, None, rows)
    if reading.header_row:
        found = next((i for i, x in enumerate(rows) if x.row == reading.header_row), None)
        if found is None:
            raise FormatError(f"row {reading.header_row} is blank. Correct --header-row.")
    else:
        found = _header(rows[:ROWS_SEARCHED], wanted)
        if start := _titles(rows) if found is None else found:
            note(f"the table starts in row {rows[start].row}, and what is above it was left out.")
        if found is None:
            return Sheet(delimiter, None, rows[start:])
    header = rows[found]
    # Files that were joined, and printed pages, repeat the header.
    return Sheet(delimiter, header, [x for x in rows[found + 1 :] if x.cells != header.cells])


def _memory(text: str, delimiter: str) -> float:
    """The bytes that all the rows will take, judged by those at the start."""
    start, held = text[:_CHARACTERS_WEIGHED], 0
    for _, cells in records(start, delimiter, strict=False):
        # Python shares the texts of one character.
        texts = sum(sys.getsizeof(cell) for cell in cells if len(cell) > 1)
        held += _ROW_BYTES + _CELL_BYTES * len(cells) + texts
    return len(text) * (_CHARACTER_BYTES + held / max(len(start), 1))


def _given(delimiter: str | None) -> str | None:
    delimiter = delimiter and _NAMED_DELIMITERS.get(delimiter, delimiter)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise RangeError("--delimiter takes one character, or the word tab or space.")
    return delimiter


def _length(cells: list[str]) -> int:
    """Without the empty cells at the end."""
    return next((len(cells) - i for i, cell in enumerate(reversed(cells)) if cell), 0)


def _usual_width(rows: Sequence[Record]) -> int:
    """How many cells most rows fill. Rows without a number count only if there are no others."""
    data = [row for row in rows if any(map(is_number, row.cells))] or rows
    counts = Counter(sum(map(bool, row.cells)) for row in data if row.cells)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _named(rows: Sequence[Record], wanted: set[str]) -> tuple[int, int]:
    """The most names that a row has, and the first such row."""
    counts = [len(wanted.intersection(map(folded, row.cells))) if wanted else 0 for row in rows]
    return max(counts), counts.index(max(counts))


def _delimiter(text: str, wanted: set[str], prose: bool) -> str:
    start = text[: text.find("\n", _CHARACTERS_SEARCHED) + 1 or None]

    def merit(delimiter: str) -> tuple[int, int, int, int]:
        rows = list(itertools.islice(records(start, delimiter, strict=False), ROWS_SEARCHED))
        if not rows:
            return 0, 0, 0, 0
        names, header = _named(rows, wanted)
        width = _length(rows[header].cells)
        even = sum(_length(row.cells) <= width for row in rows[header:]) if names else 0
        numbers = sum(is_number(cell) for row in rows for cell in row.cells)
        return names, even, numbers, sum(len(row.cells) > 1 for row in rows)

    best = max(_DELIMITERS, key=merit)
    # numpy.savetxt separates by spaces, but so may the digits of one number be.
    if not prose and merit(" ")[::2] > merit(best)[::2] and not merit(best)[2]:
        return " "
    return best


def _header(rows: Sequence[Record], wanted: set[str]) -> int | None:
    names, index = _named(rows, wanted)
    if names and not all(is_number(name) for name in wanted):
        return index
    width, start = _usual_width(rows), _titles(rows)
    cells = rows[start].cells[: _length(rows[start].cells)]
    numbered = [cell for cell in cells if cell]
    if len(numbered) > 1 and numbered == list(map(str, range(len(numbered)))):
        # pandas calls an array's columns 0, 1, 2, and leaves the name of its index empty.
        if len(numbered) < width or names == len(numbered):
            return start
        raise FormatError(
            f"row {rows[start].row} counts from 0, so it could be a header or a sample. Say "
            f"which, with --header-row {rows[start].row} or --header-row 0."
        )
    candidates: list[tuple[int, int]] = []
    for index, row in enumerate(rows):
        filled = [cell for cell in row.cells if cell.lower() not in MISSING]
        is_wide = len(filled) >= max(width - 1, 1)
        if any(map(is_number, filled)):
            if is_wide and (candidates or len(filled) >= width):
                break
        elif is_wide:
            candidates.append((len(filled), index))
    # A title is narrower than the header, or else a blank row apart. What follows the header
    # directly is a bad sample.
    while width == 1 and len(candidates) > 1 and _adjoin(rows, candidates[-1][1]):
        candidates.pop()
    best = max(candidates, key=lambda x: (x[0], x[1] if width == 1 else -x[1]), default=None)
    # A row of numbers above is a sample with gaps, unless it is as short as a title.
    if best is None or any(_is_sample(row, width) for row in rows[: best[1]]):
        return None
    return best[1]


def _adjoin(rows: Sequence[Record], index: int) -> bool:
    return bool(rows[index - 1].cells) and rows[index].row == rows[index - 1].row + 1


def _is_sample(row: Record, width: int) -> bool:
    filled = [cell for cell in row.cells if cell]
    numbers = sum(map(is_number, filled))
    return 0 < numbers == len(filled) or 2 * numbers > width


def _titles(rows: Sequence[Record]) -> int:
    """How many rows at the top hold one piece of text, above rows of several cells."""

    def is_title(row: Record) -> bool:
        alone = _length(row.cells) == 1 and row.cells[0].lower() not in MISSING
        return (alone and not is_number(row.cells[0])) or "".join(row.cells[:1]).startswith("# ")

    count = sum(1 for _ in itertools.takewhile(is_title, rows))
    return count if count < len(rows) and _usual_width(rows[:ROWS_SEARCHED]) > 1 else 0
