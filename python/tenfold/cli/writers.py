"""Results as a file of any kind, or printed."""

from __future__ import annotations

import codecs
import csv
import io
import itertools
import json
import math
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import typer
from numpy.lib import format as npy

from tenfold._util import memory
from tenfold.cli import extras, outputs, sheets
from tenfold.cli.headings import Names
from tenfold.cli.results import Results, returned, unused
from tenfold.cli.rows import Rows
from tenfold.cli.terminal import aligned, finish, note, plain, plural, say
from tenfold.errors import ShapeError
from tenfold.model.spec import Spec

_SUFFIXES = (".npy", ".npz", ".csv", ".json", *sheets.LIBRARIES)
_TABLE_ROWS, _TABLE_COLUMNS = 100, 24
_CSV_ROWS_AT_ONCE = 256
# The memory that a value takes in arrays and their copies, and where it also becomes text.
_ARRAY_BYTES, _TEXT_BYTES = 32, 128
# A spreadsheet that splits at another delimiter starts a cell there too.
_FORMULA = re.compile(r"(^|[,;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")
# What a spreadsheet could take for a number, a date or a truth value. It keeps 15 digits.
_CONVERTIBLE = re.compile(r"(?i)(?![1-9]\d{0,10}$|0$)(?=.*\d|true$|false$)[\w .,:/+()%$-]{1,255}")


class Writer:
    """Made before the work, so that a wrong name is refused at once."""

    def __init__(
        self, output: Path | None, *, as_json: bool, spreadsheet: bool, names: Names | None
    ) -> None:
        self._as_json, self._spreadsheet, self._prints_csv = (
            as_json,
            spreadsheet,
            str(output) == "-",
        )
        self.file = None if self._prints_csv else output
        self._suffix = self.file.suffix.lower() if self.file else ".csv" * self._prints_csv
        if self.file and self._suffix not in _SUFFIXES:
            outputs.check([self.file], [])
            raise typer.BadParameter(
                "End its name in .csv, .xlsx, .parquet, .npy, .npz or .json.", param_hint="-o"
            )
        if as_json and self._prints_csv:
            raise typer.BadParameter("This prints CSV. Drop it, or --json.", param_hint="-o -")
        if spreadsheet and self._suffix != ".csv":
            raise typer.BadParameter("It needs -o NAME.csv.", param_hint="--spreadsheet")
        if names and (self._suffix in (".npy", ".npz", ".json") or (as_json and not self.file)):
            raise typer.BadParameter("It applies to tables. Drop it.", param_hint="--names")
        if library := sheets.LIBRARIES.get(self._suffix):
            extras.imported(library)
        # Scripts read plain CSV and pipes, and go by the names that those have always had.
        is_for_people = spreadsheet or library or (not self._suffix and sys.stdout.isatty())
        self._names = names or (Names.DESCRIPTIVE if is_for_people else Names.INDEXED)

    def check(self, spec: Spec) -> None:
        if self._suffix == ".npy" and (count := len(returned(spec))) > 1:
            raise ShapeError(
                f"the model has {count} outputs, and a .npy file holds one. Write an "
                ".npz, .csv or .json file."
            )

    def check_room(self, spec: Spec, samples: int) -> None:
        """So that nothing is computed, or counted as shared, which could then not be kept."""
        what = f"the results of {plural(samples, 'sample')}"
        values = samples * sum(math.prod(info.shape) for info in spec.outputs)
        is_corner = not (self._suffix or self._as_json) and sys.stdout.isatty()
        is_text = self._suffix in (".json", "") and not is_corner
        fix = "Write a .npy or CSV file." if is_text else "Give fewer samples at a time."
        memory.require(values * (_TEXT_BYTES if is_text else _ARRAY_BYTES), f"holding {what}", fix)
        if self.file:
            # As text a number takes more, but how much is not known yet.
            outputs.check_room(self.file, 8 * samples * sum(returned(spec)), what)

    def check_rows(self, spec: Spec, rows: Rows) -> None:
        """A workbook has limits of its own. It must have room for a label and an error."""
        if self._suffix != ".xlsx":
            return
        classes = [] if spec.classes is None else map(str, spec.classes)
        texts = [*(f"log_probability_{x}" for x in classes), *(x.name for x in spec.outputs)]
        count, width = len(rows.numbers), len(rows.ids) + sum(returned(spec)) + 2
        sheets.check_workbook(count, width, itertools.chain(texts, rows.ids, *rows.ids.values()))
        fix = "Write a .parquet or .csv file."
        memory.require(count * width * sheets.CELL_BYTES, "making the workbook", fix)

    def write(self, results: Results) -> None:
        if self.file:
            with outputs.writing(self.file) as draft:
                self._store(results, draft)
            count = len(results.rows.good())
            found = {"output": self.file, "samples": count, "bad_rows": results.rows.bad()}
            finish(self._as_json, found, f"Wrote {plural(count, 'result')} to {self.file}.")
        elif self._as_json:
            typer.echo(_json(results))
        elif not self._prints_csv:
            say(*_table(results, self._names))
        elif sys.stdout.isatty():
            for part in _csv(results, self._names, self._spreadsheet):
                say(*part.decode("utf-8-sig").splitlines())
        else:
            for part in _csv(results, self._names, self._spreadsheet):
                typer.echo(part, nl=False)

    def _store(self, results: Results, path: Path) -> None:
        if self._suffix == ".csv":
            with path.open("wb") as file:
                file.writelines(_csv(results, self._names, self._spreadsheet))
        elif self._suffix == ".xlsx":
            sheets.write_workbook(results, results.header(self._names), path)
        elif self._suffix == ".parquet":
            sheets.write_parquet(results, results.header(self._names), path)
        elif self._suffix == ".json":
            path.write_text(_json(results) + "\n")
        elif self._suffix == ".npz":
            _npz(results, path)
        else:
            if results.rows.ids:
                note("a .npy file has no room for IDs. An .npz or .csv file keeps them.")
            with path.open("wb") as file:
                np.save(file, results.padded(results.primary[0]), allow_pickle=False)


def _npz(results: Results, path: Path) -> None:
    """`numpy.savez` takes names as keywords, and an ID column may be called `file`."""
    rows = results.rows
    arrays = {name: results.padded(name) for name in results.arrays}
    arrays |= {name: np.array(column, str) for name, column in rows.ids.items()}
    if rows.faults:
        errors = [rows.faults.get(index, "") for index in range(len(rows.numbers))]
        arrays[unused("error", list(arrays))] = np.array(errors)
    with zipfile.ZipFile(path, "w") as archive:
        names: list[str] = []
        for name, array in arrays.items():
            # A name from a server must not become a path when the archive is unpacked.
            names.append(unused(re.sub(r"[/\\]", "_", plain(name))[:200], names))
            with archive.open(f"{names[-1]}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def _json(results: Results) -> str:
    rows = results.rows
    places = {index: place for place, index in enumerate(rows.good())}
    arrays = {}
    for name, array in results.arrays.items():
        # JSON has no infinity, which an exponential could reach.
        finite = np.ma.masked_invalid(array) if array.dtype.kind == "f" else array
        values = finite.tolist()
        arrays[name] = [
            values[places[i]] if i in places else None for i in range(len(rows.numbers))
        ]
    found = {"ids": rows.ids, "classes": results.classes, "outputs": arrays, "bad_rows": rows.bad()}
    return json.dumps(found)


def _csv(results: Results, names: Names, spreadsheet: bool) -> Iterator[bytes]:
    semicolons = spreadsheet and (results.rows.semicolons or results.rows.decimal_comma)
    mark = "," if spreadsheet and results.rows.decimal_comma else "."

    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return f"{value:.12g}".replace(".", mark)
        if not isinstance(value, str):
            return value
        if spreadsheet and _CONVERTIBLE.fullmatch(value):
            return f'="{value}"'
        value = value.replace("\0", "")
        return value if _SIGNED_NUMBER.fullmatch(value) else _FORMULA.sub(r"\1'", value)

    rows = itertools.chain([results.header(names)], results.cells())
    encoding = "utf-8-sig" if spreadsheet else "utf-8"
    encoder = codecs.getincrementalencoder(encoding)("backslashreplace")
    while part := [map(cell, row) for row in itertools.islice(rows, _CSV_ROWS_AT_ONCE)]:
        text = io.StringIO()
        csv.writer(text, delimiter=";" if semicolons else ",").writerows(part)
        yield encoder.encode(text.getvalue())


def _table(results: Results, names: Names) -> list[str]:
    """A terminal gets the top left corner of a large table, and a pipe all of it."""
    rows, header = results.rows, results.header(names)
    height, width = (_TABLE_ROWS, _TABLE_COLUMNS) if sys.stdout.isatty() else (None, None)
    lines = [header[:width]]
    for cells in itertools.islice(results.cells(), height):
        lines.append([_shown(cell) for cell in cells[:width]])
    if not rows.ids:
        labels = [rows.unit, *map(str, rows.numbers)]
        lines = [[label, *line] for label, line in zip(labels, lines, strict=False)]
    if len(rows.numbers) >= len(lines) or header[:width] != header:
        note(f"this shows part of {len(rows.numbers)} by {len(header)} cells. -o writes them all.")
    return aligned(lines)


def _shown(value: object) -> str:
    return "" if value is None else f"{value: .6g}" if isinstance(value, float) else str(value)
