"""Passphrases come from a file, the environment or a prompt. Other users can see a flag's value."""

from __future__ import annotations

import getpass
import os
import sys
from pathlib import Path
from typing import Any

from tenfold._storage.container import Kind
from tenfold.cli import kinds
from tenfold.cli.terminal import about, plain
from tenfold.errors import FormatError, KeyMismatchError, MissingKeyError
from tenfold.loading import load

VARIABLE = "TENFOLD_PASSPHRASE"
_MAX_BYTES = 4096


def first_line(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    # PowerShell writes UTF-16, and Notepad may add a mark.
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    try:
        # Nobody sees a space at the end, so nobody would type it later.
        line = data.decode(encoding).partition("\n")[0].rstrip()
    except UnicodeError:
        line = ""
    if not line or len(data) > _MAX_BYTES:
        raise FormatError(f"{path} does not hold a secret. Give one line of UTF-8, up to 4 KiB.")
    return line


def given(file: Path | None) -> str | None:
    return first_line(file) if file else os.environ.get(VARIABLE) or None


def existing(file: Path | None, key: Path) -> str:
    return given(file) or _ask(f"Passphrase for {plain(str(key))}: ", f"{key} is locked")


def new(file: Path | None) -> str:
    if found := given(file):
        return found
    need = "locking a key needs a passphrase"
    typed = _ask("New passphrase: ", need)
    if typed != _ask("The same again: ", need):
        raise KeyMismatchError("the two passphrases differ, so nothing was written. Try again.")
    return typed


def opened(path: Path, file: Path | None, *wanted: Kind) -> Any:
    """What the file holds, if that is one of these kinds."""
    passphrase = existing(file, path) if kinds.expect(path, *wanted).locked else None
    with about(path):
        return load(path, passphrase=passphrase)


def _ask(prompt: str, need: str) -> str:
    # getpass reads the terminal itself, so standard input may still be a pipe of data.
    on_terminal = any(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
    typed = getpass.getpass(prompt) if on_terminal else ""
    if not typed:
        raise MissingKeyError(
            f"{need}. Type it at a terminal, set {VARIABLE}, or give --passphrase-file."
        )
    return typed
