"""Sums and products of two operands, with broadcasting."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import maps, ranges
from .operands import broadcast_shape, is_encrypted, together
from .packing import Packing
from .vector import Plain, Vector

if TYPE_CHECKING:
    from .array import EncryptedArray


def _result_packing(x: EncryptedArray, y: EncryptedArray) -> Packing:
    """That of an operand that already has the result's shape; best, the one with less depth."""
    if x._packing == y._packing:
        return x._packing
    shape = broadcast_shape(x.shape, y.shape)
    return min(x, y, key=lambda array: (array.shape != shape, array.depth))._packing.like(shape)


def _conformed(x: EncryptedArray, packing: Packing) -> Vector:
    if x._packing == packing:
        return x._vector
    view = x._view()
    view = view.at(view.places.reshape((1,) * (len(packing.shape) - x.ndim) + x.shape))
    return maps.move(view, packing.places(), packing.size)


def _packing_with(x: EncryptedArray, plain: Plain) -> Packing:
    if plain.ndim == 0 or plain.shape == x.shape:
        return x._packing
    return x._packing.like(broadcast_shape(x.shape, plain.shape))


def aligned(x: EncryptedArray, other: Any) -> tuple[EncryptedArray, Any]:
    """The operands, moved as a sum or a product would move them."""
    if not is_encrypted(other):
        packing = _packing_with(x, x._scheme._plain(other, "the operand"))
        return x._with(_conformed(x, packing), packing), other
    x, y = together(x, other)
    packing = _result_packing(x, y)
    return x._with(_conformed(x, packing), packing), y._with(_conformed(y, packing), packing)


def add(x: EncryptedArray, other: Any, subtract: bool = False) -> EncryptedArray:
    if is_encrypted(other):
        x, y = together(x, other)
        packing = _result_packing(x, y)
        left, right = _conformed(x, packing), _conformed(y, packing)
        return x._with(left.subtract(right) if subtract else left.add(right), packing)
    plain = x._scheme._plain(other, "the operand")
    packing = _packing_with(x, plain)
    if plain.ndim or packing.has_gaps:
        plain = packing.scatter(plain)
    # Negating a 0-d array would give a scalar.
    plain = (-plain.reshape(-1)).reshape(plain.shape) if subtract else plain
    return x._with(_conformed(x, packing).add_plain(plain), packing)


def multiply(x: EncryptedArray, other: Any) -> EncryptedArray:
    if is_encrypted(other):
        x, y = together(x, other)
        if x.size == 1:
            x, y = y, x
        packing = _result_packing(x, y)
        # A single value fills every slot already.
        right = y._vector if y.size == 1 else _conformed(y, packing)
        return x._with(_conformed(x, packing).multiply(right), packing)
    plain = x._scheme._plain(other, "the operand")
    packing = _packing_with(x, plain)
    if plain.size == 1:
        product = _conformed(x, packing).multiply_plain(plain.reshape(()))
    elif packing == x._packing:
        product = x._vector.multiply_plain(packing.scatter(plain))
    else:
        product = maps.apply(x._view(), packing.places(), plain, packing.size)
    return ranges.magnified(x, x._with(product, packing))
