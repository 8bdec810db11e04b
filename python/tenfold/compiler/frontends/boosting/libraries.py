"""Which library a model or a saved file belongs to."""

from __future__ import annotations

import codecs
import importlib
import io
import os
import re
from pathlib import Path
from typing import Any

from tenfold.errors import FormatError, UnsupportedError

from .booster import Library

LIBRARIES = {"xgboost": "XGBoost", "lightgbm": "LightGBM", "catboost": "CatBoost"}
# How each library's files begin. XGBoost's are JSON, or its binary form with 64-bit lengths.
_BEGINNINGS = {
    "lightgbm": rb"tree\r?\n",
    "xgboost": rb'\{(\s*"|L\0{7}.)(learner|version|Config)',
    "catboost": rb'CBM1|\{\s*"(ctr_data|features_info|model_info|oblivious_trees)"',
}
_HEAD_BYTES = 256


def library_of(model: Any) -> Library | None:
    """Imports nothing for a model of any other library."""
    packages = (kind.__module__.partition(".")[0] for kind in type(model).__mro__)
    name = next((package for package in packages if package in LIBRARIES), None)
    return _library(name) if name and hasattr(model, "predict") else None


def _library(name: str) -> Library:
    library: Library = importlib.import_module(f"{__package__}.{name}").LIBRARY
    return library


def saved_by(head: bytes) -> str | None:
    """The library whose files begin with these bytes."""
    head = head.removeprefix(codecs.BOM_UTF8)
    return next((name for name, start in _BEGINNINGS.items() if re.match(start, head)), None)


def load_saved(source: str | os.PathLike[str] | bytes) -> Any:
    """The model that one of the libraries saved there, or None for any other file."""
    with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
        head = file.read(_HEAD_BYTES)
        name = saved_by(head)
        return _load(name, head + file.read()) if name else None


def _load(name: str, data: bytes) -> Any:
    try:
        library = _library(name)
    except ModuleNotFoundError as error:
        raise UnsupportedError(
            f"reading this file takes {LIBRARIES[name]}. Run: pip install {error.name}"
        ) from None
    try:
        return library.load(data.removeprefix(codecs.BOM_UTF8))
    except (OSError, MemoryError):
        raise
    except Exception as error:  # the libraries raise classes with no common base
        cause = str(error).partition("\n")[0][:200]
        raise FormatError(
            f"{LIBRARIES[name]} cannot read this file ({cause}). Check that it is whole, or save "
            "the model again with save_model."
        ) from error
