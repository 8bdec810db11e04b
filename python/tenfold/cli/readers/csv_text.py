"""From a CSV file's bytes to its rows of cells."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from tenfold.cli.terminal import note
from tenfold.errors import FormatError, RangeError

MAX_BYTES = 1 << 28
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*(?:\r\n|\r|\n)', re.IGNORECASE)
# Byte-order marks from joined files, zero-width spaces, the padding of fixed-width exports, and the
# fence of a table that was copied from Markdown.
_DEBRIS = re.compile(r'[\ufeff\u200b]|(?<!\x00)\x00+(?=[,;|"\t\r\n])|^```\w*(?=\r?$)', re.MULTILINE)
_LONE_GAP = re.compile(r'^""\r?$', re.MULTILINE)


class Record(NamedTuple):
    """`row` counts from 1, as a spreadsheet does."""

    row: int
    cells: list[str]


def decode(data: bytes, encoding: str | None) -> str:
    if len(data) > MAX_BYTES:
        raise FormatError("a CSV file may have 256 MiB at most. Split it, or give a .npy file.")
    known = encoding or _evident_encoding(data)
    try:
        text = data.decode(known) if known else _unmarked(data)
    except LookupError:
        raise RangeError(f"--encoding {encoding} is unknown. Try utf-8 or cp1252.") from None
    except UnicodeError:
        raise FormatError(
            f"the file is not text in {known or 'UTF-8'}. Save it as CSV in UTF-8, or give its "
            "--encoding."
        ) from None
    # Looking for these is far faster than the pattern.
    if any(sign in text for sign in "\ufeff\u200b\0`"):
        text = _DEBRIS.sub("", text)
    # DOS ends a file with Ctrl-Z.
    text = text.rstrip("\x1a\0")
    if "\0" in text:
        raise FormatError("the file is not text. Give a .npy, .npz or CSV file, or images.")
    return text


def _evident_encoding(data: bytes) -> str | None:
    """What a byte-order mark names, or else UTF-16 if over a quarter of the start is zeros."""
    # For unmarked text its answer holds for JSON alone, which always starts with ASCII.
    if (marked := json.detect_encoding(data)) in ("utf-8-sig", "utf-16", "utf-32"):
        return marked.removesuffix("-sig")
    start = data[:4096]
    if 4 * start.count(0) > len(start) > 1:
        return "utf-16-be" if start[::2].count(0) > start[1::2].count(0) else "utf-16-le"
    return None


def _unmarked(data: bytes) -> str:
    """Excel on Windows saves plain CSV in Windows-1252. Any other needs `--encoding`."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        text = data.decode("cp1252")
    if "\0" not in text:
        note("the file is not UTF-8, and was read as Windows-1252. --encoding sets another.")
    return text


def stated_delimiter(text: str) -> str | None:
    """Excel's `sep=;` on the first line."""
    line = _SEP_LINE.match(text)
    return line[1] if line else None


def records(text: str, delimiter: str, *, strict: bool = True) -> Iterator[Record]:
    """The rows that are not blank. Each cell is stripped. A space stands for any run of them."""
    lines = io.StringIO(text, newline="")
    row, has_gaps, has_formulas = 0, '"' in text and _LONE_GAP.search(text), "=" in text
    if stated_delimiter(text):
        row = bool(lines.readline())
    # A quote may be followed by spaces, which the strict reader would refuse.
    padding = re.compile(rf'(?<=[^"{re.escape(delimiter)}]") +(?={re.escape(delimiter)}|[\r\n]|$)')
    tidy = lines if delimiter == " " else (padding.sub("", x) if '" ' in x else x for x in lines)
    try:
        for raw in csv.reader(tidy, delimiter=delimiter, skipinitialspace=True, strict=strict):
            row += 1
            cells = list(map(str.strip, raw))
            cells = list(map(_unwrapped, cells)) if has_formulas else cells
            if any(cells):
                yield Record(row, cells)
            elif raw == [""] and has_gaps:
                # pandas writes a lone gap so. It is no blank row, if the table has one column.
                yield Record(row, [])
    except csv.Error:
        if strict:
            raise FormatError(
                f"row {row + 1} has a quote that is not closed at the end of its cell, or a cell "
                "of over 131,072 characters. Correct it."
            ) from None


def _unwrapped(cell: str) -> str:
    """Exports write `="007"` to keep a spreadsheet from dropping the zeros."""
    return (
        cell[2:-1].replace('""', '"')
        if len(cell) > 2 and cell[:2] == '="' and cell[-1] == '"'
        else cell
    )
