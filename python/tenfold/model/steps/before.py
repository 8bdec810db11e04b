"""The steps before encryption that a compiler may ask for.

Each reads `columns` by index, and adds `count()` new ones. The core runs them, in
`crates/tenfold/src/steps/before.rs`. The functions here are for the compiler, which moves a tree's
thresholds back through the steps and turns them into digits.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenfold._util.conversion import Floats

from . import transformers
from .records import Label, optional

FUNCTIONS: dict[str, np.ufunc] = {
    function.__name__: function
    for function in (
        *(np.log, np.log1p, np.log2, np.log10, np.exp, np.expm1, np.sqrt, np.cbrt, np.square),
        *(np.absolute, np.sin, np.cos, np.tanh, np.arcsinh, np.floor, np.trunc),
    )
}


def fill(x: Floats, value: Any) -> Floats:
    return np.where(np.isnan(x), value, x)


def calculate(function: Callable[..., Any], x: Floats, *operands: Any, single: bool) -> Floats:
    """With `single`, as NumPy does it in place on float32 values, to the last bit."""
    with np.errstate(all="ignore"):
        if not single:
            return np.asarray(function(x, *operands))
        y = function(x, *operands) if operands else function(x.astype(np.float32))
        return np.asarray(y).astype(np.float32).astype(np.float64)


@dataclass(frozen=True)
class Fill:
    """Each column with its value in place of NaN, then for each a flag of where that was."""

    columns: tuple[int, ...]
    values: tuple[float, ...]

    def count(self) -> int:
        return 2 * len(self.columns)


@dataclass(frozen=True)
class OneHot:
    """A flag for each category, then one for NaN and one for all else, if those are allowed."""

    columns: tuple[int, ...]
    categories: tuple[Label | None, ...]
    nan: bool
    other: bool
    # Whether pandas' NA counts as NaN even where it could pass as an unknown category.
    na: bool = optional(True)

    def count(self) -> int:
        return len(self.categories) + self.nan + self.other


@dataclass(frozen=True)
class Blank:
    """The column with NaN in place of `marker`, for data that writes -1 or "?" for a gap."""

    columns: tuple[int, ...]
    marker: Label | None
    # Where this is float32, so is the marker.
    precision: int | None = optional(None)

    def count(self) -> int:
        return 1


@dataclass(frozen=True)
class Gap:
    """Each column with NaN in place of the numbers from `low` to `high`. NaN passes through."""

    columns: tuple[int, ...]
    low: float
    high: float

    def count(self) -> int:
        return len(self.columns)


@dataclass(frozen=True)
class Linear:
    """A column for each row of `weights`. NaN passes through."""

    columns: tuple[int, ...]
    weights: tuple[tuple[float, ...], ...]
    bias: tuple[float, ...]
    precision: int | None = optional(None)

    def count(self) -> int:
        return len(self.bias)


@dataclass(frozen=True)
class Arithmetic:
    """Applies add, multiply, divide, minimum, maximum or fill to each column and its operand. NaN
    passes through all but fill."""

    columns: tuple[int, ...]
    name: str
    operands: tuple[float, ...]
    # Where `precision` is float32, these are the operands.
    single_operands: tuple[float, ...]
    precision: int | None

    def count(self) -> int:
        return len(self.columns)


@dataclass(frozen=True)
class Function:
    """One of `FUNCTIONS`, on each column. NaN passes through."""

    columns: tuple[int, ...]
    name: str
    precision: int | None = optional(None)
    # In place of that: a column that is given as float32 is computed so.
    own_types: bool = optional(False)

    def count(self) -> int:
        return len(self.columns)


@dataclass(frozen=True)
class Digits:
    """The number's `order_key` in digits of `digit_bits`, from the top. A digit has a flag for each
    of its values: whether it is at least that. NaN, if `missing` allows it, sets no flag.

    With `precisions`, the model has thresholds for two types of data, and more digits follow: one
    that is 0 for NaN and else 1, then those of a float32. Those are set, and the first ones are
    not, if exactly `single` are float32.
    """

    columns: tuple[int, ...]
    bits: int
    missing: bool
    precisions: tuple[int, ...] = optional(())
    single: tuple[int, ...] = optional(())
    # For floats of these widths, a scaler rounds a sparse matrix otherwise than an array. They must
    # then be `sparse` or not, as the samples were.
    form_matters: tuple[int, ...] = optional(())
    sparse: bool = optional(False)
    digit_bits: int = optional(4)

    def count(self) -> int:
        single = (1 + 32 // self.digit_bits) * bool(self.precisions)
        return (self.bits // self.digit_bits + single) << self.digit_bits


@dataclass(frozen=True)
class Cuts(Digits):
    """In place of the digits: whether the cell is a number, then whether it is at least each of
    `cuts`. The part for float32 data is a flag of that type, then the same for `single_cuts`."""

    cuts: tuple[float, ...] = optional(())
    single_cuts: tuple[float, ...] = optional(())

    def count(self) -> int:
        return 1 + len(self.cuts) + 2 * bool(self.precisions) + len(self.single_cuts)


Step: TypeAlias = (
    transformers.Step | Fill | OneHot | Blank | Gap | Linear | Arithmetic | Function | Digits | Cuts
)


def order_key(x: NDArray[np.floating]) -> NDArray[np.uint64]:
    """Integers of the floats' width, in the floats' order."""
    bits = np.ascontiguousarray(x).view(f"u{x.itemsize}")
    sign = bits.dtype.type(1 << (8 * x.itemsize - 1))
    return np.where(bits & sign, ~bits, bits | sign).astype(np.uint64)
