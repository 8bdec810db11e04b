"""Python functions as models, against NumPy."""

import math

import numpy as np
import pytest
from scipy.signal import correlate
from scipy.special import expit

import tenfold
from onnx_graphs import Net
from tenfold import functions
from tenfold.compiler.frontends.choice import read_model
from tracing import activations, assert_gives, samples

W = Net().weights(4, 3)


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (lambda x: (x @ W + 0.5) ** 3 - 1, 0),
        (lambda x: x @ x.transpose(0, 2, 1) / 4, 0),
        (lambda x: x - x.mean(axis=(1, 2), keepdims=True), 0),
        (lambda x: (x * x).sum(axis=1)[:, ::-1], 0),
        (lambda x: np.concatenate([x[:, 0], np.ones((len(x), 2)), x[:, 1, 1:]], axis=1), 0),
        (lambda x: (x.T * W[:, :2, None]).T.reshape(len(x), -1), 0),
        (lambda x: np.polyval([2, 0, -1, 0.5], x), 0),
        (lambda x: (np.where(W.T[0] > 0, x, 2.0), -x), 0),
        (lambda x: np.tanh(x @ W) @ W.T, 1),
        (lambda x: x / (1 + np.exp(-x)) * 1, 1),
        (lambda x: np.log(np.sqrt(x * x + 1)), 1),
        (lambda x: np.minimum(np.maximum(x, 0), 0.5) + abs(x), 1),
        (lambda x: np.maximum(x[:, 0], x[:, 1]), 1),
    ],
)
def test_a_function_gives_what_numpy_does(function, count):
    x = samples(2, 4)
    traced = read_model(function, x)
    assert_gives(traced, function(x))
    assert len(activations(traced.graph)) == count


@pytest.mark.parametrize(
    ("function", "plain"),
    [
        (lambda x: x * functions.sigmoid(x, (-8, 8), depth=3), lambda x: x * expit(x)),
        (lambda x: functions.relu(x.within(-1, 1)), lambda x: x.clip(0)),
        (lambda x: functions.apply(math.cos, x), np.cos),
        (lambda x: functions.Approximation(np.sin, (-1, 1), depth=2)(x), np.sin),
        (lambda x: functions.greater(x, 0.0, gap=1e-4), lambda x: (x > 0) * 1.0),
    ],
)
def test_tenfolds_functions_become_activations(function, plain):
    traced = read_model(function, samples(4))
    assert_gives(traced, plain(samples(4)))
    assert len(activations(traced.graph)) == 1
    assert traced.classify


@pytest.mark.parametrize(
    ("function", "plain"),
    [
        (lambda x: functions.log(x, (0.5, 10)), np.log),
        (lambda x: 2 / x.within(0.5, 10), lambda x: 2 / x),
        (lambda x: functions.apply(math.sqrt, x - 0.5, (0, 10)), lambda x: np.sqrt(x - 0.5)),
    ],
)
def test_a_stated_interval_keeps_the_fit_within_a_domain(function, plain):
    x = np.linspace(0.6, 10, 32)[:, None]
    model = tenfold.compile(function, x, tolerance=0.02)
    assert np.abs(model.simulate(x) - plain(x)).max() <= 0.02
    with pytest.raises(tenfold.RangeError, match="stated interval"):
        tenfold.compile(function, x - 0.2)


def answers(model):
    """The simulator, and the model really encrypted."""
    client = tenfold.Client(model.spec)
    server = tenfold.Server(model, client.evaluation_keys())
    return model.simulate, lambda x: client.decrypt(server.run(client.encrypt(x)))


@pytest.mark.parametrize(
    ("function", "plain"),
    [
        (lambda x: functions.log(x, (0.5, 10)), np.log),
        (lambda x: np.sqrt(x.within(0.5, 10)), np.sqrt),
        (lambda x: 1 / x.within(0.5, 10), np.reciprocal),
    ],
)
def test_an_input_outside_a_stated_interval_is_refused(function, plain):
    model = tenfold.compile(function, np.linspace(0.5, 10, 32)[:, None], input_range=(0, 10))
    with pytest.raises(tenfold.RangeError):
        model.simulate([[0.2]])
    assert abs(model.simulate([[0.5]]) - plain(0.5)) <= model.spec.outputs[0].error
    if plain is np.log:
        with pytest.raises(tenfold.RangeError):
            answers(model)[1]([[0.2]])


def test_a_comparison_refuses_a_tie_unless_its_gap_is_stated():
    x = np.array([[0.0], [30], [55], [75], [120]] * 2)
    sharp = tenfold.compile(lambda x: np.where(x.within(0, 120) >= 65, 3, 1), x)
    assert np.abs(sharp.simulate(x) - np.where(x >= 65, 3, 1)).max() <= sharp.spec.outputs[0].error
    with pytest.raises(tenfold.RangeError):
        sharp.simulate([[65.0]])
    smooth = tenfold.compile(lambda x: np.where(1 - functions.greater(x, 65, gap=10), 1, 3), x)
    assert smooth.simulate([[65.0]]) == pytest.approx(2, abs=0.1)


def test_a_condition_that_is_not_0_or_1_is_refused():
    x = np.array([[0.0], [1]] * 4)
    model = tenfold.compile(lambda x: np.where(x, 10, 20), x, input_range=(0, 2))
    assert np.abs(model.simulate(x) - np.where(x, 10, 20)).max() <= model.spec.outputs[0].error
    with pytest.raises(tenfold.RangeError):
        model.simulate([[2.0]])


def test_convolution_and_pooling():
    x, kernels = samples(2, 6, 6), Net().weights(3, 2, 3, 3)
    traced = read_model(lambda x: functions.relu(x.conv2d(kernels, W[0])).avg_pool2d(2), x)
    maps = (
        np.concatenate([correlate(x, k[None], "valid") for k in kernels], 1) + W[0, :, None, None]
    )
    assert_gives(traced, maps.clip(0).reshape(8, 3, 2, 2, 2, 2).mean(axis=(3, 5)))


def test_named_inputs_and_outputs_under_encryption():
    def function(query, item, scale=0.5):
        return {"score": (query * item).sum(axis=1) * scale, "gap": (query - item) @ W}

    data = {"item": samples(4), "query": Net(2).weights(8, 4)}
    model = tenfold.compile(function, data)
    assert [info.name for info in model.spec.inputs] == ["query", "item"]
    assert [info.name for info in model.spec.outputs] == ["score", "gap"]
    client = tenfold.Client(model.spec)
    got = client.decrypt(tenfold.Server(model, client.evaluation_keys()).run(client.encrypt(data)))
    for y, wanted, info in zip(got, function(**data).values(), model.spec.outputs, strict=True):
        assert np.abs(y - wanted).max() <= info.tolerance


@pytest.mark.parametrize("x", [samples(4), np.ones((8, 4)), np.zeros((1, 4))])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - x.mean(axis=0),
        lambda x: x.sum(),
        lambda x: x[0],
        lambda x: x[:1],
        lambda x: x[::-1],
        lambda x: x @ x.T,
        lambda x: x / len(x),
        lambda x: x.reshape(1, -1),
        lambda x: x.reshape(1, 4),
        lambda x: np.roll(x, 1),
    ],
)
def test_mixing_samples_is_refused(function, x):
    with pytest.raises(tenfold.UnsupportedError, match=r"does not keep the samples .* apart"):
        read_model(function, x)


@pytest.mark.parametrize(
    ("function", "error", "text"),
    [
        (lambda x: x @ W.T, tenfold.ShapeError, r"batch of one sample, of shape \(1, 4\)"),
        (lambda x, y: x * y, tenfold.ShapeError, "tuple or dict"),
        (lambda x: 1.0, tenfold.UnsupportedError, "returned a float"),
        (lambda x: x if x else -x, tenfold.UnsupportedError, "hidden"),
        (lambda x: x.context.decrypt(x), tenfold.UnsupportedError, "no keys"),
        (lambda x: x.context.precompute(1), tenfold.UnsupportedError, "no keys"),
        (lambda x: x.to_bytes(), tenfold.UnsupportedError, "no keys"),
        (lambda x: x + tenfold.Context().encrypt(1), tenfold.UnsupportedError, "no keys"),
        (lambda x: x > 0, tenfold.RangeError, "gap="),
        (lambda x: np.log(x), tenfold.RangeError, "NaN"),
        (lambda x: x * np.nan, tenfold.RangeError, "NaN"),
        (42, tenfold.UnsupportedError, "cannot read a model from int"),
    ],
)
def test_bad_function(function, error, text):
    with pytest.raises(error, match=text):
        read_model(function, samples(4))
