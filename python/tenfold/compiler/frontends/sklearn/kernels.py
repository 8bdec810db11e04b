"""Support vector machines: a network whose hidden layer has the kernel of each support vector."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn import svm

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.graph import Activation, Graph
from tenfold.compiler.ir.tensor import Value
from tenfold.compiler.lowering.tables.affine import product
from tenfold.compiler.lowering.tables.features import ClientPlan
from tenfold.errors import UnsupportedError
from tenfold.model.steps import after

from .distances import check_points, squared_distances
from .scores import Network, Predictor, Reader, Scores, Steps, by_pairs, pair_votes
from .steps import Features, dense

# The most that a kernel's polynomial moves a decision, as a share of its margin or its spread.
_KERNEL_ERROR = 2.0**-13
# The exponents that a Gaussian is fitted for, unless the samples need more. With the usual gamma,
# the end is a row over 20 times as far off as two rows typically are. Zero may round to less.
_GAUSSIAN_DOMAIN = -(2.0**-10), 1024.0
# A polynomial of degree `n` follows it up to about `n**2 / 16`, and the deepest has 1,023.
_LARGEST_EXPONENT = 2.0**16
# LIBSVM keeps the probability of a pair this far from 0 and 1.
_LEAST_PROBABILITY = 1e-7
_MAX_CLASSES = 256


def _coefficients(model: Any) -> Floats:
    """By decision and support vector. With several classes, each pair has a decision."""
    dual = dense(model.dual_coef_)
    if len(dual) == 1:
        return dual
    owners = np.repeat(np.arange(len(dual) + 1), model.n_support_)
    pairs = zip(*np.triu_indices(len(dual) + 1, 1), strict=True)
    return np.array([dual[j - 1] * (owners == i) + dual[i] * (owners == j) for i, j in pairs])


def _decisions(model: Any, x: Features, plan: ClientPlan) -> Scores:
    kernel, bias = model.kernel, dense(model.intercept_)
    if kernel not in ("linear", "poly", "rbf", "sigmoid"):
        raise UnsupportedError(
            "its kernel is precomputed or is code. Use 'rbf', 'poly', 'sigmoid' or 'linear'."
        )
    if kernel == "linear":
        return Scores.linear(x, dense(model.coef_), bias)
    nearest = "Use LinearSVC or LinearSVR after a SplineTransformer, or an MLP"
    check_points(model.support_vectors_, "support vectors", nearest)
    if not model.support_vectors_.shape[0]:
        raise UnsupportedError("it has no support vectors, and so is a constant. Lower epsilon.")
    vectors, gamma, last = dense(model.support_vectors_), model._gamma, _coefficients(model)
    plan.disclose("The spec shows roughly how many support vectors there are, and none of them.")
    # A regressor's margin is its epsilon, which says nothing of its scale.
    unit = 1.0 if isinstance(model, svm.SVC | svm.NuSVC) else min(np.abs(last).max(), 1.0)
    error = _KERNEL_ERROR * unit / np.abs(last).sum(axis=1).max()
    if kernel == "rbf":
        first, squares = squared_distances(vectors, gamma)

        def gaussian(builder: Builder, value: Value) -> Value:
            return builder.activate(value, _gaussian, domain=_GAUSSIAN_DOMAIN, error=error)

        return Scores.of(Network(x, [first, (last, bias)], gaussian, squares))

    def of_products(builder: Builder, value: Value) -> Value:
        if kernel == "sigmoid":
            return builder.activate(value, np.tanh, error=error)
        return product(builder, [value] * model.degree) if model.degree else np.ones(len(vectors))

    first = gamma * vectors, np.full(len(vectors), float(model.coef0))
    return Scores.of(Network(x, [first, (last, bias)], of_products))


def _gaussian(x: Floats) -> Floats:
    return np.exp(-x)


def widen_gaussians(graph: Graph, samples: Sequence[Floats]) -> Graph:
    """Each is fitted for rows twice as far from a support vector as any sample is."""
    nodes = list(graph.nodes)
    found = {
        node.operand: (number, node)
        for number, node in enumerate(nodes)
        if isinstance(node, Activation) and node.domain == _GAUSSIAN_DOMAIN
    }
    largest = dict.fromkeys(found, 0.0)
    for part in graph.parts(len(samples[0])) if found else ():
        for number, value in graph.walk([batch[part] for batch in samples]):
            if number in found:
                largest[number] = max(largest[number], float(value.max()))
    for operand, (number, node) in found.items():
        if largest[operand] > _LARGEST_EXPONENT / 2:
            raise UnsupportedError(
                f"the RBF kernel's exponent reaches {largest[operand]:,.0f} on the samples, which "
                f"takes a polynomial of degree {4 * (2 * largest[operand]) ** 0.5:,.0f}, and the "
                "limit is 1,023. Put a StandardScaler before it, or lower gamma."
            )
        low, high = node.domain
        reach = 2.0 ** np.ceil(np.log2(np.clip(4 * largest[operand], high, _LARGEST_EXPONENT)))
        nodes[number] = replace(node, domain=(low, float(reach)))
    return replace(graph, nodes=tuple(nodes))


def _regressor(model: Any, x: Features, plan: ClientPlan) -> Predictor:
    return Predictor(values=_decisions(model, x, plan))


def _detector(model: Any, x: Features, plan: ClientPlan) -> Predictor:
    return Predictor.classifier(None, _decisions(model, x, plan))


def _classifier(model: Any, x: Features, plan: ClientPlan) -> Predictor:
    count = len(model.classes_)
    if count > _MAX_CLASSES:
        raise UnsupportedError(
            f"its {count:,} classes make {count * (count - 1) // 2:,} pairs, and the limit is "
            f"{_MAX_CLASSES} classes. Use LinearSVC, or a OneVsRestClassifier."
        )
    pairs = _decisions(model, x, plan)
    if count == 2:
        chooser = Predictor.classifier(None, pairs)
    else:
        chooser = _voted(model, pairs)
        plan.disclose("A reply holds the decision between each pair of classes.")
    if not hasattr(model, "predict_proba"):
        return chooser
    # For two classes, scikit-learn has turned the sign of LIBSVM's decision.
    slopes, shifts = dense(model._probA) * (1 if count == 2 else -1), -dense(model._probB)
    coupled = after.Clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY), after.Couple(count)
    probabilities = pairs.affine(np.diag(slopes), shifts).then(after.Sigmoid(), *coupled)
    labels = _boundary(coupled, slopes[0], shifts[0]) if count == 2 else ()
    return replace(chooser, probabilities=probabilities, labels=labels, chooser=chooser)


def _voted(model: Any, pairs: Scores) -> Predictor:
    count, lost = len(model.classes_), after.Apply("is_positive")
    if model.decision_function_shape == "ovo":
        votes = after.Affine.of(*pair_votes(count))
        return Predictor(decision=pairs, labels=(after.Rescale(-1.0), lost, votes, after.Argmax()))
    decision = by_pairs(pairs.scaled(-1).then(lost), pairs.scaled(-1), count)
    # Rounding leaves the votes alone, of which the first class takes a tie.
    rounding = () if model.break_ties else (after.Apply("round"),)
    return Predictor(decision=decision, labels=(*rounding, after.Argmax()))


def _boundary(coupled: Steps, slope: float, shift: float) -> Steps:
    """`predict` goes by the decision. These steps find its sign from the probabilities, if those
    show it: coupling is level near one half, and falls back a little where it stops a round sooner.
    """
    reach = np.geomspace(2.0**-20, 2.0**6, 1 << 12)
    odds = np.concatenate([[0.0], -reach, reach])[:, None] * np.sign(slope) + shift
    second = after.run(coupled, expit(odds))[:, 1] * -np.sign(slope)
    edge, below, above = second[0], second[1 : len(reach) + 1], second[len(reach) + 1 :]
    if not below.max() < edge < above.min():
        return ()
    return after.Affine.of([[0, -np.sign(slope)]]), after.Greater(float(edge))


READERS: dict[type, Reader] = {
    svm.SVC: _classifier,
    svm.NuSVC: _classifier,
    svm.SVR: _regressor,
    svm.NuSVR: _regressor,
    svm.OneClassSVM: _detector,
}
