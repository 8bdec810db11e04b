"""Compiled models, really encrypted, against onnxruntime."""

import numpy as np
import pytest

import tenfold
from encrypted import Parties, perceptron, shared_file
from onnx_graphs import Net, reference
from random_graphs import random_graph


@pytest.mark.parametrize("seed", range(40))
def test_random_graph(seed):
    model, samples = random_graph(seed)
    Parties(model, samples).check(samples[:6])


def test_mnist_agrees_with_onnxruntime_on_unseen_digits():
    def pixels(name, count):
        with np.load(shared_file(f"data/{name}.npz")) as data:
            return data["images"][:count].reshape(-1, 1, 28, 28).astype(np.float32) / 255

    path, x = shared_file("models/mnist_square_cnn.onnx"), pixels("mnist_test", 40)
    parties = Parties(path, pixels("mnist_train", 100))
    logits, expected = parties.run(x), reference(path, x)
    assert np.abs(logits - expected).max() <= 0.02
    assert logits.argmax(axis=1).tolist() == expected.argmax(axis=1).tolist()
    assert (parties.spec.ring_degree, len(parties.spec.primes)) == (8192, 4)
    request = parties.client.encrypt(x[:1])
    assert len(request) + len(parties.server.run(request)) <= 260_000
    assert len(parties.keys) <= 20_000_000


@pytest.mark.parametrize("widths", [[1, 1], [1, 9, 1], [2, 2, 2], [300, 1], [3, 700], [4] * 9])
def test_narrow_wide_and_deep_networks(widths):
    model, samples = perceptron(widths)
    Parties(model, samples).check(samples[:3])


@pytest.mark.parametrize("reduced", [False, True])
def test_tensors_larger_than_a_ciphertext(reduced):
    net = Net()
    y = net.op("Conv", net.input("batch", 1, 72, 72), net.weights(2, 1, 2, 2))
    y = net.op("Mul", y, y)
    if reduced:
        y = net.op("Gemm", net.op("Flatten", y), net.weights(2 * 71 * 71, 3, scale=0.01))
    samples = net.weights(4, 1, 72, 72)
    parties = Parties(net.model(y), samples)
    assert parties.spec.ring_degree // 2 < 72 * 72
    parties.check(samples[:2])


def test_several_inputs_and_outputs_at_different_depths():
    net = Net()
    a, b = net.input("batch", 5), net.input("batch", 3)
    hidden = net.op("MatMul", a, net.weights(5, 3))
    product = net.op("Mul", hidden, b)
    last = net.op("Add", net.op("Mul", net.op("Mul", product, product), 1000.0), b)
    x = (net.weights(16, 5), net.weights(16, 3))
    parties = Parties(net.model(hidden, product, last, net.op("Identity", b)), x)
    parties.check(x)
    parties.assert_close(parties.run({b: x[1], a: x[0]}), reference(parties.onnx, *x))


@pytest.mark.parametrize("exponent", [1, 2, 3, 4, 7, 16])
def test_powers_hold_up_to_the_ends_of_the_input_range(exponent):
    net = Net()
    model = net.model(net.op("Pow", net.input("batch", 5), float(exponent)))
    x = np.linspace(-2, 2, 40, dtype=np.float32).reshape(8, 5)
    Parties(model, x, input_range=(-2, 2)).check(x)


@pytest.mark.parametrize("size", [1e-15, 1e-6, 1e6, 1e15])
@pytest.mark.parametrize("weight", [1e-3, 1e2])
def test_tiny_and_huge_magnitudes(size, weight):
    net = Net()
    y = net.op("MatMul", net.input("batch", 4), net.weights(4, 4, scale=weight))
    y = net.op("MatMul", net.op("Mul", y, y), net.weights(4, 3))
    samples = net.weights(32, 4, scale=size)
    parties = Parties(net.model(y), samples)
    parties.check(samples[:8])
    assert parties.spec.outputs[0].tolerance < np.abs(reference(parties.onnx, samples)).max() / 2000


def uneven_table(largest):
    net, sizes = Net(), np.array([1e-4, 1e-2, 1, 1e3, largest, 1], dtype=np.float32)
    y = net.op("MatMul", net.input("batch", 6), net.weights(6, 4) / sizes[:, None])
    model = net.model(net.op("MatMul", net.op("Mul", y, y), net.weights(4, 1)))
    table = net.weights(120, 6) * sizes
    table[:, 5] = table[:, 5] > 0
    return model, table


def test_a_table_whose_columns_differ_in_scale():
    model, table = uneven_table(1e5)
    parties = Parties(model, table[:100])
    parties.check(table[100:])
    assert parties.spec.inputs[0].high[0] < 1e-3


def test_columns_too_far_apart_to_encode_together_are_refused():
    with pytest.raises(tenfold.RangeError, match="similar sizes"):
        tenfold.compile(*uneven_table(1e10))


@pytest.mark.parametrize("weight", [0.0, 1e-9])
def test_weights_that_vanish_beside_the_bias(weight):
    net = Net()
    y = net.op("Gemm", net.input("batch", 4), net.weights(4, 3, scale=weight), net.weights(3))
    samples = net.weights(8, 4)
    Parties(net.model(net.op("Mul", y, y)), samples).check(samples)


def test_samples_that_are_all_zero_still_serve_the_input_range():
    net = Net()
    y = net.op("MatMul", net.input("batch", 4), net.weights(4, 3))
    parties = Parties(net.model(net.op("Mul", y, y)), np.zeros((1, 4)), input_range=(-3, 3))
    parties.check(net.weights(8, 4, scale=3))


@pytest.mark.parametrize("tolerance", [10.0, 1e-2, 1e-6, 1e-10])
def test_a_given_tolerance_is_met(tolerance):
    net = Net()
    weights = net.weights(6, 3)
    y = net.op("MatMul", net.input("batch", 6), weights)
    x = net.rng.uniform(-1, 1, (16, 6))
    parties = Parties(net.model(net.op("Mul", y, y)), x, tolerance=tolerance)
    assert parties.spec.outputs[0].tolerance == tolerance
    parties.assert_close(parties.run(x), (x @ weights) ** 2)


def test_a_given_range_replaces_that_of_the_samples():
    model, samples = perceptron([3, 2])
    parties = Parties(model, samples, input_range={"x0": (-1, [1, 2, 5])})
    assert parties.spec.inputs[0].high.tolist() == [1, 2, 5]
    parties.check(np.array([[1.0, 2, 5], [-1, -1, -1]]))
    with pytest.raises(tenfold.RangeError, match="element 1 of sample 0"):
        parties.client.encrypt([[1, 2.001, 5]])


@pytest.mark.parametrize(("outputs", "spread"), [(1, 2.0**-16), (2, 2.0**-16), (3, 2.0**-10)])
def test_an_output_that_overflows_is_refused_and_never_wraps_into_range(outputs, spread):
    # The samples keep the two columns close, and other accepted inputs do not.
    net = Net()
    y = net.op("MatMul", net.input("batch", 2), np.array([[1.0] * outputs, [-1.0] * outputs]))
    samples = net.weights(64, 1) + net.weights(64, 2, scale=spread)
    parties = Parties(net.model(y), samples)
    for gap in np.linspace(0.1, 1, 150):
        with pytest.raises(tenfold.RangeError, match="Compile with samples like it"):
            parties.run([[gap, 0]])


@pytest.mark.parametrize(("seed", "end"), [(0, 1), (1, 1), (2, 1e4), (3, 1e4)])
def test_an_output_in_range_is_precise_even_if_a_hidden_value_is_not_in_its_own(seed, end):
    # The bias dominates the output, so decryption cannot tell that the square has left its range.
    net = Net(seed)
    y = net.op("Pow", net.input("batch", 1), 2.0)
    y = net.op("Gemm", y, net.weights(1, 1, scale=0.5), [1.0])
    parties = Parties(net.model(y), net.weights(16, 1, scale=0.01), input_range=(-end, end))
    x = np.linspace(-1, 1, 9)[:, None]
    parties.assert_close(parties.run(x), reference(parties.onnx, x))


def test_the_simulator_names_the_layer_that_leaves_its_range():
    net = Net()
    y = net.op("MatMul", net.input("batch", 2), [[1.0], [-1.0]])
    samples = net.weights(64, 1) + net.weights(64, 2, scale=1e-3)
    model = tenfold.compile(net.model(net.op("Mul", y, y)), samples)
    with pytest.raises(tenfold.RangeError, match='sample 1 takes layer "MatMul" beyond'):
        model.simulate([[0.5, 0.5], [1, -1]])


def test_an_empty_batch_gives_an_empty_result(small):
    assert small.run(np.zeros((0, 6))).shape == (0, 3)
    assert small.model.simulate(np.zeros((0, 6))).shape == (0, 3)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        np.float16,
        np.int8,
        np.bool_,
        lambda x: x.astype(">f8"),
    ],
)
def test_inputs_of_any_real_type_and_order(small, convert):
    x = np.eye(6)[::-2]
    small.assert_close(small.run(convert(x)), reference(small.onnx, x))


def test_requests_are_fresh_and_their_size_tells_nothing(small):
    requests = [small.client.encrypt(np.full((1, 6), value)) for value in (0, 0, 0.7)]
    assert len(set(requests)) == 3
    assert len({len(request) for request in requests}) == 1
