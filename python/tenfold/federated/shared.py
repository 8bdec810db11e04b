"""A key that all the clients hold."""

from __future__ import annotations

import pathlib
from collections.abc import Callable, Iterable
from typing import Any

from .. import _native
from .._storage.stored import OPENERS, Source, as_source
from .bounds import Bound
from .keys import Key, as_terms
from .updates import unflatten


class SharedKey(Key):
    """Hides updates from the aggregator, but not from other holders of the key.

    A sum holds from `min_clients` to `clients` updates, each with a weight up to `max_weight`.
    `bound` is the largest magnitude of a value: a number, a list with one for each tensor, or a
    dict by name or shell pattern. `save`, `to_bytes` and pickling write the secret key.

    Its attributes are the settings, with `bounds` by pattern; `fingerprint`, the key's public name;
    and the parameters `ring_degree`, `primes` and `value_bits`. Its `security` is the highest
    level that those keep to, which may be above the one asked for.
    """

    def __init__(
        self,
        clients: int,
        bound: Bound = 1.0,
        bits: int = 16,
        *,
        max_weight: int = 1,
        min_clients: int = 1,
        security: int = 128,
    ) -> None:
        terms = as_terms(
            bound,
            clients=clients,
            min_clients=min_clients,
            bits=bits,
            max_weight=max_weight,
            security=security,
        )
        self._adopt(_native.SharedKey(terms))

    def _adopt(self, native: _native.SharedKey) -> None:
        super()._adopt(native)
        self._folder: pathlib.Path | None = None

    def _keep_records_in(self, folder: pathlib.Path) -> None:
        self._folder = self._folder or folder

    def decrypt(self, total: Source, *, labels: bool = False) -> Any:
        """The weighted mean of the updates in `total`, with their names, shapes and dtypes.

        With `labels`, the mean of Series or data frames always has their labels.
        """
        return unflatten(self._open(total, ()), labelled=labels)

    def _open(self, total: Source, shares: Iterable[Source]) -> _native.Mean:
        mean: _native.Mean = self._native.decrypt(as_source(total), None)
        return mean

    def rotate(self) -> SharedKey:
        """A new key with the same settings. This one still opens what was encrypted under it."""
        return self._wrap(_native.SharedKey(self._encryptor.terms))

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]:  # type: ignore[override]
        return *super().__reduce__(), {"_folder": self._folder}

    def __repr__(self) -> str:
        return self._describe()


OPENERS[_native.SharedKey] = SharedKey._loaded
