"""The memory that compiling will take, judged from sizes before the work is done."""

from __future__ import annotations

from .. import memory
from ..errors import OutOfMemoryError
from .graph import Affine, Graph

# What the later passes hold at least, in bytes. Ranges are found on some 640 made-up inputs at
# once; noise is then followed through every value of 48 of them, beside each matrix and its plan.
_PER_INPUT, _PER_VALUE, _PER_ENTRY = 640 * 8, 48 * 8, 32
# Below this, `memory=` is left to the server's exact figure. Compiling anything takes a good part.
_SMALL = 1 << 30
# A graph of trees has about this many values and matrix entries for each flag of its input.
_TREE_VALUES, _TREE_ENTRIES = 8, 50


def _bytes(inputs: int, values: int, entries: int) -> int:
    return max(_PER_INPUT * inputs, _PER_VALUE * values + _PER_ENTRY * entries)


def check_graph(graph: Graph) -> None:
    matrices = (m for node in graph.nodes if isinstance(node, Affine) for _, m in node.terms)
    inputs, values = (sum(node.size for node in nodes) for nodes in (graph.inputs, graph.nodes))
    count = _bytes(inputs, values, sum(matrix.nnz for matrix in matrices))
    memory.require(count, "compiling this model", "Use a smaller input or model, or more memory.")


def check_trees(flags: int, splits: int, allowed: float | None) -> None:
    """`allowed` is `memory=`. A large ensemble takes about as much to compile as to serve."""
    entries = _TREE_ENTRIES * flags
    # The graph itself is not made yet.
    count = _bytes(flags, _TREE_VALUES * flags, entries) + 12 * entries
    what = f"compiling trees of {splits:,} splits"
    fix = "Fit fewer or smaller trees, with n_estimators=, max_depth= or max_leaf_nodes=."
    if allowed is not None and count > max(allowed, _SMALL):
        raise OutOfMemoryError(
            f"{what} needs at least {memory.readable(count)} of memory, and memory= allows "
            f"{memory.readable(allowed)}. {fix}"
        )
    memory.require(count, what, fix)
