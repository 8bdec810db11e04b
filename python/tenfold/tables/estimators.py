"""From the sums that the server trained to a scikit-learn estimator."""

from __future__ import annotations

import math
import warnings
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from .._util.conversion import Floats
from ..errors import RangeError, UnsupportedError
from . import reading
from .decryption import Decryption, Estimate, Unit, decrypted_totals, imprecise
from .keys import Keys
from .schema import Field
from .training import DEGREE, HESSIAN_DEGREE, MAX_LOGISTIC_FEATURES

try:
    from scipy.ndimage import gaussian_filter1d
    from scipy.optimize import nnls
    from scipy.special import expit
    from sklearn import linear_model
    from sklearn.exceptions import ConvergenceWarning
except ImportError:
    raise UnsupportedError(
        "estimators need scikit-learn. Install it with pip install 'tenfold[tables]'."
    ) from None

# Least squares is refused if noise could move its standardised coefficients by this share.
_LINEAR_ERROR = 1e-3
# Newton's last step may move the log-odds by this much, as a weighted root mean square. What is
# then left is of second order: about 0.01 in a probability, on average.
_LAST_STEP = 0.5
# So much may they change when a quarter of the polynomials are left out.
_APPROXIMATION = 0.15
# Where far rows of one class hold a feature's variance, a step moves their log-odds by 1 / p, and
# hides how far the optimum is. So a row at the end of a range may move by 1, or by the first number
# if p may be near 1. Rows whose class is in doubt must hold the second share of each variance.
_FAR_STEP, _UNDECIDED = 0.75, 0.05
_SCORES = np.cos(np.pi * (np.arange(1024) + 0.5) / 1024)
_ITERATIONS = 200
# A standardised variance that noise could explain.
_SLIGHT = 1e-4


def estimator(description: dict[str, Any], parts: list[bytes], keys: Keys) -> Any:
    own = description["answer"]
    if own["kind"] == "linear":
        fitted = _linear(own, Decryption(description, parts, keys.own))
    else:
        fitted = _logistic(description, parts, keys)
    fitted.n_features_in_ = len(own["names"])
    if all(isinstance(name, str) for name in own["names"]):
        fitted.feature_names_in_ = np.array(own["names"], object)
    return fitted


def _no_rows() -> RangeError:
    return RangeError("no row is selected and free of gaps, so nothing was fitted. Select more.")


def _linear(own: dict[str, Any], held: Decryption) -> Any:
    units, size = [*map(Unit.parse, own["features"] + own["targets"])], len(own["features"])
    if not (count := held.count(own["count"])):
        raise _no_rows()
    sums = [held.deviations(x, unit) for x, unit in zip(own["sums"], units, strict=True)]
    means = [total / count + Estimate(x.origin) for total, x in zip(sums, units, strict=True)]
    values, errors = np.zeros((2, size, len(units)))
    for i, j in np.ndindex(values.shape):
        entry = held.deviations(own["products"][i][j], units[i], units[j])
        entry -= sums[i] * sums[j] / count
        if not own["intercept"]:
            entry += means[i] * means[j] * Estimate(Fraction(count))
        values[i, j], errors[i, j] = entry.value, entry.error
    values[:, :size] += (own["alpha"] or 0) * np.eye(size)
    coefficients, rank = _solved(values, errors)
    centres = np.array([float(mean.value) for mean in means]) * own["intercept"]
    intercepts = centres[size:] - coefficients @ centres[:size]
    if own["alpha"] is None:
        fitted = linear_model.LinearRegression(fit_intercept=own["intercept"])
        fitted.rank_ = rank
    else:
        fitted = linear_model.Ridge(own["alpha"], fit_intercept=own["intercept"])
    pick = 0 if own["single"] else slice(None)
    fitted.coef_, fitted.intercept_ = coefficients[pick], intercepts[pick]
    return fitted


def _solved(system: Floats, errors: Floats) -> tuple[Floats, int]:
    """Solves [A | B], a row for each of B's columns. As in scikit-learn, if features depend on one
    another, the solution is the shortest. Also gives A's rank."""
    size = len(system)
    varies = system.diagonal() > errors.diagonal()
    if (errors.diagonal()[~varies] > 0).any():
        raise imprecise("the variance of a feature")
    scales = np.sqrt(np.where(varies, system.diagonal(), 1))
    square = np.outer(scales, scales)
    noise = np.linalg.norm(errors[:, :size] / square, 2) + size * np.finfo(float).eps
    values, vectors = np.linalg.eigh(system[:, :size] / square)
    kept = values > noise
    inverse = vectors[:, kept] / values[kept] @ vectors[:, kept].T
    solution = inverse @ (system[:, size:] / scales[:, None])
    moved = np.abs(inverse) @ (errors[:, size:] / scales[:, None])
    is_drowned = moved.max(axis=0) > _LINEAR_ERROR * np.abs(solution).max(axis=0)
    if (noise > _LINEAR_ERROR * values[kept]).any() or is_drowned.any():
        raise RangeError(
            "noise could change these coefficients: some features nearly depend on one another, or "
            "a column varies little beside its range. Drop such a feature, use Ridge, or use "
            "TableContext(frame, precise=True)."
        )
    solution /= scales[:, None]
    free = np.linalg.qr(vectors[:, ~kept] / scales[:, None])[0]
    return (solution - free @ (free.T @ solution)).T, int(kept.sum())


class _Loss:
    """The logistic loss and its derivatives, wherever the log-odds are linear in the score.

    `firsts[k]` sums `T_k(score) x` over the rows, and `seconds[k]` sums `T_k(score) x x^T`. Any
    smooth function of the score is nearly a combination of those polynomials, so its sums follow.
    """

    def __init__(
        self, firsts: Floats, seconds: Floats, labelled: Floats, penalties: Floats
    ) -> None:
        self._firsts, self._seconds = firsts, seconds
        self._labelled, self._penalties = labelled, penalties
        self._count, basis = firsts[0, 0], chebvander(_SCORES, len(firsts) - 1)
        # Functions are fitted where the scores lie, which their own moments tell.
        masses = nnls(basis.T, firsts[:, 0] / self._count, maxiter=100 * len(_SCORES))[0]
        weights = np.sqrt(gaussian_filter1d(masses, 3) + 1e-9)
        self._fit, self._rough_fit = (
            np.linalg.pinv(basis[:, : len(sums)] * weights[:, None]) * weights
            for sums in (firsts, seconds)
        )
        score = np.linalg.lstsq(seconds[0], firsts[1], rcond=1e-6)[0]
        # The coefficients of an intercept, and those of the score.
        self._plane = np.column_stack([np.eye(len(labelled))[0], score])

    def _at(self, point: Floats) -> tuple[float, Floats, Floats]:
        """The loss, its gradient, and its Hessian without the penalty."""
        odds, coefficients = point[0] + point[1] * _SCORES, self._plane @ point
        chances, pull = expit(odds), self._penalties * coefficients
        loss = self._fit @ np.logaddexp(0, odds) @ self._firsts[:, 0]
        gradient = self._fit @ chances @ self._firsts - self._labelled + pull
        hessian = np.tensordot(self._rough_fit @ (chances * (1 - chances)), self._seconds, 1)
        return loss + (pull / 2 - self._labelled) @ coefficients, gradient, hessian

    def minimum(self) -> tuple[Floats, Floats, Floats]:
        """The best coefficients in the plane, Newton's step from those, and the Hessian there."""
        plane, positive = self._plane, self._labelled[0]
        point = np.array([math.log(positive / (self._count - positive)), 0])
        for _ in range(_ITERATIONS):
            loss, gradient, hessian = self._at(point)
            whole = hessian + np.diag(self._penalties)
            step = -np.linalg.lstsq(plane.T @ whole @ plane, plane.T @ gradient, rcond=None)[0]
            step /= max(_moved(plane @ step, self._seconds[0]), 1)
            while np.abs(step).max() > 1e-7 and self._at(point + step)[0] > loss:
                step /= 2
            if np.abs(step).max() <= 1e-7:
                break
            point += step
        scales = np.sqrt(np.abs(whole.diagonal())) + 1e-30
        last = np.linalg.lstsq(whole / np.outer(scales, scales), gradient / scales, rcond=1e-5)[0]
        return plane @ point, -last / scales, hessian


def _moved(step: Floats, weights: Floats) -> float:
    """The root mean square by which a step in the coefficients moves the log-odds."""
    return math.sqrt(abs(step @ weights @ step / weights[0, 0]))


def _covariance(moments: Floats) -> Floats:
    """Of the features, from their products with the intercept's and with one another."""
    means = moments[0, 1:] / moments[0, 0]
    return np.asarray(moments[1:, 1:] / moments[0, 0] - np.outer(means, means))


def _hangs_on_far_rows(step: Floats, hessian: Floats, moments: Floats, reaches: Floats) -> bool:
    """`reaches` are how far the schema lets each feature be from its mean."""
    covariance = _covariance(moments) + _SLIGHT * np.eye(len(reaches))
    variances = covariance.diagonal()
    # Steps of features that go together cancel, so only each one's own share counts.
    own = 1 / np.abs(np.linalg.pinv(covariance).diagonal() * variances)
    moves = np.abs(step[1:]) * np.sqrt(
        own * np.minimum(reaches**2, np.abs(variances) * moments[0, 0])
    )
    shares = (_covariance(hessian).diagonal() + _SLIGHT) / variances
    limits = np.where(shares < 0.5, _FAR_STEP, 1)
    return not ((moves <= limits).all() and shares.min() >= _UNDECIDED)


def _logistic(description: dict[str, Any], parts: list[bytes], keys: Keys) -> Any:
    own, units = description["answer"], [*map(Unit.parse, description["answer"]["features"])]
    if len(units) > MAX_LOGISTIC_FEATURES:
        raise ValueError("there are too many features")
    size, upper = len(units) + 1, np.triu_indices(len(units) + 1)
    counts = (HESSIAN_DEGREE + 1) * len(upper[0]), (DEGREE - HESSIAN_DEGREE) * size, size
    ends = np.cumsum([*counts, 2 * len(units)])
    context = keys.own_training or keys.training
    totals, noise = decrypted_totals(context, parts, int(ends[-1]), description["copies"])
    packed, higher, labelled, constants, _ = np.split(totals, ends)
    seconds = np.zeros((HESSIAN_DEGREE + 1, size, size))
    seconds[:, upper[0], upper[1]] = seconds[:, upper[1], upper[0]] = packed.reshape(
        len(seconds), -1
    )
    firsts = np.vstack([seconds[:, 0], higher.reshape(-1, size)])
    if not (count := round(firsts[0, 0])):
        raise _no_rows()
    if not 0 < round(labelled[0]) < count:
        raise RangeError("the selected rows are all of one class. Select rows of both.")
    if max(np.abs(firsts[:, 0]).max() / 1.1, np.abs(noise).max()) > count:
        raise RangeError(
            "LogisticRegression diverged: some rows lie far from the others, or appended rows are "
            "unlike the first. Clip such features or take their logarithms, and encrypt the rows "
            "in one call."
        )
    factors, shifts = constants.reshape(-1, 2).T / description["rows"]
    # A feature is `slope * (value - origin) - shift`.
    slopes = factors / [float(unit.scale) or math.inf for unit in units]
    penalties = np.r_[0, slopes**2 / (own["C"] or math.inf)]
    start, step, hessian = _Loss(firsts, seconds, labelled, penalties).minimum()
    fewer = firsts[: 3 * DEGREE // 4 + 1], seconds[: 3 * HESSIAN_DEGREE // 4 + 1]
    coarse = _Loss(*fewer, labelled, penalties).minimum()
    found, moved = start + step, _moved(step, hessian)
    doubt = _moved(found - coarse[0] - coarse[1], hessian)
    is_stuck = _hangs_on_far_rows(step, hessian, seconds[0], np.abs(factors) + np.abs(shifts))
    if is_stuck or not (moved <= _LAST_STEP and doubt <= _APPROXIMATION):
        warnings.warn(
            "LogisticRegression has not converged, and may be far from scikit-learn's fit. The "
            "classes are nearly separable, or features are very skewed or have outliers. Use a "
            "smaller C or fewer features, or clip them or take their logarithms before encrypting.",
            ConvergenceWarning,
            stacklevel=5,
        )
    fitted = linear_model.LogisticRegression(C=own["C"] or math.inf)
    fitted.coef_, fitted.n_iter_ = (found[1:] * slopes)[None], np.array([1])
    offsets = shifts + slopes * [float(unit.origin) for unit in units]
    fitted.intercept_ = np.array([found[0] - found[1:] @ offsets])
    fitted.classes_ = np.array(reading.of_keys(Field.parse(own["target"]), np.arange(2)).tolist())
    return fitted
