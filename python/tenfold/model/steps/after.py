"""The steps after decryption that a compiler may ask for. Axis 0 is the batch.

The core runs them, in `crates/tenfold/src/steps/after.rs`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenfold import _native

from .records import Label, to_json

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class LogSoftmax:
    axis: int = -1


@dataclass(frozen=True)
class Softmax:
    axis: int = -1


@dataclass(frozen=True)
class Sigmoid:
    """The logistic function of each value."""


@dataclass(frozen=True)
class Exp:
    """The exponential of each value."""


@dataclass(frozen=True)
class Clip:
    low: float
    high: float


@dataclass(frozen=True)
class Normalise:
    """Divides by the norm "l1", "l2" or "max". Zeros stay zeros."""

    norm: str = "l1"
    axis: int = -1


@dataclass(frozen=True)
class OneVersusRest:
    """Probabilities from a score for each class: their sigmoids, or with `clip` the scores cut to
    between 0 and 1, over their sum. Both can make scores level, so the best gains one last bit."""

    clip: bool


@dataclass(frozen=True)
class Complement:
    """Puts `1 - p` before `p`, along the last axis: two classes from one probability."""


@dataclass(frozen=True)
class Reshape:
    """`shape` is one sample's."""

    shape: tuple[int, ...]


@dataclass(frozen=True)
class Argmax:
    """The first index within `tie` of the largest, so that noise does not break exact ties."""

    axis: int = -1
    keepdims: bool = False
    tie: float = 0.0


@dataclass(frozen=True)
class Greater:
    """The index 1 above `threshold`, else 0."""

    threshold: float


@dataclass(frozen=True)
class Lookup:
    """Turns the indices from `Argmax` or `Greater` into labels."""

    labels: tuple[Label, ...]


Step: TypeAlias = (
    LogSoftmax
    | Softmax
    | Sigmoid
    | Exp
    | Clip
    | Normalise
    | OneVersusRest
    | Complement
    | Reshape
    | Argmax
    | Greater
    | Lookup
)


def label_array(labels: Sequence[Label]) -> Array:
    """Text is held by reference, so that a long label costs no more than a short one."""
    return np.array(labels, dtype=object if any(isinstance(x, str) for x in labels) else None)


def run(steps: Sequence[Step], x: Array) -> Array:
    return as_result(_native.run_ending(to_json(steps), np.ascontiguousarray(x, np.float64)))


def as_result(finished: _native.Finished) -> Array:
    if not finished.indices:
        return finished.values
    indices, labels = finished.values.astype(np.int64), finished.labels
    return indices if labels is None else np.asarray(label_array(labels)[indices])
