"""Steps before encryption. Each reads `columns` by index, and adds `count()` new ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..frames import is_nan
from .columns import Columns
from .records import Label, require

DIGIT_BITS = 4
BASE = 1 << DIGIT_BITS
FUNCTIONS: dict[str, np.ufunc] = {
    function.__name__: function
    for function in (
        *(np.log, np.log1p, np.log2, np.log10, np.exp, np.expm1, np.sqrt, np.cbrt, np.square),
        *(np.absolute, np.sin, np.cos, np.tanh, np.arcsinh),
    )
}
_PLAIN = (bool, int, float, str, np.generic, type(None))


@dataclass(frozen=True)
class Fill:
    """Each column with its value in place of NaN, then for each a flag of where that was."""

    columns: tuple[int, ...]
    values: tuple[float, ...]

    def count(self) -> int:
        require(len(self.values) == len(self.columns), "a column has no filling")
        return 2 * len(self.columns)

    def __call__(self, table: Columns) -> None:
        x = table.numbers(self.columns, missing=True)
        table.add(np.where(np.isnan(x), self.values, x), self.columns)
        table.add(np.isnan(x), self.columns)


@dataclass(frozen=True)
class OneHot:
    """A flag for each category, then one for NaN and one for all else, if those are allowed."""

    columns: tuple[int, ...]
    categories: tuple[Label | None, ...]
    nan: bool
    other: bool

    def count(self) -> int:
        distinct = len(set(self.categories)) == len(self.categories)
        require(len(self.columns) == 1 and distinct, "categories are repeated")
        return len(self.categories) + self.nan + self.other

    def __call__(self, table: Columns) -> None:
        places: dict[Any, int] = {category: i for i, category in enumerate(self.categories)}
        size = len(places) + self.nan + self.other
        unknown = size - 1 if self.other else -1

        kinds = {isinstance(category, str) for category in places if category is not None}

        def place(cell: Any) -> int:
            if is_nan(cell):
                return len(places) if self.nan else -2
            # A code that was read as text in place of a number must not pass as unknown.
            if kinds and cell is not None and isinstance(cell, str) not in kinds:
                return -3
            try:
                return places.get(cell, unknown)
            except TypeError:
                return -1

        cells = table.cells(self.columns[0]).tolist()
        found: NDArray[np.int64] = np.array([place(cell) for cell in cells], np.int64)[:, None]
        cause = "is missing (NaN), and the model has no imputer or category for that. Fill it in"
        table.refuse(found == -2, self.columns, cause)
        cause = (
            f"is not {'text' if True in kinds else 'a number'}, as its categories are. Convert it"
        )
        table.refuse(found == -3, self.columns, cause)
        cause = (
            "is a category that the model was not fitted on. Correct it, or fit the encoder with "
            "another handle_unknown"
        )
        table.refuse(found == -1, self.columns, cause)
        table.add(found == np.arange(size), self.columns)


@dataclass(frozen=True)
class Blank:
    """The column with NaN in place of `marker`, for data that writes -1 or "?" for a gap."""

    columns: tuple[int, ...]
    marker: Label | None

    def count(self) -> int:
        require(len(self.columns) == 1, "a step reads too many columns")
        return 1

    def __call__(self, table: Columns) -> None:
        cells = table.cells(self.columns[0]).astype(object)
        cause = "is NaN, and the model's imputer takes another marker for gaps. Use that"
        table.refuse(np.array([is_nan(x) for x in cells], bool)[:, None], self.columns, cause)
        cells[[isinstance(x, _PLAIN) and bool(x == self.marker) for x in cells]] = np.nan
        table.add(cells[:, None], self.columns)


@dataclass(frozen=True)
class Linear:
    """A column for each row of `weights`. NaN passes through."""

    columns: tuple[int, ...]
    weights: tuple[tuple[float, ...], ...]
    bias: tuple[float, ...]

    def count(self) -> int:
        fits = all(len(row) == len(self.columns) for row in self.weights)
        require(fits and 0 < len(self.bias) == len(self.weights), "a matrix is not rectangular")
        return len(self.bias)

    def __call__(self, table: Columns) -> None:
        x = table.numbers(self.columns, missing=len(self.columns) == 1)
        with np.errstate(over="ignore", invalid="ignore"):
            table.add(x @ np.transpose(self.weights) + self.bias, self.columns[:1])


@dataclass(frozen=True)
class Function:
    """One of `FUNCTIONS`, on each column. NaN passes through."""

    columns: tuple[int, ...]
    name: str

    def count(self) -> int:
        require(self.name in FUNCTIONS, "a function is unknown")
        return len(self.columns)

    def __call__(self, table: Columns) -> None:
        x = table.numbers(self.columns, missing=True)
        with np.errstate(all="ignore"):
            y = FUNCTIONS[self.name](x)
        cause = f"is outside the domain of {self.name}, which the model applies to it. Correct it"
        table.refuse(~np.isfinite(y) & ~np.isnan(x), self.columns, cause)
        table.add(y, self.columns)


@dataclass(frozen=True)
class Digits:
    """The number's `order_key` in base 16, from the top. Each digit is 16 flags: whether it is at
    least 0, 1, ... 15. NaN, if `missing` allows it, sets no flag."""

    columns: tuple[int, ...]
    bits: int
    missing: bool

    def count(self) -> int:
        require(len(self.columns) == 1 and self.bits in (32, 64), "digits have an unknown form")
        return self.bits // DIGIT_BITS * BASE

    def __call__(self, table: Columns) -> None:
        x = table.numbers(self.columns, missing=self.missing)
        with np.errstate(over="ignore"):
            rounded = x.astype(f"f{self.bits // 8}")
        cause = "is too large for float32, in which the model compares it. Correct it"
        table.refuse(np.isinf(rounded), self.columns, cause)
        flags = digits(order_key(rounded[:, 0]), self.bits)[:, :, None] >= np.arange(BASE)
        table.add(flags.reshape(len(x), self.count()) & ~np.isnan(x), self.columns)


Step: TypeAlias = Fill | OneHot | Blank | Linear | Function | Digits


def order_key(x: NDArray[np.floating]) -> NDArray[np.uint64]:
    """Integers of the floats' width, in the floats' order."""
    bits = np.ascontiguousarray(x).view(f"u{x.itemsize}")
    sign = bits.dtype.type(1 << (8 * x.itemsize - 1))
    return np.where(bits & sign, ~bits, bits | sign).astype(np.uint64)


def digits(keys: NDArray[np.uint64], bits: int) -> NDArray[np.int64]:
    shifts = np.arange(0, bits, DIGIT_BITS, dtype=np.uint64)[::-1]
    return ((keys[:, None] >> shifts) % np.uint64(BASE)).astype(np.int64)
