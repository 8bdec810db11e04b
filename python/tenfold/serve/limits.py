"""What a service may use, and what that comes to for one model."""

from __future__ import annotations

from dataclasses import dataclass

from ..conversion import whole_number
from ..errors import RangeError
from ..inference import Model
from ..settings import get_num_threads
from .protocol import framed, groups, samples_within

_MAX_UPLOADS = 32


@dataclass(frozen=True)
class Limits:
    """Sizes are in bytes. One that is too small for the model grows to the least that it needs."""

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
    """Every client's keys have one size, so limits in bytes become counts of them."""

    def __init__(self, model: Model, limits: Limits) -> None:
        spec = model.spec
        self.key_bytes = framed(spec, spec.key_bytes)
        self.samples = samples_within(spec, limits.request_size)
        most = groups(spec, self.samples)
        self.request_bytes = framed(spec, most * spec.request_bytes)
        self.reply_memory = max(limits.reply_memory, 4 * framed(spec, most * spec.reply_bytes))
        # Two bounds. In memory a residue takes 64 bits, and a mask as much again as its body.
        narrowest = min(spec.primes + spec.special_primes).bit_length()
        self.loaded_bytes = min(self.key_bytes * 128 // narrowest, model._native.memory)
        self.stored = max(limits.key_disk // self.key_bytes, 1)
        self.loaded = max(limits.key_memory // self.loaded_bytes, 1)
        self.uploads = min(max(self.stored, 2), _MAX_UPLOADS)
        affordable = min(get_num_threads(), max(limits.key_memory // model._native.memory, 1))
        # Each running job pins one set of keys.
        self.workers = min(limits.workers or affordable, self.loaded)
