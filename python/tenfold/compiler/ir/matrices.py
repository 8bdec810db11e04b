"""The limits on a layer, and sparse matrices whose patterns never depend on the weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from tenfold._util import memory
from tenfold.errors import UnsupportedError

# An index that picks no element and gives zero, as padding does.
ABSENT = -1
MAX_ENTRIES = 2**27
MAX_WEIGHTS = 2**30
_SAMPLED_ROWS = 64
# What an entry of a sparse matrix takes while that is built: a row, a column and a weight, twice.
ENTRY_BYTES = 32
_WORTH_ASKING = 1 << 24

Shape = tuple[int, ...]
Array = NDArray[Any]


def check_entries(count: int, bytes_each: int = 8) -> None:
    """Refuses a matrix of `count` entries that is over the limit or would not fit in memory."""
    if count > MAX_ENTRIES:
        raise UnsupportedError(
            f"a matrix of {count:,} entries is over the limit of 2**27. Use a smaller layer."
        )
    check_weights(count, bytes_each)


def check_weights(count: int, bytes_each: int = 8) -> None:
    """As `check_entries`, for weights that are stored once however often they are used."""
    if count > MAX_WEIGHTS:
        raise UnsupportedError(
            f"a layer of {count:,} weights is over the limit of 2**30. Use a smaller layer."
        )
    if count * bytes_each > _WORTH_ASKING:
        what = f"a layer of {count:,} entries"
        memory.require(count * bytes_each, what, "Use a smaller layer, or more memory.")


def positions(shape: Shape) -> Array:
    """Each element's index in the flattened tensor."""
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def picking_matrix(index: Array, width: int) -> csr_array:
    """Row `i` picks the element `index[i]`, or none for ABSENT."""
    present = index != ABSENT
    starts = np.append(0, np.cumsum(present)).astype(np.int32)
    data = (np.ones(starts[-1]), index[present].astype(np.int32), starts)
    return csr_array(data, shape=(len(index), width))


def _pattern(matrix: csr_array) -> csr_array:
    return csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), shape=matrix.shape)


def _entry_keys(matrix: csr_array) -> Array:
    rows = np.repeat(np.arange(matrix.shape[0], dtype=np.int64), np.diff(matrix.indptr))
    keys: Array = rows * matrix.shape[1] + matrix.indices
    return keys


def compose(outer: csr_array, inner: csr_array) -> csr_array:
    """`outer @ inner`, keeping the entries that scipy would drop for being zero."""
    values: csr_array = outer @ inner
    result: csr_array = _pattern(outer) @ _pattern(inner)
    values.sort_indices()
    if values.nnz == result.nnz:
        return values
    result.sort_indices()
    result.data[:] = 0
    result.data[np.searchsorted(_entry_keys(result), _entry_keys(values))] = values.data
    return result


def total(left: csr_array, right: csr_array) -> csr_array:
    """`left + right`, keeping the entries that scipy would drop for being zero."""
    check_entries(left.nnz + right.nnz, ENTRY_BYTES)
    a, b = left.tocoo(), right.tocoo()
    where = (np.concatenate([a.row, b.row]), np.concatenate([a.col, b.col]))
    return coo_array((np.concatenate([a.data, b.data]), where), shape=left.shape).tocsr()


def stays_sparse(outer: csr_array, inners: Sequence[csr_array], allowed: int) -> bool:
    """Whether `outer` times each of `inners` has at most about so many entries in all."""
    pattern = _pattern(outer)
    bound = sum(np.minimum(pattern @ np.diff(m.indptr), m.shape[1]).sum() for m in inners)
    if bound > MAX_ENTRIES:
        return False
    if bound <= allowed:
        return True
    # The bound ignores overlap, which is most of a convolution of a convolution. The seed is fixed
    # so that a model always compiles to the same graph.
    rows = np.random.default_rng(0).integers(outer.shape[0], size=_SAMPLED_ROWS)
    sampled = sum((pattern[rows] @ _pattern(m)).nnz for m in inners)
    return bool(sampled * outer.shape[0] <= allowed * _SAMPLED_ROWS)
