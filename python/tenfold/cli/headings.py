"""What the columns of results are called."""

from __future__ import annotations

from enum import Enum

from tenfold.model.spec import Spec
from tenfold.model.steps import Result, after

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
    labels = [*interface.labels, *(x for own in interface.results for x in own.steps)]
    # Only shares of votes have ties.
    votes = any(isinstance(x, after.Argmax) and x.tie for x in labels)
    if votes or (steps and isinstance(steps[-1], _PROBABILITIES)):
        return "probability"
    return "score" if interface.classes else "prediction"
