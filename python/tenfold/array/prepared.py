"""Plain weights that are used many times."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native


class Prepared:
    """Made by a context's `prepare`: a plain array that keeps what products make from it.

    As an operand of `@`, `np.dot` or `conv2d`, it keeps the plan and the encoded diagonals of each
    layout and depth that it meets. Anywhere else it is a plain array. It holds no key.
    """

    def __init__(self, values: NDArray[Any], operand: _native._Operand, memory: int) -> None:
        self._values, self._operand, self._memory = values, operand, memory
        self._native = _native.Prepared(operand, values.shape, memory)

    @property
    def shape(self) -> tuple[int, ...]:
        """As in NumPy."""
        return self._values.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._values.ndim

    @property
    def nbytes(self) -> int:
        """What it keeps now, beside its values. It stays within `prepare`'s `memory`."""
        return self._native.nbytes

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._values, dtype)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return Prepared, (self._values, self._operand, self._memory)

    def __repr__(self) -> str:
        return f"<Prepared shape={self.shape}, keeps {self.nbytes / 1e3:,.0f} kB>"
