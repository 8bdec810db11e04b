"""Alters one value of a message, and keeps it valid Protocol Buffers or JSON."""

import json
import math
import struct
from random import Random
from typing import Any

from seeds import field, varint

NUMBERS = [0, 1, 2, 3, 7, 63, 64, 65, 255, 4096, 2**16, 2**20, 2**31, 2**32 - 1, 2**63, 2**64 - 1]
REALS = [0.0, -1.0, 0.5, 1e-300, 1e18, 1e300, -1e300, math.inf, math.nan]
OTHERS: list[Any] = [None, True, "", "x", [], {}, [[]], [None], -1, 10**400]
# Longer values are coefficients, which any bytes may be.
_DESCRIPTION_BYTES = 1 << 16


def _varint(data: bytes, at: int) -> tuple[int, int]:
    end = next(i for i in range(at, at + 10) if data[i] < 128) + 1
    return sum((byte & 127) << 7 * i for i, byte in enumerate(data[at:end])), end


def _fields(data: bytes) -> list[tuple[int, bytes]] | None:
    """Each field's key and value, or None if this is no message."""
    found, at = [], 0
    try:
        while at < len(data):
            key, start = _varint(data, at)
            if key & 7 in (0, 2):
                length, end = _varint(data, start)
                start, at = (end, end + length) if key & 7 else (start, end)
            else:
                at = start + {1: 8, 5: 4}[key & 7]
            found.append((key, data[start:at]))
    except (LookupError, StopIteration):
        return None
    return found if at == len(data) and found and min(found)[0] >= 8 else None


def _in_json(value: Any, random: Random) -> Any:
    if isinstance(value, dict | list) and value and random.random() < 0.9:
        place = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if random.random() < 0.08:
            del value[place]
        elif isinstance(value, list) and random.random() < 0.08:
            value.append(value[place])
        else:
            value[place] = _in_json(value[place], random)
        return value
    near = [value + 1, value - 1, -value] if isinstance(value, int | float) else OTHERS
    return random.choice(random.choice([NUMBERS, REALS, OTHERS, near]))


def mutated(data: bytes, random: Random) -> bytes:
    if data[:2] == b'{"':
        return json.dumps(_in_json(json.loads(data), random)).encode()
    if (fields := _fields(data)) is None or random.random() < 0.03:
        at = random.randrange(min(len(data), 256) + 1)
        new = random.choice([b"", varint(random.choice(NUMBERS)), random.randbytes(1)])
        return data[:at] + new + data[at + 1 :] * (random.random() < 0.9)
    weights = [1 + math.log2(1 + len(own) * (len(own) < _DESCRIPTION_BYTES)) for _, own in fields]
    (at,), choice = random.choices(range(len(fields)), weights), random.random()
    key, value = fields[at]
    if choice < 0.1:
        fields[at : at + 1] = [fields[at]] * random.choice([0, 2])
    elif choice < 0.15:
        # A field that is zero is left out.
        fields.append((random.randrange(1, 24) << 3, varint(random.choice(NUMBERS))))
    elif key & 7 == 0:
        near = _varint(value, 0)[0] + random.choice([-1, 1])
        fields[at] = key, varint(random.choice([random.choice(NUMBERS), near % 2**64]))
    elif key & 7 == 1:
        fields[at] = key, struct.pack("<d", random.choice(REALS))
    else:
        fields[at] = key, mutated(value, random) if key & 7 == 2 else random.randbytes(4)
    return b"".join(field(k >> 3, own) if k & 7 == 2 else varint(k) + own for k, own in fields)
