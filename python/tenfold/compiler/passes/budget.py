"""How many inputs each pass evaluates. A larger model gets fewer, down to a floor.

The samples themselves are never cut: all of them set the ranges, and all judge the final choice.
Budgets are in the operations of `Graph.work`.
"""

from __future__ import annotations

from ..ir.graph import Graph

# From this much work a sample, float32 is worth checking for.
SINGLE_WORK = 2e6
# A candidate that takes more than this to judge is judged in steps, and dropped once it fails.
STEPWISE_WORK = 2e9
# For all the tries of shallower polynomials together.
TRIMMING_WORK = 4e10
# Beyond this, the sensitivities of all nodes are estimated together.
SENSITIVITY_WORK = 5e10


def _count(budget: float, graph: Graph, least: int, most: int) -> int:
    return max(least, int(min(budget / graph.work, most)))


def judged(graph: Graph) -> int:
    """The samples that judge each candidate, and the blends beside them."""
    return _count(2.5e8, graph, _count(6.4e10, graph, 32, 128), 1024)


def compared(graph: Graph) -> int:
    """The samples on which the activations are ranked by the harm of their errors."""
    return _count(8e8, graph, 4, 32)


def made_up(graph: Graph) -> int:
    """The points of each kind that look for large values between the samples and the corners."""
    return _count(6.4e9, graph, 16, 128)


def probes(graph: Graph) -> int:
    """The most inputs on which noise is followed."""
    return _count(1.6e9, graph, 8, 1 << 20)


def kept_outputs(graph: Graph) -> int:
    """With no polynomial to judge, outputs only show their spread, and this many samples' do."""
    return max(64, (1 << 23) // sum(graph.nodes[output.node].size for output in graph.outputs))
