"""The evaluation keys that are in memory."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from .. import _native
from .keystore import Keys
from .shares import ANYONE, victim


@dataclass
class Slot:
    model: _native.Model
    keys: Keys
    server: _native.Server | None = None
    jobs: int = 0
    unwanted: bool = False
    loading: threading.Lock = field(default_factory=threading.Lock)

    def load(self) -> _native.Server:
        """Keep no reference to it beyond the pin, or its memory goes uncounted."""
        with self.loading:
            if self.server is None:
                self.server = _native.Server(self.model, str(self.keys.path))
            return self.server


class LoadedKeys:
    """At most `capacity` sets, with those being loaded. No more threads than that may use it."""

    def __init__(self, model: _native.Model, capacity: int) -> None:
        self._model, self._capacity = model, capacity
        self._slots: OrderedDict[Keys, Slot] = OrderedDict()
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self._slots)

    @contextmanager
    def pinned(self, keys: Keys) -> Iterator[Slot]:
        """They stay in memory meanwhile, if they are there or are loaded."""
        with self._lock:
            if keys not in self._slots and len(self._slots) >= self._capacity:
                self.unload(keys.name[0])
            slot = self._slots.setdefault(keys, Slot(self._model, keys))
            self._slots.move_to_end(keys)
            slot.jobs += 1
        try:
            yield slot
        finally:
            with self._lock:
                slot.jobs -= 1
                if not slot.jobs and (slot.unwanted or slot.server is None):
                    del self._slots[keys]

    def unload(self, newcomer: str = ANYONE) -> bool:
        """Frees a set that no job uses. False if there is none."""
        with self._lock:
            idle = {keys.name: keys for keys, slot in self._slots.items() if not slot.jobs}
            if idle:
                del self._slots[idle[victim(idle, newcomer)]]
            return bool(idle)

    def drop(self, keys: Keys) -> None:
        with self._lock:
            if slot := self._slots.get(keys):
                slot.unwanted = True
                if not slot.jobs:
                    del self._slots[keys]
