"""Bootstrap placement: which values to bootstrap, for the least work in all.

A value is computed at the lowest level that its readers allow, since lower is cheaper. So the
search runs from the outputs back. Its state is the level that each pending value must have, which
carries a residual branch's needs along with the main one's.
"""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import NamedTuple

# The width of the beam search. A chain of residual blocks has far fewer partial placements, so
# there the search is exact.
_BEAM = 2000
# A key switch's time grows about as this power of its limbs. Level 0 has a few limbs already.
_GROWTH = 1.3
_INPUT_LIMBS = 3
# A bootstrap takes about this many key switches, on this many limbs above the top level.
_BOOTSTRAP_SWITCHES = 40
_BOOTSTRAP_LIMBS = 12


class Work(NamedTuple):
    """One node of the graph. Levels count from that at which a bootstrap begins."""

    operands: tuple[int, ...]
    depth: int
    switches: float
    ciphertexts: int
    # Its least level, as an output or for a guard; and the same once bootstrapped.
    least: int
    least_refreshed: int


class Placement(NamedTuple):
    cost: float
    refreshed: frozenset[int]


# Pending nodes with their levels, in order.
_State = tuple[tuple[int, int], ...]


def _switch(level: float) -> float:
    return float(max(level + _INPUT_LIMBS, 1) ** _GROWTH)


def place(nodes: Sequence[Work], top: int) -> Placement | None:
    """The cheapest placement, or None if a node is deeper than the `top` levels of a bootstrap."""
    bootstrap = _BOOTSTRAP_SWITCHES * _switch(top + _BOOTSTRAP_LIMBS)
    states: dict[_State, Placement] = {(): Placement(0.0, frozenset())}
    for number, node in reversed(list(enumerate(nodes))):
        following: dict[_State, Placement] = {}
        for state, (cost, refreshed) in states.items():
            pending = dict(state)
            wanted = max(pending.pop(number, node.least), node.least)
            choices = [(wanted, cost, refreshed)]
            if node.operands and wanted > 0 and node.least_refreshed <= top:
                choices.append((0, cost + bootstrap * node.ciphertexts, refreshed | {number}))
            for level, spent, chosen in choices:
                start = level + node.depth
                if start > top:
                    continue
                needs = {i: max(start, pending.get(i, start)) for i in node.operands}
                key = tuple(sorted((pending | needs).items()))
                total = spent + node.switches * _switch(level + node.depth / 2)
                if key not in following or total < following[key].cost:
                    following[key] = Placement(total, chosen)
        states = dict(heapq.nsmallest(_BEAM, following.items(), key=lambda item: item[1].cost))
    return states.get(())
