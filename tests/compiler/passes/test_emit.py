"""Emitted programs, which the core checks and simulates, against NumPy on the graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tenfold
from passes import DEGREE, MODULUS_BITS, SAMPLES, network, node_values, planned
from tenfold import _native
from tenfold.compiler.passes.chain import choose_chains
from tenfold.compiler.passes.emit import Public, emit

PUBLIC = Public("", "{}", False)


@pytest.mark.parametrize("group_size", [1, 16])
@pytest.mark.parametrize("terms", [0, 3, 16])
def test_the_program_computes_the_graph_and_states_its_ranges(terms, group_size):
    graph = network(4, terms)
    plan = planned(graph, 2.0**-12, group_size)
    chain = next(choose_chains(plan.order, DEGREE, MODULUS_BITS, plan.needs))
    model = tenfold.Model(_native.Model(emit(plan.packed, plan.order, plan.ranges, chain, PUBLIC)))
    assert_allclose(model.simulate(SAMPLES[:20]), node_values(graph, SAMPLES[:20])[-1], atol=1e-9)

    spec, (output,) = model.spec, model.spec.outputs
    assert (spec.ring_degree, spec.batch, list(spec.primes)) == (DEGREE, group_size, chain.primes)
    assert (output.shape, output.tolerance) == ((3,), 2.0**-12)
    assert output.bound >= np.abs(node_values(graph, SAMPLES)[-1]).max()
    with pytest.raises(tenfold.RangeError):
        model.simulate(SAMPLES[:1] + 2.5)


def test_the_core_refuses_a_chain_with_a_prime_too_few():
    plan = planned(network())
    chain = next(choose_chains(plan.order, DEGREE, MODULUS_BITS, plan.needs))
    with pytest.raises(tenfold.FormatError):
        emit(plan.packed, plan.order, plan.ranges, chain._replace(primes=chain.primes[:-1]), PUBLIC)
