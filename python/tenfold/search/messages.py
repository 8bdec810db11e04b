"""What goes to the server for each search, and what comes back."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._storage.container import Kind
from .._storage.stored import Storable
from ..array.array import EncryptedArray
from ..array.real import Context
from ..array.totals import decrypt_totals
from ..errors import FormatError, RangeError
from . import files, payload, verdicts
from .diagonals import Layout
from .files import Batch
from .verdicts import Errors

Question: TypeAlias = Literal["count", "find", "fetch"]
Near: TypeAlias = Literal["raise", "include", "exclude"]

_CHOOSE = 'Pass near="include" or near="exclude", move the threshold, or '


class Query(Storable):
    """An encrypted embedding, from `SearchContext.encrypt_query`. It serves any threshold."""

    def __init__(self, dimension: int, array: EncryptedArray) -> None:
        self.dimension, self._array = dimension, array

    def _store(self, path: str | None) -> bytes:
        return files.store(path, Kind.SEARCH_QUERY, {"dimension": self.dimension}, [self._array])

    def __repr__(self) -> str:
        return f"<Query of dimension {self.dimension}>"


@files.opens(Kind.SEARCH_QUERY)
def _query(description: Any, parts: list[Any]) -> Query:
    (array,) = parts
    layout = files.layout(description, array.context)
    files.expect(parts, [(layout.slots,)])
    return Query(layout.dimension, array)


@dataclass(frozen=True)
class Answer:
    """What is public in a reply. A count has no `blocks`."""

    question: Question
    dimension: int
    rows: int
    errors: Errors
    blocks: tuple[Batch, ...]


class Reply(Storable):
    """The encrypted answer of a `count`, a `find` or a `fetch`, for `SearchContext.decrypt`."""

    def __init__(self, answer: Answer, arrays: Sequence[EncryptedArray]) -> None:
        self._answer, self._arrays = answer, list(arrays)

    def _read(self, keys: Context, near: Near) -> Any:
        if near not in ("raise", "include", "exclude"):
            raise FormatError(f'near is {near!r}. Give "raise", "include" or "exclude".')
        if self._answer.question == "count":
            return self._count(keys, near)
        found = list(self._blocks(keys, near))
        if self._answer.question == "find":
            return np.concatenate([rows for _, rows, _ in found])
        return payload.joined([payload.decode(x.columns, data, rows) for x, rows, data in found])

    def _count(self, keys: Context, near: Near) -> int:
        # What every slot holds is the constant coefficient too, which no bound restricts.
        totals = [float(decrypt_totals(keys, array, 1)[0][0]) for array in self._arrays]
        fewest, most = verdicts.count_between(totals, self._answer.errors, self._answer.rows)
        if fewest < most and near == "raise":
            raise RangeError(
                "some scores are too near the threshold for an exact count. "
                f"{_CHOOSE}take the length of records.find(), which is sharper."
            )
        return most if near == "include" else fewest

    def _blocks(
        self, keys: Context, near: Near
    ) -> Iterator[tuple[Batch, NDArray[np.int64], payload.Bytes]]:
        """For each, the numbers of its matching rows, and their bytes."""
        arrays, errors, start = iter(self._arrays), self._answer.errors, 0
        for block in self._answer.blocks:
            weights = keys.decrypt(next(arrays))
            room = Layout(self._answer.dimension, len(weights)).room(block.rows)
            sure, possible = verdicts.matches(weights[: block.rows], errors)
            if near == "raise" and (sure != possible).any():
                raise RangeError(
                    "a score is too near the threshold to tell on which side it lies. "
                    f"{_CHOOSE}use a SearchContext with a narrower margin."
                )
            rows = np.flatnonzero(possible if near == "include" else sure)
            data = np.zeros((len(rows), 0), np.uint8)
            if block.columns:
                products = keys.decrypt(next(arrays)).reshape(-1, room)[
                    : payload.width(block.columns)
                ]
                weights = weights.reshape(-1, room)
                data = verdicts.as_bytes(products[:, rows], weights[:, rows], errors).T
            yield block, start + rows, data
            start += block.rows

    def _store(self, path: str | None) -> bytes:
        return files.store(path, Kind.SEARCH_REPLY, dataclasses.asdict(self._answer), self._arrays)

    def __repr__(self) -> str:
        return f"<Reply to a {self._answer.question} of {self._answer.rows:,} records>"


@files.opens(Kind.SEARCH_REPLY)
def _reply(description: Any, parts: list[Any]) -> Reply:
    layout, question = files.layout(description, parts[0].context), description["question"]
    blocks, errors = files.blocks(description, layout), Errors(**description["errors"])
    rows, whole = description["rows"], (layout.slots,)
    if question == "count":
        files.expect(parts, [whole, whole])
    else:
        shapes = ([whole, *block.payload_shapes(layout)] for block in blocks)
        files.expect(parts, [shape for own in shapes for shape in own])
    is_sound = 0 <= errors.doubt <= verdicts.MAX_DOUBT and 0 <= errors.noise <= verdicts.BOUND
    if not (
        is_sound and question in ("count", "find", "fetch") and type(rows) is int and rows >= 0
    ):
        raise ValueError
    return Reply(Answer(question, layout.dimension, rows, errors, blocks), parts)
