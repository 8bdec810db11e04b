"""Statistics, einsum, padding and reductions of lists, against NumPy, encrypted and traced."""

import numpy as np
import pytest

import tenfold
from encrypted import assert_decrypts_to, assert_exactly
from tenfold.compiler.frontends.choice import read_model
from tracing import assert_gives

pytestmark = pytest.mark.usefixtures("tiny_ring")

RANDOM = np.random.default_rng(0)
SHAPES = {"a": (5, 4), "b": (4,), "w": (4, 3), "t": (2, 4, 4), "m": (4, 4), "s": ()}
PLAIN = {name: RANDOM.uniform(-1, 1, shape) for name, shape in SHAPES.items()}
WHOLE = {name: np.rint(9 * values).astype(int) for name, values in PLAIN.items()}
DEPTH = 4

# Capitals are encrypted. Each row gives the depth that the manual states.
EXACT = [
    ("np.cumsum(A)", 1), ("A.cumsum(0)", 1), ("np.cumsum(T, axis=-1)", 1), ("np.cumsum(S)", 1),
    ("np.add.accumulate(A)", 1), ("np.add.reduce(A)", 1), ("np.add.reduce(T, axis=(0, 2))", 1),
    ("np.einsum('ij', A)", 0), ("np.einsum('ji', A)", 1), ("np.einsum('ij->', A)", 0),
    ("np.einsum('ii', M)", 1), ("np.einsum('...ii->...i', T)", 1),
    ("np.einsum('bii,ik->kb', T, w)", 1), ("np.einsum('aB,Bc', A, W)", 2),
    ("np.einsum('ij,jk', A, w)", 1), ("np.einsum('ij,jk->ki', a, W)", 1),
    ("np.einsum('ij,ij', A, A)", 1), ("np.einsum('ij,ij->ij', A, A)", 1),
    ("np.einsum('ij,ij->i', A, A)", 2), ("np.einsum('ij,k->i', A, b)", 1),
    ("np.einsum('i,j', B, B)", 2), ("np.einsum('ij,k->k', A, B)", 2),
    ("np.einsum('ii,ij->j', M, W)", 2), ("np.einsum('...j, jk ->k...', T, W)", 2),
    ("np.einsum('...ij,...ij->...', T, M)", 2), ("np.einsum('ij,ij->j', A, B[None])", 2),
    ("np.einsum('ij,jk,kl,l', a, M, m, b)", 1), ("np.einsum('i,ij,j', B, m, B)", 2),
    ("np.einsum('i,i,i,i->', B, B, B, B)", 2), ("np.einsum('ij,jk,kl', A, M, W, optimize=True)", 4),
    ("np.einsum(',ij', S, A)", 2), ("np.einsum(A, [0, 1], W, [1, 2], [2, 0])", 2),
    ("np.einsum(T, [..., 30, 1], b, [1])", 1),
    ("np.tensordot(T, M)", 2), ("np.tensordot(a, W, 1)", 1), ("np.tensordot(B, W, axes=0)", 2),
    ("np.tensordot(T, m, ([1, -1], [1, 0]))", 1), ("np.tensordot(W, A, (0, 1))", 2),
    ("np.multiply.outer(A, b)", 1),
    ("np.pad(A, 1)", 1), ("np.pad(B, (0, 3), constant_values=2)", 1), ("np.pad(S, 2)", 0),
    ("np.pad(A, ((1, 0), (2, 3)), constant_values=((1, 2), (3, 4)))", 1), ("np.pad(A, 0)", 0),
    ("np.pad(A, (2, 1), 'edge')", 1), ("np.pad(A, 6, mode='reflect')", 1),
    ("np.pad(T, [(0, 0), (1, 5), (2, 2)], 'symmetric')", 1), ("np.pad(B, 9, 'wrap')", 1),
    ("sum([A, 2 * A, a])", 0), ("np.sum([A, 2 * A, A], axis=0)", 0), ("np.sum((S, S))", 0),
    ("np.prod([A, A], 0)", 1),
]  # fmt: skip
REAL = [
    ("np.mean([A, 2 * A, -A], axis=0)", 1), ("np.mean([S, 3 * S])", 1),
    ("A.var()", 2), ("np.var(A, 0)", 2), ("A.var(-1, ddof=1, keepdims=True)", 2),
    ("np.var(T, (0, 2), None, None, 1.5)", 2), ("np.var(S)", 2), ("np.var(A + 9)", 2),
    ("np.cov(A)", 3), ("np.cov(A, rowvar=False, bias=True)", 3), ("np.cov(B, ddof=2)", 2),
    ("np.cov(B, 2 * B)", 4), ("np.cov(A, b)", 4), ("np.cov(m, W, rowvar=False)", 4),
    ("np.cov(W, B, False)", 4),
]  # fmt: skip


def evaluated(expression, plain, context=None):
    capitals = {
        name.upper(): values for name, values in plain.items() if name.upper() in expression
    }
    if context:
        capitals = {name: context.encrypt(values) for name, values in capitals.items()}
    return eval(expression, {"np": np, **plain, **capitals})


@pytest.mark.parametrize(("expression", "depth"), EXACT + REAL)
def test_real_arrays_equal_numpy(expression, depth):
    context = tenfold.Context(DEPTH)
    result = evaluated(expression, PLAIN, context)
    assert_decrypts_to(context, result, evaluated(expression, PLAIN))
    assert DEPTH - result.depth <= depth


@pytest.mark.parametrize("expression", [expression for expression, _ in EXACT])
def test_exact_arrays_equal_numpy(expression):
    context = tenfold.ExactContext(3, bound=2**20)
    assert_exactly(context, evaluated(expression, WHOLE, context), evaluated(expression, WHOLE))


@pytest.mark.parametrize("expression", ["np.var(A, 0)", "np.var(A)", "np.cov(A, rowvar=False)"])
def test_exact_statistics_need_a_divisor_that_the_decimals_hold(expression):
    context = tenfold.ExactContext(2, bound=2**20, decimals=4)
    result = context.decrypt(evaluated(expression, WHOLE, context))
    np.testing.assert_allclose(result, evaluated(expression, WHOLE), rtol=1e-14, atol=1e-14)
    with pytest.raises(tenfold.UnsupportedError, match="reciprocal"):
        evaluated(expression, WHOLE, tenfold.ExactContext(2))


def test_plain_operands_of_an_exact_einsum_are_not_rounded():
    context, tenths = tenfold.ExactContext(decimals=2), np.full(3, 0.1)
    result = np.einsum("i,i,i", context.encrypt([1, 2, 3]), tenths, tenths)
    assert_exactly(context, result, 0.06)


@pytest.mark.parametrize(
    "expression",
    [
        "A.std()", "np.std(A, 0, ddof=1)", "np.std(T, (1, 2), keepdims=True)", "np.linalg.norm(B)",
        "np.linalg.norm(T)", "np.linalg.norm(A, 2, axis=1, keepdims=True)",
        "np.linalg.norm(T, 'fro', (1, 2))",
    ],
)  # fmt: skip
def test_a_root_needs_no_hint(expression):
    context, expected = tenfold.Context(depth=10), evaluated(expression, PLAIN)
    result = evaluated(expression, PLAIN, context)
    assert_decrypts_to(context, result, expected, within=0.01 * expected.min())
    # The stated error is a share of the largest root that the bound allows.
    assert result.error < 0.01 * np.sqrt(context.bound)


@pytest.mark.parametrize("depth", [7, 11, 14])
def test_a_root_is_within_a_hundredth_or_refused(depth):
    context, refused = tenfold.Context(depth), {}
    least = 2.4 * 10 / 2 ** (min(depth, 11) - 2)
    for norm in [*np.geomspace(least / 2, 9.99, 6), least * 0.97, least * 1.03]:
        result = np.linalg.norm(context.encrypt([0.6 * norm, -0.8 * norm]))
        try:
            assert_decrypts_to(context, result, norm, within=0.01 * norm)
        except tenfold.RangeError as error:
            refused[norm] = str(error)
    assert "within=" in refused[least / 2]
    assert max(refused) < least
    assert result.depth == max(depth - 11, 0)


def test_roots_at_the_ends_of_their_range():
    context = tenfold.Context(depth=9)
    assert_decrypts_to(context, context.encrypt(np.full(9, 3.0)).std(), 0, within=0.01)
    with pytest.raises(tenfold.RangeError, match="bound of 100"):
        context.decrypt(np.linalg.norm(context.encrypt([9.0, 9.0])))
    small = context.encrypt([0, 0.01, 0, 0.01], within=(0, 0.01))
    assert_decrypts_to(context, small.std(), 0.005, within=5e-5)


def test_a_standard_deviation_with_bootstrapping():
    context, a = tenfold.Context(depth=None, levels=6, precision=18, bound=4), PLAIN["a"]
    x = context.encrypt(a)
    assert_decrypts_to(context, ((x * x) ** 16 + x).std(0), (a**32 + a).std(0), within=0.01)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.var(axis=(1, 2), ddof=1),
        lambda x: np.std(x, axis=-1, keepdims=True),
        lambda x: np.linalg.norm(x, axis=1),
        lambda x: np.cumsum(x, 2),
        lambda x: np.pad(x, [(0, 0), (1, 2), (0, 1)], constant_values=3),
        lambda x: np.pad(x, [(0, 0), (1, 2), (0, 1)], "reflect"),
        lambda x: np.einsum("bij,bkj->bki", x, x + 1),
        lambda x: np.einsum("bii,bij->bj", x, x),
        lambda x: np.einsum("bij,bji->b", x, x),
        lambda x: np.einsum("bi,bj->bji", x[:, 0], x[:, 1]),
        lambda x: np.einsum("bij,bkl,l->bk", x, x, PLAIN["b"]),
        lambda x: np.tensordot(x, PLAIN["w"], 1),
        lambda x: np.mean([x, x * x], axis=0),
        lambda x: np.stack([np.cov(own) for own in x]),
    ],
)
def test_compiled_functions_take_the_same(function):
    x = RANDOM.uniform(-1, 1, (8, 4, 4))
    assert_gives(read_model(function, x), function(x))


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        ("np.linalg.inv(M)", tenfold.UnsupportedError, "numpy.linalg.inv is not"),
        ("np.median(A)", tenfold.UnsupportedError, "numpy.median is not"),
        ("np.fft.fft(B)", tenfold.UnsupportedError, "numpy.fft.fft is not"),
        ("np.sin(A)", tenfold.UnsupportedError, "numpy.sin is not"),
        ("np.maximum.reduce(A)", tenfold.UnsupportedError, "numpy.maximum.reduce is not"),
        ("np.add(A, 1, where=a > 0)", tenfold.UnsupportedError, "numpy.add .* where="),
        ("np.add(a, A, out=a.copy())", tenfold.UnsupportedError, "numpy.add .* out="),
        ("np.var(A, dtype=np.float32)", tenfold.UnsupportedError, "numpy.var .* dtype="),
        ("np.sum(A, 0, np.float32)", tenfold.UnsupportedError, "numpy.sum .* dtype="),
        ("np.cov(A, aweights=b)", tenfold.UnsupportedError, "numpy.cov .* aweights="),
        ("np.einsum('ij', A, order='F')", tenfold.UnsupportedError, "numpy.einsum .* order="),
        ("np.linalg.norm(A, 2)", tenfold.UnsupportedError, "ord=2 .* matrix"),
        ("np.linalg.norm(B, np.inf)", tenfold.UnsupportedError, "ord=inf"),
        ("np.pad(A, 1, 'mean')", tenfold.UnsupportedError, "mode='mean'"),
        ("np.pad(A, 1, 'reflect', reflect_type='odd')", tenfold.UnsupportedError, "reflect_type="),
        ("A.max()", tenfold.UnsupportedError, "max"),
        ("np.sum([A, A])", tenfold.UnsupportedError, "np.stack"),
        ("np.mean([A, A], axis=-1)", tenfold.UnsupportedError, "axis=0"),
        ("np.sum([A, A], axis=0, keepdims=True)", tenfold.UnsupportedError, "np.stack"),
        ("np.sum([A, B], axis=0)", tenfold.UnsupportedError, "one shape"),
        ("np.sum([[A, A]], axis=0)", tenfold.UnsupportedError, "np.stack"),
        ("np.add.reduce([A, A])", tenfold.UnsupportedError, r"sum\(arrays\)"),
        ("np.var([A, A], axis=0)", tenfold.UnsupportedError, "np.stack"),
        ("np.array([A, A])", tenfold.UnsupportedError, "np.stack"),
        ("A.std()", tenfold.DepthError, "depth=7"),
        ("np.var(B, ddof=4)", tenfold.ShapeError, "degrees of freedom"),
        ("np.cov(T)", tenfold.ShapeError, "two axes"),
        ("np.linalg.norm(T, 'fro')", tenfold.ShapeError, "axis"),
        ("np.einsum('ij,jk', A, A)", tenfold.ShapeError, "different lengths"),
        ("np.einsum('ii', A)", tenfold.ShapeError, "different lengths"),
        ("np.einsum('ij->k', A)", tenfold.ShapeError, "einsum"),
        ("np.tensordot(A, W)", tenfold.ShapeError, "equal lengths"),
        ("np.pad(A, -1)", tenfold.ShapeError, "pad_width"),
        ("np.pad(A, 1 << 40)", tenfold.ShapeError, "shape"),
        ("np.cumsum(A, 2)", IndexError, "axis"),
    ],
)
def test_a_refusal_names_its_cause(misuse, error, words):
    with pytest.raises(error, match=words):
        evaluated(misuse, PLAIN, tenfold.Context())


def test_an_exact_array_has_no_root():
    with pytest.raises(tenfold.UnsupportedError, match="root"):
        tenfold.ExactContext().encrypt([1, 2]).std()
