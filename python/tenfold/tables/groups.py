"""The groups of a table's rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .blocks import Rows
from .query import Result
from .reductions import Subject, TableReductions, pick
from .refusals import Refusing, refuse_options
from .schema import Name
from .series import Series
from .statistics import Grouping, Statistic


class GroupBy(TableReductions):
    """Made by `Table.groupby`. Its statistics decrypt to a row for each group that has any rows."""

    def __init__(
        self, rows: Rows, columns: Mapping[Name, Series], grouping: Grouping, selected: Any = None
    ) -> None:
        self._rows, self._columns, self._grouping = rows, columns, grouping
        self._single = selected is not None and not isinstance(selected, list)
        if selected is None:
            self._selected = [x for x in columns.values() if x not in grouping.keys]
        else:
            self._selected = [pick(columns, x) for x in ([selected] if self._single else selected)]

    def _subject(self) -> Subject:
        return Subject(self._rows, self._selected, self._single, self._grouping)

    def _pick(self, name: Any) -> Series:
        return pick(self._columns, name)

    def __getitem__(self, selected: Name | list[Name]) -> GroupBy:
        return GroupBy(self._rows, self._columns, self._grouping, selected)

    def _attribute(self, name: str) -> Any:
        return self[name] if name in self._columns else super()._attribute(name)

    def size(self) -> Result:
        """How many rows each group has."""
        return self._size()

    def value_counts(
        self, normalize: bool = False, sort: bool = True, ascending: bool = False, **options: Any
    ) -> Result:
        """Of one column, in each group."""
        refuse_options("value_counts of groups", options, dropna=True, bins=None)
        if not self._single:
            self._refuse("value_counts of several columns", "Select one, or group by them all.")
        own = {"normalize": bool(normalize), "sort": bool(sort), "ascending": bool(ascending)}
        series = self._selected[0]
        return self._run(
            [(series.name, series, Statistic("value_counts", None, own))], "column whole"
        )

    __iter__ = __len__ = Refusing._needs_values

    def __repr__(self) -> str:
        return f"<GroupBy of an encrypted table, by {[key.name for key in self._grouping.keys]}>"
