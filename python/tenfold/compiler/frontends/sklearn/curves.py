"""scikit-learn's transformers of numbers that are not affine.

A rising curve stays an operation of its feature, so trees can move their thresholds back through
it and disclose nothing. The client computes it for any other model, and always splines and norms.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import preprocessing

from tenfold._util.conversion import Floats
from tenfold.compiler.lowering.tables.client import in_the_clear, on_client
from tenfold.compiler.lowering.tables.features import (
    Choice,
    ClientPlan,
    Feature,
    Number,
    is_imputed,
)
from tenfold.compiler.lowering.tables.precision import DOUBLE, Curve, Curves, Operation, Precision
from tenfold.errors import UnsupportedError
from tenfold.model.steps import Table, before, transformers

from .categories import read_encoder
from .steps import READERS as SCALERS
from .steps import Features, Reader, applied, dense

_SPLINE_TOLERANCE = 2.0**-30


def _column_alone(step: Any, **attributes: Any) -> Callable[[Floats], Floats]:
    """The library's own function for one column, so that it rounds as the model does."""
    alone = copy.copy(step)
    vars(alone).pop("feature_names_in_", None)
    vars(alone).update(attributes, n_features_in_=1, _sklearn_output_config={})
    return lambda x: dense(alone.transform(x[:, None].copy()))[:, 0]


def _curved(
    plan: ClientPlan, x: Features, curves: Curves, functions: Sequence[Callable[[Floats], Floats]]
) -> Features:
    precision = Precision.join(feature.precision for feature in x).converted()
    own = (Curve(curves, index, function) for index, function in enumerate(functions))
    return applied(plan, x, [Operation(curve, 64, 32, precision) for curve in own], precision)


def _without_gaps(plan: ClientPlan, x: Features) -> Features:
    """The step refuses NaN, which trees after it would take."""
    sources = (f.source for f in x if isinstance(f, Number) and not is_imputed(f))
    if columns := tuple(own for own in sources if isinstance(own, int) and own not in plan.bounds):
        plan.add(transformers.NoGaps(columns))
    return [replace(f, allowed=f.defined()) if isinstance(f, Choice) else f for f in x]


def _picked(lists: Any, places: Sequence[int]) -> transformers.Lists:
    return tuple(tuple(np.asarray(lists[place], np.float64).tolist()) for place in places)


def _quantiles(step: Any, x: Features, plan: ClientPlan) -> Features:
    quantiles, normal = step.quantiles_.T, step.output_distribution == "normal"
    if np.isnan(quantiles).any():
        raise UnsupportedError("one of its columns was empty in training. Drop that column.")
    functions = [_column_alone(step, quantiles_=own[:, None]) for own in quantiles]
    if any(function(np.zeros(1))[0] for function in functions):
        # The zeros that a sparse matrix leaves out stay zeros.
        plan.form_matters |= {32, 64}
        if plan.sparse or any(feature.source in plan.sparse_columns for feature in x):
            raise UnsupportedError("it skips the zeros of a sparse matrix. Give it an array.")

    def describe(columns: Sequence[int], places: Sequence[int], own: int | None) -> before.Step:
        # Interpolation may leave a quantile one float below the one before.
        rising = _picked(np.maximum.accumulate(quantiles, axis=1), places)
        return transformers.Quantiles(tuple(columns), own, rising, normal)

    shown = "The client ranks numbers, so the spec holds quantiles, which are training values."
    bounds = (-6.0, 6.0) if normal else (0.0, 1.0)
    return _curved(plan, x, Curves(describe, shown, bounds), functions)


def _power(step: Any, x: Features, plan: ClientPlan) -> Features:
    box_cox, exponents = step.method == "box-cox", step.lambdas_

    def function(place: int) -> Callable[[Floats], Floats]:
        own = _column_alone(step, lambdas_=exponents[[place]], standardize=False)
        if not box_cox:
            return own
        return lambda x: np.where(x > 0, own(np.where(x > 0, x, 1).astype(x.dtype)), -np.inf)

    def describe(columns: Sequence[int], places: Sequence[int], own: int | None) -> before.Step:
        return transformers.Power(
            tuple(columns), own, _picked([exponents[places]], [0])[0], box_cox
        )

    numbers = [replace(f, operations=f.scaling) for f in x if isinstance(f, Number)]
    if box_cox and numbers:
        # Trees would take any number. The logarithm refuses those that the transform does.
        plan.add(before.Function(tuple(on_client(plan, numbers, "Box-Cox")), "log"))
    shown = "The client applies a power transform, so the spec holds its exponents."
    x = _curved(plan, x, Curves(describe, shown), [function(place) for place in range(len(x))])
    return SCALERS[preprocessing.StandardScaler](step._scaler, x, plan) if step.standardize else x


def _binning(edges: Sequence[Any], single_edges: Sequence[Any], largest: int) -> Curves:
    def describe(columns: Sequence[int], places: Sequence[int], own: int | None) -> before.Step:
        both = _picked(edges, places), _picked(single_edges, places)
        return transformers.Bins(tuple(columns), own, *both)

    shown = "The client sorts numbers into bins, so the spec holds the bins' edges."
    return Curves(describe, shown, (0.0, float(max(largest, 1))), whole=True)


def _reached_in_single(edges: Floats) -> Floats:
    """The least doubles that are at least these edges, once they are rounded to float32."""
    above = edges.astype(np.float32)
    above = np.where(above < edges, np.nextafter(above, np.float32(np.inf)), above)
    middle = (above.astype(np.float64) + np.nextafter(above, np.float32(-np.inf))) / 2
    return np.where(middle.astype(np.float32) == above, middle, np.nextafter(middle, np.inf))


def _bins(step: Any, x: Features, plan: ClientPlan) -> Features:
    edges = [np.asarray(own[1:-1], np.float64) for own in step.bin_edges_]
    edges = list(map(_reached_in_single, edges)) if step.dtype == np.float32 else edges
    functions = [_column_alone(step, bin_edges_=[own], encode="ordinal") for own in step.bin_edges_]
    curves = _binning(edges, edges, max(map(len, edges)))
    x = _curved(plan, _without_gaps(plan, x), curves, functions)
    precision = x[0].precision if step.dtype is None else DOUBLE
    x = x if step.encode == "ordinal" else read_encoder(step._encoder, x, plan)
    return [replace(f, precision=Precision() if step.dtype == np.float32 else precision) for f in x]


def binarised(step: Any, x: Features, plan: ClientPlan) -> Features:
    function, threshold = _column_alone(step), float(step.threshold)
    # Whether float32 data meets the threshold as float32 varies between releases.
    narrow: Any = np.array([threshold], np.float32)
    edge, single = np.nextafter(threshold, np.inf), narrow
    single = single if function(narrow)[0] else np.nextafter(narrow, np.float32(np.inf))
    curves = _binning([[edge]] * len(x), [single] * len(x), 1)
    return _curved(plan, _without_gaps(plan, x), curves, [function] * len(x))


def unit_rows(plan: ClientPlan, x: Features, norm: str, sparse: bool) -> Features:
    precision = Precision.join(feature.precision for feature in x).converted()
    inputs = in_the_clear(plan, x, "a row's norm")
    sparse = sparse or plan.sparse_columns.issuperset(inputs)
    step = transformers.UnitRows(tuple(inputs), plan.precision(precision), norm, sparse)
    columns = plan.add(step, "The client divides each row by its norm.")
    for column, source in zip(columns, inputs, strict=True):
        plan.bounds[column] = (0.0 if plan.bounds.get(source, (-1,))[0] >= 0 else -1.0, 1.0)
    plan.sparse_columns |= set(columns if sparse else ())
    return [Number(column, (), precision, projected=not sparse) for column in columns]


def _basis(step: Any, spline: Any, column: int, precision: int | None) -> transformers.Splines:
    outside, degree = step.extrapolation, int(spline.k)
    slopes: transformers.Lists = ()
    if outside in ("constant", "linear"):
        ends = spline.t[[degree, -degree - 1]]
        outside, slopes = "tangent", _picked(spline(ends, nu=1) * (outside == "linear"), [0, 1])
    gaps = getattr(step, "handle_missing", "error") == "zeros"
    knots = tuple(spline.t.tolist())
    return transformers.Splines((column,), precision, knots, degree, outside, slopes, gaps)


def _check_splines(step: Any) -> None:
    """Some releases extrapolate splines of degree 0 and 1 wrongly, or fail to."""
    if step.degree > transformers.MAX_SPLINE_DEGREE:
        raise UnsupportedError(f"its degree is over {transformers.MAX_SPLINE_DEGREE}. Lower it.")
    bases = tuple(_basis(step, own, place, None) for place, own in enumerate(step.bsplines_))
    low, high = np.array([own.t[[own.k, -own.k - 1]] for own in step.bsplines_]).T
    reach = 0.0 if step.extrapolation == "error" else 1.0
    probe = low + np.linspace(0.01 - reach, 0.99 + reach, 13)[:, None] * (high - low)
    count = sum(basis.count() for basis in bases)
    ours = Table(len(bases), None, bases).numbers(probe, range(len(bases), len(bases) + count))
    ours = ours.reshape(len(probe), len(bases), -1)[..., : None if step.include_bias else -1]
    try:
        error = np.abs(dense(step.transform(probe)) - ours.reshape(len(probe), -1)).max()
    except ValueError:
        error = np.inf
    if not error <= _SPLINE_TOLERANCE * max(np.abs(ours).max(), 1):
        raise UnsupportedError(
            f"this release of scikit-learn does not extrapolate splines of degree {step.degree} as "
            "it documents. Use a higher degree, or extrapolation='continue'."
        )


def _splines(step: Any, x: Features, plan: ClientPlan) -> Features:
    _check_splines(step)
    precision, result = Precision.join(f.precision for f in x).converted(), list[Feature]()
    for spline, source in zip(step.bsplines_, in_the_clear(plan, x, "splines"), strict=True):
        basis = _basis(step, spline, source, plan.precision(precision))
        columns = plan.add(basis, "The client computes splines, so the spec holds their knots.")
        if step.extrapolation not in ("linear", "continue"):
            # The values sum to 1, and may pass it by their rounding.
            plan.bounds |= dict.fromkeys(columns, (-(2.0**-10), 1 + 2.0**-10))
        result += [
            Number(own, (), precision) for own in columns[: None if step.include_bias else -1]
        ]
    return result


READERS: dict[type, Reader] = {
    preprocessing.QuantileTransformer: _quantiles,
    preprocessing.PowerTransformer: _power,
    preprocessing.KBinsDiscretizer: _bins,
    preprocessing.Binarizer: binarised,
    preprocessing.Normalizer: lambda step, x, plan: unit_rows(plan, x, step.norm, False),
    preprocessing.SplineTransformer: _splines,
}
