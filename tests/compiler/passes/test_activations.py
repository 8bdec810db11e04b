"""Activations as polynomials: their depth, their accuracy, and the guard on their range."""

import functools

import numpy as np
import pytest

import tenfold
from encrypted import Parties
from estimators import encrypted
from onnx_graphs import Net, reference
from random_graphs import random_network

pytestmark = pytest.mark.filterwarnings("ignore:Inputs within input_range")


def classifier(activation="Relu", count=300):
    net = Net(3)
    hidden = net.op("Gemm", net.input("batch", 6), net.weights(6, 12), net.weights(12))
    scores = net.op("Gemm", net.op(activation, hidden), net.weights(12, 3))
    return net.model(scores), net.weights(count, 6)


@functools.cache
def parties():
    return Parties(*classifier(), agreement=0.97, input_range=(-1e4, 1e4))


def test_encryption_gives_what_the_simulator_does():
    x = parties().samples[:3]
    parties().assert_close(parties().run(x), parties().model.simulate(x))


@pytest.mark.parametrize("activation", ["Relu", "Tanh"])
def test_the_agreement_asked_for_holds_on_other_inputs(activation):
    model, samples = classifier(activation)
    unseen, depths = Net(4).weights(4000, 6), []
    for agreement in (0.9, 0.995):
        compiled = tenfold.compile(model, samples, agreement=agreement)
        same = compiled.simulate(unseen).argmax(1) == reference(model, unseen).argmax(1)
        assert same.mean() >= agreement
        depths.append(compiled.report().depth)
    assert depths[0] < depths[1]


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_keep_their_tolerance(seed):
    model, samples = random_network(seed)
    expected = reference(model, samples)
    tolerance = 0.1 * np.abs(expected).max()
    compiled = tenfold.compile(model, samples, tolerance=tolerance)
    assert np.abs(compiled.simulate(samples) - expected).max() <= tolerance
    if seed < 3:
        assert np.abs(encrypted(compiled, samples[:1]) - expected[:1]).max() <= tolerance


@pytest.mark.parametrize("size", [1, 5, 8])
def test_an_activation_can_be_the_output(size):
    net = Net(1)
    model = net.model(net.op("Softplus", net.op("Add", net.input("batch", size), 0.5)))
    both = Parties(model, 3 * net.weights(40, size), tolerance=0.01)
    x = both.samples[:2]
    assert np.abs(both.run(x) - reference(model, x)).max() <= 0.01


def edge_of_range(model, direction):
    """The largest multiple of `direction` that the simulator accepts."""
    low, high = 0.0, 9.0
    for _ in range(20):
        try:
            model.simulate(direction * (middle := (low + high) / 2))
            low = middle
        except tenfold.RangeError:
            high = middle
    return low


def test_a_hidden_value_beyond_its_range_is_refused_and_one_within_is_not():
    both = parties()
    for direction in np.sign(Net(5).weights(3, 1, 6)).astype(float):
        edge = edge_of_range(both.model, direction)
        both.assert_close(
            both.run(0.99 * edge * direction), both.model.simulate(0.99 * edge * direction)
        )
        for beyond in (1.1 * edge, 9):
            with pytest.raises(tenfold.RangeError, match="activation was fitted on"):
                both.run(beyond * direction)


def test_the_report_needs_no_key_and_survives_saving(tmp_path):
    both = parties()
    report = tenfold.load(both.model.to_bytes()).report()
    fresh = Net(4).weights(4000, 6)
    simulated, original = both.model.simulate(fresh), reference(both.onnx, fresh)
    same = (simulated.argmax(1) == original.argmax(1)).mean()
    assert report.least_agreement <= same == pytest.approx(report.agreement, abs=0.01)
    errors = np.abs(simulated - original).max(axis=1)
    assert np.mean(errors > report.error) < 1 / report.held_out
    assert report.error < 1.5 * errors.max()
    assert [layer.label for layer in report.layers] == ["Gemm", "Relu", "Gemm"]
    request = both.client.encrypt(both.samples[:1])
    sizes = len(both.keys), len(request), len(both.server.run(request))
    stated = both.spec.key_bytes, both.spec.request_bytes, both.spec.reply_bytes
    assert sizes == pytest.approx(stated, rel=0.01)
    assert f"N = {both.spec.ring_degree}" in str(report)
    assert len(report.plot(tmp_path / "plot.png").axes) == 3
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("count", "options", "error", "text"),
    [
        (3, {}, tenfold.ShapeError, "too few"),
        (50, {"tolerance": 1e-7}, tenfold.DepthError, "fall short"),
        (50, {"agreement": 1.5}, tenfold.RangeError, "agreement"),
        (50, {"agreement": "high"}, tenfold.RangeError, "agreement"),
        (50, {"batch": 0}, tenfold.RangeError, "batch"),
        (50, {"batch": 2.5}, tenfold.RangeError, "batch"),
    ],
)
def test_what_cannot_be_met_is_explained(count, options, error, text):
    with pytest.raises(error, match=text):
        tenfold.compile(*classifier(count=count), **options)


def test_the_tolerance_holds_on_a_value_that_few_of_many_samples_have():
    samples = np.random.default_rng(0).exponential(size=(20000, 1))
    model = tenfold.compile(lambda x: tenfold.functions.relu(x - 9), samples, tolerance=0.1)
    assert np.abs(model.simulate(samples) - (samples - 9).clip(0)).max() <= 0.05
    assert model.report().samples == len(samples)


def test_a_guard_of_one_precise_value_has_room_not_to_wrap():
    samples = np.random.default_rng(0).uniform(-1, 1, (300, 1))
    model = tenfold.compile(
        lambda x: np.exp(x / 20), samples, input_range=(-2e3, 2e3), tolerance=1e-5
    )
    # With 2**11 of room, the guard came round to within its bound at these.
    for x in (4.529222787261747, 5.290469795679491):
        with pytest.raises(tenfold.RangeError, match="activation was fitted on"):
            encrypted(model, [[x]])


@pytest.mark.parametrize("value", [0.0, 3.0])
def test_samples_that_are_all_alike_compile(value):
    samples = np.full((20, 3), value)
    model = tenfold.compile(tenfold.functions.sigmoid, samples)
    np.testing.assert_allclose(model.simulate(samples), 1 / (1 + np.exp(-samples)), atol=0.01)
