"""Which library a model or a saved file belongs to."""

from __future__ import annotations

import codecs
import io
import os
import re
from pathlib import Path
from typing import Any

from tenfold.errors import FormatError, UnsupportedError

from . import trial
from .booster import Library

LIBRARIES = {"xgboost": "XGBoost", "lightgbm": "LightGBM", "catboost": "CatBoost"}
# How each library's files begin. XGBoost's are JSON, or its binary form with 64-bit lengths.
_BEGINNINGS = {
    "lightgbm": rb"tree *[\r\n]",
    "xgboost": rb'\{(\s*"|L\0{7}.)(learner|version|Config)',
    "catboost": rb"CBM1|"
    rb'\{\s*"(ctr_data|(features|model)_info|(oblivious_)?trees|scale_and_bias)"',
}
# What people take for a saved model.
_MISTAKEN = {
    rb"\x80[\x02-\x05]": "a pickle, which is not loaded since it could run code",
    rb"\x1f\x8b|BZh\d|\xfd7zXZ|\x78[\x01\x5e\x9c\xda]": "compressed",
    rb"\xff\xfe|\xfe\xff": "text that has been saved again as UTF-16",
    rb'\[\s*\{\s*"nodeid"|booster\[0\]': "from XGBoost's dump_model, which leaves out the link",
    rb'\{\s*"learner":\s*\{\s*"generic_param"': "from XGBoost's save_config, and has no trees",
    rb"binf": "in XGBoost's old binary format, which release 3.0 can save again as JSON",
    rb'\{\s*"name":\s*"tree"': "from LightGBM's dump_model, which LightGBM cannot read",
    rb"_+LightGBM_Binary_File": "a data set of LightGBM's",
    rb"version https://git-lfs": "a pointer of Git LFS, which `git lfs pull` replaces",
}
_HEAD_BYTES = 256


def library_of(model: Any) -> Library | None:
    """Imports nothing for a model of any other library."""
    packages = (kind.__module__.partition(".")[0] for kind in type(model).__mro__)
    name = next((package for package in packages if package in LIBRARIES), None)
    return trial.library_named(name) if name and hasattr(model, "predict") else None


def load_saved(source: str | os.PathLike[str] | bytes) -> Any:
    """The model that one of the libraries saved there, or None for any other file."""
    with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
        head = file.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8).lstrip(b" \t\r\n")
        for start, what in _MISTAKEN.items():
            if re.match(start, head):
                raise FormatError(
                    f"the file is {what}. Give an ONNX file, or one that the save_model of "
                    "XGBoost, LightGBM or CatBoost wrote, as it was written."
                )
        name = next((name for name, start in _BEGINNINGS.items() if re.match(start, head)), None)
        return _load(name, head + file.read()) if name else None


def _load(name: str, data: bytes) -> Any:
    try:
        library = trial.library_named(name)
    except ModuleNotFoundError as error:
        raise UnsupportedError(
            f"reading this file takes {LIBRARIES[name]}. Run: pip install {error.name}"
        ) from None
    if cause := trial.fault(name, data):
        raise FormatError(
            f"{library.name} cannot read this file ({cause}). Check that it is whole, or save "
            "the model again with save_model."
        )
    return library.load(data)
