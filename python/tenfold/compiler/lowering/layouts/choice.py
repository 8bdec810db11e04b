"""The choice of layouts for a whole graph, by cost.

Values that meet elementwise form a *family*, which has one layout. The search takes the nodes in
order. Its state is the layout of each family that a later node still reads, which carries a
residual branch's along with the main one's.
"""

from __future__ import annotations

import functools
import heapq
from collections.abc import Iterator
from typing import NamedTuple

from tenfold.compiler.ir.graph import (
    Activation,
    Affine,
    Combination,
    FlagInput,
    Graph,
    MatMul,
    Pick,
    Polynomial,
    Product,
    Shift,
)
from tenfold.compiler.ir.linear import Contraction, Linear
from tenfold.compiler.ir.matrices import Shape
from tenfold.compiler.ir.tensor import MAX_ELEMENTS

from . import candidates
from .arrangements import Arrangement, arrangements
from .costs import KEY, Cost, Planner, node_work
from .digits import Layout, padded, row_major

# The width of the beam search.
_BEAM = 32
# An arranged input may take this many times the ciphertexts: in a batch, which leaves each sample
# few slots, and where the result of its map takes as many.
_GROWTH = 4

ELEMENTWISE = Product | Polynomial | Activation | Combination


class Choice(NamedTuple):
    work: float
    keys: frozenset[int]
    # By family while searching, and then by node. That of an arranged input is of its copies.
    layouts: dict[int, Layout]
    arranged: dict[int, Arrangement]

    @property
    def total(self) -> float:
        return self.work + KEY * len(self.keys)

    def paying(self, cost: Cost) -> Choice:
        return self._replace(work=self.work + cost.work, keys=self.keys | cost.keys)

    def placing(self, family: int, layout: Layout) -> Choice:
        return self._replace(layouts=self.layouts | {family: layout})


class Search:
    def __init__(
        self, graph: Graph, planner: Planner, slots: int, batched: bool, bootstraps: bool
    ) -> None:
        self._nodes, self._planner, self._slots = graph.nodes, planner, slots
        self._batched, self._bootstraps = batched, bootstraps
        self._family = family = _families(graph)
        self._members: dict[int, list[int]] = {number: [] for number in family}
        self._readers: dict[int, list[Linear]] = {number: [] for number in family}
        # Clients read outputs in row-major order, and so do steps that know no other.
        self._fixed = {family[output.node] for output in graph.outputs}
        self._last: dict[int, int] = {}
        # By family, the shapes in which matrix products of two values read or write it.
        self._multiplied: dict[int, list[Shape]] = {}
        for number, node in enumerate(graph.nodes):
            self._members[family[number]].append(number)
            self._last |= {family[i]: number for i in (number, *node.operands)}
            if isinstance(node, FlagInput | Shift | Pick | Combination):
                self._fixed |= {family[i] for i in (number, *node.operands)}
            if isinstance(node, Affine):
                for operand, term in node.terms:
                    self._readers[family[operand]].append(term)
            elif isinstance(node, MatMul):
                for i, shape in zip((*node.operands, number), node.bilinear.shapes, strict=True):
                    self._multiplied.setdefault(family[i], []).append(shape)
        # The inputs that the client arranges for their one reader.
        self._free = {
            number
            for number in range(len(graph.inputs))
            if self._members.get(number) == [number] and len(self._readers[number]) == 1
        }.difference(self._fixed, self._multiplied)
        self._following = functools.cache(candidates.following)
        self._ways = functools.cache(self._ways_to_read)

    def run(self) -> Choice:
        """The first choice in the beam is always that of row-major order, so none costs more."""
        beam = [Choice(0.0, frozenset(), {}, {})]
        for number in range(len(self._nodes)):
            if number in self._free:
                continue
            placed = [each for choice in beam for each in self._placed(choice, number)]
            plain, *others = (self._paid(choice, number, len(placed) > 1) for choice in placed)
            live = [i for i in plain.layouts if self._last[i] > number]
            best: dict[tuple[Layout, ...], Choice] = {}
            for choice in sorted([plain, *others], key=lambda choice: choice.total):
                best.setdefault(tuple(choice.layouts[i] for i in live), choice)
            first = best.pop(tuple(plain.layouts[i] for i in live))
            beam = [first, *heapq.nsmallest(_BEAM, best.values(), lambda choice: choice.total)]
        (chosen,) = beam
        return chosen._replace(layouts={i: chosen.layouts[f] for i, f in enumerate(self._family)})

    def _placed(self, choice: Choice, number: int) -> list[Choice]:
        if self._family[number] != number:
            return [choice]
        layouts = dict.fromkeys(self._candidates(choice, number))
        return [choice.placing(number, layout) for layout in layouts]

    def _candidates(self, choice: Choice, family: int) -> Iterator[Layout]:
        slots, members = self._slots, [self._nodes[i] for i in self._members[family]]
        yield row_major(members[0].size, slots)
        if family in self._fixed:
            return
        for shape in self._multiplied.get(family, ()):
            yield from candidates.for_products(shape, slots)
        terms = [term for node in members if isinstance(node, Affine) for term in node.terms]
        for operand, term in terms:
            if isinstance(term, Contraction):
                yield from candidates.padded_results(term, slots)
                if operand in self._free:
                    sources = candidates.padded_operands(term, slots)
                else:
                    sources = list(filter(None, [choice.layouts.get(self._family[operand])]))
                for source in sources:
                    yield from self._following(term, source)
        if not any(isinstance(term, Contraction) for _, term in terms):
            for term in self._readers[family]:
                if isinstance(term, Contraction):
                    yield from candidates.padded_operands(term, slots)
                    for result in candidates.padded_results(term, slots) if not terms else ():
                        yield from filter(None, [candidates.preceding(term, result)])

    def _paid(self, choice: Choice, number: int, contested: bool) -> Choice:
        """With the node's cost, which is not counted if there is nothing to compare."""
        node, layout = self._nodes[number], choice.layouts[self._family[number]]
        choice = choice._replace(work=choice.work + node_work(node, layout, self._bootstraps))
        if isinstance(node, MatMul) and contested:
            layouts = [choice.layouts[self._family[i]] for i in (*node.operands, number)]
            choice = choice.paying(self._planner.product_cost(node.bilinear, layouts))
        for operand, term in node.terms if isinstance(node, Affine) else ():
            if operand in self._free:
                ways = [self._read(choice, operand, *way) for way in self._ways(operand, layout)]
                choice = min(ways, key=lambda choice: choice.total)
            elif contested:
                source = choice.layouts[self._family[operand]]
                choice = choice.paying(self._planner.cost(term, source, layout))
        return choice

    def _read(self, choice: Choice, number: int, way: Layout | Arrangement, cost: Cost) -> Choice:
        if isinstance(way, Arrangement):
            choice, way = choice._replace(arranged=choice.arranged | {number: way}), way.layout
        return choice.placing(number, way).paying(cost)

    def _ways_to_read(self, number: int, result: Layout) -> list[tuple[Layout | Arrangement, Cost]]:
        """The forms in which a client can send an input, for a result in this layout."""
        node, (term,), slots = self._nodes[number], self._readers[number], self._slots
        plain = row_major(node.size, slots)
        least = plain.ciphertexts
        most = _GROWTH * least if self._batched else min(_GROWTH * least, result.ciphertexts)
        room = min(max(least, most) * slots, MAX_ELEMENTS)
        layouts = [plain]
        if isinstance(term, Contraction):
            layouts += candidates.padded_operands(term, slots)
            layouts += filter(None, [candidates.preceding(term, result)])
        ways: list[tuple[Layout | Arrangement, Linear, Layout]] = [
            (layout, term, layout)
            for layout in dict.fromkeys(layouts)
            if layout.size <= max(room, padded(least) * slots)
        ]
        # Fewer copies take more diagonals, and make a shorter request.
        for own in (room, *(() if self._batched else (slots // 2, slots // 4))):
            ways += [(way, way.term, way.layout) for way in arrangements(term, result, own)]
        costs = [(way, self._planner.cost(own, at, result), at) for way, own, at in ways]
        return [
            (way, cost._replace(work=cost.work + node_work(node, layout, False)))
            for way, cost, layout in costs
        ]


def _families(graph: Graph) -> list[int]:
    """For each node, the first of those that share its layout."""
    first = list(range(len(graph.nodes)))

    def root(number: int) -> int:
        while first[number] != number:
            number = first[number]
        return number

    for number, node in enumerate(graph.nodes):
        if isinstance(node, ELEMENTWISE):
            roots = [root(i) for i in (number, *node.operands)]
            for each in roots:
                first[each] = min(roots)
    return [root(number) for number in range(len(first))]
