"""The memory that compiling will take, judged from sizes before the work is done."""

from __future__ import annotations

from tenfold._util import memory
from tenfold.errors import OutOfMemoryError

from .graph import Affine, Graph

# The least bytes that the later passes hold. Ranges are found on some 640 made-up inputs at once;
# noise is then followed through every value of 48 of them, beside each matrix and its plan.
_PER_INPUT, _PER_VALUE, _PER_ENTRY = 640 * 8, 48 * 8, 32
# Trees are alike enough for their whole peak to be known: so much for each flag of the input, and
# so much for the interpreter and the samples.
_PER_FLAG, _BESIDE_TREES = 10_000, 400 << 20
# Below this, `memory=` is left to the server's exact figure.
_SMALL = 1 << 30


def check_graph(graph: Graph) -> None:
    matrices = (m for node in graph.nodes if isinstance(node, Affine) for _, m in node.terms)
    inputs, values = (sum(node.size for node in nodes) for nodes in (graph.inputs, graph.nodes))
    entries = sum(matrix.uses for matrix in matrices)
    count = max(_PER_INPUT * inputs, _PER_VALUE * values + _PER_ENTRY * entries)
    memory.require(count, "compiling this model", "Use a smaller input or model, or more memory.")


def check_trees(flags: int, splits: int, allowed: float | None) -> None:
    """`allowed` is `memory=`. A large ensemble takes about as much to compile as to serve."""
    count, what = _PER_FLAG * flags, f"compiling trees of {splits:,} splits"
    fix = "Fit fewer or smaller trees, with n_estimators=, max_depth= or max_leaf_nodes=."
    if allowed is not None and count > max(allowed - _BESIDE_TREES, _SMALL):
        raise OutOfMemoryError(
            f"{what} needs at least {memory.readable(count + _BESIDE_TREES)} of memory, and "
            f"memory= allows {memory.readable(allowed)}. {fix}"
        )
    memory.require(count, what, fix)
