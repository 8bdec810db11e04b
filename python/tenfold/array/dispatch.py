"""NumPy's own functions, on encrypted arrays."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._util.conversion import as_array
from ..errors import UnsupportedError
from . import functions, products, ranges, shaping
from .operands import broadcast_shape, is_bootstrapped, is_encrypted, numpy_rules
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
_SIGNATURES = {function: inspect.signature(own) for function, own in _FUNCTIONS.items()}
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


def _unsupported(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"numpy.{name} cannot be used this way on an encrypted array. Build it from the supported "
        "operations, or decrypt first. Arrays never change, so out= and plain += encrypted do not "
        "work: assign the result."
    )


def ufunc(operation: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    if method != "__call__" or options or operation not in _UFUNCS:
        raise _unsupported(operation.__name__)
    return _UFUNCS[operation](*inputs)


def function(operation: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    name = operation.__name__
    options = {key: value for key, value in options.items() if value is not None or key == "axis"}
    if operation in _FUNCTIONS:
        try:
            _SIGNATURES[operation].bind(*args, **options)
        except TypeError:
            raise _unsupported(name) from None
        return _FUNCTIONS[operation](*args, **options)
    if args and not {"out", "dtype"} & set(options):
        first, *rest = args
        if operation in _REARRANGING and is_encrypted(first):
            if operation in (np.tile, np.repeat):
                given = rest[0] if rest else options.get("reps", options.get("repeats"))
                reserve(_repeats(operation, first.size, given))
            return _REARRANGING[operation](first, name, lambda at: operation(at, *rest, **options))
        if operation in _JOINING and len(rest) < 2:
            axis = rest[0] if rest else options.get("axis", _JOINING[operation])
            join = shaping.join if axis is None else partial(shaping.concatenate, axis=axis)
            return join(lambda arrays: operation(arrays, *rest, **options), list(first))
    raise _unsupported(name)
