"""Adding updates in a tree, whose every level is a stream."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import ray

from ..errors import Error, FormatError
from ..federated import Aggregator
from .connection import ClusterError
from .outgoing import Public
from .window import windowed
from .workers import JOBS_PER_WORKER, Workers


class _Part(NamedTuple):
    """The sum of the items from `first` to `last`: bytes, or a reference to them."""

    first: int
    last: int
    data: Any

    @property
    def label(self) -> str:
        single = self.first == self.last
        return f"item {self.first}" if single else f"among items {self.first} to {self.last}"


def _leaves(updates: Iterable[Any], workers: Workers) -> Iterator[_Part]:
    single = isinstance(updates, bytes | bytearray | memoryview | str | Mapping)
    if single or not isinstance(updates, Iterable):
        raise FormatError(f"got {type(updates).__name__}. Give a list of bytes, paths or refs.")
    for position, update in enumerate(updates):
        try:
            workers.check_open()
            if not isinstance(update, ray.ObjectRef):
                update = Public.UPDATE.read(update)
            elif not ray.wait([update], timeout=workers.timeout, fetch_local=False)[0]:
                raise ClusterError(
                    f"its task did not end within {workers.timeout:g} s. Leave CPUs for it with "
                    "fewer workers=, or give a longer timeout=."
                )
        except Error as error:
            error.args = (f"item {position}: {error}",)
            raise
        yield _Part(position, position, update)


def tree_sum(workers: Workers, updates: Iterable[Any], empty: Aggregator, fan_in: int) -> bytes:
    """Partial sums come back to the driver, so that none is lost with a node."""

    def add(parts: list[_Part]) -> _Part:
        arguments = [empty, [part.label for part in parts], *(part.data for part in parts)]
        total = workers.call(
            lambda member: workers.fetch(lambda: member.actor.add.remote(*arguments))
        )
        return _Part(parts[0].first, parts[-1].last, total)

    def level(parts: Iterator[_Part]) -> Iterator[_Part]:
        groups = iter(lambda: list(itertools.islice(parts, fan_in)), [])
        return windowed(add, groups, JOBS_PER_WORKER * workers.count)

    sums = level(_leaves(updates, workers))
    while len(first := list(itertools.islice(sums, 2))) == 2:
        sums = level(itertools.chain(first, sums))
    # With no updates, the aggregator raises its own error.
    total: bytes = first[0].data if first else empty.to_bytes()
    return total
