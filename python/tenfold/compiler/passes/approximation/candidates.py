"""The graph with polynomials of any depths on given intervals, and all that is learnt of each.

None of it depends on the goals, so attempts that only ease the goals share it.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tenfold.compiler.ir.graph import Activation, Affine, Graph

from .. import budget
from ..runs import Run
from ..schedule import guard_weight
from .error_bounds import prove_errors
from .fitting import Fitter
from .intervals import Span
from .survey import Survey
from .worst_case import search_errors

_SENSITIVITY_LEVELS = 4
# The bytes of outputs that are kept of earlier candidates.
REMEMBERED = 1 << 27

# By activation.
Levels = dict[int, int]


class Candidates:
    """With `everywhere`, errors count on every accepted input, and not only on likely ones."""

    def __init__(
        self, survey: Survey, spans: dict[int, Span], everywhere: bool, group_size: int
    ) -> None:
        self.survey, self._graph = survey, survey.graph
        self.fitters, self._mapped = dict[int, Fitter](), dict[int, Affine]()
        self._runs: dict[tuple[int, ...], Run] = {}
        self._worst: dict[tuple[int, ...], tuple[list[float], bool]] = {}
        sizes = [self._graph.nodes[number].size for number in spans]
        for number, span in spans.items():
            node = self._graph.nodes[number]
            assert isinstance(node, Activation)
            node = replace(node, error=min(node.error, span.error))
            # An error on every input calls for a minimax fit. But where many elements are summed,
            # least squares does better, since it leaves most of them nearly exact.
            is_even = everywhere and _summed(self._graph, number) <= 2
            values = None if is_even else survey.operands[number]
            fitter = Fitter(node, span, values, guard_weight(node.size, sizes, group_size))
            self.fitters[number] = fitter
            self._mapped[number] = _mapped(self._graph.nodes[node.operand], fitter)
        self._sensitivities = self._measure_sensitivities() if spans else {}

    def with_fitters(self, fitters: Mapping[int, Fitter]) -> Candidates:
        """The same with other kinds of series for some activations, on the same intervals."""
        other = copy.copy(self)
        other.fitters, other._runs, other._worst = {**self.fitters, **fitters}, {}, {}
        return other

    def graph(self, levels: Levels) -> Graph:
        nodes = list(self._graph.nodes)
        for number, depth in levels.items():
            nodes[nodes[number].operands[0]] = self._mapped[number]
            fitter = self.fitters[number]
            nodes[number] = replace(fitter.fit(depth).polynomial, normalises=fitter.span.normalises)
        return Graph(tuple(nodes), self._graph.outputs)

    def run(self, levels: Levels) -> Run:
        """On the survey's pool. A row that is not done has the original's outputs."""
        survey, key = self.survey, tuple(levels.values())
        if key not in self._runs:
            each = survey.peaks.nbytes + sum(x.nbytes for x in survey.outputs)
            while self._runs and len(self._runs) * each > REMEMBERED:
                del self._runs[next(iter(self._runs))]
            outputs = [x.copy() for x in survey.outputs]
            self._runs[key] = Run(self.graph(levels), survey.pool, outputs)
        return self._runs[key]

    def was_run(self, levels: Levels) -> bool:
        return tuple(levels.values()) in self._runs

    def harm(self, number: int, levels: Levels) -> float:
        """The outputs' relative error that is expected from one polynomial."""
        return self._sensitivities[number] * self.fitters[number].fit(levels[number]).typical

    def worst_errors(self, levels: Levels) -> tuple[list[float], bool]:
        """Each output's largest error over all accepted inputs, and whether those are proved."""
        if not levels:
            return [0.0] * len(self._graph.outputs), True
        if (key := tuple(levels.values())) not in self._worst:
            survey, accepted = self.survey, self.survey.inputs.accepted
            fits = {number: self.fitters[number].fit(depth) for number, depth in levels.items()}
            proved = prove_errors(self._graph, accepted, fits)
            guides = [{i: max(n - less, min(n, 3)) for i, n in levels.items()} for less in (4, 2)]
            fitted = [self.graph(x) for x in guides if max(levels.values()) > 4]
            starts = [batch[survey.final.rows] for batch in survey.pool]
            found = search_errors(self._graph, [*fitted, self.graph(levels)], accepted, starts)
            errors = list(map(min, proved, found))
            self._worst[key] = errors, errors == proved
        return self._worst[key]

    def _measure_sensitivities(self) -> dict[int, float]:
        """The outputs' error for each unit of one polynomial's. Each try starts at that polynomial,
        from the original's values before it."""
        graph, survey = self._graph, self.survey
        rows = survey.trial.rows[: min(budget.compared(graph), survey.trial.real)]
        fits = {
            number: fitter.fit(max(_SENSITIVITY_LEVELS, fitter.least_levels()))
            for number, fitter in self.fitters.items()
        }
        squares = {number: np.zeros(len(graph.outputs)) for number in fits}
        for part in graph.parts(len(rows)):
            values = [x for _, x in graph.walk([batch[rows[part]] for batch in survey.pool])]
            for number, fit in fits.items():
                fitter, operand = self.fitters[number], values[fit.polynomial.operand]
                mapped = (operand - float(fitter.middle)) / float(fitter.radius)
                got = graph.outputs_from([*values[:number], fit.polynomial.function(mapped)])
                gaps = (x - values[end.node] for x, end in zip(got, graph.outputs, strict=True))
                squares[number] += [np.square(gap, dtype=np.float64).sum() for gap in gaps]
        sizes = np.array([np.linalg.norm(x[rows]) or 1 for x in survey.outputs])
        # NaN says that its error takes a later function out of its domain.
        errors = {i: np.nan_to_num(np.max(np.sqrt(x) / sizes), nan=1) for i, x in squares.items()}
        return {number: float(errors[number] / (fit.typical or 1)) for number, fit in fits.items()}


def _summed(graph: Graph, number: int) -> int:
    """The most elements of this node that meet in one sum."""
    terms = (term for node in graph.nodes if isinstance(node, Affine) for term in node.terms)
    return max((int(m.row_counts().max()) for i, m in terms if i == number), default=1)


def _mapped(node: object, fitter: Fitter) -> Affine:
    """An activation's operand, mapped to [-1, 1]."""
    assert isinstance(node, Affine)
    terms = tuple((i, m.scaled(1 / fitter.radius)) for i, m in node.terms)
    return replace(node, terms=terms, bias=(node.bias - fitter.middle) / fitter.radius)
