"""The remote client, against real services."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import trustme
from sklearn.linear_model import LogisticRegression

import tenfold
from encrypted import Parties, perceptron
from onnx_graphs import Net, reference
from serving import Gate, check, impostor, jobs_sent, relay, serving, wait_until
from tenfold._storage.container import Kind
from tenfold.serve import RemoteClient, Service, ServiceError


@pytest.fixture(scope="module")
def site(small, tmp_path_factory):
    """It takes one sample at a time."""
    with serving(small.model, tmp_path_factory.mktemp("site"), request_size=0) as site:
        yield site


def test_any_batch_from_several_threads_with_one_upload(site, small):
    before = site.metric("keys_received_total")
    with site.remote() as remote, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda count: check(small, remote, count), [1, 2, 3, 7]))
        assert remote.predict(small.samples[:0]).shape == (0, 3)
    assert site.metric("keys_received_total") == before + 1
    with pytest.raises(ServiceError, match="closed"):
        check(small, remote)


def test_several_inputs_and_outputs_in_batches(tmp_path):
    net = Net()
    a, b = net.input("batch", 3), net.input("batch", 3)
    samples = net.weights(11, 3), net.weights(11, 3)
    parties = Parties(net.model(net.op("Mul", a, b), net.op("Add", a, b)), samples, batch=4)
    with serving(parties.model, tmp_path, request_size=0) as site, site.remote() as remote:
        parties.assert_close(remote.predict(samples), reference(parties.onnx, *samples))
        assert site.metric("job_seconds_count") == 3
        with pytest.raises(tenfold.ShapeError, match="different numbers"):
            remote.predict((samples[0][:4], samples[1]))


def test_a_data_frame(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=list("abc"))
    estimator = LogisticRegression().fit(table, np.where(table.a > 0, "yes", "no"))
    model = tenfold.compile(estimator, table)
    with serving(model, tmp_path, request_size=0) as site, site.remote() as remote:
        labels = remote.spec.labels(remote.predict(table[list("cab")]))
    assert labels.tolist() == estimator.predict(table).tolist()


@pytest.mark.parametrize("value", [np.nan, 1e6])
def test_a_bad_sample_is_named_before_anything_is_sent(site, small, value):
    x = small.samples[:5].copy()
    x[3, 2] = value
    with impostor(relay(site)) as (url, seen), RemoteClient(url) as remote:
        with pytest.raises(tenfold.RangeError, match="element 2 of sample 3 "):
            remote.predict(x)
        assert jobs_sent(seen) == 0


def test_the_server_sees_the_same_whether_or_not_decryption_fails(tmp_path):
    net = Net()
    a, b = net.input("batch", 1), net.input("batch", 1)
    ramp = np.linspace(-1, 1, 9, dtype=np.float32)[:, None]
    difference = net.op("Sub", a, b)
    model = tenfold.compile(net.model(net.op("Tanh", difference)), (ramp, 0.9 * ramp))
    with serving(model, tmp_path, request_size=0) as site, impostor(relay(site)) as (url, seen):

        def traffic():
            shapes = [(method, path.split("/")[2], len(body)) for method, path, body in seen]
            seen.clear()
            return shapes

        with RemoteClient(url) as remote:
            remote.predict((ramp[:3], 0.9 * ramp[:3]))
        assert {body[10] for *_, body in seen if body} == {Kind.EVALUATION_KEYS, Kind.REQUEST}
        usual = traffic()
        unlike = ramp[:3], 0.9 * ramp[[0, 8, 2]]
        with pytest.raises(tenfold.RangeError, match="sample 1 "), RemoteClient(url) as remote:
            remote.predict(unlike)
        assert traffic() == usual
        with RemoteClient(url, max_key_age=3600) as remote:
            assert remote.predict(unlike, errors="mask").mask.ravel().tolist() == [0, 1, 0]
        assert traffic() == usual


@pytest.mark.parametrize("batch", [1, 4])
def test_masked_samples_cost_only_themselves_and_do_not_show_in_the_traffic(tmp_path, batch):
    parties = Parties(*perceptron([3, 2]), batch=batch)
    seen_for = []
    with serving(parties.model, tmp_path, request_size=0) as site:
        for bad in ([], [1, 8], [4, 5, 6, 7], list(range(9))):
            x, good = parties.samples[:9].copy(), np.delete(np.arange(9), bad)
            x[bad, 1] = np.resize([np.nan, 1e6], len(bad))
            with impostor(relay(site)) as (url, seen), RemoteClient(url) as remote:
                replies = remote.replies(x, errors="mask")
                parts = [remote.client.decrypt(reply, errors="mask") for _, reply in replies]
                for y in (remote.predict(x, errors="mask"), np.ma.concatenate(parts)):
                    assert np.flatnonzero(np.ma.getmaskarray(y).any(axis=1)).tolist() == bad
                    expected = reference(parties.onnx, parties.samples[:9])
                    tolerance = parties.spec.outputs[0].tolerance
                    np.testing.assert_allclose(y.data[good], expected[good], 0, tolerance)
            seen_for.append([(method, path[:8], len(body)) for method, path, body in seen])
    assert seen_for == seen_for[:1] * 4


def test_shares_are_counted_beside_the_key_until_it_is_rotated(site, small, tmp_path):
    with impostor(relay(site)) as (url, seen), RemoteClient(url) as remote:
        with pytest.raises(tenfold.SecurityError, match="shareable=True"):
            remote.predict(small.samples[:1], share=True)
        assert jobs_sent(seen) == 0
    parties = Parties(*perceptron([3, 2]), shareable=True)
    x, shares = parties.samples[:2], parties.spec.shares
    with serving(parties.model, tmp_path, request_size=0) as other:
        for used in (2, 4):
            with other.remote(keys=tmp_path / "keys") as remote:
                parties.assert_close(remote.predict(x, share=True), reference(parties.onnx, x))
                assert remote.client.shares_left == shares - used
        with other.remote(keys=tmp_path / "keys") as remote:
            remote.rotate()
            remote.predict(x, share=True)
        with other.remote(keys=tmp_path / "keys") as remote:
            assert remote.client.shares_left == shares - 2


def test_keys_are_kept_for_each_model_and_never_overwritten(site, small, tmp_path):
    folder, file = tmp_path / "new" / "keys", tmp_path / "client.key"

    def secret(where, keys):
        with where.remote(keys=keys) as remote:
            return remote.client.to_bytes()

    with ThreadPoolExecutor(4) as pool:
        [mine] = set(pool.map(secret, [site] * 4, [folder] * 4))
    [saved] = folder.iterdir()
    assert (saved.read_bytes(), saved.stat().st_mode & 0o777) == (mine, 0o600)
    before = site.metric("keys_received_total")
    for _ in range(2):
        with site.remote(keys=file) as remote:
            check(small, remote)
    assert site.metric("keys_received_total") == before + 1
    with serving(Parties(*perceptron([2, 2])).model, tmp_path) as other:
        assert secret(other, folder) != mine
        with pytest.raises(tenfold.KeyMismatchError, match="another model"):
            secret(other, file)
    assert (file.read_bytes(), saved.read_bytes()) == (remote.client.to_bytes(), mine)
    small.spec.save(file)
    with pytest.raises(tenfold.FormatError, match="no client's secret key"):
        secret(site, file)


def test_a_kept_key_can_be_locked(site, tmp_path):
    with site.remote(keys=tmp_path, passphrase="some words") as remote:
        secret = remote.client.to_bytes()
    with pytest.raises(tenfold.MissingKeyError, match="locked"):
        site.remote(keys=tmp_path)
    with site.remote(keys=tmp_path, passphrase="some words") as remote:
        assert remote.client.to_bytes() == secret


def test_dropped_keys_a_lower_limit_and_a_new_model_are_noticed(small, tmp_path):
    with serving(small.model, tmp_path, key_disk=0) as site:
        remote, port = site.remote(), site.service.port
        check(small, remote)
        site.enrol(small.spec)
        check(small, remote)
        assert site.metric("keys_received_total") == 3
    with serving(small.model, tmp_path, port=port, request_size=0) as site:
        check(small, remote, 3)
        assert site.metric("keys_received_total") == 0
    with remote, serving(Parties(*perceptron([6, 5, 3], 1)).model, tmp_path, port=port) as site:
        with pytest.raises(tenfold.KeyMismatchError, match="now serves another model"):
            check(small, remote)
        assert site.files() == []


def test_a_long_job_outlasts_timeouts_and_lost_answers_and_runs_once(site, small, monkeypatch):
    gate, losses = Gate(monkeypatch), {202: 2, 200: 1}

    def lossy(method, path, reply):
        if path.startswith("/v1/jobs") and losses.get(reply[0]):
            losses[reply[0]] -= 1
            return None
        return reply

    with impostor(relay(site, lossy)) as (url, seen), RemoteClient(url, timeout=0.4) as remote:
        threading.Thread(target=lambda: (wait_until(lambda: len(seen) > 9), gate.open())).start()
        check(small, remote, 1)
    assert (losses, len(gate.users), jobs_sent(seen)) == ({202: 0, 200: 0}, 1, 1)


def test_keys_wait_to_be_checked_behind_a_long_job(small, tmp_path, monkeypatch):
    gate = Gate(monkeypatch)
    with serving(small.model, tmp_path, workers=1) as site, ThreadPoolExecutor(2) as pool:
        with site.remote() as first, impostor(relay(site)) as (url, seen):
            results = [pool.submit(check, small, first)]
            wait_until(lambda: gate.users)
            with RemoteClient(url, timeout=0.4) as second:
                results.append(pool.submit(check, small, second))
                wait_until(lambda: sum("/v1/keys/" in path for _, path, _ in seen) > 2)
                gate.open()
                assert [result.result() for result in results] == [None, None]
        assert sum(path.startswith("/v1/keys?") for _, path, _ in seen) == 1


def test_tls_with_a_private_ca(small, tmp_path):
    authority, ca, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "server.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    with pytest.raises(ServiceError, match="cannot use the certificate"):
        Service(small.model, port=0, tls_cert=ca)
    with Service(small.model, port=0, tls_cert=pem) as service:
        with RemoteClient(service.url, ca=ca) as remote:
            check(small, remote)
        with pytest.raises(tenfold.SecurityError, match="not trusted"):
            RemoteClient(service.url)
        with pytest.raises(tenfold.SecurityError, match="not trusted"):
            RemoteClient(service.url.replace("127.0.0.1", "localhost"), ca=ca)


def test_bad_arguments(site, tmp_path):
    for url, options, words in [
        (site.url.removeprefix("http://"), {}, "URL is not valid"),
        (site.url.replace("//", "//ann:password@"), {}, "URL is not valid"),
        (site.url, {"token": "two\nlines"}, "the token"),
        (site.url, {"ca": tmp_path}, "does not use TLS"),
        (site.url.replace("http", "https"), {"ca": tmp_path / "absent"}, "cannot use the CA"),
        (site.url.replace("http", "https"), {}, "does not speak TLS"),
        (site.url, {"passphrase": "locks nothing"}, "Give keys="),
        (site.url, {"timeout": 0}, "timeout is 0"),
        (site.url, {"retries": -1}, "retries is -1"),
    ]:
        with pytest.raises(tenfold.Error, match=words):
            RemoteClient(url, **options)


def test_the_client_needs_no_fastapi_and_a_missing_extra_is_named():
    script = """
import sys
sys.modules.update(fastapi=None, starlette=None, uvicorn=None, prometheus_client=None)
from tenfold.serve import RemoteClient
print("imported")
from tenfold.serve import Service
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "imported\n"
    assert "pip install 'tenfold[serve]'" in result.stderr.splitlines()[-1]
