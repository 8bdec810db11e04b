"""scikit-learn's predictors: the scores that the server computes, and the client's steps after."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy.special import expit
from sklearn import ensemble, linear_model, neural_network, svm, tree
from sklearn.base import is_classifier
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier, DummyRegressor

from tenfold._util.conversion import Floats
from tenfold.compiler.lowering.tables.features import ClientPlan
from tenfold.compiler.lowering.tables.splits import Tree
from tenfold.errors import UnsupportedError
from tenfold.model.steps import after

from .categories import read_encoder
from .steps import Features, dense, probe_affine

Steps: TypeAlias = tuple[after.Step, ...]


@dataclass(frozen=True)
class Network:
    """Matrices and biases, with `activation` between them."""

    features: Features
    layers: list[tuple[Floats, Floats]]
    steps: Steps
    activation: str = "identity"


@dataclass(frozen=True)
class Ensemble:
    features: Features
    trees: list[Tree]
    bias: Floats
    steps: Steps
    bits: int
    missing: bool
    # Whether the scores are shares of votes, which often tie.
    votes: bool = False


Reader: TypeAlias = Callable[[Any, Features, ClientPlan], Network | Ensemble]
ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "relu": lambda x: np.maximum(x, 0.0),
    "tanh": np.tanh,
    "logistic": expit,
}
_BINARY: Steps = (after.Sigmoid(), after.Complement())


def _linear(model: Any, x: Features, plan: ClientPlan) -> Network:
    if getattr(model, "kernel", "linear") != "linear":
        raise UnsupportedError('its kernel is not linear. Use kernel="linear", or an MLP.')
    if isinstance(model, svm.SVC | svm.NuSVC) and (
        len(model.classes_) > 2 or hasattr(model, "predict_proba")
    ):
        raise UnsupportedError(
            "it is supported for two classes, without probabilities. Use LinearSVC or "
            "LogisticRegression."
        )
    matrix = dense(model.coef_).reshape(-1, len(x))
    intercept = (
        -model.offset_ if isinstance(model, linear_model.SGDOneClassSVM) else model.intercept_
    )
    bias = np.broadcast_to(dense(intercept).ravel(), len(matrix))
    if isinstance(model, PLSRegression):
        # Its coefficients leave out its own centring.
        matrix, bias = probe_affine(model.predict, len(x))
    if not hasattr(model, "predict_proba"):
        return Network(x, [(matrix, bias)], _inverse_link(getattr(model, "_base_loss", None)))
    binary, steps = len(matrix) == 1, tuple[after.Step, ...]()
    strategy = getattr(model, "multi_class", "")
    if getattr(model, "loss", "") == "modified_huber":
        matrix, bias = matrix / 2, (bias + 1) / 2
        steps = (
            (after.Clip(0.0, 1.0), after.Complement()) if binary else (after.OneVersusRest(True),)
        )
    elif binary:
        # A softmax over -score and score.
        factor = 2 if strategy == "multinomial" else 1
        matrix, bias, steps = matrix * factor, bias * factor, _BINARY
    elif (
        isinstance(model, linear_model.SGDClassifier)
        or strategy == "ovr"
        or getattr(model, "solver", "") == "liblinear"
    ):
        steps = (after.OneVersusRest(False),)
    else:
        steps = (after.Softmax(),)
    return Network(x, [(matrix, bias)], steps)


def _inverse_link(loss: Any) -> Steps:
    return (after.Exp(),) if type(getattr(loss, "link", None)).__name__ == "LogLink" else ()


def _perceptron(model: Any, x: Features, plan: ClientPlan) -> Network:
    layers = [(dense(w).T, dense(b)) for w, b in zip(model.coefs_, model.intercepts_, strict=True)]
    endings: dict[str, Steps] = {
        "identity": (),
        "exp": (after.Exp(),),
        "softmax": (after.Softmax(),),
        "logistic": _BINARY if model.n_outputs_ == 1 else (after.Sigmoid(),),
    }
    return Network(x, layers, endings[model.out_activation_], model.activation)


def _tree(fitted: Any, values: Floats, counts: Mapping[int, int]) -> Tree:
    """`counts` has the number of categories of each categorical feature."""
    nodes = fitted.tree_
    links = nodes.children_left, nodes.children_right
    test = nodes.feature, nodes.threshold, nodes.missing_go_to_left != 0
    return Tree(*links, *test, values, _categories_left(nodes, counts) if counts else {})


def _categories_left(nodes: Any, counts: Mapping[int, int]) -> dict[int, Floats]:
    """A split holds a set or the seed of a hash, so each is asked itself, as a tree of its own."""
    kind, arguments, state = nodes.__reduce__()
    leaf, members = np.flatnonzero(nodes.children_left < 0)[0], {}
    for node in np.flatnonzero(np.isin(nodes.feature, list(counts))).tolist():
        three = state["nodes"][[node, leaf, leaf]]
        three["left_child"][0], three["right_child"][0] = 1, 2
        stump = kind(*arguments)
        stump.__setstate__(state | {"node_count": 3, "nodes": three, "values": state["values"][:3]})
        codes = np.arange(counts[nodes.feature[node]], dtype=np.float32)
        rows = np.broadcast_to(codes[:, None], (len(codes), nodes.n_features))
        members[node] = codes[stump.apply(rows) == 1].astype(np.float64)
    return members


def _forest(model: Any, x: Features, plan: ClientPlan) -> Ensemble:
    members, votes = getattr(model, "estimators_", [model]), is_classifier(model)
    if votes and model.n_outputs_ > 1:
        raise UnsupportedError("it has several targets. Fit one classifier for each.")
    trees, counts = [], dict[int, int]()
    if getattr(model, "is_categorical_", None) is not None:
        places, encoder = np.flatnonzero(model.is_categorical_).tolist(), model._categorical_encoder
        encoded = iter(read_encoder(encoder, [x[place] for place in places], plan))
        counts = {place: int(model._categorical_counts[place]) for place in places}
        x = [next(encoded) if place in counts else feature for place, feature in enumerate(x)]
    for member in members:
        values = member.tree_.value.reshape(member.tree_.node_count, -1)
        if votes:
            values = values / values.sum(axis=1, keepdims=True).clip(min=np.finfo(float).tiny)
        trees.append(_tree(member, values / len(members), counts))
    missing = bool(members[0]._support_missing_values(np.zeros((1, len(x)))))
    bias = np.zeros(trees[0].values.shape[1])
    return Ensemble(x, trees, bias, (after.Clip(0.0, 1.0),) if votes else (), 32, missing, votes)


def _boosted_steps(model: Any, outputs: int) -> Steps:
    if not is_classifier(model):
        return _inverse_link(model._loss)
    return _BINARY if outputs == 1 else (after.Softmax(),)


def _boosting(model: Any, x: Features, plan: ClientPlan) -> Ensemble:
    start = model.init_
    constant = isinstance(start, str | DummyRegressor | DummyClassifier)
    if not constant or getattr(start, "strategy", "") == "stratified":
        raise UnsupportedError("its init= is a model of its own. Use the default.")
    factor = 2 if model.loss == "exponential" else 1
    bias = dense(model._raw_predict_init(np.zeros((1, len(x)), np.float32)))[0] * factor
    units = np.eye(len(bias)) * model.learning_rate * factor
    trees = [
        _tree(member, member.tree_.value[:, 0] * unit, {})
        for stage in model.estimators_
        for member, unit in zip(stage, units, strict=True)
    ]
    return Ensemble(x, trees, bias, _boosted_steps(model, len(bias)), 32, missing=False)


def _histogram_boosting(model: Any, x: Features, plan: ClientPlan) -> Ensemble:
    if model._preprocessor is not None:
        # It encodes its categorical columns itself, and moves them to the front.
        encoder = model._preprocessor.named_transformers_["encoder"]
        marks = list(zip(x, model.is_categorical_, strict=True))
        encoded = read_encoder(encoder, [feature for feature, mark in marks if mark], plan)
        x = [*encoded, *(feature for feature, mark in marks if not mark)]
    bias, trees = dense(model._baseline_prediction).ravel(), []
    for stage in model._predictors:
        for member, unit in zip(stage, np.eye(len(bias)), strict=True):
            nodes, sets = member.nodes, member.raw_left_cat_bitsets
            flags = (sets[:, :, None] >> np.arange(32, dtype=np.uint32)) & 1
            members = {
                node: np.flatnonzero(flags[nodes["bitset_idx"][node]]).astype(np.float64)
                for node in np.flatnonzero(nodes["is_categorical"]).tolist()
            }
            left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64))
            test = nodes["feature_idx"], nodes["num_threshold"], nodes["missing_go_to_left"] != 0
            trees.append(Tree(left, nodes["right"], *test, nodes["value"][:, None] * unit, members))
    return Ensemble(x, trees, bias, _boosted_steps(model, len(bias)), 64, missing=True)


_LINEAR = [
    *(getattr(linear_model, name) for name in linear_model.__all__ if name[0].isupper()),
    *(svm.LinearSVC, svm.LinearSVR, svm.SVC, svm.SVR, svm.NuSVC, svm.NuSVR, svm.OneClassSVM),
    *(LinearDiscriminantAnalysis, PLSRegression),
]
READERS: dict[type, Reader] = {
    **{kind: _linear for kind in _LINEAR if kind is not linear_model.RANSACRegressor},
    neural_network.MLPClassifier: _perceptron,
    neural_network.MLPRegressor: _perceptron,
    tree.DecisionTreeClassifier: _forest,
    tree.DecisionTreeRegressor: _forest,
    ensemble.RandomForestClassifier: _forest,
    ensemble.RandomForestRegressor: _forest,
    ensemble.ExtraTreesClassifier: _forest,
    ensemble.ExtraTreesRegressor: _forest,
    ensemble.GradientBoostingClassifier: _boosting,
    ensemble.GradientBoostingRegressor: _boosting,
    ensemble.HistGradientBoostingClassifier: _histogram_boosting,
    ensemble.HistGradientBoostingRegressor: _histogram_boosting,
}
