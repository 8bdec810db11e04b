"""An encrypted integer, or an array of them, with Python's operators."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from .. import _native
from .._storage.stored import Storable
from ..errors import IndexingError, KeyMismatchError, MissingKeyError, ShapeError, UnsupportedError
from .cost import record
from .plain import Objects, arrange, check_size, pack_all, parse_dtype, unpack, whole
from .promotion import COMPARISONS, SHIFTS, Bounds, Width, hull, plain_type, reach, result_type

if TYPE_CHECKING:
    from .keys import ClientKey, ServerKey

Rows: TypeAlias = "list[list[_native.Integer | bytes]]"
Work: TypeAlias = "Callable[[_native.IntegerServerKey, Rows], _native.Computed]"

_UFUNCS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "left_shift": "<<",
    "right_shift": ">>",
    "less": "<",
    "less_equal": "<=",
    "equal": "==",
    "not_equal": "!=",
    "greater_equal": ">=",
    "greater": ">",
    "negative": "negate",
} | {name: name for name in ("absolute", "invert", "maximum", "minimum", "sign")}
# As in NumPy, these make a bool of two bools.
_AS_LOGIC = {"*": "&", "minimum": "&", "maximum": "|"}


def check_keys(ids: Iterable[bytes]) -> None:
    if len(set(ids)) > 1:
        raise KeyMismatchError("the values belong to different keys. Encrypt them all under one.")


def common_key(operands: Iterable[object]) -> ClientKey | ServerKey | None:
    encrypted = [operand for operand in operands if isinstance(operand, EncryptedInteger)]
    if not encrypted:
        raise UnsupportedError("no operand is an encrypted integer. Use NumPy for plain values.")
    check_keys(operand._items.flat[0].key_id for operand in encrypted)
    return next((operand._key for operand in encrypted if operand._key), None)


def compute(work: Work, operands: Objects, key: ClientKey | ServerKey | None) -> EncryptedInteger:
    """One result for each row along the last axis, all in one batch."""
    if key is None:
        raise MissingKeyError("these integers have no key. Use tenfold.load(data, server_key).")
    done = work(key.server_key()._native, operands.reshape(-1, operands.shape[-1]).tolist())
    record(done["rounds"])
    return EncryptedInteger(arrange(done["items"], operands.shape[:-1]), key)


def elementwise(work: Work, *operands: Any) -> EncryptedInteger:
    key = common_key(operands)
    arrays = [x._items if isinstance(x, EncryptedInteger) else pack_all(x) for x in operands]
    shapes = [array.shape for array in arrays]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise ShapeError(f"the shapes {shapes} do not broadcast. Reshape one.") from None
    check_size(math.prod(shape))
    return compute(work, np.stack([np.broadcast_to(a, shape) for a in arrays], axis=-1), key)


def _run(name: str, *operands: Any, count: int = 0) -> EncryptedInteger:
    return elementwise(lambda server, rows: server.apply(rows, name, count), *operands)


def _bounds(operand: Any) -> Bounds:
    if isinstance(operand, EncryptedInteger):
        return operand.bounds
    numbers = [unpack(data) for data in pack_all(operand).flat]
    return min(numbers), max(numbers)


def _converted(operand: Any, dtype: str) -> Any:
    convert = isinstance(operand, EncryptedInteger) and operand.dtype != dtype
    return operand.astype(dtype) if convert else operand


def apply(name: str, *operands: Any, count: int = 0) -> EncryptedInteger:
    """The result has NumPy's type, and is computed in no more digits than its bounds need."""
    key, first = common_key(operands), int(name == "select")
    condition, values = operands[:first], operands[first:]
    # An operand that was loaded without a key is converted with another's.
    values = tuple(
        EncryptedInteger(x._items, key, x._within) if isinstance(x, EncryptedInteger) else x
        for x in values
    )
    encrypted = [x.dtype for x in values if isinstance(x, EncryptedInteger)]
    plain = [plain_type(x) for x in values if not isinstance(x, EncryptedInteger)]
    if {*encrypted, *plain} == {"bool"}:
        result = _run(_AS_LOGIC.get(name, name), *operands, count=count)
        return result.astype("bool") if condition else result
    dtype = result_type(name, encrypted, plain)
    if dtype is None:
        return _run(name, *operands, count=count)

    def run_as(form: str) -> EncryptedInteger:
        # The amount of a shift has no say in the form, unless it alone is encrypted.
        kept = values[1:] if name in SHIFTS and len(encrypted) == 2 else ()
        converted = (_converted(x, form) for x in values[: len(values) - len(kept)])
        return _run(name, *condition, *converted, *kept, count=count)

    if width := Width.named(dtype):
        given = [_bounds(x) for x in values]
        ends = hull(given) if name in COMPARISONS else reach(name, given)
        narrow = Width.holding([ends, *given]) if ends else width
        if ends and narrow != width and width.holds(narrow):
            result = run_as(narrow.name)
            return result if name in COMPARISONS else result._widened(dtype, ends)
    return run_as(dtype)


_Operator: TypeAlias = "Callable[[EncryptedInteger, Any], EncryptedInteger]"


def _operators(name: str) -> tuple[_Operator, _Operator]:
    """An operator, and its reflection."""
    return lambda x, y: apply(name, x, y), lambda x, y: apply(name, y, x)


class EncryptedInteger(Storable):
    """It is immutable. An operation on an array runs all its elements as one batch."""

    def __init__(
        self, items: Objects, key: ClientKey | ServerKey | None, _within: Bounds | None = None
    ) -> None:
        check_size(items.size)
        self._items = items
        self._key = key
        # The bounds of a result that was widened to NumPy's type. They are not stored.
        self._within = _within

    @property
    def shape(self) -> tuple[int, ...]:
        """As in NumPy: `()` for one integer."""
        return self._items.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._items.ndim

    @property
    def size(self) -> int:
        """The number of integers."""
        return self._items.size

    @property
    def dtype(self) -> str:
        """The name of its form, such as "signed", "uint8" or "bool"."""
        # Only forms that never wrap can share an array, and all of them act as signed.
        names: set[str] = {item.dtype for item in self._items.flat}
        return names.pop() if len(names) == 1 else "signed"

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and greatest value possible, from public facts alone."""
        if self._within:
            return self._within
        ends = [unpack(end) for item in self._items.flat for end in item.bounds]
        return min(ends), max(ends)

    __add__, __radd__ = _operators("+")
    __sub__, __rsub__ = _operators("-")
    __mul__, __rmul__ = _operators("*")
    __and__, __rand__ = _operators("&")
    __or__, __ror__ = _operators("|")
    __xor__, __rxor__ = _operators("^")
    __lshift__, __rlshift__ = _operators("<<")
    __rshift__, __rrshift__ = _operators(">>")
    __lt__, __gt__ = _operators("<")
    __le__, __ge__ = _operators("<=")

    def __eq__(self, other: Any) -> EncryptedInteger:  # type: ignore[override]
        return apply("==", self, other)

    def __ne__(self, other: Any) -> EncryptedInteger:  # type: ignore[override]
        return apply("!=", self, other)

    def __pos__(self) -> EncryptedInteger:
        return self

    def __neg__(self) -> EncryptedInteger:
        return apply("negate", self)

    def __invert__(self) -> EncryptedInteger:
        return apply("invert", self)

    def __abs__(self) -> EncryptedInteger:
        return apply("absolute", self)

    def __pow__(self, exponent: int) -> EncryptedInteger:
        count = whole(exponent, "an exponent", 64)
        dtype = result_type("power", [self.dtype], [plain_type(exponent)])
        return _run("power", _converted(self, dtype or self.dtype), count=count)

    def __truediv__(self, other: Any) -> NoReturn:
        raise UnsupportedError(
            "encrypted integers have no division. Use >> for a power of two, or integers.lookup."
        )

    __floordiv__ = __mod__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __truediv__

    def __bool__(self) -> NoReturn:
        raise UnsupportedError(
            "an encrypted value cannot decide an if, and, or, min or max, nor become a plain "
            "number. Use integers.where, &, | or integers.maximum, or decrypt it."
        )

    __int__ = __float__ = __bool__

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise UnsupportedError(
            "encrypted integers cannot become a NumPy array. Use integers.stack, or decrypt them."
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.__name__ not in _UFUNCS:
            raise UnsupportedError(
                f"this use of numpy.{ufunc.__name__} cannot take encrypted integers. Use their "
                "operators, or the functions of tenfold.integers."
            )
        return apply(_UFUNCS[ufunc.__name__], *inputs)

    def astype(self, dtype: Any) -> EncryptedInteger:
        """To "signed" it is exact. To a fixed width or "crt" it wraps, as NumPy's does."""
        if isinstance(dtype, str) and dtype == "signed":
            return _run("signed", self._narrowed())
        form = parse_dtype(dtype)
        source = self if form.name in ("int", "uint") else self._narrowed()
        return elementwise(lambda server, rows: server.convert(rows, form), source)

    def _narrowed(self) -> EncryptedInteger:
        return self.astype(Width.holding([self._within]).name) if self._within else self

    def _widened(self, dtype: str, bounds: Bounds) -> EncryptedInteger:
        return EncryptedInteger(self.astype(dtype)._items, self._key, bounds)

    def sum(self, axis: int | None = None, dtype: Any = None) -> EncryptedInteger:
        """Far cheaper than adding one at a time. As in NumPy, a fixed width is summed in 64 bits,
        unless `dtype` names the type to sum in."""
        terms = self._arranged(lambda a: a.ravel() if axis is None else np.moveaxis(a, axis, -1))
        if dtype is not None:
            return terms.astype(dtype)._total().astype(dtype)
        if not (own := Width.named(self.dtype)):
            return terms._total()
        (low, high), count, wide = terms.bounds, terms.shape[-1], Width(own.signed, 64)
        ends = count * low, count * high
        if wide.holds(narrow := Width.holding([ends])):
            return terms.astype(narrow.name)._total()._widened(wide.name, ends)
        return terms.astype(wide.name)._total()

    def _total(self) -> EncryptedInteger:
        return compute(lambda server, rows: server.apply(rows, "total", 0), self._items, self._key)

    def _arranged(self, change: Callable[[Objects], Any]) -> EncryptedInteger:
        try:
            items = change(self._items)
        except (IndexError, TypeError, ValueError) as error:
            raise IndexingError(f"{error}. These integers have the shape {self.shape}.") from None
        return EncryptedInteger(np.asarray(items, dtype=object), self._key, self._within)

    def reshape(self, *shape: Any) -> EncryptedInteger:
        """As in NumPy, with no bootstrap."""
        return self._arranged(lambda items: items.reshape(*shape))

    def __getitem__(self, index: Any) -> EncryptedInteger:
        return self._arranged(lambda items: items[index])

    def __len__(self) -> int:
        if not self.shape:
            raise _NoLengthError("a single encrypted integer has no length. Encrypt a list.")
        return self.shape[0]

    def __iter__(self) -> Iterator[EncryptedInteger]:
        return (self[i] for i in range(len(self)))

    def __copy__(self) -> EncryptedInteger:
        return self

    def __deepcopy__(self, memo: object) -> EncryptedInteger:
        return self

    def _store(self, path: str | None) -> bytes:
        return _native.IntegerArray(list(self._items.flat), self.shape).store(path)

    def __repr__(self) -> str:
        return f"EncryptedInteger(dtype={self.dtype!r}, shape={self.shape})"


class _NoLengthError(ShapeError, TypeError):
    """Python and NumPy take a TypeError from `len` to mean a scalar."""
