"""The nodes of an ensemble's graph, whose matrices show the client nothing through its keys.

A matrix needs a key for each distance that it moves an element, and here those distances follow
from thresholds and paths. So every matrix also gets zeros at all the distances that any could use.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from tenfold._util.conversion import Floats
from tenfold.compiler.ir import contractions
from tenfold.compiler.ir.graph import Affine, Combination, Node, Pick, Product, Shift
from tenfold.compiler.ir.linear import Sparse
from tenfold.compiler.ir.matrices import ENTRY_BYTES, check_entries
from tenfold.compiler.ir.tensor import check_elements
from tenfold.compiler.ir.windows import Window

from ..layouts.digits import padded
from .blocks import Indices

# Of the ring that ensembles usually need; deep ones need the next. Any ring gives the right result.
_SLOTS = 1 << 13
# The largest ring has so many times as many.
_WIDER = 4
# A long vector is cut into parts of so many ciphertexts, which are worked through in turn. That
# bounds a batch's memory. Very many parts would slow compiling, so then they grow.
_PART, _MOST_PARTS = 48, 32
# What a giant step and a key cost, in baby steps.
_GIANT, _KEY = 3, 16


class Entries(NamedTuple):
    rows: Indices
    columns: Indices
    weights: Floats


class Spread(NamedTuple):
    """Where each of some bits lies, in the values of `nodes` laid end to end."""

    nodes: list[int]
    places: Indices


class TreeGraph:
    """Node 0 is the input."""

    def __init__(self, group_size: int, is_deep: bool) -> None:
        self.slots = max(_SLOTS * (2 if is_deep else 1) // group_size, 1)
        self.label = ""
        # How many matrices like the next one there are, which all use the same keys.
        self.alike = 1
        self.nodes: list[Node] = []

    def rounded(self, size: int) -> int:
        """A size that fills its ciphertexts, or the period of its one ciphertext."""
        return padded(size) if size <= self.slots else -(-size // self.slots) * self.slots

    def part_size(self, size: int, unit: int = 1) -> int:
        """For a vector of this size. It is a multiple of `unit`, a power of two."""
        unit = max(unit, self.slots)
        return -(-max(_PART * self.slots, -(-size // _MOST_PARTS)) // unit) * unit

    def size(self, nodes: Sequence[int]) -> int:
        return sum(self.nodes[number].size for number in nodes)

    def add(self, node: Node) -> int:
        check_elements(node.shape)
        self.nodes.append(node)
        return len(self.nodes) - 1

    def multiply(self, left: int, right: int) -> int:
        return self.add(Product(left, right, self.nodes[left].shape, self.label))

    def total(self, operands: Sequence[int], constant: float = 0.0) -> int:
        size = self.nodes[operands[0]].size
        terms = tuple((operand, contractions.identity(size)) for operand in operands)
        return self.add(Combination(terms, np.full(size, constant), (size,), self.label))

    def pick(self, operand: int, entries: Entries, bias: Floats) -> int:
        shape, where = (len(bias), self.nodes[operand].size), (entries.rows, entries.columns)
        matrix = Sparse(coo_array((entries.weights, where), shape=shape).tocsr())
        return self.add(Pick(((operand, matrix),), bias, bias.shape, self.label))

    def shift(self, operand: int, step: int, run: int) -> int:
        size = self.nodes[operand].size
        terms = ((operand, contractions.pooling([Window(size, size, offset=step)])),)
        return self.add(Shift(terms, np.zeros(size), (size,), self.label, step=step, run=run))

    def affine(
        self,
        operands: Sequence[int],
        entries: Entries,
        bias: Floats,
        distances: range | None = None,
    ) -> int:
        """Of the operands laid end to end. `distances` are those that any such matrix could have,
        from a row to a column, modulo the shorter period. By default that is all."""
        check_entries(len(entries.rows), ENTRY_BYTES)
        terms, start = list[tuple[int, Sparse]](), 0
        for operand in operands:
            shape = len(bias), self.nodes[operand].size
            own = (entries.columns >= start) & (entries.columns < start + shape[1])
            rows, columns = entries.rows[own], entries.columns[own] - start
            start += shape[1]
            if own.any() or (not terms and operand == operands[-1]):
                steps = range(min(self.slots, *shape)) if distances is None else distances
                zeros = self._zeros(rows, columns, shape, steps)
                weights = np.append(entries.weights[own], np.zeros(len(zeros[0])))
                where = np.append(rows, zeros[0]), np.append(columns, zeros[1])
                matrix = coo_array((weights, where), shape=shape).tocsr()
                babies = self.rotating(shape, len(steps))[1]
                terms.append((operand, Sparse(matrix, (steps.step, babies))))
        return self.add(Affine(tuple(terms), bias, bias.shape, self.label))

    def rotating(self, shape: tuple[int, int], distances: int) -> tuple[float, int]:
        """The least cost of a matrix's rotations, in baby steps, and how many of those it takes.
        Each of them has a key, while the giant steps share one."""
        outputs, inputs = (-(-size // self.slots) for size in shape)
        each, counts = inputs + _KEY / self.alike, [1 << bits for bits in range(7)]
        return min(((n - 1) * each + _GIANT * outputs * ((distances - 1) // n), n) for n in counts)

    def _zeros(
        self, rows: Indices, columns: Indices, shape: tuple[int, int], distances: range
    ) -> tuple[Indices, Indices]:
        """Every distance for each ciphertext of the result, from a ciphertext that it reads anyway.
        The first also gets those of a larger ring."""
        period, (height, width) = min(self.slots, *shape), shape
        steps = np.array(distances) % period
        firsts = np.arange(0, height, self.slots)
        read = np.zeros(len(firsts), np.int64)
        read[rows // self.slots] = columns // period * period
        wider = np.arange(0, min(_WIDER * self.slots, width), self.slots)
        firsts, read = np.append(firsts, 0 * wider), np.append(read, wider)
        return np.repeat(firsts, len(steps)), np.add.outer(read, steps).ravel()
