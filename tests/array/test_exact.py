"""Exact arrays, against Python's integers and fractions, and NumPy."""

import functools
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import tenfold
from encrypted import assert_exactly

RANDOM = np.random.default_rng(0)


def small(*shape):
    return RANDOM.integers(-9, 10, shape)


def wide(bits, *shape):
    numbers = random.Random(bits + len(shape))
    items = [numbers.randrange(-(2**bits), 2**bits) for _ in range(int(np.prod(shape)))]
    return np.array(items, dtype=object).reshape(shape)


@functools.cache
def contexts(depth=2, bound=2**24, decimals=0):
    secret = tenfold.ExactContext(depth, bound, decimals)
    return secret, secret.public()


def evaluate(expression, plain, context, batch_axis=None):
    """Encrypted, and in the clear. Capitals are the operands to encrypt."""
    capitals = {name.upper(): array for name, array in plain.items() if name.upper() in expression}
    encrypted = {
        name: context.encrypt(array, batch_axis=batch_axis if array.ndim else None)
        for name, array in capitals.items()
    }
    return [eval(expression, {"np": np, **plain, **names}) for names in (encrypted, capitals)]


SHAPES = {"a": (5, 7), "b": (7,), "w": (7, 3), "k": (2, 3, 4), "s": (1,)}
EXPRESSIONS = [
    "-A", "A + A", "A - a", "a - A", "15 - A", "A + b", "A - A", "A * 0", "-3 * A", "A * A",
    "a * A", "A * np.float32(2)", "A / -1", "A * S", "S * a", "A + B", "A * B", "A * A * A",
    "A ** 0", "A ** 4", "np.polyval([3, -2, 0, 5, 1], A)", "A.sum()", "(A + 1).sum(0)",
    "np.sum(K, (0, 2))", "B @ B", "b @ B", "A @ w", "a @ W", "A @ W", "A @ (0 * w)",
    "(B @ w + 1) ** 2", "np.outer(B, b)", "A[::2]", "A[::-1] * A", "A[0, 1]", "A[a > 0]",
    "A[2:2] + 1", "A.reshape(7, -1)", "A.T", "np.roll(A, 3)", "np.concatenate([a, A, A])",
    "np.where(a > 0, A, b)", "(B @ B) * B", "B - B.sum()", "B.sum() ** 2", "A.sum() + B.sum()",
    "3 * B.sum() - (B @ b) + 7", "np.stack([A.sum(), B @ B])", "B.sum().sum()",
]  # fmt: skip


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expressions_equal_numpy(expression):
    plain = {name: small(*shape) for name, shape in SHAPES.items()}
    secret, public = contexts()
    for context, batch_axis in ((secret, None), (public, 0)):
        result, expected = evaluate(expression, plain, context, batch_axis)
        assert_exactly(secret, result, expected)
        assert (secret.decrypt(result).dtype, result.error) == (np.int64, 0)


@pytest.mark.parametrize(
    "expression",
    ["a - A * A", "B @ B", "b @ B + 1", "A @ w", "A @ W", "A.T[::2] * -(3**50)", "B.sum() * B"],
)
def test_wide_results_equal_pythons_integers(expression):
    plain = {name: wide(90, *shape) for name, shape in SHAPES.items()}
    context = contexts(1, 2**200)[0]
    result, expected = evaluate(expression, plain, context)
    assert len(context.plain_moduli) > 3
    assert_exactly(context, result, expected)
    assert {type(item) for item in context.decrypt(result).flat} == {int}


@pytest.mark.parametrize(("rows", "extra"), [(0, 5000), (1, 0), (1, 1), (2, 0), (4, 3)])
def test_arrays_of_any_size_span_rows_and_ciphertexts(rows, extra):
    secret, public = contexts()
    size = rows * secret.slots // 2 + extra
    a, b = small(2, size)
    x, y = public.encrypt(a), secret.encrypt(b)
    assert_exactly(secret, x * y - a + 1, a * b - a + 1)
    assert_exactly(secret, x @ y, a @ b)
    assert_exactly(secret, (x + 1).sum() * x, (a + 1).sum() * a)
    assert_exactly(secret, np.roll(x, 5), np.roll(a, 5))


def test_sums_of_rows_combine_with_everything():
    context, a, b = contexts()[0], small(64, 16), small(16)
    total = context.encrypt(a).sum(0)
    assert_exactly(context, (total + b) * b - 2, (a.sum(0) + b) * b - 2)
    assert_exactly(context, total - context.encrypt(a[:8]).sum(0), a[8:].sum(0))
    assert_exactly(context, total.reshape(4, 4).sum(0), a.reshape(-1, 4).sum(0))
    assert_exactly(context, total[::-1] * total, a.sum(0)[::-1] * a.sum(0))


def test_convolution_equals_numpy():
    context, image, kernel = contexts()[0], small(6, 7), small(3, 2)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1), kernel.shape)[::2, ::2]
    result = context.encrypt(image).conv2d(kernel, 4, stride=2, padding=1)
    assert_exactly(context, result, (windows * kernel).sum((2, 3)) + 4)


@pytest.mark.parametrize("bound", [1, 100, 2**31, 2**63 - 1, 2**63, 2**64, 10**60])
def test_the_bound_is_exact_at_both_ends(bound):
    context = tenfold.ExactContext(0, bound)
    x = context.encrypt([bound, -bound, 0])
    assert context.decrypt(x).tolist() == [bound, -bound, 0]
    assert context.decrypt(x).dtype == (np.int64 if bound < 2**63 else object)
    assert np.prod(context.plain_moduli, dtype=object) > 2 * bound << 16
    for beyond in (x + 1, x - 1, x * 2**16, x * [0, 2**16, 0]):
        with pytest.raises(tenfold.RangeError, match="bound"):
            context.decrypt(beyond)
    for beyond in (bound + 1, -bound - 1):
        with pytest.raises(tenfold.RangeError, match="bound"):
            context.encrypt([0, beyond])


def test_only_the_result_need_be_within_the_bound():
    context = contexts()[0]
    x = context.encrypt([2**24, -(2**23)])
    assert_exactly(context, x**4 - (x * x + 3) * (x * x - 3), [9, 9])
    with pytest.raises(tenfold.RangeError, match="bound"):
        context.decrypt(x**4)


@pytest.mark.parametrize(
    "values",
    [
        np.array([2**64 - 1, 0], np.uint64),
        np.array([-(2**63), 2**63 - 1]),
        np.array([-128, 127], np.int8),
        np.array([3, -4], np.float16),
        np.array([1, 2], ">i8"),
        np.array([2.0**52, -1]),
        [True, False],
        [2**63, -1],
        [Fraction(4, 2), Decimal("3.00")],
    ],
)
def test_no_kind_of_number_wraps_or_rounds(values):
    context, numbers = contexts(1, 2**200)[0], [int(value) for value in values]
    x = context.encrypt(values)
    assert_exactly(context, -x - values, [-2 * number for number in numbers])
    assert context.decrypt(np.concatenate([x, values])).tolist() == 2 * numbers
    assert context.decrypt(x.polyval(values)).tolist() == [
        numbers[0] + numbers[1] * number for number in numbers
    ]
    chosen = np.where(context.encrypt([1, 0]), values[0], values[1])
    assert context.decrypt(chosen).tolist() == numbers


@pytest.mark.parametrize(
    "expression",
    [
        "A + a", "A * A - A", "A @ w + 1", "B @ B + B.sum()", "A * b * b", "A / 8",
        "K.mean(-1)", "np.polyval(b[:3], B)", "np.concatenate([B * B, B, b])",
    ],
)  # fmt: skip
def test_fixed_point_equals_fractions(expression):
    context = contexts(1, 10**4, 3)[0]
    units = {name: RANDOM.integers(-3000, 3000, shape) for name, shape in SHAPES.items()}
    result, _ = evaluate(expression, {name: u / 1000 for name, u in units.items()}, context)
    fractions = {name: u.astype(object) * Fraction(1, 1000) for name, u in units.items()}
    capitals = {name.upper(): array for name, array in fractions.items()}
    expected = np.asarray(eval(expression, {"np": np, **fractions, **capitals}))
    assert [Fraction(item) for item in context.decrypt(result, exact=True).flat] == [*expected.flat]
    assert context.decrypt(result).dtype == np.float64
    assert_exactly(context, result, expected.astype(np.float64))


def test_fixed_point_has_no_binary_rounding_and_knows_its_limits():
    context = contexts(1, 10**4, 3)[0]
    x = context.encrypt(np.array([0.1, 1.1], np.float32))
    assert context.decrypt(x + 0.2).tolist() == [0.3, 1.3]
    pooled = context.encrypt([[0.001, 0], [0, 1]]).avg_pool2d(2)
    assert context.decrypt(pooled, exact=True) == Decimal("0.25025")
    for too_fine in (lambda: context.encrypt(0.0005), lambda: x * (0.1 + 0.2)):
        with pytest.raises(tenfold.RangeError, match="decimals=3"):
            too_fine()
    with pytest.raises(tenfold.UnsupportedError, match="after decrypting"):
        x / 3
    with pytest.raises(tenfold.DepthError, match="decimals"):
        x * 0.001 * 0.001 * 0.001 * 0.001 * 0.001
    with pytest.raises(tenfold.RangeError, match="bound"):
        context.decrypt(x * 9091)


@pytest.mark.parametrize("depth", [0, 1, 3])
def test_the_promised_products_and_sums_fit(depth):
    context, signs = tenfold.ExactContext(depth, 2**40), RANDOM.choice([-1, 1], 1 << 14)
    x = context.encrypt(signs) * signs
    for left in range(depth, 0, -1):
        assert x.depth == left
        x = x * x
    assert_exactly(context, x.sum(), signs.size)
    with pytest.raises(tenfold.DepthError, match=f"depth={depth + 1}"):
        x * x


@pytest.mark.parametrize(
    "step", [lambda x: x + x, lambda x: x * 1000, lambda x: x * [5, -7], lambda x: x[[1, 1]]]
)
def test_results_are_right_until_noise_runs_out(step):
    context = tenfold.ExactContext(0, 100)
    # Two encryptions differ by noise alone, so their difference grows nothing else.
    zero, steps = context.public([]).encrypt([1, 2]) - context.encrypt([1, 2]), []

    def exhaust(x):
        while len(steps) < 1000:
            assert_exactly(context, x + 3, [3, 3])
            steps.append(x := step(x))

    with pytest.raises(tenfold.DepthError, match="noise"):
        exhaust(zero)
    assert steps


@pytest.mark.parametrize(
    ("error", "misuses"),
    [
        (tenfold.DepthError, ["x * x * x * x", "x ** 5", "x.polyval([1] * 9)"]),
        (
            tenfold.RangeError,
            [
                "encrypt([1.7, 0.2])", "encrypt([np.nan])", "encrypt([1, np.inf])", "x * 0.5",
                "encrypt(2.0**60)", "encrypt([10**9999] + [0] * 10**4)", "x + np.nan", "x / 0",
                "x @ np.full((4, 2), 0.5)", "x * 2**25", "x.polyval([1, 0.5])",
            ],
        ),
        (tenfold.FormatError, ["encrypt([1j])", "encrypt(['1'])", "encrypt([None])"]),
        (tenfold.ShapeError, ["encrypt([[1], [1, 2]])", "x + [1, 2]", "x @ np.ones((3, 3))"]),
        (
            tenfold.UnsupportedError,
            [
                "x / 2", "x.mean()", "x.reshape(2, 2).avg_pool2d(2)", "1 / x", "x / x", "x // 2",
                "x % 2", "x & 1", "x >> 1", "x ** -1", "abs(x)", "x > 0", "np.maximum(x, x)",
                "np.exp(x)", "np.sqrt(x)", "np.tanh(x.within(0, 5))", "int(x.sum())",
            ],
        ),
    ],
)  # fmt: skip
def test_misuse_is_an_error_at_the_operation(error, misuses):
    context = contexts()[0]
    x = context.encrypt([1, 2, 3, 4])
    for misuse in misuses:
        with pytest.raises(error):
            eval(misuse, {"np": np, "x": x, "encrypt": context.encrypt})
    assert_exactly(context, x, [1, 2, 3, 4])
