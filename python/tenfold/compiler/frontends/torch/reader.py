"""A PyTorch module, through its ONNX export. Only users who have imported PyTorch get here."""

from __future__ import annotations

import copy
import importlib
import inspect
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tenfold._util.conversion import Floats, as_array
from tenfold.compiler.ir.matrices import Array
from tenfold.compiler.ir.tensor import mixed_samples
from tenfold.compiler.ir.traced import Traced
from tenfold.errors import ShapeError, UnsupportedError
from tenfold.model.steps import Interface, Result, after

from ..function.reader import parameter_names
from ..onnx.file import load_onnx
from ..onnx.reader import read_onnx
from ..samples import read_samples, results, spread

# So many samples are checked. Large ones, such as photographs, stop at this many values in all.
_FEWEST_CHECKED, _MOST_CHECKED, _CHECKED_VALUES = 8, 64, 1 << 20
# Of an output's largest magnitude. PyTorch computes in single precision.
_AGREEMENT = 1e-3


def read_torch(module: Any, samples: Any, *, dynamo: bool | None = None) -> Traced:
    """`dynamo` picks one exporter. By default the faster is tried, and then the other."""
    torch = importlib.import_module("torch")
    module = _inference_copy(torch, module)
    names = parameter_names(module.forward, samples)
    batches = read_samples(samples, names)
    double = any(weight.dtype == torch.float64 for weight in module.parameters())
    dtype = torch.float64 if double else torch.float32
    module.to(dtype)
    count = max(_CHECKED_VALUES // sum(batch[0].size for batch in batches), _FEWEST_CHECKED)
    chosen = [batch[spread(len(batch), min(count, _MOST_CHECKED))] for batch in batches]
    inputs = [torch.tensor(batch, dtype=dtype) for batch in chosen]
    try:
        with torch.no_grad():
            expected = list(_arrays(module(*(x.clone() for x in inputs))))
    except (RuntimeError, ValueError, IndexError, TypeError) as error:
        shapes = ", ".join(str(batch.shape) for batch in batches)
        raise ShapeError(
            f"the module fails on samples of shape {shapes}: {error}. Give them as it takes "
            "them, with a leading batch axis."
        ) from error
    if any(y.shape[:1] != (len(chosen[0]),) for y in expected):
        raise mixed_samples("an output of the module does not have a leading batch axis")

    failures: list[UnsupportedError] = []
    has_both = "dynamo" in inspect.signature(torch.onnx.export).parameters
    for exporter in [False, True][: 1 + has_both] if dynamo is None else [dynamo]:
        try:
            options = {"dynamo": exporter} if has_both else {}
            traced = _exported(torch, module, [x[:1] for x in inputs], names, batches, options)
            return _checked(traced, chosen, expected)
        except UnsupportedError as error:
            failures.append(error)
    # What is wrong with an exported graph says more than an exporter's own failure.
    raise min(failures, key=lambda error: error.__cause__ is not None)


def _inference_copy(torch: Any, module: Any) -> Any:
    # Tensors that hooks compute, as weight_norm's does, cannot be copied with their history.
    computed = {
        id(value): value.detach().clone()
        for part in module.modules()
        for value in vars(part).values()
        if isinstance(value, torch.Tensor) and not value.is_leaf
    }
    try:
        return copy.deepcopy(module, computed).cpu().eval()
    except (RuntimeError, TypeError) as error:
        raise UnsupportedError(
            f"the module cannot be copied ({error}). Export it with torch.onnx.export, and "
            "compile that file."
        ) from error


def _arrays(result: Any) -> Iterator[Array]:
    """In the order in which the exporters flatten them."""
    if isinstance(result, Mapping | tuple | list):
        for part in result.values() if isinstance(result, Mapping) else result:
            yield from _arrays(part)
    elif result is not None:
        yield as_array(result, "the module's output")


def _exported(
    torch: Any,
    module: Any,
    example: Sequence[Any],
    names: list[str],
    batches: list[Floats],
    options: dict[str, bool],
) -> Traced:
    # Weights may go in a file of their own, so bytes would not do.
    with tempfile.TemporaryDirectory() as directory:
        path, arguments = str(Path(directory) / "module.onnx"), tuple(x.clone() for x in example)
        try:
            with warnings.catch_warnings(), torch.no_grad():
                warnings.simplefilter("ignore")
                torch.onnx.export(
                    module, arguments, path, input_names=names, verbose=False, **options
                )
        except Exception as error:  # it runs the user's code
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise UnsupportedError(
                f"PyTorch cannot export the module to ONNX: {cause}. Rewrite that part; if a "
                "package is missing, install tenfold[torch]."
            ) from error
        model = load_onnx(path)
    if unused := sorted(set(names) - {info.name for info in model.graph.input}):
        raise UnsupportedError(f"the module does not use the inputs {unused}. Remove them.")
    return read_onnx(model, dict(zip(names, batches, strict=True)))


def _checked(traced: Traced, inputs: list[Floats], expected: list[Array]) -> Traced:
    """An export follows one sample's path through the code, and cannot see what a batch shares."""
    got = results(traced, inputs)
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
