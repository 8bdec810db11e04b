"""TenSEAL's context: parameters, keys and settings."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any

from .. import _native
from ..errors import SecurityError
from .engines import Keys, Selection, Stamp
from .errors import invalid, missing_key, no_secret_key, translating
from .primitives import (
    Decryptor,
    Encryptor,
    GaloisKeys,
    Handle,
    PublicKey,
    RelinKeys,
    SEALContext,
    SecretKey,
    keys_of,
)

if TYPE_CHECKING:
    from .tensors.abstract_tensor import AbstractTensor

__all__ = [
    "ENCRYPTION_TYPE",
    "SCHEME_TYPE",
    "Context",
    "Decryptor",
    "Encryptor",
    "GaloisKeys",
    "PublicKey",
    "RelinKeys",
    "SEALContext",
    "SecretKey",
]

_LIVE: weakref.WeakValueDictionary[int, Context] = weakref.WeakValueDictionary()
_ALL_FLAGS = 7


class ENCRYPTION_TYPE(Enum):
    """Whether a context has a public key, or encrypts with its secret key alone."""

    ASYMMETRIC = 0
    SYMMETRIC = 1


class SCHEME_TYPE(Enum):
    """BFV computes on integers, and CKKS on real numbers."""

    NONE = 0
    BFV = 1
    CKKS = 2


def _flag(bit: int) -> Any:
    """Kept and serialized. Tenfold itself always relinearises, rescales and matches levels."""

    def write(context: Context, value: bool) -> None:
        context._flags = context._flags & ~bit | bit * bool(value)

    return property(lambda context: bool(context._flags & bit), write, doc=_flag.__doc__)


def _living(table: weakref.WeakValueDictionary[int, Any]) -> list[Any]:
    """Safe while other threads add to the table."""
    return [value for reference in table.valuerefs() if (value := reference()) is not None]


class Context:
    """With `n_threads=1` its work stays on the calling thread. Otherwise it uses Tenfold's."""

    auto_relin: bool = _flag(1)
    auto_rescale: bool = _flag(2)
    auto_mod_switch: bool = _flag(4)

    def __init__(
        self,
        scheme: SCHEME_TYPE | None = None,
        poly_modulus_degree: int | None = None,
        plain_modulus: int | None = None,
        coeff_mod_bit_sizes: Sequence[int] = (),
        encryption_type: ENCRYPTION_TYPE = ENCRYPTION_TYPE.ASYMMETRIC,
        n_threads: int | None = None,
        data: Context | None = None,
    ) -> None:
        if data is not None:
            self.data = data
            return
        if scheme not in (SCHEME_TYPE.BFV, SCHEME_TYPE.CKKS):
            raise ValueError("Invalid scheme type, use either SCHEME_TYPE.BFV or SCHEME_TYPE.CKKS")
        if scheme == SCHEME_TYPE.BFV and plain_modulus is None:
            raise ValueError("plain_modulus must be provided")
        given: Any = poly_modulus_degree
        degree, modulus = (
            operator.index(given),
            plain_modulus if scheme == SCHEME_TYPE.BFV else None,
        )
        symmetric = ENCRYPTION_TYPE(encryption_type) == ENCRYPTION_TYPE.SYMMETRIC
        with translating:
            try:
                native = _native.SealContext(degree, list(coeff_mod_bit_sizes), modulus, symmetric)
            except OverflowError:
                raise SecurityError("a parameter is negative or far too large. Check it.") from None
        self._start(Keys(native), Stamp(symmetric, _ALL_FLAGS, None), n_threads)

    def _start(self, keys: Keys, stamp: Stamp, n_threads: int | None) -> Context:
        self._keys = keys
        self._symmetric, self._flags, self._scale = stamp
        self._threads = n_threads
        self._tensors: weakref.WeakValueDictionary[int, AbstractTensor]
        self._tensors = weakref.WeakValueDictionary()
        _LIVE[id(self)] = self
        return self

    @property
    def _stamp(self) -> Stamp:
        return Stamp(self._symmetric, self._flags, self._scale)

    def _replace_keys(self, native: _native.SealContext) -> None:
        """Its tensors follow at once, so that none keeps a secret key that was dropped."""
        keys = Keys(native, self._keys.label)
        for tensor in _living(self._tensors):
            tensor._follow(self, keys)
        self._keys = keys

    @property
    def data(self) -> Context:
        """There is no lower-level object, so this is the context itself."""
        return self

    @data.setter
    def data(self, value: Context) -> None:
        if not isinstance(value, Context):
            raise TypeError(f"value must be of type {Context}")
        self.__dict__ = value.__dict__

    @classmethod
    def _wrap(cls, data: Context) -> Context:
        return cls(data=data)

    def copy(self) -> Context:
        """A context with the same keys, whose later changes leave this one as it is."""
        return self.__new__(type(self))._start(self._keys, self._stamp, self._threads)

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Context:
        return self.copy()

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A pickle holds the secret key, if the context does."""
        return self.load, (self.serialize(save_secret_key=True), self._threads)

    def _for_pickles(self) -> tuple[Any, ...]:
        """What a tensor takes along: every key but the secret one."""
        keys = self._keys
        keys.shown = keys.shown or self.serialize()
        return keys.shown, keys.label, tuple(keys.held), tuple(self._stamp), self._threads

    @classmethod
    def _from_pickle(cls, shown: bytes, label: bytes, held: Any, stamp: Any, threads: Any) -> Any:
        """Uses the same keys if this process has them, which brings back the secret one too."""
        relatives = [other._keys for other in _living(_LIVE) if other._keys.label == label]
        keys = next((keys for keys in relatives if keys.held == held), None)
        keys = keys or Keys(cls.load(shown)._keys.native, label)
        return cls.__new__(cls)._start(keys, Stamp(*stamp), threads)

    @classmethod
    def load(cls, data: bytes, n_threads: int | None = None) -> Context:
        """Opens what `serialize` returned, here or in TenSEAL."""
        data = bytes(data) if isinstance(data, bytearray | memoryview) else data
        with translating:
            found = _native.SealContext.read(data)
        return cls.__new__(cls)._start(Keys(found["context"]), Stamp(**found["stamp"]), n_threads)

    def serialize(
        self,
        save_public_key: bool = True,
        save_secret_key: bool = False,
        save_galois_keys: bool = True,
        save_relin_keys: bool = True,
    ) -> bytes:
        """TenSEAL's bytes, with those of the chosen keys that it holds."""
        public, secret = bool(save_public_key), bool(save_secret_key)
        wanted = Selection(public, secret, bool(save_galois_keys), bool(save_relin_keys))
        with translating:
            return self._keys.native.write(self._stamp, wanted)

    @property
    def global_scale(self) -> float:
        """The scale of CKKS values that are encrypted without one. It must be set first."""
        if self._scale is None:
            raise invalid("no global scale", "Set context.global_scale, as to 2**40.")
        return self._scale

    @global_scale.setter
    def global_scale(self, value: float) -> None:
        if not 0 <= value < 2.0**1000:
            raise invalid("invalid scale value", "Give a positive number, such as 2**40.")
        self._scale = float(value)

    def _generate(self, secret_key: SecretKey | None, galois: bool, relin: bool) -> None:
        native = self._keys.native
        with translating:
            if secret_key is not None:
                native = native.with_secret_of(keys_of(secret_key).native)
            elif self.is_public():
                raise no_secret_key("you need to provide a secret_key")
            native = native.with_switching_keys(galois, relin)
            self._replace_keys(native.to_public() if self.is_public() else native)

    def generate_galois_keys(self, secret_key: SecretKey | None = None) -> None:
        """Adds the keys for rotations. A public context needs `secret_key`."""
        self._generate(secret_key, galois=True, relin=False)

    def generate_relin_keys(self, secret_key: SecretKey | None = None) -> None:
        """Adds the key for encrypted products. A public context needs `secret_key`."""
        self._generate(secret_key, galois=False, relin=True)

    def make_context_public(
        self, generate_galois_keys: bool = False, generate_relin_keys: bool = False
    ) -> None:
        """Drops the secret key."""
        if self.is_public():
            return
        self._require_asymmetric("make_context_public")
        wanted = bool(generate_galois_keys), bool(generate_relin_keys)
        with translating:
            self._replace_keys(self._keys.native.with_switching_keys(*wanted).to_public())

    def _require_asymmetric(self, name: str) -> None:
        if self._symmetric:
            text = f"{name} is not supported for symmetric encryption"
            raise invalid(text, "Use ENCRYPTION_TYPE.ASYMMETRIC, which has a public key.")

    def has_galois_keys(self) -> bool:
        """Whether it has the keys for rotations."""
        return self._keys.galois

    def has_relin_keys(self) -> bool:
        """Whether it has the key for encrypted products."""
        return self._keys.relin

    def has_secret_key(self) -> bool:
        """Whether it can decrypt."""
        return self._keys.secret

    is_private = has_secret_key

    def is_public(self) -> bool:
        """Whether it lacks the secret key."""
        return not self._keys.secret

    def has_public_key(self) -> bool:
        """Whether it has the public key. A symmetric context raises `ValueError`."""
        self._require_asymmetric("has_public_key")
        return self._keys.public

    def _handle(self, held: bool, otherwise: str) -> Handle:
        if not held:
            raise missing_key(otherwise)
        return Handle(self._keys)

    def galois_keys(self) -> GaloisKeys:
        """A handle on the keys for rotations."""
        if not self._keys.galois:
            # Programs compare this error's type with `is`.
            error = missing_key("rotate")
            raise invalid(str(error), *vars(error)["__notes__"])
        return GaloisKeys(Handle(self._keys))

    def relin_keys(self) -> RelinKeys:
        """A handle on the key for encrypted products."""
        return RelinKeys(self._handle(self._keys.relin, "relinearisation"))

    def public_key(self) -> PublicKey:
        """A handle on the public key."""
        self._require_asymmetric("public_key")
        return PublicKey(self._handle(self._keys.public, "encrypt with"))

    def secret_key(self) -> SecretKey:
        """A handle for `decrypt`, which still works once the context is made public."""
        if self.is_public():
            raise no_secret_key("the current context is public, it doesn't hold a Secret key")
        return SecretKey(Handle(self._keys))

    def seal_context(self) -> SEALContext:
        """A description of the parameters."""
        return SEALContext(Handle(self._keys))

    def encryptor(self) -> Encryptor:
        """A handle that stands for SEAL's encryptor."""
        return Encryptor(self._handle(self._keys.public or self._keys.secret, "encrypt with"))

    def decryptor(self) -> Decryptor:
        """A handle that measures noise, with `invariant_noise_budget`."""
        if self.is_public():
            raise no_secret_key("this context doesn't support decryption")
        return Decryptor(Handle(self._keys))

    def __repr__(self) -> str:
        scheme = "CKKS" if self._keys.dtype == "float" else "BFV"
        holds = "with its secret key" if self._keys.secret else "public"
        return f"<Context {scheme}, N = {self._keys.native.ring.degree}, {holds}>"
