"""LightGBM's models, from the text that it writes of them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import lightgbm
import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.lowering.tables.splits import Tree
from tenfold.errors import FormatError, UnsupportedError
from tenfold.model.steps import after

from .booster import Booster, Coding, Library, Seen, as_categories, codes, last_rounded_to

_LINKS: dict[str, tuple[after.Step, ...]] = {
    **dict.fromkeys(["binary", "cross_entropy", "multiclassova"], (after.Sigmoid(),)),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], (after.Exp(),)),
    "multiclass": (after.Softmax(),),
}
# It reads a number as zero if it is no larger than this.
_ZERO = float(np.float32(1e-35))
# The bits of `decision_type`, and what its next two say is missing.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NOTHING, _ZEROS = 0, 1
_EXACT_IN_SINGLE = 2**24
_END = "\nend of trees"

Fields = dict[str, str]


def _booster(model: Any) -> Any:
    if isinstance(model, lightgbm.Booster):
        return model
    if not model.__sklearn_is_fitted__():
        raise FormatError(f"this {type(model).__name__} is not fitted. Call fit, then compile.")
    return model.booster_


def _read(model: Any, seen: Seen) -> Booster:
    booster = _booster(model)
    # Like `predict`, this stops at the best iteration.
    sections = booster.model_to_string().partition(_END)[0].split("\nTree=")
    header, *stored = (
        dict(line.partition("=")[::2] for line in part.split("\n")) for part in sections
    )
    objective, *options = header.get("objective", "custom").split()
    if objective == "cross_entropy_lambda" or "sqrt" in options:
        raise UnsupportedError(
            "the links of reg_sqrt and cross_entropy_lambda are not supported. Fit it without."
        )
    if any(nodes.get("is_linear") == "1" for nodes in stored):
        raise UnsupportedError("its leaves are linear models. Fit it with linear_tree=False.")
    outputs = int(header["num_tree_per_iteration"])
    factor = next((float(x[8:]) for x in options if x.startswith("sigmoid:")), 1.0)
    units = np.eye(outputs) * factor / (len(stored) / outputs if "average_output" in header else 1)
    sets = [_sets(nodes) for nodes in stored]
    used, gaps = defaultdict[int, list[int]](list), dict[int, tuple[float, float]]()
    for nodes, own in zip(stored, sets, strict=True):
        kinds, features = _array(nodes, "decision_type"), _array(nodes, "split_feature")
        gaps |= dict.fromkeys(features[kinds >> 2 == _ZEROS].tolist(), (-_ZERO, _ZERO))
        for node, members in own.items():
            used[int(features[node])] += members
    codings = {feature: codes(members, "trunc") for feature, members in used.items()}
    codings |= _labelled(booster, seen)
    trees = [
        _tree(nodes, own, codings, units[number % outputs])
        for number, (nodes, own) in enumerate(zip(stored, sets, strict=True))
    ]
    # It converts an array of integers to float32, though not a frame of them.
    is_large = any((np.abs(tree.threshold) >= _EXACT_IN_SINGLE).any() for tree in trees)
    if is_large and _features(model)[1] is None and seen.are_integers():
        trees = [replace(tree, threshold=_as_for_singles(tree.threshold)) for tree in trees]
    return Booster(trees, np.zeros(outputs), _LINKS.get(objective, ()), 64, codings, gaps)


def _as_for_singles(thresholds: Floats) -> Floats:
    """Thresholds that part integers as these part them once they are rounded to float32."""
    below = thresholds.astype(np.float32)
    below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
    moved = last_rounded_to(below, np.inf)
    return np.where(
        (np.abs(thresholds) >= _EXACT_IN_SINGLE) & np.isfinite(moved), moved, thresholds
    )


def _array(nodes: Fields, key: str, dtype: type = np.int64) -> Any:
    return np.array(nodes.get(key, "").split(), np.float64).astype(dtype)


def _sets(nodes: Fields) -> dict[int, list[int]]:
    """By node, the codes that go left."""
    bounds, words = _array(nodes, "cat_boundaries"), _array(nodes, "cat_threshold")
    thresholds, sets = _array(nodes, "threshold", np.float64), {}
    for node in np.flatnonzero(_array(nodes, "decision_type") & _CATEGORICAL).tolist():
        start, end = bounds[int(thresholds[node]) :][:2]
        sets[node] = np.flatnonzero(words[start:end, None] >> np.arange(32) & 1).tolist()
    return sets


def _declared(booster: Any) -> list[int]:
    declared = booster.params.get("categorical_column", booster.params.get("categorical_feature"))
    return sorted(feature for feature in declared or () if isinstance(feature, int))


def _labelled(booster: Any, seen: Seen) -> dict[int, Coding]:
    """It keeps the labels of pandas' categorical columns in order, but not which those were."""
    lists, features = booster.pandas_categorical or [], range(booster.num_feature())
    declared = _declared(booster)
    texts = [f for f in features if lists and any(isinstance(x, str) for x in seen.values(f))]
    guesses = (
        [feature for feature in features if seen.categories(feature) is not None],
        declared,
        # It does not declare a column whose categories are ordered.
        sorted({*declared, *texts}),
        texts,
    )
    places = next((guess for guess in guesses if len(guess) == len(lists)), None)
    if lists and places is None:
        raise FormatError(
            f"the model was fitted on {len(lists)} categorical columns of a pandas frame, and does "
            "not say which. Give samples in which those columns have the categorical type."
        )
    pairs = zip(places or (), lists, strict=False)
    return {feature: Coding(labels, "missing") for feature, labels in pairs}


def _tree(
    nodes: Fields, sets: dict[int, list[int]], codings: Mapping[int, Coding], unit: Floats
) -> Tree:
    leaves, kinds = _array(nodes, "leaf_value", np.float64), _array(nodes, "decision_type")
    features, thresholds = _array(nodes, "split_feature"), _array(nodes, "threshold", np.float64)
    # Leaves are numbered -1, -2 and so on. Here they follow the splits.
    left, right = (
        np.append(np.where(child < 0, len(kinds) + ~child, child), np.full(len(leaves), -1))
        for child in (_array(nodes, "left_child"), _array(nodes, "right_child"))
    )
    # Where nothing is missing, NaN counts as zero.
    missing_left = np.where(kinds >> 2 == _NOTHING, thresholds >= 0, kinds & _DEFAULT_LEFT != 0)
    missing_left[list(sets)] = False
    edge = np.where(thresholds < 0, np.nextafter(-_ZERO, -1), _ZERO)
    thresholds = np.where(np.abs(thresholds) <= _ZERO, edge, thresholds)
    members = {}
    for node, own in sets.items():
        coding = codings[int(features[node])]
        named = coding.labels if coding.rounding else range(len(coding.labels))
        members[node] = np.flatnonzero(np.isin(named, own)).astype(np.float64)
    test = (np.pad(part, (0, len(leaves))) for part in (features, thresholds, missing_left))
    feature, threshold, default = test
    values = np.pad(leaves, (len(kinds), 0))[:, None] * unit
    return Tree(left, right, feature, threshold, default, values, members)


def _features(model: Any) -> tuple[int, list[str] | None]:
    names = _booster(model).feature_name()
    return len(names), None if names == [f"Column_{i}" for i in range(len(names))] else names


def _ask(model: Any, method: str, table: Any, codings: Mapping[int, Coding]) -> Any:
    return getattr(model, method)(as_categories(table, codings))


def _load(data: bytes) -> Any:
    text = b"\n".join(line.rstrip() for line in data.splitlines()).decode()
    if "\npandas_categorical:" not in text and "\nend of parameters" not in text:
        raise FormatError("it ends early")
    # With the trees' sizes in bytes, it parses on threads where any fault ends the process.
    booster = lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1) + "\n")
    # To describe a model it counts each feature's splits, and would write beyond those counts.
    features = " ".join(re.findall(r"(?m)^split_feature=(.*)", text)).split()
    width = booster.num_feature()
    if not all(x.isdigit() and int(x) < width for x in features):
        raise FormatError("a split reads a feature that the model does not have")
    return booster


def _texts(model: Any) -> dict[int, list[str]]:
    booster = _booster(model)
    lists, declared = booster.pandas_categorical or [], _declared(booster)
    is_text = [any(isinstance(label, str) for label in labels) for labels in lists]
    if len(declared) == len(lists):
        return {x: own for x, own, kept in zip(declared, lists, is_text, strict=True) if kept}
    return {place: [] for place in range(booster.num_feature()) if any(is_text)}


LIBRARY = Library("LightGBM", _read, _features, _ask, _load, _texts)
