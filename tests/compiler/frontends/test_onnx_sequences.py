"""LSTM, GRU and RNN, held against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto

import tenfold
from encrypted import Parties
from onnx_graphs import Net, reference, session
from tenfold.compiler.frontends.onnx.reader import read_onnx
from tracing import activations, assert_gives, check, samples

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, FEATURES, HIDDEN = 4, 2, 3


def layer(net, kind, x, lengths="", states=(), peepholes=False, layout=0, **attributes):
    """Every output, with the batch first, as `x` has it."""
    passes, width = 1 + (attributes.get("direction") == "bidirectional"), GATES[kind] * HIDDEN
    shapes = (width, FEATURES), (width, HIDDEN), (2 * width,)
    operands = [*(net.weights(passes, *shape) for shape in shapes), lengths, *states]
    operands += ["", "", net.weights(passes, 3 * HIDDEN)] if peepholes else []
    attributes |= {"hidden_size": HIDDEN, "outputs": 2 + (kind == "LSTM")}
    if layout:
        return net.op(kind, x, *operands, layout=1, **attributes)
    every, *last = net.op(kind, net.op("Transpose", x, perm=[1, 0, 2]), *operands, **attributes)
    last = [net.op("Transpose", y, perm=[1, 0, 2]) for y in last]
    return [net.op("Transpose", every, perm=[2, 0, 1, 3]), *last]


def recurrent(kind, batch="n", **options):
    net = Net()
    return net.model(*layer(net, kind, net.input(batch, STEPS, FEATURES), **options))


X = samples(STEPS, FEATURES, scale=2)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("kind", GATES)
def test_each_direction_and_layout(kind, direction):
    model = recurrent(kind, direction=direction)
    graph = check(model, X)
    assert len(activations(graph)) == STEPS * (1 if kind == "RNN" else 2)
    # onnxruntime lacks the other layout, which only transposes.
    for batch in ("n", 1, 2):
        other = recurrent(kind, batch, direction=direction, layout=1)
        assert_gives(read_onnx(other, X), reference(model, X))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("RNN", {"activations": ["Relu"]}),
        ("RNN", {"activations": ["Relu", "Tanh"], "direction": "bidirectional"}),
        ("RNN", {"activations": ["Affine"], "activation_alpha": [0.5], "activation_beta": [0.1]}),
        ("RNN", {"clip": 0.5}),
        ("GRU", {"linear_before_reset": 1, "direction": "bidirectional"}),
        ("GRU", {"clip": 0.5, "activations": ["Sigmoid", "Softsign"]}),
        ("LSTM", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"peepholes": True, "direction": "bidirectional"}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "ScaledTanh", "LeakyRelu"],
                "activation_alpha": [0.2, 1.5, 0.1],
                "activation_beta": [0.5, 0.7],
            },
        ),
    ],
)
def test_attributes(kind, options):
    check(recurrent(kind, **options), X)


def test_an_initial_state_may_be_an_input_or_repeated_for_the_batch():
    net = Net()
    x, state = net.input("n", STEPS, FEATURES), net.input("n", 1, HIDDEN)
    count = net.op("Slice", net.op("Shape", x), [0], [1])
    memory = net.op("Tile", net.weights(1, 1, HIDDEN), net.op("Concat", [1], count, [1], axis=0))
    lengths = net.op("Tile", np.int32([3]), count)
    lengths = net.op("Cast", lengths, to=TensorProto.INT32)
    states = net.op("Transpose", state, perm=[1, 0, 2]), memory
    check(net.model(*layer(net, "LSTM", x, lengths, states)), X, samples(1, HIDDEN))


@pytest.mark.parametrize("kind", GATES)
def test_lengths_are_encrypted(kind):
    net = Net()
    x, given = net.input("n", STEPS, FEATURES), net.input("n", dtype=TensorProto.INT32)
    model = net.model(*layer(net, kind, x, given, direction="bidirectional"))
    lengths = np.arange(8, dtype=np.int32) % STEPS + 1
    traced = read_onnx(model, (X, lengths))
    assert_gives(traced, session(model).run(None, {x: X, given: lengths}))
    with pytest.raises(tenfold.RangeError, match=r"sample 3 .* from 1 to 4"):
        read_onnx(model, (X, lengths + 1))


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"direction": "sideways"}, "do not fit"),
        ({"activations": ["Sigmoid"]}, "1 activations instead of 2"),
        ({"activations": ["Sigmoid", "Cube"]}, "'cube' is not supported"),
        ({"lengths": [9]}, "a length from 1 to 4"),
    ],
)
def test_a_bad_layer(options, text):
    with pytest.raises(tenfold.Error, match=text):
        read_onnx(recurrent("GRU", 1, **options), X)


def test_a_recurrence_along_the_batch_is_refused():
    net = Net()
    weights = net.weights(1, 3, 2), net.weights(1, 3, 3)
    model = net.model(net.op("RNN", net.input("n", 4, 2), *weights, hidden_size=3))
    with pytest.raises(tenfold.UnsupportedError, match="along the batch axis"):
        read_onnx(model, X)


@pytest.mark.usefixtures("tiny_ring")
def test_an_lstm_under_encryption():
    net = Net()
    model = net.model(layer(net, "LSTM", net.input(1, 2, FEATURES))[1])
    parties = Parties(model, net.weights(64, 2, FEATURES), task="regression")
    x, error = net.weights(2, 2, FEATURES), parties.spec.outputs[0].error
    assert np.abs(parties.run(x) - reference(model, x)).max() <= error < 0.05
