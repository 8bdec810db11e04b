"""Variances, covariances and norms.

A variance is taken as the mean of the squares less the square of the mean. That needs no broadcast,
and in fixed point the difference loses nothing.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from .._native import Operation
from ..errors import RangeError, ShapeError, UnsupportedError
from . import ranges, roots
from .contractions import contract
from .operands import axis_indices, is_bootstrapped, is_encrypted, is_moderate, is_traced
from .polynomials import with_depth

if TYPE_CHECKING:
    from .array import EncryptedArray

Axes = tuple[int, ...]


def _scaled_sum(x: EncryptedArray, axes: Axes, keepdims: bool, factor: float) -> EncryptedArray:
    weight = x._scheme._plain(factor, "the factor")
    return contract(x, Operation.sum(x.shape, axes, bool(keepdims)), weight)


def _freedom(count: int, ddof: Any) -> Any:
    """What a sum of so many squared deviations is divided by."""
    if not is_moderate(ddof):
        raise RangeError(f"ddof is {ddof!r}. Give a number, such as 0 or 1.")
    if count <= max(ddof, 0):
        raise ShapeError(
            f"{count} values leave no degrees of freedom at ddof={ddof}. Check the shape and axis."
        )
    return count - (int(ddof) if ddof % 1 == 0 else float(ddof))


def _is_exact(x: EncryptedArray) -> bool:
    return not (ranges.is_real(x) or is_traced(x))


def _in_one_go(x: EncryptedArray, levels: int, what: str) -> EncryptedArray:
    """Sums of squares may be beyond the bound, so they must not be left to be bootstrapped."""
    return with_depth(x, levels, what) if is_bootstrapped(x) else x


def _largest_variance(x: EncryptedArray, count: int, freedom: float) -> float:
    """Values within an interval deviate from their mean by half its width at most, on average."""
    low, high = ranges.true_range(x)
    return (high - low) * (high - low) / 4 * count / freedom


def _variance(
    x: EncryptedArray, axes: Axes, keepdims: bool, freedom: float, factor: float
) -> EncryptedArray:
    """`factor` times the variance of a real or a traced array."""
    if is_traced(x):
        # The compiler folds the centring away, and the ranges of deviations are narrower.
        return _scaled_sum((x - x.mean(axes, keepdims=True)) ** 2, axes, keepdims, factor / freedom)
    x, count = _in_one_go(x, 2, "this variance"), math.prod(x.shape[axis] for axis in axes)
    mean = _scaled_sum(x, axes, keepdims, math.sqrt(factor / (count * freedom)))
    result = _scaled_sum(x * x, axes, keepdims, factor / freedom) - mean * mean
    error = ranges.bounds(result).error
    return ranges.narrowed(result, -error, factor * _largest_variance(x, count, freedom) + error)


def var(x: EncryptedArray, axis: Any, ddof: Any, keepdims: bool) -> EncryptedArray:
    axes = axis_indices(axis, x.ndim)
    count = math.prod(x.shape[index] for index in axes)
    freedom = _freedom(count, ddof)
    if not _is_exact(x):
        return _variance(x, axes, keepdims, freedom, 1.0)
    share = x._scheme._reciprocal(count * Fraction(freedom))
    total = x.sum(axes, keepdims=keepdims)
    result: EncryptedArray = ((x * x).sum(axes, keepdims=keepdims) * count - total * total) * share
    return result


def std(x: EncryptedArray, axis: Any, ddof: Any, keepdims: bool) -> EncryptedArray:
    axes = axis_indices(axis, x.ndim)
    count = math.prod(x.shape[index] for index in axes)
    freedom = _freedom(count, ddof)
    return roots.root(
        x,
        lambda factor: _variance(x, axes, keepdims, freedom, factor),
        lambda: _largest_variance(x, count, freedom),
        "a standard deviation",
    )


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> EncryptedArray:
    axes = axis_indices(axis, x.ndim)
    if not (axis is None and ord is None) and len(axes) not in (1, 2):
        raise ShapeError(f"a norm is taken over one axis or two, not {len(axes)}. Give axis=.")
    euclidean = (None, 2) if len(axes) == 1 else (None, "fro", "f")
    if not (ord is None or np.isscalar(ord)) or ord not in euclidean:
        kind = "vector" if len(axes) == 1 else "matrix"
        raise UnsupportedError(
            f"numpy.linalg.norm does not support ord={ord!r} for an encrypted {kind}, only the "
            "root of the sum of the squares. Leave ord out, or write it with abs and sum."
        )

    def squares(factor: float) -> EncryptedArray:
        fresh = _in_one_go(x, 2, "this norm")
        return _scaled_sum(fresh * fresh, axes, keepdims, factor)

    def largest() -> float:
        magnitude = max(map(abs, ranges.true_range(x)))
        return math.prod(x.shape[index] for index in axes) * magnitude * magnitude

    return roots.root(x, squares, largest, "a norm")


def cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None
) -> EncryptedArray:
    given = [x for x in (m, y) if x is not None]
    scheme = next(x for x in given if is_encrypted(x))._scheme
    tables: list[Any] = [x if is_encrypted(x) else scheme._plain(x, "an operand") for x in given]
    if any(x.ndim > 2 for x in tables) or (is_moderate(ddof) and ddof % 1):
        raise ShapeError("cov takes arrays of up to two axes, and a whole ddof. Give such.")
    # The axis of the observations. It is left where it is, since a transpose may take a level.
    axis = 1 if rowvar else 0
    for index, own in enumerate(tables):
        if own.ndim < 2 or (index and not rowvar and len(own) == 1):
            tables[index] = own.reshape((1, own.size) if rowvar else (own.size, 1))
    x: Any = np.concatenate(tables, axis=1 - axis) if y is not None else tables[0]
    count, ddof = x.shape[axis], (0 if bias else 1) if ddof is None else ddof
    freedom = _freedom(count, ddof)
    if x.shape[1 - axis] == 1:
        return var(x, None, ddof, keepdims=False)

    def products(table: EncryptedArray) -> EncryptedArray:
        result: EncryptedArray = np.tensordot(table, table, (axis, axis))  # type: ignore[assignment]
        return result

    if is_traced(x):
        traced: EncryptedArray = products(x - x.mean(axis, keepdims=True)) * (1 / freedom)
        return traced
    if _is_exact(x):
        share = scheme._reciprocal(count * freedom)
        exact: EncryptedArray = (products(x) * count - products(x.sum(axis, keepdims=True))) * share
        return exact
    x = _in_one_go(x, 3, "this covariance")
    means = _scaled_sum(x, (axis,), True, math.sqrt(1 / (count * freedom)))
    result = products(x) * (1 / freedom) - products(means)
    largest = _largest_variance(x, count, freedom) + ranges.bounds(result).error
    return ranges.narrowed(result, -largest, largest)
