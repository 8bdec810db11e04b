"""An encrypted table: selecting from it, appending to it, and its file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from .._storage import bundle
from .._storage.container import Kind
from .._storage.stored import Storable, restore
from ..errors import KeyMismatchError, ShapeError, UnsupportedError
from .blocks import Block, Rows, opened
from .column import Column, covered, filtered, row_count, told
from .groups import GroupBy
from .keys import Keys
from .query import Result
from .reductions import Subject, TableReductions, pick
from .refusals import refuse_options
from .schema import Name, Schema
from .series import Series
from .statistics import Grouping, Statistic, listed
from .terms import ONE, product


def _as_list(given: Any) -> list[Any]:
    is_one = isinstance(given, str | Column) or not isinstance(given, Iterable)
    return [given] if is_one else list(given)


class Table(TableReductions, Storable):
    """Made by `TableContext.encrypt`. It is like pandas' DataFrame.

    Selections and arithmetic only make a plan, which a statistic then computes. Saving a table that
    is filtered, or has computed columns, writes a `Result` that holds the selected rows alone.
    """

    def __init__(self, rows: Rows, columns: Mapping[Name, Series]) -> None:
        self._rows, self._columns = rows, dict(columns)

    @classmethod
    def _of(cls, rows: Rows, names: Iterable[Name]) -> Table:
        schema = rows.schema
        return cls(rows, {name: Series.stored(schema, schema.named[name]) for name in names})

    @property
    def columns(self) -> list[Name]:
        """The names of its columns."""
        return list(self._columns)

    @property
    def shape(self) -> tuple[int, int]:
        """Its rows and columns. A filtered table has none, since its rows are secret."""
        return len(self), len(self._columns)

    def __len__(self) -> int:
        return row_count(self._rows)

    def __iter__(self) -> Iterator[Name]:
        return iter(self._columns)

    def _subject(self) -> Subject:
        return Subject(self._rows, list(self._columns.values()), False)

    def __getitem__(self, key: Any) -> Any:
        """A column by its name, a table by a list of names, or the rows that meet a condition."""
        if isinstance(key, Column | slice):
            return Table(filtered(self._rows, key), self._columns)
        if callable(key):
            return self[key(self)]
        if isinstance(key, str) or not isinstance(key, Iterable):
            return Column(self._rows, pick(self._columns, key))
        if getattr(getattr(key, "dtype", None), "kind", "") == "b":
            filtered(self._rows, key)
        columns = [pick(self._columns, name) for name in key]
        if len(set(columns)) < len(columns):
            raise ShapeError("a column is selected twice. Select each once.")
        return Table(self._rows, {x.name: x for x in columns if x.name is not None})

    def _attribute(self, name: str) -> Any:
        return self[name] if name in self._columns else super()._attribute(name)

    @property
    def loc(self) -> _Locator:
        """`table.loc[condition]` and `table.loc[condition, columns]`."""
        return _Locator(self)

    def __setitem__(self, name: Name, column: Column) -> None:
        if not isinstance(column, Column):
            raise UnsupportedError(
                f"a new column cannot be {type(column).__name__}. Compute it from the table's own "
                "columns, or add it before encrypting."
            )
        self._rows, self._columns[name] = covered(self._rows, column), column.rename(name)._series

    def copy(self) -> Table:
        """A table whose columns can be set without changing this one."""
        return Table(self._rows, self._columns)

    def assign(self, **columns: Column | Callable[[Table], Column]) -> Table:
        """A table with more columns."""
        table = self.copy()
        for name, column in columns.items():
            table[name] = column(table) if callable(column) else column
        return table

    def drop(self, labels: Any = None, *, columns: Any = None, axis: Any = 0) -> Table:
        """A table without these columns."""
        if columns is None and axis not in (1, "columns"):
            self._refuse("dropping rows", "Filter them, or give columns=.")
        dropped = [pick(self._columns, x) for x in _as_list(labels if columns is None else columns)]
        return Table(self._rows, {k: x for k, x in self._columns.items() if x not in dropped})

    def dropna(self, *, subset: Any = None, **options: Any) -> Table:
        """The rows that have no gap, in any column or in those of `subset`."""
        refuse_options("dropna", options, axis=0, how="any")
        names = self.columns if subset is None else _as_list(subset)
        flags = [pick(self._columns, name).values.present for name in names]
        return Table(replace(self._rows, mask=product(self._rows.mask, *flags)), self._columns)

    def _mapped(self, function: Callable[[Column], Column]) -> Table:
        return Table(self._rows, {name: function(self[name])._series for name in self})

    def isna(self) -> Table:
        """Whether each value is a gap."""
        return self._mapped(Column.isna)

    def notna(self) -> Table:
        """Whether each value is no gap."""
        return self._mapped(Column.notna)

    isnull, notnull = isna, notna

    def fillna(self, value: Any) -> Table:
        """With a number in its gaps: one for all columns, or one for each in a dict or a Series."""
        each = dict(value.items()) if hasattr(value, "items") else dict.fromkeys(self, value)
        return self._mapped(lambda x: x.fillna(each[x.name]) if x.name in each else x)

    def groupby(
        self, by: Any, *, dropna: bool = True, observed: bool = True, **options: Any
    ) -> GroupBy:
        """Groups by one key or a list of them. A key is a column's name, or a condition."""
        refuse_options("groupby", options, sort=True, as_index=True, group_keys=True)
        keys = [key if isinstance(key, Column) else self[[key]][key] for key in _as_list(by)]
        if not keys:
            raise ShapeError("groupby got no key. Give a column's name.")
        rows = self._rows.doubting(covered(self._rows, key) for key in keys)
        declared = [key._series.coded("groupby")[0].dtype == "category" for key in keys]
        if not observed and any(declared) and not all(declared):
            self._refuse("observed=False with keys that are not all categorical", "Leave it out.")
        series = tuple(key._series for key in keys)
        grouping = Grouping(series, bool(dropna), bool(observed) or not any(declared))
        return GroupBy(rows, self._columns, grouping)

    def value_counts(
        self,
        subset: Any = None,
        normalize: bool = False,
        sort: bool = True,
        ascending: bool = False,
        dropna: bool = True,
    ) -> Result:
        """How often each combination of values occurs, in all columns or in those of `subset`."""
        groups = self.groupby(self.columns if subset is None else subset, dropna=dropna)
        own = {"normalize": bool(normalize), "sort": bool(sort), "ascending": bool(ascending)}
        cell = None, groups._grouping.keys[0], Statistic("size", None, own)
        return groups._run([cell], "table counts")

    def _not_elementwise(self, *others: Any) -> Any:
        self._refuse("arithmetic or comparisons as a whole", "Apply them to its columns.")

    __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = __neg__ = _not_elementwise
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __invert__ = _not_elementwise
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _not_elementwise

    def __hash__(self) -> int:
        return id(self)

    def append(self, other: Table, *, ignore_index: bool = True) -> Table:
        """A table with the rows of `other` after its own. Rows are always numbered from 0."""
        return concat([self, other])

    @property
    def _is_stored(self) -> bool:
        """Whether it has all the rows of its blocks, and columns as they were encrypted."""
        schema = self._rows.schema
        return self._rows.mask == ONE and all(
            name in schema.named and series == Series.stored(schema, schema.named[name])
            for name, series in self._columns.items()
        )

    def _listed(self) -> Result:
        return listed(self._rows, list(self._columns.items()), False)

    def _numbers(self) -> list[int]:
        """Of the vectors of its own columns."""
        schema = self._rows.schema
        vectors = (schema.vectors[schema.named[name]] for name in self)
        return [ONE.number, *(term.number for own in vectors for term in own.stored)]

    def _store(self, path: str | None) -> bytes:
        if not self._is_stored:
            return self._listed()._store(path)
        numbers, blocks, parts = self._numbers(), [], []
        for block in self._rows.blocks:
            # Negative numbers are those of `standardising.numbers`.
            deep = [x for x in block.training if (x if x >= 0 else -x // 2) in numbers]
            blocks.append({"rows": block.rows, "training": deep})
            parts += [*(block.vectors[x] for x in numbers), *(block.training[x] for x in deep)]
        own = {"schema": self._rows.schema.describe(), "columns": self.columns, "blocks": blocks}
        return bundle.store(path, Kind.TABLE, own, parts)

    def _in(self, schema: Schema, keys: Keys) -> Table:
        """The same table, to compute with these keys."""
        opened(self._rows.blocks[0].vectors[ONE.number], keys.own)
        if schema != self._rows.schema:
            raise KeyMismatchError("the table's schema is not its context's. Get both again.")
        return Table(replace(self._rows, keys=keys), self._columns)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return Table, (self._rows, self._columns)

    def __repr__(self) -> str:
        return f"<Table of {told(self._rows)}, encrypted, with the columns {self.columns}>"


class _Locator:
    def __init__(self, table: Table) -> None:
        self._table = table

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) and len(key) == 2 else (key, slice(None))
        table = self._table
        if not (isinstance(rows, slice) and rows == slice(None)):
            table = Table(filtered(table._rows, rows), table._columns)
        return table if isinstance(columns, slice) and columns == slice(None) else table[columns]


def concat(tables: Iterable[Table]) -> Table:
    """One table with the rows of all these, which one context or its `public()` encrypted."""
    given = [tables] if isinstance(tables, Table) else list(tables)
    if not given or not all(isinstance(table, Table) and table._is_stored for table in given):
        raise UnsupportedError(
            "only whole encrypted tables can be joined. Encrypt the new rows with the context, "
            "append them, and filter or compute columns afterwards."
        )
    first = given[0]
    if any(set(table) != set(first) for table in given):
        raise ShapeError("these tables have different columns. Select the same ones of each.")
    owners = {restore(x._rows.blocks[0].vectors[ONE.number]).context._key_id for x in given}
    if len(owners) > 1 or any(table._rows.schema != first._rows.schema for table in given):
        raise KeyMismatchError(
            "these tables were encrypted under different contexts. Use one, or its public()."
        )
    keys = next((table._rows.keys for table in given if table._rows.keys), None)
    blocks = tuple(block for table in given for block in table._rows.blocks)
    return Table(Rows(first._rows.schema, blocks, keys), first._columns)


def _open(description: Any, parts: list[bytes]) -> Table:
    schema, names, blocks = Schema.parse(description["schema"]), description["columns"], []
    numbers, rest = Table._of(Rows(schema, (), None), names)._numbers(), iter(parts)
    for block in description["blocks"]:
        if type(block["rows"]) is not int or not 0 <= block["rows"] <= _MAX_BLOCK_ROWS:
            raise ValueError("a block's rows are no count")
        # `zip` takes from the parts only while there are numbers.
        vectors, deep = (dict(zip(x, rest, strict=False)) for x in (numbers, block["training"]))
        blocks.append(Block(block["rows"], vectors, deep))
    held = sum(len(numbers) + len(block["training"]) for block in description["blocks"])
    if not blocks or held != len(parts):
        raise ValueError("the parts do not fit the blocks")
    return Table._of(Rows(schema, tuple(blocks), None), names)


_MAX_BLOCK_ROWS = 1 << 16
bundle.BUNDLES[Kind.TABLE] = _open
