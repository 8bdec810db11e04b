"""Each ONNX layer and activation against onnxruntime, and the depth that it is traced to."""

import math

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from onnx_graphs import build, session
from random_graphs import ACTIVATIONS
from tenfold.compiler.frontends.choice import read_model
from tenfold.compiler.ir.graph import Activation, Affine, Input, Product
from tenfold.compiler.ir.linear import Contraction
from tenfold.errors import FormatError, ShapeError, UnsupportedError
from tracing import activation_depth, activations, assert_gives, check, samples


def check_body(shape, body, opset=20, scale=4.0):
    """The whole batch goes through onnxruntime at once, so a misplaced batch axis shows."""
    model, x = build(("n", *shape), body, opset), samples(*shape, scale=scale)
    traced = read_model(model, x)
    assert_gives(traced, session(model).run(None, {"x0": x}))
    return traced.graph


def node(op_type, *operands, **attributes):
    return lambda net, x: net.op(op_type, x, *operands, **attributes)


def gelu_by_erf(n, x):
    return n.op("Mul", n.op("Mul", x, n.op("Add", n.op("Erf", n.op("Div", x, 2**0.5)), 1.0)), 0.5)


def gelu_by_tanh(n, x):
    inner = n.op("Mul", 0.7978846, n.op("Add", x, n.op("Mul", 0.044715, n.op("Pow", x, 3.0))))
    return n.op("Mul", n.op("Mul", 0.5, x), n.op("Add", 1.0, n.op("Tanh", inner)))


@pytest.mark.parametrize(
    "body",
    [
        *(node(name) for name in ACTIVATIONS if name != "Sigmoid"),
        *(node(name, alpha=0.3) for name in ("Celu", "Elu", "LeakyRelu")),
        node("Selu", alpha=1.2, gamma=0.7),
        node("HardSigmoid", alpha=1 / 6, beta=0.4),
        node("Gelu", approximate="tanh"),
        node("PRelu", [0.25]),
        node("Clip", 0.0, 2.0),
        node("Clip", "", 2.0),
        node("Clip", -1.0, np.inf),
        node("Max", 0.5, -1.0),
        node("Min", 0.5),
        gelu_by_erf,
        gelu_by_tanh,
        lambda n, x: n.op("Mul", x, n.op("Sigmoid", x)),
        lambda n, x: n.op("Mul", x, n.op("Tanh", n.op("Softplus", x))),
        lambda n, x: n.op("Div", n.op("Mul", x, n.op("Clip", n.op("Add", x, 3.0), 0.0, 6.0)), 6.0),
        lambda n, x: n.op("Div", x, n.op("Add", 1.0, n.op("Exp", n.op("Neg", x)))),
        lambda n, x: n.op("Where", n.op("Greater", x, 3.0), x, n.op("Softplus", x)),
        lambda n, x: n.op("Max", x, n.op("Mul", x, 0.1)),
        lambda n, x: n.op("Sub", n.op("Relu", x), n.op("Tanh", n.op("Neg", x))),
        lambda n, x: n.op("Pow", n.op("Flatten", n.op("Relu", x)), 3.0),
        lambda n, x: n.op("Sqrt", n.op("Add", n.op("Mul", x, x), 1.0)),
        lambda n, x: n.op("Pow", n.op("Abs", x), 1.5),
    ],
)
def test_a_chain_of_one_tensor_is_one_activation(body):
    kinds = [type(node) for node in check_body((3, 5), body).nodes]
    assert kinds[:3] == [Input, Affine, Activation]
    assert kinds[3:] in ([], [Affine])


def test_a_long_chain_that_reuses_its_parts_is_quick():
    def body(n, x):
        for _ in range(60):
            x = n.op("Add", x, n.op("Mul", n.op("Tanh", x), -0.01))
        return x

    assert len(activations(check_body((4,), body))) == 1


@pytest.mark.parametrize(
    ("body", "depth", "products"),
    [
        (node("PRelu", [[0.1], [-0.5], [2.0]]), 1, 0),
        (node("Max", [0.0, 1.0, -1.0], -0.5), 1, 0),
        (lambda n, x: n.op("Relu", n.op("Add", n.op("Tanh", x), n.weights(3))), 2, 0),
        (lambda n, x: n.op("Mul", n.op("Relu", x), n.op("Transpose", x, perm=[0, 2, 1])), 1, 1),
        (lambda n, x: n.op("Mul", n.op("Add", x, 1.0), x), 0, 1),
        (lambda n, x: n.op("Min", *(n.op("MatMul", x, n.weights(3, 3)) for _ in range(4))), 2, 0),
        (node("ReduceSumSquare", [1]), 0, 1),
        (node("ReduceProd", [2]), 0, 2),
        (
            lambda n, x: n.op(
                "Squeeze", n.op("Neg", n.op("Unsqueeze", n.op("Sigmoid", x), [0])), [0]
            ),
            1,
            0,
        ),
        (lambda n, x: n.op("Div", x, n.op("Exp", n.op("ReduceMean", x, [1]))), 1, 1),
    ],
)
def test_what_does_not_fuse(body, depth, products):
    graph = check_body((3, 3), body)
    assert activation_depth(graph) == depth
    assert sum(isinstance(node, Product) for node in graph.nodes) == products


POOLS = [
    {"kernel_shape": [2, 2], "strides": [2, 2]},
    {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]},
    {"kernel_shape": [3, 2], "strides": [2, 3], "ceil_mode": 1, "pads": [1, 0, 0, 1]},
    {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1, "pads": [1, 1, 1, 1]},
    {"kernel_shape": [2, 3], "dilations": [3, 2], "pads": [1, 1, 0, 2]},
    {"kernel_shape": [2, 2], "pads": [1, 1, 1, 1]},
    {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_UPPER"},
    {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"},
    {"kernel_shape": [5, 5]},
    {"kernel_shape": [1, 1], "strides": [2, 2]},
    {"kernel_shape": [3], "strides": [2]},
]


@pytest.mark.parametrize("attributes", POOLS)
def test_pooling(attributes):
    shape = (3, 7, 8)[: 1 + len(attributes["kernel_shape"])]
    for padding_counts in (0, 1):
        check_body(shape, node("AveragePool", count_include_pad=padding_counts, **attributes))
    depth = activation_depth(check_body(shape, node("MaxPool", **attributes)))
    assert depth == math.ceil(math.log2(math.prod(attributes["kernel_shape"])))


@pytest.mark.parametrize(
    ("before", "side", "depth", "moved"),
    [
        (node("Relu"), 2, 3, True),
        (node("Relu"), 3, 4, False),
        (node("Tanh"), 3, 5, True),
        (node("Clip", 0.0, 2.0), 2, 3, True),
        (lambda n, x: n.op("Sub", 1.0, n.op("Elu", x)), 2, 3, True),
        (node("LeakyRelu", alpha=-0.5), 2, 3, False),
        (gelu_by_erf, 2, 3, False),
    ],
)
def test_a_monotone_activation_moves_after_max_pooling(before, side, depth, moved):
    pool = node("MaxPool", kernel_shape=[side] * 2, strides=[side] * 2)
    graph = check_body((2, 6, 6), lambda net, x: pool(net, before(net, x)))
    assert activation_depth(graph) == depth
    last = activations(graph)[-1]
    assert (last.label != "MaxPool" and last.size == 72 // side**2) == moved


def test_max_pooling_is_strided_contractions():
    graph = check_body((8, 32, 32), node("MaxPool", kernel_shape=[2, 2], strides=[2, 2]))
    terms = [m for node in graph.nodes if isinstance(node, Affine) for _, m in node.terms]
    assert all(isinstance(m, Contraction) and m.weights.size <= 2 for m in terms)
    assert [node.size for node in activations(graph)] == [4096, 2048]


def batch_norm(net, x, **attributes):
    return net.op("BatchNormalization", x, *np.abs(net.weights(4, 2)), **attributes)


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, node("GlobalAveragePool")),
        (7, node("GlobalMaxPool")),
        (7, batch_norm),
        (15, lambda n, x: batch_norm(n, x, epsilon=0.1)),
        (7, node("Clip", min=-1.0, max=0.5)),
        (7, node("Dropout", ratio=0.5)),
        (13, lambda n, x: n.op("Dropout", x, 0.5, False, outputs=2)[0]),
        (7, node("ReduceMean", axes=[2, 3], keepdims=0)),
        (11, node("ReduceSum", axes=[-1, 1])),
        (13, node("ReduceSum", [2], keepdims=0)),
        (13, node("ReduceSum", noop_with_empty_axes=1)),
        (18, node("ReduceMin", [1, 3], keepdims=0)),
        (7, node("Slice", starts=[1, -3], ends=[99, -1], axes=[1, 3])),
        (13, node("Slice", [0, 1], [2**62, 2])),
        (13, node("Slice", [-1, -9], [-(2**62), -(2**62)], [3, 2], [-2, -1])),
        (7, node("Split", axis=2, split=[1, 2], outputs=2)),
        (13, node("Split", axis=-1, outputs=2)),
        (18, node("Split", axis=2, num_outputs=2, outputs=2)),
        (13, node("Gather", -1, axis=1)),
        (13, node("Gather", [[0, 2], [1, 1]], axis=2)),
        (7, node("Pad", pads=[0, 0, 1, 0, 0, 1, 0, 2], value=1.5)),
        (13, node("Pad", [0, 0, -1, 2, 0, 0, 1, -1])),
        *(
            (19, node("Pad", [1, 2, 2, 0], "", [2, -1], mode=m))
            for m in ("reflect", "edge", "wrap")
        ),
        (7, lambda n, x: n.op("Squeeze", n.op("Unsqueeze", x, axes=[0, 3]), axes=[0])),
        (13, lambda n, x: n.op("Squeeze", n.op("Unsqueeze", x, [-1, 1]))),
        (13, lambda n, x: n.op("Expand", n.op("Unsqueeze", x, [2]), [5, 1, 4])),
        (13, node("Tile", [1, 2, 1, 3])),
        (13, lambda n, x: n.op("Cast", n.op("Cast", x, to=TensorProto.DOUBLE), to=1)),
        (13, lambda n, x: n.op("Div", n.op("Sub", n.weights(4), x), 2 + n.weights(3, 1))),
        (13, lambda n, x: n.op("Mean", x, n.op("Neg", x), x, n.weights(4))),
        (13, lambda n, x: n.op("Where", n.weights(3, 4) > 0, x, 2.0)),
        (13, lambda n, x: n.op("Concat", n.op("Relu", x), x, axis=-2)),
    ],
)
def test_layer(opset, body):
    check_body((2, 3, 4), body, opset)


def test_max_pooling_after_padding_with_minus_infinity():
    def body(n, x):
        return n.op("MaxPool", n.op("Pad", x, [0, 0, 1, 0, 0, 1], -np.inf), kernel_shape=[3])

    check_body((2, 5), body)


def dimension(net, x, axis):
    return net.op("Gather", net.op("Shape", x), [axis])


def shape_of(net, *dims):
    return net.op("Concat", *dims, axis=0)


def shuffled_channels(n, x):
    count, half = dimension(n, x, 0), n.op("Div", dimension(n, x, 1), 2)
    y = n.op(
        "Transpose", n.op("Reshape", x, shape_of(n, count, [2], half, [-1])), perm=[0, 2, 1, 3]
    )
    return n.op("Reshape", y, n.op("Shape", x))


def rows_in_the_batch(n, x):
    rows = n.op("ReduceProd", n.op("Shape", x, end=2))
    y = n.op("MatMul", n.op("Reshape", x, shape_of(n, rows, [3])), n.weights(3, 2))
    return n.op("Reshape", y, shape_of(n, dimension(n, x, 0), [-1]))


def class_token(n, x):
    wanted = shape_of(n, dimension(n, x, 0), [-1], [-1])
    ones = n.op("ConstantOfShape", n.op("Shape", wanted), value=helper.make_tensor("", 7, [1], [1]))
    token = n.op(
        "Expand", n.weights(1, 1, 3), n.op("Where", n.op("Equal", wanted, -1), ones, wanted)
    )
    return n.op("Concat", token, x, n.op("ConstantOfShape", n.op("Shape", x)), axis=1)


def folded_constants(n, x):
    steps = n.op("Cast", n.op("Range", 0, n.op("Div", -7, -2), 1), to=TensorProto.FLOAT)
    return n.op("Mul", x, n.op("Softmax", n.op("Sin", n.op("CumSum", steps, 0))))


def squeeze_if_single(n, x):
    def branch(op_type, *operands):
        nodes = [helper.make_node(op_type, operands, [op_type])]
        return helper.make_graph(nodes, op_type, [], [onnx.ValueInfoProto(name=op_type)])

    y = n.op("ReduceSum", x, [2])
    single = n.op("Equal", dimension(n, y, 2), 1)
    branches = {
        "then_branch": branch("Squeeze", y, n.constant([2])),
        "else_branch": branch("Identity", y),
    }
    return n.op("If", single, **branches)


@pytest.mark.parametrize(
    "body", [shuffled_channels, rows_in_the_batch, class_token, folded_constants, squeeze_if_single]
)
def test_shape_arithmetic(body):
    check_body((6, 3), body)


@pytest.mark.parametrize(
    "body",
    [
        lambda n, x: n.op("Div", x, n.op("Cast", dimension(n, x, 0), to=TensorProto.FLOAT)),
        lambda n, x: n.op("Reshape", x, shape_of(n, [-1], dimension(n, x, 0))),
        lambda n, x: n.op("Reshape", x, shape_of(n, n.op("Min", dimension(n, x, 0), 9), [-1])),
    ],
)
def test_depending_on_the_number_of_samples_is_refused(body):
    with pytest.raises(UnsupportedError, match="not kept apart"):
        read_model(build(("n", 6), body), samples(6))


def with_function(callee):
    alpha = onnx.AttributeProto(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    inner = helper.make_node(callee, ["a"], ["b"], domain="own" * (callee == "Layer"))
    inner.attribute.append(alpha)
    model = build((1, 3), node("Layer", domain="own", slope=0.3))
    model.opset_import.append(helper.make_opsetid("own", 1))
    model.functions.append(
        helper.make_function("own", "Layer", ["a"], ["b"], [inner], model.opset_import, ["slope"])
    )
    return model


def test_local_functions():
    check(with_function("LeakyRelu"), samples(3))
    with pytest.raises(FormatError, match="call themselves"):
        read_model(with_function("Layer"), samples(3))


def test_too_few_samples_are_explained():
    model = build(("n", 2, 3), node("Relu"))
    with pytest.raises(ShapeError, match=r"too few samples \(7\).*at least 8"):
        read_model(model, samples(2, 3)[:7])
    with pytest.raises(ShapeError, match=r"takes samples of shape \(2, 3\).*one sample"):
        read_model(model, samples(2, 3)[0])
