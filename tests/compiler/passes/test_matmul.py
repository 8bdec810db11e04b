"""Compiled products of two encrypted values, run encrypted and held against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tenfold
from encrypted import Parties
from onnx_graphs import Net
from tenfold import functions
from tenfold.compiler import pipeline
from tenfold.compiler.frontends.choice import read_model
from tenfold.compiler.lowering.packing import pack

RANDOM = np.random.default_rng(0)
Q, K, V = RANDOM.uniform(-0.5, 0.5, (3, 6, 6))


def transposed(x):
    return x.transpose(0, 2, 1)


def attention(x):
    """Two heads, with no softmax."""
    q, k, v = ((x @ w).reshape(len(x), -1, 2, 3).transpose(0, 2, 1, 3) for w in (Q, K, V))
    return (q @ k.transpose(0, 1, 3, 2) @ v).transpose(0, 2, 1, 3).reshape(x.shape) @ Q + x


@pytest.fixture
def unbootstrapped(monkeypatch):
    """The search for bootstrapping's parameters would take most of the time."""
    monkeypatch.setattr(pipeline, "should_bootstrap", lambda *_: False)


@pytest.mark.usefixtures("tiny_ring", "unbootstrapped")
@pytest.mark.parametrize(
    ("function", "shape", "options"),
    [
        (lambda x: x @ x, (8, 8), {}),
        (lambda x: transposed(x) @ x, (21, 5), {"tolerance": 1e-7}),
        (lambda x: x @ transposed(x + 1), (19, 20), {}),
        (lambda x: (x * x) @ (300 * transposed(x)), (3, 7), {"batch": 4}),
        (lambda x: x[:, :, 1:] @ x[:, :5, :1] * 1e-4, (30, 6), {"shareable": True}),
        (lambda x: np.einsum("bhij,bj->bih", x, x[:, 0, 0]), (3, 4, 5), {"batch": 64}),
        (lambda x: np.einsum("bij,bkj->bki", x[:, :1], x), (4, 4), {}),
        (lambda x: x @ transposed(x[:, ::-1] / 1e3 + 1) @ x, (5, 6), {}),
        (attention, (5, 6), {}),
        (attention, (5, 6), {"batch": 2, "encrypted_weights": True}),
    ],
)
def test_a_stored_model_gives_what_numpy_does(function, shape, options):
    x = RANDOM.uniform(-1, 1, (40, *shape))
    both = Parties(function, x, **options)
    model = both.model
    if options.get("encrypted_weights"):
        model = model.encrypt_weights(both.client.public_key())
    both.server = tenfold.Server(tenfold.load(model.to_bytes()), both.keys)
    both.assert_close(both.run(x[:5]), function(x[:5]))
    assert_allclose(both.model.simulate(x), function(x), rtol=1e-9, atol=1e-9)


def test_an_onnx_product_of_two_inputs_on_a_secure_ring():
    net = Net()
    a, b = net.input("batch", 2, 12, 20), net.input("batch", 20, 7)
    product = net.op("MatMul", a, net.op("Unsqueeze", b, net.constant([1])))
    samples = net.weights(20, 2, 12, 20), net.weights(20, 20, 7)
    Parties(net.model(product), samples).check(tuple(x[:1] for x in samples))


@pytest.mark.usefixtures("tiny_ring")
def test_products_between_activations_and_bootstraps():
    def deep(x, tanh=functions.tanh):
        for _ in range(7):
            x = tanh(x @ transposed(x) @ Q / 2 + x)
        return x

    x = RANDOM.uniform(-1, 1, (60, 6, 6))
    both = Parties(deep, x, tolerance=0.01)
    assert both.model.report().bootstraps
    both.assert_close(both.run(x[:1]), both.model.simulate(x[:1]))
    assert np.abs(both.model.simulate(x) - deep(x, np.tanh)).max() <= both.spec.outputs[0].error


@pytest.mark.parametrize("side", [30, 64, 100])
def test_the_rotations_grow_as_the_root_of_the_size(side):
    x = RANDOM.uniform(-1, 1, (2, side, side))
    graph = read_model(lambda x: (x @ x).sum(1), x).graph
    (plan,) = pack(graph, 8192, 1).products.values()
    assert plan.rotations <= 8 * 2 ** np.ceil(np.log2(side))
