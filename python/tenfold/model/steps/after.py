"""The steps after decryption that a compiler may ask for. Axis 0 is the batch.

The core runs them, in `crates/tenfold/src/steps/after/`.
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


@dataclass(frozen=True)
class Apply:
    """Of each value: "arctan", "gumbel_cdf", "is_positive", "normal_cdf", "round", "softsign" or
    "tanh"."""

    name: str


@dataclass(frozen=True)
class Rescale:
    factor: float
    shift: float = 0.0


@dataclass(frozen=True)
class Raise:
    exponent: float


@dataclass(frozen=True)
class Log:
    """Of `offset` plus each value, which counts as zero if noise has made it negative."""

    offset: float


@dataclass(frozen=True)
class Isotonic:
    """Straight between the points, and level beyond them. `x` rises strictly."""

    x: tuple[float, ...]
    y: tuple[float, ...]


@dataclass(frozen=True)
class Affine:
    """A value for each row of `weights`. This and the steps below take one vector a sample."""

    weights: tuple[tuple[float, ...], ...]
    bias: tuple[float, ...]

    @classmethod
    def of(cls, matrix: Any, bias: Any = 0.0) -> Affine:
        rows = np.asarray(matrix, np.float64).tolist()
        shifts = np.broadcast_to(bias, len(rows)).astype(np.float64).tolist()
        return cls(tuple(map(tuple, rows)), tuple(shifts))


@dataclass(frozen=True)
class Vote:
    """1 for the first value within `tie` of the largest, and 0 for the others."""

    tie: float


@dataclass(frozen=True)
class Couple:
    """Each class's probability as LIBSVM finds it, from that of `i` against `j` for all `i < j`."""

    classes: int


@dataclass(frozen=True)
class Neighbours:
    """From the squared distances to `rows` training rows, and then each row's targets: the mean of
    the nearest `count` rows' targets, or each class's share of them."""

    rows: int
    count: int
    classes: int | None
    # Whether a neighbour counts by the inverse of its distance.
    weighted: bool
    # Squared distances this close are equal, and the earlier row is then the nearer.
    tie: float


@dataclass(frozen=True)
class Forest:
    """Trees in the clear, by node. Each is in preorder, so a split's left child comes next."""

    # Zero at a leaf.
    right: tuple[int, ...]
    feature: tuple[int, ...]
    threshold: tuple[float, ...]
    values: tuple[tuple[float, ...], ...]
    # Each tree's first node, and then the number of nodes.
    starts: tuple[int, ...]
    bias: tuple[float, ...]
    # Whether a value is rounded to float32 before it is compared.
    single: bool


@dataclass(frozen=True)
class Branch:
    start: int
    stop: int
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Branches:
    """Steps for stretches of the vector, with their results side by side."""

    branches: tuple[Branch, ...]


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
    | Apply
    | Rescale
    | Raise
    | Log
    | Isotonic
    | Affine
    | Vote
    | Couple
    | Neighbours
    | Forest
    | Branches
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
