"""Arrays through the C library, held against NumPy and traded with Python."""

import stat
from decimal import Decimal

import numpy as np
import pytest

import tenfold
from c_library import (
    NULL,
    call,
    decrypt,
    encrypt,
    ffi,
    function,
    get,
    needs_library,
    plain,
    refused,
    source,
)

pytestmark = needs_library


class Keys:
    """One secret key, in Python and in C."""

    def __init__(self, context, dtype):
        self.c, self.dtype = context, dtype
        self.python = tenfold.load(get("context_store", context, NULL))

    def values(self, *shape):
        rng = np.random.default_rng(shape or 0)
        return np.asarray(rng.uniform(-5, 5, shape)).astype(self.dtype)

    def check(self, array, expected):
        """Both sides decrypt it to NumPy's shape and values, within the error that it states."""
        theirs = tenfold.load(get("array_store", array, NULL), self.python)
        within = min(get("array_info", array).error, 1e-3)
        for got in (decrypt(self.c, array), self.python.decrypt(theirs)):
            assert got.shape == np.shape(expected)
            assert np.abs(got - expected).max(initial=0) <= within


@pytest.fixture(scope="module")
def real():
    return Keys(get("context_new_real", 1, 20, 1000.0, 0), float)


@pytest.fixture(scope="module")
def exact():
    return Keys(get("context_new_exact", 1, [10_000], 1, 0), np.int64)


@pytest.fixture(params=["real", "exact"])
def keys(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("shape", [(), (3, 5), (9000,)])
def test_elementwise_operations(keys, shape):
    a, one = keys.values(*shape), keys.dtype(2.5)
    b = np.asarray(np.flip(a) + 1)
    x = encrypt(keys.c, a)
    y = get("array_load", keys.c, source(keys.python.encrypt(b)))
    keys.check(get("array_negate", x), -a)
    keys.check(get("array_add", x, y), a + b)
    keys.check(get("array_subtract", x, y), a - b)
    keys.check(get("array_multiply", x, y), a * b)
    keys.check(get("array_multiply", x, encrypt(keys.c, one)), a * one)
    for operand in (b, one):
        keys.check(get("array_add_plain", x, plain(operand)), a + operand)
        keys.check(get("array_multiply_plain", x, plain(operand)), a * operand)


def test_what_python_left_to_check_is_checked(keys):
    for flags, is_good in (([0, 1], True), ([0, 2], False)):
        chosen = np.where(keys.python.encrypt(flags), 3, 4)
        x = get("array_negate", get("array_load", keys.c, source(chosen)))
        if is_good:
            keys.check(x, np.array([-4, -3]))
            continue
        with refused("RANGE.*other than 0 and 1"):
            decrypt(keys.c, x)
        with pytest.raises(tenfold.RangeError, match="other than 0 and 1"):
            keys.python.decrypt(tenfold.load(get("array_store", x, NULL)))


@pytest.mark.parametrize(("shape", "columns"), [((5,), 1), ((2, 3, 5), 4), ((3, 1), 2)])
def test_operations_that_move_values(keys, shape, columns):
    a, matrix = keys.values(*shape), keys.values(shape[-1], columns)
    x = encrypt(keys.c, a)
    keys.check(get("array_matmul", x, plain(matrix), *matrix.shape), a @ matrix)
    keys.check(get("array_take", x, [2, 0, 2], 3), a.take([2, 0, 2]))
    keys.check(get("array_reshape", x, [1, a.size], 2), a.reshape(1, -1))
    # A sum fills every slot, which must not leak into what follows it.
    total = get("array_sum", get("array_add_plain", x, plain(keys.dtype(1))))
    keys.check(total, (a + 1).sum())
    keys.check(get("array_take", total, [0, 0, 0], 3), np.full(3, (a + 1).sum()))


@pytest.mark.parametrize(("shape", "columns"), [((5,), 1), ((2, 3, 5), 4), ((3, 1), 2)])
def test_a_product_of_two_encrypted_arrays_takes_two_levels(exact, shape, columns):
    for keys in (Keys(get("context_new_real", 2, 20, 1000.0, 0), float), exact):
        a, matrix = keys.values(*shape), keys.values(shape[-1], columns)
        x, y = encrypt(keys.c, a), encrypt(keys.c, matrix)
        keys.check(get("array_matmul_encrypted", x, y), a @ matrix)


def test_operations_along_axes(keys):
    a, kernels = keys.values(2, 4, 5), keys.values(3, 2, 2, 1)
    x, sliding = encrypt(keys.c, a), {"stride": [2, 1], "padding": [0, 0]}
    keys.check(get("array_transpose", x, [2, 0, 1], 3), a.transpose(2, 0, 1))
    keys.check(get("array_slice", x, 2, 4, -2, 3), a[..., ::-2])
    keys.check(get("array_slice", x, 0, -1, 1, 3), np.pad(a, [(1, 0), (0, 0), (0, 0)]))
    keys.check(get("array_concatenate", [x, x], 2, 1), np.concatenate([a, a], 1))
    keys.check(get("array_sum_axes", x, [0, 2], 2), a.sum((0, 2)))
    keys.check(get("array_cumsum", x, 1), a.cumsum(1))
    prepared = get("context_prepare", keys.c, plain(kernels), list(kernels.shape), 4, 0)
    expected = np.einsum("cirj,fcr->fij", a.reshape(2, 2, 2, 5), kernels[..., 0])
    keys.check(get("array_conv2d", x, prepared, sliding), expected)
    if keys.dtype is float:
        keys.check(get("array_mean_axes", x, [1], 1), a.mean(1))
        keys.check(get("array_avg_pool2d", x, 2, 1, sliding), a.reshape(2, 2, 2, 5).mean(2))


@pytest.mark.parametrize("tiles", [True, False])
def test_a_large_array_times_a_prepared_matrix(keys, tiles):
    context = get("context_with_tiles", keys.c, tiles)
    a, matrix = keys.values(7000, 10), keys.values(10, 10)
    x = encrypt(context, a)
    assert tenfold.load(get("array_store", x, NULL))._packing.is_row_major != tiles
    prepared = get("context_prepare", context, plain(matrix), [10, 10], 2, 2**24)
    keys.check(get("array_matmul_prepared", x, prepared), a @ matrix)
    keys.check(get("prepared_matmul", prepared, encrypt(context, a[:3].T)), matrix @ a[:3].T)


@pytest.mark.parametrize(("shape", "axis"), [((3, 2), 0), ((2, 3, 2), 1), ((0, 2), None)])
def test_batched_and_empty_arrays_from_python(keys, shape, axis):
    a, matrix, one = keys.values(*shape), keys.values(2, 3), keys.dtype(2.5)
    x = get("array_load", keys.c, source(keys.python.encrypt(a, batch_axis=axis)))
    keys.check(x, a)
    keys.check(get("array_add", x, encrypt(keys.c, a)), 2 * a)
    keys.check(get("array_subtract", x, encrypt(keys.c, matrix[:, 0])), a - matrix[:, 0])
    keys.check(get("array_multiply_plain", x, plain(a)), a * a)
    keys.check(get("array_matmul", x, plain(matrix), 2, 3), a @ matrix)
    keys.check(get("array_reshape", x, [a.size], 1), a.ravel())
    keys.check(get("array_sum", get("array_add_plain", x, plain(one))), (a + one).sum())


def test_a_check_skips_the_padding_of_a_batch(real):
    for a, is_good in ((np.full((3, 2), 1.5), True), (np.full((3, 2), 2.5), False)):
        stated = real.python.encrypt(a, batch_axis=0).within(1, 2)
        x = get("array_negate", get("array_load", real.c, source(stated)))
        if is_good:
            real.check(x, -a)
        else:
            with refused("RANGE"):
                decrypt(real.c, x)


def test_a_public_context_computes_and_cannot_decrypt(keys):
    public = get("context_to_public", keys.c, True)
    assert not tenfold.load(get("context_store", public, NULL)).has_secret_key
    a = keys.values(4)
    x = encrypt(public, a)
    keys.check(get("array_multiply", x, x), a * a)
    with refused("MISSING_KEY"):
        decrypt(public, x)


def test_a_context_can_bootstrap():
    context = get("context_new_bootstrapped", 2, 8, 4.0, 0)
    python = tenfold.load(get("context_store", context, NULL))
    assert (python.depth, python.levels, python.precision, python.bound) == (None, 2, 8, 4.0)
    x = get("array_negate", get("array_load", context, source(python.encrypt([1.5, -2]))))
    assert np.abs(decrypt(context, x) - [-1.5, 2]).max() < 2**-8
    with refused("RANGE.*levels"):
        get("context_new_bootstrapped", 0, 8, 4.0, 0)


def test_wide_integers_are_whole_or_refused():
    context = tenfold.ExactContext(depth=0, bound=2**80)
    c, values = get("context_load", source(context)), [2**70 + 5, -(2**64), -3]
    x, out = get("array_load", c, source(context.encrypt(values))), ffi.new("int64_t[9]")
    with refused("RANGE.*width of 2"):
        call("context_decrypt_integers", c, x, 3, 1, out, NULL)
    assert not any(out)
    call("context_decrypt_integers", c, x, 3, 3, out, NULL)
    assert ffi.buffer(out)[:] == b"".join(v.to_bytes(24, "little", signed=True) for v in values)
    again = get("context_encrypt", c, {"integers": out, "count": 3, "width": 3}, [3], 1)
    assert context.decrypt(tenfold.load(get("array_store", again, NULL))).tolist() == values


def test_decimals_cannot_be_overlooked():
    context = tenfold.ExactContext(depth=0, bound=100, decimals=2)
    c = get("context_load", source(context))
    with refused("RANGE.*0 decimals"):
        encrypt(c, [3])
    x = get("array_matmul", encrypt(c, [199, 1], decimals=2), plain([15, -5], decimals=1), 2, 1)
    with refused("ARGUMENT.*fixed-point"):
        decrypt(c, x)
    out, decimals = ffi.new("int64_t *"), ffi.new("uint32_t *")
    call("context_decrypt_integers", c, x, 1, 1, out, decimals)
    assert Decimal(out[0]).scaleb(-decimals[0]) == Decimal("2.98")


def test_a_shared_decryption_is_flooded(real):
    context, out = get("context_new_real", 0, 10, 10.0, 4), ffi.new("double *")
    x = encrypt(context, 1.5)
    call("context_decrypt_reals", context, x, True, 1, out)
    assert 0 < abs(out[0] - decrypt(context, x)) < 2**-10
    with refused("shareable"):
        call("context_decrypt_reals", real.c, encrypt(real.c, 1.5), True, 1, out)


def test_what_c_cannot_honour_is_refused(keys):
    a = keys.values(3, 2)
    x = encrypt(keys.c, a)
    for name in ("add", "subtract", "multiply"):
        with refused("SHAPE.*does not broadcast"):
            get(f"array_{name}", x, encrypt(keys.c, a.T))
    for name, *arguments in [
        ("add_plain", plain(a[0])),
        ("multiply_plain", plain(a[0])),
        ("matmul", plain(a), 3, 2),
        ("matmul", plain(a), 2, 2),
        ("take", [6], 1),
        ("take", [0], 2**40),
        ("transpose", [0, 0], 2),
        ("transpose", [0], 1),
        ("slice", 2, 0, 1, 1),
        ("slice", 0, -(2**63), 1, 1),
        ("slice", 0, 0, 1, 2**64 - 1),
        ("sum_axes", [2], 1),
        ("cumsum", 2),
        ("avg_pool2d", 4, 1, {"stride": [1, 1]}),
        ("avg_pool2d", 1, 1, {"stride": [0, 1]}),
        ("avg_pool2d", 1, 1, {"stride": [1, 1], "padding": [2**64 - 1, 0]}),
        ("reshape", [4], 1),
        ("reshape", [2**63 + 3, 2], 2),
    ]:
        with refused("SHAPE"):
            get(f"array_{name}", x, *arguments)


def test_bad_values_and_lengths_are_refused(real, exact):
    x, n, out = encrypt(real.c, [1.0, 2.0]), encrypt(exact.c, [1, 2]), ffi.new("double[3]")
    askew = ffi.cast("double *", ffi.cast("char *", out) + 1)
    for status, name, *arguments in [
        ("RANGE", "context_encrypt", real.c, plain([np.nan]), NULL, 0),
        ("RANGE", "context_encrypt", exact.c, plain([10_001]), NULL, 0),
        ("SHAPE", "context_encrypt", real.c, plain([1.0, 2.0]), NULL, 0),
        ("DEPTH", "context_new_real", 2**32 - 1, 20, 1.0, 0),
        ("ARGUMENT", "array_add_plain", x, plain([1, 2])),
        ("ARGUMENT", "array_add_plain", n, plain([1.0, 2.0])),
        ("ARGUMENT", "array_add_plain", x, {"count": 2}),
        ("ARGUMENT", "array_add_plain", x, {"reals": askew, "count": 2}),
        ("ARGUMENT", "array_add_plain", x, {"reals": out, "count": 2**64 - 1}),
        ("ARGUMENT", "array_add_plain", n, plain([1], width=129)),
        ("KEY_MISMATCH", "array_add", x, n),
        ("KEY_MISMATCH", "array_load", exact.c, source(get("array_store", x, NULL))),
        ("KEY_MISMATCH", "array_load", real.c, source(tenfold.Context(depth=0).encrypt(1))),
        ("FORMAT", "array_load", real.c, source(get("array_store", x, NULL)[:-1])),
        ("FORMAT", "array_load", real.c, source(real.python)),
        ("FORMAT", "context_load", source(b"")),
    ]:
        with refused(f"^{status}"):
            get(name, *arguments)
    for count in (1, 3):
        with refused("SHAPE"):
            call("context_decrypt_reals", real.c, x, False, count, out)
    with refused("ARGUMENT.*decrypt_integers"):
        call("context_decrypt_reals", exact.c, n, False, 2, out)
    assert not any(out)


def test_files(real, tmp_path):
    path = tmp_path / "clé"
    named = {"path": ffi.new("char[]", bytes(path))}
    with refused("IO.*clé"):
        get("context_load", named)
    with refused("ARGUMENT.*both"):
        get("context_store", real.c, bytes(path))
    call("context_store", real.c, bytes(path), NULL)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    real.check(encrypt(get("context_load", named), [1.5]), [1.5])
    with refused("ARGUMENT.*both"):
        get("context_load", named | source(real.python))


def test_locked_keys_go_both_ways(real, tmp_path):
    locked = source(real.python.to_bytes(passphrase="caf\u00e9"))
    with refused("FORMAT.*locked"):
        get("context_load", locked)
    with refused("KEY_MISMATCH.*passphrase"):
        get("unlock", locked, b"tea")
    assert get("unlock", locked, "cafe\u0301".encode()) == real.python.to_bytes()

    stored, path = ffi.new("TenfoldBytes **"), tmp_path / "key"
    call("context_store", real.c, NULL, stored)
    call("lock", ffi.gc(stored[0], function("bytes_free")), b"tea", bytes(path), NULL)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert tenfold.load(path, passphrase="tea").to_bytes() == real.python.to_bytes()
