"""A model's file, and the samples for it in the shapes and types that it declares."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from tenfold.cli import kinds
from tenfold.cli.readers import files
from tenfold.cli.readers.screening import screen_gaps
from tenfold.cli.readers.settings import Reading
from tenfold.cli.readers.target import TEXT, Target
from tenfold.cli.terminal import about, listed
from tenfold.compiler.frontends.boosting.libraries import library_of, load_saved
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
        return _narrowed(self.values[:, self.columns.index(name)])


def _narrowed(column: NDArray[Any]) -> NDArray[Any]:
    """One column of text has made objects of the others' numbers."""
    is_numeric = column.dtype == object and not any(isinstance(x, str) for x in column.flat)
    return column.astype(np.float64) if is_numeric else column


class ModelFile:
    """`model` is what `tenfold.compile` takes, and `files` are those that hold it."""

    def __init__(self, path: Path) -> None:
        head = kinds.Head.of(path)
        if head.kind is not None:
            raise FormatError(
                f"{path} holds {head.name}. Give an ONNX file or a boosted model here instead."
            )
        with about(path):
            self.model = load_saved(path)
        self.files, self._takes_gaps = {path}, True
        library = library_of(self.model)
        self._respells = library is not None and library.name == "LightGBM"
        if library:
            width, names = library.features(self.model)
            columns, texts = tuple(names) if names else None, library.texts(self.model)
            known: Any = {place: tuple(labels) for place, labels in texts.items() if labels}
            unknown = {place: False for place, labels in texts.items() if not labels}
            self._target = Target({"x": (width,)}, columns, categories=known, texts=unknown)
        else:
            self._read_onnx(path)

    def _read_onnx(self, path: Path) -> None:
        try:
            model = onnx.load_model(path, format="protobuf", load_external_data=False)
        except (OSError, MemoryError):
            raise
        except Exception:  # protobuf and onnx raise classes with no common base
            model = onnx.ModelProto()
        if not (inputs := user_inputs(model)):
            raise FormatError(
                f"{path} is not a whole ONNX model, nor a file from the save_model of XGBoost, "
                "LightGBM or CatBoost. Export the model so, or compile a PyTorch or scikit-learn "
                "one in Python: loading their files could run code."
            )
        stored = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
        self.files |= {path.parent / x.value for x in stored if x.key == "location"}
        shapes = {info.name: _sample_shape(info) for info in inputs}
        is_text = [x.type.tensor_type.elem_type == onnx.TensorProto.STRING for x in inputs]
        is_text *= (Target(shapes).width() or 1) if is_text == [True] else 1
        texts = {place: True for place, own in enumerate(is_text) if own}
        self.model, self._target = path, Target(shapes, texts=texts)
        nodes = model.graph.node
        self._takes_gaps = any(x.domain == ML_DOMAIN and x.op_type in _TAKE_GAPS for x in nodes)

    def samples(self, paths: Sequence[Path], reading: Reading, *, takes_text: bool = False) -> Any:
        batch = files.read(paths, replace(self._target, text_count=int(takes_text)), reading)
        is_text = takes_text and TEXT in batch.arrays
        if not (self._takes_gaps or self._target.texts or is_text):
            screen_gaps(batch)
        if batch.rows.faults:
            batch.rows.list_faults(batch.rows.faults)
            raise RangeError("some samples cannot be used. Correct or remove those listed above.")
        if len(batch.arrays) > 1:
            return {name: _narrowed(array) for name, array in batch.arrays.items()}
        (array,) = batch.arrays.values()
        if is_text:
            return array
        header = batch.header
        if columns := self._target.columns:
            # LightGBM writes the spaces in a name as underscores.
            spelled = {name.replace(" ", "_"): name for name in header or ()}
            header = tuple(spelled.get(name, name) if self._respells else name for name in columns)
        if header is None or array.shape[1:] != (len(header),):
            return _narrowed(array)
        if twice := [name for name, count in Counter(header).items() if count > 1]:
            raise ShapeError(f"the samples' header repeats {listed(twice)}. Rename one of each.")
        return _Frame(header, array)


def _sample_shape(info: onnx.ValueInfoProto) -> tuple[int | None, ...]:
    """The first axis is the batch, unless it is fixed at more than 1 and is the only one."""
    sizes = tuple(max(dim.dim_value, 0) or None for dim in info.type.tensor_type.shape.dim)
    if len(sizes) == 1 and sizes[0] not in (None, 1):
        return sizes
    return sizes[1:] if sizes else (None,)
