"""Embedding tables. The server multiplies one by the client's counts of its rows, or else the
client looks the rows up."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfold._util.memory import readable
from tenfold.compiler.ir.matrices import Array, Shape, positions
from tenfold.compiler.ir.tensor import MAX_ELEMENTS, Batch, broadcast, check_elements
from tenfold.errors import UnsupportedError
from tenfold.model.steps import tensors
from tenfold.model.steps.description import MAX_ARRAY_CHARACTERS

from .operators import check_apart
from .values import Clear, Planned, apply, last, without

# The server looks up a table of so many rows unless it is told otherwise.
DEFAULT_ROWS = 4096
# An encrypted value takes about this much of a request, in a model of some depth.
_BYTES_A_VALUE = 50


@dataclass(frozen=True, eq=False)
class Bag:
    """Weighted sums of a table's rows. The last axis of `ids` and `weights` is summed over."""

    name: str
    table: Array
    ids: Clear
    weights: Clear | None = None
    factor: float = 1.0

    @classmethod
    def of(cls, name: str, table: Array, ids: Clear) -> Bag:
        return cls(name, table, replace(ids, places=ids.places[..., None]))

    @property
    def shape(self) -> Shape:
        return (*self.ids.shape[:-1], *self.table.shape[1:])

    @property
    def batch(self) -> Batch | None:
        return self.ids.batch

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self.table.dtype

    def summed(self, axes: Sequence[int], keep: bool, mean: bool) -> Bag | None:
        """None unless these are all axes of the ids."""
        own = len(self.ids.shape) - 1
        if max(axes, default=own) >= own:
            return None
        check_apart(self.ids, axes)

        def merged(x: Clear) -> Clear:
            places = last(x.places, [*axes, own])
            if keep:
                return replace(x, places=np.expand_dims(places, tuple(axes)))
            return replace(x, places=places, batch=without(x.batch, axes))

        count = math.prod(self.shape[axis] for axis in axes) if mean else 1
        weights = self.weights and merged(self.weights)
        return Bag(self.name, self.table, merged(self.ids), weights, self.factor / count)

    def weighted(self, function: str, by: Clear) -> Bag | None:
        """Multiplied or divided. None unless `by` is the same all along a row."""
        if broadcast((self.shape, self.batch), (by.shape, by.batch))[0] != self.shape:
            return None
        rows = np.broadcast_to(by.places, self.shape).reshape(*self.ids.shape[:-1], -1)
        if (rows != rows[..., :1]).any():
            return None
        each = replace(by, places=np.broadcast_to(rows[..., :1], self.ids.shape), batch=self.batch)
        return replace(self, weights=apply(function, self.weights or 1, each))

    def counts(self) -> Clear:
        return counted(self.ids, len(self.table), self.weights)


def counted(ids: Clear, rows: int, weights: Clear | None = None) -> Clear:
    """With each row's count in place of the last axis."""
    shape = (*ids.shape[:-1], rows)
    if math.prod(shape) > MAX_ELEMENTS:
        raise UnsupportedError(
            f"{math.prod(shape[:-1]):,} lookups in {rows:,} rows take over 2**22 encrypted values. "
            'Use embeddings="client", or shorter sequences.'
        )
    sources = ids.flat(), (weights or Clear.constant(np.ones(()))).flat()
    base = Planned(math.prod(shape), tensors.Count, sources, {"rows": rows, "run": ids.shape[-1]})
    return Clear.of(base, shape, ids.batch)


def looked_up(table: Array, ids: Clear) -> Clear:
    shape = (*ids.shape, *table.shape[1:])
    check_elements(shape)
    fields = {"table": table, "width": table[0].size}
    base = Planned(math.prod(shape), tensors.Rows, (ids.flat(),), fields)
    return Clear(base, positions(shape), ids.batch, table.dtype, ids.name)


class LargeTableError(UnsupportedError):
    """No other export of the model would mend it."""


def undecided(bag: Bag) -> LargeTableError:
    """The cost of each way, for a table that is too large to have a default."""
    (rows, *row), bags = bag.table.shape, math.prod(bag.ids.shape[:-1])
    width, stored = math.prod(row), bag.table.size * max(bag.table.itemsize, 4) * 4 // 3
    client = (
        f'With embeddings="client" the spec grows by {readable(stored)} and discloses the table to '
        f"clients, who encrypt {bags * width:,} values a sample"
    )
    server = (
        f'With embeddings="server" the table stays private, but clients encrypt {bags * rows:,} '
        f"values a sample, very roughly {readable(bags * rows * _BYTES_A_VALUE)}, and the server "
        f"does {bags * rows * width:,} more multiplications"
    )
    client += ", but that spec is over the limit of 110 MiB" * (stored > MAX_ARRAY_CHARACTERS)
    server += ", which is over the limit of 2**22 values" * (bags * rows > MAX_ELEMENTS)
    return LargeTableError(
        f"the embedding table {bag.name!r} has {rows:,} rows, and the server looks up at most "
        f"{DEFAULT_ROWS:,} unless you choose. {client}. {server}."
    )
