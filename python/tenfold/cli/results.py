"""Decrypted values, named and back in line with the input's rows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold._util.conversion import Floats
from tenfold.cli.rows import Rows
from tenfold.cli.terminal import note, plural
from tenfold.model.refusals import Refusals
from tenfold.model.spec import Spec


@dataclass(frozen=True)
class Results:
    """Each array has a sample for each of `rows.good()`. `primary` is what Python returns."""

    arrays: dict[str, NDArray[Any]]
    primary: list[str]
    rows: Rows
    classes: list[Any] | None

    @classmethod
    def of(
        cls, spec: Spec, flat: list[Floats], refused: Refusals, rows: Rows, *, skip: bool
    ) -> Results:
        """`flat` and `refused` are of the request's samples."""
        sent = rows.sent(flat[0].size // math.prod(spec.outputs[0].shape))
        # Only a request that was made in Python has stand-ins that `rows` does not list.
        for sample, refusal in refused.items():
            if refusal.cause == "input":
                text = f"{rows.call(sent[sample])} was refused at encryption."
                rows.faults.setdefault(sent[sample], text)
        skipped = len(rows.faults)
        rows.stop_or_skip(rows.record(refused, sent), skip=skip)
        if skipped == len(rows.numbers):
            rows.list_faults(rows.faults)
        rows.require_any()
        if skipped:
            note(f"the results have {plural(len(rows.faults), 'gap')}, for what was skipped.")
        kept = np.array([index not in rows.faults for index in sent], bool)
        sizes = [math.prod(info.shape) for info in spec.outputs]
        values = [x.reshape(-1, size)[kept].ravel() for x, size in zip(flat, sizes, strict=True)]
        arrays, primary = _named(spec, values, [*rows.ids, "error"])
        return cls(arrays, primary, rows, None if spec.classes is None else spec.classes.tolist())

    def padded(self, name: str) -> NDArray[Any]:
        """With a sample for every row: NaN for a bad one, or empty text."""
        array = self.arrays[name]
        is_text = array.dtype.kind in "OU"
        array = array.astype(str) if is_text else array
        if not self.rows.faults:
            return array
        shape = (len(self.rows.numbers), *array.shape[1:])
        whole = np.zeros(shape, array.dtype) if is_text else np.full(shape, np.nan)
        whole[self.rows.good()] = array
        return whole

    def header(self) -> list[str]:
        names = list(self.rows.ids)
        for name, array in self.arrays.items():
            shape = array.shape[1:]
            if self.classes and shape == (len(self.classes),):
                names += [f"{name}[{label}]" for label in self.classes]
            elif math.prod(shape) == 1:
                names.append(name)
            else:
                names += [f"{name}[{']['.join(map(str, place))}]" for place in np.ndindex(shape)]
        return names + [unused("error", names)] * bool(self.rows.faults)

    def cells(self) -> Iterable[list[Any]]:
        """A list for every row, with None for a gap."""
        rows, arrays = self.rows, self.arrays.values()
        width, done = sum(math.prod(array.shape[1:]) for array in arrays), 0
        for index in range(len(rows.numbers)):
            ids = [column[index] for column in rows.ids.values()]
            if index in rows.faults:
                yield [*ids, *[None] * width, rows.faults[index]]
            else:
                values = [x for array in arrays for x in array[done : done + 1].ravel().tolist()]
                yield [*ids, *values, *[None] * bool(rows.faults)]
                done += 1


def unused(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name


def returned(spec: Spec) -> list[int]:
    """For each array that `Client.decrypt` gives, how many values a sample has."""
    arrays = spec._interface.finish([np.zeros((0, *info.shape)) for info in spec.outputs])
    return [math.prod(array.shape[1:]) for array in arrays]


def _named(
    spec: Spec, flat: list[Floats], taken: list[str]
) -> tuple[dict[str, NDArray[Any]], list[str]]:
    result = spec._unflatten(flat)
    sources = [x.output for x in spec._interface.results] or range(len(spec.outputs))
    arrays = {unused("label", taken): spec.labels(result)} if spec._interface.labels else {}
    for source, array in zip(sources, result if len(sources) > 1 else [result], strict=True):
        name = spec.outputs[source].name if array.dtype.kind == "f" else "label"
        arrays[unused(name or "output", [*taken, *arrays])] = array
    return arrays, list(arrays)[-len(sources) :]
