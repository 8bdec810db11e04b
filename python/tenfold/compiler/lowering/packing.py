"""Packing: for one ring, where each value lies in the slots, and the plan of each matrix."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tenfold import _native

from ..ir.graph import Affine, Combination, Graph, Input, MatMul, Pick, Shift
from ..ir.matrices import ABSENT, Array
from .biases import Bias, tiled
from .layouts.arrangements import Arrangement
from .layouts.choice import ELEMENTWISE, Search
from .layouts.costs import Planner
from .layouts.digits import Layout, row_major


@dataclass(frozen=True)
class Packed:
    """`original` has the user's shapes. `graph` is the same, except that an input of which the
    client sends copies has an element for each copy, since each has noise of its own."""

    original: Graph
    graph: Graph
    degree: int
    # Samples that share ciphertexts. Layouts, packings and plans are for one of them.
    group_size: int
    # By node.
    layouts: list[Layout]
    # By input: for each slot, 1 + the element that it holds, or 0. Empty for row-major order.
    packings: list[Array]
    # The same for the elements of each input that `graph` has changed.
    copies: dict[int, Array]
    # By node, then term.
    plans: dict[int, list[_native.LinearPlan]]
    # By matrix product of two nodes.
    products: dict[int, _native.ProductPlan]
    # The plans of the shifts and picks that are exact at a scale of 1, and so need no rescale.
    moves: dict[int, list[_native.LinearPlan]]

    @property
    def extents(self) -> list[int]:
        """By node, one more than its last position."""
        return [layout.size for layout in self.layouts]

    @cached_property
    def biases(self) -> dict[int, Bias]:
        """By affine node."""
        nodes = ((i, node) for i, node in enumerate(self.graph.nodes) if isinstance(node, Affine))
        return {i: tiled(node.bias, node.shape, self.layouts[i]) for i, node in nodes}

    def period(self, node: int) -> int:
        return self.layouts[node].period

    def ciphertexts(self, node: int) -> int:
        return self.layouts[node].ciphertexts

    def repeats(self, node: int) -> int:
        """The most positions that hold one element of `graph`."""
        if node >= len(self.packings) or node in self.copies:
            return 1
        return int(np.bincount(self.packings[node])[1:].max(initial=1))

    def arrange(self, index: int, batch: Array) -> Array:
        """An input of `graph`, from that of `original`."""
        if index not in self.copies:
            return batch
        return np.pad(batch, ((0, 0), (1, 0)))[:, self.copies[index]]


def pack(graph: Graph, degree: int, group_size: int) -> Packed:
    slots = degree // 2 // group_size
    planner, bootstraps = Planner(degree, slots), degree >= max(_native.bootstrap_degrees())
    choice = Search(graph, planner, slots, group_size > 1, bootstraps).run()
    layouts, arranged = list(choice.layouts.values()), choice.arranged
    nodes, plans, copies = list(graph.nodes), dict[int, list[_native.LinearPlan]](), {}
    for number, node in enumerate(graph.nodes):
        if not isinstance(node, Affine) or isinstance(node, Combination):
            continue
        plans[number] = [
            planner.plan(arranged[i].term if i in arranged else term, layouts[i], layouts[number])
            for i, term in node.terms
        ]
        if (own := arranged.keys() & node.operands) and _is_mixed(graph, number):
            terms = dict(node.terms)
            for index in own:
                terms[index], elements = arranged[index].without_replicas()
                nodes[index], copies[index] = (
                    Input(nodes[index].label, elements.shape),
                    elements + 1,
                )
            nodes[number] = replace(node, terms=tuple(terms.items()))
    packings = [
        _packing(node.size, layouts[i], arranged.get(i)) for i, node in enumerate(graph.inputs)
    ]
    products = {
        number: planner.product(node.bilinear, [layouts[i] for i in (*node.operands, number)])
        for number, node in enumerate(graph.nodes)
        if isinstance(node, MatMul)
    }
    moves = {
        number: [planner.rotation(layouts[number], node.step)]
        for number, node in enumerate(graph.nodes)
        if isinstance(node, Shift) and node.run <= slots
    }
    moves |= {i: plans[i] for i, x in enumerate(graph.nodes) if isinstance(x, Pick) and slots == 1}
    copied = Graph(tuple(nodes), graph.outputs) if copies else graph
    return Packed(
        graph, copied, degree, group_size, layouts, packings, copies, plans, products, moves
    )


def _is_mixed(graph: Graph, number: int) -> bool:
    """Whether a later node may add up elements of this one. Otherwise it does not matter which of
    them share the noise of an input."""
    reached = {number}
    for later, node in enumerate(graph.nodes):
        if reached.intersection(node.operands):
            if not isinstance(node, ELEMENTWISE):
                return True
            reached.add(later)
    return False


def _packing(size: int, layout: Layout, arrangement: Arrangement | None) -> Array:
    if arrangement is None and layout == row_major(size, layout.slots):
        return np.zeros(0, np.int64)
    elements = arrangement.elements() if arrangement else np.arange(size)
    packing = np.zeros(layout.size, np.int64)
    positions = np.add.outer(layout.replica_offsets(), layout.places())
    packing[positions] = elements - ABSENT
    return packing
