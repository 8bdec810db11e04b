"""Inputs that TenSEAL gets wrong, with their right values."""

import multiprocessing
import operator
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import tenfold
import tenfold.tenseal as ts
from tenseal_contexts import bfv, check, ckks

pytestmark = pytest.mark.filterwarnings("error::tenfold.tenseal.PrecisionWarning")
RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def context():
    return ckks(ts)


def test_a_matrix_after_a_plain_operand(context):
    x = ts.ckks_vector(context, [1, 2, 3]) + np.array([10, 20, 30])
    check(x @ np.arange(9).reshape(3, 3), [264, 330, 396])


@pytest.mark.parametrize(("sizes", "scale"), [([60, 40, 40, 60], 2**41), ([], 2**40)])
def test_a_scale_unlike_the_primes(sizes, scale):
    context = ckks(ts, sizes, scale)
    product = ts.ckks_vector(context, [3]) * ts.ckks_vector(context, [4])
    check(product, [12])
    check(ts.ckks_vector_from(context, product.serialize()) + ts.ckks_vector(context, [1]), [13])


def test_two_scales(context):
    check(ts.ckks_vector(context, [3], 2**30) * ts.ckks_vector(context, [4]), [12])
    check(ts.ckks_vector(context, [3], 2**30) + ts.ckks_vector(context, [4]), [7])


@pytest.mark.parametrize("encrypted", [False, True])
def test_scales_do_not_drift(encrypted):
    context = ckks(ts, [31, *[26] * 6, 31], 2**26)
    x = ts.ckks_vector(context, [1.0, 1.0])
    for _ in range(6):
        x *= ts.ckks_vector(context, [1.0, 1.0]) if encrypted else [1.0, 1.0]
    check(x, [1, 1], 1e-3)
    check(ts.ckks_vector_from(context, x.serialize()), [1, 1], 2e-3)


def test_overflow_is_reported(context):
    for values in [100], [100] * 3, RANDOM.uniform(0, 1e4, 100):
        with pytest.raises(tenfold.RangeError, match="overflowed"):
            (ts.ckks_vector(context, values) ** 3).decrypt()
    loaded = ts.ckks_vector_from(context, ts.ckks_vector(context, [100]).serialize())
    with pytest.warns(ts.PrecisionWarning, match="overflowed"):
        (loaded**3).decrypt()
    for value in 1e40, np.nan, np.inf:
        with pytest.raises(tenfold.RangeError):
            ts.ckks_vector(context, [value])


def test_overflow_of_a_small_room_is_an_error_wherever_it_lands():
    context = ckks(ts, [31, 26, 31], 2**26)
    for value in np.arange(4.1, 12, 0.2):
        x = ts.ckks_vector(context, [value, value])
        for result in x * x, x * (-value - 1e-3), x.dot([value / 2] * 2):
            with pytest.raises(tenfold.RangeError, match="overflowed"):
                result.decrypt()
    check(ts.ckks_vector(context, [3.8]) ** 2, [14.44], 1e-2)


def test_large_values_that_cannot_have_wrapped_are_returned(context):
    deviations = ts.ckks_vector(context, [10_300, 10_100]) - 10_000
    check(deviations.square() * 1.5, [135_000, 15_000], 1e-2)
    x = ts.ckks_vector(context, [600, -200])
    check((x * 0.5) @ [[1200], [1200]], [240_000], 1e-2)


def test_an_arrays_checks_are_not_lost(context):
    public = ts.context_from(context.serialize())
    for owner, error in (context, tenfold.RangeError), (public, tenfold.UnsupportedError):
        with pytest.raises(error):
            ts.from_array(owner, ts.to_array(ts.ckks_vector(owner, [2.0])).within(0, 1))
    check(ts.from_array(context, ts.to_array(ts.ckks_vector(context, [2.0])).within(0, 3)), [2])


def test_amplified_noise_is_warned_of(context):
    with pytest.warns(ts.PrecisionWarning, match="noise"):
        (ts.ckks_vector(context, [1, 2, 3]) * 1e-9 * 1e9).decrypt()


def test_bfv_noise_and_range():
    x = ts.bfv_vector(bfv(ts), [3])
    check(x * x, [9], 0)
    with pytest.raises(tenfold.DepthError, match="noise"):
        (x**8).decrypt()
    with pytest.raises(tenfold.DepthError, match="noise"):
        (x**3).decrypt()
    for values in [1.7, 0.2], [2**21], [np.nan]:
        with pytest.raises(tenfold.RangeError):
            ts.bfv_vector(x.context(), values)
        with pytest.raises(tenfold.RangeError):
            x * values[0]


def test_two_keys(context):
    other = ckks(ts)
    x, y = ts.ckks_vector(context, [1]), ts.ckks_vector(other, [1])
    for work in lambda: x + y, lambda: x.decrypt(other.secret_key()), lambda: x.link_context(other):
        with pytest.raises(tenfold.KeyMismatchError):
            work()
    # Bytes do not name their key, but what they decrypt to gives them away.
    with pytest.raises(tenfold.RangeError, match="under this key"):
        ts.ckks_vector_from(other, x.serialize()).decrypt()
    twin = ts.context_from(context.serialize())
    check(ts.ckks_vector(twin, [2]) + x, [3], key=context.secret_key())


def test_zeros(context):
    x = ts.ckks_vector(context, [1, 2])
    check(x - x, [0, 0])
    check(ts.ckks_vector_from(context, (x - x).serialize()), [0, 0])
    check(x @ np.zeros((2, 3)), [0, 0, 0])
    check(ts.ckks_tensor(context, [[1, 2]], batch=False).mm([[0, 1], [0.5, 0]]), [[1, 1]])


def test_vectors_longer_than_the_slots(context):
    values, matrix = RANDOM.uniform(-1, 1, 4097), RANDOM.uniform(-1, 1, (4097, 3))
    check(ts.ckks_vector(context, values) @ matrix, values @ matrix)
    for degree in 4096, 8192:
        check(ts.bfv_vector(bfv(ts, degree), [1] * 5000).sum(), [5000], 0)


def test_numpy_operands(context):
    x = ts.ckks_vector(context, [1, 2])
    check(np.array([3, 4]) * x, [3, 8])
    check(np.array([3, 4]) - x, [2, 2])
    check(x * np.float32(2), [2, 4])
    for plain in np.float32(3), np.ma.array([3, 3]), pd.Series([3, 3]):
        check(plain - x, [2, 1])
    check(np.array([[1, 2], [3, 4]]) @ x, [5, 11])


@pytest.mark.parametrize("make", ["ckks_vector", "bfv_vector", "ckks_tensor"])
def test_numpy_arrays_of_encrypted_values(context, make):
    owner = bfv(ts) if make == "bfv_vector" else context
    rows, other = np.array([[1, 2], [3, 4]]), np.array([5, 7])
    first, second, y = (getattr(ts, make)(owner, values) for values in (*rows, other))
    for work in [
        *(operator.add, operator.sub, operator.mul, np.add, np.subtract, np.multiply),
        *(operator.iadd, operator.isub, operator.imul),
        lambda a, y: y + a,
        lambda a, y: y - a,
        lambda a, y: y * a,
        lambda a, y: -(a**2) + np.square(y) - np.negative(y),
        lambda a, y: np.array([[1, 2], [0, 3]]) @ a - np.subtract(2, y),
    ]:
        found = work(np.array([first, second]), y)
        assert found.shape == (2,)
        for encrypted, expected in zip(found, work(rows.copy(), other), strict=True):
            check(encrypted, expected)
    check((pd.Series([first, second], ["a", "b"]) - y)["b"], [-2, -3])
    check(np.sum([first, second]), [4, 6])
    check(first, [1, 2])


@pytest.mark.parametrize("key", [np.s_[::2], np.s_[::-1], -1, (0, 1), np.s_[:, 1], (..., -1)])
def test_indexing(context, key):
    values = np.arange(6.0).reshape(3, 2)
    t = ts.ckks_tensor(context, values)
    check(t[key], values[key])
    check(t.broadcast([2, 3, 2])[0, ...][key], values[key])


def test_operands_never_change(context):
    x = ts.ckks_vector(context, [1, 2])
    check(x * x * x, [1, 8])
    check(x**4, [1, 16])


def test_a_small_last_prime_is_warned_of():
    context = ckks(ts, [60, 40, 40])
    with pytest.warns(ts.PrecisionWarning, match="last prime") as caught:
        ts.ckks_vector(context, [1] * 100).sum()
    assert caught[0].filename == __file__
    check(ts.ckks_tensor(context, [1] * 5).sum(), 5)


def test_an_image_is_one_ciphertext(context):
    image = RANDOM.uniform(-1, 1, (28, 28))
    t = (ts.ckks_tensor(context, image) * image + 1).transpose().mm(image).sum(1)
    assert len(t.ciphertext()) == 1
    check(t, ((image * image + 1).T @ image).sum(1))


def test_pickles(context):
    x = ts.ckks_vector(context, [1, 2])
    check(pickle.loads(pickle.dumps(x)), [1, 2])
    check(x, [1, 2], key=pickle.loads(pickle.dumps(context)).secret_key())
    check(x, [1, 2], key=pickle.loads(pickle.dumps(context.secret_key())))
    assert not ts.context_from(x.__reduce__()[1][1][0]).has_secret_key()


def squared(x):
    return x * x


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_forks():
    with multiprocessing.get_context("fork").Pool(1) as early:
        x = ts.ckks_vector(ckks(ts), [1, 2])
        check(early.apply_async(squared, [x]).get(60), [1, 4], key=x.context().secret_key())
    with ThreadPoolExecutor(2) as threads:
        for result in threads.map(squared, [x] * 4):
            check(result, [1, 4])
    with multiprocessing.get_context("fork").Pool(1) as late:
        check(late.apply_async(squared, [x]).get(60), [1, 4])


def test_what_kills_the_interpreter(context):
    t = ts.ckks_tensor(context, [1, 2])
    for work, text in [
        (lambda: ts.CKKSVector.pack_vectors([]), "empty input"),
        (lambda: t[2], "out of bounds"),
        (lambda: t[1:1], "empty"),
        (lambda: t.broadcast([10**6, 2]), "16 GiB"),
        (lambda: ts.im2col_encoding(context, np.eye(3), 2, 2, 0), "stride"),
        (lambda: ts.im2col_encoding(context, np.eye(3), 4, 4, 1), "kernel"),
        (lambda: ts.ckks_vector(context, [1]).enc_matmul_plain([1], 0), "shape"),
        (lambda: ts.ckks_vector_from(context, b""), "parse"),
        (lambda: ts.ckks_tensor_from(context, b""), "parse"),
        (lambda: ts.context_from(b""), "parse"),
        (lambda: ts.plain_tensor_from(b""), "parse"),
        (lambda: ts.plain_tensor([1]).at([1]), "index"),
    ]:
        with pytest.raises(ValueError, match=text):
            work()


def test_a_public_context_cannot_decrypt():
    context = ckks(ts)
    key, x, t = context.secret_key(), ts.ckks_vector(context, [1]), ts.ckks_tensor(context, [1, 2])
    lost = ts.ckks_tensor(context, [100]) ** 3
    context.make_context_public()
    with pytest.raises(tenfold.RangeError):
        lost.decrypt(key)
    for work in context.decryptor, context.secret_key, x.decrypt, t.decrypt:
        with pytest.raises(tenfold.MissingKeyError):
            work()
    assert not x._stored.engine.context.has_secret_key
    check(t.dot(t), 5, key=key)


def test_errors_keep_their_text_and_add_the_fix(context):
    x = ts.ckks_vector(context, [1, 2]) ** 4
    public = ts.context_from(context.serialize())
    for work, text, fix in [
        (lambda: x * x, "scale out of bounds", "coeff_mod_bit_sizes"),
        (lambda: ckks(ts, [60] * 4), "encryption parameters are not set correctly", "218 bits"),
        (
            ts.ckks_vector(public, [1, 2]).sum,
            "the current context doesn't hold a Galois keys",
            "generate_",
        ),
    ]:
        with pytest.raises(ValueError, match=text) as caught:
            work()
        assert str(caught.value) == text
        assert isinstance(caught.value, tenfold.Error)
        assert fix in caught.value.__notes__[0]
