"""What the stored files hold in the clear. Add to these, and never change one."""

from typing import Any

import numpy as np

PASSPHRASE = "throwaway café"

WEIGHTS, BIAS = np.array([[0.5, -1.0], [0.25, 0.75]]), np.array([0.5, -0.25])
INPUTS = np.array([[0.5, -0.75], [-1.0, 0.25], [0.125, 1.0]])
REALS = np.array([[0.5, -1.25, 1.0], [0.75, 0.0, -0.25]])
TABLE = np.arange(15).reshape(3, 5) / 16 + 0.25
WHOLE = np.array([3, -2, 0, 1])
DECIMALS = np.array([12.5, -0.1, 99.9])
UPDATES = [
    {"bias": np.array([0.5, -0.25], np.float32), "weight": WEIGHTS},
    {"bias": np.array([-1.0, 0.75], np.float32), "weight": -WEIGHTS.T},
]
UPDATE_WEIGHTS = [1, 3]
# By dtype.
INTEGERS = {"uint8": 201, "int16": -12345, "bool": True, "message": 11, "crt": 77}
SIGNED = [-100, 27]
# What a tree gives each of INPUTS.
LEAVES = [1.5, -2.0, 0.25]
# The first and the last are near the query.
EMBEDDINGS, QUERY, PAYLOAD = [[3.0, 0.5], [-1.0, 2.0], [1.0, 0.0]], [2.0, 0.1], [7, 8, 255]
RANGES = {"a": (-2, 2), "b": (-2, 2)}


def network(x: Any) -> Any:
    return (x * x) @ WEIGHTS + BIAS


def affine(x: Any) -> Any:
    return x @ WEIGHTS + BIAS


def squared(x: Any) -> Any:
    return x @ x


def iterated(x: Any) -> Any:
    """Too deep for any ring."""
    for _ in range(70):
        x = x * x * 0.5 - 0.6
    return x


def high_power(x: Any) -> Any:
    """Deep enough for a ring that is larger than its reply needs."""
    return (x * 0.25 + 0.75) ** 64


def outline(keys: bytes) -> str:
    """What is not random in a set of keys: each `SwitchKey`, and the other messages' lengths."""
    parts, place = [], 12
    while place < len(keys):
        length = int.from_bytes(keys[place : place + 4], "little")
        is_header = length < 32
        parts.append(
            f"\n{keys[place + 4 : place + 4 + length].hex()}:" if is_header else str(length)
        )
        place += 4 + length + 16
    return " ".join(parts).replace(" \n", "\n")


RECORDS = {"ward": ["a", "b", "a", "a"], "dose": [0.5, 1.5, None, 0.2]}
