"""One bad sample costs only itself, and the server learns nothing of it."""

import functools
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from stored import values

import tenfold
from encrypted import Parties, perceptron
from estimators import fit, people
from onnx_graphs import reference
from paths import STORED
from rewriting import messages, rewritten


@functools.cache
def network(batch):
    return Parties(*perceptron([3, 4, 2]), batch=batch)


def masked_rows(result):
    mask = result.mask.reshape(len(result), -1)
    assert (mask.all(axis=1) == mask.any(axis=1)).all()
    return np.flatnonzero(mask[:, 0]).tolist()


def spoiled(x, bad):
    x = np.array(x, float)
    for row, value in zip(bad, [np.nan, 1e9, -np.inf, -77.0] * len(x), strict=False):
        x[row, row % x.shape[1]] = value
    return x


def exchange(both, x):
    return both.server.run(both.client.encrypt(x, errors="mask"))


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize("bad", [[], [0], [8], [1, 2, 7], [4, 5, 6, 7], list(range(9))])
def test_bad_samples_are_masked_and_the_rest_are_right(batch, bad):
    both = network(batch)
    x, expected = spoiled(both.samples[:9], bad), reference(both.onnx, both.samples[:9])
    reply, good = exchange(both, x), np.setdiff1d(range(9), bad)
    for result in both.client.decrypt(reply, errors="mask"), both.model.simulate(x, errors="mask"):
        assert masked_rows(result) == bad
        assert np.isnan(np.asarray(result)[bad]).all()
        error = np.abs(result.data[good] - expected[good]).max(initial=0)
        assert error <= both.spec.outputs[0].tolerance
    for reasons in both.spec.refusals(x), both.model.refusals(x), both.client.refusals(reply):
        assert list(reasons) == bad
        assert all(f"sample {row} " in reasons[row] for row in bad)
    if bad:
        with pytest.raises(tenfold.RangeError, match=f"sample {bad[0]} .* a stand-in"):
            both.client.decrypt(reply)


def test_what_the_server_sees_does_not_depend_on_the_bad_samples():
    both, envelopes = network(4), {}
    for bad in [], [3], range(16):
        x = spoiled(both.samples[:16], bad)
        requests = [both.client.encrypt(x, errors="mask") for _ in range(64)]
        assert len(set(map(len, requests))) == 1
        envelopes[tuple(map(len, messages(requests[0])))] = None
        # After the spec, the key and the count, each bit of the name and the note is a fair coin,
        # but for the tags and lengths of those two fields.
        rest = np.array([list(messages(request)[0][38:]) for request in requests], np.uint8)
        ones = np.unpackbits(np.delete(rest, [0, 1, 18, 19], axis=1), axis=1).sum(axis=0)
        assert len(ones) == 8 * (16 + 16 + 2)
        assert 4 < ones.min() <= ones.max() < 60
    assert len(envelopes) == 1


def test_another_process_knows_the_stand_ins_from_the_reply_alone(tmp_path):
    both = network(4)
    both.client.save(tmp_path / "client")
    both.client.encrypt(spoiled(both.samples[:6], [1, 5]), tmp_path / "request", errors="mask")
    both.server.run(tmp_path / "request", tmp_path / "reply")
    code = "import tenfold; print(list(tenfold.load('client').refusals('reply')))"
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout.strip() == "[1, 5]", run.stderr


@pytest.mark.parametrize("errors", ["raise", "mask"])
def test_a_stand_in_is_never_returned_if_the_note_is_dropped_or_changed(errors):
    both = network(4)
    clean, reply = (exchange(both, spoiled(both.samples[:3], bad)) for bad in ([], [1]))

    def without_note(reply):
        envelope, *ciphertexts, _ = messages(reply)
        return rewritten(reply, [envelope[:56], *ciphertexts])

    assert both.client.decrypt(without_note(clean), errors=errors).shape == (3, 2)
    with pytest.raises(tenfold.FormatError, match="nothing here says which"):
        both.client.decrypt(without_note(reply), errors=errors)
    assert list(both.client._decrypt_flat(without_note(reply), first=9, stand_ins=[1])[1]) == [10]
    envelope, *rest = messages(reply)
    for note in messages(clean)[0][56:], envelope[56:-1] + bytes([envelope[-1] ^ 2]):
        with pytest.raises(tenfold.FormatError, match="altered, or is another"):
            both.client.decrypt(rewritten(reply, [envelope[:56] + note, *rest]), errors=errors)


def test_the_steps_of_a_table_refuse_row_by_row_and_labels_keep_the_mask():
    frame, score = people(120, seed=0)
    x, y = frame[["age", "city"]], np.where(score > np.median(score), "yes", "no")
    steps = make_column_transformer((StandardScaler(), ["age"]), (OneHotEncoder(), ["city"]))
    estimator = fit(make_pipeline(steps, LogisticRegression()), x, y)
    both, rows = Parties(estimator, x, batch=8), x[:10].astype(object)
    rows.loc[1, "city"], rows.loc[2, "age"] = "Atlantis", np.nan
    rows.loc[5, "age"], rows.loc[9, "age"] = 1e6, "old"
    bad, good = [1, 2, 5, 9], [0, 3, 4, 6, 7, 8]
    decrypted = both.client.decrypt(exchange(both, rows), errors="mask")
    for result in decrypted, both.model.simulate(rows, errors="mask"):
        labels = both.spec.labels(result)
        assert masked_rows(result) == masked_rows(labels) == bad
        assert np.abs(result[good] - estimator.predict_proba(x.loc[good])).max() < 1e-3
        assert labels[good].tolist() == estimator.predict(x.loc[good]).tolist()
    reasons = both.spec.refusals(rows)
    assert "'city' of row 1 is a category" in reasons[1]
    assert "'age' of row 5 is outside" in reasons[5]
    assert not any("Atlantis" in reason for reason in reasons.values())


def test_masked_input_is_masked_output_and_is_left_as_it_was():
    both = network(1)
    x = np.ma.array(both.samples[:3].astype(float), mask=np.arange(9).reshape(3, 3) == 4)
    assert masked_rows(both.model.simulate(x, errors="mask")) == [1]
    assert (x.data == both.samples[:3]).all()
    assert both.client.decrypt(exchange(both, x.data[:0]), errors="mask").shape == (0, 2)
    with pytest.raises(tenfold.RangeError, match='"raise" or "mask"'):
        both.client.encrypt(x.data, errors="ignore")
    with pytest.raises(tenfold.ShapeError):
        both.client.encrypt(x.data[:, :2], errors="mask")


def test_an_output_beyond_its_bound_costs_its_group_nothing():
    random = np.random.default_rng(0)
    # The samples keep their columns close to the last one, and other accepted inputs do not.
    x = np.pad(random.uniform(-1, 1, (1000, 3)), ((0, 0), (0, 1))) + random.uniform(
        -30, 30, (1000, 1)
    )

    def function(x):
        return ((x[:, :3] - x[:, 3:]) ** 2) ** 2 @ np.ones((3, 3))

    both = Parties(function, x, batch=256)
    x[[7, 300, 301, 999]] = [[30, -30, 30, 0], [3, 0, 0, 0], [0, 25, 1, 0], [-9, 9, 9, 0]]
    result = both.client.decrypt(reply := exchange(both, x), errors="mask")
    assert masked_rows(result) == [7, 300, 301, 999]
    assert np.abs(result - function(x)).max() <= both.spec.outputs[0].tolerance
    assert "of sample 300 is beyond" in both.client.refusals(reply)[300]


def test_an_overflow_says_that_it_spoiled_its_group_and_blames_nobody():
    x = np.random.default_rng(0).uniform(-1, 1, (40, 2))
    both = Parties(lambda x: ((x * x) ** 2) ** 2, x, batch=16, input_range=(-1000, 1000))
    x[20, 0], x[17, 1] = 987.6, np.nan
    result = both.client.decrypt(reply := exchange(both, x), errors="mask")
    reasons = both.client.refusals(reply)
    assert masked_rows(result) == list(reasons) == list(range(16, 32))
    assert np.abs(result - x**8).max() <= both.spec.outputs[0].tolerance
    assert "stand-in" in reasons.pop(17)
    assert "unlike" not in (reason := reasons[16])
    assert "one of samples 16 to 31, which share ciphertexts, overflowed and spoiled" in reason
    assert set(reasons.values()) == {reason}


def test_a_guard_names_the_samples_that_trip_it():
    x = np.random.default_rng(1).uniform(1, 2, (64, 2))
    both = Parties(lambda x: np.sqrt(x), x, batch=64, input_range=(-1e4, 1e4), tolerance=0.01)
    # The least input that the simulator refuses, and one far enough beyond it to be sure.
    ramp = np.geomspace(2, 1e4, 4000)
    edge = ramp[min(both.model.refusals(np.stack([ramp, 0 * ramp + 1.5], axis=1)))]
    x[[3, 40], [0, 1]] = 1.5 + 1.13 * (edge - 1.5)
    result = both.client.decrypt(reply := exchange(both, x), errors="mask")
    assert masked_rows(result) == [3, 40]
    assert np.abs(result - np.sqrt(x)).max() <= 0.01
    assert "sample 40 took a hidden value" in both.client.refusals(reply)[40]


def test_released_files_mask_too():
    stored = STORED / "1"
    client = tenfold.load(stored / "inference" / "client")
    server = tenfold.Server(
        stored / "inference" / "model", stored / "inference" / "evaluation-keys"
    )
    reply = server.run(client.encrypt(spoiled(values.INPUTS, [1]), errors="mask"))
    result = pickle.loads(pickle.dumps(client)).decrypt(reply, errors="mask")
    assert masked_rows(result) == [1]
    assert np.abs(result - values.network(values.INPUTS)).max() <= 0.01
    assert (client.created, client.spec.outputs[0].error) == (None, 0.01)
    assert client.to_bytes() == (stored / "inference" / "client").read_bytes()

    model = tenfold.load(stored / "table" / "model")
    known, client = (
        json.loads((stored / "table" / "expected.json").read_text()),
        tenfold.Client(model.spec),
    )
    rows = np.array([["?", "a"], *known["rows"]], object)
    reply = tenfold.Server(model, client.evaluation_keys()).run(client.encrypt(rows, errors="mask"))
    result = client.decrypt(reply, errors="mask")
    assert masked_rows(result) == [0]
    assert np.abs(result[1:] - known["probabilities"]).max() <= 0.03
    assert model.spec.outputs[0].error == np.inf
