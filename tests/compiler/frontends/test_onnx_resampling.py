"""Transposed convolutions, Resize, Einsum and their kin, held against onnxruntime."""

import itertools

import numpy as np
import pytest

import tenfold
from encrypted import Parties
from onnx_graphs import Net, build
from tenfold.compiler.frontends.onnx.reader import read_onnx
from tenfold.compiler.ir.linear import Contraction
from tracing import check, samples


def one_contraction(graph):
    (matrix,) = graph.matrices
    return isinstance(matrix, Contraction)


@pytest.mark.parametrize("seed", range(40))
def test_a_transposed_convolution(seed):
    rng = np.random.default_rng(seed)
    rank, groups = rng.integers(1, [4, 3]).tolist()
    sizes, kernel, strides, dilations = rng.integers(1, [[5], [5], [4], [3]], (4, rank))
    options = {"strides": strides, "dilations": dilations, "output_padding": rng.integers(strides)}
    full = strides * (sizes - 1) + dilations * (kernel - 1) + 1 + options["output_padding"]
    if seed % 4 == 0:
        options["auto_pad"] = rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    elif seed % 4 == 1:
        options["output_shape"] = np.maximum(full - rng.integers(4, size=rank), sizes)
    else:
        options["pads"] = rng.integers(np.tile((full + 1) // 2, 2).clip(max=3))
    options = {name: value.tolist() for name, value in options.items()}

    def body(net, x):
        weights = net.weights(2 * groups, 3, *kernel), net.weights(3 * groups)
        return net.op("ConvTranspose", x, *weights, group=groups, **options)

    shape = (2 * groups, *sizes.tolist())
    check(build(("n", *shape), body), samples(*shape))


def resized(sizes=(), scales=(), shape=(2, 4, 6), opset=19, **options):
    def body(net, x):
        if not sizes:
            return net.op("Resize", x, "", [1.0, 1.0, *scales], **options)
        first = net.op("Slice", net.op("Shape", x), [0], [2])
        return net.op("Resize", x, "", "", net.op("Concat", first, sizes, axis=0), **options)

    return check(build(("n", *shape), body, opset), samples(*shape))


WAYS = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"]
TARGETS = [{"scales": (2, 3)}, {"scales": (0.5, 1.75)}, {"sizes": [7, 4]}, {"sizes": [1, 9]}]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("mode", ["floor", "ceil", "round_prefer_floor", "linear", "cubic"])
def test_resize(mode, way):
    options = {"mode": mode} if mode in ("linear", "cubic") else {"nearest_mode": mode}
    for target in TARGETS:
        resized(**target, **options, coordinate_transformation_mode=way)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resize_with_antialiasing(mode):
    resized([3, 5], shape=(2, 9, 16), mode=mode, antialias=1, exclude_outside=1)


@pytest.mark.parametrize(("name", "opset"), [("Upsample", 9), ("Resize", 10)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_older_resizing(name, opset, mode):
    for scales in [[2.0, 1.5], *[[0.5, 0.75]] * (name == "Resize")]:
        model = build(
            ("n", 2, 4, 8), lambda n, x, s=scales: n.op(name, x, [1.0, 1.0, *s], mode=mode), opset
        )
        check(model, samples(2, 4, 8))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_doubling_an_image_is_one_contraction(mode):
    assert one_contraction(resized(scales=(2, 2), shape=(16, 64, 64), mode=mode))


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_pixel_shuffles(mode):
    def body(net, x):
        y = net.op("DepthToSpace", x, blocksize=2, mode=mode)
        return y, net.op("SpaceToDepth", y, blocksize=2)

    check(build(("n", 12, 2, 3), body), samples(12, 2, 3))


@pytest.mark.parametrize(("exclusive", "reverse"), list(itertools.product((0, 1), repeat=2)))
def test_running_sums(exclusive, reverse):
    options = {"exclusive": exclusive, "reverse": reverse}
    model = build(("n", 5, 3), lambda net, x: net.op("CumSum", x, -2, **options))
    assert one_contraction(check(model, samples(5, 3)))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(None, 2, 3, 4), (None, 2, 5, 4)]),
        ("bqhd, hde -> bqe", [(None, 3, 2, 4), (2, 4, 5)]),
        ("bi,oij,bj->bo", [(None, 3), (2, 3, 4), (None, 4)]),
        ("...ij,jk", [(None, 2, 3, 4), (4, 2)]),
        ("b...d,b...d->b...", [(None, 2, 1, 4), (None, 1, 3, 4)]),
        ("bii->bi", [(None, 3, 3)]),
        ("bij->bji", [(None, 2, 3)]),
        ("bij,k->bk", [(None, 2, 3), (4,)]),
        ("ji,bj", [(3, 2), (None, 3)]),
        ("bi,bj->bij", [(None, 2), (None, 3)]),
    ],
)
def test_einsum(equation, shapes):
    net = Net()
    operands = [net.weights(*s) if s[0] else net.input("n", *s[1:]) for s in shapes]
    model = net.model(net.op("Einsum", *operands, equation=equation))
    check(model, *(net.weights(4, *s[1:]) for s in shapes if not s[0]))


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (lambda n, x: n.op("Einsum", x, equation="bcij->cij"), "combines them"),
        (lambda n, x: n.op("Einsum", x, x, equation="acij,bcij->ab"), "combines them"),
        (lambda n, x: n.op("Einsum", x, equation="bij->b"), "do not fit 4 axes"),
        (lambda n, x: n.op("Einsum", x, equation="bcij->bz"), "do not fit the operands"),
        (lambda n, x: n.op("CumSum", x, 0), "batch axis"),
        (lambda n, x: n.op("Resize", x, "", [2.0, 1, 1, 1]), "batch axis"),
        (lambda n, x: n.op("Resize", x, "", [1.0, 1, 1e9, 1]), "limit"),
        (lambda n, x: n.op("Resize", x, "", [1.0, 1, -2, 1]), "positive scale"),
        (lambda n, x: n.op("DepthToSpace", x, blocksize=3), "does not fit"),
        (lambda n, x: n.op("ConvTranspose", x, n.weights(3, 1, 2, 2)), "do not fit"),
        (
            lambda n, x: n.op("ConvTranspose", x, n.weights(2, 1, 2, 2), strides=[2**30] * 2),
            "limit",
        ),
    ],
)
def test_a_bad_node(body, text):
    with pytest.raises(tenfold.Error, match=text):
        read_onnx(build(("n", 2, 3, 3), body), samples(2, 3, 3))


def test_upsampling_under_encryption():
    def body(net, x):
        y = net.op("ConvTranspose", x, net.weights(2, 4, 3, 3), strides=[2, 2], pads=[1, 1, 0, 0])
        y = net.op("DepthToSpace", net.op("Mul", y, y), blocksize=2)
        return net.op("CumSum", net.op("Resize", y, "", [1.0, 1, 0.5, 1.5], mode="linear"), 3)

    x = samples(2, 3, 3)
    Parties(build(("n", 2, 3, 3), body), x).check(x[:1])
