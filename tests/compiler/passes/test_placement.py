"""Where to bootstrap, against a trial of every set of nodes."""

import itertools
import math
import random

import pytest

from tenfold.compiler.passes import placement
from tenfold.compiler.passes.placement import Work, place
from tenfold.compiler.passes.sawtooth import REFRESH_DEPTH


def cost(nodes, top, refreshed, inside):
    """Infinite if some node would have to start above the `top` level."""
    each = placement._BOOTSTRAP_SWITCHES * placement._switch(top + placement._BOOTSTRAP_LIMBS)
    starts, total = {}, 0.0
    for number, node in reversed(list(enumerate(nodes))):
        readers = [starts[i] for i in starts if number in nodes[i].operands]
        level = max([node.least, *readers])
        if number in refreshed:
            if not 0 < level <= top - REFRESH_DEPTH:
                return math.inf
            level, total = 0, total + each * node.ciphertexts
        if number in inside:
            if level + node.inside > top:
                return math.inf
            starts[number], total = 0, total + each * node.ciphertexts
        elif node.depth is None:
            return math.inf
        else:
            starts[number] = max(level + node.depth, node.least_start)
            total += node.switches * placement._switch(starts[number] - node.depth / 2)
    return total if max(starts.values()) <= top else math.inf


def residual_network(seed):
    draw, nodes = random.Random(seed), [Work((), 0, 0.0, 1, 0)]
    for number in range(1, 8):
        operands = tuple({number - 1, draw.randrange(max(number - 3, 0), number)})
        inside = draw.randint(2, 5) if number % 3 == 0 else None
        depth = None if number == 6 else draw.randint(1, 4)
        sizes = draw.uniform(1, 300), draw.randint(1, 3), draw.choice([-1, 0, 0, 3])
        nodes.append(Work(operands, depth, *sizes, inside, draw.choice([-9, -9, 5])))
    return nodes


@pytest.mark.parametrize("top", [5, 7, 10, 40])
@pytest.mark.parametrize("seed", range(8))
def test_the_placement_is_the_cheapest_of_all(seed, top):
    nodes = residual_network(seed)
    subsets = (x for count in range(8) for x in itertools.combinations(range(1, 8), count))
    least = min(cost(nodes, top, own, inside) for own in subsets for inside in ({6}, {3, 6}))
    if (found := place(nodes, top)) is None:
        assert least == math.inf
    else:
        assert found.cost == pytest.approx(least)
        assert cost(nodes, top, found.refreshed, found.inside) == pytest.approx(least)


def test_a_plain_chain_is_bootstrapped_only_when_its_levels_run_out():
    nodes = [Work((), 0, 0.0, 1, 0), *(Work((i,), 2, 1.0, 1, 0) for i in range(10))]
    assert place(nodes, 9).refreshed == {4, 7}
    assert place(nodes, 20).refreshed == set()
    assert place(nodes, 1) is None
