"""Constants fold in their own types, as onnxruntime computes them."""

import numpy as np
import pytest
from onnx import TensorProto as Type
from onnx import helper, numpy_helper

import tenfold
from onnx_graphs import build
from tenfold.compiler.frontends.onnx.reader import read_onnx
from tracing import activations, assert_gives, check, samples


def typed(net, values, dtype):
    return net.op("Constant", value=numpy_helper.from_array(np.array(values, dtype)))


def cast(net, x, to=Type.FLOAT):
    return net.op("Cast", x, to=to)


def width(net, x):
    return net.op("Gather", net.op("Shape", x), [1])


@pytest.mark.parametrize(
    "share",
    [
        lambda n, x: n.op("Mul", cast(n, width(n, x)), 0.7),
        lambda n, x: n.op("Mul", cast(n, width(n, x)), n.op("Constant", value_float=0.7)),
        lambda n, x: n.op("Div", cast(n, width(n, x)), n.op("Div", 1.0, 0.7)),
        lambda n, x: n.op("Floor", n.op("Mul", cast(n, width(n, x)), 0.9)),
        lambda n, x: n.op("Ceil", n.op("Mul", cast(n, width(n, x)), 0.3)),
        lambda n, x: n.op(
            "Mul", *(n.op("CastLike", k, n.op("Neg", x)) for k in (width(n, x), 0.7))
        ),
        lambda n, x: n.op("Mul", cast(n, width(n, x), Type.DOUBLE), cast(n, 0.7, Type.DOUBLE)),
    ],
)
def test_a_share_of_the_width(share):
    def body(n, x):
        return n.op("Slice", x, [0], cast(n, share(n, x), Type.INT64), [1])

    check(build(("n", 10), body), samples(10))


def shifted(n):
    k, four = typed(n, [49, 242], np.uint8), typed(n, 4, np.uint8)
    return n.op("BitShift", n.op("BitShift", k, four, direction="LEFT"), four, direction="RIGHT")


def quantised(n):
    zero = typed(n, 3, np.int8)
    return n.op("DequantizeLinear", n.op("QuantizeLinear", [0.26, -90.0], 0.1, zero), 0.1, zero)


def big(n, name, left, right, dtype):
    result = n.op(name, typed(n, left, dtype), typed(n, right, dtype))
    return n.op("Mod", result, typed(n, 1000, dtype))


CONSTANTS = {
    "shifts": shifted,
    "quantised": quantised,
    "mean": lambda n: n.op("ReduceMean", [[1, 2], [-1, -2]], axes=[1], keepdims=0),
    "exact mean": lambda n: n.op("ReduceMean", np.ones((2, 49), int), axes=[1], keepdims=0),
    "int32 wraps": lambda n: big(n, "Mul", [2**20 + 1, 3], 2**12, np.int32),
    "beyond doubles": lambda n: big(n, "Div", [2**62 + 1, -7], [1, 2], np.int64),
    "uint64": lambda n: big(n, "Max", [2**64 - 1, 5], 7, np.uint64),
    "narrowing": lambda n: cast(n, [300, -1], Type.UINT8),
    "half": lambda n: cast(n, [2049.0, 0.1], Type.FLOAT16),
    "absorbed": lambda n: n.op("Sub", n.op("Add", [1.0, 3.0], 2.0**24), 2.0**24),
    "compared": lambda n: n.op("Equal", n.op("Add", [0.1, 0.5], 0.2), [0.3, 0.7]),
    "range": lambda n: n.op("Size", n.op("Range", 0.0, 0.3, 0.1)),
    "through NaN": lambda n: n.op("Where", n.op("IsNaN", [np.nan, 1.0]), 5.0, [np.nan, 1.0]),
}


@pytest.mark.parametrize("opset", [13, 17])
@pytest.mark.parametrize("name", CONSTANTS)
def test_constants(name, opset):
    check(
        build(("n", 2), lambda n, x: n.op("Add", x, cast(n, CONSTANTS[name](n))), opset), samples(2)
    )


@pytest.mark.parametrize("name", ["Softmax", "LogSoftmax", "Hardmax"])
def test_an_old_softmax_merges_its_axes(name):
    check(
        build(("n", 2, 3), lambda n, x: n.op("Add", x, n.op(name, n.weights(1, 2, 3))), 11),
        samples(2, 3),
    )


@pytest.mark.parametrize("pads", [(-4, 2), (2, -4), (-3, 1), (-5, 4), (-1, -1), (4, -1)])
def test_a_cut_past_the_values(pads):
    """Older releases of onnxruntime fail on these, so NumPy pads and then cuts."""

    def body(n, x):
        constant = n.op("Pad", [1.0, 2.0, 3.0], pads, 4.0)
        return n.op("Add", n.op("Pad", x, [0, pads[0], 0, pads[1]], 0.5), constant)

    x = samples(3)
    padded = np.pad(x + np.array([1, 2, 3]), ((0, 0), (9, 9)), constant_values=4.5)
    assert_gives(read_onnx(build(("n", 3), body), x), padded[:, 9 - pads[0] : 12 + pads[1]])


def test_a_repeated_number_is_still_one_number():
    def body(n, x):
        floor = n.op("ConstantOfShape", [3], value=numpy_helper.from_array(np.float32([0.5])))
        return n.op("Max", n.op("Tanh", x), floor)

    assert len(activations(check(build(("n", 3), body), samples(3)))) == 1


def test_integers_for_each_sample_are_not_divided_as_reals():
    def body(name):
        def nodes(n, x):
            seven = helper.make_tensor("", Type.INT64, [1], [7])
            each = n.op("ConstantOfShape", n.op("Shape", x), value=seven)
            return n.op("Add", x, cast(n, n.op(name, each, 2)))

        return build(("n", 3), nodes)

    check(body("Mul"), samples(3))
    with pytest.raises(tenfold.UnsupportedError, match="computes in int64"):
        read_onnx(body("Div"), samples(3))


def test_a_huge_constant_is_refused_before_it_is_made():
    model = build(("n", 3), lambda n, x: n.op("Add", x, n.op("Resize", [1.0], "", "", [2**40])))
    with pytest.raises(tenfold.UnsupportedError, match="limit"):
        read_onnx(model, samples(3))
