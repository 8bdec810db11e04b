"""Secret keys in formats other than Tenfold's container."""

from __future__ import annotations

import io
from pathlib import Path
from typing import BinaryIO

# The Protocol Buffers tags of fields 1 to 3, where they hold bytes or a message.
_FIRST, _SECOND, _THIRD = b"\x0a", b"\x12", b"\x1a"
_SEAL_MAGIC = b"\x5e\xa1"


def held_in(path: Path, start: bytes) -> str | None:
    """What to call the secret in a file that has these first bytes, if it holds one."""
    if b"PRIVATE KEY-----" in start:
        return "a private key"
    with path.open("rb") as file:
        return "a TenSEAL context with its secret key" if _is_private_context(file) else None


def _is_private_context(file: BinaryIO) -> bool:
    """A context has SEAL's parameters, a public part, and a private part that starts with the key.

    The public part may take a gigabyte, and is stepped over.
    """
    if file.read(1) != _FIRST:
        return False
    length = _varint(file)
    if file.read(len(_SEAL_MAGIC)) != _SEAL_MAGIC:
        return False
    file.seek(length - len(_SEAL_MAGIC), io.SEEK_CUR)
    if (tag := file.read(1)) == _SECOND:
        file.seek(_varint(file), io.SEEK_CUR)
        tag = file.read(1)
    return tag == _THIRD and _varint(file) > 0 and file.read(1) == _FIRST and _varint(file) > 0


def _varint(file: BinaryIO) -> int:
    """Of up to five bytes, which any length fits. Past the file's end it is 0."""
    value = 0
    for shift in range(0, 35, 7):
        byte = int.from_bytes(file.read(1), "little")
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value
