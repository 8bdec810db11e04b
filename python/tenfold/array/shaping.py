"""Rearranging, joining and summing.

Regular moves are contractions. For any other, NumPy does to an array of positions what is to be
done to the values, and the sparse matrix that results is applied.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._native import Operation
from ..errors import ShapeError
from . import elementwise, maps, ranges
from .contractions import contract, padding, settled
from .operands import axis_index, axis_indices, is_encrypted, numpy_rules, together
from .packing import ABSENT, Packing, Places, Shape, reserve

if TYPE_CHECKING:
    from .array import EncryptedArray

# A NumPy operation that takes each element from one of several arrays.
Join: TypeAlias = Callable[[list[Any]], Any]


def rearrange(x: EncryptedArray, name: str, change: Callable[[Places], Any]) -> EncryptedArray:
    """`change` is any NumPy operation that only selects, repeats or moves elements."""
    view = x._view()
    with numpy_rules(name):
        places = np.asarray(change(view.places))
    packing = x._packing.like(places.shape)
    moved = x._with(maps.move(view.at(places), packing.places(), packing.size), packing)
    return ranges.gathered(moved, [x]) if packing.has_gaps else moved


def _shape_after(x: EncryptedArray, name: str, change: Callable[[Any], Any]) -> Shape:
    """`change` gives a view, and so takes no memory."""
    with numpy_rules(name):
        return tuple(np.shape(change(np.broadcast_to(False, x.shape))))


def reshaped(x: EncryptedArray, name: str, change: Callable[[Any], Any]) -> EncryptedArray:
    """`change` is a NumPy operation that keeps the elements in their order."""
    view = x._with(x._vector, Packing(x._packing.reshaped(_shape_after(x, name, change))))
    return settled(view) if view._packing.spare and not view._packing.has_views else view


def reshape(x: EncryptedArray, shape: Any, order: Any) -> EncryptedArray:
    move = reshaped if order == "C" else rearrange
    return move(x, "reshape", lambda array: array.reshape(shape, order=order))


def transposed(x: EncryptedArray, name: str, change: Callable[[Any], Any]) -> EncryptedArray:
    """`change` is a NumPy operation that only puts the axes in another order."""
    # Each axis of this single element is known by its stride.
    numbered = as_strided(np.zeros(1, np.uint8), (1,) * x.ndim, range(x.ndim))
    with numpy_rules(name):
        axes = change(numbered).strides
    return contract(x, Operation.transpose(x.shape, axes))


def broadcast(x: EncryptedArray, name: str, change: Callable[[Any], Any]) -> EncryptedArray:
    """`change` is a NumPy operation that only broadcasts."""
    shape = x._packing.like(_shape_after(x, name, change)).shape
    return contract(x, Operation.broadcast(x.shape, shape))


def _is_basic(part: Any) -> bool:
    is_number = isinstance(part, int | np.integer) and not isinstance(part, bool)
    return is_number or part is None or part is Ellipsis or isinstance(part, slice)


def index(x: EncryptedArray, key: Any) -> EncryptedArray:
    parts = list(key) if isinstance(key, tuple) else [key]
    if not all(map(_is_basic, parts)):
        return rearrange(x, "index", lambda places: places[key])
    shape = _shape_after(x, "index", lambda array: array[key])
    parts = [part for part in parts if part is not None]
    at = parts.index(Ellipsis) if Ellipsis in parts else len(parts)
    before, after = parts[:at], parts[at + 1 :]
    parts = [*before, *[slice(None)] * (x.ndim - len(before) - len(after)), *after]
    taken = (range(length)[part] for length, part in zip(x.shape, parts, strict=True))
    runs = [run if isinstance(run, range) else range(run, run + 1) for run in taken]
    slices = [(run.start, run.step if len(run) > 1 else 1, len(run)) for run in runs]
    return contract(x, Operation.slice(x.shape, slices, shape))


def flip(x: EncryptedArray, axis: Any = None) -> EncryptedArray:
    axes = axis_indices(axis, x.ndim)
    return index(x, tuple(slice(None, None, -1 if at in axes else 1) for at in range(x.ndim)))


def roll(x: EncryptedArray, shift: Any, axis: Any = None) -> EncryptedArray:
    if type(shift) is int and x.size and axis is None and x._packing.is_row_major:
        rotated = x._vector.rotate(-shift % x.size) if shift % x.size else x._vector
        if rotated is not None:
            return x._with(rotated)
    if type(shift) is int and (type(axis) is int or (axis is None and x.ndim == 1)):
        at = axis_index(axis or 0, x.ndim)
        # Rolling 2**k values may be a mere rotation, which only the sparse form shows.
        if x.shape[at].bit_count() > 1:
            shifts = [shift % x.shape[at] * (k == at) for k in range(x.ndim)]
            return contract(x, Operation.roll(x.shape, shifts))
    return rearrange(x, "roll", lambda places: np.roll(places, shift, axis))


def _bound(operands: Sequence[Any]) -> tuple[list[Any], tuple[EncryptedArray, ...]]:
    """The operands in one context, and those of them that are encrypted."""
    arrays = together(*filter(is_encrypted, operands))
    as_plain, bound = arrays[0]._scheme._plain, iter(arrays)
    operands = [next(bound) if is_encrypted(x) else as_plain(x, "an operand") for x in operands]
    reserve(2 * sum(x.size for x in operands))
    return operands, arrays


def _completed(
    pieces: Any, join_arrays: Join, operands: list[Any], arrays: Sequence[EncryptedArray]
) -> EncryptedArray:
    """The sum of the encrypted operands, each in its place already, and of the plain ones."""
    result: EncryptedArray = functools.reduce(elementwise.add, pieces)
    if len(arrays) == len(operands):
        return ranges.gathered(result, arrays)
    plain = [np.zeros(x.shape, np.uint8) if is_encrypted(x) else x for x in operands]
    return elementwise.add(result, join_arrays(plain))


def join(join_arrays: Join, operands: Sequence[Any]) -> EncryptedArray:
    """The operands may be encrypted or plain."""
    operands, arrays = _bound(operands)
    with numpy_rules("join the arrays"):
        owners = join_arrays([np.full(x.shape, number) for number, x in enumerate(operands)])
    packing = arrays[0]._packing.like(owners.shape)
    places = join_arrays(
        [x._packing.places() if is_encrypted(x) else np.full(x.shape, ABSENT) for x in operands]
    )
    rows = packing.places()

    def piece(x: EncryptedArray, owned: Any) -> EncryptedArray:
        return x._with(maps.move(x._view().at(places[owned]), rows[owned], packing.size), packing)

    pieces = (piece(x, owners == number) for number, x in enumerate(operands) if is_encrypted(x))
    return _completed(pieces, join_arrays, operands, arrays)


def concatenate(join_arrays: Join, operands: Sequence[Any], axis: int) -> EncryptedArray:
    """`join` for operands that follow one another along `axis` of the result."""
    operands, arrays = _bound(operands)
    with numpy_rules("join the arrays"):
        shape = join_arrays([np.broadcast_to(False, x.shape) for x in operands]).shape
    if 0 in shape:
        return join(join_arrays, operands)
    axis %= len(shape)
    lengths = [x.size * shape[axis] // math.prod(shape) for x in operands]

    def placing(length: int, end: int) -> Operation:
        widths = [(end - length, shape[axis] - end) if k == axis else (0, 0) for k in range(ndim)]
        return padding((*shape[:axis], length, *shape[axis + 1 :]), widths)

    ndim, places = len(shape), zip(operands, lengths, itertools.accumulate(lengths), strict=True)
    parts = [(x, placing(length, end)) for x, length, end in places if is_encrypted(x)]
    target = None
    if len(parts) > 1:
        has_batch = arrays[0].batch_axis is not None
        leader, operation = parts[0] if has_batch else max(parts, key=lambda part: part[0].size)
        target = Packing(leader._packing.shared_after(operation))
    pieces = (contract(x, operation, None, target) for x, operation in parts)
    return _completed(pieces, join_arrays, operands, arrays)


def total(x: EncryptedArray, axis: Any, keepdims: bool, mean: bool) -> EncryptedArray:
    axes = axis_indices(axis, x.ndim)
    count = math.prod(x.shape[index] for index in axes)
    if mean and count == 0:
        raise ShapeError("cannot take the mean of no values. Check the shape and the axis.")
    share = x._scheme._plain(x._scheme._reciprocal(count), "the mean") if mean else None
    return contract(x, Operation.sum(x.shape, axes, bool(keepdims)), share)


def cumsum(x: EncryptedArray, axis: Any) -> EncryptedArray:
    if axis is None or not x.ndim:
        x = reshape(x, -1, "C")
    return contract(x, Operation.cumsum(x.shape, axis_index(0 if axis is None else axis, x.ndim)))
