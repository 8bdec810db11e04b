"""Wrappers that adjust one classifier: calibrated probabilities, and a chosen threshold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from scipy.special import expit

from tenfold.compiler.lowering.tables.features import ClientPlan
from tenfold.compiler.lowering.tables.trees import VOTE_TOLERANCE
from tenfold.model.steps import after

from .scores import BINARY, DEAD_ZONE, Predictor, Scores, Steps, mean

# What scikit-learn adds to a probability before its logarithm.
_EPSILON = 1e-12
# Shares of votes are taken to be fractions with denominators up to this.
_MOST_VOTERS = 1 << 12
# Beyond these log-odds, a probability is too near 1 to be compared.
_LARGEST_ODDS = 20.0


def calibrated(model: Any, members: Sequence[Predictor], plan: ClientPlan) -> Predictor:
    folds = zip(model.calibrated_classifiers_, members, strict=True)
    return Predictor.classifier(mean([_fold(fold, member, plan) for fold, member in folds]))


def _fold(fold: Any, member: Predictor, plan: ClientPlan) -> Scores:
    scores, count = member.method("decision_function", "predict_proba"), len(fold.classes)
    if (
        scores.steps
        or fold.method == "isotonic"
        or (fold.method != "sigmoid" and not member.decision)
    ):
        plan.disclose(
            "The client calibrates, so the spec holds each calibration curve. An isotonic one is "
            "made of some training rows' scores."
        )
    if fold.method == "temperature":
        factor = float(fold.calibrators[0].beta_)
        if not member.decision:
            scores = scores.then(*[DEAD_ZONE] * (not scores.steps), after.Log(_EPSILON))
        if scores.width == 1:
            return scores.scaled(2 * factor).then(*BINARY)
        return scores.scaled(factor).then(after.Softmax())
    if not member.decision and scores.width == 2:
        scores = scores.columns([1])
    if fold.method == "sigmoid":
        slopes, shifts = np.array([(own.a_, own.b_) for own in fold.calibrators], np.float64).T
        scores = scores.affine(np.diag(-slopes), -shifts)
        scores = scores.then(*(BINARY if count == 2 else (after.OneVersusRest(False),)))
    else:
        scores = scores.each([(_isotonic(own),) for own in fold.calibrators])
        scores = scores.then(after.Complement() if count == 2 else after.OneVersusRest(True))
    if scores.width == count:
        return scores
    # The fold has not seen every class.
    seen = np.searchsorted(fold.classes, fold.estimator.classes_)[: scores.width]
    return scores.affine(np.eye(count)[:, seen])


def _isotonic(curve: Any) -> after.Isotonic:
    x, y = (np.asarray(own, np.float64) for own in (curve.X_thresholds_, curve.y_thresholds_))
    return after.Isotonic(tuple(x.tolist()), tuple(y.tolist()))


def thresholded(model: Any, members: Sequence[Predictor], plan: ClientPlan) -> Predictor:
    """It has its member's methods, and predicts the positive class from its threshold on."""
    (member,) = members
    by_decision = model.response_method == "decision_function" or not member.probabilities
    if hasattr(model, "best_threshold_"):
        threshold, positive = model.best_threshold_, model._curve_scorer._get_pos_label()
    else:
        threshold, positive = model.threshold, model.pos_label
        threshold = (0.0 if by_decision else 0.5) if threshold == "auto" else threshold
    is_first, threshold = bool(positive == model.classes_[0]), float(threshold)
    plan.disclose("The client applies the threshold, so the spec holds it.")
    chooser = None
    if not by_decision:
        labels = _reaches(threshold, np.eye(2)[int(not is_first)], is_first, member.votes)
    else:
        labels = _reaches(threshold, [-1 if is_first else 1], is_first, False)
    if by_decision and member.probabilities:
        chooser, labels = Predictor(decision=member.decision, labels=labels), ()
        if member.odds and abs(odds := member.odds * threshold) < _LARGEST_ODDS:
            labels = _reaches(expit(odds), np.eye(2)[int(not is_first)], is_first, False)
    return replace(member, labels=labels, chooser=chooser)


def _reaches(threshold: float, weights: Any, is_first: bool, votes: bool) -> Steps:
    """The positive class, which may be the first, where `weights @ result >= threshold`."""
    edge = np.nextafter(threshold, -np.inf)
    if votes:
        # A share may be the threshold itself, or differ from it only by rounding.
        share = float(Fraction(threshold).limit_denominator(_MOST_VOTERS))
        if abs(share - threshold) < _EPSILON:
            edge = threshold + (VOTE_TOLERANCE if share < threshold else -VOTE_TOLERANCE)
    if is_first:
        return after.Affine.of([-np.asarray(weights)]), after.Greater(-np.nextafter(edge, np.inf))
    return after.Affine.of([weights]), after.Greater(float(edge))
