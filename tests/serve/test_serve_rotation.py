"""Replacing a remote client's key: by a call and by age, alone and beside other clients."""

import datetime
import errno
import os
import shutil
import time
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

import tenfold
from encrypted import perceptron
from onnx_graphs import reference
from paths import STORED
from serving import Gate, assert_refused, check, impostor, relay, serving, wait_until
from tenfold._storage.container import is_locked
from tenfold.serve import RemoteClient, ServiceError, keyfile, rotate_key, rotation

DAY = 24 * 3600


@pytest.fixture
def site(small, tmp_path):
    """It takes one sample at a time."""
    with serving(small.model, tmp_path, request_size=0, workers=1) as site:
        yield site


@pytest.fixture
def clock(monkeypatch):
    """Only the judge of ages reads it: keys are dated by the real time."""
    clock = types.SimpleNamespace(ahead=0, time=lambda: time.time() + clock.ahead)
    monkeypatch.setattr(rotation, "time", clock)
    return clock


def held(site):
    return {path.stem[-32:] for path in site.files()}


def test_a_call_replaces_the_key_here_and_there(site, small, tmp_path):
    (link := tmp_path / "link.key").symlink_to(file := tmp_path / "client.key")
    small.client.save(file)
    file.chmod(0o640)
    for keys in (None, link):
        with site.remote(keys=keys) as remote:
            check(small, remote)
            old, others = remote.client.key_id, held(site) - {remote.client.key_id}
            done = remote.rotate()
            assert (done.path, done.old, done.new) == (keys, old, remote.client.key_id)
            assert held(site) - others == {done.new} != {old}
            check(small, remote)
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (remote.client.to_bytes(), 0o640)
    assert link.is_symlink()
    assert site.metric("keys_received_total") == 4


def test_the_function_keeps_a_key_locked_and_makes_no_first_one(site, tmp_path):
    with pytest.raises(tenfold.FormatError, match="holds no key"):
        rotate_key(site.url, tmp_path / "keys")
    assert not (tmp_path / "keys").exists()
    site.remote(keys=tmp_path / "keys", passphrase="some words").close()
    with pytest.raises(tenfold.MissingKeyError, match="locked"):
        rotate_key(site.url, tmp_path / "keys")
    done = rotate_key(site.url, tmp_path / "keys", passphrase="some words")
    assert is_locked(str(done.path))
    assert held(site) == {done.new}


def test_age_survives_restarts_and_copies(site, small, tmp_path, clock):
    def key(folder, age=datetime.timedelta(days=30)):
        with site.remote(keys=tmp_path / folder, max_key_age=age) as remote:
            return remote.client.key_id

    first = key("a")
    [file] = (tmp_path / "a").iterdir()
    clock.ahead = 29 * DAY
    os.utime(file, (0, 0))
    assert key("a") == first
    clock.ahead = 31 * DAY
    (tmp_path / "b").mkdir()
    os.utime(shutil.copyfile(file, tmp_path / "b" / file.name), (clock.time(),) * 2)
    assert key("a", None) == first != key("b")
    clock.ahead = -DAY
    assert key("a") != first


def test_a_running_client_rotates_before_a_prediction_and_not_for_replies(site, small, clock):
    with site.remote(max_key_age=DAY) as remote:
        first = remote.client
        clock.ahead = 2 * DAY
        [(_, reply)] = remote.replies(small.samples[:1])
        small.assert_close(first.decrypt(reply), reference(small.onnx, small.samples[:1]))
        check(small, remote)
        assert held(site) == {remote.client.key_id} != {first.key_id}


def test_a_released_key_is_used_and_counts_as_overdue(tmp_path):
    stored = shutil.copytree(STORED / "1/service", tmp_path / "stored")
    [file] = (stored / "keys").iterdir()
    released = file.read_bytes()
    with serving(tenfold.load(stored / "model"), tmp_path) as site:
        with site.remote(keys=stored / "keys") as remote:
            assert remote.client.to_bytes() == file.read_bytes() == released
        with site.remote(keys=stored / "keys", max_key_age=DAY) as remote:
            assert remote.client.to_bytes() == file.read_bytes() != released


def test_of_clients_that_find_a_key_due_one_rotates(site, small, tmp_path, monkeypatch):
    remotes = [site.remote(keys=tmp_path / "keys", max_key_age=DAY) for _ in range(4)]
    old, created = remotes[0].client.key_id, tenfold.Client.created
    dated = property(lambda client: created.fget(client) - 2 * DAY * (client.key_id == old))
    monkeypatch.setattr(tenfold.Client, "created", dated)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda remote: (check(small, remote), remote.close()), remotes))
    assert {remote.client.key_id for remote in remotes} == held(site) != {old}
    assert site.metric("keys_received_total") == 1


@pytest.mark.parametrize("by", ["itself", "another"])
def test_a_batch_under_way_finishes_and_leaves_no_old_key(site, small, tmp_path, by):
    rotations = []

    def rotating(method, path, reply):
        if path.startswith("/v1/jobs") and not rotations:
            rotations.append((remote if by == "itself" else other).rotate())
        return reply

    with (
        impostor(relay(site, rotating)) as (url, _),
        RemoteClient(url, keys=tmp_path / "keys", retries=0) as remote,
        site.remote(keys=tmp_path / "keys") as other,
    ):
        check(small, remote, 3)
        assert held(site) == {rotations[0].new}
        check(small, remote)
        assert remote.client.key_id == rotations[0].new
    assert site.metric("keys_received_total") == (2 if by == "itself" else 3)


def test_jobs_that_were_accepted_outlast_their_keys(site, small, monkeypatch):
    gate, x = Gate(monkeypatch), small.samples[:1]
    client, keys = site.enrol(small.spec)
    job = site.call("POST", "/v1/jobs?wait=0", client.encrypt(x)).headers["location"]
    assert site.call("DELETE", keys).status_code == 204
    assert_refused(site.call("POST", "/v1/jobs", client.encrypt(x)), 404, "unknown_keys")
    gate.open()
    reply = site.call("GET", f"{job}?wait=20").content
    small.assert_close(client.decrypt(reply), reference(small.onnx, x))
    wait_until(lambda: not site.files() and not site.metric("loaded_keys"))


def test_a_rotation_that_fails_loses_nothing(site, small, tmp_path, monkeypatch):
    refused, file = set(), tmp_path / "client.key"

    def answer(method, path, body):
        return (503, {}, b"") if method in refused else relay(site)(method, path, body)

    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with impostor(answer) as (url, _), RemoteClient(url, keys=file, retries=0) as remote:
        check(small, remote)
        secret, old = file.read_bytes(), held(site)
        with monkeypatch.context() as patch:
            patch.setattr(keyfile, "drafted", full)
            with pytest.raises(tenfold.UnsupportedError, match="unchanged: No space"):
                remote.rotate()
        refused = {"POST"}
        with pytest.raises(ServiceError, match="503"):
            remote.rotate()
        assert (file.read_bytes(), remote.client.to_bytes(), held(site)) == (secret, secret, old)
        refused = {"DELETE"}
        with pytest.raises(ServiceError, match="was rotated, but"):
            remote.rotate()
        check(small, remote)
        refused = set()
        check(small, remote)
        assert held(site) == {remote.client.key_id} != old


def test_the_one_key_of_encrypted_weights_is_kept(tmp_path):
    model = tenfold.compile(*perceptron([3, 2]), encrypted_weights=True)
    (client := tenfold.Client(model.spec)).save(file := tmp_path / "client.key")
    with (
        serving(model.encrypt_weights(client.public_key()), tmp_path) as site,
        pytest.raises(tenfold.KeyMismatchError, match="encrypted weights"),
    ):
        rotate_key(site.url, file)
    assert file.read_bytes() == client.to_bytes()


@pytest.mark.parametrize("age", [0, -1, float("nan"), True, "30d", datetime.timedelta(0)])
def test_a_bad_age_is_refused(site, age):
    with pytest.raises(tenfold.RangeError, match="max_key_age is"):
        site.remote(max_key_age=age)


def test_a_weaker_model_is_refused_before_any_key_is_made_or_opened(site, tmp_path):
    (damaged := tmp_path / "damaged.key").write_text("never opened")
    for keys in (tmp_path / "keys", damaged):
        with pytest.raises(tenfold.SecurityError, match="256"):
            site.remote(keys=keys, min_security=256)
    assert not (tmp_path / "keys").exists()
    with pytest.raises(tenfold.RangeError, match="min_security is 100"):
        site.remote(min_security=100)
