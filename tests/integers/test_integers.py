"""Integers from Python. The cleartext key covers breadth, and a real one samples it."""

import copy
import dataclasses
import json
import operator
import pickle
import re
import signal
import stat
import time

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier
from typer.testing import CliRunner

import decision_tree
import tenfold
from tenfold import integers
from tenfold.cli import app

ARITHMETIC = [operator.add, operator.sub, operator.mul, np.maximum, np.minimum]
ORDER = [operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt]
BITS = [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift]
UNARY = [operator.neg, operator.invert, abs, np.sign, lambda x: x**3, lambda x: x >> 3]


@pytest.fixture(scope="module")
def key():
    return integers.ClientKey()


@pytest.fixture(scope="module")
def clear():
    return integers.CleartextKey()


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("dtype", [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)])
def test_fixed_widths_are_numpys(clear, dtype):
    info = np.iinfo(dtype)
    a, b = np.random.default_rng(0).integers(info.min, info.max, (2, 6), dtype)
    a[:3], b[:4] = [info.min, info.max, 5], [info.max, 3, 5, info.bits - 1]
    x, y = clear.encrypt(a, dtype=dtype), clear.encrypt(b, dtype=a.dtype)
    for operation in ARITHMETIC + ORDER + BITS:
        same(clear.decrypt(operation(x, y)), operation(a, b))
        same(clear.decrypt(operation(x, 77)), operation(a, 77))
        same(clear.decrypt(operation(77, y)), operation(77, b))
        same(clear.decrypt(operation(a, y)), operation(a, b))
    for operation in UNARY:
        same(clear.decrypt(operation(x)), operation(a))
    for other in ["int8", np.uint16, "uint64", bool]:
        same(clear.decrypt(x.astype(other)), a.astype(other))
    assert clear.decrypt(x.astype("signed") * 4).tolist() == [4 * int(value) for value in a]
    assert clear.decrypt(x.astype("crt")).tolist() == [int(value) % 360360 for value in a]


def test_signed_integers_are_pythons(clear):
    a, b = np.array([[-(2**69), 2**69 - 1, 0, -(3**40), 48], [2**63, -1, 0, 7, -48]], dtype=object)
    x, y = clear.encrypt(a, bits=70), clear.encrypt(list(b), bits=65)
    extras = [lambda x: x * -(3**50), lambda x: 5 - x, lambda x: x << 70]
    for operation in ARITHMETIC + ORDER:
        assert clear.decrypt(operation(x, y)).tolist() == operation(a, b).tolist()
    for operation in UNARY + extras:
        assert clear.decrypt(operation(x)).tolist() == operation(a).tolist()
    assert clear.decrypt(integers.round_at(y, 5)).tolist() == [2**63, 0, 0, 0, -32]
    assert clear.decrypt(integers.relu(y)).tolist() == [2**63, 0, 0, 7, 0]
    assert clear.decrypt(clear.encrypt([2**63, -1], bits=65)).tolist() == [2**63, -1]


def test_arrays_broadcast_index_and_sum_as_one_batch(clear):
    a = np.arange(-6, 6).reshape(3, 4)
    x = clear.encrypt(a, bits=8)
    same(clear.decrypt(x[:, None, ::2] * x[[2, 0], 1:3]), a[:, None, ::2] * a[[2, 0], 1:3])
    same(clear.decrypt(x.sum(axis=0)), a.sum(axis=0))
    same(clear.decrypt(integers.stack(list(x), axis=1).reshape(2, 6)), a.T.reshape(2, 6))
    same(clear.decrypt(integers.where(x, x * 2, [9, 8, 7, 6])), np.where(a, a * 2, [9, 8, 7, 6]))
    same(clear.decrypt((x > 0) & ~(x == 3) | False), (a > 0) & (a != 3))
    assert clear.decrypt((x > 0).sum()) == 5
    assert clear.decrypt(x[0, 0] < 0) is True
    with integers.count() as both:
        with integers.count() as one:
            x[0, 0] + x[0, 1]
        x + x[::-1, ::-1]
    assert one.rounds == [4, 8]
    assert both.rounds == [4, 8, 48, 96]
    assert (one.bootstraps, one.depth, one.ideal_threads, one.efficiency) == (12, 2, 8, 0.75)


def test_tables_give_any_function(clear):
    table = np.random.default_rng(1).integers(-1000, 1000, 256)
    same(
        clear.decrypt(integers.lookup(clear.encrypt([0, 9, 255], dtype="uint8"), table)),
        table[[0, 9, 255]],
    )
    x = clear.encrypt([-8, 7, 0], bits=4)
    assert clear.decrypt(integers.lookup(x, lambda v: v // 3)).tolist() == [-3, 2, 0]
    with pytest.raises(tenfold.RangeError, match="runs from -8 to 7"):
        integers.lookup(x, table)


def test_every_form_under_real_encryption(key, threads):
    a, b = key.encrypt(-23, bits=6), key.encrypt(7, dtype="uint8")
    assert key.decrypt(integers.maximum(a * a, a + 5)) == 529
    assert key.decrypt(integers.round_at(a * 45, 3)) == -1032
    assert key.decrypt((b * (b + 40) >> 1) ^ b) == (7 * 47 % 256 >> 1) ^ 7
    x, y = key.encrypt([1000, 777], dtype="crt(8,11,13)")
    assert key.decrypt(x * y - x) == 776_000 % 1144
    table = np.random.default_rng(2).permutation(16)
    with integers.count() as cost:
        same(
            key.decrypt(integers.lookup(key.encrypt(np.arange(16), dtype="message"), table)), table
        )
    assert cost.rounds == [16]


def test_a_ciphertext_loaded_twice_counts_as_the_same_noise(key):
    data = (key.encrypt(-3, bits=3) + 1).to_bytes()
    x, y = tenfold.load(data, key), tenfold.load(data, key)
    with integers.count() as cost:
        assert key.decrypt(x - y) == 0
    assert cost.bootstraps < 8
    assert key.decrypt(integers.stack([x, y] * 10).sum()) == -40


def test_the_tree_example_agrees_with_scikit_learn(key, clear):
    rows, species = decision_tree.flowers()
    model = DecisionTreeClassifier(random_state=0).fit(rows[::2], species[::2])
    everything = decision_tree.predict(model, clear.encrypt(rows, dtype="uint8"))
    same(clear.decrypt(everything), model.predict(rows))
    server_key = key.server_key().to_bytes()
    assert key.parameters.key_bytes <= len(server_key) < 40e6
    server = decision_tree.Server(model, server_key)
    reply = server.answer(key.encrypt(rows[1::50], dtype="uint8").to_bytes())
    same(key.decrypt(tenfold.load(reply)), model.predict(rows[1::50]))
    assert not hasattr(server.key, "decrypt")


def test_keys_and_integers_are_stored(key, clear, tmp_path):
    key.save(tmp_path / "key")
    assert stat.S_IMODE((tmp_path / "key").stat().st_mode) == 0o600
    again = tenfold.load(tmp_path / "key")
    assert again.parameters == key.parameters == integers.find_parameters()
    for options in [{"bits": 9}, *({"dtype": d} for d in ("int8", "crt", "bool", "message"))]:
        x, zeros = key.encrypt([[1], [0]], **options), key.encrypt([[0], [0]], **options)
        assert again.decrypt(pickle.loads(pickle.dumps(x))).tolist() == [[1], [0]]
        assert len(x.to_bytes()) == len(zeros.to_bytes()) < 2000
    assert key.decrypt(~copy.deepcopy(x[0, 0] > 0)) is False
    data = x.to_bytes()
    with pytest.raises(tenfold.MissingKeyError, match="server_key"):
        tenfold.load(data) + 1
    with pytest.raises(tenfold.FormatError, match="truncated"):
        tenfold.load(data[:-1])
    for secret in (clear, clear.server_key(), clear.encrypt(1, bits=8)):
        with pytest.raises(tenfold.SecurityError, match="hide nothing"):
            secret.to_bytes()


def test_another_keys_integers_are_refused(key):
    other = integers.ClientKey(key.parameters)
    x, y = key.encrypt(1, bits=4), other.encrypt(1, bits=4)
    for misuse in [
        lambda: x + y,
        lambda: key.decrypt(y),
        lambda: integers.stack([x, y]),
        lambda: tenfold.load(y.to_bytes(), key.server_key()),
    ]:
        with pytest.raises(tenfold.KeyMismatchError):
            misuse()


@pytest.mark.parametrize(
    ("misuse", "error", "text"),
    [
        (lambda k, x: k.encrypt(128, bits=8), "Range", "-128 to 127"),
        (lambda k, x: k.encrypt([1, -1], dtype="uint8"), "Range", "0 to 255"),
        (lambda k, x: k.encrypt(1), "Range", "either bits"),
        (lambda k, x: k.encrypt(1, bits=0), "Range", "Give 1 to"),
        (lambda k, x: k.encrypt(1, bits=2.0), "Range", "whole number"),
        (lambda k, x: k.encrypt(1, dtype="uint128"), "Range", "up to 64"),
        (lambda k, x: k.encrypt(1, dtype="crt(4,6)"), "Range", "coprime"),
        (lambda k, x: k.encrypt(1, dtype="crt(17)"), "Range", "too large"),
        (lambda k, x: k.encrypt(1, dtype=float), "Unsupported", "no type"),
        (lambda k, x: k.encrypt(1, dtype=np.integer), "Unsupported", "no type"),
        (lambda k, x: k.encrypt(1.5, bits=8), "Format", "float"),
        (lambda k, x: k.encrypt([], bits=8), "Shape", "0 elements"),
        (lambda k, x: k.encrypt([[1], [1, 2]], bits=8), "Shape", "rectangular"),
        (lambda k, x: k.encrypt(np.zeros(2**13, int), bits=4096), "Unsupported", "digits"),
        (lambda k, x: k.decrypt(b""), "Format", "tenfold.load"),
        (lambda k, x: bool(x[0]), "Unsupported", "integers.where"),
        (lambda k, x: max(x), "Unsupported", "integers.maximum"),
        (lambda k, x: x // 2, "Unsupported", "division"),
        (lambda k, x: x**-1, "Range", "exponent"),
        (lambda k, x: x << -1, "Range", "shift"),
        (lambda k, x: x + 256, "Range", "0 to 255"),
        (lambda k, x: x + "1", "Format", "str"),
        (lambda k, x: x + np.arange(3), "Shape", "broadcast"),
        (lambda k, x: x[2], "Indexing", "shape"),
        (lambda k, x: x.sum(axis=1), "Indexing", "shape"),
        (lambda k, x: x + x.astype("int8"), "Unsupported", "uint8 and int8"),
        (lambda k, x: x.astype("signed") & 1, "Unsupported", "fixed width"),
        (lambda k, x: x.astype("signed") << 65536, "Range", "65536 bits"),
        (lambda k, x: x.astype("crt") < 3, "Unsupported", "no order"),
        (lambda k, x: x.astype("message"), "Range", "0 to 15"),
        (lambda k, x: integers.lookup(x.astype("int16"), abs), "Range", "4096 entries"),
        (lambda k, x: integers.maximum(1, 2), "Unsupported", "no operand"),
        (lambda k, x: integers.stack([x, x > 1]), "Unsupported", "bool and uint8"),
        (lambda k, x: np.sqrt(x), "Unsupported", "sqrt"),
        (
            lambda k, x: integers.ClientKey(dataclasses.replace(k.parameters, degree=4)),
            "Format",
            "altered",
        ),
        (lambda k, x: integers.find_parameters(security=100), "Security", "128, 132 or 192"),
        (lambda k, x: integers.find_parameters(message_bits=9), "Range", "1 to 8"),
        (lambda k, x: integers.find_parameters(failure=-128), "Range", "probability"),
        (lambda k, x: integers.find_parameters(192, 8, 1, 1e-300), "Unsupported", "fewer message"),
    ],
)
def test_mistakes_name_their_cause(clear, misuse, error, text):
    with pytest.raises(getattr(tenfold, f"{error}Error"), match=text):
        misuse(clear, clear.encrypt([1, 2], dtype="uint8"))


def test_an_impossible_request_names_the_most_that_is_possible():
    with pytest.raises(tenfold.UnsupportedError) as refusal:
        integers.find_parameters(message_bits=6, additions=2**40)
    most = int(re.search(r"only additions=(\d+)", str(refusal.value))[1])
    assert integers.find_parameters(message_bits=6, additions=most).failure <= 2**-128
    with pytest.raises(tenfold.UnsupportedError):
        integers.find_parameters(message_bits=6, additions=most + 1)


def test_both_noises_are_on_the_published_curve():
    p = integers.find_parameters(security=128, message_bits=4, additions=25, failure=2**-128)
    assert p.degree == 2048
    for noise, dimension in [
        (p.lwe_noise, p.lwe_dimension),
        (p.glwe_noise, p.glwe_dimension * 2048),
    ]:
        assert np.log2(noise) == pytest.approx(-0.0256967787 * dimension + 2.6759313725)


def test_the_command_calibrates_searches_and_measures():
    def run(*options):
        return CliRunner().invoke(app, ["params", *options])

    assert f"n = {integers.find_parameters().lwe_dimension}," in run().output
    options = "--message-bits 2 --failure 2^-40 --calibrate --measure --samples 16 --json"
    answer = json.loads(run(*options.split()).output)
    assert 2**-41 < answer["failure"] <= 2**-40
    assert (answer["measured"]["samples"], answer["measured"]["failures"]) == (16, 0)
    assert run("--failure", "often").exit_code == 2


def test_ctrl_c_stops_a_long_product(key, threads):
    x = key.encrypt(3, bits=256)
    key.server_key()
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        start = time.monotonic()
        with pytest.raises(KeyboardInterrupt):
            x * x
    finally:
        signal.signal(signal.SIGALRM, before)
    # The product itself takes minutes.
    assert time.monotonic() - start < 20
    assert key.decrypt(x) == 3
