"""The page for browsers. `make js` builds its files, so an installation may lack them."""

from __future__ import annotations

import html
import pathlib
import string

from ..errors import UnsupportedError
from .origins import origin_of

FOLDER = pathlib.Path(__file__).with_name("static")
HOW_TO_GET = (
    "This installation has no page for browsers. To add it, run `make js` in Tenfold's source, "
    "which needs Node, and then `pip install .` again."
)
# The system's table of types may lack these, or be wrong, and browsers are strict about them.
TYPES = {
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
    ".wasm": "application/wasm",
}
_POLICY = (
    "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; worker-src 'self'; "
    "style-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; connect-src 'self'"
)
# A worker takes its policy from its own script's headers, so every file has these.
HEADERS = {
    "Content-Security-Policy": f"{_POLICY}; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    # The files of two releases must not mix.
    "Cache-Control": "no-cache",
}


def is_installed() -> bool:
    return (FOLDER / "index.html").is_file()


def require() -> None:
    if not is_installed():
        raise UnsupportedError(HOW_TO_GET)


def files() -> dict[str, pathlib.Path]:
    """What the page loads from `static/`, by name."""
    return {path.name: path for path in FOLDER.glob("*") if path.suffix in TYPES}


def index(server: str | None = None, *, digit_pad: bool = False) -> str:
    """The page itself. With no `server`, it calls the one that it came from."""
    require()
    policy = _POLICY if server is None else f"{_POLICY} {origin_of(server)}"
    values = {"policy": policy, "server": server or ".", "pad": str(digit_pad).lower()}
    template = string.Template((FOLDER / "index.html").read_text("utf-8"))
    return template.substitute({name: html.escape(value) for name, value in values.items()})
