"""The steps that a spec asks of a client: their results, and specs that are malformed."""

import copy
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

import tenfold
from encrypted import perceptron
from tenfold.compiler.frontends.choice import read_model
from tenfold.compiler.lowering.tables.blocks import Thresholds
from tenfold.compiler.options import Options
from tenfold.compiler.pipeline import build
from tenfold.model.steps import Interface, Result, Table, after, before

TABLE = Table(
    3,
    ("a", "b", "c"),
    (
        before.Blank((0,), -1),
        before.Fill((3,), (5.0,)),
        before.OneHot((1,), ("x", "y"), nan=True, other=False),
        before.Function((2,), "log1p"),
        before.Linear((4, 9), ((1.0, 2.0),), (0.5,)),
        before.Digits((2,), 32, missing=False),
    ),
    ((10, 5, 7, 8, 11),),
)
RESULTS = (
    Result(0, (after.Softmax(),)),
    Result(0, (after.Argmax(), after.Reshape((1,)), after.Lookup(("p", "q", "r")))),
    Result(0, (after.LogSoftmax(), after.Exp(), after.Normalise("l2"), after.Clip(0.0, 0.9))),
)
WHOLE = Interface(TABLE, RESULTS, ("p", "q", "r"), (after.Argmax(), after.Lookup((1, 2, 3))))
ROWS = [[-1, "y", 0.0], [2, np.nan, np.e - 1]]


def load(text):
    interface = Interface.loads(text)
    interface.check([(5,)], [(3,)])
    return interface


def model_with(interface):
    traced = replace(read_model(*perceptron([5, 3])), interface=interface)
    return tenfold.Model(build(traced, Options((-9, 9), None, None, 1, False)))


def test_branches_and_joined_labels_take_no_rows():
    halves = after.Branch(0, 1, (after.Sigmoid(),)), after.Branch(1, 3, (after.Vote(0.0),))
    results = (Result(0, (after.Branches(halves),)), Result(0, (after.Raise(2.0),)))
    interface = load(Interface(None, results, None, (after.Argmax(),), joined=True).dumps())
    scores = np.array([[0.0, -3, 2]])
    np.testing.assert_array_equal(interface.finish([scores]), [[[0.5, 0, 1]], [[0, 9, 4]]])
    assert interface.label(interface.finish([scores])).tolist() == [4]
    assert interface.label(interface.finish([scores[:0]])).shape == (0,)


def test_the_steps_after_a_round_trip():
    interface = load(WHOLE.dumps())
    assert interface == WHOLE
    np.testing.assert_allclose(
        interface.table.encode(ROWS)[0], [[5.5, 1, 1, 0, 1], [4.5, 0, 0, 1, 1]]
    )
    scores = np.array([[1.0, 2, 3], [1000, -1000, 999]])
    shares, labels, cut = interface.finish([scores])
    np.testing.assert_allclose(shares, special.softmax(scores, axis=1))
    assert labels.tolist() == [["r"], ["p"]]
    unit = shares / np.linalg.norm(shares, axis=1, keepdims=True)
    np.testing.assert_allclose(cut, np.minimum(unit, 0.9))
    np.testing.assert_allclose(after.run([after.Sigmoid()], scores), special.expit(scores))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_keys_are_in_the_order_of_their_floats(dtype):
    bits = np.frombuffer(np.random.default_rng(0).bytes(8000), dtype)
    x = np.unique(bits[np.isfinite(bits)])
    keys = before.order_key(x)
    assert (keys[1:] > keys[:-1]).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[" * 100_000, "not JSON"),
        ("9" * 5000, "not JSON|no version"),
        (" " * (2**24 + 1), "16 MiB"),
        ('{"version":2}', "release"),
        (WHOLE.dumps().replace("log1p", "eval"), "function is unknown"),
        (WHOLE.dumps().replace("5.0", "NaN"), "too large"),
        (WHOLE.dumps().replace('"x"', json.dumps("x" * 5000)), "too large"),
        (Interface(Table(3, None, (before.Digits((0,), 64, True),) * 20_000)).dumps(), "2..22"),
        (Interface(results=(Result(0, (after.Softmax(0),)),)).dumps(), "axis"),
        (Interface(results=(Result(0, (after.Lookup((1,)),)),)).dumps(), "no label"),
        (Interface(results=(Result(0, (after.Reshape((2,) * 99),)),)).dumps(), "axes"),
        (Interface(results=(Result(0, (after.Complement(),) * 16),) * 99).dumps(), "2..24"),
    ],
    ids=lambda x: x[:12],
)
def test_malformed_steps(text, cause):
    with pytest.raises(tenfold.FormatError, match=cause):
        load(text)


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def test_any_altered_field_is_refused_or_runs():
    original, refused, count = json.loads(WHOLE.dumps()), 0, 0
    for *parents, key in places(original):
        for value in (None, True, -1, 0, 2**62, 2**70, 1e300, "", "Exp", [], [[]], {}):
            altered = node = copy.deepcopy(original)
            for parent in parents:
                node = node[parent]
            node[key], count = value, count + 1
            try:
                interface = load(json.dumps(altered))
            except tenfold.FormatError:
                refused += 1
                continue
            # Once accepted, only the user's own rows can be at fault.
            after.run(interface.labels, interface.finish([np.eye(3)])[0])
            try:
                assert not interface.table or interface.table.encode(ROWS)[0].shape == (2, 5)
            except tenfold.Error as error:
                cause = str(error)
                assert cause.startswith("column")
    assert count / 2 < refused < count


@pytest.mark.parametrize("axis", [1, 2, -1, -3])
def test_steps_along_an_axis(axis):
    x = np.random.default_rng(0).normal(size=(2, 3, 4, 5))
    for step, expected in [
        (after.LogSoftmax(axis), special.log_softmax(x, axis)),
        (after.Normalise("max", axis), x / np.abs(x).max(axis, keepdims=True)),
        (after.Argmax(axis, keepdims=axis > 0), x.argmax(axis, keepdims=axis > 0)),
        (after.Complement(), np.concatenate([1 - x, x], -1)),
    ]:
        found = after.run([step], np.asfortranarray(x))
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("digit_bits", [1, 2, 4])
@pytest.mark.parametrize("bits", [32, 64])
def test_the_clients_digits_are_those_of_the_compilers_thresholds(bits, digit_bits):
    x = np.frombuffer(np.random.default_rng(0).bytes(800), f"f{bits // 8}")
    x = np.append(x[np.isfinite(x)], np.array([0.0, -0.0], x.dtype))
    step = before.Digits((0,), bits, missing=False, digit_bits=digit_bits)
    flags = Table(1, None, (step,), (tuple(range(1, 1 + step.count())),)).encode(x[:, None])[0]
    block = Thresholds(before.order_key(x + 0), bits // digit_bits, 1 << digit_bits)
    np.testing.assert_array_equal(flags, block.flags(block.limits))


def test_a_spec_is_checked_when_it_is_opened():
    with pytest.raises(tenfold.FormatError, match="do not fill the inputs"):
        model_with(Interface(Table(4)).dumps())


def test_a_client_needs_numpy_alone(tmp_path):
    model_with(WHOLE.dumps()).spec.save(tmp_path / "spec")
    script = (
        "import sys, tenfold\n"
        "tenfold.Client(sys.argv[1]).encrypt({'c': [1], 'b': ['x'], 'a': [2]})\n"
        "assert not {'sklearn', 'pandas', 'onnx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "spec"], check=True)


def test_any_model_keeps_a_dataframes_columns():
    onnx, samples = perceptron([3, 2])
    frame = pd.DataFrame(samples, columns=["a", "b", "c"])
    model = tenfold.compile(onnx, frame)
    assert (model.spec.columns, model.spec.classes) == (("a", "b", "c"), None)
    np.testing.assert_array_equal(model.simulate(frame[["c", "a", "b"]]), model.simulate(samples))
    with pytest.raises(tenfold.UnsupportedError, match="not a scikit-learn classifier"):
        model.spec.labels(model.simulate(samples))
