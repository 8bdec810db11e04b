"""Replaces activations with polynomials, at the least depth that keeps the model's answers."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Graph
from tenfold.errors import DepthError

from .. import budget
from ..placement import choose_inside
from ..runs import Rows
from .accuracy import Accuracy, Goals, Judge, looks_memorised
from .candidates import Candidates, Levels
from .composites import expanded
from .fourier import FourierFitter
from .survey import Trial

# One step of deepening divides the expected error by the load, but by no more than this.
_LONGEST_STEP = 3.0
# The shares of a costly trial after which it is judged.
_SHARES = 1 / 16, 1 / 8, 1 / 4, 1 / 2
# A classifier's suspects are so many close calls for each input with a large error.
_CALLS_PER_ERROR = 3
# A search that settles for what it can get stops within this factor of the least expected error.
_NEARLY_LEAST = 1.25
# Composites take several times the bootstraps. A model of more work than this would run for hours
# with them, so its default goals are eased first.
_COMPOSITE_WORK = 1e8
# A Fourier series may replace a polynomial if it has at most these multiples of its typical and its
# worst error. It is tried from so many levels on.
_AS_TYPICAL, _AS_WORST, _FEWEST_FOURIER = 1.25, 4.0, 3


class OutOfReachError(DepthError):
    """Even the deepest polynomials miss a goal. `worst_errors` gives the errors that they have."""

    worst_errors: Callable[[], list[float]]


class Approximated(NamedTuple):
    # With each composite as its parts.
    graph: Graph
    levels: Levels
    # On all the samples, and on inputs between and around them.
    accuracy: Accuracy
    # How many of the held-out samples change their class.
    changed: int
    # The largest magnitude, by sample and node, unless there are composites.
    peaks: Floats | None
    candidates: Candidates
    # Whether the default agreement was given up.
    settled: bool = False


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


class Search:
    """Deepens whichever series harms the outputs most, until the goals are met."""

    def __init__(self, candidates: Candidates, goals: Goals) -> None:
        self._candidates, self._goals, self._harm = candidates, goals, candidates.harm
        self._deepest = {number: own.most_levels for number, own in candidates.fitters.items()}
        if goals.by_default and candidates.survey.graph.work > _COMPOSITE_WORK:
            for number, own in candidates.fitters.items():
                self._deepest[number] = max(own.SERIES_LEVELS, own.least_levels())
        self._settled = False

    def depth_bound(self) -> Graph:
        """The graph with polynomials that pass a first trial. The final ones are no shallower."""
        return expanded(self._candidates.graph(self._tried))[0]

    @cached_property
    def polynomials(self) -> Approximated:
        return self._checked(self._tried)

    def bootstrapped(self, group_size: int) -> Approximated:
        """The same, with a Fourier series for each activation that is best inside a bootstrap."""
        candidates, levels = self._candidates, self._tried
        fitters = {i: FourierFitter.like(own) for i, own in candidates.fitters.items()}
        matched = {i: depth for i in levels if (depth := self._matching(i, fitters[i]))}
        graph, moved = expanded(candidates.graph(levels))
        inside = choose_inside(graph, {moved[i]: own for i, own in matched.items()}, group_size)
        if not (chosen := {i: fitters[i] for i in matched if moved[i] in inside}):
            return self.polynomials
        search = Search(candidates.with_fitters(chosen), self._goals)
        search._settled = self._settled
        start = search._evened(levels | {i: matched[i] for i in chosen}, self._total_harm(levels))
        try:
            return search._checked(start)
        except OutOfReachError:
            return self.polynomials

    def _matching(self, number: int, fitter: FourierFitter) -> int | None:
        """The depth at which a Fourier series does as well as the polynomial, if no greater."""
        levels = self._tried[number]
        if levels > fitter.most_levels:
            return None
        own = self._candidates.fitters[number].fit(levels)
        worst = min(_AS_WORST * own.worst, fitter.node.error)
        for depth in range(max(levels - 2, _FEWEST_FOURIER), max(levels, _FEWEST_FOURIER) + 1):
            fit = fitter.fit(depth)
            if fit.typical <= _AS_TYPICAL * own.typical and fit.worst <= worst:
                return depth
        return None

    def _evened(self, levels: Levels, harm: float) -> Levels:
        """The deepest Fourier series sets the modulus of every bootstrap. So those are made
        shallower, and the others as deep as they, while the expected error stays within `harm`."""
        fitters = self._candidates.fitters
        inside = [i for i in levels if isinstance(fitters[i], FourierFitter)]
        while (cap := max(levels[i] for i in inside) - 1) >= _FEWEST_FOURIER:
            even = levels | {i: cap for i in inside if levels[i] >= cap - 1}
            if self._total_harm(even) > _AS_TYPICAL * harm or any(
                fitters[i].fit(even[i]).worst > fitters[i].node.error for i in inside
            ):
                break
            levels = even
        return levels

    @cached_property
    def _examiners(self) -> tuple[_Examiner, _Examiner]:
        """For the first trial, and for the last."""
        candidates, goals, survey = self._candidates, self._goals, self._candidates.survey
        memorised = looks_memorised(goals.task, survey.final.exact, survey.final.real)
        first, last = (
            _Examiner(candidates, goals, x, memorised) for x in (survey.trial, survey.final)
        )
        return first, last

    @cached_property
    def _tried(self) -> Levels:
        candidates = self._candidates
        if not candidates.fitters:
            return {}
        least = {number: fitter.least_levels() for number, fitter in candidates.fitters.items()}
        first, trial = (
            {number: max(depth, 2) for number, depth in least.items()},
            self._examiners[0],
        )
        try:
            # An earlier attempt may have shown that no depth will do.
            if trial.is_costly and candidates.was_run(self._deepest):
                self._deepen(self._deepest, trial)
            return self._trim(self._deepen(first, trial)[0], least)
        except OutOfReachError as error:
            return self._settle(first, error)

    def _settle(self, levels: Levels, error: OutOfReachError) -> Levels:
        if not self._goals.give_up_agreement():
            raise error
        self._settled = True
        # Composites are not worth their depth where they too fall short.
        single = {i: min(own, FourierFitter.SERIES_LEVELS) for i, own in self._deepest.items()}
        return self._deeper(levels, _NEARLY_LEAST * self._total_harm(single))

    def _checked(self, levels: Levels) -> Approximated:
        candidates, survey, task = self._candidates, self._candidates.survey, self._goals.task
        if not levels:
            accuracy = Accuracy(1.0 if task.classify else None, 0.0, 0.0, "")
            return Approximated(survey.graph, {}, accuracy, 0, survey.peaks, candidates)
        try:
            levels, accuracy = self._deepen(levels, self._check)
        except OutOfReachError as error:
            levels, accuracy = self._deepen(self._settle(levels, error), self._check)
        run, changed = candidates.run(levels), 0
        if task.classify and len(held := survey.held_out):
            exact = [x[held] for x in survey.outputs]
            errors = [x[held] - wanted for x, wanted in zip(run.outputs, exact, strict=True)]
            changed = round(self._examiners[1].judge.changed(exact, errors, 1) * len(held))
        graph = expanded(run.graph)[0]
        peaks = run.peaks[: len(survey.peaks)] if graph is run.graph else None
        return Approximated(graph, levels, accuracy, changed, peaks, candidates, self._settled)

    def _check(self, levels: Levels) -> Accuracy:
        accuracy, goals = self._examiners[1](levels), self._goals
        if goals.tolerance is None or accuracy.load > 1:
            return accuracy
        pairs = zip(self._candidates.worst_errors(levels)[0], goals.worst_allowed(), strict=True)
        return replace(accuracy, load=max(error / allowed for error, allowed in pairs))

    def _deepen(
        self, levels: Levels, measure: Callable[[Levels], Accuracy]
    ) -> tuple[Levels, Accuracy]:
        while (accuracy := measure(levels)).load > 1:
            if levels == self._deepest:
                raise self._out_of_reach(levels, accuracy)
            step = min(accuracy.load, _LONGEST_STEP)
            levels = self._deeper(levels, self._total_harm(levels) / step)
        return levels, accuracy

    def _deeper(self, levels: Levels, harm: float) -> Levels:
        """At least one level more, and as many as bring the expected error down to `harm`."""
        levels = dict(levels)
        while left := [number for number in levels if levels[number] < self._deepest[number]]:
            levels[max(left, key=lambda number: self._harm(number, levels))] += 1
            if not self._total_harm(levels) > harm:
                break
        return levels

    def _total_harm(self, levels: Levels) -> float:
        return math.hypot(*(self._harm(number, levels) for number in levels))

    def _trim(self, levels: Levels, least: Levels) -> Levels:
        trial = self._examiners[0]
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
            f"polynomials of degree {2 ** levels[worst] - 1}, the deepest, fall short of "
            f"{accuracy.goal}. Most of the error comes from layer "
            f"{candidates.survey.graph.nodes[worst].label!r}, which is activation "
            f"{list(levels).index(worst) + 1} of {len(levels)}."
        )
        error.worst_errors = lambda: candidates.worst_errors(levels)[0]
        return error
