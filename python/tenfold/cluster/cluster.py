"""A set of workers on Ray, and what can be asked of it."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from numbers import Real
from typing import Any

import ray

from .._storage.stored import Source
from .._util.conversion import whole_number
from ..errors import RangeError
from ..federated import Aggregator
from ..model.inference import Model
from .connection import connect
from .server import ClusterServer
from .tree import tree_sum
from .worker import WorkerStatus
from .workers import Workers

MAX_WORKERS = MAX_THREADS = MAX_FAN_IN = 1024


def _at_least(least: int, value: Any, name: str, most: int) -> int:
    if (number := whole_number(value, name, most)) < least:
        raise RangeError(f"{name} is {number}. Give a whole number from {least} to {most}.")
    return number


def _room(threads: int) -> int:
    """How many workers fit, each within one node."""
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    fit = sum(node["Resources"].get("CPU", 0) // threads for node in nodes if node["Alive"])
    return min(max(int(fit), 1), MAX_WORKERS)


class Cluster:
    """Worker processes on the Ray cluster at `address`, each with `threads` CPUs.

    With no address it uses the Ray that this process is connected to, or else starts one on
    loopback. By default there are as many `workers` as the cluster has room for. `timeout` is how
    many seconds to wait for workers to start; it does not limit their jobs.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        workers: int | None = None,
        threads: int = 1,
        timeout: float = 300.0,
    ) -> None:
        threads = _at_least(1, threads, "threads", MAX_THREADS)
        workers = None if workers is None else _at_least(1, workers, "workers", MAX_WORKERS)
        seconds: object = timeout
        if not (isinstance(seconds, Real) and 0 < timeout <= threading.TIMEOUT_MAX):
            raise RangeError(f"timeout is {timeout!r}. Give a positive, finite number of seconds.")
        self._connected = connect(address, workers and workers * threads, float(timeout))
        self._workers = Workers(workers or _room(threads), threads, float(timeout))
        try:
            self._workers.start()
        except BaseException:
            self.close()
            raise

    def server(self, model: Model | Source, evaluation_keys: Source) -> ClusterServer:
        """A server for one client. Each worker gets the keys once, before its first request."""
        return ClusterServer(self._workers, model, evaluation_keys)

    def aggregate(
        self,
        updates: Iterable[Source | ray.ObjectRef[bytes]],
        *,
        round: int | None = None,
        fingerprint: str | None = None,
        expand: bool = False,
        fan_in: int = 8,
    ) -> bytes:
        """`federated.aggregate`, as a tree in which each job adds up to `fan_in` updates or sums.

        An update may be a reference to bytes that are in the cluster already.
        """
        empty = Aggregator(round=round, fingerprint=fingerprint, expand=expand)
        return tree_sum(self._workers, updates, empty, _at_least(2, fan_in, "fan_in", MAX_FAN_IN))

    def status(self) -> list[WorkerStatus]:
        """Asks each running worker, which answers after the jobs that it has."""
        return self._workers.status()

    def close(self) -> None:
        """Ends its workers, and Ray too if it started Ray."""
        self._workers.close()
        if self._connected:
            self._connected = False
            ray.shutdown()

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Cluster of {len(self._workers.ready())} workers>"
