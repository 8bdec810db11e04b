"""From the tests to the leaves' counts, with few diagonals.

A leaf may read any test, so one matrix would have every diagonal. Instead the leaves are dealt
into groups, and a first matrix gives each group a copy of the tests that it reads. All that belongs
to a group has one position modulo the number of groups, which divides the second matrix's diagonals
by that number. A copy lies close to its test, so the first matrix has a few times that number.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tenfold._util.conversion import Floats

from .blocks import Indices
from .tree_graph import Entries, Spread, TreeGraph

# What a baby step costs, in diagonals, and how much dearer a further level makes everything.
_BABY_STEP, _LEVEL = 10, 1.25
# With fewer slots for a row, nearly every entry is a diagonal of its own, wherever it lies.
_GROUPED_SLOTS = 64
_PARTS = 2, 3, 4, 6, 8, 12, 16, 24, 32


class Copies(NamedTuple):
    """A vector of `size`, with tests from `sources` at `places`, at most `reach` before them."""

    size: int
    sources: Indices
    places: Indices
    reach: int
    # For each entry that asked for a copy, where that lies.
    read: Indices


class Route(NamedTuple):
    groups: int
    # None if the leaves read the tests as they lie.
    copies: Copies | None
    # The position of each leaf.
    leaves: Indices
    cost: float


def compacted(graph: TreeGraph, tests: Spread) -> Spread:
    """Closes the gaps between tests that take many ciphertexts."""
    width = graph.size(tests.nodes)
    size = graph.rounded(len(tests.places) * 5 // 4)
    if width <= 2 * graph.slots or 3 * size > width:
        return tests
    copies = _copies(graph, tests.places, 0 * tests.places, 1, width, size)
    assert copies
    return Spread([_copied(graph, tests, copies)], copies.read)


def choose_routes(graph: TreeGraph, tests: Spread, entries: Entries, count: int) -> list[Route]:
    """For consecutive parts of so many leaves. The entries' rows are in order."""
    width, places = graph.size(tests.nodes), tests.places[entries.columns]
    least = max(-(-count // graph.part_size(count)), 1)
    # A part that needs under a ciphertext of copies gains nothing by being cut further.
    most = 4 * count // graph.slots if graph.slots >= _GROUPED_SLOTS else least
    choices = list[list[Route]]()
    for parts in [least, *(number for number in _PARTS if least < number <= most)]:
        graph.alike = parts
        ends = -(-np.arange(parts + 1) * count // parts)
        cuts = np.searchsorted(entries.rows, ends)
        own = [
            (entries.rows[a:b] - start, places[a:b], int(end - start))
            for a, b, start, end in zip(cuts, cuts[1:], ends, ends[1:], strict=False)
        ]
        choices.append([_direct(graph, width, len(rows), size) for rows, _, size in own])
        grouped = [min(_grouped(graph, width, *part), key=_cost, default=None) for part in own]
        choices += [list(filter(None, grouped))] * all(grouped)
    return min(choices, key=lambda routes: sum(map(_cost, routes)))


def _dealt(count: int, groups: int) -> Indices:
    """Positions for leaves. Neighbours read the same tests, so they go to one group."""
    rank, each = np.arange(count), max(-(-count // groups), 1)
    return rank % each * groups + rank // each


def count_wrong_turns(
    graph: TreeGraph, tests: Spread, route: Route, entries: Entries, bias: Floats
) -> int:
    """`bias` is by position, and the entries are by leaf and test."""
    operands, columns = tests.nodes, tests.places[entries.columns]
    if route.copies:
        operands, columns = [_copied(graph, tests, route.copies)], route.copies.read
    period = min(graph.slots, graph.size(operands), len(bias))
    placed = Entries(route.leaves[entries.rows], columns, entries.weights)
    return graph.affine(operands, placed, bias, range(0, period, route.groups))


def _copied(graph: TreeGraph, tests: Spread, copies: Copies) -> int:
    entries = Entries(copies.places, copies.sources, np.ones(len(copies.places)))
    return graph.affine(tests.nodes, entries, np.zeros(copies.size), range(copies.reach))


def _cost(route: Route) -> float:
    return route.cost


def _matrix_cost(graph: TreeGraph, height: int, width: int, distances: int, entries: int) -> float:
    pairs = -(-height // graph.slots) * -(-width // graph.slots)
    distances = min(distances, graph.slots, height, width)
    diagonals = min(pairs * distances, entries + distances)
    return diagonals + _BABY_STEP * graph.rotating((height, width), distances)[0]


def _direct(graph: TreeGraph, width: int, entries: int, count: int) -> Route:
    cost = _matrix_cost(graph, graph.rounded(count + 1), width, graph.slots, entries)
    return Route(1, None, np.arange(count), cost)


def _grouped(
    graph: TreeGraph, width: int, rows: Indices, places: Indices, count: int
) -> Iterator[Route]:
    height = graph.rounded(count + 1)
    for groups in (1 << bits for bits in range(1, 9)):
        if max(4 * groups, _GROUPED_SLOTS) > min(graph.slots, width, height) or not len(rows):
            return
        leaves = _dealt(count, groups)
        group = leaves[rows] % groups
        busiest = np.bincount(np.unique(places * groups + group) % groups).max()
        least = graph.rounded(int(busiest) * groups)
        for size in (least, graph.rounded(least + 1)):
            if copies := _copies(graph, places, group, groups, width, size):
                period = min(graph.slots, size, height)
                cost = _matrix_cost(graph, size, width, copies.reach, len(copies.places))
                cost += _matrix_cost(graph, height, size, period // groups, len(rows))
                yield Route(groups, copies, leaves, _LEVEL * cost)


def _copies(
    graph: TreeGraph, places: Indices, group: Indices, groups: int, width: int, size: int
) -> Copies | None:
    """A copy of each place for its group, by linear probing. None if a group has too many.

    Modulo the shorter period, a group has one position in each *window* of `groups`. A copy takes
    the first at or before its test that is free in any repeat of the period.
    """
    period = min(graph.slots, width, size)
    windows, repeats = period // groups, size // period
    pairs, read = np.unique(places * groups + group, return_inverse=True)
    sources, group = np.divmod(pairs, groups)
    # Windows are counted backwards.
    wanted = -((sources - group) // groups) % windows
    order = np.lexsort((wanted, group))
    counts, room = np.bincount(group, minlength=groups), windows * repeats
    if counts.max() > room:
        return None
    # The seats of a group are a circle. One round shows how many of the first are taken by those
    # who go past the end.
    rank = np.arange(len(order)) - (counts.cumsum() - counts)[group[order]]
    apart = 4 * room * group[order]
    lead = np.maximum.accumulate(wanted[order] * repeats - rank + apart) - apart
    past = (lead + rank + 1 - room)[counts.cumsum()[group[order]] - 1]
    seats = np.empty_like(order)
    seats[order] = np.maximum(lead, past) + rank
    found = seats % repeats * period + -(seats // repeats) % windows * groups + group
    reach = min(int((seats // repeats - wanted).max(initial=0) + 1) * groups, period)
    return Copies(size, sources, found, reach, found[read])
