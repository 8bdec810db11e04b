"""Steps before encryption. Each reads `columns` by index, and adds `count()` new ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenfold._util.conversion import Floats
from tenfold._util.frames import is_na, is_nan
from tenfold.errors import FormatError

from .columns import Columns
from .records import Label, optional, require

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
# Where `Digits` sends either type: a digit that is 0 for NaN and else 1, then those of a float32.
SINGLE_DIGITS = 1 + 32 // DIGIT_BITS


def fill(x: Floats, value: Any) -> Floats:
    return np.where(np.isnan(x), value, x)


ARITHMETIC: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (np.add, np.multiply, np.divide, np.minimum, np.maximum, fill)
}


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
    # Whether pandas' NA counts as NaN even where it could pass as an unknown category.
    na: bool = optional(True)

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
            if is_na(cell) and self.other and not self.na:
                return unknown
            # A gap is taken however it is spelled, unless the model gives that another meaning.
            if is_nan(cell) or (cell is None and not self.other and None not in places):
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
    # Where this is float32, so is the marker.
    precision: int | None = optional(None)

    def count(self) -> int:
        require(len(self.columns) == 1, "a step reads too many columns")
        return 1

    def __call__(self, table: Columns) -> None:
        cells = table.cells(self.columns[0]).astype(object)
        cause = "is NaN, and the model's imputer takes another marker for gaps. Use that"
        table.refuse(np.array([is_nan(x) for x in cells], bool)[:, None], self.columns, cause)
        marker = self.marker
        if isinstance(marker, int | float) and table.is_single(self.precision):
            marker = calculate(np.positive, np.array(float(marker)), single=True).item()
        cells[[isinstance(x, _PLAIN) and bool(x == marker) for x in cells]] = np.nan
        table.add(cells[:, None], self.columns)


@dataclass(frozen=True)
class Linear:
    """A column for each row of `weights`. NaN passes through."""

    columns: tuple[int, ...]
    weights: tuple[tuple[float, ...], ...]
    bias: tuple[float, ...]
    precision: int | None = optional(None)

    def count(self) -> int:
        fits = all(len(row) == len(self.columns) for row in self.weights)
        require(fits and 0 < len(self.bias) == len(self.weights), "a matrix is not rectangular")
        return len(self.bias)

    def __call__(self, table: Columns) -> None:
        x = table.numbers(self.columns, missing=len(self.columns) == 1)
        dtype: Any = np.float32 if table.is_single(self.precision) else np.float64
        with np.errstate(over="ignore", invalid="ignore"):
            y = x.astype(dtype) @ np.array(self.weights, dtype).T + np.array(self.bias, dtype)
        table.add(y, self.columns[:1])


@dataclass(frozen=True)
class Arithmetic:
    """One of `ARITHMETIC`, on each column and its operand. NaN passes through all but `fill`."""

    columns: tuple[int, ...]
    name: str
    operands: tuple[float, ...]
    # Where `precision` is float32, these are the operands.
    single_operands: tuple[float, ...]
    precision: int | None

    def count(self) -> int:
        require(self.name in ARITHMETIC, "an operation is unknown")
        fits = len(self.columns) == len(self.operands) == len(self.single_operands)
        require(fits, "a column has no operand")
        return len(self.columns)

    def __call__(self, table: Columns) -> None:
        x, single = table.numbers(self.columns, missing=True), table.is_single(self.precision)
        operands = np.array(self.single_operands if single else self.operands)
        table.add(calculate(ARITHMETIC[self.name], x, operands, single=single), self.columns)


@dataclass(frozen=True)
class Function:
    """One of `FUNCTIONS`, on each column. NaN passes through."""

    columns: tuple[int, ...]
    name: str
    precision: int | None = optional(None)
    # In place of that: a column that is given as float32 is computed so.
    own_types: bool = optional(False)

    def count(self) -> int:
        require(self.name in FUNCTIONS, "a function is unknown")
        return len(self.columns)

    def __call__(self, table: Columns) -> None:
        x = table.numbers(self.columns, missing=True)
        function = FUNCTIONS[self.name]
        y = calculate(function, x, single=table.is_single(self.precision))
        if self.own_types:
            single = [table.cells(index).dtype == np.float32 for index in self.columns]
            y[:, single] = calculate(function, x[:, single], single=True)
        cause = f"is outside the domain of {self.name}, which the model applies to it. Correct it"
        table.refuse(~np.isfinite(y) & ~np.isnan(x), self.columns, cause)
        table.add(y, self.columns)


@dataclass(frozen=True)
class Digits:
    """The number's `order_key` in base 16, from the top. Each digit is 16 flags: whether it is at
    least 0, 1, ... 15. NaN, if `missing` allows it, sets no flag.

    With `precisions`, the model has thresholds for two types of data, and `SINGLE_DIGITS` more
    digits follow. Those are set, and the first ones are not, if exactly `single` are float32.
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

    def count(self) -> int:
        require(len(self.columns) == 1 and self.bits in (32, 64), "digits have an unknown form")
        return (self.bits // DIGIT_BITS + SINGLE_DIGITS * bool(self.precisions)) * BASE

    def __call__(self, table: Columns) -> None:
        x = table.numbers(self.columns, missing=self.missing)[:, 0]
        single = self._is_single(table)
        bits = 32 if single else self.bits
        with np.errstate(over="ignore"):
            # Adding zero turns -0 into 0, which a test for equality needs.
            rounded = x.astype(f"f{bits // 8}") + 0
        cause = "is too large for float32, in which the model compares it. Correct it"
        table.refuse(np.isinf(rounded)[:, None], self.columns, cause)
        # A digit of -1 sets no flag.
        key = np.full((len(x), self.count() // BASE), -1)
        present, start = ~np.isnan(x), 1 - SINGLE_DIGITS if single else 0
        own = key[:, start:][:, : bits // DIGIT_BITS]
        own[present] = digits(order_key(rounded[present]), bits)
        if single:
            key[:, -SINGLE_DIGITS] = present
        flags = key[:, :, None] >= np.arange(BASE)
        table.add(flags.reshape(len(x), self.count()), self.columns)

    def _is_single(self, table: Columns) -> bool:
        single = {index for index in self.precisions if table.is_single(index)}
        fix = "Convert the table's numbers to float64"
        if any(np.float16 in table.types(index) for index in self.precisions):
            form = "in float16"
        elif single and single != set(self.single):
            form = "in a mix of types unlike the samples'"
        elif (32 if single else 64) in self.form_matters and table.sparse != self.sparse:
            given, wanted = ("an array", "a sparse matrix")[:: 1 if self.sparse else -1]
            form, fix = f"as {given}", f"Give {wanted}, as the samples were"
        else:
            return bool(single)
        raise FormatError(
            f"{table.name(self.columns[0])} would be scaled {form}, whose rounding can change a "
            f"tree's path. {fix}."
        )


Step: TypeAlias = Fill | OneHot | Blank | Linear | Arithmetic | Function | Digits


def order_key(x: NDArray[np.floating]) -> NDArray[np.uint64]:
    """Integers of the floats' width, in the floats' order."""
    bits = np.ascontiguousarray(x).view(f"u{x.itemsize}")
    sign = bits.dtype.type(1 << (8 * x.itemsize - 1))
    return np.where(bits & sign, ~bits, bits | sign).astype(np.uint64)


def digits(keys: NDArray[np.uint64], bits: int) -> NDArray[np.int64]:
    shifts = np.arange(0, bits, DIGIT_BITS, dtype=np.uint64)[::-1]
    return ((keys[:, None] >> shifts) % np.uint64(BASE)).astype(np.int64)
