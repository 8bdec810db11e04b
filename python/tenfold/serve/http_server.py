"""uvicorn, with the bounds on connections and the way of stopping that it has no settings for.

These classes override methods that uvicorn does not promise to keep. So no other module imports
it, and pyproject.toml pins it to the releases that they were tested with. To admit a newer one,
run tests/serve with it.
"""

from __future__ import annotations

import asyncio
import json
import logging
import math
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from . import connections
from .backend import Backend

_LOG = logging.getLogger(__name__)
_FULL = json.dumps({"error": "overloaded", "message": "too many connections. Try again later."})
_REFUSAL = (
    "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n"
    f"Content-Type: application/json\r\nContent-Length: {len(_FULL)}\r\n\r\n{_FULL}"
).encode()


class BoundedProtocol(H11Protocol):
    """Closes a connection that spends the keep-alive time outside a request, whatever it sends.

    That ends headers that never finish, a refused body that never ends, and a reply that is never
    read. Until then a refused body is discarded, so that its sender gets to read the refusal.
    """

    _watch: asyncio.TimerHandle | None = None
    _turned_away = False

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._arm()
        if len(self.connections) > connections.MAX_CONNECTIONS:
            self._turned_away = True
            self.transport.write(_REFUSAL)
            self.transport.close()

    def data_received(self, data: bytes) -> None:
        if not self._turned_away:
            super().data_received(data)

    def on_response_complete(self) -> None:
        self._arm()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._watch:
            self._watch.cancel()
        super().connection_lost(exc)

    def resume_writing(self) -> None:
        self._arm()
        super().resume_writing()

    def shutdown(self) -> None:
        super().shutdown()
        if self.transport.is_closing():
            # To close TLS takes the peer's consent, which an idle client does not wake to give.
            self.loop.call_later(1, self.transport.abort)

    def _arm(self) -> None:
        if self._watch:
            self._watch.cancel()
        self._watch = self.loop.call_later(self.timeout_keep_alive, self._check, False)

    def _check(self, was_blocked: bool) -> None:
        blocked = self.flow.write_paused
        if self.cycle is None or self.cycle.response_complete or (was_blocked and blocked):
            self.transport.abort()
        else:
            self._watch = self.loop.call_later(self.timeout_keep_alive, self._check, blocked)


class DrainingServer(uvicorn.Server):
    """Keeps listening while it finishes, since clients must come back for long jobs' replies."""

    def __init__(
        self, app: FastAPI, backend: Backend, certificate: str | None, key: str | None
    ) -> None:
        config = uvicorn.Config(
            app,
            # Unlike httptools, h11 bounds the size of headers.
            http=BoundedProtocol,
            loop="asyncio",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=math.ceil(backend.limits.timeout),
            timeout_graceful_shutdown=5,
            ssl_certfile=certificate,
            ssl_keyfile=key,
        )
        super().__init__(config)
        self._backend, self._deadline = backend, math.inf
        self._announced = False
        self.on_ready: Callable[[], object] | None = None

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.stop(0 if self._backend.stopping else self._backend.limits.grace)

    def stop(self, grace: float) -> None:
        self._deadline = min(self._deadline, time.monotonic() + grace)
        self._backend.stopping = True

    async def on_tick(self, counter: int) -> bool:
        backend = self._backend
        if ready := self.on_ready:
            self.on_ready = None
            ready()
        backend.jobs.expire()
        if backend.stopping:
            self.should_exit = not backend.is_busy() or time.monotonic() >= self._deadline
            if self.should_exit:
                backend.jobs.abandon()
            elif not self._announced:
                self._announced = True
                _LOG.warning("Finishing the jobs under way. Interrupt again to abandon them.")
        return await super().on_tick(counter)
