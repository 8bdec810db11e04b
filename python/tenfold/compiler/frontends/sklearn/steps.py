"""scikit-learn's scalers, projections and functions, as maps from features to features."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from sklearn import decomposition, preprocessing, random_projection
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from tenfold._util.conversion import Floats
from tenfold.compiler.lowering.tables.client import on_client
from tenfold.compiler.lowering.tables.features import (
    Choice,
    ClientPlan,
    Feature,
    Monomials,
    Number,
    Projection,
    is_imputed,
)
from tenfold.compiler.lowering.tables.precision import DOUBLE, Operation, Precision
from tenfold.errors import UnsupportedError
from tenfold.model.steps import before

Features: TypeAlias = Sequence[Feature]
Reader: TypeAlias = Callable[[Any, Features, ClientPlan], Features]
# Each with one operand, or one for each feature.
Operations: TypeAlias = list[tuple[np.ufunc, Any]]
_PROBES = 64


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


def joined(features: Features) -> Features:
    """The features in one array, which has one type."""
    precision = Precision.join(feature.precision for feature in features)
    return [replace(feature, precision=precision) for feature in features]


def each(
    plan: ClientPlan, x: Features, function: np.ufunc, operands: Any, rounded: bool = True
) -> Features:
    """On an array of floats. `rounded` says that float32 data meets the operands as float32."""
    precision = Precision.join(feature.precision for feature in x).converted()
    operands = np.broadcast_to(operands, len(x)).astype(np.float64)
    narrow = before.calculate(np.positive, operands, single=rounded)
    # A scale beyond float32's range is of use with doubles alone.
    narrow = np.where(np.isfinite(narrow) & (narrow != 0), narrow, operands)
    pairs = zip(operands.tolist(), narrow.tolist(), strict=True)
    return applied(plan, x, [Operation(function, *pair, precision) for pair in pairs], precision)


def applied(
    plan: ClientPlan, x: Features, operations: Sequence[Operation], precision: Precision
) -> Features:
    """Each feature after its own operation, all of which compute in `precision`."""
    single, result = plan.single([precision]), list[Feature]()
    for feature, operation in zip(x, operations, strict=True):
        if isinstance(feature, Choice):
            changed: Feature = feature.map(functools.partial(operation, single=single))
        else:
            changed = feature.then(operation)
        result.append(replace(changed, precision=precision))
    return result


def _scaler(operations: Callable[[Any], Operations]) -> Reader:
    def reader(step: Any, x: Features, plan: ClientPlan) -> Features:
        listed = operations(step)
        # Only a scaler that does not centre takes a sparse matrix, which it multiplies instead.
        projected = any(isinstance(feature, Number) and feature.projected for feature in x)
        takes_sparse = [function for function, _ in listed] == [np.divide] and not projected
        if takes_sparse:
            plan.form_matters |= {32, 64} if listed[0][1].dtype == np.float32 else {32}
        if is_sparse := takes_sparse and plan.sparse:
            listed = [(np.multiply, 1 / listed[0][1])]
        if getattr(step, "clip", False):
            low, high = getattr(step, "feature_range", (-1, 1))
            listed += [(np.maximum, low), (np.minimum, high)]
        precision = Precision.join(feature.precision for feature in x).converted()
        x = [replace(feature, precision=precision) for feature in x]
        rounded = not is_sparse and _rounds(step, listed)
        for function, operands in listed:
            x = each(plan, x, function, operands, rounded)
        return x

    return reader


def _rounds(step: Any, operations: Operations) -> bool:
    """Whether it rounds its statistics to float32 for such data. That varies between releases."""
    probe = np.random.default_rng(0).uniform(0, 1, (_PROBES, step.n_features_in_))
    with np.errstate(all="ignore"):
        probe = np.nan_to_num(dense(step.inverse_transform(probe)).astype(np.float32))
    ours = probe.astype(np.float64)
    for function, operands in operations:
        ours = before.calculate(function, ours, np.asarray(operands, np.float64), single=True)
    return not np.array_equal(dense(step.transform(probe)), ours, equal_nan=True)


def _standard(step: Any) -> Operations:
    centre = [(np.add, -step.mean_)] if step.with_mean else []
    return [*centre, *([(np.divide, step.scale_)] if step.with_std else [])]


def _robust(step: Any) -> Operations:
    centre = [(np.add, -step.center_)] if step.with_centering else []
    return [*centre, *([(np.divide, step.scale_)] if step.with_scaling else [])]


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
    result = step.transform(np.zeros((1, len(x)), np.float32))
    precision = Precision.join([*(f.precision for f in x), precision_of(result)]).converted()
    x = [replace(feature, precision=precision) for feature in x]
    first, matrix, last = _stages(step, len(x), np.shape(result)[1])
    x = each(plan, x, np.add, first) if np.any(first) else x
    layer = Projection(x, matrix, np.zeros(len(matrix)), precision)
    x = [Number((layer, index), (), precision, projected=True) for index in range(len(matrix))]
    for function, operands in last:
        x = each(plan, x, function, operands)
    return x


def _stages(step: Any, width: int, height: int) -> tuple[Any, Floats, Operations]:
    """What it adds first, its matrix, and what follows: in the order in which it rounds, which
    varies between releases, or else in any order that gives the same map."""
    probe = np.random.default_rng(0).normal(size=(_PROBES, width))
    own = step.scalings_.T[:height] if hasattr(step, "scalings_") else step.components_
    if isinstance(own, np.ndarray):
        mean = getattr(step, "xbar_", getattr(step, "mean_", np.zeros(width)))
        whitens = hasattr(step, "explained_variance_") and getattr(step, "whiten", False)
        scale: Operations = [(np.divide, np.sqrt(step.explained_variance_))] if whitens else []
        for first, last in ((-mean, scale), (0.0, [(np.add, -(mean[None] @ own.T)[0]), *scale])):
            ours = (probe + first) @ own.T
            for function, operands in last:
                ours = function(ours, operands)
            if np.array_equal(ours, dense(step.transform(probe.copy()))):
                return first, dense(own), last
    matrix, bias = probe_affine(step.transform, width)
    return 0.0, matrix, [(np.add, bias)]


def precision_of(result: Any) -> Precision:
    """Of a step's result, as a limit on that of what it joins."""
    dtype = result.dtype if hasattr(result, "toarray") else np.asarray(result).dtype
    return Precision() if np.can_cast(dtype, np.float32) else DOUBLE


def _polynomial(step: Any, x: Features, plan: ClientPlan) -> Features:
    layer = Monomials(x, step.powers_)
    return [Number((layer, index)) for index in range(len(layer.powers))]


def _function(step: Any, x: Features, plan: ClientPlan) -> Features:
    x = joined(x) if step.validate else x
    if step.func is None:
        return x
    names = [name for name, function in before.FUNCTIONS.items() if function is step.func]
    if not names or step.kw_args:
        raise UnsupportedError(
            "a spec cannot hold code. Apply the function before the pipeline, or use NumPy's "
            f"{', '.join(before.FUNCTIONS)}."
        )
    numbers = {place: feature for place, feature in enumerate(x) if isinstance(feature, Number)}
    # Imputed values take the function here, and so stay on the server.
    columns = on_client(
        plan, [replace(f, operations=f.scaling) for f in numbers.values()], names[0]
    )
    precisions = {precision: precision.converted() for precision in {f.precision for f in x}}
    # Under None are the user's own columns, of which each may have another type.
    alike = defaultdict[Precision | None, dict[int, int]](dict)
    for (place, number), column in zip(numbers.items(), columns, strict=True):
        is_own = number.precision == Precision(frozenset([column]))
        alike[None if is_own else precisions[number.precision]][place] = column
    result = [f.map(step.func) if isinstance(f, Choice) else f for f in x]
    for shared, sources in alike.items():
        index = plan.precision(shared or DOUBLE)
        function = before.Function(tuple(sources.values()), names[0], index, shared is None)
        added = plan.add(function, f"The client applies {names[0]} to some columns.")
        for place, column in zip(sources, added, strict=True):
            number = numbers[place]
            precision = precisions[number.precision]
            fills = [_filling(plan, number, step.func, precision)] if is_imputed(number) else []
            result[place] = Number(column, tuple(fills), precision, projected=number.projected)
    return result


def _filling(plan: ClientPlan, x: Number, function: np.ufunc, precision: Precision) -> Operation:
    """Puts the function of the feature's imputed value in a gap."""
    earlier = {operation.precision for operation in x.operations} - {DOUBLE}
    gaps = x.missing(() if plan.single([precision]) else plan.single(earlier)), x.missing(earlier)
    double, single = (
        before.calculate(function, np.array(float(gap)), single=is_single).item()
        for gap, is_single in zip(gaps, (False, True), strict=True)
    )
    return Operation(before.fill, double, single if np.isfinite(single) else double, precision)


READERS: dict[type, Reader] = {
    preprocessing.StandardScaler: _scaler(_standard),
    preprocessing.RobustScaler: _scaler(_robust),
    preprocessing.MinMaxScaler: _scaler(lambda x: [(np.multiply, x.scale_), (np.add, x.min_)]),
    preprocessing.MaxAbsScaler: _scaler(lambda x: [(np.divide, x.scale_)]),
    preprocessing.PolynomialFeatures: _polynomial,
    preprocessing.FunctionTransformer: _function,
    decomposition.PCA: _projection,
    decomposition.IncrementalPCA: _projection,
    decomposition.TruncatedSVD: _projection,
    decomposition.FactorAnalysis: _projection,
    decomposition.FastICA: _projection,
    random_projection.GaussianRandomProjection: _projection,
    random_projection.SparseRandomProjection: _projection,
    LinearDiscriminantAnalysis: _projection,
}
