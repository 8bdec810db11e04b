"""What a server computes for one result, and how that is stored.

A result holds *totals*, which are sums over all rows, and *listings*, which have a value for each
row. Its description says how the answer follows from those, and how large their errors can be.
"""

from __future__ import annotations

import math
import random
import secrets
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._storage import bundle
from .._storage.container import Kind
from .._storage.stored import Storable
from ..array.array import EncryptedArray
from ..array.real import Context
from ..array.totals import combined, totals
from ..errors import DepthError, UnsupportedError
from .blocks import Rows, length
from .keys import LAST_LEVEL, capacity, coefficient_noise
from .refusals import Refusing
from .terms import ONE, Product, Term, chained, factors, linear, needed

# A total's error is Gaussian, and passes this many deviations once in 1e11 times. That of a single
# slot is a product of two Gaussians, which needs more for the same odds.
_TOTAL_DEVIATIONS, _SLOT_DEVIATIONS = 7, 18
# What the rotations of a shuffle add, and the rounding of its plaintexts for a unit of size.
_SHUFFLE_NOISE, _SHUFFLE_LEAK = 12, 2


class Result(Storable, Refusing):
    """An encrypted answer, for `TableContext.decrypt`. It can be saved, sent and pickled."""

    _ADVICE = "A result can only be stored and decrypted. Decrypt it first."

    def __init__(self, description: dict[str, Any], parts: list[bytes]) -> None:
        self._description, self._parts, self._what = description, parts, str(description["what"])

    def _store(self, path: str | None) -> bytes:
        return bundle.store(path, Kind.TABLE_RESULT, self._description, self._parts)

    __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = __neg__ = Refusing._needs_values
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __round__ = Refusing._needs_values
    __lt__ = __le__ = __gt__ = __ge__ = __getitem__ = Refusing._needs_values

    def __repr__(self) -> str:
        return f"<Result of {self._what}, {sum(map(len, self._parts)) / 1e3:,.0f} kB>"


bundle.BUNDLES[Kind.TABLE_RESULT] = Result


class Query:
    """Collects what a result needs, and then computes it one block at a time."""

    def __init__(self, rows: Rows, what: str) -> None:
        self.rows, self._what, self._context = rows, what, rows.need_keys().queries
        self._pairs: list[tuple[Term, Term]] = []
        self._noise: list[float] = []
        self._known: dict[frozenset[tuple[Term, int]], int] = {}
        self._listings: list[tuple[Term, bool]] = []

    def _product(self, given: Sequence[Term], spare: int = 0) -> Term:
        depth = self._context.levels
        term = chained(given, depth - spare)
        if (levels := term.levels + (spare or not isinstance(term, Product))) > depth:
            raise DepthError(
                f"{self._what} needs depth {levels} with these filters, groups and products, but "
                f"the context has {depth}. Use fewer, or TableContext(frame, depth={levels})."
            )
        return term

    def _last_product(self, given: Sequence[Term]) -> Product:
        term = self._product(given)
        return term if isinstance(term, Product) else Product((term, ONE))

    def total(self, *given: Term) -> int:
        """The number of the total of this product, over the selected rows.

        Products that begin with the same factors share that work.
        """
        flat = needed([factor for term in (self.rows.mask, *given) for factor in factors(term)])
        if (key := frozenset(Counter(flat).items())) not in self._known:
            last, self._known[key] = self._last_product([self.rows.mask, *given]), len(self._pairs)
            self._pairs.append(last.operands)
            self._noise.append(last.noise)
        return self._known[key]

    def blinded(self, *flags: Term) -> list[int]:
        """Totals that tell only whether any selected row has all these flags."""
        return self._blinded([self.rows.mask, *flags])

    def _blinded(self, flags: Sequence[Term]) -> list[int]:
        """A total may wrap around to nearly zero by chance, once in 1e7 times, so there are two."""
        last = self._last_product(flags)
        left, right = last.operands
        # Times a random number up to this, any count but zero wraps around the lowest modulus.
        most = 4 * int(capacity(self._context))
        for _ in range(2):
            self._pairs.append((left, linear([(right, 1 + secrets.randbelow(most))])))
            self._noise.append(last.noise * most)
        return [len(self._pairs) - 2, len(self._pairs) - 1]

    def listing(self, *given: Term, shuffled: bool = False) -> int:
        """The number of a listing of this product, which is zero outside the selected rows."""
        spare = LAST_LEVEL if shuffled else 0
        self._listings.append((self._product([self.rows.mask, *given], spare), shuffled))
        return len(self._listings) - 1

    def result(self, answer: dict[str, Any]) -> Result:
        # Doubts are sought in all rows, since the selection may itself depend on them.
        doubts = [[self._blinded([flag]), name] for flag, name in self.rows.doubts]
        context, blocks = self._context, self.rows.blocks
        lengths, unit = [length(x.rows, context) for x in blocks], coefficient_noise(context)
        sums, step = Sums(context, lengths), at_once(context)
        for place, start in enumerate(range(0, len(self._pairs), step)):
            terms = [term for pair in self._pairs[start : start + step] for term in pair]
            for block in blocks:
                sums.add(block.compute(terms, LAST_LEVEL, context), place)
        parts = sums.parts()
        listing_errors = []
        for term, shuffled in self._listings:
            added = _SHUFFLE_NOISE + _SHUFFLE_LEAK * term.size if shuffled else 0
            noise = math.hypot(term.noise, added) * math.sqrt(context.slots)
            listing_errors.append(_SLOT_DEVIATIONS * unit * noise)
            for block in blocks:
                (vector,) = block.compute([term], LAST_LEVEL if shuffled else 0, context)
                parts.append((_shuffled(vector) if shuffled else vector).to_bytes())
        spread = _TOTAL_DEVIATIONS * unit * math.hypot(*lengths)
        description = {
            "what": self._what,
            "answer": answer,
            "blocks": [block.rows for block in blocks],
            "copies": sums.copies,
            "totals": [spread * noise for noise in self._noise],
            "listings": listing_errors,
            "doubts": doubts,
        }
        return Result(description, parts)


class Sums:
    """Adds up the totals of blocks, so that none of them shows by itself."""

    def __init__(self, context: Context, lengths: Sequence[int]) -> None:
        self._at_once = at_once(context)
        # A block counts as often as it repeats in the slots, so all are made to count as the
        # shortest does.
        self._shortest, self.copies = min(lengths), context.slots // min(lengths)
        self._sums: dict[int, EncryptedArray] = {}
        if sum(lengths) > (most := int(capacity(context)) // self.copies):
            raise UnsupportedError(
                f"this takes up to {most:,} rows, with blocks as short as this table's. Work on it "
                "in parts, or encrypt its rows in one call."
            )

    def add(self, operands: Sequence[EncryptedArray], first: int = 0) -> None:
        """One block's operands, pair after pair, for the ciphertexts from the `first` on."""
        pairs = list(zip(operands[::2], operands[1::2], strict=True))
        for place, start in enumerate(range(0, len(pairs), self._at_once), first):
            packed = totals(pairs[start : start + self._at_once])
            earlier = [(self._sums[place], 1)] if place in self._sums else []
            self._sums[place] = combined([*earlier, (packed, operands[0].size // self._shortest)])

    def parts(self) -> list[bytes]:
        return [packed.to_bytes() for packed in self._sums.values()]


def at_once(context: Context) -> int:
    """So many totals share a ciphertext. A query has their operands in memory together."""
    return min(512, context.slots)


def _shuffled(vector: EncryptedArray) -> EncryptedArray:
    return vector[np.array(random.SystemRandom().sample(range(vector.size), vector.size))]
