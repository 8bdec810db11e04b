"""Clients' evaluation keys on disk, where they outlast the process."""

from __future__ import annotations

import contextlib
import errno
import math
import os
import re
import secrets
import shutil
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import filelock

from .refusals import ServiceError, refusal
from .shares import ANYONE, Name, victim

# The model, the user and the key. Files of any other name are never touched.
_STORED = re.compile(r"([0-9a-f]{32})-([0-9a-f]{32}|)-([0-9a-f]{32})\.keys")
_DRAFT = re.compile(r"[0-9a-f]{32}\.arriving")


@dataclass(eq=False)
class Keys:
    """One upload. Another under the same name is another object, and is loaded anew."""

    name: Name
    path: Path
    # Accepted requests that will use them.
    jobs: int = 0


class StoreInUseError(ServiceError):
    """Another server holds the folder's lock."""


class KeyStore:
    """Holds a folder's sets of keys, and arriving bodies. `dropped` hears of each set that goes."""

    def __init__(
        self, folder: Path, model: str, key_bytes: int, dropped: Callable[[Keys], None]
    ) -> None:
        self.folder, self._model, self._key_bytes, self._dropped = folder, model, key_bytes, dropped
        self._capacity = math.inf
        # The least recently used come first.
        self._keys: OrderedDict[Name, Keys] = OrderedDict()
        # Deleted by their users, and kept until the jobs that were accepted before have ended.
        self._leaving: list[Keys] = []
        self._write_failed = False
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

    def limit(self, capacity: int) -> None:
        self._capacity = capacity
        while len(self._keys) > capacity:
            self._evict(ANYONE)

    def __len__(self) -> int:
        return len(self._keys)

    def draft(self) -> Path:
        """A name for a body that is arriving."""
        return self.folder / f"{secrets.token_hex(16)}.arriving"

    def append(self, draft: Path, data: bytearray, coming: int, name: Name) -> None:
        """Adds to a body of `name`, of which `coming` bytes follow. Other keys make way for it."""
        try:
            start = _size(draft)
            while True:
                try:
                    return _write_at(draft, start, data)
                except OSError as error:
                    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
                    lacking = start + len(data) + coming - _size(draft)
                    if not (full and self._make_room(lacking, name)):
                        raise
        except OSError as error:
            raise self._failure(error) from None

    def _make_room(self, size: int, spare: Name) -> bool:
        """Drops a set, unless even dropping all would be in vain."""
        with self._lock:
            others = len(self._leaving) + len(self._keys) - (spare in self._keys)
            if not others or self._free() + others * self._key_bytes < size:
                return False
            self._evict(spare[0], spare)
            return True

    def _free(self) -> int:
        return shutil.disk_usage(self.folder).free

    def _failure(self, error: OSError) -> ServiceError:
        self._write_failed = True
        message = f"the server cannot store the body: {error.strerror}. Tell its operator."
        return refusal("overloaded", message, 30)

    def check(self) -> None:
        """Raises unless a new client's keys could be stored, if need be in place of others."""
        try:
            with self._lock:
                held = len(self._keys) + len(self._leaving)
            arriving = sum(map(_size, self.folder.glob("*.arriving")))
            lacking = 0 if held else max(self._key_bytes - arriving, 0)
            if self._free() < lacking:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            # A quota, a limit on files or a failing disk shows only in writing.
            if self._write_failed or not os.access(self.folder, os.W_OK):
                self._probe(lacking)
                self._write_failed = False
        except OSError as error:
            message = f"the server cannot store keys: {error.strerror}. Tell its operator."
            raise refusal("unavailable", message, 30) from None

    def _probe(self, size: int) -> None:
        draft = self.draft()
        try:
            with draft.open("wb") as file:
                if size and hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), 0, size)
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()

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
        user, key_id = keys.name
        try:
            with keys.path.open("r+b") as file:
                os.fsync(file.fileno())
            with self._lock:
                keys.path = keys.path.replace(self.folder / f"{self._model}-{user}-{key_id}.keys")
                self._keys[keys.name] = keys
                if len(self._keys) + len(self._leaving) > self._capacity:
                    self._evict(user, spare=keys.name)
        except OSError as error:
            # A network's disk may say only now that it is full.
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                self._make_room(self._key_bytes, keys.name)
            raise self._failure(error) from None

    def _evict(self, newcomer: str, spare: Name | None = None) -> None:
        if self._leaving:
            return self.remove(self._leaving[0])
        name = victim(self._keys, newcomer)
        if name == spare:
            # Then the newcomer's next set makes way, or else the one that has lain longest.
            others = (other for other in self._keys if other != spare)
            name = min(others, key=lambda other: other[0] != newcomer)
        return self.remove(self._keys[name])

    def hold(self, keys: Keys) -> Callable[[], None]:
        """Puts off the effect of `retire` on one job, until the function returned is called."""

        def release() -> None:
            with self._lock:
                keys.jobs -= 1
                if not keys.jobs and keys in self._leaving:
                    self.remove(keys)

        with self._lock:
            keys.jobs += 1
        return release

    def if_leaving(self, keys: Keys) -> Keys | None:
        with self._lock:
            return keys if keys in self._leaving else None

    def retire(self, keys: Keys) -> None:
        """No new request finds them."""
        with self._lock:
            if keys.jobs and self._keys.get(keys.name) is keys:
                self._leaving.append(self._keys.pop(keys.name))
            else:
                self.remove(keys)

    def remove(self, keys: Keys) -> None:
        with self._lock:
            if self._keys.get(keys.name) is keys:
                del self._keys[keys.name]
            if keys in self._leaving:
                self._leaving.remove(keys)
            # A later upload of the same name has taken over the file.
            if keys.name not in self._keys:
                with contextlib.suppress(OSError):
                    keys.path.unlink()
        self._dropped(keys)

    def close(self) -> None:
        self._owner.release()


def _write_at(path: Path, start: int, data: bytearray) -> None:
    with path.open("ab") as file:
        # An attempt that filled the disk has left a part.
        file.truncate(start)
        file.write(data)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
