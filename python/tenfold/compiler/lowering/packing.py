"""Packing: where values lie in slots, and the plan of each matrix.

Hidden values are dense and row-major. An input is the client's to arrange, at no cost: if only one
matrix reads it, each slot can hold whichever element is useful there, and repeats are welcome.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tenfold import _native

from ..ir.graph import Affine, Graph, Input
from ..ir.linear import Sparse
from ..ir.tensor import MAX_ELEMENTS

Packing = NDArray[np.int64]
# A batch leaves each sample few slots, so its input may take this many times the ciphertexts.
_BATCH_GROWTH = 4
# From this ring on, keys are most of the memory, and one rotation keeps several threads busy.
_CHAINED_FROM = 16384


@dataclass(frozen=True)
class Packed:
    """`graph` reads packed inputs; `original` has the user's shapes."""

    original: Graph
    graph: Graph
    degree: int
    # Samples that share ciphertexts. Periods, packings and plans are for one of them.
    group_size: int
    # By input: for each slot, 1 + the element that it holds, or 0. Empty for row-major order.
    packings: list[Packing]
    # By node, then term.
    plans: dict[int, list[_native.LinearPlan]]

    def period(self, size: int) -> int:
        return _period(size, self.degree // 2 // self.group_size)

    def ciphertexts(self, size: int) -> int:
        return -(-size // self.period(size))

    def padding(self, size: int) -> int:
        return -size % self.period(size)

    def arrange(self, index: int, batch: NDArray[np.float64]) -> NDArray[np.float64]:
        packing = self.packings[index]
        return np.pad(batch, ((0, 0), (1, 0)))[:, packing] if packing.size else batch


def pack(graph: Graph, degree: int, group_size: int) -> Packed:
    nodes, slots = list(graph.nodes), degree // 2 // group_size
    growth = 1 if group_size == 1 else _BATCH_GROWTH
    packings = [np.zeros(0, np.int64) for _ in graph.inputs]
    for index, source in enumerate(graph.inputs):
        readers = [number for number, node in enumerate(nodes) if index in node.operands]
        if len(readers) != 1 or any(output.node == index for output in graph.outputs):
            continue
        if not isinstance(reader := nodes[readers[0]], Affine):
            continue
        terms = dict(reader.terms)
        arranged = _arrange(matrix := terms[index].sparse(), slots, growth)
        if arranged and _work(arranged[1], slots) < _work(matrix, slots):
            packings[index], terms[index] = arranged[0], Sparse(arranged[1])
            nodes[index] = Input(source.name, (packings[index].size,))
            nodes[readers[0]] = replace(reader, terms=tuple(terms.items()))
    plans = {
        number: [_plan(matrix.sparse(), slots, degree >= _CHAINED_FROM) for _, matrix in node.terms]
        for number, node in enumerate(nodes)
        if isinstance(node, Affine)
    }
    return Packed(graph, Graph(tuple(nodes), graph.outputs), degree, group_size, packings, plans)


def _period(size: int, slots: int) -> int:
    return min(1 << (size - 1).bit_length(), slots)


def _rows(matrix: csr_array) -> NDArray[np.int64]:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _plan(matrix: csr_array, slots: int, chained: bool = False) -> _native.LinearPlan:
    rows, columns = _rows(matrix).astype(np.uint32), matrix.indices.astype(np.uint32)
    weights = np.ascontiguousarray(matrix.data, dtype=np.float64)
    return _native.LinearPlan(
        rows, columns, weights, (matrix.shape[0], matrix.shape[1]), 2 * slots, chained
    )


def _work(matrix: csr_array, slots: int) -> int:
    """The cost of a matrix, in products with a plaintext, at the few limbs that an input has."""
    plan, received = _plan(matrix, slots), -(-matrix.shape[1] // slots)
    count = plan.rotation_counts
    return plan.diagonals + 10 * (count.hoisted + received) + 8 * count.babies + 24 * count.giants


def _arrange(matrix: csr_array, slots: int, growth: int) -> tuple[Packing, csr_array] | None:
    """The packing with the fewest diagonals, in `growth` times row-major order's ciphertexts.

    Rows that are equal modulo `stride` share the slots of that residue, which hold every column
    that any of them reads. Then all offsets are multiples of `stride`. For a convolution this is
    im2col, shared by the output channels; for a dense layer, the input repeated.
    """
    height, width = matrix.shape
    room = min(-(-width // slots) * slots * growth, MAX_ELEMENTS)
    stride = _period(height, slots) if matrix.nnz else 0
    rows = _rows(matrix)
    while stride > 1:
        pairs, pair_of_entry = np.unique(
            rows % stride * width + matrix.indices, return_inverse=True
        )
        residue, column = np.divmod(pairs, width)
        position = (np.arange(pairs.size) - np.searchsorted(residue, residue)) * stride + residue
        if (size := int(position.max()) + 1) <= room:
            packing = np.zeros(size, np.int64)
            packing[position] = column + 1
            parts = (matrix.data, position[pair_of_entry], matrix.indptr)
            return packing, csr_array(parts, shape=(height, size))
        stride //= 2
    return None
