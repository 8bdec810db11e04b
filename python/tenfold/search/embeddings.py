"""Users' embeddings as rows of length one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._util import memory
from .._util.conversion import Floats, as_table
from ..errors import RangeError, ShapeError


def _table(values: Any, what: str) -> Floats:
    """Also of a sparse matrix, and of a series that holds a vector in each cell."""
    if hasattr(values, "toarray"):
        memory.require(8 * math.prod(values.shape), f"making {what} dense", "Give fewer rows.")
        values = values.toarray()
    for method in ("to_list", "to_pylist"):
        if hasattr(values, method) and not hasattr(values, "columns"):
            values = getattr(values, method)()
    return as_table(values, what)


def unit_rows(embeddings: Any, dimension: int) -> Floats:
    rows = _table(embeddings, "the embeddings")
    if rows.shape == (0,):
        return np.zeros((0, dimension))
    if rows.shape[1:] != (dimension,):
        raise ShapeError(
            f"the embeddings have shape {rows.shape}. Give a row of {dimension} numbers for each "
            "record."
        )
    return _normalised(rows, "embedding {}")


def unit_vector(embedding: Any, dimension: int) -> Floats:
    row = _table(embedding, "the query")
    if row.shape not in ((dimension,), (1, dimension)):
        raise ShapeError(
            f"the query has shape {row.shape}. Give one embedding of {dimension} numbers."
        )
    return _normalised(row.reshape(1, dimension), "the query").ravel()


def _normalised(rows: Floats, name: str) -> Floats:
    largest = np.abs(rows).max(axis=1, keepdims=True)
    if (bad := np.flatnonzero(~np.isfinite(largest))).size:
        raise RangeError(f"{name.format(bad[0])} holds NaN or infinity. Replace it, or drop it.")
    if (bad := np.flatnonzero(largest == 0)).size:
        raise RangeError(
            f"{name.format(bad[0])} is all zeros, so it has no cosine. Replace it, or drop it."
        )
    # Squares of the values as they came could overflow or vanish.
    scaled: Floats = rows / largest
    scaled /= np.linalg.norm(scaled, axis=1, keepdims=True)
    return scaled
