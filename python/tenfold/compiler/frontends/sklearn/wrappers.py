"""Estimators that are made of others: who their members are, and how their results combine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import ensemble, model_selection, multiclass, multioutput
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV

from tenfold.compiler.lowering.tables.features import ClientPlan
from tenfold.errors import UnsupportedError
from tenfold.model.steps import after

from .calibration import calibrated, thresholded
from .scores import BINARY, DEAD_ZONE, Predictor, Scores, beside, by_pairs, mean, total

Members = Sequence[Predictor]
STACKS = (ensemble.StackingClassifier, ensemble.StackingRegressor)


class Wrapper(NamedTuple):
    members: Callable[[Any], Sequence[Any]]
    # A stack has none, since its final estimator must be read too.
    combine: Callable[[Any, Members, ClientPlan], Predictor] | None


def _estimators(model: Any) -> Sequence[Any]:
    return list(model.estimators_)


def _voting(model: Any, members: Members, plan: ClientPlan) -> Predictor:
    weights = model._weights_not_none
    if not is_classifier(model):
        return Predictor(values=mean([own.method("values") for own in members], weights))
    if model.voting == "soft":
        shares = mean([own.method("predict_proba") for own in members], weights)
        return Predictor.classifier(shares, votes=all(own.votes for own in members))
    return Predictor.classifier(mean([own.one_hot() for own in members], weights), votes=True)


def _bagging(model: Any, members: Members, plan: ClientPlan) -> Predictor:
    if not is_classifier(model):
        return Predictor(values=mean([own.method("values") for own in members]))
    soft = hasattr(model.estimators_[0], "predict_proba")
    shares = [own.method("predict_proba") if soft else own.one_hot() for own in members]
    # A member was fitted on the indices of those classes that its rows had.
    unit = np.eye(model.n_classes_) / len(members)
    probabilities = total(shares, [unit[:, own.classes_] for own in model.estimators_])
    decisions = [own.decision for own in members if own.decision]
    decision = mean(decisions) if len({own.width for own in decisions}) == 1 else None
    votes = not soft or all(own.votes for own in members)
    return Predictor.classifier(probabilities, decision, votes=votes)


def _confidence(member: Predictor) -> Scores:
    """How much a model of two classes favours the second."""
    if member.probabilities and not member.decision:
        return member.probabilities.columns([1])
    return member.method("decision_function", "values")


def _one_versus_rest(model: Any, members: Members, plan: ClientPlan) -> Predictor:
    multilabel, confidence = model.multilabel_, beside(list(map(_confidence, members)))
    if any(own.values for own in members):
        raise UnsupportedError("its members are not classifiers. Use RidgeClassifier or the like.")
    decision = confidence if hasattr(model, "decision_function") else None
    chooser = Predictor.classifier(None, confidence) if decision else None
    if not hasattr(model, "predict_proba"):
        assert chooser
        return chooser
    each = [own.method("predict_proba").columns([1]) for own in members]
    votes, shares = all(own.votes for own in members), beside(each)
    if len(members) == 1:
        shares = shares.then(after.Complement())
    elif not multilabel and all(own.steps[-1:] == BINARY[:1] for own in each):
        odds = [replace(own, steps=own.steps[:-1]) for own in each]
        shares = beside(odds).then(after.OneVersusRest(False))
    elif not multilabel:
        shares = shares.then(*[DEAD_ZONE] * (votes and not shares.steps), after.Normalise())
    result = Predictor.classifier(shares, decision, votes=votes)
    # `predict` goes by the decisions, which the probabilities may not show.
    if decision and not all(own.odds for own in members if own.result.terms):
        return replace(result, labels=(), chooser=chooser)
    return result


def _one_versus_one(model: Any, members: Members, plan: ClientPlan) -> Predictor:
    wins = beside([own.one_hot().columns([1]) for own in members])
    decision = by_pairs(wins, beside(list(map(_confidence, members))), len(model.classes_))
    if len(members) > 1:
        return Predictor.classifier(None, decision)
    edge = after.Greater(0.0 if members[0].decision else 0.5)
    return Predictor(decision=decision.columns([1]), labels=(edge,))


def _several_targets(model: Any, members: Members, plan: ClientPlan) -> Predictor:
    if not is_classifier(model):
        return Predictor(values=beside([own.method("values") for own in members]))
    return Predictor(targets=list(zip(members, model.classes_, strict=True)))


def _thresholds() -> dict[type, Wrapper]:
    """They came with release 1.5. A fixed threshold may wrap a fitted model, and be unfitted."""
    names = "FixedThresholdClassifier", "TunedThresholdClassifierCV"
    own = Wrapper(lambda x: [getattr(x, "estimator_", x.estimator)], thresholded)
    return {getattr(model_selection, x): own for x in names if hasattr(model_selection, x)}


WRAPPERS: dict[type, Wrapper] = {
    CalibratedClassifierCV: Wrapper(
        lambda x: [fold.estimator for fold in x.calibrated_classifiers_], calibrated
    ),
    **_thresholds(),
    ensemble.VotingClassifier: Wrapper(_estimators, _voting),
    ensemble.VotingRegressor: Wrapper(_estimators, _voting),
    ensemble.BaggingClassifier: Wrapper(_estimators, _bagging),
    ensemble.BaggingRegressor: Wrapper(_estimators, _bagging),
    **dict.fromkeys(STACKS, Wrapper(_estimators, None)),
    multiclass.OneVsRestClassifier: Wrapper(_estimators, _one_versus_rest),
    multiclass.OneVsOneClassifier: Wrapper(_estimators, _one_versus_one),
    multioutput.MultiOutputClassifier: Wrapper(_estimators, _several_targets),
    multioutput.MultiOutputRegressor: Wrapper(_estimators, _several_targets),
}


def wrapper_of(model: Any) -> Wrapper | None:
    return next((WRAPPERS[kind] for kind in type(model).__mro__ if kind in WRAPPERS), None)


def constant(model: Any, x: object, plan: ClientPlan) -> Predictor:
    """One versus the rest has such a member for a label that every row has, or none."""
    value = Scores({}, np.asarray(model.y_, np.float64).reshape(1))
    return Predictor.classifier(value.then(after.Complement()), value, votes=True)
