"""The client's steps from the server's scores to an estimator's results and labels."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from tenfold.errors import UnsupportedError
from tenfold.model.steps import Interface, Result, after

from .answers import Answers
from .scores import Predictor, Scores, one_hot
from .steps import plain
from .walk import last_step

_OUTLIER_LABELS = (-1, 1)
_BOUNDED = (after.Sigmoid, after.Softmax, after.OneVersusRest, after.Complement)


def has_labels(model: Predictor) -> bool:
    return bool(model.labels or model.chooser or model.targets)


def results(model: Predictor) -> list[Scores]:
    """What `decrypt` returns, for each target."""
    if any(own.targets for own, _ in model.targets):
        raise UnsupportedError("a target has targets of its own. Use one MultiOutputClassifier.")
    members = [own for own, _ in model.targets] or [model]
    return [x.result if _is_bounded(x) else x.result.then(after.Clip(0.0, 1.0)) for x in members]


def _is_bounded(model: Predictor) -> bool:
    """Noise and rounding take a sum of probabilities a little beyond its range."""
    steps = model.result.steps
    return not model.probabilities or (bool(steps) and isinstance(steps[-1], _BOUNDED))


def ending(estimator: Any, model: Predictor, answers: Answers) -> Interface:
    """The interface, but for its table."""
    if model.targets:
        return _several_targets(model)
    (scores,) = results(model)
    is_flat = bool(answers.results) and answers.results[0].ndim == 1
    interface = Interface(None, (Result(0, (*scores.steps, *[after.Reshape(())] * is_flat)),))
    if answers.labels is None:
        return interface
    last = last_step(estimator)
    known = range(last.n_clusters) if hasattr(last, "n_clusters") else _OUTLIER_LABELS
    classes, steps = tuple(map(plain, getattr(estimator, "classes_", known))), model.labels
    if steps and answers.labels.ndim > 1:
        # It predicts every label that is likelier than not.
        tie = steps[-1].tie if isinstance(steps[-1], after.Argmax) else 0.0
        steps = (after.Greater(0.5 + tie if model.probabilities else 0.0),)
    elif steps:
        if isinstance(steps[-1], after.Greater) and (len(steps) > 1 or not is_flat):
            steps = (after.Reshape((scores.width,)), *steps, after.Reshape(()))
        steps = (*steps, after.Lookup(classes))
    return replace(interface, classes=classes, labels=steps)


def _several_targets(model: Predictor) -> Interface:
    """Each target is a result. Its class is looked up among those of all the targets."""
    parts, (members, listed) = results(model), zip(*model.targets, strict=True)
    ends = [0, *itertools.accumulate(len(part.bias) for part in parts)]
    found = tuple(
        Result(0, (after.Branches((after.Branch(start, stop),)), *part.steps))
        for start, stop, part in zip(ends, ends[1:], parts, strict=False)
    )
    own_classes = [tuple(map(plain, own)) for own in listed]
    classes = tuple(dict.fromkeys(label for own in own_classes for label in own))
    shared = classes if len(set(own_classes)) == 1 else None
    if not all(member.labels for member in members):
        return Interface(None, found, shared)
    ends, branches = [0, *itertools.accumulate(part.width for part in parts)], []
    for start, stop, member, own in zip(ends, ends[1:], members, own_classes, strict=False):
        placed = after.Affine.of(np.eye(len(classes))[:, list(map(classes.index, own))])
        branches.append(after.Branch(start, stop, (*one_hot(member.labels), placed)))
    table = after.Branches(tuple(branches)), after.Reshape((len(parts), len(classes)))
    labels = (*table, after.Argmax(), after.Lookup(classes))
    return Interface(None, found, shared, labels, joined=len(parts) > 1)
