"""scikit-learn's predictors: the scores that the server computes, and the client's steps after."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn import ensemble, linear_model, neural_network, svm, tree
from sklearn.base import is_classifier
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble._iforest import _average_path_length

from tenfold._util.conversion import Floats
from tenfold.compiler.lowering.tables.features import ClientPlan
from tenfold.compiler.lowering.tables.splits import Tree
from tenfold.compiler.lowering.tables.trees import VOTE_TOLERANCE
from tenfold.compiler.options import LARGEST
from tenfold.errors import UnsupportedError
from tenfold.model.steps import after

from .categories import read_encoder
from .scores import BINARY, Ensemble, Network, Predictor, Reader, Scores, Steps
from .steps import Features, dense, probe_affine

ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "relu": lambda x: np.maximum(x, 0.0),
    "tanh": np.tanh,
    "logistic": expit,
}


def scored(model: Any, scores: Scores, link: Steps, factor: float = 1.0) -> Predictor:
    """A model whose `link` makes probabilities, or a regressor's values, of `factor` * `scores`."""
    decision = scores if hasattr(model, "decision_function") else None
    if hasattr(model, "predict_proba"):
        odds = factor if link == BINARY else None
        return Predictor.classifier(scores.scaled(factor).then(*link), decision, odds=odds)
    if decision:
        return Predictor.classifier(None, decision)
    return Predictor(values=scores.then(*link))


def _linear(model: Any, x: Features, plan: ClientPlan) -> Predictor:
    matrix = dense(model.coef_).reshape(-1, len(x))
    intercept = (
        -model.offset_ if isinstance(model, linear_model.SGDOneClassSVM) else model.intercept_
    )
    bias = np.broadcast_to(dense(intercept).ravel(), len(matrix))
    if isinstance(model, PLSRegression):
        # Its coefficients leave out its own centring.
        matrix, bias = probe_affine(model.predict, len(x))
    scores, binary = Scores.linear(x, matrix, bias), len(matrix) == 1
    if not hasattr(model, "predict_proba"):
        return scored(model, scores, _inverse_link(getattr(model, "_base_loss", None)))
    strategy = getattr(model, "multi_class", "")
    if getattr(model, "loss", "") == "modified_huber":
        link = (
            (after.Clip(0.0, 1.0), after.Complement()) if binary else (after.OneVersusRest(True),)
        )
        return Predictor.classifier(scores.scaled(0.5, 0.5).then(*link), scores)
    if binary:
        # A softmax over -score and score.
        return scored(model, scores, BINARY, 2 if strategy == "multinomial" else 1)
    apart = (
        isinstance(model, linear_model.SGDClassifier)
        or strategy == "ovr"
        or getattr(model, "solver", "") == "liblinear"
    )
    return scored(model, scores, (after.OneVersusRest(False) if apart else after.Softmax(),))


def _inverse_link(loss: Any) -> Steps:
    return (after.Exp(),) if type(getattr(loss, "link", None)).__name__ == "LogLink" else ()


def _perceptron(model: Any, x: Features, plan: ClientPlan) -> Predictor:
    layers = [(dense(w).T, dense(b)) for w, b in zip(model.coefs_, model.intercepts_, strict=True)]
    endings: dict[str, Steps] = {
        "identity": (),
        "exp": (after.Exp(),),
        "softmax": (after.Softmax(),),
        "logistic": BINARY if model.n_outputs_ == 1 else (after.Sigmoid(),),
    }
    scores = Scores.of(Network(x, layers, model.activation))
    return scored(model, scores, endings[model.out_activation_])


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


def _forest(model: Any, x: Features, plan: ClientPlan) -> Predictor:
    members, votes = getattr(model, "estimators_", [model]), is_classifier(model)
    if votes and model.n_outputs_ > 1:
        raise UnsupportedError("it has several targets. Fit it in a MultiOutputClassifier.")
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
    scores = Scores.of(Ensemble(x, trees, 32, missing))
    return Predictor.classifier(scores, votes=True) if votes else Predictor(values=scores)


def _isolation(model: Any, x: Features, plan: ClientPlan) -> Predictor:
    """The score is 2 to the power of minus the mean length of a path, over the usual length."""
    usual = _average_path_length([model.max_samples_])[0] * len(model.estimators_)
    if not usual:
        raise UnsupportedError("each of its trees was fitted on one row. Raise max_samples.")
    trees = []
    for member, subset in zip(model.estimators_, model.estimators_features_, strict=True):
        nodes = member.tree_
        lengths = nodes.compute_node_depths() - 1.0 + _average_path_length(nodes.n_node_samples)
        own = _tree(member, lengths[:, None] * (-np.log(2) / usual), {})
        # With all the features, it does not put them in the subset's order.
        is_part = len(subset) < len(x)
        trees.append(replace(own, feature=subset[own.feature.clip(0)]) if is_part else own)
    scores = Scores.of(Ensemble(x, trees, 32, _takes_gaps(model, len(x))))
    # The clip changes nothing, but shows that the exponential does not magnify errors.
    steps = after.Clip(-LARGEST, 0.0), after.Exp(), after.Rescale(-1.0, -float(model.offset_))
    plan.disclose("The spec shows the score that parts outliers from the rest.")
    # That score is often a training row's own, and a row that ties with it is no outlier.
    labels = (after.Greater(-VOTE_TOLERANCE),)
    return Predictor(decision=scores.then(*steps), labels=labels, votes=True)


def _takes_gaps(model: Any, width: int) -> bool:
    try:
        model.decision_function(np.full((1, width), np.nan))
    except ValueError:
        return False
    return True


def _boosted_steps(model: Any, outputs: int) -> Steps:
    if not is_classifier(model):
        return _inverse_link(model._loss)
    return BINARY if outputs == 1 else (after.Softmax(),)


def _boosting(model: Any, x: Features, plan: ClientPlan) -> Predictor:
    start = model.init_
    constant = isinstance(start, str | DummyRegressor | DummyClassifier)
    if not constant or getattr(start, "strategy", "") == "stratified":
        raise UnsupportedError("its init= is a model of its own. Use the default.")
    bias = dense(model._raw_predict_init(np.zeros((1, len(x)), np.float32)))[0]
    units = np.eye(len(bias)) * model.learning_rate
    trees = [
        _tree(member, member.tree_.value[:, 0] * unit, {})
        for stage in model.estimators_
        for member, unit in zip(stage, units, strict=True)
    ]
    scores = Scores.of(Ensemble(x, trees, 32, missing=False), bias)
    factor = 2 if model.loss == "exponential" else 1
    return scored(model, scores, _boosted_steps(model, len(bias)), factor)


def _histogram_boosting(model: Any, x: Features, plan: ClientPlan) -> Predictor:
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
    scores = Scores.of(Ensemble(x, trees, 64, missing=True), bias)
    return scored(model, scores, _boosted_steps(model, len(bias)))


_LINEAR = [
    *(getattr(linear_model, name) for name in linear_model.__all__ if name[0].isupper()),
    *(svm.LinearSVC, svm.LinearSVR, LinearDiscriminantAnalysis, PLSRegression),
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
    ensemble.IsolationForest: _isolation,
    ensemble.GradientBoostingClassifier: _boosting,
    ensemble.GradientBoostingRegressor: _boosting,
    ensemble.HistGradientBoostingClassifier: _histogram_boosting,
    ensemble.HistGradientBoostingRegressor: _histogram_boosting,
}
