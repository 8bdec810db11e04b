"""NumPy's own functions, on encrypted arrays."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._util.conversion import as_array
from ..errors import UnsupportedError
from . import einsum, functions, padding, products, ranges, shaping, statistics
from .operands import axis_index, broadcast_shape, is_bootstrapped, is_encrypted, numpy_rules
from .packing import reserve


def _either(forward: str, reflected: str) -> Callable[[Any, Any], Any]:
    return lambda a, b: getattr(a, forward)(b) if is_encrypted(a) else getattr(b, reflected)(a)


def _power(base: Any, exponent: Any) -> Any:
    if not is_encrypted(base):
        raise UnsupportedError("an exponent cannot be encrypted. Use tenfold.functions.exp.")
    return base**exponent


_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: _either("__add__", "__radd__"),
    np.subtract: _either("__sub__", "__rsub__"),
    np.multiply: _either("__mul__", "__rmul__"),
    np.divide: _either("__truediv__", "__rtruediv__"),
    np.greater: _either("__gt__", "__lt__"),
    np.greater_equal: _either("__gt__", "__lt__"),
    np.less: _either("__lt__", "__gt__"),
    np.less_equal: _either("__lt__", "__gt__"),
    np.matmul: products.matmul,
    np.power: _power,
    np.negative: lambda x: -x,
    np.positive: lambda x: x,
    np.square: lambda x: x * x,
    np.absolute: functions.absolute,
    np.exp: functions.exp,
    np.log: functions.log,
    np.maximum: functions.maximum,
    np.minimum: functions.minimum,
    np.reciprocal: functions.reciprocal,
    np.sqrt: functions.sqrt,
    np.tanh: functions.tanh,
}


def _reduce(a: Any, axis: Any = 0, keepdims: bool = False) -> Any:
    return a.sum(axis, keepdims=keepdims)


def _accumulate(a: Any, axis: int = 0) -> Any:
    return shaping.cumsum(a, axis_index(axis, a.ndim))


_METHODS: dict[tuple[np.ufunc, str], Callable[..., Any]] = {
    (np.add, "reduce"): _reduce,
    (np.add, "accumulate"): _accumulate,
    (np.multiply, "outer"): lambda a, b: einsum.tensordot(a, b, 0),
}


def _where(condition: Any, a: Any, b: Any) -> Any:
    if not is_encrypted(condition):
        reserve(math.prod(broadcast_shape(*map(np.shape, (condition, a, b)))))
        return shaping.join(lambda pair: np.where(condition, *pair), [a, b])
    if condition.size:
        condition = condition._with(condition._vector.as_condition(condition._packing))
    if (is_encrypted(a) or is_encrypted(b)) and not is_bootstrapped(condition):
        chosen = condition * (a - b) + b
    else:
        # NumPy's own difference could wrap or round, and a bootstrap bend one beyond the bound.
        chosen = condition * a + (1 - condition) * b
    return ranges.between(chosen, [a, b], min, max)


def _repeats(operation: Callable[..., Any], size: int, given: Any) -> float:
    """How many elements an operation that repeats them makes. `given` follows the array."""
    with numpy_rules(operation.__name__):
        counts = np.asarray(given, dtype=np.float64)
    return size * float(
        counts.prod() if operation is np.tile else counts.sum() / (counts.size or 1)
    )


def _column(values: Any) -> Any:
    return (values if is_encrypted(values) else as_array(values, "the operand")).reshape(-1, 1)


_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.sum: lambda a, axis=None, *, keepdims=False: a.sum(axis, keepdims=keepdims),
    np.mean: lambda a, axis=None, *, keepdims=False: a.mean(axis, keepdims=keepdims),
    np.var: lambda a, axis=None, *, ddof=0, keepdims=False: statistics.var(a, axis, ddof, keepdims),
    np.std: lambda a, axis=None, *, ddof=0, keepdims=False: statistics.std(a, axis, ddof, keepdims),
    np.cumsum: lambda a, axis=None: shaping.cumsum(a, axis),
    np.cov: statistics.cov,
    np.linalg.norm: statistics.norm,
    np.einsum: einsum.einsum,
    np.tensordot: einsum.tensordot,
    np.pad: padding.pad,
    np.dot: products.dot,
    np.outer: lambda a, b: _column(a) * _column(b).reshape(1, -1),
    np.polyval: lambda p, x: x.polyval(np.flip(x._scheme._plain(p, "the coefficients"))),
    np.reshape: lambda a, shape, order="C": a.reshape(shape, order=order),
    np.ravel: lambda a, order="C": a.reshape(-1, order=order),
    np.flip: lambda m, axis=None: shaping.flip(m, axis),
    np.roll: lambda a, shift, axis=None: a.roll(shift, axis),
    np.where: _where,
    np.copy: lambda a: a,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
}
# For these, None is an argument like any other. For the rest it leaves an option out.
_TAKING_NONE = {"axis", "constant_values"}
# These only move elements, so NumPy can do them to a stand-in, with all their options.
_REARRANGING: dict[Callable[..., Any], Callable[..., Any]] = {
    np.broadcast_to: shaping.broadcast,
    np.diagonal: shaping.rearrange,
    np.expand_dims: shaping.reshaped,
    np.moveaxis: shaping.transposed,
    np.repeat: shaping.rearrange,
    np.squeeze: shaping.reshaped,
    np.swapaxes: shaping.transposed,
    np.take: shaping.rearrange,
    np.tile: shaping.rearrange,
    np.transpose: shaping.transposed,
}
# The axis of the result along which the operands follow one another, unless the call gives one.
_JOINING: dict[Callable[..., Any], int] = {
    np.column_stack: 1,
    np.concatenate: 0,
    # It is taken modulo the number of axes, and so is 0 for vectors.
    np.hstack: 1,
    np.stack: 0,
    np.vstack: 0,
}


_signature = functools.cache(inspect.signature)


def _name(operation: Any) -> str:
    """As a user would write it, such as numpy.linalg.inv."""
    path = (getattr(operation, "__module__", None) or "numpy").split(".")
    public = [part for part in path if not part.startswith("_")]
    return ".".join([*public, operation.__name__])


def _unsupported(name: str, operation: Any) -> UnsupportedError:
    if isinstance(operation, np.ufunc) and getattr(np, operation.__name__, None) is not operation:
        name = name.removeprefix("numpy.")
    return UnsupportedError(
        f"{name} is not supported on encrypted arrays. Build it from the supported operations, or "
        "decrypt first."
    )


def _unsupported_option(name: str, option: str) -> UnsupportedError:
    fix = "Leave it out."
    if option == "out":
        fix = "Arrays never change, so plain += encrypted does not work either: assign the result."
    return UnsupportedError(f"{name} does not support {option}= on encrypted arrays. {fix}")


class _NoMethodError(UnsupportedError, AttributeError):
    """NumPy's arrays have the method, and encrypted ones do not."""


def missing(x: object, attribute: str) -> AttributeError:
    """For an attribute that `x` lacks."""
    if attribute.startswith("_") or not callable(getattr(np.ndarray, attribute, None)):
        return AttributeError(f"{type(x).__name__!r} object has no attribute {attribute!r}")
    if getattr(np, attribute, None) in (*_FUNCTIONS, *_REARRANGING):
        return _NoMethodError(f"encrypted arrays have no method {attribute}. Use np.{attribute}.")
    return _NoMethodError(str(_unsupported(f"numpy.ndarray.{attribute}", None)))


def _call(own: Callable[..., Any], name: str, args: Any, options: dict[str, Any]) -> Any:
    """Calls what stands for a NumPy function, unless that lacks one of the options."""
    parameters = _signature(own).parameters
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
        for option in options.keys() - parameters.keys():
            raise _unsupported_option(name, option)
    try:
        _signature(own).bind(*args, **options)
    except TypeError as error:
        raise UnsupportedError(
            f"{name} cannot take these arguments on encrypted arrays: {error}. Give "
            f"{', '.join(parameters)}."
        ) from None
    return own(*args, **options)


def _by_name(
    operation: Callable[..., Any], own: Callable[..., Any], args: Any
) -> tuple[Any, dict[str, Any]]:
    """The arguments that `own` takes by position, and the others under NumPy's names for them."""
    kinds = [parameter.kind for parameter in _signature(own).parameters.values()]
    count = kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD)
    if len(args) > count and inspect.Parameter.VAR_POSITIONAL not in kinds:
        # Some versions of NumPy give no signature for a function that is written in C.
        with contextlib.suppress(ValueError):
            names = list(_signature(operation).parameters)[count:]
            return args[:count], dict(zip(names, args[count:], strict=False))
    return args, {}


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {key: own for key, own in options.items() if own is not None or key in _TAKING_NONE}


def ufunc(operation: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    if method == "__call__" and operation in _UFUNCS and not options:
        return _UFUNCS[operation](*inputs)
    name = f"numpy.{operation.__name__}" + f".{method}" * (method != "__call__")
    if (operation, method) in _METHODS:
        return _call(_METHODS[operation, method], name, inputs, _given(options))
    if method == "__call__" and operation in _UFUNCS:
        raise _unsupported_option(name, next(iter(options)))
    raise _unsupported(name, operation)


def function(operation: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    name, options = _name(operation), _given(options)
    if operation in _FUNCTIONS:
        args, named = _by_name(operation, _FUNCTIONS[operation], args)
        return _call(_FUNCTIONS[operation], name, args, options | _given(named))
    if operation not in _REARRANGING and operation not in _JOINING:
        raise _unsupported(name, operation)
    for option in options.keys() & {"out", "dtype"}:
        raise _unsupported_option(name, option)
    first, *rest = args or [None]
    if operation in _REARRANGING and is_encrypted(first):
        if operation in (np.tile, np.repeat):
            given = rest[0] if rest else options.get("reps", options.get("repeats"))
            reserve(_repeats(operation, first.size, given))
        move = _REARRANGING[operation]
        return move(first, operation.__name__, lambda at: operation(at, *rest, **options))
    if operation in _JOINING and args and len(rest) < 2:
        axis = rest[0] if rest else options.get("axis", _JOINING[operation])
        join = shaping.join if axis is None else functools.partial(shaping.concatenate, axis=axis)
        return join(lambda arrays: operation(arrays, *rest, **options), list(first))
    raise UnsupportedError(
        f"{name} cannot be used this way on encrypted arrays. Give what is encrypted as its first "
        "argument, by position, and give no out=."
    )
