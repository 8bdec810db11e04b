"""The estimator's own results on the samples, which what was read of it must match."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans, MiniBatchKMeans

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.shown import can_jump
from tenfold.compiler.lowering.tables.trees import VOTE_TOLERANCE
from tenfold.errors import FormatError
from tenfold.model.steps import Interface, after

from .samples import Samples
from .steps import dense
from .walk import last_step

# How far the traced model may be from the estimator, relative to its largest result. Parts that
# were fitted in float32 round more than ours do.
_CHECK_TOLERANCE = 2.0**-16
# The error of the scores of a model whose result can jump.
JUMP_TOLERANCE = 2.0**-16
# How far a sum in float32 may be off, as a share of the largest.
SINGLE_ROUNDING = 2.0**-20
_SHAKES = 16
# A result that moves by this share of the largest when its scores are shaken has jumped.
_LEAST_JUMP = 2.0**-12


class Answers(NamedTuple):
    """What `decrypt` must return, if a method gives that, and any labels."""

    results: list[Floats]
    labels: NDArray[Any] | None

    def take(self, rows: NDArray[np.int64]) -> Answers:
        labels = None if self.labels is None else self.labels[rows]
        return Answers([own[rows] for own in self.results], labels)


def ask(estimator: Any, samples: Samples, has_labels: bool) -> Answers:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with contextlib.suppress(ValueError, TypeError):
            return _answers(estimator, samples, has_labels)
        try:
            return _answers(estimator, samples.plainest(), has_labels)
        except (ValueError, TypeError) as error:
            raise FormatError(
                "the model's own predict fails on the samples. Give rows like those it was "
                "fitted on."
            ) from error


def _answers(estimator: Any, samples: Samples, has_labels: bool) -> Answers:
    predictions = estimator.predict(samples.for_estimator())
    if not has_labels:
        return Answers([dense(predictions)], None)
    methods = ["predict_proba", "decision_function"]
    methods += ["transform"] * isinstance(last_step(estimator), KMeans | MiniBatchKMeans)
    method = next((getattr(estimator, x) for x in methods if hasattr(estimator, x)), None)
    results = method(samples.for_estimator()) if method else []
    labels = np.asarray(predictions.toarray() if hasattr(predictions, "toarray") else predictions)
    # CatBoost gives its labels as a column.
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    return Answers(list(map(dense, results if isinstance(results, list) else [results])), labels)


def differing(
    interface: Interface, scores: Floats, wanted: Answers, rounding: float
) -> NDArray[np.bool_]:
    """By row, whether the client's steps make anything else of the scores. `rounding` is how far
    the library's own sums may move its results."""
    results, differ = interface.finish([scores]), np.zeros(len(scores), bool)
    if wanted.results and [x.shape for x in results] != [x.shape for x in wanted.results]:
        return ~differ
    for result, expected in zip(results, wanted.results, strict=False):
        allowed = _CHECK_TOLERANCE * np.abs(expected).max() + rounding
        differ |= _any(~(np.abs(result - expected) <= allowed))
    if wanted.labels is None or not interface.labels:
        return differ
    labels = interface.label(results)
    if labels.size != wanted.labels.size:
        return np.ones(len(scores), bool)
    # Rounding may decide between classes that are level.
    slack = (
        2 * _CHECK_TOLERANCE * max(np.abs(x).max() for x in results) + VOTE_TOLERANCE + 2 * rounding
    )
    level = np.zeros(len(scores), bool)
    for shaken in zip(*(_shaken(x, slack) for x in results), strict=True):
        level |= _any(interface.label(shaken) != labels)
    return differ | (_any(labels.reshape(wanted.labels.shape) != wanted.labels) & ~level)


def at_a_jump(interface: Interface, steps: Sequence[after.Step], scores: Floats) -> NDArray[Any]:
    """By row, whether a member's scores tie, so that rounding decides the result."""
    found = np.zeros(len(scores), bool)
    if can_jump(steps):
        results = np.column_stack(interface.finish([scores]))
        for shaken in _shaken(scores, 8 * JUMP_TOLERANCE):
            change = np.abs(np.column_stack(interface.finish([shaken])) - results)
            found |= _any(change > _LEAST_JUMP * np.abs(results).max())
    return found


def _shaken(values: Floats, size: float) -> Any:
    random = np.random.default_rng(0)
    for _ in range(_SHAKES):
        moves = size * random.choice([-1.0, 0.0, 1.0], values.shape)
        yield from (values + moves, values - moves)


def _any(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray(flags.reshape(len(flags), -1).any(axis=1))
