"""A table's rows, in blocks of one ciphertext for each vector, and terms computed on a block."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._storage.stored import restore
from ..array.array import EncryptedArray
from ..array.real import Context
from ..array.totals import at_level, combined
from ..errors import FormatError, MissingKeyError, ShapeError
from .keys import Keys
from .schema import Schema
from .terms import ONE, Product, Stored, Term, ordered

# A short vector repeats in the slots, which averages its noise. It repeats this often at most,
# since its sums take as much more room.
MAX_COPIES = 16


def length(rows: int, context: Context) -> int:
    """Of a block's vectors: a power of two."""
    return max(1 << max(rows - 1, 0).bit_length(), context.slots // MAX_COPIES)


def encrypted(values: NDArray[np.generic], context: Context) -> bytes:
    padded = np.zeros(length(len(values), context))
    padded[: len(values)] = values
    return context.encrypt(padded).to_bytes()


def opened(data: bytes, context: Context) -> EncryptedArray:
    array = restore(data)
    if not isinstance(array, EncryptedArray):
        raise FormatError("a part of this table or result is no array. Get it again.")
    return array._in(context)


@dataclass(frozen=True, eq=False)
class Block:
    """Its vectors stay as they are stored, in a third of the memory, and a query opens its own."""

    rows: int
    # By the number of the `Stored` term: under the key for queries, and under that for training.
    vectors: Mapping[int, bytes]
    training: Mapping[int, bytes]

    def compute(
        self, terms: Sequence[Term], level: int, context: Context, training: bool = False
    ) -> list[EncryptedArray]:
        """The terms, at this level. Each step is taken at the lowest level that serves."""
        steps, levels = ordered(terms), dict.fromkeys(terms, level)
        for step in reversed(steps):
            rescales = isinstance(step, Product) or any(
                w % 1 for _, w in getattr(step, "terms", ())
            )
            for operand in step.operands:
                levels[operand] = max(levels.get(operand, 0), levels[step] + rescales)
        done: dict[Term, EncryptedArray] = {}
        lowered: dict[tuple[Term, int], EncryptedArray] = {}

        def at(term: Term, wanted: int) -> EncryptedArray:
            if (term, wanted) not in lowered:
                lowered[term, wanted] = at_level(done[term], wanted)
            return lowered[term, wanted]

        for step in steps:
            if isinstance(step, Stored):
                done[step] = at_level(self._open(step, context, training), levels[step])
            elif isinstance(step, Product):
                left, right = (at(operand, levels[step] + 1) for operand in step.operands)
                done[step] = left * right
            elif step.terms:
                done[step] = combined([(done[term], weight) for term, weight in step.terms])
            else:
                done[step] = self._open(ONE, context, training) * 0
        return [at(term, level) for term in terms]

    def _open(self, term: Stored, context: Context, training: bool) -> EncryptedArray:
        array = opened((self.training if training else self.vectors)[term.number], context)
        if array.shape != (length(self.rows, context),) or array.depth != context.depth:
            raise FormatError("a vector of this table does not fit its rows. Get the table again.")
        return array


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that a table or a column selects."""

    schema: Schema
    blocks: tuple[Block, ...]
    keys: Keys | None
    mask: Term = ONE
    # Flags that must be 0 in every row for comparisons to be sure, each with its column's name.
    doubts: frozenset[tuple[Term, str]] = frozenset()

    @property
    def count(self) -> int:
        """Before any filter. It is public."""
        return sum(block.rows for block in self.blocks)

    def need_keys(self) -> Keys:
        if self.keys is None:
            raise MissingKeyError(
                "this table was loaded with no context, so it cannot compute. Use "
                "tenfold.load(table, context)."
            )
        return self.keys

    def doubting(self, others: Iterable[Rows]) -> Rows:
        return replace(self, doubts=self.doubts.union(*(other.doubts for other in others)))

    def joined(self, *others: Rows) -> Rows:
        """For work on several columns, row by row."""
        if any(other.blocks != self.blocks or other.mask != self.mask for other in others):
            raise ShapeError(
                "these columns are of different tables, or were filtered differently. Take them "
                "from one table, and filter afterwards."
            )
        return self.doubting(others)
