"""Parameters, keys and storage of exact arrays."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from decimal import Decimal
from operator import matmul

import numpy as np
import pytest

import tenfold
from encrypted import assert_exactly
from tenfold import _native

A = np.arange(1, 9)


@pytest.fixture(scope="module")
def context():
    return tenfold.ExactContext(depth=1, bound=2**80)


def test_a_public_context_computes_and_cannot_decrypt(context):
    public = tenfold.load(context.public().to_bytes())
    x = tenfold.load(context.encrypt(A).to_bytes(), public)
    result = (x * public.encrypt(A << 58)).sum() * 2
    assert_exactly(context, tenfold.load(result.to_bytes(), context), int(A @ A) << 59)
    assert (public.depth, public.bound, public.plain_moduli) == (1, 2**80, context.plain_moduli)
    with pytest.raises(tenfold.MissingKeyError, match="public"):
        public.decrypt(x)


def test_a_sum_needs_rotation_keys_only_to_be_used_further(context):
    total = context.public([]).encrypt(A).sum()
    assert_exactly(context, 2 * total + total - 1, 3 * A.sum() - 1)
    with pytest.raises(tenfold.MissingKeyError, match="rotate by"):
        total * total
    named = tenfold.load(total.to_bytes(), context.public([1, 2, 4]))
    assert_exactly(context, named * named, A.sum() ** 2)


def test_named_rotations_reach_across_both_rows(context):
    a = np.arange(context.slots)
    assert_exactly(context, np.roll(context.public([3]).encrypt(a), -3), np.roll(a, -3))


def test_keys_and_schemes_never_mix(context):
    x = context.encrypt(A)
    for other in (tenfold.ExactContext(depth=1, bound=2**80), tenfold.Context()):
        for mixing in ("x + y", "y * x", "x @ y", "np.stack([x, y])", "other.decrypt(x)"):
            with pytest.raises(tenfold.KeyMismatchError):
                eval(mixing, {"np": np, "x": x, "y": other.encrypt(A), "other": other})
        with pytest.raises(tenfold.KeyMismatchError):
            tenfold.load(x.to_bytes(), other)


def test_files_come_back_and_damage_is_refused(tmp_path):
    context = tenfold.ExactContext(0, Decimal("99.5"), decimals=1)
    x = context.encrypt(A.reshape(2, 4), batch_axis=1) * 0.5
    context.save(tmp_path / "secret")
    x.save(tmp_path / "array")
    again = tenfold.load(tmp_path / "secret")
    assert (tmp_path / "secret").stat().st_mode & 0o777 == 0o600
    assert repr(again).startswith("<ExactContext depth=0 bound=99.5 decimals=1;")
    assert_exactly(again, tenfold.load(tmp_path / "array", again).sum(1), [5, 13])
    for data in (x.to_bytes(), context.to_bytes(), context.public([]).to_bytes()):
        for at in np.linspace(0, len(data) - 1, 8).astype(int):
            for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
                with pytest.raises(tenfold.FormatError):
                    tenfold.load(damaged)


def test_a_stored_array_keeps_its_depth_and_hides_its_values(context):
    zeros, large = context.encrypt([0] * 8), context.encrypt([2**80] * 8)
    assert len(zeros.to_bytes()) == len(large.to_bytes()) < 0.51 * len((-zeros).to_bytes())
    square = tenfold.load((zeros * zeros).to_bytes(), context)
    assert f"shape=(8,), depth left 0, {len(context.plain_moduli)} ciphertexts" in repr(square)
    with pytest.raises(tenfold.DepthError):
        square * square


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_pickles_hold_no_secret_and_compute_elsewhere(context):
    x, secret = context.encrypt(A), context.to_bytes()[-context.ring_degree // 2 : -200]
    assert secret in pickle.dumps(context)
    assert secret not in pickle.dumps(x)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        product = pool.submit(matmul, x, x).result(timeout=120)
    assert_exactly(pickle.loads(pickle.dumps(context)), product, A @ A)


def test_threads_share_a_sum(context, threads):
    total = context.encrypt(A).sum()
    with ThreadPoolExecutor(3) as pool:
        for product in pool.map(total.__mul__, [total] * 3):
            assert_exactly(context, product, A.sum() ** 2)


def given(degree, *bits):
    found = []
    for size in bits:
        found.append(_native.prime_below(1 << size, degree, found))
    return {"ring_degree": degree, "primes": found[:-1], "special_primes": found[-1:]}


@pytest.mark.parametrize(
    "choices",
    [
        {"ring_degree": 8192},
        {"plain_moduli": [65537, 786433]},
        {"primes": given(8192, 60, 45, 45, 50)["primes"]},
        {**given(8192, 60, 60, 60), "plain_moduli": [1032193, 65537]},
    ],
)
def test_an_experts_choices_are_kept(choices):
    context = tenfold.ExactContext(1, 1000, **choices)
    for name, value in choices.items():
        assert np.array_equal(getattr(context, name), value)
    x = context.encrypt(A)
    assert_exactly(context, x @ x, A @ A)


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        (given(8192, 60, 60, 60, 60), tenfold.SecurityError),
        ({"ring_degree": 5000}, tenfold.SecurityError),
        ({"ring_degree": 0}, tenfold.SecurityError),
        ({"primes": [15, 21]}, tenfold.SecurityError),
        ({"primes": [0]}, tenfold.SecurityError),
        ({"primes": []}, tenfold.SecurityError),
        ({"special_primes": []}, tenfold.SecurityError),
        ({"plain_moduli": [65537 * 786433]}, tenfold.SecurityError),
        ({"ring_degree": 16384, "plain_moduli": [12289, 40961]}, tenfold.SecurityError),
        ({"bound": 1, "plain_moduli": [65537, 65537]}, tenfold.RangeError),
        ({"bound": 100, "plain_moduli": [1032193]}, tenfold.RangeError),
        ({"plain_moduli": []}, tenfold.RangeError),
        ({"depth": 2, **given(4096, 35, 35, 35), "plain_moduli": [1032193]}, tenfold.DepthError),
        ({"depth": 90}, tenfold.DepthError),
        ({"depth": 500}, tenfold.DepthError),
        ({"depth": None}, tenfold.UnsupportedError),
        ({"depth": 1.5}, tenfold.RangeError),
        ({"depth": 12, "decimals": 3}, tenfold.RangeError),
        ({"decimals": -1}, tenfold.RangeError),
        ({"bound": 0.5}, tenfold.RangeError),
        ({"bound": float("inf")}, tenfold.RangeError),
        ({"bound": "large"}, tenfold.RangeError),
        ({"bound": 2**7000}, tenfold.RangeError),
    ],
)
def test_impossible_contexts_are_refused(settings, error):
    with pytest.raises(error):
        tenfold.ExactContext(**settings)
