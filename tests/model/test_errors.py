"""Bad input raises the documented error, with its cause and its fix."""

from types import SimpleNamespace

import numpy as np
import pytest

import tenfold
from encrypted import Parties, perceptron
from onnx_graphs import Net
from rewriting import messages, rewritten
from tenfold import _native


@pytest.fixture(params=["encrypt", "simulate"])
def take(request, small):
    return small.client.encrypt if request.param == "encrypt" else small.model.simulate


@pytest.mark.parametrize(
    ("x", "text"),
    [
        (np.zeros(6), "Add a batch axis"),
        (np.zeros((2, 5)), r"takes \(batch, 6\)"),
        (np.zeros((1, 2, 3)), "Reshape it"),
        (1.0, "has shape"),
        ([[0] * 6, [0]], "rows of one length"),
        ({"y": np.zeros((1, 6))}, "Give exactly"),
    ],
)
def test_a_wrong_shape(take, x, text):
    with pytest.raises(tenfold.ShapeError, match=text):
        take(x)


@pytest.mark.parametrize("value", ["0.5", 1j])
def test_values_that_are_not_real_numbers(take, value):
    with pytest.raises(tenfold.FormatError, match="not real numbers"):
        take([[value] * 6])


@pytest.mark.parametrize(
    ("value", "text"),
    [(np.nan, "NaN"), (-np.inf, "infinite"), (7654.0, "outside the compiled range.*input_range")],
)
def test_a_bad_value_is_located_and_not_quoted(take, value, text):
    x = np.zeros((3, 6))
    x[2, 4] = value
    with pytest.raises(tenfold.RangeError, match=f"element 4 of sample 2 .*{text}") as caught:
        take(x)
    assert "7654" not in str(caught.value)


def test_inputs_with_different_numbers_of_samples():
    net = Net()
    y = net.op("Add", net.input("batch", 2), net.input("batch", 2))
    model = tenfold.compile(net.model(y), (net.weights(4, 2), net.weights(4, 2)))
    with pytest.raises(tenfold.ShapeError, match="different numbers of samples"):
        model.simulate((np.zeros((2, 2)), np.zeros((3, 2))))


def test_data_under_another_key(small):
    other, x = tenfold.Client(small.spec), small.samples[:1]
    with pytest.raises(tenfold.KeyMismatchError, match="another client's key"):
        small.server.run(other.encrypt(x))
    with pytest.raises(tenfold.KeyMismatchError, match="another client's key"):
        other.decrypt(small.server.run(small.client.encrypt(x)))


def test_data_for_another_model_of_the_same_shape(small):
    other = Parties(*perceptron([6, 5, 3], seed=1))
    request = other.client.encrypt(other.samples[:1])
    with pytest.raises(tenfold.KeyMismatchError, match="another model"):
        tenfold.Server(small.model, other.keys)
    with pytest.raises(tenfold.KeyMismatchError, match="another model"):
        small.server.run(request)
    with pytest.raises(tenfold.KeyMismatchError, match="another model"):
        small.client.decrypt(other.server.run(request))


def test_insecure_parameters():
    primes = [_native.prime_below(1 << bits, 4096, []) for bits in (50, 40, 20)]
    header = SimpleNamespace(
        degree=4096, primes=primes[:2], special_primes=primes[2:], group_size=1
    )
    vars(header).update(
        inputs=[], outputs=[], guards=[], encrypted_weights=False, interface="", notes=""
    )
    header.bootstrapping = None
    with pytest.raises(tenfold.SecurityError, match="allows 106 bits"):
        _native.Program(header, [])


def test_unsupported_operators_are_all_named_at_once():
    net = Net()
    y = net.op("Floor", net.op("Tan", net.op("Sign", net.input("batch", 2))))
    with pytest.raises(tenfold.UnsupportedError, match=r"Sign.*Tan.*Floor.*Rewrite it"):
        tenfold.compile(net.model(y), np.zeros((1, 2)))


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"tolerance": 0}, tenfold.RangeError, "positive number"),
        ({"tolerance": np.nan}, tenfold.RangeError, "positive number"),
        ({"tolerance": "0.1"}, tenfold.RangeError, "positive number"),
        ({"tolerance": 1e-18}, tenfold.RangeError, "larger tolerance"),
        ({"input_range": (1, -1)}, tenfold.RangeError, "not in order"),
        ({"input_range": (0, np.inf)}, tenfold.RangeError, "not finite"),
        ({"input_range": (0, 0.1)}, tenfold.RangeError, "outside input_range"),
        ({"input_range": (-1e308, 1e308)}, tenfold.RangeError, "magnitudes beyond"),
        ({"input_range": 1}, tenfold.ShapeError, r"Give \(low, high\)"),
        ({"input_range": (-1, [1, 1])}, tenfold.ShapeError, "broadcast"),
        ({"input_range": {"y": (-1, 1)}}, tenfold.ShapeError, "model's inputs"),
    ],
)
def test_bad_options(small, options, error, text):
    with pytest.raises(error, match=text):
        tenfold.compile(small.onnx, small.samples, **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("samples", "error", "text"),
    [
        (np.zeros((0, 6)), tenfold.ShapeError, "one or more"),
        (np.zeros((4, 7)), tenfold.ShapeError, "Reshape them"),
        (np.full((4, 6), np.nan), tenfold.RangeError, "NaN"),
        (np.full((4, 6), 1e30), tenfold.RangeError, "magnitudes beyond"),
        ([[1e308] * 6, [-1e308] * 6], tenfold.RangeError, "magnitudes beyond"),
    ],
)
def test_bad_samples(small, samples, error, text):
    with pytest.raises(error, match=text):
        tenfold.compile(small.onnx, samples)


def test_a_model_too_deep_for_any_ring_and_for_which_no_bootstrap_fits(tiny_ring, monkeypatch):
    monkeypatch.setattr("tenfold.compiler.passes.bootstrapped_chain._BOOTSTRAP_BITS", 1746)

    def iterated(x):
        for _ in range(64):
            x = x * x * 0.5 - 0.6
        return x

    with pytest.raises(tenfold.DepthError, match="shallower model"):
        tenfold.compile(iterated, [[1.0]], input_range=(0, 1), tolerance=1e-12)


def test_each_party_refuses_what_belongs_to_the_other(small):
    with pytest.raises(tenfold.FormatError, match=r"Give model\.spec"):
        tenfold.Client(small.model)
    with pytest.raises(tenfold.FormatError, match="Give the model"):
        tenfold.Server(small.spec, small.keys)


@pytest.mark.parametrize("count", [0, -1, 1025, 2**70, 1.5, None])
def test_a_bad_number_of_threads(count):
    with pytest.raises(tenfold.RangeError, match="threads"):
        tenfold.set_num_threads(count)


def test_a_spec_with_two_inputs_of_one_name():
    x = np.random.default_rng(0).uniform(-1, 1, (20, 2))
    data = tenfold.compile(lambda left, lift: left + lift, (x, x)).spec.to_bytes()
    with pytest.raises(tenfold.FormatError, match="two inputs of one name"):
        tenfold.load(rewritten(data, [own.replace(b"lift", b"left") for own in messages(data)]))
