"""What the service and its client agree on: names, sizes, and the first bytes of a body."""

from __future__ import annotations

import hashlib
import ipaddress
import re
from dataclasses import dataclass

from .. import locking
from ..spec import Spec
from .refusals import refusal

BINARY = "application/octet-stream"
MAX_WAIT_SECONDS = 60
MAX_SAMPLES = 1 << 20
# A body may pause for the timeout, and must otherwise average this many bytes a second.
LEAST_RATE = 16_000

KEYS, REQUEST, REPLY = 4, 5, 6
HEADER_BYTES = 12
# The header, and the longest envelope with its length and checksum.
HEAD_BYTES = HEADER_BYTES + 4 + 60 + 16
_MAGIC = b"\x89TENFOLD"
_NAMES = {KEYS: "evaluation keys", REQUEST: "an encrypted request", REPLY: "an encrypted reply"}
# These only choose the message: all but the one kind that is wanted are refused.
_SECRET_KINDS = {3, 7, 10, 20, 22, 25, 40}
# Only the encoding that Tenfold writes, so that the core cannot read other fields than we do.
_ENVELOPE = re.compile(
    rb"\x0a\x10.{16}\x12\x10(.{16})(?:\x18([\x80-\xff]{0,3}[\x00-\x7f]))?(?:\x22\x10(.{16}))?", re.S
)


@dataclass(frozen=True)
class Envelope:
    """Names the client's key and the request, and counts the keys or samples that follow."""

    key_id: str
    count: int
    request_id: bytes | None


def check_kind(head: bytes, kind: int) -> None:
    wanted, found = _NAMES[kind], int.from_bytes(head[10:HEADER_BYTES], "little")
    if len(head) < HEADER_BYTES or not head.startswith((_MAGIC, locking.MAGIC)):
        raise refusal("malformed", f"the body is not Tenfold data. Send {wanted}, as raw bytes.")
    if found in _SECRET_KINDS:
        raise refusal(
            "secret_key",
            "the body is a secret key, which must never leave its owner. None of it was kept. "
            f"Make a new key, and send {wanted} instead.",
        )
    if head.startswith(locking.MAGIC):
        raise refusal("malformed", f"the body is locked. Send {wanted}, with no passphrase.")
    if found != kind:
        held = _NAMES.get(found, "another kind of Tenfold data")
        raise refusal("malformed", f"the body holds {held}. Send {wanted} instead.")


def read_envelope(head: bytes, kind: int) -> Envelope:
    """From the first `HEAD_BYTES`. The core checks the checksums later."""
    check_kind(head, kind)
    start = HEADER_BYTES + 4
    length = int.from_bytes(head[HEADER_BYTES:start], "little")
    message = head[start : min(start + length, HEAD_BYTES)]
    fields = _ENVELOPE.fullmatch(message)
    if not fields or len(message) != length:
        raise refusal("malformed", "the body's envelope is damaged or cut short. Send it again.")
    count = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(fields[2] or b""))
    return Envelope(fields[1].hex(), count, fields[3])


def fingerprint(data: bytes) -> str:
    """Names a spec, a user or a job. A job is named by its request, so a repeat finds it."""
    return hashlib.sha256(data).hexdigest()[:32]


def groups(spec: Spec, samples: int) -> int:
    return -(-samples // spec.batch)


def framed(spec: Spec, payload: int) -> int:
    """A bound with framing, which adds under 128 bytes to a limb of over `ring_degree` bytes."""
    return payload + 128 * payload // spec.ring_degree + 1024


def samples_within(spec: Spec, size: int) -> int:
    """The most whose request and reply each fit `size` bytes, and at least one group."""
    fitting = size // framed(spec, max(spec.request_bytes, spec.reply_bytes))
    return min(max(fitting, 1) * spec.batch, MAX_SAMPLES)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
