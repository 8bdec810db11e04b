"""Least squares from exact sums."""

from __future__ import annotations

import copy
import decimal
import importlib
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from ..._util.conversion import Floats
from ...errors import UnsupportedError
from .digits import Whole

# A pivot below this share of its column's square is what rounding left of zero.
_DIGITS = 80
_NEGLIGIBLE = decimal.Decimal("1e-50")


def _root(gram: Whole) -> Floats:
    """R with `R.T @ R == gram`, by Cholesky's method.

    In doubles that would lose twice the digits that a fit to the rows themselves does.
    """
    with decimal.localcontext(decimal.Context(prec=_DIGITS)):
        rest = np.vectorize(decimal.Decimal, otypes=[object])(gram)
        root = np.zeros(gram.shape)
        for k in range(len(gram)):
            if rest[k, k] > _NEGLIGIBLE * gram[k, k]:
                row = rest[k, k:] / rest[k, k].sqrt()
                rest[k:, k:] -= np.outer(row, row)
                root[k, k:] = row
    return root


def fit(estimator: Any, names: Sequence[str], steps: Sequence[Fraction], gram: Whole) -> Any:
    """`gram` has the sums of products of a column of ones, the features, and the target.

    A few made-up rows with the same sums of products have the same least squares. The estimator
    is fitted to those, so that its own rules apply, such as that for collinear features.
    """
    try:
        linear = importlib.import_module("sklearn.linear_model")
    except ImportError:
        message = "a regression needs scikit-learn. Run: pip install scikit-learn"
        raise UnsupportedError(message) from None
    estimator = linear.LinearRegression() if estimator is None else copy.deepcopy(estimator)
    if type(estimator) not in (linear.LinearRegression, linear.Ridge):
        raise UnsupportedError(
            f"{type(estimator).__name__} cannot be fitted from pooled sums. Give a "
            "LinearRegression() or a Ridge(), or train it by federated averaging."
        )
    count, sums, products = gram[0, 0], gram[0, 1:], gram[1:, 1:]
    centred = count * products - np.outer(sums, sums) * int(bool(estimator.fit_intercept))
    half = _root(centred) * np.array(steps, float) / np.sqrt(2.0 * count)
    rows = np.concatenate([half, -half])
    estimator.fit(rows[:, :-1], rows[:, -1])
    estimator.feature_names_in_ = np.array(names, object)
    if estimator.fit_intercept:
        *means, target = (total * step / count for total, step in zip(sums, steps, strict=True))
        slopes = map(Fraction, estimator.coef_.tolist())
        shift = sum(mean * slope for mean, slope in zip(means, slopes, strict=True))
        estimator.intercept_ = np.float64(target - shift)
    return estimator
