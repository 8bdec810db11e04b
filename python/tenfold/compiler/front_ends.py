"""Picks the reader for a user's model."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from typing import Any

import onnx

from ..errors import UnsupportedError
from ..interface import with_columns
from .function_reader import read_function
from .onnx_reader import read_onnx
from .options import Options
from .samples import check_enough
from .torch_reader import read_torch
from .traced import Traced


def read_model(source: Any, samples: Any, options: Options | None = None) -> Traced:
    if _is_instance(source, "sklearn.base", "BaseEstimator"):
        from .sklearn_reader import read_sklearn

        return read_sklearn(source, samples)
    if _is_instance(source, "torch.onnx", "ONNXProgram"):
        source = source.model_proto
    if isinstance(source, str | os.PathLike | bytes | onnx.ModelProto):
        traced = read_onnx(source, samples)
    elif _is_instance(source, "torch.nn", "Module"):
        traced = read_torch(source, samples)
    elif callable(source) and not isinstance(source, type) and not hasattr(source, "fit"):
        traced = read_function(source, samples)
    else:
        raise UnsupportedError(
            f"cannot read a model from {type(source).__name__}. Pass an ONNX file's path or bytes, "
            "a torch.nn.Module, a fitted scikit-learn estimator, or a function of encrypted "
            "arrays. Export other models to ONNX."
        )
    check_enough(traced)
    return replace(traced, interface=with_columns(traced.interface, samples))


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Imports nothing: an instance of a library's class exists only once the library is loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
