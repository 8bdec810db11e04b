"""Real services on free loopback ports, and a scripted stand-in for a dishonest one."""

import contextlib
import http.server
import socket
import threading
import time

import httpx
from prometheus_client.parser import text_string_to_metric_families

import tenfold
from onnx_graphs import reference
from tenfold._storage.container import Kind
from tenfold.serve import Limits, RemoteClient, Service, add_user
from tenfold.serve.backend import Backend
from tenfold.serve.protocol import read_envelope


class Site:
    """A running service, and plain HTTP to it as each of its users."""

    def __init__(self, service, tokens):
        self.service, self.url, self.tokens = service, service.url, tokens
        self.http = httpx.Client(base_url=service.url, trust_env=False, timeout=20)

    def call(self, method, path, body=None, user=None, **headers):
        if user:
            headers["Authorization"] = f"Bearer {self.tokens[user]}"
        return self.http.request(method, path, content=body, headers=headers)

    def remote(self, user=None, **options):
        return RemoteClient(self.url, token=self.tokens.get(user), **options)

    def enrol(self, spec, user=None):
        """A new client whose keys are sent, and their path."""
        client = tenfold.Client(spec)
        response = self.call("POST", "/v1/keys", client.evaluation_keys(), user)
        assert response.status_code == 201
        return client, response.headers["location"]

    def metric(self, name, user=None):
        families = text_string_to_metric_families(self.call("GET", "/metrics", user=user).text)
        samples = [sample for family in families for sample in family.samples]
        return sum(sample.value for sample in samples if sample.name == f"tenfold_{name}")

    def files(self):
        return [path for path in self.service.store.iterdir() if path.name != "tenfold.lock"]

    def raw(self, data):
        connection = socket.create_connection(("127.0.0.1", self.service.port), timeout=10)
        connection.sendall(data)
        return connection


@contextlib.contextmanager
def serving(model, folder, users=(), port=0, **limits):
    file = folder / "tokens.txt" if users else None
    tokens = {name: add_user(file, name, replace=True) for name in users}
    limits = Limits(**{"grace": 0} | limits)
    with Service(model, port=port, tokens=file, store=folder / "store", limits=limits) as service:
        site = Site(service, tokens)
        with site.http:
            yield site


def key_path(keys):
    return f"/v1/keys/{read_envelope(keys, Kind.EVALUATION_KEYS).key_id}"


def assert_refused(response, status, code, words=""):
    assert (response.status_code, response.json()["error"]) == (status, code)
    assert words in response.json()["message"]
    assert ("retry-after" in response.headers) == (status in (429, 503))


def check(small, remote, count=2):
    x = small.samples[:count]
    small.assert_close(remote.predict(x), reference(small.onnx, x))


def jobs_sent(seen):
    return sum(method == "POST" and path.startswith("/v1/jobs") for method, path, _ in seen)


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Gate:
    """Holds each job until it is opened, which makes a job as long as a test needs."""

    def __init__(self, monkeypatch):
        self.users, self._open = [], threading.Event()
        run = Backend._run

        def held(backend, name, *rest):
            self.users.append(name[0])
            assert self._open.wait(30)
            return run(backend, name, *rest)

        monkeypatch.setattr(Backend, "_run", held)

    def open(self):
        self._open.set()


@contextlib.contextmanager
def impostor(answer):
    """`answer(method, path, body)` gives a status, headers and a body, or None to hang up.

    Yields the URL and a list of each request's method, path and body.
    """
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            seen.append((self.command, self.path, body))
            if reply := answer(self.command, self.path, body):
                status, headers, content = reply
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                with contextlib.suppress(OSError):
                    self.wfile.writelines([content] if isinstance(content, bytes) else content)

        do_GET = do_POST = do_DELETE = respond

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", seen
        server.shutdown()


def relay(site, alter=lambda method, path, reply: reply):
    """An answer for `impostor` that asks the real service, and may alter what it says."""

    def answer(method, path, body):
        response = site.call(method, path, body or None)
        return alter(method, path, (response.status_code, {}, response.content))

    return answer
