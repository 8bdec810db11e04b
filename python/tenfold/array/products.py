"""Sums of products: matrix products, convolution and pooling, with either operand encrypted."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from .._native import Operation, Product
from .._util.conversion import MAX_ELEMENTS
from ..errors import FormatError, ShapeError
from . import elementwise
from .contractions import contract
from .operands import broadcast_shape, is_encrypted, numpy_rules, together
from .packing import reserve
from .prepared import Prepared

if TYPE_CHECKING:
    from .array import EncryptedArray


def _operands(a: Any, b: Any) -> tuple[Any, Any]:
    def plain(x: EncryptedArray, values: Any) -> Any:
        is_ready = isinstance(values, Prepared) and x._vector.takes(values)
        return values if is_ready else x._scheme._plain(values, "the operand")

    if is_encrypted(a) and is_encrypted(b):
        a, b = together(a, b)
        return a, b
    if is_encrypted(a):
        return a, plain(a, b)
    if is_encrypted(b):
        return plain(b, a), b
    raise FormatError("neither operand is encrypted. Encrypt one, or use NumPy.")


def contracted(a: EncryptedArray, b: EncryptedArray, product: Product) -> EncryptedArray:
    """Both are of one context."""
    return a._with(*a._vector.product(a._packing, b._vector, b._packing, product))


def _with_plain(a: Any, b: Any, operation: Operation) -> EncryptedArray:
    return contract(a, operation, b) if is_encrypted(a) else contract(b, operation, a)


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
    broadcast_shape(a.shape[:-2], b.shape[:-2])
    if is_encrypted(a) and is_encrypted(b):
        return contracted(a, b, Product.matmul(a.shape, b.shape))
    return _with_plain(a, b, Operation.matmul(a.shape, b.shape, is_encrypted(a)))


def dot(a: Any, b: Any) -> EncryptedArray:
    a, b = _operands(a, b)
    if not a.ndim or not b.ndim:
        product: EncryptedArray = a * b
        return product
    _check_inner(a, b, "dot product")
    if b.ndim <= 2:
        return matmul(a, b)
    if is_encrypted(a) and is_encrypted(b):
        return contracted(a, b, Product.dot(a.shape, b.shape))
    return _with_plain(a, b, Operation.dot(a.shape, b.shape, is_encrypted(a)))


def _pair(value: Any, name: str, least: int) -> tuple[int, int]:
    with numpy_rules(f"use this {name}"):
        height, width = map(operator.index, np.broadcast_to(value, 2))
    if min(height, width) < least:
        raise ShapeError(f"{name} is {value}. Give one or two whole numbers of {least} or more.")
    # No image is so large, so a larger number acts the same, or is refused the same.
    return min(height, 2 * MAX_ELEMENTS), min(width, 2 * MAX_ELEMENTS)


def conv2d(
    x: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0
) -> EncryptedArray:
    """Cross-correlation with zero padding, as in PyTorch.

    `x` is `(batch, channels, height, width)`, with or without the batch, and `weight` is
    `(filters, channels, rows, columns)`. One image and one kernel may also be 2-d.
    """
    x, weight = _operands(x, weight)
    stride, padding = _pair(stride, "stride", 1), _pair(padding, "padding", 0)
    operation = Operation.conv2d(x.shape, weight.shape, stride, padding, True)
    if not is_encrypted(weight):
        result = contract(x, operation, weight)
    elif is_encrypted(x):
        result = contracted(x, weight, Product.conv2d(x.shape, weight.shape, stride, padding))
    else:
        images = _padded(weight._scheme._plain(x, "the operand"), padding) if any(padding) else x
        operation = Operation.conv2d(images.shape, weight.shape, stride, (0, 0), False)
        result = contract(weight, operation, images)
    if bias is None:
        return result
    if not is_encrypted(bias):
        bias = result._scheme._plain(bias, "the bias")
    single = weight.ndim == 2
    if bias.ndim > 1 or bias.size not in (1, 1 if single else weight.shape[0]):
        raise ShapeError(f"the bias has shape {bias.shape}. Give one value for each filter.")
    return elementwise.add(result, bias.reshape(() if single else (-1, 1, 1)))


def _padded(images: Any, padding: tuple[int, int]) -> Any:
    (top, side), (height, width) = padding, images.shape[-2:]
    shape = (*images.shape[:-2], height + 2 * top, width + 2 * side)
    reserve(float(np.prod(shape)))
    padded = np.zeros(shape, images.dtype)
    padded[..., top : top + height, side : side + width] = images
    return padded


def avg_pool2d(
    x: EncryptedArray, kernel_size: Any, stride: Any = None, padding: Any = 0
) -> EncryptedArray:
    """The mean of each window of the last two axes, counting padding as zeros, as in PyTorch."""
    kernel = _pair(kernel_size, "kernel_size", 1)
    if not is_encrypted(x) or x.ndim < 2:
        raise ShapeError("pooling needs an encrypted array of two axes or more. Give one.")
    steps = kernel if stride is None else _pair(stride, "stride", 1)
    operation = Operation.pool(x.shape, kernel, steps, _pair(padding, "padding", 0))
    share = x._scheme._plain(x._scheme._reciprocal(kernel[0] * kernel[1]), "the mean")
    return contract(x, operation, share)
