"""What an output's error becomes in the client's steps after decryption."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.options import LARGEST, SMALLEST
from tenfold.model.steps import Interface, after

_TRIED_SAMPLES = 256
# A norm is assumed to be at least this share of the least among those samples.
_LEAST_NORM = 1 / 8
# The steepest slope of each function, and the ends of its values.
_CURVES = {
    "arctan": (1.0, -math.pi / 2, math.pi / 2),
    "gumbel_cdf": (1 / math.e, 0.0, 1.0),
    "normal_cdf": (0.4, 0.0, 1.0),
    "softsign": (1.0, -1.0, 1.0),
    "tanh": (1.0, -1.0, 1.0),
}
# LIBSVM stops coupling two classes anywhere within 0.005 of the solution.
_COUPLING_SLACK = 0.01


class _Known(NamedTuple):
    """The error of some values, and what they all lie within."""

    error: float
    low: float = 0.0
    high: float = 1.0


def shown_error(
    interface: Interface, output: int, error: float, bound: float, values: Floats
) -> float:
    """The largest error of the real numbers that `decrypt` makes of this output, or its own if it
    gives none. The output is within ±`bound`; `values` are the samples', with their shape."""
    x, start = values[:_TRIED_SAMPLES], _Known(error, -bound, bound)
    found = [
        _through(result.steps, start, x, jumps=True).error
        for result in interface.results
        if result.output == output and after.run(result.steps, x[:0]).dtype.kind == "f"
    ]
    return min(max(found, default=error), LARGEST)


def usual_error(steps: Sequence[after.Step], error: float, values: Floats) -> float:
    """The error after the steps, for scores like `values` that are not at a jump or a pole."""
    start = _Known(error, float(values.min()), float(values.max()))
    return _through(steps, start, values[:_TRIED_SAMPLES], jumps=False).error


def every_step(steps: Sequence[after.Step]) -> Iterator[after.Step]:
    for step in steps:
        yield step
        for branch in step.branches if isinstance(step, after.Branches) else ():
            yield from every_step(branch.steps)


def can_jump(steps: Sequence[after.Step]) -> bool:
    """Whether the least change of a score can change the result by much."""
    kinds = after.Vote | after.Neighbours | after.Forest | after.Couple
    listed = after.Apply("is_positive"), after.Apply("round"), after.OneVersusRest(clip=True)
    return any(isinstance(step, kinds) or step in listed for step in every_step(steps))


def _through(steps: Sequence[after.Step], known: _Known, x: Floats, jumps: bool) -> _Known:
    for step in steps:
        y = after.run([step], x)
        error, low, high = _after(step, known, x, jumps)
        known, x = _Known(min(error, LARGEST), max(low, -LARGEST), min(high, LARGEST)), y
    return known


def _after(step: after.Step, known: _Known, x: Floats, jumps: bool) -> _Known:
    error, low, high = known
    match step:
        case after.Softmax():
            return _Known(math.tanh(error / 2))
        case after.Sigmoid():
            return _Known(math.tanh(error / 4))
        case after.LogSoftmax():
            return _Known(2 * error, low - high - math.log(x[0].size), 0.0)
        case after.Exp():
            largest = math.exp(min(high + error, math.log(LARGEST)))
            return _Known(largest * -math.expm1(-error), 0.0, largest)
        case after.Clip(least, most):
            return _Known(min(error, most - least), *np.clip([low, high], least, most))
        case after.Reshape():
            return known
        case after.Complement():
            return _Known(error, min(low, 1 - high), max(high, 1 - low))
        case after.OneVersusRest(clip=False):
            # The logarithm of a sigmoid moves no further than its score, and this is their softmax.
            return _Known(math.tanh(error / 2))
        case after.OneVersusRest():
            # Clipped scores may all be near zero.
            return _Known(1.0 if jumps else _normalised(error, x.clip(0, 1), 1.0, -1, jumps))
        case after.Normalise(norm, axis):
            order = {"l1": 1.0, "l2": 2.0, "max": math.inf}[norm]
            return _Known(_normalised(error, x, order, axis, jumps), -1.0)
        case after.Argmax() | after.Greater() | after.Lookup() | after.Vote():
            return _Known(float(jumps))
        case after.Apply("is_positive"):
            return _Known(float(jumps))
        case after.Apply("round"):
            return _Known((error + 1) * jumps, low - 1, high + 1)
        case after.Apply(name):
            slope, least, most = _CURVES[name]
            return _Known(min(slope * error, most - least), least, most)
        case after.Rescale(factor, shift):
            return _Known(abs(factor) * error, *sorted(factor * end + shift for end in (low, high)))
        case after.Raise(exponent):
            return _raised(exponent, known, x, jumps)
        case after.Log(offset):
            least, most = (max(end, 0) + offset for end in (low, high))
            near = least if jumps else _least(x, offset)
            return _Known(math.log1p(error / near), math.log(least), math.log(most))
        case after.Isotonic(knots, heights):
            # The rise over a stretch is greatest where one of its ends is a knot.
            starts = np.append(knots, np.subtract(knots, error))
            rises = np.interp(starts + error, knots, heights) - np.interp(starts, knots, heights)
            return _Known(float(np.abs(rises).max()), min(heights), max(heights))
        case after.Affine(weights, bias):
            sizes, middle = np.abs(weights).sum(axis=1), np.sum(weights, axis=1) * (low + high) / 2
            ends = middle + bias + np.outer([-1, 1], sizes) * (high - low) / 2
            return _Known(float(sizes.max()) * error, float(ends.min()), float(ends.max()))
        case after.Couple(classes):
            return _Known(error + jumps * (_COUPLING_SLACK if classes == 2 else 1.0))
        case after.Neighbours(rows, _, classes):
            least, most = (0.0, 1.0) if classes else (x[:, rows:].min(), x[:, rows:].max())
            return _Known(error * (not classes) + jumps * (most - least), least, most)
        case after.Forest():
            return _forest(step, jumps)
        case after.Branches(branches):
            parts = [_through(b.steps, known, x[:, b.start : b.stop], jumps) for b in branches]
            errors, lows, highs = zip(*parts, strict=True)
            return _Known(max(errors), min(lows), max(highs))


def _least(sizes: Floats, offset: float = 0.0) -> float:
    """Of the sizes that are not zero, which is a jump or a pole."""
    return float(np.min(sizes, where=sizes > 0, initial=LARGEST)) + offset


def _normalised(error: float, x: Floats, order: float, axis: int, jumps: bool) -> float:
    """Nothing keeps a norm away from zero, so it is taken to stay near the samples'."""
    norms = np.linalg.norm(x, order, axis=axis)
    least = max(float(norms.min()) * _LEAST_NORM, SMALLEST) if jumps else _least(norms)
    return min(error * (1 + float(x.shape[axis] ** (1 / order))) / least, 2.0)


def _raised(exponent: float, known: _Known, x: Floats, jumps: bool) -> _Known:
    error, size = known.error, max(-known.low, known.high)
    if exponent >= 1:
        most = float(np.float64(size + error) ** exponent)
        return _Known(exponent * error * most / max(size + error, SMALLEST), -most, most)
    if exponent > 0:
        return _Known(error**exponent, -(size**exponent), size**exponent)
    if jumps:
        return _Known(LARGEST, -LARGEST, LARGEST)
    most = _least(np.abs(x)) ** exponent
    return _Known(-exponent * error * most / _least(np.abs(x)), -most, most)


def _forest(forest: after.Forest, jumps: bool) -> _Known:
    low = high = np.array(forest.bias)
    for start, stop in zip(forest.starts, forest.starts[1:], strict=False):
        leaves = [forest.values[node] for node in range(start, stop) if not forest.right[node]]
        low, high = low + np.min(leaves, axis=0), high + np.max(leaves, axis=0)
    return _Known(float((high - low).max()) * jumps, float(low.min()), float(high.max()))
