"""Stored data under a passphrase: Argon2id, then AES-256-GCM.

docs/reference/formats.md has the layout.
"""

from __future__ import annotations

import os
import pathlib
import struct
import unicodedata

from .._util.memory import require
from ..errors import FormatError, KeyMismatchError, MissingKeyError, RangeError
from .container import LOCKED_MAGIC, read_header

_VERSION = 1
# The magic, version, kind inside, memory in KiB, passes, lanes, salt and nonce.
_HEADER = struct.Struct("<8sHHIII16s12s")
_TAG_BYTES = 16
# RFC 9106's second recommendation.
_MEMORY, _PASSES, _LANES = 1 << 16, 3, 4
# A file sets its own cost before anything can authenticate it.
_MAX_MEMORY, _MAX_PASSES, _MAX_LANES = 1 << 20, 8, 16
_MAX_BYTES = 1 << 30


def is_locked(source: bytes | str) -> bool:
    """A pipe is not looked at, since that would use up its start."""
    if isinstance(source, bytes):
        return source.startswith(LOCKED_MAGIC)
    path = pathlib.Path(source)
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(LOCKED_MAGIC)) == LOCKED_MAGIC


def lock(data: bytes, passphrase: str | bytes) -> bytes:
    """`data` is a container, whose kind stays readable."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    _check_size(_HEADER.size + len(data) + _TAG_BYTES)
    inner, salt, nonce = read_header(data), os.urandom(16), os.urandom(12)
    assert inner, "only containers are locked"
    header = _HEADER.pack(LOCKED_MAGIC, _VERSION, inner.code, _MEMORY, _PASSES, _LANES, salt, nonce)
    key = _derive(passphrase, salt, _MEMORY, _PASSES, _LANES)
    return header + AESGCM(key).encrypt(nonce, data, header)


def unlock(source: bytes | str, passphrase: str | bytes | None) -> bytes:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    if passphrase is None:
        raise MissingKeyError("this key is locked. Give its passphrase.")
    if isinstance(source, str):
        path = pathlib.Path(source)
        _check_size(path.stat().st_size)
        source = path.read_bytes()
    _check_size(len(source))
    if len(source) < _HEADER.size + _TAG_BYTES:
        raise FormatError("the locked key ends too early: it was truncated. Copy it again.")
    header, sealed = source[: _HEADER.size], source[_HEADER.size :]
    _, version, _, memory, passes, lanes, salt, nonce = _HEADER.unpack(header)
    if version != _VERSION:
        raise FormatError(
            f"the key is locked in format version {version}, which this Tenfold does not know: "
            "it is newer, or damaged. Upgrade Tenfold, or copy the key again."
        )
    if not (
        1 <= lanes <= _MAX_LANES
        and 1 <= passes <= _MAX_PASSES
        and 8 * lanes <= memory <= _MAX_MEMORY
    ):
        raise FormatError("the locked key is damaged: its cost is out of bounds. Copy it again.")
    try:
        key = _derive(passphrase, salt, memory, passes, lanes)
        return AESGCM(key).decrypt(nonce, sealed, header)
    except InvalidTag:
        raise KeyMismatchError(
            "the passphrase is wrong, or the locked key was altered. Try again."
        ) from None


def _check_size(size: int) -> None:
    if size > _MAX_BYTES:
        raise FormatError("a locked file holds at most 1 GiB. Lock only secret keys.")


def _derive(passphrase: object, salt: bytes, memory: int, passes: int, lanes: int) -> bytes:
    from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

    if isinstance(passphrase, str):
        # Keyboards differ in how they compose an accented letter.
        passphrase = unicodedata.normalize("NFC", passphrase).encode("utf-8", "surrogatepass")
    if not isinstance(passphrase, bytes) or not passphrase:
        raise RangeError("the passphrase is empty, or is not text. Give several words.")
    require(memory << 10, "locking or unlocking a key", "Free some memory.")
    kdf = Argon2id(salt=salt, length=32, iterations=passes, lanes=lanes, memory_cost=memory)
    return kdf.derive(passphrase)
