"""The encrypted array: NumPy's interface, over the operations in the modules beside it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np

from .._storage.stored import Storable, restore
from ..errors import UnsupportedError
from . import (
    dispatch,
    elementwise,
    functions,
    lists,
    polynomials,
    products,
    ranges,
    shaping,
    statistics,
)
from .maps import View
from .packing import Packing, Shape
from .scheme import Scheme
from .vector import Vector

if TYPE_CHECKING:
    from .context import BaseContext


class EncryptedArray(Storable):
    """Made by a context's `encrypt`. It is immutable: every operation returns a new array."""

    # pandas and NumPy leave an operator to the operand with the higher priority.
    __pandas_priority__ = 5000
    __array_priority__ = 5000

    def __init__(self, context: Scheme, vector: Vector, packing: Packing) -> None:
        self._scheme = context
        self._vector = vector
        self._packing = packing
        self._interval: ranges.Interval | None = vector.stated
        self._last_move: tuple[Packing, Vector] | None = None

    def _with(self, vector: Vector, packing: Packing | None = None) -> EncryptedArray:
        return EncryptedArray(self._scheme, vector, packing or self._packing)

    def _view(self) -> View:
        return View(self._vector, self._packing.places(), self.size)

    @property
    def context(self) -> BaseContext:
        """The context whose keys it computes with. While a function is compiled, it has none."""
        return cast("BaseContext", self._scheme)

    @property
    def shape(self) -> Shape:
        """As in NumPy. It is public."""
        return self._packing.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of values."""
        return self._packing.count

    @property
    def batch_axis(self) -> int | None:
        """The axis that lies along the slots, if `encrypt` was given one."""
        return self._packing.batch_axis

    @property
    def depth(self) -> int:
        """How many more products in a row it can take, before it ends or is bootstrapped."""
        return self._vector.depth

    @property
    def error(self) -> float:
        """How far a decrypted value may be from NumPy's, at worst, judged from public data."""
        return self._vector.error

    @property
    def checks(self) -> int:
        """How many earlier arrays it takes along, for `decrypt` to verify.

        They are those whose values had to lie in an interval, or out of a comparison's gap, with
        nothing public to prove it. The key's holder can read them.
        """
        return self._vector.checks

    def unchecked(self) -> EncryptedArray:
        """The same values with no `checks`. `error` then holds only if those would have passed."""
        return self._with(self._vector.unchecked())

    @property
    def ciphertexts(self) -> int:
        """How many hold its values."""
        return self._vector.ciphertexts

    @property
    def nbytes(self) -> int:
        """Its size in memory."""
        return self._vector.nbytes

    def __neg__(self) -> EncryptedArray:
        return self._with(self._vector.negate())

    def __pos__(self) -> EncryptedArray:
        return self

    def __add__(self, other: Any) -> EncryptedArray:
        return elementwise.add(self, other)

    def __sub__(self, other: Any) -> EncryptedArray:
        return elementwise.add(self, other, subtract=True)

    def __rsub__(self, other: Any) -> EncryptedArray:
        return elementwise.add(-self, other)

    def __mul__(self, other: Any) -> EncryptedArray:
        return elementwise.multiply(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> EncryptedArray:
        if isinstance(other, EncryptedArray):
            return other.__rtruediv__(self)
        return elementwise.multiply(self, self._scheme._reciprocal(other))

    def __rtruediv__(self, other: Any) -> EncryptedArray:
        return functions.quotient(other, self)

    def __pow__(self, exponent: Any) -> EncryptedArray:
        return polynomials.power(self, exponent)

    def __matmul__(self, other: Any) -> EncryptedArray:
        return products.matmul(self, other)

    def __rmatmul__(self, other: Any) -> EncryptedArray:
        return products.matmul(other, self)

    def __abs__(self) -> EncryptedArray:
        return functions.absolute(self)

    def __gt__(self, other: Any) -> EncryptedArray:
        return functions.greater(self, other)

    def __lt__(self, other: Any) -> EncryptedArray:
        return functions.greater(other, self)

    __ge__ = __gt__
    __le__ = __lt__

    def _not_a_polynomial(self, *others: Any) -> NoReturn:
        raise UnsupportedError(
            "//, % and the bitwise operators do not work on encrypted arrays, which only add and "
            "multiply. Apply them after decrypting."
        )

    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __divmod__ = _not_a_polynomial
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _not_a_polynomial
    __invert__ = __lshift__ = __rshift__ = _not_a_polynomial

    def square(self) -> EncryptedArray:
        """`x * x`, in one level."""
        return self * self

    def polyval(self, coefficients: Sequence[Any]) -> EncryptedArray:
        """`c[0] + c[1] * x + ...`: lowest power first, as in `numpy.polynomial`."""
        return polynomials.polyval(self, coefficients)

    def within(self, low: float, high: float) -> EncryptedArray:
        """States the interval that its values lie in. Functions use it, and `error` shrinks.

        If that is false, `decrypt` refuses whatever is computed from the array that this returns.
        """
        interval = ranges.checked_interval((low, high))
        sure = ranges.checked(self, "STATED", interval)[0] if ranges.is_real(self) else self
        return ranges.stating(sure, interval)

    def bootstrap(self) -> EncryptedArray:
        """The same values with all their levels again. Operations do this when they must."""
        if self._scheme.depth is not None:
            raise UnsupportedError("this context cannot bootstrap. Use Context(depth=None).")
        return self._with(self._vector.with_depth(self._scheme.levels))

    def dot(self, other: Any) -> EncryptedArray:
        """As `np.dot`, with a plain or an encrypted operand."""
        return products.dot(self, other)

    def sum(self, axis: Any = None, *, keepdims: bool = False) -> EncryptedArray:
        """As in NumPy. The sum must keep within the context's bound."""
        return shaping.total(self, axis, keepdims, mean=False)

    def mean(self, axis: Any = None, *, keepdims: bool = False) -> EncryptedArray:
        """As in NumPy."""
        return shaping.total(self, axis, keepdims, mean=True)

    def cumsum(self, axis: Any = None) -> EncryptedArray:
        """As in NumPy. Each sum must keep within the context's bound."""
        return shaping.cumsum(self, axis)

    def var(self, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> EncryptedArray:
        """As in NumPy, in two levels."""
        return statistics.var(self, axis, ddof, keepdims)

    def std(self, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> EncryptedArray:
        """As in NumPy. It takes from 7 to 11 levels: as many as the array has."""
        return statistics.std(self, axis, ddof, keepdims)

    def __getitem__(self, key: Any) -> EncryptedArray:
        return shaping.index(self, key)

    def reshape(self, *shape: Any, order: Any = "C") -> EncryptedArray:
        """As in NumPy. It is free, unless there is a batch axis or `order="F"`."""
        return shaping.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def flatten(self) -> EncryptedArray:
        """`reshape(-1)`."""
        return self.reshape(-1)

    ravel = flatten

    def transpose(self, *axes: Any) -> EncryptedArray:
        """As in NumPy. It takes one level, which may be put off until the values must move."""
        return shaping.transposed(self, "transpose", lambda array: array.transpose(*axes))

    @property
    def T(self) -> EncryptedArray:
        """`transpose()`."""
        return self.transpose()

    def roll(self, shift: Any, axis: Any = None) -> EncryptedArray:
        """As `np.roll`."""
        return shaping.roll(self, shift, axis)

    def conv2d(
        self, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0
    ) -> EncryptedArray:
        """`tenfold.conv2d` of this array."""
        return products.conv2d(self, weight, bias, stride, padding)

    def avg_pool2d(self, kernel_size: Any, stride: Any = None, padding: Any = 0) -> EncryptedArray:
        """`tenfold.avg_pool2d` of this array."""
        return products.avg_pool2d(self, kernel_size, stride, padding)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if hasattr(type(self), name):
                # A property has failed, and its own reason stands.
                return object.__getattribute__(self, name)
            raise dispatch.missing(self, name)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a 0-d encrypted array")
        return self.shape[0]

    def __iter__(self) -> Iterator[EncryptedArray]:
        return (self[index] for index in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return dispatch.ufunc(ufunc, method, inputs, options)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any
    ) -> Any:
        return dispatch.function(function, args, kwargs)

    def _needs_values(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(
            "this needs the values of an encrypted array, which are hidden. Decrypt it first; to "
            "join encrypted arrays, use np.stack or np.concatenate, and to add up a list of them, "
            "sum(arrays) or np.sum(arrays, axis=0)."
        )

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        item = lists.as_item(self, sys._getframe().f_back)
        return self._needs_values() if item is None else item

    __bool__ = __float__ = __int__ = __contains__ = _needs_values

    def __eq__(self, other: object) -> NoReturn:
        self._needs_values()

    def __hash__(self) -> int:
        return id(self)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise UnsupportedError("encrypted arrays never change. Build a new one with np.where.")

    def _store(self, path: str | None) -> bytes:
        return self._vector.store(path, self._packing)

    def _in(self, context: BaseContext) -> EncryptedArray:
        if context is self.context:
            return self
        return EncryptedArray(context, context._bind(context._check(self)._vector), self._packing)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _unpickle, (self.to_bytes(), self.context._for_pickles(), self._interval)

    def __copy__(self) -> EncryptedArray:
        return self

    def __deepcopy__(self, memo: object) -> EncryptedArray:
        return self

    def __repr__(self) -> str:
        count = f"{self.ciphertexts} ciphertext{'s' * (self.ciphertexts > 1)}"
        return (
            f"<EncryptedArray shape={self.shape}, depth left {self.depth}, {count}, "
            f"{self.nbytes / 1e3:,.0f} kB>"
        )


def _unpickle(data: bytes, context: BaseContext, interval: Any) -> EncryptedArray:
    array: EncryptedArray = restore(data)._in(context._ablest_relative())
    return array if interval is None or interval == array._interval else array.within(*interval)
