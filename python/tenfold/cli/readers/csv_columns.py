"""Which of a sheet's columns are the model's, and which are IDs."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from tenfold.cli.readers.csv_layout import Sheet, folded
from tenfold.cli.readers.settings import Reading
from tenfold.cli.readers.target import Target
from tenfold.cli.terminal import listed, note
from tenfold.errors import ShapeError

# What pandas calls an index that it has written and read again.
_UNNAMED = re.compile(r"(Unnamed: \d+)?")


@dataclass(frozen=True)
class Choice:
    """Places in a row, from 0. `inputs` has None for a column that the model does not read."""

    names: list[str]
    inputs: list[int | None]
    ids: list[int]

    def call(self, place: int) -> str:
        name = self.names[place] if place < len(self.names) else ""
        return f"column {name!r}" if name else f"column {place + 1}"

    def heading(self, place: int) -> str:
        return self.names[place] or f"column {place + 1}"


def choose(sheet: Sheet, target: Target, reading: Reading) -> Choice:
    names = _names(sheet)
    finder = _Finder(names, sheet.header is not None)
    ids = list(dict.fromkeys(finder.given(name, "--id") for name in reading.ids or ()))
    ignored = {finder.given(name, "--ignore") for name in reading.ignore or ()}
    plain_id = [x for x in finder.alike["id"][:1] if x not in ignored and not ids]
    if target.names and sheet.header:
        inputs = _by_name(finder, target, target.names, _checks(sheet))
        if clash := [names[x] for x in inputs if x is not None and x in (*ids, *ignored)]:
            raise ShapeError(
                f"the model reads {listed(clash)}, so --id or --ignore cannot hold it back. "
                "Name another column."
            )
        ids += [x for x in plain_id if x not in inputs]
        known = {*map(folded, target.names), ""}
        taken = {*ids, *ignored}
        if spare := [x for i, x in enumerate(names) if i not in taken and folded(x) not in known]:
            carry = " --id carries a column to the output." * target.compiled
            note(f"the model does not read {listed(spare)}.{carry}")
        return Choice(names, inputs, ids)

    # With no names to go by, only the count can show a mistake.
    ids += plain_id
    places = [
        place
        for place in range(len(names))
        if place not in (*ids, *ignored)
        and (not _UNNAMED.fullmatch(names[place]) if sheet.header else _is_used(sheet, place))
    ]
    width = target.width()
    if not places or width not in (None, len(places)):
        shown = f" ({listed([names[x] for x in places])})" if sheet.header else ""
        raise ShapeError(
            f"the file has {len(places)} columns{shown}, and the model takes {width or 'some'}. "
            f"Set others aside with --id or --ignore{_checks(sheet)}."
        )
    if target.names:
        note(f"the file has no header, so its columns are taken as {listed(target.names)}.")
    elif sheet.header:
        order = listed([names[x] for x in places])
        note(f"the model does not name its columns, so this must be their order: {order}.")
    return Choice(names, list(places), ids)


def _checks(sheet: Sheet) -> str:
    """The options that could have misplaced the columns. A Parquet file's header is in no row."""
    if sheet.delimiter:
        return ", or check --delimiter, --encoding and --header-row"
    return ", or check --sheet and --header-row" if sheet.body else ""


def _is_used(sheet: Sheet, place: int) -> bool:
    return any(any(row.cells[place : place + 1]) for row in sheet.body)


def _names(sheet: Sheet) -> list[str]:
    """A name for each column, which is empty if there is none."""
    if sheet.header is None:
        return [""] * (Counter(len(row.cells) for row in sheet.body).most_common(1)[0][0] or 1)
    names = list(sheet.header.cells) or [""]
    while len(names) > 1 and not names[-1]:
        names.pop()
    # numpy.savetxt writes the header as a comment, which is a cell of its own between spaces.
    if names[0] == "#" and sheet.delimiter == " ":
        return names[1:]
    return [names[0].removeprefix("# "), *names[1:]]


class _Finder:
    def __init__(self, names: list[str], has_header: bool) -> None:
        self.names, self._has_header = names, has_header
        self.alike: dict[str, list[int]] = defaultdict(list)
        for place, name in enumerate(names):
            self.alike[folded(name)].append(place)

    def find(self, name: str, *, exactly: bool = False) -> int | None:
        places = self.alike[folded(name)]
        places = [x for x in places if not exactly or self.names[x] == name.strip()]
        if len(places) > 1:
            raise ShapeError(
                f"columns {places[0] + 1} and {places[1] + 1} of the header could both be "
                f"{name!r}. Rename or remove one."
            )
        return places[0] if places else None

    def given(self, name: str, option: str) -> int:
        """By name, or else by number from 1."""
        place = self.find(name, exactly=name in self.names)
        if place is None and re.fullmatch("[1-9][0-9]{0,8}", name) and int(name) <= len(self.names):
            place = int(name) - 1
        if place is None:
            has = f"Choose from {listed(self.names)}" if self._has_header else "Give its number"
            raise ShapeError(f"{option} names {name!r}, and the file has no such column. {has}.")
        return place


def _by_name(
    finder: _Finder, target: Target, names: tuple[str, ...], checks: str
) -> list[int | None]:
    needed = set(range(len(names)) if target.needed is None else target.needed)
    # A model may itself have columns that differ only in case.
    twins = _Finder(list(names), True).alike
    inputs = [
        finder.find(name, exactly=len(twins[folded(name)]) > 1) if index in needed else None
        for index, name in enumerate(names)
    ]
    if absent := [names[index] for index in sorted(needed) if inputs[index] is None]:
        raise ShapeError(
            f"the header lacks the columns {listed(absent)}, and has {listed(finder.names)}. Add "
            f"or rename them{', or give --text-column' * bool(target.text_count)}{checks}."
        )
    return inputs
