"""The schedule's tasks, run in NumPy, against the graph that they came from."""

import numpy as np
import pytest
from numpy.polynomial import Chebyshev
from numpy.testing import assert_allclose

from passes import SAMPLES, WIDTH, affine, graph_of, network, node_values, task_values
from tenfold.compiler.ir.graph import Polynomial, Product
from tenfold.compiler.passes.schedule import Action, Refresh, schedule

IDENTITY = np.zeros(WIDTH), (0, np.eye(WIDTH))


@pytest.mark.parametrize("bootstrapped", [None, (), (2, 4)])
@pytest.mark.parametrize("terms", [0, 2, 3, 8, 13, 64])
def test_the_tasks_compute_every_node(terms, bootstrapped):
    graph = network(terms, terms)
    how = Refresh(bound=8.0, guarded=True, arc=0.5)
    order = schedule(graph, 1, None if bootstrapped is None else dict.fromkeys(bootstrapped, how))
    values, expected = task_values(graph, order, SAMPLES), node_values(graph, SAMPLES)
    for task, wanted in zip(order.results + order.outputs, [*expected, expected[-1]], strict=True):
        assert_allclose(values[task], wanted, atol=1e-11 if bootstrapped else 1e-12)
    found = [task.node for task in order.tasks if task.action is Action.BOOTSTRAP]
    assert found == list(bootstrapped or ())


@pytest.mark.parametrize("terms", [0, 3, 64])
def test_only_a_product_is_read_before_its_rescale(terms):
    order = schedule(network(1, terms), 1)
    for number, task in enumerate(order.tasks):
        for place, index in enumerate(task.operands):
            operand = order.tasks[index]
            assert index < number
            if operand.action is Action.PRODUCT:
                assert task.action is Action.AFFINE or task.is_part or place == 0
                assert operand.stage <= task.stage
            else:
                assert operand.stage < task.stage
    assert all(order.tasks[i].action is not Action.PRODUCT for i in order.outputs)


def test_a_square_shares_a_stage_with_the_next_layer_unless_the_program_bootstraps():
    square = Product(0, 0, (WIDTH,), "square")
    graph = graph_of(WIDTH, square, affine(np.zeros(WIDTH), (1, np.eye(WIDTH))))
    assert (schedule(graph, 1).stages, schedule(graph, 1, {}).stages) == (1, 2)


@pytest.mark.parametrize("levels", range(1, 8))
def test_a_polynomial_takes_the_least_depth_and_its_guard_trips_by_its_reach(levels):
    series = np.random.default_rng(levels).normal(size=2**levels)
    graph = graph_of(WIDTH, affine(*IDENTITY), Polynomial(1, series, (WIDTH,), "polynomial", 1.05))
    order = schedule(graph, 1)
    assert order.tasks[order.outputs[0]].stage == 1 + levels

    ((guard, degree),) = order.guards.items()
    inside = task_values(graph, order, SAMPLES)[guard]
    assert_allclose(inside, Chebyshev.basis(degree)(SAMPLES), atol=1e-9)
    # One value at the reach must outweigh all the other slots of its period, each at least -1.
    assert task_values(graph, order, np.full((1, WIDTH), -1.05))[guard].min() > 2 * 8


@pytest.mark.parametrize("arc", [0.4, 1.1, 2.0])
@pytest.mark.parametrize("extent", [WIDTH, 1 << 20])
def test_a_bootstrap_gives_its_value_back_or_trips_its_guard_however_far_it_wraps(arc, extent):
    graph, bound = graph_of(WIDTH, affine(*IDENTITY)), 3.0
    order = schedule(graph, 1, {1: Refresh(bound, True, arc)}, [extent] * 2)
    x = np.linspace(-60 * bound, 60 * bound, 200_000).reshape(-1, WIDTH)
    values, (guard,) = task_values(graph, order, x), order.guards
    assert values[guard][np.abs(x) <= bound].max() <= 1 / 4
    # Anything less, in one slot, could be lost in the mean of the others.
    passes = values[guard] < 2 * extent
    assert np.abs(x[passes]).max() < 1.3 * bound
    assert (
        np.abs(values[order.outputs[0]] - x)[passes].max()
        < 16 * bound * np.tan(arc / 4) ** 15 + 1e-11
    )
