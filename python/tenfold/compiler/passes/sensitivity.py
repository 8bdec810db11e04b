"""Sensitivity analysis: how much of the noise at one node reaches an output, to first order.

It is measured on the *probes*, the accepted inputs that drive the values hardest.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from tenfold._util.conversion import Floats

from ..ir.graph import Graph, Polynomial
from ..ir.matrices import Array
from ..ir.series import Stage
from . import budget
from .derivatives import Derivatives

_TRIALS = 12
# A polynomial may be flat at every probe and steep at another input. So its slope counts as at
# least this share of its steepest.
_LEAST_SLOPE = 0.25
# The steepest slope is sought this far from the centre. At the very ends a fit ripples up to ten
# times as steeply as its function rises, which would compound over the layers.
_INTERIOR = 0.9
# Estimating all nodes together counts one source of noise at each, and a node may have several.
_TOGETHER_MARGIN = 1.5
# A large model gets fewer probes than the first number, and may miss the input that magnifies
# noise most. Its sensitivities are raised by the second number over the count of its probes.
_ENOUGH_PROBES, _MISSED = 64, 4.0


def passes_per_probe(graph: Graph, probes: int) -> int:
    """How often `Sensitivity` goes through the graph, by the quickest of its three methods.

    A backward pass from each element of the outputs gives every node's sensitivity exactly. Random
    forward trials estimate it for one node at a time, and half the graph lies after a node.
    """
    passes = min(_results(graph), _TRIALS * len(graph.nodes) // 2)
    is_cheap = passes * probes * graph.work <= budget.SENSITIVITY_WORK
    return passes if is_cheap else min(passes, 2 * _TRIALS)


def _results(graph: Graph) -> int:
    return sum(graph.nodes[output.node].size for output in graph.outputs)


class Sensitivity:
    """It computes in the type of the probes, which is float32 or float64."""

    def __init__(self, graph: Graph, probes: list[Array], tolerances: list[float]) -> None:
        self._graph, self._tolerances, self._count = graph, tolerances, len(probes[0])
        self.values = [value for _, value in graph.walk(probes)]
        self._slopes = {
            number: _floored_slopes(node, self.values[node.operand])
            for number, node in enumerate(graph.nodes)
            if isinstance(node, Polynomial) and not isinstance(node, Stage)
        }
        # The slopes of a composite's stages make up for each other, so they get no floor. The value
        # of its last stage is the slope of the whole.
        for number, node in enumerate(graph.nodes):
            if isinstance(node, Stage) and node.distance == 1:
                own = self.values[number]
                self.values[number] = _floored(own, float(np.abs(node.accepted_values()).max()))
        self._margin = 1 + (
            _MISSED / most if (most := budget.probes(graph)) < _ENOUGH_PROBES else 0
        )
        self._known: dict[int, Floats] = {}
        # By node, the fewest elements that an output's gradient is in effect spread over.
        self.breadths = np.ones(len(graph.nodes))
        if (passes := passes_per_probe(graph, self._count)) == _results(graph):
            self.breadths[:] = [node.size for node in graph.nodes]
            self._known = dict(enumerate(self._by_parts(self._exactly).T))
        elif passes < _TRIALS * len(graph.nodes) // 2:
            together = functools.partial(self._together, np.random.default_rng(0))
            self._known = dict(enumerate(self._by_parts(together).T))

    def at(self, site: int) -> Floats:
        """By probe, the largest deviation of an output, in tolerances, for unit noise at `site`."""
        if not any(site in node.operands for node in self._graph.nodes):
            pairs = zip(self._graph.outputs, self._tolerances, strict=True)
            gain = max((1 / limit for output, limit in pairs if output.node == site), default=0.0)
            return np.full(self._count, gain)
        if isinstance(node := self._graph.nodes[site], Stage):
            return self.at(site + node.distance) * node.gain
        if site not in self._known:
            trials = functools.partial(self._deviations, np.random.default_rng(site), {site: 1.0})
            self._known[site] = self._by_parts(trials)
        return self._margin * self._known[site]

    def _by_parts(self, work: Callable[[slice], Floats]) -> Floats:
        return np.concatenate([work(part) for part in self._graph.parts(self._count)])

    def _derivatives(self, part: slice) -> Derivatives:
        slopes = {number: slope[part] for number, slope in self._slopes.items()}
        return Derivatives(self._graph, [value[part] for value in self.values], slopes)

    def _forward(self, part: slice, error_at: Callable[[int], Array | None]) -> Floats:
        """What errors at the nodes make of all output values, by probe and in tolerances."""
        pairs = zip(self._derivatives(part).forward(error_at), self._tolerances, strict=True)
        return np.hstack([np.divide(error, limit, dtype=np.float64) for error, limit in pairs])

    def _squares(self, part: slice, seeds: dict[int, Array]) -> Floats:
        """By probe and node, the squared norm of the gradient."""
        squares = np.zeros((len(self.values[0][part]), len(self._graph.nodes)))
        for number, gradient in self._derivatives(part).backward(seeds):
            squares[:, number] = np.einsum("ij,ij->i", gradient, gradient)
            if self.breadths[number] > 1:
                largest = np.square(np.maximum(gradient.max(1), -gradient.min(1)), dtype=np.float64)
                breadths = squares[largest > 0, number] / largest[largest > 0]
                self.breadths[number] = breadths.min(initial=self.breadths[number])
        return squares

    def _exactly(self, part: slice) -> Floats:
        def norms() -> Iterator[Floats]:
            for output, tolerance in zip(self._graph.outputs, self._tolerances, strict=True):
                for element in range(self._graph.nodes[output.node].size):
                    unit = np.zeros_like(self.values[output.node][part])
                    unit[:, element] = 1
                    yield np.sqrt(self._squares(part, {output.node: unit})) / tolerance

        return functools.reduce(np.maximum, norms())

    def _deviations(
        self, random: np.random.Generator, sizes: dict[int, Array | float], part: slice
    ) -> Floats:
        """By probe, the largest deviation of an output under noise of `sizes`, by node."""

        def noise(number: int) -> Array | None:
            return (
                _signs(random, self.values[number][part], sizes[number])
                if number in sizes
                else None
            )

        variances = sum(np.square(self._forward(part, noise)) for _ in range(_TRIALS))
        return np.asarray(np.sqrt(np.max(variances, axis=1) / _TRIALS))

    def _together(self, random: np.random.Generator, part: slice) -> Floats:
        """Random backward trials give each node's sensitivity up to a factor, as the mean over the
        outputs. What the noise model needs is that no output has more than the sum of the nodes'
        shares. So forward trials add noise to all nodes at once, each in proportion to its share,
        and the worst output sets the factor."""
        finest, squares = min(self._tolerances), np.zeros(1)
        for _ in range(_TRIALS):
            seeds = dict[int, Array]()
            for output, tolerance in zip(self._graph.outputs, self._tolerances, strict=True):
                seed = _signs(random, self.values[output.node][part], finest / tolerance)
                seeds[output.node] = seeds.get(output.node, 0) + seed
            squares = squares + self._squares(part, seeds)
        means = np.sqrt(squares)
        shares = np.divide(1, means, out=np.zeros_like(means), where=means > 0)
        worst = self._deviations(random, dict(enumerate(shares.T[:, :, None])), part)
        return means * worst[:, None] * (_TOGETHER_MARGIN / math.sqrt(len(self._graph.nodes)))


def _floored_slopes(node: Polynomial, x: Array) -> Array:
    # A norm is steepest at its extremes, which the probes include. And only its true slope cancels
    # the noise that it does cancel.
    if node.normalises:
        return node.slope(x)
    grid = np.linspace(-_INTERIOR, _INTERIOR, 8 * len(node.coefficients))
    return _floored(node.slope(x), float(np.abs(node.slope(grid)).max()))


def _floored(slopes: Array, steepest: float) -> Array:
    least = _LEAST_SLOPE * steepest
    return np.asarray(np.copysign(np.maximum(np.abs(slopes), least), slopes, out=slopes))


def _signs(random: np.random.Generator, like: Array, size: Array | float) -> Array:
    """Plus or minus `size`, at random."""
    bits = np.unpackbits(np.frombuffer(random.bytes(-(-like.size // 8)), np.uint8), count=like.size)
    signs = (1 - 2 * bits.view(np.int8)).reshape(like.shape)
    return np.asarray(np.multiply(signs, size, dtype=like.dtype))
