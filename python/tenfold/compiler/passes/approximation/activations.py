"""Replaces activations with polynomials, at the least depth that keeps the model's answers."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tenfold.compiler.ir.graph import Activation, Affine, Graph
from tenfold.errors import DepthError

from ..schedule import guard_weight
from .accuracy import Accuracy, Goals, Judge, looks_memorised
from .error_bounds import prove_errors
from .fitting import MAX_LEVELS, Fitter
from .intervals import Span
from .survey import Survey
from .worst_case import search_errors

_SENSITIVITY_SAMPLES, _SENSITIVITY_LEVELS = 32, 4
# Trying a shallower polynomial stops after this many refusals, or more if the model is small.
_FEWEST_REFUSALS, _REFUSED_WORK = 2, 2e10

Levels = dict[int, int]


class OutOfReachError(DepthError):
    """Even the deepest polynomials miss a goal. `worst_errors` gives the errors that they have."""

    worst_errors: Callable[[], list[float]]


class Approximated(NamedTuple):
    graph: Graph
    levels: Levels
    # On all the samples, and on inputs between and around them.
    accuracy: Accuracy
    # How many of the held-out samples change their class.
    changed: int


class Search:
    """Deepens whichever polynomial harms the outputs most, until the goals are met."""

    def __init__(
        self, survey: Survey, spans: dict[int, Span], goals: Goals, group_size: int
    ) -> None:
        self._survey, self._goals, self._graph = survey, goals, survey.graph
        self._fitters, self._mapped = dict[int, Fitter](), dict[int, Affine]()
        self._worst: dict[tuple[int, ...], tuple[list[float], bool]] = {}
        sizes = [self._graph.nodes[number].size for number in spans]
        for number, span in spans.items():
            node = self._graph.nodes[number]
            assert isinstance(node, Activation)
            # A tolerance is for every input, which calls for a minimax fit. But where many elements
            # are summed, least squares does better, since it leaves most of them nearly exact.
            is_even = goals.tolerance is not None and _summed(self._graph, number) <= 2
            values = None if is_even else survey.operands[number]
            fitter = Fitter(node, span, values, guard_weight(node.size, sizes, group_size))
            self._fitters[number] = fitter
            self._mapped[number] = _mapped(self._graph.nodes[node.operand], fitter)
        self._sensitivities = self._measure_sensitivities()

    def run(self) -> Approximated:
        survey, goals = self._survey, self._goals
        memorised = looks_memorised(goals.task, survey.final.exact, survey.final.real)
        judge = Judge(goals, survey.trial.exact, survey.trial.real, memorised)
        final = Judge(goals, survey.final.exact, survey.final.real, memorised)
        outputs = survey.final.exact

        def on_trial(levels: Levels) -> Accuracy:
            return judge(self._substitute(levels).results(survey.trial.inputs))

        def on_all(levels: Levels) -> Accuracy:
            nonlocal outputs
            outputs = self._substitute(levels).results(survey.final.inputs)
            accuracy = final(outputs)
            if goals.tolerance is None or accuracy.load > 1:
                return accuracy
            pairs = zip(self.worst_errors(levels)[0], goals.worst_allowed(), strict=True)
            return replace(accuracy, load=max(error / allowed for error, allowed in pairs))

        levels, accuracy = Levels(), final(outputs)
        if self._fitters:
            least = {number: fitter.least_levels() for number, fitter in self._fitters.items()}
            levels = {number: max(depth, 2) for number, depth in least.items()}
            levels = self._trim(self._deepen(levels, on_trial)[0], least, on_trial)
            levels, accuracy = self._deepen(levels, on_all)
        changed = 0
        if goals.task.classify and len(held := survey.held_out):
            exact = [x[held] for x in survey.final.exact]
            errors = [x[held] - wanted for x, wanted in zip(outputs, exact, strict=True)]
            changed = round(final.changed(exact, errors, 1) * len(held))
        return Approximated(self._substitute(levels), levels, accuracy, changed)

    def worst_errors(self, levels: Levels) -> tuple[list[float], bool]:
        """Each output's largest error over all accepted inputs, and whether those are proved."""
        if (key := tuple(levels.values())) not in self._worst:
            survey, accepted = self._survey, self._survey.inputs.accepted
            fits = {number: self._fitters[number].fit(depth) for number, depth in levels.items()}
            errors = proved = prove_errors(self._graph, accepted, fits)
            if levels:
                guides = [
                    {i: max(n - less, min(n, 3)) for i, n in levels.items()} for less in (4, 2)
                ]
                fitted = [self._substitute(x) for x in guides if max(levels.values()) > 4]
                fitted.append(self._substitute(levels))
                found = search_errors(self._graph, fitted, accepted, survey.final.inputs)
                errors = list(map(min, proved, found))
            self._worst[key] = errors, errors == proved
        return self._worst[key]

    def _substitute(self, levels: Levels) -> Graph:
        nodes = list(self._graph.nodes)
        for number, depth in levels.items():
            nodes[nodes[number].operands[0]] = self._mapped[number]
            nodes[number] = self._fitters[number].fit(depth).polynomial
        return Graph(tuple(nodes), self._graph.outputs)

    def _measure_sensitivities(self) -> dict[int, float]:
        """The outputs' error for each unit of one polynomial's."""
        count = min(_SENSITIVITY_SAMPLES, self._survey.trial.real)
        few, found = [batch[:count] for batch in self._survey.trial.inputs], {}
        exact = [output[:count] for output in self._survey.trial.exact]
        for number, fitter in self._fitters.items():
            levels = max(_SENSITIVITY_LEVELS, fitter.least_levels())
            pairs = zip(self._substitute({number: levels}).results(few), exact, strict=True)
            error = max(np.linalg.norm(a - b) / (np.linalg.norm(b) or 1) for a, b in pairs)
            # NaN says that its error takes a later function out of its domain.
            found[number] = float(np.nan_to_num(error, nan=1) / (fitter.fit(levels).typical or 1))
        return found

    def _harm(self, number: int, levels: Levels) -> float:
        return self._sensitivities[number] * self._fitters[number].fit(levels[number]).typical

    def _deepen(
        self, levels: Levels, measure: Callable[[Levels], Accuracy]
    ) -> tuple[Levels, Accuracy]:
        levels = dict(levels)

        def harm() -> float:
            return math.hypot(*(self._harm(number, levels) for number in levels))

        while (accuracy := measure(levels)).load > 1:
            if min(levels.values()) == MAX_LEVELS:
                raise self._out_of_reach(levels, accuracy)
            goal, deepened = harm() / min(accuracy.load, 3), False
            while not deepened or harm() > goal:
                if not (left := [number for number in levels if levels[number] < MAX_LEVELS]):
                    break
                levels[max(left, key=lambda number: self._harm(number, levels))] += 1
                deepened = True
        return levels, accuracy

    def _trim(self, levels: Levels, least: Levels, measure: Callable[[Levels], Accuracy]) -> Levels:
        work = self._graph.work * len(self._survey.trial.inputs[0])
        refusals = max(_FEWEST_REFUSALS, _REFUSED_WORK / work)
        for number in sorted(levels, key=lambda number: self._harm(number, levels)):
            while levels[number] > least[number] and refusals >= 1:
                if measure(shallower := {**levels, number: levels[number] - 1}).load > 1:
                    refusals -= 1
                    break
                levels = shallower
        return levels

    def _out_of_reach(self, levels: Levels, accuracy: Accuracy) -> OutOfReachError:
        worst = max(levels, key=lambda number: self._harm(number, levels))
        error = OutOfReachError(
            f"polynomials of degree {2**MAX_LEVELS - 1}, the deepest, fall short of "
            f"{accuracy.goal}. Most of the error comes from layer "
            f"{self._graph.nodes[worst].label!r}, which is activation "
            f"{list(levels).index(worst) + 1} of {len(levels)}."
        )
        error.worst_errors = lambda: self.worst_errors(levels)[0]
        return error


def _summed(graph: Graph, number: int) -> int:
    """The most elements of this node that meet in one sum."""
    terms = (term for node in graph.nodes if isinstance(node, Affine) for term in node.terms)
    return max((int(m.row_counts().max()) for i, m in terms if i == number), default=1)


def _mapped(node: object, fitter: Fitter) -> Affine:
    """An activation's operand, mapped to [-1, 1]."""
    assert isinstance(node, Affine)
    terms = tuple((i, m.scaled(1 / fitter.radius)) for i, m in node.terms)
    return replace(node, terms=terms, bias=(node.bias - fitter.middle) / fitter.radius)
