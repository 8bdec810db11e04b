"""The tokens file: a user's name and the hash of their token on each line."""

from __future__ import annotations

import hashlib
import logging
import re
import secrets
from pathlib import Path

from .._storage import stored as storage
from .._storage.atomic import drafted, exclusive, stamp
from ..errors import FormatError
from .refusals import refusal

_NAME = r"[A-Za-z0-9][\w.@+-]{0,63}"
_LINE = re.compile(rf"({_NAME})\s+(?:sha256:([0-9a-f]{{64}})|([\w.~+/=-]{{16,512}}))", re.ASCII)
_MAX_BYTES = 16 << 20


def _digest(token: str) -> str:
    """Tokens are random and long, so a fast hash without salt is enough."""
    return hashlib.sha256(token.encode()).hexdigest()


def _read(path: Path) -> list[str]:
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise FormatError(
            f"cannot read the tokens in {path}: {error.strerror}. Give a file that "
            "`tenfold token NAME` made."
        ) from None
    if len(text) > _MAX_BYTES:
        raise FormatError(f"{path} is over 16 MiB, so it is no tokens file. Give another.")
    return text.splitlines()


def _users(lines: list[str], path: Path) -> dict[str, str]:
    """Names by digest. No error quotes a line, which may hold a token."""
    users: dict[str, str] = {}
    names = set()
    for number, line in enumerate(lines, 1):
        if not (line := line.partition("#")[0].strip()):
            continue
        if not (fields := _LINE.fullmatch(line)):
            raise FormatError(
                f"line {number} of {path} is not a name and then a token of 16 or more characters, "
                "or its hash. Remove it, and add the user with `tenfold token NAME`."
            )
        name, digest = fields[1], fields[2] or _digest(fields[3])
        if digest in users or name in names:
            raise FormatError(f"line {number} of {path} repeats a name or a token. Remove it.")
        users[digest] = name
        names.add(name)
    return users


def add_user(path: storage.Path, name: str, *, replace: bool = False) -> str:
    """Returns a new token. The file, made if need be, keeps only its hash."""
    file = Path(storage.as_path(path)).resolve()
    if not re.fullmatch(_NAME, name, re.ASCII):
        raise FormatError(
            f"{name!r} cannot name a user. Give a letter or digit, and up to 63 more or . _ @ + -"
        )
    # The prefix keeps a token from starting with a dash, and lets scanners recognise it.
    token = f"tenfold_{secrets.token_urlsafe(32)}"
    with exclusive(file):
        lines = _read(file) if file.exists() else []
        if name in _users(lines, file).values() and not replace:
            raise FormatError(f"{name} already has a token in {file}. Use --replace to revoke it.")
        lines = [line for line in lines if line.split()[:1] != [name]]
        text = "\n".join([*lines, f"{name} sha256:{_digest(token)}", ""])
        with drafted(file, mode=file.stat().st_mode if file.exists() else 0o600) as draft:
            draft.write_text(text, encoding="utf-8", errors="surrogateescape")
    return token


class Tokens:
    """Follows the file, so that users come and go without a restart."""

    def __init__(self, path: storage.Path) -> None:
        self._path = Path(storage.as_path(path))
        self._version = stamp(self._path)
        self._users: dict[str, str] | None = _users(_read(self._path), self._path)
        if not self._users:
            raise FormatError(f"{self._path} names no user. Add one with `tenfold token NAME`.")

    def users(self) -> dict[str, str]:
        """Names by digest, as the file has them now."""
        if (version := stamp(self._path)) != self._version or self._users is None:
            self._reload(version)
        if self._users is None:
            raise refusal("unavailable", "the server cannot read its tokens. Tell its operator.", 5)
        return self._users

    def user(self, token: str | None) -> str:
        users = self.users()
        if token is None:
            raise refusal("unauthorized", "no token was sent. Send `Authorization: Bearer TOKEN`.")
        # The time of this look-up can only tell of hashes, which do not lead to a token.
        if (name := users.get(_digest(token))) is None:
            raise refusal("unauthorized", "the token is unknown. Ask the operator for a new one.")
        return name

    def _reload(self, version: tuple[int, ...]) -> None:
        """A broken file admits nobody, since the edit may have been meant to revoke a token."""
        try:
            self._users = _users(_read(self._path), self._path)
        except FormatError as error:
            if version != self._version:
                logging.getLogger(__name__).error("Nobody is admitted: %s", error)
            self._users = None
        self._version = version
