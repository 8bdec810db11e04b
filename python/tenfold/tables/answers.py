"""From what a result holds to what pandas would give."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from . import reading
from .decryption import Decryption, Estimate, Unit, imprecise
from .keys import Keys
from .schema import Field
from .statistics import DISTINCT, MAX_GROUPS, MOMENTS, ORDERED, QUANTIFIERS

_OPTIONS = {"q", "interpolation", "dropna", "normalize", "sort", "ascending", "bins"}


def answer(description: dict[str, Any], parts: list[bytes], keys: Keys) -> Any:
    own = description["answer"]
    if own["kind"] in ("linear", "logistic"):
        from . import estimators

        return estimators.estimator(description, parts, keys)
    return _ANSWERS[own["kind"]](own, Decryption(description, parts, keys.own))


class _Measure:
    """One column's statistics, in each group."""

    def __init__(self, stored: dict[str, Any], held: Decryption, sizes: Sequence[int]) -> None:
        self._stored, self._held, self._sizes, self.unit = stored, held, sizes, Unit.parse(stored)

    def cell(self, group: int, name: str, options: dict[str, Any]) -> Any:
        if name == "size":
            return np.int64(self._sizes[group])
        if name in MOMENTS:
            return self._moment(self._stored["moments"][group], name, options.get("ddof", 1))
        if name in QUANTIFIERS:
            return np.bool_(self._held.is_some(self._stored[name][group]) == QUANTIFIERS[name])
        if name not in (*ORDERED, *DISTINCT) or not options.keys() <= _OPTIONS:
            raise ValueError("no such statistic")
        if name in self._stored and self.unit.field:
            keys = np.flatnonzero([self._held.is_some(x) for x in self._stored[name][group]])
            return getattr(reading.of_keys(self.unit.field, keys), name)()
        values, error = self.values(group, gaps=not options.get("dropna", True))
        if name == "histogram":
            counts, edges = np.histogram(values, options["bins"])
            # Edges that follow from the least and the greatest value have those on them.
            sure = edges if np.ndim(options["bins"]) else edges[1:-1]
            self._check_clear_of(values, error, sure)
            return counts, edges
        if name in DISTINCT and error:
            raise imprecise(f"{name} of {self.unit.title}")
        if name in ("top", "freq"):
            return values.astype("category").describe()[name]
        result = getattr(values.rename(self._stored["name"]), name)(**options)
        if error and not pd.isna(result) and not isinstance(result, pd.Timestamp):
            self._checked(Estimate(Fraction(float(result)), error), name)
        return result

    def _check_clear_of(self, values: Any, error: float, edges: Any) -> None:
        own = np.sort(values.to_numpy(float))
        if (
            error
            and (own.searchsorted(edges - 3 * error) < own.searchsorted(edges + 3 * error)).any()
        ):
            raise imprecise(f"the distance of a value of {self.unit.title} from a bin's edge")

    def _checked(self, estimate: Estimate, name: str, power: int = 1) -> np.float64:
        what = f"the {name} of {self.unit.title}"
        return np.float64(estimate.checked(self.unit.scale**power, what))

    def _moment(self, numbers: list[int], name: str, ddof: int) -> Any:
        unit, count = self.unit, self._held.count(numbers[0])
        dates = unit.field if unit.field and unit.field.kind == "date" else None
        if name == "count":
            return np.int64(count)
        first = self._held.deviations(numbers[1], unit)
        total = first + Estimate(unit.origin * count)
        if name == "sum":
            rounded = self._checked(total, name)
            is_small = unit.is_whole and not total.error and abs(total.value) < 2**63
            return np.int64(round(total.value)) if is_small else rounded
        if count <= (0 if name == "mean" else max(ddof, 0)):
            return pd.NaT if dates else np.float64("nan")
        if name == "mean" and dates:
            return reading.typed(dates, np.array([round(total.value / count)]))[0]
        if name == "mean":
            return self._checked(total / count, name)
        squares = self._held.deviations(numbers[2], unit, unit) - first * first / count
        variance = squares / (count - ddof) if count > 1 else Estimate(Fraction(0))
        if name == "var":
            return self._checked(variance, name, 2)
        root = self._checked((variance / (count if name == "sem" else 1)).root(), name)
        return reading.duration(dates, root) if dates else root

    @cached_property
    def _shuffled(self) -> tuple[Any, float]:
        marked, error = self._held.listing(self._stored["shuffle"], shuffled=True)
        if error > 0.25:
            raise imprecise(f"a value of {self.unit.title}")
        return np.sort(marked[marked > 0.5]), error

    def values(self, group: int, gaps: bool = False) -> tuple[Any, float]:
        """The group's values, in their order, and their error."""
        if "counts" in self._stored and self.unit.field:
            counts = [self._held.count(number) for number in self._stored["counts"][group]]
            if sum(counts) > self._held.rows:
                raise ValueError("there are more values than rows")
            own = self.unit.field
            terms, error = (
                (np.repeat(range(own.count), counts) + (own.low - own.middle)) / own.reach,
                0.0,
            )
        else:
            marked, error = self._shuffled
            start, stop = marked.searchsorted([4 * group, 4 * group + 4])
            terms = marked[start:stop] - (4 * group + 2)
        present = np.arange(self._sizes[group]) < len(terms) if gaps else None
        return self.unit.values(terms, error, present)


def _group_index(keys: list[dict[str, Any]], groups: Sequence[int]) -> Any:
    places = np.unravel_index(np.array(groups, np.int64), [key["size"] for key in keys])
    levels = []
    for key, place in zip(keys, places, strict=True):
        present = place < (field := Field.parse(key["field"])).count
        levels.append(pd.Index(reading.of_keys(field, place[present], present), name=key["name"]))
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def _observed(own: dict[str, Any], sizes: list[int]) -> list[int]:
    """The groups that the answer has rows for."""
    if len(sizes) > MAX_GROUPS:
        raise ValueError("there are too many groups")
    return [group for group, size in enumerate(sizes) if size or not own["observed"]]


def _with_level(index: Any, labels: list[Any]) -> Any:
    """With a row for each label, in each group."""
    levels = [index.get_level_values(x).repeat(len(labels)) for x in range(index.nlevels)]
    return pd.MultiIndex.from_arrays([*levels, labels * len(index)])


def _series(cells: Sequence[Any], index: Any, name: Any = None) -> Any:
    """A Series of times and gaps is one of times, but numbers beside them stay what they are."""
    return pd.Series(cells, index, None if len(cells) else float, name)


def _aggregate(own: dict[str, Any], held: Decryption) -> Any:
    sizes = [held.count(number) for number in own["sizes"]]
    measures = [_Measure(stored, held, sizes) for stored in own["measures"]]
    holder, form = own["layout"].split()
    if own["keys"]:
        return _grouped(own, measures, sizes, holder, form)
    columns: dict[Any, dict[Any, Any]] = {}
    for column, label, measure, name, options in own["cells"]:
        columns.setdefault(column, {})[label] = cell = measures[measure].cell(0, name, options)
    if form == "whole":
        return cell
    if form == "one":
        cells = [cell for each in columns.values() for cell in each.values()]
        return cell if holder == "column" else _series(cells, list(columns), _share(label))
    each = [_series(list(cells.values()), list(cells), name) for name, cells in columns.items()]
    if holder == "column":
        return each[0]
    # pandas begins a summary with the rows of the shortest column.
    ordered = sorted(each, key=len) if form == "summary" else each
    labels = list(dict.fromkeys(label for column in ordered for label in column.index))
    return pd.concat([column.reindex(labels) for column in each], axis=1)


def _share(label: Any) -> Any:
    """pandas names a Series of quantiles by their share, and one of other statistics not at all."""
    return label if isinstance(label, float) else None


def _grouped(
    own: dict[str, Any], measures: list[_Measure], sizes: list[int], holder: str, form: str
) -> Any:
    groups = _observed(own, sizes)
    index, cells = _group_index(own["keys"], groups), own["cells"]
    if form == "whole":
        column, _, _, _, options = cells[0]
        # The first group's values give the type, if no group has any rows.
        each = [measures[0].values(group) for group in groups or [0]]
        if any(error for _, error in each):
            raise imprecise(f"value_counts of {measures[0].unit.title}")
        values = pd.concat([values for values, _ in each]).rename(column)
        values.index = index.repeat([len(values) for values, _ in each][: len(groups)])
        levels = list(range(index.nlevels))
        by = [values.index.get_level_values(level) for level in levels]
        grouped = values.reset_index(drop=True).groupby(by, observed=own["observed"], dropna=False)
        return grouped.value_counts(**options)
    columns = [
        _series([measures[measure].cell(group, name, options) for group in groups], index, column)
        for column, _, measure, name, options in cells
    ]
    if form == "counts":
        options, counts = cells[0][4], columns[0].rename("count")
        counts = (counts / counts.sum()).rename("proportion") if options["normalize"] else counts
        return (
            counts.sort_values(ascending=options["ascending"], kind="stable")
            if options["sort"]
            else counts
        )
    if (holder, form) == ("column", "one"):
        return columns[0]
    if form == "summary":
        columns = [x.astype(float) if x.dtype.kind in "iu" else x for x in columns]
    frame = pd.concat(columns, axis=1)
    if form == "one":
        return frame
    if form == "quantiles":
        shares = list(dict.fromkeys(cell[1] for cell in cells))
        names = list(dict.fromkeys(cell[0] for cell in cells))
        stacked = _with_level(index, shares)
        parts = [frame.iloc[:, x * len(shares) :].iloc[:, : len(shares)] for x in range(len(names))]
        each = [
            _series(list(p.to_numpy().ravel()), stacked, n)
            for p, n in zip(parts, names, strict=True)
        ]
        return each[0] if holder == "column" else pd.concat(each, axis=1)
    labels = [cell[1] if holder == "column" else tuple(cell[:2]) for cell in cells]
    return frame.set_axis(pd.Index(labels), axis=1)


def _pairwise(own: dict[str, Any], held: Decryption) -> Any:
    names = own["names"]
    if not own["keys"]:
        matrix = _matrix(own, held, 0)
        return matrix[0, 1] if own["single"] else pd.DataFrame(matrix, names, names)
    groups = _observed(own, [held.count(number) for number in own["sizes"]])
    matrices = np.reshape(
        [_matrix(own, held, x) for x in groups], (len(groups) * len(names), len(names))
    )
    return pd.DataFrame(matrices, _with_level(_group_index(own["keys"], groups), names), names)


def _matrix(own: dict[str, Any], held: Decryption, group: int) -> Any:
    units, kind = [Unit.parse(unit) for unit in own["units"]], own["kind"]
    if not own["single"] and len(own["pairs"]) != math.comb(len(units) + 1, 2):
        raise ValueError("the pairs do not fit the columns")
    matrix = np.full((len(units), len(units)), np.nan)
    for i, j, by_group in own["pairs"]:
        numbers = by_group[group]
        x, y, count = units[i], units[j], held.count(numbers[0])
        what = f"the {kind} of {x.title} and {y.title}"
        if count <= max(own["ddof"], 0):
            continue
        a, b = held.deviations(numbers[1], x), held.deviations(numbers[2], y)
        cross = held.deviations(numbers[3], x, y) - a * b / count
        if kind == "cov":
            matrix[i, j] = (cross / (count - own["ddof"])).checked(x.scale * y.scale, what)
        else:
            squares = [
                held.deviations(number, unit, unit) - first * first / count
                for number, unit, first in zip(numbers[4:], (x, y), (a, b), strict=True)
            ]
            matrix[i, j] = _correlation(cross, squares, what)
        matrix[j, i] = matrix[i, j]
    return matrix


def _correlation(cross: Estimate, squares: list[Estimate], what: str) -> float:
    if any(square.value == square.error == 0 for square in squares):
        return math.nan
    if any(square.value <= square.error for square in squares):
        raise imprecise(what)
    both = squares[0].value * squares[1].value
    value = math.copysign(math.sqrt(cross.value**2 / both), cross.value)
    error = math.sqrt(Fraction(cross.error) ** 2 / both)
    error += abs(value) * sum(square.error / square.value for square in squares) / 2
    return min(max(Estimate(Fraction(value), error).checked(1, what), -1.0), 1.0)


def _histogram(own: dict[str, Any], held: Decryption) -> Any:
    return np.array([held.count(number) for number in own["counts"]]), np.array(own["edges"])


def _binned_counts(own: dict[str, Any], held: Decryption) -> Any:
    """pandas counts a stand-in for each row: the edge that its bin includes."""
    counts, edges = _histogram(own, held)
    if counts.sum() > held.rows:
        raise ValueError("there are more values than rows")
    rows = pd.Series(edges[1:].repeat(counts), name=own["name"])
    return rows.value_counts(bins=own["edges"], **own["options"])


def _rows(own: dict[str, Any], held: Decryption) -> Any:
    selected, columns = held.listing(own["mask"])[0] > 0.5, []
    index = pd.RangeIndex(held.rows) if selected.all() else pd.Index(np.flatnonzero(selected))
    for name, stored, number in own["columns"]:
        (marked, error), unit = held.listing(number), Unit.parse(stored)
        present = marked[selected] > 0.5
        values, error = unit.values(marked[selected][present] - 2, error, present)
        if error and values.dtype.kind != "M":
            # A value is judged by the typical one, but each zero must be sure.
            sizes = values.dropna().abs()
            for size in sizes[sizes > 0].median(), sizes[sizes == 0].min():
                if not pd.isna(size):
                    estimate = Estimate(Fraction(float(size)), error)
                    estimate.checked(unit.scale, f"a value of {unit.title}")
        columns.append(values.set_axis(index).rename(name))
    if own["single"]:
        return columns[0]
    return pd.concat(columns, axis=1) if columns else pd.DataFrame(index=index)


_ANSWERS = {
    "aggregate": _aggregate,
    "cov": _pairwise,
    "corr": _pairwise,
    "histogram": _histogram,
    "value_counts": _binned_counts,
    "rows": _rows,
}
