"""What the service does with keys and requests, apart from its routes."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from starlette.requests import Request

from .. import _native
from .._storage.container import Kind
from .._storage.stored import as_source
from .._util import memory
from ..errors import FormatError, KeyMismatchError, MissingKeyError
from ..model.inference import Model
from .bodies import Body
from .footprint import Admission, Footprint
from .jobs import Job, Jobs
from .keystore import Keys, KeyStore, StoreInUseError
from .limits import WRITING_THREADS, Capacity, Limits
from .loaded import LoadedKeys, Slot
from .monitoring import Metrics
from .protocol import fingerprint, framed, groups
from .refusals import ServiceError, refusal, unknown_keys
from .shares import Name, Places
from .workers import Workers


@contextmanager
def _blaming_the_body() -> Iterator[None]:
    try:
        yield
    except KeyMismatchError as error:
        raise refusal("wrong_model", str(error)) from None
    except (FormatError, MissingKeyError) as error:
        raise refusal("malformed", str(error)) from None


def check_of(name: Name) -> Name:
    """Names the job that checks these keys. No request's job has such a name."""
    return name[0], f"keys {name[1]}"


class Backend:
    def __init__(self, model: Model, limits: Limits, folder: Path, *, or_next: bool) -> None:
        """With `or_next`, a folder that another server holds gives way to a numbered one."""
        self.model, self.limits, self._footprint = model, limits, Footprint(model)
        self.spec = model.spec.to_bytes()
        self.fingerprint = fingerprint(self.spec)
        self.stopping = False
        self.store = self._open_store(folder, or_next)
        try:
            in_memory = memory.holds_files(self.store.folder)
            self.capacity = Capacity(model, limits, self._footprint, files_in_memory=in_memory)
        except BaseException:
            self.store.close()
            raise
        self._loaded = LoadedKeys(model._native, self.capacity.loaded)
        self.store.limit(self.capacity.stored)
        self._admission = Admission(self._footprint, self._loaded.unload)
        self._writers = ThreadPoolExecutor(WRITING_THREADS, "tenfold-writer")
        self._workers = Workers(self.capacity.workers)
        self.jobs = Jobs(self._workers, self.capacity.reply_memory, limits.keep)
        self._queue = Places(self.capacity.queue, "jobs under way")
        self._uploads = Places(self.capacity.uploads, "uploads of keys under way")
        self.metrics = Metrics()
        gauge = self.metrics.gauge
        gauge("jobs", "Jobs arriving, waiting or running.", lambda: self._queue.taken)
        gauge("uploads", "Sets of keys arriving or being checked.", lambda: self._uploads.taken)
        gauge("stored_keys", "Sets of keys on disk.", lambda: len(self.store))
        gauge("loaded_keys", "Sets of keys in memory.", lambda: len(self._loaded))

    def _open_store(self, folder: Path, or_next: bool) -> KeyStore:
        place, number, spec = folder, 1, self.model.spec
        key_bytes = framed(spec, spec.key_bytes)
        while True:
            try:
                return KeyStore(place, self.fingerprint, key_bytes, lambda x: self._loaded.drop(x))
            except StoreInUseError as error:
                if not or_next:
                    raise ServiceError(str(error)) from None
            number += 1
            place = folder.with_name(f"{folder.name}-{number}")

    def check_running(self) -> None:
        if self.stopping:
            message = "the server is shutting down. Try again later."
            raise refusal("unavailable", message, self.jobs.retry_after + 1)

    def check_health(self) -> None:
        self.check_running()
        self.store.check()
        self._admission.check(len(self._loaded))

    async def receive_keys(self, user: str, request: Request) -> tuple[Name, Job | None]:
        """Keys are written once: if these are here already, there is no job and no change."""
        self.check_running()
        advice = "That is the size of this model's keys: make them from /v1/spec."
        body = Body(request, self.capacity.key_bytes, advice, self.limits.timeout)
        name = user, (await body.envelope(Kind.EVALUATION_KEYS)).key_id
        # The core names a wrong model from the envelope, before it misses the rest.
        with _blaming_the_body(), contextlib.suppress(FormatError):
            self._try_envelope(body.head)
        if self._has_or_checks(name):
            return name, self.jobs.active.get(check_of(name))
        with ExitStack() as held:
            held.callback(self._uploads.take(user, self.jobs.retry_after))
            held.callback(body.discard)
            least = self.model.spec.key_bytes
            draft = await body.receive(self.store, self._writers, name, least, to_disk=True)
            assert isinstance(draft, Path)
            if self._has_or_checks(name):
                return name, self.jobs.active.get(check_of(name))
            work = functools.partial(self._check_keys, Keys(name, draft))
            return name, self.jobs.start(check_of(name), work, held.pop_all().close)

    def _try_envelope(self, head: bytes) -> None:
        """On the event loop, which must not wait for the threads that jobs keep busy."""
        before = _native.work_alone(True)
        try:
            _native.Server(self.model._native, head)
        finally:
            _native.work_alone(before)

    def _has_or_checks(self, name: Name) -> bool:
        return check_of(name) in self.jobs.active or self.store.find(name) is not None

    @contextmanager
    def _admitted(self, keys: Keys, samples: int, job: Job) -> Iterator[tuple[Slot, int]]:
        with self._loaded.pinned(keys) as slot:
            to_load = 0 if slot.server else self._footprint.keys
            with self._admission.room(samples, to_load, job.cancel) as at_once:
                yield slot, at_once

    def _check_keys(self, keys: Keys, job: Job) -> bytes:
        """Loading checks them. It takes memory, so it is a job like any other."""
        try:
            with self._admitted(keys, 1, job) as (slot, _), _blaming_the_body():
                slot.load()
                self.store.add(keys)
        except BaseException:
            self._loaded.drop(keys)
            raise
        self.metrics.keys_received.inc()
        return b""

    async def receive_request(self, user: str, request: Request) -> Job:
        self.check_running()
        spec, most = self.model.spec, self.capacity.samples
        advice = f"Send at most {most} samples at a time."
        body = Body(request, self.capacity.request_bytes, advice, self.limits.timeout)
        envelope = await body.envelope(Kind.REQUEST)
        if envelope.count > most:
            raise refusal("too_large", f"the request has {envelope.count} samples. {advice}")
        if not (keys := self.store.find((user, envelope.key_id))):
            raise unknown_keys()
        with ExitStack() as held:
            held.callback(self._queue.take(user, self.jobs.retry_after))
            held.callback(body.discard)
            held.callback(self.store.hold(keys))
            least = groups(spec, envelope.count) * spec.request_bytes
            source = await body.receive(self.store, self._writers, keys.name, least)
            job = self.jobs.find(name := (user, body.fingerprint))
            if job and (job.outcome is None or isinstance(job.outcome, bytes)):
                return job
            work = functools.partial(self._run, keys.name, keys, source, envelope.count)
            return self.jobs.start(name, work, held.pop_all().close)

    def _run(self, name: Name, held: Keys, request: bytes | Path, samples: int, job: Job) -> bytes:
        if not (keys := self.store.find(name) or self.store.if_leaving(held)):
            raise unknown_keys()
        with self._admitted(keys, samples, job) as (slot, at_once), ExitStack() as running:
            try:
                server = slot.load()
            except (FormatError, KeyMismatchError, MissingKeyError, FileNotFoundError) as error:
                logging.getLogger(__name__).warning("Dropped keys (%s)", type(error).__name__)
                self.store.remove(keys)
                raise unknown_keys() from None
            job.progress = functools.partial(_fraction, server, server.progress())
            running.callback(setattr, job, "progress", lambda: 1.0)
            with _blaming_the_body(), self.metrics.job_seconds.time():
                reply = server.run(as_source(request), job.cancel, at_once=at_once)
        self.metrics.samples.inc(samples)
        return reply

    def is_busy(self) -> bool:
        """Whether to stop now would lose work. A polling client comes back well within a second."""
        return bool(self._queue.taken or self._uploads.taken) or self.jobs.awaits_fetching(3)

    def close(self) -> None:
        self._workers.close()
        self._writers.shutdown(wait=False)
        self.store.close()


def _fraction(server: _native.Server, before: _native.Progress) -> float:
    """Approximate where one client's jobs overlap, since they share the counts."""
    now = server.progress()
    return min((now.done - before.done) / max(now.planned - before.planned, 1), 1.0)
