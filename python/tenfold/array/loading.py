"""The part of `tenfold.load` that opens arrays and their contexts."""

from __future__ import annotations

from .. import _native
from .._storage.stored import OPENERS
from .array import EncryptedArray
from .context import BaseContext
from .exact import ExactContext, ExactVector
from .packing import Packing
from .real import Context, RealVector


def _context(native: _native.Context, source: bytes | str) -> BaseContext:
    return ExactContext._wrap(native) if native.is_exact else Context._loaded(native, source)


def _array(native: _native.Array, source: bytes | str) -> EncryptedArray:
    """The array has the context that was stored with it, which holds no keys."""
    flat, packing = native.vector, native.packing
    vector = ExactVector(flat) if flat.context.is_exact else RealVector(flat)
    context = _context(flat.context, b"")
    return EncryptedArray(context, vector, Packing(packing))


OPENERS[_native.Context] = _context
OPENERS[_native.Array] = _array
