"""pandas' statistics, as methods that columns, tables and groups share."""

from __future__ import annotations

import numbers
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import RangeError, ShapeError, UnsupportedError
from .blocks import Rows
from .query import Result
from .refusals import Refusing, refuse_options
from .series import Series
from .statistics import EXTREMES, MOMENTS, QUANTIFIERS, Grouping, Statistic, aggregate, pairwise

_BY_NAME = (*MOMENTS, *QUANTIFIERS, *EXTREMES, "median", "quantile", "nunique")
_INTERPOLATIONS = ("linear", "lower", "higher", "midpoint", "nearest")


class Subject(NamedTuple):
    rows: Rows
    columns: Sequence[Series]
    # Whether pandas would hold a Series, and not a DataFrame.
    single: bool
    grouping: Grouping = Grouping()


def degrees_of_freedom(ddof: Any) -> int:
    if not isinstance(ddof, numbers.Integral):
        raise RangeError(f"ddof is {ddof!r}. Give a whole number.")
    return int(ddof)


def _shares(given: Any) -> list[float]:
    shares = np.atleast_1d(given)
    if shares.ndim > 1 or shares.dtype.kind not in "iuf" or not all(0 <= q <= 1 for q in shares):
        raise RangeError(f"the quantiles are {given!r}. Give numbers from 0 to 1.")
    return [float(share) for share in shares]


def _named(function: Any) -> Statistic:
    if not isinstance(function, str) or function not in _BY_NAME:
        raise UnsupportedError(
            f"agg does not support {function!r} on encrypted tables. Give names from {_BY_NAME}."
        )
    return Statistic(function, function)


def _summary(series: Series, shares: list[float]) -> list[Statistic]:
    """The rows of `describe`."""
    if series.kind in ("category", "boolean"):
        return [_named("count"), Statistic("nunique", "unique"), *(Statistic(x, x) for x in _TOP)]
    moments = ["count", "mean"] if series.kind == "date" else ["count", "mean", "std"]
    quantiles = [Statistic("quantile", f"{100 * q:.10g}%", {"q": q}) for q in shares]
    return [*map(_named, [*moments, "min"]), *quantiles, _named("max")]


_TOP = ("top", "freq")


class Reductions(Refusing, ABC):
    """Each method returns a `Result`, which decrypts to what pandas gives. Gaps are skipped."""

    @abstractmethod
    def _subject(self) -> Subject: ...

    def _run(self, cells: Sequence[tuple[Any, Series, Statistic]], layout: str) -> Result:
        if not cells:
            raise ShapeError("there is no column or no statistic to compute. Select some.")
        if len({(column, statistic.label) for column, _, statistic in cells}) < len(cells):
            raise ShapeError("a statistic or a column is asked for twice. Give each once.")
        subject = self._subject()
        return aggregate(subject.rows, cells, subject.grouping, layout)

    def _each(self, statistics: Sequence[Statistic], form: str, options: dict[str, Any]) -> Result:
        subject, numeric_only = self._subject(), options.pop("numeric_only", False)
        # NumPy's functions pass the last two on.
        allowed = {"skipna": True, "axis": 0, "min_count": 0, "dtype": None, "out": None}
        if subject.single and options.get("axis", 0) is None:
            del options["axis"]
        refuse_options(statistics[0].name if statistics else "agg", options, **allowed)
        columns = [x for x in subject.columns if x.is_numeric or not numeric_only]
        cells = [(series.name, series, each) for series in columns for each in statistics]
        return self._run(cells, f"{'column' if subject.single else 'table'} {form}")

    def _one(self, name: str, options: dict[str, Any], **own: Any) -> Result:
        return self._each([Statistic(name, own.get("q"), own)], "one", options)

    def count(self, **options: Any) -> Result:
        """How many values are not gaps."""
        return self._one("count", options)

    def sum(self, **options: Any) -> Result:
        """The sum, which is 0 for no rows."""
        return self._one("sum", options)

    def mean(self, **options: Any) -> Result:
        """The mean, which is NaN for no rows."""
        return self._one("mean", options)

    def var(self, *, ddof: int = 1, **options: Any) -> Result:
        """The variance."""
        return self._one("var", options, ddof=degrees_of_freedom(ddof))

    def std(self, *, ddof: int = 1, **options: Any) -> Result:
        """The standard deviation."""
        return self._one("std", options, ddof=degrees_of_freedom(ddof))

    def sem(self, *, ddof: int = 1, **options: Any) -> Result:
        """The standard error of the mean."""
        return self._one("sem", options, ddof=degrees_of_freedom(ddof))

    def any(self, **options: Any) -> Result:
        """Whether a condition holds for some row."""
        return self._one("any", options)

    def all(self, **options: Any) -> Result:
        """Whether a condition holds for every row."""
        return self._one("all", options)

    def min(self, **options: Any) -> Result:
        """The least value."""
        return self._one("min", options)

    def max(self, **options: Any) -> Result:
        """The greatest value."""
        return self._one("max", options)

    def median(self, **options: Any) -> Result:
        """The median."""
        return self._one("median", options)

    def nunique(self, *, dropna: bool = True, **options: Any) -> Result:
        """How many distinct values there are."""
        return self._one("nunique", options, dropna=bool(dropna))

    def quantile(self, q: Any = 0.5, interpolation: str = "linear", **options: Any) -> Result:
        """One quantile, or a list of them."""
        if interpolation not in _INTERPOLATIONS:
            raise RangeError(f"interpolation is {interpolation!r}. Give one of {_INTERPOLATIONS}.")
        each = [
            Statistic("quantile", share, {"q": share, "interpolation": interpolation})
            for share in _shares(q)
        ]
        return self._each(each, "quantiles" if np.ndim(q) else "one", options)

    def describe(self, percentiles: Any = None, include: Any = None, **options: Any) -> Result:
        """pandas' summary. It is of the numbers and dates, if there are any, or `include="all"`."""
        refuse_options(
            "describe", options | ({"include": include} if include else {}), include="all"
        )
        subject = self._subject()
        shares = sorted({*_shares([0.25, 0.5, 0.75] if percentiles is None else percentiles)})
        measured = [x for x in subject.columns if x.kind in ("number", "date") and not include]
        columns = measured or subject.columns
        cells = [(x.name, x, each) for x in columns for each in _summary(x, shares)]
        return self._run(cells, "column summary" if subject.single else "table summary")

    def agg(self, func: Any = None, **named: Any) -> Result:
        """Statistics by name: one, a list, a dict by column, or `label=(column, name)`."""
        subject = self._subject()
        if func is None and subject.single:
            each = [Statistic(_named(name).name, label) for label, name in named.items()]
            return self._each(each, "many", {})
        if func is None and subject.grouping.keys and all(np.size(x) == 2 for x in named.values()):
            cells = [(label, self._pick(x), _named(name)) for label, (x, name) in named.items()]
            return self._run(cells, "table one")
        if isinstance(func, Mapping) and not subject.single:
            refuse_options("agg", named)
            is_flat = all(isinstance(names, str) for names in func.values())
            cells = [
                (column, self._pick(column), _named(name))
                for column, names in func.items()
                for name in (names if isinstance(names, list | tuple) else [names])
            ]
            return self._run(cells, "table one" if is_flat else "table many")
        if isinstance(func, list | tuple):
            return self._each([*map(_named, func)], "many", named)
        if func == "size" and not subject.single:
            return self._size()
        return self._one(_named(func).name, named)

    aggregate = agg

    def _size(self) -> Result:
        subject = self._subject()
        series = [*subject.columns, *subject.grouping.keys][0]
        label = series.name if subject.single else None
        return self._run([(label, series, Statistic("size"))], "column one")

    def _pick(self, name: Any) -> Series:
        return pick({series.name: series for series in self._subject().columns}, name)


class TableReductions(Reductions):
    """Those of several columns, too."""

    def _pairwise(self, name: str, ddof: int, numeric_only: bool) -> Result:
        subject = self._subject()
        if subject.single:
            self._refuse(f"{name} of one column", "Select a list of columns.")
        columns = [x for x in subject.columns if x.is_numeric or not numeric_only]
        return pairwise(subject.rows, columns, name, ddof, grouping=subject.grouping)

    def cov(self, *, ddof: int = 1, numeric_only: bool = False, **options: Any) -> Result:
        """The covariance of each pair of columns, over the rows in which both have a value.

        `ddof` counts even if there are gaps, where pandas ignores it.
        """
        refuse_options("cov", options, min_periods=None)
        return self._pairwise("cov", degrees_of_freedom(ddof), numeric_only)

    def corr(
        self, method: str = "pearson", *, numeric_only: bool = False, **options: Any
    ) -> Result:
        """Pearson's correlation of each pair of columns, over the rows that have both values."""
        refuse_options("corr", options | {"method": method}, method="pearson", min_periods=1)
        return self._pairwise("corr", 1, numeric_only)


class MissingColumnError(ShapeError, KeyError):
    """It is a KeyError too, as in pandas."""

    __str__ = ShapeError.__str__


def pick(columns: Mapping[Any, Series], name: Any) -> Series:
    if not isinstance(name, str | numbers.Integral) or name not in columns:
        raise MissingColumnError(f"the table has no column {name!r}. Give one of {list(columns)}.")
    return columns[name]
