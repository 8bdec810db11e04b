"""Fourier series and composites, against the functions that they stand for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from encrypted import Parties
from onnx_graphs import Net, reference
from passes import WIDTH, affine, graph_of, task_values
from tenfold.compiler import pipeline
from tenfold.compiler.ir.graph import Activation, Polynomial
from tenfold.compiler.ir.series import Composite
from tenfold.compiler.passes.approximation.composites import expanded
from tenfold.compiler.passes.approximation.fitting import Fitter
from tenfold.compiler.passes.approximation.fourier import FourierFitter
from tenfold.compiler.passes.approximation.intervals import Span
from tenfold.compiler.passes.proofs import prove_ranges
from tenfold.compiler.passes.schedule import guard_weight, schedule

LOW, HIGH = -7.0, 4.0
VALUES = np.random.default_rng(0).normal(-1, 1.5, 5000).clip(LOW, HIGH)
KINKED = {
    "relu": lambda x: np.maximum(x, 0),
    "leaky": lambda x: np.maximum(x, 0.2 * x),
    "raised": lambda x: 3 - np.abs(x + 2),
}
FUNCTIONS = KINKED | {"tanh": np.tanh, "exp": np.exp}


def fitter(kind, function, values=VALUES, floor=-np.inf):
    node, span = Activation(1, function, (WIDTH,), "f"), Span(LOW, HIGH, floor, np.inf)
    return kind(node, span, values, guard_weight(WIDTH, [WIDTH], 1))


def after_identity(node):
    return graph_of(WIDTH, affine(np.zeros(WIDTH), (0, np.eye(WIDTH))), node)


@pytest.mark.parametrize("values", [VALUES, None], ids=["typical", "minimax"])
@pytest.mark.parametrize("levels", [3, 5])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_whatever_passes_a_bootstraps_guard_is_within_the_stated_error(name, levels, values):
    own = fitter(FourierFitter, FUNCTIONS[name], values)
    fit, x = own.fit(levels), np.linspace(-12, 12, 100_000).reshape(-1, WIDTH)
    graph = after_identity(fit.polynomial)
    order = schedule(graph, 1, {})
    tasks, (guard,) = task_values(graph, order, x), order.guards
    got, inside = tasks[order.outputs[0]], np.abs(x) <= 1
    assert tasks[guard][inside].max() <= 1 / 4
    assert_allclose(got[inside], fit.polynomial.function(x[inside]), atol=1e-10)
    passes = tasks[guard] < 2 * 8
    assert np.abs(x[passes]).max() < fit.polynomial.reach
    assert (
        np.abs(got[passes] - FUNCTIONS[name](own.middle + own.radius * x[passes])).max()
        <= fit.worst
    )


@pytest.mark.parametrize("name", ["relu", "tanh"])
def test_a_fourier_series_does_with_a_level_less_than_a_polynomial(name):
    fourier, plain = (fitter(kind, FUNCTIONS[name]) for kind in (FourierFitter, Fitter))
    assert fourier.fit(4).typical < plain.fit(5).typical


def test_no_fourier_series_is_offered_where_its_guard_would_let_a_value_leave_the_domain():
    root = fitter(FourierFitter, lambda x: np.sqrt(np.maximum(x + 7.01, 0)), floor=-7.01)
    assert root.fit(5).worst == np.inf


@pytest.mark.parametrize("levels", [11, 14])
@pytest.mark.parametrize("name", KINKED)
def test_a_composite_beats_any_polynomial_of_a_level_less_as_one_node_or_many(name, levels):
    own = fitter(Fitter, KINKED[name])
    fit = own.fit(levels)
    assert isinstance(fit.polynomial, Composite)
    random, kink = np.random.default_rng(0), fit.polynomial.kink
    x = np.r_[random.uniform(-1, 1, 50_000), kink + random.normal(0, 2.0**-levels, 5000)]
    error = np.abs(fit.polynomial.function(x) - KINKED[name](own.middle + own.radius * x))
    # Bernstein's bound for |x|, whose slope changes by 2.
    jump = abs(np.diff(np.diff(KINKED[name](np.array([LOW - 1, LOW, HIGH, HIGH + 1])))[::2])[0])
    assert error.max() <= fit.worst < 0.28 / 2 ** (levels - 1) * own.radius * jump
    graph, batch = expanded(after_identity(fit.polynomial))[0], x.reshape(-1, WIDTH)
    order = schedule(graph, 1)
    got = task_values(graph, order, batch)[order.outputs[0]]
    assert_allclose(got.ravel(), fit.polynomial.function(x), atol=1e-8)


def test_a_smooth_function_has_no_composite():
    assert fitter(Fitter, np.tanh).most_levels == Fitter.SERIES_LEVELS


@pytest.mark.parametrize("bootstraps", [False, True])
def test_a_maximum_finer_than_any_one_polynomial_is_met_encrypted(
    monkeypatch, tiny_ring, bootstraps
):
    monkeypatch.setattr(pipeline, "must_bootstrap", lambda *_: bootstraps)
    samples = np.random.default_rng(0).uniform(-1, 1, (100, 2))
    parties = Parties(
        lambda x: np.maximum(x[..., :1], x[..., 1:]), samples, tolerance=1.5e-4, input_range=(-1, 1)
    )
    assert bool(parties.spec.bootstrapping) == bootstraps
    x = np.array([[0.3, 0.3], [0.3, 0.3002], [-1, 1], [1, -0.9]])
    assert np.abs(parties.run(x) - x.max(axis=1, keepdims=True)).max() <= 1.5e-4


def test_a_deep_network_bootstraps_in_the_smaller_ring_with_the_parameters_that_users_get():
    net = Net(3)
    x = net.input("batch", 8)
    for _ in range(6):
        x = net.op("Tanh", net.op("Gemm", x, net.weights(8, 8, scale=1.2), net.weights(8)))
    network, samples = net.model(net.op("Gemm", x, net.weights(8, 8))), net.weights(100, 8)
    parties = Parties(network, samples, task="regression")
    spec = parties.spec
    assert (spec.ring_degree, spec.security, spec.bootstrapping.failure) == (32768, 128, 0)
    assert spec.modulus_bits <= 868
    assert spec.request_bytes + spec.reply_bytes < 1e6
    result = parties.run(samples[:1])
    parties.assert_close(result, parties.model.simulate(samples[:1]))
    assert np.abs(result - reference(network, samples[:1])).max() <= spec.outputs[0].error


def test_a_proved_range_covers_what_the_guard_lets_pass():
    steep = Polynomial(1, np.r_[0, 0, 0, 0, 1.0], (WIDTH,), "steep", reach=1.2)
    low, high = prove_ranges(after_identity(steep), [(np.array([-9.0]), np.array([9.0]))])[-1]
    assert low.max() <= -1
    assert high.min() >= np.cosh(4 * np.arccosh(1.2))
