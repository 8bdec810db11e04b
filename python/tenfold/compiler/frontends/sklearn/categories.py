"""scikit-learn's imputers and encoders, which tell gaps and categories from other values."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import impute, preprocessing

from tenfold._util.frames import is_na, is_nan
from tenfold.compiler.lowering.tables.client import on_client
from tenfold.compiler.lowering.tables.features import (
    MAX_CATEGORIES,
    Categories,
    Choice,
    ClientPlan,
    Feature,
    Number,
    is_imputed,
)
from tenfold.compiler.lowering.tables.precision import DOUBLE, Curve, Operation, Precision
from tenfold.errors import UnsupportedError
from tenfold.model.steps import before

from .steps import Features, Reader, dense, joined, plain, precision_of


def _marked(step: Any, x: Features, plan: ClientPlan) -> Features:
    """The features with NaN for whatever the step takes as missing."""
    if is_nan(step.missing_values):
        return x
    marker, marked = plain(step.missing_values), list(x)
    precision = x[0].precision.converted() if _is_rounded(step.missing_values) else DOUBLE
    for index, feature in enumerate(x):
        if isinstance(feature, Choice):
            values = np.where(feature.values == marker, np.nan, feature.values)
            marked[index] = replace(feature, values=values)
        elif isinstance(feature.source, int) and not feature.scaling:
            blank = before.Blank((feature.source,), marker, plan.precision(precision))
            if is_imputed(feature):
                raise UnsupportedError("it follows another imputer. Use one marker for gaps.")
            (column,) = plan.add(blank, "The spec shows the marker of missing values.")
            marked[index] = replace(feature, source=column)
        else:
            raise UnsupportedError("its missing_values follow a scaler. Put the imputer first.")
    return marked


def _is_rounded(marker: Any) -> bool:
    """Whether NumPy finds the marker in float32 data, though float32 cannot hold it."""
    if not isinstance(marker, Real):
        return False
    with np.errstate(over="ignore"):
        narrow = np.array([marker]).astype(np.float32)
        return bool((narrow == marker)[0]) and narrow.item() != plain(marker)


def _gaps(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.array([is_nan(value) for value in values], bool)


def _flag(feature: Feature, takes_none: bool) -> Feature:
    if isinstance(feature, Choice):
        return replace(feature, values=_gaps(feature.values).astype(np.float64))
    if not isinstance(feature.source, int) or is_imputed(feature):
        zero = Operation(np.multiply, 0.0, 0.0), Operation(before.fill, 0.0, 0.0)
        return replace(feature, operations=zero)
    values = np.array([takes_none, 1, 0], np.float64)
    return Choice(Categories(feature.source, (None,)), values, np.ones(3, bool), feature.precision)


def _indicator(step: Any, x: Features, plan: ClientPlan) -> Features:
    marked, flags = _marked(step, joined(x), plan), []
    for feature in (marked[index] for index in step.features_):
        # It converts nothing, so None is a gap only where a frame would have made it NaN.
        takes_none = is_na(step.missing_values) or not plan.holds_objects(feature.source)
        flags.append(replace(_flag(feature, takes_none), precision=Precision()))
    return flags


def _imputer(step: Any, x: Features, plan: ClientPlan) -> Features:
    precision = Precision.join(feature.precision for feature in x)
    converts = step.strategy in ("mean", "median") or callable(step.strategy)
    numeric, takes_none = converts or step._fit_dtype.kind != "O", is_na(step.missing_values)
    precision = precision.converted() if converts else precision if numeric else DOUBLE
    x = _marked(step, [replace(feature, precision=precision) for feature in x], plan)
    # Newer releases fill with a value of the type that they were fitted on.
    fitted, narrow = getattr(step, "_fill_dtype", None), precision.converted()
    filled = list[Feature]()
    for feature, value in zip(x, step.statistics_, strict=True):
        if is_nan(value):
            # The column was empty in training, and is dropped.
            continue
        value = plain(value if fitted is None or fitted.kind == "O" else fitted.type(value))
        if isinstance(feature, Choice):
            values = np.where(_gaps(feature.values), value, feature.values.astype(object))
            filled.append(replace(feature, values=values))
        elif is_imputed(feature):
            filled.append(feature)
        else:
            feature = feature.then(Operation(before.fill, value, value, narrow))
            filled.append(replace(feature, fills_none=takes_none))
    flagged = step.indicator_.features_ if step.add_indicator else ()
    # scikit-learn takes None for NaN where it converts a column to numbers, and for pandas' NA.
    return filled + [_flag(x[index], numeric or takes_none) for index in flagged]


def states(feature: Feature, categories: NDArray[Any], plan: ClientPlan) -> Choice:
    """The feature as what the encoder gets in each state."""
    if isinstance(feature, Choice):
        return feature
    last = feature.scaling[-1].function if feature.scaling else None
    if isinstance(last, Curve) and last.curves.whole:
        feature = Number(on_client(plan, [feature], "bins")[0])
    if not isinstance(feature.source, int) or feature.scaling:
        raise UnsupportedError("it follows a scaler or a projection. Put the encoder first.")
    if len(categories) > MAX_CATEGORIES:
        raise UnsupportedError(
            f"a column has {len(categories):,} categories, and the limit is {MAX_CATEGORIES}. "
            "Merge the rare ones before the pipeline."
        )
    known = [plain(category) for category in categories if not is_nan(category)]
    numeric = categories.dtype.kind in "biuf"
    other = max(known, default=0) * 2.0 % 2**52 + 0.25 if numeric else "?"
    while other in known:
        other = other + 1 if isinstance(other, float) else f"{other}?"
    imputed = is_imputed(feature)
    gaps = [None] * (imputed and (numeric or feature.fills_none))
    missing = feature.missing(plan.single(x.precision for x in feature.operations))
    values = np.array([*known, *[missing] * (1 + len(gaps)), other], object)
    # To an encoder, pandas' NA is not NaN but an unknown category.
    source = Categories(feature.source, (*known, *gaps), imputed or len(known) == len(categories))
    return Choice(source, values, np.ones(len(values), bool))


def read_encoder(step: Any, x: Features, plan: ClientPlan) -> Features:
    """Asks the encoder what each state becomes, which covers all its options."""
    choices, probes = [], []
    for feature, categories in zip(x, step.categories_, strict=True):
        choice = states(feature, categories, plan)
        known = {category for category in categories if not is_nan(category)}
        seen = [len(known) < len(categories) if is_nan(v) else v in known for v in choice.values]
        lenient = getattr(step, "handle_unknown", "ignore") != "error"
        choices.append(replace(choice, allowed=choice.allowed & (np.array(seen) | lenient)))
        probes.append(np.where(choices[-1].allowed, choice.values.astype(object), categories[0]))
    rows = max(map(len, probes))
    result = step.transform(np.stack([np.resize(p, rows) for p in probes], axis=1))
    encoded, precision = dense(result), precision_of(result)
    owners = np.repeat(np.arange(len(x)), _widths(step, encoded.shape[1]))
    return [
        replace(choices[owner], values=values[: len(probes[owner])], precision=precision)
        for owner, values in zip(owners, encoded.T, strict=True)
    ]


def _widths(step: Any, total: int) -> list[int]:
    count = len(step.categories_)
    if not isinstance(step, preprocessing.OneHotEncoder):
        return [total // count] * count
    rare = getattr(step, "infrequent_categories_", [None] * count)
    drops = [None] * count if step.drop_idx_ is None else step.drop_idx_
    return [
        len(categories) - (0 if merged is None else len(merged) - 1) - (drop is not None)
        for categories, merged, drop in zip(step.categories_, rare, drops, strict=True)
    ]


READERS: dict[type, Reader] = {
    preprocessing.OneHotEncoder: read_encoder,
    preprocessing.OrdinalEncoder: read_encoder,
    preprocessing.TargetEncoder: read_encoder,
    impute.SimpleImputer: _imputer,
    impute.MissingIndicator: _indicator,
}
