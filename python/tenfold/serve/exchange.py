"""Getting one request answered, through timeouts, overload, dropped keys and restarts."""

from __future__ import annotations

import contextlib
import functools
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .. import _native
from .._storage.container import HEADER_BYTES, Kind
from .._util.conversion import whole_number
from .._util.memory import readable
from .._util.security import security_level
from ..errors import FormatError, KeyMismatchError
from ..model.inference import Client
from ..model.spec import Spec
from . import protocol
from .limits import check_seconds
from .refusals import ServiceError
from .transport import Answer, Backoff, TransientError, Transport

# The least time between polls, for a server that answers at once however long it is asked to wait.
_POLL_SECONDS = 0.1
_LONGEST_WAIT = 5
# A spec is one message, of which the container allows 128 MiB.
_SPEC_BYTES = (1 << 27) + 64


@dataclass(frozen=True)
class Patience:
    """As the arguments of `RemoteClient`."""

    timeout: float
    retries: int
    job_timeout: float = 24 * 3600

    def __post_init__(self) -> None:
        check_seconds(self.timeout, "timeout")
        check_seconds(self.job_timeout, "job_timeout")
        whole_number(self.retries, "retries")


def fetch(transport: Transport, retries: int, method: str, path: str, limit: int = 0) -> Answer:
    backoff = Backoff(retries)
    while True:
        try:
            return transport.call(method, path, limit=limit)
        except TransientError as error:
            backoff.failed(error)


def fetch_spec(transport: Transport, patience: Patience, min_security: int) -> Spec:
    least = security_level(min_security, "min_security")
    data = fetch(transport, patience.retries, "GET", "/v1/spec", _SPEC_BYTES).body
    try:
        # This refuses one below 128 bits, as for any spec.
        spec = Spec(_native.Spec(data))
    except FormatError as error:
        raise FormatError(f"{transport.url} sent no valid spec: {error}") from None
    spec._native.check_security(least)
    return spec


def check_temporary_room(size: int, what: str) -> None:
    folder = tempfile.gettempdir()
    if size > (free := shutil.disk_usage(folder).free):
        raise ServiceError(
            f"{what} take {readable(size)}, and {folder} has {readable(free)} free. Set TMPDIR to "
            "a larger disk."
        )


class Exchange:
    """It sees ciphertexts and evaluation keys only, so nothing it does depends on a decryption."""

    def __init__(self, transport: Transport, client: Client, patience: Patience) -> None:
        self._transport, self.client, self.key_id = transport, client, client.key_id
        self._retries, self._job_timeout = patience.retries, patience.job_timeout
        self._wait = f"?wait={min(patience.timeout / 2, _LONGEST_WAIT):.3f}"
        self._model = protocol.fingerprint(client.spec.to_bytes())
        self._sending_keys = threading.Lock()
        self._keys_sent = self.has_uploaded = False
        self.max_samples = 0
        self.check_model()

    def check_model(self) -> None:
        """Also learns the limit on a request, which a restart may have changed."""
        info = fetch(self._transport, self._retries, "GET", "/v1/info").fields()
        most = info.get("max_samples")
        if type(most) is not int or most < 1:
            raise ServiceError(f"{self._transport.url} states no limits. Check the URL.")
        if info.get("model") != self._model:
            raise KeyMismatchError(
                f"{self._transport.url} now serves another model than it did. To use that one, "
                "connect again."
            )
        self.max_samples = most

    def answer(self, request: bytes, progress: Callable[[float], None]) -> bytes:
        spec = self.client.spec
        envelope = protocol.read_envelope(request, Kind.REQUEST)
        limit = protocol.reply_limit(spec, envelope.count)
        # Most jobs are answered at once, and need no name.
        job = functools.cache(lambda: f"/v1/jobs/{protocol.fingerprint(request)}")
        losses = Backoff(self._retries)

        def send() -> Answer:
            return self._transport.call("POST", f"/v1/jobs{self._wait}", request, limit)

        lost = False
        while True:
            try:
                if lost or not self._keys_sent:
                    self.send_keys()
                return self._await_answer(send, job, limit, progress, sent=False).body
            except KeyboardInterrupt:
                with contextlib.suppress(ServiceError):
                    self._transport.call("DELETE", job())
                raise
            except ServiceError as error:
                if error.code != "unknown_keys":
                    raise
                if lost:
                    losses.failed(error)
                lost = True

    def send_keys(self) -> None:
        """Only if the server lacks them. They are made once, and wait on disk between attempts."""
        with self._sending_keys, tempfile.TemporaryDirectory(prefix="tenfold-") as folder:
            path = Path(folder, "evaluation.keys")

            def send() -> Answer:
                self.check_model()
                if not path.exists():
                    check_temporary_room(self.client.spec.key_bytes, "this model's keys")
                    self.client.evaluation_keys(path)
                with path.open("rb") as file:
                    protocol.check_kind(file.read(HEADER_BYTES), Kind.EVALUATION_KEYS)
                    file.seek(0)
                    self.has_uploaded = True
                    return self._transport.call("POST", f"/v1/keys{self._wait}", file)

            self._await_answer(
                send, lambda: f"/v1/keys/{self.key_id}", 0, lambda _: None, sent=True
            )
            self._keys_sent = True

    def drop_keys(self, retries: int) -> None:
        try:
            fetch(self._transport, retries, "DELETE", f"/v1/keys/{self.key_id}")
        except ServiceError as error:
            if error.code != "unknown_keys":
                raise
        self._keys_sent = self.has_uploaded = False

    def _await_answer(
        self,
        send: Callable[[], Answer],
        path: Callable[[], str],
        limit: int,
        progress: Callable[[float], None],
        *,
        sent: bool,
    ) -> Answer:
        """Sends, and polls `path`. After a failure it asks first, and resends only what is lost."""
        backoff, accepted = Backoff(self._retries), 0
        deadline = time.monotonic() + self._job_timeout
        while True:
            began, polling = time.monotonic(), sent
            try:
                answer = (
                    self._transport.call("GET", path() + self._wait, None, limit)
                    if sent
                    else send()
                )
            except TransientError as error:
                backoff.failed(error)
                sent = True
                continue
            except ServiceError as error:
                lost = "unknown_keys" if path().startswith("/v1/keys") else "unknown_job"
                if not polling or error.code != lost:
                    raise
                if accepted > self._retries:
                    message = f"{self._transport.url} keeps losing this work. Tell its operator."
                    raise ServiceError(message, error.status) from None
                sent = False
                continue
            if answer.status != 202:
                return answer
            if time.monotonic() > deadline:
                raise ServiceError(
                    f"{self._transport.url} has not finished in {self._job_timeout:g} s. Give a "
                    "longer job_timeout, or tell its operator."
                )
            backoff.succeeded()
            sent, accepted = True, accepted + (not polling)
            fraction = answer.fields().get("progress")
            progress(fraction if isinstance(fraction, float) and 0 <= fraction <= 1 else 0)
            time.sleep(max(began + _POLL_SECONDS - time.monotonic(), 0))
