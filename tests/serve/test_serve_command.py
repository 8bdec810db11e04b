"""`tenfold serve` and `tenfold token`, as a user runs them."""

import contextlib
import json
import signal
import socket
import subprocess
import sys

import httpx
import pytest
import trustme
from typer.testing import CliRunner

import tenfold
from onnx_graphs import reference
from serving import wait_until
from tenfold.cli import app
from tenfold.serve import RemoteClient, Service, ServiceError

# The command, with jobs that keep the core busy for ever.
ENDLESS = """
from tenfold.cli import main
from tenfold.serve.backend import Backend
def endless(*arguments, run=Backend._run):
    while True:
        run(*arguments)
Backend._run = endless
main()
"""


@pytest.fixture
def model(small, tmp_path):
    small.model.save(tmp_path / "model.tenfold")
    return tmp_path / "model.tenfold"


@contextlib.contextmanager
def running(*arguments, start=("-m", "tenfold")):
    command = [sys.executable, *start, "serve", "--json", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield process, json.loads(process.stdout.readline())
        finally:
            process.kill()


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_with_tokens_and_tls_through_a_kill_and_a_clean_stop(small, model, tmp_path):
    tokens, log, ca, cert, key = (tmp_path / name for name in ("t", "log", "ca", "cert", "key"))
    token = invoke("token", "ann", "--tokens", tokens).stdout.strip()
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca)
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(cert)
    issued.private_key_pem.write_to_path(key)
    options = [model, "--tokens", tokens, "--log", log, "--tls-cert", cert, "--tls-key", key]
    x = small.samples[:3]
    with running(*options, "--port", 0, "--key-disk", "1.5 GiB") as (_, facts):
        assert facts["max_stored_keys"] == pytest.approx(1.5 * 2**30 / len(small.keys), rel=0.05)
        remote = RemoteClient(facts["url"], token=token, ca=ca)
        remote.predict(x)
        wait_until(lambda: "/v1/jobs" in log.read_text())
    with running(*options, "--port", facts["url"].rpartition(":")[2]) as (process, _), remote:
        small.assert_close(remote.predict(x), reference(small.onnx, x))
        process.terminate()
        assert (process.communicate(timeout=20), process.returncode) == ((b"", b""), 0)
    entries = [json.loads(line) for line in log.read_text().splitlines()]
    posts = [(entry["user"], entry["route"]) for entry in entries if entry["method"] == "POST"]
    assert posts == [("ann", "/v1/keys"), ("ann", "/v1/jobs"), ("ann", "/v1/jobs")]
    assert token not in log.read_text()


def test_a_second_interrupt_abandons_a_running_job(small, model):
    with (
        running(model, "--port", 0, start=("-c", ENDLESS)) as (process, facts),
        httpx.Client(base_url=facts["url"], trust_env=False) as http,
    ):
        http.post("/v1/keys", content=small.keys)
        job = http.post("/v1/jobs?wait=0", content=small.client.encrypt(small.samples))
        process.send_signal(signal.SIGINT)
        wait_until(lambda: http.get("/health").status_code == 503)
        assert http.get(f"{job.headers['location']}?wait=0.3").json()["state"] == "running"
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=20)[1]
    assert process.returncode == 0
    assert b"Interrupt again" in errors
    assert b"Traceback" not in errors


def test_two_servers_of_one_file_keep_separate_stores(model):
    with Service(model, port=0) as first, Service(model, port=0) as second:
        names = first.store.name, second.store.name
    assert names == ("model.tenfold.store", "model.tenfold.store-2")


def test_what_stops_a_start_is_named(small, model, tmp_path):
    small.client.save(secret := tmp_path / "secret")
    (empty := tmp_path / "empty").touch()
    (twice := tmp_path / "twice").write_text(f"ann {'x' * 16}\nbob {'x' * 16}\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for source, options, error, words in [
            (model, {"port": taken.getsockname()[1]}, ServiceError, "in use. Give another --port"),
            (model, {"host": "0.0.0.0"}, tenfold.SecurityError, "needs tokens"),
            (model, {"tokens": empty}, tenfold.FormatError, "names no user"),
            (model, {"tokens": secret}, tenfold.FormatError, "line 1 of"),
            (model, {"tokens": twice}, tenfold.FormatError, "line 2 .* repeats"),
            (model, {"tokens": tmp_path / "absent"}, tenfold.FormatError, "tenfold token"),
            (model, {"tls_key": empty}, ServiceError, "needs its certificate"),
            (model, {"store": empty}, ServiceError, "cannot keep keys"),
            (secret, {}, tenfold.FormatError, "needs a compiled model"),
        ]:
            with pytest.raises(error, match=words):
                Service(source, **{"port": 0} | options)
    assert invoke("serve", model, "--key-memory", "lots").exit_code == 2


def test_tokens_are_added_and_replaced_only_on_request(tmp_path):
    file = tmp_path / "tokens.txt"
    file.write_text("# Our users")
    made = [json.loads(invoke("token", name, "--tokens", file, "--json").stdout) for name in "ab"]
    assert [entry["user"] for entry in made] == ["a", "b"]
    before = file.read_text().splitlines()
    assert invoke("token", "a", "--tokens", file).exit_code != 0
    assert invoke("token", "c\nd", "--tokens", file).exit_code != 0
    assert file.read_text().splitlines() == before
    assert invoke("token", "a", "--tokens", file, "--replace").exit_code == 0
    comment, b, a = file.read_text().splitlines()
    assert [comment, b] == ["# Our users", before[2]]
    assert a != before[1]
