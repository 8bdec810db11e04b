"""A search for the accepted input whose outputs the polynomials change most.

Interval arithmetic adds every neuron's worst error with the worst sign, and through a few layers
that exceeds the outputs themselves. This finds what an input can really do: it draws points all
over the accepted range, and the worst of them climb the gradient of their error.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Activation, Affine, Graph, Polynomial, Product

from ..inputs import Interval

# The operations that a search may take. It gets its least climbers and steps in any case. A
# *climber* is a point that follows the gradient of the error.
_WORK = 1e9
_CLIMBERS, _STEPS, _DRAWS_PER_CLIMBER = (8, 192), (12, 36), 16
# After so many steps the worse half of the climbers start again, near the better half.
_ROUND = 9
# A first step is between these powers of two, in deviations of the samples.
_RATES = -7, 0
# The stated error is the largest found, times the first margin after a full search and the second
# after one that `_WORK` cut short.
_MARGINS = 1.5, 2.5
# A runtime also rounds each partial sum, and the layers that are folded into one here.
_ROUNDING_MARGIN = 16.0


def search_errors(
    exact: Graph, fitted: Sequence[Graph], inputs: list[Interval], samples: list[Floats]
) -> list[float]:
    """For the last of `fitted`, by output, with a margin for the inputs that were not found.

    At a high degree the error is a narrow spike at each kink, which no gradient leads to. So the
    others have lower degrees, and their wider spikes guide some climbers there first.
    """
    polynomials = (node for node in fitted[-1].nodes if isinstance(node, Polynomial))
    work = 4 * (exact.work + sum(node.size * len(node.coefficients) // 4 for node in polynomials))
    steps = int(np.clip(_WORK / work / _CLIMBERS[0], *_STEPS))
    count = int(np.clip(_WORK / work / steps, *_CLIMBERS))
    is_whole, outputs = count >= 4 * _CLIMBERS[0], len(exact.outputs)
    climbers, search = max(count // outputs, _CLIMBERS[0] // 2), _Search(exact, inputs, samples)
    draws, guided = search.draw(_DRAWS_PER_CLIMBER * count), list[Floats]()
    for graph in fitted if is_whole else fitted[-1:]:
        search.aim(graph)
        if graph is fitted[-1] or not guided:
            parts = np.split(draws, _DRAWS_PER_CLIMBER)
            ranked = np.argsort(-np.concatenate([search.errors(part) for part in parts]), axis=0)
            best = [draws[rows[:climbers]] for rows in ranked.T]
            for own, earlier in zip(best, guided, strict=False):
                own[climbers // 2 :] = earlier[: climbers - climbers // 2]
            guided = best
        own_steps = steps if graph is fitted[-1] else steps // 3
        guided = [search.climb(points, i, own_steps) for i, points in enumerate(guided)]
    return [float(_MARGINS[not is_whole] * error) for error in search.worst]


def rounding_errors(graph: Graph, probes: list[Floats]) -> list[float]:
    """By output: how far float32 arithmetic takes the original from its exact value."""
    exact, rounded = graph.evaluate(probes), graph.evaluate(probes, single=True)
    gaps = (np.abs(rounded[output.node] - exact[output.node]) for output in graph.outputs)
    return [_ROUNDING_MARGIN * float(gap[np.isfinite(gap)].max(initial=0)) for gap in gaps]


class _Search:
    """A point is all of a sample's inputs, side by side."""

    def __init__(self, exact: Graph, inputs: list[Interval], samples: list[Floats]) -> None:
        self._random, self._samples = np.random.default_rng(0), np.hstack(samples)
        sizes = [node.size for node in exact.inputs]
        self._cuts = np.cumsum(sizes)[:-1]
        self._low, self._high = (
            np.concatenate([np.broadcast_to(end, n) for end, n in zip(ends, sizes, strict=True)])
            for ends in zip(*inputs, strict=True)
        )
        self._scales = np.maximum(self._samples.std(axis=0), (self._high - self._low) / 128)
        self._graphs, self.worst = (exact, exact), np.zeros(len(exact.outputs))

    def aim(self, fitted: Graph) -> None:
        self._graphs, self.worst = (self._graphs[0], fitted), 0 * self.worst

    def draw(self, count: int) -> Floats:
        """Points on the way from a sample to a random point, to a corner, to the samples' mean and
        away from another sample, and samples with only a few elements changed. A guard may refuse
        most of the range, so the steps are of every size."""
        random, low, high = self._random, self._low, self._high
        starts = self._samples[np.resize(random.permutation(len(self._samples)), count)]
        others = self._samples[random.integers(len(self._samples), size=count)]
        shares, kinds = random.random(starts.shape), np.arange(count)[:, None] % 5
        anywhere = low + np.where(kinds == 1, shares.round(), shares) * (high - low)
        few = random.random(starts.shape) < 2 / len(low)
        moves = np.where(kinds == 2, 4 * (starts - others), anywhere - starts)
        moves *= (kinds != 3) | few
        ways = np.exp2(random.uniform(-7, 1, (count, 1))).clip(max=1)
        inward = (1 - ways) * (self._samples.mean(axis=0) - starts)
        return np.asarray((starts + np.where(kinds == 4, inward, ways * moves)).clip(low, high))

    def errors(self, points: Floats) -> Floats:
        """By point and output. They are -1 where the point is refused."""
        return self._evaluate(points)[0]

    def _evaluate(self, points: Floats) -> tuple[Floats, list[list[Floats]]]:
        exact, fitted = self._graphs
        inputs = np.split(points, self._cuts, axis=1)
        wanted, got = exact.evaluate(inputs), fitted.evaluate(inputs, lenient=True)
        errors = np.stack([np.abs(got[o.node] - wanted[o.node]).max(1) for o in exact.outputs], 1)
        errors[~np.isfinite(errors).all(axis=1)] = -1
        self.worst = np.maximum(self.worst, errors.max(axis=0))
        return errors, [wanted, got]

    def _slope(self, points: Floats, output: int) -> tuple[Floats, Floats]:
        """Each point's error, and the direction in which it grows."""
        errors, values = self._evaluate(points)
        node = self._graphs[0].outputs[output].node
        gap = np.nan_to_num(values[1][node] - values[0][node])
        seed = np.sign(gap) * (np.abs(gap) == np.abs(gap).max(axis=1, keepdims=True))
        wanted, got = (
            _gradient(graph, own, {node: seed})
            for graph, own in zip(self._graphs, values, strict=True)
        )
        slope = np.nan_to_num((got - wanted) * self._scales, posinf=0, neginf=0)
        slope[((points <= self._low) & (slope < 0)) | ((points >= self._high) & (slope > 0))] = 0
        size = np.sqrt(np.mean(slope**2, axis=1, keepdims=True))
        return errors[:, output], slope / np.where(size > 0, size, 1) * self._scales

    def climb(self, points: Floats, output: int, steps: int) -> Floats:
        """Returns where the points end, worst first."""
        random, half = self._random, len(points) // 2
        errors, slopes = self._slope(points, output)
        rates = np.exp2(random.uniform(*_RATES, len(points)))
        for step in range(1, steps + 1):
            moves, fresh = rates[:, None] * slopes, np.zeros(len(points), bool)
            if step % _ROUND == 0 and step < steps:
                ranked = np.argsort(-errors)
                worse, better = ranked[-half:], ranked[random.integers(half // 2 + 1, size=half)]
                rates[worse] = np.exp2(random.uniform(*_RATES, half))
                jumps = random.normal(size=(half, points.shape[1])) * self._scales
                moves[worse] = points[better] - points[worse] + rates[worse, None] * jumps
                fresh[worse] = True
            tried = (points + moves).clip(self._low, self._high)
            found, found_slopes = self._slope(tried, output)
            kept = (found > errors) | (fresh & (found >= 0))
            points[kept], errors[kept], slopes[kept] = tried[kept], found[kept], found_slopes[kept]
            rates *= np.where(kept, 1.5, 0.4)
        return points[np.argsort(-errors)]


def _gradient(graph: Graph, values: list[Floats], seeds: Mapping[int, Floats]) -> Floats:
    """The gradient, by the inputs, of the sum of `seeds` times these nodes' values."""
    slopes = dict(seeds)
    for number in range(len(graph.nodes) - 1, len(graph.inputs) - 1, -1):
        if (slope := slopes.pop(number, None)) is None:
            continue
        node, parts = graph.nodes[number], list[tuple[int, Floats]]()
        if isinstance(node, Affine):
            parts = [(i, matrix.apply_transposed(slope)) for i, matrix in node.terms]
        elif isinstance(node, Product):
            parts = [(i, slope * values[j]) for i, j in (node.operands, node.operands[::-1])]
        elif isinstance(node, Polynomial):
            parts = [(node.operand, slope * node.slope(values[node.operand]))]
        elif isinstance(node, Activation):
            x = values[node.operand]
            step = 2.0**-24 * np.abs(x).max(axis=1, keepdims=True) + 2.0**-200
            parts = [(node.operand, slope * (node.function(x + step) - values[number]) / step)]
        for operand, part in parts:
            slopes[operand] = slopes.get(operand, 0.0) + part
    return np.hstack([slopes.get(i, 0 * values[i]) for i in range(len(graph.inputs))])
