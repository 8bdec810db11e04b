"""The listening socket and its certificate."""

from __future__ import annotations

import errno
import os
import socket
import ssl

from .._util.conversion import whole_number
from ..errors import SecurityError
from .protocol import is_loopback
from .refusals import ServiceError

# With their files, these fit the usual limit of 1,024 descriptors.
MAX_CONNECTIONS = 512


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
