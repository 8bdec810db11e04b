"""When the passes may compute in float32, and what float32 does to the original's outputs."""

from __future__ import annotations

import math

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Graph
from tenfold.compiler.ir.matrices import Array

from .. import budget

_TRIED_SAMPLES = 8
# Rounding must stay within this share of an output's spread, which is a sixteenth of the finest
# default goal, and within this share of a stated tolerance.
_OF_SPREAD, _OF_TOLERANCE = 2.0**-16, 2.0**-8
# Beyond this many, an output's elements are of one kind, and none has less than the median spread.
MANY_ELEMENTS = 16
# Magnitudes within this factor of 1 can be squared and summed in float32.
_SAFE = 2.0**32
# A runtime also rounds each partial sum, and the layers that are folded into one here.
_ROUNDING_MARGIN = 16.0


def single_may_suffice(graph: Graph, samples: int) -> bool:
    return graph.work >= budget.SINGLE_WORK and samples >= _TRIED_SAMPLES


def single_suffices(graph: Graph, samples: list[Floats], tolerance: float | None) -> bool:
    """Whether the graph is large, and float32 moves its outputs far less than any goal allows."""
    if not single_may_suffice(graph, len(samples[0])):
        return False
    rows = np.linspace(0, len(samples[0]) - 1, _TRIED_SAMPLES).astype(np.int64)
    few = [batch[rows] for batch in samples]
    singles = _outputs(graph, [batch.astype(np.float32) for batch in few])
    for exact, single in zip(graph.results(few), singles, strict=True):
        spread = np.ptp(exact, axis=0)
        if len(spread) > MANY_ELEMENTS:
            spread = np.maximum(spread, np.median(spread))
        allowed = np.minimum(_OF_SPREAD * spread, _OF_TOLERANCE * float(tolerance or math.inf))
        if not (np.abs(single - exact) <= allowed).all():
            return False
    return True


def fits_single(peaks: Floats) -> bool:
    """Whether these magnitudes, by sample and node, keep far from both ends of float32's range."""
    largest = peaks.max(axis=0)
    return bool(((largest < _SAFE) & ((largest > 1 / _SAFE) | (largest == 0))).all())


def rounding_errors(graph: Graph, probes: list[Array]) -> list[float]:
    """By output: how far float32 arithmetic takes the original from its exact value."""
    doubles = [batch.astype(np.float64, copy=False) for batch in probes]
    pairs = zip(_outputs(graph, doubles), _outputs(graph, doubles, rounded=True), strict=True)
    gaps = (np.abs(rounded - exact) for exact, rounded in pairs)
    return [_ROUNDING_MARGIN * float(gap[np.isfinite(gap)].max(initial=0)) for gap in gaps]


def _outputs(graph: Graph, inputs: list[Array], *, rounded: bool = False) -> list[Array]:
    parts = ([batch[part] for batch in inputs] for part in graph.parts(len(inputs[0])))
    outputs = [graph.outputs_from(part, rounded=rounded) for part in parts]
    return [np.concatenate(output) for output in zip(*outputs, strict=True)]
