"""The keys of a search, and their owner's side of it."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._storage.container import Kind
from .._storage.stored import Storable
from .._util import memory
from .._util.conversion import Floats, whole_number
from ..array.array import EncryptedArray
from ..array.real import Context
from ..array.totals import at_level
from ..errors import FormatError, RangeError
from . import embeddings as vectors
from . import files, threshold, verdicts
from . import payload as payloads
from .diagonals import MAX_DIMENSION, Layout
from .files import Batch
from .messages import Near, Query, Reply
from .records import Block, Records


class SearchContext(Storable):
    """Makes a secret key for searching embeddings of `dimension` numbers by their cosine.

    A count is exact if no cosine is within `margin` of the threshold, and a find or a fetch if none
    is within a few hundredths of that. Otherwise `decrypt` says so. Each halving of the margin
    makes the records larger and a search slower. `security` is 128, 192 or 256 bits.

    Those three and `has_secret_key` are attributes. Saving or pickling it writes the secret key.
    """

    def __init__(self, dimension: int, *, margin: float = 0.2, security: int = 128) -> None:
        if not whole_number(dimension, "dimension", MAX_DIMENSION):
            raise RangeError("dimension is 0. Give the length of an embedding.")
        levels = threshold.levels_for(margin)
        arrays = Context(
            depth=levels + threshold.OTHER_LEVELS,
            # The bound is so large that this leaves 13 bits to values near 1. Twice the degree
            # multiplies a polynomial's noise by four.
            precision=2 * (levels - threshold.LEAST_LEVELS),
            bound=verdicts.BOUND,
            security=security,
            tiles=False,
        )
        self._adopt(int(dimension), arrays)

    def _adopt(self, dimension: int, arrays: Context) -> None:
        self._arrays, self._layout = arrays, Layout(dimension, arrays.slots)
        self.dimension, self.security = dimension, arrays.security
        self.margin = threshold.margin_of(arrays.levels - threshold.OTHER_LEVELS)
        self.has_secret_key = arrays.has_secret_key

    @classmethod
    def _wrap(cls, dimension: int, arrays: Context) -> SearchContext:
        context = cls.__new__(cls)
        context._adopt(dimension, arrays)
        return context

    def public(self) -> SearchContext:
        """A context that searches and encrypts, and holds no secret."""
        powers = [1 << bit for bit in range(self._layout.slots.bit_length() - 1)]
        return self._wrap(self.dimension, self._arrays.public(powers))

    def encrypt(self, embeddings: Any, payload: Any = None, *, text_bytes: int = 32) -> Records:
        """Encrypts a row of `embeddings` for each record. Their lengths do not matter.

        `payload` is what a fetch returns: a data frame of any library, a dict of columns or an
        array, with a row for each record. A text may take up to `text_bytes` bytes of UTF-8.
        """
        rows, layout = vectors.unit_rows(embeddings, self.dimension), self._layout
        limit = whole_number(text_bytes, "text_bytes", payloads.MAX_ROW_BYTES)
        columns, data = payloads.encode(payload, len(rows), limit)
        cuts = [slice(at, at + layout.slots) for at in range(0, max(len(rows), 1), layout.slots)]
        batches = [Batch(len(rows[cut]), columns) for cut in cuts]
        self._reserve(batches)
        blocks = []
        for cut, batch in zip(cuts, batches, strict=True):
            stored = None
            if columns:
                slots = verdicts.as_slots(data[cut], layout.room(batch.rows), layout.slots)
                # A fetch takes one level of it, and the others would only take room.
                stored = at_level(self._encrypt(slots), 1)
            blocks.append(Block(batch, self._encrypt(layout.diagonals(rows[cut])), stored))
        return Records(layout, blocks, self)

    def _reserve(self, batches: list[Batch]) -> None:
        each = 16 * self._arrays.ring_degree
        diagonals = sum(self._layout.shape(batch.rows)[0] for batch in batches)
        payload = [shape[0] for batch in batches for shape in batch.payload_shapes(self._layout)]
        # A payload is encrypted with every prime, and then keeps three at most.
        limbs = (diagonals + max(payload, default=0)) * len(self._arrays.primes) + 3 * sum(payload)
        what = f"encrypting {sum(batch.rows for batch in batches):,} records"
        memory.require(each * limbs, what, "Split them, and search one part at a time.")

    def _encrypt(self, values: Floats) -> EncryptedArray:
        return self._arrays.encrypt(np.clip(values, -1, 1), within=(-1, 1))

    def encrypt_query(self, embedding: Any) -> Query:
        """Encrypts one embedding. Its length does not matter."""
        unit = vectors.unit_vector(embedding, self.dimension)
        return Query(self.dimension, self._encrypt(self._layout.query(unit)))

    def decrypt(self, reply: Reply, *, near: Near = "raise") -> Any:
        """An `int` for a count, an array of row numbers for a find, and for a fetch a pandas
        DataFrame whose index is those numbers.

        If scores too near the threshold leave the answer open, it raises `RangeError`. With
        `near="exclude"` it gives only what surely matches, and with `"include"` all that may.
        """
        if not isinstance(reply, Reply):
            raise FormatError(f"got {type(reply).__name__}. Give the reply of a search.")
        return reply._read(self._arrays, near)

    def _store(self, path: str | None) -> bytes:
        kind = Kind.SEARCH_CONTEXT if self.has_secret_key else Kind.PUBLIC_SEARCH_CONTEXT
        return files.store(path, kind, {"dimension": self.dimension}, [self._arrays])

    def __repr__(self) -> str:
        holds = "with its secret key" if self.has_secret_key else "public"
        return f"<SearchContext dimension={self.dimension} margin={self.margin:g}, {holds}>"


@files.opens(Kind.SEARCH_CONTEXT, Kind.PUBLIC_SEARCH_CONTEXT)
def _context(description: Any, parts: list[Any]) -> SearchContext:
    (arrays,) = parts
    return SearchContext._wrap(files.layout(description, arrays).dimension, arrays)
