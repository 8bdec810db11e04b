"""The columns that a fetch returns, as rows of bytes. They come back bit for bit."""

from __future__ import annotations

import datetime
import importlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._util import frames
from ..errors import FormatError, RangeError, ShapeError, UnsupportedError

Bytes: TypeAlias = NDArray[np.uint8]

MAX_ROW_BYTES = 1 << 12
_TEXT = "text"
_DTYPES = re.compile(
    r"bool|u?int(8|16|32|64)|float(16|32|64)|(datetime|timedelta)64\[(D|[mun]?s)\]"
)
# UTF-8 never has this byte.
_FILLER = b"\xff"
_ONE_NAME = "the payload has two columns of one name. Rename one."


@dataclass(frozen=True)
class Column:
    """All of this is public. `dtype` is NumPy's name or "text", and `zone` is that of times."""

    name: str | int
    dtype: str
    width: int
    zone: str | None = None

    def __post_init__(self) -> None:
        is_known = self.dtype == _TEXT or (
            _DTYPES.fullmatch(self.dtype) and np.dtype(self.dtype).itemsize == self.width
        )
        is_named = isinstance(self.name, str | int) and isinstance(self.zone, str | None)
        if not (is_known and is_named and type(self.width) is int and self.width >= 0):
            raise ValueError


def width(columns: Sequence[Column]) -> int:
    """The bytes of a row: each column's, then a bit for each that says whether it is a gap."""
    return sum(column.width for column in columns) + -(-len(columns) // 8)


def pandas() -> Any:
    try:
        return importlib.import_module("pandas")
    except ImportError:
        raise UnsupportedError("this needs pandas. Run: pip install pandas") from None


def _from_columns(columns: Mapping[Any, Any]) -> Any:
    pd = pandas()
    indexes = [x.index for x in columns.values() if isinstance(x, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise ShapeError(
            "the payload's columns have different indexes. Put each in the order of the "
            "embeddings, and call its reset_index(drop=True)."
        )
    # Beside a None, pandas would round whole numbers to floats.
    gapped = [k for k, x in columns.items() if isinstance(x, list) and any(v is None for v in x)]
    return pd.DataFrame({**columns, **{k: np.fromiter(columns[k], object) for k in gapped}})


def _frame(payload: Any) -> Any:
    import narwhals.stable.v2 as nw

    given = frames.collected(payload)
    if isinstance(given, np.ndarray):
        given = given.astype(given.dtype.newbyteorder("="), copy=False)
    try:
        if isinstance(given, Mapping):
            given = _from_columns(given)
        elif isinstance(given, list | tuple):
            given = pandas().DataFrame(given, dtype=object)
        elif isinstance(given, range | np.ndarray | pandas().Index):
            given = pandas().DataFrame(given)
        frame = nw.from_native(given, allow_series=True)
    except ShapeError:
        raise
    except nw.exceptions.DuplicateError:
        raise ShapeError(_ONE_NAME) from None
    except (TypeError, ValueError):
        raise FormatError(
            "the payload is not a table. Give a data frame, an array, or a dict of columns of one "
            "length."
        ) from None
    return frame.to_frame() if isinstance(frame, nw.Series) else frame


def _texts(name: str | int, values: list[Any], rows: Any, limit: int) -> Bytes:
    if not all(isinstance(value, str) for value in values):
        raise UnsupportedError(
            f"column {name!r} is not all numbers, booleans, times or texts. Convert it to one of "
            "those."
        )
    encoded = [value.encode(errors="surrogatepass") for value in values]
    if long := [row for row, text in zip(rows, encoded, strict=True) if len(text) > limit]:
        raise RangeError(
            f"row {long[0]} of column {name!r} is longer than text_bytes={limit}. Raise that, or "
            "store a short key to the text."
        )
    data = b"".join(text.ljust(limit, _FILLER) for text in encoded)
    return np.frombuffer(data, np.uint8).reshape(len(values), limit)


def _typed(series: Any) -> Any:
    """Objects or categories with no gaps, in a dtype of their own if one holds them exactly."""
    import narwhals.stable.v2 as nw

    if series.dtype not in (nw.Object, nw.Categorical, nw.String, nw.Unknown):
        return series
    values = series.to_list()
    if all(isinstance(value, str) for value in values):
        return series
    if all(type(value) is datetime.date for value in values):
        return nw.from_native(pandas().Series(np.array(values, "datetime64[s]")), series_only=True)
    typed = pandas().Series(values)
    is_exact = not pandas().api.types.is_object_dtype(typed) and typed.to_list() == values
    return nw.from_native(typed, series_only=True) if is_exact else series


def _column(name: str | int, series: Any, rows: Any, text_bytes: int) -> tuple[Column, Bytes]:
    """`series` has no gaps. Its dtype decides the width, and never its values."""
    import narwhals.stable.v2 as nw

    kind, zone = series.dtype, getattr(series.dtype, "time_zone", None)
    if kind == nw.Date:
        dtype = "datetime64[D]"
    elif kind in (nw.Datetime, nw.Duration):
        dtype = f"{'datetime' if kind == nw.Datetime else 'timedelta'}64[{kind.time_unit}]"
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if zone else series
    else:
        dtype = "bool" if kind == nw.Boolean else str(kind).lower()
    if not _DTYPES.fullmatch(dtype):
        return Column(name, _TEXT, text_bytes), _texts(name, series.to_list(), rows, text_bytes)
    values = np.ascontiguousarray(series.to_numpy(), np.dtype(dtype).newbyteorder("<"))
    column = Column(name, dtype, values.itemsize, zone)
    return column, values.view(np.uint8).reshape(len(values), column.width)


def encode(payload: Any, rows: int, text_bytes: int) -> tuple[tuple[Column, ...], Bytes]:
    if payload is None:
        return (), np.zeros((rows, 0), np.uint8)
    frame = _frame(payload)
    if len(frame) != rows:
        raise ShapeError(
            f"the payload has {len(frame)} rows, for {rows} embeddings. Give one for each."
        )
    columns: list[Column] = []
    parts, gaps = [], np.zeros((rows, len(frame.columns)), bool)
    for place, series in enumerate(frame.iter_columns()):
        gaps[:, place] = series.is_null().to_numpy()
        name = int(label) if isinstance(label := series.name, int | np.integer) else str(label)
        if name in (column.name for column in columns):
            raise ShapeError(_ONE_NAME)
        present = np.flatnonzero(~gaps[:, place])
        column, data = _column(name, _typed(series.drop_nulls()), present, text_bytes)
        columns.append(column)
        if width(columns) > MAX_ROW_BYTES:
            raise RangeError(
                f"a row of the payload takes over {MAX_ROW_BYTES} bytes. Give fewer columns, or a "
                "smaller text_bytes."
            )
        parts.append(np.zeros((rows, column.width), np.uint8))
        parts[-1][present] = data
    return tuple(columns), np.hstack([*parts, np.packbits(gaps, axis=1)])


def _restored(column: Column, data: Bytes, gaps: NDArray[np.bool_]) -> Any:
    if column.dtype == _TEXT:
        texts = [row.tobytes().rstrip(_FILLER).decode(errors="surrogatepass") for row in data]
        series = pandas().Series(texts, dtype=str)
    else:
        values = np.ascontiguousarray(data).view(np.dtype(column.dtype).newbyteorder("<"))
        series = pandas().Series(values.ravel().astype(column.dtype))
        if column.zone:
            series = series.dt.tz_localize("UTC").dt.tz_convert(column.zone)
        # As floats, large whole numbers would change.
        series = series.convert_dtypes() if gaps.any() and values.dtype.kind in "biu" else series
    return series.mask(gaps)


def decode(columns: Sequence[Column], data: Bytes, index: NDArray[np.int64]) -> Any:
    *parts, flags = np.split(data, np.cumsum([c.width for c in columns], dtype=int), axis=1)
    gaps = np.unpackbits(flags, axis=1, count=len(columns)).astype(bool).T
    try:
        each = {c.name: _restored(c, parts[k], gaps[k]) for k, c in enumerate(columns)}
    except (ValueError, LookupError, AttributeError):
        raise FormatError("the reply does not decrypt to its columns. Discard it.") from None
    return pandas().DataFrame(each, range(len(index))).set_axis(index)


def joined(tables: Sequence[Any]) -> Any:
    """The decoded rows of all blocks, whose dtypes may differ."""
    # A block with no match must not change the dtypes.
    tables = [table for table in tables if len(table)] or tables[:1]
    whole = pandas().concat(tables)
    for name in whole.columns:
        if whole[name].dtype.kind == "f" and any(x[name].dtype.kind in "iu" for x in tables):
            exact = pandas().concat([table[name].astype(object) for table in tables])
            if exact.dropna().to_list() != whole[name].dropna().to_list():
                whole[name] = exact
    return whole
