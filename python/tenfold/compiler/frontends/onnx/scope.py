"""The values of an ONNX graph, by name."""

from __future__ import annotations

from collections import ChainMap
from typing import Any

import numpy as np
import onnx

from tenfold.compiler.ir.tensor import Value, mixed_samples
from tenfold.errors import FormatError, UnsupportedError

from .clear.boundary import Held
from .clear.tracer import Tracer
from .endings import Ending
from .file import EXPORT_AGAIN, decode, weights
from .operators.operands import Varying


class Scope:
    """Initialisers are decoded on first use, so unused ones cannot fail.

    A name may have a value for the server to compute, an ending for the client to, or both. A value
    that the client holds is sent to the server when that first asks for it.
    """

    def __init__(self, graph: onnx.GraphProto, client: Tracer, outer: Scope | None = None) -> None:
        self.client = client
        self.endings: dict[str, Ending] = {}
        # The types that the model gives encrypted values, though all are computed as reals.
        self.types: ChainMap[str, np.dtype[Any]] = outer.types.new_child() if outer else ChainMap()
        self._outer = outer
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self._values: dict[str, Value | Varying | Held | None] = {}
        if len(self._stored) != len(graph.initializer):
            raise FormatError(f"two initialisers have the same name. {EXPORT_AGAIN}")
        if graph.sparse_initializer:
            raise UnsupportedError("the model has sparse initialisers. Export dense weights.")

    def define(self, name: str, value: Value | Varying | Held | None) -> None:
        if name in self._values or name in self._stored:
            raise FormatError(f"{name!r} is defined twice")
        self._values[name] = value

    def get(self, name: str) -> Value | Varying | None:
        value: Value | Varying | None = self.client.send(self.held(name))
        return value

    def held(self, name: str) -> Value | Varying | Held | None:
        if name not in self._values:
            if name in self._stored:
                self._values[name] = decode(self._stored[name])
            elif self._outer:
                return self._outer.held(name)
            else:
                raise FormatError(f"{name!r} is used before it is defined")
        return self._values[name]

    def operand(self, name: str) -> Value | Varying:
        value = self.get(name)
        if value is not None:
            return value
        if name in self.endings:
            raise UnsupportedError(
                f"{name!r} can be computed only by the client, after decryption, and this is not "
                "a step that the client can take next. End the model before it."
            )
        raise UnsupportedError(
            f"{name!r}, such as a mask or the indices of a maximum, cannot be computed under "
            "encryption. Export the model without it."
        )

    def value(self, name: str) -> Value:
        value = self.operand(name)
        if isinstance(value, Varying):
            raise mixed_samples("it depends on their number")
        return weights(value, f"tensor {name!r}") if isinstance(value, np.ndarray) else value

    def type(self, name: str) -> np.dtype[Any]:
        value = self.held(name)
        value = value.values[0] if isinstance(value, Varying) else value
        return value.dtype if isinstance(value, np.ndarray | Held) else self.types[name]
