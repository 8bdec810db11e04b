"""What a model's features are, in terms of the columns that the client has.

Preprocessing is kept symbolic until the model is known, so that its statistics can be folded into
the server's weights or thresholds. The client then sends little more than its raw cells.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...conversion import Floats
from ...errors import UnsupportedError
from ...frames import is_nan
from ...interface import Table, before
from ...interface.records import Label

# `np.add`, `np.multiply` or `np.divide` by a positive number, `np.minimum` or `np.maximum`. None
# reverses the order of two floats, even with rounding.
Operation: TypeAlias = tuple[np.ufunc, float]


@dataclass(frozen=True, eq=False)
class Projection:
    """`matrix @ inputs + bias`."""

    inputs: Sequence[Feature]
    matrix: Floats
    bias: Floats


@dataclass(frozen=True, eq=False)
class Monomials:
    """For each row of `powers`, the product of the inputs raised to them."""

    inputs: Sequence[Feature]
    powers: NDArray[np.int64]


@dataclass(frozen=True)
class Number:
    """A client's column, or an output of a layer, after `operations`."""

    source: int | tuple[Projection | Monomials, int]
    operations: tuple[Operation, ...] = ()
    # The feature's value where the column has NaN.
    missing: Any = math.nan

    def __call__(self, x: Floats) -> Floats:
        """Rounds exactly as the steps that the operations came from."""
        for function, operand in self.operations:
            x = function(x, operand)
        return x

    def then(self, operation: Operation) -> Number:
        missing = float(operation[0](self.missing, operation[1]))
        return replace(self, operations=(*self.operations, operation), missing=missing)

    def line(self) -> tuple[float, float]:
        """The slope and the intercept."""
        slope = 1.0
        for function, operand in self.operations:
            if function in (np.minimum, np.maximum):
                raise UnsupportedError(
                    "a scaler with clip=True is supported before trees only. Use clip=False."
                )
            slope = slope if function is np.add else float(function(slope, operand))
        return slope, float(self(np.zeros(1))[0])


@dataclass(frozen=True)
class Categories:
    """A column's states: each of `known`, then NaN, then anything else."""

    column: int
    known: tuple[Label | None, ...]


@dataclass(frozen=True, eq=False)
class Choice:
    """A value for each state. `allowed` is false for the states that the model refuses."""

    source: Categories
    values: NDArray[Any]
    allowed: NDArray[np.bool_]

    def map(self, function: Callable[[Floats], Floats]) -> Choice:
        with np.errstate(all="ignore"):
            return replace(self, values=function(self.values.astype(np.float64)))

    def then(self, operation: Operation) -> Choice:
        return self.map(lambda values: operation[0](values, operation[1]))

    def defined(self) -> NDArray[np.bool_]:
        return self.allowed & np.isfinite(self.values.astype(np.float64))


Feature: TypeAlias = Number | Choice


def is_imputed(feature: Number) -> bool:
    return not is_nan(feature.missing)


class ClientPlan:
    """The client's steps so far, and what they disclose."""

    def __init__(self, samples: Any, width: int, names: tuple[str, ...] | None) -> None:
        self.samples, self.width, self.names = samples, width, names
        self.disclosures: dict[str, None] = {}
        self._added: dict[before.Step, range] = {}
        self._count = width

    def add(self, step: before.Step, disclosure: str = "") -> range:
        """The step's new columns."""
        if step not in self._added:
            self._added[step] = range(self._count, self._count + step.count())
            self._count += step.count()
        self.disclose(disclosure)
        return self._added[step]

    def disclose(self, sentence: str) -> None:
        if sentence:
            self.disclosures[sentence] = None

    def flags(self, source: Categories, allowed: NDArray[np.bool_]) -> range:
        """A column for each allowed state."""
        known = tuple(x for x, kept in zip(source.known, allowed, strict=False) if kept)
        if allowed[-1] and len(known) < len(source.known):
            raise UnsupportedError(
                "a known category becomes NaN or infinity, and an unknown one does not. Add an "
                "imputer after the encoder."
            )
        step = before.OneHot((source.column,), known, bool(allowed[-2]), bool(allowed[-1]))
        listed = "The client encodes categories, so the spec lists those that the model knows."
        return self.add(step, listed if set(known) - {None} else "")

    def table(self, inputs: Sequence[int] | None = None) -> Table:
        columns = None if inputs is None else (tuple(inputs),)
        return Table(self.width, self.names, tuple(self._added), columns)
