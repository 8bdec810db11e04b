"""Operators whose indices the client knows: lookups in a table, and picks of encrypted values."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tenfold.compiler.ir.matrices import Array, Shape
from tenfold.compiler.ir.tensor import Batch, Expression, Tensor, Value, batch_of, mixed_samples
from tenfold.compiler.options import CLIENT
from tenfold.errors import FormatError, UnsupportedError

from ..file import weights
from ..operators import OPERATORS as ON_SERVER
from ..operators.operands import Attributes, Varying, axis_index, insert_axis, number, transposed
from ..operators.products import matmul
from .boundary import Boundary
from .lookups import Bag, counted, looked_up
from .moves import one_sample
from .operators import check_apart
from .values import Clear, apply


def _gather(boundary: Boundary, name: str, attributes: Attributes, data: Any, ids: Clear) -> Any:
    axis = axis_index(attributes.get("axis", 0), len(data.shape))
    if not isinstance(data, np.ndarray):
        return _picked_rows(boundary, boundary.send(data), axis, ids)
    if not data.size or data.dtype.kind in "OSU":
        raise FormatError("the table is empty, or holds text")
    table, rank = np.moveaxis(data, axis, 0), len(ids.shape)
    order = [*range(rank, rank + axis), *range(rank), *range(rank + axis, rank + data.ndim - 1)]
    # A list of integers maps ids to others, while a matrix of them is a quantised embedding.
    embedded = table.dtype.kind not in "biu" or table.ndim > 1
    if boundary.embeddings == CLIENT or not embedded:
        weights(table, f"tensor {name!r}")
        rows = looked_up(table, ids)
        boundary.sent.tables[rows.base] = name
        batch = ids.batch and Batch(ids.batch.axis + axis, ids.batch.size)
        return replace(rows, places=rows.places.transpose(order), batch=batch, embedded=embedded)
    bag = Bag.of(name, table, ids)
    return transposed(boundary.builder, boundary.send(bag), order) if axis else bag


def _picked_rows(boundary: Boundary, x: Tensor, axis: int, ids: Clear) -> Value:
    """Such as the state at a sequence's last token, by a product with encrypted flags."""
    length, before, after = x.shape[axis], x.shape[:axis], x.shape[axis + 1 :]
    check_apart(replace(ids, batch=x.batch or ids.batch), range(len(x.shape) + len(ids.shape)))
    each = replace(ids, places=ids.places.reshape(-1, 1))
    rows = Tensor((math.prod(before), length, math.prod(after)), x.expression, None)
    picked = matmul(boundary.builder, {}, boundary.counts(each, counted(each, length)), rows)
    assert isinstance(picked, Tensor)
    return Tensor((*before, *ids.shape, *after), picked.expression, None)


def _flat_index(ids: Clear, indices: list[Any], shape: Shape) -> Clear:
    """Into these axes, merged. An index is `Clear`, and then checked, or else an array."""
    total = Clear.constant(np.zeros(()))
    for axis, index in enumerate(indices):
        if isinstance(index, Clear):
            index = Clear.of(index.flat().checked(0, shape[axis] - 1), index.shape, index.batch)
        else:
            index = Clear.constant(index.astype(np.float64))
        total = apply("add", total, apply("multiply", index, math.prod(shape[axis + 1 :])))
    return replace(total, dtype=ids.dtype, name=ids.name)


def _gather_nd(boundary: Boundary, name: str, attributes: Attributes, data: Any, ids: Clear) -> Any:
    if attributes.get("batch_dims"):
        raise UnsupportedError("batch_dims needs constant indices. Use Gather or GatherElements.")
    depth, x = ids.shape[-1], boundary.send(data)
    indices = [replace(ids, places=ids.places[..., axis]) for axis in range(depth)]
    shape = (math.prod(x.shape[:depth]), *x.shape[depth:])
    rows = replace(x, shape=shape) if isinstance(x, Tensor) else x.reshape(shape)
    return _gather(boundary, name, {}, rows, _flat_index(ids, indices, x.shape[:depth]))


def _gather_elements(
    boundary: Boundary, name: str, attributes: Attributes, data: Any, ids: Clear
) -> Any:
    x, builder = boundary.send(data), boundary.builder
    axis, rank = axis_index(attributes.get("axis", 0), len(x.shape)), len(x.shape)
    if isinstance(x, np.ndarray):
        indices: list[Any] = list(np.indices(ids.shape, sparse=True))
        indices[axis] = ids
        return _gather(boundary, name, {}, x.ravel(), _flat_index(ids, indices, x.shape))
    if np.delete(x.shape, axis).tolist() != np.delete(ids.shape, axis).tolist():
        raise UnsupportedError("its indices do not span the other axes. Slice the data first.")
    check_apart(replace(ids, batch=batch_of(x) or ids.batch), [axis])
    # An index that is only repeated along an axis is sent once.
    places = ids.places
    for other in set(range(rank)) - {axis}:
        places = first if (places == (first := places.take([0], other))).all() else places
    each = replace(ids, places=places[..., None])
    order = [*range(axis + 1), rank, *range(axis + 1, rank)]
    flags = transposed(builder, boundary.counts(each, counted(each, x.shape[axis])), order)
    terms = builder.multiply(flags, insert_axis(x, axis))
    return ON_SERVER["ReduceSum"](builder, {"axes": [axis + 1], "keepdims": 0}, terms)


GATHERS: dict[str, Callable[..., Any]] = {
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
}


def gathered(
    kind: str, boundary: Boundary, name: str, attributes: Attributes, data: Any, ids: Clear
) -> Any:
    """`name` is that of `data`."""
    if ids.dtype.kind not in "iu":
        raise FormatError("the indices are not integers")
    if isinstance(data, Varying):
        raise mixed_samples("an operand depends on their number")
    return GATHERS[kind](boundary, name, attributes, data, ids)


def constant_rows(table: Array, axis: int, ids: Tensor) -> Tensor:
    """For ids that are the same for every sample, as positions are."""
    axis = axis_index(axis, table.ndim)
    rows = np.take(table, one_sample(ids).astype(np.int64), axis).astype(np.float64)
    batch = ids.batch and Batch(ids.batch.axis + axis, ids.batch.size)
    return Tensor(rows.shape, Expression({}, rows.ravel()), batch)


def one_hot(attributes: Attributes, ids: Any, depth: Any, values: Any) -> Clear | None:
    if not (isinstance(ids, Clear) and isinstance(values, np.ndarray)) or values.tolist() != [0, 1]:
        return None
    axis = axis_index(attributes.get("axis", -1), len(ids.shape) + 1)
    flags = counted(replace(ids, places=ids.places[..., None]), int(number(depth, "depth")))
    batch = ids.batch and Batch(ids.batch.axis + (axis <= ids.batch.axis), ids.batch.size)
    places = np.moveaxis(flags.places, -1, axis)
    return Clear(flags.base, places, batch, values.dtype, f"{ids.name} (one-hot)", flags=True)
