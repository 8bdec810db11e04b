"""A model and one client's evaluation keys, on every worker."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import ray

from .._storage.stored import Source, each_source
from ..errors import Error, FormatError
from ..model.inference import Client, Model
from ..model.refusals import Errors
from ..model.splitting import SplitBatch
from .connection import ClusterError
from .outgoing import Public
from .window import windowed
from .workers import JOBS_PER_WORKER, Member, Workers

# `predict` makes requests of up to this size, and smaller ones if each worker would get too few
# for all to finish together.
_REQUEST_BYTES = 2 << 20
_REQUESTS_PER_WORKER = 16

_NAMES = itertools.count()


class ClusterServer:
    """What `Cluster.server` makes. Like `tenfold.Server`, it cannot decrypt, and several threads
    may use it at once."""

    def __init__(self, workers: Workers, model: Model | Source, evaluation_keys: Source) -> None:
        workers.check_open()
        stored = Public.MODEL.read(model.to_bytes() if isinstance(model, Model) else model)
        keys = Public.KEYS.read(evaluation_keys)
        self._workers, self._name = workers, next(_NAMES)
        # These stay in Ray's object store, for workers that replace others.
        self._parts: list[Any] = [ray.put(stored), ray.put(keys)]
        try:
            workers.call(self._ship)
        except BaseException:
            self.close()
            raise

    def _check_open(self) -> None:
        if not self._parts:
            raise ClusterError("this server is closed. Make another with cluster.server.")

    def _ship(self, member: Member) -> None:
        def send() -> Any:
            self._check_open()
            if self._name not in member.held:
                member.held[self._name] = member.actor.hold.remote(self._name, *self._parts)
            return member.held[self._name]

        if self._name not in member.serving:
            self._workers.fetch(send)
            member.serving.add(self._name)

    def run(self, request: Source) -> bytes:
        """The reply to a request, which one worker computes."""
        data = Public.REQUEST.read(request)

        def send(member: Member) -> Any:
            self._check_open()
            return member.actor.run.remote(self._name, data)

        def job(member: Member) -> Any:
            self._ship(member)
            return self._workers.fetch(lambda: send(member))

        reply: bytes = self._workers.call(job)
        return reply

    def map(self, requests: Iterable[Source]) -> Iterator[bytes]:
        """The reply to each request, once and in order. It reads two requests a worker ahead."""

        def answer(numbered: tuple[int, Source]) -> bytes:
            try:
                return self.run(numbered[1])
            except Error as error:
                error.args = (f"request {numbered[0]}: {error}",)
                raise

        window = JOBS_PER_WORKER * self._workers.count
        return windowed(answer, enumerate(each_source(requests)), window)

    def predict(
        self, client: Client, x: Any, *, errors: Errors = "raise", share: bool = False
    ) -> Any:
        """What `client.decrypt` gives with these options, for a batch of any length. It is split,
        encrypted and decrypted in this process, which alone has `client`."""
        if not isinstance(client, Client):
            raise FormatError(f"got {type(client).__name__}. Give the Client that made the keys.")
        spec = client.spec
        batch = SplitBatch(spec, x, errors, share)
        even = batch.count // spec.batch // (_REQUESTS_PER_WORKER * self._workers.count)
        step = spec.batch * max(min(even, _REQUEST_BYTES // spec.request_bytes), 1)
        parts = [range(start, start + step) for start in range(0, max(batch.count, 1), step)]
        replies = self.map(batch.request(client, samples) for samples in parts)
        return batch.result(*batch.decrypt(client, zip(parts, replies, strict=True)))

    def close(self) -> None:
        """Frees the keys on every worker. Closing the cluster does so too."""
        with self._workers.changed:
            self._parts = []
            self._workers.drop(self._name)

    def __enter__(self) -> ClusterServer:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
