"""What a service may use, and what that comes to for one model."""

from __future__ import annotations

from dataclasses import dataclass

from .._util import memory
from .._util.conversion import whole_number
from .._util.settings import get_num_threads
from ..errors import RangeError
from ..model.inference import Model
from .footprint import Footprint
from .protocol import framed, reply_limit, request_limit, samples_within

_MAX_UPLOADS = 32
# A body is held in memory up to this size, and beyond it goes to disk in pieces of this size.
PIECE_BYTES = 1 << 20
WRITING_THREADS = 2


@dataclass(frozen=True)
class Limits:
    """Sizes are in bytes. One that is too small for the model grows to the least that it needs.

    Those that the server's memory cannot hold shrink to fit it.
    """

    key_disk: int = 16 << 30
    key_memory: int = 4 << 30
    request_size: int = 64 << 20
    reply_memory: int = 256 << 20
    queue: int = 128
    # How many jobs run at once. By default, one for each thread, if memory allows.
    workers: int | None = None
    # Seconds: for which a reply waits to be fetched, a sender may stall, and a shutdown waits.
    keep: float = 3600
    timeout: float = 30
    grace: float = 600

    def __post_init__(self) -> None:
        for name in ("key_disk", "key_memory", "request_size", "reply_memory"):
            whole_number(getattr(self, name), name, 1 << 60)
        for name, count in (("queue", self.queue), ("workers", self.workers)):
            if count is not None and whole_number(count, name) == 0:
                raise RangeError(f"{name} is 0. Give at least 1.")
        for name in ("keep", "timeout", "grace"):
            check_seconds(getattr(self, name), name, may_be_zero=name == "grace")


def check_seconds(value: object, name: str, *, may_be_zero: bool = False) -> None:
    if not (isinstance(value, int | float) and 0 <= value <= 1e8 and (value or may_be_zero)):
        raise RangeError(f"{name} is {value!r}. Give a positive number of seconds.")


class Capacity:
    """Every client's keys have one size, so limits in bytes become counts of them.

    Replies and bodies cannot be dropped for a job's sake, so they get at most half of the memory
    that one job leaves. Loaded keys and further jobs share the rest, as `Admission` finds room.
    """

    def __init__(
        self, model: Model, limits: Limits, footprint: Footprint, *, files_in_memory: bool
    ) -> None:
        spec = model.spec
        self.key_bytes = framed(spec, spec.key_bytes)
        # A piece, the chunk that overfills it, and a copy.
        body, key_file = 3 * PIECE_BYTES, self.key_bytes * files_in_memory
        job = footprint.job(1) + footprint.thread
        least = footprint.slack + footprint.warm_up + footprint.shared() + footprint.keys + job
        least += WRITING_THREADS * footprint.thread + 4 * reply_limit(spec, 1)
        least += 2 * (body + key_file) + spec.request_bytes * files_in_memory
        fix = "Give it more, or compile the model with a smaller memory= or batch=."
        if files_in_memory:
            fix += " The folder for keys lies in memory too: give a --store on a disk."
        memory.require(least, "a server for this model", fix)
        spare = int(min(max(memory.available_memory() - least, 0), 1 << 60))

        # Four replies are kept at least, a job holds three, and its request may lie in memory.
        self.samples = samples_within(spec, min(limits.request_size, spare // 32))
        self.request_bytes = request_limit(spec, self.samples)
        self.reply_memory = max(
            min(limits.reply_memory, spare // 8), 4 * reply_limit(spec, self.samples)
        )

        def fitting(most: int, each: int, part: int) -> int:
            return max(min(most, 1 + spare // part // max(each, 1)), 1)

        self.stored = fitting(limits.key_disk // self.key_bytes, key_file, 16)
        self.uploads = fitting(min(max(self.stored, 2), _MAX_UPLOADS), body + key_file, 16)
        waiting = min(body, 3 * self.request_bytes) + self.request_bytes * files_in_memory
        self.queue = min(max((body + spare // 8) // waiting, 1), limits.queue)
        self.loaded = fitting(limits.key_memory // max(footprint.keys, 1), footprint.keys, 2)
        affordable = min(get_num_threads(), max(limits.key_memory // model._native.memory, 1))
        # Each running job pins one set of keys.
        self.workers = fitting(min(limits.workers or affordable, self.loaded), job, 4)
