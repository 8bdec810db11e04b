"""From a data frame to its schema, to the vectors that are encrypted, and back to pandas' types."""

from __future__ import annotations

import datetime
import math
import numbers
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._util import frames
from .._util.conversion import Floats
from ..errors import FormatError, RangeError, ShapeError, UnsupportedError
from . import digits
from .schema import MAX_CATEGORIES, MAX_DECIMALS, MAX_KEYS, Field, Name, Schema

# The steps of a grid that values do not lie on, by whether it is precise. More take more flags.
_COARSE_STEPS = {False: 1 << 19, True: MAX_KEYS // 2}
# A double tells so many steps apart with bits to spare, and holds powers of ten up to this one.
_MOST_STEPS, _EXACT_DECIMALS = 1 << 50, 22
# The finest grid must give the largest value of a column its digits.
_SMALLEST, _LARGEST = 1e-90, 1e100
_WHOLE_IN_A_FLOAT = 1 << 53
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_DATE_STEPS = [10**9 * seconds for seconds in (86400, 3600, 60, 1)] + [10**6, 10**3, 1]
# Text with more distinct values than this, and than half its rows, is taken to identify rows.
_FEW_LABELS = 32
# Text of numbers or dates, which is what a stray "?" or a decimal comma makes of a file's column.
_FIGURES = re.compile(r"[\W\d]*\d[\W\dTZ]*")
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


def as_pandas(table: Any) -> pd.DataFrame:
    table = frames.collected(table)
    if isinstance(table, Mapping) or (isinstance(table, np.ndarray) and table.dtype.names):
        try:
            table = pd.DataFrame(table)
        except ValueError as error:
            raise ShapeError(f"these columns make no table: {error}. Give a data frame.") from None
    elif not isinstance(table, pd.DataFrame):
        if not nw.dependencies.is_into_dataframe(table):
            raise FormatError(
                f"{type(table).__name__} is not a table. Give a data frame of pandas, Polars or "
                "Arrow, or a dict of columns."
            )
        other = nw.from_native(table, eager_only=True)
        table = other.to_pandas()
        for name, dtype in other.schema.items():
            # Beside gaps they became floats, which round long integers.
            if dtype.is_integer() and table[name].abs().max() >= _WHOLE_IN_A_FLOAT:
                table[name] = pd.Series(other[name].to_list(), dtype=object)
    if odd := [name for name in table.columns if not isinstance(name, Name)]:
        raise ShapeError(f"the columns {odd} are not named by text or whole numbers. Rename them.")
    if table.columns.has_duplicates:
        twice = list(table.columns[table.columns.duplicated()])
        raise ShapeError(f"the columns {twice} appear more than once. Keep one of each.")
    return table


def _kind(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    found = pd.api.types.infer_dtype(column.dropna().to_numpy(), skipna=True)
    if column.dtype.kind == "M" or found in ("date", "datetime", "datetime64"):
        return "date"
    if column.dtype.kind == "b" or found == "boolean":
        return "boolean"
    if column.dtype.kind in "iuf" or found in _NUMBERS:
        return "number"
    if found in ("string", "empty"):
        return "category"
    raise UnsupportedError(
        f"the column {column.name!r} holds values of the kind {found!r}. Drop it, or convert it to "
        "numbers, booleans, dates or text."
    )


def _dates(column: pd.Series) -> pd.DatetimeIndex:
    try:
        return pd.DatetimeIndex(column.dropna())
    except (TypeError, ValueError):
        raise UnsupportedError(
            f"the column {column.name!r} mixes time zones. Convert it with "
            "pd.to_datetime(column, utc=True)."
        ) from None


def _numbers(column: pd.Series) -> NDArray[Any]:
    """Those that are not gaps: as floats, or as Python's integers, which cannot overflow."""
    values = column.dropna().infer_objects().to_numpy()
    if values.dtype == object and pd.api.types.infer_dtype(values) == "integer":
        raise RangeError(
            f"the column {column.name!r} holds integers beyond 64 bits. Convert it to floats."
        )
    if values.dtype.kind in "iub":
        return np.asarray(values.astype(np.uint8) if values.dtype == bool else values).astype("O")
    floats: NDArray[Any] = values if values.dtype == np.float32 else values.astype(np.float64)
    if not (np.abs(floats.astype(np.float64)) <= _LARGEST).all():
        raise RangeError(
            f"the column {column.name!r} holds infinity, NaN that is not marked as a gap, or a "
            f"number beyond {_LARGEST:g}. Replace it with a gap."
        )
    return floats


def _unit(field: Field) -> tuple[Any, Any]:
    """The unit and the time zone of a date."""
    dtype = pd.api.types.pandas_dtype(field.dtype)
    return (dtype.unit, dtype.tz) if hasattr(dtype, "tz") else (np.datetime_data(dtype)[0], None)


def _check_zone(field: Field, zone: object) -> None:
    if (zone is None) != (_unit(field)[1] is None):
        raise UnsupportedError(
            f"the column {field.name!r} has the type {field.dtype}, and dates with and without a "
            "time zone cannot be compared. Use tz_localize."
        )


def instant(field: Field, given: Any) -> Fraction:
    """A constant, in the unit of a column of dates."""
    try:
        if not isinstance(given, str | datetime.date | np.datetime64):
            raise ValueError
        if (stamp := pd.Timestamp(given)) is pd.NaT:
            raise ValueError
    except ValueError:
        raise UnsupportedError(
            f"the column {field.name!r} holds dates, and {given!r} is none. Give a date, or text "
            'such as "2024-01-31".'
        ) from None
    unit, zone = _unit(field)
    if isinstance(given, str) and stamp.tz is None:
        stamp = stamp.tz_localize(zone)
    _check_zone(field, stamp.tz)
    return Fraction(int(stamp.asm8.view("i8")) * _NANOSECONDS[stamp.unit], _NANOSECONDS[unit])


def _ticks(field: Field, column: pd.Series) -> NDArray[Any]:
    dates = _dates(column)
    _check_zone(field, dates.tz)
    nanoseconds = dates.asi8.astype(object) * _NANOSECONDS[dates.unit]
    if (nanoseconds % (unit := _NANOSECONDS[_unit(field)[0]])).any():
        raise _beyond(field, f"a time that is finer than {field.dtype}")
    return np.asarray(nanoseconds // unit)


def _nearest(field: Field, values: NDArray[Any]) -> NDArray[Any]:
    """The steps to the nearest point of the grid. As in `DataFrame.round`, ties go to even."""
    if values.dtype == object and field.step.denominator == 1:
        step = int(field.step)
        steps, twice = values // step, 2 * (values % step)
        return np.asarray(steps + ((twice > step) | (twice == step) & (steps % 2 == 1)))
    floats, power = values.astype(np.float64), 10.0 ** abs(field.decimals)
    return np.asarray(np.rint(floats * power if field.decimals > 0 else floats / power))


def _spanning(field: Field, least: Fraction, most: Fraction) -> Field:
    """With a range that is rounded outwards, to the largest power of ten within its width."""
    low, high = math.floor(least / field.step), math.ceil(most / field.step)
    unit = 10 ** (len(str(high - low or abs(high))) - 1)
    low, high = low // unit * unit, -(-high // unit) * unit
    return replace(field, low=low, high=high if high > low else low + unit)


def _fitted(grids: Sequence[Field], values: NDArray[Any], ends: Any, precise: bool) -> Field:
    """On the first of `grids`, from coarse to fine, that the values lie on and that is not too
    long. If there is none, on the finest that is short."""
    least, most = ends or (_extremes(values) if len(values) else (Fraction(0), Fraction(1)))
    usable = [
        _spanning(grid, least, most)
        for grid in grids
        if grid.is_whole or max(-least, most) / grid.step < _MOST_STEPS
    ]
    for grid in usable:
        is_tried = grid.count <= MAX_KEYS and 0 <= grid.decimals <= _EXACT_DECIMALS
        if is_tried and (grid.point(_nearest(grid, values)) == values).all():
            return grid
    short = [grid for grid in usable if grid.count <= _COARSE_STEPS[precise]]
    return replace(short[-1], on_grid=False)


def _extremes(values: NDArray[Any]) -> tuple[Fraction, Fraction]:
    return Fraction(str(values.min())), Fraction(str(values.max()))


def _stated(field: Field, given: Any) -> tuple[Fraction, Fraction] | None:
    if given is None:
        return None
    try:
        low, high = (instant(field, x) if field.kind == "date" else Fraction(str(x)) for x in given)
        if low <= high and max(-low, high) <= _LARGEST:
            return low, high
    except (TypeError, ValueError):
        pass
    raise RangeError(f"the range of {field.name!r} is {given!r}. Give (low, high).")


def _number_field(
    field: Field, column: pd.Series, decimals: Any, stated: Any, precise: bool
) -> Field:
    values, ends = _numbers(column), _stated(field, stated)
    dtype = "int64" if values.dtype == object else values.dtype.name
    if values.dtype == object and len(values) and values.max() >= 2**63:
        dtype = "uint64"
    largest = max(map(abs, ends or _extremes(np.append(values, values.dtype.type(0)))))
    if 0 < largest < _SMALLEST:
        raise RangeError(
            f"all numbers in the column {field.name!r} are below {_SMALLEST:g}. Use smaller units, "
            "or their logarithms."
        )
    if field.nullable or (field.gaps and values.dtype == object and largest >= _WHOLE_IN_A_FLOAT):
        dtype = dtype.replace("uint", "UInt").replace("int", "Int").replace("float", "Float")
    elif field.gaps and values.dtype == object:
        dtype, values = "float64", values.astype(np.float64)
    field = replace(field, dtype=dtype)
    if decimals is None:
        finest = 0 if field.is_whole else MAX_DECIMALS
        grids = [replace(field, decimals=d) for d in range(-MAX_DECIMALS, finest + 1)]
        return _fitted(grids, values, ends, precise)
    if not isinstance(decimals, numbers.Integral) or abs(int(decimals)) > _EXACT_DECIMALS:
        raise RangeError(
            f"decimals for {field.name!r} is {decimals!r}. Give a whole number from "
            f"-{_EXACT_DECIMALS} to {_EXACT_DECIMALS}."
        )
    places = min(int(decimals), 0) if field.is_whole else int(decimals)
    least, most = ends or _extremes(values if len(values) else np.arange(2))
    field = _spanning(replace(field, decimals=places, rounds=True), least, most)
    if field.count > MAX_KEYS or (not field.is_whole and max(-field.low, field.high) > _MOST_STEPS):
        raise RangeError(
            f"with {decimals} decimals, the column {field.name!r} has more than {MAX_KEYS:,} "
            "possible values, or more digits than a float holds. Give it fewer decimals."
        )
    return field


def _date_field(field: Field, column: pd.Series, stated: Any, precise: bool) -> Field:
    dates = _dates(column)
    field = replace(field, dtype=str(dates.dtype))
    try:
        unit = _NANOSECONDS[_unit(field)[0]]
    except TypeError:
        field, unit = (
            replace(field, dtype=f"datetime64[{dates.unit}, UTC]"),
            _NANOSECONDS[dates.unit],
        )
    grids = [replace(field, ticks=step // unit) for step in _DATE_STEPS if step >= unit]
    # Years are for ranges of more days than a short grid has.
    grids.insert(0, replace(grids[0], ticks=grids[0].ticks * 365, decimals=-1))
    return _fitted(grids, _ticks(field, column), _stated(field, stated), precise)


def _category_field(field: Field, column: pd.Series, stated: Any) -> Field:
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels, dtype, ordered = column.cat.categories.tolist(), "category", column.cat.ordered
    else:
        labels, ordered = sorted(map(str, column.dropna().unique())), True
        dtype = "string" if field.nullable else "object" if column.dtype == object else "str"
        if stated is None and sum(bool(_FIGURES.fullmatch(x)) for x in labels) > _FEW_LABELS:
            raise UnsupportedError(
                f"the column {field.name!r} holds numbers or dates as text, and a schema would "
                "publish them as categories. Convert it with pd.to_numeric or pd.to_datetime, or "
                'with astype("category") if the server may know them.'
            )
        if stated is None and len(labels) > max(_FEW_LABELS, len(column) / 2):
            raise UnsupportedError(
                f"most rows of the column {field.name!r} have a text of their own, and a schema's "
                'categories are public. Drop the column, or convert it with astype("category") if '
                "the server may know them."
            )
    if stated is not None:
        if isinstance(stated, str) or not np.iterable(stated):
            raise RangeError(f"the range of {field.name!r} is {stated!r}. Give its categories.")
        labels = list(dict.fromkeys(stated)) if dtype == "category" else sorted({*map(str, stated)})
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    if len(sides := {getattr(label, "closed", "") for label in labels}) == 1:
        field = replace(field, closed=sides.pop())
    labels = [*map(field.label, labels)]
    if len(labels) > MAX_CATEGORIES or not all(map(field.is_label, labels)):
        raise UnsupportedError(
            f"the column {field.name!r} has over {MAX_CATEGORIES} categories, or some that are "
            "not text, numbers or intervals of numbers. Merge them, or convert them with "
            "cat.rename_categories(str)."
        )
    high = max(len(labels) - 1, 0)
    return replace(field, dtype=dtype, categories=tuple(labels), ordered=bool(ordered), high=high)


def infer(
    frame: pd.DataFrame,
    decimals: Mapping[Name, int],
    ranges: Mapping[Name, Any],
    gaps: list[Name],
    precise: bool,
) -> Schema:
    if not frame.size:
        raise ShapeError("the table has no rows or no columns, so it has no schema. Give some.")
    if unknown := [name for name in (*decimals, *ranges, *gaps) if name not in frame.columns]:
        raise ShapeError(f"the table lacks the columns {unknown}. Check decimals, ranges and gaps.")
    fields = []
    for name, column in frame.items():
        kind: Any = _kind(column)
        nullable = getattr(column.dtype, "na_value", None) is pd.NA
        field = Field(name, kind, "", bool(column.isna().any()) or name in gaps, nullable)
        if name in decimals and kind != "number":
            raise UnsupportedError(f"the column {name!r} holds no numbers. Give it no decimals.")
        if kind == "number":
            field = _number_field(field, column, decimals.get(name), ranges.get(name), precise)
        elif kind == "date":
            field = _date_field(field, column, ranges.get(name), precise)
        elif kind == "category":
            field = _category_field(field, column, ranges.get(name))
        else:
            field = replace(field, dtype="boolean" if nullable or field.gaps else "bool")
        fields.append(field)
    return Schema(tuple(fields))


def _beyond(field: Field, what: str, option: str = "") -> RangeError:
    return RangeError(
        f"the column {field.name!r} holds {what}, which is beyond the schema. Change those rows, "
        f"or make a TableContext from a table that covers them{option and f', or with {option}'}."
    )


class Encoded(NamedTuple):
    """A column's rows, which are all zero for a gap."""

    present: NDArray[np.bool_]
    keys: NDArray[np.int64]
    values: Floats

    def vectors(self, field: Field, rows: slice) -> Iterator[NDArray[Any]]:
        """In the order of `Vectors.stored`."""
        yield from [self.present[rows]] * field.gaps + [self.values[rows]] * field.has_values
        yield from digits.flags(self.keys[rows], field.count)


def _on_grid(field: Field, column: pd.Series) -> tuple[NDArray[Any], NDArray[Any]]:
    """The keys and the scaled values of numbers, dates or booleans."""
    values = _ticks(field, column) if field.kind == "date" else _numbers(column)
    finer = _beyond(field, "a value with more decimals or a finer time", "decimals=")
    if field.is_whole and values.dtype != object:
        if (values % 1).any() and not field.rounds:
            raise finer
        values = np.array([round(value) for value in values.tolist()], object)
    elif not field.is_whole:
        with np.errstate(over="ignore"):
            values = values.astype(np.float32 if field.is_single else np.float64)
    steps = _nearest(field, values)
    if field.rounds:
        values = field.point(steps)
    if ((values < field.point(field.low)) | (values > field.point(field.high))).any():
        low, high = typed(field, field.point(np.array([field.low, field.high], values.dtype)))
        raise _beyond(field, f"a value outside the range from {low} to {high}", "ranges=")
    steps = np.clip(steps, field.low, field.high)
    keys, points = (steps - field.low).astype(np.int64), field.point(steps)
    if not field.on_grid:
        keys = 2 * keys + (values > points) - (values < points)
    elif (values != points).any():
        raise finer
    if field.on_grid and not field.is_single:
        return keys, (keys + (field.low - field.middle)) / field.reach
    middle = field.middle * field.step
    offsets = values - int(middle) if field.is_whole else values.astype(np.float64) - float(middle)
    # The middle may be no float, which matters beside a small spread.
    rest = 0 if field.is_whole else float(Fraction(float(middle)) - middle)
    return keys, (offsets.astype(np.float64) + rest) / float(field.reach * field.step)


def _labels(field: Field) -> list[Any]:
    """Its categories, as pandas holds them."""
    labels: list[Any] = list(field.categories)
    return [pd.Interval(*ends, field.closed) for ends in labels] if field.closed else labels


def encode(field: Field, column: pd.Series) -> Encoded:
    present = column.notna().to_numpy()
    result = Encoded(present, np.zeros(len(column), np.int64), np.zeros(len(column)))
    if not field.gaps and not present.all():
        raise _beyond(field, "a gap", "gaps=")
    if not present.any():
        return result
    if field.kind == "category":
        places = {label: place for place, label in enumerate(_labels(field))}
        keys = column.dropna().astype(object).map(places)
        if keys.isna().any():
            raise _beyond(field, "a new category", "ranges=")
        result.keys[present] = keys
    elif _kind(column) != field.kind:
        raise _beyond(field, f"values that are no {field.kind}s")
    else:
        result.keys[present], result.values[present] = _on_grid(field, column)
    return result


def typed(field: Field, values: NDArray[Any], present: NDArray[np.bool_] | None = None) -> Any:
    """A Series in the column's type, of numbers, ticks or categories' keys. Those are for the rows
    that are `present`, and any others are gaps."""
    if field.kind == "category":
        codes = pd.Categorical.from_codes(values.astype(np.int64), _labels(field), field.ordered)
        column = pd.Series(codes if field.dtype == "category" else codes.astype(field.dtype))
    elif field.kind == "date":
        unit, zone = _unit(field)
        column = pd.Series(values.astype(np.int64).view(f"M8[{unit}]"))
        column = column if zone is None else column.dt.tz_localize("UTC").dt.tz_convert(zone)
    else:
        plain = values.astype(bool if field.kind == "boolean" else field.dtype.lower())
        column = pd.Series(plain).astype(field.dtype)
    if present is None or present.all():
        return column
    return column.set_axis(np.flatnonzero(present)).reindex(range(len(present)))


def of_keys(field: Field, keys: NDArray[Any], present: NDArray[np.bool_] | None = None) -> Any:
    """`typed`, for the keys of a column that is on its grid."""
    if field.kind in ("category", "boolean"):
        return typed(field, keys, present)
    steps = keys.astype(object if field.is_whole else np.int64) + field.low
    return typed(field, field.point(steps), present)


def is_gap(constant: object) -> bool:
    if isinstance(constant, Decimal):
        return constant.is_nan()
    return pd.api.types.is_scalar(constant) and bool(pd.isna(constant))


def duration(field: Field, ticks: float) -> Any:
    return pd.Timedelta(np.timedelta64(round(ticks), _unit(field)[0]))


def shown(schema: Schema) -> Any:
    rows = []
    for field in schema.fields:
        row: dict[str, Any] = {"kind": field.kind, "gaps": field.gaps}
        if field.kind == "category":
            row["categories"] = _labels(field)
        elif field.kind != "boolean":
            row["low"], row["high"] = typed(field, field.point(np.array([field.low, field.high])))
            step = np.asarray(field.point(1)).item()
            step = duration(field, step) if field.kind == "date" else step
            row |= {"step": step, "exact": field.on_grid}
        rows.append(row)
    columns = ["kind", "gaps", "low", "high", "step", "exact", "categories"]
    return pd.DataFrame(rows, [field.name for field in schema.fields], columns, object)
