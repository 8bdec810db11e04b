"""The types that an ONNX model gives its encrypted values.

Those are computed as real numbers. Their types matter to the constants that are cast like them, and
where they are integers, as a constant that is repeated for each sample may be.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper

from tenfold.errors import UnsupportedError

from .operators import TYPELESS
from .operators.operands import Attributes

COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
# These give integers what they give reals, and the second kind does until a type overflows.
_ORDERING = ("Abs", "Clip", "Max", "Min", "ReduceMax", "ReduceMin", "Relu", "Where")
_RING = ("Add", "MatMul", "Mul", "Neg", "ReduceProd", "ReduceSum", "ReduceSumSquare", "Sub")


def stated_type(name: str, attributes: Attributes, types: Sequence[np.dtype[Any]]) -> np.dtype[Any]:
    """From the types of the inputs that are given."""
    if name in (*COMPARISONS, "IsNaN"):
        return np.dtype(bool)
    if name == "Cast":
        return np.dtype(helper.tensor_dtype_to_np_dtype(attributes["to"]))
    if name.startswith("ai.onnx.ml") and name not in TYPELESS:
        return np.dtype(np.float32)
    if name == "ConstantOfShape":
        return np.asarray(attributes.get("value", np.float32(0))).dtype
    return types[1 if name == "Where" else 0]


def result_type(
    name: str, attributes: Attributes, types: Sequence[np.dtype[Any]], on_client: bool
) -> np.dtype[Any]:
    """As `stated_type`, for an encrypted result."""
    dtype = stated_type(name, attributes, types)
    if name in ("Cast", "ConstantOfShape"):
        return dtype
    as_reals = name in (*TYPELESS, *_ORDERING) or (name in _RING and dtype in (np.int32, np.int64))
    if dtype.kind in "iu" and not (on_client or as_reals):
        raise UnsupportedError(
            f"it computes in {dtype} on a value that each sample has, and encrypted values "
            "neither round nor wrap. Cast its inputs to float32 first."
        )
    return dtype
