"""Decrypted values, named and back in line with the input's rows."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold._util.conversion import Floats
from tenfold.cli.headings import Names, column_classes, meaning
from tenfold.cli.rows import Rows
from tenfold.cli.terminal import note, plural
from tenfold.model.refusals import Refusals
from tenfold.model.spec import Spec
from tenfold.model.steps import Result


@dataclass(frozen=True)
class Results:
    """Each array has a sample for each of `rows.good()`. `primary` is what Python returns."""

    arrays: dict[str, NDArray[Any]]
    primary: list[str]
    rows: Rows
    classes: list[Any] | None
    # By array, a word for what it holds.
    meanings: dict[str, str]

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
        arrays, primary, meanings = _named(spec, values, [*rows.ids, "error"])
        return cls(arrays, primary, rows, column_classes(spec), meanings)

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

    def header(self, style: Names) -> list[str]:
        names = dict.fromkeys(self.rows.ids)
        for name, array in self.arrays.items():
            shape = array.shape[1:]
            places: Iterable[tuple[Any, ...]] = np.ndindex(shape if math.prod(shape) > 1 else ())
            if self.classes and shape == (len(self.classes),):
                places = [(label,) for label in self.classes]
            for place in places:
                if style == Names.INDEXED:
                    heading = name + "".join(f"[{part}]" for part in place)
                else:
                    heading = "_".join([self.meanings.get(name, name), *map(str, place)])
                names[unused(heading, names)] = None
        return [*names, *[unused("error", names)] * bool(self.rows.faults)]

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


def unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def returned(spec: Spec) -> list[int]:
    """For each array that `Client.decrypt` gives, how many values a sample has."""
    arrays = spec._interface.finish([np.zeros((0, *info.shape)) for info in spec.outputs])
    return [math.prod(array.shape[1:]) for array in arrays]


def _named(
    spec: Spec, flat: list[Floats], taken: list[str]
) -> tuple[dict[str, NDArray[Any]], list[str], dict[str, str]]:
    result, meanings = spec._unflatten(flat), {}
    sources = spec._interface.results or [Result(index) for index in range(len(spec.outputs))]
    arrays = {unused("label", taken): spec.labels(result)} if spec._interface.labels else {}
    for source, array in zip(sources, result if len(sources) > 1 else [result], strict=True):
        is_real = array.dtype.kind == "f"
        name = spec.outputs[source.output].name if is_real else "label"
        name = unused(name or "output", [*taken, *arrays])
        arrays[name], meanings[name] = array, meaning(spec, source) if is_real else "label"
    return arrays, list(arrays)[-len(sources) :], meanings
