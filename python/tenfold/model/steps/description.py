"""The client's steps as a whole, and their form in the spec: JSON, from an untrusted server."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tenfold._util.conversion import MAX_ELEMENTS, Floats, as_table, split_inputs, unwrapped
from tenfold._util.frames import collected, column_names, named
from tenfold.errors import FormatError, ShapeError, UnsupportedError

from . import after, before
from .columns import Columns, Faults, Precision
from .records import MAX_VALUES, Label, from_json, malformed, optional, require, to_json

VERSION = 1
MAX_CHARACTERS = 1 << 24
MAX_TABLE_STEPS = 1 << 16
MAX_RESULTS = 1024

Shapes = Sequence[tuple[int, ...]]


@dataclass(frozen=True)
class Table:
    """The user gives a table of `width` columns. Each step adds more, numbered on from there."""

    width: int
    names: tuple[str, ...] | None = None
    steps: tuple[before.Step, ...] = ()
    # For each encrypted input, the columns that it holds. With None, one input holds the table.
    inputs: tuple[tuple[int, ...], ...] | None = None
    # Steps name these by index.
    precisions: tuple[Precision, ...] = optional(())

    def _inputs(self) -> Sequence[Sequence[int]]:
        return [range(self.width)] if self.inputs is None else self.inputs

    def check(self, shapes: Shapes) -> None:
        require(0 < self.width <= MAX_VALUES, "the table is empty, or too wide")
        distinct = self.names is None or len(set(self.names)) == len(self.names) == self.width
        require(distinct, "the columns do not have one name each")
        require(len(self.steps) <= MAX_TABLE_STEPS, "there are over 2**16 steps")
        count = self.width
        for step in self.steps:
            require(step.columns, "a step reads no column")
            require(all(0 <= i < count for i in step.columns), "a step's column does not exist")
            used = [getattr(step, "precision", None), *getattr(step, "precisions", ())]
            known = all(i is None or 0 <= i < len(self.precisions) for i in used)
            require(known, "a step's precision does not exist")
            count += step.count()
            require(count <= MAX_VALUES, "the steps make over 2**22 columns")
        sizes = [math.prod(shape) for shape in shapes]
        require([len(x) for x in self._inputs()] == sizes, "the columns do not fill the inputs")
        require(all(0 <= i < count for x in self._inputs() for i in x), "a column does not exist")

    def needed(self) -> list[int]:
        """The user's columns that something reads."""
        readers = [*self._inputs(), *(step.columns for step in self.steps)]
        return sorted({i for columns in readers for i in columns if i < self.width})

    def run(self, x: Any, read: Sequence[int] = (), faults: Faults | None = None) -> Columns:
        """Every column, given and added. Only those that a step or `read` names must be given."""
        table = Columns(x, self.width, self.names, faults, self.precisions)
        table.require([*read, *(i for step in self.steps for i in step.columns)])
        count = len(read) + sum(len(step.columns) + step.count() for step in self.steps)
        if table.rows * count > MAX_ELEMENTS:
            raise ShapeError(
                f"{table.rows} rows become over 2**30 values, which is the limit. Split them."
            )
        for step in self.steps:
            step(table)
        return table

    def encode(
        self, x: Any, ranges: Sequence[tuple[Floats, Floats]] = (), faults: Faults | None = None
    ) -> list[Floats]:
        """By input, an array of shape `(rows, size)`, within that input's range if it is given."""
        table = self.run(x, [i for columns in self._inputs() for i in columns], faults)
        arrays = []
        for columns in self._inputs():
            distinct, places = np.unique(columns, return_inverse=True)
            arrays.append(table.numbers(distinct.tolist(), missing=False).take(places, axis=1))
        for array, columns, (low, high) in zip(arrays, self._inputs(), ranges, strict=False):
            cause = (
                "is outside the compiled range, which spec.inputs gives. Scale inputs as the "
                "samples were, or compile with samples like it or a wider input_range="
            )
            table.refuse((array < low.ravel()) | (array > high.ravel()), columns, cause)
        return arrays


@dataclass(frozen=True)
class Result:
    """One array that `decrypt` returns: the encrypted output of this index, after `steps`."""

    output: int
    steps: tuple[after.Step, ...] = ()


@dataclass(frozen=True)
class Interface:
    """With no `table`, inputs are encrypted as given. With no `results`, outputs are returned."""

    table: Table | None = None
    results: tuple[Result, ...] = ()
    # For a classifier: its classes, and the steps from its first result to each row's label.
    classes: tuple[Label, ...] | None = None
    labels: tuple[after.Step, ...] = ()
    # With no table: for each input, the names along its last axis, if the samples had them.
    names: tuple[tuple[str, ...] | None, ...] = optional(())

    def dumps(self) -> str:
        if self == Interface():
            return ""
        text = json.dumps({"version": VERSION, **to_json(self)}, separators=(",", ":"))
        if len(text) > MAX_CHARACTERS:
            raise UnsupportedError(
                "the client's steps take over 16 MiB, which is the limit. Use fewer categories, "
                "or run the first steps yourself."
            )
        return text

    @staticmethod
    def loads(text: str) -> Interface:
        """Checks the form. `check` does the rest."""
        if not text:
            return Interface()
        require(len(text) <= MAX_CHARACTERS, "they take over 16 MiB")
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            raise malformed("they are not JSON") from None
        version = value.pop("version", None) if isinstance(value, dict) else None
        require(type(version) is int, "they have no version")
        if version != VERSION:
            raise FormatError(
                f"the spec's client steps are not of version {VERSION}, which this Tenfold reads. "
                "Use the release that compiled the model."
            )
        interface: Interface = from_json(value, Interface, "the top level")
        return interface

    def check(self, inputs: Shapes, outputs: Shapes) -> None:
        if self.table:
            self.table.check(inputs)
        require(len(self.names) in (0, len(inputs)), "the names do not fit the inputs")
        for names, shape in zip(self.names, inputs, strict=False):
            fits = names is None or (len(set(names)),) == (len(names),) == tuple(shape[-1:])
            require(fits, "the columns do not have one name each")
        require(len(self.results) <= MAX_RESULTS, f"there are over {MAX_RESULTS} results")
        arrays = [np.zeros((0, *shape)) for shape in outputs]
        require(all(0 <= x.output < len(arrays) for x in self.results), "an output does not exist")
        results = [after.check(result.steps, arrays[result.output]) for result in self.results]
        size = sum(math.prod(result.shape[1:]) for result in results)
        require(size <= 4 * MAX_VALUES, "the results have over 2**24 values")
        first = (results or arrays)[0]
        require(not self.labels or first.dtype == np.float64, "labels come from labels")
        after.check(self.labels, first)

    def arrays(self, x: Any, shapes: Mapping[str, tuple[int, ...]]) -> list[Floats]:
        """For a model with no table, each input's batch. `shapes` has one sample's, by input."""
        if len(shapes) == 1:
            x = unwrapped(x, len(*shapes.values()))
        parts, arrays = split_inputs(x, list(shapes)), []
        for part, name, columns in itertools.zip_longest(parts, shapes, self.names):
            part = collected(part)
            if not columns and (table := named(part)) and table.keyed:
                raise ShapeError(
                    f"the columns of input {name!r} have no names. Give an array of rows."
                )
            array = as_table(part, f"input {name!r}", columns)
            # Inputs of one number each may be the columns of one table.
            is_column = len(shapes) > 1 and array.ndim == 1 and shapes[name] == (1,)
            arrays.append(array[:, None] if is_column else array)
        return arrays

    def finish(self, outputs: Sequence[Floats]) -> list[after.Array]:
        """The results, from outputs of shape `(batch, *shape)`."""
        results = [after.run(result.steps, outputs[result.output]) for result in self.results]
        return results or list(outputs)


def with_columns(interface: str, samples: Any, shapes: Mapping[str, tuple[int, ...]]) -> str:
    """Adds the names of the samples' columns. `shapes` has one sample's, by input."""
    parsed = Interface.loads(interface)
    if parsed.table:
        # The front end has read the table itself.
        return interface
    names = tuple(column_names(part) for part in split_inputs(samples, list(shapes)))
    if not any(names):
        return interface
    if names[0] and list(shapes.values()) == [(len(names[0]),)]:
        return replace(parsed, table=Table(len(names[0]), names[0])).dumps()
    return replace(parsed, names=names).dumps()
