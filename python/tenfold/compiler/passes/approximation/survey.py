"""What the original model does on the samples, and on inputs made up between and around them.

Half the samples are held out: they set ranges, but no polynomial is fitted to them, and no
candidate is tried on them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Activation, Affine, Node
from tenfold.compiler.ir.traced import Traced
from tenfold.compiler.options import LARGEST
from tenfold.errors import RangeError

from ..inputs import Inputs

# At most this many samples, and as many made-up inputs, judge each candidate; or fewer if the model
# is large.
_JUDGED, _FEWEST_JUDGED, _JUDGING_WORK = 1024, 128, 2.5e8
_FITTED_VALUES = 1 << 18


class Trial(NamedTuple):
    """Inputs and their outputs. The first `real` are samples, and the rest are made up."""

    inputs: list[Floats]
    exact: list[Floats]
    real: int


class Survey:
    def __init__(self, traced: Traced, inputs: Inputs) -> None:
        self.graph, self.inputs = traced.graph, inputs
        graph, samples, count = traced.graph, traced.samples, len(traced.samples[0])
        numbers = [i for i, node in enumerate(graph.nodes) if isinstance(node, Activation)]
        # The samples may be sorted by class. The seed is fixed so that compiling repeats.
        self._random = np.random.default_rng(0)
        shuffled = self._random.permutation(count)
        self.held_out, seen = shuffled[: count // 2], shuffled[count // 2 :]
        # By activation: each sample's least and greatest operand, and values to fit it to.
        self.extremes, self.exact = self._evaluate(samples, numbers)
        self.operands: dict[int, Floats] = {}
        self.trial = self.final = Trial(samples, self.exact, count)
        if not numbers:
            return
        judged = int(np.clip(_JUDGING_WORK / graph.work, _FEWEST_JUDGED, _JUDGED))
        chosen = seen[:judged]
        tried = _joined([x[chosen] for x in samples], self._made_up(samples, seen, judged))
        self.trial = Trial(tried, self._gather(tried, numbers), len(chosen))
        fresh = self._made_up(samples, self.held_out if count > 3 else seen, judged)
        self.final = Trial(
            _joined(samples, fresh), _joined(self.exact, graph.results(fresh)), count
        )

    def _evaluate(
        self, samples: list[Floats], numbers: list[int]
    ) -> tuple[dict[int, tuple[Floats, Floats]], list[Floats]]:
        graph, ends, outputs = self.graph, [], []
        for values in graph.evaluate_in_parts(samples):
            operands = [values[graph.nodes[number].operands[0]] for number in numbers]
            ends.append([(x.min(axis=1), x.max(axis=1)) for x in operands])
            outputs.append([values[output.node] for output in graph.outputs])
        extremes = {}
        for number, *parts in zip(numbers, *ends, strict=True):
            lows, highs = np.concatenate(parts, axis=1)
            extremes[number] = lows, highs
            _check_size(f"the input of {graph.nodes[number].label!r}", np.array([lows, highs]))
        exact = [np.concatenate(parts) for parts in zip(*outputs, strict=True)]
        for output, result in zip(graph.outputs, exact, strict=True):
            _check_size(f"output {output.name!r}", result)
        return extremes, exact

    def _made_up(self, samples: list[Floats], rows: NDArray[np.int64], count: int) -> list[Floats]:
        """Points on the lines through pairs of samples: most between them, and some beyond."""
        first, second = self._random.choice(rows, (2, count))
        ways = self._random.uniform(-0.25, 0.5, (count, 1))
        return [
            (x[first] + ways * (x[second] - x[first])).clip(low, high)
            for x, (low, high) in zip(samples, self.inputs.accepted, strict=True)
        ]

    def _gather(self, inputs: list[Floats], numbers: list[int]) -> list[Floats]:
        """The outputs, noting the activations' operands on the way."""
        graph, outputs = self.graph, []
        operands = [graph.nodes[number].operands[0] for number in numbers]
        # Pooling leaves gaps, which nothing reads.
        live, seen = [_live(graph.nodes[i]) for i in operands], [list[Floats]() for _ in numbers]
        for values in graph.evaluate_in_parts(inputs):
            share = _FITTED_VALUES * len(values[0]) // len(inputs[0]) + 1
            for found, operand, rows in zip(seen, operands, live, strict=True):
                flat = values[operand][:, rows].ravel()
                found.append(flat if flat.size <= share else self._random.choice(flat, share))
            outputs.append([values[output.node] for output in graph.outputs])
        self.operands = dict(zip(numbers, map(np.concatenate, seen), strict=True))
        return [np.concatenate(parts) for parts in zip(*outputs, strict=True)]


def _check_size(what: str, values: Floats) -> None:
    if not np.abs(values).max() <= LARGEST:
        raise RangeError(
            f"{what} is NaN or reaches magnitudes beyond {LARGEST:.0e}. Check that the samples "
            "are scaled as the model expects."
        )


def _joined(first: list[Floats], second: list[Floats]) -> list[Floats]:
    return [np.concatenate(pair) for pair in zip(first, second, strict=True)]


def _live(node: Node) -> NDArray[np.bool_]:
    """The elements that depend on an input, or all of them if none does."""
    assert isinstance(node, Affine)
    live: NDArray[np.bool_] = np.any([matrix.row_counts() for _, matrix in node.terms], axis=0)
    return live | ~live.any()
