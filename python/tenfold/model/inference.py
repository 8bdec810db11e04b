"""A compiled model, and the two parties that use it."""

from __future__ import annotations

import itertools
import os
import pathlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, overload

from .. import _native
from .._storage.stored import (
    OPENERS,
    Path,
    Source,
    Storable,
    as_path,
    as_source,
    check_loading,
    size_of,
)
from .._util import notebook
from .._util.conversion import Floats, whole_number
from .._util.memory import machine_memory, readable
from .._util.pool import MAX_AMOUNT, Precomputing
from .._util.progress import counted
from .._util.security import security_level
from ..errors import FormatError, OutOfMemoryError
from . import batching, footprint
from .refusals import Errors, Refusals, by_sample, masks, messages, raise_first
from .report import Report
from .spec import Spec


class Model(Storable):
    """What `tenfold.compile` makes. It holds the weights, so it stays with the server."""

    def __init__(self, native: _native.Model) -> None:
        self._native = native
        self.spec = Spec(native.spec)

    def simulate(self, x: Any, *, errors: Errors = "raise") -> Any:
        """What encryption will give, less its noise, at cleartext speed.

        With `errors="mask"`, a sample that is refused is masked in a `numpy.ma` result.
        """
        if masks(errors):
            return self.spec._unflatten(*self._simulate_each(x))
        flat = self.spec._flatten(x)
        footprint.check_results(self.spec, self.spec._samples(flat))
        return self.spec._unflatten(self._native.simulate(flat))

    def refusals(self, x: Any) -> dict[int, str]:
        """By sample, why `simulate` refuses it."""
        return messages(self._simulate_each(x)[1])

    def _simulate_each(self, x: Any) -> tuple[list[Floats], Refusals]:
        flat, bad = self.spec._screen(x)
        footprint.check_results(self.spec, self.spec._samples(flat))
        results = self._native.simulate_each(flat)
        return results.outputs, by_sample(results.refusals) | bad

    def report(self) -> Report:
        """Its parameters, bytes, memory, time and accuracy. Print it, or call its `plot`."""
        return Report(self._native, self.spec)

    def encrypt_weights(self, public_key: Source) -> Model:
        """A copy for a host to run, whose weights are encrypted for one client.

        The host cannot read them. That client could, so never send the copy to it.
        """
        footprint.check_weights(self._native)
        return Model(self._native.encrypt_weights(as_source(public_key)))

    def _store(self, path: str | None) -> bytes:
        return self._native.store(path)

    def __repr__(self) -> str:
        return f"<Model of {len(self._native.steps)} steps, {self.spec!r}>"

    def _repr_html_(self) -> str:
        report = self.report()
        facts = [*self.spec._usage(), *report._findings(), *self.spec._costs()]
        return notebook.as_html(notebook.Table("Compiled model", facts))


class Client(Storable, Precomputing):
    """Makes and keeps a secret key. `save`, `to_bytes` and pickling write that key.

    A spec whose parameters give less than `min_security` bits is refused. The client of a shareable
    model counts what it has shared: once saved or loaded, it does so in the file `ledger`.
    """

    def __init__(self, spec: Spec | Source, *, min_security: int = 128) -> None:
        if isinstance(spec, Model):
            raise FormatError("a client takes a spec, and this is a model. Give model.spec.")
        least = security_level(min_security, "min_security")
        self.spec = spec if isinstance(spec, Spec) else Spec(_native.Spec(as_source(spec)))
        self.spec._native.check_security(least)
        footprint.check_client(self.spec)
        self._native = _native.Client(self.spec._native)
        self.ledger: Path | None = None

    @classmethod
    def _loaded(cls, native: _native.Client, source: bytes | str) -> Client:
        client = cls.__new__(cls)
        client.spec, client._native, client.ledger = Spec(native.spec), native, None
        if isinstance(source, str) and pathlib.Path(source).is_file():
            client._keep_ledger_beside(source)
        return client

    @property
    def key_id(self) -> str:
        """The key's public name, as its requests and evaluation keys carry it."""
        return self._native.key_id.hex()

    @property
    def created(self) -> float | None:
        """When the key was made, in seconds since 1970. None if its file does not say."""
        milliseconds = self._native.created_ms
        return None if milliseconds is None else milliseconds / 1000

    @property
    def shares_left(self) -> int:
        """How many more ciphertexts `decrypt(reply, share=True)` will open with this key."""
        return self._native.shares_left(_optional(self.ledger))

    @overload
    def evaluation_keys(self, path: None = None) -> bytes: ...
    @overload
    def evaluation_keys(self, path: Path) -> None: ...
    def evaluation_keys(self, path: Path | None = None) -> bytes | None:
        """Makes the keys that a server needs: as bytes, or streamed to `path`."""
        footprint.check_keys(self.spec, _optional(path))
        with counted("Making keys", self._native.progress):
            keys = self._native.evaluation_keys(_optional(path))
        return keys if path is None else None

    def public_key(self) -> bytes:
        """What a model's owner needs for `Model.encrypt_weights`."""
        return self._native.public_key()

    @property
    def _pool(self) -> _native.Pool:
        return self._native.pool

    def precompute(self, samples: int = 1, *, background: bool = False) -> Future[None]:
        """Does the costly part of encrypting so many samples.

        With `background` it returns at once, and the future can be waited for or cancelled.
        """
        groups = -(-whole_number(samples, "samples", 1 << 40) // self.spec.batch)
        self._pool.check_room(min(groups * self.spec._native.request_ciphertexts, MAX_AMOUNT))
        footprint.check_zeros(self.spec, groups)
        return self._precompute(self.spec._native.request_ciphertexts, groups, background)

    @overload
    def encrypt(self, x: Any, path: None = None, *, errors: Errors = "raise") -> bytes: ...
    @overload
    def encrypt(self, x: Any, path: Path, *, errors: Errors = "raise") -> None: ...
    def encrypt(
        self, x: Any, path: Path | None = None, *, errors: Errors = "raise"
    ) -> bytes | None:
        """A request for a batch, as bytes or streamed to `path`. `x` is an array, or a tuple or
        dict of them for several inputs.

        With `errors="mask"`, each bad sample is replaced by a stand-in, which the server cannot
        tell from the others, and which `decrypt` refuses.
        """
        mask = masks(errors)
        flat = self.spec._screen(x)[0] if mask else self.spec._flatten(x)
        batching.advise(self.spec, self.spec._samples(flat))
        request = self._encrypt_flat(flat, path, mask=mask)
        return request if path is None else None

    def _encrypt_flat(
        self, flat: list[Floats], path: Path | None = None, *, mask: bool, note: bool = True
    ) -> bytes:
        """With `mask`, a sample with a NaN or out of range gets a stand-in. Without the `note`,
        any server takes the request, and the caller must name the stand-ins at decryption."""
        # The core refuses more, for a reason that memory would not mend.
        if (samples := self.spec._samples(flat)) <= _native.MAX_BATCH:
            footprint.check_request(self.spec, samples, _optional(path))
        return self._native.encrypt(flat, _optional(path), mask, note)

    def decrypt(self, reply: Source, *, errors: Errors = "raise", share: bool = False) -> Any:
        """An array, or a tuple of them. Show neither it nor an error from here to the server.

        With `errors="mask"`, a sample that is refused is masked in a `numpy.ma` result. With
        `share`, for a model that was compiled shareable, the result is safe to show to anyone.
        """
        mask = masks(errors)
        outputs, refused = self._decrypt_flat(reply, share=share)
        if not mask:
            raise_first(refused)
        return self.spec._unflatten(outputs, refused if mask else None)

    def refusals(self, reply: Source) -> dict[int, str]:
        """By sample, why `decrypt` refuses it. Do not show this to the server."""
        return messages(self._decrypt_flat(reply)[1])

    def _decrypt_flat(
        self,
        reply: Source,
        *,
        first: int = 0,
        stand_ins: Sequence[int] | None = None,
        share: bool = False,
    ) -> tuple[list[Floats], Refusals]:
        """Refusals number the samples from `first`, and `stand_ins` from 0."""
        source, spec = as_source(reply), self.spec
        footprint.check_results(spec, size_of(source) // spec.reply_bytes * spec.batch)
        ledger = _optional(self.ledger)
        results = self._native.open(source, first, stand_ins, bool(share), ledger)
        return results.outputs, by_sample(results.refusals)

    def save(self, path: Path, *, passphrase: str | bytes | None = None) -> None:
        """Replaces the file atomically, with mode 0600. With a `passphrase` it is locked.

        The client of a shareable model, if it has no `ledger` yet, keeps one in the same folder.
        """
        super().save(path, passphrase=passphrase)
        self._keep_ledger_beside(as_path(path))

    def _keep_ledger_beside(self, path: str) -> None:
        """Named after the key, so that a renamed, copied or restored key file finds it too."""
        if self.spec.shares and self.ledger is None:
            folder = pathlib.Path(os.path.realpath(path)).parent
            self.ledger = folder / f"tenfold-{self.key_id}.shares"

    def _store(self, path: str | None) -> bytes:
        # This takes in what other processes have counted.
        self._native.shares_left(_optional(self.ledger))
        return self._native.store(path)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]:  # type: ignore[override]
        return *super().__reduce__(), {"ledger": self.ledger}

    def __repr__(self) -> str:
        return f"<Client for {self.spec!r}>"


class Server:
    """Runs a model for the one client whose evaluation keys it holds. It cannot decrypt."""

    def __init__(self, model: Model | Source, evaluation_keys: Source) -> None:
        if isinstance(model, Spec):
            raise FormatError("a server needs the weights, and a spec has none. Give the model.")
        if isinstance(model, Model):
            native: object = model._native
        else:
            check_loading(source := as_source(model))
            native = _native.load(source)
        if not isinstance(native, _native.Model):
            raise FormatError("this data does not hold a compiled model. Give what it saved.")
        if native.memory > machine_memory():
            raise OutOfMemoryError(
                f"a server for this model needs {readable(native.memory)} of memory, and this "
                f"machine has {readable(machine_memory())}. Compile it with that as memory=."
            )
        self._model = model if isinstance(model, Model) else Model(native)
        footprint.check_server(native, self._model.spec)
        self._labels = [step.label for step in native.steps]
        self._native = _native.Server(native, as_source(evaluation_keys))

    @overload
    def run(
        self, request: Source, path: None = None, *, cancel: threading.Event | None = None
    ) -> bytes: ...
    @overload
    def run(
        self, request: Source, path: Path, *, cancel: threading.Event | None = None
    ) -> None: ...
    def run(
        self, request: Source, path: Path | None = None, *, cancel: threading.Event | None = None
    ) -> bytes | None:
        """The reply to a request, as bytes or streamed to `path`. Several threads may call this at
        once. Once another thread sets the event `cancel`, it stops and raises `CancelledError`."""
        source, target = as_source(request), _optional(path)
        with (
            footprint.running(self._model._native, self._model.spec, source, target) as at_once,
            counted("Computing", self._native.progress),
        ):
            reply = self._native.run(source, cancel, target, at_once)
        return reply if path is None else None

    def profile(self, request: Source) -> list[tuple[str, float]]:
        """Runs a request, and returns each layer's label and seconds."""
        steps = zip(self._labels, self._native.profile(as_source(request)), strict=True)
        layers = itertools.groupby(steps, key=lambda step: step[0])
        return [(label, sum(seconds for _, seconds in layer)) for label, layer in layers]


def _optional(path: Path | None) -> str | None:
    return None if path is None else as_path(path)


OPENERS[_native.Model] = lambda native, _: Model(native)
OPENERS[_native.Client] = Client._loaded
