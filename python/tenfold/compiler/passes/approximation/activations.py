"""Replaces activations with polynomials, at the least depth that keeps the model's answers."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Graph
from tenfold.errors import DepthError

from .. import budget
from ..runs import Rows
from .accuracy import Accuracy, Goals, Judge, looks_memorised
from .candidates import Candidates, Levels
from .fitting import MAX_LEVELS
from .survey import Trial

# One step of deepening divides the expected error by the load, but by no more than this.
_LONGEST_STEP = 3.0
# The shares of a costly trial after which it is judged.
_SHARES = 1 / 16, 1 / 8, 1 / 4, 1 / 2
# A classifier's suspects are so many close calls for each input with a large error.
_CALLS_PER_ERROR = 3
# A search that settles for what it can get stops within this factor of the least expected error.
_NEARLY_LEAST = 1.25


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
    # The largest magnitude, by sample and node.
    peaks: Floats
    # Whether the default agreement was given up.
    settled: bool = False


def approximate(candidates: Candidates, goals: Goals) -> Approximated:
    if candidates.fitters:
        return _Search(candidates, goals).run()
    accuracy = Accuracy(1.0 if goals.task.classify else None, 0.0, 0.0, "")
    return Approximated(candidates.survey.graph, {}, accuracy, 0, candidates.survey.peaks)


class _Examiner:
    """Judges candidates on one trial.

    To pass, a candidate is run on every input. But an input that is not run yet counts as exact,
    which can only lower the load. So a costly trial takes the likeliest failures first, and ends
    once a failure is plain.
    """

    def __init__(self, candidates: Candidates, goals: Goals, trial: Trial, memorised: bool) -> None:
        self._candidates, self._trial = candidates, trial
        self.judge = Judge(goals, trial.exact, trial.real, memorised)
        self._each = candidates.survey.graph.work
        # The work of one whole trial, and that of all so far.
        self.work, self.spent = self._each * len(trial.rows), 0
        self.is_costly = self.work > budget.STEPWISE_WORK
        self._calls = _ranks(goals.task.margins(trial.exact)) if goals.task.classify else None
        self._suspects = trial.rows if self._calls is None else trial.rows[np.argsort(self._calls)]

    def __call__(self, levels: Levels, enough: float = _LONGEST_STEP) -> Accuracy:
        """A load above 1 may be understated. One above `enough` ends the trial at once."""
        last = 0.0
        for share in _SHARES if self.is_costly else ():
            suspects = self._suspects[: math.ceil(share * len(self._suspects))]
            accuracy = self.judge(self._outputs(levels, suspects))
            if accuracy.load > enough or 1 < accuracy.load <= last:
                return accuracy
            last = accuracy.load
        outputs = self._outputs(levels, self._trial.rows)
        if self.is_costly:
            self._rank(outputs)
        return self.judge(outputs)

    def _outputs(self, levels: Levels, rows: Rows) -> list[Floats]:
        run = self._candidates.run(levels)
        self.spent += self._each * run.fill(rows)
        return [x[self._trial.rows] for x in run.outputs]

    def _rank(self, outputs: list[Floats]) -> None:
        pairs = zip(outputs, self._trial.exact, strict=True)
        ranks = np.min([_ranks(-np.abs(got - wanted).max(axis=1)) for got, wanted in pairs], axis=0)
        if self._calls is not None:
            ranks = np.minimum(self._calls, _CALLS_PER_ERROR * ranks)
        self._suspects = self._trial.rows[np.argsort(ranks, kind="stable")]


def _ranks(values: Floats) -> Rows:
    return np.argsort(np.argsort(values, kind="stable"))


class _Search:
    """Deepens whichever polynomial harms the outputs most, until the goals are met."""

    def __init__(self, candidates: Candidates, goals: Goals) -> None:
        self._candidates, self._goals, self._harm = candidates, goals, candidates.harm
        survey = candidates.survey
        memorised = looks_memorised(goals.task, survey.final.exact, survey.final.real)
        self._on_trial = _Examiner(candidates, goals, survey.trial, memorised)
        self._on_all = _Examiner(candidates, goals, survey.final, memorised)

    def run(self) -> Approximated:
        candidates, survey = self._candidates, self._candidates.survey
        least = {number: fitter.least_levels() for number, fitter in candidates.fitters.items()}
        first = {number: max(depth, 2) for number, depth in least.items()}
        deepest, settled = dict.fromkeys(least, MAX_LEVELS), False
        try:
            # An earlier attempt may have shown that no depth will do.
            if self._on_trial.is_costly and candidates.was_run(deepest):
                self._deepen(deepest, self._on_trial)
            levels = self._trim(self._deepen(first, self._on_trial)[0], least)
            levels, accuracy = self._deepen(levels, self._check)
        except OutOfReachError:
            if not (settled := self._goals.give_up_agreement()):
                raise
            levels = self._deeper(first, _NEARLY_LEAST * self._total_harm(deepest))
            levels, accuracy = self._deepen(levels, self._check)
        run, changed = candidates.run(levels), 0
        if self._goals.task.classify and len(held := survey.held_out):
            exact = [x[held] for x in survey.outputs]
            errors = [x[held] - wanted for x, wanted in zip(run.outputs, exact, strict=True)]
            changed = round(self._on_all.judge.changed(exact, errors, 1) * len(held))
        peaks = run.peaks[: len(survey.peaks)]
        return Approximated(run.graph, levels, accuracy, changed, peaks, settled)

    def _check(self, levels: Levels) -> Accuracy:
        accuracy, goals = self._on_all(levels), self._goals
        if goals.tolerance is None or accuracy.load > 1:
            return accuracy
        pairs = zip(self._candidates.worst_errors(levels)[0], goals.worst_allowed(), strict=True)
        return replace(accuracy, load=max(error / allowed for error, allowed in pairs))

    def _deepen(
        self, levels: Levels, measure: Callable[[Levels], Accuracy]
    ) -> tuple[Levels, Accuracy]:
        while (accuracy := measure(levels)).load > 1:
            if min(levels.values()) == MAX_LEVELS:
                raise self._out_of_reach(levels, accuracy)
            step = min(accuracy.load, _LONGEST_STEP)
            levels = self._deeper(levels, self._total_harm(levels) / step)
        return levels, accuracy

    def _deeper(self, levels: Levels, harm: float) -> Levels:
        """At least one level more, and as many as bring the expected error down to `harm`."""
        levels = dict(levels)
        while left := [number for number in levels if levels[number] < MAX_LEVELS]:
            levels[max(left, key=lambda number: self._harm(number, levels))] += 1
            if not self._total_harm(levels) > harm:
                break
        return levels

    def _total_harm(self, levels: Levels) -> float:
        return math.hypot(*(self._harm(number, levels) for number in levels))

    def _trim(self, levels: Levels, least: Levels) -> Levels:
        trial = self._on_trial
        last = trial.spent + budget.TRIMMING_WORK - trial.work
        for number in sorted(levels, key=lambda number: self._harm(number, levels)):
            while levels[number] > least[number] and trial.spent <= last:
                if trial(shallower := {**levels, number: levels[number] - 1}, enough=1).load > 1:
                    break
                levels = shallower
        return levels

    def _out_of_reach(self, levels: Levels, accuracy: Accuracy) -> OutOfReachError:
        candidates = self._candidates
        worst = max(levels, key=lambda number: self._harm(number, levels))
        error = OutOfReachError(
            f"polynomials of degree {2**MAX_LEVELS - 1}, the deepest, fall short of "
            f"{accuracy.goal}. Most of the error comes from layer "
            f"{candidates.survey.graph.nodes[worst].label!r}, which is activation "
            f"{list(levels).index(worst) + 1} of {len(levels)}."
        )
        error.worst_errors = lambda: candidates.worst_errors(levels)[0]
        return error
