"""Where the commands may write: never over a secret key, an input, or another of their outputs."""

from __future__ import annotations

import errno
import functools
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tenfold._storage.atomic import drafted
from tenfold._storage.container import SECRET_KINDS, Kind
from tenfold.cli import foreign_keys, kinds
from tenfold.model.footprint import check_disk


class OverwriteError(OSError):
    pass


def check(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Called before the work, so that a mistake costs no time."""
    read = {_identity(path) for path in inputs if path and path.exists()}
    written = set()
    for path in filter(None, outputs):
        _check_replaceable(path)
        identity = _identity(path)
        if identity in read or identity in written:
            role = "an input" if identity in read else "another output"
            raise OverwriteError(f"{path} is {role} of this command. Choose another name.")
        written.add(identity)
        if not (folder := _real(path).parent).is_dir():
            raise OverwriteError(f"the folder of {path} does not exist. Make it first.")
        if not os.access(folder, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(folder))


def check_room(path: Path, count: int, what: str) -> None:
    """A file that is replaced frees nothing, since it stays until the new one is whole."""
    check_disk(count, str(_real(path)), what)


def appending(command: Callable[..., None], option: str) -> Callable[..., None]:
    """Guards an option whose file the command adds to, which would ruin a key or a model too."""

    @functools.wraps(command)
    def guarded(**given: object) -> None:
        path = given[option]
        if isinstance(path, Path) and path.is_file():
            _check_replaceable(path)
            others = [x for name, x in given.items() if name != option and isinstance(x, Path)]
            if _identity(path) in map(_identity, others):
                raise OverwriteError(f"{path} is an input of this command. Choose another name.")
        command(**given)

    return guarded


def check_new(path: Path) -> None:
    """A new secret key replaces nothing at all."""
    _check_replaceable(path)
    if os.path.lexists(path):
        raise OverwriteError(f"{path} exists. Choose a new name for the key.")


@contextmanager
def writing(path: Path, *, mode: int = 0o666) -> Iterator[Path]:
    """A draft that becomes `path`, and keeps the permissions of a file that it replaces."""
    real = _real(path)
    if real.exists():
        mode &= stat.S_IMODE(real.stat().st_mode) | 0o600
    with drafted(real, mode=mode) as draft:
        yield draft
        # The work may have taken an hour.
        _check_replaceable(path)


def write(path: Path, data: bytes, *, mode: int = 0o666) -> None:
    with writing(path, mode=mode) as draft:
        draft.write_bytes(data)


@contextmanager
def saving(path: Path) -> Iterator[Path]:
    """For what the core streams to a path. It replaces the draft, and so its permissions."""
    with writing(path) as draft:
        mode = draft.stat().st_mode
        yield draft
        draft.chmod(stat.S_IMODE(mode))


def save(path: Path, store: Callable[[Path], object]) -> None:
    with saving(path) as draft:
        store(draft)


def write_key(path: Path, data: bytes) -> None:
    with drafted(path, mode=0o600, replace=False) as draft:
        draft.write_bytes(data)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _identity(path: Path) -> object:
    if path.exists():
        status = path.stat()
        return status.st_dev, status.st_ino
    return os.path.normcase(_real(path))


def _check_replaceable(path: Path) -> None:
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise OverwriteError(f"{path} is a folder, a pipe or a device. Name a file to write.")
    if not path.exists():
        return
    head = kinds.Head.of(path)
    # A ledger or a count keeps a key from giving away too much. What is not known may be a key.
    if head.locked or head.kind in (*SECRET_KINDS, Kind.LEDGER, Kind.SHARE_COUNT, 0):
        held: str | None = head.name
    else:
        held = foreign_keys.held_in(path, head.start)
    if held:
        raise OverwriteError(
            f"{path} holds {held}, which is never overwritten. Choose another name."
        )
