"""CatBoost's models, from the JSON that it writes of them."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import catboost
import numpy as np

from tenfold.errors import FormatError, UnsupportedError
from tenfold.model.steps import after

from .booster import Booster, Coding, Library, Seen
from .catboost_splits import Splits, label_of
from .catboost_trees import Trees


def _loss(model: Any) -> str:
    return str(model.get_all_params().get("loss_function", "")).partition(":")[0]


def _link(model: Any) -> tuple[after.Step, ...]:
    if isinstance(model, catboost.CatBoostClassifier):
        return (after.Softmax(),) if _loss(model) == "MultiClass" else (after.Sigmoid(),)
    is_count = isinstance(model, catboost.CatBoostRegressor) and _loss(model) in (
        "Poisson",
        "Tweedie",
    )
    return (after.Exp(),) if is_count else ()


def _read(model: Any, seen: Seen) -> Booster:
    _features(model)
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise UnsupportedError("it has text or embedding features. Turn them into numbers first.")
    if _loss(model) == "RMSEWithUncertainty":
        raise UnsupportedError("RMSEWithUncertainty is not supported. Use RMSE or MultiQuantile.")
    if float(model.get_metadata().get("binclass_probability_threshold", 0.5)) != 0.5:
        raise UnsupportedError(
            "it has a probability threshold of its own. Set that to 0.5, and apply yours to the "
            "decrypted probabilities."
        )
    splits = Splits(model, {place: seen.values(place) for place in model.get_cat_feature_indices()})
    scale, bias = splits.stored["scale_and_bias"]
    grown = Trees(splits, scale)
    trees = [grown.oblivious(tree) for tree in splits.stored.get("oblivious_trees") or ()]
    trees += [grown.nested(tree) for tree in splits.stored.get("trees") or ()]
    outputs = trees[0].values.shape[1] if trees else 1
    bias = np.broadcast_to(np.array(bias or 0, np.float64), outputs)
    return Booster(trees, bias, _link(model), 32, splits.codings)


def _features(model: Any) -> tuple[int, list[str] | None]:
    if not model.is_fitted():
        raise FormatError(f"this {type(model).__name__} is not fitted. Call fit, then compile.")
    names = model.feature_names_
    return len(names), None if names == [str(i) for i in range(len(names))] else names


def _ask(model: Any, method: str, table: Any, codings: Mapping[int, Coding]) -> Any:
    if codings:
        table = np.array(table.toarray() if hasattr(table, "toarray") else table, object)
        for place in codings:
            table[:, place] = [label_of(cell) for cell in table[:, place]]
    return getattr(model, method)(table)


def _load(data: bytes) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path, form = Path(folder, "model"), "cbm" if data.startswith(b"CBM1") else "json"
        # Its own parser takes JSON that has been cut short.
        path.write_bytes(data if form == "cbm" else json.dumps(json.loads(data)).encode())
        plain = catboost.CatBoost().load_model(str(path), format=form)
        is_classifier = bool(json.loads(plain.get_metadata().get("class_params", "null")))
        is_classifier |= _loss(plain) in ("CrossEntropy", "MultiCrossEntropy")
        kind = catboost.CatBoostClassifier if is_classifier else catboost.CatBoostRegressor
        return kind().load_model(str(path), format=form)


def _texts(model: Any) -> dict[int, list[str]]:
    return {place: [] for place in model.get_cat_feature_indices()}


LIBRARY = Library("CatBoost", _read, _features, _ask, _load, _texts)
