"""Functions of one number. Their keyword arguments are ONNX's attributes, with its defaults."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import special

from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.curves import relu
from tenfold.compiler.ir.matrices import Array
from tenfold.compiler.ir.tensor import Value, is_number, joint_shape
from tenfold.errors import FormatError

from .operands import Attributes, Operator, plain


def _leaky_relu(x: Array, alpha: float = 0.01) -> Any:
    return np.where(x < 0, alpha * x, x)


def _elu(x: Array, alpha: float = 1.0) -> Any:
    return np.where(x < 0, alpha * np.expm1(x), x)


def _selu(x: Array, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Any:
    return gamma * _elu(x, alpha)


def _celu(x: Array, alpha: float = 1.0) -> Any:
    return np.maximum(x, 0) + np.minimum(alpha * np.expm1(x / alpha), 0)


def _hard_sigmoid(x: Array, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return np.clip(alpha * x + beta, 0, 1)


def _softplus(x: Array) -> Any:
    return np.logaddexp(x, 0)


def _gelu(x: Array, approximate: bytes = b"none") -> Any:
    if approximate == b"tanh":
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    if approximate != b"none":
        raise FormatError("approximate is neither 'none' nor 'tanh'")
    return x * special.ndtr(x)


# These never fall, provided that no attribute is negative.
_RISING: Mapping[str, Callable[..., Any]] = {
    "Celu": _celu,
    "Elu": _elu,
    "Erf": special.erf,
    "Exp": np.exp,
    "HardSigmoid": _hard_sigmoid,
    "LeakyRelu": _leaky_relu,
    "Log": np.log,
    "Relu": relu,
    "Selu": _selu,
    "Sigmoid": special.expit,
    "Softplus": _softplus,
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Sqrt": np.sqrt,
    "Tanh": np.tanh,
}
_OTHERS: Mapping[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Cos": np.cos,
    "Gelu": _gelu,
    "HardSwish": lambda x: x * _hard_sigmoid(x, 1 / 6),
    "Mish": lambda x: x * np.tanh(_softplus(x)),
    "Reciprocal": np.reciprocal,
    "Sin": np.sin,
    "Swish": lambda x, alpha=1.0: x * special.expit(alpha * x),
}


def _activation(function: Callable[..., Any], rising: bool) -> Operator:
    def operator(builder: Builder, attributes: Attributes, x: Value) -> Value:
        bound = functools.partial(function, **attributes) if attributes else function
        # A bad attribute is reported here, with its node.
        bound(np.ones(1))
        keeps_order = rising and all(value >= 0 for value in attributes.values())
        return builder.activate(x, bound, rising=keeps_order)

    return operator


def _prelu(builder: Builder, _: Attributes, x: Value, slope: Value) -> Value:
    slopes = plain(slope, "slope")
    if joint_shape(x, slopes)[0] != x.shape:
        raise FormatError(f"slopes of shape {slopes.shape} do not fit shape {x.shape}")
    if is_number(slopes):
        alpha = float(slopes.flat[0])
        return builder.activate(x, functools.partial(_leaky_relu, alpha=alpha), rising=alpha >= 0)
    # An activation treats all elements alike, so the slopes go in the matrices beside it.
    kink = builder.multiply(builder.activate(x, relu, rising=True), 1 - slopes)
    return builder.add(builder.materialise(builder.multiply(x, slopes)), kink)


OPERATORS: Mapping[str, Operator] = {
    **{name: _activation(function, True) for name, function in _RISING.items()},
    **{name: _activation(function, False) for name, function in _OTHERS.items()},
    "PRelu": _prelu,
}
