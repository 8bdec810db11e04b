"""What a compiled model will take, known before any key is made."""

from __future__ import annotations

import itertools
import json
from dataclasses import dataclass
from typing import Any

from . import _native
from .errors import FormatError, UnsupportedError
from .spec import Spec
from .storage import Path, as_path


@dataclass(frozen=True)
class Layer:
    """`depth` counts the primes that it uses up, of the `primes` that it starts with."""

    label: str
    primes: int
    depth: int
    seconds: float
    weight_bytes: int
    working_bytes: int


class Report:
    """Times and bytes are for one group of `spec.batch` samples, on one thread of this machine.

    `agreement` (of classes; None if there are none) and `error` (the largest) compare `simulate`
    with the original on `samples` of the samples. A model with encrypted weights has none of these.
    """

    def __init__(self, model: _native.Model, spec: Spec) -> None:
        self.spec = spec
        unit = _native.cost_seconds(spec.ring_degree, spec.primes[0])
        self.layers = tuple(
            _layer(label, list(steps), unit)
            for label, steps in itertools.groupby(model.steps, key=lambda step: step[0])
        )
        self.depth = len(spec.primes) - min(
            (limbs - dropped for _, limbs, dropped, *_ in model.steps), default=len(spec.primes)
        )
        self.seconds = sum(layer.seconds for layer in self.layers)
        self.memory_bytes = model.memory
        self.bootstraps = sum(model.bootstraps)
        try:
            notes = json.loads(model.notes or "{}")
            self.samples = int(notes.get("samples", 0))
            agreement, error = notes.get("agreement"), notes.get("error")
            self.agreement = None if agreement is None else float(agreement)
            self.error = None if error is None else float(error)
            self.disclosures = tuple(map(str, notes.get("disclosures", ())))
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            raise FormatError("the model's notes are malformed. Compile it again.") from None

    def __repr__(self) -> str:
        spec = self.spec
        lines = [
            f"Parameters  N = {spec.ring_degree}, {spec.modulus_bits} bits, depth {self.depth}, "
            f"{spec.batch} sample{'s' * (spec.batch > 1)} at a time",
            f"Bytes       request {_size(spec.request_bytes)}, reply {_size(spec.reply_bytes)}, "
            f"{spec.key_count} keys {_size(spec.key_bytes)}",
            f"Server      about {_time(self.seconds)} on one thread, in {_size(self.memory_bytes)}",
        ]
        if refresh := spec.bootstrapping:
            lines.append(
                f"Bootstraps  {self.bootstraps}, each of {refresh.precision} bits and failing with "
                f"probability {refresh.failure:g}; {_size(refresh.key_bytes)} of the keys are theirs"
            )
        if self.error is not None:
            classes = "" if self.agreement is None else f"{self.agreement:.1%} of classes agree, "
            lines.append(
                f"Accuracy    on {self.samples} samples, {classes}largest error {self.error:.2g}, "
                f"plus noise below {max(output.tolerance for output in spec.outputs):.2g}"
            )
        lines += [f"Discloses   {disclosure}" for disclosure in self.disclosures]
        rows = [("layer", "primes", "depth", "time", "weights", "working")]
        for layer in self.layers:
            sizes = _size(layer.weight_bytes), _size(layer.working_bytes)
            rows.append(
                (layer.label, str(layer.primes), str(layer.depth), _time(layer.seconds), *sizes)
            )
        width = max(len(row[0]) for row in rows)
        table = [row[0].ljust(width) + "".join(cell.rjust(10) for cell in row[1:]) for row in rows]
        return "\n".join([*lines, "", *table])

    def plot(self, path: Path | None = None) -> Any:
        """A Matplotlib figure of each layer's time, primes and memory, saved to `path` if given."""
        try:
            from matplotlib.figure import Figure
        except ImportError:
            raise UnsupportedError(
                "a plot needs Matplotlib. Install it with pip install 'tenfold[plot]'."
            ) from None
        layers, places = self.layers, range(len(self.layers))
        figure = Figure(figsize=(10, 1.5 + 0.3 * len(layers)), layout="constrained")
        panels = {
            "estimated seconds": [layer.seconds for layer in layers],
            "primes left": [layer.primes for layer in layers],
            "weights and working memory, MB": [
                (layer.weight_bytes + layer.working_bytes) / 1e6 for layer in layers
            ],
        }
        axes = figure.subplots(1, len(panels), sharey=True)
        for panel, (name, values) in zip(axes, panels.items(), strict=True):
            panel.barh(places, values)
            panel.set_xlabel(name)
        axes[0].set_yticks(places, [layer.label for layer in layers], parse_math=False)
        axes[0].invert_yaxis()
        if path is not None:
            figure.savefig(as_path(path))
        return figure


def _layer(label: str, steps: list[tuple[str, int, int, int, int, int]], unit: float) -> Layer:
    _, limbs, dropped, costs, weights, working = zip(*steps, strict=True)
    lowest = min(before - gone for before, gone in zip(limbs, dropped, strict=True))
    return Layer(
        label, max(limbs), max(limbs) - lowest, sum(costs) * unit, sum(weights), max(working)
    )


def _size(count: int) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count / 1e3:.0f} kB"


def _time(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1e3:.0f} ms"
