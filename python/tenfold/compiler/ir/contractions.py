"""The contractions of the common operations."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from .linear import Contraction, Linear, Sparse
from .matrices import ABSENT, Array, Shape, picking_matrix
from .strided import view
from .windows import Window

_ONE = np.ones(())


def flattened(weights: Array) -> tuple[Array, list[int]]:
    """Flat weights, and each axis's stride in them, which is zero where they are broadcast.

    Floats that lie in one block, in any order of the axes, are not copied.
    """
    stored = weights[(*(slice(None if step else 1) for step in weights.strides), ...)]
    if stored.dtype not in (np.float32, np.float64):
        stored = stored.astype(np.float64)
    order = sorted(range(stored.ndim), key=lambda axis: -abs(stored.strides[axis]))
    strides, step = [0] * stored.ndim, 1
    for axis in reversed(order):
        strides[axis] = step if stored.shape[axis] > 1 else 0
        step *= stored.shape[axis]
    return stored.transpose(order).ravel(), strides


def weighted(
    windows: Sequence[Window], kernel: Array, order: Sequence[int] | None = None
) -> Contraction:
    """`kernel` has two axes for each window, its outputs and its taps. Either may be broadcast."""
    weights, strides = flattened(kernel)
    placed = (
        window._replace(weights_per_output=per_output, weights_per_tap=per_tap)
        for window, per_output, per_tap in zip(windows, strides[::2], strides[1::2], strict=True)
    )
    return Contraction(tuple(placed), weights, tuple(order or range(len(windows))))


def kernel_of(windows: Sequence[Window], weights: Array) -> Array:
    """The weights as `weighted` takes them."""
    lengths = [length for w in windows for length in (w.outputs, w.taps)]
    steps = [step for w in windows for step in (w.weights_per_output, w.weights_per_tap)]
    return view(weights, lengths, steps)


def pooling(windows: Sequence[Window], factors: Array = _ONE) -> Contraction:
    """The sum over these windows, times `factors`, which broadcast to the result.

    With one tap for each window, that is a slice, a flip or padding.
    """
    weights, strides = flattened(np.broadcast_to(factors, [w.outputs for w in windows]))
    placed = (w._replace(weights_per_output=s) for w, s in zip(windows, strides, strict=True))
    return Contraction(tuple(placed), weights, tuple(range(len(windows))))


def identity(size: int) -> Contraction:
    return pooling([Window.same(size)])


def along(shape: Shape, axis: int, window: Window) -> list[Window]:
    """Windows that leave all other axes as they are."""
    return [window if i == axis else Window.same(length) for i, length in enumerate(shape)]


def transposition(shape: Shape, axes: Sequence[int]) -> Contraction:
    windows = tuple(Window.same(shape[axis]) for axis in axes)
    return Contraction(windows, np.ones(1), tuple(np.argsort(axes).tolist()))


def progression(index: Array, length: int) -> Window | None:
    """The window that picks these elements of an axis, if they are evenly spaced."""
    steps = np.diff(index)
    if not index.size or (index == ABSENT).any() or (steps != steps[:1]).any():
        return None
    return Window(length, len(index), stride=int(steps[:1].sum()), offset=int(index[0]))


def picking(index: Array, length: int) -> Linear:
    """Picks these elements of a vector, or zero for ABSENT."""
    window = progression(index, length)
    return pooling([window]) if window else Sparse(picking_matrix(index, length))


def product(
    shape: Shape, full: Shape, factors: Array = _ONE, summed: Collection[int] = ()
) -> Contraction:
    """`(x * factors).sum(summed)`, where `x` has `shape` and both broadcast to `full`."""
    weights, strides = flattened(np.broadcast_to(factors, full))
    lengths, windows = (1,) * (len(full) - len(shape)) + shape, []
    for axis, (own, length, step) in enumerate(zip(lengths, full, strides, strict=True)):
        if axis in summed:
            windows.append(Window.full(length, 1)._replace(weights_per_tap=step))
        else:
            windows.append(Window(own, length, stride=int(own > 1), weights_per_output=step))
    return Contraction(tuple(windows), weights, tuple(range(len(full))))


def loop(lengths: Shape, read: Sequence[int], written: Sequence[int]) -> Contraction:
    """Sums over the indices that are only read, and repeats along those that are only written."""
    indices = [*written, *(i for i in read if i not in written)]
    windows = (
        Window.same(lengths[i])
        if i in read and i in written
        else Window.full(lengths[i] if i in read else 1, lengths[i] if i in written else 1)
        for i in indices
    )
    order = [*map(indices.index, read), *(at for at, i in enumerate(indices) if i not in read)]
    return Contraction(tuple(windows), np.ones(1), tuple(order))


def dense(matrix: Array) -> Contraction:
    """`matrix @ x`. Zeros are entries too, so that the public packing does not show them."""
    return weighted([Window.full(matrix.shape[1], matrix.shape[0])], matrix)


def convolution(images: int, groups: int, windows: Sequence[Window], kernel: Array) -> Contraction:
    """Of `(images, channels, ...)`, with a kernel of `(filters, channels of a group, ...)`."""
    weights, (per_filter, per_channel, *steps) = flattened(kernel)
    filters, channels = kernel.shape[0] // groups, kernel.shape[1]
    placed = (
        Window.same(images),
        Window.same(groups)._replace(weights_per_output=per_filter * filters),
        Window.full(channels, filters)._replace(
            weights_per_output=per_filter, weights_per_tap=per_channel
        ),
        *(w._replace(weights_per_tap=step) for w, step in zip(windows, steps, strict=True)),
    )
    return Contraction(placed, weights, tuple(range(len(placed))))
