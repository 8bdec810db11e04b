"""Modulus chains, held to what CKKS asks of its primes and to what the noise model asked for."""

import math

import pytest

from passes import DEGREE, MODULUS_BITS, network, planned
from tenfold.compiler.passes.chain import choose_chains, least_bits
from tenfold.compiler.passes.schedule import Action


@pytest.fixture(scope="module", params=[(0, 2.0**-8), (0, 2.0**-30), (16, 2.0**-12)])
def found(request):
    terms, tolerance = request.param
    plan = planned(network(3, terms), tolerance)
    chains = list(choose_chains(plan.order, DEGREE, MODULUS_BITS, plan.needs))
    assert chains
    return plan, chains


def test_the_primes_are_distinct_have_an_ntt_and_are_secure(found):
    plan, chains = found
    for chain in chains:
        primes = chain.primes + chain.special
        assert len(set(primes)) == len(primes)
        assert all(p % (2 * DEGREE) == 1 and p < 2**50 for p in primes)
        assert all(pow(base, p - 1, p) == 1 for p in primes for base in (2, 3, 5, 7))
        assert least_bits(plan.order) <= math.prod(primes).bit_length() <= MODULUS_BITS


def test_every_task_has_the_limbs_and_the_scales_that_it_needs(found):
    plan, chains = found
    tasks = plan.order.tasks
    for chain in chains:
        left = [
            limbs - drops * (task.action is not Action.PRODUCT)
            for task, limbs, drops in zip(tasks, chain.limbs, chain.drops, strict=True)
        ]
        for number, (task, need) in enumerate(zip(tasks, plan.needs.tasks, strict=True)):
            scale, given = chain.scales[number], [chain.scales[i] for i in task.operands]
            assert all(left[i] >= chain.limbs[number] for i in task.operands)
            assert scale >= need.scale(0)
            if task.action is Action.PRODUCT:
                assert scale == pytest.approx(math.prod(given), rel=1e-14)
                continue
            before = scale * math.prod(chain.primes[left[number] : chain.limbs[number]])
            for i, own, least in zip(task.operands, given, need.weight_scales, strict=False):
                if task.action is Action.COMBINE and tasks[i].action is Action.PRODUCT:
                    # Only a whole number multiplies it exactly.
                    assert before / own == pytest.approx(max(round(before / own), 1), rel=1e-12)
                else:
                    assert before / own >= least * (1 - 1e-12)
        for task in plan.order.outputs:
            assert left[task] >= chain.base
            size = 2 * chain.scales[task] * plan.ranges.bounds[-1]
            assert size < math.prod(chain.primes[: chain.base])


def test_a_small_modulus_has_no_chain(found):
    plan, _ = found
    assert list(choose_chains(plan.order, DEGREE, 109, plan.needs)) == []
