"""The range of each input, which `encrypt` holds it to.

Ranges reach the public spec, so each is rounded outward to a coarse grid. They depend on the
samples alone, and never on the weights.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenfold._util.conversion import Floats, as_floats
from tenfold.errors import RangeError, ShapeError

from ..ir.graph import Activation, Graph, Input
from ..options import SMALLEST
from .tails import Tails, extent, gumbel, pareto

_TENSOR_MARGIN = 1.5
# A column has far fewer values to go by than a whole tensor.
_COLUMN_MARGIN = 2.0
# How many deviations from its median a column may go. By Chebyshev's inequality, whatever the
# distribution, under one value in 1,000 is beyond 32.
_DEVIATIONS = {Tails.NORMAL: 7.0, Tails.LONG: 32.0}
# More columns than this are features of one kind, such as pixels or an embedding.
_MANY_COLUMNS = 128
# From this many on, columns that mostly have one scale all get at least that scale's range.
_ALIKE_COLUMNS = 16

Interval = tuple[Floats, Floats]


@dataclass(frozen=True)
class Inputs:
    """Each interval has one value for the tensor, or one for each element."""

    accepted: list[Interval]
    # The accepted range without the room that is left for the tails.
    usual: list[Interval]
    tails: Tails
    # Whether `input_range` gave any, and whether that goes well beyond the samples.
    stated: bool
    roomy: bool


def input_ranges(
    graph: Graph,
    samples: list[Floats],
    stated: Any,
    default: Any,
    batched: bool = False,
    known: Mapping[str, Any] | None = None,
) -> Inputs:
    """`stated` is the user's `input_range`, and `default` a front end's. The `known` ranges, by
    name, hold whatever is stated."""
    known = known or {}
    # In a batch, an outlier that overflows spoils its whole group, while one that `encrypt` refuses
    # costs only itself. So a front end's default range is narrowed to the likely values.
    fenced = batched and stated is None and any(isinstance(x, Activation) for x in graph.nodes)
    given = _by_name(default if stated is None else stated, graph)
    given = {name: pair for name, pair in given.items() if name not in known}
    accepted, usual, tails, roomy = [], [], Tails.NONE, False
    with np.errstate(all="ignore"):
        for node, batch in zip(graph.inputs, samples, strict=True):
            near = _usual_range(node, batch)
            if node.name in known:
                near = far = _given_range(known[node.name], node, batch)
                own = Tails.NORMAL
            elif node.name in given:
                low, high = _given_range(given[node.name], node, batch)
                # A column that fills its range has no tail.
                free = np.broadcast_to((low < near[0]) | (high > near[1]), node.size)
                own = _tails(node, batch[:, free]) if free.any() else Tails.NONE
                roomy |= bool(free.any())
                if fenced and len(node.shape) == 1:
                    least, most = _accepted_range(node, batch, near, own)
                    low = np.where(_varied(batch), np.maximum(low, least), low)
                    high = np.where(_varied(batch), np.minimum(high, most), high)
                near = far = low, high
            else:
                own = _tails(node, batch)
                far = _accepted_range(node, batch, near, own)
            accepted.append(far)
            usual.append(near)
            tails = max(tails, own)
    is_stated = stated is not None and bool(given)
    return Inputs(accepted, usual, tails, is_stated, is_stated and roomy)


def _by_name(input_range: Any, graph: Graph) -> Mapping[str, Any]:
    names = [node.name for node in graph.inputs]
    if not isinstance(input_range, Mapping):
        return {} if input_range is None else dict.fromkeys(names, input_range)
    if unknown := [name for name in input_range if name not in names]:
        raise ShapeError(f"input_range names {unknown}. Use the model's inputs: {names}.")
    return input_range


def _given_range(pair: Any, node: Input, batch: Floats) -> Interval:
    try:
        low, high = np.broadcast_arrays(*(as_floats(end, "input_range") for end in pair))
        if low.size > 1:
            low, high = np.broadcast_to(low, node.shape), np.broadcast_to(high, node.shape)
    except (TypeError, ValueError) as error:
        raise ShapeError(
            f"input_range does not fit input {node.name!r}. Give (low, high), as numbers or as "
            f"arrays that broadcast to {node.shape}."
        ) from error
    low, high = low.ravel(), high.ravel()
    if not (np.isfinite(low) & np.isfinite(high) & (low <= high)).all():
        raise RangeError("input_range is not finite, or not in order. Give (low, high).")
    if ((batch < low) | (batch > high)).any():
        raise RangeError(
            f"samples of input {node.name!r} lie outside input_range. Widen it, or drop them."
        )
    return low, high


def _tails(node: Input, batch: Floats) -> Tails:
    if len(node.shape) == 1 and batch.shape[1] <= _MANY_COLUMNS:
        # A column that never varies may be a rare flag, whose other value is far off.
        if not np.ptp(batch, axis=0).all():
            return Tails.LONG
        furthest = (np.abs(batch - batch.mean(axis=0)) / batch.std(axis=0)).max()
        # Uniform values stay within 1.7 deviations, and normal ones near the second limit.
        if furthest < 2.3 and len(batch) >= 32:
            return Tails.NONE
        normal = furthest < math.sqrt(2 * math.log(batch.size)) + 0.5
        return Tails.NORMAL if normal else Tails.LONG
    ends = batch.max(axis=1), -batch.min(axis=1)
    if all(end.max() - np.quantile(end, 0.9) <= np.ptp(batch) / 32 for end in ends):
        return Tails.NONE
    sizes = np.abs(batch - batch.mean()).max(axis=1)
    return Tails.LONG if sizes.max() > 1.75 * np.median(sizes) else Tails.NORMAL


def _varied(batch: Floats) -> Any:
    """By column, whether it has enough distinct values to show its spread."""
    distinct = 1 + (np.diff(np.sort(batch, axis=0), axis=0) != 0).sum(axis=0)
    return distinct >= max(8, min(len(batch) // 2, 32))


def _usual_range(node: Input, batch: Floats) -> Interval:
    low, high = _widen(batch.min().reshape(1), batch.max().reshape(1), _TENSOR_MARGIN)
    if len(node.shape) != 1:
        return low, high
    own_low, own_high = _widen(batch.min(axis=0), batch.max(axis=0), _COLUMN_MARGIN)
    varied = _varied(batch)
    return np.where(varied, own_low, low), np.where(varied, own_high, high)


def _accepted_range(node: Input, batch: Floats, usual: Interval, tails: Tails) -> Interval:
    """The usual range plus room for the tails. Each doubling costs one bit of modulus."""
    low, high = usual
    if tails and len(node.shape) == 1:
        far = _column_tails(batch, tails)
    elif tails:
        ends = extent(batch.min(axis=1), batch.max(axis=1), _TENSOR_MARGIN, tails)
        far = np.array(ends[:1]), np.array(ends[1:])
    else:
        far = usual
    # Inputs are often stored in half precision, which turns the smallest values into zero.
    halves = [end.astype(np.float16).astype(np.float64) for end in (batch.min(0), batch.max(0))]
    least, most = (np.where(np.isfinite(end), end, np.nan) for end in halves)
    if low.size == 1:
        least, most = least.min(keepdims=True), most.max(keepdims=True)
    least, most = np.fmin(np.fmin(least, far[0]), low), np.fmax(np.fmax(most, far[1]), high)
    wide_low, wide_high = _widen(least, most, 1.0)
    return np.where(least < low, wide_low, low), np.where(most > high, wide_high, high)


def _column_tails(batch: Floats, tails: Tails) -> Interval:
    middle, deviation = np.median(batch, axis=0), batch.std(axis=0)
    lower, common, upper = np.quantile(deviation, [0.25, 0.5, 0.75])
    # A feature that is dead in the samples may wake up, and be like the others.
    alike = len(deviation) >= _ALIKE_COLUMNS and upper <= 4 * lower
    varied, distances = _varied(batch), np.abs(batch - middle)
    deviation = np.where(varied & ~alike, deviation, deviation.clip(min=common))
    deviation = deviation.clip(min=SMALLEST)
    reach = deviation * max(_DEVIATIONS[tails], gumbel((distances / deviation).max(axis=1)))
    if tails is Tails.LONG:
        reach = np.where(varied, np.maximum(reach, pareto(distances)), reach)
    return middle - reach, middle + reach


def _widen(low: Floats, high: Floats, margin: float) -> Interval:
    """Widens about the middle, then rounds outward to a grid of 4 to 8 steps a width."""
    width = np.where(high > low, high - low, np.maximum(np.abs(high), 1.0)).clip(min=SMALLEST)
    step = 2.0 ** np.floor(np.log2(width / 4))
    extra = width * (margin - 1) / 2
    return np.floor((low - extra) / step) * step, np.ceil((high + extra) / step) * step
