"""What the original model does on the samples, and on inputs made up between and around them.

Half the samples are held out: they set ranges, but no polynomial is fitted to them, and no
candidate is tried on them.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Activation, Affine, Graph, MaskInput, Node
from tenfold.compiler.ir.matrices import Array
from tenfold.compiler.ir.traced import Traced
from tenfold.compiler.options import LARGEST
from tenfold.errors import RangeError

from .. import budget
from ..inputs import Inputs
from ..runs import Rows, Run
from .precision import fits_single

FITTED_VALUES = 1 << 18


class Trial(NamedTuple):
    """Rows of the pool, and their outputs. The first `real` are samples, and the rest made up."""

    rows: Rows
    exact: list[Floats]
    real: int


class Survey:
    """The *pool* is the samples, then blends for trying candidates, then blends for the last check.
    It has the type in which the passes compute: float32 if `single`, and the values fit that."""

    def __init__(self, traced: Traced, inputs: Inputs, single: bool) -> None:
        self.graph, self.inputs = traced.graph, inputs
        self._evaluate(traced.samples, np.float32 if single else np.float64)
        if single and not fits_single(self.peaks):
            self._evaluate(traced.samples, np.float64)
        for number, ends in self.extremes.items():
            _check_size(f"the input of {self.graph.nodes[number].label!r}", np.array(ends))
        for output in self.graph.outputs:
            _check_size(f"output {output.name!r}", self.peaks[:, output.node])

    def _evaluate(self, samples: list[Floats], dtype: type[np.floating]) -> None:
        graph, count = self.graph, len(samples[0])
        numbers = [i for i, node in enumerate(graph.nodes) if isinstance(node, Activation)]
        # The samples may be sorted by class. The seed is fixed so that compiling repeats.
        self._random = np.random.default_rng(0)
        shuffled = self._random.permutation(count)
        self.held_out, seen = shuffled[: count // 2], shuffled[count // 2 :]
        judged = budget.judged(graph) if numbers else 0
        tried = np.r_[seen[:judged], count : count + judged]
        blends = self._blends(samples, seen, judged)
        operands = {i: _Operand(graph, i, len(tried), count, self._random) for i in numbers}
        fresh = self._blends(samples, self.held_out if count > 3 else seen, judged)
        kept = count + 2 * judged
        if not numbers and count > budget.kept_outputs(graph):
            samples, kept = [batch[shuffled] for batch in samples], budget.kept_outputs(graph)
        parts = zip(samples, blends, fresh, strict=True)
        self.pool = [np.concatenate(part, dtype=dtype) for part in parts]
        self.samples = [batch[:count] for batch in self.pool]

        self.outputs = [np.empty((kept, graph.nodes[x.node].size)) for x in graph.outputs]
        run, watched = Run(graph, self.pool, self.outputs), {x.node: x for x in operands.values()}

        def observe(rows: Rows, part: slice, number: int, value: Array) -> None:
            if number in watched:
                watched[number].note_ends(rows[part], value)
                if rows is tried:
                    watched[number].gather(part, value)

        for rows in (tried, np.setdiff1d(np.arange(len(run.done)), tried)):
            run.fill(rows, functools.partial(observe, rows))
        # By activation: each sample's least and greatest operand, and values to fit it to.
        self.extremes = {number: (x.lows, x.highs) for number, x in operands.items()}
        self.operands = {number: x.values for number, x in operands.items()}
        self.peaks, self.exact = run.peaks[:count], [x[:count] for x in self.outputs]
        self._tried, self._judged = tried, judged

    @functools.cached_property
    def trial(self) -> Trial:
        """What candidates are tried on."""
        return self._trial(self._tried)

    @functools.cached_property
    def final(self) -> Trial:
        """What the chosen one is checked on: all the samples, and blends of those held out."""
        count, judged = len(self.peaks), self._judged
        return self._trial(np.r_[:count, count + judged : count + 2 * judged])

    def _trial(self, rows: Rows) -> Trial:
        return Trial(rows, [x[rows] for x in self.outputs], len(rows) - self._judged)

    def _blends(self, samples: list[Floats], rows: Rows, count: int) -> list[Floats]:
        """Points on the lines through pairs of samples: most between them, and some beyond. A mask
        cannot be blended, so it is that of the nearer sample."""
        first, second = self._random.choice(rows, (2, count))
        ways = self._random.uniform(-0.25, 0.5, (count, 1))
        inputs = zip(self.graph.inputs, samples, self.inputs.accepted, strict=True)
        return [
            x[first]
            if isinstance(node, MaskInput)
            else (x[first] + ways * (x[second] - x[first])).clip(low, high)
            for node, x, (low, high) in inputs
        ]


class _Operand:
    """What is noted of an activation's operand, on so many tried inputs and so many samples."""

    def __init__(
        self, graph: Graph, number: int, tried: int, samples: int, random: np.random.Generator
    ) -> None:
        self.node = graph.nodes[number].operands[0]
        self.lows, self.highs = np.empty((2, samples))
        live = _live(graph.nodes[self.node])
        places = np.arange(min(total := tried * len(live), FITTED_VALUES + 1))
        if total > len(places):
            places = np.sort(random.integers(total, size=len(places)))
        self._rows, self._columns = places // len(live), live[places % len(live)]
        self.values = np.empty(len(places))

    def note_ends(self, rows: Rows, value: Array) -> None:
        if (real := rows < len(self.lows)).any():
            self.lows[rows[real]] = value.min(axis=1)[real]
            self.highs[rows[real]] = value.max(axis=1)[real]

    def gather(self, part: slice, value: Array) -> None:
        own = slice(*np.searchsorted(self._rows, [part.start, part.stop]))
        self.values[own] = value[self._rows[own] - part.start, self._columns[own]]


def _check_size(what: str, values: Floats) -> None:
    if not np.abs(values).max() <= LARGEST:
        raise RangeError(
            f"{what} is NaN or reaches magnitudes beyond {LARGEST:.0e}. Check that the samples "
            "are scaled as the model expects."
        )


def _live(node: Node) -> Rows:
    """The elements that depend on an input, or all of them if none does."""
    assert isinstance(node, Affine)
    live = np.any([matrix.row_counts() for _, matrix in node.terms], axis=0)
    return np.flatnonzero(live | ~live.any())
