"""Tensors whose axes have labels, such as a Series or a data frame.

The aggregator cannot move encrypted values, so every client sorts its own by label.
"""

from __future__ import annotations

import contextlib
import datetime
import importlib
import importlib.util
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._util import frames
from .._util.conversion import as_array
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
    if isinstance(label, datetime.datetime):
        return {"time": label.isoformat()}
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    if isinstance(label, float) and label.is_integer():
        return int(label)
    return label if isinstance(label, int | float | str) else str(label)


def _rank(label: Any) -> tuple[int, str]:
    return (label, "") if isinstance(label, int) else (0, json.dumps(label))


def _has_labelled_rows(rows: Sequence[Any]) -> bool:
    first = rows[0] if rows else 0
    return not isinstance(first, int | float) and (
        frames.labels(first) is not None or (isinstance(first, list) and _has_labelled_rows(first))
    )


def _sort_rows(rows: Sequence[Any], what: str) -> tuple[NDArray[Any], Labels]:
    arrays, each = zip(*(sort_by_label(row, what) for row in rows), strict=True)
    if len({labels.sorted for labels in each}) > 1:
        raise ShapeError(f"the rows of {what} differ in their labels. Give each the same ones.")
    axes, order = (text and json.dumps([None, *json.loads(text)]) for text in each[0][:2])
    return as_array(arrays, what), Labels(axes, order, len(set(each)) > 1 or each[0].mixed)


def sort_by_label(value: Any, what: str) -> tuple[NDArray[Any], Labels]:
    if isinstance(value, list | tuple) and _has_labelled_rows(value):
        return _sort_rows(value, what)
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
            # Repeated labels say nothing of which value is which, so their order must be equal.
            order = sorted(plain, key=ranks.__getitem__) if len(set(ranks)) == len(ranks) else plain
            names = [names[place] for place in order]
            axes[axis] = None if names == plain else names
            if order != plain:
                array, orders[axis] = array.take(order, axis), order
    return array, Labels(json.dumps(axes), json.dumps(orders) if any(orders) else "")


def restore_order(mean: Any, labels: Labels, labelled: bool) -> Any:
    """In the first update's order. If the others differ, it keeps its labels even unasked."""
    labelled = bool(labels.sorted) and (labelled or labels.mixed)
    if not (labels.order or labelled):
        return mean
    try:
        axes = [range(n) if a is None else a for a, n in _by_axis(labels.sorted, mean.shape)]
        for axis, (order, _) in enumerate(_by_axis(labels.order, mean.shape)):
            if order is not None:
                back = np.argsort(order)
                mean, axes[axis] = mean.take(back, axis), [axes[axis][place] for place in back]
    except (ValueError, TypeError, RecursionError):
        raise FormatError("the data is malformed: labels do not fit. Make it again.") from None
    if not labelled:
        return mean
    axes = [[_restored(label) for label in axis] for axis in axes]
    if mean.ndim > 2 or importlib.util.find_spec("pandas") is None:
        return dict(zip(axes[-1], np.moveaxis(mean, -1, 0), strict=True))
    pandas = importlib.import_module("pandas")
    return (pandas.Series if mean.ndim == 1 else pandas.DataFrame)(mean, *map(pandas.Index, axes))


def _restored(label: Any) -> Any:
    if isinstance(label, dict):
        text = str(label.get("time"))
        with contextlib.suppress(ValueError):
            return datetime.datetime.fromisoformat(text)
        return text
    return tuple(map(_restored, label)) if isinstance(label, list) else label


def _by_axis(text: str, shape: tuple[int, ...]) -> list[tuple[Any, int]]:
    pairs = list(zip(json.loads(text) if text else [None] * len(shape), shape, strict=True))
    if any(entry is not None and len(entry) != size for entry, size in pairs):
        raise ValueError
    return pairs
