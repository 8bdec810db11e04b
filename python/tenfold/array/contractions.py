"""Linear operations with plain weights or none. The core lowers each to a contraction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._native import Operation
from .packing import Packing, reserve
from .prepared import Prepared
from .vector import Plain

if TYPE_CHECKING:
    from .array import EncryptedArray


def contract(
    x: EncryptedArray,
    operation: Operation,
    weights: Plain | Prepared | None = None,
    target: Packing | None = None,
) -> EncryptedArray:
    """No weights means ones. With no `target`, the core chooses the result's packing."""
    reserve(math.prod(operation.shape))
    return x._with(*x._vector.contract(x._packing, operation, weights, target))


def moved(x: EncryptedArray, packing: Packing) -> EncryptedArray:
    """`x`, broadcast to the shape of `packing` and laid out so."""
    if x._packing == packing:
        return x
    if x.size != packing.count:
        reserve(packing.count)
        return x._with(x._vector.moved(x._packing, packing), packing)
    # A transposed view may be used many times, and is then moved once.
    last = x._last_move
    if last is None or last[0] != packing:
        last = x._last_move = packing, x._vector.moved(x._packing, packing)
    return x._with(last[1], packing)


def settled(x: EncryptedArray) -> EncryptedArray:
    """`x`, in the canonical layout of its shape."""
    return moved(x, x._packing.like(x.shape))


def einsum(
    x: EncryptedArray,
    labels: Sequence[int],
    weights: Plain | Prepared | None,
    weight_labels: Sequence[int],
    result_labels: Sequence[int],
) -> EncryptedArray:
    """As `np.einsum`. No operand has a label twice, and lengths of 1 broadcast."""
    if weights is not None:
        lengths = dict(zip(labels, x.shape, strict=True))
        alone = tuple(
            axis
            for axis, label in enumerate(weight_labels)
            if label not in result_labels and lengths.get(label, 1) == 1 != weights.shape[axis]
        )
        if alone:
            values = x._scheme._unrounded(x._scheme._plain(weights, "the operand"))
            weights = x._scheme._plain(values.sum(alone, keepdims=True), "the operand")
    shape = () if weights is None else weights.shape
    operation = Operation.einsum(x.shape, labels, shape, weight_labels, result_labels)
    return contract(x, operation, weights)


def padding(shape: Sequence[int], widths: Sequence[tuple[int, int]]) -> Operation:
    """Puts so many zeros before and after each axis."""
    sides = zip(shape, widths, strict=True)
    slices = [(-before, 1, before + length + after) for length, (before, after) in sides]
    return Operation.slice(shape, slices, [length for _, _, length in slices])


def pad(x: EncryptedArray, widths: Sequence[tuple[int, int]]) -> EncryptedArray:
    return contract(x, padding(x.shape, widths))
