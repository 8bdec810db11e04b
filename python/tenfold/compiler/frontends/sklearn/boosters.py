"""The boosting libraries' models, as the last step of a pipeline or by themselves."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from tenfold._util.frames import is_nan
from tenfold.compiler.lowering.tables.client import on_client
from tenfold.compiler.lowering.tables.features import Choice, ClientPlan, Feature, Number
from tenfold.errors import UnsupportedError
from tenfold.model.steps import after, before

from ..boosting.booster import Booster, Coding, Library
from .categories import states
from .models import scored
from .scores import Ensemble, Predictor, Scores
from .steps import Features, plain

_WHY = "the trees"


class Alone(BaseEstimator):  # type: ignore[misc]
    """Such a model with scikit-learn's interface, which predicts what its library does."""

    def __init__(self, model: Any, library: Library) -> None:
        self.model, self.library = model, library
        self.n_features_in_, names = library.features(model)
        self.feature_names_in_ = names
        # Known once it has been read.
        self.codings: Mapping[int, Coding] = {}

    def predict(self, table: Any) -> Any:
        return self.library.ask(self.model, "predict", table, self.codings)


class AloneClassifier(ClassifierMixin, Alone):  # type: ignore[misc]
    @property
    def classes_(self) -> Any:
        return self.model.classes_ if len(self.model.classes_) else np.arange(2)

    def predict_proba(self, table: Any) -> Any:
        return self.library.ask(self.model, "predict_proba", table, self.codings)


def alone(model: Any, library: Library) -> Alone:
    return (AloneClassifier if hasattr(model, "predict_proba") else Alone)(model, library)


class _Seen:
    def __init__(self, x: Features, plan: ClientPlan) -> None:
        self._x, self._plan = x, plan

    def categories(self, feature: int) -> list[Any] | None:
        own = self._x[feature]
        is_column = isinstance(own, Number) and not own.operations
        return self._plan.categories.get(own.source) if is_column else None

    def values(self, feature: int) -> list[Any]:
        own = self._x[feature]
        if isinstance(own, Choice):
            cells = own.values[own.allowed].tolist()
        else:
            cells = [
                *(self.categories(feature) or ()),
                *self._plan.cells(own.source),
                own.missing(),
            ]
        return list(dict.fromkeys(plain(x) for x in cells if x is not None and not is_nan(x)))

    def are_integers(self) -> bool:
        return all(
            isinstance(x, Number)
            and not x.precision.groups
            and set(map(type, self._plan.cells(x.source))) in ({int}, {bool})
            for x in self._x
        )


def read_booster(
    library: Library, sparse: bool, step: Any, x: Features, plan: ClientPlan
) -> Predictor:
    """`sparse` says that the features reach it as a sparse matrix."""
    model = step.model if isinstance(step, Alone) else step
    booster = library.read(model, _Seen(x, plan))
    if not booster.trees:
        raise UnsupportedError("it has no trees. Fit it for one round or more.")
    if booster.absent_is_gap:
        plan.form_matters |= {32, 64}
    features = [_feature(booster, place, feature, plan, sparse) for place, feature in enumerate(x)]
    is_classifier, outputs = hasattr(model, "predict_proba"), len(booster.bias)
    steps = (*booster.link, *[after.Complement()] * (is_classifier and outputs == 1))
    if isinstance(step, Alone):
        step.codings = booster.codings
    single = any(kind.__module__.startswith("xgboost.") for kind in type(model).__mro__)
    scores = Scores.of(Ensemble(features, booster.trees, booster.bits, True, single), booster.bias)
    return scored(model, scores, steps)


def _feature(booster: Booster, place: int, x: Feature, plan: ClientPlan, sparse: bool) -> Feature:
    coding = booster.codings.get(place)
    bands = [(0.0, 0.0)] * (sparse and booster.absent_is_gap)
    bands += [booster.gaps[place]] if place in booster.gaps else []
    if coding and not coding.rounding:
        x, coding = _coded(x, coding, plan), None
    for low, high in bands:
        x = _with_gaps(x, low, high, plan)
    if coding is None:
        return x
    assert coding.rounding
    if isinstance(x, Choice):
        return _coded(x.map(before.FUNCTIONS[coding.rounding]), coding, plan)
    (column,) = plan.add(before.Function(tuple(on_client(plan, [x], _WHY)), coding.rounding))
    return _coded(Number(column), coding, plan)


def _with_gaps(x: Feature, low: float, high: float, plan: ClientPlan) -> Feature:
    if isinstance(x, Choice):
        return x.map(lambda values: np.where((low <= values) & (values <= high), np.nan, values))
    step = before.Gap(tuple(on_client(plan, [x], _WHY)), low, high)
    return Number(plan.add(step, "The spec shows the marker of missing values.")[0])


def _coded(x: Feature, coding: Coding, plan: ClientPlan) -> Choice:
    """The feature as each category's place among the labels."""
    labels: NDArray[Any] = np.array([*map(plain, coding.labels), np.nan], object)
    is_text = any(isinstance(label, str) for label in labels)
    choice = states(x, labels if is_text else labels.astype(np.float64), plan)
    places = {label: place for place, label in enumerate(labels[:-1])}
    other = len(places) if coding.unseen == "own" else np.nan
    gaps = np.array([value is None or is_nan(value) for value in choice.values])
    known = np.array([value in places for value in choice.values])
    values = np.where(gaps, np.nan, [places.get(value, other) for value in choice.values])
    allowed = np.where(gaps, coding.takes_gaps, known | (coding.unseen != "refused"))
    return replace(choice, values=values, allowed=choice.allowed & allowed)
