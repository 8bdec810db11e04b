"""Work that is known to be too large is refused before it is done."""

import tracemalloc

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier

import tenfold
from onnx_graphs import build
from tenfold import functions
from tenfold._util import memory
from tenfold.compiler import pipeline
from tenfold.compiler.frontends.choice import read_model
from tenfold.compiler.options import Options


def assert_refused_early(message, model, samples, **options):
    tracemalloc.start()
    try:
        with pytest.raises(tenfold.UnsupportedError, match=message):
            tenfold.compile(model, samples, **options)
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


def forest(rows):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 2))
    return ExtraTreesClassifier(5, random_state=0).fit(x, random.random(rows) < 0.5), x[:8]


def test_a_forest_beyond_the_memory_option():
    message = r"splits needs at least .* memory= allows 2.0 GiB. Fit fewer"
    assert_refused_early(message, *forest(120_000), memory=2 << 30)
    # A small one is left to the exact figure of its server.
    assert read_model(*forest(20), Options(memory=1 << 20)).graph.inputs


def mirrored(net, x):
    """No contraction does this, so the next layer is folded as a sparse matrix."""
    return net.op("Pad", x, [0, 0, 1, 0, 0, 1], mode="reflect")


@pytest.mark.parametrize(
    ("shape", "body", "message"),
    [
        (
            (1, 4000),
            lambda n, x: n.op("Conv", mirrored(n, x), n.weights(4, 1, 2000)),
            "conv1.*a layer of",
        ),
        (
            (1, 8000),
            lambda n, x: n.op("AveragePool", mirrored(n, x), kernel_shape=[4000]),
            "a layer of",
        ),
        ((200_000,), lambda n, x: n.op("Neg", x), "compiling this model"),
    ],
)
def test_a_model_beyond_the_process(monkeypatch, shape, body, message):
    monkeypatch.setattr(memory, "available_memory", lambda: 256 << 20)
    assert_refused_early(message, build((1, *shape), body), np.ones((1, *shape)))


def test_a_maximum_of_millions_of_values():
    options = {"kernel_shape": [60, 80], "strides": [10, 20], "dilations": [10, 10]}
    model = build((1, 1, 1000, 1000), lambda n, x: n.op("MaxPool", x, pads=[10, 20] * 2, **options))
    assert_refused_early("values to compare", model, np.ones((8, 1, 1000, 1000)))


def test_a_model_beyond_the_users_patience():
    weights = np.ones((400, 400), np.float32)

    def deep(x):
        for _ in range(20):
            x = functions.tanh(x @ weights)
        return x

    message = r"take about [\d.]+ seconds, and the limit is 1 seconds.* insist with patience=\d+"
    assert_refused_early(message, deep, np.ones((200, 400)), patience=1)


def test_the_estimate_of_memory_is_near_the_peak():
    random = np.random.default_rng(0)
    weights, samples = random.normal(size=(300, 4000)) / 20, random.normal(size=(1500, 300))
    traced = read_model(lambda x: (x @ weights) ** 2, samples)
    tracemalloc.start()
    try:
        pipeline.build(traced, Options())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= pipeline.foresee(traced, Options())[1].memory <= 4 * peak
