"""A client of `tenfold serve`."""

from __future__ import annotations

import datetime
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from .._storage.container import Kind
from .._storage.stored import Path
from .._util.conversion import Floats
from .._util.progress import Counts, counted
from ..errors import FormatError
from ..model.inference import Client
from ..model.refusals import Errors, Refusals
from ..model.splitting import SplitBatch
from . import protocol
from .exchange import Exchange, Patience, check_temporary_room, fetch_spec
from .keyfile import KeyFile
from .refusals import ServiceError
from .rotation import Keeper, Rotation, age_limit
from .transport import Transport

# Whatever the server allows: this bounds our memory, and what a failure can lose.
_REQUEST_BYTES = 32 << 20


class RemoteClient:
    """Encrypts here, computes there, and decrypts here. Several threads may share one.

    `keys` is a secret key's file, or a folder with one for each model; a missing key is made and
    saved, locked by `passphrase` if given. With no `keys`, the key lasts as long as this object.
    A key older than `max_key_age` is rotated on connecting, and before each `predict`.
    A model below `min_security` bits is refused. `ca` is a private authority's certificate.
    `timeout` is the seconds of silence that count as a failure, and `retries` failures in a row
    are tried again. A job may take `job_timeout` seconds.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        ca: Path | None = None,
        keys: Path | None = None,
        passphrase: str | None = None,
        timeout: float = 60,
        retries: int = 8,
        job_timeout: float = 24 * 3600,
        max_key_age: float | datetime.timedelta | None = None,
        min_security: int = 128,
    ) -> None:
        patience, max_age = Patience(timeout, retries, job_timeout), age_limit(max_key_age)
        if passphrase is not None and keys is None:
            raise FormatError("a passphrase locks a key's file, and there is none. Give keys= too.")
        self._transport = transport = Transport(url, token, ca, timeout)
        self.url = transport.url
        with ExitStack() as held:
            held.callback(transport.close)
            self.spec = fetch_spec(transport, patience, min_security)
            if file := None if keys is None else KeyFile(self.spec, keys, passphrase):
                file.make_if_missing()
            self._keeper = Keeper(transport, patience, self.spec, file, max_age)
            self._keeper.renew()
            held.pop_all()

    @property
    def client(self) -> Client:
        """The holder of the present key, which only `predict` and `rotate` replace."""
        return self._keeper.exchange.client

    def rotate(self) -> Rotation:
        """Replaces the key with a new one, in its file too, and has the server drop the old one.

        Predictions that are under way finish with the old key. Other clients of the same file take
        up the new one at their next. Do not call this because a decryption failed: the server
        would learn of the failure.
        """
        return self._keeper.rotate()

    def predict(self, x: Any, *, errors: Errors = "raise", share: bool = False) -> Any:
        """What `Client.decrypt` gives with these options, for a batch of any length."""
        batch = SplitBatch(self.spec, x, errors, share)
        return batch.result(*self._decrypted(batch))

    def _predict_each(
        self, x: Any, *, errors: Errors, share: bool = False, skip: Collection[int] = ()
    ) -> tuple[list[Floats], Refusals]:
        return self._decrypted(SplitBatch(self.spec, x, errors, share, skip))

    def _decrypted(self, batch: SplitBatch) -> tuple[list[Floats], Refusals]:
        with self._answered(batch, for_caller=False) as (client, replies):
            return batch.decrypt(client, replies)

    def replies(self, x: Any, *, errors: Errors = "raise") -> Iterator[tuple[int, bytes]]:
        """The encrypted replies for a batch, in order, each after the number of its first sample.

        They are for `client` to decrypt, so this never rotates the key.
        """
        with self._answered(SplitBatch(self.spec, x, errors), for_caller=True) as (_, replies):
            for samples, reply in replies:
                yield samples.start, reply

    @contextmanager
    def _answered(
        self, batch: SplitBatch, *, for_caller: bool
    ) -> Iterator[tuple[Client, Iterator[tuple[range, bytes]]]]:
        """Every reply is fetched before any is given: to stop or to pause halfway would tell the
        server something of the data or the key. `for_caller` says who decrypts them."""
        total = protocol.groups(self.spec, batch.count) * self.spec.reply_bytes
        if total > _REQUEST_BYTES:
            check_temporary_room(total, "the replies to this batch")
        with tempfile.SpooledTemporaryFile(_REQUEST_BYTES) as replies:
            with self._keeper.batch(renew=not for_caller) as exchange:
                parts = self._fetch_replies(exchange, batch, replies, note=for_caller)
            replies.seek(0)
            yield exchange.client, ((samples, replies.read(size)) for samples, size in parts)

    def _fetch_replies(
        self, exchange: Exchange, batch: SplitBatch, replies: IO[bytes], *, note: bool
    ) -> list[tuple[range, int]]:
        """Returns each reply's samples and size."""
        total, parts = batch.count, []
        most = protocol.samples_within(self.spec, _REQUEST_BYTES)
        start = count = done = 0

        def advance(fraction: float) -> None:
            nonlocal done
            done = int(100 * (start + fraction * count))

        with counted("Predicting", lambda: Counts(done, 100 * total * (count > 0))):
            while start < total:
                count = min(total - start, most, exchange.max_samples)
                advance(0)
                samples = range(start, start + count)
                request = batch.request(exchange.client, samples, note=note)
                try:
                    reply = exchange.answer(request, advance)
                except ServiceError as error:
                    if error.status == 413:
                        exchange.check_model()
                    if error.status != 413 or exchange.max_samples >= count:
                        raise
                    continue
                self._check_reply(request, reply)
                parts.append((samples, replies.write(reply)))
                start += count
        return parts

    def _check_reply(self, request: bytes, reply: bytes) -> None:
        """A reply of another length would shift every later result to the wrong sample."""
        try:
            found = protocol.read_envelope(reply, Kind.REPLY)
        except ServiceError:
            found = None
        if found != protocol.read_envelope(request, Kind.REQUEST):
            raise FormatError(f"{self.url} sent no reply to this request. Tell its operator.")

    def close(self) -> None:
        """Sends nothing, so the server cannot tell how the work ended."""
        self._transport.close()

    def __enter__(self) -> RemoteClient:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<RemoteClient of {self.url}, {self.spec!r}>"
