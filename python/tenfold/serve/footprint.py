"""What each part of serving one model takes in memory, and whether a job has room now."""

from __future__ import annotations

import contextlib
import ctypes
import sys
import threading
from collections.abc import Callable, Iterator

from .. import _native
from .._util import memory
from .._util.settings import get_num_threads
from ..model.inference import Model
from .protocol import groups, reply_limit
from .refusals import ServiceError, refusal

# What the interpreter may take beside a job, and may come to keep.
_SLACK_BYTES = 12 << 20
# The core maps memory in slabs of this size, and one stays for as long as any of it is in use.
_SLAB_BYTES = 18 << 20
_PYTHON_STACK_BYTES, _CORE_STACK_BYTES = 8 << 20, 2 << 20
_M_ARENA_MAX = -8


def spare_address_space() -> None:
    """glibc maps 64 MiB for each new thread's heap, which `ulimit -v` counts. One heap will do."""
    if sys.platform == "linux" and memory.mappings_are_limited():
        with contextlib.suppress(AttributeError):
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


class Footprint:
    """Upper estimates, in bytes."""

    def __init__(self, model: Model) -> None:
        self._model, self._spec = model._native, model.spec
        parts = model._native.memory_parts
        self.keys = _mapped(parts.keys)
        # The core counts the values that are alive, and not the temporaries between them.
        self._group = 2 * parts.working
        limited = memory.mappings_are_limited()
        self.thread = _PYTHON_STACK_BYTES * limited
        self.slack = _SLACK_BYTES + _SLAB_BYTES * limited
        # What the first jobs take for good: the threads, and slabs that encoded weights share.
        stacks = _CORE_STACK_BYTES * get_num_threads()
        self.warm_up = _SLACK_BYTES + (stacks + 2 * _SLAB_BYTES + parts.working) * limited

    def shared(self) -> int:
        """What jobs have yet to encode for all clients. It falls as they do."""
        return _mapped(self._model.memory_parts.shared)

    def job(self, samples: int, at_once: int = 1) -> int:
        """With so many groups at once. The reply grows by doubling, and is then copied."""
        running = min(groups(self._spec, samples), at_once)
        return running * self._group + 3 * reply_limit(self._spec, samples)


def _mapped(size: int) -> int:
    """The core maps 18 MiB for 16, of which gaps between polynomials take a fiftieth."""
    return size * (115 if memory.mappings_are_limited() else 103) // 100


class Admission:
    """Lets a job begin only if the memory is there, since the core cannot fail an allocation.

    It measures each time, because other processes may share the machine or the control group.
    """

    def __init__(self, footprint: Footprint, unload: Callable[[], bool]) -> None:
        """`unload` frees one set of keys that no job uses, if there is any."""
        self._footprint, self._unload = footprint, unload
        self._shared = footprint.shared()
        # What running jobs may take. What they have taken is counted twice, which only delays.
        self._promised = 0
        self._changed = threading.Condition()

    def _spare(self) -> float:
        reserve = self._promised + self._shared + self._footprint.slack
        return memory.available_memory() - reserve

    def _fits(self, size: int) -> bool:
        if self._spare() >= size:
            return True
        _native.Server.release_memory()
        return self._spare() >= size

    def _make_room(self, size: int) -> bool:
        while not self._fits(size):
            if not self._unload():
                return False
        return True

    @contextlib.contextmanager
    def room(self, samples: int, keys: int, cancel: threading.Event) -> Iterator[int]:
        """For a job that will first load `keys` bytes. Gives the groups that it may run at once.

        If it has no room even for one, it waits for the jobs that are running.
        """
        footprint, at_once = self._footprint, get_num_threads()
        with self._changed:
            while not self._make_room(keys + footprint.job(samples)):
                if not self._promised or cancel.is_set():
                    raise self._shortage("overloaded", keys + footprint.job(samples))
                self._changed.wait(0.1)
            while at_once > 1 and self._spare() < keys + footprint.job(samples, at_once):
                at_once //= 2
            size = keys + footprint.job(samples, at_once)
            self._promised += size
        try:
            yield at_once
        finally:
            shared = footprint.shared() if self._shared else 0
            with self._changed:
                self._promised -= size
                self._shared = min(self._shared, shared)
                self._changed.notify_all()

    def check(self, loaded: int) -> None:
        """Raises unless a new client's job could run, after those that are running and in place of
        the `loaded` sets of keys. It unloads none, since health is asked for often."""
        size = (1 - loaded) * self._footprint.keys + self._footprint.job(1)
        with self._changed:
            if not (self._promised or self._fits(size)):
                raise self._shortage("unavailable", size)

    def _shortage(self, code: str, size: int) -> ServiceError:
        lacking = memory.readable(max(size - self._spare(), 1 << 20))
        message = (
            f"the server lacks {lacking} of memory for a job. Tell its operator, or try later."
        )
        return refusal(code, message, 5)
