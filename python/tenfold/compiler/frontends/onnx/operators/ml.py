"""The operators of ai.onnx.ml that the server runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.tensor import Tensor, Value
from tenfold.errors import FormatError, UnsupportedError

from .moves import gather
from .operands import Attributes, Operator, insert_axis, plain
from .products import matmul


def labels(values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(x.decode() if isinstance(x, bytes) else x for x in values)


def class_labels(attributes: Attributes) -> tuple[Any, ...]:
    lists = [x for name, x in attributes.items() if name.startswith("classlabels_") and x]
    if len(lists) != 1:
        raise FormatError("it does not have one list of class labels")
    return labels(lists[0])


def linear(builder: Builder, attributes: Attributes, x: Value, count: int) -> Tensor:
    """`count` scores for each row."""
    x = insert_axis(x, 0) if len(x.shape) == 1 else x
    weights = np.array(attributes.get("coefficients", ()), np.float64)
    if count == 2 and weights.size == x.shape[-1]:
        raise UnsupportedError(
            "runtimes disagree on two classes with one row of coefficients. Export a row for each."
        )
    if len(x.shape) != 2 or weights.size != count * x.shape[1]:
        raise FormatError(f"{weights.size} coefficients do not give {count} scores of {x.shape}")
    product = matmul(builder, {}, x, weights.reshape(count, -1).T)
    scores = builder.add(product, np.array(attributes.get("intercepts") or 0.0))
    if not isinstance(scores, Tensor):
        raise UnsupportedError("its input is a constant. Export the result instead.")
    return scores


def _regressor(_: Builder, attributes: Attributes, scores: Value) -> Value:
    if attributes.get("post_transform", b"NONE") != b"NONE":
        raise UnsupportedError("a regressor's post_transform is not supported. Export raw scores.")
    return scores


def _linear_regressor(builder: Builder, attributes: Attributes, x: Value) -> Value:
    scores = linear(builder, attributes, x, attributes.get("targets", 1))
    return _regressor(builder, attributes, scores)


def _scaler(builder: Builder, attributes: Attributes, x: Value) -> Value:
    centred = builder.subtract(x, np.array(attributes.get("offset") or 0.0))
    return builder.multiply(centred, np.array(attributes.get("scale") or 1.0))


def _array_feature_extractor(builder: Builder, _: Attributes, x: Value, indices: Value) -> Value:
    x = insert_axis(x, 0) if len(x.shape) == 1 else x
    return gather(builder, {"axis": -1}, x, plain(indices, "index").ravel())


OPERATORS: Mapping[str, Operator] = {
    "ai.onnx.ml.ArrayFeatureExtractor": _array_feature_extractor,
    "ai.onnx.ml.LinearRegressor": _linear_regressor,
    "ai.onnx.ml.Scaler": _scaler,
    # The reader has dealt with the imputation, and traced the trees.
    "ai.onnx.ml.Imputer": lambda _builder, _, x: x,
    "ai.onnx.ml.TreeEnsembleRegressor": _regressor,
}
