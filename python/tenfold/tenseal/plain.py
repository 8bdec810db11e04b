"""Unencrypted tensors."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._util.conversion import as_array
from ..errors import RangeError
from .errors import FormatError, invalid, noted


def as_dtype(tensor: Any, dtype: str) -> NDArray[Any]:
    """As float64 or int64, which may share memory with `tensor`. No fraction is dropped."""
    if dtype not in ("float", "int"):
        raise ValueError("wrong dtype, must be either 'float' or 'int'")
    try:
        if dtype == "float" and type(tensor) is list:
            return np.asarray(tensor, np.float64)
        array = as_array(tensor, "the tensor")
        if array.dtype.kind not in "biufO" or tensor is None:
            raise TypeError(f"its values are not real numbers, but {type(tensor).__name__}")
        if dtype == "float":
            return array.astype(np.float64, copy=False)
        with np.errstate(invalid="ignore"):
            integers = array.astype(np.int64, copy=False)
    except (TypeError, ValueError, OverflowError, RuntimeError) as cause:
        error = TypeError("input isn't a well structured tensor")
        raise noted(
            error, "Give numbers, in an array or in nested lists of equal lengths."
        ) from cause
    if integers is not array and not np.array_equal(integers, array):
        raise RangeError(
            "BFV holds integers of up to 64 bits, and one of these values is not. Round them "
            "first, or use CKKS."
        )
    return integers


def reshaped(array: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
    try:
        return array.reshape(shape)
    except ValueError as cause:
        raise invalid("invalid reshape input", f"Keep the number of elements: {cause}.") from None


class PlainTensor:
    """Numbers with a shape. Lists and arrays serve wherever one is taken."""

    def __init__(self, tensor: Any, shape: Sequence[int] | None = None, dtype: str = "float"):
        array = as_dtype(tensor, dtype).copy()
        if shape is not None and math.prod(shape) != array.size:
            note = f"Shape {list(shape)} does not hold {array.size} values. Give one that does."
            raise invalid("tensor with mismatched shape", note)
        self._array = array if shape is None else reshaped(array, shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype)

    @property
    def data(self) -> PlainTensor:
        """There is no lower-level object, so this is the tensor itself."""
        return self

    def __repr__(self) -> str:
        return f"PlainTensor(shape={self.shape}, dtype={self.dtype!r})"

    def __len__(self) -> int:
        return self.size()

    @property
    def raw(self) -> list[Any]:
        """The values in one flat list."""
        return list(self._array.ravel().tolist())

    @property
    def dtype(self) -> str:
        """Either "float" or "int". Setting it converts the values, and drops no fraction."""
        return "float" if self._array.dtype.kind == "f" else "int"

    @dtype.setter
    def dtype(self, value: str) -> None:
        self._array = as_dtype(self._array, value)

    @property
    def shape(self) -> list[int]:
        """The length of each axis."""
        return list(self._array.shape)

    def at(self, index: Sequence[int]) -> Any:
        """The value at one index for each axis."""
        inside = all(-n <= i < n for i, n in zip(index, self.shape, strict=False))
        if len(index) != self._array.ndim or not inside:
            note = f"{list(index)} is outside shape {self.shape}. Give one index for each axis."
            raise invalid("invalid dimension index", note)
        return self._array[tuple(index)].item()

    def strides(self) -> list[int]:
        """In elements, and 0 for an axis of length 1."""
        shape = self.shape
        return [math.prod(shape[axis + 1 :]) * (n > 1) for axis, n in enumerate(shape)]

    def empty(self) -> bool:
        """Whether it holds no values."""
        return self._array.size == 0

    def size(self) -> int:
        """The length of the first axis."""
        return len(np.atleast_1d(self._array))

    def tolist(self) -> Any:
        """The values in nested lists."""
        return self._array.tolist()

    def batch(self, dim: int) -> list[list[Any]]:
        """Every line of values along that axis."""
        if not 0 <= dim < self._array.ndim:
            raise invalid("invalid dimension for batching", f"Name an axis of shape {self.shape}.")
        return list(np.moveaxis(self._array, dim, -1).reshape(-1, self.shape[dim]).tolist())

    def reshape(self, shape: Sequence[int]) -> PlainTensor:
        """A copy with another shape."""
        return PlainTensor(reshaped(self._array, shape), dtype=self.dtype)

    def reshape_(self, shape: Sequence[int]) -> PlainTensor:
        """As `reshape`, in place."""
        self._array = reshaped(self._array, shape)
        return self

    def broadcast(self, shape: Sequence[int]) -> PlainTensor:
        """A copy that is repeated to fill `shape`, as in NumPy."""
        return PlainTensor(np.broadcast_to(self._array, shape), dtype=self.dtype)

    def broadcast_(self, shape: Sequence[int]) -> PlainTensor:
        """As `broadcast`, in place."""
        self._array = np.broadcast_to(self._array, shape)
        return self

    def transpose(self) -> PlainTensor:
        """A copy with its axes reversed."""
        return PlainTensor(self._array.T, dtype=self.dtype)

    def transpose_(self) -> PlainTensor:
        """As `transpose`, in place."""
        self._array = self._array.T
        return self

    def serialize(self) -> bytes:
        """The values as JSON."""
        return json.dumps(self.tolist(), separators=(",", ":"), allow_nan=False).encode()

    @classmethod
    def load(cls, data: bytes, dtype: str = "float") -> PlainTensor:
        """Opens what `serialize` returned."""
        if not isinstance(data, bytes):
            raise TypeError(f"Invalid input types: vector: {type(data)}")
        try:
            return cls(json.loads(data), dtype=dtype)
        except (json.JSONDecodeError, UnicodeError, RecursionError, TypeError) as cause:
            note = "These bytes are not a tensor in JSON. Give what PlainTensor.serialize returned."
            raise noted(FormatError("failed to parse stream"), note) from cause
