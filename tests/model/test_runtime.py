"""Back ends, threads, fork, signals, and the extension's stubs."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenfold

SERVE = """
import sys, tenfold
assert tenfold.backend() == sys.argv[1]
sys.stdout.buffer.write(tenfold.Server("model", "keys").run("request"))
"""


def python(*arguments, cwd=None, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True)


@pytest.mark.parametrize("backend", ["portable", "avx2", "avx512", "neon"])
def test_every_back_end_gives_the_same_reply(small, tmp_path, backend):
    request = small.client.encrypt(small.samples[:2])
    small.model.save(tmp_path / "model")
    (tmp_path / "keys").write_bytes(small.keys)
    (tmp_path / "request").write_bytes(request)
    result = python("-c", SERVE, backend, cwd=tmp_path, TENFOLD_SIMD=backend)
    if b"this CPU runs only" in result.stderr:
        pytest.skip(f"this CPU lacks {backend}")
    assert result.returncode == 0, result.stderr
    assert result.stdout == small.server.run(request)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("TENFOLD_SIMD", "sse", b"UnsupportedError: TENFOLD_SIMD"),
        ("TENFOLD_THREADS", "many", b"RangeError: TENFOLD_THREADS"),
        ("TENFOLD_THREADS", "3", b"3 threads"),
    ],
)
def test_the_environment_is_read_and_checked(name, value, expected):
    code = "import tenfold; tenfold.backend(); print(tenfold.get_num_threads(), 'threads')"
    result = python("-c", code, **{name: value})
    assert expected in result.stdout + result.stderr


def test_callers_may_share_a_server_whose_cache_is_cold(small, threads):
    requests = [small.client.encrypt(small.samples[i : i + 3]) for i in range(8)]
    server = tenfold.Server(small.model.to_bytes(), small.keys)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(server.run, requests)) == list(map(small.server.run, requests))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_works_and_repeats_no_randomness(small, threads):
    x, context = small.samples[:3], multiprocessing.get_context("fork")
    expected = small.model.simulate(x)
    queue = context.Queue()

    def work():
        request = small.client.encrypt(x)
        queue.put((request, small.server.run(request)))

    children = [context.Process(target=work, daemon=True) for _ in range(2)]
    for child in children:
        child.start()
    requests, replies = zip(*(queue.get(timeout=120) for _ in children), strict=True)
    assert len({*requests, small.client.encrypt(x)}) == 3
    for child, reply in zip(children, replies, strict=True):
        child.join()
        small.assert_close(small.client.decrypt(reply), expected)


def test_ctrl_c_stops_a_request_midway(small, threads, tmp_path):
    # The request trickles through a pipe, which breaks only if the server stops before its end.
    path, data = tmp_path / "request", small.client.encrypt(np.zeros((400, 6)))
    os.mkfifo(path)
    stopped_early = threading.Event()

    def feed():
        with path.open("wb", buffering=0) as pipe:
            pipe.write(data[: 1 << 18])
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            try:
                for start in range(1 << 18, len(data), 1 << 12):
                    pipe.write(data[start : start + (1 << 12)])
                    stopped_early.wait(0.002)
            except BrokenPipeError:
                stopped_early.set()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    feeder = threading.Thread(target=feed)
    feeder.start()
    with pytest.raises(KeyboardInterrupt):
        small.server.run(path)
    feeder.join()
    signal.signal(signal.SIGINT, handler)
    assert stopped_early.is_set()
    small.check(small.samples[:1])


def test_the_stubs_match_the_extension(tmp_path):
    # PyO3 lists every name there, which tells a type checker nothing.
    (tmp_path / "allowed").write_text("tenfold._native.__all__")
    # The stubs need nothing else of the package, which would take half a minute to check.
    (tmp_path / "mypy.ini").write_text("[mypy]\n[mypy-tenfold.*]\nfollow_imports = skip\n")
    options = ["--allowlist", tmp_path / "allowed", "--mypy-config-file", tmp_path / "mypy.ini"]
    result = python("-m", "mypy.stubtest", "tenfold._native", *options)
    assert result.returncode == 0, result.stdout.decode()
