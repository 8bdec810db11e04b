"""The evaluation keys that are in memory."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from .. import _native
from .keystore import Keys
from .shares import victim


@dataclass
class _Slot:
    server: _native.Server | None = None
    jobs: int = 0
    unwanted: bool = False
    loading: threading.Lock = field(default_factory=threading.Lock)


class LoadedKeys:
    """At most `capacity` sets, with those being loaded. No more threads than that may use it."""

    def __init__(self, model: _native.Model, capacity: int) -> None:
        self._model, self._capacity = model, capacity
        self._slots: OrderedDict[Keys, _Slot] = OrderedDict()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._slots)

    @contextmanager
    def server(self, keys: Keys) -> Iterator[_native.Server]:
        """Keep no reference to it afterwards, or its memory goes uncounted."""
        with self._lock:
            if keys not in self._slots and len(self._slots) >= self._capacity:
                self._make_room(keys.name[0])
            slot = self._slots.setdefault(keys, _Slot())
            self._slots.move_to_end(keys)
            slot.jobs += 1
        try:
            with slot.loading:
                if slot.server is None:
                    slot.server = _native.Server(self._model, str(keys.path))
            yield slot.server
        finally:
            with self._lock:
                slot.jobs -= 1
                if not slot.jobs and (slot.unwanted or slot.server is None):
                    del self._slots[keys]

    def _make_room(self, newcomer: str) -> None:
        idle = {keys.name: keys for keys, slot in self._slots.items() if not slot.jobs}
        del self._slots[idle[victim(idle, newcomer)]]

    def drop(self, keys: Keys) -> None:
        with self._lock:
            if slot := self._slots.get(keys):
                slot.unwanted = True
                if not slot.jobs:
                    del self._slots[keys]
