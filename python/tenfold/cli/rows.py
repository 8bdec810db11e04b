"""Which row each sample came from, its IDs, and the bad rows. None of this is in a request,
which has a stand-in for each bad row.

`encrypt` keeps it beside the secret key, under the random name that request and reply share.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tenfold._native import MAX_BATCH
from tenfold.cli.terminal import in_flags, plural, say
from tenfold.errors import FormatError, RangeError, ShapeError
from tenfold.model.refusals import Refusals

_VERSION = 1
_MOST_SHOWN = 20
_SAMPLES = re.compile(r"\bsamples? (\d{1,9})\b(?: to (\d{1,9})\b)?")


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

    def record(self, refused: Refusals, sent: Sequence[int]) -> list[int]:
        """Adds the library's refusals, whose sample n is row `sent[n]`. Returns new bad rows."""

        def renamed(place: re.Match[str]) -> str:
            samples = [int(number) for number in place.groups() if number]
            # The name of an output could read like a sample's.
            if max(samples) >= len(sent):
                return place[0]
            return self._span(sent[samples[0]], sent[samples[-1]])

        new = {sent[n]: x for n, x in refused.items() if sent[n] not in self.faults}
        texts = {x: _SAMPLES.sub(renamed, in_flags(x.message)) for x in set(new.values())}
        self.faults |= {index: texts[refusal] for index, refusal in new.items()}
        return list(new)

    def _span(self, first: int, last: int) -> str:
        if first == last:
            return self.call(first)
        if self.unit == "file":
            return f"the files from {self.call(first)} to {self.call(last)}"
        return f"{self.unit}s {self.numbers[first]} to {self.numbers[last]}"

    def list_faults(self, indices: Iterable[int]) -> None:
        """The rows of a group that was spoiled have one message between them."""
        texts = list(dict.fromkeys(self.faults[index] for index in sorted(indices)))
        more = len(texts) - _MOST_SHOWN
        say(*texts[:_MOST_SHOWN], *[f"... and {more} more."] * (more > 0), err=True)

    def stop_or_skip(self, indices: Collection[int], *, skip: bool) -> None:
        """Lists these bad rows, and stops unless they may be skipped.

        With `skip` it goes on even if all are bad. The server chose the ranges, and would learn
        something of the data if no request came.
        """
        if not indices:
            return
        self.list_faults(indices)
        share = f"{len(indices)} of {plural(len(self.numbers), self.unit)}"
        if skip:
            say(f"Skipped {share}.", err=True)
            return
        self.require_any()
        raise RangeError(
            f"{share} cannot be scored, so nothing was written. Correct what is listed above, "
            "or add --skip-bad-rows to go on with the others."
        )

    def require_any(self) -> None:
        if len(self.faults) == len(self.numbers):
            raise RangeError(f"no {self.unit} can be used. Correct what is listed above.")

    def sent(self, samples: int) -> list[int]:
        """The row of each sample of a request. The first release left bad rows out of it."""
        return list(range(samples)) if samples == len(self.numbers) else self.good()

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
        if not whole or len(rows.sent(samples)) != samples:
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
