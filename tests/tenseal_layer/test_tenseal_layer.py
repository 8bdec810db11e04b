"""The interface against TenSEAL's, values against NumPy's, and conversion to arrays."""

import importlib
import inspect
import operator
import subprocess
import sys

import numpy as np
import pytest
import tenseal as real

import tenfold
import tenfold.tenseal as ts
from tenseal_contexts import bfv, check, ckks

RANDOM = np.random.default_rng(0)
CLASSES = ["Context", "PlainTensor", "CKKSVector", "CKKSTensor", "BFVVector", "BFVTensor"]


@pytest.fixture(scope="module")
def context():
    return ckks(ts, galois=True)


@pytest.fixture(scope="module")
def public(context):
    return ts.context_from(context.serialize())


def arguments(function):
    parameters = inspect.signature(function).parameters.values()
    return [(p.name, p.default is p.empty) for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]


@pytest.mark.parametrize("name", CLASSES)
def test_every_method_has_tenseals_arguments(name):
    for member, theirs in inspect.getmembers(getattr(real, name)):
        if not member.startswith("_") or (member.endswith("__") and inspect.isfunction(theirs)):
            mine = getattr(getattr(ts, name), member)
            if callable(theirs) and len(expected := arguments(theirs)) > 1:
                assert arguments(mine) == expected, member


def test_every_name_and_module_is_there():
    assert set(real.__all__) <= set(ts.__all__)
    for name in sys.modules.copy():
        if name.startswith("tenseal.") and "sealapi" not in name and "_cpp" not in name:
            importlib.import_module(f"tenfold.{name}")


@pytest.mark.parametrize("how", [["program.py"], ["-m", "program"]])
def test_a_program_runs_unchanged(tmp_path, how):
    (tmp_path / "program.py").write_text(
        "import subprocess, sys, tenseal.enc_context\n"
        "child = 'from tenseal.tensors import CKKSVector as C; print(C.__module__)'\n"
        "subprocess.run([sys.executable, '-c', child])\n"
        "from tenseal.tensors.ckksvector import CKKSVector\n"
        "print(__name__, CKKSVector.__module__, CKKSVector is tenseal.CKKSVector, sys.argv[1:])\n"
    )
    command = [sys.executable, "-m", "tenfold.tenseal", *how, "-x"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    module = "tenfold.tenseal.tensors.ckksvector"
    assert printed.stdout.splitlines() == [module, f"__main__ {module} True ['-x']"]


@pytest.mark.parametrize("seed", range(24))
def test_random_vector_programs(context, public, seed):
    """Two steps of one product each, on whatever the first leaves in the unused slots."""
    random = np.random.default_rng(seed)
    owner = [context, public][seed % 2]
    values = random.uniform(-1, 1, random.choice([1, 3, 8, 12]))
    x = ts.ckks_vector(owner, values)
    for step in random.integers(0, 6, 2):
        plain, matrix = random.uniform(-1, 1, len(values)), random.uniform(-1, 1, (len(values), 5))
        other = ts.ckks_vector(owner, plain)
        if random.random() < 0.4:
            x = ts.ckks_vector_from(owner, x.serialize())
        x, values = [
            lambda x, v, o, p, m: (x * o - p, v * p - p),
            lambda x, v, o, p, m: ((x + p) @ m, (v + p) @ m),
            lambda x, v, o, p, m: (x.dot(p), v[None] @ p),
            lambda x, v, o, p, m: (ts.CKKSVector.pack_vectors([x, o, x]), np.r_[v, p, v]),
            lambda x, v, o, p, m: (x.sum() - o, v.sum() - p),
            lambda x, v, o, p, m: (x.polyval([0.5, -2, 1]), 0.5 - 2 * v + v * v),
        ][step](x, values, other, plain, matrix)
    check(x, values, key=context.secret_key())


def test_a_leading_one_costs_no_depth(context):
    values = np.array([0.5, -1.5])
    coefficients = [0.1, 0.2, 0.3, 0.4, 1]
    check(
        ts.ckks_vector(context, values).polyval(coefficients),
        np.polyval(coefficients[::-1], values),
    )


def test_wide_encrypted_matrices_and_oblong_kernels(context):
    matrix, weights = RANDOM.uniform(-1, 1, (3, 1500)), RANDOM.uniform(-1, 1, 1500)
    check(ts.enc_matmul_encoding(context, matrix).enc_matmul_plain(weights, 3), matrix @ weights)
    columns, count = ts.im2col_encoding(context, [[1, 2, 3], [4, 5, 6]], 1, 2, 1)
    check(columns.conv2d_im2col([[1, 10]], count), [21, 32, 54, 65])


@pytest.mark.parametrize("scheme", ["ckks", "bfv"])
@pytest.mark.parametrize("secret", [True, False], ids=["packed", "split"])
def test_tensors(scheme, secret):
    """Without the secret key they need no Galois keys either."""
    owner = ckks(ts) if scheme == "ckks" else bfv(ts)
    key, make = owner.secret_key(), getattr(ts, f"{scheme}_tensor")
    if not secret:
        owner.make_context_public()
    a, b = RANDOM.integers(-5, 5, (2, 2, 3))
    x, y = make(owner, a), make(owner, b)
    for operation in operator.add, operator.sub, operator.mul:
        check(operation(x, y), operation(a, b), key=key)
        check(operation(x.transpose(), b.T), operation(a, b).T, key=key)
        check(operation(x.sum(0), y), operation(a.sum(0), b), key=key)
        check(operation(x.sum(1), b.T), operation(a.sum(1), b.T), key=key)
    check(x.mm(y.transpose()), a @ b.T, key=key)
    check(b.T @ x, b.T @ a, key=key)
    check(x.dot(b[0]).sum(), (a @ b[0]).sum(), key=key)
    check(x.transpose().reshape([6]).dot(y.reshape([6])), a.T.ravel() @ b.ravel(), key=key)
    check(x.transpose().reshape([2, 3]).sum(1), a.T.reshape(2, 3).sum(1), key=key)
    check(make(owner, a, batch=True).dot(b[0]), a @ b[0], key=key)


def test_in_place_twins_and_lazy_loading(context):
    x = ts.ckks_vector(context, [1, 2])
    before, alias = x.copy(), x
    x += 1
    assert x.square_().sum_() is alias
    check(alias, [13])
    lazy = ts.lazy_ckks_vector_from(before.serialize())
    with pytest.raises(ValueError, match="missing context"):
        lazy.neg()
    lazy.link_context(context)
    check(lazy, [1, 2])


def test_keys_made_for_a_public_context():
    context = ckks(ts, [40, 25, 40], 2**25, 4096)
    key, x = context.secret_key(), ts.ckks_vector(context, [1, 2])
    context.make_context_public()
    context.generate_galois_keys(key)
    assert context.is_public()
    check(x.sum(), [3], 0.01, key)


@pytest.mark.parametrize("size", [3, 4])
def test_real_vectors_as_arrays(context, size):
    values = RANDOM.uniform(-1, 1, size)
    array = ts.to_array(ts.ckks_vector(context, values) + 1, bound=20)
    np.testing.assert_allclose(array.context.decrypt(array.sum()), (values + 1).sum(), atol=1e-4)
    loaded = tenfold.load(array.to_bytes(), tenfold.load(array.context.to_bytes()))
    check(
        ts.from_array(context, loaded + array.context.encrypt(values)).sum(), [sum(2 * values + 1)]
    )
    with pytest.raises(tenfold.KeyMismatchError):
        ts.from_array(ckks(ts), array)


@pytest.mark.parametrize("batch", [False, True])
def test_real_tensors_as_arrays(context, public, batch):
    values = RANDOM.uniform(-1, 1, (3, 2))
    for owner in context, public:
        array = ts.to_array(ts.ckks_tensor(owner, values, batch=batch))
        check(ts.from_array(owner, array + 1), values + 1, key=context.secret_key())


def test_integers_as_arrays():
    context = bfv(ts, 8192)
    array = ts.to_array(ts.bfv_vector(context, [1, 2, 3]))
    assert array.context.decrypt(array @ array) == 14
    check(ts.from_array(context, array**2), [1, 4, 9], 0)
    with pytest.raises(tenfold.UnsupportedError, match="serialize"):
        array.to_bytes()


def test_the_limit_of_2018_stays_out_of_tenfolds_files():
    array = ts.to_array(ts.ckks_vector(ckks(ts, [60, 49, 49, 60], 2**49), [1.0]))
    with pytest.raises(tenfold.SecurityError):
        array.to_bytes()
