"""What the commands print. Results go to standard output, and all else to standard error."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import typer

from tenfold.errors import Error

# Escape sequences and direction marks, with which a file or a server could rewrite the screen.
_CONTROLS = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[+-]?\d+)?"
_VALUED = (
    "input_range|tolerance|agreement|batch|task|thresholds|patience|security|min_security"
    "|embeddings|tokenizer|max_length"
)
# Keywords, with or without a value. Those of `memory` and `max_key_age` have other units here.
_KEYWORDS = re.compile(
    rf"\b({_VALUED})=(?:({_NUMBER})|\(({_NUMBER}), ({_NUMBER})\)|[\"'](\w+)[\"'])"
    rf"|\b({_VALUED}|memory|max_key_age|keys|token|ca)=(?=\W|$)"
    r"|\b(share|shareable|encrypted_weights)=True"
)
_PHRASES = {
    'padding="max_length", max_length=': "a tokenizer's padding to ",
    "spec.inputs gives": "`tenfold inspect` shows",
    'errors="mask"': "--skip-bad-rows",
}
_MOST_LISTED = 12


def plain(text: str) -> str:
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def say(*lines: str, err: bool = False) -> None:
    typer.echo("\n".join(map(plain, lines)), err=err)


def note(text: str) -> None:
    say(f"Note: {text}", err=True)


def finish(as_json: bool, facts: Mapping[str, object], *lines: str) -> None:
    """A command's outcome, for a program or for a person."""
    if as_json:
        typer.echo(json.dumps(facts, default=str))
    else:
        say(*lines)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    from rich.cells import cell_len

    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(x + " " * (n - cell_len(x)) for x, n in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]


def listed(names: Collection[str]) -> str:
    shown = ", ".join(repr(name[:60]) for name in itertools.islice(names, _MOST_LISTED))
    return shown + (f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else "")


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def in_flags(message: str) -> str:
    """The library's advice, in the terms of the command line."""

    def flag(keyword: re.Match[str]) -> str:
        name, *values = filter(None, keyword.groups())
        return " ".join(["--" + name.replace("_", "-"), *values])

    for phrase, ours in _PHRASES.items():
        message = message.replace(phrase, ours)
    return _KEYWORDS.sub(flag, message)


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Names the file in any error."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{path}: {error}") from None
