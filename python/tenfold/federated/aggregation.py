"""Adding encrypted updates, with no key."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import Any

from .. import _native
from .._storage.stored import Source, Storable, as_source, each_source
from .._util.conversion import whole_number
from ..errors import Error, FormatError
from .keys import MAX_ROUND


class Aggregator(Storable):
    """A running sum. `to_bytes` and `save` give it, to decrypt or to add to another sum.

    It takes its key, round and model shape from the first update, unless `round` or a key's
    `fingerprint` is given. With `expand`, a sum under a shared key is about twice as large, and
    takes the same time to decrypt however many updates it holds.
    """

    def __init__(
        self, *, round: int | None = None, fingerprint: str | None = None, expand: bool = False
    ) -> None:
        try:
            # Updates name their key by the start of its fingerprint.
            key_id = None if fingerprint is None else bytes.fromhex(fingerprint)[:16]
        except (TypeError, ValueError):
            raise FormatError("that is not a fingerprint. Give key.fingerprint.") from None
        round = None if round is None else whole_number(round, "round", MAX_ROUND)
        self._options = {"round": round, "fingerprint": fingerprint, "expand": expand}
        self._native = _native.Aggregator(key_id, round)
        self._lock = threading.Lock()

    def add(self, update: Source) -> None:
        """Adds an update or a sum, from bytes or a path. One that is refused changes nothing."""
        with self._lock:
            self._native.add(as_source(update))

    @property
    def clients(self) -> list[str | None]:
        """The client that each update named."""
        with self._lock:
            return [client or None for client in self._native.clients]

    @property
    def count(self) -> int:
        """How many updates the sum holds."""
        return len(self.clients)

    @property
    def ready(self) -> bool:
        """Whether the sum has the key's `min_clients`."""
        with self._lock:
            least = self._native.min_clients
        return least is not None and self.count >= least

    def _store(self, path: str | None) -> bytes:
        with self._lock:
            return self._native.store(path, bool(self._options["expand"]))

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _resume, (self._options, [self.to_bytes()] if self.count else [])

    def __repr__(self) -> str:
        return f"<Aggregator of {self.count} updates>"


def _resume(options: dict[str, Any], sums: list[bytes]) -> Aggregator:
    aggregator = Aggregator(**options)
    for total in sums:
        aggregator.add(total)
    return aggregator


def aggregate(
    updates: Iterable[Source],
    *,
    round: int | None = None,
    fingerprint: str | None = None,
    expand: bool = False,
) -> bytes:
    """The sum of encrypted updates, or of sums of them. It holds one of them at a time.

    An error says which was refused, and its attribute `aggregator` holds the sum of those before.
    """
    aggregator = Aggregator(round=round, fingerprint=fingerprint, expand=expand)
    position = 0
    try:
        for update in each_source(updates):
            aggregator.add(update)
            position += 1
            del update
    except (Error, OSError) as error:
        if isinstance(error, Error):
            error.args = (f"item {position}: {error}",)
        vars(error)["aggregator"] = aggregator
        raise
    return aggregator.to_bytes()
