"""Keys, storage, limits and life among Python's threads and processes, for real arrays."""

import contextlib
import copy
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from operator import mul

import numpy as np
import pytest

import tenfold
from encrypted import assert_decrypts_to
from rewriting import messages, rewritten
from tenfold import _native

A = np.arange(1.0, 9.0)


@pytest.fixture(scope="module")
def context():
    return tenfold.Context(depth=2, precision=20, bound=100)


def test_a_public_context_computes_and_cannot_decrypt(context):
    public = tenfold.load(context.public().to_bytes())
    x = tenfold.load(context.encrypt(A).to_bytes(), public)
    result = tenfold.load((x * public.encrypt(A / 8)).sum().to_bytes(), context)
    assert_decrypts_to(context, result, A @ A / 8)
    assert not public.has_secret_key
    with pytest.raises(tenfold.MissingKeyError, match="public"):
        public.decrypt(x)


def test_only_the_named_rotations_are_given():
    context = tenfold.Context(depth=1)
    named = context.public([1])
    assert_decrypts_to(context, np.roll(named.encrypt(A), -1), np.roll(A, -1))
    with pytest.raises(tenfold.MissingKeyError, match="rotate by"):
        context.public([]).encrypt(A).sum()
    context.encrypt(A).sum()
    used = context.public("used")
    assert_decrypts_to(context, used.encrypt(A).sum(), A.sum())
    assert len(named.to_bytes()) < len(used.to_bytes()) < len(context.public().to_bytes())


def test_an_array_loaded_alone_does_what_needs_no_key(context):
    x = tenfold.load(context.encrypt(A).to_bytes())
    assert_decrypts_to(context, x * 0.5 + x, 1.5 * A)
    assert_decrypts_to(context, x * context.encrypt(A), A * A)
    for needs_a_key in (lambda: x * x, x.sum, lambda: x.context.encrypt(A)):
        with pytest.raises(tenfold.MissingKeyError):
            needs_a_key()


def test_keys_never_mix(context):
    other = tenfold.Context(depth=2, precision=20, bound=100)
    x, y = context.encrypt(A), other.encrypt(A)
    for mixing in (
        lambda: x + y,
        lambda: x * y,
        lambda: x @ y,
        lambda: np.concatenate([x, y]),
        lambda: other.decrypt(x),
        lambda: tenfold.load(x.to_bytes(), other),
    ):
        with pytest.raises(tenfold.KeyMismatchError):
            mixing()


def test_files_come_back_and_damage_is_refused(context, tmp_path):
    x = context.encrypt(A.reshape(2, 4), batch_axis=1) * 0.5
    context.save(tmp_path / "secret")
    x.save(tmp_path / "array")
    again = tenfold.load(tmp_path / "secret")
    assert (tmp_path / "secret").stat().st_mode & 0o777 == 0o600
    assert_decrypts_to(again, tenfold.load(tmp_path / "array", again).sum(1), [5, 13])
    for data in (x.to_bytes(), context.to_bytes(), context.public([]).to_bytes()):
        for at in np.linspace(0, len(data) - 1, 12).astype(int):
            for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
                with pytest.raises(tenfold.FormatError):
                    tenfold.load(damaged)


HUGE = b"\x80" * 8 + b"\x40"


# Messages of ArrayShape: (9,), then (2, 4) with batch axis 2, then (2**62, 2**62, 0).
@pytest.mark.parametrize("shape", [b"\n\1\x09", b"\n\2\2\4\x10\2", b"\n\x13" + 2 * HUGE + b"\0"])
def test_a_false_shape_is_refused(context, shape):
    data = context.encrypt(A).to_bytes()
    with pytest.raises(tenfold.FormatError, match="its shape is not its size"):
        tenfold.load(rewritten(data, [shape, *messages(data)[1:]]))


def test_what_is_sent_does_not_depend_on_the_values(context):
    zeros, large = context.encrypt(np.zeros(8)), context.encrypt(np.full(8, 100))
    assert (len(zeros.to_bytes()), zeros.error) == (len(large.to_bytes()), large.error)
    assert zeros.to_bytes() != context.encrypt(np.zeros(8)).to_bytes()
    assert len(zeros.to_bytes()) < 0.51 * len((-zeros).to_bytes())


def test_a_pickled_array_holds_no_secret(context):
    x = context.encrypt(A)
    data = pickle.dumps(x)
    secret = context.to_bytes()[-context.ring_degree // 2 : -100]
    assert secret in pickle.dumps(context)
    assert secret not in data
    assert_decrypts_to(pickle.loads(pickle.dumps(context)), pickle.loads(data).sum(), A.sum())
    assert_decrypts_to(copy.deepcopy(context), copy.deepcopy(x), A)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_other_processes_compute(context, method):
    x = context.encrypt(A)
    assert_decrypts_to(context, x * x, A * A)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert_decrypts_to(context, pool.submit(mul, x, x).result(timeout=120), A * A)


def test_threads_share_a_context_while_it_makes_keys(threads):
    context, a = tenfold.Context(depth=1), np.arange(64.0)
    x = context.encrypt(a)
    with ThreadPoolExecutor(4) as pool:
        for shift, rolled in enumerate(pool.map(x.roll, range(12))):
            assert_decrypts_to(context, rolled, np.roll(a, shift))


def test_a_shared_decryption_is_flooded_precise_and_counted():
    context = tenfold.Context(depth=1, precision=12, bound=4, shareable=True, shares=2)
    a = np.linspace(-2, 2, context.slots)
    x = context.encrypt(a)
    noise = np.abs(context.decrypt(x) - a).max()
    first, second = context.decrypt(x, share=True), context.decrypt(x, share=True)
    assert np.abs(first - a).max() < 2.0**-12
    required = np.sqrt(12 * 2) * 2**15 * noise * np.sqrt(context.slots)
    assert (first - second).std() / np.sqrt(2) > required
    with pytest.raises(tenfold.SecurityError, match="shares="):
        context.decrypt(x, share=True)


def test_the_count_of_shares_outlives_the_process(tmp_path):
    context = tenfold.Context(depth=0, precision=8, bound=1, shareable=True, shares=2)
    context.decrypt(context.encrypt(0.5), share=True)
    context.save(tmp_path / "key")
    code = (
        "import sys, tenfold; c = tenfold.load(sys.argv[1]); x = c.encrypt(0.5)\n"
        "for _ in range(2): print(c.decrypt(x, share=True).round(1))"
    )
    run = subprocess.run([sys.executable, "-c", code, tmp_path / "key"], capture_output=True)
    assert (run.stdout.split(), b"SecurityError" in run.stderr) == ([b"0.5"], True)
    with pytest.raises(tenfold.SecurityError, match="shares="):
        pickle.loads(pickle.dumps(context)).decrypt(context.encrypt(0.5), share=True)


def test_sharing_needs_its_bits(context):
    with pytest.raises(tenfold.SecurityError, match="shareable=True"):
        context.decrypt(context.encrypt(A), share=True)


def primes(*bits, degree=8192):
    found = []
    for size in bits:
        found.append(_native.prime_below(1 << size, degree, found))
    return {"ring_degree": degree, "primes": found[:-1], "special_primes": found[-1:]}


@pytest.mark.parametrize("scale_bits", [38, 39, 39.25])
def test_given_primes_need_not_match_the_scale(scale_bits):
    context = tenfold.Context(2, 16, 30, scale=2**scale_bits, **primes(60, 39, 39, 60))
    x, y = context.encrypt([3.0]), context.encrypt([2.0])
    assert_decrypts_to(context, x * y * x + x * y + y * 1.0, [26.0])


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"scale": 2**40, **primes(60, 60, 60, 60)}, tenfold.SecurityError),
        ({"scale": 2**40, **primes(60, 40, 40, 60), "primes": [15, 21, 33]}, tenfold.SecurityError),
        ({"scale": 2**40, **primes(60, 40, 40, 40)}, tenfold.RangeError),
        ({"scale": 2**41, **primes(60, 40, 40, 60)}, tenfold.RangeError),
        ({"scale": 2**40, **primes(60, 40, 60)}, tenfold.DepthError),
        ({"ring_degree": 8192}, tenfold.SecurityError),
        ({"depth": 500}, tenfold.DepthError),
        ({"depth": -1}, tenfold.RangeError),
        ({"depth": 1.5}, tenfold.RangeError),
        ({"precision": 60}, tenfold.RangeError),
        ({"bound": 0}, tenfold.RangeError),
        ({"bound": float("nan")}, tenfold.RangeError),
        ({"bound": "large"}, tenfold.RangeError),
    ],
)
def test_impossible_contexts_are_refused(settings, error):
    with pytest.raises(error):
        tenfold.Context(**settings)


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        ("x * x * x * x", tenfold.DepthError),
        ("x ** 5", tenfold.DepthError),
        ("x[1:][1:][1:]", tenfold.DepthError),
        ("x.polyval([1] * 9)", tenfold.DepthError),
        ("context.encrypt([101])", tenfold.RangeError),
        ("context.encrypt([np.nan])", tenfold.RangeError),
        ("x * np.inf", tenfold.RangeError),
        ("x + np.full(8, np.nan)", tenfold.RangeError),
        ("x @ np.full((8, 2), np.nan)", tenfold.RangeError),
        ("x / 0", tenfold.RangeError),
        ("context.encrypt([1j])", tenfold.FormatError),
        ("context.encrypt(['1'])", tenfold.FormatError),
        ("context.encrypt([[1], [1, 2]])", tenfold.ShapeError),
        ("context.encrypt(np.broadcast_to(0.0, (1 << 20, 1 << 20)))", tenfold.ShapeError),
        ("np.broadcast_to(x, (1 << 40, 8))", tenfold.ShapeError),
        ("context.decrypt(np.ones(3))", tenfold.FormatError),
        ("x + np.ones(3)", tenfold.ShapeError),
        ("x @ np.ones((3, 3))", tenfold.ShapeError),
        ("x.reshape(3, 3)", tenfold.ShapeError),
        ("x.polyval([])", tenfold.ShapeError),
        ("x[::0]", tenfold.ShapeError),
        ("x.reshape(2, 4).conv2d(np.ones((2, 2)), stride=0)", tenfold.ShapeError),
        ("x.reshape(2, 4).conv2d(np.ones((3, 3)))", tenfold.ShapeError),
        ("x[8]", IndexError),
        ("x.sum(1)", IndexError),
        ("x ** 0.5", tenfold.UnsupportedError),
        ("np.sin(x)", tenfold.UnsupportedError),
        ("np.sort(x)", tenfold.UnsupportedError),
        ("np.sum(x, where=True)", tenfold.UnsupportedError),
        ("np.asarray(x)", tenfold.UnsupportedError),
        ("bool(x)", tenfold.UnsupportedError),
        ("x == x", tenfold.UnsupportedError),
    ],
)
def test_misuse_is_an_error_at_the_operation(context, misuse, error):
    x = context.encrypt(A)
    with pytest.raises(error) as raised:
        eval(misuse, {"np": np, "x": x, "context": context})
    assert isinstance(raised.value, tenfold.Error)
    assert_decrypts_to(context, x, A)


@pytest.mark.parametrize(
    "values", [[100.0], [5.0, 1.0, 0.0], [100.0] * 8, np.linspace(0, 99, 5000)]
)
def test_results_beyond_the_bound_are_refused(context, values):
    with pytest.raises(tenfold.RangeError, match="bound"):
        context.decrypt(context.encrypt(values) ** 3)


def test_an_overflow_that_comes_back_within_the_bound_is_right_or_refused():
    context = tenfold.Context(depth=5, precision=20, bound=8)
    x, same = context.encrypt(A), context.encrypt(A)
    assert_decrypts_to(context, x**3 - same**3 + x, A)
    # The true value is zero, and the noise in it is magnified 8**10 times. A few values may all
    # pass the checks by chance, and `error` must then cover them.
    magnified = x**10 * (x - same)
    with contextlib.suppress(tenfold.RangeError):
        assert np.abs(context.decrypt(magnified)).max() <= magnified.error
    # Among hundreds, some always show it.
    x, same = context.encrypt(np.tile(A, 256)), context.encrypt(np.tile(A, 256))
    with pytest.raises(tenfold.RangeError, match=r"less precise|beyond the context's bound"):
        context.decrypt(x**10 * (x - same))


def test_scales_do_not_drift():
    context = tenfold.Context(depth=6, precision=12, bound=2)
    x = one = context.encrypt([1.0])
    for _ in range(6):
        x = x * one
    assert_decrypts_to(context, x, [1.0], within=2.0**-12)


@pytest.mark.parametrize("depth", [55, 72])
def test_rounding_errors_in_scales_do_not_pile_up_over_a_long_chain(depth):
    # Each level doubles an error in the scale, so one in the last bit takes over after 53.
    context = tenfold.Context(depth=depth, precision=20, bound=100)
    scale = context.scale
    for prime in reversed(context.primes[-depth:]):
        scale = scale * scale / prime
        assert 0.99 < scale / context.scale < 1.01
