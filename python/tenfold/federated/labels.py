"""Tensors whose axes have labels, such as a Series or a data frame.

The aggregator cannot move encrypted values, so every client sorts its own by label.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import frames
from ..conversion import as_array
from ..errors import FormatError, ShapeError


class Labels(NamedTuple):
    """As `UpdateTensor` stores them. A tensor with no labels has the defaults."""

    # JSON: for each axis its labels, sorted, or null for 0, 1, 2 and so on.
    sorted: str = ""
    # JSON: for each axis, where the sorted values stood, or null. Empty if none moved.
    order: str = ""
    # Whether the updates of a sum differ in that order.
    mixed: bool = False


def _plain(label: Any) -> Any:
    """What JSON keeps. Labels that pandas takes for equal, such as 1 and 1.0, come out equal."""
    if isinstance(label, tuple):
        return [_plain(part) for part in label]
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    if isinstance(label, float) and label.is_integer():
        return int(label)
    return label if isinstance(label, int | float | str) else str(label)


def _rank(label: Any) -> tuple[int, str]:
    return (label, "") if isinstance(label, int) else (0, json.dumps(label))


def sort_by_label(value: Any, what: str) -> tuple[NDArray[Any], Labels]:
    if isinstance(value, list | tuple) and (rows := frames.named(value)):
        columns: list[Any] | None = list(rows.names)
        if rows.repeats or (rows.lacking and any(rows.lacking(n).any() for n in rows.names)):
            raise ShapeError(f"the rows of {what} differ in their labels. Give each the same ones.")
        array = as_array([rows.column(name) for name in rows.names], what)
        array = np.moveaxis(array, 0, -1)
    else:
        array, columns = as_array(value, what), frames.labels(value)
    if columns is None or array.ndim == 0:
        return array, Labels()
    axes: list[Any] = [None] * (array.ndim - 1) + [columns]
    if array.ndim == 2 and hasattr(value, "iloc"):
        axes[0] = value.index
    orders: list[list[int] | None] = [None] * array.ndim
    for axis, given in enumerate(axes):
        if given is not None:
            names = [_plain(label) for label in given]
            ranks, plain = [_rank(name) for name in names], list(range(len(names)))
            order = sorted(plain, key=ranks.__getitem__)
            names = [names[place] for place in order]
            axes[axis] = None if names == plain else names
            if order != plain:
                array, orders[axis] = array.take(order, axis), order
    return array, Labels(json.dumps(axes), json.dumps(orders) if any(orders) else "")


def restore_order(mean: Any, labels: Labels) -> Any:
    """In the updates' own order. If they have no one order, the values keep their labels."""
    if not (labels.order or labels.mixed):
        return mean
    try:
        axes = [range(n) if a is None else a for a, n in _by_axis(labels.sorted, mean.shape)]
        for axis, (order, _) in enumerate(_by_axis(labels.order, mean.shape)):
            if order is not None:
                back = np.argsort(order)
                mean, axes[axis] = mean.take(back, axis), [axes[axis][place] for place in back]
    except (ValueError, TypeError, RecursionError):
        raise FormatError("the data is malformed: labels do not fit. Make it again.") from None
    if not labels.mixed:
        return mean
    axes = [[tuple(a) if isinstance(a, list) else a for a in axis] for axis in axes]
    if mean.ndim > 2 or importlib.util.find_spec("pandas") is None:
        return dict(zip(axes[-1], np.moveaxis(mean, -1, 0), strict=True))
    pandas = importlib.import_module("pandas")
    return (pandas.Series if mean.ndim == 1 else pandas.DataFrame)(mean, *map(pandas.Index, axes))


def _by_axis(text: str, shape: tuple[int, ...]) -> list[tuple[Any, int]]:
    pairs = list(zip(json.loads(text) if text else [None] * len(shape), shape, strict=True))
    if any(entry is not None and len(entry) != size for entry, size in pairs):
        raise ValueError
    return pairs
