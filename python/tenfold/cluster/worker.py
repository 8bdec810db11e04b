"""What runs in each of the cluster's processes. It holds no secret."""

from __future__ import annotations

import hashlib
import os
import weakref
from typing import NamedTuple

import ray

from .. import _native
from .._util.settings import set_num_threads
from ..errors import Error, UnsupportedError
from ..federated import Aggregator
from ..loading import load
from ..model.inference import Model, Server


class WorkerStatus(NamedTuple):
    """Where a worker runs, and its counts since it started."""

    node: str
    pid: int
    keys_received: int
    keys_held: int
    jobs: int


class Worker:
    def __init__(self, version: str, threads: int) -> None:
        if version != _native.VERSION:
            raise UnsupportedError(
                f"a node has Tenfold {_native.VERSION}, and the driver {version}. Install one "
                "version on all."
            )
        set_num_threads(threads)
        # Servers of one model share it, and so its encoded weights.
        self._models: weakref.WeakValueDictionary[bytes, Model] = weakref.WeakValueDictionary()
        self._servers: dict[int, tuple[Model, Server]] = {}
        self._keys_received = self._jobs = 0

    def status(self) -> WorkerStatus:
        node = ray.get_runtime_context().get_node_id()
        return WorkerStatus(node, os.getpid(), self._keys_received, len(self._servers), self._jobs)

    def hold(self, server: int, model: bytes, keys: bytes) -> None:
        self._keys_received += 1
        digest = hashlib.sha256(model).digest()
        shared = self._models[digest] = self._models.get(digest) or load(model)
        self._servers[server] = shared, Server(shared, keys)

    def drop(self, server: int) -> None:
        self._servers.pop(server, None)

    def run(self, server: int, request: bytes) -> bytes:
        self._jobs += 1
        return self._servers[server][1].run(request)

    def add(self, aggregator: Aggregator, labels: list[str], *updates: bytes) -> bytes:
        """`aggregator` is empty, and carries the options."""
        self._jobs += 1
        for label, update in zip(labels, updates, strict=True):
            try:
                aggregator.add(update)
            except Error as error:
                error.args = (f"{label}: {error}",)
                raise
        return aggregator.to_bytes()
