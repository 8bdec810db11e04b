"""Norms, fused and written out, held against onnxruntime."""

import numpy as np
import onnx
import pytest

import tenfold
from attention import dense, lengths_mask
from encrypted import Parties, shared_file
from onnx_graphs import Net, build, reference
from tenfold.compiler.frontends.onnx.reader import read_onnx
from tenfold.compiler.passes.approximation.intervals import choose_spans
from tenfold.compiler.passes.approximation.survey import Survey
from tenfold.compiler.passes.inputs import input_ranges
from tenfold.compiler.passes.proofs import prove_ranges
from tracing import activations, check, samples

pytestmark = pytest.mark.filterwarnings("ignore:The task was guessed")


def mean(n, x):
    return n.op("ReduceMean", x, [-1])


def layer_norm(n, x):
    centred = n.op("Sub", x, mean(n, x))
    deviation = n.op("Sqrt", n.op("Add", mean(n, n.op("Pow", centred, 2.0)), 1e-5))
    return n.op("Div", centred, deviation)


def from_moments(n, x):
    """As Flax and Keras write it."""
    centre = mean(n, x)
    variance = n.op("Relu", n.op("Sub", mean(n, n.op("Mul", x, x)), n.op("Mul", centre, centre)))
    factor = n.op("Reciprocal", n.op("Sqrt", n.op("Add", variance, 1e-6)))
    return n.op("Sub", n.op("Mul", x, factor), n.op("Mul", centre, factor))


def rms_norm(n, x):
    return n.op("Mul", x, n.op("Pow", n.op("Add", mean(n, n.op("Mul", x, x)), 1e-6), -0.5))


def normalize(n, x):
    length = n.op("Clip", n.op("ReduceL2", x, [-1]), 1e-12)
    return n.op("Div", x, n.op("Expand", length, n.op("Shape", x)))


def group_by_instances(n, x):
    """As PyTorch exports a group norm."""
    grouped = n.op("InstanceNormalization", n.op("Reshape", x, [0, 2, -1]), [1.0, 1.0], [0.0, 0.0])
    return n.op("Reshape", grouped, n.op("Shape", x))


NORMS = {
    "layer": lambda n, x: n.op("LayerNormalization", x, n.weights(16), n.weights(16)),
    "two axes": lambda n, x: n.op("LayerNormalization", x, n.weights(4, 16), axis=1),
    "instance": lambda n, x: n.op("InstanceNormalization", x, n.weights(4), n.weights(4)),
    "group": lambda n, x: n.op("GroupNormalization", x, n.weights(4), n.weights(4), num_groups=2),
    "group by instances": group_by_instances,
    "l2": lambda n, x: n.op("LpNormalization", x),
    "layer, written out": layer_norm,
    "from moments": from_moments,
    "rms, written out": rms_norm,
    "normalize": normalize,
}
if onnx.defs.has("RMSNormalization"):
    NORMS["rms"] = lambda n, x: n.op("RMSNormalization", x, n.weights(16))


def normed(name):
    opset = 23 if name == "rms" else 21
    return build(("n", 4, 8), lambda n, x: NORMS[name](n, dense(n, x, 8, 16)), opset)


def spans_of(model, inputs):
    traced = read_onnx(model, inputs)
    ranges = input_ranges(traced.graph, traced.samples, None, None, known=traced.known_ranges)
    extremes = Survey(traced, ranges, single=False).extremes
    proved = [(low.min(), high.max()) for low, high in prove_ranges(traced.graph, ranges.accepted)]
    spans = choose_spans(traced.graph, extremes, proved, ranges.tails)
    return [(spans[i], lows.min(), highs.max()) for i, (lows, highs) in extremes.items()]


@pytest.mark.parametrize("name", NORMS)
def test_a_norm_is_one_activation_of_one_number_a_group(name):
    (factor,) = activations(check(normed(name), samples(4, 8)))
    assert factor.size <= 4


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("scale", [1, 1000])
def test_its_interval_keeps_away_from_zero(name, scale):
    ((span, least, most),) = spans_of(normed(name), Net(1).weights(200, 4, 8, scale=scale))
    assert least / 16.1 < span.low < least / 1.3
    assert most * 1.3 < span.high < most * 16.1


def test_a_mean_does_not_make_a_convolution_dense():
    def body(n, x):
        y = n.op("Conv", x, n.weights(4, 2, 3, 3), pads=[1] * 4)
        return n.op("InstanceNormalization", y, n.weights(4), n.weights(4))

    graph = check(build(("n", 2, 12, 12), body), samples(2, 12, 12))
    assert sum(matrix.uses for matrix in graph.matrices) < 25 * 4 * 12 * 12


def test_a_norm_over_the_batch_is_refused():
    model = build(("n", 4), lambda n, x: n.op("LpNormalization", x, axis=0))
    with pytest.raises(tenfold.UnsupportedError, match="not kept apart"):
        read_onnx(model, samples(4))


def test_masked_mean_pooling_takes_any_length():
    net = Net()
    x, mask = net.input("n", 12, 3), net.input("n", 12, dtype=onnx.TensorProto.INT64)
    kept = net.op(
        "Cast", net.op("Expand", net.op("Unsqueeze", mask, [2]), net.op("Shape", x)), to=1
    )
    count = net.op("Clip", net.op("ReduceSum", kept, [1]), 1e-9)
    model = net.model(net.op("Div", net.op("ReduceSum", net.op("Mul", x, kept), [1]), count))
    x, masks = net.weights(100, 12, 3), lengths_mask(100, 12).astype(np.int64)
    compiled = tenfold.compile(model, (x, masks | (np.arange(12) < 8)), task="regression")
    errors = np.abs(compiled.simulate((x, masks)) - reference(model, x, masks))
    assert masks.sum(axis=1).min() == 1
    assert errors.max() <= min(compiled.spec.outputs[0].error, 0.05)


def test_a_cosine_under_encryption_and_a_vector_too_short_for_it():
    model = build(("n", 8), lambda n, x: n.op("MatMul", normalize(n, x), n.weights(8, 3)), 18)
    x = Net(1).weights(300, 8)
    parties = Parties(model, x[1:], task="regression")
    error = np.abs(parties.run(x[:1]) - reference(model, x[:1])).max()
    assert error <= min(parties.spec.outputs[0].error, 0.02)
    for scale in (0.0, 0.01):
        with pytest.raises(tenfold.RangeError):
            parties.run(scale * x[:1])


@pytest.mark.parametrize("name", ["cosine_head", "norms_cnn"])
def test_trained_networks_keep_their_classes(name):
    path, data = shared_file(f"networks/{name}.onnx"), np.load(shared_file(f"networks/{name}.npz"))
    compiled, x = tenfold.compile(path, data["cal_x0"]), data["test_x0"][:100]
    got, wanted = compiled.simulate(x), reference(path, x)
    assert np.abs(got - wanted).max() <= compiled.spec.outputs[0].error
    assert (got.argmax(axis=1) == wanted.argmax(axis=1)).mean() >= 0.98
