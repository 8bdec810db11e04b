"""The noise model, against finite differences and against noise that NumPy really adds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tenfold
from passes import SAMPLES, network, planned, task_values
from tenfold.compiler.passes.needs import DEVIATIONS
from tenfold.compiler.passes.schedule import schedule
from tenfold.compiler.passes.sensitivity import Sensitivity


@pytest.mark.parametrize("node", range(7))
def test_a_gain_is_the_largest_norm_of_an_outputs_gradient(node):
    graph, x, tolerance = network(), SAMPLES[:10], 0.01
    order = schedule(graph, 1)

    def moved(step):
        def disturb(number, value):
            return value + step if number == order.results[node] else value

        return task_values(graph, order, x, disturb)[order.outputs[0]]

    steps = 1e-6 * np.eye(graph.nodes[node].size)
    jacobian = np.array([(moved(step) - moved(-step)) / 2e-6 for step in steps])
    expected = np.linalg.norm(jacobian, axis=0).max(axis=1) / tolerance
    assert_allclose(Sensitivity(graph, [x], [tolerance]).at(node), expected, rtol=1e-6)


@pytest.mark.parametrize("terms", [0, 16])
@pytest.mark.parametrize("group_size", [1, 64])
def test_at_the_least_scales_the_tolerance_is_twelve_deviations_away(terms, group_size):
    tolerance, random = 2.0**-20, np.random.default_rng(0)
    plan = planned(network(2, terms), tolerance, group_size)
    graph, order = plan.packed.graph, plan.order
    x = np.repeat(plan.packed.arrange(0, plan.ranges.probes[0]), 300, axis=0)

    def disturb(number, value):
        """A slot's real part has N/2 coefficients' variance, and decryption averages repeats."""
        need = plan.needs.tasks[number]
        if not need.variance:
            return value
        deviation = np.sqrt(
            need.variance * plan.packed.period(order.tasks[number].node) * group_size
        )
        return value + random.normal(0, deviation / need.scale(0), value.shape)

    noisy, exact = task_values(graph, order, x, disturb), task_values(graph, order, x)
    errors = (noisy[order.outputs[0]] - exact[order.outputs[0]]).reshape(-1, 300, 3)
    # Far below that, the scales would waste bits of the modulus.
    assert 1 / 8 < errors.std(axis=1).max() * DEVIATIONS / tolerance <= 1


def test_a_tolerance_finer_than_doubles_is_refused():
    with pytest.raises(tenfold.RangeError, match="more precise than double"):
        planned(network(), 2.0**-60)
