"""An encrypted integer, or an array of them, with Python's operators."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from .. import _native
from ..errors import (
    IndexingError,
    KeyMismatchError,
    MissingKeyError,
    ShapeError,
    UnsupportedError,
)
from ..storage import Storable
from .cost import record
from .plain import Objects, arrange, check_size, pack_all, parse_dtype, unpack, whole

if TYPE_CHECKING:
    from .keys import ClientKey, ServerKey

Rows: TypeAlias = "list[list[_native.Integer | bytes]]"
Work: TypeAlias = (
    "Callable[[_native.IntegerServerKey, Rows], tuple[list[_native.Integer], list[int]]]"
)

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
    items, rounds = work(
        key.server_key()._native, operands.reshape(-1, operands.shape[-1]).tolist()
    )
    record(rounds)
    return EncryptedInteger(arrange(items, operands.shape[:-1]), key)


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


def apply(name: str, *operands: Any, count: int = 0) -> EncryptedInteger:
    return elementwise(lambda server, rows: server.apply(rows, name, count), *operands)


_Operator: TypeAlias = "Callable[[EncryptedInteger, Any], EncryptedInteger]"


def _operators(name: str) -> tuple[_Operator, _Operator]:
    """An operator, and its reflection."""
    return lambda x, y: apply(name, x, y), lambda x, y: apply(name, y, x)


class EncryptedInteger(Storable):
    """It is immutable. An operation on an array runs all its elements as one batch."""

    def __init__(self, items: Objects, key: ClientKey | ServerKey | None) -> None:
        check_size(items.size)
        self._items = items
        self._key = key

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
        return apply("power", self, count=whole(exponent, "an exponent", 64))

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
            return apply("signed", self)
        form = parse_dtype(dtype)
        return elementwise(lambda server, rows: server.convert(rows, form), self)

    def sum(self, axis: int | None = None) -> EncryptedInteger:
        """Far cheaper than adding one at a time. A fixed width stays as it is, and so wraps."""
        terms = self._arranged(lambda a: a.ravel() if axis is None else np.moveaxis(a, axis, -1))
        return compute(lambda server, rows: server.apply(rows, "total", 0), terms._items, self._key)

    def _arranged(self, change: Callable[[Objects], Any]) -> EncryptedInteger:
        try:
            items = change(self._items)
        except (IndexError, TypeError, ValueError) as error:
            raise IndexingError(f"{error}. These integers have the shape {self.shape}.") from None
        return EncryptedInteger(np.asarray(items, dtype=object), self._key)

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
