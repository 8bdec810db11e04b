"""The key store and the queue: their bounds, restarts, and what users can do to each other."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import tenfold
from encrypted import Parties, perceptron
from onnx_graphs import reference
from serving import Gate, assert_refused, key_path, serving, wait_until
from tenfold.serve import Service, ServiceError, loaded, protocol
from tenfold.serve.backend import Backend

USERS = ["ann", "bob"]


def room_for(count, spec):
    return count * protocol.framed(spec, spec.key_bytes)


def submit(site, client, x, user=None, wait=0):
    return site.call("POST", f"/v1/jobs?wait={wait}", client.encrypt(x[:1]), user)


def test_one_user_cannot_use_probe_replace_or_remove_anothers(small, tmp_path):
    with serving(small.model, tmp_path, USERS) as site:
        request, keys = small.client.encrypt(small.samples[:1]), key_path(small.keys)
        job = f"/v1/jobs/{protocol.fingerprint(request)}"
        attempts = [("POST", "/v1/jobs", request)]
        attempts += [(method, path, None) for path in (keys, job) for method in ("GET", "DELETE")]

        def as_bob():
            responses = [site.call(*attempt, "bob") for attempt in attempts]
            return [(response.status_code, response.text) for response in responses]

        before = as_bob()
        site.call("POST", "/v1/keys", small.keys, "ann")
        reply = site.call("POST", "/v1/jobs", request, "ann").content
        assert as_bob() == before
        assert {status for status, _ in before} == {404}

        # New evaluation keys of one client have the same identifier, and other bytes.
        [stored], again = site.files(), small.client.evaluation_keys()
        assert site.call("POST", "/v1/keys", again, "bob").status_code == 201
        assert site.call("POST", "/v1/keys", again, "ann").status_code == 200
        assert site.call("DELETE", keys, user="bob").status_code == 204
        assert stored.read_bytes() == small.keys != again
        assert site.call("GET", job, user="ann").content == reply


def test_a_flood_of_keys_evicts_only_the_flooders(small, tmp_path):
    with serving(small.model, tmp_path, USERS, key_disk=room_for(4, small.spec)) as site:
        hers = [site.enrol(small.spec, "ann")[1] for _ in range(2)]
        his = [site.enrol(small.spec, "bob")[1] for _ in range(6)]
        assert [site.call("GET", path, user="ann").status_code for path in hers] == [200, 200]
        assert [site.call("GET", path, user="bob").status_code for path in his] == [404] * 4 + [
            200
        ] * 2
        assert sum(path.stat().st_size for path in site.files()) <= room_for(4, small.spec)


def test_a_flooder_makes_way_and_a_full_store_shuts_nobody_out(small, tmp_path):
    users = [*USERS, "cy"]
    with serving(small.model, tmp_path, users, key_disk=room_for(2, small.spec)) as site:
        paths = [(site.enrol(small.spec, user)[1], user) for user in ["bob", "bob", "ann", "cy"]]
        found = [site.call("GET", path, user=user).status_code for path, user in paths]
        assert found == [404, 404, 200, 200]


def test_keys_in_memory_keep_to_their_bound(small, tmp_path, monkeypatch):
    alive, peaks, native = weakref.WeakSet(), [], tenfold._native.Server

    class Counted:
        def __init__(self, model, keys):
            if isinstance(keys, str):
                alive.add(self)
                peaks.append(len(alive))
            server = native(model, keys)
            self.run, self.progress = server.run, server.progress

    monkeypatch.setattr(loaded._native, "Server", Counted)
    with serving(small.model, tmp_path, key_memory=1, workers=3) as site:
        clients = [site.enrol(small.spec)[0] for _ in range(3)] * 3
        # Nothing may wait for the collector.
        gc.disable()
        try:
            with ThreadPoolExecutor(9) as pool:
                replies = list(pool.map(lambda c: submit(site, c, small.samples, wait=20), clients))
        finally:
            gc.enable()
        for client, reply in zip(clients, replies, strict=True):
            small.assert_close(
                client.decrypt(reply.content), reference(small.onnx, small.samples[:1])
            )
        assert max(peaks) == site.metric("loaded_keys") == 1
        assert site.metric("stored_keys") == 3


def test_the_store_outlasts_a_restart_but_not_damage_or_a_new_model(small, tmp_path):
    with serving(small.model, tmp_path) as site:
        old, kept, damaged = (site.enrol(small.spec) for _ in range(3))
        with pytest.raises(ServiceError, match="another server keeps its keys"):
            Service(small.model, port=0, store=site.service.store)
    store = site.service.store
    next(store.glob(f"*{damaged[1][-32:]}.keys")).write_bytes(small.keys[:999])
    (store / f"{'0' * 32}.arriving").write_bytes(b"left by a crash")
    (store / "notes.keys").write_text("not ours")
    with serving(small.model, tmp_path, key_disk=room_for(2, small.spec)) as site:
        assert submit(site, kept[0], small.samples, wait=20).status_code == 200
        for client, _ in (old, damaged):
            assert_refused(submit(site, client, small.samples, wait=20), 404, "unknown_keys")
        assert len(site.files()) == 2
    with serving(Parties(*perceptron([2, 2])).model, tmp_path) as site:
        assert [path.name for path in site.files()] == ["notes.keys"]


def test_a_flood_of_jobs_gets_429_and_others_take_their_turn(small, tmp_path, monkeypatch):
    gate = Gate(monkeypatch)
    with serving(small.model, tmp_path, USERS, queue=8, workers=1) as site:
        ann, bob = (site.enrol(small.spec, user)[0] for user in USERS)
        flood = [submit(site, bob, small.samples, "bob") for _ in range(5)]
        assert [response.status_code for response in flood[:4]] == [202] * 4
        assert_refused(flood[4], 429, "too_many", "your share")
        hers = submit(site, ann, small.samples, "ann")
        assert hers.json()["state"] == "queued"
        gate.open()
        assert (
            site.call("GET", f"{hers.headers['location']}?wait=20", user="ann").status_code == 200
        )
        assert gate.users.index(protocol.fingerprint(b"ann")) <= 2


def test_a_full_queue_gets_503_and_cancelling_makes_room(small, tmp_path, monkeypatch):
    gate = Gate(monkeypatch)
    with serving(small.model, tmp_path, queue=2, workers=1) as site:
        client, _ = site.enrol(small.spec)
        running, queued = (submit(site, client, small.samples).headers["location"] for _ in "ab")
        assert_refused(submit(site, client, small.samples), 503, "overloaded", "2 jobs")
        wait_until(lambda: gate.users)
        assert site.call("DELETE", running).json()["state"] == "running"
        assert site.call("DELETE", queued).status_code == 204
        assert_refused(site.call("GET", queued), 404, "unknown_job")
        gate.open()
        assert submit(site, client, small.samples, wait=20).status_code == 200
        assert len(gate.users) == 2


def test_the_same_request_runs_once(small, tmp_path, monkeypatch):
    gate, request = Gate(monkeypatch), small.client.encrypt(small.samples[:1])
    with serving(small.model, tmp_path) as site:
        site.call("POST", "/v1/keys", small.keys)
        early = [site.call("POST", "/v1/jobs?wait=0.01", request).status_code for _ in range(2)]
        gate.open()
        late = [site.call("POST", "/v1/jobs", request).status_code for _ in range(2)]
        assert (early, late, len(gate.users)) == ([202, 202], [200, 200], 1)


def test_replies_are_bounded_and_those_not_yet_fetched_go_last(small, tmp_path):
    with serving(small.model, tmp_path, USERS, reply_memory=0, request_size=0) as site:
        ann, bob = (site.enrol(small.spec, user)[0] for user in USERS)
        hers = submit(site, ann, small.samples, "ann", 20).headers["content-location"]
        unfetched = submit(site, bob, small.samples, "bob").headers["location"]
        flood = [submit(site, bob, small.samples, "bob", 20) for _ in range(8)]
        first = flood[0].headers["content-location"]
        assert_refused(site.call("GET", first, user="bob"), 404, "unknown_job")
        assert site.call("GET", unfetched, user="bob").status_code == 200
        assert site.call("GET", hers, user="ann").status_code == 200


def test_replies_expire(small, tmp_path):
    with serving(small.model, tmp_path, keep=0.05) as site:
        job = submit(site, site.enrol(small.spec)[0], small.samples, wait=20)
        wait_until(lambda: site.call("GET", job.headers["content-location"]).status_code == 404)


def test_a_job_that_breaks_is_a_500_and_the_worker_lives_on(small, tmp_path, monkeypatch):
    with serving(small.model, tmp_path, workers=1) as site:
        client, _ = site.enrol(small.spec)
        with monkeypatch.context() as patch:
            patch.setattr(Backend, "_run", lambda *_: 1 / 0)
            assert_refused(submit(site, client, small.samples, wait=20), 500, "internal")
        assert submit(site, client, small.samples, wait=20).status_code == 200


def test_a_shutdown_refuses_new_work_and_answers_the_old(small, tmp_path, monkeypatch):
    gate = Gate(monkeypatch)
    with serving(small.model, tmp_path, grace=30) as site:
        client, _ = site.enrol(small.spec)
        job = submit(site, client, small.samples).headers["location"]
        site.service.stop()
        assert_refused(site.call("GET", "/health"), 503, "unavailable")
        assert_refused(submit(site, client, small.samples), 503, "unavailable", "shutting down")
        threading.Timer(0.3, gate.open).start()
        reply = site.call("GET", f"{job}?wait=20")
        small.assert_close(client.decrypt(reply.content), reference(small.onnx, small.samples[:1]))
