"""Contractions in the clear, as matrix products of strided views.

Each window is two loops, over taps and over outputs. A loop steps through the operand, the weights
and the result by a stride of each, so the transpose is the same loops with two of those exchanged.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .matrices import Array
from .windows import Window

Weigh = Callable[[Array], Array]

# The elements of a part's im2col and result, which should stay in the cache.
_PART = 1 << 18
# With fewer columns than this, a matrix product waits for its weights to come from memory.
_LEAST_COLUMNS = 512
# Weights that need converting are converted this many at a time.
_BLOCK = 1 << 20
# Up to this many terms, adding whole slices beats NumPy's short inner loops.
_FEW = 8


class _Loop(NamedTuple):
    length: int
    source: int
    weights: int
    target: int
    # Whether its steps write where those of another loop do, and so must be taken one by one.
    serial: bool = False


def row_major(shape: Sequence[int]) -> list[int]:
    """The stride of each axis, in elements."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def view(flat: Array, shape: Sequence[int], strides: Sequence[int], start: int = 0) -> Array:
    """Strides are in elements. An axis whose stride is zero gets length 1, to be broadcast."""
    lengths = [length if stride else 1 for length, stride in zip(shape, strides, strict=True)]
    moves = [stride * (length - 1) for length, stride in zip(lengths, strides, strict=True)]
    # NumPy does not check a strided view.
    assert flat.ndim == 1
    assert flat.flags.c_contiguous
    assert start + sum(min(move, 0) for move in moves) >= 0
    assert start + sum(max(move, 0) for move in moves) < flat.size
    return as_strided(flat[start:], lengths, [stride * flat.itemsize for stride in strides])


def contract(
    windows: Sequence[Window], order: Sequence[int], weights: Array, x: Array, weigh: Weigh | None
) -> Array:
    """The result for each row of `x`, in its type."""
    shape, inside = _padded(windows, order, len(x))
    if math.prod(shape) == x.size:
        source = np.ascontiguousarray(x)
    else:
        source = np.zeros(shape, x.dtype)
        source[inside] = x.reshape(source[inside].shape)
    result = np.zeros((len(x), math.prod(w.outputs for w in windows)), x.dtype)
    batch, loops, start = _loops(windows, order, shape)
    nest = [batch, *itertools.chain(*loops)]
    _run(nest, (source.ravel(), start), weights, (result.ravel(), 0), weigh)
    return result


def contract_transposed(
    windows: Sequence[Window], order: Sequence[int], weights: Array, y: Array, weigh: Weigh | None
) -> Array:
    if all(turned := [_turned(windows[index]) for index in order]):
        return contract([w for w in turned if w], np.argsort(order).tolist(), weights, y, weigh)
    shape, inside = _padded(windows, order, len(y))
    result = np.zeros(shape, y.dtype)
    batch, loops, start = _loops(windows, order, shape)
    nest = [batch]
    for taps, outputs in (loops[index] for index in order):
        sliding = outputs.source != 0 and min(taps.length, outputs.length) > 1
        fewer, more = sorted((taps, outputs), key=lambda loop: loop.length)
        nest += [fewer._replace(serial=sliding), more]
    nest = [loop._replace(source=loop.target, target=loop.source) for loop in nest]
    _run(nest, (y.ravel(), 0), weights, (result.ravel(), start), weigh)
    return result[inside].reshape(len(y), -1)


def _turned(w: Window) -> Window | None:
    """The window of the transpose, if it has one. Gathering terms is faster than scattering."""
    per_output, per_tap = w.weights_per_output, w.weights_per_tap
    if w.elementwise:
        return w
    if w.dense:
        return Window(w.outputs, w.inputs, w.outputs, 0, 1, 0, per_tap, per_output)
    if w.stride != 1 or per_output:
        return None
    return Window(w.outputs, w.inputs, w.taps, 1, -w.dilation, -w.offset, 0, per_tap)


def _padded(
    windows: Sequence[Window], order: Sequence[int], count: int
) -> tuple[list[int], tuple[slice, ...]]:
    """The shape of `count` operands with their padding, and where the operands lie in it."""
    ordered = [windows[index] for index in order]
    inside = (slice(w.padding[0], w.padding[0] + w.inputs) for w in ordered)
    return [count, *(w.inputs + sum(w.padding) for w in ordered)], (slice(None), *inside)


def _loops(
    windows: Sequence[Window], order: Sequence[int], padded: Sequence[int]
) -> tuple[_Loop, list[tuple[_Loop, _Loop]], int]:
    """The batch's loop, each window's over its taps and its outputs, and the first index read."""
    width, *sources = row_major(padded)
    height, *targets = row_major([padded[0], *(w.outputs for w in windows)])
    loops, start = [], 0
    for index, (w, target) in enumerate(zip(windows, targets, strict=True)):
        source = sources[order.index(index)]
        taps = _Loop(w.taps, w.dilation * source, w.weights_per_tap, 0)
        loops.append((taps, _Loop(w.outputs, w.stride * source, w.weights_per_output, target)))
        start += (w.offset + w.padding[0]) * source
    return _Loop(padded[0], width, 0, height), loops, start


def _run(
    nest: Sequence[_Loop],
    source: tuple[Array, int],
    weights: Array,
    target: tuple[Array, int],
    weigh: Weigh | None,
) -> None:
    """Fills the target, which starts as zeros. Both ends are a flat array and a first index."""
    nest = [nest[0], *(loop for loop in nest[1:] if loop.length > 1)]
    lengths = [loop.length for loop in nest]
    x = view(source[0], lengths, [loop.source for loop in nest], source[1])
    kernel = view(weights, lengths, [loop.weights for loop in nest])
    y = view(target[0], lengths, [loop.target for loop in nest], target[1])
    summed = [axis for axis, loop in enumerate(nest) if not loop.target]
    serial = [axis for axis, loop in enumerate(nest) if loop.serial]
    columns = [i for i, loop in enumerate(nest) if loop.source and loop.target and not loop.weights]
    weighted = sorted(range(len(nest)), key=lambda axis: -nest[axis].weights)
    converted = weigh is not None or kernel.dtype != x.dtype
    blocks = list(_parts(kernel.shape, weighted, _BLOCK if converted else kernel.size))
    for block in blocks:
        w = _part(kernel, block).astype(x.dtype, copy=False)
        w = w if weigh is None else weigh(w)
        read, written = _part(x, block), _part(y, block)
        each = (read.size + written.size) // math.prod(lengths[axis] for axis in columns)
        most = max(_PART // each, min(w.size // each, _LEAST_COLUMNS), 1)
        for part in _parts(lengths, columns, most):
            values, place = summed_product(_part(read, part), w, summed), _part(written, part)
            if not serial and len(blocks) == 1:
                place[...] = values
                continue
            for step in _parts(place.shape, serial, 1):
                np.add(total := _part(place, step), _part(values, step), out=total)


def _parts(shape: Sequence[int], axes: Sequence[int], most: int) -> Iterator[dict[int, slice]]:
    """Cuts these axes, the first ones first, into boxes of at most `most` elements."""
    cuts = []
    for axis in reversed(axes):
        step = max(min(most, shape[axis]), 1)
        # Equal steps leave no short one at the end.
        step = -(-shape[axis] // -(-shape[axis] // step))
        if step < shape[axis]:
            cuts.append([(axis, slice(at, at + step)) for at in range(0, shape[axis], step)])
        most //= shape[axis]
    return map(dict, itertools.product(*reversed(cuts)))


def _part(array: Array, box: dict[int, slice]) -> Array:
    whole = slice(None)
    return array[tuple(box.get(i, whole) if n > 1 else whole for i, n in enumerate(array.shape))]


def summed_product(x: Array, w: Array, axes: Sequence[int]) -> Array:
    """`(x * w).sum(axes, keepdims=True)` for arrays of one rank, without forming `x * w`."""
    for axis in axes:
        if w.shape[axis] == 1:
            x = _sum(x, axis)
        elif x.shape[axis] == 1:
            w = _sum(w, axis)
    # In the order of the weights, which are then a matrix as they lie.
    varying = sorted((i for i, n in enumerate(w.shape) if n > 1), key=lambda i: -w.strides[i])
    inner = [axis for axis in varying if axis in axes]
    rows = [axis for axis in varying if x.shape[axis] == 1]
    if not inner or (not rows and math.prod(w.shape[axis] for axis in inner) <= _FEW // 2):
        first, *others = _parts(w.shape, inner, 1)
        result: Array = _part(x, first) * _part(w, first)
        for tap in others:
            result += _part(x, tap) * _part(w, tap)
        return result
    shared = [axis for axis in varying if axis not in inner + rows]
    columns = [axis for axis, n in enumerate(x.shape) if n > 1 and axis not in varying]
    left, right = _matrices(w, shared, rows, inner), _matrices(x, shared, inner, columns)
    # The last axis of the result is best contiguous.
    if max(rows, default=-1) > max(columns, default=-1):
        result, kept = right.swapaxes(1, 2) @ left.swapaxes(1, 2), shared + columns + rows
    else:
        result, kept = left @ right, shared + rows + columns
    result = result.reshape([max(x.shape[axis], w.shape[axis]) for axis in kept])
    dropped = tuple(axis for axis in range(x.ndim) if axis not in kept)
    return np.expand_dims(result.transpose(np.argsort(kept).tolist()), dropped)


def _sum(x: Array, axis: int) -> Array:
    if x.shape[axis] > _FEW:
        return np.asarray(x.sum(axis, keepdims=True))
    first, *others = (_part(x, tap) for tap in _parts(x.shape, [axis], 1))
    return sum(others, first)


def _matrices(x: Array, *groups: list[int]) -> Array:
    """A stack of matrices that BLAS can take, each group of axes merged into one."""
    axes = list(itertools.chain(*groups))
    sizes = [math.prod(x.shape[axis] for axis in group) for group in groups]
    stack = x.transpose(axes + [i for i in range(x.ndim) if i not in axes]).reshape(sizes)
    return stack if stack[0].flags.forc else np.ascontiguousarray(stack)
