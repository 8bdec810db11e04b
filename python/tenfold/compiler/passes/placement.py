"""Bootstrap placement: which values to bootstrap, for the least work in all.

A value is computed at the lowest level that its readers allow, since lower is cheaper. So the
search runs from the outputs back. Its state is the level that each pending value must have, which
carries a residual branch's needs along with the main one's.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tenfold import _native

from ..ir.graph import Graph, MatMul, Node, Polynomial
from ..ir.series import Fourier
from .sawtooth import REFRESH_DEPTH

# The width of the beam search. A chain of residual blocks has far fewer partial placements, so
# there the search is exact.
_BEAM = 2000
# A key switch's time grows about as this power of its limbs. Level 0 has a few limbs already.
_GROWTH = 1.3
_INPUT_LIMBS = 3
# A bootstrap takes about this many key switches, on this many limbs above the top level.
_BOOTSTRAP_SWITCHES = 40
_BOOTSTRAP_LIMBS = 9
# The levels of a program: those of a bootstrap's guard, and more than any modulus has room for.
LEAST_LEVELS, MOST_LEVELS = 5, 24
# The smaller ring seldom has room for more levels than this, and the larger is so much slower.
_SMALL_RING_LEVELS, _LARGE_RING_TIME = 7, 2.0


class Work(NamedTuple):
    """One node of the graph. Levels count from that at which a bootstrap begins."""

    operands: tuple[int, ...]
    # None if it can only be computed inside a bootstrap.
    depth: int | None
    switches: float
    ciphertexts: int
    # Its least level, as an output or for a guard.
    least: int
    # The levels that it takes inside a bootstrap, if it can be there.
    inside: int | None = None
    # The least level of its operand, unless it is inside.
    least_start: int = -MOST_LEVELS
    # Whether its value may be bootstrapped as it is.
    refreshable: bool = True


class Placement(NamedTuple):
    cost: float
    # The nodes whose values are bootstrapped as they are, and those computed inside a bootstrap.
    refreshed: frozenset[int] = frozenset()
    inside: frozenset[int] = frozenset()


# Pending nodes with their levels, in order.
_State = tuple[tuple[int, int], ...]


def _switch(level: float) -> float:
    return float(max(level + _INPUT_LIMBS, 1) ** _GROWTH)


def work_of(node: Node, ciphertexts: int, switches: float, lowest: int, guard_depth: int) -> Work:
    """`switches` are those of its matrices. `lowest` is the level of outputs and guards."""
    work = Work(node.operands, int(bool(node.operands)), switches, ciphertexts, lowest)
    if isinstance(node, Fourier):
        return work._replace(depth=None, inside=node.depth)
    if isinstance(node, Polynomial):
        products = ciphertexts * (2 * math.sqrt(len(node.coefficients)) + node.depth)
        start = lowest + guard_depth * node.guarded
        return work._replace(depth=max(node.depth, 1), switches=products, least_start=start)
    return work._replace(depth=2) if isinstance(node, MatMul) else work


def needs_large_ring(graph: Graph) -> bool:
    """Whether a norm's polynomial and its guard, after a refresh, are too deep for the smaller
    ring. Its pole keeps it out of a bootstrap."""
    return any(
        type(node) is Polynomial
        and node.normalises
        and node.depth + REFRESH_DEPTH > _SMALL_RING_LEVELS
        for node in graph.nodes
    )


def choose_inside(graph: Graph, depths: Mapping[int, int], group_size: int) -> frozenset[int]:
    """Which polynomials to replace with Fourier series of these depths. Layouts are not yet chosen,
    so the costs are rough."""
    if not depths:
        return frozenset()
    degrees, found = _native.bootstrap_degrees(), []
    for top in range(LEAST_LEVELS, MOST_LEVELS + 1):
        is_small, nodes = top <= _SMALL_RING_LEVELS, []
        slots = degrees[0 if is_small else -1] // 2
        for number, node in enumerate(graph.nodes):
            count = math.ceil(node.size * min(group_size, slots) / slots)
            switches = count * min(math.sqrt(node.size), _BOOTSTRAP_SWITCHES)
            guard_depth = node.depth + 2 if isinstance(node, Polynomial) else 0
            work = work_of(node, count, switches, 0, guard_depth)
            nodes.append(work._replace(inside=depths.get(number)))
        if (placement := place(nodes, top)) and (placement.inside or placement.refreshed):
            found.append((placement.cost * (1 if is_small else _LARGE_RING_TIME), placement.inside))
    return min(found, key=lambda pair: pair[0])[1] if found else frozenset()


def place(nodes: Sequence[Work], top: int) -> Placement | None:
    """The cheapest placement, or None if a node is deeper than the `top` levels of a bootstrap."""
    bootstrap = _BOOTSTRAP_SWITCHES * _switch(top + _BOOTSTRAP_LIMBS)
    states: dict[_State, Placement] = {(): Placement(0.0)}
    for number, node in reversed(list(enumerate(nodes))):
        following: dict[_State, Placement] = {}
        for state, (cost, refreshed, inside) in states.items():
            pending = dict(state)
            wanted = max(pending.pop(number, node.least), node.least)
            ends = [(wanted, cost, refreshed)]
            if node.operands and node.refreshable and 0 < wanted <= top - REFRESH_DEPTH:
                ends.append((0, cost + bootstrap * node.ciphertexts, refreshed | {number}))
            # Each is the level of the operands, and the placement.
            choices = []
            for level, spent, chosen in ends:
                if node.depth is not None:
                    start = max(level + node.depth, node.least_start)
                    total = spent + node.switches * _switch(start - node.depth / 2)
                    choices.append((start, Placement(total, chosen, inside)))
                if node.inside is not None and level + node.inside <= top:
                    total = spent + bootstrap * node.ciphertexts
                    choices.append((0, Placement(total, chosen, inside | {number})))
            for start, placement in (choice for choice in choices if choice[0] <= top):
                needs = {i: max(start, pending.get(i, start)) for i in node.operands}
                key = tuple(sorted((pending | needs).items()))
                if key not in following or placement.cost < following[key].cost:
                    following[key] = placement
        states = dict(heapq.nsmallest(_BEAM, following.items(), key=lambda item: item[1].cost))
    return states.get(())
