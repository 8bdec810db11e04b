"""Where a remote client keeps its secret key, which other processes may share and replace."""

from __future__ import annotations

import contextlib
import os
import pathlib
import stat
from collections.abc import Iterator

from .._storage.atomic import await_published, drafted, exclusive, stamp
from .._storage.stored import Path, as_path
from ..errors import FormatError, KeyMismatchError, UnsupportedError
from ..loading import load
from ..model.inference import Client
from ..model.spec import Spec
from .protocol import fingerprint


class KeyFile:
    """The file that `keys` names for this spec.

    A path that does not exist yet is a folder if it ends in a separator or has no suffix.
    """

    def __init__(self, spec: Spec, keys: Path, passphrase: str | None) -> None:
        self._spec, self._passphrase, text = spec, passphrase, as_path(keys)
        # Absolute, since it is read again after the program may have changed its folder.
        self.path = pathlib.Path(text).expanduser().absolute()
        # One look at the disk, since another client may make the folder between two.
        try:
            is_folder = stat.S_ISDIR(self.path.stat().st_mode)
        except FileNotFoundError:
            is_folder = text.endswith(("/", os.sep)) or not self.path.suffix
        if is_folder:
            self.path /= f"{fingerprint(spec.to_bytes())}.key"
        self._client: Client | None = None
        self._stamp: tuple[int, ...] = ()

    def make_if_missing(self) -> None:
        if not self.path.exists():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Of two that start together, the later one takes the other's key.
            with (
                contextlib.suppress(FileExistsError),
                drafted(self.path, mode=0o600, replace=False) as draft,
            ):
                draft.write_bytes(Client(self._spec).to_bytes(passphrase=self._passphrase))

    def read(self) -> Client:
        """The key that it holds, or last held if it has gone. Only a change is opened again."""
        now = stamp(self.path)
        if self._client is None or now not in ((), self._stamp):
            self._client, self._stamp = self._open(), now
        return self._client

    def _open(self) -> Client:
        await_published(self.path)
        found = load(self.path, passphrase=self._passphrase)
        if not isinstance(found, Client):
            raise FormatError(
                f"{self.path} holds no client's secret key. Give another file, or a folder."
            )
        if found.spec.to_bytes() != self._spec.to_bytes():
            raise KeyMismatchError(
                f"the key in {self.path} is for another model than the server's, which may have "
                "changed. Give a new file, or a folder, which holds a key for each model."
            )
        return found

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """No other client replaces the key meanwhile."""
        with contextlib.ExitStack() as held:
            with self._blaming_the_folder():
                held.enter_context(exclusive(self.path.resolve()))
            yield

    def replace(self, client: Client) -> None:
        """Through any link, so that no copy of the old key stays, and for the same readers."""
        target = self.path.resolve()
        with self._blaming_the_folder(), drafted(target, mode=0o600) as draft:
            draft.write_bytes(client.to_bytes(passphrase=self._passphrase))
            with contextlib.suppress(FileNotFoundError):
                draft.chmod(stat.S_IMODE(target.stat().st_mode) | 0o600)

    @contextlib.contextmanager
    def _blaming_the_folder(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UnsupportedError(
                f"the key in {self.path} cannot be rotated, and is unchanged: {error.strerror}. "
                "Keep it in a folder that can be written to, and has room."
            ) from None
