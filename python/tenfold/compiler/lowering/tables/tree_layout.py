"""Where an ensemble's splits and leaves lie in the slots.

Splits lie by source, since a block of positions shares its flags; leaves belong to trees. To keep
the matrix between them cheap, the trees are dealt into groups, and all of a group's splits and
leaves have one position modulo the number of groups. That divides the diagonals by this number, at
the price of padding each source to its busiest group.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tenfold.model.steps.before import BASE

from .splits import Indices

# The slots of the ring that ensembles typically need, and what a ciphertext of flags and one of
# leaves cost there, in diagonals of the matrix from splits to leaves.
_SLOTS = 1 << 14
_FLAGS_COST = 500
_LEAVES_COST = 150


@dataclass(frozen=True)
class TreeLayout:
    groups: int
    # By block of 16 positions, its source. The last block holds no split.
    sources: Indices
    # The position of each split, and of each leaf.
    splits: Indices
    leaves: Indices

    @property
    def size(self) -> int:
        return len(self.sources) * BASE

    @property
    def leaf_size(self) -> int:
        return -(-(int(self.leaves.max()) + 1) // self.groups) * self.groups


def choose_layout(
    source: Indices, split_tree: Indices, leaf_tree: Indices, digits: int
) -> TreeLayout:
    """From each split's source and tree, and each leaf's tree. Thresholds play no part."""
    counts = np.zeros((leaf_tree.max() + 1, source.max(initial=0) + 1), np.int64)
    np.add.at(counts, (split_tree, source), 1)
    choices = [1 << bits for bits in range(min(len(counts).bit_length() + 1, 9))]
    layouts = [_lay_out(counts, groups, source, split_tree, leaf_tree) for groups in choices]
    return min(layouts, key=lambda layout: _cost(layout, digits))


def _lay_out(
    counts: Indices, groups: int, source: Indices, split_tree: Indices, leaf_tree: Indices
) -> TreeLayout:
    group = np.zeros(len(counts), np.int64)
    loads = np.zeros((groups, counts.shape[1]), np.int64)
    for tree in np.argsort(-counts.sum(axis=1), kind="stable"):
        group[tree] = np.argmin(loads @ counts[tree])
        loads[group[tree]] += counts[tree]
    blocks = -(-loads.max(axis=0) * groups // BASE)
    starts = (blocks.cumsum() - blocks) * BASE
    splits = starts[source] + _ranks(source * groups + group[split_tree]) * groups
    leaves = _ranks(group[leaf_tree]) * groups + group[leaf_tree]
    sources = np.append(np.repeat(np.arange(len(blocks)), blocks), 0)
    return TreeLayout(groups, sources, splits + group[split_tree], leaves)


def _ranks(keys: Indices) -> Indices:
    """How many equal keys come before each."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty_like(keys)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks


def _cost(layout: TreeLayout, digits: int) -> float:
    flags, splits, leaves = (
        -(-size // _SLOTS) for size in (digits * layout.size, layout.size, layout.leaf_size)
    )
    period = min(1 << (min(layout.size, layout.leaf_size) - 1).bit_length(), _SLOTS)
    return _FLAGS_COST * flags + _LEAVES_COST * leaves + splits * leaves * period / layout.groups
