"""Encrypted records, and the searches that a server runs on them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .._storage.container import Kind
from .._storage.stored import Storable, restore
from ..array.array import EncryptedArray
from ..errors import FormatError, MissingKeyError, RangeError, ShapeError
from . import files, verdicts
from . import threshold as steps
from .diagonals import Layout, Scorer
from .files import Batch
from .messages import Answer, Query, Question, Reply

if TYPE_CHECKING:
    from .context import SearchContext


@dataclass(frozen=True)
class Block:
    """Up to a ciphertext's slots of records. `payload` is None if they have no columns."""

    batch: Batch
    diagonals: EncryptedArray
    payload: EncryptedArray | None

    @property
    def arrays(self) -> list[EncryptedArray]:
        return [self.diagonals] if self.payload is None else [self.diagonals, self.payload]


class Records(Storable):
    """Encrypted embeddings with their payloads, from `SearchContext.encrypt`. They never change.

    A record matches a query if the cosine of their embeddings is above the threshold, which the
    server sees. `len(records)`, `dimension` and the payload's `columns` are public.
    """

    def __init__(
        self, layout: Layout, blocks: Sequence[Block], context: SearchContext | None
    ) -> None:
        self._layout, self._blocks, self._context = layout, tuple(blocks), context
        self.dimension = layout.dimension
        self.columns = tuple(column.name for column in blocks[0].batch.columns)

    def __len__(self) -> int:
        return sum(block.batch.rows for block in self._blocks)

    @property
    def nbytes(self) -> int:
        """Their size in memory, which is about four times that of their file."""
        return sum(array.nbytes for block in self._blocks for array in block.arrays)

    def append(self, other: Records) -> Records:
        """New records: these, and then the others. Neither is copied or changed."""
        if not isinstance(other, Records):
            raise FormatError(f"got {type(other).__name__}. Give what SearchContext.encrypt gives.")
        self._blocks[0].diagonals.context._check(other._blocks[0].diagonals)
        if set(other.columns) != set(self.columns) or other._layout != self._layout:
            raise ShapeError(
                f"the new records have the columns {list(other.columns)}, and these have "
                f"{list(self.columns)}. Encrypt them with the same columns and context."
            )
        blocks = [block for block in self._blocks + other._blocks if block.batch.rows]
        joined = Records(self._layout, blocks or self._blocks, None)
        context = self._context or other._context
        return joined if context is None else joined._in(context)

    def count(self, query: Query, threshold: float) -> Reply:
        """How many records match. The reply does not say which."""
        if len(self) > verdicts.MAX_COUNTED:
            raise RangeError(
                f"a count takes up to {verdicts.MAX_COUNTED:,} records, and there are "
                f"{len(self):,}. Count them in parts, or take the length of records.find()."
            )
        scorer, each = self._steps(query, threshold)
        rooms = (self._layout.room(block.batch.rows) for block in self._blocks)
        pairs = zip(each, rooms, strict=True)
        totals, errors = verdicts.tally(pairs, query._array.error, scorer.rotation_noise)
        return Reply(Answer("count", self.dimension, len(self), errors, ()), totals)

    def find(self, query: Query, threshold: float) -> Reply:
        """The row numbers of the records that match, counted from 0."""
        return self._select("find", query, threshold)

    def fetch(self, query: Query, threshold: float) -> Reply:
        """The row numbers and the payloads of the records that match, however many they are."""
        return self._select("fetch", query, threshold)

    def _select(self, question: Question, query: Query, threshold: float) -> Reply:
        arrays, batches, doubt = [], [], 0.0
        for block, p in zip(self._blocks, self._steps(query, threshold)[1], strict=True):
            wanted = question == "fetch"
            arrays += verdicts.select(p, block.payload if wanted else None)
            batches.append(block.batch if wanted else Batch(block.batch.rows, ()))
            doubt = max(doubt, p.error)
        errors = verdicts.selection_errors(doubt, query._array.error)
        return Reply(Answer(question, self.dimension, len(self), errors, tuple(batches)), arrays)

    def _steps(self, query: Query, threshold: float) -> tuple[Scorer, Iterator[EncryptedArray]]:
        if self._context is None:
            raise MissingKeyError(
                "these records were loaded with no keys. Use tenfold.load(records, public_context)."
            )
        if not isinstance(query, Query):
            raise FormatError(f"got {type(query).__name__}. Give context.encrypt_query(embedding).")
        keys = self._context._arrays
        scorer = Scorer(self._layout, query._array._in(keys))
        levels = keys.levels - steps.OTHER_LEVELS
        cosine = steps.checked_threshold(threshold, levels)
        step, padding = steps.step(cosine, levels), steps.far_below(cosine)

        def stepped(block: Block) -> EncryptedArray:
            # Both operands have length one, so no score needs a check, which would disclose it.
            p = step._evaluate(scorer.scores(block.diagonals, block.batch.rows, padding), None)
            if not p.error <= verdicts.MAX_DOUBT:
                raise RangeError(
                    f"the threshold {cosine} is too near an end for these records. Move it "
                    "inwards, or use a SearchContext with a narrower margin."
                )
            return p

        return scorer, map(stepped, self._blocks)

    def _in(self, context: SearchContext) -> Records:
        keys = context._arrays
        blocks = [
            Block(
                x.batch, x.diagonals._in(keys), None if x.payload is None else x.payload._in(keys)
            )
            for x in self._blocks
        ]
        return Records(self._layout, blocks, context)

    def _store(self, path: str | None) -> bytes:
        batches = [dataclasses.asdict(block.batch) for block in self._blocks]
        arrays = [array for block in self._blocks for array in block.arrays]
        description = {"dimension": self.dimension, "blocks": batches}
        return files.store(path, Kind.RECORDS, description, arrays)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _unpickle, (self.to_bytes(), self._context and self._context.public())

    def __repr__(self) -> str:
        return f"<Records: {len(self):,} of dimension {self.dimension}, with {list(self.columns)}>"


def _unpickle(data: bytes, context: SearchContext | None) -> Records:
    records: Records = restore(data)
    return records if context is None else records._in(context)


@files.opens(Kind.RECORDS)
def _records(description: Any, parts: list[Any]) -> Records:
    layout = files.layout(description, parts[0].context)
    batches = files.blocks(description, layout)
    shapes = ([layout.shape(batch.rows), *batch.payload_shapes(layout)] for batch in batches)
    files.expect(parts, [shape for own in shapes for shape in own])
    arrays = iter(parts)
    blocks = [Block(x, next(arrays), next(arrays) if x.columns else None) for x in batches]
    return Records(layout, blocks, None)
