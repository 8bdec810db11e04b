"""The nodes before a tree ensemble, which skl2onnx writes for a pipeline's transformers.

None of them runs. Each feature is traced to one of the user's columns, so that scaling and
imputation can move into the thresholds, and encoding into the client's list of categories.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from tenfold.errors import FormatError, UnsupportedError

from .operators import ml
from .operators.operands import Attributes

COMPILE_THE_PIPELINE = "Compile the scikit-learn pipeline itself."
_SINGLE, _DOUBLE, _WHOLE, _TEXT = map(np.dtype, ("f4", "f8", "i8", "O"))
_TYPES: dict[int, np.dtype[Any]] = {
    onnx.TensorProto.FLOAT: _SINGLE,
    onnx.TensorProto.DOUBLE: _DOUBLE,
    onnx.TensorProto.INT32: _WHOLE,
    onnx.TensorProto.INT64: _WHOLE,
    onnx.TensorProto.STRING: _TEXT,
}

Function = Callable[[NDArray[Any]], NDArray[Any]]
# An array of `Cell`s in the shape of a tensor for one row.
Cells = NDArray[np.object_]


@dataclass(frozen=True)
class Cell:
    """One of the user's columns after `functions`, none of which reverses two numbers' order."""

    column: int
    dtype: np.dtype[Any]
    functions: tuple[Function, ...] = ()
    # Once it is encoded: the categories. The functions then take the place of one, or -1.
    labels: tuple[Any, ...] | None = None
    # The place of the category that a gap stands for. With None, it is refused.
    gap: int | None = None
    takes_others: bool = True
    scaled: bool = False
    imputed: bool = False
    truncated: bool = False
    # Whether anything so far has told apart doubles that are the same float32.
    is_double: bool = False

    def __call__(self, x: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(all="ignore"):
            for function in self.functions:
                x = function(x)
        return x

    def then(self, function: Function, dtype: np.dtype[Any], **changes: Any) -> Cell:
        functions, is_double = (*self.functions, function), self.is_double or dtype == _DOUBLE
        return replace(self, dtype=dtype, functions=functions, is_double=is_double, **changes)


def parted(
    nodes: Sequence[onnx.NodeProto], trees: onnx.NodeProto, inputs: Sequence[str]
) -> tuple[list[onnx.NodeProto], list[onnx.NodeProto]]:
    """The nodes that make the trees' features, and the others."""
    needed, first, others = set(trees.input), [], []
    for node in reversed(nodes):
        if node is not trees and needed.intersection(node.output):
            needed.update(node.input)
            first.append(node)
        else:
            others.append(node)
    columns = set(inputs)
    for node in reversed(first):
        columns.update(node.output if columns.intersection(node.input) else ())
    if any(columns.intersection(node.input) for node in others if node is not trees):
        raise UnsupportedError(
            f"{trees.op_type} must be the only reader of the model's columns. Export a model with "
            f"one ensemble. Or else: {COMPILE_THE_PIPELINE}"
        )
    return first[::-1], others[::-1]


def input_cells(info: onnx.ValueInfoProto, first: int, width: int) -> Cells:
    dtype = _type(info.type.tensor_type.elem_type)
    cells = (Cell(first + i, dtype, is_double=dtype == _DOUBLE) for i in range(width))
    return np.array([[_cast(x, dtype) if dtype == _SINGLE else x for x in cells]], object)


def trace(name: str, attributes: Attributes, operands: Sequence[Any]) -> Cells:
    """The node's output. Each operand is `Cells` or a constant."""
    if name not in _RULES:
        raise UnsupportedError(f"it cannot come before trees. {COMPILE_THE_PIPELINE}")
    traced = [_is_traced(x) for x in operands]
    if not (all(traced) if name == "Concat" else traced[0] and not any(traced[1:])):
        raise UnsupportedError(
            f"before trees, it can only change a column by constants. {COMPILE_THE_PIPELINE}"
        )
    result: Cells = _RULES[name](attributes, *operands)
    if result.ndim < 2 or len(result) != 1:
        raise UnsupportedError(f"it does not keep the rows apart. {COMPILE_THE_PIPELINE}")
    return result


def _is_traced(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.size > 0 and isinstance(value.flat[0], Cell)


def _type(number: int) -> np.dtype[Any]:
    if number not in _TYPES:
        name = onnx.TensorProto.DataType.Name(number)
        raise UnsupportedError(f"trees cannot read {name}. Export the columns as float32.")
    return _TYPES[number]


def _each(function: Callable[..., Cell], x: Cells, *constants: Any) -> Cells:
    result: Cells = np.frompyfunc(function, 1 + len(constants), 1)(x, *constants)
    return result


def _cast(cell: Cell, dtype: np.dtype[Any]) -> Cell:
    if _TEXT in (cell.dtype, dtype) and cell.dtype != dtype:
        raise UnsupportedError(f"it converts between text and numbers. {COMPILE_THE_PIPELINE}")
    if dtype.kind == "f":
        return cell.then(lambda x: x.astype(dtype), dtype)
    # Integers stay in floats, which can hold a gap.
    return cell if cell.dtype == dtype else cell.then(np.trunc, dtype, truncated=True)


def _calculated(cell: Cell, function: np.ufunc, operand: float) -> Cell:
    is_rising = function in (np.add, np.subtract) or operand > 0
    if cell.dtype.kind != "f" or not math.isfinite(operand) or not (is_rising or cell.labels):
        raise UnsupportedError(
            f"before trees, floats can only be shifted, or scaled by a positive number. "
            f"{COMPILE_THE_PIPELINE}"
        )
    return cell.then(lambda x: function(x, cell.dtype.type(operand)), cell.dtype, scaled=True)


def _arithmetic(function: np.ufunc) -> Callable[..., Cells]:
    return lambda _, x, operand: _each(lambda own, y: _calculated(own, function, y), x, operand)


def _scaler(attributes: Attributes, x: Cells) -> Cells:
    """It computes in doubles if it is given them, and its result is always float32."""

    def scale(cell: Cell, offset: float, factor: float) -> Cell:
        cell = cell if cell.dtype.kind == "f" else _cast(cell, _SINGLE)
        shifted = _calculated(cell, np.subtract, offset)
        return _cast(_calculated(shifted, np.multiply, factor), _SINGLE)

    return _each(scale, x, attributes.get("offset", 0.0), attributes.get("scale", 1.0))


def _imputer(attributes: Attributes, x: Cells) -> Cells:
    fills = attributes.get("imputed_value_floats")
    if not fills or not math.isnan(attributes.get("replaced_value_float", 0.0)):
        raise UnsupportedError(f"only NaN can be imputed. {COMPILE_THE_PIPELINE}")

    def impute(cell: Cell, fill: float) -> Cell:
        return cell.then(lambda x: np.where(np.isnan(x), fill, x), cell.dtype, imputed=True)

    return _each(impute, x, fills)


def _encoded(cell: Cell, labels: tuple[Any, ...], values: NDArray[Any], others: bool) -> Cell:
    """`values` has the result for each label, and last for any other."""
    is_text = cell.dtype == _TEXT
    if not labels or any(isinstance(label, str) != is_text for label in labels):
        raise FormatError("its categories are not of its input's type")
    if cell.scaled or cell.labels or len(values) != len(labels) + 1:
        raise UnsupportedError(f"it does not encode a column as it is. {COMPILE_THE_PIPELINE}")
    # ONNX has no gap in text. Among numbers, one may have been filled.
    filled = None if is_text else cell(np.array([np.nan])).item()
    gap = labels.index(filled) if filled in labels else -1 if others and not is_text else None
    dtype = _WHOLE if values.dtype.kind == "i" else _SINGLE
    table = values.astype(np.float64 if dtype == _WHOLE else dtype)
    functions = (table.__getitem__,)
    return Cell(cell.column, dtype, functions, labels, gap, others, truncated=cell.truncated)


def _one_hot(attributes: Attributes, x: Cells) -> Cells:
    labels = ml.labels(attributes.get("cats_strings") or attributes.get("cats_int64s", ()))
    others = bool(attributes.get("zeros", 1))

    def flag(cell: Cell, place: int) -> Cell:
        cell = cell if cell.dtype == _TEXT else _cast(cell, _WHOLE)
        return _encoded(cell, labels, np.eye(1, len(labels) + 1, place, _SINGLE)[0], others)

    return _each(flag, x[..., None], np.arange(len(labels)))


def _label_encoder(attributes: Attributes, x: Cells) -> Cells:
    keys = ml.labels(attributes.get("keys_strings") or attributes.get("keys_int64s", ()))
    if keys and "values_int64s" in attributes:
        values = np.array([*attributes["values_int64s"], attributes.get("default_int64", -1)])
    elif keys and "values_floats" in attributes:
        values = np.array([*attributes["values_floats"], attributes.get("default_float", 0.0)])
    else:
        raise UnsupportedError(
            f"it does not turn text or integers into numbers. {COMPILE_THE_PIPELINE}"
        )
    return _each(lambda cell: _encoded(cell, keys, values, True), x)


def _reshape(_: Attributes, x: Cells, shape: NDArray[np.int64]) -> Cells:
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(shape.tolist())])


def _gather(attributes: Attributes, x: Cells, indices: NDArray[np.int64]) -> Cells:
    if attributes.get("axis", 0) % x.ndim == 0:
        raise UnsupportedError(f"it picks rows, and not columns. {COMPILE_THE_PIPELINE}")
    return np.take(x, indices, attributes["axis"])


_RULES: dict[str, Callable[..., Cells]] = {
    "Add": _arithmetic(np.add),
    "Cast": lambda attributes, x: _each(lambda cell: _cast(cell, _type(attributes["to"])), x),
    "Concat": lambda attributes, *parts: np.concatenate(parts, attributes["axis"]),
    "Div": _arithmetic(np.divide),
    "Gather": _gather,
    "Identity": lambda _, x: x,
    "Mul": _arithmetic(np.multiply),
    "Reshape": _reshape,
    "Sub": _arithmetic(np.subtract),
    "ai.onnx.ml.ArrayFeatureExtractor": lambda _, x, indices: x[..., indices.ravel()],
    "ai.onnx.ml.Imputer": _imputer,
    "ai.onnx.ml.LabelEncoder": _label_encoder,
    "ai.onnx.ml.OneHotEncoder": _one_hot,
    "ai.onnx.ml.Scaler": _scaler,
}
