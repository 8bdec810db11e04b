"""Each operation on real arrays, against NumPy."""

import functools

import numpy as np
import pytest

import tenfold
from encrypted import assert_decrypts_to

RANDOM = np.random.default_rng(0)


def values(*shape):
    return RANDOM.uniform(-1, 1, shape)


@functools.cache
def contexts():
    secret = tenfold.Context(depth=2, precision=20, bound=100)
    return {"secret": secret, "public": tenfold.load(secret.public().to_bytes())}


def context(kind="secret"):
    return contexts()[kind]


PLAIN = {"a": values(5, 7), "b": values(7), "w": values(7, 3), "t": values(2, 3, 4), "s": values()}
# Capitals are encrypted. Each row gives the depth that the manual states.
EXPRESSIONS = [
    ("-A", 0), ("A + A", 0), ("A - a", 0), ("a - A", 0), ("1.5 - A", 0), ("A + b", 0),
    ("3 * A", 0), ("A - A", 0), ("A * 0", 0), ("A.sum()", 0), ("np.ravel(S)", 0),
    ("A * A", 1), ("a * A", 1), ("A * np.float32(0.5)", 1), ("np.float64(0.5) * A", 1),
    ("A / 3", 1), ("A / (b + 2)", 1), ("A * S", 1), ("S * A", 1), ("S * a", 1), ("B * a", 1),
    ("A + B", 1), ("B + a", 1), ("A + S", 1), ("A * B", 2), ("A[:, :1] * a", 2),
    ("A * A + A", 1), ("A * A * A", 2), ("A - A * A * A", 2), ("np.square(A)", 1),
    ("A ** 0", 0), ("A ** 1", 0), ("A ** 3", 2), ("np.power(A, 4.0)", 2),
    ("np.polyval([0.5, -1.5], A)", 1), ("np.polyval([1, 2, 3], A)", 1),
    ("np.polyval([0.3, 0.2, -0.5, 0.1], A)", 2), ("np.polyval([0, 0, 2.5], A)", 0),
    ("A.sum(0)", 1), ("A.sum(axis=-1, keepdims=True)", 1), ("np.sum(T, (0, 2))", 1),
    ("A.mean()", 1), ("np.mean(T, axis=1)", 1), ("(A + 1).sum()", 0),
    ("B @ B", 1), ("b @ B", 1), ("np.dot(B, b)", 1), ("A @ w", 1), ("a @ W", 1), ("A @ b", 1),
    ("B @ w", 1), ("A @ W", 2), ("A @ B", 2), ("B @ W", 2), ("T @ t[0].T", 1), ("w @ T", 1),
    ("W @ T", 2), ("np.dot(w, T)", 1), ("np.dot(W, T)", 2), ("np.dot(S, a)", 1),
    ("np.outer(B, b)", 1), ("A @ (0 * w)", 1), ("(B + 10) @ w", 1),
    ("A[::2]", 1), ("A[::-1]", 1), ("A[-1]", 1), ("A[0, 1]", 1), ("T[..., 1:3, None]", 1),
    ("A[[4, 0, 0]]", 1), ("A[a > 0]", 1), ("A[:]", 0), ("B[None]", 0), ("A[2:2] + 1", 1),
    ("(A[2:2] + 1).sum()", 1), ("A.reshape(7, -1)", 1), ("np.reshape(T, (4, 6), order='F')", 1),
    ("A.T", 1), ("np.transpose(T, (1, 0, 2))", 1), ("np.roll(A, 3)", 1), ("np.roll(T, -1, 2)", 1),
    ("np.concatenate([A, A], axis=1)", 1), ("np.concatenate([a, A, a])", 1),
    ("np.stack([B, b, B], -1)", 1), ("np.where(a > 0, A, b)", 1), ("np.tile(B, 3)", 1),
]  # fmt: skip


@pytest.mark.parametrize(("kind", "batch_axis"), [("secret", None), ("public", 0)])
@pytest.mark.parametrize(("expression", "depth"), EXPRESSIONS)
def test_expressions_equal_numpy(expression, depth, kind, batch_axis):
    names = {"np": np, **PLAIN}
    plain = {name.upper(): array for name, array in PLAIN.items()}
    encrypted = {
        name: context(kind).encrypt(array, batch_axis=batch_axis if array.ndim else None)
        for name, array in plain.items()
        if name in expression
    }
    result = eval(expression, names | encrypted)
    assert_decrypts_to(context(), result, eval(expression, names | plain))
    assert 2 - result.depth <= depth


def test_what_only_relabels_or_rotates_costs_no_depth():
    a = values(4, 8)
    x = context().encrypt(a)
    for operation in (lambda v: v.reshape(-1), lambda v: np.roll(v, 5), lambda v: v.sum(0)):
        assert_decrypts_to(context(), operation(x), operation(a))
        assert operation(x).depth == 2


@pytest.mark.parametrize("kind", ["secret", "public"])
def test_arrays_span_ciphertexts(kind):
    slots = context().slots
    a, w = values(slots + 1), values(slots + 1, 3) / 10
    x = context(kind).encrypt(a)
    assert x.ciphertexts == 2
    for operation in (
        lambda v: v @ w,
        lambda v: (v * v + 1) * 0.5,
        lambda v: (v + 0.001).sum(),
        lambda v: np.roll(v, 7),
        lambda v: np.concatenate([v, v[:5]]),
        lambda v: v * v[3],
    ):
        assert_decrypts_to(context(), operation(x), operation(a))


def test_a_batch_longer_than_a_ciphertext():
    a, w = values(context().slots + 9, 3), values(3, 2)
    x = context().encrypt(a, batch_axis=0)
    assert_decrypts_to(context(), x @ w + 1, a @ w + 1)
    assert_decrypts_to(context(), x @ context().encrypt(w), a @ w)
    assert_decrypts_to(context(), x.mean(0), a.mean(0))
    assert_decrypts_to(context(), x.sum(1), a.sum(1))


def test_large_maps_are_done_in_pieces(monkeypatch):
    monkeypatch.setattr(tenfold.array.maps, "_ENTRIES_AT_ONCE", 40)
    a, w = PLAIN["a"], PLAIN["w"]
    assert_decrypts_to(context(), context().encrypt(a) @ w, a @ w)


def test_an_image_is_one_ciphertext():
    x = context().encrypt(values(28, 28))
    assert x.ciphertexts == 1
    assert f"shape=(28, 28), depth left 2, 1 ciphertext, {x.nbytes / 1e3:.0f} kB" in repr(x)


def convolved(images, weight, bias, stride, padding):
    images = np.pad(images, [(0, 0), (0, 0), *((side, side) for side in padding)])
    rows, columns = weight.shape[2:]
    tops = range(0, images.shape[2] - rows + 1, stride[0])
    lefts = range(0, images.shape[3] - columns + 1, stride[1])
    patches = np.array([[images[..., i : i + rows, j : j + columns] for j in lefts] for i in tops])
    return np.einsum("ijncrs,fcrs->nfij", patches, weight) + bias[:, None, None]


@pytest.mark.parametrize("encrypted", ["x", "w", "xwb"])
@pytest.mark.parametrize(("stride", "padding"), [((1, 1), (0, 0)), ((2, 1), (1, 2))])
def test_convolution(encrypted, stride, padding):
    plain = {"x": values(2, 2, 5, 4), "w": values(3, 2, 2, 3), "b": values(3)}
    given = [context().encrypt(v) if name in encrypted else v for name, v in plain.items()]
    expected = convolved(*plain.values(), stride, padding)
    assert_decrypts_to(context(), tenfold.conv2d(*given, stride, padding), expected)


def test_convolutions_and_pooling_stack():
    image, kernel, zero = values(6, 6), values(3, 3), np.zeros(1)
    once = convolved(image[None, None], kernel[None, None], zero, (1, 1), (1, 1))
    twice = convolved(once, kernel[None, None], zero, (2, 2), (0, 0))
    x = context().encrypt(image).conv2d(kernel, padding=1)
    assert_decrypts_to(context(), x.conv2d(kernel, stride=2), twice[0, 0])
    assert_decrypts_to(context(), x.conv2d(kernel[None, None], stride=2), twice[0])
    assert_decrypts_to(context(), x.avg_pool2d(2), once.reshape(3, 2, 3, 2).mean((1, 3)))
    pooled = convolved(once, np.full((1, 1, 3, 3), 1 / 9), zero, (2, 2), (1, 1))
    assert_decrypts_to(context(), x.avg_pool2d(3, 2, 1), pooled[0, 0])


@pytest.mark.parametrize("degree", [1, 2, 3, 4, 5, 7, 8, 11, 15])
def test_polynomials_take_the_least_depth(degree):
    deep = tenfold.Context(depth=degree.bit_length(), precision=16, bound=20)
    a, coefficients = values(10), values(degree + 1)
    expected = np.polynomial.polynomial.polyval(a, coefficients)
    assert_decrypts_to(deep, deep.encrypt(a).polyval(coefficients), expected, within=1e-4)


@pytest.mark.parametrize(
    ("precision", "bound"), [(8, 1), (20, 100), (30, 1000), (40, 4), (10, 1e9), (30, 1e-3)]
)
def test_each_operation_keeps_the_precision_at_the_bound(precision, bound):
    secret = tenfold.Context(depth=1, precision=precision, bound=bound)
    a = RANDOM.choice([-bound, bound], secret.slots)
    x = secret.public().encrypt(a)
    start, weights = secret.decrypt(x), values(secret.slots)
    assert np.abs(start - a).max() < 2.0**-precision
    for operation in (
        lambda v: v * weights,
        lambda v: v * 0.7,
        lambda v: v[1234 % secret.slots],
        lambda v: np.roll(v, 1365),
        lambda v: v[63::-1],
    ):
        assert np.abs(secret.decrypt(operation(x)) - operation(start)).max() < 2.0**-precision


class TorchLike:
    """What Tenfold uses of a tensor that needs its gradient, which refuses to become an array."""

    def __init__(self, data, attached=True):
        self.data, self.attached = data, attached

    def detach(self):
        return TorchLike(self.data, attached=False)

    def is_floating_point(self):
        return True

    def cpu(self):
        return self

    double = cpu

    def __array__(self, dtype=None, copy=None):
        if self.attached:
            raise RuntimeError("requires grad")
        return self.data


def test_inputs_of_many_kinds():
    import pandas

    a = np.array([[1.0, 0.0], [3.0, 1.0]])
    frame = pandas.DataFrame({"x": [1, 3], "y": [False, True]})
    x = context().encrypt(a)
    for given in (a.tolist(), a.astype(">f4"), np.asfortranarray(a), frame, TorchLike(a)):
        assert_decrypts_to(context(), context().encrypt(given), a)
        assert_decrypts_to(context(), given * x, a * a)
    assert_decrypts_to(context(), context().encrypt(2), 2.0)
