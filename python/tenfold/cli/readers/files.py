"""Picks the reader for a file by its content, or for an image by its name."""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import typer

from tenfold._util.conversion import Floats
from tenfold.cli.readers import arrays, images, parquet, table, texts, workbooks
from tenfold.cli.readers.batch import Batch
from tenfold.cli.readers.csv_text import MAX_BYTES
from tenfold.cli.readers.screening import screen
from tenfold.cli.readers.settings import IMAGE_SETTINGS, Reading
from tenfold.cli.readers.target import Target
from tenfold.cli.readers.xlsx_parts import is_workbook
from tenfold.cli.terminal import about, note, plural
from tenfold.errors import FormatError
from tenfold.model.spec import Spec

_WORKBOOKS = (".xlsx", ".xlsm", ".ods")
# A CSV file may start with these letters too, but no control character follows them there.
_PARQUET = re.compile(rb"PAR[1E].?[\0-\x08\x0e-\x1f]")
_OTHER_KINDS = {
    b"\x89TEN": "one of Tenfold's own files",
    b"\x1f\x8b": "compressed",
    **dict.fromkeys((b"\x89PNG", b"\xff\xd8\xff"), "an image whose name does not say so"),
    b"ARROW1": "an Arrow or Feather file",
    # Some programs export these under a workbook's name.
    **dict.fromkeys((b"<table", b"<html", b"<!DOCTYP", b"<?xml"), "a web page or XML"),
    b"%PDF": "a PDF file",
    b"\x89HDF": "an HDF5 file",
    **{bytes([0x80, protocol]): "a pickle, which could run code" for protocol in range(2, 6)},
}


def expand(paths: Sequence[Path]) -> list[Path]:
    """The paths, with each folder's images in its place, by name."""
    found: list[Path] = []
    for path in paths:
        if not path.is_dir():
            found.append(path)
            continue
        held = sorted(x for x in path.iterdir() if not x.name.startswith("."))
        inside = list(filter(images.is_named_as_one, held))
        if not inside:
            raise FormatError(f"{path} is a folder with no images in it. Name a file.")
        if others := len(held) - len(inside):
            note(f"left out {plural(others, 'file')} in {path}: only images are read.")
        found += inside
    return found


def named(paths: Sequence[Path] | None, given: Sequence[str] | None) -> list[Path]:
    """A command's files, which exist. It has those or `given` texts."""
    if bool(paths) == bool(given):
        raise typer.BadParameter("Give files of inputs, or else --text.")
    for path in paths or ():
        if " " in path.name and not os.path.lexists(path):
            raise FormatError(f"there is no file {path}. If that is a text, put --text before it.")
        if str(path) != "-":
            path.stat()
    return expand(paths or ())


def screened(
    paths: Sequence[Path], given: Sequence[str] | None, spec: Spec, reading: Reading, *, skip: bool
) -> tuple[Batch, list[Floats]]:
    """For a compiled model, with what `screen` returns. With `skip`, any rows may be bad."""
    target = Target.of(spec)
    batch = texts.given(given, target) if given else read(paths, target, reading)
    flat = screen(batch, spec)
    batch.rows.stop_or_skip(batch.rows.faults, skip=skip)
    return batch, flat


def read(paths: Sequence[Path], target: Target, reading: Reading) -> Batch:
    if all(map(images.is_named_as_one, paths)):
        return images.read(paths, target, reading)
    if len(paths) > 1:
        raise FormatError("only images can be given together. Give one table, or one array.")
    path = paths[0]
    if unused := [name for name in IMAGE_SETTINGS if getattr(reading, name) is not None]:
        raise FormatError(f"--{unused[0]} applies to images, and {path} is not one. Drop it.")
    columns = target.of_text(reading.text_columns)
    with _opened(path) as file, about(path):
        start = file.read(8)
        file.seek(0)
        is_archive = start.startswith((b"PK\x03\x04", b"PK\x05\x06"))
        is_named = path.suffix.lower() in _WORKBOOKS
        if start.startswith(b"\xd0\xcf\x11\xe0") or (
            is_archive and (is_named or is_workbook(file))
        ):
            return workbooks.read(file, columns, reading)
        if reading.sheet is not None:
            raise FormatError("--sheet applies to workbooks, and this is not one. Drop it.")
        if _PARQUET.match(start) or path.suffix.lower() == ".parquet":
            return parquet.read(file, columns, reading)
        if is_archive or start.startswith(b"\x93NUMPY"):
            return arrays.read(file, target, reading)
        for magic, kind in _OTHER_KINDS.items():
            if start.startswith(magic):
                raise FormatError(
                    f"the file is {kind}. Give a CSV, Excel, Parquet, .npy or .npz file, or images."
                )
        if path.suffix.lower() in (".npy", ".npz"):
            raise FormatError("the file is empty, or not NumPy's. Write it with numpy.save.")
        if target.text_count and not texts.is_table(path.suffix.lower(), reading):
            return texts.read(file.read(MAX_BYTES + 1), target, reading)
        return table.read(file.read(MAX_BYTES + 1), columns, reading)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """A file that can seek. `-` is standard input."""
    with (
        os.fdopen(os.dup(sys.stdin.fileno()), "rb") if str(path) == "-" else path.open("rb") as file
    ):
        if file.seekable():
            yield file
            return
        data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise FormatError("over 256 MiB came through a pipe. Give a file, or less of it.")
        yield io.BytesIO(data)
