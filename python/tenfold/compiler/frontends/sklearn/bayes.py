"""Naive Bayes, whose log-likelihoods are linear in the features or in their squares."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import naive_bayes
from sklearn.preprocessing import Binarizer

from tenfold._util.conversion import Floats
from tenfold.compiler.lowering.tables.features import ClientPlan, Feature
from tenfold.compiler.lowering.tables.trees import VOTE_TOLERANCE
from tenfold.errors import UnsupportedError
from tenfold.model.steps import after

from .categories import states
from .curves import binarised
from .scores import BINARY, Network, Predictor, Reader, Scores, Squares
from .steps import Features, dense


def _posterior(x: Features, matrix: Floats, bias: Floats, own: Squares | None = None) -> Predictor:
    """Only the differences of the log-likelihoods matter, and so only those are sent."""
    if not (np.isfinite(matrix).all() and np.isfinite(bias).all()):
        raise UnsupportedError(
            "it holds a probability or a variance of zero. Fit it with smoothing, and give every "
            "class a prior above zero."
        )
    scores, count = Scores.of(Network(x, [(matrix, bias)], squares=own)), len(bias)
    if count == 2:
        scores = scores.affine([-1, 1]).then(*BINARY)
    else:
        scores = scores.affine(np.eye(count) - 1 / count).then(after.Softmax())
    # Ratios of counts often tie. Weights that were normalised are tiny, and so is their tie.
    size = min(float(np.ptp(matrix, axis=0).max()), 1.0) or 1.0
    tie = 0.0 if own else VOTE_TOLERANCE * 2.0 ** np.floor(np.log2(size)) / count
    return Predictor(scores, labels=(after.Argmax(tie=float(tie)),))


def _gaussian(model: Any, x: Features, plan: ClientPlan) -> Predictor:
    means, variances = dense(model.theta_), dense(model.var_)
    centre, spread = means.mean(axis=0), np.sqrt(variances.min(axis=0))
    with np.errstate(all="ignore"):
        matrix = (means - centre) / variances
        constants = np.log(variances) + (means - centre) * matrix
        bias = np.log(model.class_prior_) - constants.sum(axis=1) / 2 - matrix @ centre
        # Where every class has the same variance, as a constant column does, the squares cancel.
        factors = np.where(np.ptp(variances, axis=0) > 0, 1 / spread, 0.0)
        squares = Squares(centre, factors, -(spread**2) / variances / 2)
    plan.on_precision = (
        "GaussianNB needs this where a feature is constant within a class, and its least variance "
        f"is {variances.min():.0e}. Fit it with var_smoothing=1e-6, or use BernoulliNB for flags."
    )
    return _posterior(x, matrix, bias, squares)


def _multinomial(model: Any, x: Features, plan: ClientPlan) -> Predictor:
    priors = dense(model.class_log_prior_)
    is_complement = isinstance(model, naive_bayes.ComplementNB)
    return _posterior(
        x, dense(model.feature_log_prob_), np.zeros(len(priors)) if is_complement else priors
    )


def _bernoulli(model: Any, x: Features, plan: ClientPlan) -> Predictor:
    if model.binarize is not None:
        x = binarised(Binarizer(threshold=model.binarize), x, plan)
    present = dense(model.feature_log_prob_)
    with np.errstate(all="ignore"):
        absent = np.log1p(-np.exp(present))
        return _posterior(x, present - absent, model.class_log_prior_ + absent.sum(axis=1))


def _categorical(model: Any, x: Features, plan: ClientPlan) -> Predictor:
    flags = list[Feature]()
    for feature, logs in zip(x, model.feature_log_prob_, strict=True):
        codes = np.arange(logs.shape[1])
        choice = states(feature, codes, plan)
        values = choice.values.astype(np.float64)
        allowed = choice.allowed & np.isin(values, codes)
        flags += [replace(choice, values=1.0 * (values == k), allowed=allowed) for k in codes]
    return _posterior(flags, np.hstack(model.feature_log_prob_), dense(model.class_log_prior_))


READERS: dict[type, Reader] = {
    naive_bayes.GaussianNB: _gaussian,
    naive_bayes.MultinomialNB: _multinomial,
    naive_bayes.ComplementNB: _multinomial,
    naive_bayes.BernoulliNB: _bernoulli,
    naive_bayes.CategoricalNB: _categorical,
}
