"""Layers stay contractions, with each weight stored once, and equal onnxruntime."""

import itertools
import math

import numpy as np
import pytest

from onnx_graphs import build
from tenfold.compiler.ir import folding
from tenfold.compiler.ir.graph import Affine
from tenfold.compiler.ir.linear import Contraction
from tracing import activation_depth, check, samples

SHAPE = (4, 6, 6)


def layers(body, shape=SHAPE):
    graph = check(build(("n", *shape), body), samples(*shape))
    return [[m for _, m in node.terms] for node in graph.nodes if isinstance(node, Affine)]


def conv(n, x, filters=8, channels=4, side=3, **attributes):
    return n.op("Conv", x, n.weights(filters, channels, side, side), **attributes)


def padded(n, x, filters=8, **attributes):
    return conv(n, x, filters, pads=[1] * 4, **attributes)


def dense(n, x, inputs, outputs=5):
    return n.op("MatMul", n.op("Flatten", x), n.weights(inputs, outputs))


def batch_norm(n, x, channels):
    return n.op("BatchNormalization", x, *(0.5 + np.abs(n.weights(4, channels))))


def pool(n, x):
    return n.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])


def mirrored(n, x):
    return n.op("Pad", x, [0, 0, 1, 1] * 2, mode="reflect")


# With the number of weights in the one contraction that each becomes.
FOLDED = {
    "batch norm after": (lambda n, x: batch_norm(n, padded(n, x), 8), 288),
    "batch norm before": (lambda n, x: padded(n, batch_norm(n, x, 4)), 288),
    "groups": (lambda n, x: batch_norm(n, padded(n, x, channels=2, group=2), 8), 144),
    "pad, convolution": (lambda n, x: conv(n, n.op("Pad", x, [0, 0, 1, 2, 0, 0, 0, 1])), 288),
    "pool, convolution": (lambda n, x: padded(n, pool(n, x)), 8 * 4 * 36),
    "convolution, pool": (lambda n, x: pool(n, padded(n, x)), 8 * 4 * 16),
    "two convolutions": (lambda n, x: conv(n, conv(n, x), 2, 8), 2 * 4 * 25),
    "residual": (lambda n, x: n.op("Add", x, padded(n, x, 4)), 144),
    "two branches": (lambda n, x: n.op("Add", conv(n, x, side=1), padded(n, x)), 288),
    "global pool, dense": (lambda n, x: dense(n, n.op("GlobalAveragePool", x), 4), 20),
    "pool, dense": (lambda n, x: dense(n, pool(n, x), 36), 5 * 144),
    "convolution, dense": (lambda n, x: dense(n, padded(n, x), 288), 5 * 144),
    "channels last": (lambda n, x: dense(n, n.op("Transpose", x, perm=[0, 2, 3, 1]), 144), 720),
    "two dense": (lambda n, x: dense(n, dense(n, x, 144), 5, 3), 3 * 144),
    "matrix on the left": (lambda n, x: n.op("MatMul", n.weights(4, 2, 6), x), 48),
    "both sides": (
        lambda n, x: n.op("MatMul", n.weights(2, 6), n.op("MatMul", x, n.weights(6, 3))),
        12 * 18,
    ),
    "centring": (lambda n, x: n.op("Sub", x, n.op("ReduceMean", x, axes=[3])), 36),
    "shortcut": (
        lambda n, x: n.op(
            "Pad", n.op("Slice", x, [0, 0], [6, 6], [2, 3], [2, 2]), [0, 2, 0, 0] * 2
        ),
        1,
    ),
    "flip": (lambda n, x: n.op("Gather", x, [5, 3, 1], axis=2), 1),
    "tile": (lambda n, x: n.op("Tile", x, [1, 2, 1, 3]), 1),
    "twice over": (lambda n, x: n.op("Concat", x, x, axis=1), 2),
}


@pytest.mark.parametrize("name", FOLDED)
def test_linear_layers_fold_into_one_contraction(name):
    body, weights = FOLDED[name]
    ((matrix,),) = layers(body)
    assert isinstance(matrix, Contraction)
    assert matrix.weights.size == weights


def test_a_dense_layer_after_a_transpose_has_one_window():
    ((matrix,),) = layers(FOLDED["channels last"][0])
    assert [window.dense for window in matrix.windows] == [True]


def test_an_irregular_move_folds_unless_that_spells_out_too_much(monkeypatch):
    assert len(layers(lambda n, x: conv(n, mirrored(n, x)))) == 1
    monkeypatch.setattr(folding, "MAX_SPELLED", 1000)
    _, (matrix,) = layers(lambda n, x: conv(n, mirrored(n, x)))
    assert matrix.weights.size == 288


def test_a_sum_with_no_compact_form_takes_two_layers_if_it_is_large(monkeypatch):
    def body(n, x):
        return n.op("Add", padded(n, x, 4), n.op("Transpose", x, perm=[0, 1, 3, 2]))

    assert len(layers(body)) == 1
    monkeypatch.setattr(folding, "MAX_SPELLED", 1000)
    assert [len(terms) for terms in layers(body)] == [1, 2]


def test_many_joined_slices_do_not_become_dense():
    def body(n, x):
        parts = n.op("Split", x, axis=1, outputs=12)
        return n.op("Concat", *parts[1::2], *parts[::2], axis=1)

    ((matrix,),) = layers(body, (12, 5))
    assert matrix.uses == 60


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(
    ("kernel", "stride", "pad"),
    [
        *itertools.product([(3, 3), (5, 5), (3, 5), (4, 1), (2, 6)], [1, 2], [0, 1]),
        ((9, 9), 3, 1),
        ((10, 9), 1, 0),
    ],
)
def test_max_pooling_has_the_least_depth(kernel, stride, pad, relu):
    def body(n, x):
        x = padded(n, x, 2, channels=2)
        pads = [pad * (side > 1) for side in kernel] * 2
        x = n.op("Relu", x) if relu else x
        return n.op("MaxPool", x, kernel_shape=kernel, strides=[stride] * 2, pads=pads)

    graph = check(build(("n", 2, 10, 9), body), samples(2, 10, 9))
    assert activation_depth(graph) == math.ceil(math.log2(math.prod(kernel) + relu))


@pytest.mark.parametrize("axes", [[1], [2], [1, 3], [2, 3], [1, 2, 3]])
@pytest.mark.parametrize("relu", [False, True])
def test_a_maximum_along_axes_has_the_least_depth(axes, relu):
    def body(n, x):
        return n.op("ReduceMax", n.op("Relu", x) if relu else x, axes=axes)

    shape = (1, 5, 7, 5)
    graph = check(build(shape, body), samples(*shape[1:]) - 0.5)
    count = math.prod(shape[axis] for axis in axes)
    assert activation_depth(graph) == math.ceil(math.log2(count + relu))


def test_max_pooling_passes_over_a_mask_of_minus_infinity():
    mask = np.where(np.arange(36).reshape(6, 6) % 5 == 0, -np.inf, 0)
    layers(lambda n, x: n.op("MaxPool", n.op("Add", x, mask), kernel_shape=[2, 2]))
