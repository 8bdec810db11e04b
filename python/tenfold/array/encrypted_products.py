"""Sums of products of two encrypted arrays, whose shapes have been checked."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from . import maps
from .packing import ABSENT, Places, Shape, reserve

if TYPE_CHECKING:
    from .array import EncryptedArray

# Larger products are done in pieces, which bounds their memory.
_PRODUCTS_AT_ONCE = 1 << 20


def _contract(
    a: EncryptedArray, left: Places, b: EncryptedArray, right: Places, shape: Shape | None = None
) -> EncryptedArray:
    """The sum over the first axis of the product of the elements at these places.

    The terms are laid one after another, each as long as the result's room, so a fold sums them.
    """
    full = np.broadcast_shapes(left.shape[1:], right.shape[1:])
    packing = a._packing.like(full if shape is None else shape)
    length, places = packing.room, packing.places().reshape(full)
    step = max(_PRODUCTS_AT_ONCE // length, 1)
    parts = []
    for start in range(0, max(len(left), 1), step):
        count = min(step, len(left) - start)
        reserve(count * length)
        rows = np.add.outer(np.arange(count) * length, places)
        size = max(count - 1, 0) * length + packing.size
        first, second = (
            maps.move(maps.View(x._vector, at[start : start + count], x.size), rows, size)
            for x, at in ((a, left), (b, right))
        )
        parts.append(first.multiply(second).fold(length, packing.size))
    return a._with(functools.reduce(lambda total, part: total.add(part), parts), packing)


def matmul(a: EncryptedArray, b: EncryptedArray) -> EncryptedArray:
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = stack + a.shape[-2:-1] + (b.shape[-1:] if b.ndim > 1 else ())

    def stacked(matrix: Places) -> Places:
        return matrix.reshape((1,) * (len(stack) + 2 - matrix.ndim) + matrix.shape)

    rows = np.moveaxis(stacked(a._packing.places()), -1, 0)[..., None]
    matrix = stacked(b._packing.places()[:, None] if b.ndim == 1 else b._packing.places())
    return _contract(a, rows, b, np.moveaxis(matrix, -2, 0)[..., None, :], shape)


def dot(a: EncryptedArray, b: EncryptedArray) -> EncryptedArray:
    first = np.expand_dims(np.moveaxis(a._packing.places(), -1, 0), tuple(range(1 - b.ndim, 0)))
    second = np.expand_dims(np.moveaxis(b._packing.places(), -2, 0), tuple(range(1, a.ndim)))
    return _contract(a, first, b, second)


def conv2d(
    x: EncryptedArray, weight: EncryptedArray, stride: tuple[int, int], padding: tuple[int, int]
) -> EncryptedArray:
    images = x._packing.places()[None] if x.ndim == 2 else x._packing.places()
    widths = [(0, 0)] * (images.ndim - 2) + [(side, side) for side in padding]
    reserve(float(np.prod(np.add(images.shape, np.sum(widths, axis=1)))))
    padded = np.pad(images, widths, constant_values=ABSENT)
    windows = sliding_window_view(padded, weight.shape[-2:], axis=(-2, -1))
    windows = np.moveaxis(windows[..., :: stride[0], :: stride[1], :, :], (-5, -2, -1), (0, 1, 2))
    reserve(windows.size)
    patches, kernels = windows.reshape(-1, *windows.shape[3:]), weight._packing.places()
    if weight.ndim == 2:
        return _contract(x, patches, weight, kernels.reshape(-1, 1, 1))
    taps = np.moveaxis(kernels, 0, -1).reshape(-1, len(kernels), 1, 1)
    return _contract(x, np.expand_dims(patches, -3), weight, taps[:, None] if x.ndim == 4 else taps)
