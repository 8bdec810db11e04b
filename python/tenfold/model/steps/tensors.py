"""The steps from a model's own inputs, such as token ids, to the inputs that are encrypted.

The tensors are flat, and numbered: the arguments, and then one for each step, which reads its
`sources`. The core runs them, in `crates/tenfold/src/steps/preparation/`.
"""

from __future__ import annotations

import base64
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .records import optional
from .text import Tokenizer


@dataclass(frozen=True)
class Numbers:
    """Little-endian floats, in base64."""

    data: str
    double: bool

    @classmethod
    def of(cls, values: NDArray[Any]) -> Numbers:
        with np.errstate(over="ignore"):
            double = not np.array_equal(values.astype(np.float32), values)
        stored = values.astype("<f8" if double else "<f4").tobytes()
        return cls(base64.b64encode(stored).decode(), double)


@dataclass(frozen=True)
class _Step:
    sources: tuple[int, ...]


@dataclass(frozen=True)
class Constant(_Step):
    values: Numbers


@dataclass(frozen=True)
class Pick(_Step):
    """These elements of the sources, which are taken as one."""

    places: Numbers


@dataclass(frozen=True)
class Elementwise(_Step):
    """A function from the core's `functions.rs`. A source of one number is repeated."""

    name: str


@dataclass(frozen=True)
class Reduce(_Step):
    """The sum, max or argmax of each `run` of neighbours."""

    name: str
    run: int


@dataclass(frozen=True)
class Accumulate(_Step):
    """The running sums within each `run` of neighbours."""

    run: int


@dataclass(frozen=True)
class Whole(_Step):
    """Its source, which is refused unless it holds integers from `low` to `high`."""

    low: int
    high: int


@dataclass(frozen=True)
class Mask(_Step):
    """Its source, which is refused if every flag is `hidden`."""

    hidden: bool


@dataclass(frozen=True)
class Count(_Step):
    """For each `run` of ids, and each of `rows` ids, the sum of the weights of its occurrences.

    The sources are the ids and their weights. Runs of 1 give one-hot vectors.
    """

    rows: int
    run: int


@dataclass(frozen=True)
class Rows(_Step):
    """For each id, its `width` numbers in `table`."""

    table: Numbers
    width: int


Step: TypeAlias = Constant | Pick | Elementwise | Reduce | Accumulate | Whole | Mask | Count | Rows


@dataclass(frozen=True)
class Argument:
    """An input of the original model. `shape` is one sample's."""

    name: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Preparation:
    arguments: tuple[Argument, ...]
    steps: tuple[Step, ...]
    # For each encrypted input, the tensor that it holds.
    inputs: tuple[int, ...]
    # With this, a user may give text in place of the arguments.
    tokenizer: Tokenizer | None = optional(None)

    @property
    def array_characters(self) -> int:
        """What its arrays take in a spec."""
        held = [x for step in self.steps for x in vars(step).values() if isinstance(x, Numbers)]
        return sum(len(x.data) for x in (*held, self.tokenizer) if x)
