"""A Parquet file, which pyarrow reads, as a batch. Only the columns that are needed are read."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from tenfold._util import memory
from tenfold.cli import extras
from tenfold.cli.readers import cells, csv_columns
from tenfold.cli.readers.batch import Batch
from tenfold.cli.readers.csv_layout import Sheet, folded
from tenfold.cli.readers.csv_text import Record
from tenfold.cli.readers.settings import Reading
from tenfold.cli.readers.target import Target
from tenfold.cli.rows import Rows, check_count
from tenfold.errors import Error, FormatError

# The memory that a cell takes in Arrow and in the batch, and as a Python object.
_NUMBER_BYTES, _TEXT_BYTES = 32, 160


def read(file: BinaryIO, target: Target, reading: Reading) -> Batch:
    arrow, parquet = extras.imported("pyarrow"), extras.imported("pyarrow.parquet")
    with _as_damage(arrow):
        stored = parquet.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
        schema, count = stored.schema_arrow, check_count(stored.metadata.num_rows)
        names, index = schema.names, _index(schema)
    # pandas makes up a name for an index that has none.
    header = ["" if x in index and x.startswith("__index_level_") else x.strip() for x in names]
    read_names = set(map(folded, target.names or ()))
    labels = [x for x in index if x in header and folded(x) not in read_names]
    set_aside = [x for x in labels if x not in (reading.ignore or ())]
    reading = replace(
        reading, ids=reading.ids or set_aside, ignore=[*(reading.ignore or ()), *labels]
    )
    choice = csv_columns.choose(Sheet(None, Record(0, header), []), target, reading)
    cells.check_size(count, choice)
    inputs = {i: place for i, place in enumerate(choice.inputs) if place is not None}
    texts = len(choice.ids) + sum(
        not arrow.types.is_primitive(schema[x].type) for x in inputs.values()
    )
    needs = count * (len(choice.inputs) * _NUMBER_BYTES + texts * _TEXT_BYTES)
    memory.require(needs, "reading the table", "Split it.")

    def column(place: int) -> Any:
        if names.count(names[place]) > 1:
            raise FormatError(f"two columns are called {names[place]!r}. Rename one.")
        if arrow.types.is_nested(schema[place].type):
            raise FormatError(f"{choice.call(place)} holds lists or records. Give each a column.")
        own = stored.read([names[place]], use_threads=False).column(names[place])
        own.validate(full=True)
        if len(own) != count:
            raise ValueError
        return own.cast(own.type.value_type) if arrow.types.is_dictionary(own.type) else own

    with _as_damage(arrow):
        ids = {choice.heading(x): _texts(arrow, column(x), "") for x in choice.ids}
        columns = {i: _cells(arrow, column(place)) for i, place in inputs.items()}
    return cells.batch(
        columns, choice, Rows("row", list(range(1, count + 1)), ids), target, reading
    )


@contextmanager
def _as_damage(arrow: Any) -> Iterator[None]:
    try:
        yield
    except (Error, MemoryError):
        raise
    except (arrow.ArrowException, OSError, ValueError, LookupError, TypeError):
        raise FormatError(
            "the Parquet file is truncated, damaged or encrypted. Save or copy it again."
        ) from None


def _index(schema: Any) -> list[str]:
    """The columns that were a pandas frame's index. A plain range is not stored as one."""
    notes = json.loads((schema.metadata or {}).get(b"pandas", '{"index_columns": []}'))
    return [name for name in notes["index_columns"] if isinstance(name, str)]


def _cells(arrow: Any, column: Any) -> cells.Cells:
    kinds, kind = arrow.types, column.type
    if kinds.is_decimal(kind):
        # Arrow's own cast does not give the nearest double.
        return np.array(column.to_pylist(), np.float64)
    if kinds.is_floating(kind) or kinds.is_integer(kind):
        return np.asarray(column.to_numpy())
    if kinds.is_boolean(kind) and not column.null_count:
        return np.asarray(column.to_numpy())
    return _texts(arrow, column, cells.NULL)


def _texts(arrow: Any, column: Any, gap: str) -> list[str]:
    def text(value: Any) -> str:
        if isinstance(value, float):
            return gap if np.isnan(value) else cells.Numeral.of(value)
        return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)

    if arrow.types.is_duration(column.type):
        column = column.cast(arrow.duration("us"), safe=False)
    elif arrow.types.is_temporal(column.type):
        # Python's dates have no nanoseconds, and Arrow's texts end in their zeros.
        compute = extras.imported("pyarrow.compute")
        column = compute.replace_substring_regex(column.cast("string"), r"( 00:00:00)?\.0+$", "")
    return [gap if value is None else text(value) for value in column.to_pylist()]
