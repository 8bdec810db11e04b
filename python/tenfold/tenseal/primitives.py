"""Handles for keys, and what programs commonly read from SEAL's objects. None shows a secret."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from .. import _native
from .engines import Keys, Selection, Stamp
from .errors import no_secret_key, translating
from .slots import Slots

Self = TypeVar("Self", bound="SEALPrimitive")


class Modulus(NamedTuple):
    number: int

    def value(self) -> int:
        return self.number

    def bit_count(self) -> int:
        return self.number.bit_length()


class Parameters:
    """Stands for SEAL's context data, its parameters, and the polynomials of a key."""

    def __init__(self, native: _native.SealContext, special: bool) -> None:
        ring = native.ring
        self._degree, self._primes = ring.degree, ring.primes + ring.special_primes * special
        self._plain = native.plain_modulus or 0

    def parms(self) -> Parameters:
        return self

    def poly_modulus_degree(self) -> int:
        return self._degree

    def coeff_modulus(self) -> list[Modulus]:
        return [Modulus(prime) for prime in self._primes]

    def plain_modulus(self) -> Modulus:
        return Modulus(self._plain)

    def total_coeff_modulus_bit_count(self) -> int:
        return math.prod(self._primes).bit_length()

    def coeff_count(self) -> int:
        return self._degree * len(self._primes)


class Ciphertext:
    """Describes one ciphertext of a vector or tensor."""

    def __init__(self, slots: Slots, index: int) -> None:
        self._slots = slots
        self._index = index

    @property
    def scale(self) -> float:
        vector: Any = self._slots.vector
        real = self._slots.engine.dtype == "float"
        return float(vector.native.scale) if real else 1.0

    def size(self) -> int:
        return 2

    def poly_modulus_degree(self) -> int:
        return self._slots.engine.context.ring_degree

    def coeff_modulus_size(self) -> int:
        vector = self._slots.vector
        return vector.nbytes // (16 * vector.ciphertexts * self.poly_modulus_degree())


class Handle:
    """What `.data` gives in place of SEAL's object."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys

    def key_context_data(self) -> Parameters:
        return Parameters(self._keys.native, special=True)

    data = key_context_data

    def first_context_data(self) -> Parameters:
        return Parameters(self._keys.native, special=False)

    def invariant_noise_budget(self, ciphertext: Ciphertext) -> int:
        """The bits by which a BFV ciphertext's noise may still grow."""
        if self._keys.dtype != "int":
            raise ValueError("unsupported scheme")
        if not self._keys.secret:
            raise no_secret_key("this context doesn't support decryption")
        with translating:
            self._keys.native.check_same_key(ciphertext._slots.engine.owner)
            x: Any = ciphertext._slots.under(self._keys)
            room = x.engine.native.measure_room(x.vector.native)[ciphertext._index]
        return int(min(room, self.first_context_data().total_coeff_modulus_bit_count()))


class SEALPrimitive:
    def __init__(self, data: Handle) -> None:
        if not isinstance(data, Handle):
            raise TypeError(f"value must be of type {Handle}")
        self.data = data

    @classmethod
    def _wrap(cls: type[Self], data: Handle) -> Self:
        return cls(data)


class SecretKey(SEALPrimitive):
    """What `Context.secret_key` returns. A pickle of it holds the secret key."""

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        keys = self.data._keys
        pair = Selection(public=True, secret=True, galois=False, relin=False)
        stored = keys.native.write(Stamp(not keys.public, flags=0, scale=None), pair)
        return self._load, (stored,)

    @classmethod
    def _load(cls, data: bytes) -> SecretKey:
        return cls(Handle(Keys(_native.SealContext.read(data)["context"])))


class PublicKey(SEALPrimitive):
    """What `Context.public_key` returns."""


class GaloisKeys(SEALPrimitive):
    """What `Context.galois_keys` returns."""


class RelinKeys(SEALPrimitive):
    """What `Context.relin_keys` returns."""


class SEALContext(SEALPrimitive):
    """What `Context.seal_context` returns."""


class Encryptor(SEALPrimitive):
    """What `Context.encryptor` returns."""


class Decryptor(SEALPrimitive):
    """What `Context.decryptor` returns."""


def keys_of(secret_key: object) -> Keys:
    if not isinstance(secret_key, SecretKey):
        raise TypeError(f"incorrect type: {type(secret_key)} != SecretKey")
    return secret_key.data._keys
