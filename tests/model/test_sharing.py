"""Decryptions that are safe to show to those who hold the reply."""

import copy
import functools
import math
import multiprocessing
import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tenfold
from encrypted import Parties, perceptron
from estimators import fit, people
from onnx_graphs import reference
from rewriting import messages, rewritten, with_field

WEIGHTS = np.array([[0.5, -1.0], [0.25, 2.0]])
SAMPLES = np.random.default_rng(0).uniform(-1, 1, (32, 2))


@functools.cache
def linear():
    return tenfold.compile(lambda x: x @ WEIGHTS, SAMPLES, shareable=True, tolerance=0.01)


def answered(model=None, samples=3):
    model = model or linear()
    client = tenfold.Client(model.spec)
    server = tenfold.Server(model, client.evaluation_keys())
    return client, server.run(client.encrypt(SAMPLES[:samples]))


@pytest.mark.parametrize("options", [{}, {"batch": 64}, {"batch": 4, "encrypted_weights": True}])
def test_the_flood_drowns_the_real_noise_and_keeps_the_tolerance(options):
    both = Parties(*perceptron([6, 5, 3]), shareable=True, **options)
    if options.get("encrypted_weights"):
        hosted = both.model.encrypt_weights(both.client.public_key())
        both.server = tenfold.Server(hosted, both.keys)
    x, tolerance = both.samples[:4], both.spec.outputs[0].tolerance
    replies = [both.server.run(both.client.encrypt(x)) for _ in range(2)]
    first, second = map(both.client.decrypt, replies)
    shared = np.array([both.client.decrypt(replies[0], share=True) for _ in range(40)])
    assert np.abs(shared - reference(both.onnx, x)).max() <= tolerance
    # Two runs differ by their noise alone. The rule of Li, Micciancio, Schultz and Sorrell.
    noise, slots = np.abs(first - second).max(), 4 * both.spec.batch
    assert (shared - first).std() > math.sqrt(12 * both.spec.shares * slots) * 2**15 * noise > 0


def test_a_classifier_shares_with_its_steps_and_its_mask():
    frame, score = people(150, seed=0)
    x, y = frame[["age", "visits"]], score > np.median(score)
    network = fit(make_pipeline(StandardScaler(), MLPClassifier(3, "tanh", random_state=0)), x, y)
    both, rows = Parties(network, x, shareable=True, batch=8), x[:8].copy()
    rows.loc[2, "visits"] = np.nan
    reply = both.server.run(both.client.encrypt(rows, errors="mask"))
    first, second = (both.client.decrypt(reply, errors="mask", share=True) for _ in range(2))
    assert np.flatnonzero(both.spec.labels(first).mask).tolist() == [2]
    assert np.abs(first - network.predict_proba(x[:8])).max() <= 0.03
    assert (first != second).any()
    assert both.client.shares_left == both.spec.shares - 2


def test_an_outlier_is_masked_and_does_not_end_the_sharing():
    both = Parties(lambda x: x * x, SAMPLES, shareable=True, batch=8, input_range=(-900, 900))
    x = np.array(SAMPLES[:24])
    x[[2, 12], 0] = 6, 900
    result = both.client.decrypt(both.server.run(both.client.encrypt(x)), errors="mask", share=True)
    assert result.mask[:8].any(axis=1).tolist() == [row == 2 for row in range(8)]
    assert result.mask[12].all()
    assert np.abs(result - x * x).max() <= both.spec.outputs[0].tolerance
    assert both.client.shares_left == both.spec.shares - 3


def test_sharing_is_refused_where_precision_has_no_room(small):
    reply = small.server.run(small.client.encrypt(small.samples[:1]))
    with pytest.raises(tenfold.SecurityError, match="shareable=True"):
        small.client.decrypt(reply, share=True)
    assert small.spec.shares == small.client.shares_left == 0
    with pytest.raises(tenfold.RangeError, match=r"shareable=True.*tolerance=(\S+) or") as refusal:
        tenfold.compile(lambda x: x @ WEIGHTS, SAMPLES, shareable=True, tolerance=1e-9)
    advised = float(str(refusal.value).split("tolerance=")[1].split()[0])
    model = tenfold.compile(lambda x: x @ WEIGHTS, SAMPLES, shareable=True, tolerance=advised)
    client, reply = answered(model)
    assert np.abs(client.decrypt(reply, share=True) - SAMPLES[:3] @ WEIGHTS).max() <= advised


# Projecting a request hides its noise. Without that, only the bits are lacking.
@pytest.mark.parametrize(("projects", "cause"), [(True, "no bits to"), (False, "no room below")])
def test_a_spec_that_only_claims_to_be_shareable_is_refused(monkeypatch, projects, cause):
    if not projects:
        monkeypatch.setattr("tenfold.compiler.passes.planning.projections", lambda *_: [])
    model = tenfold.compile(lambda x: x @ WEIGHTS, SAMPLES)
    client, reply = answered(tenfold.load(with_field(model.to_bytes(), b"\x60\x64")))
    assert client.spec.shares == 100
    with pytest.raises(tenfold.SecurityError, match=cause):
        client.decrypt(reply, share=True)


def test_one_reply_with_too_much_noise_ends_the_sharing(tmp_path):
    client, reply = answered(samples=1)
    client.save(tmp_path / "key")
    # Adds to the body's coefficient of the imaginary unit, which moves no real part.
    envelope, *limbs = messages(reply)
    for i, prime in enumerate(client.spec.primes[: len(limbs) // 2]):
        shift, packed = 2 * (bits := prime.bit_length()), limbs[i][2:]
        words = int.from_bytes(packed, "little")
        old = words >> shift & (1 << bits) - 1
        words += ((old + 2**20) % prime - old) << shift
        limbs[i] = limbs[i][:2] + words.to_bytes(len(packed), "little")
    noisy = rewritten(reply, [envelope, *limbs])
    assert np.abs(client.decrypt(noisy) - SAMPLES[:1] @ WEIGHTS).max() <= 0.01
    with pytest.raises(tenfold.SecurityError, match="more noise than the flood hides"):
        client.decrypt(noisy, share=True, errors="mask")
    for again in reply, noisy:
        with pytest.raises(tenfold.SecurityError, match="has 0 left"):
            client.decrypt(again, share=True)
    assert elsewhere(tmp_path, "print(tenfold.load('key').shares_left)") == "0"


def elsewhere(folder, code):
    command = [sys.executable, "-c", f"import pickle, tenfold; {code}"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert not run.returncode, run.stderr
    return run.stdout.strip()


def test_every_copy_in_a_process_draws_on_one_count():
    client, reply = answered(samples=32)
    copies = [client, copy.deepcopy(client), pickle.loads(pickle.dumps(client))]
    early = client.to_bytes()
    for turn in range(client.spec.shares // 32):
        copies[turn % 3].decrypt(reply, share=True)
    for spent in *copies, tenfold.load(early):
        with pytest.raises(tenfold.SecurityError, match="has 0 left, and the reply has 32"):
            spent.decrypt(reply, share=True)
    assert np.abs(client.decrypt(reply) - SAMPLES @ WEIGHTS).max() <= 0.01


@pytest.mark.parametrize("passphrase", [None, "several words"])
def test_the_count_survives_restarts(tmp_path, passphrase):
    client, reply = answered()
    client.decrypt(reply, share=True)
    client.save(tmp_path / "key", passphrase=passphrase)
    assert [path.name for path in tmp_path.iterdir()] == ["key"]
    (tmp_path / "reply").write_bytes(reply)
    (tmp_path / "pickle").write_bytes(pickle.dumps(client))
    (tmp_path / "key").rename(tmp_path / "renamed")
    share = "client.decrypt('reply', share=True); print(client.shares_left)"
    load = f"client = tenfold.load('renamed', passphrase={passphrase!r})"
    assert elsewhere(tmp_path, f"{load}; {share}") == "1018"
    assert elsewhere(tmp_path, f"client = pickle.load(open('pickle', 'rb')); {share}") == "1015"
    (tmp_path / "bytes").write_bytes(client.to_bytes())
    load = "client = tenfold.load(open('bytes', 'rb').read())"
    assert elsewhere(tmp_path, f"{load}; {share}") == "1012"


def test_a_damaged_or_foreign_count_is_never_taken_for_zero(tmp_path):
    (client, reply), (other, other_reply) = answered(), answered()
    client.save(tmp_path / "key")
    client.decrypt(reply, share=True)
    other.ledger = client.ledger
    with pytest.raises(tenfold.KeyMismatchError, match="another key"):
        other.decrypt(other_reply, share=True)
    client.ledger.write_bytes(b"")
    with pytest.raises(tenfold.FormatError, match="is damaged"):
        client.decrypt(reply, share=True)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forks_share_only_through_a_file(tmp_path):
    client, reply = answered()

    def share():
        try:
            for _ in range(10):
                client.decrypt(reply, share=True)
        except tenfold.SecurityError as error:
            sys.exit(3 if "fork" in str(error) else 1)

    def exit_codes(count):
        children = [multiprocessing.get_context("fork").Process(target=share) for _ in range(count)]
        for step in "start", "join":
            for child in children:
                getattr(child, step)()
        return [child.exitcode for child in children]

    assert exit_codes(1) == [3]
    client.save(tmp_path / "key")
    assert exit_codes(3) == [0, 0, 0]
    assert client.shares_left == client.spec.shares - 90
