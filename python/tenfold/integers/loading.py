"""The part of `tenfold.load` that opens integers and their keys."""

from __future__ import annotations

from typing import TypeAlias

from .. import _native
from .._storage.stored import OPENERS
from ..errors import FormatError
from .integer import EncryptedInteger, check_keys
from .keys import ClientKey, ServerKey
from .parameters import Parameters
from .plain import MAX_ELEMENTS, arrange

Key: TypeAlias = ClientKey | ServerKey
Stored: TypeAlias = EncryptedInteger | Key


def with_key(loaded: object, key: object) -> Stored:
    """For data that holds integers or their keys, or for any data given with such a key."""
    if not (isinstance(loaded, Stored) and isinstance(key, Key)):
        raise FormatError("only integers go with an integers key. Give the data's own, or none.")
    if not isinstance(loaded, EncryptedInteger):
        return loaded
    check_keys([loaded._items.flat[0].key_id, key._native.key_id])
    return EncryptedInteger(loaded._items, key)


def _integers(native: _native.IntegerArray, source: bytes | str) -> EncryptedInteger:
    items, axes = native.items, native.axes
    if len(axes) > 32 or not 1 <= len(items) <= MAX_ELEMENTS:
        raise FormatError("the data is malformed: its shape is impossible. Make it again.")
    check_keys([item.key_id for item in items])
    return EncryptedInteger(arrange(items, tuple(axes)), None)


def _key(native: _native.IntegerClientKey | _native.IntegerServerKey, source: bytes | str) -> Key:
    assert native.parameters is not None, "a cleartext key cannot be stored"
    parameters = Parameters._wrap(native.parameters)
    if isinstance(native, _native.IntegerServerKey):
        return ServerKey(native, parameters)
    client = ClientKey.__new__(ClientKey)
    client.parameters, client._native = parameters, native
    return client


OPENERS[_native.IntegerArray] = _integers
OPENERS[_native.IntegerClientKey] = OPENERS[_native.IntegerServerKey] = _key
