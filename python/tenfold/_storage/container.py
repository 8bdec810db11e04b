"""What a container shows before it is read whole, and the lock around one. The core reads both."""

from __future__ import annotations

from enum import IntEnum

from .. import _native
from .._native import FORMAT_VERSION as VERSION
from .._native import (
    HEAD_BYTES,
    HEADER_BYTES,
    Envelope,
    count_messages,
    is_locked,
    lock,
    read_envelope,
    read_header,
)

__all__ = [
    "HEADER_BYTES",
    "HEAD_BYTES",
    "KINDS",
    "SECRET_KINDS",
    "VERSION",
    "Envelope",
    "Kind",
    "count_messages",
    "is_locked",
    "lock",
    "read_envelope",
    "read_header",
]


class Kind(IntEnum):
    """Names for the codes of crates/base/src/container.rs."""

    MODEL = 1
    SPEC = 2
    CLIENT = 3
    EVALUATION_KEYS = 4
    REQUEST = 5
    REPLY = 6
    REAL_CONTEXT = 7
    PUBLIC_REAL_CONTEXT = 8
    REAL_ARRAY = 9
    EXACT_CONTEXT = 10
    PUBLIC_EXACT_CONTEXT = 11
    EXACT_ARRAY = 12
    PUBLIC_KEY = 13
    HIDDEN_MODEL = 14
    SHARE_COUNT = 15
    SHARED_KEY = 20
    UPDATE = 21
    PARTY = 22
    HELLO = 23
    DEAL = 24
    THRESHOLD_KEY = 25
    PUBLIC_THRESHOLD_KEY = 26
    SHARE = 27
    LEDGER = 28
    INTEGER_CLIENT_KEY = 40
    INTEGER_SERVER_KEY = 41
    INTEGERS = 42
    TABLE_CONTEXT = 50
    PUBLIC_TABLE_CONTEXT = 51
    TABLE = 52
    TABLE_RESULT = 53
    SEARCH_CONTEXT = 60
    PUBLIC_SEARCH_CONTEXT = 61
    RECORDS = 62
    SEARCH_QUERY = 63
    SEARCH_REPLY = 64

    @property
    def description(self) -> str:
        return _native.describe_kind(self)


KINDS = {kind.value: kind for kind in Kind}
SECRET_KINDS = tuple(filter(_native.is_secret_kind, Kind))
