"""The search's files: a description in JSON, and arrays or a context."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from .._storage import bundle
from .._storage.container import Kind, read_header
from .._storage.stored import Storable, restore
from ..array.approximation import MAX_LEVELS
from ..array.array import EncryptedArray
from ..array.real import Context
from . import payload, threshold, verdicts
from .diagonals import MAX_DIMENSION, Layout

Opener: TypeAlias = Callable[[Any, list[Any]], Any]

_PARTS = (Kind.REAL_ARRAY, Kind.REAL_CONTEXT, Kind.PUBLIC_REAL_CONTEXT)


@dataclass(frozen=True)
class Batch:
    """What is public of a block of records."""

    rows: int
    columns: tuple[payload.Column, ...]

    def payload_shapes(self, layout: Layout) -> list[tuple[int, int]]:
        """The shape of its payload, if it has one."""
        shape = verdicts.payload_shape(
            payload.width(self.columns), layout.room(self.rows), layout.slots
        )
        return [shape] if self.columns else []


def store(path: str | None, kind: Kind, description: Any, parts: Sequence[Storable]) -> bytes:
    return bundle.store(path, kind, description, [part.to_bytes() for part in parts])


def opens(*kinds: Kind) -> Callable[[Opener], Opener]:
    """Has `tenfold.load` call a function with a file's description and its opened parts."""

    def register(opener: Opener) -> Opener:
        for kind in kinds:
            bundle.BUNDLES[kind] = lambda description, parts: opener(description, _opened(parts))
        return opener

    return register


# The rest check a file, and raise ValueError if it is malformed.


def _opened(parts: Sequence[bytes]) -> list[Any]:
    if not all((header := read_header(part)) and header.code in _PARTS for part in parts):
        raise ValueError
    return [restore(part) for part in parts]


def layout(description: Any, context: Any) -> Layout:
    dimension = description["dimension"]
    if not (
        isinstance(context, Context)
        and type(dimension) is int
        and 0 < dimension <= min(MAX_DIMENSION, context.slots)
        and threshold.LEAST_LEVELS <= context.levels - threshold.OTHER_LEVELS <= MAX_LEVELS
    ):
        raise ValueError
    return Layout(dimension, context.slots)


def blocks(description: Any, within: Layout) -> tuple[Batch, ...]:
    batches = tuple(
        Batch(block["rows"], tuple(payload.Column(**column) for column in block["columns"]))
        for block in description["blocks"]
    )
    names = {frozenset(column.name for column in batch.columns) for batch in batches}
    if len(names) > 1 or not all(
        type(x.rows) is int and 0 <= x.rows <= within.slots for x in batches
    ):
        raise ValueError
    return batches


def expect(parts: Sequence[Any], shapes: Sequence[tuple[int, ...]]) -> None:
    for part, shape in zip(parts, shapes, strict=True):
        if not (isinstance(part, EncryptedArray) and part.shape == shape):
            raise ValueError
        parts[0].context._check(part)
