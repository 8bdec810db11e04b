"""Sums of products: matrix products, convolution and pooling, with either operand encrypted."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .._util.conversion import MAX_ELEMENTS
from ..errors import FormatError, ShapeError
from . import elementwise, maps, ranges
from .operands import broadcast_shape, is_encrypted, numpy_rules, together
from .packing import ABSENT, Shape, reserve

if TYPE_CHECKING:
    from .array import EncryptedArray

# Lays out an operand's values or places with the summed axis first. It is told what zero is.
Arrange: TypeAlias = Callable[[NDArray[Any], int], NDArray[Any]]


def _operands(a: Any, b: Any) -> tuple[Any, Any]:
    if is_encrypted(a) and is_encrypted(b):
        a, b = together(a, b)
        return a, b
    if is_encrypted(a):
        return a, a._scheme._plain(b, "the operand")
    if is_encrypted(b):
        return b._scheme._plain(a, "the operand"), b
    raise FormatError("neither operand is encrypted. Encrypt one, or use NumPy.")


def _contract(
    a: Any, lay_a: Arrange, b: Any, lay_b: Arrange, shape: Shape | None
) -> EncryptedArray:
    """`(lay_a(a) * lay_b(b)).sum(0).reshape(shape)`, without forming more than it must."""
    if not is_encrypted(a):
        return _contract(b, lay_b, a, lay_a, shape)
    view = a._view()
    left = view.at(lay_a(view.places, ABSENT))
    right = lay_b(b._packing.places(), ABSENT) if is_encrypted(b) else lay_b(b, 0)
    full = broadcast_shape(left.places.shape[1:], right.shape[1:])
    packing = a._packing.like(full if shape is None else shape)
    rows = packing.places().reshape(full)
    if is_encrypted(b):
        return a._with(maps.contract(left, b._view().at(right), rows, packing), packing)
    return ranges.magnified(a, a._with(maps.apply(left, rows, right, packing.size), packing))


def _check_inner(a: Any, b: Any, name: str) -> None:
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ShapeError(
            f"cannot take the {name} of shapes {a.shape} and {b.shape}. The first's last axis must "
            "be as long as the second's last but one, or its only one."
        )


def matmul(a: Any, b: Any) -> EncryptedArray:
    a, b = _operands(a, b)
    _check_inner(a, b, "matrix product")
    if a.ndim == b.ndim == 1:
        product: EncryptedArray = a * b
        return product.sum()
    stack = broadcast_shape(a.shape[:-2], b.shape[:-2])
    shape = stack + a.shape[-2:-1] + (b.shape[-1:] if b.ndim > 1 else ())

    def stacked(matrix: NDArray[Any]) -> NDArray[Any]:
        return matrix.reshape((1,) * (len(stack) + 2 - matrix.ndim) + matrix.shape)

    def rows(values: NDArray[Any], zero: int) -> NDArray[Any]:
        return np.moveaxis(stacked(values), -1, 0)[..., None]

    def columns(values: NDArray[Any], zero: int) -> NDArray[Any]:
        matrix = stacked(values[:, None] if values.ndim == 1 else values)
        return np.moveaxis(matrix, -2, 0)[..., None, :]

    return _contract(a, rows, b, columns, shape)


def dot(a: Any, b: Any) -> EncryptedArray:
    a, b = _operands(a, b)
    if not a.ndim or not b.ndim:
        product: EncryptedArray = a * b
        return product
    _check_inner(a, b, "dot product")
    if b.ndim <= 2:
        return matmul(a, b)

    def first(values: NDArray[Any], zero: int) -> NDArray[Any]:
        return np.expand_dims(np.moveaxis(values, -1, 0), tuple(range(1 - b.ndim, 0)))

    def second(values: NDArray[Any], zero: int) -> NDArray[Any]:
        return np.expand_dims(np.moveaxis(values, -2, 0), tuple(range(1, a.ndim)))

    return _contract(a, first, b, second, None)


def _pair(value: Any, name: str, least: int) -> tuple[int, int]:
    with numpy_rules(f"use this {name}"):
        height, width = map(operator.index, np.broadcast_to(value, 2))
    if min(height, width) < least:
        raise ShapeError(f"{name} is {value}. Give one or two whole numbers of {least} or more.")
    return height, width


def _windows(
    images: NDArray[Any], zero: int, kernel: Shape, stride: Any, padding: Any
) -> NDArray[Any]:
    """Axes: the kernel's two, the images' leading ones, then the output's two."""
    (down, across), (top, side) = _pair(stride, "stride", 1), _pair(padding, "padding", 0)
    height, width = images.shape[-2] + 2 * top, images.shape[-1] + 2 * side
    if not (0 < kernel[0] <= height and 0 < kernel[1] <= width) or not images.size:
        raise ShapeError(
            f"a window of {kernel} does not fit images of shape {images.shape}, padded to "
            f"{(height, width)}. Use a smaller window or more padding."
        )
    if images[..., 0, 0].size * height * width > MAX_ELEMENTS:
        raise ShapeError("the padded images are beyond 2**30 values. Use less padding.")
    reserve(images[..., 0, 0].size * height * width)
    padded = np.full((*images.shape[:-2], height, width), zero, images.dtype)
    padded[..., top : height - top, side : width - side] = images
    windows = sliding_window_view(padded, kernel, axis=(-2, -1))[..., ::down, ::across, :, :]
    return np.moveaxis(windows, (-2, -1), (0, 1))


def conv2d(
    x: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0
) -> EncryptedArray:
    """Cross-correlation with zero padding, as in PyTorch.

    `x` is `(batch, channels, height, width)`, with or without the batch, and `weight` is
    `(filters, channels, rows, columns)`. One image and one kernel may also be 2-d.
    """
    x, weight = _operands(x, weight)
    single = x.ndim == weight.ndim == 2
    channels = 1 if x.ndim == 2 else x.shape[-3] if x.ndim in (3, 4) else None
    if not single and (weight.ndim != 4 or weight.shape[1] != channels):
        raise ShapeError(
            f"cannot convolve shape {x.shape} with {weight.shape}. Give (batch, channels, height, "
            "width), and (filters, channels, rows, columns)."
        )

    def patches(values: NDArray[Any], zero: int) -> NDArray[Any]:
        images = values[None] if values.ndim == 2 else values
        windows = np.moveaxis(_windows(images, zero, weight.shape[-2:], stride, padding), -3, 0)
        reserve(windows.size)
        taps = windows.reshape(-1, *windows.shape[3:])
        return taps if single else np.expand_dims(taps, -3)

    def filters(values: NDArray[Any], zero: int) -> NDArray[Any]:
        if single:
            return values.reshape(-1, 1, 1)
        taps = np.moveaxis(values, 0, -1).reshape(-1, len(values), 1, 1)
        return taps[:, None] if x.ndim == 4 else taps

    result = _contract(x, patches, weight, filters, None)
    if bias is None:
        return result
    if not is_encrypted(bias):
        bias = result._scheme._plain(bias, "the bias")
    if bias.ndim > 1 or bias.size not in (1, 1 if single else weight.shape[0]):
        raise ShapeError(f"the bias has shape {bias.shape}. Give one value for each filter.")
    return elementwise.add(result, bias.reshape(() if single else (-1, 1, 1)))


def avg_pool2d(
    x: EncryptedArray, kernel_size: Any, stride: Any = None, padding: Any = 0
) -> EncryptedArray:
    """The mean of each window of the last two axes, counting padding as zeros, as in PyTorch."""
    kernel = _pair(kernel_size, "kernel_size", 1)
    if not is_encrypted(x) or x.ndim < 2:
        raise ShapeError("pooling needs an encrypted array of two axes or more. Give one.")
    view = x._view()
    windows = _windows(view.places, ABSENT, kernel, kernel if stride is None else stride, padding)
    share = x._scheme._plain(x._scheme._reciprocal(kernel[0] * kernel[1]), "the mean")
    packing = x._packing.like(windows.shape[2:])
    return x._with(maps.apply(view.at(windows), packing.places(), share, packing.size), packing)
