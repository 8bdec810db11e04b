"""Web origins, in the form that browsers send."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..errors import FormatError

_URL = re.compile(
    r"(?P<scheme>https?)://(?P<host>[a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::(?P<port>\d{1,5}))?"
    r"(?P<path>/[^?#\s]*)?",
    re.ASCII | re.IGNORECASE,
)
_USUAL_PORTS = {"http": 80, "https": 443}


def _origin(parts: re.Match[str]) -> str:
    scheme = parts["scheme"].lower()
    port = int(parts["port"] or _USUAL_PORTS[scheme])
    return f"{scheme}://{parts['host'].lower()}" + f":{port}" * (port != _USUAL_PORTS[scheme])


def origin_of(url: str) -> str:
    if not (parts := _URL.fullmatch(url)):
        # It is not quoted, since it may hold a password.
        raise FormatError(
            "the server's URL is not valid. Give one such as https://models.example/risk, in "
            "ASCII and with no password or query."
        )
    return _origin(parts)


def allowed(origins: str | Iterable[str]) -> frozenset[str]:
    found = set()
    for origin in [origins] if isinstance(origins, str) else origins:
        if not (parts := _URL.fullmatch(origin)) or parts["path"] not in (None, "/"):
            raise FormatError(
                f"{origin!r} is not an origin. Give a scheme and a host, with no path or wildcard, "
                "such as https://app.example."
            )
        found.add(_origin(parts))
    return frozenset(found)
