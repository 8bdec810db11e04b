"""A client of `tenfold serve`."""

from __future__ import annotations

import math
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import numpy as np

from .. import _native
from ..container import Kind
from ..conversion import Floats, whole_number
from ..errors import FormatError, RangeError, ShapeError
from ..inference import Client
from ..progress import counted
from ..spec import Spec
from ..storage import Path
from . import protocol
from .exchange import Exchange, fetch
from .keyfile import kept_client
from .limits import check_seconds
from .refusals import ServiceError
from .transport import Transport

# A spec is one message, of which the container allows 128 MiB.
_SPEC_BYTES = (1 << 27) + 64
# Whatever the server allows: this bounds our memory, and what a failure can lose.
_REQUEST_BYTES = 32 << 20
_SAMPLE_NUMBERS = re.compile(r"\bsample \d+|\bsamples \d+ to \d+")


class RemoteClient:
    """Encrypts here, computes there, and decrypts here. Several threads may share one.

    `keys` is a secret key's file, or a folder with one for each model; a missing key is made and
    saved, locked by `passphrase` if given. With no `keys`, the key lasts as long as this object.
    `ca` is a private authority's certificate. `timeout` is the seconds of silence that count as a
    failure, and `retries` failures in a row are tried again. A job may take `job_timeout` seconds.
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
    ) -> None:
        check_seconds(timeout, "timeout")
        check_seconds(job_timeout, "job_timeout")
        retries = whole_number(retries, "retries")
        if passphrase is not None and keys is None:
            raise FormatError("a passphrase locks a key's file, and there is none. Give keys= too.")
        self._transport = transport = Transport(url, token, ca, timeout)
        self.url = transport.url
        with ExitStack() as held:
            held.callback(transport.close)
            data = fetch(transport, retries, "GET", "/v1/spec", _SPEC_BYTES).body
            try:
                # This checks its security, as for any spec.
                self.spec = spec = Spec(_native.Spec(data))
            except FormatError as error:
                raise FormatError(f"{self.url} sent no valid spec: {error}") from None
            self.client = Client(spec) if keys is None else kept_client(spec, keys, passphrase)
            self._exchange = Exchange(transport, self.client, timeout, retries, job_timeout)
            held.pop_all()

    def predict(self, x: Any) -> Any:
        """What `Client.decrypt` gives, for a batch of any length."""
        outputs: list[list[Floats]] = [[np.zeros(0)] for _ in self.spec.outputs]
        for start, reply in self.replies(x):
            with _numbering_from(start):
                arrays = self.client._native.decrypt(reply)
            for output, array in zip(outputs, arrays, strict=True):
                output.append(array)
        return self.spec._unflatten([np.concatenate(output) for output in outputs])

    def replies(self, x: Any) -> Iterator[tuple[int, bytes]]:
        """The encrypted replies for a batch, in order, each after the number of its first sample.

        Every sample is checked before any is sent, and every reply is fetched before any is
        given: to stop halfway would tell the server something of the data or the key.
        """
        inputs = self._rows(x)
        with tempfile.SpooledTemporaryFile(_REQUEST_BYTES) as replies:
            parts = self._fetch_replies(inputs, replies)
            replies.seek(0)
            for start, size in parts:
                yield start, replies.read(size)

    def _rows(self, x: Any) -> list[Floats]:
        """Each input, with a row for each sample."""
        pairs = zip(self.spec._flatten(x), self.spec.inputs, strict=True)
        inputs = [flat.reshape(-1, math.prod(info.shape)) for flat, info in pairs]
        if len({len(rows) for rows in inputs}) > 1:
            raise ShapeError("the inputs hold different numbers of samples. Give each as many.")
        for rows, info in zip(inputs, self.spec.inputs, strict=True):
            within = ((rows >= info.low.ravel()) & (rows <= info.high.ravel())).all(axis=1)
            if not within.all():
                # The core words the error.
                self._encrypt(inputs, int(within.argmin()), 1)
        return inputs

    def _encrypt(self, inputs: list[Floats], start: int, count: int) -> bytes:
        with _numbering_from(start):
            return self.client._native.encrypt([x[start : start + count].ravel() for x in inputs])

    def _fetch_replies(self, inputs: list[Floats], replies: IO[bytes]) -> list[tuple[int, int]]:
        """Returns each reply's first sample and size."""
        exchange, total, parts = self._exchange, len(inputs[0]), []
        most = protocol.samples_within(self.spec, _REQUEST_BYTES)
        start = count = done = 0

        def advance(fraction: float) -> None:
            nonlocal done
            done = int(100 * (start + fraction * count))

        with counted("Predicting", lambda: (done, 100 * total * (count > 0))):
            while start < total:
                count = min(total - start, most, exchange.max_samples)
                advance(0)
                request = self._encrypt(inputs, start, count)
                try:
                    reply = exchange.answer(request, advance)
                except ServiceError as error:
                    if error.status == 413:
                        exchange.check_model()
                    if error.status != 413 or exchange.max_samples >= count:
                        raise
                    continue
                self._check_reply(request, reply)
                parts.append((start, replies.write(reply)))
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


@contextmanager
def _numbering_from(start: int) -> Iterator[None]:
    """The core numbers the samples of one request, and the user those of the whole batch."""

    def shifted(place: re.Match[str]) -> str:
        return re.sub(r"\d+", lambda number: str(start + int(number[0])), place[0])

    try:
        yield
    except RangeError as error:
        raise RangeError(_SAMPLE_NUMBERS.sub(shifted, str(error))) from None
