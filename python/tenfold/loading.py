"""Opening what was stored."""

from __future__ import annotations

import math
from typing import Any

from . import _native
from ._storage.locking import is_locked, unlock
from ._storage.stored import Source, as_source
from ._util.conversion import MAX_ELEMENTS
from .array.array import EncryptedArray
from .array.context import BaseContext
from .array.exact import ExactContext, ExactVector
from .array.packing import Packing
from .array.real import Context, RealVector
from .array.vector import Vector
from .errors import FormatError
from .federated import Party, SharedKey, ThresholdKey
from .integers import loading as integers
from .model.footprint import check_loading
from .model.inference import Client, Model
from .model.spec import Spec


def load(
    source: Source,
    context: BaseContext | integers.Key | None = None,
    *,
    passphrase: str | bytes | None = None,
) -> Any:
    """Opens a model, spec, client, context, array or key from bytes or a path. It never unpickles.

    An array computes with the keys of `context`. Without one it can only do what needs no key.
    For encrypted integers, `context` is their server key or client key.
    `passphrase` opens what was saved with one, and is ignored for all else.
    """
    if context is not None and not isinstance(context, BaseContext | integers.Key):
        raise FormatError(f"{type(context).__name__} is not a context. Give one, or none.")
    stored = as_source(source)
    check_loading(stored)
    native = _native.load(unlock(stored, passphrase) if is_locked(stored) else stored)
    if isinstance(native, integers.Stored) or isinstance(context, integers.Key):
        return integers.load_integers(native, context)
    if isinstance(native, tuple):
        array = _array(native[0], *native[1])
        return array if context is None else array._in(context)
    if isinstance(native, _native.RealContext):
        return Context._loaded(native, stored)
    if isinstance(native, _native.ExactContext):
        return ExactContext._wrap(native)
    if isinstance(native, _native.SharedKey):
        return SharedKey._loaded(native, source)
    if isinstance(native, _native.Party):
        return Party._wrap(native)
    if isinstance(native, _native.ThresholdKey):
        return ThresholdKey._loaded(native, source)
    if isinstance(native, _native.Model):
        return Model(native)
    if isinstance(native, _native.Spec):
        return Spec(native)
    return Client._loaded(native, stored)


def _array(
    native: _native.RealVector | _native.ExactVector, axes: list[int], batch_axis: int | None
) -> EncryptedArray:
    context: BaseContext
    vector: Vector
    if isinstance(native, _native.RealVector):
        context, vector = Context._wrap(native.context), RealVector(native)
    else:
        context, vector = ExactContext._wrap(native.context), ExactVector(native)
    # The product of the other axes limits an empty array, for which NumPy would still count them.
    sane = len(axes) <= 32 and math.prod(filter(None, axes)) <= MAX_ELEMENTS
    if sane and (batch_axis is None or batch_axis < len(axes)):
        packing = Packing.of(tuple(axes), batch_axis, context.slots)
        if packing.size == vector.size:
            return EncryptedArray(context, vector, packing)
    raise FormatError("the data is malformed: its shape is not its size. Make it again.")
