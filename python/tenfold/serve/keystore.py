"""Clients' evaluation keys on disk, where they outlast the process."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import filelock

from .refusals import ServiceError
from .shares import ANYONE, Name, victim

# The model, the user and the key. Files of any other name are never touched.
_STORED = re.compile(r"([0-9a-f]{32})-([0-9a-f]{32}|)-([0-9a-f]{32})\.keys")
_DRAFT = re.compile(r"[0-9a-f]{32}\.arriving")


@dataclass(eq=False)
class Keys:
    """One upload. Another under the same name is another object, and is loaded anew."""

    name: Name
    path: Path


class StoreInUseError(ServiceError):
    """Another server holds the folder's lock."""


class KeyStore:
    """Holds up to `capacity` sets. `dropped` hears of each that goes."""

    def __init__(
        self, folder: Path, model: str, capacity: int, dropped: Callable[[Keys], None]
    ) -> None:
        self.folder, self._model, self._capacity, self._dropped = folder, model, capacity, dropped
        # The least recently used come first.
        self._keys: OrderedDict[Name, Keys] = OrderedDict()
        self._lock = threading.RLock()
        self._owner = filelock.FileLock(folder / "tenfold.lock", thread_local=False)
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._owner.acquire(timeout=0)
            self._recover()
        except filelock.Timeout:
            message = f"another server keeps its keys in {folder}. Give another --store."
            raise StoreInUseError(message) from None
        except OSError as error:
            self.close()
            message = f"cannot keep keys in {folder}: {error.strerror}. Give another --store."
            raise ServiceError(message) from None

    def _recover(self) -> None:
        """Takes up this model's keys, and removes other models' and what a crash left."""
        found = []
        for path in self.folder.iterdir():
            stored = _STORED.fullmatch(path.name)
            if stored and stored[1] == self._model:
                found.append(Keys((stored[2], stored[3]), path))
            elif stored or _DRAFT.fullmatch(path.name):
                path.unlink()
        found.sort(key=lambda keys: keys.path.stat().st_mtime_ns)
        self._keys.update((keys.name, keys) for keys in found)
        while len(self._keys) > self._capacity:
            self._evict(ANYONE)

    def __len__(self) -> int:
        return len(self._keys)

    def draft(self) -> Path:
        """A name for a body that is arriving."""
        return self.folder / f"{secrets.token_hex(16)}.arriving"

    def find(self, name: Name) -> Keys | None:
        with self._lock:
            if keys := self._keys.get(name):
                self._keys.move_to_end(name)
                # The time keeps the order across a restart.
                with contextlib.suppress(OSError):
                    os.utime(keys.path)
            return keys

    def add(self, keys: Keys) -> None:
        """Moves a checked draft into place, and only then drops others for it."""
        with keys.path.open("r+b") as file:
            os.fsync(file.fileno())
        user, key_id = keys.name
        with self._lock:
            keys.path = keys.path.replace(self.folder / f"{self._model}-{user}-{key_id}.keys")
            self._keys[keys.name] = keys
            if len(self._keys) > self._capacity:
                self._evict(user, spare=keys.name)

    def _evict(self, newcomer: str, spare: Name | None = None) -> None:
        name = victim(self._keys, newcomer)
        # Then everyone has one set, and the one that has lain longest makes way.
        self.remove(self._keys[next(iter(self._keys)) if name == spare else name])

    def remove(self, keys: Keys) -> None:
        with self._lock:
            if self._keys.get(keys.name) is keys:
                del self._keys[keys.name]
                with contextlib.suppress(OSError):
                    keys.path.unlink()
        self._dropped(keys)

    def close(self) -> None:
        self._owner.release()
