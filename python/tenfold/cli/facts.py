"""What `inspect` and `compile` say of a model: as JSON, and as lines of text."""

from __future__ import annotations

import dataclasses
import math
from datetime import datetime, timezone
from typing import Any

from tenfold.cli.display import size
from tenfold.cli.terminal import in_flags, listed, plural
from tenfold.model.inference import Client, Model
from tenfold.model.spec import InputInfo, OutputInfo, Spec

Described = tuple[dict[str, Any], list[str]]
_SIZES = ("ring_degree", "modulus_bits", "batch", "key_count", "security", "shares")
_BYTES = ("key_bytes", "request_bytes", "reply_bytes")
_REPORTED = (
    "bootstraps",
    "depth",
    "seconds",
    "memory_bytes",
    "task",
    "guessed",
    "samples",
    "held_out",
    "agreement",
    "least_agreement",
    "error",
    "cautions",
    "disclosures",
)


def line(label: str, text: str) -> str:
    return f"{label:11} {text}"


def of_model(model: Model) -> Described:
    report = model.report()
    found, lines = _interface(model.spec)
    found |= {name: getattr(report, name) for name in _REPORTED}
    found["layers"] = [dataclasses.asdict(layer) for layer in report.layers]
    # The layers' names, which are the user's, come after the blank line.
    summary, _, layers = repr(report).partition("\n\n")
    return found, [*lines, *in_flags(summary).split("\n"), "", *layers.split("\n")]


def of_spec(spec: Spec) -> Described:
    found, lines = _interface(spec)
    parameters = f"N = {spec.ring_degree}, {spec.modulus_bits} bits"
    messages = f"request {size(spec.request_bytes)}, reply {size(spec.reply_bytes)}"
    sharing = f"; a key may share {spec.shares} decryptions" * bool(spec.shares)
    return found, [
        *lines,
        line("Parameters", f"{parameters}, {plural(spec.batch, 'sample')} at a time"),
        line("Security", f"{spec.security} bits{sharing}"),
        line("Bytes", f"{messages}, {plural(spec.key_count, 'key')} {size(spec.key_bytes)}"),
    ]


def of_client(client: Client) -> Described:
    found, lines = of_spec(client.spec)
    made = client.created and datetime.fromtimestamp(client.created, timezone.utc)
    found |= {"key_id": client.key_id, "created": client.created, "shares_left": client.shares_left}
    lines.append(
        line("Key ID", client.key_id + (f", made {made:%Y-%m-%d %H:%M} UTC" if made else ""))
    )
    if client.spec.shares:
        lines.append(line("Shares", f"{client.shares_left} are left"))
    return found, lines


def _interface(spec: Spec) -> Described:
    found = {name: getattr(spec, name) for name in (*_SIZES, *_BYTES, "columns")}
    found["classes"] = None if spec.classes is None else spec.classes.tolist()
    found["inputs"] = [
        {"name": x.name, "shape": x.shape, "low": x.low.tolist(), "high": x.high.tolist()}
        for x in spec.inputs
    ]
    found["outputs"] = [
        # JSON has no infinity, which stands for an error that the spec does not state.
        dataclasses.asdict(x) | {"error": x.error if math.isfinite(x.error) else None}
        for x in spec.outputs
    ]
    lines = [
        line("Input", f"{x.name} {x.shape}, from {x.low.min():g} to {x.high.max():g}")
        for x in spec.inputs
    ]
    found["arguments"] = [dataclasses.asdict(x) for x in spec.arguments]
    found["takes_text"] = spec.takes_text
    if spec._interface.preparation:
        given = ", ".join(f"{x.name} {x.shape}" for x in spec.arguments)
        lines.insert(0, line("Takes", "text, or " * spec.takes_text + given))
    lines += [line("Column", text) for text in _columns(spec)]
    lines += [line("Output", _output(x)) for x in spec.outputs]
    if spec.classes is not None:
        lines.append(line("Classes", listed(list(map(str, spec.classes)))))
    return found, lines


def _output(info: OutputInfo) -> str:
    error = f"error up to {info.error:.2g}" if math.isfinite(info.error) else "error not stated"
    return (
        f"{info.name} {info.shape}, up to {info.bound:g} in size, {error}, "
        f"noise up to {info.tolerance:.2g}"
    )


def _columns(spec: Spec) -> list[str]:
    """Each one's name, with its range if it is encrypted as it is."""
    table, first = spec._interface.table, spec.inputs[0]
    if not (table and table.names):
        return list(spec.columns or ())
    sent = range(table.width) if table.inputs is None else table.inputs[0]
    places = {column: place for place, column in enumerate(sent)}
    return [
        name + (_range(first, places[column]) if column in places else "")
        for column, name in enumerate(table.names)
    ]


def _range(info: InputInfo, place: int) -> str:
    low, high = (bound.flat[place if bound.ndim else 0] for bound in (info.low, info.high))
    return f", from {low:g} to {high:g}"
