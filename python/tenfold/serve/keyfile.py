"""Where a remote client keeps its secret key."""

from __future__ import annotations

import contextlib
import os
import pathlib
import stat

from ..atomic import await_published, drafted
from ..errors import FormatError, KeyMismatchError
from ..inference import Client
from ..loading import load
from ..spec import Spec
from ..storage import Path, as_path
from .protocol import fingerprint


def kept_client(spec: Spec, keys: Path, passphrase: str | None) -> Client:
    """Opens the key that `keys` holds for this spec, or makes it and saves it there.

    A path that does not exist yet is a folder if it ends in a separator or has no suffix.
    """
    text, data = as_path(keys), spec.to_bytes()
    path = pathlib.Path(text).expanduser()
    # One look at the disk, since another client may make the folder between two.
    try:
        is_folder = stat.S_ISDIR(path.stat().st_mode)
    except FileNotFoundError:
        is_folder = text.endswith(("/", os.sep)) or not path.suffix
    if is_folder:
        path /= f"{fingerprint(data)}.key"
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        client = Client(spec)
        # Of two that start together, the later one takes the other's key.
        with contextlib.suppress(FileExistsError):
            with drafted(path, mode=0o600, replace=False) as draft:
                draft.write_bytes(client.to_bytes(passphrase=passphrase))
            return client
    await_published(path)
    found = load(path, passphrase=passphrase)
    if not isinstance(found, Client):
        raise FormatError(f"{path} holds no client's secret key. Give another file, or a folder.")
    if found.spec.to_bytes() != data:
        raise KeyMismatchError(
            f"the key in {path} is for another model than the server's, which may have changed. "
            "Give a new file, or a folder, which holds a key for each model."
        )
    return found
