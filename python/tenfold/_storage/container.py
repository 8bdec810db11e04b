"""What a container shows without the core: its kind, its envelope and its framing.

docs/reference/formats.md has the layout. Checksums are left to the core, which reads the rest.
"""

from __future__ import annotations

import io
import re
import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import BinaryIO

MAGIC, LOCKED_MAGIC = b"\x89TENFOLD", b"\x89TENLOCK"
VERSION = 1
_HEADER = struct.Struct("<8sHH")
HEADER_BYTES = _HEADER.size
_LENGTH_BYTES, _CHECKSUM_BYTES = 4, 16
# The header, and an envelope up to the start of any note, with its length and checksum.
HEAD_BYTES = HEADER_BYTES + _LENGTH_BYTES + 60 + _CHECKSUM_BYTES
# Only the encoding that Tenfold writes, so that the core cannot read other fields than we do.
_ENVELOPE = re.compile(
    rb"\x0a\x10(.{16})\x12\x10(.{16})(?:\x18([\x80-\xff]{0,3}[\x00-\x7f]))?(?:\x22\x10(.{16}))?"
    rb"(?:\x2a([\x80-\xff]{0,3}[\x00-\x7f]))?",
    re.DOTALL,
)


class Kind(IntEnum):
    """As in crates/base/src/container.rs."""

    description: str

    def __new__(cls, code: int, description: str = "") -> Kind:
        kind = int.__new__(cls, code)
        kind._value_, kind.description = code, description
        return kind

    MODEL = 1, "a compiled model"
    SPEC = 2, "a model's spec"
    CLIENT = 3, "a client's secret key"
    EVALUATION_KEYS = 4, "evaluation keys"
    REQUEST = 5, "a request"
    REPLY = 6, "a reply"
    REAL_CONTEXT = 7, "a Context with its secret key"
    PUBLIC_REAL_CONTEXT = 8, "a public Context"
    REAL_ARRAY = 9, "an array of a Context"
    EXACT_CONTEXT = 10, "an ExactContext with its secret key"
    PUBLIC_EXACT_CONTEXT = 11, "a public ExactContext"
    EXACT_ARRAY = 12, "an array of an ExactContext"
    PUBLIC_KEY = 13, "a client's public key"
    HIDDEN_MODEL = 14, "a model with encrypted weights"
    SHARE_COUNT = 15, "a count of shared decryptions"
    SHARED_KEY = 20, "a SharedKey"
    UPDATE = 21, "an encrypted update or sum"
    PARTY = 22, "a Party that is making a ThresholdKey"
    HELLO = 23, "a party's hello"
    DEAL = 24, "a party's deal"
    THRESHOLD_KEY = 25, "a party's ThresholdKey"
    PUBLIC_THRESHOLD_KEY = 26, "a public ThresholdKey"
    SHARE = 27, "a party's share of a sum"
    LEDGER = 28, "a party's ledger"
    INTEGER_CLIENT_KEY = 40, "an integers.ClientKey"
    INTEGER_SERVER_KEY = 41, "an integers.ServerKey"
    INTEGERS = 42, "encrypted integers"


KINDS = {kind.value: kind for kind in Kind}
SECRET_KINDS = (
    Kind.CLIENT,
    Kind.REAL_CONTEXT,
    Kind.EXACT_CONTEXT,
    Kind.SHARED_KEY,
    Kind.PARTY,
    Kind.THRESHOLD_KEY,
    Kind.INTEGER_CLIENT_KEY,
)


@dataclass(frozen=True)
class Header:
    """Of a container, or of the lock around one. `code` may be of no known kind."""

    locked: bool
    version: int
    code: int


@dataclass(frozen=True)
class Envelope:
    """Counts the keys or samples that follow. Names are hexadecimal, and keys have no request."""

    spec_id: str
    key_id: str
    count: int
    request_id: str


def read_header(start: bytes) -> Header | None:
    """None if the data is not Tenfold's. What is cut off after the magic reads as 0."""
    if not start.startswith((MAGIC, LOCKED_MAGIC)):
        return None
    magic, version, code = _HEADER.unpack(start[:HEADER_BYTES].ljust(HEADER_BYTES, b"\0"))
    return Header(magic == LOCKED_MAGIC, version, code)


def read_envelope(head: bytes) -> Envelope | None:
    """From the first `HEAD_BYTES` of keys, a request or a reply. None if it is damaged."""
    start = HEADER_BYTES + _LENGTH_BYTES
    length = int.from_bytes(head[HEADER_BYTES:start], "little")
    message = head[start : min(start + length, HEAD_BYTES)]
    if not (fields := _ENVELOPE.match(message)):
        return None
    spec_id, key_id, count, request_id, note_length = fields.groups(b"")
    # A note of stand-ins fills all the rest, so no later field can override these.
    if fields.end() + _varint(note_length) != length:
        return None
    return Envelope(spec_id.hex(), key_id.hex(), _varint(count), request_id.hex())


def _varint(data: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data))


def count_messages(file: BinaryIO) -> int:
    """Follows the lengths. It gives 0 unless they lead exactly to the file's end."""
    size, place, count = file.seek(0, io.SEEK_END), HEADER_BYTES, 0
    while place < size:
        file.seek(place)
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        place += _LENGTH_BYTES + length + _CHECKSUM_BYTES
        count += 1
    return count if place == size else 0
