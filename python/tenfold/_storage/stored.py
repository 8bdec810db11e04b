"""What everything that is stored or sent has in common."""

from __future__ import annotations

import os
import pathlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from .. import _native
from .._util import memory
from ..errors import FormatError
from .atomic import drafted
from .container import lock

Path: TypeAlias = "str | os.PathLike[str]"
Source: TypeAlias = "bytes | bytearray | memoryview | Path"

# By the type that the core reads: what makes the Python object, from that and from its source. Each
# stored class adds its own entry, so that this layer needs to import none of them.
OPENERS: dict[type, Callable[[Any, bytes | str], Any]] = {}


def as_path(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise FormatError(f"cannot write to {type(path).__name__}. Give a file's path.")
    return os.fsdecode(path)


def as_source(source: object) -> bytes | str:
    """Bytes are the data itself; text is always a path."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    raise FormatError(f"cannot read from {type(source).__name__}. Give bytes or a file's path.")


def each_source(sources: object) -> Iterator[bytes | str]:
    """One source is itself iterable, and would otherwise be taken letter by letter."""
    single = isinstance(sources, bytes | bytearray | memoryview | str | Mapping)
    if single or not isinstance(sources, Iterable):
        raise FormatError(f"got {type(sources).__name__}. Give a list of bytes or of paths.")
    return map(as_source, sources)


def size_of(source: bytes | str) -> int:
    """0 for a pipe, and for a file that cannot be read, which the reader will report."""
    if isinstance(source, bytes):
        return len(source)
    try:
        return pathlib.Path(source).stat().st_size
    except OSError:
        return 0


def check_loading(source: bytes | str) -> None:
    """Residues are unpacked to whole words, and seeds to polynomials."""
    if memory.worth_asking(count := 2 * size_of(source)):
        memory.require_with_slack(count, "loading this data", "Give the process more memory.")


def restore(source: Source, passphrase: str | bytes | None = None) -> Any:
    """`tenfold.load` with no context. Pickles name this function, so it must stay importable."""
    stored = as_source(source)
    check_loading(stored)
    native = _native.load(stored, passphrase)
    return OPENERS[type(native)](native, stored)


class Storable(ABC):
    """`tenfold.load` opens what these methods write."""

    @abstractmethod
    def _store(self, path: str | None) -> bytes:
        """Streams to `path` and returns nothing of use, or with no path returns the bytes."""

    def to_bytes(self, *, passphrase: str | bytes | None = None) -> bytes:
        """What `save` would write."""
        return self._store(None) if passphrase is None else lock(self._store(None), passphrase)

    def save(self, path: Path, *, passphrase: str | bytes | None = None) -> None:
        """Replaces the file atomically. One that holds a secret key gets mode 0600.

        With a `passphrase` the file is locked, and `tenfold.load` needs the same one.
        """
        if passphrase is None:
            self._store(as_path(path))
        else:
            with drafted(pathlib.Path(as_path(path)), mode=0o600) as draft:
                draft.write_bytes(self.to_bytes(passphrase=passphrase))

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return restore, (self.to_bytes(),)
