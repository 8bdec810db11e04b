"""What encrypted vectors and tensors have in common."""

from __future__ import annotations

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from tenfold import _native
from tenfold.array.vector import Plain

from ..enc_context import Context
from ..engines import Engine, Keys, Stored
from ..errors import invalid, no_secret_key, noted, translating
from ..primitives import Ciphertext, SecretKey, keys_of
from ..slots import Operation, Slots

Self = TypeVar("Self", bound="AbstractTensor")
Method = TypeVar("Method", bound=Callable[..., Any])

_MAX_POWER = 1 << 32
# The operator of each, when the encrypted operand is on the left and on the right.
_UFUNCS = {
    "add": ("__add__", "__radd__"),
    "subtract": ("__sub__", "__rsub__"),
    "multiply": ("__mul__", "__rmul__"),
    "matmul": ("__matmul__", "__rmatmul__"),
}


def engine_work(method: Method) -> Method:
    """Runs a method with its context's threads, and with TenSEAL's errors."""

    @functools.wraps(method)
    def guarded(self: AbstractTensor, *arguments: Any, **options: Any) -> Any:
        before = _native.work_alone(self.context()._threads == 1)
        try:
            with translating:
                return method(self, *arguments, **options)
        finally:
            _native.work_alone(before)

    return cast(Method, guarded)


def in_place(method: Method) -> Method:
    """The twin of a method that puts its result in the object itself."""

    @functools.wraps(method, assigned=["__doc__"])
    def twin(self: AbstractTensor, *arguments: Any, **options: Any) -> Any:
        self._stored = getattr(self, method.__name__)(*arguments, **options)._stored
        return self

    return cast(Method, twin)


def _holds_tensors(value: Any) -> bool:
    """Whether it is an array, or a pandas object, of encrypted vectors or tensors."""
    if isinstance(value, AbstractTensor) or not hasattr(value, "__array_ufunc__"):
        return False
    array = np.asarray(value)
    return array.dtype == object and any(isinstance(x, AbstractTensor) for x in array.flat)


def _as_element(value: Any) -> Any:
    """NumPy applies Python's operators to an object that it finds in an array."""
    if not isinstance(value, AbstractTensor):
        return value
    return np.fromiter([value], object, 1).reshape(())


def _operator(ufunc: np.ufunc, method: Method, reflected: bool = False) -> Method:
    """`method`, or beside an array of encrypted values, its result for each of them."""

    def apply(self: AbstractTensor, other: Any) -> Any:
        if not _holds_tensors(other):
            return method(self, other)
        return ufunc(other, _as_element(self)) if reflected else ufunc(_as_element(self), other)

    return cast(Method, apply)


class _OnTheClassOnly:
    """NumPy reads `__array_ufunc__` from the class. Masked arrays read it from the instance, and
    leave an operator to that only if they find None."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __get__(self, instance: object, owner: type) -> Callable[..., Any] | None:
        return self._function if instance is None else None


def check_context(context: object, dtype: str) -> Context:
    if not isinstance(context, Context):
        raise TypeError("context must be a tenseal.Context")
    if context._keys.dtype != dtype:
        scheme = "CKKS" if dtype == "float" else "BFV"
        raise invalid("unsupported scheme", f"Give a context made with SCHEME_TYPE.{scheme}.")
    return context


class AbstractTensor(ABC):
    """A changeable name for an unchanging encrypted value, which is its body."""

    # pandas then leaves operators to this class.
    __pandas_priority__ = 5000

    _dtype: str
    _is_tensor: bool
    _context: Context | None
    # The body, or bytes that await a context.
    _stored: Any

    def _begin(
        self, context: object, data: Any, encrypt: Callable[[Engine], Any], scale: Any
    ) -> None:
        if data is not None:
            self.data = data
            return
        self._context = owner = check_context(context, self._dtype)
        if self._dtype == "float" and scale is None:
            scale = owner.global_scale
        self._link(owner, self._encrypted(encrypt, 1.0 if scale is None else float(scale)))

    @engine_work
    def _encrypted(self, encrypt: Callable[[Engine], Any], scale: float) -> Any:
        return encrypt(self.context()._keys.engine(scale))

    def _link(self: Self, context: Context | None, stored: Any) -> Self:
        self._context, self._stored = context, stored
        if context is not None:
            context._tensors[id(self)] = self
        return self

    def _new(self: Self, body: Any) -> Self:
        return self.__new__(type(self))._link(self._context, body)

    def _follow(self, context: Context, keys: Keys) -> None:
        if self._context is not None and vars(self._context) is vars(context):
            self._stored = self._stored.under(keys)

    @property
    def _body(self) -> Any:
        keys = self.context()._keys
        return self._stored.under(keys)

    def _operand(self, other: Any) -> Any:
        """The body of one of this type, under this one's keys, or else plain values."""
        keys = self.context()._keys
        if not isinstance(other, AbstractTensor):
            try:
                return self._stored.engine.plain(other)
            except TypeError as cause:
                raise TypeError(f"can't operate with object of type {type(other)}") from cause
        if (other._dtype, other._is_tensor) != (self._dtype, self._is_tensor):
            raise TypeError(f"can't operate with object of type {type(other)}")
        if (theirs := other.context()._keys) is not keys:
            keys.native.check_same_key(theirs.native)
        return other._stored.under(keys)

    @classmethod
    @abstractmethod
    def _restore(cls, engine: Engine, stored: Stored) -> Any: ...

    @abstractmethod
    def _to_store(self) -> Stored: ...

    @abstractmethod
    def _each(self: Self, operation: Callable[[Slots], Slots]) -> Self: ...

    @abstractmethod
    def _all_slots(self) -> Sequence[Slots]: ...

    @property
    @abstractmethod
    def shape(self) -> list[int]: ...

    @abstractmethod
    def sum(self: Self, axis: int = 0) -> Self: ...

    @abstractmethod
    def dot(self: Self, other: Any) -> Self: ...

    @property
    def data(self: Self) -> Self:
        """There is no lower-level object, so this is the tensor itself."""
        return self

    @data.setter
    def data(self, value: Any) -> None:
        if not isinstance(value, type(self)):
            raise TypeError(f"value must be of type {type(self)}")
        self.__dict__ = value.__dict__
        self._link(self._context, self._stored)

    @classmethod
    def _wrap(cls: type[Self], data: Self) -> Self:
        return cast(Self, cast(Any, cls)(data=data))

    def context(self) -> Context:
        """The context whose keys it computes with."""
        if self._context is None:
            raise invalid("missing context", "It was loaded lazily. Call link_context() first.")
        return self._context

    def link_context(self, ctx: Context) -> None:
        """Gives it the keys of `ctx`, as is needed after `lazy_load`."""
        keys = check_context(ctx, self._dtype)._keys
        with translating:
            if self._context is None:
                body = self._restore(*keys.read(self._stored, self._is_tensor, ctx._scale))
            else:
                keys.native.check_same_key(self._context._keys.native)
                body = self._stored.under(keys)
        self._link(ctx, body)

    @classmethod
    def lazy_load(cls: type[Self], data: bytes) -> Self:
        """Holds what `serialize` returned, unread until `link_context`."""
        if not isinstance(data, bytes):
            raise TypeError(f"Invalid input types vector: {type(data)}")
        return cls.__new__(cls)._link(None, data)

    @classmethod
    def load(cls: type[Self], context: Context, data: bytes) -> Self:
        """Opens what `serialize` returned, here or in TenSEAL."""
        if not (isinstance(context, Context) and isinstance(data, bytes)):
            raise TypeError(
                f"Invalid input types context: {type(context)} and vector: {type(data)}"
            )
        tensor = cls.lazy_load(data)
        tensor.link_context(context)
        return tensor

    def serialize(self) -> bytes:
        """TenSEAL's bytes, without the context."""
        return bytes(self._stored) if self._context is None else self._write()

    @engine_work
    def _write(self) -> bytes:
        return cast(Engine, self._body.engine).write(self._to_store())

    def copy(self: Self) -> Self:
        """With a copy of the context, as in TenSEAL. Neither takes time or memory."""
        context = None if self._context is None else self._context.copy()
        return self.__new__(type(self))._link(context, self._stored)

    __copy__ = copy

    def __deepcopy__(self: Self, memo: object) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        if self._context is None:
            return self.lazy_load, (self._stored,)
        return self._unpickle, (self.serialize(), self._context._for_pickles())

    @classmethod
    def _unpickle(cls: type[Self], data: bytes, context: tuple[Any, ...]) -> Self:
        return cls.load(Context._from_pickle(*context), data)

    @engine_work
    def _decrypt(self, secret_key: SecretKey | None) -> Plain:
        keys = own = self.context()._keys
        if secret_key is not None:
            keys = keys_of(secret_key)
            keys.native.check_same_key(own.native)
        if not keys.secret:
            raise no_secret_key(
                "the current context of the tensor doesn't hold a secret_key, please provide one "
                "as argument"
            )
        values: Plain = self._stored.under(keys).decrypt()
        return values

    def ciphertext(self) -> list[Ciphertext]:
        """A description of each ciphertext."""
        return [Ciphertext(x, i) for x in self._all_slots() for i in range(x.vector.ciphertexts)]

    @engine_work
    def _binary(self: Self, operation: Operation, other: Any) -> Self:
        operand = self._operand(other)
        if not isinstance(operand, np.ndarray):
            return self._new(self._body.with_encrypted(operation, operand))
        if operand.ndim > 1 and not self._is_tensor:
            raise invalid("can only operate with a vector", "Flatten the operand, or use a tensor.")
        return self._new(self._body.with_plain(operation, operand))

    def add(self: Self, other: Any) -> Self:
        """Plus encrypted or plain values, element by element."""
        return self._binary("add", other)

    def sub(self: Self, other: Any) -> Self:
        """Minus encrypted or plain values, element by element."""
        return self._binary("subtract", other)

    def mul(self: Self, other: Any) -> Self:
        """Times encrypted or plain values, element by element."""
        return self._binary("multiply", other)

    def _subtracted_from(self: Self, other: Any) -> Self:
        return self.neg().add(other)

    @_OnTheClassOnly
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """A plain array is one operand. Anywhere else, NumPy takes this as one element."""
        if any(isinstance(x, AbstractTensor) for x in options.get("out", ())):
            return NotImplemented
        names = _UFUNCS.get(ufunc.__name__)
        if names and method == "__call__" and not options and not any(map(_holds_tensors, inputs)):
            reflected = inputs[0] is not self
            operation = getattr(self, names[reflected], None)
            return operation(inputs[not reflected]) if operation else NotImplemented
        return getattr(ufunc, method)(*map(_as_element, inputs), **options)

    @engine_work
    def neg(self: Self) -> Self:
        """Each value negated."""
        return self._each(Slots.negate)

    @engine_work
    def square(self: Self) -> Self:
        """Each value squared."""
        return self._each(lambda x: x.with_encrypted("multiply", x))

    @engine_work
    def pow(self: Self, power: int) -> Self:
        """Each value to a whole power, of 0 or more."""
        if not 0 <= (exponent := operator.index(power)) < _MAX_POWER:
            raise noted(TypeError("invalid power"), "Give a whole number from 0 to 2**32 - 1.")
        return self._each(lambda x: x.power(exponent))

    @engine_work
    def polyval(self: Self, coefficients: Sequence[float]) -> Self:
        """`coefficients[0] + coefficients[1] * self + ...`"""
        values = self._body.engine.plain(coefficients)
        if values.ndim != 1 or not values.size:
            text = "the coefficients vector need to have at least one element"
            raise invalid(text, "Give a list of numbers, lowest power first.")
        trimmed = np.trim_zeros(values, "b").tolist() or [0]
        return self._each(lambda x: x.polyval(trimmed))

    __add__ = __radd__ = _operator(np.add, add)
    __sub__, __rsub__ = _operator(np.subtract, sub), _operator(np.subtract, _subtracted_from, True)
    __mul__ = __rmul__ = _operator(np.multiply, mul)
    __neg__ = neg
    __pow__ = pow
    add_ = __iadd__ = in_place(add)
    sub_ = __isub__ = in_place(sub)
    mul_ = __imul__ = in_place(mul)
    pow_ = __ipow__ = in_place(pow)
    neg_ = in_place(neg)
    square_ = in_place(square)
    polyval_ = in_place(polyval)

    def sum_(self: Self, axis: int = 0) -> Self:
        """As `sum`, in place."""
        return self._link(self._context, self.sum(axis)._stored)

    def dot_(self: Self, other: Any) -> Self:
        """As `dot`, in place."""
        return self._link(self._context, self.dot(other)._stored)

    def __repr__(self) -> str:
        about = "awaiting a context" if self._context is None else f"shape={self.shape}"
        return f"<{type(self).__name__} {about}>"
