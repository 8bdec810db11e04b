"""Proved and calibrated ranges, against the corners of the input range and points within it."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tenfold
from passes import SAMPLES, WIDTH, affine, graph_of, network, node_values, ranges_of
from tenfold.compiler.ir.graph import Activation
from tenfold.compiler.passes.proofs import prove_ranges

BOX = [(np.full(WIDTH, -1.0), np.ones(WIDTH))]
CORNERS = np.array(list(itertools.product([-1.0, 1.0], repeat=WIDTH)))
POINTS = np.vstack([CORNERS, np.random.default_rng(1).uniform(-1, 1, (5000, WIDTH))])


def test_a_layers_proved_range_is_reached_at_the_corners():
    graph = network()
    values = node_values(graph, CORNERS)[1]
    assert_allclose(prove_ranges(graph, BOX)[1], [values.min(0), values.max(0)])


@pytest.mark.parametrize("terms", [0, 16])
@pytest.mark.parametrize("seed", range(4))
def test_no_input_leaves_a_proved_range(seed, terms):
    graph = network(seed, terms)
    ranges = prove_ranges(graph, BOX)
    for (low, high), values in zip(ranges, node_values(graph, POINTS), strict=True):
        assert (low - 1e-12 <= values).all()
        assert (values <= high + 1e-12).all()


def test_an_activations_range_includes_its_turning_points():
    layer = affine([0.0, 1.5, 4.0], (0, [[1.0], [1.0], [3.0]]))
    graph = graph_of(1, layer, Activation(1, np.sin, (3,), "sin"))
    values = node_values(graph, np.linspace(-1, 1, 100_001)[:, None])[2]
    proved = prove_ranges(graph, [(np.array([-1.0]), np.array([1.0]))])[2]
    assert_allclose(proved, [values.min(0), values.max(0)], atol=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_bounds_are_powers_of_two_with_room_above_the_samples(seed):
    graph = network(seed)
    ranges = ranges_of(graph)
    peaks = np.array([np.abs(values).max() for values in node_values(graph, SAMPLES)])
    bounds, proved = np.array(ranges.bounds[1:]), np.array(ranges.proved[1:])
    assert (np.log2(bounds) % 1 == 0).all()
    assert (np.minimum(2 * peaks[1:], proved) <= bounds).all()
    assert (bounds < 2 * proved).all()
    assert 2.0**-12 < ranges.tolerances[0] / peaks[-1] <= 2.0**-11

    (probes,) = ranges.probes
    assert np.abs(probes).max() <= 1 + 1e-12
    assert peaks[-1] <= np.abs(node_values(graph, probes)[-1]).max() <= ranges.bounds[-1]


def test_values_beyond_any_scale_are_refused():
    with pytest.raises(tenfold.RangeError, match="'layer' reaches magnitudes"):
        ranges_of(graph_of(WIDTH, affine([0.0], (0, np.full((1, WIDTH), 1e60)))))
