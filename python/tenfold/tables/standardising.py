"""What the owner encrypts for logistic regression, beside the vectors for queries."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from .blocks import encrypted
from .keys import Keys
from .schema import Field, Schema, Vectors
from .terms import ONE

if TYPE_CHECKING:
    from .reading import Encoded

# These ciphertexts are four times as large, so only columns with few keys have their flags here.
MAX_TESTED_KEYS = 256
MAX_FACTOR = 128
# About `p * (1 - p)`, by which the logistic loss curves less than least squares.
CURVATURE = 0.15


def numbers(vectors: Vectors) -> tuple[int, int]:
    """Under which a block holds a column's factor and shift. They make its term standard."""
    return -2 * vectors.stored[-1].number, -2 * vectors.stored[-1].number - 1


def penalty(scale: float, rows: int) -> float:
    """What scikit-learn's penalty at `C=1` adds to the variance of a term with this scale."""
    return 1 / (CURVATURE * max(rows, 1) * min(max(scale**2, 1e-100), 1e100))


def vectors(schema: Schema, plain: Mapping[int, NDArray[Any]], keys: Keys) -> dict[int, bytes]:
    if keys.own_training is None:
        return {}
    kept = [ONE.number]
    for field, own in schema.vectors.items():
        wanted = None if field.count <= MAX_TESTED_KEYS else field.gaps + field.has_values
        kept += [term.number for term in own.stored[:wanted]]
    return {number: encrypted(plain[number], keys.own_training) for number in kept}


def constants(schema: Schema, columns: Mapping[Field, Encoded], keys: Keys) -> dict[int, bytes]:
    """Means and deviations are secret, so the server gets them encrypted."""
    found: dict[int, bytes] = {}
    for field, column in columns.items():
        values = column.values[column.present]
        if keys.own_training and field.kind in ("number", "boolean") and len(values):
            # The server divides by the root of 1 + added, for the C that it fits with.
            added = penalty(float(field.reach * field.step), len(column.values))
            variance = (values.var() + added) / (1 + added)
            factor = min(1 / math.sqrt(variance), MAX_FACTOR) if values.var() else 0.0
            both = [
                keys.own_training.encrypt(x).to_bytes() for x in (factor, factor * values.mean())
            ]
            found |= zip(numbers(schema.vectors[field]), both, strict=True)
    return found
