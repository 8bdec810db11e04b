"""Comparisons whose result is exactly 0 or 1. An input too near the threshold is refused."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..ir.builder import Builder
from ..ir.matrices import Array
from ..ir.tensor import Value

# The centred step is accepted within `_SLACK` of -1 or 1. Its polynomial may use `_STEP_ERROR` of
# that.
_SLACK, _STEP_ERROR = 0.5, 0.4


def decide(builder: Builder, x: Value, step: Callable[[Array], Array] | None = None) -> Value:
    """`step(x)`, or `x` itself, rounded to 0 or 1. It is refused unless within 1/4 of either.

    A guard can watch only an interval, so it watches the square of the centred step.
    """
    if step is None:
        centred = builder.add(builder.multiply(x, np.asarray(2.0)), np.asarray(-1.0))
    else:
        centred = builder.activate(x, lambda t: 2 * step(t) - 1, error=_STEP_ERROR)
    centred = builder.materialise(centred)
    domain = (1 - _SLACK) ** 2, (1 + _SLACK) ** 2
    factor = builder.activate(builder.multiply(centred, centred), _half_inverse_root, domain=domain)
    return builder.add(builder.multiply(centred, factor), np.asarray(0.5))


def _half_inverse_root(square: Array) -> Array:
    return np.asarray(0.5 / np.sqrt(square))
