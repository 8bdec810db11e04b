"""Products of two encrypted arrays, against NumPy, on a ring so small that modest arrays are tiled.

`crates/circuits/tests/product.rs` counts their rotations.
"""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tenfold
from encrypted import assert_decrypts_to, assert_exactly

pytestmark = pytest.mark.usefixtures("tiny_ring")

SHAPES = [
    ((16, 16), (16, 16)), ((40, 40), (40, 40)), ((30, 20), (20, 5)), ((7, 300), (300, 7)),
    ((700, 12), (12,)), ((700,), (700, 12)), ((45, 50), (50,)), ((50,), (50, 45)),
    ((20, 1), (1, 30)), ((3, 8, 16), (3, 16, 8)), ((2, 1, 5, 3), (4, 3, 2)), ((9, 3), (2, 3, 1)),
    ((1, 1), (1, 1)), ((1, 9), (9, 1)), ((4, 0), (0, 3)), ((0, 4), (4, 3)),
]  # fmt: skip


def tiled(context):
    return context._wrap(context._native.tiling_above(400))


def values(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape)


def assert_zero_elsewhere(context, array):
    """Every slot that holds no element is zero, so the slots' sum is that of the elements."""
    flat = context._native.decrypt(array._vector.native)
    flat[array._packing.places()] = 0
    assert np.abs(flat).max() <= array.error
    total = context.decrypt(array).sum()
    assert abs(context.decrypt(array.sum()) - total) < 1e-5


@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_a_matrix_product_takes_two_levels(left, right):
    secret = tiled(tenfold.Context(bound=1000))
    a, b = values(*left), values(*right) / 2
    for context, transposed in ((secret, False), (tenfold.load(secret.public().to_bytes()), True)):
        x, y = context.encrypt(a), context.encrypt(b)
        if transposed:
            x, y = (context.encrypt(own.T).T for own in (a, b))
        product = x @ y
        assert_decrypts_to(secret, product, a @ b)
        assert_zero_elsewhere(secret, product)
        # It lies as a fresh array does, so the two add with no level to spare.
        assert product._packing == context.encrypt(a @ b)._packing


@pytest.mark.parametrize(("left", "right"), SHAPES[2:])
def test_an_exact_matrix_product(left, right):
    context = tiled(tenfold.ExactContext(bound=2**16))
    a, b = (np.rint(9 * values(*shape)).astype(int) for shape in (left, right))
    assert_exactly(context, context.encrypt(a) @ context.encrypt(b), a @ b)


@pytest.mark.parametrize(
    "expression",
    [
        "x.T @ x", "x @ x.T", "x.reshape(20, 45) @ x.reshape(45, 20)", "np.dot(x[:3], y.T[None])",
        "(x * x) @ y.T", "x @ (y * y).T", "(x / 3) @ (y * 1e-9).T", "x.sum(0) @ y.T",
        "(x.T @ y) * 0.5 + x.T @ x",
    ],
)  # fmt: skip
@pytest.mark.parametrize("batch_axis", [None, 0])
def test_operands_of_any_layout_level_and_scale(expression, batch_axis):
    context = tiled(tenfold.Context(depth=3))
    plain = {"x": values(30, 30), "y": values(25, 36).reshape(30, 30)}
    arrays = {name: context.encrypt(own, batch_axis=batch_axis) for name, own in plain.items()}
    expected = eval(expression, {"np": np, **plain})
    assert_decrypts_to(context, eval(expression, {"np": np, **arrays}), expected)


@pytest.mark.parametrize(
    ("images", "kernels", "stride", "padding"),
    [
        ((2, 3, 9, 8), (4, 3, 3, 2), 2, 1),
        ((1, 24, 24), (2, 1, 3, 3), 1, 2),
        ((2, 5, 5), (1, 2, 5, 5), 9, 0),
    ],
)
def test_a_convolution_with_encrypted_kernels(images, kernels, stride, padding):
    context, a, w = tiled(tenfold.Context()), values(*images), values(*kernels)
    padded = np.pad(a, [(0, 0)] * (a.ndim - 2) + [(padding, padding)] * 2)
    windows = sliding_window_view(padded, kernels[2:], axis=(-2, -1))[..., ::stride, ::stride, :, :]
    result = context.encrypt(a).conv2d(context.encrypt(w), stride=stride, padding=padding)
    assert_decrypts_to(context, result, np.einsum("...cijrs,fcrs->...fij", windows, w))
    assert_zero_elsewhere(context, result)


@pytest.mark.parametrize("shape", [(700, 6), (20, 20)])
def test_the_range_and_the_error_hold_at_the_extremes(shape):
    context = tiled(tenfold.Context(depth=2, bound=1e6))
    a = np.where(values(*shape) > -0.9, 30.0, 10.0)
    x = context.encrypt(a, within=(10, 30))
    gram = x.T @ x
    assert_decrypts_to(context, gram, a.T @ a, within=1e-2)
    # The range alone proves this, so there is nothing for decryption to check.
    assert gram.error < 1
    assert gram.within(-1, 900 * len(a) + 1).checks == 0


def test_too_little_depth_says_how_much_is_needed():
    x = tenfold.Context(depth=2).encrypt(values(5, 5))
    with pytest.raises(tenfold.DepthError, match=r"matrix product.*depth=3"):
        (x * x) @ (x * x)


def test_operands_are_bootstrapped_first():
    context, a = tenfold.Context(depth=None, levels=3, precision=14, bound=8), values(6, 6) / 2
    x = context.encrypt(a)
    assert_decrypts_to(context, x @ x @ x @ x, a @ a @ a @ a, within=1e-3)
