"""Vectors of real numbers."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tenfold.array.vector import Plain

from .. import linear
from ..enc_context import Context
from ..errors import invalid
from .abstract_tensor import engine_work, in_place
from .vector import Vector, encrypt_vector


class CKKSVector(Vector):
    """Real numbers, at `scale` or else at the context's `global_scale`."""

    _dtype = "float"

    def __init__(
        self,
        context: Context | None = None,
        vector: Any = None,
        scale: float | None = None,
        data: CKKSVector | None = None,
    ) -> None:
        self._begin(context, data, lambda engine: encrypt_vector(engine, vector), scale)

    def scale(self) -> float:
        """The scale that it was encrypted at."""
        return float(self._body.engine.scale)

    def _plain(self, other: Any, axes: int) -> Plain:
        values = self._operand(other)
        if not isinstance(values, np.ndarray):
            raise TypeError(f"can't operate with object of type {type(other)}")
        if values.ndim != axes:
            text = f"can only operate with a {'matrix' if axes == 2 else 'vector'}"
            raise invalid(text, f"The operand has shape {list(values.shape)}. Reshape it.")
        return values

    @engine_work
    def mm(self, other: Any) -> CKKSVector:
        """Times a plain matrix."""
        return self._new(linear.matmul(self._body, self._plain(other, 2)))

    @engine_work
    def __rmatmul__(self, other: Any) -> CKKSVector:
        return self.mm(self._plain(other, 2).T)

    @engine_work
    def conv2d_im2col(self, other: Any, windows_nb: int) -> CKKSVector:
        """Convolves what `im2col_encoding` made with a plain kernel."""
        kernel = self._plain(other, 2)
        if windows_nb == 0:
            raise invalid("Windows number can't be zero", "Give what im2col_encoding returned.")
        return self.enc_matmul_plain(kernel.ravel(), windows_nb)

    @engine_work
    def enc_matmul_plain(self, other: Any, row_size: int) -> CKKSVector:
        """The matrix of `row_size` rows that `enc_matmul_encoding` made, times a plain vector."""
        weights, rows = self._plain(other, 1), operator.index(row_size)
        return self._new(linear.weigh_columns(self._body, weights, rows))

    matmul = __matmul__ = mm
    mm_ = matmul_ = __imatmul__ = in_place(mm)
    conv2d_im2col_ = in_place(conv2d_im2col)
    enc_matmul_plain_ = in_place(enc_matmul_plain)
