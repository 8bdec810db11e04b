"""The client's secret key, and the server's key that computes."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _native
from .._storage.stored import Storable
from ..errors import FormatError, RangeError
from .integer import EncryptedInteger
from .parameters import Parameters, find_parameters
from .plain import Dtype, arrange, pack_all, parse_dtype, unpack, whole

_NUMPY_TYPES = {"bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


class ServerKey(Storable):
    """Computes, and cannot decrypt. `tenfold.load(data, server_key)` gives integers that use it."""

    def __init__(self, native: _native.IntegerServerKey, parameters: Parameters) -> None:
        self._native = native
        self.parameters = parameters

    def server_key(self) -> ServerKey:
        """Itself, so that either key serves wherever one is needed."""
        return self

    def _store(self, path: str | None) -> bytes:
        return self._native.store(path)

    def __repr__(self) -> str:
        return f"ServerKey(id={self._native.key_id[:4].hex()})"


class ClientKey(Storable):
    """Encrypts and decrypts. Its integers compute with a server key that it makes on first use."""

    _is_cleartext = False
    _server: ServerKey | None = None

    def __init__(self, parameters: Parameters | None = None) -> None:
        given: object = find_parameters() if parameters is None else parameters
        if not isinstance(given, Parameters):
            raise FormatError(
                "these are no Parameters. Give what find_parameters returns, or none."
            )
        # The fields only describe the native set, so a copy with others would mislead.
        if given != Parameters._wrap(given._native):
            raise FormatError("these Parameters were altered. Ask find_parameters for others.")
        self.parameters = given
        self._native = _native.IntegerClientKey(given._native, self._is_cleartext)

    def server_key(self) -> ServerKey:
        """The key that computes. It is made once, on first use."""
        if self._server is None:
            self._server = ServerKey(self._native.server_key(), self.parameters)
        return self._server

    def encrypt(self, value: Any, bits: int | None = None, dtype: Any = None) -> EncryptedInteger:
        """An integer or an array of them. The width is public, so it is never taken from the value.

        With `bits`, it is signed, from -2**(bits - 1) to 2**(bits - 1) - 1, and results grow as
        needed. With a `dtype` such as "uint32" or "crt", they wrap.
        """
        if (bits is None) == (dtype is None):
            raise RangeError(
                'give either bits=, for a signed integer that grows, or a dtype= such as "uint32". '
                "A width taken from the value would reveal its size."
            )
        form = parse_dtype(dtype) if bits is None else Dtype("signed", whole(bits, "bits"))
        packed = pack_all(value)
        items = self._native.encrypt(list(packed.flat), form)
        return EncryptedInteger(arrange(items, packed.shape), self)

    def decrypt(self, value: EncryptedInteger) -> Any:
        """An int or a bool, or an array. One that int64 might not hold has Python's integers."""
        given: object = value
        if not isinstance(given, EncryptedInteger):
            raise FormatError(
                f"cannot decrypt {type(given).__name__}. Give an EncryptedInteger; tenfold.load "
                "opens one from bytes."
            )
        numbers = [unpack(data) for data in self._native.decrypt(list(value._items.flat))]
        dtype, (low, high) = value.dtype, value.bounds
        if not value.shape:
            return bool(numbers[0]) if dtype == "bool" else numbers[0]
        if dtype not in _NUMPY_TYPES:
            dtype = "int64" if low >= -(2**63) and high < 2**63 else "object"
        return np.array(numbers, dtype).reshape(value.shape)

    def _store(self, path: str | None) -> bytes:
        return self._native.store(path)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(id={self._native.key_id[:4].hex()})"


class CleartextKey(ClientKey):
    """Hides nothing, and gives a real key's results and counts at once. It cannot be stored."""

    _is_cleartext = True
