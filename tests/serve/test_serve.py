"""The service over plain HTTP: its routes, and bad input."""

import json
import logging
import socket
import time

import numpy as np
import pytest

import tenfold
from encrypted import Parties, perceptron
from onnx_graphs import reference
from serving import assert_refused, key_path, serving, wait_until
from tenfold._storage.container import Kind
from tenfold.serve import add_user, connections, protocol
from tenfold.serve.backend import Backend
from tenfold.serve.refusals import CODES


@pytest.fixture(scope="module")
def site(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with serving(small.model, folder, ["ann", "bob"], request_size=3 << 20) as site:
        assert site.call("POST", "/v1/keys", small.keys, "ann").status_code == 201
        yield site
        # Whatever was sent meanwhile, it still serves and holds nothing over.
        x = small.samples[:2]
        reply = site.call("POST", "/v1/jobs", small.client.encrypt(x), "ann")
        small.assert_close(small.client.decrypt(reply.content), reference(small.onnx, x))
        assert site.metric("jobs", "ann") == site.metric("uploads", "ann") == 0
        assert {path.suffix for path in site.files()} == {".keys"}


def post_head(site, path, length, token=None):
    token = token or site.tokens["ann"]
    return (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
        f"Content-Length: {length}\r\n\r\n"
    ).encode()


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


def test_the_whole_flow_with_no_remote_client(site, small):
    spec = tenfold.load(site.call("GET", "/v1/spec", user="bob").content)
    most = site.call("GET", "/v1/info", user="bob").json()["max_samples"]
    client, path = site.enrol(spec, "bob")
    x = np.resize(small.samples, (most + 1, 6))
    request = client.encrypt(x[:most])
    assert len(request) > 2 << 20
    reply = site.call("POST", "/v1/jobs", request, "bob")
    small.assert_close(client.decrypt(reply.content), reference(small.onnx, x[:most]))
    assert reply.headers["content-location"] == f"/v1/jobs/{protocol.fingerprint(request)}"
    assert_refused(site.call("POST", "/v1/jobs", client.encrypt(x), "bob"), 413, "too_large")
    assert site.call("DELETE", path, user="bob").status_code == 204
    assert_refused(site.call("POST", "/v1/jobs", request, "bob"), 404, "unknown_keys", "/v1/keys")


@pytest.mark.parametrize(("widths", "batch"), [([1, 1], 1), ([6, 5, 3], 4), ([3, 700], 1)])
def test_size_limits_hold_what_the_core_writes(widths, batch):
    parties = Parties(*perceptron(widths), batch=batch)
    spec, request = (
        parties.spec,
        parties.client.encrypt(np.resize(parties.samples, (130, widths[0])), errors="mask"),
    )
    groups = protocol.groups(spec, 130)
    assert protocol.read_envelope(request, Kind.REQUEST).count == 130
    for data, payload in [
        (parties.keys, spec.key_bytes),
        (request, groups * spec.request_bytes),
        (parties.server.run(request), groups * spec.reply_bytes),
    ]:
        assert payload <= len(data) <= protocol.framed(spec, payload) <= 1.2 * payload + 1024


def test_every_route_but_health_needs_a_token_and_openapi_says_so(site):
    paths = site.call("GET", "/openapi.json").json()["paths"]
    routes = [(method, path, about) for path in paths for method, about in paths[path].items()]
    assert len(routes) == 10
    for method, path, about in routes:
        response = site.call(method, path)
        if path == "/health":
            assert response.json() == {"status": "ok"}
            continue
        assert_refused(response, 401, "unauthorized", "no token")
        assert response.headers["www-authenticate"] == "Bearer"
        assert_refused(site.call(method, path, Authorization="Bearer x"), 401, "unauthorized")
        assert about["security"]
        assert "422" not in about["responses"]
        assert ("requestBody" in about) == (method == "post")
    undescribed = {code for code in CODES if f"`{code}`" not in json.dumps(paths)}
    assert undescribed == {"foreign_host", "unknown_route", "wrong_method"}
    docs = site.call("GET", "/docs").text
    assert all(f"{method.upper()} {path}<" in docs for method, path, _ in routes)


def test_wrong_paths_methods_and_parameters(site):
    assert_refused(site.call("GET", "/v2/spec", user="ann"), 404, "unknown_route")
    assert_refused(site.call("PUT", "/v1/keys", user="ann"), 405, "wrong_method")
    for wait in ("-1", "nan", "soon", "61"):
        assert_refused(site.call("GET", f"/v1/jobs/a?wait={wait}", user="ann"), 400, "malformed")
    assert_refused(site.call("GET", "/v1/keys/..%00", user="ann"), 404, "unknown_keys")


@pytest.mark.parametrize("path", ["/v1/keys", "/v1/jobs"])
def test_malformed_bodies(site, small, path):
    keys = tenfold.Client(small.spec).evaluation_keys()
    request = small.client.encrypt(small.samples[:1])
    good, other = (keys, request) if path == "/v1/keys" else (request, keys[:1000])
    for body, words in [
        (b"", "not Tenfold data"),
        (b'{"inputs": [1, 2, 3]}', "not Tenfold data"),
        (other[:1000], "instead"),
        (small.spec.to_bytes(), "another kind"),
        (good[:30], "envelope"),
        (good[:12] + b"\xff" * 200, "envelope"),
        (good[:12] + bytes([good[12] + 1]) + good[13:], "envelope"),
        (good[: len(good) // 2], "cut short"),
        (good[:-1], "ends too early"),
        (good + b"\0", "after its end"),
        (flipped(good, 8), "version"),
        (flipped(good, len(good) // 2), "checksum"),
    ]:
        assert_refused(site.call("POST", path, body, "ann"), 400, "malformed", words)
    assert_refused(site.call("GET", key_path(keys), user="ann"), 404, "unknown_keys")


def test_another_models_keys_are_refused_from_their_envelope(site, small):
    keys = Parties(*perceptron([6, 5, 3], seed=1)).keys
    with site.raw(post_head(site, "/v1/keys", len(small.keys)) + keys[:100]) as connection:
        assert connection.recv(4096).startswith(b"HTTP/1.1 409")


@pytest.mark.parametrize("path", ["/v1/keys", "/v1/jobs"])
def test_a_secret_key_is_refused_on_its_first_bytes(site, small, path):
    before = site.files()
    owners = small.client, tenfold.Context(depth=0), tenfold.federated.SharedKey(2, 1.0)
    for secret in [small.client.to_bytes(passphrase="words"), *(x.to_bytes() for x in owners)]:
        assert_refused(site.call("POST", path, secret, "ann"), 400, "secret_key", "Make a new key")
        with site.raw(post_head(site, path, len(secret)) + secret[:12]) as connection:
            assert connection.recv(4096).startswith(b"HTTP/1.1 400")
    assert site.files() == before


@pytest.mark.parametrize("path", ["/v1/keys", "/v1/jobs"])
def test_a_body_too_large_is_refused_declared_or_not(site, small, path):
    with site.raw(post_head(site, path, 1 << 40)) as connection:
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")
    keys = tenfold.Client(small.spec).evaluation_keys()
    start = keys if path == "/v1/keys" else small.client.encrypt(small.samples[:1])
    chunked = iter([start, *[bytes(1 << 20)] * 8])
    assert_refused(site.call("POST", path, chunked, "ann"), 413, "too_large", "limit of")


def test_an_abandoned_body_leaves_nothing(site, small):
    before, request = site.files(), small.client.encrypt(small.samples[:1])
    with site.raw(post_head(site, "/v1/jobs", 2 << 20) + request + bytes(3 << 19)):
        wait_until(lambda: site.files() != before)
    wait_until(lambda: site.files() == before and site.metric("jobs", "ann") == 0)


def test_stalled_and_surplus_connections_are_closed(small, tmp_path, monkeypatch):
    with serving(small.model, tmp_path, ["ann"], timeout=0.5) as site:
        stalled = site.raw(post_head(site, "/v1/keys", len(small.keys)) + small.keys[:999])
        silent, endless = site.raw(b""), site.raw(b"GET /health HTTP/1.1\r\nHost")
        with stalled, silent, endless:
            assert stalled.recv(4096).startswith(b"HTTP/1.1 408")
            assert silent.recv(1) == endless.recv(1) == b""
        with site.raw(b"GET / HTTP/1.1\r\nX: " + b"x" * 40_000) as oversized:
            assert oversized.recv(4096).startswith(b"HTTP/1.1 400")
        monkeypatch.setattr(connections, "MAX_CONNECTIONS", 1)
        with site.raw(b""), socket.create_connection(("127.0.0.1", site.service.port)) as second:
            assert b"503 Service Unavailable\r\nRetry-After: 1\r\n" in second.recv(4096)


def test_a_reply_that_is_not_read_is_dropped_and_a_slow_reader_is_served(
    small, tmp_path, monkeypatch
):
    reply = bytes(32 << 20)
    monkeypatch.setattr(Backend, "_run", lambda *_: reply)
    with serving(small.model, tmp_path, timeout=1) as site:
        request = site.enrol(small.spec)[0].encrypt(small.samples[:1])
        head = post_head(site, "/v1/jobs", len(request), "unused")
        with site.raw(head + request) as stopped, site.raw(head + request) as slow:
            with slow.makefile("rb") as stream:
                for _ in range(32):
                    assert len(stream.read(1 << 20)) == 1 << 20
                    time.sleep(0.1)
            received = sum(map(len, iter(lambda: stopped.recv(1 << 20), b"")))
            assert 0 < received < len(reply)


def test_without_tokens_only_loopback_names_are_answered(small, tmp_path):
    with serving(small.model, tmp_path) as site:
        for host in ("localhost:1", "127.0.0.1", "[::1]:8000"):
            assert site.call("GET", "/v1/spec", Host=host).status_code == 200
        assert_refused(site.call("GET", "/v1/spec", Host="page.invalid"), 403, "foreign_host")
        for name, local, foreign in [
            ("Origin", "http://localhost:3000", "http://page.invalid"),
            ("X-Forwarded-Host", "localhost:80", "localhost, page.invalid"),
            ("X-Forwarded-For", "::1, 127.0.0.1", "2001:db8::1"),
            ("X-Real-IP", "127.0.0.1", "192.0.2.1"),
            ("Forwarded", 'for="[::1]:5";proto=http', "for=127.0.0.1;Host=page.invalid"),
        ]:
            assert site.call("GET", "/v1/spec", **{name: local}).status_code == 200
            assert_refused(site.call("GET", "/v1/spec", **{name: foreign}), 403, "foreign_host")
        old = f"GET /v1/info HTTP/1.0\r\nHost: localhost:{site.service.port}\r\n\r\n"
        with site.raw(old.encode()) as connection:
            assert connection.recv(4096).startswith(b"HTTP/1.1 200")


def test_the_tokens_file_is_followed_and_a_broken_one_admits_nobody(small, tmp_path):
    file = tmp_path / "tokens.txt"
    with serving(small.model, tmp_path, ["ann"]) as site:
        assert site.tokens["ann"] not in file.read_text()
        assert file.stat().st_mode & 0o777 == 0o600
        site.tokens["new"] = add_user(file, "ann", replace=True)
        assert_refused(site.call("GET", "/v1/info", user="ann"), 401, "unauthorized", "unknown")
        assert site.call("GET", "/v1/info", user="new").status_code == 200
        file.write_text("ann short\n")
        assert_refused(site.call("GET", "/v1/info", user="new"), 503, "unavailable", "tokens")
        file.write_bytes(f"\ufeff# Users\r\n\r\nann  {site.tokens['ann']}  # Plain\r\n".encode())
        assert site.call("GET", "/v1/info", user="ann").status_code == 200


def test_the_log_and_the_metrics_hold_nothing_that_a_client_chose(site, small, caplog):
    caplog.set_level(logging.INFO, "tenfold.serve.requests")
    token = site.tokens["ann"]
    site.call("GET", f"/v1/jobs/{token}%0Aforged?access_token={token}", user="ann")
    site.call("FORGED", f"/forged/{token}", Authorization="Bearer forged")
    site.call("GET", "/v1/info", **{"X-Forwarded-For": "forged", "Authorization": "Bearer forged"})
    wait_until(lambda: sum('"status": 40' in line for line in caplog.messages) == 3)
    entries = [json.loads(line) for line in caplog.messages if '"status": 40' in line]
    assert [(e["user"], e["method"], e["route"], e["error"]) for e in entries] == [
        ("ann", "GET", "/v1/jobs/{job_id}", "unknown_job"),
        (None, "other", "other", "unknown_route"),
        (None, "GET", "/v1/info", "unauthorized"),
    ]
    metrics = site.call("GET", "/metrics", user="bob").text
    assert 'route="/v1/jobs/{job_id}",status="404"' in metrics
    assert token not in caplog.text + metrics
    assert "forged" not in (caplog.text + metrics).lower()
