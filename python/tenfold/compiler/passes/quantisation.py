"""How far a quantised original is from the graph, which rounds nothing and saturates less."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from tenfold._util.conversion import Floats
from tenfold.errors import RangeError
from tenfold.model.steps import Interface

from ..ir.matrices import Array
from ..ir.traced import Traced
from ..options import Options

# Rounding errors add up like noise, so fresh inputs seldom go far beyond the largest that is seen.
_MARGIN = 2.0
_FIX = "or compile the model from before it was quantised"


class Gap:
    """Between the results of the graph and of the original."""

    def __init__(self, traced: Traced) -> None:
        assert traced.original
        self._traced, self._original = traced, traced.original
        self._interface = Interface.loads(traced.interface)
        self._ours = self._results([batch[self._original.rows] for batch in traced.samples])
        self._near = self._errors(self._ours, self._original.results)

    def _results(self, inputs: list[Array]) -> list[Array]:
        graph = self._traced.graph
        pairs = zip(graph.results(inputs), graph.outputs, strict=True)
        return self._interface.finish([values.reshape(-1, *x.shape) for values, x in pairs])

    def _errors(self, ours: list[Array], theirs: list[Array]) -> Floats:
        """By output."""
        errors = np.zeros(len(self._traced.graph.outputs))
        sources = [result.output for result in self._interface.results] or range(len(errors))
        for output, a, b in zip(sources, ours, theirs, strict=True):
            if a.dtype.kind == "f":
                errors[output] = max(errors[output], np.abs(a - b.reshape(a.shape)).max())
        return errors

    def remaining(self, options: Options) -> Options:
        """The part of a stated tolerance that is left for everything else."""
        if options.tolerance is None:
            return options
        self._check(2 * _MARGIN * self._near.max(), options)
        return replace(options, tolerance=options.tolerance / 2)

    def _check(self, least: float, options: Options) -> None:
        if options.tolerance is not None and least > options.tolerance:
            raise RangeError(
                "the model is quantised, and its rounding and saturation cannot be repeated under "
                f"encryption. That takes a tolerance of {least:.2g} or more. Give one, {_FIX}."
            )

    def added_to(self, errors: list[float], probes: list[Array], options: Options) -> list[float]:
        """`probes` are accepted inputs that drive the model hard, and so saturate it most."""
        gaps = self._near
        if run := self._original.run:
            gaps = np.maximum(gaps, self._errors(self._results(probes), run(probes)))
        totals = np.add(errors, _MARGIN * gaps)
        self._check(totals.max(), options)
        rounded = np.exp2(np.ceil(np.log2(totals))).clip(max=options.tolerance or np.inf)
        return [float(error) for error in rounded]

    def amended(self, notes: dict[str, Any], options: Options) -> dict[str, Any]:
        """The report's figures, against the original."""
        notes = notes | {"error": notes["error"] + float(self._near.max()), "proved": False}
        notes |= {"held_out": min(notes.get("held_out", np.inf), len(self._original.rows))}
        if notes["agreement"] is None:
            return notes
        ours, theirs = self._ours[0], self._original.results[0].reshape(self._ours[0].shape)
        changed = np.count_nonzero(_classes(ours) != _classes(theirs, like=ours))
        count = len(ours)
        most = special.betaincinv(changed + 1, count - changed, 0.95) if changed < count else 1.0
        agreement = max(notes["agreement"] - changed / count, 0.0)
        if options.agreement is not None and agreement < options.agreement:
            raise RangeError(
                f"the model is quantised, and without its rounding {changed} of {count} samples "
                f"change class. Give an agreement below {agreement:.3f}, {_FIX}."
            )
        least = max(notes.get("least_agreement", 1.0) - float(most), 0.0)
        return notes | {"agreement": agreement, "least_agreement": least}


def _classes(result: Array, like: Array | None = None) -> Array:
    """From labels, scores or one probability."""
    flat, own = result.reshape(len(result), -1), result if like is None else like
    if own.dtype.kind != "f":
        return flat[:, 0]
    threshold = 0.5 if 0 <= own.min() <= own.max() <= 1 else 0.0
    return np.asarray(flat.argmax(axis=1) if flat.shape[1] > 1 else flat[:, 0] > threshold)
