"""A node's memory of the keys under which a decryption has failed.

Whether a forged sum decrypts answers a question about the key, and the server sees which it was.
So the first failure must be the last. Flower starts a process for each message, so it is a file.
"""

from __future__ import annotations

import contextlib
import os
import pathlib
import secrets
from collections.abc import Callable, Iterator

from tenfold._storage.stored import Path, as_path
from tenfold.errors import SecurityError

from ..shared import SharedKey

# Fingerprints, for a disk that fails just when it is needed.
_FAILED: set[str] = set()


class FailureRecord:
    """An empty file, in each of the folders that may outlive the node.

    There are several because a key's own folder is often mounted read-only, and a container's home
    is often thrown away.
    """

    def __init__(self, key: SharedKey, state: Path | None) -> None:
        home = os.environ.get("FLWR_HOME") or "~/.flwr"
        folders = [None if state is None else as_path(state), key._folder, home]
        self._fingerprint = key.fingerprint
        self._paths = [
            # `Path.expanduser` would raise for a user who has no home.
            pathlib.Path(os.path.expanduser(folder), f"tenfold-{key.fingerprint}.failed")  # noqa: PTH111
            for folder in folders
            if folder is not None
        ]

    def check(self) -> None:
        if self._fingerprint in _FAILED or any(map(os.path.exists, self._paths)):
            raise SecurityError(
                f"a decryption has failed under the key {self._fingerprint[:8]}, so someone may be "
                "probing it with forged sums. Rotate the key, and give the new one to every node."
            )

    @contextlib.contextmanager
    def prepared(self) -> Iterator[Callable[[], None]]:
        """Gives the function that records a failure.

        The files are made beforehand and only renamed then, so that a full disk cannot stop it.
        """
        drafts: dict[pathlib.Path, pathlib.Path] = {}

        def record() -> None:
            _FAILED.add(self._fingerprint)
            for draft, path in drafts.items():
                with contextlib.suppress(OSError):
                    draft.replace(path)

        try:
            for path in self._paths:
                draft = path.with_name(f".{path.name}-{secrets.token_hex(8)}")
                with contextlib.suppress(OSError):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    draft.touch(exist_ok=False)
                    drafts[draft] = path
            if not drafts:
                raise SecurityError(
                    "the node has no folder in which to record a failed decryption, so it will "
                    "not decrypt. Give EncryptionMod a writable folder that outlives the node, as "
                    "state=."
                )
            yield record
        finally:
            for draft in drafts:
                draft.unlink(missing_ok=True)
