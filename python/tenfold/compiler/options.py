"""What the user asks of a compilation."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._native import MAX_BATCH
from .._util.memory import machine_memory
from .._util.security import security_level
from ..errors import RangeError

# Beyond these, squared magnitudes and scales would leave the range of a double.
LARGEST, SMALLEST = 2.0**128, 2.0**-128
# The rounding of a half-precision float, in which networks are commonly served.
DEFAULT_RELATIVE_TOLERANCE = 2.0**-11
# In seconds.
DEFAULT_PATIENCE = 4 * 3600.0
TASKS = CLASSIFICATION, REGRESSION = "classification", "regression"
THRESHOLDS = PRIVATE, PUBLIC = "private", "public"
EMBEDDINGS = CLIENT, SERVER = "client", "server"


@dataclass(frozen=True)
class Options:
    """As `tenfold.compile` takes them."""

    input_range: Any = None
    tolerance: float | None = None
    agreement: float | None = None
    batch: int = 1
    encrypted_weights: bool = False
    memory: float | None = None
    task: str | None = None
    security: int = 128
    shareable: bool = False
    thresholds: str = PRIVATE
    patience: float = DEFAULT_PATIENCE
    embeddings: str | None = None
    tokenizer: Any = None
    max_length: int | None = None

    def __post_init__(self) -> None:
        tolerance, agreement, batch = self.tolerance, self.agreement, self.batch
        if not (tolerance is None or _is_within(tolerance, SMALLEST, LARGEST)):
            raise RangeError(f"tolerance is {tolerance!r}. Give a positive number.")
        if not (agreement is None or _is_within(agreement, 0, 1)):
            raise RangeError(f"agreement is {agreement!r}. Give a share above 0, up to 1.")
        if not (isinstance(batch, Integral) and _is_within(batch, 0, MAX_BATCH)):
            raise RangeError(f"batch is {batch!r}. Give a whole number from 1 to 2**20.")
        if not (self.memory is None or _is_within(self.memory, 1024, LARGEST)):
            raise RangeError(f"memory is {self.memory!r}. Give a number of bytes, such as 16e9.")
        if not _is_within(self.patience, 0, math.inf):
            raise RangeError(
                f"patience is {self.patience!r}. Give a number of seconds, such as 600."
            )
        if not (self.task is None or (isinstance(self.task, str) and self.task in TASKS)):
            raise RangeError(f'task is {self.task!r}. Give "classification" or "regression".')
        if self.task == REGRESSION and agreement is not None:
            raise RangeError('agreement= is for classifiers, and task is "regression". Drop one.')
        if not (isinstance(self.thresholds, str) and self.thresholds in THRESHOLDS):
            raise RangeError(
                f'thresholds is {self.thresholds!r}. Give "private", or "public" to let clients '
                "know the values at which the trees split."
            )
        embeddings, length = self.embeddings, self.max_length
        if not (embeddings is None or (isinstance(embeddings, str) and embeddings in EMBEDDINGS)):
            raise RangeError(
                f'embeddings is {embeddings!r}. Give "server", or "client" to let clients know the '
                "embedding tables."
            )
        if not (length is None or (isinstance(length, Integral) and _is_within(length, 0, 2**16))):
            raise RangeError(f"max_length is {length!r}. Give a whole number from 1 to 2**16.")
        if length is not None and self.tokenizer is None:
            raise RangeError("max_length= is for text. Give a tokenizer= too, or drop it.")
        security_level(self.security)

    @property
    def room(self) -> float:
        """The bytes that a server may take."""
        return machine_memory() if self.memory is None else float(self.memory)

    @property
    def has_goal(self) -> bool:
        """Whether an accuracy was asked for, in place of the defaults."""
        return self.tolerance is not None or self.agreement is not None

    @property
    def group_size(self) -> int:
        """The samples that share ciphertexts, if the ring has the slots."""
        return 1 << (int(self.batch) - 1).bit_length()


def _is_within(value: Any, low: float, high: float) -> bool:
    number = value.item() if isinstance(value, np.generic) else value
    return isinstance(number, Real) and not number <= low and number <= high


DEFAULTS = Options()
