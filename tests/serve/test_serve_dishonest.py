"""The remote client, against servers that fail or lie."""

import itertools
import os
import socket
import sys
import types

import pytest
from blake3 import blake3

import tenfold
from serving import check, impostor, jobs_sent, relay, serving
from tenfold.serve import RemoteClient, ServiceError, transport


@pytest.fixture(scope="module")
def site(small, tmp_path_factory):
    """It takes one sample at a time."""
    with serving(small.model, tmp_path_factory.mktemp("site"), request_size=0) as site:
        yield site


@pytest.fixture
def pauses(monkeypatch):
    """Back-off's pauses, which are recorded and not taken."""
    taken = []
    clock = types.SimpleNamespace(sleep=taken.append, monotonic=transport.time.monotonic)
    monkeypatch.setattr(transport, "time", clock)
    return taken


def test_back_off_grows_heeds_retry_after_within_reason_and_ends(pauses):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ServiceError, match=r"no answer from .* after 5 attempts"):
            RemoteClient(f"http://127.0.0.1:{deaf.getsockname()[1]}", retries=4)
    assert all(2**n / 8 <= pause <= 2**n / 4 for n, pause in enumerate(pauses))
    pauses.clear()
    asked = iter(["7", "999999", "-1", "never"])
    with impostor(lambda *_: (503, {"Retry-After": next(asked)}, b"")) as (url, _):
        with pytest.raises(ServiceError) as refused:
            RemoteClient(url, retries=3)
        assert (refused.value.status, [int(pause) for pause in pauses]) == (503, [7, 60, 0])


@pytest.mark.parametrize(
    ("route", "answer", "words"),
    [
        ("/v1/spec", (200, {}, b"<html>Welcome, everyone</html>"), "no valid spec"),
        ("/v1/spec", (404, {}, b"[" * 60_000), "not an answer of Tenfold's"),
        ("/v1/info", (200, {}, b'{"max_samples": 0}'), "states no limits"),
        ("/v1/info", (200, {}, itertools.repeat(b" " * 9999)), "sent over"),
        ("/v1/jobs", (200, {}, itertools.repeat(bytes(9999))), "sent over"),
        ("/v1/jobs", (200, {"Content-Encoding": "gzip"}, b"junk"), "no reply to this request"),
        ("/v1/jobs", (404, {}, b'{"error": "unknown_keys"}'), "Gave up"),
        ("/v1/jobs", (413, {}, b'{"error": "too_large"}'), "answered 413"),
        (
            "/v1/jobs",
            (400, {}, b'{"error": "malformed", "message": "a\\u001b[2J\\nb"}'),
            r"a\?.2J\?b",
        ),
    ],
)
def test_dishonest_answers(site, small, pauses, route, answer, words):
    alter = relay(site, lambda _, path, reply: answer if path.startswith(route) else reply)
    with (
        impostor(alter) as (url, _),
        pytest.raises(tenfold.Error, match=words),
        RemoteClient(url, retries=2) as remote,
    ):
        check(small, remote)


def test_an_insecure_spec_is_refused_before_any_key_is_made(small, tmp_path):
    data = small.spec.to_bytes()
    header, degree = data[:12], bytes([8, 0x80, small.spec.ring_degree >> 7])
    # The same primes in a ring of degree 1024, under a valid checksum.
    message = data[16:-16].replace(degree, b"\x08\x80\x08", 1)
    spec = data[:16] + message + blake3(message + blake3(header).digest(16)).digest(16)
    with impostor(lambda *_: (200, {}, spec)) as (url, seen), pytest.raises(tenfold.SecurityError):
        RemoteClient(url, keys=tmp_path)
    assert (len(seen), list(tmp_path.iterdir())) == (1, [])


def test_a_server_that_keeps_losing_a_job_is_given_up(site, small):
    def forgetful(method, path, reply):
        lost = (202, {}, b"") if method == "POST" else (404, {}, b'{"error": "unknown_job"}')
        return lost if path.startswith("/v1/jobs") else reply

    with impostor(relay(site, forgetful)) as (url, seen), RemoteClient(url, retries=1) as remote:
        with pytest.raises(ServiceError, match="keeps losing"):
            check(small, remote)
        assert jobs_sent(seen) == 2


def test_a_job_that_never_ends_is_given_up(site, small):
    endless = 202, {}, b'{"progress": NaN}'
    alter = relay(site, lambda _, path, reply: endless if "jobs" in path else reply)
    with impostor(alter) as (url, seen), RemoteClient(url, job_timeout=0.3) as remote:
        with pytest.raises(ServiceError, match="has not finished"):
            check(small, remote)
        assert sum("jobs" in path for _, path, _ in seen) <= 5


@pytest.mark.parametrize("count", [0, 1])
def test_a_reply_to_another_request_is_refused(site, small, tmp_path, count):
    small.client.save(tmp_path / "a.key")
    stale = 200, {}, small.server.run(small.client.encrypt(small.samples[:count]))
    alter = relay(site, lambda _, path, reply: stale if "jobs" in path else reply)
    with (
        impostor(alter) as (url, _),
        RemoteClient(url, keys=tmp_path / "a.key") as remote,
        pytest.raises(tenfold.FormatError, match="no reply to this request"),
    ):
        check(small, remote)


def test_a_token_goes_to_no_redirect_proxy_or_open_network(site, monkeypatch):
    with impostor(lambda *_: None) as (elsewhere, seen):
        for name in ("http_proxy", "all_proxy", "no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "" if name.lower() == "no_proxy" else elsewhere)
        with (
            impostor(lambda *_: (307, {"Location": elsewhere}, b"")) as (url, _),
            pytest.raises(ServiceError, match="redirect"),
        ):
            RemoteClient(url, token="secret", retries=0)
        monkeypatch.setattr(transport, "is_loopback", lambda _: False)
        with pytest.raises(tenfold.SecurityError, match="unencrypted"):
            RemoteClient(elsewhere, token="secret")
    assert seen == []


@pytest.fixture
def environment(monkeypatch):
    """Sets these variables, and no other that concerns proxies."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return lambda **variables: [monkeypatch.setenv(*pair) for pair in variables.items()]


@pytest.mark.parametrize("loopback", [True, False])
def test_proxies_that_do_not_apply_are_not_read(site, environment, monkeypatch, loopback):
    monkeypatch.setattr(transport, "is_loopback", lambda _: loopback)
    with impostor(lambda *_: None) as (unused, seen):
        socks = unused.replace("http", "socks5")
        environment(ALL_PROXY=socks, HTTPS_PROXY="ftp://[", NO_PROXY="[::1]")
        for exempt in ["[::1]"] if loopback else ["[::1],127.0.0.1", "fd00::/8, *", site.url[7:]]:
            environment(NO_PROXY=exempt)
            site.remote(retries=0).close()
    assert seen == []


def test_a_proxy_that_applies_is_used_or_its_fault_is_named(site, environment, monkeypatch):
    monkeypatch.setattr(transport, "is_loopback", lambda _: False)
    monkeypatch.setitem(sys.modules, "socksio", None)
    with impostor(relay(site)) as (proxy, seen):
        environment(ALL_PROXY=proxy.replace("http", "socks5"), NO_PROXY="[::1]")
        with pytest.raises(tenfold.UnsupportedError, match=r"httpx\[socks\]"):
            site.remote()
        environment(HTTP_PROXY=proxy.replace("http://", "ftp://ann:password@"))
        with pytest.raises(tenfold.FormatError, match="HTTP_PROXY") as refused:
            site.remote()
        assert "password" not in str(refused.value)
        environment(HTTP_PROXY=proxy.removeprefix("http://"))
        site.remote().close()
    assert seen[0][1] == f"{site.url}/v1/spec"
