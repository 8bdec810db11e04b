"""What calamine does not tell of a workbook: how large a sheet is before it allocates for that,
which formulas have no value, and whether numbers are shown with leading zeros."""

from __future__ import annotations

import re
import zipfile
from typing import BinaryIO
from xml.etree import ElementTree

from tenfold._util import memory
from tenfold.cli.readers.cells import MAX_CELLS
from tenfold.errors import FormatError, ShapeError

_MAX_BYTES = 1 << 31
# The memory that a cell takes in calamine, as a Python object, and then as text.
_CELL_BYTES = 160
_BOOK, _RELATIONS, _STYLES = "xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/styles.xml"
# A cell that holds more than a style.
_FILLED = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</)')
# Only a formula whose result is text may have an empty value.
_UNCOMPUTED = re.compile(
    rb'<c (?![^>]*\bt="str")[^>]*?\br="(\w+)"[^>]*><f\b[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)
_PADDING = re.compile(rb'formatCode="[^".#]*00[^".]*"')


def is_workbook(file: BinaryIO) -> bool:
    """For a ZIP archive. One that is damaged is not."""
    try:
        with zipfile.ZipFile(file) as archive:
            return not {_BOOK, "xl/workbook.bin", "content.xml"}.isdisjoint(archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        return False
    finally:
        file.seek(0)


def check_room(name: str, height: int, width: int) -> None:
    if height * width > MAX_CELLS:
        raise ShapeError(
            f"sheet {name!r} reaches to row {height} and column {width}, and the limit is 2**27 "
            "cells. Delete any stray cells beyond the table, or split it."
        )
    fix = "Delete any stray cells beyond the table, split it, or give a Parquet file."
    memory.require(height * width * _CELL_BYTES, f"reading sheet {name!r}", fix)


class Parts:
    """The older .xls is no archive, and is small enough in any case."""

    def __init__(self, file: BinaryIO) -> None:
        self.is_open_document = self.pads_numbers = False
        # By sheet, the first formula that has no value.
        self.uncomputed: dict[str, str] = {}
        self._sheets: dict[str, str] = {}
        if file.read(2) != b"PK":
            return
        self._archive = archive = zipfile.ZipFile(file)
        size, names = sum(x.file_size for x in archive.infolist()), archive.namelist()
        if size > _MAX_BYTES:
            raise FormatError("a workbook may unpack to 2 GiB at most. Split it, or give Parquet.")
        memory.require(2 * size, "reading the workbook", "Split it, or give a Parquet file.")
        if "xl/workbook.bin" in names:
            raise FormatError("the file is a binary workbook. Save it as .xlsx.")
        self.is_open_document = _BOOK not in names
        if self.is_open_document:
            return
        self.pads_numbers = _STYLES in names and bool(_PADDING.search(archive.read(_STYLES)))
        relations = ElementTree.fromstring(archive.read(_RELATIONS))
        paths = {x.attrib["Id"]: x.attrib["Target"] for x in relations}
        spelled = {name.lower(): name for name in names}
        for sheet in ElementTree.fromstring(archive.read(_BOOK)).iterfind(".//{*}sheet"):
            path = next(paths[x] for key, x in sheet.items() if key.endswith("}id"))
            path = "xl/" + path.removeprefix("/").removeprefix("xl/")
            self._sheets[sheet.attrib["name"]] = spelled.get(path.lower(), path)

    def check_sheet(self, name: str) -> None:
        if name not in self._sheets:
            return
        text, height, columns = self._archive.read(self._sheets[name]), 0, {b""}
        for cell in _FILLED.finditer(text):
            columns.add(cell[1])
            height = max(height, int(cell[2]))
        last = max(columns, key=lambda letters: (len(letters), letters))
        width = sum((x - ord("@")) * 26**place for place, x in enumerate(reversed(last)))
        check_room(name, height, width)
        if b"<f" in text and (formula := _UNCOMPUTED.search(text)):
            self.uncomputed[name] = formula[1].decode()
