"""What a file that a command was given holds, from its first bytes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from tenfold._storage import container
from tenfold._storage.container import KINDS, Envelope, Kind
from tenfold.errors import FormatError

_START_BYTES = 256
_DAMAGED = "the data is truncated or damaged. Copy or send it again."


@dataclass(frozen=True)
class Head:
    """`kind` is None if the file is not Tenfold's, and 0 if it is of a kind that is not known."""

    start: bytes
    kind: int | None = None
    locked: bool = False

    @classmethod
    def of(cls, source: Path | bytes) -> Head:
        if isinstance(source, Path):
            if source.exists() and not (source.is_file() or source.is_dir()):
                raise FormatError(f"{source} is a pipe or a device. Give a file.")
            with source.open("rb") as file:
                source = file.read(_START_BYTES)
        start = source[:_START_BYTES]
        if not (header := container.read_header(start)):
            return cls(start)
        is_known = header.version == container.VERSION and header.code in KINDS
        return cls(start, header.code if is_known else 0, header.locked)

    @property
    def name(self) -> str:
        if self.kind is None:
            return "something that Tenfold did not write"
        if self.kind:
            return KINDS[self.kind].description
        return "Tenfold data that is damaged, or from a newer release"

    def envelope(self) -> Envelope:
        if not (envelope := container.read_envelope(self.start)):
            raise FormatError(_DAMAGED)
        return envelope


def expect(path: Path, *kinds: Kind) -> Head:
    """Catches arguments in the wrong order before any work, and says which one is wrong."""
    head = Head.of(path)
    if head.kind not in kinds:
        raise FormatError(f"{path} holds {head.name}. Give {kinds[0].description} here instead.")
    return head


def count_messages(path: Path) -> int:
    """This shows a file that was cut short, without reading it."""
    if not (count := container.count_messages(str(path))):
        raise FormatError(_DAMAGED)
    return count
