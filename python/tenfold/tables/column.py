"""One encrypted column: its comparisons, its logic and its arithmetic."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np

from .._storage.stored import Storable
from ..errors import RangeError, UnsupportedError
from .blocks import Rows
from .query import Result
from .reductions import Reductions, Subject, degrees_of_freedom
from .refusals import Refusing, refuse_options
from .schema import Name
from .series import Series
from .statistics import MAX_GROUPS, Statistic, binned, listed, pairwise
from .terms import ONE, ZERO, Term, disjoint, either, product, without
from .values import Values

_MAX_POWER = 16


def _is_gap(constant: object) -> bool:
    from .reading import is_gap

    return is_gap(constant)


def _constant(given: Any) -> Values:
    """A float stands for the decimal that Python prints for it."""
    if isinstance(given, numbers.Integral | np.bool_):
        return Values.constant(Fraction(int(given)), True)
    if isinstance(given, numbers.Real | Decimal) and math.isfinite(given):
        return Values.constant(Fraction(str(given)), False)
    raise UnsupportedError(
        f"an encrypted column cannot be combined with this {type(given).__name__}. Give a finite "
        "number, or another column of its table."
    )


def _edges(bins: Any) -> list[Any]:
    edges = np.asarray(bins)
    if not (
        edges.ndim == 1
        and edges.dtype.kind in "iuf"
        and 2 <= len(edges) <= MAX_GROUPS + 1
        and (edges[1:] > edges[:-1]).all()
    ):
        raise RangeError(f"bins must be a count, or rising edges, of up to {MAX_GROUPS:,} bins.")
    return list(edges.tolist())


class Column(Reductions, Storable):
    """A column of an encrypted `Table`, or what is computed from some. It is like pandas' Series.

    A *condition* is a column of booleans, such as a comparison gives. Saving a column writes a
    `Result` that holds its selected rows.
    """

    def __init__(self, rows: Rows, series: Series) -> None:
        self._rows, self._series = rows, series

    @property
    def name(self) -> Name | None:
        """As in pandas."""
        return self._series.name

    def rename(self, name: Name) -> Column:
        """The same column under another name."""
        if not isinstance(name, Name):
            raise UnsupportedError(f"the name is {name!r}. Give text or a whole number.")
        return Column(self._rows, replace(self._series, name=name))

    def _subject(self) -> Subject:
        return Subject(self._rows, [self._series], True)

    def __getitem__(self, condition: Column) -> Column:
        return Column(filtered(self._rows, condition), self._series)

    # Comparisons

    def _test(self, flag: Term, located: Iterable[range], *, negated: bool = False) -> Column:
        """The condition of a comparison, whose constants lie at these keys."""
        field, digits = self._series.coded("a comparison")
        known = digits.present if field.nullable else ONE
        unsure = {keys.start for keys in located if keys and keys.start % 2 and not field.on_grid}
        doubts = {(digits.equal(key), self._series.title) for key in unsure}
        rows = replace(self._rows, doubts=self._rows.doubts | doubts)
        true = without(known, flag) if negated else flag
        return Column(rows, Series.condition(self.name, true, known))

    def _locate(self, constant: Any, *, ordered: bool) -> range | None:
        """None for a constant that no row equals, exceeds or falls short of."""
        field = self._series.coded("a comparison")[0]
        if isinstance(constant, Refusing) or np.ndim(constant):
            raise UnsupportedError(
                "an encrypted column can only be compared with a constant. To compare two columns, "
                "add that condition as a column before encrypting."
            )
        if _is_gap(constant):
            if field.nullable:
                raise _ambiguous_gap(constant)
            return None
        if not ordered and field.kind in ("number", "boolean") and isinstance(constant, str):
            return None
        if ordered and field.kind == "category":
            is_text = field.dtype != "category" and isinstance(constant, str)
            if not (field.ordered and (is_text or field.label(constant) in field.categories)):
                raise UnsupportedError(
                    f"{self._series.title} has no order in which {constant!r} has a place. Use == "
                    "or isin."
                )
        if field.kind == "date":
            from .reading import instant

            constant = instant(field, constant)
        return field.locate(constant)

    def _between(self, low: Any, high: Any, closed: tuple[bool, bool]) -> Column:
        """An end that is `...` is open to infinity."""
        digits = self._series.coded("a comparison")[1]
        found = [
            range(limit, limit) if end is ... else self._locate(end, ordered=True)
            for end, limit in ((low, 0), (high, digits.count))
        ]
        if found[0] is None or found[1] is None:
            return self._test(ZERO, [])
        start = found[0].start if closed[0] else found[0].stop
        stop = found[1].stop if closed[1] else found[1].start
        return self._test(digits.within(range(start, stop)), [found[0], found[1]])

    def __gt__(self, constant: Any) -> Column:
        return self._between(constant, ..., (False, True))

    def __ge__(self, constant: Any) -> Column:
        return self._between(constant, ..., (True, True))

    def __lt__(self, constant: Any) -> Column:
        return self._between(..., constant, (True, False))

    def __le__(self, constant: Any) -> Column:
        return self._between(..., constant, (True, True))

    def _equals(self, constant: Any, negated: bool) -> Column:
        keys = self._locate(constant, ordered=False) or range(0)
        flag = self._series.coded("a comparison")[1].within(keys)
        return self._test(flag, [keys], negated=negated)

    def __eq__(self, constant: object) -> Column:  # type: ignore[override]
        return self._equals(constant, False)

    def __ne__(self, constant: object) -> Column:  # type: ignore[override]
        return self._equals(constant, True)

    gt, ge, lt, le, eq, ne = __gt__, __ge__, __lt__, __le__, __eq__, __ne__

    def __hash__(self) -> int:
        return id(self)

    def between(self, left: Any, right: Any, inclusive: str = "both") -> Column:
        """As in pandas. It takes the levels of one comparison."""
        if inclusive not in ("both", "left", "right", "neither"):
            raise RangeError(f"inclusive is {inclusive!r}. Give both, left, right or neither.")
        closed = inclusive in ("both", "left"), inclusive in ("both", "right")
        return self._between(left, right, closed)

    def isin(self, values: Iterable[Any]) -> Column:
        """As in pandas. A gap among the values selects the column's gaps."""
        if isinstance(values, str | Refusing) or not isinstance(values, Iterable):
            raise UnsupportedError(f"isin got {type(values).__name__}. Give a list of constants.")
        (field, digits), constants = self._series.coded("isin"), list(values)
        located = [self._locate(x, ordered=False) or range(0) for x in constants if not _is_gap(x)]
        flags, gaps = [digits.among(itertools.chain(*located))], [*filter(_is_gap, constants)]
        if gaps and field.gaps:
            if not any(_marks_gaps(field, constant) for constant in gaps):
                raise _ambiguous_gap(gaps[0])
            flags.append(without(ONE, digits.present))
        return Column(self._test(ZERO, located)._rows, Series.condition(self.name, disjoint(flags)))

    def notna(self) -> Column:
        """Whether each row has a value."""
        return Column(self._rows, Series.condition(self.name, self._series.values.present))

    def isna(self) -> Column:
        """Whether each row is a gap."""
        return ~self.notna()

    notnull, isnull = notna, isna

    def dropna(self) -> Column:
        """Its rows that are not gaps."""
        return self[self.notna()]

    # Logic, in which a nullable type's gap is "unknown"

    def _truth(self) -> tuple[Term, Term]:
        """The flags of the rows for which it is true, and false."""
        if self._series.kind != "boolean":
            raise UnsupportedError(
                f"{self._series.title} is not a condition. Compare it with something, and put each "
                'comparison in parentheses: (table["a"] > 1) & (table["b"] == 0).'
            )
        digits = self._series.coded("logic")[1]
        return digits.equal(1), digits.equal(0)

    def _paired(self, other: Column) -> tuple[Rows, Name | None]:
        return self._rows.joined(other._rows), self.name if other.name == self.name else None

    def __invert__(self) -> Column:
        false = self._truth()[1]
        return Column(self._rows, Series.condition(self.name, false, self._series.values.present))

    def _as_condition(self, other: Any) -> Column:
        if isinstance(other, bool | np.bool_):
            return Column(self._rows, Series.condition(self.name, ONE if other else ZERO))
        if not isinstance(other, Column):
            raise UnsupportedError(
                f"a condition cannot be combined with {type(other).__name__}. Use conditions on "
                "the encrypted table, and put each comparison in parentheses."
            )
        return other

    def __and__(self, other: Any) -> Column:
        other = self._as_condition(other)
        (rows, name), (a, not_a), (b, not_b) = self._paired(other), self._truth(), other._truth()
        is_known = self._series.values.present == other._series.values.present == ONE
        known = ONE if is_known else disjoint([product(a, b), either(not_a, not_b)])
        return Column(rows, Series.condition(name, product(a, b), known))

    def __or__(self, other: Any) -> Column:
        return ~(~self & ~self._as_condition(other))

    def __xor__(self, other: Any) -> Column:
        other = self._as_condition(other)
        (rows, name), (a, not_a), (b, not_b) = self._paired(other), self._truth(), other._truth()
        known = product(self._series.values.present, other._series.values.present)
        true = disjoint([product(a, not_b), product(not_a, b)])
        return Column(rows, Series.condition(name, true, known))

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    # Arithmetic

    def _arithmetic(self, other: Any, operation: Callable[[Values, Values], Values]) -> Column:
        own = self._series.numbers("arithmetic")
        if not isinstance(other, Column):
            return Column(self._rows, Series(self.name, operation(own, _constant(other))))
        rows, name = self._paired(other)
        return Column(rows, Series(name, operation(own, other._series.numbers("arithmetic"))))

    def _is_logic(self, other: Any) -> bool:
        """pandas takes the sum of two conditions as "or", and their product as "and"."""
        is_condition = isinstance(other, Column) and other._series.kind == "boolean"
        return self._series.kind == "boolean" and (
            is_condition or isinstance(other, bool | np.bool_)
        )

    def __add__(self, other: Any) -> Column:
        if self._is_logic(other):
            self._refuse("+ between conditions", "Use |, or astype(int) to count them.")
        return self._arithmetic(other, Values.plus)

    def __sub__(self, other: Any) -> Column:
        return self._arithmetic(other, lambda a, b: a.plus(b.negated()))

    def __rsub__(self, other: Any) -> Column:
        return self._arithmetic(other, lambda a, b: b.plus(a.negated()))

    def __mul__(self, other: Any) -> Column:
        return self._arithmetic(other, Values.times)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Column:
        return ~self if self._series.kind == "boolean" else 0 - self

    def __pos__(self) -> Column:
        return self

    def __truediv__(self, divisor: Any) -> Column:
        if isinstance(divisor, Column):
            self.__rtruediv__(divisor)
        if not (exact := _constant(divisor).origin):
            raise RangeError("the divisor is zero. Give another number.")
        return self * (1 / exact)

    def __rtruediv__(self, other: Any) -> NoReturn:
        self._refuse("division by a column", "Add the ratio as a column before encrypting.")

    def __pow__(self, exponent: Any) -> Column:
        if not isinstance(exponent, numbers.Real) or exponent not in range(1, _MAX_POWER + 1):
            self._refuse(f"the power {exponent!r}", f"Give a whole number from 1 to {_MAX_POWER}.")
        half, odd = divmod(int(float(exponent)), 2)
        if not half:
            return self * exponent
        root: Column = self**half
        return root * root * (self if odd else 1) * (exponent**0)

    def _not_a_polynomial(self, *others: Any) -> NoReturn:
        self._refuse("//, %, abs, round, or a column as an exponent")

    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _not_a_polynomial
    __abs__ = __round__ = __rpow__ = _not_a_polynomial

    def astype(self, dtype: Any) -> Column:
        """Turns a condition into integers, or any numbers into floats."""
        values = self._series.numbers("astype")
        if dtype in (float, "float", "float64", np.float64):
            return self * 1.0
        if dtype not in (int, "int", "int64", np.int64) or not values.is_whole:
            self._refuse(f"astype({dtype!r}) of {self._series.title}")
        return self * 1

    def fillna(self, value: Any) -> Column:
        """With a constant in its gaps. A column of numbers is then a computed one."""
        if self._series.kind == "boolean" and isinstance(value, bool | np.bool_):
            true, false = self._truth()
            filled = without(ONE, false) if value else true
            return Column(self._rows, Series.condition(self.name, filled))
        if self._series.values.present == ONE:
            return self
        values = self._series.numbers("fillna").filled(_constant(value))
        return Column(self._rows, Series(self.name, values))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.__name__ not in _UFUNCS:
            self._refuse(f"np.{ufunc.__name__}")
        own, reflected = _UFUNCS[ufunc.__name__]
        operands = [x[()] if isinstance(x, np.ndarray) else x for x in inputs if x is not self]
        is_left = inputs[0] is self
        return getattr(self, own if is_left else reflected)(*operands or inputs[1:])

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = function.__name__
        if name == "histogram":
            return self.histogram(*args[1:], **options)
        if name not in ("sum", "mean", "min", "max", "var", "std") or len(args) > 1:
            self._refuse(f"np.{name}", "Use the column's own methods.")
        return getattr(self, name)(**({"ddof": 0} if name in ("var", "std") else {}) | options)

    # Statistics of columns alone

    @property
    def size(self) -> Result:
        """How many rows are selected, gaps included. It is encrypted."""
        return self._size()

    def _with(self, other: Any, name: str, ddof: int) -> Result:
        if not isinstance(other, Column):
            raise UnsupportedError(f"{name} got {type(other).__name__}. Give an encrypted column.")
        return pairwise(self._paired(other)[0], [self._series, other._series], name, ddof, True)

    def cov(self, other: Column, *, ddof: int = 1, **options: Any) -> Result:
        """The covariance, over the rows in which both have a value."""
        refuse_options("cov", options, min_periods=None)
        return self._with(other, "cov", degrees_of_freedom(ddof))

    def corr(self, other: Column, method: str = "pearson", **options: Any) -> Result:
        """Pearson's correlation, over the rows in which both have a value."""
        refuse_options("corr", options | {"method": method}, method="pearson", min_periods=None)
        return self._with(other, "corr", 1)

    def mode(self) -> Result:
        """The commonest values."""
        return self._run([(self.name, self._series, Statistic("mode"))], "column whole")

    def _binned(self, bins: Sequence[Column], what: str, answer: dict[str, Any]) -> Result:
        rows = self._rows.doubting(column._rows for column in bins)
        return binned(rows, [column._truth()[0] for column in bins], what, answer)

    def value_counts(
        self,
        normalize: bool = False,
        sort: bool = True,
        ascending: bool = False,
        bins: Any = None,
        dropna: bool = True,
    ) -> Result:
        """As in pandas. Values that are equally common come in their own order."""
        options = {"sort": bool(sort), "ascending": bool(ascending)}
        if bins is not None:
            self._series.numbers("bins")
            refuse_options("value_counts with bins", {"normalize": normalize}, normalize=False)
        if np.ndim(bins) and self._series.digits:
            edges = _edges(bins)
            each = [
                self.between(low, high, "right" if place else "both")
                for place, (low, high) in enumerate(itertools.pairwise(edges))
            ]
            answer = {"edges": edges, "name": self.name, "options": options}
            return self._binned(each, "value_counts", answer)
        given = None if bins is None else _edges(bins) if np.ndim(bins) else _bin_count(bins)
        own = options | {"normalize": bool(normalize), "bins": given, "dropna": bool(dropna)}
        return self._run(
            [(self.name, self._series, Statistic("value_counts", None, own))], "column whole"
        )

    def histogram(
        self, bins: Any = 10, range: tuple[float, float] | None = None, **options: Any
    ) -> Result:
        """It decrypts to the counts and the edges that `np.histogram` gives, with gaps skipped.

        With a list of edges or a `range`, the result tells only these counts, unless the column is
        a computed one.
        """
        refuse_options("histogram", options, density=False, weights=None)
        self._series.numbers("histogram")
        if not np.ndim(bins):
            bins = _bin_count(bins)
            bins = bins if range is None else np.linspace(*_ends(range), bins + 1)
        if not np.ndim(bins) or not self._series.digits:
            own = Statistic("histogram", None, {"bins": _edges(bins) if np.ndim(bins) else bins})
            return self._run([(self.name, self._series, own)], "column whole")
        edges = _edges(bins)
        each = [
            self.between(low, high, "both" if high == edges[-1] else "left")
            for low, high in itertools.pairwise(np.array(edges))
        ]
        return self._binned(each, "histogram", {"edges": edges})

    # Storage

    def _listed(self) -> Result:
        return listed(self._rows, [(self.name, self._series)], True)

    def _store(self, path: str | None) -> bytes:
        return self._listed()._store(path)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return Column, (self._rows, self._series)

    def __len__(self) -> int:
        return row_count(self._rows)

    __iter__ = __contains__ = Refusing._needs_values

    def __repr__(self) -> str:
        return f"<Column {self.name!r} of the kind {self._series.kind!r}, {told(self._rows)}>"


_UFUNCS = {
    name: (f"__{own}__", f"__{reflected}__")
    for name, own, reflected in [
        *[("add", "add", "radd"), ("subtract", "sub", "rsub"), ("multiply", "mul", "rmul")],
        *[("divide", "truediv", "rtruediv"), ("power", "pow", "rpow")],
        *[("greater", "gt", "lt"), ("greater_equal", "ge", "le"), ("equal", "eq", "eq")],
        *[("less", "lt", "gt"), ("less_equal", "le", "ge"), ("not_equal", "ne", "ne")],
        *[(f"bitwise_{name}", name, name) for name in ("and", "or", "xor")],
    ]
}


def _marks_gaps(field: Any, constant: Any) -> bool:
    """Whether pandas' `isin` finds the gaps of this column with this constant."""
    if field.kind not in ("number", "boolean"):
        return True
    return (
        type(constant).__name__ == "NAType"
        if field.nullable
        else isinstance(constant, numbers.Real)
    )


def _ambiguous_gap(constant: Any) -> UnsupportedError:
    return UnsupportedError(
        f"pandas' types differ on which rows match {constant!r}. Use isna() or notna()."
    )


def _bin_count(bins: Any) -> int:
    if not isinstance(bins, numbers.Integral) or not 0 < int(bins) <= MAX_GROUPS:
        raise RangeError(f"bins is {bins!r}. Give a count of up to {MAX_GROUPS:,}, or the edges.")
    return int(bins)


def _ends(given: Any) -> tuple[float, float]:
    ends = np.asarray(given)
    if ends.shape != (2,) or ends.dtype.kind not in "iuf" or not 0 < ends[1] - ends[0] < math.inf:
        raise RangeError(f"range is {given!r}. Give (low, high), with low below high.")
    return float(ends[0]), float(ends[1])


def filtered(rows: Rows, condition: Any) -> Rows:
    """The condition may be of these rows, or of a table that they were selected from."""
    if not isinstance(condition, Column):
        raise UnsupportedError(
            f"encrypted rows cannot be selected by {type(condition).__name__}. Give a condition on "
            'the encrypted table, such as table["age"] > 50.'
        )
    return replace(covered(rows, condition), mask=product(rows.mask, condition._truth()[0]))


def covered(rows: Rows, column: Column) -> Rows:
    """`rows`, for use with a column that has a value for each of them."""
    own = column._rows
    if product(rows.mask, own.mask) == product(rows.mask):
        own = replace(own, mask=rows.mask)
    return rows.joined(own)


def row_count(rows: Rows) -> int:
    if rows.mask != ONE:
        raise UnsupportedError(
            "how many rows a filter selects is encrypted, so len and shape cannot give it. Decrypt "
            "condition.sum(), or a column's size."
        )
    return rows.count


def told(rows: Rows) -> str:
    return f"{'' if rows.mask == ONE else 'some of '}{rows.count:,} rows"
