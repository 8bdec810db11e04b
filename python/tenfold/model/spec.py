"""The public description of a compiled model."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._storage.stored import OPENERS, Storable
from .._util import notebook
from .._util.bootstrapping import describe
from .._util.conversion import Floats, as_floats
from ..errors import FormatError, RangeError, ShapeError, UnsupportedError
from .refusals import Refusal, Refusals, by_sample, flags, masked_samples, messages, with_gaps
from .steps import Interface, after
from .steps.columns import Faults, column_name, is_texts
from .steps.tensors import Argument
from .steps.text import as_texts
from .units import size


@dataclass(frozen=True)
class InputInfo:
    """`shape` is one sample's. `low` and `high` are scalars, or have that shape."""

    name: str
    shape: tuple[int, ...]
    low: Floats
    high: Floats


@dataclass(frozen=True)
class OutputInfo:
    """Values within ±`bound` come back within `tolerance` of `simulate`'s; others are refused.

    `error` is how far from the original model's they may be, all causes together. It is infinite
    for a model with activations that was compiled before specs stated it.
    """

    name: str
    shape: tuple[int, ...]
    bound: float
    tolerance: float
    error: float = math.inf


class Spec(Storable):
    """All that a client needs to use a model. It holds no weights, but for those that the report
    says it discloses.

    `arguments` are the tensors that a user gives, and `inputs` those that are encrypted. They
    differ where the client looks up or counts ids. With `takes_text`, text will do as well.
    """

    def __init__(self, native: _native.Spec) -> None:
        self._native = native
        ring = native.ring
        self.ring_degree = ring.degree
        self.primes, self.special_primes = tuple(ring.primes), tuple(ring.special_primes)
        self.bootstrapping = describe(native.bootstrapping)
        own_bits = math.prod(self.primes + self.special_primes).bit_length()
        self.modulus_bits = self.bootstrapping.modulus_bits if self.bootstrapping else own_bits
        self.security = native.security
        self.shares = native.shares
        self.key_count = native.key_count
        self.key_bytes = native.key_bytes
        self.batch = native.group_size
        self.request_bytes = native.request_bytes
        self.reply_bytes = native.reply_bytes
        self.inputs = tuple(
            InputInfo(x.name, tuple(x.shape), _bound(x.low, x.shape), _bound(x.high, x.shape))
            for x in native.inputs
        )
        self.outputs = tuple(
            OutputInfo(x.name, tuple(x.shape), x.bound, x.tolerance, x.error)
            for x in native.outputs
        )
        self._interface = steps = Interface.loads(native.interface)
        self._advised = False
        self.columns = steps.table.names if steps.table else None
        self.arguments = tuple(Argument(x.name, x.shape) for x in self.inputs)
        self.takes_text = bool(steps.preparation and steps.preparation.tokenizer)
        if steps.preparation:
            self.arguments = steps.preparation.arguments
            if len(self.arguments) == len(self.arguments[0].shape) == 1 and steps.names:
                self.columns = steps.names[0]
        if len({x.name for x in self.arguments}) < len(self.arguments):
            raise FormatError("the spec has two inputs of one name. Compile the model again.")
        self.classes = None if steps.classes is None else after.label_array(steps.classes)

    def labels(self, result: Any) -> NDArray[Any]:
        """What a scikit-learn classifier's `predict` gives, from what `decrypt` returned."""
        interface = self._interface
        if interface.classes and not interface.labels:
            raise UnsupportedError(
                "this classifier's predict does not follow from its probabilities, as with "
                "SVC(probability=True). Take the likeliest of spec.classes, or compile "
                "CalibratedClassifierCV(SVC())."
            )
        if not interface.labels:
            raise UnsupportedError(
                "this model is not a scikit-learn classifier. Use what decrypt returns as it is."
            )
        empty = interface.finish([np.zeros((0, *info.shape)) for info in self.outputs])
        parts = list(result) if interface.joined and isinstance(result, tuple | list) else [result]
        scores = [as_floats(x.data if np.ma.isMaskedArray(x) else x, "the result") for x in parts]
        wanted = [(*scores[0].shape[:1], *x.shape[1:]) for x in empty] if scores else None
        shapes = [x.shape for x in scores]
        if not wanted or not all(shapes) or shapes != (wanted if interface.joined else wanted[:1]):
            listed = ", ".join(map(str, shapes))
            raise ShapeError(f"the result has shape {listed}. Give what decrypt returned.")
        if not np.ma.isMaskedArray(parts[0]):
            return interface.label(scores)
        refused = masked_samples(parts[0])
        return with_gaps(interface.label([x[~refused] for x in scores]), refused)

    def refusals(self, x: Any) -> dict[int, str]:
        """By sample, why `encrypt` refuses it."""
        return messages(self._screen(x)[1])

    def _store(self, path: str | None) -> bytes:
        return self._native.store(path)

    def _screen(self, x: Any) -> tuple[list[Floats], Refusals]:
        """Each input, flat, and the bad samples. Those that the client's steps refuse, and those
        with a masked value, are NaN, for which the core sends a stand-in."""
        causes, own_causes = dict[int, str](), dict[int, str]()
        if isinstance(x, np.ma.MaskedArray) and x.ndim and not x.dtype.names:
            for row in np.flatnonzero(masked_samples(x)).tolist():
                causes[row] = f"sample {row} has a masked value. Fill it in."
            x = x.data
        with np.errstate(all="ignore"):
            flat = self._flatten(x, own_causes)
        if causes := own_causes | causes:
            first = flat[0].reshape(-1, math.prod(self.inputs[0].shape))
            flat[0] = np.where(flags(causes, len(first))[:, None], np.nan, first).reshape(-1)
        own = {row: Refusal("input", message) for row, message in causes.items()}
        return flat, by_sample(self._native.refusals(flat)) | own

    def _samples(self, flat: list[Floats]) -> int:
        return len(flat[0]) // math.prod(self.inputs[0].shape)

    def _flatten(self, x: Any, causes: dict[int, str] | None = None) -> list[Floats]:
        """With `causes`, a sample that the client's steps refuse is put there, with its message."""
        names = [info.name for info in self.inputs]
        if table := self._interface.table:
            if isinstance(x, Mapping) and list(x) == names and names[0] not in (table.names or ()):
                x = x[names[0]]
            faults = Faults()
            arrays = table.encode(x, self._native, None if causes is None else faults)
            found = {
                row: f"{column_name(self.columns, column)} of row {row} {cause}."
                for row, (column, cause) in faults.items()
            }
        else:
            given, found = self._given(x)
            if found and causes is None:
                raise RangeError(next(iter(found.values())))
            refused = list[_native.Fault]()
            arrays = self._interface.prepare(given, None if causes is None else refused)
            for fault in refused:
                part = "" if fault.element is None else f"element {fault.element} of "
                place = f"{part}sample {fault.row} of input {self.arguments[fault.column].name!r}"
                found.setdefault(fault.row, f"{place} {fault.cause}.")
        if causes is not None:
            causes |= found
        return [np.require(array.reshape(-1), requirements=["A", "C"]) for array in arrays]

    def _given(self, x: Any) -> tuple[list[Floats], dict[int, str]]:
        """Each argument's batch, and by sample the message for a text that is refused."""
        steps = self._interface.preparation
        if steps and steps.tokenizer and (texts := as_texts(x)) is not None:
            arrays, causes = steps.tokenizer.encode(texts, [info.shape for info in self.arguments])
            return arrays, {row: f"sample {row} {cause}." for row, cause in causes.items()}
        if steps and not steps.tokenizer and (isinstance(x, str) or is_texts(x)):
            raise FormatError(
                "the model takes numbers, and its spec has no tokenizer. Give token ids, or "
                "compile it with tokenizer=."
            )
        arrays = self._interface.arrays(x, {info.name: info.shape for info in self.arguments})
        for array, info in zip(arrays, self.arguments, strict=True):
            _check_shape(array, info, is_sequence=steps is not None)
        return arrays, {}

    def _unflatten(self, flat: list[Floats], refused: Collection[int] | None = None) -> Any:
        """With `refused`, even if it is empty, the results are masked arrays."""
        pairs = zip(flat, self.outputs, strict=True)
        outputs = [values.reshape(-1, *info.shape) for values, info in pairs]
        if refused is None:
            arrays = self._interface.finish(outputs)
        else:
            gaps = flags(refused, len(outputs[0]))
            good = self._interface.finish([values[~gaps] for values in outputs])
            arrays = [with_gaps(array, gaps) for array in good]
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    def __repr__(self) -> str:
        inputs = ", ".join(str(info.shape) for info in self.arguments)
        outputs = ", ".join(f"{info.shape} ± {info.error:.2g}" for info in self.outputs)
        return (
            f"<Spec {inputs} -> {outputs}; N = {self.ring_degree}, {self.modulus_bits} bits, "
            f"{self.key_count} keys>"
        )

    def _repr_html_(self) -> str:
        return notebook.as_html(
            notebook.Table("Spec", [*self._usage(), *self._costs()]), self._column_table()
        )

    def _usage(self) -> list[tuple[str, str]]:
        """What a user gives and gets, with labels."""
        if table := self._interface.table:
            takes = f"a table of {table.width:,} column{'s' * (table.width > 1)}"
        elif self._interface.preparation:
            given = notebook.listed([f"{x.name} of shape {x.shape}" for x in self.arguments])
            takes = "text, or " * self.takes_text + given
        else:
            takes = notebook.listed(
                [f"{x.name} of shape {x.shape}, {_span(x.low, x.high)}" for x in self.inputs]
            )
        facts = [("Takes", takes)]
        if self.classes is not None:
            facts.append(("Classes", notebook.listed(self.classes.tolist())))
        results = [
            f"{x.name}, within {x.error:.2g} of the original model's"
            if math.isfinite(x.error)
            else f"{x.name}, whose error is not stated"
            for x in self.outputs
        ]
        return [*facts, ("Gives", notebook.listed(results))]

    def _security(self) -> tuple[str, str]:
        shares = f"; a key may share {self.shares} decryptions" * bool(self.shares)
        return "Security", f"{self.security} bits{shares}"

    def _costs(self) -> list[tuple[str, str]]:
        group = f"up to {self.batch:,} samples" if self.batch > 1 else "each sample"
        messages = f"{size(self.request_bytes)} to the server and {size(self.reply_bytes)} back"
        return [
            ("Traffic", f"{messages}, for {group}"),
            ("Keys", f"{size(self.key_bytes)}, which a client sends once"),
            self._security(),
            ("Parameters", f"ring degree {self.ring_degree}, modulus of {self.modulus_bits} bits"),
        ]

    def _column_table(self) -> notebook.Table:
        names = self.columns or ()
        spans = [self._column_span(place) for place in range(len(names))[: notebook.MAX_ROWS]]
        if not any(spans):
            return notebook.Table("Columns", [(name,) for name in names], ("name",))
        rows = list(itertools.zip_longest(names, spans, fillvalue=""))
        return notebook.Table("Columns", rows, ("name", "accepted"))

    def _column_span(self, column: int) -> str:
        """A column's range in words, or nothing unless the column is encrypted as it is."""
        table, first = self._interface.table, self.inputs[0]
        if not table or (table.inputs is not None and column not in table.inputs[0]):
            return ""
        place = column if table.inputs is None else table.inputs[0].index(column)
        return _span(*(x.flat[place if x.ndim else 0] for x in (first.low, first.high)))


def _span(low: Any, high: Any) -> str:
    return f"from {np.min(low):g} to {np.max(high):g}"


def _check_shape(array: Floats, info: Argument, is_sequence: bool) -> None:
    if array.ndim and array.shape[1:] == info.shape:
        return
    wanted = ", ".join(map(str, ("batch", *info.shape)))
    fix = "Add a batch axis: x[None]" if array.shape == info.shape else "Reshape it"
    if is_sequence and array.ndim == 2 and len(info.shape) == 1:
        fix = (
            "The sequence is too long: shorten it, or compile with longer samples"
            if array.shape[1] > info.shape[0]
            else f'Pad a sequence, as with padding="max_length", max_length={info.shape[0]}'
        )
    raise ShapeError(
        f"input {info.name!r} has shape {array.shape}, and the model takes ({wanted}). {fix}."
    )


def _bound(values: list[float], shape: list[int]) -> Floats:
    return np.reshape(values, shape if len(values) > 1 else ())


OPENERS[_native.Spec] = lambda native, _: Spec(native)
