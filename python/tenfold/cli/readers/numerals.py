"""Numbers as people write them. `1,234` and `1.234` mean what the file's other numbers show."""

from __future__ import annotations

import contextlib
import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tenfold.cli.readers.settings import Decimal

# As pandas, R, databases and spreadsheets write a gap, in any case.
MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n"])
ERRORS = frozenset(
    f"#{name}"
    for name in [
        "DIV/0!",
        "NAME?",
        "NULL!",
        "NUM!",
        "REF!",
        "VALUE!",
        "SPILL!",
        "CALC!",
        "FIELD!",
        "BLOCKED!",
        "CONNECT!",
        "BUSY!",
        "UNKNOWN!",
        "PYTHON!",
        "GETTING_DATA",
        "DATA!",
    ]
)
IS_AN_ERROR = "is a spreadsheet's error, and not a value. Correct its formula"
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d|(\d+ days?, )?\d+:\d\d")
_TRUTHS = {"true": 1.0, "false": 0.0}
_SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'", "\u200e": "", "\u200f": ""})
_CURRENCIES = "$€£¥₹"
_AFFIXES = re.compile(rf"([+-]?) ?[{_CURRENCIES}]? ?([+-]?)(.*?) ?[{_CURRENCIES}]?(-?)", re.DOTALL)
# Most numbers: those that `float` reads, less the ones such as 1.234, whose point could group.
_PLAIN = re.compile(r"(?![+-]?[1-9]\d{0,2}\.\d{3}$)[+-]?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?", re.ASCII)
_MAY_GROUP = re.compile(r"\n[+-]?[1-9]\d{0,2}\.\d{3}(?=\n)")
_FLOAT_SIGNS = re.compile(r"[0-9.eE+-]*")
_MAX_CHARACTERS = 400
# One stray `1,5` must not multiply a file's other numbers by a thousand.
_WITNESSES = 3


def _grammar(mark: str, other: str) -> re.Pattern[str]:
    """Groups are of three digits, or of two before the last as in India."""
    grouped = (
        rf"[1-9]\d{{0,2}}(?P<a>[{other} '])\d{{3}}(?:(?P=a)\d{{3}})*"
        rf"|[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"
    )
    plain = rf"(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    return re.compile(rf"{plain}|(?:{grouped})(?:[{mark}]\d*)?", re.ASCII)


_WITH_POINT, _WITH_COMMA = _grammar(".", ","), _grammar(",", ".")


@lru_cache(maxsize=1 << 16)
def readings(cell: str) -> tuple[float | None, float | None]:
    """The number with a decimal point, and with a decimal comma, where it is one."""
    if _PLAIN.fullmatch(cell):
        value = float(cell)
        return value, None if "." in cell else value
    if (truth := _TRUTHS.get(cell.lower())) is not None:
        return truth, truth
    # Compatibility forms would turn 10² into 102, so only spaces and wide forms are folded.
    text = "".join(
        unicodedata.normalize("NFKC", x) if x.isspace() or "\uff01" <= x <= "\uff5e" else x
        for x in cell[: _MAX_CHARACTERS + 1]
    ).translate(_SIGNS)
    # Accountants put a negative number in brackets.
    text = f"-{text[1:-1]}" if text[:1] == "(" and text[-1:] == ")" else text
    parts = _AFFIXES.fullmatch(text)
    if not parts or len(cell) > _MAX_CHARACTERS or len(sign := parts[1] + parts[2] + parts[4]) > 1:
        return None, None
    body = parts[3]
    bare = sign + body.replace(" ", "").replace("'", "")
    return (
        float(bare.replace(",", "")) if _WITH_POINT.fullmatch(body) else None,
        float(bare.replace(".", "").replace(",", ".")) if _WITH_COMMA.fullmatch(body) else None,
    )


def is_number(cell: str) -> bool:
    return readings(cell) != (None, None)


class Column:
    """Most hold only gaps and what `float` reads, and are then read whole, which is faster."""

    def __init__(self, cells: Sequence[str]) -> None:
        self.cells, text = cells, "".join(cells)
        self.points = text.count(".")
        # The values, if the decimal mark is a point.
        self.floats: NDArray[np.float64] | None = None
        if _FLOAT_SIGNS.fullmatch(text) and max(map(len, cells)) <= _MAX_CHARACTERS:
            with contextlib.suppress(ValueError):
                self.floats = np.array([float(cell) if cell else math.nan for cell in cells])

    def values(self, mark: Decimal | None) -> NDArray[np.float64] | None:
        """`number` of each cell, or None if they must be read one by one."""
        return self.floats if mark == Decimal.POINT or not self.points else None


def decimal_mark(columns: Sequence[Column], delimiter: str) -> tuple[Decimal | None, bool]:
    """The mark that all of these numbers bear out, if any, and whether it decides a `1,234`."""
    shown = dict.fromkeys(Decimal, 0)
    doubtful = dict.fromkeys(".,", 0)
    for column in columns:
        if column.floats is not None:
            count = len(_MAY_GROUP.findall("\n".join(["", *column.cells, ""])))
            doubtful["."] += count
            shown[Decimal.POINT] += column.points - count
    for cell in (cell for column in columns if column.floats is None for cell in column.cells):
        if "." in cell or "," in cell:
            point, comma = readings(cell)
            if (point is None) != (comma is None):
                shown[Decimal.POINT if comma is None else Decimal.COMMA] += 1
            elif point != comma:
                doubtful["." if "." in cell else ","] += 1
    marks = [mark for mark in Decimal if shown[mark]]
    if len(marks) == 1:
        grouped = doubtful["," if marks[0] == Decimal.POINT else "."]
        return (
            (marks[0], grouped > 0)
            if shown[marks[0]] >= min(grouped, _WITNESSES)
            else (None, False)
        )
    # Those who write decimal commas do not separate cells by commas or spaces.
    plain = delimiter in ", " and not shown[Decimal.COMMA] and not doubtful[","]
    return Decimal.POINT if plain else None, False


def number(cell: str, mark: Decimal | None) -> float | str:
    """The value, NaN for a gap, or what is wrong and how to fix it."""
    point, comma = readings(cell)
    if point is None and comma is None:
        if cell.lower() in MISSING:
            return math.nan
        if cell.endswith("%") and is_number(cell[:-1].strip()):
            return "is a percentage, and 5% could stand for 5 or 0.05. Write a plain number"
        if cell in ERRORS:
            return IS_AN_ERROR
        if _MOMENT.match(cell):
            return "is a date or a time, and the model takes a number. Write it as in training"
        return "is not a number. Correct it"
    if mark is None and point is not None and comma is not None and point != comma:
        return (
            "is ambiguous: its one separator could mark decimals or thousands. Say which marks "
            "decimals, with --decimal point or --decimal comma"
        )
    found = comma if mark == Decimal.COMMA or (mark is None and point is None) else point
    return (
        f"is not a number with a decimal {mark and mark.value}. Correct it"
        if found is None
        else found
    )
