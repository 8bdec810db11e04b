"""What the columns of results are called."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import Any

from tenfold.model.spec import Spec
from tenfold.model.steps import Interface, Result, after

_PROBABILITIES = (after.Softmax, after.Sigmoid, after.Complement, after.OneVersusRest)
# What front ends and exporters call an output that its author did not name.
_UNNAMED = ("", "y", "output", "predictions", "variable")


class Names(str, Enum):
    """`probability_yes`, or `y[yes]`."""

    DESCRIPTIVE = "descriptive"
    INDEXED = "indexed"


def meaning(spec: Spec, result: Result) -> str:
    """A word for the real values of one result."""
    interface, name = spec._interface, spec.outputs[result.output].name
    steps = [x for x in result.steps if not isinstance(x, after.Reshape | after.Normalise)]
    if not spec._interface.classes and (name not in _UNNAMED or len(spec.outputs) > 1):
        return name
    if steps and isinstance(steps[-1], after.LogSoftmax):
        return "log_probability"
    if interface.joined:
        return f"{_meaning_of(interface, steps)}_{interface.results.index(result)}"
    return _meaning_of(interface, steps)


def column_classes(spec: Spec) -> list[Any] | None:
    """What the columns stand for, unless they are decisions between pairs of classes."""
    by_pairs = after.Apply("is_positive") in spec._interface.labels
    return None if spec.classes is None or by_pairs else spec.classes.tolist()


def _meaning_of(interface: Interface, steps: Sequence[after.Step]) -> str:
    if interface.classes and steps and isinstance(steps[-1], after.Raise):
        return "distance"
    labels = [*interface.labels, *(x for own in interface.results for x in own.steps)]
    # Only shares of votes have ties.
    votes = any(isinstance(x, after.Argmax) and x.tie for x in labels)
    votes |= bool(interface.classes or interface.joined) and after.Clip(0.0, 1.0) in steps[-1:]
    if votes or (steps and isinstance(steps[-1], _PROBABILITIES)):
        return "probability"
    return "score" if interface.classes or interface.joined else "prediction"
