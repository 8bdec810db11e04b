"""XGBoost's models, from the JSON that it writes of them."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import xgboost
from scipy.special import softmax

from tenfold._util.conversion import Floats
from tenfold.compiler.lowering.tables.splits import Tree
from tenfold.errors import FormatError, UnsupportedError
from tenfold.model.steps import after

from .booster import (
    Booster,
    Coding,
    Library,
    Seen,
    as_categories,
    check_trees,
    codes,
    last_rounded_to,
)

_LINKS: dict[str, tuple[after.Step, ...]] = {
    **dict.fromkeys(["reg:logistic", "binary:logistic"], (after.Sigmoid(),)),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], (after.Softmax(),)),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], (after.Exp(),)),
    **dict.fromkeys(["survival:cox", "survival:aft"], (after.Exp(),)),
}


def _booster(model: Any) -> Any:
    """An estimator predicts with the trees up to its best iteration, and a booster with all."""
    if isinstance(model, xgboost.Booster):
        return model
    if not model.__sklearn_is_fitted__():
        raise FormatError(f"this {type(model).__name__} is not fitted. Call fit, then compile.")
    booster = model.get_booster()
    best = booster.attr("best_iteration")
    return booster if best is None or model.booster == "gblinear" else booster[: int(best) + 1]


def _read(model: Any, seen: Seen) -> Booster:
    booster = _booster(model)
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective, kind = learner["objective"]["name"], learner["gradient_booster"]
    if kind["name"] == "gblinear":
        raise UnsupportedError("its booster is gblinear. Use trees, or a linear model.")
    if objective == "binary:hinge":
        raise UnsupportedError("binary:hinge gives no scores. Use binary:logistic.")
    stored, width = kind.get("gbtree", kind)["model"], booster.num_features()
    weights = kind.get("weight_drop", [1.0] * len(stored["trees"]))
    sizes = learner["learner_model_param"]
    outputs = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))
    if not all(0 <= output < outputs for output in stored["tree_info"]):
        raise ValueError("a tree is for an output that the model does not have")
    _check_categories(stored.get("cats", {}))
    sets = [_sets(tree) for tree in stored["trees"]]
    codings = _codings(learner, stored, sets, seen)
    parts = zip(stored["trees"], sets, stored["tree_info"], weights, strict=True)
    trees = [
        _tree(nodes, own, codings, np.eye(1, outputs, output)[0], weight)
        for nodes, own, output, weight in parts
    ]
    check_trees(trees, width)
    # What `base_score` stands for varies with the objective and the release, so the bias is
    # taken from the library's answer for a row of gaps.
    gaps = xgboost.DMatrix(np.full((1, width), np.nan))
    bias = booster.predict(gaps, output_margin=True, validate_features=False)
    bias = bias.astype(np.float64).ravel() - sum(map(_value_of_gaps, trees))
    band = _rounded_to(getattr(model, "missing", None))
    marked = dict.fromkeys(range(width), band) if band else {}
    return Booster(trees, bias, _LINKS.get(objective, ()), 32, codings, marked, absent_is_gap=True)


def _check_categories(index: Any) -> None:
    """It looks up a frame's labels by these places, unchecked."""
    counts = [len(x.get("offsets", ())[1:] or x["values"]) for x in index.get("enc", ())]
    spans = pairwise(index.get("feature_segments", ()))
    places = [sorted(index["sorted_idx"][start:end]) for start, end in spans]
    if any(counts) and places != [list(range(count)) for count in counts]:
        raise ValueError("its index of categories is wrong")


def _sets(nodes: Any) -> dict[int, list[int]]:
    """By node, the codes that go right."""
    keys = "categories_nodes", "categories_segments", "categories_sizes"
    listed = zip(*(nodes.get(key, ()) for key in keys), strict=True)
    return {node: nodes["categories"][start : start + size] for node, start, size in listed}


def _codings(
    learner: Any, stored: Any, sets: list[dict[int, list[int]]], seen: Seen
) -> dict[int, Coding]:
    used = defaultdict[int, list[int]](list)
    for nodes, own in zip(stored["trees"], sets, strict=True):
        for node, members in own.items():
            used[nodes["split_indices"][node]] += members
    encodings, codings = stored.get("cats", {}).get("enc"), {}
    for feature, kind in enumerate(learner.get("feature_types", ())):
        if kind != "c":
            continue
        # Before release 3.1, a model kept no labels and took the codes of whatever it was given.
        labels = _labels(encodings[feature], seen, feature) if encodings else None
        labels = labels or seen.categories(feature)
        codings[feature] = Coding(labels, "refused") if labels else codes(used[feature], "floor")
    return codings


def _whole_labels(encoding: Any) -> list[str]:
    text = bytes(x % 256 for x in encoding["values"])
    spans = pairwise(encoding["offsets"]) if text.isascii() else ()
    return [text[start:end].decode() for start, end in spans]


def _labels(encoding: Any, seen: Seen, feature: int) -> list[Any]:
    if "offsets" not in encoding:
        return list(encoding["values"])
    text, spans = bytes(x % 256 for x in encoding["values"]), list(pairwise(encoding["offsets"]))
    if text.isascii():
        return _whole_labels(encoding)
    # From pandas, it counts characters and keeps that many bytes, so the labels are cut short.
    labels = [str(label) for label in seen.categories(feature) or sorted(seen.values(feature))]
    if len(labels) != len(spans) or not "".join(labels).encode().startswith(text):
        raise UnsupportedError(
            f"XGBoost has not kept the categories of feature {feature} whole, as they are not "
            "ASCII. Give samples with the categorical type that it was fitted on."
        )
    return labels


def _tree(
    nodes: Any, sets: dict[int, list[int]], codings: Mapping[int, Coding], unit: Floats, weight: Any
) -> Tree:
    left, right, feature = (
        np.array(nodes[key], np.int64)
        for key in ("left_children", "right_children", "split_indices")
    )
    numbers = np.array(nodes["split_conditions"], np.float32)
    if int(nodes["tree_param"].get("size_leaf_vector", 1)) <= 1:
        values: Any = numbers[:, None] * unit
    elif "leaf_weights" in nodes:
        leaves = np.array(nodes["leaf_weights"], np.float32).reshape(-1, len(unit))
        values = leaves[np.where(left < 0, right, 0)]
    else:
        values = np.array(nodes["base_weights"], np.float32).reshape(-1, len(unit))
    members = {}
    for node, own in sets.items():
        coding = codings[int(feature[node])]
        named = coding.labels if coding.rounding else range(len(coding.labels))
        members[node] = np.flatnonzero(~np.isin([*named, -1], own)).astype(np.float64)
    # It goes left if `x < threshold`.
    thresholds = np.nextafter(numbers, np.float32(-np.inf)).astype(np.float64)
    missing_left = np.array(nodes["default_left"], bool)
    tree = Tree(
        left, right, feature, thresholds, missing_left, values * np.float64(weight), members
    )
    # Pruning leaves nodes behind, with a feature that does not exist.
    return replace(tree, feature=np.where(left < 0, 0, feature))


def _value_of_gaps(tree: Tree) -> Floats:
    node = 0
    while tree.left[node] >= 0:
        node = tree.left[node] if tree.missing_left[node] else tree.right[node]
    return np.asarray(tree.values[node])


def _rounded_to(marker: float | None) -> tuple[float, float] | None:
    """The least and the greatest double that are the marker, once both are float32."""
    if marker is None or not np.isfinite(single := np.float32(marker)):
        return None
    return float(last_rounded_to(single, -np.inf)), float(last_rounded_to(single, np.inf))


def _features(model: Any) -> tuple[int, list[str] | None]:
    booster = _booster(model)
    return booster.num_features(), booster.feature_names


def _ask(model: Any, method: str, table: Any, codings: Mapping[int, Coding]) -> Any:
    table = as_categories(table, codings)
    if not isinstance(model, xgboost.Booster):
        return getattr(model, method)(table)
    matrix = xgboost.DMatrix(table, feature_types=model.feature_types, enable_categorical=True)
    if json.loads(model.save_config())["learner"]["objective"]["name"] == "multi:softmax":
        return softmax(model.predict(matrix, output_margin=True), axis=1)
    return model.predict(matrix)


def _load(data: bytes) -> Any:
    if not data.startswith(b"{L"):
        # Its own parser leaves an escape such as \u00e9 as it is.
        data = json.dumps(json.loads(data), ensure_ascii=False).encode()
    booster = xgboost.Booster(model_file=bytearray(data))
    if json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type") == "classifier":
        model = xgboost.XGBClassifier(enable_categorical=True)
    elif booster.attr("scikit_learn"):
        model = xgboost.XGBRegressor(enable_categorical=True)
    else:
        return booster
    model.load_model(bytearray(data))
    return model


def _texts(model: Any) -> dict[int, list[str]]:
    kind = json.loads(_booster(model).save_raw("json"))["learner"]["gradient_booster"]
    encodings = kind.get("gbtree", kind)["model"].get("cats", {}).get("enc", ())
    return {place: _whole_labels(x) for place, x in enumerate(encodings) if x.get("offsets")}


LIBRARY = Library("XGBoost", _read, _features, _ask, _load, _texts)
