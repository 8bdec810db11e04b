"""The client's steps as a whole, and their form in the spec, which is JSON."""

from __future__ import annotations

import itertools
import math
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from tenfold import _native
from tenfold._util.conversion import Floats, as_table, split_inputs, unwrapped
from tenfold._util.frames import collected, column_names, named
from tenfold.errors import ShapeError, UnsupportedError

from . import after, before, tensors
from .columns import Columns, Faults
from .records import Label, fields_of, from_json, optional, to_json
from .text import Tokenizer
from .transformers import Tokens

MAX_CHARACTERS = 1 << 24
# Beyond those. With them, the steps stay within one message of a file.
MAX_ARRAY_CHARACTERS = 110 << 20

Shapes: TypeAlias = Sequence[tuple[int, ...]]
# Sets of the user's columns. A step computes in float32 if that is the common type of each.
Precision: TypeAlias = tuple[tuple[int, ...], ...]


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

    @cached_property
    def _core(self) -> _native.Steps:
        return Interface(self)._core

    def needed(self) -> list[int]:
        """The user's columns that something reads."""
        return self._core.needed

    def _columns(self, x: Any, faults: Faults | None = None) -> Columns:
        columns = Columns(x, self.width, self.names)
        columns.require(self.needed(), faults)
        if any(isinstance(x, before.Gap) and x.low == x.high == 0 for x in self.steps):
            columns.refuse_stored_zeros(self.needed(), faults)
        return columns

    def numbers(self, x: Any, indices: Sequence[int]) -> Floats:
        """Some columns, given or added, of shape `(rows, len(indices))`. They may hold NaN."""
        columns = self._columns(x)
        with np.errstate(all="ignore"):
            return self._core.numbers(columns, indices).reshape(len(indices), columns.rows).T

    def hold_numbers(self, x: Any, indices: Sequence[int], gaps: Sequence[bool]) -> list[bool]:
        """Whether each of those columns holds finite numbers alone, or NaN where `gaps` allows."""
        with np.errstate(all="ignore"):
            return self._core.hold_numbers(self._columns(x), indices, gaps)

    def encode(
        self, x: Any, spec: _native.Spec | None = None, faults: Faults | None = None
    ) -> list[Floats]:
        """By input, an array of shape `(rows, size)`, within the ranges of any `spec` that has
        these steps. With `faults`, a bad row raises nothing and is put there."""
        columns = self._columns(x, faults)
        # The core has NumPy compute functions and projections, and judges the results itself.
        with np.errstate(all="ignore"):
            encoded = (spec or self._core).encode(columns, faults is not None)
        if faults is not None:
            for fault in encoded.faults:
                faults.setdefault(fault.row, (fault.column, fault.cause))
        sizes = [self.width] if self.inputs is None else map(len, self.inputs)
        pairs = zip(encoded.inputs, sizes, strict=True)
        return [flat.reshape(columns.rows, size) for flat, size in pairs]


@dataclass(frozen=True)
class Result:
    """One array that `decrypt` returns: the encrypted output of this index, after `steps`."""

    output: int
    steps: tuple[after.Step, ...] = ()


@dataclass(frozen=True)
class Interface:
    """By default, inputs are encrypted as they are given, and outputs are returned."""

    table: Table | None = None
    results: tuple[Result, ...] = ()
    # For a classifier: its classes, and the steps from its first result to each row's label.
    classes: tuple[Label, ...] | None = None
    labels: tuple[after.Step, ...] = ()
    # With no table: for each input, the names along its last axis, if the samples had them.
    names: tuple[tuple[str, ...] | None, ...] = optional(())
    # Whether `labels` read all the results, side by side, as with several targets.
    joined: bool = optional(False)
    # In place of a table: how the inputs are made of the tensors that a user gives.
    preparation: tensors.Preparation | None = optional(None)

    @cached_property
    def _core(self) -> _native.Steps:
        return _native.Steps(self.dumps())

    def dumps(self) -> str:
        if self == Interface():
            return ""
        arrays = self.preparation.array_characters if self.preparation else 0
        if arrays > MAX_ARRAY_CHARACTERS:
            raise UnsupportedError(
                f"the client's tables take {arrays >> 20} MiB of the spec, and the limit is 110. "
                "Use a model with a smaller vocabulary, or look the rows up yourself and compile "
                "the rest, as Hugging Face's inputs_embeds allows."
            )
        text = to_json({"version": _native.STEPS_VERSION, **fields_of(self)})
        if len(text) - arrays > MAX_CHARACTERS:
            raise UnsupportedError(
                "the client's steps take over 16 MiB, which is the limit. Use fewer categories, "
                "or run the first steps yourself."
            )
        return text

    @staticmethod
    def loads(text: str) -> Interface:
        """The core checks the form first. `check` does the rest."""
        native = _native.Steps(text)
        interface: Interface = from_json(text, _KINDS) if text else Interface()
        for part in filter(None, (interface, interface.table)):
            vars(part)["_core"] = native
        return interface

    def check(self, inputs: Shapes, outputs: Shapes) -> None:
        self._core.check(inputs, outputs)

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

    def prepare(
        self, given: Sequence[Floats], faults: list[_native.Fault] | None = None
    ) -> list[Floats]:
        """By input, an array of shape `(batch, size)`, from each argument's batch. With `faults`, a
        bad sample raises nothing and is put there."""
        if not self.preparation:
            return [x.reshape(len(x), math.prod(x.shape[1:])) for x in given]
        flat = [np.require(x.reshape(-1), np.float64, ["A", "C"]) for x in given]
        encoded = self._core.prepare(flat, faults is not None)
        if faults is not None:
            faults += encoded.faults
        return [x.reshape(len(given[0]), -1 if x.size else 0) for x in encoded.inputs]

    def finish(self, outputs: Sequence[Floats]) -> list[after.Array]:
        """The results, from outputs of shape `(batch, *shape)`."""
        if not self.results:
            return list(outputs)
        arrays = [np.ascontiguousarray(output, np.float64) for output in outputs]
        return [after.as_result(result) for result in self._core.finish(arrays)]

    def label(self, results: Sequence[after.Array]) -> after.Array:
        """Each sample's label, from what `finish` gave."""
        if not self.joined:
            return after.run(self.labels, results[0])
        return after.run(self.labels, np.column_stack(results))


_RECORDS = (Interface, Table, Result, Tokens, after.Branch)
_PARTS = (tensors.Preparation, tensors.Argument, tensors.Numbers, Tokenizer)
_STEPS = typing.get_args(before.Step | tensors.Step | after.Step)
_KINDS = {x.__name__: x for x in (*_RECORDS, *_PARTS, *_STEPS)}


def with_columns(interface: str, samples: Any, shapes: Mapping[str, tuple[int, ...]]) -> str:
    """Adds the names of the samples' columns. `shapes` has one sample's, by input."""
    parsed = Interface.loads(interface)
    if parsed.table:
        # The front end has read the table itself.
        return interface
    if parsed.preparation:
        shapes = {x.name: x.shape for x in parsed.preparation.arguments}
    if isinstance(samples, Mapping) and set(shapes) < set(samples):
        # The others are options of a module.
        samples = {name: samples[name] for name in shapes}
    names = tuple(column_names(part) for part in split_inputs(samples, list(shapes)))
    if not any(names):
        return interface
    if names[0] and not parsed.preparation and list(shapes.values()) == [(len(names[0]),)]:
        return replace(parsed, table=Table(len(names[0]), names[0])).dumps()
    return replace(parsed, names=names).dumps()
