"""Files that appear whole or not at all, to any number of processes."""

from __future__ import annotations

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_CLAIM_SECONDS = 5


@contextmanager
def drafted(path: Path, *, mode: int = 0o666, replace: bool = True) -> Iterator[Path]:
    """An empty file to fill, which then becomes `path`. A failure leaves what was there.

    Without `replace`, a file that is at `path` by then stays, and `FileExistsError` is raised.
    """
    draft = path.with_name(f".tenfold-{secrets.token_hex(8)}")
    try:
        draft.touch(mode, exist_ok=False)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if replace:
            draft.replace(path)
        else:
            _publish_new(draft, path, mode)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        if draft.exists():
            draft.unlink()


def _publish_new(draft: Path, path: Path, mode: int) -> None:
    try:
        os.link(draft, path)
    except FileExistsError:
        raise
    except OSError:
        # FAT and some network file systems have no links, so the name is claimed first.
        path.touch(mode, exist_ok=False)
        draft.replace(path)


def await_published(path: Path) -> None:
    """Where there are no links, a new file is empty from its claim until its draft replaces it."""
    deadline = time.monotonic() + _CLAIM_SECONDS
    while path.is_file() and not path.stat().st_size and time.monotonic() < deadline:
        time.sleep(0.01)


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Makes those who read `path` in order to replace it take turns. Mere readers need no turn."""
    from filelock import FileLock

    with FileLock(path.with_name(f".{path.name}.lock")):
        yield


def stamp(path: Path) -> tuple[int, ...]:
    """Changes when the file does. Empty if there is none."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size
