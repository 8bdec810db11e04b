"""Asking the nodes that are parties to open a sum."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import Any

from flwr.app import ConfigRecord, Message, MessageType, RecordDict
from flwr.serverapp import Grid

from tenfold.errors import MissingKeyError

from ..threshold import ThresholdKey
from .records import NAME, unwrap, wrap

_LOG = logging.getLogger("flwr")


def introduction(reply: Message) -> dict[str, Any]:
    """What a node's mod says of its key."""
    return {} if reply.has_error() else dict(reply.content.config_records.get(NAME, {}))


class Opener:
    def __init__(self, key: ThresholdKey, grid: Grid, timeout: float) -> None:
        self._key, self._grid, self._timeout = key, grid, timeout
        self._nodes: dict[int, int] = {}

    def _ask(self, nodes: Iterable[int], content: RecordDict) -> list[Message]:
        # Training is the one type of message that every app has a handler, and so mods, for.
        messages = [Message(content, node, MessageType.TRAIN) for node in nodes]
        return (
            list(self._grid.send_and_receive(messages, timeout=self._timeout)) if messages else []
        )

    def _note_parties(self, replies: Iterable[Message]) -> None:
        for reply in replies:
            about = introduction(reply)
            party = about.get("party", -1)
            if about.get("fingerprint") == self._key.fingerprint and party in range(
                self._key.parties
            ):
                self._nodes.setdefault(party, reply.metadata.src_node_id)

    def open(self, total: bytes, trained: list[Message]) -> Any:
        """Tries the nodes that trained first, and others in place of any that do not answer."""
        self._note_parties(trained)
        seen = {reply.metadata.src_node_id for reply in trained}
        others = [node for node in self._grid.get_node_ids() if node not in seen]
        asked = total
        while True:
            if len(self._nodes) < self._key.threshold:
                orders = ConfigRecord({"step": "introduce", "known-key": self._key.fingerprint})
                self._note_parties(self._ask(others, RecordDict({NAME: orders})))
                others = []
            parties = sorted(self._nodes)[: self._key.threshold]
            if len(parties) < self._key.threshold:
                raise MissingKeyError(
                    f"only the parties {parties} answer, and opening takes {self._key.threshold}."
                )
            shares = self._collect(asked, parties)
            if len(shares) == len(parties):
                return self._key.decrypt(asked, shares)
            asked = self._key.refresh(total)

    def _collect(self, total: bytes, parties: list[int]) -> list[bytes]:
        """The shares that came. The parties that gave none are not asked again."""
        orders = ConfigRecord({"step": "share", "parties": parties})
        nodes = [self._nodes[party] for party in parties]
        replies = self._ask(nodes, RecordDict({"sum": wrap(total), NAME: orders}))
        shares = {
            reply.metadata.src_node_id: share
            for reply in replies
            if reply.metadata.src_node_id in nodes
            and not reply.has_error()
            and (share := unwrap(reply.content.get("share")))
        }
        for party, node in zip(parties, nodes, strict=True):
            if node not in shares:
                _LOG.warning("Tenfold: party %d gave no share.", party)
                del self._nodes[party]
        return list(shares.values())
