"""The ONNX operators, on constants and symbolic tensors.

Each takes the builder, the node's attributes and its inputs, whose number and attribute types the
reader has checked; an omitted input is None. It returns a value, or a tuple of them. A
`FormatError` here states only the cause: the reader adds the node and the fix.
"""

from __future__ import annotations

from collections.abc import Mapping

from . import (
    activations,
    arithmetic,
    attention,
    convolution,
    einsum,
    ml,
    moves,
    norms,
    pooling,
    products,
    recurrent,
    resampling,
    shapes,
)
from .operands import Operator

OPERATORS: Mapping[str, Operator] = {
    name: operator
    for module in (
        *(activations, arithmetic, attention, convolution, einsum, ml, moves),
        *(norms, pooling, products, recurrent, resampling, shapes),
    )
    for name, operator in module.OPERATORS.items()
}
# These compute nothing, so constants of any type go through them as they are.
TYPELESS = {*moves.OPERATORS, *shapes.OPERATORS, "ai.onnx.ml.ArrayFeatureExtractor"}
