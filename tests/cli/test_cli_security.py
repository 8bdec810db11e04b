"""Levels of security, results that are passed on, and the rotation of keys."""

import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import tenfold
from commands import Desk, ok, refused
from encrypted import perceptron
from serving import impostor, relay, serving


@pytest.fixture(autouse=True)
def home(desk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("typer.get_app_dir", lambda name: tmp_path / name)
    for name in ("TENFOLD_KEYS", "TENFOLD_TOKEN", "TENFOLD_PASSPHRASE"):
        monkeypatch.delenv(name, raising=False)
    np.save("x.npy", desk.x)


def linear(folder, *options):
    net, x = perceptron([3, 2])
    np.save(folder / "samples.npy", x)
    np.save(folder / "x.npy", x[:2])
    return Desk(folder).compile(net, folder / "samples.npy", *options), x[:2]


def test_a_level_is_compiled_shown_and_demanded(desk, tmp_path):
    strong, _ = linear(tmp_path, "--security", 256)
    for path in (strong.model, strong.key):
        assert "Security    256 bits" in ok("inspect", path).out
    found = ok("inspect", strong.model, "--json").json
    assert (found["security"], found["outputs"][0]["error"]) == (256, strong.spec.outputs[0].error)
    ok("keygen", strong.model, "-o", "strong.key", "--min-security", 256)

    assert desk.spec.security < 256
    before, demand = set(tmp_path.iterdir()), ("--min-security", 256)
    assert "SecurityError" in refused("keygen", desk.model, "-o", "weak.key", *demand)
    assert "SecurityError" in refused("keygen", desk.key, "--evaluation-keys", "e", *demand)
    assert "128, 192 or 256" in refused("keygen", desk.model, "-o", "k", "--min-security", 100)
    assert set(tmp_path.iterdir()) == before
    with serving(desk.model, tmp_path) as site, impostor(relay(site)) as (url, seen):
        assert "SecurityError" in refused("predict", url, "x.npy", *demand)
        assert "SecurityError" in refused("rotate", url, *demand)
    assert {method for method, *_ in seen} == {"GET"}
    assert not (tmp_path / "tenfold").exists()


def test_shares_are_noisy_and_counted_across_commands(desk, tmp_path, monkeypatch):
    assert "--shareable" in refused("decrypt", desk.key, desk.answer(tmp_path / "x.npy"), "--share")
    sharing, x = linear(tmp_path, "--shareable", "--tolerance", 0.01)
    reply, total = sharing.answer(tmp_path / "x.npy"), sharing.spec.shares
    for name, *flags in (["a"], ["b"], ["c", "--share"], ["d", "--share"]):
        ok("decrypt", sharing.key, reply, "-o", f"{name}.npy", *flags)
    with serving(sharing.model, tmp_path) as site:
        ok("predict", site.url, "x.npy", "--keys", sharing.key, "--share", "-o", "e.npy")
    a, b, c, d, e = (np.load(f"{name}.npy") for name in "abcde")
    assert (a == b).all()
    # A flood is rounded to a sixteenth of its deviation, so one value in 60 repeats by chance.
    assert (a != c).all()
    assert (c != d).any()
    for y in (c, d, e):
        sharing.assert_right(y, x)
    assert ok("inspect", sharing.key, "--json").json["shares_left"] == total - 3 * len(x)

    (count,) = tmp_path.glob("*.shares")
    assert "count of shared" in ok("inspect", count).out
    assert "never overwritten" in refused("encrypt", sharing.key, "x.npy", "-o", count)
    monkeypatch.setenv("TENFOLD_PASSPHRASE", "several words")
    (tmp_path / "elsewhere").mkdir()
    ok("lock", sharing.key, "-o", "elsewhere/locked.key")
    command = [sys.executable, "-m", "tenfold", "inspect", "elsewhere/locked.key", "--json"]
    assert json.loads(subprocess.check_output(command))["shares_left"] == total - 3 * len(x)


def test_keys_rotate_by_a_command_and_by_age(desk, tmp_path):
    key = shutil.copy(desk.key, tmp_path)

    def key_after(*command):
        ok(*command, "--keys", key)
        return tenfold.load(key).key_id

    with serving(desk.model, tmp_path) as site:
        predict = "predict", site.url, "x.npy", "-o", "y.npy"
        first = key_after(*predict, "--max-key-age", "1d")
        assert first == tenfold.load(desk.key).key_id
        second = key_after("rotate", site.url)
        assert key_after(*predict, "--max-key-age", "1h") == second != first
        time.sleep(0.5)
        assert key_after(*predict, "--max-key-age", "0.5s") not in (first, second)
        desk.assert_right(np.load("y.npy"), desk.x)
        assert len(site.files()) == 1
        assert "30d" in refused(*predict, "--max-key-age", "a month", code=2)
        assert "no key" in refused("rotate", site.url)
