"""What a compiled model will take, known before any key is made."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .. import _native
from .._storage.stored import Path, as_path
from .._util import notebook
from ..errors import FormatError, UnsupportedError
from .spec import Spec
from .units import duration, size

_LAYER_HEADER = ("layer", "primes", "depth", "time", "weights", "working")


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

    `agreement` is the share of fresh inputs that is expected to keep the original's class, or None
    if there are no classes. With 95% confidence it is at least `least_agreement`, by the `held_out`
    samples that no polynomial was fitted to. `error` is the largest on all the `samples` and on
    inputs between and around them. A model with encrypted weights has none of these.
    """

    def __init__(self, model: _native.Model, spec: Spec) -> None:
        self.spec = spec
        unit = _native.cost_seconds(spec.ring_degree, spec.primes[0])
        summaries = model.steps
        self.layers = tuple(
            _layer(label, list(steps), unit)
            for label, steps in itertools.groupby(summaries, key=lambda step: step.label)
        )
        self.depth = len(spec.primes) - min(
            (step.limbs - step.dropped for step in summaries), default=len(spec.primes)
        )
        self.seconds = sum(layer.seconds for layer in self.layers)
        self.memory_bytes = model.memory
        self.bootstraps = sum(step.bootstraps for step in summaries)
        try:
            notes = json.loads(model.notes or "{}")
            self.samples = int(notes.get("samples", 0))
            self.held_out = int(notes.get("held_out", 0))
            self.agreement, self.least_agreement, self.error = (
                None if notes.get(name) is None else float(notes[name])
                for name in ("agreement", "least_agreement", "error")
            )
            self.task = None if notes.get("task") is None else str(notes["task"])
            self.guessed, self._proved = bool(notes.get("guessed")), notes.get("proved")
            self.cautions = tuple(map(str, notes.get("cautions", ())))
            self.disclosures = tuple(map(str, notes.get("disclosures", ())))
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            raise FormatError("the model's notes are malformed. Compile it again.") from None

    def __repr__(self) -> str:
        spec = self.spec
        facts = [
            (
                "Parameters",
                f"N = {spec.ring_degree}, {spec.modulus_bits} bits, depth {self.depth}, "
                f"{spec.batch} sample{'s' * (spec.batch > 1)} at a time",
            ),
            spec._security(),
            (
                "Bytes",
                f"request {size(spec.request_bytes)}, reply {size(spec.reply_bytes)}, "
                f"{spec.key_count} keys {size(spec.key_bytes)}",
            ),
            *self._findings(),
        ]
        rows = [_LAYER_HEADER, *map(_layer_cells, self.layers)]
        width = max(len(row[0]) for row in rows)
        table = [row[0].ljust(width) + "".join(cell.rjust(10) for cell in row[1:]) for row in rows]
        return "\n".join([*(f"{label:11} {text}" for label, text in facts), "", *table])

    def _repr_html_(self) -> str:
        # A deep model has more layers than a notebook shows, and the slowest say the most.
        by_time = sorted(enumerate(self.layers), key=lambda entry: -entry[1].seconds)
        rows = []
        for _, layer in sorted(by_time[: notebook.MAX_ROWS]):
            label, primes, depth, time, *sizes = _layer_cells(layer)
            bar = notebook.Bar(time, layer.seconds / (by_time[0][1].seconds or 1))
            rows.append(list[str | notebook.Bar]((label, primes, depth, bar, *sizes)))
        some = f"The {len(rows)} slowest of {len(self.layers)} layers"
        return notebook.as_html(
            notebook.Table("Report", [*self._findings(), *self.spec._costs()]),
            notebook.Table(
                "Layers" if len(rows) == len(self.layers) else some, rows, _LAYER_HEADER
            ),
        )

    def _findings(self) -> Iterator[tuple[str, str]]:
        """What the spec does not tell, with labels. A line that continues another has none."""
        yield (
            "Server",
            f"about {duration(self.seconds)} on one thread, in {size(self.memory_bytes)}",
        )
        if refresh := self.spec.bootstrapping:
            yield (
                "Bootstraps",
                f"{self.bootstraps}, each of {refresh.precision} bits and failing with "
                f"probability {refresh.failure:g}; {size(refresh.key_bytes)} of keys",
            )
        if self.task:
            yield "Task", f"{self.task}{' (guessed; task= states it)' * self.guessed}"
        if self.error is not None:
            yield from itertools.zip_longest(["Accuracy"], self._accuracy(), fillvalue="")
        yield from (("Caution", caution) for caution in self.cautions)
        yield from (("Discloses", disclosure) for disclosure in self.disclosures)

    def _accuracy(self) -> Iterator[str]:
        noise = max(output.tolerance for output in self.spec.outputs)
        error = max(output.error for output in self.spec.outputs)
        if self.task is None:
            # The model was compiled by a release that judged it on the samples it was fitted to.
            classes = "" if self.agreement is None else f"{self.agreement:.1%} of classes agree, "
            yield (
                f"on {self.samples} samples, {classes}largest error {self.error:.2g}, plus noise "
                f"below {noise:.2g}"
            )
            return
        if self._proved is None:
            yield f"nothing is approximated, and noise keeps every result within {error:.2g}"
            return
        if self.agreement is not None and self.least_agreement is not None:
            yield (
                f"about {_share(self.agreement)} of fresh inputs keep their class; at least "
                f"{_share(self.least_agreement)} with 95% confidence, by {self.held_out} held-out "
                "samples"
            )
        yield (
            f"largest error {self.error:.2g} on and around {self.samples} samples, which under 1 "
            f"fresh input in {self.held_out + 1} should exceed; plus noise below {noise:.2g}"
        )
        basis = "proved" if self._proved else "by a search, with a margin"
        yield f"every result that is not refused is within {error:.2g} ({basis})"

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


def _layer(label: str, steps: list[_native.StepSummary], unit: float) -> Layer:
    primes = max(step.limbs for step in steps)
    return Layer(
        label,
        primes,
        depth=primes - min(step.limbs - step.dropped for step in steps),
        seconds=sum(step.cost for step in steps) * unit,
        weight_bytes=sum(step.weight_bytes for step in steps),
        working_bytes=max(step.working_bytes for step in steps),
    )


def _layer_cells(layer: Layer) -> tuple[str, ...]:
    sizes = size(layer.weight_bytes), size(layer.working_bytes)
    return layer.label, str(layer.primes), str(layer.depth), duration(layer.seconds), *sizes


def _share(share: float) -> str:
    """Rounded down, so that an estimate never reads as 100%."""
    return f"{math.floor(1000 * share) / 10:.1f}%"
