"""Follows features through pipelines and wrappers, noting every step that is unsupported."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, SelectorMixin
from sklearn.linear_model import RANSACRegressor
from sklearn.multiclass import _ConstantPredictor
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted

from tenfold.compiler.lowering.tables.features import ClientPlan, Feature, Number
from tenfold.compiler.lowering.tables.precision import Precision
from tenfold.errors import FormatError, UnsupportedError

from ..boosting.booster import Library
from ..boosting.libraries import LIBRARIES, library_of
from . import bayes, distances, kernels
from . import categories as sklearn_categories
from . import curves as sklearn_curves
from . import models as sklearn_models
from . import steps as sklearn_steps
from . import text as sklearn_text
from .boosters import Alone, read_booster
from .scores import Predictor, Reader
from .stacking import stacked
from .steps import Features, each, joined
from .wrappers import Wrapper, constant, wrapper_of

Read = TypeVar("Read")
_METHODS = {"transform", "predict", "predict_proba", "decision_function"}


class Described(BaseEstimator):  # type: ignore[misc]
    """Another library's model with scikit-learn's interface, which reads itself."""

    def describe(self, x: Features, plan: ClientPlan) -> Predictor:
        raise NotImplementedError


_PREDICTORS: dict[type, Reader] = {
    **sklearn_models.READERS,
    **bayes.READERS,
    **distances.READERS,
    **kernels.READERS,
    _ConstantPredictor: constant,
}


def unwrap(estimator: Any) -> Any:
    """What a search or a frozen estimator hands its calls to."""
    kinds = {kind.__name__ for kind in type(estimator).__mro__}
    if _overrides(estimator) or not kinds & {"BaseSearchCV", "FrozenEstimator"}:
        return estimator
    if "FrozenEstimator" in kinds:
        return unwrap(estimator.estimator)
    if not hasattr(estimator, "best_estimator_"):
        raise FormatError(
            f"this {type(estimator).__name__} has no best estimator. Call its fit method, with "
            "refit=True."
        )
    return unwrap(estimator.best_estimator_)


def last_step(estimator: Any) -> Any:
    estimator = unwrap(estimator)
    return last_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def _overrides(estimator: Any) -> list[str]:
    """The methods whose results come from code other than the supported libraries'."""
    known = {"sklearn", *LIBRARIES}
    foreign = [x for x in type(estimator).__mro__ if x.__module__.split(".")[0] not in known]
    names = {name for kind in foreign for name in vars(kind)}
    return sorted(name for name in names if name.lstrip("_") in _METHODS)


def require_fitted(estimator: Any) -> None:
    if type(estimator).__name__ == "FixedThresholdClassifier":
        # It predicts without a fit of its own, if its estimator has had one.
        estimator = getattr(estimator, "estimator_", estimator.estimator)
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise FormatError(
            f"this {type(estimator).__name__} is not fitted. Call fit on the model, then compile."
        ) from None


def _gives_sparse(step: Any, given: bool) -> bool:
    """Whether a transformer's result is a sparse matrix. `given` says that of its input."""
    step = step if step is None or isinstance(step, str) else unwrap(step)
    if isinstance(step, Pipeline):
        return functools.reduce(lambda own, x: _gives_sparse(x[1], own), step.steps, given)
    if isinstance(step, FeatureUnion):
        return any(_gives_sparse(x, given) for _, x in step.transformer_list if x != "drop")
    if isinstance(step, tuple(sklearn_text.READERS)):
        return True
    if isinstance(step, KBinsDiscretizer):
        return bool(step.encode == "onehot")
    for name in ("sparse_output_", "sparse_output"):
        if hasattr(step, name):
            return bool(getattr(step, name))
    return given and not hasattr(step, "components_")


def _output(step: Any, x: Features) -> Features:
    """In an array the features take one type, and in a frame each keeps its own."""
    return joined(x) if _get_output_config("transform", step)["dense"] == "default" else x


class Walk:
    """After a step that cannot be read, the features are `None`, and the walk goes on."""

    def __init__(self, plan: ClientPlan) -> None:
        self._plan = plan
        self._problems: list[str] = []
        self._sparse = plan.sparse
        # What feature selection left out.
        self.unselected: list[Feature] = []

    def model(self, estimator: Any) -> Predictor:
        columns = [Number(i, (), Precision(frozenset([i]))) for i in range(self._plan.width)]
        model = self._predictor(estimator, columns, "")
        if self._problems or model is None:
            listed = "".join(f"\n  {problem}" for problem in self._problems)
            raise UnsupportedError(
                f"the model has steps that cannot be compiled:{listed}\n"
                "docs/guides/scikit-learn.md lists those that can."
            )
        return model

    def _predictor(self, step: Any, x: Features | None, path: str) -> Predictor | None:
        step = unwrap(step)
        if isinstance(step, Pipeline) and not _overrides(step):
            for name, inner in step.steps[:-1]:
                x = self._transform(inner, x, f"{path}/{name}")
                self._sparse = _gives_sparse(inner, self._sparse)
            return self._predictor(step.steps[-1][1], x, f"{path}/{step.steps[-1][0]}")
        if isinstance(step, RFE | RANSACRegressor) and not _overrides(step):
            require_fitted(step)
            x = self._transform(step, x, path) if isinstance(step, RFE) else x
            return self._predictor(step.estimator_, x, path)
        if isinstance(step, Described):
            return step.describe(x or (), self._plan)
        if (wrapper := wrapper_of(step)) and not _overrides(step):
            return self._wrapped(wrapper, step, x, path)
        model = step.model if isinstance(step, Alone) else step
        if library := library_of(model):
            return self._booster(library, step, model, x, path)
        return self._read(_PREDICTORS, step, x, path)

    def _wrapped(
        self, wrapper: Wrapper, step: Any, x: Features | None, path: str
    ) -> Predictor | None:
        require_fitted(step)
        estimators, sparse, members = wrapper.members(step), self._sparse, []
        subsets = getattr(step, "estimators_features_", None)
        # Bagging and one against one make an array of the table, which has one type.
        x = joined(x) if x and (subsets is not None or hasattr(step, "pairwise_indices_")) else x
        for index, estimator in enumerate(estimators):
            own = [x[place] for place in subsets[index]] if x and subsets is not None else x
            self._sparse, known = sparse, len(self._problems)
            members.append(self._predictor(estimator, own, f"{path}/{index}"))
            if len(self._problems) > known and not hasattr(step, "named_estimators_"):
                # The others are copies of this one.
                break
        read = [member for member in members if member]
        if x is None or len(read) < len(estimators):
            return None
        try:
            if wrapper.combine:
                return wrapper.combine(step, read, self._plan)
            return stacked(step, read, self._final(step.final_estimator_), x, self._plan)
        except UnsupportedError as error:
            self._note(step, path, str(error))
            return None

    def _final(self, estimator: Any) -> Predictor:
        """A stack's last estimator, as a model of a table of its own."""
        width = estimator.n_features_in_
        return Walk(ClientPlan(np.zeros((1, width)), width, None, self._plan.options)).model(
            estimator
        )

    def _booster(
        self, library: Library, step: Any, model: Any, x: Features | None, path: str
    ) -> Predictor | None:
        if methods := _overrides(model):
            self._note(model, path, f"it has its own {', '.join(methods)}. Use the base class.")
        elif x is not None:
            try:
                return read_booster(library, self._sparse, step, x, self._plan)
            except UnsupportedError as error:
                self._note(model, path, str(error))
        return None

    def _transform(self, step: Any, x: Features | None, path: str) -> Features | None:
        if step is None or isinstance(step, str):
            return [] if step == "drop" else x
        step = unwrap(step)
        if isinstance(step, Pipeline) and not _overrides(step):
            for name, inner in step.steps:
                x = self._transform(inner, x, f"{path}/{name}")
            return x
        if isinstance(step, ColumnTransformer | FeatureUnion) and not _overrides(step):
            return self._side_by_side(step, x, path)
        modules = sklearn_steps, sklearn_categories, sklearn_curves, sklearn_text
        readers = {kind: reader for own in modules for kind, reader in own.READERS.items()}
        return self._read({**readers, SelectorMixin: self._select}, step, x, path)

    def _side_by_side(self, step: Any, x: Features | None, path: str) -> Features | None:
        if isinstance(step, FeatureUnion):
            branches = [(name, inner, x) for name, inner in step.transformer_list]
        else:
            require_fitted(step)
            indices = step._transformer_to_input_indices
            branches = [
                (name, inner, x and [x[index] for index in indices[name]])
                for name, inner, _ in step.transformers_
                if len(indices[name])
            ]
        parts = []
        for name, inner, features in branches:
            part = self._transform(inner, features, f"{path}/{name}")
            weight = (step.transformer_weights or {}).get(name)
            if weight is not None and weight < 0:
                self._note(step, path, "a transformer's weight is negative. Make it positive.")
            weighted = part and weight is not None
            parts.append(each(self._plan, part or [], np.multiply, weight) if weighted else part)
        return None if None in parts else _output(step, [f for part in parts for f in part or ()])

    def _select(self, step: Any, x: Features, plan: ClientPlan) -> Features:
        marks = list(zip(_output(step, x), step.get_support(), strict=True))
        self.unselected += [feature for feature, kept in marks if not kept]
        return [feature for feature, kept in marks if kept]

    def _read(
        self,
        readers: Mapping[type, Callable[[Any, Features, ClientPlan], Read]],
        step: Any,
        x: Features | None,
        path: str,
    ) -> Read | None:
        reader = next((readers[kind] for kind in type(step).__mro__ if kind in readers), None)
        predictor = readers is _PREDICTORS
        if reader is None and not (predictor and wrapper_of(step)):
            fix = "End with a linear model, an MLP or trees" if predictor else "Apply it beforehand"
            self._note(step, path, f"it is not supported. {fix}.")
        elif methods := _overrides(step):
            self._note(step, path, f"it has its own {', '.join(methods)}. Use the base class.")
        elif reader:
            require_fitted(step)
            try:
                # Stand-ins let a step's options be checked after an unsupported one.
                stand_ins = [Number(0)] * getattr(step, "n_features_in_", 1)
                read = reader(step, stand_ins if x is None else x, self._plan)
                return None if x is None else read
            except UnsupportedError as error:
                self._note(step, path, str(error))
        return None

    def _note(self, step: Any, path: str, cause: str) -> None:
        place = f" at {path[1:]!r}" if path else ""
        self._problems.append(f"{type(step).__name__}{place}: {cause}")
