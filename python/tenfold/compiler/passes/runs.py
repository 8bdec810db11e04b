"""What a graph gives on a fixed list of inputs, of which none is evaluated twice."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from tenfold._util.conversion import Floats

from ..ir.graph import Graph
from ..ir.matrices import Array

Rows = NDArray[np.int64]
# Is shown each value: the part of the rows that it is for, its node's number, and the value.
Observer = Callable[[slice, int, Array], None]


class Run:
    """Evaluates rows of `inputs` as they are asked for, in the type of the inputs.

    Results are written into `outputs`, which may have only the first rows, or be left out.
    """

    def __init__(
        self, graph: Graph, inputs: Sequence[Array], outputs: Sequence[Floats] = ()
    ) -> None:
        self.graph, self.outputs, self._inputs = graph, list(outputs), inputs
        # The largest magnitude, by row and node.
        self.peaks = np.zeros((len(inputs[0]), len(graph.nodes)))
        self.done = np.zeros(len(inputs[0]), bool)

    def fill(self, rows: Rows, observe: Observer | None = None) -> int:
        """Evaluates the rows that are not yet done, and returns how many those were."""
        graph, rows = self.graph, rows[~self.done[rows]]
        ends = dict[int, list[Floats]]()
        for output, results in zip(graph.outputs, self.outputs, strict=False):
            ends.setdefault(output.node, []).append(results)
        for part in graph.parts(len(rows)):
            own = rows[part]
            for number, value in graph.walk([batch[own] for batch in self._inputs]):
                self.peaks[own, number] = np.maximum(value.max(axis=1), -value.min(axis=1))
                for results in ends.get(number, ()):
                    kept = own < len(results)
                    results[own[kept]] = value[kept]
                if observe:
                    observe(part, number, value)
        self.done[rows] = True
        return len(rows)


def find_peaks(graph: Graph, inputs: Sequence[Array]) -> Floats:
    """The largest magnitude, by input and node."""
    run = Run(graph, inputs)
    run.fill(np.arange(len(inputs[0])))
    return run.peaks
