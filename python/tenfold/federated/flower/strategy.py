"""The server's side."""

from __future__ import annotations

import logging
import secrets
from collections import Counter
from collections.abc import Iterable

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp import strategy as strategies
from flwr.serverapp.strategy import FedAvg, Strategy

from tenfold._storage.stored import restore
from tenfold.errors import Error, FormatError, MissingKeyError, UnsupportedError

from ..aggregation import Aggregator
from ..threshold import ThresholdKey
from .opening import Opener, introduction
from .records import NAME, as_record, unwrap, wrap

_LOG = logging.getLogger("flwr")
_NEED_EACH_UPDATE = (
    strategies.Bulyan,
    strategies.FedMedian,
    strategies.FedTrimmedAvg,
    strategies.FedXgbBagging,
    strategies.FedXgbCyclic,
    strategies.MultiKrum,
    strategies.Krum,
    strategies.QFedAvg,
)


class EncryptedStrategy(Strategy):
    """Makes `FedAvg`, or a strategy built on its mean, add encrypted updates.

    Under a `SharedKey` the model stays encrypted on the server, so `strategy` may not change how
    the mean is used. Under a `ThresholdKey` the parties open each round's mean for the server, and
    have `timeout` seconds to do so. The key is the one that most nodes use, or that `fingerprint`
    names. A round with too few good updates or shares leaves the model as it was.
    """

    def __init__(
        self,
        strategy: FedAvg | None = None,
        *,
        fingerprint: str | None = None,
        timeout: float = 600,
    ) -> None:
        self.strategy = FedAvg() if strategy is None else strategy
        if not isinstance(self.strategy, FedAvg) or isinstance(self.strategy, _NEED_EACH_UPDATE):
            raise UnsupportedError(
                f"{type(strategy).__name__} does not work from the mean alone. Give FedAvg, "
                "FedProx, FedAvgM or a FedOpt strategy; put a wrapper for differential privacy "
                "outside this one."
            )
        self._fingerprint, self._timeout = fingerprint, timeout
        self._key: ThresholdKey | None = None
        self._grid: Grid | None = None
        self._round = 0

    def summary(self) -> None:
        _LOG.info("\t├──> Updates are encrypted by Tenfold")
        self.strategy.summary()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        # A party opens one sum a round in its key's life, and every run counts from 1 again.
        self._grid, self._round = grid, secrets.randbits(63)
        orders = ConfigRecord(
            {
                "step": "train",
                "round": self._round,
                "weighted-by": self.strategy.weighted_by_key,
                "known-key": self._key.fingerprint if self._key else "",
            }
        )
        messages = list(
            self.strategy.configure_train(server_round, _sendable(arrays), config, grid)
        )
        for message in messages:
            message.content[NAME] = orders
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        total, added = self._add(list(replies))
        if not total.ready:
            _LOG.warning("Tenfold: %d updates are too few, so this round is skipped.", total.count)
            return None, None
        about = introduction(added[0])
        if "public-key" in about:
            self._key = restore(bytes(about["public-key"]))
        if self._key is None or self._key.fingerprint != about["fingerprint"]:
            return self._leave_encrypted(total, added)
        if self._grid is None:
            raise FormatError("no round was started. Call configure_train first.")
        try:
            mean = as_record(
                Opener(self._key, self._grid, self._timeout).open(total.to_bytes(), added)
            )
        except Error as error:
            _LOG.warning("Tenfold: this round is skipped: %s", error)
            return None, None
        # The mean of copies of the mean is the mean, so the strategy can go on as usual.
        for reply in added:
            records = {name: record for name, record in reply.content.items() if name != NAME}
            reply.content = RecordDict(records | dict.fromkeys(reply.content.array_records, mean))
        return self.strategy.aggregate_train(server_round, added)

    def _add(self, replies: list[Message]) -> tuple[Aggregator, list[Message]]:
        """The sum, and the replies that are in it."""
        votes = Counter(introduction(reply).get("fingerprint") for reply in replies)
        usual = next((name for name, _ in votes.most_common() if name is not None), None)
        total = Aggregator(round=self._round, fingerprint=self._fingerprint or usual)
        added = []
        for reply in replies:
            try:
                total.add(_update_in(reply))
                added.append(reply)
            except Error as error:
                _LOG.warning("Tenfold: node %d is left out: %s", reply.metadata.src_node_id, error)
        _LOG.info("aggregate_train: added %d of %d encrypted updates", len(added), len(replies))
        return total, added

    def _leave_encrypted(
        self, total: Aggregator, added: list[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        inner = self.strategy
        if type(inner).aggregate_train is not FedAvg.aggregate_train:
            raise MissingKeyError(
                f"{type(inner).__name__} needs the mean, which a SharedKey hides from the server. "
                "Use FedAvg or FedProx, or a ThresholdKey."
            )
        contents = [reply.content for reply in added]
        metrics = inner.train_metrics_aggr_fn(contents, inner.weighted_by_key)
        return wrap(total.to_bytes(), to_send=False), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return self.strategy.configure_evaluate(server_round, _sendable(arrays), config, grid)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        return self.strategy.aggregate_evaluate(server_round, replies)


def _sendable(arrays: ArrayRecord) -> ArrayRecord:
    total = unwrap(arrays)
    return arrays if total is None else wrap(total)


def _update_in(reply: Message) -> bytes:
    if reply.has_error():
        raise Error(reply.error.reason)
    updates = [unwrap(record) for record in reply.content.array_records.values()]
    if len(updates) != 1 or updates[0] is None or "fingerprint" not in introduction(reply):
        raise FormatError("its update is not encrypted. Put EncryptionMod first among its mods.")
    return updates[0]
