"""Operators that read or change a shape, and move no element."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tenfold.compiler.ir import contractions
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.matrices import Array, Shape, check_entries
from tenfold.compiler.ir.tensor import (
    Batch,
    Expression,
    Tensor,
    Value,
    batch_of,
    broadcast,
    check_elements,
    mixed_samples,
)
from tenfold.errors import FormatError, UnsupportedError

from .operands import (
    MAX_RANK,
    PROBES,
    Attributes,
    Operator,
    Varying,
    axis_index,
    drop_axis,
    insert_axis,
    integers,
    listed,
    number,
    plain,
    view,
)


def _identity(_builder: Builder, _: Attributes, x: Value) -> Value:
    return x


def _constant(_: Builder, attributes: Attributes) -> Value:
    if len(attributes) != 1:
        raise FormatError(f"it has {len(attributes)} values instead of one")
    ((name, value),) = attributes.items()
    if name == "sparse_value":
        raise UnsupportedError(f"{name} is not supported. Export a dense constant.")
    types = {"value_int": np.int64, "value_float": np.float32, "value_string": object}
    return np.asarray(value, types.get(name.removesuffix("s")))


def _whole_shape(x: Value, count: int) -> Array:
    """The shape for `count` samples, unless the model fixes their number."""
    dims = np.array(x.shape, np.int64)
    if batch := batch_of(x):
        dims[batch.axis] *= batch.size or count
    return dims


def _shape(_: Builder, attributes: Attributes, x: Value) -> Varying:
    part = slice(attributes.get("start"), attributes.get("end"))
    return Varying(tuple(_whole_shape(x, count)[part] for count in PROBES))


def _size(_builder: Builder, _: Attributes, x: Value) -> Varying:
    return Varying(tuple(np.asarray(_whole_shape(x, count).prod()) for count in PROBES))


def _squeeze(_: Builder, attributes: Attributes, x: Value, axes: Value | None = None) -> Value:
    batch, chosen = batch_of(x), listed(attributes, "axes", axes)
    if not chosen:
        chosen = [i for i, n in enumerate(x.shape) if n == 1 and not (batch and batch.axis == i)]
    for axis in sorted({axis_index(axis, len(x.shape)) for axis in chosen}, reverse=True):
        if x.shape[axis] != 1 or (batch and batch.axis == axis and batch.size):
            raise FormatError(f"axis {axis} of shape {x.shape} cannot be squeezed")
        if batch and batch.axis == axis:
            # Only a batch of one can lose its axis, and in that nothing can mix.
            x = view(x, x.shape, None)
        x = drop_axis(x, axis)
    return x


def _unsqueeze(_: Builder, attributes: Attributes, x: Value, axes: Value | None = None) -> Value:
    chosen = listed(attributes, "axes", axes) or []
    rank = len(x.shape) + len(chosen)
    for axis in sorted(axis_index(axis, rank) for axis in chosen):
        x = insert_axis(x, axis)
    return x


def _flatten(_: Builder, attributes: Attributes, x: Value) -> Value:
    axis, rank = attributes.get("axis", 1), len(x.shape)
    if not -rank <= axis <= rank:
        raise FormatError(f"axis {axis} is outside a tensor of shape {x.shape}")
    axis += rank if axis < 0 else 0
    batch = batch_of(x)
    shape = (math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
    return view(x, shape, None if batch is None else int(batch.axis >= axis))


def _resolve_shape(shape: Shape, target: Sequence[int], allow_zero: bool) -> Shape:
    problem = FormatError(f"shape {shape} cannot be reshaped to {tuple(target)}")
    if target.count(-1) > 1 or min(target, default=0) < -1:
        raise problem
    if not allow_zero and 0 in target[len(shape) :]:
        raise problem
    dims = [shape[i] if dim == 0 and not allow_zero else dim for i, dim in enumerate(target)]
    if -1 in dims and 0 not in dims:
        dims[dims.index(-1)] = math.prod(shape) // -math.prod(dims)
    if -1 in dims or math.prod(dims) != math.prod(shape):
        raise problem
    return tuple(dims)


def _reshape(_: Builder, attributes: Attributes, x: Value, shape: Value | Varying) -> Value:
    moved = shape.batch_axis() if isinstance(shape, Varying) else None
    shape = shape.values[0] if isinstance(shape, Varying) else plain(shape, "shape")
    if shape.ndim != 1 or shape.dtype.kind != "i":
        raise FormatError("the shape is not a list of integers")
    if shape.size > MAX_RANK:
        raise UnsupportedError(f"the shape has over {MAX_RANK} axes. Merge some of them.")
    target: list[int] = shape.tolist()
    allow_zero = bool(attributes.get("allowzero", 0))
    batch = batch_of(x)
    if moved is not None:
        if batch is None or batch.size is not None:
            raise mixed_samples("the new shape holds a batch size that the tensor does not have")
        return view(x, _resolve_shape(x.shape, target, allow_zero), moved)
    if batch is None:
        dims = _resolve_shape(x.shape, target, allow_zero)
        if 0 in dims and isinstance(x, Tensor):
            check_elements(dims)
        return view(x, dims, None)
    if batch.size is not None:
        whole = tuple(d * batch.size if i == batch.axis else d for i, d in enumerate(x.shape))
        dims = _resolve_shape(whole, target, allow_zero)
        before = math.prod(x.shape[: batch.axis])
        for axis, dim in enumerate(dims):
            if math.prod(dims[:axis]) == before and dim % batch.size == 0:
                return view(x, (*dims[:axis], dim // batch.size, *dims[axis + 1 :]), axis)
        raise mixed_samples("the new shape spreads the batch over several axes")
    known = math.prod(dim for dim in target if dim > 0)
    if x.size % known and (-1 in target or known % x.size == 0):
        raise mixed_samples(f"shape {tuple(target)} cannot be filled from one sample")
    dims = _resolve_shape(x.shape, target, allow_zero)
    if target[batch.axis : batch.axis + 1] == [0]:
        return view(x, dims, batch.axis)
    # A shape with no free axis admits only batches of one, in which nothing can mix.
    return view(x, dims, target.index(-1) if -1 in target else None)


def _expand(builder: Builder, _: Attributes, x: Value, shape: Value | Varying) -> Value:
    varies = isinstance(shape, Varying)
    dims = integers(shape.values[0] if isinstance(shape, Varying) else shape, "shape")
    batch = Batch(shape.batch_axis(), None) if isinstance(shape, Varying) else None
    if (own := batch_of(x)) and own.size:
        axis = own.axis + len(dims) - len(x.shape)
        if axis >= 0 and dims[axis] == own.size * x.shape[own.axis]:
            dims[axis] = 1
    if min(dims, default=0) < 0:
        raise FormatError(f"shape {dims} is negative")
    full, batch = broadcast((x.shape, batch_of(x)), (tuple(dims), batch))
    check_entries(math.prod(full))
    if varies and not isinstance(x, Tensor):
        check_elements(full)
        values = np.broadcast_to(x, full).astype(np.float64).ravel()
        return Tensor(full, Expression({}, values), batch)
    if not isinstance(x, Tensor):
        return np.broadcast_to(x, full)
    return builder.move(contractions.product(x.shape, full), x, full, batch)


def _constant_of_shape(builder: Builder, attributes: Attributes, shape: Value | Varying) -> Value:
    return _expand(builder, {}, np.reshape(attributes.get("value", np.float32(0)), ()), shape)


def _dropout(
    _builder: Builder,
    _: Attributes,
    x: Value,
    ratio: Value | None = None,
    training: Value | None = None,
) -> Value:
    if training is not None and number(training, "training mode"):
        raise UnsupportedError("it is in training mode. Export the model for inference.")
    return x


OPERATORS: Mapping[str, Operator] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Dropout": _dropout,
    "Expand": _expand,
    "Flatten": _flatten,
    "Identity": _identity,
    "Reshape": _reshape,
    "Shape": _shape,
    "Size": _size,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
}
