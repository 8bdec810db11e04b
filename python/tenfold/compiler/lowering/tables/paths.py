"""For each leaf, how many of the conditions on the way to it a row breaks.

The count is linear in the tests, as are the path costs of Tai, Ma, Zhao and Chow (ESORICS 2017).
All the turns on one feature make one condition, an interval, so the count stays low in a deep tree.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.matrices import check_entries
from tenfold.errors import UnsupportedError

from .blocks import Flags, Indices
from .splits import Splits, Tree

MAX_DEPTH = 1024
MAX_CONDITIONS = 64
# What a turn takes while the counts are made of them.
_TURN_BYTES = 160


@dataclass(frozen=True)
class Leaves:
    """Those that add anything, tree by tree and from left to right."""

    # The count is `matrix @ tests + bias`, from 0 to `conditions`.
    matrix: csr_array
    bias: Floats
    conditions: Indices
    # Of shape `(leaves, outputs)`, and what every row gets besides.
    values: Floats
    constant: Floats
    # By output, the least and the most that the values of one row's leaves can come to.
    ends: Floats


def read_leaves(trees: Sequence[Tree], splits: Splits) -> Leaves:
    # A forest's leaves are mostly pure, and so half of them have one value.
    usual = [_commonest(tree.values[tree.left < 0]) for tree in trees]
    values = [tree.values - own for tree, own in zip(trees, usual, strict=True)]
    held = [own[tree.left < 0] for tree, own in zip(trees, values, strict=True)]
    ends = np.sum([(own.min(axis=0), own.max(axis=0)) for own in held], axis=0)
    by_node = np.concatenate(values)
    nodes, turns = _turns(trees, np.asarray(by_node.any(axis=1)))
    matrix, conditions, possible = _counts(splits, turns, len(nodes))
    kept = np.flatnonzero(possible)
    if conditions[kept].max(initial=0) > MAX_CONDITIONS:
        raise UnsupportedError(
            f"a path through a tree tests more than the limit of {MAX_CONDITIONS} features. Fit "
            "it with max_depth=."
        )
    matrix = matrix[kept]
    bias = matrix[:, [-1]].toarray()[:, 0]
    constant = np.sum(usual, axis=0)
    return Leaves(matrix[:, :-1], bias, conditions[kept], by_node[nodes[kept]], constant, ends)


def _commonest(values: Floats) -> Floats:
    """The value of an eighth of the leaves or more, or else zero."""
    distinct, counts = np.unique(values, axis=0, return_counts=True)
    is_common = counts.max() >= max(len(values) / 8, min(len(values), 2))
    return np.asarray(distinct[counts.argmax()] * is_common)


def _turns(trees: Sequence[Tree], wanted: Flags) -> tuple[Indices, Indices]:
    """The leaves among the `wanted` nodes of all trees, and a column (leaf, split, 1 if right)
    for each turn on the way to one."""
    roots = np.cumsum([0, *(len(tree.left) for tree in trees)])[:-1]
    pairs = list(zip(trees, roots, strict=True))
    inner = np.concatenate([tree.left >= 0 for tree in trees])
    children = np.vstack([np.c_[tree.left, tree.right] + root for tree, root in pairs])
    split = inner.cumsum() - 1
    # By level: its nodes, which lie in pairs below the inner nodes of the level above.
    levels, places, count = [roots], [np.arange(len(trees), dtype=np.float64)], 0
    while (forks := inner[levels[-1]]).any():
        if len(levels) > MAX_DEPTH:
            raise UnsupportedError(
                f"a tree is deeper than the limit of {MAX_DEPTH}. Fit it with max_depth=."
            )
        count += len(levels) * int((2 * forks).sum() - inner[children[levels[-1][forks]]].sum())
        check_entries(count + 2 * int(forks.sum()), _TURN_BYTES)
        places.append(np.add.outer(places[-1][forks], [0, 0.5 ** len(levels)]).ravel())
        levels.append(children[levels[-1][forks]].ravel())
    nodes, order, turns = [], [], [np.zeros((3, 0), np.int64)]
    at = np.zeros(0, np.int64)
    for depth, level in reversed(list(enumerate(levels))):
        own = np.flatnonzero(~inner[level] & wanted[level])
        nodes.append(level[own])
        order.append(places[depth][own])
        at = np.append(at, own)
        if depth:
            above = np.flatnonzero(inner[levels[depth - 1]])[at // 2]
            turns.append(np.array([np.arange(len(at)), split[levels[depth - 1][above]], at % 2]))
            at = above
    ranked, listed = np.argsort(np.concatenate(order), kind="stable"), np.hstack(turns)
    listed[0] = np.argsort(ranked)[listed[0]]
    return np.concatenate(nodes)[ranked], listed


def _counts(splits: Splits, turns: Indices, leaves: int) -> tuple[csr_array, Indices, Flags]:
    """By leaf: its count, with a last column for the constant 1; its conditions; and whether a row
    can meet each of them."""
    order = np.lexsort((splits.threshold[turns[1]], splits.scale[turns[1]], turns[0]))
    leaf, split, side = turns[:, order]
    is_new = (np.diff(leaf, prepend=-1) != 0) | (np.diff(splits.scale[split], prepend=0) != 0)
    starts, rank = np.flatnonzero(is_new), np.arange(len(leaf))
    # By condition, the highest turn to the right and the lowest to the left.
    lower = np.maximum.reduceat(np.where(side == 1, rank, -1), starts)
    upper = np.minimum.reduceat(np.where(side == 0, rank, len(leaf)), starts)
    takes_gap = np.logical_and.reduceat(splits.gap_right[:, split] == side, starts, axis=1)
    owner, source, some = leaf[starts], splits.source[split[starts]], lower < upper

    def picked(chosen: Flags, index: Indices, matrix: csr_array) -> csr_array:
        where = owner[chosen], index
        picks = coo_array((np.ones(len(index)), where), shape=(leaves, matrix.shape[0]))
        return csr_array(picks.tocsr() @ matrix)

    right = splits.right
    floored, capped, bottomless = some & (lower >= 0), some & (upper < len(leaf)), lower < 0
    counts = picked(capped, split[upper[capped]], right) - picked(
        floored, split[lower[floored]], right
    )
    # An interval with no floor is met unless the cell is a gap, or is above its cap.
    possible = some.copy()
    for gaps, taken in zip(splits.gaps, takes_gap, strict=True):
        counts = (
            counts
            + picked(bottomless, source[bottomless], gaps)
            - picked(taken, source[taken], gaps)
        )
        possible |= taken & (np.diff(gaps.indptr) > 0)[source]
    one = csr_array(([1.0], ([0], [right.shape[1] - 1])), shape=(1, right.shape[1]))
    counts = counts + picked(~bottomless, 0 * source[~bottomless], one)
    counts.eliminate_zeros()
    broken = np.bincount(owner[~possible], minlength=leaves)
    return counts, np.bincount(owner, minlength=leaves), broken == 0
