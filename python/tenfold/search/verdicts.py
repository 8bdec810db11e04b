"""From steps to a reply, and from a decrypted reply to an answer that is sure.

A row's *step* `p` is above one half if it matches, unless it is within `doubt` of one half. Nothing
here assumes that `p` is near 0 or 1: how far it is from those is measured, and sent along.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._util.conversion import Floats
from ..array.array import EncryptedArray
from ..errors import FormatError, RangeError
from .diagonals import window_sums

# The contexts' bound. A count may exceed it, since the primes leave 2^12 times as much room.
BOUND = 1 << 14
# The noise of a sum over more records would leave more than one whole number.
MAX_COUNTED = 1 << 21
# Beyond this, no step could be sure.
MAX_DOUBT = 0.4
# A byte is held as a number within 1, in steps of this.
_BYTE = 1 / 128
# The server's noise, which covers what is left of the rows that do not match.
_COUNT_COVER = 1 / 64
_ROW_COVER = 1 / 8192
# An array's error is 24 deviations, for its long tails. A sum of hundreds is normal, and needs 8.
_SUMMED = 1 / 3


@dataclass(frozen=True)
class Errors:
    """How far a step may be from its true value, and a value of the reply from its formula."""

    doubt: float
    noise: float


def _uniform(limit: float, shape: tuple[int, ...] = ()) -> Floats:
    words = np.frombuffer(os.urandom(4 * math.prod(shape)), np.int32)
    return np.asarray(words.reshape(shape) * (limit / 2**31), np.float64)


def tally(
    steps: Iterable[tuple[EncryptedArray, int]], unit: float, rotation: float
) -> tuple[list[EncryptedArray], Errors]:
    """The sums of `3p² - 2p³` and of `8p²(1 - p)²`, over blocks that each have so much room.

    For any real `p`, the first differs from `p > 1/2` by at most the second. `unit` and `rotation`
    are the noise of a rescale and of a rotation.
    """
    by_room: dict[int, list[EncryptedArray]] = {}
    doubt, rows = 0.0, 0
    for p, room in steps:
        square = p * p
        # Whole factors are free, and before a product they do not multiply its noise.
        twice = (p - square) * 2
        terms = [square * (3 - p * 2), twice * (twice * 2)]
        earlier = by_room.get(room)
        by_room[room] = [a + b for a, b in zip(earlier, terms, strict=True)] if earlier else terms
        doubt, rows = max(doubt, p.error), rows + room
    totals = []
    for which in range(2):
        first, *rest = (window_sums(terms[which], 1, room) for room, terms in by_room.items())
        totals.append(sum(rest, first) + _uniform(_COUNT_COVER))
    # In a row's first term, the square's noise is tripled and two more rescales add theirs.
    noise = _SUMMED * math.hypot(unit * math.sqrt(11 * rows), rotation * math.sqrt(sum(by_room)))
    return totals, Errors(doubt, noise + _COUNT_COVER)


def count_between(totals: Sequence[float], errors: Errors, rows: int) -> tuple[int, int]:
    """The fewest and the most rows that may match."""
    # A step within its doubt of one half may stand for either, and this factor covers both.
    factor = (1 + 3 * errors.doubt) / (1 - 4 * errors.doubt**2) ** 2
    centre, reach = totals[0], factor * (totals[1] + errors.noise) + errors.noise
    fewest, most = max(math.ceil(centre - reach), 0), min(math.floor(centre + reach), rows)
    if fewest > most:
        raise FormatError("the reply decrypts to an impossible count. Discard it.")
    return fewest, most


def as_slots(data: NDArray[np.uint8], room: int, slots: int) -> Floats:
    """A block's rows of bytes. Each copy of a record in a ciphertext takes another of its bytes."""
    values = np.zeros(payload_shape(data.shape[1], room, slots))
    values.reshape(-1, room)[: data.shape[1], : len(data)] = data.T * _BYTE - 1
    return values


def payload_shape(width: int, room: int, slots: int) -> tuple[int, int]:
    return -(-width * room // slots), slots


def select(p: EncryptedArray, payload: EncryptedArray | None) -> list[EncryptedArray]:
    """`p²`, and its product with the payload. The reader divides one by the other."""
    weight = p * p
    parts = [weight] if payload is None else [weight, payload * weight]
    return [part + _uniform(_ROW_COVER, part.shape) for part in parts]


def selection_errors(doubt: float, unit: float) -> Errors:
    """A weight has one rescale's noise, and so has a product."""
    return Errors(doubt, unit + _ROW_COVER)


def matches(weights: Floats, errors: Errors) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which rows surely match, and which may."""
    sure = weights > (0.5 + errors.doubt) ** 2 + errors.noise
    return sure, weights >= (0.5 - errors.doubt) ** 2 - errors.noise


def as_bytes(products: Floats, weights: Floats, errors: Errors) -> NDArray[np.uint8]:
    """By byte and row. Copies of a row differ in their noise, so each has its own weight."""
    weights = weights[np.arange(len(products)) % len(weights)]
    # A weight's own noise cancels in the quotient, and the payload's is not magnified by it.
    if not (errors.noise + _ROW_COVER < weights * (_BYTE / 2 - 2 * errors.noise)).all():
        raise RangeError(
            "a record is too near the threshold for its payload to be read. Pass "
            'near="exclude", or lower the threshold.'
        )
    data = np.rint((products / weights + 1) / _BYTE)
    if not ((data >= 0) & (data < 256)).all():
        raise FormatError("the reply decrypts to impossible values. Discard it.")
    return data.astype(np.uint8)
