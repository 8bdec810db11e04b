"""Range analysis: a bound on each value, by interval arithmetic if that is tight, else by samples.

Bounds and tolerances reach the public spec, so they are powers of two.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.errors import RangeError

from ..ir.graph import FlagInput, Graph, MaskInput, MatMul, Polynomial, Product
from ..ir.matrices import Array
from ..options import DEFAULT_RELATIVE_TOLERANCE, LARGEST, SMALLEST
from . import budget
from .inputs import Inputs, Interval
from .proofs import magnitude, prove_ranges
from .runs import Rows, find_peaks
from .tails import Tails, pareto

# A value may be this many times the samples' largest: usually, and if the inputs have long tails.
_MARGIN, _LONG_MARGIN = 2.0, 16.0
# A proved range refuses nothing, which is worth this much more room than a calibrated one.
_PROOF_ALLOWANCE = 8.0
# Typical values may ask for a tolerance this many times smaller than the largest ones do.
_FINER = 2.0**14
_PROBES = 32


@dataclass(frozen=True)
class Ranges:
    # One value for the tensor, or one for each element.
    inputs: list[Interval]
    # By node: the magnitude that is supported, and the one that no accepted input can exceed.
    bounds: list[float]
    proved: list[float]
    # By output.
    tolerances: list[float]
    # By input: the accepted inputs, real and made up, that drive the values hardest. They have
    # the type in which the graph is to be evaluated.
    probes: list[Array]


def calibrate(
    graph: Graph,
    samples: list[Array],
    inputs: Inputs,
    tolerances: Sequence[float | None],
    finest: Sequence[float],
    cover: bool,
    by_sample: Floats | None = None,
) -> Ranges:
    """A tolerance that is None gets the default, and each is lowered towards `finest`. With
    `cover`, the bounds are for all the accepted inputs, and not only those like the samples.
    `by_sample` is the samples' `find_peaks`, if that is known."""
    by_sample = find_peaks(graph, samples) if by_sample is None else by_sample
    peaks, far = by_sample.max(axis=0), pareto(by_sample)
    proved = list(map(magnitude, prove_ranges(graph, inputs.accepted)))
    usual = list(map(magnitude, prove_ranges(graph, inputs.usual))) if inputs.tails else proved
    reached = peaks
    if cover or graph.flag_inputs:
        reached = np.fmax(peaks, _anywhere(graph, inputs.accepted, samples, cover))
    is_linear = not any(isinstance(node, Product | MatMul | Polynomial) for node in graph.nodes)
    ends, bounds = {output.node for output in graph.outputs}, []
    for number, (peak, near, limit) in enumerate(zip(reached, usual, proved, strict=True)):
        bound = peak * (_LONG_MARGIN if inputs.tails is Tails.LONG else _MARGIN)
        if inputs.tails or number in ends:
            bound = max(bound, far[number])
        for proof in (near, limit):
            if proof <= peak * _MARGIN * _PROOF_ALLOWANCE or peak == 0 or (cover and is_linear):
                bound = max(bound, proof)
        # A value that is always zero may as well be sized like 1.
        bound = min(bound or 1.0, limit or 1.0)
        bounds.append(float(2.0 ** np.ceil(np.log2(max(bound, SMALLEST)))))
    count = len(graph.inputs)
    bounds[:count] = [max(limit, SMALLEST) for limit in proved[:count]]
    for node in graph.nodes:
        if isinstance(node, Polynomial):
            bounds[node.operand] = 1.0
    for node, bound in zip(graph.nodes, bounds, strict=True):
        if not bound <= LARGEST:
            raise RangeError(
                f"{node.label!r} reaches magnitudes beyond {LARGEST:.0e}. Check that the "
                "samples are scaled as the model expects."
            )
    chosen = []
    for output, given, least in zip(graph.outputs, tolerances, finest, strict=True):
        tolerance = float(given or _default_tolerance(peaks[output.node] or bounds[output.node]))
        chosen.append(min(tolerance, max(least, tolerance / _FINER)))
    probes = _probes(graph, samples, by_sample, inputs.accepted, bounds)
    return Ranges(inputs.accepted, bounds, proved, chosen, probes)


def beside_error(ranges: Ranges, error: float) -> Ranges:
    """With a tolerance of up to half the polynomials' largest `error`, if there is one output. A
    softmax magnifies noise, and each bit of it costs one in every level of a bootstrap. The noise
    is a twelfth of its tolerance, so it stays below a typical error."""
    if len(ranges.tolerances) > 1 or not error:
        return ranges
    allowed = 2.0 ** math.floor(math.log2(error / 2))
    return replace(ranges, tolerances=[max(ranges.tolerances[0], allowed)])


def _default_tolerance(size: float) -> float:
    return 2.0 ** math.floor(math.log2(max(size, SMALLEST))) * DEFAULT_RELATIVE_TOLERANCE


def _repeated(rows: Array, count: int, like: Array) -> Array:
    return np.asarray(rows[np.arange(count) % len(rows)], like.dtype)


def _anywhere(graph: Graph, inputs: list[Interval], samples: list[Array], cover: bool) -> Floats:
    """By node, the largest magnitude on the inputs' examples. With `cover`, an input that has none
    is taken at corners of its range and at points within it."""
    random, points, count = np.random.default_rng(0), [], budget.made_up(graph)
    for node, batch, (low, high) in zip(graph.inputs, samples, inputs, strict=True):
        if isinstance(node, FlagInput) or not cover:
            rows = node.examples if isinstance(node, FlagInput) else batch
            points.append(_repeated(rows, count, batch))
            continue
        shares = random.random((count, batch.shape[1]))
        shares[::2], shares[0], shares[1] = shares[::2].round(), 0, 1
        shares = shares.round() if isinstance(node, MaskInput) else shares
        points.append((low + shares * (high - low)).astype(batch.dtype, copy=False))
    return np.asarray(np.fmax.reduce(find_peaks(graph, points), axis=0))


def _probes(
    graph: Graph, samples: list[Array], peaks: Floats, inputs: list[Interval], bounds: list[float]
) -> list[Array]:
    """The samples, and points on the way from them to random corners of the input range."""
    random, count, real = np.random.default_rng(0), budget.made_up(graph), len(peaks)
    starts = random.integers(real, size=count)
    # The outputs may leave their range a tiny part of the way there, so the steps also start small.
    ways = np.array([np.linspace(0, 1.25, count).clip(max=1), np.geomspace(2.0**-32, 1, count)])
    points = []
    for node, batch, (low, high) in zip(graph.inputs, samples, inputs, strict=True):
        if isinstance(node, FlagInput):
            points.append(_repeated(node.examples, 2 * count, batch))
            continue
        if isinstance(node, MaskInput):
            masks = random.random((count, node.size)) < 0.5
            points.append(
                np.concatenate(
                    [batch[starts], np.where(ways[0, :, None] < 1, batch[starts], masks)],
                    dtype=batch.dtype,
                )
            )
            continue
        moves = np.where(random.random((count, batch.shape[1])) < 0.5, low, high) - batch[starts]
        moved = np.multiply(ways[:, :, None], moves, dtype=batch.dtype)
        moved += batch[starts]
        points.append(moved.reshape(2 * count, -1))
    load = np.concatenate([peaks, find_peaks(graph, points)]) / bounds
    # Decryption sees only the outputs and the guards, which make them NaN here. So it accepts an
    # input whose other values are out of range.
    load[~(load[:, [output.node for output in graph.outputs]] <= 1).all(axis=1)] = -1
    hardest = np.argsort(-load[:, len(inputs) :].sum(axis=1))[:_PROBES]
    chosen = np.unique(np.concatenate([load.argmax(axis=0), hardest, starts[: _PROBES // 2]]))
    if graph.flag_inputs:
        chosen = np.union1d(chosen, real + np.arange(min(2 * count, 2 * _PROBES)))
    chosen = chosen[load[chosen, 0] >= 0]
    chosen = chosen[_covering(load[chosen], budget.probes(graph))]
    pairs = zip(samples, points, strict=True)
    own, made = chosen[chosen < real], chosen[chosen >= real] - real
    return [np.concatenate([batch[own], moved[made]]) for batch, moved in pairs]


def _covering(load: Floats, most: int) -> Rows:
    """At most so many rows, in order, which come closest to every column's largest value."""
    if len(load) <= most:
        return np.arange(len(load))
    shares = np.nan_to_num(load / load.max(axis=0))
    reached, chosen = np.zeros(load.shape[1]), list[int]()
    for _ in range(most):
        # Once every column is reached, the small second term prefers the hardest rows.
        gains = np.square(1 - reached) - np.square(1 - np.maximum(reached, shares)) + 1e-6 * shares
        gains[chosen] = -1
        chosen.append(int(gains.sum(axis=1).argmax()))
        reached = np.maximum(reached, shares[chosen[-1]])
    return np.sort(chosen)
