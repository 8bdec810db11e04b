"""Picks the reader for a user's model."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import onnx

from tenfold._util.conversion import unwrapped
from tenfold._util.frames import collected
from tenfold.errors import FormatError, OutOfMemoryError, UnsupportedError
from tenfold.model.steps import with_columns
from tenfold.model.steps.columns import is_texts

from ..ir.traced import Traced
from ..options import DEFAULTS, Options
from .boosting.libraries import library_of, load_saved
from .function.reader import read_function
from .onnx.file import load_onnx, user_inputs
from .onnx.inputs import fixed_length, sample_rank
from .onnx.reader import read_onnx
from .samples import check_enough
from .text import Text
from .torch.calling import text_inputs
from .torch.reader import read_torch


def read_model(source: Any, samples: Any, options: Options = DEFAULTS) -> Traced:
    try:
        return _read(source, _collected(samples), options)
    except OutOfMemoryError:
        raise
    except MemoryError:
        raise OutOfMemoryError(
            "this process ran out of memory while it read the model. Use a smaller model, fewer "
            "samples, or more memory."
        ) from None


def _read(source: Any, samples: Any, options: Options) -> Traced:
    if isinstance(source, str | os.PathLike | bytes) and (saved := load_saved(source)) is not None:
        source = saved
    is_network = _is_instance(source, "torch.nn", "Module") or _is_onnx(source)
    if options.tokenizer is not None and not is_network:
        raise UnsupportedError("tokenizer= is for ONNX and PyTorch models. Drop it.")
    text = None if options.tokenizer is None else Text(options.tokenizer, samples)
    if library_of(source) or _is_instance(source, "sklearn.base", "BaseEstimator"):
        if not find_spec("sklearn"):
            raise UnsupportedError("boosted trees need scikit-learn. Run: pip install scikit-learn")
        from .sklearn.reader import read_sklearn

        return read_sklearn(source, unwrapped(samples, 1), options)
    if any(kind.__module__.startswith("statsmodels.") for kind in type(source).__mro__):
        if not find_spec("sklearn"):
            raise UnsupportedError("this needs scikit-learn too. Run: pip install scikit-learn")
        from .statsmodels.reader import read_statsmodels

        return read_statsmodels(source, unwrapped(samples, 1), options)
    if _is_onnx(source):
        source = load_onnx(getattr(source, "model_proto", source))
        inputs = user_inputs(source)
        if text and text.is_given:
            length = options.max_length or fixed_length(inputs)
            samples = text.samples([info.name for info in inputs], length)
        if all(x.type.tensor_type.elem_type != onnx.TensorProto.STRING for x in inputs):
            _check_numbers(samples)
        samples = unwrapped(samples, sample_rank(inputs))
        traced = replace(read_onnx(source, samples, options), single_precision=True)
    elif _is_instance(source, "torch.nn", "Module"):
        if text and text.is_given:
            samples = text.samples(text_inputs(source, text.offered), options.max_length)
        _check_numbers(samples)
        samples = unwrapped(samples, None)
        traced = replace(read_torch(source, samples, options), single_precision=True)
    elif callable(source) and not isinstance(source, type) and not hasattr(source, "fit"):
        samples = unwrapped(samples, None)
        traced = read_function(source, samples)
    else:
        raise UnsupportedError(
            f"cannot read a model from {type(source).__name__}. Pass an ONNX file's path or bytes, "
            "a torch.nn.Module, a fitted scikit-learn estimator, a model of XGBoost, LightGBM, "
            "CatBoost or statsmodels, or a function of encrypted arrays. Export others to ONNX."
        )
    check_enough(traced)
    if text:
        return text.added_to(traced, options.max_length)
    shapes = {node.name: node.shape for node in traced.graph.inputs}
    return replace(traced, interface=with_columns(traced.interface, samples, shapes))


def _check_numbers(samples: Any) -> None:
    if is_texts(samples):
        raise FormatError("the samples are text, and the model takes numbers. Give a tokenizer=.")


def _is_onnx(source: Any) -> bool:
    is_file = isinstance(source, str | os.PathLike | bytes | onnx.ModelProto)
    return is_file or _is_instance(source, "torch.onnx", "ONNXProgram")


def _collected(samples: Any) -> Any:
    if type(samples) is tuple:
        return tuple(map(collected, samples))
    if isinstance(samples, Mapping):
        return {name: collected(part) for name, part in samples.items()}
    return collected(samples)


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Imports nothing: an instance of a library's class exists only once the library is loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
