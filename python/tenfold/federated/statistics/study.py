"""What the parties agree on, and each side's one call."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..._storage.stored import Source, as_source
from ..._util.conversion import Floats
from ...errors import FormatError, ShapeError, UnsupportedError
from ..aggregation import Aggregator
from ..keys import Key
from ..updates import STUDY_PREFIX, flatten
from . import columns, moments
from .columns import Categories, Numbers
from .digits import Digits, Whole
from .results import Design, Statistics, Sums

# Sums of pairs grow as the square of this.
MAX_COLUMNS = 256


class Study:
    """The statistics that several parties want of their pooled rows. Each makes the same study.

    `ranges` has `(low, high)` for each column of numbers or booleans. They may be generous, at no
    cost in precision. `categories` has a list of labels for each column of those.

    `bins` gives the histograms, as a count of equal bins or a list of edges: one for all columns,
    or a dict for some, or None. `target` asks for a regression of that column on `features`, which
    by default are all the others. `covariances=False` leaves out the sums over pairs of columns.

    A study is public, and is all that an update's size and header depend on.
    """

    def __init__(
        self,
        ranges: Mapping[str, tuple[float, float]] | None = None,
        categories: Mapping[str, Sequence[Any]] | None = None,
        *,
        bins: Any = 10,
        target: str | None = None,
        features: Sequence[str] | None = None,
        covariances: bool = True,
    ) -> None:
        intervals = columns.by_name({} if ranges is None else ranges, "ranges")
        labelled = columns.by_name({} if categories is None else categories, "categories")
        each = dict(bins) if isinstance(bins, Mapping) else dict.fromkeys(intervals, bins)
        if unknown := [name for name in each if name not in intervals]:
            raise ShapeError(f"bins names {unknown}, which have no range. Add them to ranges.")
        if both := [name for name in labelled if name in intervals]:
            raise ShapeError(f"{both} have both a range and categories. Give each one of the two.")
        if not 0 < len(intervals) + len(labelled) <= MAX_COLUMNS:
            raise ShapeError(f"a study has from 1 to {MAX_COLUMNS} columns. Give so many.")
        self._numbers = [Numbers.stated(name, x, each.get(name)) for name, x in intervals.items()]
        self._columns: list[Numbers | Categories] = [*self._numbers]
        self._columns += [Categories.stated(name, labels) for name, labels in labelled.items()]
        self._design = _design(self._columns, target, features)
        self._pairs = bool(covariances)
        # The aggregator adds only tensors of one name, so it refuses an update of another study.
        terms = [name for name, _ in self._design.terms] if self._design else []
        agreed = json.dumps(
            [[*map(dataclasses.astuple, self._columns)], terms, self._pairs]
        ).encode()
        self._tensor = STUDY_PREFIX + hashlib.sha256(agreed).hexdigest()[:32]

    def encrypt(
        self, frame: Any, key: Key, *, round: int = 0, client: str | int | None = None
    ) -> bytes:
        """One party's update, for `aggregate`, from a data frame of any library.

        The key may be shared or threshold, and its `bound` plays no part. `round` and `client`
        are as for its own `encrypt`.
        """
        digits = _digits(key)
        values = columns.read(frame, self._columns)
        update = {self._tensor: digits.split(np.concatenate(self._sum(values)))}
        return key._encrypt(flatten(update, {"*": digits.bound}), round, client)

    def decrypt(self, total: Source, key: Key, shares: Iterable[Source] = ()) -> Statistics:
        """The statistics of the updates in `total`. A threshold key needs the parties' `shares`."""
        digits, total, counter = _digits(key), as_source(total), Aggregator()
        mean = key._open(total, shares)
        counter.add(total)
        shape = [digits.count, sum(self._sizes())]
        if [(x["name"], x["shape"]) for x in mean.tensors] != [(self._tensor, shape)]:
            raise ShapeError(
                "the sum is not of this study. Give every Study the same arguments, in the same "
                "order, and open sums of model updates with the key's own decrypt."
            )
        # A sum of digits is below 2**48, so the mean gives it back exactly.
        sums = digits.join(np.rint(mean.values * counter.count).astype(np.int64).reshape(shape))
        parts = np.split(sums, list(itertools.accumulate(self._sizes()))[:-1])
        opened = self._unpack(parts)
        return Statistics(self._columns, self._design, self._pairs, opened, counter.count)

    def _sent(self) -> Any:
        """Which entries of the moments are opened."""
        width = len(self._numbers)
        return np.ones((width, width), bool) if self._pairs else np.eye(width, dtype=bool)

    def _sizes(self) -> list[int]:
        """Of the parts that `_sum` gives."""
        terms = len(self._design.terms) + 1 if self._design else 0
        cells = [column.cells for column in self._columns]
        return [1, len(self._numbers), terms**2, *[int(self._sent().sum())] * 4, *cells]

    def _sum(self, values: dict[str, Floats]) -> list[Whole]:
        rows = len(values[self._columns[0].name])
        whole, rounded = dict(values), []
        for column in self._numbers:
            given = values[column.name]
            whole[column.name] = np.rint(given / float(column.step))
            held = whole[column.name] * float(column.step)
            rounded.append(int(not np.array_equal(held, given, equal_nan=True)))
        table = np.reshape([whole[x.name] for x in self._numbers], (len(self._numbers), rows)).T
        pairs = [part[self._sent().ravel()] for part in moments.measure(table).flat()]
        gram = _gram(self._design, whole).ravel() if self._design else np.zeros(0)
        tallies = [column.tally(values[column.name]).tolist() for column in self._columns]
        return [np.array(part, object) for part in ([rows], rounded, gram, *pairs, *tallies)]

    def _unpack(self, parts: list[Whole]) -> Sums:
        rows, rounded, gram, *rest = parts
        matrices = np.zeros((4, *self._sent().shape), object)
        for matrix, part in zip(matrices, rest, strict=False):
            matrix[self._sent()] = part
        terms = round(gram.size**0.5)
        return Sums(
            rows=rows[0],
            moments=moments.Moments(*matrices),
            rounded={x.name: count for x, count in zip(self._numbers, rounded, strict=True)},
            tallies={
                x.name: t.astype(np.int64) for x, t in zip(self._columns, rest[4:], strict=True)
            },
            gram=gram.reshape(terms, terms),
        )

    def __repr__(self) -> str:
        target = f", with a regression of {self._design.target.name!r}" if self._design else ""
        return f"<Study of {[column.name for column in self._columns]}{target}>"


def _digits(key: object) -> Digits:
    if not isinstance(key, Key):
        raise FormatError(f"{type(key).__name__} is not a key. Give a SharedKey or a ThresholdKey.")
    return Digits(moments.WIDTH, key.bits)


def _design(
    known: Sequence[Numbers | Categories], target: str | None, features: Sequence[str] | None
) -> Design | None:
    if target is None:
        if features is not None:
            raise ShapeError("features are for a regression. Give its target too.")
        return None
    named = {column.name: column for column in known}
    if not isinstance(target, str) or not isinstance(outcome := named.get(target), Numbers):
        raise ShapeError(f"the target {target!r} has no range. Give the name of a column with one.")
    others = [name for name in named if name != target]
    names = others if features is None else [features] if np.ndim(features) == 0 else [*features]
    if any(name not in others or names.count(name) > 1 for name in names):
        raise ShapeError(f"features is {features!r}. Give some of {others}, each once.")
    design = Design(tuple(named[str(name)] for name in names), outcome)
    if not 1 < len(design.terms) <= MAX_COLUMNS:
        raise UnsupportedError(
            f"the regression has {len(design.terms) - 1} terms, with one for each category but a "
            f"column's first. Give features that make from 1 to {MAX_COLUMNS - 1}."
        )
    return design


def _gram(design: Design, whole: dict[str, Floats]) -> Whole:
    used = [*design.features, design.target]
    complete = ~np.any([np.isnan(whole[column.name]) for column in used], axis=0)
    terms = [np.ones(int(complete.sum()))]
    for column in used:
        values = whole[column.name][complete]
        is_number = isinstance(column, Numbers)
        terms += [values] if is_number else [values == k for k in range(1, column.cells)]
    return moments.measure(np.stack(terms, axis=1)).products
