"""The samples for an ONNX file, in the shapes that it declares."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray

from tenfold.cli import kinds
from tenfold.cli.readers import files
from tenfold.cli.readers.screening import screen_gaps
from tenfold.cli.readers.settings import Reading
from tenfold.cli.readers.target import Target
from tenfold.cli.terminal import listed
from tenfold.compiler.frontends.onnx.file import ML_DOMAIN, user_inputs
from tenfold.errors import FormatError, RangeError, ShapeError

_TAKE_GAPS = ("Imputer", "TreeEnsembleClassifier", "TreeEnsembleRegressor")


@dataclass(frozen=True)
class _Frame:
    """As much of a DataFrame as the compiler uses."""

    columns: tuple[str, ...]
    values: NDArray[Any]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self.values.astype(dtype or self.values.dtype)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.values[:, self.columns.index(name)]


class OnnxFile:
    def __init__(self, path: Path) -> None:
        head = kinds.Head.of(path)
        if head.kind is not None:
            raise FormatError(f"{path} holds {head.name}. Give an ONNX file here instead.")
        try:
            model = onnx.load_model(path, format="protobuf", load_external_data=False)
        except (OSError, MemoryError):
            raise
        except Exception:  # protobuf and onnx raise classes with no common base
            model = onnx.ModelProto()
        if not user_inputs(model):
            raise FormatError(
                f"{path} is not a whole ONNX model. Export the model to ONNX, or compile a PyTorch "
                "or scikit-learn one in Python: loading their files could run code."
            )
        stored = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
        self.files = {path, *(path.parent / x.value for x in stored if x.key == "location")}
        self._target = Target({info.name: _sample_shape(info) for info in user_inputs(model)})
        nodes = model.graph.node
        self._takes_gaps = any(x.domain == ML_DOMAIN and x.op_type in _TAKE_GAPS for x in nodes)

    def samples(self, paths: Sequence[Path], reading: Reading) -> Any:
        batch = files.read(paths, self._target, reading)
        if not self._takes_gaps:
            screen_gaps(batch)
        if batch.rows.faults:
            batch.rows.list_faults(batch.rows.faults)
            raise RangeError("some samples cannot be used. Correct or remove those listed above.")
        arrays = list(batch.arrays.values())
        if batch.header is None or len(arrays) > 1 or arrays[0].ndim != 2:
            return batch.arrays if len(arrays) > 1 else arrays[0]
        if twice := [name for name, count in Counter(batch.header).items() if count > 1]:
            raise ShapeError(f"the samples' header repeats {listed(twice)}. Rename one of each.")
        return _Frame(batch.header, arrays[0])


def _sample_shape(info: onnx.ValueInfoProto) -> tuple[int | None, ...]:
    """The first axis is the batch, unless it is fixed at more than 1 and is the only one."""
    sizes = tuple(max(dim.dim_value, 0) or None for dim in info.type.tensor_type.shape.dim)
    if len(sizes) == 1 and sizes[0] not in (None, 1):
        return sizes
    return sizes[1:] if sizes else (None,)
