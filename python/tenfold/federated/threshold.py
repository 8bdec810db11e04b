"""A key whose secret nobody holds."""

from __future__ import annotations

import pathlib
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from .. import _native
from .._storage.stored import OPENERS, Path, Source, Storable, as_path, as_source, each_source
from .._util.conversion import whole_number
from .._util.security import SecurityWarning
from ..errors import FormatError, MissingKeyError, RangeError, UnsupportedError
from .bounds import Bound
from .keys import Key, as_terms
from .updates import unflatten


class Party(Storable):
    """One party's side of making a `ThresholdKey`: `hello`, then `deal`, then `finish`.

    All parties give the same arguments but for `party`, which counts from 0. `clients` defaults to
    `parties`, and `min_clients` to `threshold` but at least 3. `flooding` is the statistical
    security of a share in bits. The rest are as for `SharedKey`. A saved party is secret.
    """

    def __init__(
        self,
        party: int,
        *,
        parties: int,
        threshold: int,
        clients: int | None = None,
        bound: Bound = 1.0,
        bits: int = 16,
        max_weight: int = 1,
        min_clients: int | None = None,
        flooding: int = 64,
        security: int = 128,
    ) -> None:
        if not whole_number(parties, "parties"):
            raise RangeError("parties is 0. Give 2 or more.")
        clients = parties if clients is None else whole_number(clients, "clients", 1 << 31)
        if min_clients is None:
            min_clients = min(clients, max(3, whole_number(threshold, "threshold")))
        terms = as_terms(
            bound,
            clients=clients,
            min_clients=min_clients,
            bits=bits,
            max_weight=max_weight,
            parties=parties,
            threshold=threshold,
            flooding=flooding,
            security=security,
            masked=True,
        )
        self._native = _native.Party(terms, whole_number(party, "party"))

    @classmethod
    def _wrap(cls, native: _native.Party) -> Party:
        party = cls.__new__(cls)
        party._native = native
        return party

    def hello(self) -> bytes:
        """The first message, for every party."""
        return self._native.hello()

    def deal(self, hellos: Iterable[Source]) -> bytes:
        """The second message, for every party. It takes all the hellos, this party's included."""
        return self._native.deal(list(each_source(hellos)))

    def finish(self, deals: Iterable[Source]) -> ThresholdKey:
        """This party's key, from all the deals. Compare whole fingerprints before using it."""
        key = ThresholdKey._wrap(self._native.finish(list(each_source(deals))))
        key._warn_if_unmasked()
        return key

    def _store(self, path: str | None) -> bytes:
        return self._native.store(path)

    def __repr__(self) -> str:
        return f"<Party {self._native.index} of {self._native.terms['parties']}>"


class ThresholdKey(Key):
    """Encrypts as a `SharedKey` does, but opening a sum takes `threshold` of its `parties`.

    A party's key holds its share of the secret, which `save`, `to_bytes` and pickling write. It
    must remember which sums it has answered: once saved or loaded, it does so in the file `ledger`.

    It has a `SharedKey`'s attributes, and `parties`, `threshold`, `flooding` and `party`, which is
    None for a public key. `masked` is false for a key from before shares were masked.
    """

    def __init__(self, *_: object, **__: object) -> None:
        raise UnsupportedError(
            "a ThresholdKey is made by its parties together. Use federated.Party, or "
            "ThresholdKey.simulate to try one out in a single process."
        )

    def _adopt(self, native: _native.ThresholdKey) -> None:
        super()._adopt(native)
        settings = self._encryptor.terms
        self.parties, self.threshold = settings["parties"], settings["threshold"]
        self.flooding, self.masked = settings["flooding"], settings["masked"]
        self.fingerprint = native.fingerprint.hex()
        self.party = native.party
        self.ledger: Path | None = None

    @classmethod
    def _loaded(cls, native: _native.ThresholdKey, source: Source) -> ThresholdKey:
        key = super()._loaded(native, source)
        key._warn_if_unmasked(stacklevel=5)
        return key

    def _warn_if_unmasked(self, stacklevel: int = 3) -> None:
        """When all parties must answer, a share is one of a fixed sum, and flooding hides it."""
        if not self.masked and self.threshold < self.parties:
            warnings.warn(
                f"the threshold key {self.fingerprint[:8]} must be rotated: its shares are not "
                f"masked, so the server and fewer than {self.threshold} parties can recover its "
                "secret from them. Upgrade every party, call key.rotate(), and make a new key.",
                SecurityWarning,
                stacklevel,
            )

    @classmethod
    def simulate(cls, parties: int, threshold: int, **settings: Any) -> list[ThresholdKey]:
        """Every party's key, for trials: this process sees them all, so it can open anything."""
        group = [
            Party(index, parties=parties, threshold=threshold, **settings)
            for index in range(max(1, whole_number(parties, "parties")))
        ]
        hellos = [party.hello() for party in group]
        deals = [party.deal(hellos) for party in group]
        return [party.finish(deals) for party in group]

    def public(self) -> ThresholdKey:
        """A key that encrypts, refreshes and combines shares, and holds no secret."""
        return self._wrap(self._native.public())

    def share(self, total: Source, parties: Iterable[int]) -> bytes:
        """This party's part in opening `total` together with exactly `parties`, itself included.

        A party answers a sum once, and one sum a round. To try again with others, `refresh` first.
        """
        if not isinstance(parties, Iterable):
            raise FormatError(f"parties is {parties!r}. Give a list of the parties' numbers.")
        named = [whole_number(party, "a party's number") for party in parties]
        self._warn_if_unmasked()
        ledger = None if self.ledger is None else as_path(self.ledger)
        share: bytes = self._native.share(as_source(total), named, ledger)
        return share

    def decrypt(self, total: Source, shares: Iterable[Source] = (), *, labels: bool = False) -> Any:
        """The weighted mean. It takes no secret: whoever has `total` and the shares learns it.

        With `labels`, the mean of Series or data frames always has their labels.
        """
        return unflatten(self._open(total, shares), labelled=labels)

    def _open(self, total: Source, shares: Iterable[Source]) -> _native.Mean:
        mean: _native.Mean = self._native.decrypt(as_source(total), list(each_source(shares)))
        return mean

    def refresh(self, total: Source) -> bytes:
        """The same sum under fresh randomness, for another try after a party dropped out."""
        refreshed: bytes = self._native.refresh(as_source(total))
        return refreshed

    def rotate(self) -> Party:
        """Starts the set-up of a new key with the same settings. Every party must do so."""
        if self.party is None:
            raise MissingKeyError("this key is public. The parties rotate it, each with its own.")
        terms = self._encryptor.terms
        terms["masked"] = True
        return Party._wrap(_native.Party(terms, self.party))

    def _keep_records_in(self, folder: pathlib.Path) -> None:
        if self.party is not None and self.ledger is None:
            self.ledger = folder / f"tenfold-{self.fingerprint}-{self.party}.ledger"

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]:  # type: ignore[override]
        return *super().__reduce__(), {"ledger": self.ledger}

    def __repr__(self) -> str:
        holder = "public" if self.party is None else f"party {self.party}"
        return self._describe(f"{holder}, {self.threshold} of {self.parties} open, ")


OPENERS[_native.Party] = lambda native, _: Party._wrap(native)
OPENERS[_native.ThresholdKey] = ThresholdKey._loaded
