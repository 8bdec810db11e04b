"""An ensemble of decision trees as a graph of affine maps and products, with no approximation.

Every split is decided; a matrix counts, for each leaf, the wrong turns on the way to it; a
polynomial that is 1 at zero and 0 at every other count picks the leaves; a matrix sums them. The
counts are the path costs of Tai, Ma, Zhao and Chow (ESORICS 2017).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array

from tenfold._util.conversion import Floats
from tenfold.compiler.ir import contractions
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.footprint import check_trees
from tenfold.compiler.ir.graph import Graph, Input
from tenfold.compiler.ir.linear import Sparse
from tenfold.compiler.ir.matrices import check_entries
from tenfold.compiler.ir.tensor import Value
from tenfold.errors import UnsupportedError
from tenfold.model.steps.before import BASE

from .affine import INPUT, product
from .comparisons import block_order, compare
from .features import ClientPlan, Feature
from .splits import Indices, Tree, read_splits
from .tree_layout import TreeLayout, choose_layout

MAX_FLAGS = 1 << 20
MAX_DEPTH = 64
# The error of a share of votes, and the gap below which two shares tie.
VOTE_TOLERANCE = 2.0**-14
# No ciphertext has fewer slots.
_STRETCH = 1024


def trace_trees(
    plan: ClientPlan,
    features: Sequence[Feature],
    trees: Sequence[Tree],
    bias: Floats,
    *,
    bits: int,
    missing: bool,
) -> tuple[Graph, list[int]]:
    """The graph for `bias` plus the trees' values, and the client's columns that are its input.

    The trees compare floats of `bits` bits, and take NaN if `missing`. The input's range is 0 to 1.
    A plain table's features are `Number(0)`, `Number(1)` and so on.
    """
    split_tree = np.repeat(np.arange(len(trees)), [(tree.left >= 0).sum() for tree in trees])
    _check_size(len(split_tree) * bits // 4, len(split_tree))
    check_trees(len(split_tree) * bits // 4, len(split_tree), plan.options.memory)
    leaf_tree, values, turns = _paths(trees)
    splits = read_splits(plan, features, trees, bits, missing)
    digits, blocks = splits.digits, splits.flags.shape[1]
    layout = choose_layout(splits.source, split_tree, leaf_tree, blocks)
    _check_size(layout.size * digits, len(split_tree))
    check_trees(layout.size * blocks, len(split_tree), plan.options.memory)
    columns = splits.flags[layout.sources].transpose(1, 0, 2)[block_order(digits, blocks)].ravel()
    plan.disclose(
        "The spec shows which columns the trees test and roughly how often, which are scaled "
        "together, and the ensemble's size and depth. It holds no threshold, leaf value or path."
    )

    greater, equal = np.zeros((2, blocks, layout.size, BASE + 1))
    greater[:, layout.splits] = splits.greater.transpose(1, 0, 2)
    equal[:, layout.splits] = splits.equal.transpose(1, 0, 2)
    # Two spare positions always take the largest values that any can, so that the ranges found from
    # the samples hold for every row.
    greater[:digits, -1, BASE] = equal[:digits, -2, BASE] = 1
    builder = Builder()
    flags = builder.input(Input(INPUT, columns.shape), columns.shape, None)
    reached = _reach(builder, compare(builder, flags, greater, equal, digits), layout, turns)

    builder.operator = "Leaves"
    check_entries(len(bias) * reached.size)
    weights = np.zeros((len(bias), reached.size))
    weights[:, layout.leaves] = values.T
    matrix = contractions.dense(weights)
    total = builder.add(builder.linear(matrix, reached, bias.shape, None), bias)
    return builder.finish([builder.output("y", total, bias.shape)]), columns.tolist()


def _check_size(flags: int, splits: int) -> None:
    if flags > MAX_FLAGS:
        raise UnsupportedError(
            f"the trees' {splits:,} splits need {flags:,} or more encrypted values a row, and the "
            "limit is 2**20. Fit fewer or smaller trees, with max_depth= or max_leaf_nodes=."
        )


def _paths(trees: Sequence[Tree]) -> tuple[Indices, Floats, Indices]:
    """Each leaf's tree and values, and a row (leaf, split, 1 if right) for each turn to a leaf."""
    owners: list[int] = []
    values, turns, first = [], [], 0
    for number, tree in enumerate(trees):
        inner = tree.left >= 0
        split = (first + inner.cumsum() - 1).tolist()
        first += int(inner.sum())
        pending: list[tuple[int, tuple[tuple[int, int], ...]]] = [(0, ())]
        while pending:
            node, path = pending.pop()
            if len(path) > MAX_DEPTH:
                raise UnsupportedError(
                    f"a tree is deeper than the limit of {MAX_DEPTH}. Fit it with max_depth=."
                )
            if inner[node]:
                children = enumerate((tree.left[node], tree.right[node]))
                pending += [(child, (*path, (split[node], side))) for side, child in children]
            else:
                turns += [(len(owners), *turn) for turn in path]
                owners.append(number)
                values.append(tree.values[node])
    return np.array(owners), np.array(values), np.array(turns, np.int64).reshape(-1, 3)


def _reach(builder: Builder, right: Value, layout: TreeLayout, turns: Indices) -> Value:
    """By leaf position, 1 if the row ends there, else 0."""
    builder.operator = "Paths"
    leaf, split, side = layout.leaves[turns[:, 0]], layout.splits[turns[:, 1]], turns[:, 2]
    depth = int(np.bincount(leaf, minlength=1).max())
    # Spare leaves take every possible count, so that the ranges found from samples cover them all.
    bias = np.append(np.bincount(leaf, side, layout.leaf_size), np.arange(depth + 1.0))
    zero_rows, zero_columns = _every_diagonal(layout)
    where = np.append(leaf, zero_rows), np.append(split, zero_columns)
    entries = np.append(1.0 - 2 * side, np.zeros(len(zero_rows)))
    matrix = coo_array((entries, where), shape=(len(bias), layout.size)).tocsr()
    # The roots 1, 2, ... pair off about their middle, so one square serves them all.
    pairs = (depth + 1) // 2
    middle = pairs + 0.5 if depth > 1 else 1.0
    matrix.data /= -middle
    centred = builder.add(
        builder.linear(Sparse(matrix), right, bias.shape, None), 1 - bias / middle
    )
    if depth <= 1:
        return centred
    builder.operator = "Select"
    square = builder.multiply(centred, centred)
    roots = ((np.arange(pairs) + 0.5) / middle) ** 2
    factors = [
        builder.multiply(builder.add(square, np.array(-root)), np.array(1 / (1 - root)))
        for root in roots
    ]
    return product(builder, factors)


def _every_diagonal(layout: TreeLayout) -> tuple[Indices, Indices]:
    """Entries on each diagonal that any trees could use, so that the keys show nothing of paths."""
    rows, columns = (np.arange(0, size, layout.groups) for size in (layout.leaf_size, layout.size))
    across = np.meshgrid(rows[rows % _STRETCH == 0], columns)
    down = np.meshgrid(rows, columns[columns % _STRETCH == 0])
    return np.append(across[0], down[0]), np.append(across[1], down[1])
