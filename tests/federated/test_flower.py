"""The Flower mod and strategy: in one process, and on a real server over loopback."""

import copy
import os
import re
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest

import tenfold
from paths import ROOT
from tenfold.federated import SharedKey, ThresholdKey, aggregate
from threshold_algebra import rewritten
from updates import messages

os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
pytest.importorskip("flwr")

from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.clientapp.mod import LocalDpMod, adaptiveclipping_mod, fixedclipping_mod
from flwr.serverapp import strategy as strategies
from flwr.serverapp.strategy import FedAvg
from flwr.supercore.task_identity import TaskIdentity

from tenfold.federated.flower import EncryptedStrategy, EncryptionMod, decrypt, failures
from tenfold.federated.flower.records import unwrap, wrap

# Flower's runtime sets these, and no message can be made without them.
TaskIdentity.run_id = TaskIdentity.task_id = TaskIdentity.node_id = 1

TARGETS = np.random.default_rng(0).uniform(-1, 1, (5, 50))
SETTINGS = {"bound": 4, "max_weight": 100, "min_clients": 3}


def application(mods=(), outer=()):
    app = ClientApp(mods=list(outer))

    def answer(message, context, training):
        weights, target = message.content["arrays"]["w"].numpy(), TARGETS[context.node_id]
        metrics = {"num-examples": 10 * context.node_id, "loss": float(np.std(weights - target))}
        content = RecordDict({"metrics": MetricRecord(metrics)})
        if training:
            content["arrays"] = ArrayRecord({"w": Array((weights + target) / 2)})
        return Message(content, reply_to=message)

    app.train(mods=list(mods))(lambda message, context: answer(message, context, True))
    app.evaluate()(lambda message, context: answer(message, context, False))
    return app


class Grid:
    """Nodes 1 to 4. `silent(node, step)` says which of them do not answer."""

    def __init__(self, apps, silent=lambda node, step: False):
        self.apps, self.silent, self.replies = dict(enumerate(apps, 1)), silent, []

    def get_node_ids(self):
        return list(self.apps)

    def send_and_receive(self, messages, timeout=None):
        replies = []
        for message in map(copy.deepcopy, messages):
            node = message.metadata.dst_node_id
            if not self.silent(node, message.content.get("tenfold", {}).get("step")):
                replies.append(self.apps[node](message, Context(1, node, {}, RecordDict(), {})))
        self.replies += copy.deepcopy(replies)
        return replies


def keys_of(kind):
    return (
        [SharedKey(4, **SETTINGS)] * 4
        if kind == "shared"
        else ThresholdKey.simulate(4, 3, **SETTINGS)
    )


def encrypted_apps(keys, mods=()):
    return [application(mods, [EncryptionMod(key)]) for key in keys]


def run(strategy, grid, rounds=2, **options):
    return strategy.start(grid, ArrayRecord({"w": Array(np.zeros(50))}), rounds, **options)


def assert_same(result, expected, key):
    arrays = decrypt(result.arrays, key) if isinstance(key, SharedKey) else result.arrays
    np.testing.assert_allclose(
        arrays["w"].numpy(), expected.arrays["w"].numpy(), atol=3 * key.step()
    )


@pytest.mark.parametrize("kind", ["shared", "threshold"])
@pytest.mark.parametrize(
    "mods", [[], [fixedclipping_mod], [adaptiveclipping_mod], [LocalDpMod(0.5, 0, 1, 0.1)]]
)
def test_training_gives_what_flower_gives_in_the_clear(kind, mods):
    keys, config = keys_of(kind), lambda: ConfigRecord({"clipping_norm": 0.5})
    grid = Grid(encrypted_apps(keys, mods))
    result = run(EncryptedStrategy(), grid, train_config=config())
    expected = run(FedAvg(), Grid([application(mods)] * 4), train_config=config())
    assert_same(result, expected, keys[0])
    losses = [r.evaluate_metrics_clientapp[2]["loss"] for r in (result, expected)]
    assert losses[0] == pytest.approx(losses[1], abs=1e-3)
    sent = [
        a
        for r in grid.replies
        for record in r.content.array_records.values()
        for a in record.values()
    ]
    assert {array.stype for array in sent} == {"tenfold"}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda encrypt: encrypt(strategies.FedAvgM(server_momentum=0.5, fraction_evaluate=0.0)),
        lambda encrypt: strategies.DifferentialPrivacyClientSideFixedClipping(
            encrypt(FedAvg(fraction_evaluate=0.0)), 0.0, 0.5, 4
        ),
    ],
)
def test_a_server_that_needs_the_mean_gets_it_from_a_threshold_key_only(wrap):
    keys, options = keys_of("threshold"), {"train_config": ConfigRecord({"clipping_norm": 0.5})}
    result = run(
        wrap(EncryptedStrategy), Grid(encrypted_apps(keys, [fixedclipping_mod])), **options
    )
    expected = run(
        wrap(lambda plain: plain), Grid([application([fixedclipping_mod])] * 4), **options
    )
    assert_same(result, expected, keys[0])
    with pytest.raises(tenfold.MissingKeyError, match="ThresholdKey"):
        run(wrap(EncryptedStrategy), Grid(encrypted_apps(keys_of("shared"))))


def test_a_party_that_drops_out_is_replaced_by_one_that_did_not_train():
    keys = keys_of("threshold")
    grid = Grid(encrypted_apps(keys), lambda *asked: asked in [(4, "train"), (1, "share")])
    expected = run(FedAvg(), Grid([application()] * 3))
    assert_same(run(EncryptedStrategy(), grid), expected, keys[0])
    grid.silent = lambda node, step: step == "share" and node < 3
    assert not run(EncryptedStrategy(), grid).arrays


@pytest.mark.parametrize("kind", ["shared", "threshold"])
def test_a_bad_node_is_left_out_and_too_few_skip_the_round(kind):
    keys, plain = keys_of(kind), application()
    expected = run(FedAvg(), Grid([plain] * 3), 1)
    narrow = SharedKey(4, bound=1e-3, max_weight=100)
    for bad in [plain, *encrypted_apps([keys_of(kind)[3], narrow, None])]:
        grid = Grid([*encrypted_apps(keys[:3]), bad])
        assert_same(
            run(EncryptedStrategy(FedAvg(fraction_evaluate=0.0)), grid, 1), expected, keys[0]
        )
    assert not run(EncryptedStrategy(), Grid(encrypted_apps(keys[:2]))).arrays


def test_an_update_never_leaves_in_the_clear_and_errors_say_nothing(caplog):
    grid = Grid(encrypted_apps(keys_of("shared")))
    assert not run(FedAvg(fraction_evaluate=0.0), grid, 1).arrays
    tight = Grid(encrypted_apps([SharedKey(4, bound=1e-3, max_weight=100)] * 4))
    run(EncryptedStrategy(FedAvg(fraction_evaluate=0.0)), tight, 1)
    assert len({reply.error.reason for reply in grid.replies + tight.replies}) == 1
    assert "unencrypted update" in caplog.text
    assert "beyond its bound" in caplog.text
    with pytest.raises(tenfold.UnsupportedError, match="FedMedian"):
        EncryptedStrategy(strategies.FedMedian())


def test_a_share_that_comes_during_the_next_try_is_left_out():
    keys, late = ThresholdKey.simulate(4, 2, **SETTINGS), []
    grid = Grid(encrypted_apps(keys))
    deliver = grid.send_and_receive

    def party_0_is_slow(messages, timeout=None):
        replies = deliver(messages, timeout)
        held = [r for r in replies if r.metadata.src_node_id == 1 and "share" in r.content]
        arrived, late[:] = [*late, *(r for r in replies if r not in held)], held
        return arrived

    grid.send_and_receive = party_0_is_slow
    result = run(EncryptedStrategy(FedAvg(fraction_evaluate=0.0)), grid, 1)
    assert_same(result, run(FedAvg(), Grid([application()] * 4), 1), keys[0])
    # The second set is asked about a refreshed sum.
    first, _, *second = [unwrap(r.content["share"]) for r in grid.replies if "share" in r.content]
    assert len(second) == 2
    assert messages(first)[0][2] != messages(second[0])[0][2]


@pytest.fixture(autouse=True)
def flower_home(tmp_path, monkeypatch):
    monkeypatch.setenv("FLWR_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def refuses(mod, total):
    message = Message(RecordDict({"arrays": wrap(total)}), 1, "evaluate")
    reply = application(outer=[mod])(message, Context(1, 1, {}, RecordDict(), {}))
    return reply.has_error()


def sums_under(key):
    """A good sum, and one whose weight no longer decrypts."""
    total = aggregate(key.encrypt({"w": np.zeros(50)}) for _ in range(3))

    def change(parts):
        parts[1][1] = [bytes(16) + parts[1][1][0][16:]]

    return total, rewritten(total, change)


@pytest.mark.parametrize("kept_in", ["the key's folder", "Flower's home", "state"])
def test_one_failed_decryption_ends_a_key_for_good(kept_in, tmp_path, flower_home, caplog):
    key, path, state = SharedKey(4, **SETTINGS), tmp_path / "study.key", tmp_path / "state"
    path.write_bytes(key.to_bytes())
    start = {
        "the key's folder": lambda: EncryptionMod(path),
        "Flower's home": lambda: EncryptionMod(tenfold.load(path.read_bytes())),
        "state": lambda: EncryptionMod(tenfold.load(path.read_bytes()), state=state),
    }[kept_in]
    good, forged = sums_under(key)
    # Failures that do not depend on the key cost nothing.
    for damaged in (good[:-1], good + b"!", forged + b"!", sums_under(key.rotate())[0]):
        assert refuses(start(), damaged)
    assert not refuses(start(), good)
    assert refuses(start(), forged)

    failures._FAILED.clear()
    if kept_in != "Flower's home":
        shutil.rmtree(flower_home)
    assert refuses(start(), good)
    assert not run(EncryptedStrategy(), Grid([application(outer=[start()])] * 4), 1).arrays
    assert "Rotate the key" in caplog.text
    new = key.rotate()
    path.write_bytes(new.to_bytes())
    assert not refuses(start(), sums_under(new)[0])


def test_a_sum_that_claims_a_larger_bound_is_refused(caplog):
    key = SharedKey(4, **SETTINGS)

    def change(parts):
        parts[0][6] = [parts[0][6][0].replace(struct.pack("<d", 4), struct.pack("<d", 16))]

    assert refuses(EncryptionMod(key), rewritten(sums_under(key)[0], change))
    assert "bounds are not the key's" in caplog.text


def test_a_node_that_could_not_record_a_failure_does_not_decrypt(flower_home, tmp_path, caplog):
    key = SharedKey(4, **SETTINGS)
    flower_home.write_text("a file, and so no folder")
    assert refuses(EncryptionMod(key), sums_under(key)[0])
    assert "state=" in caplog.text
    assert not refuses(EncryptionMod(key, state=tmp_path), sums_under(key)[0])


def test_the_example_runs_on_a_real_server_and_nodes():
    script = ROOT / "examples" / "flower" / "run.py"
    small = ["--key", "threshold", "--hospitals", "2", "--rounds", "1", "--no-evaluate"]
    done = subprocess.run([sys.executable, script, *small], capture_output=True, text=True)
    assert "added 2 of 2 encrypted updates" in done.stdout, done.stdout + done.stderr
    assert float(re.search(r"in the clear: (\S+)", done.stdout)[1]) <= 8 / 32767
