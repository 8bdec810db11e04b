"""One linear map in place of the sum of two on the same operand."""

from __future__ import annotations

import math

import numpy as np

from . import matrices
from .axes import MAX_WINDOWS, aligned, read_axes, reordered, simplified, written_axes
from .contractions import kernel_of, weighted
from .folding import GROWTH, MAX_SPELLED, SLACK, can_spell
from .linear import Contraction, Linear, Sparse
from .matrices import Array, check_weights
from .windows import Window


def total(left: Linear, right: Linear) -> Linear | None:
    """None if no contraction is the sum, and its sparse matrix would be too large."""
    if isinstance(left, Contraction) and isinstance(right, Contraction):
        both = aligned(left, right, reads=False)
        if both and (result := _contraction(*map(_sorted, both))):
            return simplified(result)
    if not can_spell(left, right):
        return None
    return simplified(Sparse(matrices.total(left.sparse(), right.sparse())))


def _sorted(c: Contraction) -> Contraction:
    """With its axes of length 1 last, since their places mean nothing."""
    windows = written_axes(c) + [index for index in c.order if c.windows[index].outputs == 1]
    return reordered(c, windows, read_axes(c) + [i for i in windows if c.windows[i].inputs == 1])


def _contraction(a: Contraction, b: Contraction) -> Contraction | None:
    if (a.order, a.input_shape, a.output_shape) != (b.order, b.input_shape, b.output_shape):
        return None
    windows = [_union(*pair) for pair in zip(a.windows, b.windows, strict=True)]
    size = math.prod(map(_weights, a.windows, b.windows, windows))
    # Zeros would pile up over a long sum, so they are let in only where there is no other way.
    slack = 1 if can_spell(a, b) else SLACK
    if (
        len(windows) > MAX_WINDOWS
        or math.prod(window.uses for window in windows) > slack * (a.uses + b.uses)
        or size > max(MAX_SPELLED, GROWTH * (a.weights.size + b.weights.size))
    ):
        return None
    check_weights(size, 24)
    kernels = []
    for c in (a, b):
        kernel = kernel_of(c.windows, c.weights)
        for index, (own, window) in enumerate(zip(c.windows, windows, strict=True)):
            kernel = _widened(kernel, 2 * index, own, window)
        kernels.append(kernel)
    return weighted(windows, np.add(*kernels, dtype=np.float64), a.order)


def _union(a: Window, b: Window) -> Window:
    """A window that reads all that either does."""
    if a.stride != b.stride:
        return Window.full(a.inputs, a.outputs)
    ends = [w.offset + w.dilation * tap for w in (a, b) for tap in (0, w.taps - 1)]
    dilation = math.gcd(a.offset - b.offset, *(w.dilation for w in (a, b) if w.taps > 1)) or 1
    taps = (max(ends) - min(ends)) // dilation + 1
    return Window(a.inputs, a.outputs, taps, a.stride, dilation, min(ends))


def _weights(a: Window, b: Window, union: Window) -> int:
    varies = a.weights_per_output or b.weights_per_output or a.stride != b.stride
    return (union.outputs if varies else 1) * union.taps


def _widened(kernel: Array, axis: int, own: Window, union: Window) -> Array:
    """The weights of `own`, whose outputs and taps are from `axis` on, for the taps of `union`."""
    if own[:6] == union[:6]:
        return kernel
    source = np.moveaxis(kernel, (axis, axis + 1), (0, 1))
    if own.stride == union.stride:
        result = np.zeros((len(source), union.taps, *source.shape[2:]))
        read = own.offset + own.dilation * np.arange(own.taps)
        result[:, (read - union.offset) // union.dilation] = source
    else:
        result = np.zeros((union.outputs, union.taps, *source.shape[2:]))
        output, tap, read = own.terms()
        result[output, read] = source[output % source.shape[0], tap % source.shape[1]]
    return np.moveaxis(result, (0, 1), (axis, axis + 1))
