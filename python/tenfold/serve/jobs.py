"""Work that outlives the connection that asked for it. Only the event loop calls `Jobs`."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import anyio

from .protocol import MAX_WAIT_SECONDS
from .refusals import ServiceError, refusal
from .shares import Name, largest
from .workers import Task, Workers

# Small replies count as this share of the memory for replies, which bounds their number.
_MAX_KEPT = 256
_STOPPING_SECONDS = 2


@dataclass(eq=False)
class Job:
    name: Name
    # Gives back the job's place, and frees its body.
    release: Callable[[], None]
    task: Task | None = None
    started: float | None = None
    # The fraction done, as the work sets it.
    progress: Callable[[], float] = lambda: 0.0
    outcome: bytes | ServiceError | None = None
    ended: float = math.inf
    delivered: bool = False
    done: asyncio.Event = field(default_factory=asyncio.Event)
    cancel: threading.Event = field(default_factory=threading.Event)


class Jobs:
    """Replies stay after they are sent, since that does not show that they arrived."""

    def __init__(self, workers: Workers, memory: int, keep: float) -> None:
        self._workers, self._memory, self._keep = workers, memory, keep
        self.active: dict[Name, Job] = {}
        self._ended: dict[Name, Job] = {}
        # The weight of each user's ended jobs.
        self._shares: Counter[str] = Counter()
        self._typical_seconds = 0.0

    def find(self, name: Name) -> Job | None:
        self.expire()
        return self.active.get(name) or self._ended.get(name)

    def start(self, name: Name, work: Callable[[Job], bytes], release: Callable[[], None]) -> Job:
        job, loop = Job(name, release), asyncio.get_running_loop()

        def task() -> None:
            job.started = time.monotonic()
            outcome = _attempt(work, job)
            # A forced shutdown has closed the loop.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(self._end, job, outcome)

        self._forget(name)
        job.task, self.active[name] = task, job
        self._workers.submit(name[0], task)
        return job

    def _end(self, job: Job, outcome: bytes | ServiceError) -> None:
        job.release()
        # These hold the request.
        job.task, job.release = None, lambda: None
        job.outcome = job.outcome or (_cancelled() if job.cancel.is_set() else outcome)
        job.ended = time.monotonic()
        if job.started is not None and not job.cancel.is_set():
            self._typical_seconds += (job.ended - job.started - self._typical_seconds) / 4
        del self.active[job.name]
        if not job.cancel.is_set():
            self._ended[job.name] = job
            self._shares[job.name[0]] += self._weigh(job)
        while self._shares.total() > self._memory:
            user = largest(self._shares, job.name[0])
            own = [kept for name, kept in self._ended.items() if name[0] == user]
            self._forget(next((kept for kept in own if kept.delivered), own[0]).name)
        job.done.set()

    def _weigh(self, job: Job) -> int:
        size = len(job.outcome) if isinstance(job.outcome, bytes) else 0
        return max(size, self._memory // _MAX_KEPT, 1)

    def _forget(self, name: Name) -> None:
        if job := self._ended.pop(name, None):
            self._shares[name[0]] -= self._weigh(job)
            if not self._shares[name[0]]:
                del self._shares[name[0]]

    async def result(self, job: Job, wait: float) -> bytes | None:
        """None if it is not ready in time. A failure is told once, so that a repeat runs anew."""
        if job.outcome is None and wait:
            with anyio.move_on_after(wait):
                await job.done.wait()
        job.delivered = job.outcome is not None
        if isinstance(outcome := job.outcome, ServiceError):
            if self._ended.get(job.name) is job:
                self._forget(job.name)
            raise refusal(outcome.code, str(outcome), outcome.retry_after)
        return outcome

    async def cancel(self, job: Job) -> bool:
        """False for a job that has been told to stop, and has not yet."""
        if not job.task:
            self._forget(job.name)
            return True
        job.cancel.set()
        if self._workers.withdraw(job.name[0], job.task):
            self._end(job, _cancelled())
        with anyio.move_on_after(_STOPPING_SECONDS):
            await job.done.wait()
        return job.done.is_set()

    def abandon(self) -> None:
        """Sends away those who still wait, as the server stops."""
        for job in self.active.values():
            job.cancel.set()
            job.outcome = refusal("unavailable", "the server has shut down. Send the job again.")
            job.done.set()

    def expire(self) -> None:
        oldest = time.monotonic() - self._keep
        while (job := next(iter(self._ended.values()), None)) and job.ended < oldest:
            self._forget(job.name)

    def awaits_fetching(self, seconds: float) -> bool:
        """Whether a job that ended within so many seconds has not been fetched."""
        since = time.monotonic() - seconds
        return any(job.ended > since and not job.delivered for job in self._ended.values())

    @property
    def retry_after(self) -> int:
        """About when the next job will end."""
        seconds = math.ceil(self._typical_seconds / self._workers.count)
        return min(max(seconds, 1), MAX_WAIT_SECONDS)


def _cancelled() -> ServiceError:
    return refusal("unknown_job", "the job was cancelled. Send it again.")


def _attempt(work: Callable[[Job], bytes], job: Job) -> bytes | ServiceError:
    try:
        return work(job)
    except ServiceError as error:
        # A copy, since the traceback would keep the request and the keys in memory.
        return refusal(error.code, str(error), error.retry_after)
    except MemoryError:
        return refusal("overloaded", "the server ran short of memory. Try again later.", 5)
    # A panic in the core is no Exception, and would end this worker.
    except BaseException:
        if job.cancel.is_set():
            return _cancelled()
        logging.getLogger(__name__).exception("A job failed")
        return refusal("internal", "the job failed on the server. Tell its operator.")
