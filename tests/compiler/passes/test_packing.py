"""The slots of an input, and the diagonals of a matrix, against dense NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import correlate2d

from passes import affine, graph_of, node_values
from tenfold.compiler.ir.graph import Product
from tenfold.compiler.lowering.packing import pack


def convolution(seed):
    """The matrix of two 3 x 3 kernels on an image of 12 x 12."""
    kernels = np.random.default_rng(seed).normal(size=(2, 3, 3))
    pixels = np.eye(144).reshape(-1, 12, 12)
    return np.array([np.ravel([correlate2d(x, k, "valid") for k in kernels]) for x in pixels]).T


def layer(matrix, *more):
    return graph_of(matrix.shape[1], affine(np.ones(len(matrix)), (0, matrix)), *more)


@pytest.mark.parametrize(("degree", "group_size"), [(4096, 1), (4096, 8), (4096, 64), (16384, 1)])
@pytest.mark.parametrize("shape", [None, (1, 7), (10, 100), (70, 33)])
def test_the_packed_matrix_on_the_arranged_input_is_the_original(shape, degree, group_size):
    random = np.random.default_rng(0)
    matrix = convolution(0) if shape is None else random.normal(size=shape)
    packed, x = pack(layer(matrix), degree, group_size), random.normal(size=(3, matrix.shape[1]))
    assert_allclose(node_values(packed.graph, packed.arrange(0, x))[1], x @ matrix.T + 1)
    slots = degree // 2 // group_size
    most = -(-matrix.shape[1] // slots) * (1 if group_size == 1 else 4)
    assert packed.ciphertexts(0) <= most


def test_a_convolution_takes_about_a_diagonal_for_each_weight_of_its_kernel():
    matrix = convolution(0)
    rows, columns = matrix.nonzero()
    (plan,) = pack(layer(matrix), 8192, 1).plans[1]
    assert plan.diagonals <= 9 < len(set((columns - rows) % 256))


def test_the_packing_which_is_public_does_not_depend_on_the_weights():
    first, second = (pack(layer(convolution(seed)), 8192, 1).packings[0] for seed in (0, 1))
    assert first.size
    assert_array_equal(first, second)


@pytest.mark.parametrize("offsets", [(0,), (0, 1, 63), (3, 5, 17, 40)])
def test_an_input_with_two_readers_stays_in_order_and_costs_its_diagonals(offsets):
    matrix = sum(np.roll(np.eye(64), offset, axis=1) for offset in offsets)
    packed = pack(layer(matrix, Product(0, 1, (64,), "gate")), 4096, 1)
    assert packed.packings[0].size == 0
    assert packed.plans[1][0].diagonals == len(offsets)
