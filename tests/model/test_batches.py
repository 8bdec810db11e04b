"""Samples that share ciphertexts, and weights that are encrypted too."""

import functools
import io
import time

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import tenfold
from encrypted import Parties, perceptron
from estimators import fit, people
from onnx_graphs import Net, reference
from random_graphs import random_graph
from tenfold._util import progress


@pytest.mark.parametrize(("seed", "batch"), [(0, 3), (1, 64), (2, 512), (3, 5000)])
def test_batched_graphs_match_onnxruntime(seed, batch):
    both = Parties(*random_graph(seed), batch=batch)
    assert both.spec.batch >= min(batch, both.spec.ring_degree // 2)
    both.check(both.samples[:7])


def test_a_batch_costs_the_bytes_of_one_sample_and_may_overflow_into_another():
    both = Parties(*perceptron([3, 4, 2]), batch=8)
    one, full, over = (len(both.client.encrypt(both.samples[:n])) for n in (1, 8, 9))
    assert one == full < 0.51 * over
    both.check(both.samples[:19])
    assert both.run(both.samples[:0]).shape == (0, 2)


def test_one_stray_sample_in_a_batch_trips_the_guard():
    net = Net(2)
    model = net.model(net.op("Tanh", net.input("batch", 2)))
    both = Parties(model, net.weights(64, 2), batch=1024, input_range=(-5e3, 5e3), tolerance=0.02)
    x = net.weights(1024, 2)
    assert np.abs(both.run(x) - reference(model, x)).max() <= 0.02
    x[700, 1] = 5
    with pytest.raises(tenfold.RangeError, match="sample 700 took a hidden value beyond"):
        both.run(x)


@functools.cache
def hidden():
    both = Parties(*perceptron([10, 6, 3]), encrypted_weights=True, batch=16)
    return both, both.model.encrypt_weights(both.client.public_key())


def test_a_host_runs_weights_that_it_cannot_read():
    both, hosted = hidden()
    stored, x = hosted.to_bytes(), both.samples[:5]
    server = tenfold.Server(stored, both.keys)
    reply = server.run(both.client.encrypt(x))
    both.assert_close(both.client.decrypt(reply), reference(both.onnx, x))
    plain = both.model.to_bytes()
    for tensor in both.onnx.graph.initializer:
        first = np.frombuffer(tensor.raw_data, np.float32)[:1]
        forms = first.tobytes(), first.astype(np.float64).tobytes()
        assert any(weight in plain for weight in forms)
        assert not any(weight in stored for weight in forms)
    assert hosted.report().error is None


@pytest.mark.parametrize("seed", [4, 5, 6])
def test_random_graphs_run_with_encrypted_weights(seed):
    both = Parties(*random_graph(seed), encrypted_weights=True)
    both.server = tenfold.Server(both.model.encrypt_weights(both.client.public_key()), both.keys)
    both.check(both.samples[:1])


def test_encrypted_weights_serve_one_client_and_one_purpose():
    both, hosted = hidden()
    with pytest.raises(tenfold.KeyMismatchError, match="another client"):
        tenfold.Server(hosted, tenfold.Client(both.spec).evaluation_keys())
    with pytest.raises(tenfold.UnsupportedError, match="weights are encrypted"):
        hosted.simulate(both.samples)
    with pytest.raises(tenfold.FormatError, match="public key"):
        both.model.encrypt_weights(both.keys)
    with pytest.raises(tenfold.FormatError):
        tenfold.load(hosted.to_bytes()[:-1])
    usual = tenfold.compile(both.onnx, both.samples)
    with pytest.raises(tenfold.UnsupportedError, match="encrypted_weights=True"):
        usual.encrypt_weights(tenfold.Client(usual.spec).public_key())
    with pytest.raises(tenfold.KeyMismatchError, match="another model"):
        both.model.encrypt_weights(tenfold.Client(usual.spec).public_key())


@pytest.mark.parametrize("terminal", [True, False])
def test_long_work_shows_a_bar_on_a_terminal_only(monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    both, _ = hidden()
    with progress.counted("Making keys", both.client._native.progress):
        both.client.evaluation_keys()
        deadline = time.monotonic() + (20 if terminal else 0.2)
        while "100%" not in screen.getvalue() and time.monotonic() < deadline:
            time.sleep(0.02)
    assert ("100%" in screen.getvalue()) == terminal


def test_trees_and_networks_of_tables_run_in_a_batch_with_encrypted_weights():
    frame, score = people(200, seed=0)
    x, y = frame[["age", "visits"]], score > np.median(score)
    tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    network = make_pipeline(StandardScaler(), MLPClassifier(4, "tanh", random_state=0))
    for estimator, error in ((tree, 1e-3), (network, 0.03)):
        model = tenfold.compile(fit(estimator, x, y), x, batch=8, encrypted_weights=True)
        client = tenfold.Client(model.spec)
        client.precompute(8)
        server = tenfold.Server(
            model.encrypt_weights(client.public_key()), client.evaluation_keys()
        )
        result = client.decrypt(server.run(client.encrypt(x[:8])))
        assert client.precomputed == 0
        assert np.abs(result - estimator.predict_proba(x[:8])).max() <= error
