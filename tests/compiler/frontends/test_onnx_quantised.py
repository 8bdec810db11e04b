"""Models from onnxruntime's quantiser, held against onnxruntime's run of them."""

import logging

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import tenfold
from encrypted import Parties
from onnx_graphs import Net, reference
from tenfold.compiler.frontends.onnx.reader import read_onnx
from tenfold.compiler.frontends.samples import results
from tracing import activations

pytestmark = pytest.mark.filterwarnings("ignore")


def declared(model):
    for info in model.graph.output:
        info.type.tensor_type.elem_type = TensorProto.FLOAT
    return onnx.shape_inference.infer_shapes(model)


def convolutional():
    net = Net()
    x = net.op("Conv", net.input("n", 2, 6, 6), net.weights(3, 2, 3, 3), net.weights(3))
    x = net.op("MaxPool", net.op("Relu", x), kernel_shape=[2, 2])
    y = net.op("Conv", x, net.weights(3, 3, 1, 1))
    y = net.op("Concat", net.op("Add", x, y), net.op("Mul", y, net.op("Sigmoid", y)), axis=1)
    y = net.op("Flatten", net.op("GlobalAveragePool", y))
    y = net.op("Gemm", y, net.weights(4, 6), net.weights(4), transB=1)
    return declared(net.model(y)), net.weights(24, 2, 6, 6)


def dense():
    net = Net()
    x = net.op("Relu", net.op("Gemm", net.input("n", 6), net.weights(6, 8), net.weights(8)))
    model = net.model(net.op("Softmax", net.op("MatMul", x, net.weights(8, 3))))
    return declared(model), net.weights(64, 6)


def embedding():
    net = Net()
    x = net.op("Gather", net.weights(20, 4), net.input("n", 5, dtype=TensorProto.INT64))
    x = net.op("MatMul", net.op("ReduceMean", x, axes=[1], keepdims=0), net.weights(4, 2))
    return declared(net.model(x)), net.rng.integers(20, size=(24, 5))


class Feeds(quantization.CalibrationDataReader):
    def __init__(self, x):
        self._rows = iter(x)

    def get_next(self):
        return next(({"x0": row[None]} for row in self._rows), None)


@pytest.fixture
def quantise(tmp_path):
    def quantised(model, x, form, **options):
        source, path = tmp_path / "float.onnx", tmp_path / "quantised.onnx"
        onnx.save(model, source)
        if form == "dynamic":
            quantization.quantize_dynamic(source, path, weight_type=QuantType.QUInt8, **options)
        else:
            options = {"activation_type": QuantType.QUInt8, "reduce_range": True} | options
            form = QuantFormat.from_string(form)
            quantization.quantize_static(source, path, Feeds(x), quant_format=form, **options)
        return onnx.load(path)

    logging.disable(logging.WARNING)
    yield quantised
    logging.disable(logging.NOTSET)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
@pytest.mark.parametrize("make", [convolutional, dense, embedding])
def test_each_form(make, form, per_channel, quantise):
    real, x = make()
    model = quantise(real, x, form, per_channel=per_channel)
    traced, expected = read_onnx(model, x), reference(model, x)
    size = np.ptp(expected)
    # What it is judged against is the quantised model, but where a tie is rounded the other way.
    errors = np.abs(traced.original.results[0].reshape(expected.shape) - expected)
    assert np.quantile(errors, 0.75) <= 1e-5 * size
    assert errors.max() <= 0.02 * size
    assert np.abs(results(traced, traced.samples)[0] - expected).max() <= 0.05 * size
    assert len(activations(traced.graph)) <= len(activations(read_onnx(real, x).graph))
    assert not any("whole" in text for text in traced.disclosures)


def test_saturation_that_the_samples_reach_is_kept(quantise):
    real, x = dense()
    model = quantise(real, x / 2, "QDQ", activation_type=QuantType.QInt8)
    traced, expected = read_onnx(model, x), reference(model, x)
    assert np.abs(reference(real, x) - expected).max() > 0.2
    assert np.abs(results(traced, traced.samples)[0] - expected).max() < 0.02


def test_the_stated_error_is_from_the_quantised_model(quantise):
    net = Net()
    x = net.op("Gemm", net.input("n", 6), net.weights(6, 2), net.weights(2))
    samples, fresh = net.weights(64, 6), net.weights(500, 6, scale=1.3)
    model = quantise(declared(net.model(x)), samples, "QOperator")
    parties = Parties(model, samples, task="regression")
    error, report = parties.spec.outputs[0].error, parties.model.report()
    # Nothing else is approximated, and these inputs saturate.
    assert 0.1 < np.abs(parties.model.simulate(fresh) - reference(model, fresh)).max() <= error
    seen = np.abs(parties.run(samples[:4]) - reference(model, samples[:4])).max()
    assert 1e-3 < seen <= report.error + parties.spec.outputs[0].tolerance < 0.05
    assert "nothing is approximated" not in repr(report)
    with pytest.raises(tenfold.RangeError, match=r"quantised.*a tolerance of"):
        tenfold.compile(model, samples, tolerance=1e-3)


def test_agreement_is_with_the_quantised_model(quantise):
    net = Net()
    weights = net.weights(6, 1) + net.weights(6, 3, scale=0.005)
    x = net.op("Softmax", net.op("MatMul", net.input("n", 6), weights))
    samples = net.weights(64, 6)
    model = quantise(declared(net.model(x)), samples, "QDQ")
    compiled = tenfold.compile(model, samples)
    same = np.mean(compiled.simulate(samples).argmax(1) == reference(model, samples).argmax(1))
    assert same < 0.95
    assert compiled.report().agreement == pytest.approx(same, abs=0.04)
    with pytest.raises(tenfold.RangeError, match="change class"):
        tenfold.compile(model, samples, agreement=0.99)
