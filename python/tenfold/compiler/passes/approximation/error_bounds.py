"""What interval arithmetic proves of the polynomials' errors, for every accepted input."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Activation, Affine, Graph, MatMul, Product

from ..inputs import Interval
from ..proofs import GRID, prove_ranges
from .fitting import Fit


def prove_errors(graph: Graph, inputs: list[Interval], fits: Mapping[int, Fit]) -> list[float]:
    """By output: how far these polynomials can take it from the graph's own value."""
    errors = [np.zeros(node.size) for node in graph.inputs]
    # The exact operand may be beyond a guard's reach by as much as the approximate one is off, and
    # that depends on the ranges before it. So each product has the ranges proved again.
    guarded: dict[int, tuple[float, float]] = {}
    ranges: list[Interval] = []
    for number, node in enumerate(graph.nodes):
        if isinstance(node, Affine):
            parts = (matrix.apply(errors[i], np.abs) for i, matrix in node.terms)
            errors.append(sum(parts, np.zeros(node.size)))
        elif isinstance(node, Product | MatMul):
            ranges = ranges or prove_ranges(graph, inputs, guarded)
            left, right = (np.abs(ranges[i]).max(axis=0) for i in node.operands)
            a, b = errors[node.left], errors[node.right]
            times = node.bilinear.apply if isinstance(node, MatMul) else np.multiply
            errors.append(times(left + a, b) + times(a, right))
        elif isinstance(node, Activation):
            fit, error = fits[number], errors[node.operand]
            low, high = guarded[number] = fit.low - error.max(), fit.high + error.max()
            errors.append(fit.worst + _moved(node, low, high, error))
            ranges = []
    largest = (float(errors[output.node].max()) for output in graph.outputs)
    return [math.inf if math.isnan(error) else error for error in largest]


def _moved(node: Activation, low: float, high: float, error: Floats) -> Floats:
    """How far the function moves when its operand is off by `error`."""
    if not error.any():
        return error
    values, step = node.function(np.linspace(low, high, GRID)), (high - low) / (GRID - 1)
    return np.asarray(np.minimum(np.abs(np.diff(values)).max() / step * error, np.ptp(values)))
