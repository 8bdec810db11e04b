"""Which key a remote client uses, and replacing it. Nothing here sees a decryption."""

from __future__ import annotations

import contextlib
import datetime
import pathlib
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real

from .._storage.stored import Path
from ..errors import Error, FormatError, KeyMismatchError, RangeError
from ..model.inference import Client
from ..model.spec import Spec
from .exchange import Exchange, Patience, fetch_spec
from .keyfile import KeyFile
from .refusals import ServiceError
from .transport import Transport

# Machines that share a key's file may disagree on the time by this much.
_SKEW_SECONDS = 300


@dataclass(frozen=True)
class Rotation:
    """The identifiers of the old and the new key, and their file if they have one."""

    path: pathlib.Path | None
    old: str
    new: str


def age_limit(value: object) -> float | None:
    if value is None:
        return None
    seconds = value.total_seconds() if isinstance(value, datetime.timedelta) else value
    if isinstance(seconds, bool) or not (isinstance(seconds, Real) and float(seconds) > 0):
        raise RangeError(
            f"max_key_age is {value!r}. Give a positive number of seconds, or a timedelta."
        )
    return float(seconds)


class Keeper:
    """Holds the exchange of the present key. A batch keeps the one that it began with."""

    def __init__(
        self,
        transport: Transport,
        patience: Patience,
        spec: Spec,
        file: KeyFile | None,
        max_age: float | None = None,
    ) -> None:
        self._transport, self._patience, self._spec = transport, patience, spec
        self._file, self._max_age = file, max_age
        self._lock = threading.RLock()
        self._batches: Counter[Exchange] = Counter()
        # Former keys that the server may hold on this client's account.
        self._retired: set[Exchange] = set()
        self.exchange = self._connect(file.read() if file else Client(spec))

    def _connect(self, client: Client) -> Exchange:
        return Exchange(self._transport, client, self._patience)

    def renew(self) -> None:
        """Takes up a key that another client has put in the file, and rotates one that is due."""
        with self._lock:
            self._follow()
            if self._is_due():
                with self._turn():
                    # Of several that find it due, the first rotates, and the others follow.
                    if self._is_due():
                        self._replace()
                self._tidy()

    def rotate(self) -> Rotation:
        with self._lock:
            with self._turn():
                old, new = self._replace()
            try:
                self._drop_retired(self._patience.retries)
            except ServiceError as error:
                message = (
                    f"the key was rotated, but the server may still hold the old evaluation keys: "
                    f"{error} To drop them, send DELETE /v1/keys/{old}."
                )
                raise ServiceError(message, error.status, error.code) from None
        return Rotation(self._file.path if self._file else None, old, new)

    @contextlib.contextmanager
    def batch(self, *, renew: bool) -> Iterator[Exchange]:
        """To be left before any reply is decrypted, since leaving may send a request."""
        with self._lock:
            if renew:
                self.renew()
            exchange = self.exchange
            self._batches[exchange] += 1
        try:
            yield exchange
        finally:
            with self._lock:
                self._batches -= Counter([exchange])
        with self._lock, contextlib.suppress(Error, OSError):
            # After another client's rotation, this batch may have sent the old keys again.
            if self._file and self._file.read().key_id != exchange.key_id:
                self._retire(exchange)
        self._tidy()

    def _is_due(self) -> bool:
        """A key with no date, or one from the future, may be of any age."""
        if self._max_age is None:
            return False
        created = self.exchange.client.created
        return created is None or not -_SKEW_SECONDS <= time.time() - created < self._max_age

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        with self._file.turn() if self._file else contextlib.nullcontext():
            self._follow()
            yield

    def _follow(self) -> None:
        if self._file and (client := self._file.read()).key_id != self.exchange.key_id:
            old, self.exchange = self.exchange, self._connect(client)
            self._retire(old)

    def _retire(self, exchange: Exchange) -> None:
        """Whoever rotates drops the keys, and another only those that it may have sent since."""
        if exchange.has_uploaded:
            self._retired.add(exchange)

    def _replace(self) -> tuple[str, str]:
        """The old key cannot be brought back, so it goes only once the new one is known to work."""
        old, new = self.exchange, self._connect(Client(self._spec))
        try:
            new.send_keys()
        except ServiceError as error:
            if error.code != "wrong_model":
                raise
            raise KeyMismatchError(
                "the server refused a new key, so the old one is kept. A model with encrypted "
                "weights works with one key only: have its owner encrypt them for a new one."
            ) from None
        if self._file:
            try:
                self._file.replace(new.client)
            except Error:
                self._retired.add(new)
                self._tidy()
                raise
            # Opened from its file, a key counts its shares there.
            new.client = self._file.read()
        self.exchange = new
        self._retired.add(old)
        return old.key_id, new.key_id

    def _drop_retired(self, retries: int) -> None:
        for exchange in self._retired - self._batches.keys():
            exchange.drop_keys(retries)
            self._retired.remove(exchange)

    def _tidy(self) -> None:
        """A failure must not cost a batch its replies. The next batch tries again."""
        with self._lock, contextlib.suppress(ServiceError):
            self._drop_retired(0)


def rotate_key(
    url: str,
    keys: Path,
    *,
    token: str | None = None,
    ca: Path | None = None,
    passphrase: str | None = None,
    timeout: float = 60,
    retries: int = 8,
    min_security: int = 128,
) -> Rotation:
    """Does what `RemoteClient.rotate` does, to the key that `keys` already holds for this model."""
    patience = Patience(timeout, retries)
    with contextlib.closing(Transport(url, token, ca, timeout)) as transport:
        spec = fetch_spec(transport, patience, min_security)
        file = KeyFile(spec, keys, passphrase)
        if not file.path.exists():
            raise FormatError(
                f"{keys} holds no key for the model at {transport.url}, so none was rotated. "
                "Give the keys= that its predictions use."
            )
        return Keeper(transport, patience, spec, file).rotate()
