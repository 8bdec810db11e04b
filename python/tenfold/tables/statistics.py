"""Which totals and listings each statistic needs. `answers` turns those into pandas' results."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import UnsupportedError
from .blocks import Rows
from .query import Query, Result
from .schema import Name
from .series import Series
from .terms import ONE, Term, linear, product, without

MAX_GROUPS = 4096
# Up to so many pairs of a group and a key are counted one by one. A shuffle is quicker for more.
MAX_COUNTS = 1024
# How many of a column's count, sum and sum of squares each of these needs.
MOMENTS = {"size": 0, "count": 1, "sum": 2, "mean": 2, "var": 3, "std": 3, "sem": 3}
# These follow from whether some row has this truth value.
QUANTIFIERS = {"any": True, "all": False}
EXTREMES = ("min", "max")
# These follow from the values and their frequencies. The second kind must tell equal values apart.
ORDERED = (*EXTREMES, "median", "quantile", "histogram")
DISTINCT = ("nunique", "mode", "value_counts", "top", "freq")


@dataclass(frozen=True)
class Statistic:
    name: str
    label: Any = None
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Grouping:
    keys: tuple[Series, ...] = ()
    dropna: bool = True
    observed: bool = True

    def __post_init__(self) -> None:
        for key in self.keys:
            if not key.coded("groupby")[0].on_grid or self.count > MAX_GROUPS:
                raise UnsupportedError(
                    f"groupby takes keys with up to {MAX_GROUPS:,} possible combinations, and "
                    f"{key.title} or those beside it have more. Group by a condition, or round the "
                    "column with decimals= or cut it into bins before encrypting."
                )

    def _flags(self, key: Series) -> list[Term]:
        digits = key.coded("groupby")[1]
        gap = [without(ONE, digits.present)] * self._has_gap(key)
        return [*map(digits.equal, range(digits.count)), *gap]

    def _has_gap(self, key: Series) -> bool:
        return not self.dropna and key.values.present != ONE

    def _size(self, key: Series) -> int:
        return key.coded("groupby")[1].count + self._has_gap(key)

    @property
    def count(self) -> int:
        return math.prod(map(self._size, self.keys))

    def flags(self) -> list[Term]:
        """Of each group's rows, in the order of their keys. With no keys there is one group."""
        return [product(*each) for each in itertools.product(*map(self._flags, self.keys))]

    def numbered(self) -> tuple[Term, Term]:
        """The number of each row's group, and the flag of the rows that have one."""
        weight, terms = 1, []
        for key in reversed(self.keys):
            digits = key.coded("groupby")[1]
            gap = without(ONE, digits.present), weight * digits.count * self._has_gap(key)
            terms += [(digits.key(), weight), gap]
            weight *= self._size(key)
        return linear(terms), product(*(key.values.present for key in self.keys if self.dropna))

    def describe(self) -> list[dict[str, Any]]:
        return [
            {"name": key.name, "field": key.coded("groupby")[0].describe(), "size": self._size(key)}
            for key in self.keys
        ]


def _check(series: Series, name: str) -> None:
    own = series.field
    if name in ("sum", "var", "sem", "any", "all", "histogram") or (
        series.kind == "category" and name in ("mean", "std", "median", "quantile")
    ):
        series.numbers(name)
    if name in ("any", "all") and series.kind != "boolean":
        raise UnsupportedError(f"{name} needs a condition. Write (column != 0).{name}().")
    if name in ("quantile", "histogram") and series.kind == "boolean":
        raise UnsupportedError(f"{name} needs numbers, and not booleans. Use astype(int) first.")
    if name in EXTREMES and own and own.kind == "category" and not own.ordered:
        raise UnsupportedError(f"{series.title} has no order, so no {name}. Use value_counts.")
    if name in DISTINCT and not (own.on_grid if own else series.values.step):
        raise UnsupportedError(
            f"{name} must tell equal values apart, and {series.title} has too many digits for "
            "that. Round it with TableContext(frame, decimals=...)."
        )


def _measure(
    query: Query, series: Series, names: set[str], grouping: Grouping, groups: Sequence[Term]
) -> dict[str, Any]:
    """All that is sent of one column."""
    values, measure = series.values, series.unit()
    moments = max(MOMENTS.get(name, 0) for name in names)
    measure["moments"] = [
        [query.total(values.present, *[values.term] * power, group) for power in range(moments)]
        for group in groups
    ]
    for name in names & QUANTIFIERS.keys():
        flag = series.coded(name)[1].equal(int(QUANTIFIERS[name]))
        measure[name] = [query.blinded(group, flag) for group in groups]
    if not (others := names - MOMENTS.keys() - QUANTIFIERS.keys()):
        return measure
    digits = series.digits if series.field and series.field.on_grid else None
    if digits is None or digits.count * len(groups) > MAX_COUNTS:
        number, grouped = grouping.numbered()
        # A group's values lie in [1, 3], moved up by four times its number. Other rows are zero.
        marked = linear([(values.term, 1), (ONE, 2), (number, 4)])
        return measure | {"shuffle": query.listing(values.present, grouped, marked, shuffled=True)}
    keys = range(digits.count)
    if others.issubset(EXTREMES):
        for name in others:
            ends = [range(key + 1) if name == "min" else keys[key:] for key in keys]
            flags = [digits.within(end) for end in ends]
            measure[name] = [[query.blinded(group, flag) for flag in flags] for group in groups]
        return measure
    counts = [[query.total(group, digits.equal(key)) for key in keys] for group in groups]
    return measure | {"counts": counts}


def aggregate(
    rows: Rows, cells: Sequence[tuple[Any, Series, Statistic]], grouping: Grouping, layout: str
) -> Result:
    """Each cell is a column's label, the column, and a statistic. `answers` has the layouts."""
    names: dict[Series, set[str]] = {}
    for _, series, statistic in cells:
        _check(series, statistic.name)
        names.setdefault(series, set()).add(statistic.name)
    what = ", ".join(sorted({statistic.name for _, _, statistic in cells}))
    query, groups, places = Query(rows, what), grouping.flags(), list(names)
    sized = grouping.keys or any(
        x.name == "size" or not x.options.get("dropna", 1) for *_, x in cells
    )
    answer = {
        "kind": "aggregate",
        "layout": layout,
        "keys": grouping.describe(),
        "observed": grouping.observed,
        "sizes": [query.total(group) for group in groups if sized],
        "measures": [_measure(query, *each, grouping, groups) for each in names.items()],
        "cells": [
            [label, statistic.label, places.index(series), statistic.name, statistic.options]
            for label, series, statistic in cells
        ],
    }
    return query.result(answer)


def pairwise(
    rows: Rows,
    columns: Sequence[Series],
    name: str,
    ddof: int,
    single: bool = False,
    grouping: Grouping = Grouping(),
) -> Result:
    """Covariances or correlations. As in pandas, each is over the rows that have both values."""
    query, values = Query(rows, name), [series.numbers(name) for series in columns]
    places = itertools.combinations_with_replacement(range(len(values)), 2)
    groups, pairs = grouping.flags(), []
    for i, j in [(0, 1)] if single else places:
        x, y = values[i], values[j]
        powers = [[], [x.term], [y.term], [x.term, y.term]]
        powers += [[x.term] * 2, [y.term] * 2] if name == "corr" else []
        own = [[query.total(*z, x.present, y.present, group) for z in powers] for group in groups]
        pairs.append([i, j, own])
    answer = {
        "kind": name,
        "ddof": ddof,
        "single": single,
        "pairs": pairs,
        "names": [series.name for series in columns],
        "units": [series.unit() for series in columns],
        "keys": grouping.describe(),
        "observed": grouping.observed,
        "sizes": [query.total(group) for group in groups if grouping.keys],
    }
    return query.result(answer)


def binned(rows: Rows, flags: Sequence[Term], what: str, answer: dict[str, Any]) -> Result:
    query = Query(rows, what)
    return query.result(answer | {"kind": what, "counts": [query.total(flag) for flag in flags]})


def listed(rows: Rows, columns: Sequence[tuple[Name | None, Series]], single: bool) -> Result:
    """The selected rows themselves. Values lie in [1, 3], and gaps are zero."""
    query, described = Query(rows, "listing the rows"), []
    for name, series in columns:
        marked = linear([(series.values.term, 1), (ONE, 2)])
        described.append([name, series.unit(), query.listing(series.values.present, marked)])
    answer = {"kind": "rows", "single": single, "columns": described}
    return query.result(answer | {"mask": query.listing()})
