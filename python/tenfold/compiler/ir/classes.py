"""Whether a network is a classifier, and how its class follows from its outputs."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.errors import UnsupportedError
from tenfold.model.steps import Interface, Result, after

from ..options import CLASSIFICATION, REGRESSION, SMALLEST, Options
from .graph import Output
from .matrices import Array
from .traced import Traced

# Only a classifier ends in one of these steps. Normalising is no proof: embeddings end in it too.
_CLASS_ENDS = (after.Argmax, after.Softmax, after.LogSoftmax, after.Sigmoid)
_ENDS = (*_CLASS_ENDS, after.Normalise)
# If one score is the largest this often, they are more likely quantities of different kinds. If
# they are classes after all, the others are rare, and their values matter as a regression's do.
_DOMINANT = 0.9
# Classes compete, so their scores seldom rise and fall together with this mean correlation.
_TOGETHER = 0.5
# The scores of classes share one scale, so the quartiles of their spreads are within this ratio.
_UNLIKE = 8.0
# Fewer scores than this may well be the targets of a regression.
_MANY = 8

Classify = Callable[[list[Floats]], Array]


class Task(NamedTuple):
    name: str
    guessed: bool
    # For a classifier: each sample's class, the outputs that are scores, and whether those are
    # probabilities already.
    classify: Classify | None = None
    scores: frozenset[int] = frozenset()
    probabilities: bool = False
    # Whether the guess is so weak that the scores are also judged as quantities.
    doubtful: bool = False

    def margins(self, outputs: list[Floats]) -> Floats:
        """By input, how far its scores are from giving another class."""
        threshold = 0.5 if self.probabilities else 0.0
        gaps = [
            np.diff(np.sort(x)[:, -2:]) if x.shape[1] > 1 else np.abs(x - threshold)
            for x in (outputs[index] for index in self.scores)
        ]
        return np.asarray(np.hstack(gaps).min(axis=1))


def find_task(traced: Traced, options: Options, exact: list[Floats]) -> Task:
    """What was stated, else what the model's last steps show, else a guess from its outputs."""
    interface, classify = Interface.loads(traced.interface), traced.classify
    stated = options.task or traced.task
    if options.agreement is not None:
        if classify is None and stated != CLASSIFICATION:
            raise UnsupportedError(
                "agreement= is for classifiers, and this model gives no class. Use tolerance=, or "
                'say task="classification".'
            )
        stated = CLASSIFICATION
    if stated == REGRESSION or (stated is None and classify is None):
        return Task(REGRESSION, stated is None)
    ended = [x for x in interface.results if any(isinstance(s, _CLASS_ENDS) for s in x.steps)]
    if classify and (ended or interface.labels):
        return Task(
            CLASSIFICATION, False, classify, frozenset(x.output for x in ended or [Result(0)])
        )
    scores = frozenset(range(len(exact)))
    if stated is None:
        assert classify
        if _are_quantities(exact[0], classify(exact)):
            return Task(REGRESSION, True)
        return Task(
            CLASSIFICATION,
            True,
            classify,
            scores,
            doubtful=exact[0].shape[1] < _MANY or bool(interface.results),
        )
    if any(math.prod(x.shape) not in (1, *x.shape) for x in traced.graph.outputs):
        raise UnsupportedError(
            'task="classification" needs outputs that are a score or a vector of scores. Use '
            'task="regression", which judges every value.'
        )
    in_unit = all(0 <= values.min() <= values.max() <= 1 for values in exact)
    each = functools.partial(_each_class, 0.5 if in_unit else 0.0)
    return Task(CLASSIFICATION, False, classify or each, scores, in_unit)


def _are_quantities(values: Floats, classes: Array) -> bool:
    if np.unique(classes, return_counts=True)[1].max() >= _DOMINANT * len(values):
        return True
    narrow, wide = np.quantile(values.std(axis=0), [0.25, 0.75])
    if wide > _UNLIKE * narrow:
        return True
    standard = (values - values.mean(axis=0)) / values.std(axis=0).clip(min=SMALLEST)
    count = values.shape[1]
    return bool(standard.sum(axis=1).var() - count > _TOGETHER * count * (count - 1))


def _each_class(threshold: float, values: list[Floats]) -> Array:
    return np.stack([x.argmax(1) if x.shape[1] > 1 else x[:, 0] > threshold for x in values], 1)


def classifier(outputs: Sequence[Output], results: Sequence[Result] = ()) -> Classify | None:
    """A classifier has a vector of scores: its only output, or one that goes on to a final step."""
    ended = [x for x in results if any(isinstance(step, _ENDS) for step in x.steps)]
    if not ended and len(outputs) > 1:
        return None
    for result in ended or [Result(0)]:
        shape = outputs[result.output].shape
        size = math.prod(shape)
        if size in shape if size > 1 else after.Sigmoid() in result.steps:
            ties = [step.tie for step in result.steps if isinstance(step, after.Argmax)]
            return functools.partial(_classes, result.output, max(ties, default=0.0))
    return None


def _classes(output: int, tie: float, values: list[Floats]) -> Array:
    scores = values[output]
    if scores.shape[1] > 1:
        return after.run([after.Argmax(tie=tie)], scores)
    return after.run([after.Greater(0)], scores[:, 0])
