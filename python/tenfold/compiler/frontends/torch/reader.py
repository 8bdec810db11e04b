"""A PyTorch module, through its ONNX export. Only users who have imported PyTorch get here."""

from __future__ import annotations

import importlib
import inspect
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from tenfold._util.conversion import Floats, as_array
from tenfold.compiler.ir.matrices import Array
from tenfold.compiler.ir.tensor import mixed_samples
from tenfold.compiler.ir.traced import Traced
from tenfold.compiler.options import DEFAULTS, Options
from tenfold.errors import FormatError, ShapeError, UnsupportedError
from tenfold.model.steps import Interface, Result, after

from ..onnx.clear.lookups import LargeTableError
from ..onnx.reader import read_onnx
from ..samples import results, spread
from .calling import Call
from .exporting import ExportError, exported, inference_copy, plain_layers

# So many samples are checked. Large ones, such as photographs, stop at this many values in all.
_FEWEST_CHECKED, _MOST_CHECKED, _CHECKED_VALUES = 8, 64, 1 << 20
# Of an output's largest magnitude. PyTorch computes in single precision.
_AGREEMENT = 1e-3
_FAILURES = (RuntimeError, ValueError, IndexError, TypeError, AssertionError, KeyError)


def read_torch(
    module: Any, samples: Any, options: Options = DEFAULTS, *, dynamo: bool | None = None
) -> Traced:
    """`dynamo` picks one exporter. By default the faster is tried, and then the other."""
    torch = importlib.import_module("torch")
    failures: list[UnsupportedError] = []
    has_both = "dynamo" in inspect.signature(torch.onnx.export).parameters
    with plain_layers(torch):
        trial = _Trial(torch, inference_copy(torch, module), samples)
        for exporter in [False, True][: 1 + has_both] if dynamo is None else [dynamo]:
            try:
                return trial.traced(options, {"dynamo": exporter} if has_both else {})
            except FormatError:
                # The second exporter writes invalid graphs for some layers that the first refuses.
                if not failures:
                    raise
            except UnsupportedError as error:
                failures.append(error)
                if isinstance(error, LargeTableError):
                    break
    # What is wrong with an exported graph says more than an exporter's own failure.
    raise UnsupportedError(str(min(failures, key=lambda error: isinstance(error, ExportError))))


class _Trial:
    """What the module gives on some of the samples."""

    def __init__(self, torch: Any, module: Any, samples: Any) -> None:
        self._torch, self._module, self._call = torch, module, Call(module, samples)
        double = any(weight.dtype == torch.float64 for weight in module.parameters())
        real, batches = torch.float64 if double else torch.float32, self._call.batches
        module.to(real)
        count = max(_CHECKED_VALUES // sum(batch[0].size for batch in batches), _FEWEST_CHECKED)
        self._chosen = [batch[spread(len(batch), min(count, _MOST_CHECKED))] for batch in batches]
        for name, batch in zip(self._call.names, self._chosen, strict=True):
            # A module may skip a mask that hides nothing, and its export would then have none.
            if "attention_mask" in name and batch[0].size > 1 and batch[0].all():
                batch[0].flat[-1] = 0
        failures = []
        for typing in self._call.typings():
            self._inputs = self._call.tensors(torch, self._chosen, typing, real)
            try:
                self._names, self._expected = self._run(self._inputs)
                break
            except _FAILURES as error:
                failures.append((len(typing), error))
        else:
            # The failure with the types as they were given.
            _, cause = max(failures, key=lambda failure: failure[0])
            shapes = ", ".join(str(batch.shape) for batch in batches)
            raise ShapeError(
                f"the module fails on samples of shape {shapes}: {cause}. Give them as it takes "
                "them, with a leading batch axis, and with no id beyond its tables."
            ) from cause
        if not self._expected:
            raise UnsupportedError("the module returns no tensor. Return one, or a tuple or dict.")
        if any(y.shape[:1] != (len(self._chosen[0]),) for y in self._expected):
            raise mixed_samples("an output of the module does not have a leading batch axis")

    def _run(self, inputs: list[Any]) -> tuple[list[str], list[Array]]:
        found = self._call.results(self._torch, self._module, [x.clone() for x in inputs])
        return [name for name, _ in found], [as_array(y, "the module's output") for _, y in found]

    def traced(self, options: Options, exporter: dict[str, Any]) -> Traced:
        torch, call, names = self._torch, self._call, self._call.names
        count = len(self._names)
        outputs = [name or "output" + str(i) * (count > 1) for i, name in enumerate(self._names)]
        model = exported(
            torch,
            call.flat(torch, self._module),
            [x[:1] for x in self._inputs],
            input_names=names,
            output_names=outputs if len({*outputs, *names}) == count + len(names) else None,
            **exporter,
        )
        self._restore_inputs(model.graph)
        traced = read_onnx(model, dict(zip(names, call.batches, strict=True)), options)
        return _checked(traced, self._chosen, self._expected)

    def _restore_inputs(self, graph: onnx.GraphProto) -> None:
        """A tokenizer may give more than a model reads, and an exporter drops that."""
        infos, names = {info.name: info for info in graph.input}, self._call.names
        if unused := [x for i, x in enumerate(names) if x not in infos and not self._ignores(i)]:
            raise UnsupportedError(f"the module does not use the inputs {unused}. Remove them.")
        for index, (name, x) in enumerate(zip(names, self._inputs, strict=True)):
            if name not in infos:
                shape = (1, *x.shape[1:])
                info = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT64, shape)
                graph.input.insert(index, info)

    def _ignores(self, index: int) -> bool:
        given, changed = self._inputs[index], list(self._inputs)
        if given.is_floating_point():
            return False
        changed[index] = (given == 0).to(given.dtype)
        try:
            return all(map(np.array_equal, self._run(changed)[1], self._expected))
        except _FAILURES:
            return False


def _checked(traced: Traced, inputs: list[Floats], expected: list[Array]) -> Traced:
    """An export follows one sample's path through the code, and cannot see what a batch shares."""
    got = results(traced, Interface.loads(traced.interface).prepare(inputs))
    if [y.size for y in got] != [y.size for y in expected]:
        raise mixed_samples("the shapes of the module's outputs depend on their number")
    for number, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
        errors = np.abs(ours.reshape(theirs.shape) - theirs.astype(np.float64))
        if theirs.dtype.kind == "f":
            agrees = errors.max() <= _AGREEMENT * np.abs(theirs).max()
        else:
            # Rounding may decide a near tie the other way.
            agrees = np.count_nonzero(errors) <= errors.size // 50
        if not agrees:
            raise UnsupportedError(
                f"output {number} of the module differs from its export's by up to "
                f"{errors.max():.2g} on the samples. Remove any branch on the data, randomness, "
                "or step that combines the samples of a batch."
            )
    return _shaped(traced, [y.shape[1:] for y in got], [y.shape[1:] for y in expected])


def _shaped(traced: Traced, shapes: list[Any], wanted: list[Any]) -> Traced:
    """`squeeze()` drops more axes from one sample than from a batch."""
    if shapes == wanted:
        return traced
    interface = Interface.loads(traced.interface)
    last = interface.results or [Result(index) for index in range(len(shapes))]
    reshaped = (
        replace(result, steps=(*result.steps, after.Reshape(shape)))
        for result, shape in zip(last, wanted, strict=True)
    )
    return replace(traced, interface=replace(interface, results=tuple(reshaped)).dumps())
