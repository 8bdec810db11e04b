"""The service behind a real nginx, on loopback: as the manual sets it up, and as people do."""

import contextlib
import os
import re
import shutil
import socket
import ssl
import subprocess

import httpx
import numpy as np
import pytest
import trustme

from manual import ROOT, samples
from onnx_graphs import reference
from serving import Gate, assert_refused, check, serving, wait_until
from tenfold.serve import RemoteClient, ServiceError

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
pytestmark = pytest.mark.skipif(
    not (NGINX or os.getenv("TENFOLD_NEED_NGINX") == "1"), reason="nginx is not installed"
)
# The defaults of nginx 1.22. Two are spelt out, since 1.31 has others.
BARE = """server {
    listen 443;
    proxy_http_version 1.0;
    location /risk/ { proxy_pass http://127.0.0.1:8000/; proxy_set_header Connection close; %s }
}"""


def replaced(text, old, new):
    assert old in text
    return text.replace(old, new)


@contextlib.contextmanager
def nginx(configuration, site, folder, scheme="http"):
    """Runs the configuration, with free ports of loopback in place of its own. Yields the URL."""
    assert NGINX, "install nginx"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    configuration = replaced(configuration, "listen 443", f"listen 127.0.0.1:{port}")
    configuration = replaced(configuration, ":8000", f":{site.service.port}")
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    paths = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    # As root it would look up "nobody", whose group some systems lack.
    user = "" if os.geteuid() else "user root;"
    (folder / "nginx.conf").write_text(
        f"{user} daemon off; master_process off; pid {folder}/pid; events {{}}\n"
        f"http {{ access_log off; {paths}\n{configuration}\n}}"
    )
    command = [NGINX, "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as process:
        try:
            # It writes this once it listens.
            wait_until(lambda: (folder / "pid").exists() or process.poll() is not None)
            assert process.poll() is None
            yield f"{scheme}://127.0.0.1:{port}/risk"
        finally:
            process.terminate()


@contextlib.contextmanager
def as_in_the_manual(site, folder):
    """Yields the URL, its authority's file and a plain client."""
    [sample] = [x for x in samples(ROOT / "docs/guides/serving.md") if x.language == "nginx"]
    authority, ca = trustme.CA(), folder / "ca.pem"
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(ca)
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    with (
        nginx(replaced(sample.code, "/etc/tenfold", str(folder)), site, folder, "https") as url,
        httpx.Client(verify=ssl.create_default_context(cafile=ca), trust_env=False) as http,
    ):
        yield url, ca, http


def follow_every_link(http, url, small, gate):
    def follow(response, header, query=""):
        return http.get(response.url.join(response.headers[header] + query))

    assert http.head(f"{url}/health").status_code == 200
    page = http.get(f"{url}/docs")
    description = http.get(page.url.join(re.search(r'href="(.+?)"', page.text)[1]))
    server = description.url.join(description.json()["servers"][0]["url"])
    assert str(server).rstrip("/") == url
    assert follow(http.post(f"{url}/v1/keys", content=small.keys), "location").status_code == 200
    x = small.samples[:1]
    pending = http.post(f"{url}/v1/jobs?wait=0", content=small.client.encrypt(x))
    pending = follow(pending, "location")
    assert http.get(url + pending.json()["location"]).status_code == 202
    gate.open()
    reply = follow(follow(pending, "location", "?wait=20"), "content-location")
    small.assert_close(small.client.decrypt(reply.content), reference(small.onnx, x))


def test_the_manuals_configuration(small, tmp_path, monkeypatch):
    gate = Gate(monkeypatch)
    with (
        serving(small.model, tmp_path, ["ann"]) as site,
        as_in_the_manual(site, tmp_path) as (url, ca, http),
    ):
        assert_refused(http.post(f"{url}/v1/keys", content=bytes(9 << 20)), 401, "unauthorized")
        http.headers["Authorization"] = f"Bearer {site.tokens['ann']}"
        http.headers["Host"] = "models.example"
        follow_every_link(http, url, small, gate)
        with RemoteClient(url, token=site.tokens["ann"], ca=ca) as remote:
            x = np.resize(small.samples, ((3 << 20) // small.spec.request_bytes, 6))
            small.assert_close(remote.predict(x), reference(small.onnx, x))
            remote.rotate()
            check(small, remote)


def test_the_manuals_configuration_without_tokens_serves_only_loopback(small, tmp_path):
    with serving(small.model, tmp_path) as site, as_in_the_manual(site, tmp_path) as (url, _, http):
        assert http.get(f"{url}/v1/spec").status_code == 200
        foreign = http.get(f"{url}/v1/spec", headers={"Host": "models.example"})
        assert_refused(foreign, 403, "foreign_host")


@pytest.mark.parametrize(
    ("setting", "local"),
    [
        ("", 403),
        ("proxy_set_header Host $host;", 200),
        ("proxy_set_header Host $http_host;", 200),
        ("proxy_set_header X-Forwarded-Host $host;", 200),
        ("proxy_set_header X-Forwarded-Host $host; proxy_http_version 1.1;", 200),
    ],
)
def test_without_tokens_a_foreign_name_is_refused(small, tmp_path, setting, local):
    with serving(small.model, tmp_path) as site, nginx(BARE % setting, site, tmp_path) as url:
        foreign = site.call("GET", f"{url}/v1/spec", Host="models.example")
        assert_refused(foreign, 403, "foreign_host", "--tokens")
        assert site.call("GET", f"{url}/v1/spec").status_code == local


def test_links_hold_under_a_prefix_that_is_not_stated(small, tmp_path, monkeypatch):
    gate = Gate(monkeypatch)
    with (
        serving(small.model, tmp_path, ["ann"]) as site,
        nginx(BARE % "client_max_body_size 0;", site, tmp_path) as url,
    ):
        site.http.headers["Authorization"] = f"Bearer {site.tokens['ann']}"
        follow_every_link(site.http, url, small, gate)


def test_nginxs_limit_on_bodies_and_a_stopped_server_are_named(small, tmp_path):
    x = np.resize(small.samples, ((2 << 20) // small.spec.request_bytes, 6))
    with contextlib.ExitStack() as proxy:
        with serving(small.model, tmp_path, ["ann"]) as site:
            url = proxy.enter_context(nginx(BARE % "", site, tmp_path))
            remote = proxy.enter_context(RemoteClient(url, token=site.tokens["ann"], retries=0))
            with pytest.raises(ServiceError, match=r"413: .* [\d.]+ MiB.*client_max_body_size"):
                remote.predict(x)
        with pytest.raises(ServiceError, match="502: a proxy got no answer"):
            remote.predict(x[:1])
