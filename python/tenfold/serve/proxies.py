"""What a request shows of a reverse proxy that it came through.

Any client can write these headers, so they only ever refuse a request or shape its own answer.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from starlette.requests import Request

from .protocol import is_loopback
from .refusals import refusal

_PREFIX = re.compile(r"(?:/[\w.~%@:+-]+)*", re.ASCII)
# A name or an address, with any scheme and port. An IPv6 address with no brackets does not match.
_AUTHORITY = re.compile(r"(?:\w+://)?(?:\[(.*)\]|([^:]*))(?::(\d*))?")


def _is_local(authority: str) -> bool:
    parts = _AUTHORITY.fullmatch(authority)
    return is_loopback((parts[1] or parts[2] or "") if parts else authority)


def _forwarded(request: Request) -> Iterator[str]:
    """The names that the client asked for and the addresses that it came from, as proxies say."""
    for name in ("x-forwarded-host", "x-forwarded-for", "x-real-ip"):
        for line in request.headers.getlist(name):
            yield from map(str.strip, line.split(","))
    for line in request.headers.getlist("forwarded"):
        yield from re.findall(r'(?i)\b(?:for|host)="?([^",; ]*)', line)


def _hides_host(request: Request) -> bool:
    """By default nginx puts our own address in place of Host, and adds no header to say so.

    Version 1.22 shows by asking to close a connection of HTTP/1.0, which would close anyway.
    Version 1.31 leaves no trace.
    """
    headers, (_, port) = request.headers, request.scope["server"]
    return (
        request.scope["http_version"] == "1.0"
        and headers.get("connection", "").lower() == "close"
        and headers.get("host", "").endswith(f":{port}")
        and "x-forwarded-host" not in headers
    )


def check_local(request: Request, origins: Collection[str]) -> None:
    """A web page can point its own name at loopback, but cannot hide that name. A proxy can.

    Pages of the `origins` may call, from a browser on this machine.
    """
    host = request.headers.get("host", "localhost")
    origin = request.headers.get("origin", host)
    if not all(map(_is_local, [host, host if origin in origins else origin, *_forwarded(request)])):
        message = "without tokens, this server answers only to localhost. Start it with --tokens."
        raise refusal("foreign_host", message)
    if _hides_host(request):
        raise refusal(
            "foreign_host",
            "without tokens, this server answers only to localhost, and a proxy has hidden the "
            "name that was asked for. Start it with --tokens, or have the proxy pass Host on.",
        )


def reference(request: Request, path: str) -> str:
    """A URL for one of our paths that holds for the client, whatever prefix a proxy strips."""
    prefix = request.headers.get("x-forwarded-prefix")
    if prefix is not None and _PREFIX.fullmatch(prefix := prefix.rstrip("/")):
        return prefix + path
    if request.scope["http_version"] == "1.0" or any(_forwarded(request)):
        depth: int = request.scope["path"].count("/") - 1
        return "../" * depth + path[1:]
    return path
