"""Steps after decryption. Each maps an array to an array, and axis 0 is the batch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .records import MAX_VALUES, Label, require

Array: TypeAlias = NDArray[Any]
MAX_STEPS = 16
# With the batch axis, the most that every NumPy allows.
MAX_RANK = 31


@dataclass(frozen=True)
class LogSoftmax:
    axis: int = -1

    def __call__(self, x: Array) -> Array:
        shifted = x - x.max(axis=self.axis, keepdims=True)
        return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=self.axis, keepdims=True)))


@dataclass(frozen=True)
class Softmax:
    axis: int = -1

    def __call__(self, x: Array) -> Array:
        return np.asarray(np.exp(LogSoftmax(self.axis)(x)))


@dataclass(frozen=True)
class Sigmoid:
    def __call__(self, x: Array) -> Array:
        return np.asarray(np.exp(-np.logaddexp(0.0, -x)))


@dataclass(frozen=True)
class Exp:
    def __call__(self, x: Array) -> Array:
        return np.asarray(np.exp(x))


@dataclass(frozen=True)
class Clip:
    low: float
    high: float

    def __call__(self, x: Array) -> Array:
        return np.asarray(x.clip(self.low, self.high))


@dataclass(frozen=True)
class Normalise:
    """Divides by the norm "l1", "l2" or "max". Zeros stay zeros."""

    norm: str = "l1"
    axis: int = -1

    def __call__(self, x: Array) -> Array:
        orders = {"l1": 1.0, "l2": 2.0, "max": math.inf}
        require(self.norm in orders, "a norm is unknown")
        norms = np.linalg.norm(x, orders[self.norm], axis=self.axis, keepdims=True)
        return np.asarray(x / np.where(norms == 0, 1.0, norms))


@dataclass(frozen=True)
class OneVersusRest:
    """Probabilities from a score for each class: their sigmoids, or with `clip` the scores cut to
    between 0 and 1, over their sum. Both can make scores level, so the best gains one last bit."""

    clip: bool

    def __call__(self, x: Array) -> Array:
        require(x.ndim == 2, "a step needs a score for each class")
        odds = x.clip(0.0, 1.0) if self.clip else Sigmoid()(x)
        shares = Normalise()(np.where(odds.any(axis=1, keepdims=True), odds, 1.0))
        top = shares.max(axis=1, keepdims=True)
        level = (shares == top).sum(axis=1, keepdims=True) > 1
        best = np.arange(x.shape[1]) == x.argmax(axis=1, keepdims=True)
        return np.where(level & best, np.nextafter(top, 1.0), shares)


@dataclass(frozen=True)
class Complement:
    """Puts `1 - p` before `p`, along the last axis: two classes from one probability."""

    def __call__(self, x: Array) -> Array:
        require(x.ndim > 1, "a step combines samples")
        return np.concatenate([1.0 - x, x], axis=-1)


@dataclass(frozen=True)
class Reshape:
    """`shape` is one sample's."""

    shape: tuple[int, ...]

    def __call__(self, x: Array) -> Array:
        require(len(self.shape) <= MAX_RANK, "a shape has too many axes")
        fits = min(self.shape, default=1) > 0 and math.prod(self.shape) == math.prod(x.shape[1:])
        require(fits, "a shape does not fit")
        return x.reshape(len(x), *self.shape)


@dataclass(frozen=True)
class Argmax:
    """The first index within `tie` of the largest, so that noise does not break exact ties."""

    axis: int = -1
    keepdims: bool = False
    tie: float = 0.0

    def __call__(self, x: Array) -> Array:
        best = x >= x.max(axis=self.axis, keepdims=True) - self.tie
        return np.asarray(np.argmax(best, axis=self.axis, keepdims=self.keepdims), np.int64)


@dataclass(frozen=True)
class Greater:
    """The index 1 above `threshold`, else 0."""

    threshold: float

    def __call__(self, x: Array) -> Array:
        return (x > self.threshold).astype(np.int64)


@dataclass(frozen=True)
class Lookup:
    """Turns the indices from `Argmax` or `Greater` into labels."""

    labels: tuple[Label, ...]

    def __call__(self, x: Array) -> Array:
        return np.asarray(label_array(self.labels)[x])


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
    for step in steps:
        x = step(x)
    return x


def check(steps: Sequence[Step], x: Array) -> Array:
    """Runs untrusted steps on an empty batch, which finds every fault and allocates nothing."""
    require(len(steps) <= MAX_STEPS, f"a result has over {MAX_STEPS} steps")
    # How many values `x` can take while it holds indices; 0 once they are labels.
    choices: int | None = None
    for step in steps:
        axis = getattr(step, "axis", None)
        require(axis is None or 0 < abs(axis) < x.ndim, "an axis does not exist")
        if isinstance(step, Lookup):
            require(choices and choices <= len(step.labels), "an index has no label")
            choices = 0
        elif not isinstance(step, Reshape):
            require(choices is None, "a step computes on indices or labels")
        if isinstance(step, Argmax | Greater):
            choices = x.shape[step.axis] if isinstance(step, Argmax) else 2
        x = step(x)
        require(math.prod(x.shape[1:]) <= MAX_VALUES, "a result has over 2**22 values")
    return x
