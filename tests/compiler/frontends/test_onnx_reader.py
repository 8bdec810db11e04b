"""The ONNX front end, against onnxruntime."""

import traceback

import numpy as np
import onnx
import pytest

from encrypted import shared_file
from onnx_graphs import Net, build, session
from random_graphs import random_graph, random_network
from tenfold.compiler.frontends.onnx.file import load_onnx, user_inputs
from tenfold.compiler.frontends.onnx.reader import read_onnx
from tenfold.compiler.frontends.samples import results
from tenfold.compiler.ir.graph import Affine, Input, Product
from tenfold.errors import Error, FormatError, RangeError, ShapeError, UnsupportedError
from tracing import activation_depth, check, check_operator, samples


def trace(model, shapes):
    batches = tuple(np.zeros((1, *shape)) for shape in shapes)
    return read_onnx(model, batches[0] if len(batches) == 1 else batches)


@pytest.mark.parametrize("seed", range(150))
def test_random_graph(seed):
    check(*random_graph(seed))


@pytest.mark.parametrize("seed", range(100))
def test_random_network(seed):
    check(*random_network(seed, nonlinear=4, count=4))


@pytest.mark.parametrize(
    ("name", "shape", "depth"),
    [
        ("cifar10_marabou_small", (32, 32, 3), 4),
        ("cifar10_resnet20", (3, 32, 32), 19),
        ("mnist_lenet5_pytorch", (1, 28, 28), 4),
        ("mnist_mlp_256x2", (784, 1), 2),
        ("mnist_zoo7_cntk", (1, 28, 28), 7),
    ],
)
def test_published_model(name, shape, depth):
    assert activation_depth(check(shared_file(f"models/{name}.onnx"), samples(*shape))) == depth


def test_mnist_is_three_affine_maps_and_two_squares():
    graph = check(shared_file("models/mnist_square_cnn.onnx"), samples(1, 28, 28))
    assert [node.label for node in graph.nodes] == ["image", "Conv", "Mul", "Gemm", "Mul", "Gemm"]
    assert graph.nodes[2].operands == (1, 1)


@pytest.mark.parametrize("encrypted", [(0,), (0, 2), ()])
@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 4, 9), (6, 2, 3), {"group": 2, "dilations": [3], "pads": [4, 1], "strides": [2]}),
        ((2, 1, 2), (2, 1, 2), {"pads": [5, 4]}),
        ((2, 1, 1), (2, 1, 1), {"pads": [1, 1], "strides": [2]}),
        ((2, 2, 7, 6), (3, 2, 2, 3), {"auto_pad": "SAME_UPPER", "strides": [1, 2]}),
        ((2, 2, 7, 6), (3, 2, 2, 3), {"auto_pad": "SAME_LOWER", "strides": [1, 2]}),
        ((2, 2, 7, 6), (3, 2, 2, 3), {"auto_pad": "VALID", "kernel_shape": [2, 3]}),
        ((2, 3, 4, 3, 5), (3, 1, 2, 2, 3), {"group": 3, "pads": [0, 1, 2, 1, 0, 0]}),
    ],
)
def test_conv(x, w, attributes, encrypted):
    check_operator("Conv", [x, w, w[:1]], encrypted, **attributes)


@pytest.mark.parametrize("encrypted", [(0,), (1,), (2,), (0, 1, 2), ()])
@pytest.mark.parametrize(("flip_a", "flip_b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_gemm(flip_a, flip_b, encrypted):
    shapes = [(3, 2) if flip_a else (2, 3), (4, 3) if flip_b else (3, 4), (2, 1)]
    check_operator("Gemm", shapes, encrypted, transA=flip_a, transB=flip_b, alpha=0.5, beta=-2.0)


@pytest.mark.parametrize("encrypted", [(0,), (1,), (0, 1), ()])
@pytest.mark.parametrize(
    ("op_type", "left", "right"),
    [
        ("MatMul", (3,), (3,)),
        ("MatMul", (3,), (2, 3, 4)),
        ("MatMul", (2, 4, 3), (3,)),
        ("MatMul", (2, 1, 4, 3), (5, 3, 2)),
        ("Add", (2, 1, 3), (4, 1)),
        ("Add", (), (4,)),
        ("Mul", (2, 1, 3), (4, 1)),
        ("Mul", (2, 3), ()),
    ],
)
def test_broadcasting(op_type, left, right, encrypted):
    check_operator(op_type, [left, right], encrypted)


@pytest.mark.parametrize("axis", range(-3, 4))
def test_flatten(axis):
    check_operator("Flatten", [(2, 3, 4)], (0,), axis=axis)


@pytest.mark.parametrize("exponent", range(18))
def test_pow_has_the_least_depth(exponent):
    graph = check(build(("n", 3), lambda net, x: net.op("Pow", x, [exponent])), samples(3))
    depths = []
    for node in graph.nodes:
        depths.append(max((depths[i] for i in node.operands), default=0) + (type(node) is Product))
    assert max(depths) == max(exponent - 1, 0).bit_length()


def test_constants_fold_and_dead_nodes_vanish():
    net = Net()
    x = net.input("n", 6)
    net.op("Pow", x, 4.0)
    shape = net.op("Mul", net.op("Constant", value_ints=[-1, 1, 3]), [1, 2, 1])
    y = net.op("Reshape", x, shape, allowzero=1)
    graph = check(net.model(y, net.op("Pow", [2.0, 3.0], [0.5, -1.0])), samples(6))
    assert [type(node) for node in graph.nodes] == [Input, Affine]
    assert graph.outputs[0].node == 0


def test_the_pattern_does_not_depend_on_the_weights():
    def folded(keep):
        def body(net, x):
            w = net.weights(2, 2, 3)
            y = net.op("Conv", x, w * (w > keep), pads=[1, 1])
            y = net.op("Mul", net.op("Conv", y, w * (w > keep), pads=[1, 1]), [[1.0], [keep]])
            return net.op("Add", x, y)

        _, node = check(build(("n", 2, 9), body), samples(2, 9)).nodes
        assert node.label == "Conv+Mul+Add"
        matrix = node.terms[0][1].sparse()
        return matrix.indptr.tolist(), matrix.indices.tolist()

    assert folded(-1.0) == folded(0.0) == folded(1.0)


@pytest.mark.parametrize(("width", "nodes"), [(20, 2), (1200, 3)])
def test_a_bottleneck_folds_only_while_small(width, nodes):
    def body(net, x):
        y = net.op("Gemm", x, net.weights(width, 2, scale=0.1), net.weights(2))
        return net.op("MatMul", y, net.weights(2, width))

    assert len(check(build(("n", width), body, opset=7), samples(width)).nodes) == nodes


@pytest.mark.parametrize(("batch", "rows", "last"), [(4, 8, 4), (4, -1, 4), ("n", -1, -1)])
def test_a_batch_may_pass_through_other_axes(batch, rows, last):
    def body(net, x):
        y = net.op("Gemm", net.weights(5, 3), net.op("Reshape", x, [rows, 3]), transB=1)
        return net.op("Reshape", net.op("Gemm", y, net.weights(5, 2), transA=1), [last, 4])

    model, x = build((batch, 6), body), samples(6)[:4]
    expected = session(model).run(None, {"x0": x})
    np.testing.assert_allclose(results(trace(model, [(6,)]), [x]), expected, atol=1e-5)


def test_a_dynamic_batch_may_be_pinned_to_one():
    check(build(("n", "h", 3), lambda net, x: net.op("Reshape", x, [1, 6])), samples(2, 3))


@pytest.mark.parametrize("batch", ["n", 4])
@pytest.mark.parametrize(
    "body",
    [
        lambda net, x: net.op("Gemm", x, x, transA=1),
        lambda net, x: net.op("Gemm", x, x, transB=1),
        lambda net, x: net.op("MatMul", net.weights(4, 4), x),
        lambda net, x: net.op("Add", x, net.weights(4, 6)),
        lambda net, x: net.op("Mul", x, net.op("Reshape", x, [0, 1, 6])),
        lambda net, x: net.op("Reshape", x, [6, -1]),
        lambda net, x: net.op("Reshape", x, [-1, 12]),
        lambda net, x: net.op("Flatten", x, axis=0),
        lambda net, x: net.op("Sub", x, net.op("ReduceMean", x, axes=[0])),
        lambda net, x: net.op("ReduceMax", x),
        lambda net, x: net.op("Softmax", x, axis=0),
        lambda net, x: net.op("ArgMax", x),
        lambda net, x: net.op("Transpose", x),
        lambda net, x: net.op("Concat", x, x, axis=0),
        lambda net, x: net.op("Slice", x, [0], [1], [0]),
        lambda net, x: net.op("Gather", x, [0]),
        lambda net, x: net.op("Pad", x, [1, 0, 0, 0]),
        lambda net, x: net.op("Tile", x, [2, 1]),
        lambda net, x: net.op("Conv", net.op("Reshape", x, [1, 1, -1]), net.weights(1, 1, 2)),
    ],
)
def test_mixing_samples_is_refused(batch, body):
    with pytest.raises(UnsupportedError, match="not kept apart"):
        trace(build((batch, 6), body), [(6,)])


def test_unsupported_operators_are_named_at_once_and_first():
    def body(n, x):
        y = n.op("Relu", n.op("ArgMax", n.op("Floor", n.op("Tan", n.op("Floor", x)))))
        return n.op("Add", y, n.op("Cos", n.op("RandomNormal", shape=[3])))

    with pytest.raises(UnsupportedError) as caught:
        trace(build((1, 3), body, opset=6), [])
    assert (
        "Floor (at 'floor0', 'floor2'); Tan (at 'tan1'); ArgMax before other layers (at "
        "'argmax3'); RandomNormal (at 'randomnormal5'). "
    ) in str(caught.value)


@pytest.mark.parametrize("shapes", [[(4,)], [(1, 3)], [()], [], [(3,), (4,)]])
def test_wrong_sample_shape(shapes):
    with pytest.raises(ShapeError, match="x0"):
        trace(build(("n", 3), lambda net, x: net.op("Mul", x, x)), shapes)


def test_a_dynamic_size_that_misses_the_weights_is_a_shape_error():
    with pytest.raises(ShapeError, match="matmul0"):
        trace(build(("n", "k"), lambda n, x: n.op("MatMul", x, n.weights(3, 2))), [(4,)])


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (lambda n, x: n.op("Add", x, "absent"), FormatError, "before it is defined"),
        (lambda n, x: n.op("Add", x), FormatError, "add0"),
        (lambda n, x: n.op("Add", x, ""), FormatError, "add0"),
        (lambda n, x: n.op("Add", x, n.weights(5)), FormatError, "do not broadcast"),
        (lambda n, x: n.op("Flatten", x, axis=1.5), FormatError, "axis"),
        (lambda n, x: n.op("Flatten", x, axis=4), FormatError, "axis"),
        (lambda n, x: n.op("Gemm", x, x), FormatError, "matrices"),
        (lambda n, x: n.op("Reshape", x, [-1, -1]), FormatError, "reshaped"),
        (lambda n, x: n.op("Reshape", x, [0, -1], allowzero=1), FormatError, "reshaped"),
        (lambda n, x: n.op("Conv", x, n.weights(1, 2, 4)), FormatError, "does not fit"),
        (lambda n, x: n.op("Conv", x, n.weights(1, 2, 1), group=0), FormatError, "group=0"),
        (lambda n, x: n.op("Conv", x, n.weights(1, 2, 1), strides=[0]), FormatError, "strides"),
        (lambda n, x: n.op("Mul", x, np.nan), RangeError, "'c0' holds NaN"),
        (lambda n, x: n.op("Mul", x, n.op("Pow", 0.0, -1.0)), RangeError, "infinity"),
        (lambda n, x: n.op("Pow", x, [1.0, 2.0, 3.0]), UnsupportedError, "one finite number"),
        (lambda n, x: n.op("Concat", x, "", axis=1), FormatError, "omitted"),
        (lambda n, x: n.op("If", True, then_branch=1), FormatError, "not a graph"),
        (lambda n, x: n.op("ArgMax", x, axis=1, select_last_index=1), UnsupportedError, "ties"),
        (lambda n, x: n.op("Div", x, 0.0), RangeError, "infinity"),
        (lambda n, x: n.op("Cast", n.op("Relu", x), to=7), UnsupportedError, "int64"),
        (lambda n, x: n.op("Dropout", x, 0.5, True), UnsupportedError, "training mode"),
        (lambda n, x: n.op("Gather", x, [3], axis=2), FormatError, "gather0.*out of bounds"),
        (lambda n, x: n.op("Gather", [1.0], x), FormatError, "not integers"),
        (lambda n, x: n.op("Concat", x, n.weights(2), axis=1), FormatError, "concat0"),
        (lambda n, x: n.op("Transpose", x, perm=[0, 1]), FormatError, "perm"),
        (lambda n, x: n.op("Slice", x, [0], [2], [1], [0]), FormatError, "zero"),
        (lambda n, x: n.op("Split", x, [1, 3], axis=2, outputs=2), FormatError, "split"),
        (lambda n, x: n.op("Pad", x, [0] * 5 + [2**40]), UnsupportedError, "limit"),
        (lambda n, x: n.op("Expand", x, [2**40, 1, 1]), UnsupportedError, "limit"),
        (lambda n, x: n.op("Range", 0, 2**40, 1), UnsupportedError, "limit"),
        (lambda n, x: n.op("MaxPool", x, kernel_shape=[4]), FormatError, "does not fit"),
        (lambda n, x: n.op("MaxPool", x, kernel_shape=[2], outputs=2), UnsupportedError, "indices"),
        (lambda n, x: n.op("Pow", x, x), UnsupportedError, "encrypted"),
        (lambda n, x: n.op("Conv", x, x), UnsupportedError, "encrypted"),
        (lambda n, x: n.op("Conv", x, [[[1.0], [1.0]]], pads=[0, 2**30]), UnsupportedError, "22"),
    ],
)
def test_bad_node(body, error, message):
    with pytest.raises(error, match=message):
        trace(build((1, 2, 3), body), [(2, 3)])


def test_the_matrix_limit():
    model = build((1, 1, 2**20), lambda net, x: net.op("Conv", x, net.weights(1, 1, 2**16)))
    with pytest.raises(UnsupportedError, match=r"2\*\*34"):
        trace(model, [(1, 2**20)])


def test_old_opsets_and_inputs_of_text_are_refused():
    with pytest.raises(UnsupportedError, match="opset 6"):
        trace(build((1, 3), lambda net, x: net.op("Mul", x, x), opset=6), [(3,)])
    net = Net()
    with pytest.raises(UnsupportedError, match="floats, integers or booleans"):
        trace(net.model(net.input(1, 3, dtype=onnx.TensorProto.STRING)), [(3,)])


def test_files(tmp_path):
    model = build((1, 3), lambda net, x: net.op("Add", x, net.weights(3)))
    model.graph.input.append(onnx.helper.make_tensor_value_info("c0", onnx.TensorProto.FLOAT, [3]))
    path = tmp_path / "net.onnx"
    with pytest.raises(FileNotFoundError):
        load_onnx(path)
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    assert [info.name for info in user_inputs(load_onnx(str(path)))] == ["x0"]
    check(path, samples(3))
    with pytest.raises(UnsupportedError, match="external"):
        trace(path.read_bytes(), [(3,)])
    (tmp_path / "weights").unlink()
    with pytest.raises(FormatError, match="external"):
        load_onnx(path)


def test_every_truncation_is_a_format_error():
    data = build((1, 3), lambda net, x: net.op("Add", x, net.weights(3))).SerializeToString()
    for damaged in [b"not a model", *(data[:length] for length in range(len(data)))]:
        with pytest.raises(FormatError):
            trace(damaged, [(3,)])


@pytest.mark.parametrize("seed", range(8))
def test_altered_bytes_raise_only_tenfold_errors(seed):
    model, x = (random_network if seed % 2 else random_graph)(seed)
    data, rng, refused = model.SerializeToString(), np.random.default_rng(seed), 0
    for _ in range(100):
        altered = bytearray(data)
        altered[rng.integers(len(data))] ^= 1 << int(rng.integers(8))
        try:
            trace(bytes(altered), [x.shape[1:]])
        except Error:
            refused += 1
    assert refused


def test_errors_show_their_public_name():
    assert traceback.format_exception_only(ShapeError("why")) == ["tenfold.ShapeError: why\n"]
