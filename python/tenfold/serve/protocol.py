"""What the service and its client agree on: names, sizes, and the first bytes of a body."""

from __future__ import annotations

import hashlib
import ipaddress

from .._native import MAX_BATCH
from .._storage import container
from .._storage.container import Envelope, Kind
from ..model.spec import Spec
from .refusals import refusal

BINARY = "application/octet-stream"
MAX_WAIT_SECONDS = 60
# A body may pause for the timeout, and must otherwise average this many bytes a second.
LEAST_RATE = 16_000

_NAMES: dict[int, str] = {
    Kind.EVALUATION_KEYS: "evaluation keys",
    Kind.REQUEST: "an encrypted request",
    Kind.REPLY: "an encrypted reply",
}


def check_kind(head: bytes, kind: Kind) -> None:
    wanted, header = _NAMES[kind], container.read_header(head)
    if len(head) < container.HEADER_BYTES or not header:
        raise refusal("malformed", f"the body is not Tenfold data. Send {wanted}, as raw bytes.")
    # This only chooses the message: all but the one kind that is wanted are refused.
    if header.code in container.SECRET_KINDS:
        raise refusal(
            "secret_key",
            "the body is a secret key, which must never leave its owner. None of it was kept. "
            f"Make a new key, and send {wanted} instead.",
        )
    if header.locked:
        raise refusal("malformed", f"the body is locked. Send {wanted}, with no passphrase.")
    if header.code != kind:
        held = _NAMES.get(header.code, "another kind of Tenfold data")
        raise refusal("malformed", f"the body holds {held}. Send {wanted} instead.")


def read_envelope(head: bytes, kind: Kind) -> Envelope:
    """From the first `container.HEAD_BYTES`. The core checks the checksums later."""
    check_kind(head, kind)
    if not (envelope := container.read_envelope(head)):
        raise refusal("malformed", "the body's envelope is damaged or cut short. Send it again.")
    return envelope


def fingerprint(data: bytes) -> str:
    """Names a spec, a user or a job. A job is named by its request, so a repeat finds it."""
    return hashlib.sha256(data).hexdigest()[:32]


def groups(spec: Spec, samples: int) -> int:
    return -(-samples // spec.batch)


def framed(spec: Spec, payload: int) -> int:
    """A bound with framing, which adds under 128 bytes to a limb of over `ring_degree` bytes."""
    return payload + 128 * payload // spec.ring_degree + 1024


def request_limit(spec: Spec, samples: int) -> int:
    """With the note of stand-ins, which takes a bit for each sample."""
    return framed(spec, groups(spec, samples) * spec.request_bytes) + samples // 8


def reply_limit(spec: Spec, samples: int) -> int:
    return framed(spec, groups(spec, samples) * spec.reply_bytes) + samples // 8


def samples_within(spec: Spec, size: int) -> int:
    """The most whose request and reply each fit `size` bytes, and at least one group."""
    fitting = size // max(request_limit(spec, spec.batch), reply_limit(spec, spec.batch))
    return min(max(fitting, 1) * spec.batch, MAX_BATCH)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
