"""Between TenSEAL's vectors and tensors and Tenfold's arrays, with no decryption."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from .._native import room
from .._util.conversion import whole_number
from ..array import maps
from ..array.array import EncryptedArray
from ..array.context import BaseContext
from ..array.packing import Packing, Places
from ..array.real import Context as RealContext
from ..array.real import RealVector
from ..errors import KeyMismatchError, UnsupportedError
from .cells import Layout, Packed, Split, can_pack, gather
from .enc_context import Context
from .engines import Engine
from .errors import translating
from .slots import Slots
from .tensors import BFVTensor, BFVVector, CKKSTensor, CKKSVector
from .tensors.abstract_tensor import AbstractTensor

# Bits of the scale that a few operations' noise takes, beside those of the ring degree.
_NOISE_BITS = 10


def _array_context(engine: Engine, bound: float, precision: int | None) -> BaseContext:
    if engine.dtype == "int":
        return engine.context
    if precision is None:
        precision = max(int(math.log2(engine.scale / engine.context.ring_degree)) - _NOISE_BITS, 0)
    bits = whole_number(precision, "precision")
    return RealContext._wrap(engine.native.with_promises(bits, bound))


def _pieces(body: Slots | Layout) -> tuple[Packing, list[tuple[Slots, Places, Places]]]:
    """The array's packing, and each vector with the places of its values and their rows."""
    if isinstance(body, Slots):
        body = Packed(body, np.arange(body.size))
    if isinstance(body, Packed):
        packing = Packing(body.shape, None, body.engine.slots)
        return packing, [(body.slots, body.places, packing.places())]
    shape = (body.batch,) * body.batched + body.shape
    packing = Packing(shape, 0 if body.batched else None, body.engine.slots)
    columns = packing.places().reshape(-1, body.cells.size).T
    cells = zip(body.cells.flat, columns, strict=True)
    return packing, [(cell, np.arange(cell.size), rows) for cell, rows in cells]


def to_array(
    tensor: AbstractTensor, bound: float = 100.0, precision: int | None = None
) -> EncryptedArray:
    """The same values under the same keys, as an array whose `.context` has those keys.

    For CKKS, `bound` and `precision` are what `tenfold.Context` takes, and the caller's promise.
    It costs one product, unless the values fill a power of two of slots in order already.
    """
    if not isinstance(tensor, AbstractTensor):
        raise TypeError(f"{type(tensor).__name__} is not encrypted. Give a vector or a tensor.")
    with translating:
        body = tensor._body
        engine, (packing, pieces) = body.engine, _pieces(body)
        context = _array_context(engine, bound, precision)
        if any(x.size != x.vector.size for x, _, _ in pieces):
            engine.before_rotating()
        parts = (
            maps.move(maps.View(x.vector, places, x.vector.size), rows, packing.size)
            for x, places, rows in pieces
        )
        vector: Any = functools.reduce(lambda a, b: a.add(b), parts)
        if engine.dtype == "float":
            vector = getattr(vector, "at_level_scale", None) or vector
            vector = RealVector(engine.native.release(vector.native, context._native))
    return EncryptedArray(context, vector, packing)


def from_array(context: Context, array: EncryptedArray) -> AbstractTensor:
    """An array under this context's keys: as a vector if it has one axis, and else as a tensor.

    A tensor costs one product, unless the context has the secret key. An array with `checks` needs
    that key, which verifies them here.
    """
    if not isinstance(context, Context) or not isinstance(array, EncryptedArray):
        raise TypeError("give a tenseal.Context, then an EncryptedArray.")
    keys, source = context._keys, array.context
    if source._key_id != keys.native.key_id:
        raise KeyMismatchError(
            "the array is under another key. Convert arrays that came from to_array, or that were "
            "encrypted with the .context of one that did."
        )
    if array.checks and source.has_secret_key:
        source.decrypt(array)
    elif array.checks:
        raise UnsupportedError(
            "the array has intervals that only its decryption can check, and a TenSEAL vector "
            "cannot carry them. Convert array.unchecked(), if you vouch that they hold."
        )
    vector: Any = array.unchecked()._vector
    with translating:
        if isinstance(source, RealContext):
            engine = keys.engine_under(source, context._scale)
            vector = engine.wrap(engine.native.receive(vector.native))
        else:
            engine = keys.engine()
            vector = engine.adopt(vector, room(vector.size, engine.slots))
        x, places, real = (
            Slots(engine, vector, array._packing.size),
            array._packing.places(),
            keys.dtype == "float",
        )
        kind: Any = CKKSVector if real else BFVVector
        body: Any = x
        if array.ndim != 1 or not array.size:
            kind, body = CKKSTensor if real else BFVTensor, _layout(x, places)
    converted: AbstractTensor = kind.__new__(kind)._link(context, body)
    return converted


def _layout(x: Slots, places: Places) -> Layout:
    if can_pack(x.engine) and places.size:
        return Packed(x, places)
    row = np.zeros(1, np.int64)
    cells = (x.mapped(place, row, None, 1) for place in places.reshape(-1, 1))
    return Split(gather(cells, places.shape, x.engine), False)
