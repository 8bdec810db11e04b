"""What an output's error becomes in the client's steps after decryption."""

from __future__ import annotations

import math

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.options import LARGEST, SMALLEST
from tenfold.model.steps import Interface, after

_TRIED_SAMPLES = 256
# A norm is assumed to be at least this share of the least among those samples.
_LEAST_NORM = 1 / 8


def shown_error(
    interface: Interface, output: int, error: float, bound: float, values: Floats
) -> float:
    """The largest error of the real numbers that `decrypt` makes of this output, or its own if it
    gives none. The output is within ±`bound`; `values` are the samples', with their shape."""
    found = []
    for result in (result for result in interface.results if result.output == output):
        own, limit, x = error, bound, values[:_TRIED_SAMPLES]
        if after.run(result.steps, x[:0]).dtype.kind == "f":
            for step in result.steps:
                own, limit = _after(step, own, limit, x)
                x = after.run([step], x)
            found.append(own)
    return min(max(found, default=error), LARGEST)


def _after(step: after.Step, error: float, bound: float, x: Floats) -> tuple[float, float]:
    """The error and the magnitude after one step."""
    match step:
        case after.Softmax():
            return math.tanh(error / 2), 1.0
        case after.Sigmoid():
            return math.tanh(error / 4), 1.0
        case after.LogSoftmax():
            return 2 * error, 2 * bound + math.log(x[0].size)
        case after.Exp():
            largest = math.exp(min(bound + error, math.log(LARGEST)))
            return largest * -math.expm1(-error), largest
        case after.Clip(low, high):
            return min(error, high - low), min(bound, max(-low, high))
        case after.Complement() | after.Reshape():
            return error, bound + isinstance(step, after.Complement)
        case after.OneVersusRest(clip=False):
            # The logarithm of a sigmoid moves no further than its score, and this is their softmax.
            return math.tanh(error / 2), 1.0
        case after.Normalise(norm, axis):
            # Nothing keeps a norm away from zero, so it is taken to stay near the samples'.
            order = {"l1": 1.0, "l2": 2.0, "max": math.inf}[norm]
            least = max(float(np.linalg.norm(x, order, axis=axis).min()) * _LEAST_NORM, SMALLEST)
            return min(error * (1 + x.shape[axis] ** (1 / order)) / least, 2.0), 1.0
        case after.OneVersusRest() | after.Argmax() | after.Greater() | after.Lookup():
            # These jump: clipped scores may all be near zero, and a class may change.
            return 1.0, 1.0
