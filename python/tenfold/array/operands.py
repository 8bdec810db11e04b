"""Checks of operands, shapes and axes, with Tenfold's errors in place of NumPy's."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeGuard, cast

import numpy as np

from ..errors import Error, IndexingError, ShapeError
from .packing import Shape

if TYPE_CHECKING:
    from .array import EncryptedArray


def is_encrypted(value: object) -> TypeGuard[EncryptedArray]:
    # The class itself cannot be imported here: it is built on this module.
    return hasattr(type(value), "_view")


def is_traced(value: object) -> bool:
    return is_encrypted(value) and value._scheme.is_tracing


def is_bootstrapped(value: object) -> bool:
    """Whether it is an array whose context has no limit on depth."""
    return is_encrypted(value) and not is_traced(value) and value._scheme.depth is None


def is_moderate(value: Any) -> bool:
    """Whether it is one real number, and well within a double's range."""
    return isinstance(value, Real) and abs(cast(float, value)) < 1e300


def together(*arrays: EncryptedArray) -> tuple[EncryptedArray, ...]:
    """The arrays, which must be under one key, in whichever of their contexts can do most."""
    first = arrays[0]._scheme
    if all(array._scheme is first for array in arrays):
        return arrays
    context = max((array.context for array in arrays), key=lambda context: context._ability())
    return tuple(array._in(context) for array in arrays)


@contextmanager
def numpy_rules(operation: str) -> Iterator[None]:
    """NumPy decides what is valid, on arrays of positions, and its reason is passed on."""
    try:
        yield
    except Error:
        raise
    except (IndexError, ValueError, TypeError, OverflowError, MemoryError) as error:
        kind = IndexingError if isinstance(error, IndexError) else ShapeError
        raise kind(f"cannot {operation}: {error}. Check the shapes and arguments.") from error


def broadcast_shape(*shapes: Shape) -> Shape:
    with numpy_rules("broadcast the operands"):
        return np.broadcast_shapes(*shapes)


def axis_index(axis: Any, ndim: int) -> int:
    with numpy_rules("use this axis"):
        index = operator.index(axis)
    if not -ndim <= index < ndim:
        raise IndexingError(f"axis {index} is not among the array's {ndim}. Use one that it has.")
    return index % ndim


def axis_indices(axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    axes = tuple(axis_index(one, ndim) for one in (axis if np.ndim(axis) else [axis]))
    if len(set(axes)) < len(axes):
        raise ShapeError(f"axis={axis} names an axis twice. Name each once.")
    return axes
