"""`/docs`: the OpenAPI description as one page, which has no script and loads nothing."""

from __future__ import annotations

import base64
import hashlib
import html
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

_STYLE = """
:root { color-scheme: light dark; font: 1rem/1.5 system-ui, sans-serif }
body { max-width: 52rem; margin: auto; padding: 1rem; overflow-wrap: break-word }
h3 { margin: 2.5rem 0 0; overflow-wrap: anywhere }
table { width: 100%; border-collapse: collapse }
th, td { padding: .3rem .75rem .3rem 0; border-top: 1px solid #8886; vertical-align: top }
th { width: 7rem; text-align: left }
"""
_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; style-src 'sha256-{_HASH}'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def _text(markdown: str) -> str:
    return re.sub("`(.+?)`", r"<code>\1</code>", html.escape(markdown))


def _table(rows: Iterable[tuple[str, str]]) -> str:
    cells = (f"<tr><th>{_text(name)}</th><td>{_text(about)}</td></tr>" for name, about in rows)
    return f"<table>{''.join(cells)}</table>"


def _described(part: Mapping[str, Any]) -> str:
    """A body, with the name of its JSON's schema if it has one."""
    schema = part.get("content", {}).get("application/json", {}).get("schema", {})
    name = schema.get("$ref", "").rpartition("/")[2]
    return str(part.get("description", "")) + f" (`{name}`)" * bool(name)


def _rows(route: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if "security" in route:
        yield "Header", "`Authorization: Bearer TOKEN`"
    for parameter in route.get("parameters", ()):
        if parameter["in"] == "query":
            default = f" By default {parameter['schema']['default']}."
            yield f"`?{parameter['name']}=`", _described(parameter) + default
    if "requestBody" in route:
        yield "Body", _described(route["requestBody"])
    for status, response in sorted(route["responses"].items()):
        yield status, _described(response)


def render(api: Mapping[str, Any]) -> str:
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>Tenfold's routes</title><style>{_STYLE}</style>",
        f"<h1>Tenfold {_text(api['info']['version'])}</h1>",
        f"<p>{_text(api['info']['description'])}</p>",
        '<p>Programs can read all this from <a href="openapi.json">openapi.json</a>.</p>',
        "<h2>Routes</h2>",
    ]
    for path, methods in sorted(api["paths"].items()):
        for method, route in methods.items():
            parts.append(f"<h3><code>{method.upper()} {_text(path)}</code></h3>")
            parts += [f"<p>{_text(route.get('description', ''))}</p>", _table(_rows(route))]
    parts.append("<h2>JSON</h2>")
    for name, schema in api["components"]["schemas"].items():
        fields = schema["properties"].items()
        rows = ((f"`{key}`", f"{x['type']}. {x.get('description', '')}") for key, x in fields)
        parts += [f"<h3><code>{_text(name)}</code></h3>", _table(rows)]
    return "\n".join(parts)
