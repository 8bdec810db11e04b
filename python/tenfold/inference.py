"""A compiled model, and the two parties that use it."""

from __future__ import annotations

import itertools
from concurrent.futures import Future
from typing import Any, overload

from . import _native
from .conversion import whole_number
from .errors import FormatError, UnsupportedError
from .memory import machine_memory, readable
from .pool import Precomputing
from .progress import counted
from .report import Report
from .spec import Spec
from .storage import Path, Source, Storable, as_path, as_source


class Model(Storable):
    """What `tenfold.compile` makes. It holds the weights, so it stays with the server."""

    def __init__(self, native: _native.Model) -> None:
        self._native = native
        self.spec = Spec(native.spec)

    def simulate(self, x: Any) -> Any:
        """What encryption will give, less its noise, at cleartext speed."""
        return self.spec._unflatten(self._native.simulate(self.spec._flatten(x)))

    def report(self) -> Report:
        """Its parameters, bytes, memory, time and accuracy. Print it, or call its `plot`."""
        return Report(self._native, self.spec)

    def encrypt_weights(self, public_key: Source) -> Model:
        """A copy for a host to run, whose weights are encrypted for one client.

        The host cannot read them. That client could, so never send the copy to it.
        """
        return Model(self._native.encrypt_weights(as_source(public_key)))

    def _store(self, path: str | None) -> bytes:
        return self._native.store(path)

    def __repr__(self) -> str:
        return f"<Model of {len(self._native.steps)} steps, {self.spec!r}>"


class Client(Storable, Precomputing):
    """Makes and keeps a secret key. `save`, `to_bytes` and pickling write that key."""

    def __init__(self, spec: Spec | Source) -> None:
        if isinstance(spec, Model):
            raise FormatError("a client takes a spec, and this is a model. Give model.spec.")
        self.spec = spec if isinstance(spec, Spec) else Spec(_native.Spec(as_source(spec)))
        self._native = _native.Client(self.spec._native)

    @classmethod
    def _wrap(cls, native: _native.Client) -> Client:
        client = cls.__new__(cls)
        client.spec, client._native = Spec(native.spec), native
        return client

    @overload
    def evaluation_keys(self, path: None = None) -> bytes: ...
    @overload
    def evaluation_keys(self, path: Path) -> None: ...
    def evaluation_keys(self, path: Path | None = None) -> bytes | None:
        """Makes the keys that a server needs: as bytes, or streamed to `path`."""
        with counted("Making keys", self._native.progress):
            keys = self._native.evaluation_keys(None if path is None else as_path(path))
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
        return self._precompute(self._native.zeros_per_group, groups, background)

    def encrypt(self, x: Any) -> bytes:
        """A request for a batch: an array, or a tuple or dict of them for several inputs."""
        return self._native.encrypt(self.spec._flatten(x))

    def decrypt(self, reply: Source) -> Any:
        """An array, or a tuple of them. Show neither it nor an error from here to the server."""
        return self.spec._unflatten(self._native.decrypt(as_source(reply)))

    def _store(self, path: str | None) -> bytes:
        return self._native.store(path)

    def __repr__(self) -> str:
        return f"<Client for {self.spec!r}>"


class Server:
    """Runs a model for the one client whose evaluation keys it holds. It cannot decrypt."""

    def __init__(self, model: Model | Source, evaluation_keys: Source) -> None:
        if isinstance(model, Spec):
            raise FormatError("a server needs the weights, and a spec has none. Give the model.")
        native = model._native if isinstance(model, Model) else _native.load(as_source(model))
        if not isinstance(native, _native.Model):
            raise FormatError("this data does not hold a compiled model. Give what it saved.")
        if native.memory > machine_memory():
            raise UnsupportedError(
                f"a server for this model needs {readable(native.memory)} of memory, and this "
                f"machine has {readable(machine_memory())}. Use a larger one, or compile with memory=."
            )
        self._labels = [step[0] for step in native.steps]
        self._native = _native.Server(native, as_source(evaluation_keys))

    def run(self, request: Source) -> bytes:
        """The reply to a request. Several threads may call this at once."""
        with counted("Computing", self._native.progress):
            return self._native.run(as_source(request))

    def profile(self, request: Source) -> list[tuple[str, float]]:
        """Runs a request, and returns each layer's label and seconds."""
        steps = zip(self._labels, self._native.profile(as_source(request)), strict=True)
        layers = itertools.groupby(steps, key=lambda step: step[0])
        return [(label, sum(seconds for _, seconds in layer)) for label, layer in layers]
