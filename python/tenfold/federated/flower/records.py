"""Ciphertexts in Flower's records."""

from __future__ import annotations

from typing import Any, NoReturn

from flwr.app import Array, ArrayRecord

from tenfold.errors import FormatError, MissingKeyError

from ..shared import SharedKey

# The name of an encrypted array, its serialisation type, and the record of the mod's own settings.
NAME = "tenfold"


class _Unreadable(Array):
    """Explains itself to server code that expects numbers. Flower cannot send a subclass."""

    def numpy(self) -> NoReturn:
        raise MissingKeyError(
            "under a SharedKey the server cannot read the model, so it cannot evaluate it or add "
            "noise to it. Do that on the clients, or use a ThresholdKey."
        )


def wrap(data: bytes, *, to_send: bool = True) -> ArrayRecord:
    # The constructor would copy the array, and lose its class.
    record = ArrayRecord()
    record[NAME] = (Array if to_send else _Unreadable)("uint8", (len(data),), NAME, data)
    return record


def unwrap(record: object) -> bytes | None:
    """The ciphertext, if that is what the record holds."""
    if isinstance(record, ArrayRecord) and list(record) == [NAME] and record[NAME].stype == NAME:
        return record[NAME].data
    return None


def as_record(arrays: dict[str, Any]) -> ArrayRecord:
    return ArrayRecord({name: Array(array) for name, array in arrays.items()})


def decrypt(arrays: ArrayRecord, key: SharedKey) -> ArrayRecord:
    """The model in the `arrays` of a result under a shared key."""
    total = unwrap(arrays)
    if total is None:
        raise FormatError("these arrays are not encrypted. Use them as they are.")
    return as_record(key.decrypt(total))
