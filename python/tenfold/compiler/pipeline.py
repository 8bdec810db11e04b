"""The compiler's passes, in order."""

from __future__ import annotations

import contextlib
import json
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .. import _native
from .._util.progress import stages
from ..errors import DepthError, OutOfMemoryError, RangeError, UnsupportedError
from .ir.classes import find_task
from .ir.graph import Graph
from .ir.traced import Traced
from .options import Options
from .passes.approximation import advice
from .passes.approximation.accuracy import Goals
from .passes.approximation.activations import Approximated, Search
from .passes.approximation.candidates import Candidates
from .passes.approximation.efforts import Effort, efforts
from .passes.approximation.intervals import Span, choose_spans
from .passes.approximation.precision import rounding_errors, single_may_suffice, single_suffices
from .passes.approximation.survey import Survey
from .passes.emit import Public
from .passes.estimate import LONG_SECONDS, Estimate, check_cost
from .passes.inputs import input_ranges
from .passes.noise import PrecisionError
from .passes.planning import (
    Candidate,
    Planner,
    cheapest,
    must_bootstrap,
    should_bootstrap,
)
from .passes.proofs import prove_ranges
from .passes.quantisation import Gap
from .passes.ranges import beside_error, calibrate
from .passes.tails import Tails

# An attempt that asks for less may succeed after any of these.
_FAILURES = (DepthError, RangeError, UnsupportedError)
_MUCH_WORK = 1e7

# With its cautions.
Compiled = tuple[_native.Program, list[str]]


def build(traced: Traced, options: Options) -> _native.Model:
    try:
        with np.errstate(all="ignore"):
            single, cost = foresee(traced, options)
            if cost.seconds >= LONG_SECONDS:
                warnings.warn(cost.notice(), stacklevel=3)
            with stages(cost.title(), 4) as begin:
                begin("finding ranges")
                program, cautions = _Compilation(traced, options, single, begin).run()
                begin("storing weights")
                model = _native.Model(program)
    except PrecisionError as error:
        raise RangeError(f"{error} {traced.on_precision}".strip()) from None
    except OutOfMemoryError:
        raise
    except MemoryError:
        raise OutOfMemoryError(
            "this process ran out of memory while it compiled the model. Use a smaller model, "
            "fewer samples, or more memory."
        ) from None
    for caution in cautions:
        warnings.warn(caution, stacklevel=3)
    return model


def foresee(traced: Traced, options: Options) -> tuple[bool, Estimate]:
    """Whether the passes may use float32, and what they will take. Refuses what is too much."""
    graph, count = traced.graph, len(traced.samples[0])
    # Finding out about float32 takes work, so the best case is checked before that.
    check_cost(graph, count, options, single_may_suffice(graph, count))
    single = single_suffices(graph, traced.samples, options.tolerance or traced.tolerance)
    return single, check_cost(graph, count, options, single)


class _Compilation:
    def __init__(
        self, traced: Traced, options: Options, single: bool, begin: Callable[[str], None]
    ) -> None:
        self._gap, self._asked = Gap(traced) if traced.original else None, options
        options = self._gap.remaining(options) if self._gap else options
        self._traced, self._options, self._begin = traced, options, begin
        graph = traced.graph
        self._inputs = input_ranges(
            graph,
            traced.samples,
            options.input_range,
            traced.input_range,
            options.group_size > 1,
            traced.known_ranges,
        )
        self._survey = Survey(traced, self._inputs, single)
        self._task = find_task(traced, options, self._survey.exact)
        proved = prove_ranges(graph, self._inputs.accepted) if self._survey.extremes else []
        self._proved = [(low.min(), high.max()) for low, high in proved]
        self._latest: tuple[object, Candidates] | None = None

    def run(self) -> Compiled:
        *first, last = efforts(self._options, self._inputs, self._spans)
        fallback: Compiled | None = None
        for effort in first:
            try:
                return self._attempt(effort)
            except _FAILURES as error:
                is_too_large = isinstance(error, UnsupportedError) and effort.cover == 1
            # Asking for less seldom makes a large program fit. If the least fails too, the attempts
            # in between are saved.
            if is_too_large and not fallback and self._traced.graph.work > _MUCH_WORK:
                fallback = self._last_attempt(last)
        return fallback or self._last_attempt(last)

    def _last_attempt(self, effort: Effort) -> Compiled:
        try:
            return self._attempt(effort)
        except DepthError as error:
            raise advice.explained(error, self._options, self._survey, self._passes) from None

    def _passes(self, options: Options) -> bool:
        with contextlib.suppress(*_FAILURES):
            self._attempt(efforts(options, self._inputs, self._spans)[-1])
            return True
        return False

    def _spans(self, effort: Effort) -> dict[int, Span]:
        graph, extremes = self._traced.graph, self._survey.extremes
        return choose_spans(graph, extremes, self._proved, effort.tails, effort.cover)

    def _candidates(self, spans: dict[int, Span], options: Options) -> Candidates:
        key = spans, options.tolerance is not None, options.group_size
        if self._latest is None or self._latest[0] != key:
            self._latest = None
            self._latest = key, Candidates(self._survey, *key)
        return self._latest[1]

    def _attempt(self, effort: Effort) -> Compiled:
        traced, options = self._traced, effort.options
        self._begin("fitting activations")
        spans = self._spans(effort)
        goals = Goals(traced, options, self._task, self._survey.exact, effort.ease)
        search = Search(self._candidates(spans, options), goals)
        graph, found = search.depth_bound(), dict[Candidate, list[str]]()
        planners = dict[Graph, tuple[Planner, list[str]]]()

        def plan(approximated: Approximated, how: Callable[[Planner], list[Candidate]]) -> None:
            if approximated.graph not in planners:
                planners.clear()
                planners[approximated.graph] = self._planner(approximated, effort, spans, goals)
            planner, cautions = planners[approximated.graph]
            found.update(dict.fromkeys(how(planner), cautions))

        too_large = None
        try:
            if not must_bootstrap(graph, options):
                plan(search.polynomials, Planner.levelled)
        except UnsupportedError as error:
            # Many rotations in the largest ring may be beyond the limit on keys.
            too_large = error
        if should_bootstrap(graph, list(found), options):
            plan(search.bootstrapped(options.group_size), Planner.bootstrapped)
        if too_large and not found:
            raise too_large
        best = cheapest(list(found), graph, options)
        return best.program, found[best]

    def _planner(
        self, approximated: Approximated, effort: Effort, spans: dict[int, Span], goals: Goals
    ) -> tuple[Planner, list[str]]:
        """With the cautions that hold for its programs."""
        traced, survey, task, options = self._traced, self._survey, self._task, effort.options
        graph, levels, accuracy, changed, peaks, candidates, settled = approximated
        inputs, cover = self._inputs, self._inputs.stated and effort.cover > 1
        if effort.tails is None:
            inputs = replace(inputs, accepted=inputs.usual, tails=Tails.NONE)
        ranges = calibrate(graph, survey.samples, inputs, *goals.noise(), cover, peaks)
        if graph.normalises and options.tolerance is None and must_bootstrap(graph, options):
            ranges = beside_error(ranges, accuracy.error)
        cautions = list(advice.on_stated_range(graph, spans, ranges)) if inputs.stated else []
        if cautions and cover and not inputs.roomy:
            # The samples fill the range, so wider bounds are worth nothing short of a proof.
            raise RangeError(cautions[0])

        worst, proved = candidates.worst_errors(levels)
        rounding = [0.0] * len(worst)
        # A stated tolerance may be finer than float32, and is then from the exact value.
        if traced.single_precision and options.tolerance is None:
            rounding = rounding_errors(traced.graph, ranges.probes)
        errors = [
            goals.stated_error(
                i, worst[i], rounding[i], ranges.tolerances[i], ranges.bounds[output.node]
            )
            for i, output in enumerate(graph.outputs)
        ]
        cautions += advice.on_effort(effort, errors)
        if settled:
            cautions.append(advice.on_agreement(accuracy.agreement or 0.0))
        # Only a bare vector can be either task, and only polynomials depend much on which it is.
        if task.guessed and traced.classify and levels and not options.has_goal:
            cautions.append(advice.on_guess(task))
        notes = {
            "samples": len(traced.samples[0]),
            "agreement": accuracy.agreement,
            "error": accuracy.error,
            "disclosures": traced.disclosures,
            "task": task.name,
            "guessed": task.guessed,
            "cautions": cautions,
        }
        if levels:
            held_out = len(survey.held_out)
            least = accuracy.least_agreement(changed, held_out)
            notes |= {"held_out": held_out, "least_agreement": least, "proved": proved}
        if self._gap:
            errors = self._gap.added_to(errors, ranges.probes, self._asked)
            notes = self._gap.amended(notes, self._asked)

        self._begin("choosing parameters")
        encrypted = bool(options.encrypted_weights)
        public = Public(traced.interface, json.dumps(notes), encrypted, errors)
        return Planner(graph, ranges, options, public), cautions
