"""scikit-learn's transformers, as maps from features to features."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn import decomposition, impute, preprocessing, random_projection
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from ..conversion import Floats
from ..errors import UnsupportedError
from ..frames import is_nan
from ..interface import before
from .tables.affine import on_client
from .tables.features import (
    Categories,
    Choice,
    ClientPlan,
    Feature,
    Monomials,
    Number,
    Projection,
    is_imputed,
)

Features: TypeAlias = Sequence[Feature]
Reader: TypeAlias = Callable[[Any, Features, ClientPlan], Features]
MAX_CATEGORIES = 4096


def dense(values: Any) -> Floats:
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values, np.float64)


def plain(value: Any) -> Any:
    """A label or category as JSON can hold it."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if not (value is None or isinstance(value, bool | int | float | str)):
        raise UnsupportedError(
            f"a category or class is of type {type(value).__name__}. Use text or numbers."
        )
    return value


def each(features: Features, function: np.ufunc, operands: Any) -> Features:
    pairs = zip(features, np.broadcast_to(operands, len(features)), strict=True)
    return [feature.then((function, float(operand))) for feature, operand in pairs]


def _standard(step: Any, x: Features, plan: ClientPlan) -> Features:
    x = each(x, np.add, -step.mean_) if step.with_mean else x
    return each(x, np.divide, step.scale_) if step.with_std else x


def _robust(step: Any, x: Features, plan: ClientPlan) -> Features:
    x = each(x, np.add, -step.center_) if step.with_centering else x
    return each(x, np.divide, step.scale_) if step.with_scaling else x


def _min_max(step: Any, x: Features, plan: ClientPlan) -> Features:
    return _clip(step, each(each(x, np.multiply, step.scale_), np.add, step.min_))


def _max_abs(step: Any, x: Features, plan: ClientPlan) -> Features:
    return _clip(step, each(x, np.divide, step.scale_))


def _clip(step: Any, x: Features) -> Features:
    if not getattr(step, "clip", False):
        return x
    low, high = getattr(step, "feature_range", (-1, 1))
    return each(each(x, np.maximum, low), np.minimum, high)


def probe_affine(function: Callable[[Floats], Any], width: int) -> tuple[Floats, Floats]:
    """An affine function's matrix and bias, from its results on the axes and at zero."""

    def results(rows: Floats) -> Floats:
        return dense(function(rows)).reshape(len(rows), -1)

    bias = results(np.zeros((1, width)))[0]
    # Far out, the bias takes no digits from the weights.
    far = 2.0**40
    chunks = (np.eye(min(512, width - i), width, i) * far for i in range(0, width, 512))
    return np.vstack([results(chunk) - bias for chunk in chunks]).T / far, bias


def _projection(step: Any, x: Features, plan: ClientPlan) -> Features:
    matrix, bias = probe_affine(step.transform, len(x))
    layer = Projection(x, matrix, bias)
    return [Number((layer, index)) for index in range(len(bias))]


def _polynomial(step: Any, x: Features, plan: ClientPlan) -> Features:
    layer = Monomials(x, step.powers_)
    return [Number((layer, index)) for index in range(len(layer.powers))]


def _function(step: Any, x: Features, plan: ClientPlan) -> Features:
    if step.func is None:
        return x
    names = [name for name, function in before.FUNCTIONS.items() if function is step.func]
    if not names or step.kw_args:
        raise UnsupportedError(
            "a spec cannot hold code. Apply the function before the pipeline, or use NumPy's "
            f"{', '.join(before.FUNCTIONS)}."
        )
    numbers = [feature for feature in x if isinstance(feature, Number)]
    # Imputed values take the function here, and so stay on the server.
    columns = on_client(plan, [replace(number, missing=np.nan) for number in numbers], names[0])
    disclosure = f"The client applies {names[0]} to some columns."
    added = iter(plan.add(before.Function(tuple(columns), names[0]), disclosure) if columns else ())
    return [
        feature.map(step.func)
        if isinstance(feature, Choice)
        else Number(next(added), missing=float(step.func(feature.missing)))
        for feature in x
    ]


def _marked(step: Any, x: Features, plan: ClientPlan) -> Features:
    """The features with NaN for whatever the step takes as missing."""
    if is_nan(step.missing_values):
        return x
    marker, marked = plain(step.missing_values), list(x)
    for index, feature in enumerate(x):
        if isinstance(feature, Choice):
            values = np.where(feature.values == marker, np.nan, feature.values)
            marked[index] = replace(feature, values=values)
        elif isinstance(feature.source, int) and not feature.operations:
            blank = before.Blank((feature.source,), marker)
            if is_imputed(feature):
                raise UnsupportedError("it follows another imputer. Use one marker for gaps.")
            marked[index] = Number(
                plan.add(blank, "The spec shows the marker of missing values.")[0]
            )
        else:
            raise UnsupportedError("its missing_values follow a scaler. Put the imputer first.")
    return marked


def _gaps(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.array([is_nan(value) for value in values], bool)


def _flag(feature: Feature, numeric: bool) -> Feature:
    if isinstance(feature, Choice):
        return replace(feature, values=_gaps(feature.values).astype(np.float64))
    if not isinstance(feature.source, int) or is_imputed(feature):
        return replace(feature, operations=((np.multiply, 0.0),), missing=0.0)
    # scikit-learn takes None for NaN only where it converts a column to numbers.
    values = np.array([numeric, 1, 0], np.float64)
    return Choice(Categories(feature.source, (None,)), values, np.ones(3, bool))


def _indicator(step: Any, x: Features, plan: ClientPlan) -> Features:
    marked = _marked(step, x, plan)
    return [_flag(marked[index], True) for index in step.features_]


def _imputer(step: Any, x: Features, plan: ClientPlan) -> Features:
    x, filled = _marked(step, x, plan), list[Feature]()
    for feature, value in zip(x, step.statistics_, strict=True):
        if is_nan(value):
            # The column was empty in training, and is dropped.
            continue
        if isinstance(feature, Choice):
            values = np.where(_gaps(feature.values), value, feature.values.astype(object))
            filled.append(replace(feature, values=values))
        else:
            filled.append(
                feature if is_imputed(feature) else replace(feature, missing=plain(value))
            )
    numeric = step.strategy in ("mean", "median") or step._fit_dtype.kind != "O"
    flagged = step.indicator_.features_ if step.add_indicator else ()
    return filled + [_flag(x[index], numeric) for index in flagged]


def _states(feature: Feature, categories: NDArray[Any]) -> Choice:
    """The feature as what the encoder gets in each state."""
    if isinstance(feature, Choice):
        return feature
    if not isinstance(feature.source, int) or feature.operations:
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
    gaps = [None] * (numeric and is_imputed(feature))
    values = np.array([*known, *[feature.missing] * (1 + len(gaps)), other], object)
    source = Categories(feature.source, (*known, *gaps))
    return Choice(source, values, np.ones(len(values), bool))


def read_encoder(step: Any, x: Features, plan: ClientPlan) -> Features:
    """Asks the encoder what each state becomes, which covers all its options."""
    choices, probes = [], []
    for feature, categories in zip(x, step.categories_, strict=True):
        choice = _states(feature, categories)
        known = {category for category in categories if not is_nan(category)}
        seen = [len(known) < len(categories) if is_nan(v) else v in known for v in choice.values]
        lenient = getattr(step, "handle_unknown", "ignore") != "error"
        choices.append(replace(choice, allowed=choice.allowed & (np.array(seen) | lenient)))
        probes.append(np.where(choices[-1].allowed, choice.values.astype(object), categories[0]))
    rows = max(map(len, probes))
    encoded = dense(step.transform(np.stack([np.resize(p, rows) for p in probes], axis=1)))
    owners = np.repeat(np.arange(len(x)), _widths(step, encoded.shape[1]))
    return [
        replace(choices[owner], values=values[: len(probes[owner])])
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
    preprocessing.StandardScaler: _standard,
    preprocessing.RobustScaler: _robust,
    preprocessing.MinMaxScaler: _min_max,
    preprocessing.MaxAbsScaler: _max_abs,
    preprocessing.PolynomialFeatures: _polynomial,
    preprocessing.FunctionTransformer: _function,
    preprocessing.OneHotEncoder: read_encoder,
    preprocessing.OrdinalEncoder: read_encoder,
    preprocessing.TargetEncoder: read_encoder,
    impute.SimpleImputer: _imputer,
    impute.MissingIndicator: _indicator,
    decomposition.PCA: _projection,
    decomposition.IncrementalPCA: _projection,
    decomposition.TruncatedSVD: _projection,
    decomposition.FactorAnalysis: _projection,
    decomposition.FastICA: _projection,
    random_projection.GaussianRandomProjection: _projection,
    random_projection.SparseRandomProjection: _projection,
    LinearDiscriminantAnalysis: _projection,
}
