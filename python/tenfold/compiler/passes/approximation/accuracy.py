"""The goals that an approximated model must meet, and how far it is from them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.classes import Task
from tenfold.compiler.ir.graph import Activation
from tenfold.compiler.ir.shown import shown_error
from tenfold.compiler.ir.traced import Traced
from tenfold.compiler.options import SMALLEST, Options
from tenfold.model.steps import Interface, after

from ..tails import FEWEST, typical_spread
from .precision import MANY_ELEMENTS

DEFAULT_AGREEMENT = 0.99
# Fresh inputs go further than any that are judged, so this is below the 0.03 that is promised.
_PROBABILITY_ERROR = 0.02
# The largest error, as a share of the width of an output's values: for a regression, for scores
# that may be a regression's, and for a classifier's.
_VALUE_SHARE, _DOUBTFUL_SHARE, _SCORE_SHARE = 2.0**-7, 2.0**-5, 2.0**-4
# The median error is held to twice the same share of the typical spread, but to no less than this
# part of the largest error.
_FINEST_MEDIAN = 2.0**-5
# The noise of encryption, as a share of the typical spread.
_VALUE_NOISE, _SCORE_NOISE = 2.0**-9, 2.0**-7
# It need not be finer than this share of a typical value, which is how a float32 model rounds.
_SINGLE_PRECISION = 2.0**-18
# The part of a stated tolerance that is for noise, in a model with polynomials.
_NOISE_SHARE = 0.25
# An exponential is held to a tolerance up to this many times the largest value on the samples.
_EXP_REACH = 2.0**10
# A class is rare if it has less than this part of an even share of the probability.
_RARE = 0.2
# Changes of class are counted where they are at least this common, and this many.
_COUNTABLE_RATE, _COUNTABLE = 0.08, 8
# The count is itself an estimate, so it aims this far below the rate allowed.
_CAUTION = 0.8
# Samples are often the training set, which a model keeps far from its boundaries. So this share of
# fresh inputs is taken to be as close to them as blends of two samples are.
_BLEND_SHARE = 0.5
# A model that has learnt its samples by heart changes its class on fresh inputs up to this many
# times as often as on blends. The sign of it is that no sample is as close a call as this share of
# the blends are.
_MEMORISED, _CLOSE_CALLS = 3.0, 0.1

View = Callable[[list[Floats]], Floats]


class Limit(NamedTuple):
    """The largest and the median error allowed in each column of a `view` of the outputs."""

    goal: str
    view: View
    largest: Floats | float
    median: Floats | float = math.inf
    # Whether it also holds on made-up inputs.
    everywhere: bool = True


@dataclass(frozen=True)
class Accuracy:
    """`load` is the worst ratio of an error to its limit, and `goal` names that limit."""

    agreement: float | None
    error: float
    load: float
    goal: str
    # The share of made-up inputs, which are blends of two samples, whose class changes.
    blends: float = 0.0

    def least_agreement(self, changed: int, count: int) -> float | None:
        """Clopper and Pearson's 95% bound, from so many changes of class in held-out samples."""
        if self.agreement is None:
            return None
        bound = special.betaincinv(count - changed, changed + 1, 0.05) if changed < count else 0.0
        return max(min(self.agreement, float(bound), 1 - _MEMORISED * self.blends), 0.0)


class Goals:
    """The goals for accuracy that were asked for, or the defaults.

    The defaults allow `ease` times their usual errors. If that is infinite, errors are only held to
    the size of the outputs, and only on the samples themselves.
    """

    def __init__(
        self, traced: Traced, options: Options, task: Task, exact: list[Floats], ease: float
    ) -> None:
        self._traced, self._exact, self._ease = traced, exact, ease
        self._interface, self.task = Interface.loads(traced.interface), task
        self.agreement, self.tolerance = options.agreement, options.tolerance
        self.on_samples_only = ease == math.inf and options.tolerance is None
        self.by_default = not options.has_goal
        if self.by_default and task.classify:
            self.agreement = DEFAULT_AGREEMENT

    @functools.cached_property
    def limits(self) -> list[Limit]:
        if self.by_default:
            return [limit for i in range(len(self._exact)) for limit in self._defaults(i)]
        return [
            Limit(f"tolerance={self.tolerance:g}", _output(i), limit)
            for i, limit in enumerate(self.worst_allowed() if self.tolerance else ())
        ]

    def give_up_agreement(self) -> bool:
        """Drops the goal for agreement, if nobody asked for it and the others can ease no more."""
        if not (self.by_default and self.on_samples_only and self.agreement):
            return False
        self.agreement = None
        return True

    def worst_allowed(self) -> list[float]:
        """By output: the error that the polynomials may make on any input, for `tolerance=`."""
        assert self.tolerance is not None
        magnifications = map(self.magnification, range(len(self._exact)))
        return [
            self.tolerance * (1 / magnification - _NOISE_SHARE / max(magnification, 1))
            for magnification in magnifications
        ]

    def magnification(self, output: int) -> float:
        """By how much the client's steps multiply a small error of this output."""
        bound, small = float(self._exact[output].max()) + math.log(_EXP_REACH), 2.0**-40
        once, twice = (self._shown_error(output, k * small, bound) for k in (1, 2))
        # Where the steps jump, and so have no slope, the tolerance is for the scores.
        return once / small if twice > 1.5 * once else 1.0

    def stated_error(
        self, output: int, worst: float, rounding: float, noise: float, bound: float
    ) -> float:
        """The error for the spec. That is public, so it is a power of two or the tolerance."""
        # The tolerance of the noise is 12 deviations, of which a little rounding may take 3.
        total = worst + max(noise, 0.75 * noise + rounding)
        error = max(self._shown_error(output, total, bound), noise)
        rounded = 2.0 ** math.ceil(math.log2(error))
        # The shares of a tolerance may add up to a last bit more.
        if self.tolerance is not None and error <= self.tolerance * (1 + 1e-9):
            return min(rounded, float(self.tolerance))
        return rounded

    def _shown_error(self, output: int, error: float, bound: float) -> float:
        return shown_error(self._interface, output, error, bound, self._shaped(self._exact)[output])

    def noise(self) -> tuple[list[float | None], list[float]]:
        """By output: the tolerance of encryption, or None for the default; and a smaller one, if
        typical values need that."""
        outputs = range(len(self._exact))
        if self.tolerance is None:
            return [self._traced.tolerance for _ in outputs], list(map(self._finest, outputs))
        fitted = any(isinstance(node, Activation) for node in self._traced.graph.nodes)
        share = self.tolerance * (_NOISE_SHARE if fitted else 1)
        return [share / max(self.magnification(i), 1) for i in outputs], [math.inf for _ in outputs]

    def _finest(self, output: int) -> float:
        values, is_score = self._exact[output], output in self.task.scores
        if len(values) < FEWEST or self._ease == math.inf or (is_score and not self.task.doubtful):
            return math.inf
        spread = float(self._spreads(output, values)[1].min())
        finest = spread * (_SCORE_NOISE if is_score else _VALUE_NOISE)
        least = _SINGLE_PRECISION * float(np.median(np.abs(values), axis=0).min())
        return 2.0 ** math.floor(math.log2(max(finest, least)))

    def _defaults(self, output: int) -> Iterator[Limit]:
        values, name = self._exact[output], self._traced.graph.outputs[output].name
        results = [x for x in self._interface.results if x.output == output]
        is_score = output in self.task.scores
        # Whether the scores themselves never reach the user.
        unseen = is_score and bool(results)
        for result in results if is_score else ():
            view = functools.partial(self._shown, output, result.steps)
            numbers = view(self._exact)
            if numbers.dtype.kind != "f":
                continue
            if not (result.steps and 0 <= numbers.min() <= numbers.max() <= 1):
                unseen = False
            else:
                limit = _PROBABILITY_ERROR * min(self._ease, 1.5)
                yield Limit(f"the default for the probabilities of {name!r}", view, limit)
        share = _VALUE_SHARE
        if is_score and self.task.doubtful:
            share = _DOUBTFUL_SHARE
        elif is_score and not self.task.probabilities:
            share = _SCORE_SHARE
            yield from () if self.task.guessed else self._rankings(output, name)
        goal = f"the default for the values of {name!r}"
        size = max(float(np.abs(values).max()), SMALLEST)
        if self._ease == math.inf:
            if not (self._traced.classify and self._interface.results):
                share = _SCORE_SHARE if self._traced.classify else _VALUE_SHARE
                yield Limit(goal, _output(output), share * size)
        elif self.task.guessed or not unseen:
            width, typical = self._spreads(output, values)
            largest = share * np.minimum(self._ease * width, size)
            median = np.maximum(2 * share * typical, _FINEST_MEDIAN * share * width) * self._ease
            if share == _SCORE_SHARE:
                # Scores cluster by class, so their typical spread says nothing. They are also far
                # steeper between two classes, where the agreement is what matters.
                yield Limit(goal, _output(output), largest, everywhere=False)
            else:
                yield Limit(goal, _output(output), largest, median)

    def _rankings(self, output: int, name: str) -> Iterator[Limit]:
        """A rare class is never the likeliest, and its probabilities are all near zero. What
        matters is their order and their ratios, so its log-odds are judged like a regression."""
        steps = [step for x in self._interface.results if x.output == output for step in x.steps]
        apart = any(isinstance(step, after.Sigmoid | after.OneVersusRest) for step in steps)
        odds = _log_odds(self._exact[output], apart)
        shares = special.expit(odds).mean(axis=0)
        rare = np.minimum(shares, 1 - shares) < _RARE / (2 if apart else max(len(shares), 2))
        rare &= np.ptp(odds, axis=0) > 0
        if rare.any() and self._ease < math.inf:
            yield Limit(
                f"the default for the ranking by the rare classes of {name!r}",
                lambda outputs: _log_odds(outputs[output], apart)[:, rare],
                self._ease * _VALUE_SHARE * np.ptp(odds[:, rare], axis=0).clip(min=1),
            )

    def _spreads(self, output: int, values: Floats) -> tuple[Floats, Floats]:
        """By column: the width of all the values, and that of typical ones."""
        graph, size = self._traced.graph, max(float(np.abs(values).max()), SMALLEST)
        width = np.ptp(values, axis=0)
        if not (varies := width > 2.0**-24 * size).any():
            return np.full_like(width, size), np.full_like(width, size)
        # One polynomial serves all the elements of an activation, and is as far off for each.
        pooled = isinstance(graph.nodes[graph.outputs[output].node], Activation)
        spreads = []
        for own in (width, typical_spread(values)):
            floor = np.median(own[varies]) if len(own) > MANY_ELEMENTS else 0.0
            floor = np.where(varies & (not pooled), floor, own[varies].max())
            spreads.append(np.maximum(own, floor).clip(min=SMALLEST))
        return spreads[0], spreads[1]

    def _shaped(self, outputs: list[Floats]) -> list[Floats]:
        pairs = zip(outputs, self._traced.graph.outputs, strict=True)
        return [flat.reshape(len(flat), *output.shape) for flat, output in pairs]

    def _shown(self, output: int, steps: tuple[after.Step, ...], outputs: list[Floats]) -> Floats:
        shown = after.run(steps, self._shaped(outputs)[output])
        return shown.reshape(len(shown), -1)


def _output(index: int) -> View:
    return lambda outputs: outputs[index]


def _log_odds(scores: Floats, apart: bool) -> Floats:
    """The log-odds of each class: by its own sigmoid if they are `apart`, else by the softmax."""
    if apart or scores.shape[1] == 1:
        return scores
    logs = special.log_softmax(scores, axis=1)
    # The likeliest class may round to 1, so its rest is summed from the others.
    best = logs.argmax(axis=1, keepdims=True) == np.arange(scores.shape[1])
    rest = special.logsumexp(np.where(best, -np.inf, logs), axis=1, keepdims=True)
    return np.asarray(logs - np.where(best, rest, np.log1p(-np.exp(logs) * ~best)))


def looks_memorised(task: Task, exact: list[Floats], real: int) -> bool:
    """Whether the first `real` inputs, which are the samples, include no close call."""
    if not task.classify or len(exact[0]) == real:
        return False
    margins = task.margins(exact)
    return bool(margins[:real].min() > np.nanquantile(margins[real:], _CLOSE_CALLS))


class Judge:
    """Measures outputs against the goals. The first `real` inputs are samples, the rest made up."""

    def __init__(self, goals: Goals, exact: list[Floats], real: int, memorised: bool) -> None:
        self._goals, self._exact, self._real, self._memorised = goals, exact, real, memorised

    def __call__(self, outputs: list[Floats]) -> Accuracy:
        goals, real = self._goals, self._real
        # A made-up input may be refused, or outside a function's domain.
        kept = np.all([np.isfinite(x).all(axis=1) for x in (*outputs, *self._exact)], axis=0)
        if not kept[:real].all():
            return Accuracy(None, math.inf, math.inf, "accepting the samples")
        exact, outputs = [x[kept] for x in self._exact], [x[kept] for x in outputs]
        errors = [got - wanted for got, wanted in zip(outputs, exact, strict=True)]
        loads = [(0.0, "")]
        for limit in goals.limits:
            judged = None if limit.everywhere and not goals.on_samples_only else real
            gaps = np.abs(limit.view(outputs) - limit.view(exact))[:judged]
            largest, median = gaps.max(axis=0), np.median(gaps[:real], axis=0)
            load = np.maximum(largest / limit.largest, median / limit.median).max()
            loads.append((float(load), limit.goal))
        agreement, blends = None, 0.0
        if goals.task.classify:
            allowed = max(_CAUTION * (1 - (goals.agreement or DEFAULT_AGREEMENT)), 0.001)
            samples, blends = (
                self._rate([x[rows] for x in exact], [x[rows] for x in errors], allowed)
                for rows in (slice(real), slice(real, None))
            )
            mixed = max(samples, (1 - _BLEND_SHARE) * samples + _BLEND_SHARE * blends)
            mixed = max(mixed, min(_MEMORISED * blends, 1.0) * self._memorised)
            counted = self.changed([x[:real] for x in exact], [x[:real] for x in errors], 1)
            agreement = 1 - max(mixed, counted)
            if goals.agreement is not None:
                load = (samples if goals.on_samples_only else mixed) / allowed
                load = max(load, 2.0 if 1 - counted < goals.agreement else 0.0)
                loads.append((load, f"agreement={goals.agreement:g}"))
        worst = max(float(np.abs(error).max()) for error in errors)
        return Accuracy(agreement, worst, *max(loads), blends)

    def changed(self, exact: list[Floats], errors: list[Floats], factor: float) -> float:
        """The share of inputs whose class changes under this multiple of their errors."""
        classify = self._goals.task.classify
        assert classify
        moved = [wanted + factor * error for wanted, error in zip(exact, errors, strict=True)]
        changed = classify(moved) != classify(exact)
        return float(changed.reshape(len(changed), -1).any(axis=1).mean())

    def _rate(self, exact: list[Floats], errors: list[Floats], allowed: float) -> float:
        """A few samples cannot show a rate of 1%. But near a boundary the rate grows in proportion
        to the error, so it is counted under magnified errors, and scaled back."""
        if not (count := len(errors[0])):
            return 0.0
        factor = max(1.0, min(max(_COUNTABLE_RATE, _COUNTABLE / count), 0.3) / allowed)
        both = self.changed(exact, errors, factor) + self.changed(exact, errors, -factor)
        rate = (both + 1 / count) / 2 / factor * min(1.0, allowed * count * factor)
        # Magnified errors understate a rate that is high already, so that is counted directly.
        counted = self.changed(exact, errors, 1)
        return max(rate, counted) if counted * count >= _COUNTABLE else rate
