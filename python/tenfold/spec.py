"""The public description of a compiled model."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from .bootstrapping import describe
from .conversion import Floats, as_floats, by_input
from .errors import ShapeError, UnsupportedError
from .interface import Interface, after
from .storage import Storable


@dataclass(frozen=True)
class InputInfo:
    """`shape` is one sample's. `low` and `high` are scalars, or have that shape."""

    name: str
    shape: tuple[int, ...]
    low: Floats
    high: Floats


@dataclass(frozen=True)
class OutputInfo:
    """Values within ±`bound` come back within `tolerance` of `simulate`'s; others are refused."""

    name: str
    shape: tuple[int, ...]
    bound: float
    tolerance: float


class Spec(Storable):
    """All that a client needs to use a model. It holds no weights."""

    def __init__(self, native: _native.Spec) -> None:
        self._native = native
        degree, primes, special = native.parameters
        self.ring_degree = degree
        self.primes = tuple(primes)
        self.special_primes = tuple(special)
        self.bootstrapping = describe(native.bootstrapping)
        own_bits = math.prod(primes + special).bit_length()
        self.modulus_bits = self.bootstrapping.modulus_bits if self.bootstrapping else own_bits
        self.key_count = native.key_count
        self.key_bytes = native.key_bytes
        self.batch = native.lanes
        self.request_bytes = native.request_bytes
        self.reply_bytes = native.reply_bytes
        self.inputs = tuple(
            InputInfo(name, tuple(shape), _bound(low, shape), _bound(high, shape))
            for name, shape, low, high in native.inputs
        )
        self.outputs = tuple(
            OutputInfo(name, tuple(shape), bound, tolerance)
            for name, shape, bound, tolerance in native.outputs
        )
        self._interface = steps = Interface.loads(native.interface)
        steps.check([info.shape for info in self.inputs], [info.shape for info in self.outputs])
        self.columns = steps.table.names if steps.table else None
        self.classes = None if steps.classes is None else after.label_array(steps.classes)

    def labels(self, result: Any) -> NDArray[Any]:
        """What a scikit-learn classifier's `predict` gives, from what `decrypt` returned."""
        if not self._interface.labels:
            raise UnsupportedError(
                "this model is not a scikit-learn classifier. Use what decrypt returns as it is."
            )
        empty = self._interface.finish([np.zeros((0, *info.shape)) for info in self.outputs])[0]
        scores = as_floats(result, "the result")
        if scores.ndim == 0 or scores.shape[1:] != empty.shape[1:]:
            raise ShapeError(f"the result has shape {scores.shape}. Give what decrypt returned.")
        return after.run(self._interface.labels, scores)

    def _store(self, path: str | None) -> bytes:
        return self._native.store(path)

    def _flatten(self, x: Any) -> list[Floats]:
        names = [info.name for info in self.inputs]
        if table := self._interface.table:
            if isinstance(x, Mapping) and list(x) == names and names[0] not in (table.names or ()):
                x = x[names[0]]
            ranges = [(info.low, info.high) for info in self.inputs]
            arrays = table.encode(x, ranges)
            return [np.ascontiguousarray(array).reshape(-1) for array in arrays]
        arrays = by_input(x, names)
        for array, info in zip(arrays, self.inputs, strict=True):
            if array.ndim == 0 or array.shape[1:] != info.shape:
                wanted = ", ".join(map(str, ("batch", *info.shape)))
                fix = "Add a batch axis: x[None]" if array.shape == info.shape else "Reshape it"
                raise ShapeError(
                    f"input {info.name!r} has shape {array.shape}, and the model takes "
                    f"({wanted}). {fix}."
                )
        return [np.require(array.reshape(-1), requirements=["A", "C"]) for array in arrays]

    def _unflatten(self, flat: list[Floats]) -> Any:
        pairs = zip(flat, self.outputs, strict=True)
        arrays = self._interface.finish([values.reshape(-1, *info.shape) for values, info in pairs])
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    def __repr__(self) -> str:
        inputs = ", ".join(str(info.shape) for info in self.inputs)
        outputs = ", ".join(f"{info.shape} ± {info.tolerance:.2g}" for info in self.outputs)
        return (
            f"<Spec {inputs} -> {outputs}; N = {self.ring_degree}, {self.modulus_bits} bits, "
            f"{self.key_count} keys>"
        )


def _bound(values: list[float], shape: list[int]) -> Floats:
    return np.reshape(values, shape if len(values) > 1 else ())
