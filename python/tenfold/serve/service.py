"""Starting and stopping the service."""

from __future__ import annotations

import contextlib
import logging
import pathlib
import tempfile
import threading
from collections.abc import Callable, Iterable

from .._storage.stored import Path, as_path
from ..errors import FormatError
from ..loading import load
from ..model.inference import Model
from . import origins
from .app import create_app
from .backend import Backend
from .browsers import Browsers
from .connections import check_certificate, listen
from .footprint import spare_address_space
from .http_server import DrainingServer
from .limits import Limits
from .protocol import is_loopback
from .refusals import ServiceError
from .tokens import Tokens

_LOG = logging.getLogger(__name__)


class Service:
    """A model, or a model's file, behind HTTP. Making it takes the port, and `run` serves.

    As a context manager it serves from a thread. Keys are kept in `store`: by default a folder
    beside the model's file, or a temporary one if there is no file.

    With `page`, browsers get a page at `url`, and `digit_pad` adds a pad to draw on, for a model of
    MNIST's digits. Pages from elsewhere may call the service only if `allow_origins` lists them.
    """

    def __init__(
        self,
        model: Model | Path,
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        tokens: Path | None = None,
        tls_cert: Path | None = None,
        tls_key: Path | None = None,
        store: Path | None = None,
        limits: Limits | None = None,
        page: bool = True,
        digit_pad: bool = False,
        allow_origins: Iterable[str] = (),
    ) -> None:
        browsers = Browsers(page, digit_pad, origins.allowed(allow_origins))
        limits = limits or Limits()
        spare_address_space()
        users = None if tokens is None else Tokens(tokens)
        certificate, key = (None if path is None else as_path(path) for path in (tls_cert, tls_key))
        check_certificate(certificate, key)
        with contextlib.ExitStack() as held:
            self._listener = held.enter_context(listen(host, port, loopback_only=users is None))
            address, self.port = self._listener.getsockname()[:2]
            if not (certificate or is_loopback(address)):
                _LOG.warning("Tokens will cross the network unencrypted, unless a proxy adds TLS.")
            if store is not None:
                folder = as_path(store)
            elif isinstance(model, Model):
                folder = held.enter_context(tempfile.TemporaryDirectory(prefix="tenfold-"))
            else:
                folder = f"{as_path(model)}.store"
            self._backend = Backend(
                _model(model), limits, pathlib.Path(folder), or_next=store is None
            )
            held.callback(self._backend.close)
            app = create_app(self._backend, users, browsers)
            self._server = DrainingServer(app, self._backend, certificate, key)
            self._held = held.pop_all()
        name = f"[{host}]" if ":" in host else host
        self.url = f"{'https' if certificate else 'http'}://{name}:{self.port}"
        self.store, self.capacity = self._backend.store.folder, self._backend.capacity
        self.fingerprint = self._backend.fingerprint

    def run(self, on_ready: Callable[[], object] | None = None) -> None:
        """Serves until `stop`, or on the main thread until SIGINT or SIGTERM. It can run once."""
        if self._listener.fileno() < 0:
            raise ServiceError("this service has stopped. Make a new one.")
        self._server.on_ready = on_ready
        with self._held:
            self._server.run([self._listener])

    def stop(self, grace: float | None = None) -> None:
        """Refuses new work. `run` returns once the rest is answered, or after `grace` seconds."""
        self._server.stop(self._backend.limits.grace if grace is None else grace)

    def __enter__(self) -> Service:
        ready = threading.Event()
        self._thread = threading.Thread(target=self.run, args=(ready.set,), daemon=True)
        self._thread.start()
        while not ready.wait(0.05):
            if not self._thread.is_alive():
                raise ServiceError("the service did not start. The cause is on standard error.")
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._thread.join()


def _model(source: Model | Path) -> Model:
    if isinstance(source, Model):
        return source
    model = load(source)
    if not isinstance(model, Model):
        raise FormatError(
            f"{source} holds a {type(model).__name__}, and a server needs a compiled model. "
            "Give what `tenfold compile` wrote."
        )
    return model
