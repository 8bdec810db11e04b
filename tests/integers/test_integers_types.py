"""The types and values of integers' results, held against NumPy's."""

import itertools
import operator

import numpy as np
import pytest

import tenfold
from tenfold import integers

NARROW = ["uint8", "int8", "uint16", "int32"]
OPERATIONS = [
    *(operator.add, operator.sub, operator.mul, operator.and_, operator.xor, operator.lt),
    *(operator.eq, operator.lshift, operator.rshift, np.maximum, np.minimum),
]


@pytest.fixture(scope="module")
def clear():
    return integers.CleartextKey()


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def extremes(dtype):
    info = np.iinfo(dtype)
    return np.array([info.max, info.min, info.max - 2, 5], dtype)


def test_a_sum_of_bytes_under_real_encryption():
    key = integers.ClientKey()
    assert key.decrypt(key.encrypt([70, 80, 90, 60], dtype="uint8").sum()) == 300
    assert key.decrypt(key.encrypt([-100, -90], dtype="int8").sum()) == -190


@pytest.mark.parametrize("dtype", [*NARROW, "uint64", "int64"])
def test_sums_are_taken_in_64_bits(clear, dtype):
    a = np.repeat(extremes(dtype)[:, None], 17, axis=1)
    x = clear.encrypt(a, dtype=dtype)
    for axis in 0, 1:
        same(clear.decrypt(x.sum(axis)), a.sum(axis))
        same(clear.decrypt(x.sum(axis, dtype=dtype)), a.sum(axis, dtype=dtype))
    assert clear.decrypt(x.sum(1).sum()) == clear.decrypt(x.sum()) == a.sum()
    assert clear.decrypt(x.sum(dtype="signed")) == a.astype(object).sum()


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_a_sum_goes_on_as_numpys_does(clear, dtype):
    a = np.stack([extremes(dtype)] * 3)
    x = clear.encrypt(a, dtype=dtype)
    for work in [
        lambda x: x.sum(0) * x[0] - 70_000,
        lambda x: x.sum(0) * 2**55,
        lambda x: (x.sum(0) >> 2 & 255) + x[1],
        lambda x: ~-(x.sum(0) ** 3),
        lambda x: x.sum(0) > x[0],
        lambda x: x.sum(0) << 60,
    ]:
        same(clear.decrypt(work(x)), work(a))
    same(clear.decrypt(integers.stack([x.sum(0), x[0]])), np.stack([a.sum(0), a[0]]))
    same(clear.decrypt(integers.where(x[0] > 9, x.sum(0), x)), np.where(a[0] > 9, a.sum(0), a))
    assert clear.decrypt(integers.lookup(x.sum(0), lambda v: v // 3)).tolist() == a[0].tolist()
    # NumPy turns to floats for uint64 with int64.
    same(clear.decrypt(x.sum(0) - np.int64(1000)), a.sum(0, np.int64) - 1000)


def test_a_wide_type_costs_only_the_digits_in_use(clear):
    x, y = (clear.encrypt([70, 80, 90, 60], dtype=dtype) for dtype in ("uint8", "uint16"))
    with integers.count() as widened:
        assert clear.decrypt(x.sum() * x[0] > 20_000)
    with integers.count() as wrapped:
        assert clear.decrypt(y.sum(dtype="uint16") * y[0] > 20_000)
    assert widened.bootstraps <= wrapped.bootstraps
    assert x.sum().bounds == (0, 1020)


@pytest.mark.parametrize(("left", "right"), list(itertools.permutations([*NARROW, "int64"], 2)))
def test_mixed_types_promote(clear, left, right):
    a, b = extremes(left), extremes(right)[::-1]
    x, y = clear.encrypt(a, dtype=left), clear.encrypt(b, dtype=right)
    for operation in OPERATIONS:
        plain = np.array([3, 0, 9, 7], right) if "shift" in operation.__name__ else b
        same(clear.decrypt(operation(x, plain)), operation(a, plain))
        same(clear.decrypt(operation(x, plain[0])), operation(a, plain[0]))
        same(clear.decrypt(operation(b, x)), operation(b, a))
        if np.result_type(a, b) in (a.dtype, b.dtype) or "shift" in operation.__name__:
            same(clear.decrypt(operation(x, y)), operation(a, b))
        elif operation not in (operator.lt, operator.eq):
            with pytest.raises(tenfold.UnsupportedError, match="Convert one"):
                operation(x, y)


def test_lists_and_counts_are_int64(clear):
    a = np.array([200, 100, 3], np.uint8)
    x = clear.encrypt(a, dtype="uint8")
    for work in [
        lambda x: x * [2, 3, -4],
        lambda x: (x - [1, 101, 300]) + x,
        lambda x: x * (x > 50).sum(),
        lambda x: x << (x > 50).sum(),
        lambda x: x + ((x > 50) * 100),
        lambda x: x ** np.int64(3),
        lambda x: x * (x > 50) * 2,
        lambda x: x + True,
    ]:
        same(clear.decrypt(work(x)), work(a))


def test_bools_stay_bools_where_numpys_do(clear):
    a, b = np.array([[True, True, False, False], [True, False, True, False]])
    x, y = clear.encrypt(a, dtype="bool"), clear.encrypt(b, dtype="bool")
    for work in [
        lambda x, y: ~(x * y),
        lambda x, y: ~(x * b),
        lambda x, y: ~np.maximum(x, False),
        lambda x, y: ~(x ^ 1),
        lambda x, y: ~(x & y | True),
    ]:
        same(clear.decrypt(work(x, y)), work(a, b))
    same(clear.decrypt(~integers.where(x, y, True)), ~np.where(a, b, True))
