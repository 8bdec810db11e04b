"""Operators that select, repeat or move elements."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tenfold.compiler.ir import contractions
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.matrices import Array, check_entries
from tenfold.compiler.ir.tensor import Batch, Tensor, Value, batch_of, check_elements, mixed_samples
from tenfold.compiler.ir.windows import Window
from tenfold.errors import FormatError

from .operands import (
    Attributes,
    Operator,
    axis_index,
    check_apart,
    integers,
    listed,
    moved,
    plain,
    rearrange,
    transposed,
)


def _transpose(builder: Builder, attributes: Attributes, x: Value) -> Value:
    rank = len(x.shape)
    order = list(attributes.get("perm") or reversed(range(rank)))
    if sorted(order) != list(range(rank)):
        raise FormatError(f"perm {order} does not fit shape {x.shape}")
    return transposed(builder, x, order)


def _concat(builder: Builder, attributes: Attributes, *parts: Value) -> Value:
    axis = axis_index(attributes["axis"], len(parts[0].shape))
    check_entries(sum(part.size for part in parts))
    if len(constants := [x for x in parts if not isinstance(x, Tensor)]) == len(parts):
        return np.concatenate([x for x in constants if x.size] or constants, axis)
    batches = [batch for part in parts if (batch := batch_of(part))]
    batch = batches[0] if batches else None
    if batch:
        if any(other.axis != batch.axis for other in batches):
            raise mixed_samples("the batch axes of the operands do not line up")
        if batch.axis == axis:
            raise mixed_samples("it joins along the batch axis")
        parts = tuple(for_one_sample(part, batch) for part in parts)

    result: Value = np.concatenate(
        [np.zeros(x.shape) if isinstance(x, Tensor) else x for x in parts], axis
    )
    start = 0
    for part in parts:
        end = start + part.shape[axis]
        if isinstance(part, Tensor):
            window = Window(part.shape[axis], result.shape[axis], offset=-start)
            placed = moved(builder, part, contractions.along(part.shape, axis, window))
            result = builder.add(result, replace(placed, batch=batch))
        start = end
    return result


def for_one_sample(x: Value, batch: Batch) -> Value:
    """A constant that is repeated for each sample of a fixed batch, once."""
    if isinstance(x, Tensor) or batch.size is None:
        return x
    first, *others = np.split(x, batch.size, batch.axis)
    if not all(np.array_equal(first, other) for other in others):
        raise mixed_samples("an operand varies along the batch axis")
    return first


def _slice(
    builder: Builder,
    attributes: Attributes,
    x: Value,
    starts: Value | None = None,
    ends: Value | None = None,
    axes: Value | None = None,
    steps: Value | None = None,
) -> Value:
    firsts = listed(attributes, "starts", starts) or []
    chosen = listed(attributes, "axes", axes) or range(len(firsts))
    strides = listed(attributes, "steps", steps) or [1] * len(firsts)
    lasts = listed(attributes, "ends", ends) or []
    key, batch = [slice(None)] * len(x.shape), batch_of(x)
    for given, start, end, step in zip(chosen, firsts, lasts, strides, strict=True):
        axis = axis_index(given, len(x.shape))
        if batch and batch.axis == axis:
            whole = x.shape[axis] * batch.size if batch.size else 2**31 - 1
            if (start, step) != (0, 1) or end < whole:
                raise mixed_samples("it slices the batch axis")
        # Unlike Python, ONNX starts a backward slice from before the beginning at the beginning.
        key[axis] = slice(max(start, -x.shape[axis]), end, step)
    if not isinstance(x, Tensor):
        return np.asarray(x[tuple(key)])
    picks = [range(length)[part] for length, part in zip(x.shape, key, strict=True)]
    windows = [
        Window(length, len(pick), stride=pick.step if len(pick) > 1 else 0, offset=pick.start)
        for length, pick in zip(x.shape, picks, strict=True)
    ]
    return moved(builder, x, windows)


def _split(
    builder: Builder, attributes: Attributes, x: Value, split: Value | None = None
) -> tuple[Value, ...]:
    axis = axis_index(attributes.get("axis", 0), len(x.shape))
    length, count = x.shape[axis], attributes["output_count"]
    each = -(-length // count)
    sizes = listed(attributes, "split", split) or [each] * (count - 1) + [
        length - each * (count - 1)
    ]
    check_apart(x, [axis], "splits")
    if len(sizes) != count or sum(sizes) != length or min(sizes) < 0:
        raise FormatError(f"an axis of {length} cannot be split into {count} parts of {sizes}")
    return tuple(
        _slice(builder, {"starts": [end - size], "ends": [end], "axes": [axis]}, x)
        for size, end in zip(sizes, np.cumsum(sizes).tolist(), strict=True)
    )


def gather(builder: Builder, attributes: Attributes, x: Value, indices: Value) -> Value:
    index = plain(indices, "index")
    axis, batch = axis_index(attributes.get("axis", 0), len(x.shape)), batch_of(x)
    check_apart(x, [axis], "indexes")
    check_entries(x.size // max(x.shape[axis], 1) * index.size)
    if batch and batch.axis > axis:
        batch = Batch(batch.axis + index.ndim - 1, batch.size)
    if isinstance(x, Tensor):
        picks = np.take(np.arange(x.shape[axis]), index).ravel()
        if window := contractions.progression(picks, x.shape[axis]):
            picked = moved(builder, x, contractions.along(x.shape, axis, window))
            shape = (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
            return Tensor(shape, picked.expression, batch)
    return rearrange(builder, x, lambda values: np.take(values, index, axis), batch)


def _gather_elements(builder: Builder, attributes: Attributes, x: Value, indices: Value) -> Value:
    index, axis = plain(indices, "index"), axis_index(attributes.get("axis", 0), len(x.shape))
    check_apart(x, [axis], "indexes")
    index = np.asarray(for_one_sample(index, batch)) if (batch := batch_of(x)) else index
    key: list[Array] = list(np.indices(index.shape, sparse=True))
    key[axis] = index
    return rearrange(builder, x, lambda values: values[tuple(key)], batch)


def _gather_nd(builder: Builder, attributes: Attributes, x: Value, indices: Value) -> Value:
    index, shared = plain(indices, "index"), attributes.get("batch_dims", 0)
    depth = shared + index.shape[-1]
    check_apart(x, range(len(x.shape)), "indexes")
    check_entries(math.prod(index.shape[:-1]) * math.prod(x.shape[depth:]))
    key = (*np.indices(index.shape[:-1], sparse=True)[:shared], *np.moveaxis(index, -1, 0))
    return rearrange(builder, x, lambda values: values[key], None)


def _pad(
    builder: Builder,
    attributes: Attributes,
    x: Value,
    pads: Value | None = None,
    value: Value | None = None,
    axes: Value | None = None,
) -> Value:
    rank, mode = len(x.shape), attributes.get("mode", b"constant").decode(errors="replace")
    amounts = listed(attributes, "pads", pads) or []
    chosen = [axis_index(axis, rank) for axis in listed(attributes, "axes", axes) or range(rank)]
    if len(amounts) != 2 * len(chosen) or mode not in ("constant", "edge", "reflect", "wrap"):
        raise FormatError(f"pads {amounts} in mode {mode!r} do not fit shape {x.shape}")
    widths = np.zeros((rank, 2), np.int64)
    widths[chosen] = np.reshape(amounts, (2, -1)).T
    check_apart(x, np.flatnonzero(widths.any(axis=1)).tolist(), "pads")
    sizes = [n + sum(pair) for n, pair in zip(x.shape, widths.tolist(), strict=True)]
    if min(sizes, default=0) < 0:
        raise FormatError(f"pads {amounts} remove more than shape {x.shape} holds")
    check_entries(math.prod(sizes))
    if mode != "constant":
        # What is cut away is not reflected or wrapped.
        cuts = zip(x.shape, np.maximum(-widths, 0).tolist(), strict=True)
        kept, added = tuple(slice(a, max(n - b, 0)) for n, (a, b) in cuts), np.maximum(widths, 0)
        return rearrange(builder, x, lambda v: np.pad(v[kept], added, mode), batch_of(x))

    def shifted(values: Array, fill: Any) -> Array:
        """A cut may reach past the values, into what the other side adds."""
        result, sources, targets = np.full(sizes, fill, values.dtype), [], []
        for n, size, (first, _) in zip(x.shape, sizes, widths.tolist(), strict=True):
            start, end = min(max(first, 0), size), max(min(first + n, size), 0)
            targets.append(slice(start, end))
            sources.append(slice(start - first, end - first) if start < end else slice(0))
        result[tuple(targets)] = values[tuple(sources)]
        return result

    fill = attributes.get("value", 0) if value is None else plain(value, "padding value").item()
    if not isinstance(x, Tensor):
        return shifted(x, fill)
    axes_of = zip(x.shape, sizes, widths[:, 0].tolist(), strict=True)
    # An offset beyond these bounds gives nothing but padding too.
    windows = [Window(n, size, offset=min(max(-first, -size), n)) for n, size, first in axes_of]
    inside = moved(builder, replace(x, batch=None), windows)
    padded = builder.add(inside, shifted(np.zeros(x.shape), fill))
    assert isinstance(padded, Tensor)
    return Tensor(padded.shape, padded.expression, x.batch)


def _tile(builder: Builder, _: Attributes, x: Value, repeats: Value) -> Value:
    counts = integers(repeats, "list of repeats")
    if len(counts) != len(x.shape):
        raise FormatError(f"repeats {counts} do not fit shape {x.shape}")
    check_apart(x, [axis for axis, count in enumerate(counts) if count != 1], "repeats")
    check_entries(x.size * math.prod(counts))
    if not isinstance(x, Tensor):
        return np.tile(x, counts)
    shape = tuple(count * length for count, length in zip(counts, x.shape, strict=True))
    check_elements(shape)
    pairs = zip(counts, x.shape, strict=True)
    windows = [
        w
        for count, length in pairs
        for w in (Window.full(1, count), Window.same(length))
        if w.outputs > 1
    ]
    return builder.move(contractions.pooling(windows or [Window.same(1)]), x, shape, x.batch)


OPERATORS: Mapping[str, Operator] = {
    "Concat": _concat,
    "Gather": gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "Pad": _pad,
    "Slice": _slice,
    "Split": _split,
    "Tile": _tile,
    "Transpose": _transpose,
}
