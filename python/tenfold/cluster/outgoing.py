"""The check on all that leaves the driver."""

from __future__ import annotations

import enum
import pathlib

from .._storage.container import Kind, read_header
from .._storage.stored import as_source
from ..errors import FormatError


class Public(enum.Enum):
    """The only kinds of container that are sent."""

    MODEL = Kind.MODEL, Kind.HIDDEN_MODEL
    KEYS = (Kind.EVALUATION_KEYS,)
    REQUEST = (Kind.REQUEST,)
    UPDATE = (Kind.UPDATE,)

    def read(self, source: object) -> bytes:
        """Its bytes. A worker would refuse a secret key too, but only once it had it."""
        found = as_source(source)
        data = found if isinstance(found, bytes) else pathlib.Path(found).read_bytes()
        header, what = read_header(data), self.value[0].description
        if not header or header.locked or header.code not in self.value:
            raise FormatError(f"this data does not hold {what}, so it was not sent. Give {what}.")
        return data
