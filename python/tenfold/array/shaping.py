"""Rearranging, joining and summing."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ShapeError
from . import elementwise, maps, ranges
from .operands import axis_indices, is_encrypted, numpy_rules, together
from .packing import ABSENT, Places, reserve

if TYPE_CHECKING:
    from .array import EncryptedArray


def rearrange(x: EncryptedArray, name: str, change: Callable[[Places], Any]) -> EncryptedArray:
    """`change` is any NumPy operation that only selects, repeats or moves elements."""
    view = x._view()
    with numpy_rules(name):
        places = np.asarray(change(view.places))
    packing = x._packing.like(places.shape)
    moved = x._with(maps.move(view.at(places), packing.places(), packing.size), packing)
    return ranges.gathered(moved, [x]) if packing.has_gaps else moved


def roll(x: EncryptedArray, shift: Any, axis: Any = None) -> EncryptedArray:
    if (
        type(shift) is int
        and axis is None
        and x._packing.batch_axis is None
        and shift % (x.size or 1)
    ):
        rotated = x._vector.rotate(-shift % x.size)
        if rotated is not None:
            return x._with(rotated)
    return rearrange(x, "roll", lambda places: np.roll(places, shift, axis))


def reshape(x: EncryptedArray, shape: Any, order: Any) -> EncryptedArray:
    if x.batch_axis is not None or order != "C":
        return rearrange(x, "reshape", lambda places: places.reshape(shape, order=order))
    with numpy_rules("reshape"):
        shape = np.broadcast_to(False, x.shape).reshape(shape).shape
    return x._with(x._vector, x._packing.like(shape))


def join(join_arrays: Callable[[list[Any]], Any], operands: Sequence[Any]) -> EncryptedArray:
    """`join_arrays` is a NumPy operation that takes each element from one of several arrays.

    The operands may be encrypted or plain.
    """
    arrays = together(*filter(is_encrypted, operands))
    first, bound = arrays[0], iter(arrays)
    as_plain = first._scheme._plain
    operands = [next(bound) if is_encrypted(x) else as_plain(x, "an operand") for x in operands]
    reserve(2 * sum(x.size for x in operands))
    with numpy_rules("join the arrays"):
        owners = join_arrays([np.full(x.shape, number) for number, x in enumerate(operands)])
    packing = first._packing.like(owners.shape)
    places = join_arrays(
        [x._packing.places() if is_encrypted(x) else np.full(x.shape, ABSENT) for x in operands]
    )
    rows = packing.places()
    pieces = (
        maps.move(x._view().at(places[owners == number]), rows[owners == number], packing.size)
        for number, x in enumerate(operands)
        if is_encrypted(x)
    )
    result = first._with(functools.reduce(lambda a, b: a.add(b), pieces), packing)
    if all(map(is_encrypted, operands)):
        return ranges.gathered(result, arrays)
    plain = [np.zeros(x.shape, np.uint8) if is_encrypted(x) else x for x in operands]
    return elementwise.add(result, join_arrays(plain))


def total(x: EncryptedArray, axis: Any, keepdims: bool, mean: bool) -> EncryptedArray:
    axes = axis_indices(axis, x.ndim)
    kept = tuple(1 if index in axes else length for index, length in enumerate(x.shape))
    dropped = tuple(length for index, length in enumerate(x.shape) if index not in axes)
    packing = x._packing.like(kept if keepdims else dropped)
    count = math.prod(x.shape[index] for index in axes)
    if mean and count == 0:
        raise ShapeError("cannot take the mean of no values. Check the shape and the axis.")
    share = x._scheme._plain(x._scheme._reciprocal(count), "the mean") if mean else None
    # A mean's sum may be beyond the bound, so it must not be the one that is bootstrapped.
    vector = x._vector.with_depth(1) if mean else x._vector
    if math.prod(kept) == 1:
        summed = vector.fold(1, 1)
    else:
        view, rows = x._view(), packing.places().reshape(kept)
        if not maps.lines_up(view, rows, packing):
            return x._with(maps.apply(view, rows, share, packing.size), packing)
        summed = vector.fold(packing.room, packing.size)
    result = ranges.gathered(x._with(summed, packing), [x._with(vector)], count)
    return result if share is None else result._with(result._vector.multiply_plain(share))
