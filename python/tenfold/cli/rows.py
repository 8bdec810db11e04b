"""Which row each sample came from, its IDs, and the bad rows. None of this is in a request.

`encrypt` keeps it beside the secret key, under the random name that request and reply share.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path

from tenfold._native import MAX_BATCH
from tenfold.cli.terminal import plural, say
from tenfold.errors import FormatError, RangeError, ShapeError

_VERSION = 1
_MOST_SHOWN = 20


def check_count(count: int) -> int:
    if not count:
        raise ShapeError("there are no samples. Give a file with one or more rows of data.")
    if count > MAX_BATCH:
        raise ShapeError(f"there are {count} samples, and the limit is 2**20. Split them.")
    return count


@dataclass
class Rows:
    """`numbers` is what messages call each `unit`. `faults` has a message for each bad index."""

    unit: str
    numbers: list[int]
    ids: dict[str, list[str]] = field(default_factory=dict)
    faults: dict[int, str] = field(default_factory=dict)
    # How the user's spreadsheet wrote the input.
    semicolons: bool = False
    decimal_comma: bool = False

    def call(self, index: int) -> str:
        is_file = self.unit == "file"
        return self.ids["file"][index] if is_file else f"{self.unit} {self.numbers[index]}"

    def refuse(self, index: int, place: str, cause: str) -> None:
        """A row keeps its first fault, since later ones may follow from it."""
        self.faults.setdefault(index, f"{self.call(index)}, {place} {cause}.")

    def good(self) -> list[int]:
        return [index for index in range(len(self.numbers)) if index not in self.faults]

    def list_faults(self) -> None:
        more = len(self.faults) - _MOST_SHOWN
        shown = [self.faults[index] for index in sorted(self.faults)[:_MOST_SHOWN]]
        say(*shown, *[f"... and {more} more."] * (more > 0), err=True)

    def settle(self, *, skip: bool) -> None:
        """Lists the bad rows, and stops unless they may be skipped and some others are left."""
        if not self.faults:
            return
        self.list_faults()
        share = f"{len(self.faults)} of {plural(len(self.numbers), self.unit)}"
        if len(self.faults) == len(self.numbers):
            raise RangeError(f"no {self.unit} can be used. Correct what is listed above.")
        if not skip:
            raise RangeError(
                f"{share} cannot be used, so nothing was written. Correct what is listed above, "
                "or add --skip-bad-rows to go on with the others."
            )
        say(f"Skipped {share}.", err=True)

    def bad(self) -> list[dict[str, object]]:
        """For `--json`."""
        faults = sorted(self.faults.items())
        return [{"index": i, self.unit: self.numbers[i], "error": text} for i, text in faults]

    def dumps(self, request_id: str) -> bytes:
        return json.dumps({"version": _VERSION, "request_id": request_id, **vars(self)}).encode()

    @classmethod
    def load(cls, path: Path, request_id: str, samples: int) -> Rows:
        try:
            fields = json.loads(path.read_bytes())
            version, owner = fields.pop("version"), fields.pop("request_id")
            faults = {int(index): str(text) for index, text in fields.pop("faults").items()}
            ids = {name: list(map(str, column)) for name, column in fields.pop("ids").items()}
            rows = cls(**fields, ids=ids, faults=faults)
            whole = version == _VERSION and rows._is_whole()
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            whole = False
        if whole and owner != request_id:
            raise FormatError(
                f"{path} lists the rows of another request than this reply answers. Give the "
                "file that `tenfold encrypt` wrote for that request."
            )
        if not whole or len(rows.good()) != samples:
            raise FormatError(f"{path} is damaged, or not a list of rows. Encrypt the input again.")
        return rows

    def _is_whole(self) -> bool:
        count = len(self.numbers)
        return (
            isinstance(self.numbers, list)
            and (self.unit != "file" or "file" in self.ids)
            and all(len(column) == count for column in self.ids.values())
            and all(0 <= index < count for index in self.faults)
        )


def kept_at(key: Path, request_id: str) -> Path:
    """Not beside the request, where it could be sent along by mistake."""
    key = key.resolve()
    return key.with_name(f"{key.name}.rows") / f"{request_id}.json"
