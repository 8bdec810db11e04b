"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from tenfold._native import Product
from tenfold.compiler.ir import contractions, products
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.matrices import check_entries
from tenfold.compiler.ir.tensor import (
    Batch,
    Tensor,
    Value,
    batch_of,
    broadcast,
    check_elements,
    mixed_samples,
)
from tenfold.errors import FormatError

from .operands import Attributes, Operator, drop_axis, insert_axis, transposed


def _transpose(builder: Builder, x: Value) -> Value:
    """Swaps the last two axes."""
    rank = len(x.shape)
    return transposed(builder, x, [*range(rank - 2), rank - 1, rank - 2])


def matmul(builder: Builder, _: Attributes, left: Value, right: Value) -> Value:
    problem = FormatError(f"shapes {left.shape} and {right.shape} cannot be multiplied")
    if not left.shape or not right.shape:
        raise problem
    a = insert_axis(left, 0) if len(left.shape) == 1 else left
    b = insert_axis(right, 1) if len(right.shape) == 1 else right
    for batch, summed in ((batch_of(a), len(a.shape) - 1), (batch_of(b), len(b.shape) - 2)):
        if batch and batch.axis == summed:
            raise mixed_samples("the product sums over the batch axis")
    if a.shape[-1] != b.shape[-2]:
        raise problem
    # As (..., m, k, 1) and (..., 1, k, n), the product is a broadcast one, summed over k.
    result = _contract(builder, insert_axis(a, len(a.shape)), insert_axis(b, len(b.shape) - 2))
    if len(left.shape) == 1:
        result = drop_axis(result, len(result.shape) - 2)
    if len(right.shape) == 1:
        result = drop_axis(result, len(result.shape) - 1)
    return result


def _contract(builder: Builder, a: Value, b: Value) -> Value:
    """The sum of `a * b` over the last axis but one."""
    full, batch = broadcast((a.shape, batch_of(a)), (b.shape, batch_of(b)))
    shape = (*full[:-2], full[-1])
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        check_entries(math.prod(shape))
        return np.asarray(a[..., 0] @ b[..., 0, :, :])
    check_elements(shape)
    check_elements(full[-2:-1])
    batch = batch and Batch(min(batch.axis, len(shape) - 1), batch.size)
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        loop = Product.matmul(a.shape[:-1], (*b.shape[:-3], *b.shape[-2:]))
        return products.product(builder, loop, a, b, batch)
    x, weights = (a, b) if isinstance(a, Tensor) else (b, a)
    assert not isinstance(weights, Tensor)
    matrix = contractions.product(x.shape, full, weights, summed=[len(full) - 2])
    return builder.linear(matrix, x, shape, batch)


def _gemm(
    builder: Builder, attributes: Attributes, a: Value, b: Value, c: Value | None = None
) -> Value:
    # From opset 29, A is any stack of rows.
    if not a.shape or len(b.shape) != 2:
        raise FormatError(f"shapes {a.shape} and {b.shape} are not both matrices")
    a = _transpose(builder, a) if attributes.get("transA") and len(a.shape) > 1 else a
    b = _transpose(builder, b) if attributes.get("transB") else b

    def scaled(x: Value, name: str) -> Value:
        factor = attributes.get(name, 1.0)
        return x if factor == 1 else builder.multiply(x, np.asarray(factor))

    product = scaled(matmul(builder, {}, a, b), "alpha")
    if c is None or attributes.get("beta") == 0:
        return product
    result = builder.add(product, scaled(c, "beta"))
    if result.shape != product.shape:
        raise FormatError(f"C of shape {c.shape} does not broadcast to {product.shape}")
    return result


OPERATORS: Mapping[str, Operator] = {"Gemm": _gemm, "MatMul": matmul}
