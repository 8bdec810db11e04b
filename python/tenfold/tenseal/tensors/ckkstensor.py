"""Tensors of real numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from tenfold.array.operands import numpy_rules

from ..cells import encrypt
from ..enc_context import Context
from .abstract_tensor import engine_work
from .tensor import Tensor


class CKKSTensor(Tensor):
    """With `batch`, the first axis holds samples that are all treated alike."""

    _dtype = "float"

    def __init__(
        self,
        context: Context | None = None,
        tensor: Any = None,
        scale: float | None = None,
        batch: bool = False,
        data: CKKSTensor | None = None,
    ) -> None:
        self._begin(context, data, lambda engine: encrypt(engine, tensor, bool(batch)), scale)

    def scale(self) -> float:
        """The scale that it was encrypted at."""
        return float(self._body.engine.scale)

    @engine_work
    def __getitem__(self, item: Any) -> CKKSTensor:
        """As NumPy, but a lone index of 0 or more keeps its axis, as in TenSEAL."""
        if type(item) is list and all(isinstance(part, slice) for part in item):
            item = tuple(item)
        elif isinstance(item, int | np.integer) and item >= 0:
            item = [item]
        with numpy_rules("index"):
            np.empty(self.shape, bool)[item]
        return self._new(self._body.selected(lambda cells: cells[item]))
