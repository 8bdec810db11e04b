"""Sums and products of two operands, with broadcasting."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._native import Operation
from . import ranges
from .contractions import contract, moved
from .operands import broadcast_shape, is_encrypted, together
from .packing import Packing, Shape

if TYPE_CHECKING:
    from .array import EncryptedArray


def _beside(x: EncryptedArray, shape: Shape) -> Packing:
    """The packing in which `x` meets plain values of this shape."""
    if not shape or shape == x.shape:
        return x._packing
    return Packing(x._packing.beside(broadcast_shape(x.shape, shape)))


def aligned(x: EncryptedArray, other: Any) -> tuple[EncryptedArray, Any]:
    """The operands, moved as a sum or a product would move them."""
    if not is_encrypted(other):
        return moved(x, _beside(x, x._scheme._plain(other, "the operand").shape)), other
    x, y = together(x, other)
    if x._packing == y._packing:
        return x, y
    broadcast_shape(x.shape, y.shape)
    packing = Packing(x._packing.meeting(x.depth, y._packing, y.depth))
    return moved(x, packing), moved(y, packing)


def add(x: EncryptedArray, other: Any, subtract: bool = False) -> EncryptedArray:
    if is_encrypted(other):
        x, y = aligned(x, other)
        return x._with(x._vector.subtract(y._vector) if subtract else x._vector.add(y._vector))
    plain = x._scheme._plain(other, "the operand")
    x = moved(x, _beside(x, plain.shape))
    if plain.ndim or x._packing.has_gaps:
        plain = x._packing.scatter(plain)
    # Negating a 0-d array would give a scalar.
    plain = (-plain.reshape(-1)).reshape(plain.shape) if subtract else plain
    return x._with(x._vector.add_plain(plain))


def multiply(x: EncryptedArray, other: Any) -> EncryptedArray:
    if is_encrypted(other):
        if 1 not in (x.size, other.size):
            x, y = aligned(x, other)
            return x._with(x._vector.multiply(y._vector))
        # A single value fills every slot already.
        x, y = together(other, x) if x.size == 1 else together(x, other)
        return x._with(x._vector.multiply(y._vector), _beside(x, y.shape))
    plain = x._scheme._plain(other, "the operand")
    packing = _beside(x, plain.shape)
    if packing.count != x.size:
        return contract(x, Operation.multiply(x.shape, plain.shape), plain)
    factors = plain.reshape(()) if plain.size == 1 else packing.scatter(plain)
    return ranges.magnified(x, x._with(x._vector.multiply_plain(factors), packing))
