"""Running out of memory or disk is an exception, and a run can be cancelled."""

import errno
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

import tenfold
from encrypted import Parties, perceptron
from onnx_graphs import reference
from tenfold import _native
from tenfold._util import memory
from tenfold.errors import CancelledError
from tenfold.model import footprint

# Each step in a child of its own, with ever more address space, until it succeeds.
SQUEEZE = """
import os, re, resource, sys
import numpy as np, numpy.ma
import tenfold

x, client = np.load("x.npy"), tenfold.load("client")
server, reply = tenfold.Server("model", "keys"), open("reply", "rb").read()
tenfold.set_num_threads(int(sys.argv[1]))
steps = {
    "client": lambda: tenfold.Client("spec"),
    "load": lambda: tenfold.load("client"),
    "keys": client.evaluation_keys,
    "encrypt": lambda: client.encrypt(x),
    "server": lambda: tenfold.Server("model", "keys").run("request"),
    "run": lambda: server.run("request"),
    "decrypt": lambda: client.decrypt(reply),
}
for name, step in steps.items():
    for room in range(2 << 20, 1 << 30, 6 << 20):
        if not os.fork():
            mapped = re.search(r"VmSize:\\s+(\\d+)", open("/proc/self/status").read())
            resource.setrlimit(resource.RLIMIT_AS, (1024 * int(mapped[1]) + room,) * 2)
            try:
                step()
            except tenfold.OutOfMemoryError:
                os._exit(7)
            os._exit(0)
        if (code := os.waitstatus_to_exitcode(os.wait()[1])) != 7:
            break
    print(name, code, room >> 20)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("count", [1, 16])
def test_under_a_limit_each_step_is_refused_until_it_fits(small, tmp_path, count):
    np.save(tmp_path / "x", x := np.tile(small.samples, (3, 1)))
    for name, stored in ("model", small.model), ("spec", small.spec), ("client", small.client):
        stored.save(tmp_path / name)
    (tmp_path / "keys").write_bytes(small.keys)
    small.client.encrypt(x, tmp_path / "request")
    small.server.run(tmp_path / "request", tmp_path / "reply")
    command = [sys.executable, "-c", SQUEEZE, str(count)]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    results = [line.split() for line in run.stdout.splitlines()]
    assert [code for _, code, _ in results] == ["0"] * 7, run.stdout + run.stderr
    assert all(20 < int(room) < 200 for *_, room in results)


def test_a_huge_request_is_refused_beforehand_and_points_to_batches(small, monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 1 << 30)
    with pytest.raises(tenfold.OutOfMemoryError, match=r"100000 samples.*batch=.*\(x, path\)"):
        small.client.encrypt(np.zeros((100_000, 6)))
    with pytest.raises(tenfold.OutOfMemoryError, match="Precompute for fewer"):
        small.client.precompute(10_000)


def test_what_does_not_fit_in_memory_streams_to_a_file(small, tmp_path, monkeypatch):
    x = np.tile(small.samples, (8, 1))
    monkeypatch.setattr(memory, "_SMALL", 0)
    room = memory.SLACK + len(x) * small.spec.reply_bytes
    monkeypatch.setattr(memory, "available_memory", lambda: room)
    with pytest.raises(tenfold.OutOfMemoryError):
        small.client.encrypt(x)
    assert small.client.encrypt(x, tmp_path / "request") is None
    with pytest.raises(tenfold.OutOfMemoryError, match=r"run\(request, path\)"):
        small.server.run(tmp_path / "request")
    assert small.server.run(tmp_path / "request", tmp_path / "reply") is None
    small.assert_close(small.client.decrypt(tmp_path / "reply"), reference(small.onnx, x))


def test_runs_that_are_under_way_count_against_the_next(small, monkeypatch):
    request, model = small.client.encrypt(small.samples[:1]), small.model._native
    small.server.run(request)
    shared, working = model.memory_parts.shared, model.memory_parts.working
    monkeypatch.setattr(memory, "_SMALL", 0)
    room = memory.SLACK + shared + 2 * small.spec.reply_bytes + 1.5 * working
    monkeypatch.setattr(memory, "available_memory", lambda: room)
    with (
        footprint.running(model, small.spec, request, None),
        pytest.raises(tenfold.OutOfMemoryError, match="less at a time"),
    ):
        small.server.run(request)
    small.check(small.samples[:1])


def test_a_full_disk_is_found_before_the_work(small, tmp_path, monkeypatch):
    request, usage = small.client.encrypt(small.samples), shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=100_000))
    for write in (
        small.client.evaluation_keys,
        lambda path: small.client.encrypt(small.samples, path),
        lambda path: small.server.run(request, path),
    ):
        with pytest.raises(tenfold.UnsupportedError, match=r"the disk of .*out has"):
            write(tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
def test_a_write_that_fails_names_its_own_file(small, tmp_path):
    import resource

    small.client.encrypt(small.samples, tmp_path / "request")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        with pytest.raises(OSError, match="too large") as failure:
            small.server.run(tmp_path / "request", tmp_path / "reply")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (failure.value.errno, failure.value.filename) == (errno.EFBIG, str(tmp_path / "reply"))
    assert [path.name for path in tmp_path.iterdir()] == ["request"]


class SetOnceBegun(threading.Event):
    """As if another thread set it while the server was computing."""

    def __init__(self, server):
        super().__init__()
        self.progress, self.before = server._native.progress, server._native.progress()

    def is_set(self):
        return self.progress().done > self.before.done


@pytest.mark.parametrize("alone", [False, True])
def test_a_cancelled_run_stops_and_leaves_nothing(threads, alone, tmp_path):
    both = Parties(*perceptron([64, 64, 2]))
    request, cancel = both.client.encrypt(np.tile(both.samples, (8, 1))), SetOnceBegun(both.server)
    before = _native.work_alone(alone)
    try:
        with pytest.raises(CancelledError):
            both.server.run(request, tmp_path / "reply", cancel=cancel)
    finally:
        _native.work_alone(before)
    work = both.server._native.progress()
    assert 0 < work.done < work.planned
    assert not list(tmp_path.iterdir())
    both.check(both.samples[:1])
