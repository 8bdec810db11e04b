"""Bodies: received by kind first and then within limits of size and time, and sent in pieces."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import time
from collections.abc import AsyncIterator
from concurrent.futures import Executor
from pathlib import Path

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from .._storage.container import HEAD_BYTES, HEADER_BYTES, Envelope, Kind
from .keystore import KeyStore
from .limits import PIECE_BYTES
from .protocol import BINARY, LEAST_RATE, check_kind, read_envelope
from .refusals import ServiceError, refusal
from .shares import Name

_SENT_BYTES = 1 << 17


def binary_response(data: bytes, headers: dict[str, str]) -> Response:
    """In pieces, so that a slow reader holds no copy, and can be told from one that has stopped."""
    if len(data) <= _SENT_BYTES:
        return Response(data, 200, headers, BINARY)

    async def pieces() -> AsyncIterator[bytes]:
        for start in range(0, len(data), _SENT_BYTES):
            yield data[start : start + _SENT_BYTES]

    return StreamingResponse(pieces(), 200, headers | {"Content-Length": str(len(data))}, BINARY)


def _too_large(limit: int, advice: str) -> ServiceError:
    return refusal("too_large", f"the body is over the limit of {limit} bytes. {advice}")


class Body:
    def __init__(self, request: Request, limit: int, advice: str, timeout: float) -> None:
        self._limit, self._advice, self._timeout = limit, advice, timeout
        self._chunks, self._began = request.stream(), time.monotonic()
        self._held = bytearray()
        self._hash = hashlib.sha256()
        self._path: Path | None = None
        self.size = 0
        # The HTTP parser has checked that this is a number.
        self._declared = int(request.headers.get("content-length", -1))
        if self._declared > limit:
            raise _too_large(limit, advice)

    async def _more(self) -> bool:
        if self.size == self._declared:
            return False
        due = self._began + self._timeout + self.size / LEAST_RATE
        try:
            with anyio.fail_after(min(due - time.monotonic(), self._timeout)):
                chunk = await anext(self._chunks, None)
        except TimeoutError:
            message = f"the body stalled, or came at under {LEAST_RATE} bytes a second. Resend it."
            raise refusal("too_slow", message) from None
        except ClientDisconnect:
            raise refusal("malformed", "the connection closed within the body.") from None
        if chunk is None:
            return False
        self.size += len(chunk)
        if self.size > self._limit:
            raise _too_large(self._limit, self._advice)
        self._held += chunk
        return True

    async def envelope(self, kind: Kind) -> Envelope:
        """Nothing is written anywhere before this has passed."""
        while self.size < HEAD_BYTES and await self._more():
            if self.size >= HEADER_BYTES:
                check_kind(bytes(self._held[:HEADER_BYTES]), kind)
        return read_envelope(self.head, kind)

    @property
    def head(self) -> bytes:
        return bytes(self._held[:HEAD_BYTES])

    async def receive(
        self, store: KeyStore, writers: Executor, name: Name, least: int, *, to_disk: bool = False
    ) -> bytes | Path:
        """The rest of a body of `name`. Returns the whole body, or the draft that holds it."""
        draft, loop = store.draft(), asyncio.get_running_loop()

        def spill() -> None:
            self._path = draft
            store.append(draft, self._held, max(self._declared, least, self.size) - self.size, name)
            self._hash.update(self._held)
            self._held.clear()

        while await self._more():
            if len(self._held) > PIECE_BYTES:
                await loop.run_in_executor(writers, spill)
        if self.size < least:
            message = f"the body is cut short: {self.size} bytes of over {least}. Send it whole."
            raise refusal("malformed", message)
        if self._path or to_disk:
            await loop.run_in_executor(writers, spill)
            return draft
        whole, self._held = bytes(self._held), bytearray()
        self._hash.update(whole)
        return whole

    @property
    def fingerprint(self) -> str:
        """`protocol.fingerprint` of all that was received."""
        return self._hash.hexdigest()[:32]

    def discard(self) -> None:
        if self._path:
            # A disk that refused the body may refuse this too, and its place must be given back.
            with contextlib.suppress(OSError):
                self._path.unlink()
