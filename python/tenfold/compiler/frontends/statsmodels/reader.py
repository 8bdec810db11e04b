"""A statsmodels result: the inverse of a link, of a linear predictor."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tenfold._util.frames import column_names
from tenfold.compiler.ir.traced import Traced
from tenfold.compiler.lowering.tables.features import ClientPlan
from tenfold.compiler.options import Options
from tenfold.errors import FormatError, UnsupportedError
from tenfold.model.steps import after

from ..sklearn.reader import read_sklearn
from ..sklearn.scores import Predictor, Scores, Steps
from ..sklearn.steps import Features
from ..sklearn.walk import Described
from .formulas import Formula

_GUMBEL = after.Apply("gumbel_cdf")
_FLIP = after.Rescale(-1.0, 1.0)
_LINKS: dict[str, Steps] = {
    "Logit": (after.Sigmoid(),),
    "Probit": (after.Apply("normal_cdf"),),
    "Cauchy": (after.Apply("arctan"), after.Rescale(1 / math.pi, 0.5)),
    "LogLog": (_GUMBEL,),
    "CLogLog": (after.Rescale(-1.0), _GUMBEL, _FLIP),
    "Log": (after.Exp(),),
    "LogC": (after.Exp(), _FLIP),
}
_MODELS: dict[str, Steps] = {
    **dict.fromkeys(["OLS", "WLS", "GLS", "QuantReg", "RLM"], ()),
    **dict.fromkeys(["Poisson", "NegativeBinomial", "NegativeBinomialP"], _LINKS["Log"]),
    "Logit": _LINKS["Logit"],
    "Probit": _LINKS["Probit"],
    "MNLogit": (after.Softmax(),),
}


def read_statsmodels(results: Any, samples: Any, options: Options) -> Traced:
    if not hasattr(results, "model"):
        raise FormatError(
            f"this {type(results).__name__} is not fitted. Compile what its fit method returns."
        )
    return read_sklearn(_Fitted(results, column_names(samples)), samples, options)


class _Fitted(Described):
    def __init__(self, results: Any, names: tuple[str, ...] | None) -> None:
        self.results, self.names = results, names
        self._link, data = _inverse_link(results.model), results.model.data
        self._width = len(results.params) - getattr(results.model, "k_extra", 0)
        # Release 0.15 renamed it.
        design = getattr(data, "model_spec", None) or getattr(data, "design_info", None)
        self._formula = Formula(design, names) if design else None
        if self._formula:
            self.feature_names_in_ = self._formula.columns
        elif fitted := column_names(data.orig_exog):
            self.feature_names_in_ = list(fitted)
        self.n_features_in_ = len(self._formula.columns) if self._formula else self._width

    def predict(self, table: Any) -> Any:
        if self._formula:
            return self.results.predict(table)
        return self.results.predict(np.asarray(table, np.float64))

    def describe(self, x: Features, plan: ClientPlan) -> Predictor:
        x = self._formula.features(x, plan) if self._formula else x
        # A dispersion may follow the weights.
        weights = np.asarray(self.results.params, np.float64)[: len(x)].reshape(len(x), -1).T
        if not np.isfinite(weights).all():
            raise UnsupportedError(
                "some of the model's weights are NaN. Fit it until it converges."
            )
        if self._link == _MODELS["MNLogit"]:
            weights = np.vstack([np.zeros(len(x)), weights])
        return Predictor(values=Scores.linear(x, weights, np.zeros(len(weights))).then(*self._link))


def _inverse_link(model: Any) -> Steps:
    kind = type(model).__name__
    if _is_theirs(model) and kind in _MODELS:
        return _MODELS[kind]
    if not (_is_theirs(model) and kind in ("GLM", "GEE")):
        raise UnsupportedError(
            f"statsmodels' {kind} cannot be compiled. Use GLM, GEE, {', '.join(_MODELS)}."
        )
    link = model.family.link
    # Each link derives from its plainer relatives, and some from Logit though they are unlike it.
    names = [own.__name__ for own in type(link).__mro__] if _is_theirs(link) else []
    name = next((x for x in names if x in (*_LINKS, "Power", "CDFLink")), None)
    if name in _LINKS:
        return _LINKS[name]
    if name == "Power":
        return () if link.power == 1 else (after.Raise(1 / link.power),)
    raise UnsupportedError(
        f"the link {type(link).__name__} cannot be compiled. Use a Power, {', '.join(_LINKS)}."
    )


def _is_theirs(value: Any) -> bool:
    """A subclass may predict otherwise."""
    return type(value).__module__.startswith("statsmodels.")
