"""The search's files: a description in JSON, and arrays or a context."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _native
from .._storage.container import Kind, read_header
from .._storage.stored import OPENERS, Storable, restore
from ..array.array import EncryptedArray
from ..array.real import Context
from ..errors import Error, FormatError
from . import payload, threshold, verdicts
from .diagonals import MAX_DIMENSION, Layout

_OPENERS: dict[int, Any] = {}


@dataclass(frozen=True)
class Batch:
    """What is public of a block of records."""

    rows: int
    columns: tuple[payload.Column, ...]

    def payload_shapes(self, layout: Layout) -> list[tuple[int, int]]:
        """The shape of its payload, if it has one."""
        shape = verdicts.payload_shape(payload.width(self.columns), layout.room(self.rows), layout.slots)
        return [shape] if self.columns else []


def store(path: str | None, kind: Kind, description: Any, parts: Sequence[Storable]) -> bytes:
    return _native.store_bundle(path, kind, json.dumps(description), [x.to_bytes() for x in parts])


def opens(*kinds: Kind) -> Any:
    def register(opener: Any) -> Any:
        _OPENERS.update(dict.fromkeys(kinds, opener))
        return opener
    return register


def _open(native: Any, source: Any) -> Any:
    try:
        return _OPENERS[native.code](json.loads(native.description), [restore(x) for x in native.parts])
    except Error:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise FormatError("the data is malformed. Make it again.") from None

OPENERS[_native.Bundle] = _open


# The rest check a file, and raise ValueError if it is malformed.


def layout(description: Any, context: Any) -> Layout:
    dimension = description["dimension"]
    if not (
        isinstance(context, Context)
        and type(dimension) is int
        and 0 < dimension <= min(MAX_DIMENSION, context.slots)
        and threshold.LEAST_LEVELS <= context.levels - threshold.OTHER_LEVELS <= threshold.MAX_LEVELS
    ):
        raise ValueError
    return Layout(dimension, context.slots)


def blocks(description: Any, within: Layout) -> tuple[Batch, ...]:
    batches = tuple(
        Batch(block["rows"], tuple(payload.Column(**column) for column in block["columns"]))
        for block in description["blocks"]
    )
    names = {frozenset(column.name for column in batch.columns) for batch in batches}
    if len(names) > 1 or not all(type(x.rows) is int and 0 <= x.rows <= within.slots for x in batches):
        raise ValueError
    return batches


def expect(parts: Sequence[Any], shapes: Sequence[tuple[int, ...]]) -> None:
    for part, shape in zip(parts, shapes, strict=True):
        if not (isinstance(part, EncryptedArray) and part.shape == shape):
            raise ValueError
        parts[0].context._check(part)
