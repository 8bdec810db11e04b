"""Replaces activations with polynomials, at the least depth that keeps the model's answers."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..conversion import Floats
from ..errors import DepthError, RangeError
from .accuracy import Accuracy, Judge
from .fitting import MAX_LEVELS, Fitter
from .graph import Activation, Affine, Graph, Node
from .intervals import interval, span
from .options import LARGEST, Options
from .schedule import guard_weight
from .traced import Traced

# All samples set the ranges and judge the winner. This many judge each candidate at first, or fewer
# if the model is large.
_JUDGED_SAMPLES, _FEWEST_JUDGED, _JUDGING_WORK = 2048, 256, 5e8
_WORST_ADDED = 16
_FITTED_VALUES = 1 << 18
_SENSITIVITY_SAMPLES, _SENSITIVITY_LEVELS = 32, 4
# Trying a shallower polynomial stops after this many refusals, or more if the model is small.
_FEWEST_REFUSALS, _REFUSED_WORK = 2, 2e10

Levels = dict[int, int]


def approximate(traced: Traced, options: Options) -> tuple[Graph, Accuracy]:
    graph, count = traced.graph, len(traced.samples[0])
    numbers = [number for number, node in enumerate(graph.nodes) if isinstance(node, Activation)]
    judged = int(np.clip(_JUDGING_WORK / graph.work, _FEWEST_JUDGED, _JUDGED_SAMPLES))
    # The samples may be sorted by class. The seed is fixed so that compiling repeats.
    shuffled = np.random.default_rng(0).permutation(count)
    chosen = shuffled[:judged]
    samples = [batch[chosen] for batch in traced.samples]
    with np.errstate(all="ignore"):
        if not numbers:
            judge = Judge(traced, options, exact := graph.results(samples))
            return graph, replace(judge(exact), samples=count)
        fitters = _fitters(graph, numbers, traced.samples, samples, options.lanes)
        exact = graph.results(traced.samples)
        judge_all = Judge(traced, options, exact)
        while True:
            judge = Judge(traced, options, [output[chosen] for output in exact])
            search = _Search(graph, fitters, [batch[chosen] for batch in traced.samples], judge)
            levels, accuracy = search.run()
            approximated = search.substitute(levels)
            if len(chosen) == count:
                return approximated, accuracy
            # The goal is for all the samples, and a rare value may be in none of those chosen.
            outputs = approximated.results(traced.samples)
            if (accuracy := judge_all(outputs)).load <= 1:
                return approximated, accuracy
            errors = np.max([np.abs(a - b).max(1) for a, b in zip(outputs, exact, strict=True)], 0)
            others = np.setdiff1d(np.arange(count), chosen)
            # The worst few, and as many again as before, so that they do not skew the rates.
            worst = others[np.argsort(errors[others])[-_WORST_ADDED:]]
            chosen = np.union1d(np.union1d(chosen, worst), shuffled[: 2 * len(chosen)])


def _fitters(
    graph: Graph, numbers: list[int], everything: list[Floats], judged: list[Floats], lanes: int
) -> dict[int, Fitter]:
    operands = [graph.nodes[number].operands[0] for number in numbers]
    extremes = np.concatenate(
        [
            [(values[i].min(axis=1), values[i].max(axis=1)) for i in operands]
            for values in graph.evaluate_in_parts(everything)
        ],
        axis=2,
    )
    # Pooling leaves gaps, which nothing reads.
    live = [_live(graph.nodes[i]) for i in operands]
    random, seen = np.random.default_rng(0), [list[Floats]() for _ in numbers]
    for values in graph.evaluate_in_parts(judged):
        share = _FITTED_VALUES * len(values[0]) // len(judged[0]) + 1
        for found, flat in zip(
            seen,
            (values[i][:, rows].ravel() for i, rows in zip(operands, live, strict=True)),
            strict=True,
        ):
            found.append(flat if flat.size <= share else random.choice(flat, share))
    fitters = {}
    for number, (lows, highs), found in zip(numbers, extremes, seen, strict=True):
        node = graph.nodes[number]
        assert isinstance(node, Activation)
        if not max(-lows.min(), highs.max()) <= LARGEST:
            raise RangeError(
                f"the input of {node.label!r} is NaN or beyond {LARGEST:.0e}. Check that the "
                "samples are scaled as the model expects."
            )
        weight = guard_weight(node.size, [graph.nodes[i].size for i in numbers], lanes)
        ends = span(node, (lows.min(), highs.max()), interval(lows, highs), number == numbers[0])
        fitters[number] = Fitter(node, ends, np.concatenate(found), weight)
    return fitters


def _live(node: Node) -> NDArray[np.bool_]:
    """The elements that depend on an input, or all of them if none does."""
    assert isinstance(node, Affine)
    live: NDArray[np.bool_] = np.any([np.diff(matrix.indptr) for _, matrix in node.terms], axis=0)
    return live | ~live.any()


class _Search:
    """Deepens whichever polynomial harms the outputs most, until the judge is content."""

    def __init__(
        self, graph: Graph, fitters: dict[int, Fitter], samples: list[Floats], judge: Judge
    ) -> None:
        self._graph, self._fitters, self._samples, self._judge = graph, fitters, samples, judge
        # Each activation's operand, mapped to [-1, 1].
        self._mapped: dict[int, Affine] = {}
        for number, fitter in fitters.items():
            node = graph.nodes[graph.nodes[number].operands[0]]
            assert isinstance(node, Affine)
            terms = tuple(
                (i, csr_array((m.data / fitter.radius, m.indices, m.indptr), shape=m.shape))
                for i, m in node.terms
            )
            bias = (node.bias - fitter.middle) / fitter.radius
            self._mapped[number] = replace(node, terms=terms, bias=bias)

    def substitute(self, levels: Levels) -> Graph:
        nodes = list(self._graph.nodes)
        for number, depth in levels.items():
            nodes[nodes[number].operands[0]] = self._mapped[number]
            nodes[number] = self._fitters[number].fit(depth).polynomial
        return Graph(tuple(nodes), self._graph.outputs)

    def _accuracy(self, levels: Levels) -> Accuracy:
        return self._judge(self.substitute(levels).results(self._samples))

    def _sensitivities(self) -> dict[int, float]:
        """The outputs' error for each unit of one polynomial's."""
        few = [batch[:_SENSITIVITY_SAMPLES] for batch in self._samples]
        exact, found = self._graph.results(few), {}
        for number, fitter in self._fitters.items():
            outputs = self.substitute({number: _SENSITIVITY_LEVELS}).results(few)
            pairs = zip(outputs, exact, strict=True)
            error = max(np.linalg.norm(a - b) / (np.linalg.norm(b) or 1) for a, b in pairs)
            found[number] = float(error / (fitter.fit(_SENSITIVITY_LEVELS).typical or 1))
        return found

    def run(self) -> tuple[Levels, Accuracy]:
        sensitivities, levels = self._sensitivities(), dict.fromkeys(self._fitters, 2)

        def harm(number: int) -> float:
            return sensitivities[number] * self._fitters[number].fit(levels[number]).typical

        while (accuracy := self._accuracy(levels)).load > 1:
            goal, deepened = math.hypot(*map(harm, levels)) / min(accuracy.load, 3), False
            while not deepened or math.hypot(*map(harm, levels)) > goal:
                left = [number for number in levels if levels[number] < MAX_LEVELS]
                if not left:
                    if deepened:
                        break
                    raise _out_of_reach(accuracy)
                levels[max(left, key=harm)] += 1
                deepened = True
        refusals = max(_FEWEST_REFUSALS, _REFUSED_WORK / self._graph.work / len(self._samples[0]))
        for number in sorted(levels, key=harm):
            while levels[number] > 1 and refusals >= 1:
                shallower = {**levels, number: levels[number] - 1}
                if (tried := self._accuracy(shallower)).load > 1:
                    refusals -= 1
                    break
                levels, accuracy = shallower, tried
        return levels, accuracy


def _out_of_reach(accuracy: Accuracy) -> DepthError:
    classes = (
        "" if accuracy.agreement is None else f", and {accuracy.agreement:.1%} of classes agree"
    )
    return DepthError(
        "the deepest polynomials that fit fall short of the accuracy asked for: on the samples the "
        f"largest error is {accuracy.error:.2g}{classes}. Use a larger tolerance=, a lower "
        "agreement=, or a model with fewer or smoother activations."
    )
