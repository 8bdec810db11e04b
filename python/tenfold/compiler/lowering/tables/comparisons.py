"""Exact tests of the client's digits against the server's thresholds, each made once.

Whether a digit *passes* a test, and whether it *leaves* it to the next digit, are linear in its
flags. Products then merge neighbouring digits until one is left, in logarithmic depth (Garay,
Schoenmakers and Villegas, PKC 2007). The request holds each column's digits, however many tests
there are.
"""

from __future__ import annotations

import heapq
from collections.abc import Sequence

import numpy as np

from ..layouts.digits import padded
from .blocks import Block, Indices, Weights
from .tree_graph import Entries, Spread, TreeGraph

# The bits of a digit: in lanes, where slots are to spare, and in a full batch, where each flag is a
# ciphertext to send.
LANE_BITS, BATCH_BITS = 4, 2
BASE = 1 << LANE_BITS


def _weights(blocks: Sequence[Block]) -> tuple[Weights, Weights]:
    """Of all the tests. A block with fewer digits than another gets blank ones at its end."""
    digits = padded(max(block.tests.digits for block in blocks))
    pairs = [
        np.pad(block.tests.weights(), ((0, 0), (0, 0), (0, digits - block.tests.digits), (0, 0)))
        for block in blocks
    ]
    passes, leaves = np.concatenate(pairs, axis=1)
    return passes, leaves


class InLanes:
    """For few rows a request: a test's digits lie side by side, and rotations merge them.

    A *tile* of the input has the axes (flag, lane, digit), and a lane holds one block. The tests
    have the axes (row, lane, digit), so the matrices between them have 16 diagonals. Lanes that
    would be empty hold further copies of the busiest blocks.
    """

    def __init__(self, graph: TreeGraph, blocks: Sequence[Block], dense: bool) -> None:
        """`dense` gives every test an entry for each flag, so that its pattern shows nothing."""
        self._graph, self._blocks, self._dense = graph, blocks, dense
        self._digits = digits = padded(max(block.tests.digits for block in blocks))
        wanted = sum(max(-(-block.splits // BASE), 1) for block in blocks)
        self._lanes = lanes = min(max(graph.slots // (BASE * digits), 1), padded(wanted))
        copies = np.ones(len(blocks), np.int64)
        busiest = sorted((-float(block.splits), number) for number, block in enumerate(blocks))
        for _ in range(-len(blocks) % lanes):
            copies[number := busiest[0][1]] += 1
            heapq.heapreplace(busiest, (-blocks[number].splits / copies[number], number))
        # By lane, its block. Those that are equally busy share a tile.
        self._held = np.array([i for _, i in sorted(busiest) for _ in range(copies[i])])
        starts = np.cumsum([0, *(len(block.columns) for block in blocks)])
        flags = np.array(
            [np.resize(np.arange(*starts[i : i + 2]), digits * BASE) for i in self._held]
        )
        # By element of the input, which of all the blocks' columns it is.
        self.order = flags.reshape(-1, lanes, digits, BASE).transpose(0, 3, 1, 2).ravel()

    def compare(self) -> Spread:
        graph, digits, lanes = self._graph, self._digits, self._lanes
        turns = [
            (np.flatnonzero(self._held == i), len(x.tests)) for i, x in enumerate(self._blocks)
        ]
        lane = np.concatenate([np.resize(own, count) for own, count in turns])
        row = np.concatenate([np.arange(count) // len(own) for own, count in turns])
        tile, heights = lane // lanes, np.zeros(len(self._held) // lanes, np.int64)
        np.maximum.at(heights, tile, (row // BASE + 1) * BASE)
        width = lanes * digits
        places = ((heights.cumsum() - heights)[tile] + row) * width + lane % lanes * digits
        flags = tile * BASE * width + lane % lanes * digits
        size = int(heights.sum()) * width
        part, both, nodes = graph.part_size(size, BASE * width), _weights(self._blocks), []
        graph.alike = 2 * -(-size // part)
        for start in range(0, size, part):
            own = np.flatnonzero(places // part == start // part)
            length = graph.rounded(min(part, size - start))
            passes, leaves = (
                self._read(weights[own], places[own] - start, flags[own], length)
                for weights in both
            )
            for step in (1 << level for level in range(digits.bit_length() - 1)):
                later = graph.multiply(leaves, graph.shift(passes, step, digits))
                if 2 * step < digits:
                    leaves = graph.multiply(leaves, graph.shift(leaves, step, digits))
                passes = graph.total([later, passes])
            nodes.append(passes)
        return Spread(nodes, places)

    def _read(self, weights: Weights, places: Indices, flags: Indices, length: int) -> int:
        """One value for each digit of these tests, whose first digits' first flags are given."""
        width, bias = self._lanes * self._digits, np.zeros(length)
        bias[np.add.outer(places, np.arange(self._digits))] = weights[..., BASE]
        test, digit, flag = np.nonzero(weights[..., :BASE].astype(bool) | self._dense)
        where = places[test] + digit, flags[test] + flag * width + digit
        entries = Entries(*where, weights[test, digit, flag].astype(np.float64))
        return self._graph.affine([0], entries, bias, range(0, BASE * width, width))


class ByDigit:
    """For a batch that has all the slots, so that each flag is a ciphertext and picking is free.

    Tests share the work on every run of digits that they have in common.
    """

    def __init__(self, graph: TreeGraph, blocks: Sequence[Block]) -> None:
        self._graph, self._weights = graph, _weights(blocks)
        is_read = np.concatenate([block.tests.is_read() for block in blocks])
        self.order, self._places = np.flatnonzero(is_read), is_read.cumsum() - 1
        starts = np.cumsum([0, *(len(block.columns) for block in blocks)])
        # By test, its block's first flag.
        self._flags = np.repeat(starts[:-1], [len(block.tests) for block in blocks])

    def compare(self) -> Spread:
        passes, half = self._weights[0], self._weights[0].shape[1] // 2
        # A round threshold is decided by its top digits. One test takes them all in any case, so
        # that the depth does not depend on the thresholds.
        is_long = passes[:, half:].any(axis=(1, 2)) | (np.arange(len(passes)) == 0)
        groups = [np.flatnonzero(is_long), np.flatnonzero(~is_long)]
        size, nodes = self._graph.part_size(len(passes)), []
        for tests, digits in zip(groups, (passes.shape[1], half), strict=True):
            parts = (tests[start : start + size] for start in range(0, len(tests), size))
            nodes += [self._merged(part, range(digits), 1)[0] for part in parts]
        return Spread(nodes, np.argsort(np.concatenate(groups)))

    def _merged(self, tests: Indices, digits: range, kinds: int) -> list[int]:
        """Whether these digits pass the tests, and if `kinds` is 2, whether they leave them."""
        graph, half = self._graph, len(digits) // 2
        if not half:
            return [self._read(weights, tests, digits[0]) for weights in self._weights[:kinds]]
        high, low = self._shared(tests, digits[:half], 2), self._shared(tests, digits[half:], kinds)
        passes = graph.total([graph.multiply(high[1], low[0]), high[0]])
        return [passes, *(graph.multiply(high[1], leaves) for leaves in low[1:])]

    def _shared(self, tests: Indices, digits: range, kinds: int) -> list[int]:
        """As `_merged`, but once for the tests that are alike in these digits."""
        if len(digits) == 1:
            return self._merged(tests, digits, kinds)
        own = [x[tests][:, digits].reshape(len(tests), -1) for x in self._weights[:kinds]]
        keys = np.column_stack([self._flags[tests], *own])
        _, firsts, places = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        entries = Entries(np.arange(len(tests)), places.ravel(), np.ones(len(tests)))
        nodes = self._merged(tests[firsts], digits, kinds)
        return [self._graph.pick(node, entries, np.zeros(len(tests))) for node in nodes]

    def _read(self, weights: Weights, tests: Indices, digit: int) -> int:
        own = weights[tests, digit].astype(np.float64)
        row, flag = np.nonzero(own[:, :-1])
        columns = self._places[self._flags[tests[row]] + digit * (own.shape[1] - 1) + flag]
        return self._graph.pick(0, Entries(row, columns, own[row, flag]), own[:, -1])
