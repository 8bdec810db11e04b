"""Users' numbers as NumPy arrays."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..errors import FormatError, RangeError, ShapeError
from .frames import collected, is_na, labels, named

Floats: TypeAlias = NDArray[np.float64]
MAX_ELEMENTS = 1 << 30


def whole_number(value: Any, name: str, limit: int = 1 << 16) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = -1
    if not 0 <= number <= limit:
        raise RangeError(f"{name} is {value!r}. Give a whole number from 0 to {limit}.")
    return number


def as_array(values: Any, what: str) -> NDArray[Any]:
    """Takes lists, NumPy, pandas, PyTorch and TensorFlow values, by what they can do."""
    if hasattr(values, "detach") and hasattr(values, "cpu"):
        values = values.detach().cpu()
        # NumPy has no bfloat16.
        values = values.double() if values.is_floating_point() else values
    if np.ma.is_masked(values):
        raise RangeError(f"{what} has masked values. Fill them first.")
    try:
        array = np.asarray(values)
    except (ValueError, TypeError) as error:
        raise ShapeError(f"{what} is not a rectangular array. Give rows of one length.") from error
    if array.size > MAX_ELEMENTS:
        raise ShapeError(f"{what} has {array.size} values, and the limit is 2**30. Split it.")
    return array


def as_floats(values: Any, what: str) -> Floats:
    array = as_array(values, what)
    if array.dtype.kind in "biuf":
        return array.astype(np.float64, order="C", copy=False)
    if array.dtype == object and not any(isinstance(item, str | bytes) for item in array.flat):
        try:
            gaps = np.reshape([is_na(item) for item in array.flat], array.shape)
            return np.where(gaps, np.nan, array).astype(np.float64, order="C")
        except (ValueError, TypeError, OverflowError):
            pass
    # No cause is chained, since NumPy's would quote the user's value.
    raise FormatError(f"{what} holds {array.dtype} values that are not real numbers. Convert them.")


def as_table(values: Any, what: str, names: Sequence[str] | None = None) -> Floats:
    """With any named columns along the last axis, in the order of `names` if those are given."""
    values = collected(values)
    table = named(values)
    if table is None or (table.repeats and not names):
        return as_floats(values, what)
    wanted = names or table.names
    found = table.match(wanted)
    if absent := [name for place, name in enumerate(wanted) if place not in found]:
        raise table.absent(absent)
    columns = []
    for place in range(len(wanted)):
        if table.lacking and (rows := np.flatnonzero(table.lacking(found[place]))).size:
            raise ShapeError(f"row {rows[0]} of {what} lacks {wanted[place]!r}. Add it.")
        columns.append(as_floats(table.column(found[place]), f"{wanted[place]!r} of {what}"))
    if len({column.shape for column in columns}) > 1:
        raise ShapeError(f"the columns of {what} are not of one length. Give one value a row.")
    return np.stack(columns, axis=-1)


def split_inputs(values: Any, names: Sequence[str]) -> list[Any]:
    """What the user gave for each input: a tuple is in their order, and anything named by name."""
    if isinstance(values, Mapping):
        if set(values) == set(names):
            return [values[name] for name in names]
        if len(names) > 1 or len(values) < 2 or any(_axes(x) != 1 for x in values.values()):
            raise ShapeError(f"got the inputs {list(values)}. Give exactly {list(names)}.")
    if isinstance(values, tuple) and set(labels(values) or ()) == set(names):
        return [getattr(values, name) for name in names]
    if len(names) == 1:
        return [values]
    values = collected(values)
    is_list = isinstance(values, tuple | list)
    # A list of frames has one for each input, and a list of records one for each sample.
    if not is_list or (values and all(_has_names(row, names) for row in values)):
        table = named(values)
        if table and len(found := table.match(names)) == len(names):
            return [table.column(found[place]) for place in range(len(names))]
    if not is_list or len(values) != len(names):
        raise ShapeError(f"the model has the inputs {list(names)}. Give a tuple or dict of them.")
    return list(values)


def by_input(values: Any, names: Sequence[str]) -> list[Floats]:
    """One array for each input, with its columns in the order in which they came."""
    pairs = zip(split_inputs(values, names), names, strict=True)
    return [as_table(part, f"input {name!r}") for part, name in pairs]


def unwrapped(values: Any, rank: int | None) -> Any:
    """The batch in a tuple of one, unless that is one sample, which has `rank` axes if known."""
    if not (type(values) is tuple and len(values) == 1):
        return values
    (only,) = values
    axes = _axes(only)
    is_batch = axes > 1 or isinstance(only, np.ndarray) if rank is None else axes > rank
    return only if is_batch else values


def _axes(values: Any) -> int:
    """Counted without converting anything."""
    if isinstance(values, list | tuple) and values:
        return 1 + _axes(values[0])
    if isinstance(values, Mapping) and values:
        return 1 + _axes(next(iter(values.values())))
    fields = isinstance(values, np.ndarray | np.void) and values.dtype.names is not None
    return len(getattr(values, "shape", ())) + fields


def _has_names(row: Any, names: Sequence[str]) -> bool:
    return set(names) <= set(row if isinstance(row, Mapping) else labels(row) or ())
