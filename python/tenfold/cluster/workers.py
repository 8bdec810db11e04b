"""The driver's view of its workers: which are free, what each holds, and replacing the dead."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayError, RayTaskError

from .. import _native
from .connection import ClusterError
from .worker import Worker, WorkerStatus

# One job runs while the next one travels.
JOBS_PER_WORKER = 2
# A job that has killed this many workers, or a start that has failed this often, always will.
ATTEMPTS = 4


@dataclass(eq=False)
class Member:
    actor: Any
    ready: bool = False
    jobs: int = 0
    # For each server, the call that gave this worker its keys.
    held: dict[int, Any] = field(default_factory=dict)
    # The servers for which that call has succeeded.
    serving: set[int] = field(default_factory=set)


class Workers:
    """The driver replaces workers itself: a job for one that Ray restarts would wait for that
    worker, which never comes back if its node is gone."""

    def __init__(self, count: int, threads: int, timeout: float) -> None:
        self.count, self.timeout = count, timeout
        self._threads = threads
        self._members: list[Member] = []
        self._closed = False
        self._failure = ""
        self.changed = threading.Condition()

    def start(self) -> None:
        with self.changed:
            for _ in range(self.count):
                self._add(ATTEMPTS)
            self.changed.wait_for(lambda: all(m.ready for m in self._members), self.timeout)
            if len(self.ready()) < self.count:
                raise self._too_few()

    def ready(self) -> list[Member]:
        with self.changed:
            return [member for member in self._members if member.ready]

    def _too_few(self) -> ClusterError:
        cause = self._failure or (
            f"No more came within {self.timeout:g} s. Free or add CPUs, ask for fewer workers, or "
            "give a longer timeout=."
        )
        return ClusterError(f"{len(self.ready())} of {self.count} workers are running. {cause}")

    def _add(self, attempts: int) -> None:
        remote: Any = ray.remote(num_cpus=self._threads, scheduling_strategy="SPREAD")(Worker)
        member = Member(remote.remote(_native.VERSION, self._threads))
        self._members.append(member)

        def started(status: Future[WorkerStatus]) -> None:
            with self.changed:
                if not self._is_open():
                    return
                if (error := status.exception()) is None:
                    member.ready = True
                elif attempts > 1:
                    self._replace(member, attempts - 1)
                else:
                    self._members.remove(member)
                    self._failure = f"Install Tenfold on every node. One could not start: {error}"
                self.changed.notify_all()

        # Ray calls back on a thread of its own, which must not wait for a lock or call Ray.
        member.actor.status.remote().future().add_done_callback(
            lambda status: threading.Thread(target=started, args=(status,), daemon=True).start()
        )

    def _replace(self, member: Member, attempts: int = ATTEMPTS) -> None:
        with self.changed:
            if member in self._members and self._is_open():
                self._members.remove(member)
                ray.kill(member.actor)
                self._add(attempts)
                self.changed.notify_all()

    def _is_open(self) -> bool:
        """Any use of Ray after its shutdown would start a new one, with Ray's own defaults."""
        return not self._closed and ray.is_initialized()

    def check_open(self) -> None:
        if not self._is_open():
            raise ClusterError("the cluster, or its Ray, is closed. Make a new Cluster.")

    def _take(self) -> Member:
        with self.changed:
            while True:
                self.changed.wait_for(lambda: self.ready() or not self._members, self.timeout)
                self.check_open()
                if not (ready := self.ready()):
                    raise self._too_few()
                member = min(ready, key=lambda member: member.jobs)
                if member.jobs < JOBS_PER_WORKER:
                    member.jobs += 1
                    # To the back, so that idle workers take turns.
                    self._members.sort(key=lambda other: other is member)
                    return member
                self.changed.wait()

    def fetch(self, send: Callable[[], Any]) -> Any:
        """The result of the call that `send` makes. Unlike `ray.get`, it outlives a shutdown."""
        with self.changed:
            self.check_open()
            result: Future[Any] = send().future()
        while not wait([result], 0.2).done:
            self.check_open()
        return result.result()

    def call(self, job: Callable[[Member], Any]) -> Any:
        """Runs `job` with the least busy worker, and again with another if that one dies."""
        for _ in range(ATTEMPTS):
            member = self._take()
            try:
                return job(member)
            except RayTaskError as error:
                raise error.cause from None
            except (RayActorError, OutOfMemoryError) as error:
                death = error
                self._replace(member)
            except RayError as error:
                raise ClusterError(f"Ray failed. Check the cluster, and retry: {error}") from error
            finally:
                with self.changed:
                    member.jobs -= 1
                    self.changed.notify_all()
        raise ClusterError(
            f"{ATTEMPTS} workers in a row died on one job. If they ran out of memory, use fewer "
            "workers on each node."
        ) from death

    def status(self) -> list[WorkerStatus]:
        self.check_open()
        found = []
        for member in self.ready():
            try:
                found.append(self.fetch(member.actor.status.remote))
            except RayActorError:
                self._replace(member)
        return found

    def drop(self, server: int) -> None:
        with self.changed:
            for member in self._members:
                member.serving.discard(server)
                if member.held.pop(server, None) is not None and self._is_open():
                    member.actor.drop.remote(server)

    def close(self) -> None:
        with self.changed:
            members, self._members, self._closed = self._members, [], True
            self.changed.notify_all()
        for member in members if ray.is_initialized() else []:
            with suppress(RayError):
                ray.kill(member.actor)
