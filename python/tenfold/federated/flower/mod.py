"""The client's side."""

from __future__ import annotations

import logging
import os
import pathlib
from collections.abc import Callable
from math import prod
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MessageType, RecordDict
from flwr.app import Error as Failure
from flwr.common.constant import ErrorCode

from tenfold._storage.stored import Path, restore
from tenfold.errors import Error, FormatError, MissingKeyError

from ..shared import SharedKey
from ..threshold import ThresholdKey
from ..updates import has_own_bounds, unflatten
from .failures import FailureRecord
from .records import NAME, as_record, unwrap, wrap

KEY_SETTING = "tenfold-key"
_LOG = logging.getLogger("flwr")

AnyKey = SharedKey | ThresholdKey
Next = Callable[[Message, Context], Message]


class EncryptionMod:
    """Encrypts what a client trains, and decrypts what it is sent. Put it first among the mods.

    `key` is a key or its path; by default, the path in the node's setting `tenfold-key`. With
    `clip`, values beyond the key's bound are cut to it. An update never leaves unencrypted.

    Once a decryption has failed, the mod refuses that key for good. It records that beside the
    key's file, in Flower's home folder, and in the folder `state` if there is one. A threshold
    key that has no ledger file keeps one in `state`.
    """

    def __init__(
        self, key: AnyKey | Path | None = None, *, clip: bool = False, state: Path | None = None
    ) -> None:
        self._key, self._clip, self._state = key, clip, state

    def __call__(self, message: Message, context: Context, call_next: Next) -> Message:
        try:
            return self._handle(
                message, self._find_key(context), lambda: call_next(message, context)
            )
        except Error as error:
            # Whether and how decryption or a range check fails depends on secrets.
            _LOG.error("Tenfold: %s", error)
            reason = "Tenfold refused this message. The node's own log says why."
            return Message(Failure(ErrorCode.MOD_FAILED_PRECONDITION, reason), reply_to=message)

    def _find_key(self, context: Context) -> AnyKey:
        key: object = self._key if self._key is not None else context.node_config.get(KEY_SETTING)
        if isinstance(key, str | os.PathLike):
            key = restore(key)
        if not isinstance(key, SharedKey | ThresholdKey):
            raise MissingKeyError(
                "the node has no federated key. Give EncryptionMod one, or start the node with "
                f"--node-config '{KEY_SETTING}=\"PATH\"'."
            )
        return key

    def _handle(self, message: Message, key: AnyKey, run_app: Callable[[], Message]) -> Message:
        if isinstance(key, SharedKey):
            FailureRecord(key, self._state).check()
        elif self._state is not None:
            key._keep_records_in(pathlib.Path(self._state))
        orders: dict[str, Any] = dict(message.content.config_records.get(NAME, {}))
        step = orders.get("step")
        if step in ("introduce", "share"):
            return Message(_help_to_open(message.content, orders, key), reply_to=message)
        training = message.metadata.message_type.partition(".")[0] == MessageType.TRAIN
        if training and step != "train":
            raise FormatError(
                "the server asks for an unencrypted update. Wrap its strategy in EncryptedStrategy."
            )
        # Flower's own mods refuse a second ConfigRecord.
        records = {name: record for name, record in message.content.items() if name != NAME}
        for name, record in records.items():
            if (total := unwrap(record)) is not None:
                records[name] = self._decrypt(total, key)
        message.content = RecordDict(records)
        if not training:
            return run_app()

        arrays = [a for record in message.content.array_records.values() for a in record.values()]
        wanted = 0 if key.precomputed else sum(prod(array.shape) for array in arrays)
        filling = key.precompute(min(wanted, 1 << 26), background=True)
        try:
            reply = run_app()
        finally:
            filling.cancel()
        if not reply.has_error():
            reply.content = self._encrypt(reply.content, orders, key, message.metadata.dst_node_id)
        return reply

    def _decrypt(self, total: bytes, key: AnyKey) -> ArrayRecord:
        if not isinstance(key, SharedKey):
            raise MissingKeyError("the model is under a SharedKey. Give this node that key.")
        failures = FailureRecord(key, self._state)
        with failures.prepared() as record_failure:
            mean = key._native.decrypt(total, record_failure)
        # Otherwise messages sent side by side would each get an answer of their own.
        failures.check()
        if not mean.container.startswith("dict"):
            raise FormatError("the model's tensors have no names. Encrypt a dict of arrays.")
        # A larger bound would scale the model up, until the trained one is refused or is not.
        if not has_own_bounds(mean.tensors, key.bounds):
            raise FormatError("the model's bounds are not the key's. Someone has altered it.")
        return as_record(unflatten(mean, labelled=False))

    def _encrypt(
        self, content: RecordDict, orders: dict[str, Any], key: AnyKey, node: int
    ) -> RecordDict:
        weighted_by = orders["weighted-by"]
        weights: list[Any] = [
            m[weighted_by] for m in content.metric_records.values() if weighted_by in m
        ]
        if len(content.array_records) != 1 or len(weights) != 1:
            raise FormatError(
                f"a reply to training must hold one ArrayRecord, and one {weighted_by!r} metric."
            )
        ((name, record),) = content.array_records.items()
        update = {tensor: array.numpy() for tensor, array in record.items()}
        encrypted = key.encrypt(
            update, round=orders["round"], client=node, weight=weights[0], clip=self._clip
        )
        return RecordDict({**content, name: wrap(encrypted), NAME: _introduction(key, orders)})


def _introduction(key: AnyKey, orders: dict[str, Any]) -> ConfigRecord:
    about = ConfigRecord({"fingerprint": key.fingerprint})
    if isinstance(key, ThresholdKey):
        if key.party is not None:
            about["party"] = key.party
        if orders.get("known-key") != key.fingerprint:
            about["public-key"] = key.public().to_bytes()
    return about


def _help_to_open(content: RecordDict, orders: dict[str, Any], key: AnyKey) -> RecordDict:
    if orders["step"] == "introduce":
        return RecordDict({NAME: _introduction(key, orders)})
    total = unwrap(content.get("sum"))
    if total is None or not isinstance(key, ThresholdKey):
        raise MissingKeyError("the server asks for a share. Give this node its ThresholdKey.")
    return RecordDict({"share": wrap(key.share(total, orders["parties"]))})
