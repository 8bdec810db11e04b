"""A search for the accepted input whose outputs the polynomials change most.

Interval arithmetic adds every neuron's worst error with the worst sign, and through a few layers
that exceeds the outputs themselves. This finds what an input can really do: it draws points all
over the accepted range, and the worst of them climb the gradient of their error.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Graph, MaskInput, Polynomial
from tenfold.compiler.ir.matrices import Array

from ..derivatives import Derivatives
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
# Points are drawn in parts of about this many values.
DRAWN_AT_ONCE = 1 << 22
_KINDS = 5
# The error of a point that is refused.
_REFUSED = -1.0


def search_size(exact: Graph, terms: int) -> tuple[int, int, int]:
    """The draws, the climbers and their steps, if a sample's polynomials have so many terms."""
    work = 4 * (exact.work + terms // 4)
    steps = int(np.clip(_WORK / work / _CLIMBERS[0], *_STEPS))
    count = int(np.clip(_WORK / work / steps, *_CLIMBERS))
    return _DRAWS_PER_CLIMBER * count, count, steps


def search_errors(
    exact: Graph, fitted: Sequence[Graph], inputs: list[Interval], samples: list[Array]
) -> list[float]:
    """For the last of `fitted`, by output, with a margin for the inputs that were not found.

    At a high degree the error is a narrow spike at each kink, which no gradient leads to. So the
    others have lower degrees, and their wider spikes guide some climbers there first.
    """
    polynomials = (node for node in fitted[-1].nodes if isinstance(node, Polynomial))
    drawn, count, steps = search_size(exact, sum(x.size * len(x.coefficients) for x in polynomials))
    is_whole, outputs = count >= 4 * _CLIMBERS[0], len(exact.outputs)
    climbers, search = max(count // outputs, _CLIMBERS[0] // 2), _Search(exact, inputs, samples)
    draws, guided = search.draw(drawn), list[Floats]()
    for graph in fitted if is_whole else fitted[-1:]:
        search.aim(graph)
        if graph is fitted[-1] or not guided:
            ranked = np.argsort(-search.errors(draws), axis=0)
            best = [draws[rows[:climbers]] for rows in ranked.T]
            for own, earlier in zip(best, guided, strict=False):
                own[climbers // 2 :] = earlier[: climbers - climbers // 2]
            guided = best
        own_steps = steps if graph is fitted[-1] else steps // 3
        guided = [search.climb(points, i, own_steps) for i, points in enumerate(guided)]
    return [float(_MARGINS[not is_whole] * error) for error in search.worst]


class _Search:
    """A point is all of a sample's inputs, side by side. It is evaluated in the samples' type."""

    def __init__(self, exact: Graph, inputs: list[Interval], samples: list[Array]) -> None:
        self._random, self._samples = np.random.default_rng(0), np.hstack(samples)
        sizes = [node.size for node in exact.inputs]
        self._cuts = np.cumsum(sizes)[:-1]
        self._low, self._high = (
            np.concatenate([np.broadcast_to(end, n) for end, n in zip(ends, sizes, strict=True)])
            for ends in zip(*inputs, strict=True)
        )
        self._mean = self._samples.mean(axis=0)
        self._scales = np.maximum(self._samples.std(axis=0), (self._high - self._low) / 128)
        # A mask has no values between 0 and 1, so it follows no gradient.
        self._masks = np.repeat([isinstance(node, MaskInput) for node in exact.inputs], sizes)
        self._scales[self._masks] = 0
        self._graphs, self.worst = (exact, exact), np.zeros(len(exact.outputs))

    def aim(self, fitted: Graph) -> None:
        self._graphs, self.worst = (self._graphs[0], fitted), 0 * self.worst

    def draw(self, count: int) -> Floats:
        """Points on the way from a sample to a random point, to a corner, to the samples' mean and
        away from another sample, and samples with only a few elements changed. A guard may refuse
        most of the range, so the steps are of every size."""
        step = _KINDS * max(DRAWN_AT_ONCE // _KINDS // len(self._low), 1)
        return np.concatenate([self._draw(min(step, count - at)) for at in range(0, count, step)])

    def _draw(self, count: int) -> Floats:
        random, low, high = self._random, self._low, self._high
        starts = self._samples[np.resize(random.permutation(len(self._samples)), count)]
        others = self._samples[random.integers(len(self._samples), size=count)]
        shares, kinds = random.random(starts.shape), np.arange(count)[:, None] % _KINDS
        anywhere = low + np.where(kinds == 1, shares.round(), shares) * (high - low)
        few = random.random(starts.shape) < 2 / len(low)
        moves = np.where(kinds == 2, 4 * (starts - others), anywhere - starts)
        moves *= (kinds != 3) | few
        ways = np.exp2(random.uniform(-7, 1, (count, 1))).clip(max=1)
        inward = (1 - ways) * (self._mean - starts)
        points = (starts + np.where(kinds == 4, inward, ways * moves)).clip(low, high)
        return np.asarray(np.where(self._masks, points.round(), points))

    def errors(self, points: Floats) -> Floats:
        """By point and output."""
        exact, fitted = self._graphs
        errors = np.full((len(points), len(exact.outputs)), _REFUSED)
        for part in exact.parts(len(points)):
            inputs = self._inputs(points[part])
            got = fitted.outputs_from(inputs, lenient=True)
            kept = np.all([np.isfinite(x).all(axis=1) for x in got], axis=0)
            if kept.any():
                wanted = exact.outputs_from([x[kept] for x in inputs])
                errors[part][kept] = self._compare(wanted, [x[kept] for x in got])
        return errors

    def _inputs(self, points: Floats) -> list[Array]:
        return np.split(points.astype(self._samples.dtype, copy=False), self._cuts, axis=1)

    def _compare(self, wanted: list[Array], got: list[Array]) -> Floats:
        gaps = [np.abs(a - b).max(axis=1) for a, b in zip(got, wanted, strict=True)]
        errors = np.stack(gaps, axis=1, dtype=np.float64)
        errors[~np.isfinite(errors).all(axis=1)] = _REFUSED
        self.worst = np.maximum(self.worst, errors.max(axis=0))
        return errors

    def _slopes(self, points: Floats, output: int, bars: Floats) -> tuple[Floats, Floats]:
        """Each point's error and, where that is above its bar, the direction in which it grows."""
        errors, slopes = np.empty(len(points)), np.zeros(points.shape)
        ends = [x.node for x in self._graphs[0].outputs]
        for part in self._graphs[0].parts(len(points)):
            inputs = self._inputs(points[part])
            both = [[x for _, x in graph.walk(inputs, lenient=True)] for graph in self._graphs]
            errors[part] = self._compare(*([own[i] for i in ends] for own in both))[:, output]
            if not (kept := errors[part] > bars[part]).any():
                continue
            both = [[x[kept] for x in own] for own in both]
            gap = both[1][ends[output]] - both[0][ends[output]]
            seed = np.sign(gap) * (np.abs(gap) == np.abs(gap).max(axis=1, keepdims=True))
            wanted, got = (
                _gradient(graph, own, ends[output], seed)
                for graph, own in zip(self._graphs, both, strict=True)
            )
            slopes[part][kept] = np.nan_to_num((got - wanted) * self._scales, posinf=0, neginf=0)
        slopes[((points <= self._low) & (slopes < 0)) | ((points >= self._high) & (slopes > 0))] = 0
        size = np.sqrt(np.mean(slopes**2, axis=1, keepdims=True))
        return errors, slopes / np.where(size > 0, size, 1) * self._scales

    def climb(self, points: Floats, output: int, steps: int) -> Floats:
        """Returns where the points end, worst first."""
        random, half = self._random, len(points) // 2
        errors, slopes = self._slopes(points, output, np.full(len(points), _REFUSED))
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
            bars = np.where(fresh, _REFUSED, errors)
            # After the last step, no direction is needed.
            found, found_slopes = self._slopes(
                tried, output, bars if step < steps else bars + np.inf
            )
            kept = found > bars
            points[kept], errors[kept], slopes[kept] = tried[kept], found[kept], found_slopes[kept]
            rates *= np.where(kept, 1.5, 0.4)
        return points[np.argsort(-errors)]


def _gradient(graph: Graph, values: list[Array], node: int, seed: Array) -> Array:
    """The gradient, by the inputs, of `seed` times this node's value."""
    count = len(graph.inputs)
    found = {i: x for i, x in Derivatives(graph, values).backward({node: seed}) if i < count}
    return np.hstack([found.get(i, 0 * values[i]) for i in range(count)])
