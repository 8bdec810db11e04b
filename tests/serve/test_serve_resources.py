"""The service when memory or disk runs short, what /health then says, and stopping a job."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

import tenfold
from encrypted import Parties, perceptron
from onnx_graphs import reference
from serving import assert_refused, check, serving, wait_until
from tenfold._util import memory
from tenfold.serve import RemoteClient, Service, footprint, keystore, loaded
from tenfold.serve.backend import Backend

# The command, with so many MiB beyond what it has mapped once all is imported.
LIMITED = """
import resource, sys
import psutil
from tenfold.cli import main
from tenfold.serve import Service
limit = psutil.Process().memory_info().vms + (int(sys.argv.pop(1)) << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
main()
"""


def submit(site, client, x, wait=20):
    return site.call("POST", f"/v1/jobs?wait={wait}", client.encrypt(x))


def assert_health(site, words=None):
    assert site.call("HEAD", "/health").status_code == (503 if words else 200)
    if words:
        assert_refused(site.call("GET", "/health"), 503, "unavailable", words)


@pytest.fixture
def room(monkeypatch):
    room = types.SimpleNamespace(size=8 << 30)
    monkeypatch.setattr(memory, "available_memory", lambda: room.size)
    return room


@pytest.fixture
def disk(monkeypatch):
    """Holds `size` bytes in the store's folder. A write beyond them leaves a part, and fails."""
    disk, write = types.SimpleNamespace(size=0, error=errno.ENOSPC), keystore._write_at

    def free(folder):
        return disk.size - sum(map(keystore._size, folder.iterdir()))

    def limited(path, start, data):
        write(path, start, b"")
        left = max(free(path.parent), 0)
        write(path, start, data[:left])
        if len(data) > left:
            raise OSError(disk.error, os.strerror(disk.error))

    def usage(folder):
        """A quota does not show in it."""
        return types.SimpleNamespace(free=free(folder) if disk.error == errno.ENOSPC else 1 << 40)

    monkeypatch.setattr(keystore, "_write_at", limited)
    monkeypatch.setattr(keystore, "shutil", types.SimpleNamespace(disk_usage=usage))
    return disk


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_under_ulimit_it_refuses_to_start_or_else_outlasts_a_crowd(small, tmp_path):
    small.model.save(model := tmp_path / "model")

    def start(mebibytes):
        command = [sys.executable, "-c", LIMITED, str(mebibytes), "serve", model, "--json"]
        command += ["--port", "0", "--log", tmp_path / "log"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    with start(30) as refused:
        output, errors = refused.communicate(timeout=120)
    sizes = re.search(r"needs ([\d.]+) MiB of memory, and this process can get ([\d.]+)", errors)
    assert (refused.returncode, output, bool(sizes)) == (1, "", True), errors

    def client(_):
        with RemoteClient(url, retries=5) as remote:
            check(small, remote, 8)

    with start(round(30 + float(sizes[1]) - float(sizes[2])) + 3) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            with ThreadPoolExecutor(3) as pool:
                list(pool.map(client, range(6)))
            assert server.poll() is None
        finally:
            server.kill()


def test_limits_shrink_to_the_memory_and_too_little_frees_the_store(small, tmp_path, room):
    def capacity(size):
        room.size = size
        with Service(small.model, port=0, store=tmp_path) as service:
            return service.capacity

    with pytest.raises(tenfold.UnsupportedError, match=r"needs .* can get 8 MiB. Give it more"):
        capacity(8 << 20)
    tight, ample = capacity(200 << 20), capacity(64 << 30)
    assert (ample.queue, ample.reply_memory >= 256 << 20) == (128, True)
    kept = tight.reply_memory + tight.loaded * len(small.keys) + tight.queue * (1 << 20)
    assert kept + tight.request_bytes < 200 << 20


def test_a_store_in_memory_is_counted(small, tmp_path, room, monkeypatch):
    room.size = 300 << 20
    monkeypatch.setattr(memory, "holds_files", lambda _: True)
    with Service(small.model, port=0, store=tmp_path) as service:
        capacity = service.capacity
    files = (capacity.stored + capacity.uploads) * capacity.key_bytes
    assert files + capacity.queue * capacity.request_bytes < 100 << 20


def test_memory_that_others_take_costs_jobs_and_not_the_server(small, tmp_path, room):
    with serving(small.model, tmp_path) as site:
        clients = [site.enrol(small.spec)[0] for _ in range(2)]
        sizes = footprint.Footprint(small.model)
        room.size = sizes.slack + sizes.shared() + sizes.job(1)
        assert_health(site)
        assert site.metric("loaded_keys") == 2
        room.size = 1 << 20
        assert_refused(submit(site, clients[0], small.samples[:1]), 503, "overloaded", "memory")
        assert site.metric("loaded_keys") == 1
        assert_refused(site.call("POST", "/v1/keys", small.keys), 503, "overloaded", "memory")
        assert_health(site, "memory")
        assert (site.metric("loaded_keys"), len(site.files())) == (0, 2)
        room.size = 8 << 30
        assert_health(site)
        assert submit(site, clients[1], small.samples[:1]).status_code == 200


def test_jobs_that_do_not_fit_together_take_turns(small, room, monkeypatch):
    monkeypatch.setattr(footprint, "get_num_threads", lambda: 4)
    sizes, never = footprint.Footprint(small.model), threading.Event()
    admission = footprint.Admission(sizes, lambda: False)
    room.size = sizes.slack + sizes.shared() + sizes.job(8, 2)

    def second():
        with admission.room(8, 0, never) as at_once:
            return at_once

    with ThreadPoolExecutor(1) as pool:
        with admission.room(8, 0, never) as at_once:
            waiting = pool.submit(second)
            assert not wait([waiting], 0.2).done
        assert waiting.result() == at_once == 2


@pytest.mark.parametrize("error", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_disk_drops_the_oldest_keys(small, tmp_path, disk, error):
    disk.size, disk.error = int(2.5 * len(small.keys)), error
    with serving(small.model, tmp_path) as site:
        clients, paths = zip(*(site.enrol(small.spec) for _ in range(4)), strict=True)
        assert [site.call("GET", path).status_code for path in paths] == [404, 404, 200, 200]
        assert_health(site)
        # A long request needs the disk too, and its own keys are the oldest.
        x = np.resize(small.samples, ((2 << 20) // small.spec.request_bytes, 6))
        request = clients[2].encrypt(x)
        disk.size = len(request) + len(small.keys)
        reply = site.call("POST", "/v1/jobs", request).content
        small.assert_close(clients[2].decrypt(reply), reference(small.onnx, x))
        assert [path.stem[-32:] for path in site.files()] == [clients[2].key_id]


def test_a_disk_too_small_is_reported_and_nothing_is_dropped_in_vain(small, tmp_path, disk):
    with serving(small.model, tmp_path) as site:
        assert_health(site, "No space left")
        assert_refused(site.call("POST", "/v1/keys", small.keys), 503, "overloaded", "No space")
        disk.size = 2 * len(small.keys)
        assert_health(site)
        client, _ = site.enrol(small.spec)
        site.enrol(small.spec)
        x = np.resize(small.samples, (3 * disk.size // small.spec.request_bytes + 50, 6))
        assert_refused(submit(site, client, x), 503, "overloaded", "No space")
        assert len(site.files()) == 2


def test_health_follows_the_tokens_and_the_store(small, tmp_path):
    with serving(small.model, tmp_path, ["ann"]) as site:
        (tmp_path / "tokens.txt").rename(tmp_path / "moved")
        assert_health(site, "tokens")
        (tmp_path / "moved").rename(tmp_path / "tokens.txt")
        shutil.rmtree(site.service.store)
        assert_health(site, "cannot store keys")
        site.service.store.mkdir()
        assert_health(site)


@pytest.mark.parametrize(("failure", "status"), [(MemoryError, 503), (SystemExit, 500)])
def test_no_failure_ends_a_worker(small, tmp_path, monkeypatch, failure, status):
    def fail(*_):
        raise failure

    with serving(small.model, tmp_path, workers=1) as site:
        client, _ = site.enrol(small.spec)
        with monkeypatch.context() as patch:
            patch.setattr(Backend, "_run", fail)
            assert submit(site, client, small.samples[:1]).status_code == status
        assert submit(site, client, small.samples[:1]).status_code == 200


def test_delete_stops_a_job_in_the_core(tmp_path, monkeypatch):
    long, servers, load = Parties(*perceptron([64, 100, 4])), [], loaded.Slot.load
    monkeypatch.setattr(loaded.Slot, "load", lambda x: servers.append(load(x)) or servers[-1])
    with serving(long.model, tmp_path, workers=1) as site:
        site.call("POST", "/v1/keys", long.keys)
        job = submit(site, long.client, np.resize(long.samples, (60, 64)), 0).headers["location"]
        wait_until(lambda: servers[0].progress().done)
        assert site.call("DELETE", job).status_code in (202, 204)
        wait_until(lambda: not site.metric("jobs"))
        work = servers[0].progress()
        assert (work.done < work.planned, site.metric("samples_total")) == (True, 0)
        assert_refused(site.call("GET", job), 404, "unknown_job")
        assert submit(site, long.client, long.samples[:1]).status_code == 200
