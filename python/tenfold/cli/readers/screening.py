"""Finds every sample that `Client.encrypt` would refuse, and says where in the file it is wrong."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from tenfold._util import memory
from tenfold._util.conversion import Floats
from tenfold.cli.readers.batch import Batch
from tenfold.cli.terminal import in_flags
from tenfold.model.spec import Spec
from tenfold.model.steps.columns import Faults, column_name


def screen(batch: Batch, spec: Spec) -> list[Floats]:
    """Returns each input, flat. A bad row has NaN there, for which the core sends a stand-in."""
    count = len(batch.rows.numbers)
    # A table's steps make its new columns, gather them, and put them in order.
    copies = 3 if spec._interface.table else 1
    values = count * sum(math.prod(info.shape) for info in spec.inputs)
    memory.require(8 * copies * values, "checking the samples", "Give fewer at a time.")
    flat, refused = spec._screen(batch.take())
    if refused:
        _name_places(batch, spec)
        batch.rows.record(refused, range(count))
    flat[0].reshape(count, -1)[list(batch.rows.faults)] = np.nan
    return flat


def _name_places(batch: Batch, spec: Spec) -> None:
    table = spec._interface.table
    if spec._interface.preparation:
        # Its own messages name the input and the element.
        return
    if table is None:
        screen_gaps(batch)
        for info in spec.inputs:
            array = batch.arrays[info.name]
            # The bounds are widened first, or NumPy would round them to a narrow array's type.
            low, high = np.atleast_1d(info.low), np.atleast_1d(info.high)
            cause = (
                "is outside the compiled range, which `tenfold inspect` shows. Scale inputs as the "
                "samples were, or compile with samples like it or a wider --input-range"
            )
            _refuse(batch, info.name, (array < low) | (array > high), cause)
        return
    faults: Faults = {}
    table.encode(next(iter(batch.arrays.values())), spec._native, faults)
    for row, (column, cause) in faults.items():
        name = column_name(table.names, column)
        batch.rows.refuse(row, batch.columns[column] if batch.columns else name, in_flags(cause))


def screen_gaps(batch: Batch) -> None:
    for name, array in batch.arrays.items():
        _refuse(batch, name, np.isnan(array), "is missing (NaN). Fill it in")
        _refuse(batch, name, np.isinf(array), "is infinite. Replace it with a finite number")


def _refuse(batch: Batch, name: str, wrong: NDArray[np.bool_], cause: str) -> None:
    flat = wrong.reshape(len(wrong), -1)
    for row in np.flatnonzero(flat.any(axis=1)).tolist():
        element = int(flat[row].argmax())
        if batch.columns:
            place = batch.columns[list(batch.arrays).index(name) + element]
        else:
            index = [int(x) for x in np.unravel_index(element, wrong.shape[1:] or (1,))]
            place = f"element {index} of input {name!r}"
        batch.rows.refuse(row, place, cause)
