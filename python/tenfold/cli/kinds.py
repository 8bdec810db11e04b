"""What a stored file holds, from its first bytes. docs/formats.md lists the kinds."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tenfold import locking
from tenfold.errors import FormatError

MODEL, SPEC, CLIENT, EVALUATION_KEYS, REQUEST, REPLY = range(1, 7)
PUBLIC_KEY, HIDDEN_MODEL, LEDGER = 13, 14, 28
SECRET = frozenset({CLIENT, 7, 10, 20, 22, 25, 40})
NAMES = {
    MODEL: "a compiled model",
    SPEC: "a model's spec",
    CLIENT: "a client's secret key",
    EVALUATION_KEYS: "evaluation keys",
    REQUEST: "a request",
    REPLY: "a reply",
    7: "a Context with its secret key",
    8: "a public Context",
    9: "an array of a Context",
    10: "an ExactContext with its secret key",
    11: "a public ExactContext",
    12: "an array of an ExactContext",
    PUBLIC_KEY: "a client's public key",
    HIDDEN_MODEL: "a model with encrypted weights",
    20: "a SharedKey",
    21: "an encrypted update or sum",
    22: "a Party that is making a ThresholdKey",
    23: "a party's hello",
    24: "a party's deal",
    25: "a party's ThresholdKey",
    26: "a public ThresholdKey",
    27: "a party's share of a sum",
    LEDGER: "a party's ledger",
    40: "an integers.ClientKey",
    41: "an integers.ServerKey",
    42: "encrypted integers",
}
_MAGIC = b"\x89TENFOLD"
_HEADER = struct.Struct("<8sHH")
_HEAD_BYTES, _CHECKSUM_BYTES = 256, 16


class Envelope(NamedTuple):
    spec_id: str
    key_id: str
    parts: int
    request_id: str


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
                source = file.read(_HEAD_BYTES)
        start = source[:_HEAD_BYTES]
        if not start.startswith((_MAGIC, locking.MAGIC)):
            return cls(start)
        magic, version, kind = _HEADER.unpack_from(start.ljust(_HEADER.size, b"\0"))
        return cls(start, kind if version == 1 and kind in NAMES else 0, magic == locking.MAGIC)

    @property
    def name(self) -> str:
        if self.kind is None:
            return "something that Tenfold did not write"
        return NAMES.get(self.kind, "Tenfold data that is damaged, or from a newer release")

    def envelope(self) -> Envelope:
        """Of keys, a request or a reply. The checksum is left to whatever reads the rest."""
        from google.protobuf import empty_pb2, message, unknown_fields

        length = int.from_bytes(self.start[_HEADER.size : _HEADER.size + 4], "little")
        try:
            parsed = empty_pb2.Empty.FromString(self.start[_HEADER.size + 4 :][:length])
            found = unknown_fields.UnknownFieldSet(parsed)
            fields = {found[i].field_number: found[i].data for i in range(len(found))}
            parts, request_id = fields.get(3, 0) + 0, fields.get(4, b"").hex()
            return Envelope(fields[1].hex(), fields[2].hex(), parts, request_id)
        except (message.DecodeError, AttributeError, KeyError, TypeError):
            raise FormatError("the data is truncated or damaged. Copy or send it again.") from None


def expect(path: Path, *kinds: int) -> Head:
    """Catches arguments in the wrong order before any work, and says which one is wrong."""
    head = Head.of(path)
    if head.kind not in kinds:
        raise FormatError(f"{path} holds {head.name}. Give {NAMES[kinds[0]]} here instead.")
    return head


def count_messages(path: Path) -> int:
    """Follows the container's lengths to its end, which shows a file that was cut short."""
    size, place, count = path.stat().st_size, _HEADER.size, 0
    with path.open("rb") as file:
        while place < size:
            file.seek(place)
            place += 4 + int.from_bytes(file.read(4), "little") + _CHECKSUM_BYTES
            count += 1
    if place != size or not count:
        raise FormatError("the data is truncated or damaged. Copy or send it again.")
    return count
