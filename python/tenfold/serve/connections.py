"""The listening socket, and bounds on connections that uvicorn does not set."""

from __future__ import annotations

import asyncio
import errno
import json
import os
import socket
import ssl
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from .._util.conversion import whole_number
from ..errors import SecurityError
from .protocol import is_loopback
from .refusals import ServiceError

# With their files, these fit the usual limit of 1,024 descriptors.
MAX_CONNECTIONS = 512
_FULL = json.dumps({"error": "overloaded", "message": "too many connections. Try again later."})
_REFUSAL = (
    "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n"
    f"Content-Type: application/json\r\nContent-Length: {len(_FULL)}\r\n\r\n{_FULL}"
).encode()


def listen(host: str, port: int, *, loopback_only: bool) -> socket.socket:
    port = whole_number(port, "the port", 65535)
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise ServiceError(f"{host!r} is not a known host. Give one such as 127.0.0.1.") from None
    family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if loopback_only and not is_loopback(str(address[0])):
        raise SecurityError(
            f"other machines can reach {host}, so the server needs tokens. Make one with "
            "`tenfold token NAME --tokens tokens.txt`, and give --tokens tokens.txt."
        )
    try:
        listener = socket.create_server(address, family=family, backlog=MAX_CONNECTIONS)
    except OSError as error:
        in_use = error.errno == errno.EADDRINUSE
        cause = "it is already in use" if in_use else os.strerror(error.errno or 0)
        fix = "--host" if error.errno == errno.EADDRNOTAVAIL else "--port"
        message = f"cannot listen on port {port} of {host}: {cause}. Give another {fix}."
        raise ServiceError(message) from None
    # Connections inherit this. Without it, a body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def check_certificate(certificate: str | None, key: str | None) -> None:
    if certificate is None:
        if key is not None:
            raise ServiceError("a TLS key needs its certificate. Give --tls-cert too.")
        return
    try:
        # With no password at all, OpenSSL would ask for one on the terminal.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        cause = "they do not make a pair" if isinstance(error, ssl.SSLError) else error.strerror
        raise ServiceError(
            f"cannot use the certificate {certificate} with the key {key or 'in it'}: {cause}. "
            "Give a PEM certificate and its unencrypted PEM key as --tls-cert and --tls-key."
        ) from None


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
        if len(self.connections) > MAX_CONNECTIONS:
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
