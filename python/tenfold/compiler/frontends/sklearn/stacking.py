"""A stack, whose last estimator reads the others' results and so runs on the client."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.lowering.tables.features import ClientPlan, Number
from tenfold.compiler.options import LARGEST
from tenfold.errors import UnsupportedError
from tenfold.model.steps import after

from .scores import Ensemble, Network, Part, Predictor, Scores, beside, total
from .steps import Features

_ACTIVATIONS: dict[object, tuple[after.Step, ...]] = {
    "identity": (),
    "relu": (after.Clip(0.0, LARGEST),),
    "tanh": (after.Apply("tanh"),),
    "logistic": (after.Sigmoid(),),
}
# These fill about half of the 16 MiB of a spec's steps.
_MAX_NODES = 1 << 17
_FIX = "End the stack with a linear model, an MLP or trees, after a scaler at most."


def stacked(
    model: Any, members: Sequence[Predictor], last: Predictor, x: Features, plan: ClientPlan
) -> Predictor:
    """`last` was read for a table of the members' results, followed by `x` with passthrough."""
    inputs = [_input(model, *own) for own in zip(members, model.stack_method_, strict=True)]

    def moved(scores: Scores | None) -> Scores | None:
        if scores is None:
            return None
        parts = [_part(part, inputs, x if model.passthrough else ()) for part in scores.terms]
        matrices = [matrix.toarray() for matrix in scores.terms.values()]
        return total(parts, matrices, scores.bias).then(*scores.steps)

    def substituted(own: Predictor) -> Predictor:
        return replace(
            own,
            probabilities=moved(own.probabilities),
            decision=moved(own.decision),
            values=moved(own.values),
            chooser=own.chooser and substituted(own.chooser),
        )

    if last.targets or isinstance(getattr(model, "classes_", None), list):
        raise UnsupportedError("it has several targets. Fit it in a MultiOutputClassifier.")
    result = substituted(last)
    if len(result.result.steps) > len(last.result.steps):
        plan.disclose("The client runs the stack's final estimator, so the spec holds all of it.")
    return result


def _input(model: Any, member: Predictor, method: str) -> Scores:
    if method != "predict":
        scores = member.method(method)
        is_pair = method == "predict_proba" and len(model.classes_) == 2
        return scores.columns([1]) if is_pair else scores
    if member.labels or member.chooser:
        # The members were fitted on the classes' indices.
        return member.one_hot().affine(np.arange(len(model.classes_)))
    return member.method("values")


def _part(part: Part, inputs: Sequence[Scores], x: Features) -> Scores:
    ends = np.cumsum([own.width for own in inputs])
    matrix, bias = _lines(part.features, ends[-1] + len(x))

    def layer(weights: Floats, shifts: Floats) -> Scores:
        *own, passed = np.split(weights, ends, axis=1)
        if not x:
            return total(inputs, own, shifts)
        return total([*inputs, Scores.linear(x, passed, shifts)], [*own, np.eye(len(shifts))])

    if isinstance(part, Ensemble):
        if x:
            raise UnsupportedError(
                "its final trees would compare the features after noise. Use passthrough=False."
            )
        is_plain = np.array_equal(matrix, np.eye(ends[-1])) and not bias.any()
        return (beside(inputs) if is_plain else layer(matrix, bias)).then(_forest(part))
    assert isinstance(part, Network)
    if part.squares or part.activation not in _ACTIVATIONS:
        raise UnsupportedError(f"its final estimator cannot run on the client. {_FIX}")
    (weights, shifts), *others = part.layers
    scores = layer(weights @ matrix, weights @ bias + shifts)
    for weights, shifts in others:
        scores = scores.then(*_ACTIVATIONS[part.activation]).affine(weights, shifts)
    return scores


def _lines(features: Features, width: int) -> tuple[Floats, Floats]:
    """The features as an affine map of so many columns."""
    matrix, bias = np.zeros((len(features), width)), np.zeros(len(features))
    for row, x in enumerate(features):
        source = x.source
        if not (isinstance(x, Number) and x.is_affine and isinstance(source, int)):
            raise UnsupportedError(f"its final estimator has other transformers. {_FIX}")
        if source >= width:
            raise UnsupportedError(f"its final estimator has other transformers. {_FIX}")
        matrix[row, source], bias[row] = x.line()
    return matrix, bias


def _forest(part: Ensemble) -> after.Forest:
    if (count := sum(len(tree.left) for tree in part.trees)) > _MAX_NODES:
        raise UnsupportedError(
            f"its final trees have {count:,} nodes, which every client would hold, and the limit "
            f"is {_MAX_NODES:,}. Fit them with max_depth=, or use LogisticRegression."
        )
    nodes, starts = list[tuple[int, int, float, tuple[float, ...]]](), [0]
    for tree in part.trees:
        order, pending = [], [0]
        while pending:
            order.append(node := pending.pop())
            pending += [tree.right[node], tree.left[node]] if tree.left[node] >= 0 else []
        places = {node: starts[-1] + place for place, node in enumerate(order)}
        nodes += [
            (places[tree.right[node]], int(tree.feature[node]), float(tree.threshold[node]), ())
            if tree.left[node] >= 0
            else (0, 0, 0.0, tuple(tree.values[node].tolist()))
            for node in order
        ]
        starts.append(len(nodes))
    right, feature, threshold, values = zip(*nodes, strict=True)
    bias = (0.0,) * part.width
    return after.Forest(right, feature, threshold, values, tuple(starts), bias, part.bits == 32)
