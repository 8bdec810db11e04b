"""What shared and threshold keys have in common."""

from __future__ import annotations

import operator
import os
import pathlib
from abc import abstractmethod
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

from .. import _native
from .._storage.stored import Path, Source, Storable, as_path
from .._util.conversion import whole_number
from .._util.pool import MAX_AMOUNT, Precomputing
from .._util.security import security_level
from ..errors import FormatError, RangeError
from .bounds import Bound, as_patterns, bound_for
from .updates import FlatUpdate, flatten

Self = TypeVar("Self", bound="Key")

MAX_ROUND = (1 << 64) - 1


def as_terms(bound: Bound, *, masked: bool = False, **settings: int) -> _native.Terms:
    security = security_level(settings["security"])

    def number(name: str) -> int:
        return whole_number(settings.get(name, 0), name, 1 << 31)

    return {
        "clients": number("clients"),
        "min_clients": number("min_clients"),
        "bits": number("bits"),
        "max_weight": number("max_weight"),
        "parties": number("parties"),
        "threshold": number("threshold"),
        "flooding": number("flooding"),
        "security": security,
        "masked": masked,
        "bounds": as_patterns(bound),
    }


def _client_name(client: object) -> str:
    if client is None:
        return ""
    if isinstance(client, str) and client and client.isprintable():
        return client
    if hasattr(client, "__index__"):
        return str(operator.index(client))
    raise FormatError(f"client is {client!r}. Give a name, a whole number or None.")


def _weight(weight: Any) -> int:
    """The error does not quote it, since a weight is as secret as the update."""
    try:
        if weight == int(weight):
            return min(max(int(weight), 0), 1 << 63)
    except (TypeError, ValueError, OverflowError):
        pass
    raise RangeError("the weight is not a whole number. Give a count of samples.")


class Key(Storable, Precomputing):
    """Encrypts updates."""

    def _adopt(self, native: Any) -> None:
        self._native = native
        self._encryptor: _native.Encryptor = native.encryptor
        terms, parameters = self._encryptor.terms, self._encryptor.parameters
        self.clients, self.min_clients = terms["clients"], terms["min_clients"]
        self.bits, self.max_weight = terms["bits"], terms["max_weight"]
        self.bounds = dict(terms["bounds"])
        self.fingerprint = self._encryptor.key_id.hex()
        self.ring_degree, self.value_bits = parameters["ring_degree"], parameters["value_bits"]
        self.primes = tuple(parameters["primes"])
        self.security = self._encryptor.security

    @classmethod
    def _wrap(cls: type[Self], native: Any) -> Self:
        key = cls.__new__(cls)
        key._adopt(native)
        return key

    @classmethod
    def _loaded(cls: type[Self], native: Any, source: Source) -> Self:
        key = cls._wrap(native)
        if isinstance(source, str | os.PathLike):
            key._found_at(source)
        return key

    def save(self, path: Path, *, passphrase: str | bytes | None = None) -> None:
        """Writes the key. What it must remember across restarts is then kept in the same folder."""
        super().save(path, passphrase=passphrase)
        self._found_at(path)

    def _found_at(self, path: Path) -> None:
        self._keep_records_in(pathlib.Path(os.path.realpath(as_path(path))).parent)

    @abstractmethod
    def _keep_records_in(self, folder: pathlib.Path) -> None:
        """Records are named after the key, so that a renamed or restored key file finds them."""

    def step(self, name: str | int = 0) -> float:
        """The quantisation step of a tensor. A decrypted mean is within it of the true one."""
        levels: int = (1 << self.bits - 1) - 1
        return bound_for(str(name), self.bounds) / levels

    def encrypt(
        self,
        update: Any,
        *,
        round: int = 0,
        client: str | int | None = None,
        weight: int = 1,
        clip: bool = False,
    ) -> bytes:
        """Encrypts a dict or list of arrays, or a state_dict.

        `round` and `client` are public, and let the aggregator refuse what is stale or repeated.
        `weight` is encrypted. With `clip`, values beyond the bound are cut to it and not refused.
        """
        return self._encrypt(flatten(update, self.bounds), round, client, weight, clip)

    def _encrypt(
        self, update: FlatUpdate, round: int, client: object, weight: int = 1, clip: bool = False
    ) -> bytes:
        return self._encryptor.encrypt(
            update,
            round=whole_number(round, "round", MAX_ROUND),
            client=_client_name(client),
            weight=_weight(weight),
            clip=bool(clip),
        )

    @abstractmethod
    def _open(self, total: Source, shares: Iterable[Source]) -> _native.Mean: ...

    @property
    def _pool(self) -> _native.Pool:
        return self._encryptor.pool

    def precompute(
        self, values: int, updates: int = 1, *, background: bool = False
    ) -> Future[None]:
        """Does the costly part of encrypting `updates` updates of `values` values each.

        With `background` it returns at once, and the future can be waited for or cancelled.
        """
        each = self._encryptor.zeros_for(whole_number(values, "values", MAX_AMOUNT))
        return self._precompute(each if values else 0, updates, background)

    def _store(self, path: str | None) -> bytes:
        stored: bytes = self._native.store(path)
        return stored

    def _describe(self, details: str = "") -> str:
        return (
            f"<{type(self).__name__} {self.fingerprint[:8]}: {details}{self.min_clients} to "
            f"{self.clients} clients, {self.bits} bits, weights up to {self.max_weight}>"
        )
