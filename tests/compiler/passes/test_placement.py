"""Where to bootstrap, against a trial of every set of nodes."""

import itertools
import math
import random

import pytest

from tenfold.compiler.passes import placement
from tenfold.compiler.passes.placement import Work, place


def cost(nodes, top, chosen):
    """Infinite if some node would have to start above the `top` level."""
    starts, total = {}, 0.0
    for number, node in reversed(list(enumerate(nodes))):
        readers = [starts[i] for i in starts if number in nodes[i].operands]
        level = max([node.least, *readers])
        if number in chosen:
            if level <= 0 or node.least_refreshed > top:
                return math.inf
            each = placement._switch(top + placement._BOOTSTRAP_LIMBS)
            level, total = 0, total + placement._BOOTSTRAP_SWITCHES * each * node.ciphertexts
        starts[number] = level + node.depth
        total += node.switches * placement._switch(level + node.depth / 2)
    return total if max(starts.values()) <= top else math.inf


def residual_network(seed):
    draw, nodes = random.Random(seed), [Work((), 0, 0.0, 1, 0, 0)]
    for number in range(1, 9):
        operands = tuple({number - 1, draw.randrange(max(number - 3, 0), number)})
        sizes = draw.randint(1, 4), draw.uniform(1, 300), draw.randint(1, 3)
        nodes.append(Work(operands, *sizes, draw.choice([-1, 0, 0, 3]), draw.choice([0, 0, 6])))
    return nodes


@pytest.mark.parametrize("top", [3, 5, 8, 40])
@pytest.mark.parametrize("seed", range(8))
def test_the_placement_is_the_cheapest_of_all(seed, top):
    nodes = residual_network(seed)
    subsets = (x for count in range(9) for x in itertools.combinations(range(1, 9), count))
    least, found = min(cost(nodes, top, subset) for subset in subsets), place(nodes, top)
    if found is None:
        assert least == math.inf
    else:
        assert found.cost == pytest.approx(least)
        assert cost(nodes, top, found.refreshed) == pytest.approx(least)


def test_a_plain_chain_is_bootstrapped_only_when_its_levels_run_out():
    nodes = [Work((), 0, 0.0, 1, 0, 0), *(Work((i,), 2, 1.0, 1, 0, 0) for i in range(9))]
    assert place(nodes, 6).refreshed == {3, 6}
    assert place(nodes, 18).refreshed == set()
    assert place(nodes, 1) is None
