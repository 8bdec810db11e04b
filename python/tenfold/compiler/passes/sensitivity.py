"""Sensitivity analysis: how much of the noise at one node reaches an output, to first order.

It is measured on the *probes*, the accepted inputs that drive the values hardest.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tenfold._util.conversion import Floats

from ..ir.graph import Affine, Graph, Polynomial, Product

_TRIALS = 12
# A polynomial may be flat at every probe and steep at another input. So its slope counts as at
# least this share of its steepest.
_LEAST_SLOPE = 0.25
# The steepest slope is sought this far from the centre. At the very ends a fit ripples up to ten
# times as steeply as its function rises, which would compound over the layers.
_INTERIOR = 0.9


class Sensitivity:
    def __init__(self, graph: Graph, probes: list[Floats], tolerances: list[float]) -> None:
        self._graph, self._tolerances = graph, tolerances
        self.values = graph.evaluate(probes)
        self._slopes = {}
        for number, node in enumerate(graph.nodes):
            if isinstance(node, Polynomial):
                grid = np.linspace(-_INTERIOR, _INTERIOR, 8 * len(node.coefficients))
                steepest = np.abs(node.slope(grid)).max()
                slopes = node.slope(self.values[node.operand])
                floored = np.maximum(np.abs(slopes), _LEAST_SLOPE * steepest)
                self._slopes[number] = np.copysign(floored, slopes)
        # With few outputs, a backward pass from each gives every node's sensitivity exactly. With
        # many, random forward trials estimate it for one node at a time.
        results = sum(graph.nodes[output.node].size for output in graph.outputs)
        few = results <= _TRIALS * len(graph.nodes) // 2
        self._known = self._everywhere() if few else {}
        self._bends: dict[frozenset[tuple[int, float]], float] = {}

    def at(self, site: int) -> Floats:
        """By probe, the largest deviation of an output, in tolerances, for unit noise at `site`."""
        if site not in self._known:
            random, shape = np.random.default_rng(site), self.values[site].shape
            trials = (
                self._forward({site: random.choice([-1.0, 1.0], shape)}) for _ in range(_TRIALS)
            )
            self._known[site] = np.sqrt(np.max(sum(t**2 for t in trials), axis=1) / _TRIALS)
        return self._known[site]

    def bend(self, bounds: dict[int, float]) -> float:
        """The largest error of an output, in tolerances, from the sine in bootstraps of these
        nodes.

        The sine adds a multiple of the value's cube, taken here as `value**3 / bound**2`. Unlike
        noise, that follows the signal and does not average out.
        """
        if (key := frozenset(bounds.items())) not in self._bends:
            # NumPy's power is many times slower than products.
            cubes = {i: np.square(self.values[i] / bound) * self.values[i] for i, bound in key}
            self._bends[key] = float(np.abs(self._forward(cubes)).max())
        return self._bends[key]

    def _factors(self, number: int) -> Iterator[tuple[int, Floats]]:
        """An elementwise node's derivative by each operand."""
        node = self._graph.nodes[number]
        if isinstance(node, Product):
            yield node.left, self.values[node.right]
            yield node.right, self.values[node.left]
        elif isinstance(node, Polynomial):
            yield node.operand, self._slopes[number]

    def _forward(self, errors: dict[int, Floats]) -> Floats:
        """What errors at these nodes make of all output values, by probe and in tolerances."""
        for number, node in enumerate(self._graph.nodes):
            parts = [errors[i] * factor for i, factor in self._factors(number) if i in errors]
            if isinstance(node, Affine):
                parts = [matrix.apply(errors[i]) for i, matrix in node.terms if i in errors]
            if parts:
                errors[number] = sum(parts, errors.get(number, np.zeros(1)))
        outputs = zip(self._graph.outputs, self._tolerances, strict=True)
        return np.hstack([errors.get(o.node, 0 * self.values[o.node]) / t for o, t in outputs])

    def _everywhere(self) -> dict[int, Floats]:
        nodes, probes = self._graph.nodes, len(self.values[0])
        found = {number: np.zeros(probes) for number in range(len(nodes))}
        for output, tolerance in zip(self._graph.outputs, self._tolerances, strict=True):
            for unit in np.eye(nodes[output.node].size):
                slopes = {output.node: np.tile(unit / tolerance, (probes, 1))}
                while slopes:
                    slope = slopes.pop(number := max(slopes))
                    found[number] = np.maximum(found[number], np.linalg.norm(slope, axis=1))
                    parts = [(i, slope * factor) for i, factor in self._factors(number)]
                    if isinstance(node := nodes[number], Affine):
                        parts = [(i, matrix.apply_transposed(slope)) for i, matrix in node.terms]
                    for operand, part in parts:
                        slopes[operand] = slopes.get(operand, 0.0) + part
        return found
