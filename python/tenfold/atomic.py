"""Files that appear whole or not at all."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
