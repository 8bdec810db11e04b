"""The time and memory that compiling will take, judged from sizes before the work is done.

The counts follow the passes and their budgets. The rates are those of one core of a server, and
`benchmarks/compiling.py` prints the estimates beside what is measured.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from tenfold._util import memory
from tenfold.errors import UnsupportedError

from ..ir.graph import Activation, Graph, MatMul
from ..ir.linear import Sparse
from ..options import Options
from . import budget
from .approximation.candidates import REMEMBERED
from .approximation.survey import FITTED_VALUES
from .approximation.worst_case import DRAWN_AT_ONCE, search_size
from .sensitivity import passes_per_probe

# From here on, a warning says how long compiling will take.
LONG_SECONDS = 120.0
# Seconds in float32: for a multiplication in a contraction, for one in a sparse matrix, and for an
# element of a value. Float64 takes so many times as long.
_PER_USE, _PER_ENTRY, _PER_VALUE, _DOUBLE = 4e-11, 6e-10, 5e-9, 1.8
# Seconds to fit an activation, and to plan a node, an element of a value, and a sparse entry.
_FITTING, _PLANNING_NODE, _PLANNING_VALUE, _PLANNING_ENTRY = 0.1, 0.1, 5e-6, 1e-6
# A backward pass takes as long as so many forward ones.
_BACKWARD = 1.5
# The whole trials that a search for depths comes to, and its searches for the worst input if a
# tolerance is stated.
_TRIALS, _SEARCHES = 5, 3
# The terms of a typical polynomial.
_TERMS = 128
# For tables, fits, and what the allocator keeps.
_SLACK = 48 << 20


class Estimate(NamedTuple):
    seconds: float
    # In bytes, beyond the model and the samples, which are held already.
    memory: float

    def title(self) -> str:
        return f"Compiling (about {duration(self.seconds)})" if self.seconds >= 10 else "Compiling"

    def notice(self) -> str:
        return (
            f"Compiling this model will take about {duration(self.seconds)}, and "
            f"{memory.readable(self.memory)} of memory."
        )


def duration(seconds: float) -> str:
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    name, unit = next((pair for pair in units if seconds >= 2 * pair[1]), ("seconds", 1))
    return f"{float(f'{seconds / unit:.2g}'):,g} {name}"


def check_cost(graph: Graph, samples: int, options: Options, single: bool) -> Estimate:
    """The estimate, unless it is beyond this process's memory or the user's patience."""
    cost, least = (estimate(graph, n, options, single) for n in (samples, min(samples, 100)))
    if memory.worth_asking(cost.memory - _SLACK):
        fix = "Use a smaller input or model, or more memory."
        if least.memory < cost.memory / 1.5:
            fix = f"Give fewer samples: 100 of them need {memory.readable(least.memory)}."
        memory.require(cost.memory, "compiling this model", fix)
    if cost.seconds > options.patience:
        fix = "Use a smaller input or model"
        if least.seconds < cost.seconds / 1.5:
            fix = f"Give fewer samples, as 100 of them take about {duration(least.seconds)}"
        raise UnsupportedError(
            f"compiling this model from {samples:,} samples would take about "
            f"{duration(cost.seconds)}, and the limit is {duration(options.patience)}. {fix}; or "
            f"insist with patience={2 ** math.ceil(math.log2(cost.seconds))}."
        )
    return cost


def estimate(graph: Graph, samples: int, options: Options, single: bool) -> Estimate:
    """`single` says that the passes compute in float32."""
    sizes = _Sizes(graph, samples, 4 if single else 8)
    return Estimate(sizes.seconds(options), sizes.memory())


class _Sizes:
    def __init__(self, graph: Graph, samples: int, width: int) -> None:
        self._graph, self._samples, self._width = graph, samples, width
        self._fitted = [node.size for node in graph.nodes if isinstance(node, Activation)]
        self._judged = budget.judged(graph) if self._fitted else 0
        self._tried = self._judged + min(self._judged, samples - samples // 2)
        self._probes = min(budget.probes(graph), 48 + len(graph.nodes) // 2)
        self._entries = sum(matrix.uses for matrix in graph.matrices if isinstance(matrix, Sparse))
        self._search = search_size(graph, _TERMS * sum(self._fitted))

    def seconds(self, options: Options) -> float:
        graph, count = self._graph, len(self._fitted)
        each = _PER_USE * sum(matrix.uses for matrix in graph.matrices)
        each += _PER_USE * sum(x.bilinear.uses for x in graph.nodes if isinstance(x, MatMul))
        each += _PER_ENTRY * self._entries + _PER_VALUE * graph.size
        passes: float = self._samples + 2 * budget.made_up(graph)
        passes += self._probes * (6 + _BACKWARD * passes_per_probe(graph, self._probes))
        if count:
            draws, climbers, steps = self._search
            worst = 2 * draws + (2 + _BACKWARD) * climbers * (steps + 1)
            passes += worst * (1 if options.tolerance is None else _SEARCHES)
            passes += min(budget.compared(graph), self._samples) * (1 + count / 2)
            passes += 3 * self._judged + 1.25 * self._samples + _TRIALS * self._tried
        planning = _PLANNING_NODE * len(graph.nodes) * bool(count) + _PLANNING_VALUE * graph.size
        planning += _PLANNING_ENTRY * self._entries
        return passes * each * (_DOUBLE if self._width == 8 else 1) + _FITTING * count + planning

    def memory(self) -> float:
        """What is held throughout, plus the most that one pass takes for a while."""
        graph, samples, width, judged = self._graph, self._samples, self._width, self._judged
        inputs, values = sum(node.size for node in graph.inputs), graph.size
        outputs = sum(graph.nodes[output.node].size for output in graph.outputs)
        largest = max(node.size for node in graph.nodes)
        weights = sum(matrix.weights.size for matrix in graph.matrices)
        rows = samples + 2 * judged
        kept = rows if self._fitted else min(samples, budget.kept_outputs(graph))
        run = 8 * (kept * outputs + rows * len(graph.nodes))
        held = width * rows * inputs + run + width * self._probes * inputs

        def evaluating(count: int) -> int:
            return 6 * width * min(graph.part_size, count) * largest

        made = budget.made_up(graph)
        passes = [
            # The ranges of the inputs, the survey, the goals and the proofs.
            24 * samples * inputs - held,
            32 * judged * inputs + evaluating(rows),
            24 * (kept * outputs + rows * len(graph.nodes)),
            16 * values + 64 * largest,
            # The probes, and the plans beside their values and slopes.
            (17 + 3 * width) * made * inputs + evaluating(2 * made),
            width * self._probes * (values + sum(self._fitted))
            + evaluating(self._probes)
            + 24 * self._probes * largest
            + 32 * values
            + 4 * weights
            + 64 * self._entries,
        ]
        if self._fitted:
            held += 2 * run + min(REMEMBERED, 16 * run) + 16 * weights + 8 * values
            held += 16 * sum(min(FITTED_VALUES, self._tried * size) for size in self._fitted)
            draws, climbers, _ = self._search
            drawing = 8 * draws * inputs + 64 * min(DRAWN_AT_ONCE, draws * inputs)
            climbing = 4 * width * min(graph.part_size, climbers) * values + evaluating(draws)
            passes.append(inputs * (3 * width * rows + 8 * draws) + max(drawing, climbing))
            passes.append(64 * rows * outputs)
        return _SLACK + held + max(passes)
