"""Precomputed encryption, for updates, arrays and requests alike."""

from __future__ import annotations

import threading
import weakref
from abc import ABC, abstractmethod
from concurrent.futures import Future

from .. import _native
from .conversion import whole_number

MAX_AMOUNT = 1 << 40
# Zeros for each thread between two looks at whether to go on. Other work gets its turn then too.
_BATCH = 8


class Precomputing(ABC):
    """Keeps a pool of encryptions of zero, each of which is used exactly once.

    The pool is secret. It is never saved or duplicated: another object made by a copy, a pickle or
    a fork starts with none. When it runs out, encryption goes on with fresh zeros.
    """

    @property
    @abstractmethod
    def _pool(self) -> _native.Pool: ...

    @property
    def precomputed(self) -> int:
        """How many encryptions of zero are ready."""
        return self._pool.count

    def _precompute(self, each: int, times: int, background: bool) -> Future[None]:
        count = min(each * whole_number(times, "the count", MAX_AMOUNT), MAX_AMOUNT)
        self._pool.check_room(count)
        done: Future[None] = Future()
        if background:
            arguments = (weakref.ref(self), count, done)
            threading.Thread(target=_fill, args=arguments, name="tenfold-precompute").start()
        else:
            self._pool.fill(count)
            done.set_result(None)
        return done


def _fill(owner: weakref.ref[Precomputing], count: int, done: Future[None]) -> None:
    """Stops early if the future is cancelled, the owner is dropped, or the program ends."""
    failure = None
    try:
        while count and not done.cancelled() and threading.main_thread().is_alive():
            batch = min(count, _BATCH * _native.num_threads())
            if (pool := getattr(owner(), "_pool", None)) is None:
                break
            pool.fill(batch)
            count -= batch
    except Exception as error:
        failure = error
    if done.set_running_or_notify_cancel():
        if failure is None:
            done.set_result(None)
        else:
            done.set_exception(failure)
