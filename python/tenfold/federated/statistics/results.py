"""What the pooled sums say, under pandas' names."""

from __future__ import annotations

import importlib
import importlib.util
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._util.conversion import Floats, whole_number
from ...errors import RangeError, ShapeError, UnsupportedError
from . import regression
from .columns import Categories, Numbers
from .digits import Whole
from .moments import Moments

# Where values were rounded, their size or their deviation must be of this many steps to be given.
_LEAST_STEPS = 1 << 24


@dataclass(frozen=True)
class Design:
    """The columns of a regression. A category has one for each label but the first."""

    features: tuple[Numbers | Categories, ...]
    target: Numbers

    @property
    def terms(self) -> list[tuple[str, Numbers | Categories]]:
        """Each column's name, as `pandas.get_dummies` has it, and where it comes from."""
        terms: list[tuple[str, Numbers | Categories]] = []
        for column in (*self.features, self.target):
            if isinstance(column, Numbers):
                terms.append((column.name, column))
            else:
                terms += [(f"{column.name}_{label}", column) for label in column.labels[1:]]
        return terms


@dataclass(frozen=True)
class Sums:
    """All that a study opens."""

    rows: int
    moments: Moments
    # By column of numbers: how many parties had a value that was rounded.
    rounded: dict[str, int]
    tallies: dict[str, NDArray[np.int64]]
    # Of a column of ones and the regression's terms, over the rows that have them all.
    gram: Whole


def _series(values: Sequence[Any], index: Sequence[Any], name: str | None = None) -> Any:
    if importlib.util.find_spec("pandas") is None:
        return dict(zip(index, values, strict=True))
    return importlib.import_module("pandas").Series(values, list(index), name=name)


def _frame(rows: Sequence[Sequence[float]], names: Sequence[str]) -> Any:
    if importlib.util.find_spec("pandas") is None:
        return _series([_series(row, names) for row in rows], names)
    return importlib.import_module("pandas").DataFrame(rows, names, names)


class Statistics:
    """The statistics of all the parties' rows together, from `Study.decrypt`.

    Each method gives what pandas' method of that name gives for the pooled frame, as a Series or a
    DataFrame, or without pandas as a dict. `rows` counts the rows, and `parties` the updates.
    """

    def __init__(
        self,
        columns: Sequence[Numbers | Categories],
        design: Design | None,
        pairs: bool,
        sums: Sums,
        parties: int,
    ) -> None:
        self._columns = {column.name: column for column in columns}
        self._numbers = [column for column in columns if isinstance(column, Numbers)]
        self._design, self._pairs, self._sums, self._moments = design, pairs, sums, sums.moments
        self.rows, self.parties = sums.rows, parties

    def _each(self, statistic: Callable[[int], float]) -> Any:
        names = [column.name for column in self._numbers]
        return _series([statistic(i) for i in range(len(names))], names)

    def _each_pair(self, statistic: Callable[[int, int], float]) -> Any:
        if not self._pairs:
            raise UnsupportedError("this study has no covariances. Use Study(covariances=True).")
        places = range(len(self._numbers))
        rows = [[statistic(i, j) for j in places] for i in places]
        return _frame(rows, [column.name for column in self._numbers])

    def _require_resolved(self, column: Numbers, square: int, count: int) -> None:
        """`square` is that of the count times a size or a deviation, in the column's steps."""
        if self._sums.rounded[column.name] and square < (count * _LEAST_STEPS) ** 2:
            raise RangeError(
                f"the values of {column.name!r} are too small beside its range, {column.low:g} to "
                f"{column.high:g}, for this statistic. Repeat the study with a narrower range."
            )

    def _total(self, i: int) -> Fraction:
        column, count = self._numbers[i], self._moments.count[i, i]
        self._require_resolved(column, count * self._moments.squares[i, i], count)
        return int(self._moments.total[i, i]) * column.step

    def _spread(self, i: int, j: int) -> int:
        spread = self._moments.spread(i, j)
        self._require_resolved(self._numbers[i], spread, self._moments.count[i, j])
        return spread

    def _covariance(self, i: int, j: int, ddof: int) -> float:
        count = self._moments.count[i, j]
        if count <= whole_number(ddof, "ddof"):
            return math.nan
        if count == 1 or not self._spread(i, j) * self._spread(j, i):
            return 0.0
        scale = self._numbers[i].step * self._numbers[j].step
        return float(self._moments.joint_spread(i, j) * scale / (count * (count - int(ddof))))

    def _correlation(self, i: int, j: int) -> float:
        if self._moments.count[i, j] < 2 or not (both := self._spread(i, j) * self._spread(j, i)):
            return math.nan
        joint = self._moments.joint_spread(i, j)
        return math.copysign(math.sqrt(joint**2 / both), joint)

    def count(self) -> Any:
        """For each column, categories too, how many rows have a value."""
        counts = {name: int(tally.sum()) for name, tally in self._sums.tallies.items()}
        counts |= {column.name: self._moments.count[i, i] for i, column in enumerate(self._numbers)}
        return _series([counts[name] for name in self._columns], list(self._columns))

    def sum(self) -> Any:
        """For each column of numbers."""
        return self._each(lambda i: float(self._total(i)))

    def mean(self) -> Any:
        """NaN for a column that has only gaps."""
        count = self._moments.count
        return self._each(
            lambda i: float(self._total(i) / count[i, i]) if count[i, i] else math.nan
        )

    def var(self, ddof: int = 1) -> Any:
        """Never negative, and exactly zero for a constant column."""
        return self._each(lambda i: self._covariance(i, i, ddof))

    def std(self, ddof: int = 1) -> Any:
        """The root of `var`."""
        return self._each(lambda i: math.sqrt(self._covariance(i, i, ddof)))

    def cov(self) -> Any:
        """Each entry is over the rows that have both of its columns."""
        return self._each_pair(lambda i, j: self._covariance(i, j, 1))

    def corr(self) -> Any:
        """Pearson's. Each entry is over the rows that have both of its columns."""
        return self._each_pair(self._correlation)

    def _column(self, name: str) -> Numbers | Categories:
        if not isinstance(name, str) or name not in self._columns:
            raise ShapeError(f"the study has no column {name!r}. Give one of {[*self._columns]}.")
        return self._columns[name]

    def histogram(self, column: str) -> tuple[NDArray[np.int64], Floats]:
        """The counts and the edges, as `numpy.histogram` gives them."""
        found = self._column(column)
        if isinstance(found, Categories):
            raise UnsupportedError(f"{column!r} holds categories. Use value_counts.")
        if not found.edges:
            raise UnsupportedError(f"the study has no bins for {column!r}. Add it to bins=.")
        return self._sums.tallies[column].copy(), np.array(found.edges)

    def value_counts(self, column: str) -> Any:
        """For each category, the commonest first. Those that no row has are listed too."""
        found = self._column(column)
        if isinstance(found, Numbers):
            raise UnsupportedError(f"{column!r} holds numbers. Use histogram.")
        counts = self._sums.tallies[column]
        order = np.argsort(-counts, kind="stable")
        return _series(counts[order].tolist(), [found.labels[place] for place in order], "count")

    def regression(self, estimator: Any = None) -> Any:
        """A scikit-learn estimator of the study's target, fitted to the rows with no gap in that
        or a feature. Give a `LinearRegression`, the default, or a `Ridge`; a copy is fitted."""
        if self._design is None:
            raise UnsupportedError("this study has no regression. Use Study(target=...).")
        gram, terms = self._sums.gram, self._design.terms
        if not (count := gram[0, 0]):
            raise RangeError(
                "no row has the target and every feature. Repeat the study with fewer features."
            )
        for k, (_, column) in enumerate(terms, 1):
            if isinstance(column, Numbers):
                self._require_resolved(column, count * gram[k, k] - gram[0, k] ** 2, count)
        steps = [x.step if isinstance(x, Numbers) else Fraction(1) for _, x in terms]
        return regression.fit(estimator, [name for name, _ in terms[:-1]], steps, gram)

    def __repr__(self) -> str:
        return f"<Statistics of {self.rows:,} rows from {self.parties} parties>"
