"""The check on all that leaves the driver."""

from __future__ import annotations

import enum
import pathlib

from ..errors import FormatError
from ..storage import as_source

_MAGIC = b"\x89TENFOLD"
_KIND = slice(10, 12)


class Public(enum.Enum):
    """The only kinds of container that are sent, by their codes in docs/formats.md."""

    MODEL = "a compiled model", (1, 14)
    KEYS = "evaluation keys", (4,)
    REQUEST = "a request", (5,)
    UPDATE = "an encrypted update or sum", (21,)

    def read(self, source: object) -> bytes:
        """Its bytes. A worker would refuse a secret key too, but only once it had it."""
        found = as_source(source)
        data = found if isinstance(found, bytes) else pathlib.Path(found).read_bytes()
        what, codes = self.value
        if not data.startswith(_MAGIC) or int.from_bytes(data[_KIND], "little") not in codes:
            raise FormatError(f"this data does not hold {what}, so it was not sent. Give {what}.")
        return data
