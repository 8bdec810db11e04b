"""A key that all the clients hold."""

from __future__ import annotations

from typing import Any

from .. import _native
from ..storage import Source, as_source
from .bounds import Bound
from .keys import Key, as_terms
from .updates import unflatten


class SharedKey(Key):
    """Hides updates from the aggregator, but not from other holders of the key.

    A sum holds from `min_clients` to `clients` updates, each with a weight up to `max_weight`.
    `bound` is the largest magnitude of a value: a number, a list with one for each tensor, or a
    dict by name or shell pattern. `save`, `to_bytes` and pickling write the secret key.

    Its attributes are the settings, with `bounds` by pattern; `fingerprint`, the key's public name;
    and the parameters `ring_degree`, `primes` and `value_bits`.
    """

    def __init__(
        self,
        clients: int,
        bound: Bound = 1.0,
        bits: int = 16,
        *,
        max_weight: int = 1,
        min_clients: int = 1,
    ) -> None:
        terms = as_terms(
            bound, clients=clients, min_clients=min_clients, bits=bits, max_weight=max_weight
        )
        self._adopt(_native.SharedKey(terms))

    def decrypt(self, total: Source) -> Any:
        """The weighted mean of the updates in `total`, with their names, shapes and dtypes."""
        return unflatten(*self._native.decrypt(as_source(total)))

    def rotate(self) -> SharedKey:
        """A new key with the same settings. This one still opens what was encrypted under it."""
        return self._wrap(_native.SharedKey(self._encryptor.terms))

    def __repr__(self) -> str:
        return self._describe()
