"""Where the client's values become the graph's inputs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from tenfold.compiler.ir import contractions
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.graph import Input, MaskInput
from tenfold.compiler.ir.matrices import Array, Shape
from tenfold.compiler.ir.tensor import Batch, Tensor, Value
from tenfold.compiler.ir.windows import Window
from tenfold.model.steps.tensors import Argument

from ..file import weights
from .lookups import DEFAULT_ROWS, Bag, undecided
from .sending import Sent
from .values import Clear

Held = Clear | Bag


class Boundary:
    def __init__(self, builder: Builder, embeddings: str | None = None) -> None:
        self.builder, self.embeddings, self.sent = builder, embeddings, Sent()
        self._values: dict[Held, Value] = {}

    def as_given(self, node: Input, shape: Shape, batch: Batch | None, samples: Array) -> Tensor:
        """An argument that is encrypted as it is."""
        self.sent.as_given(Argument(node.name, node.shape))
        flags = bool(((samples == 0) | (samples == 1)).all())
        return self.builder.input(node, shape, batch, flags=flags)

    def argument(
        self, node: Input, shape: Shape, batch: Batch | None, dtype: np.dtype[Any], flags: bool
    ) -> Clear:
        given = self.sent.argument(Argument(node.name, node.shape), flags)
        base = given.checked(0, 1) if dtype.kind == "b" else given.typed(dtype)
        return replace(Clear.of(base, shape, batch), dtype=dtype, name=node.name, flags=flags)

    def send(self, x: Any) -> Any:
        """What the server has for a value."""
        if not isinstance(x, Held):
            return x
        if x not in self._values:
            if isinstance(x, Bag):
                self._values[x] = self._multiplied(x)
            else:
                self._values[x] = x.on_server() if x.on_server else self._encrypted(x)
        return self._values[x]

    def _encrypted(self, x: Clear, most: float | None = None) -> Tensor:
        shape = x.shape[1:] if x.shape[:1] == (1,) else x.shape
        node = (MaskInput if x.flags else Input)(self.sent.add(x, most), shape)
        return self.builder.input(node, x.shape, x.batch, flags=x.flags)

    def counts(self, ids: Clear, counts: Clear) -> Tensor:
        kind = "one-hot" if ids.shape[-1] == 1 else "counts"
        return self._encrypted(replace(counts, name=f"{ids.name} ({kind})"), ids.shape[-1])

    def _multiplied(self, bag: Bag) -> Value:
        rows, name = len(bag.table), bag.name
        if self.embeddings is None and rows > DEFAULT_ROWS:
            raise undecided(bag)
        counts = self.counts(bag.ids, bag.counts())
        table = weights(bag.table, f"tensor {name!r}").reshape(rows, -1) * bag.factor
        windows = [Window.same(counts.size // rows), Window.full(rows, table.shape[1])]
        matrix = contractions.weighted(
            windows, np.broadcast_to(table.T, (counts.size // rows, 1, *table.T.shape))
        )
        return self.builder.transform(matrix, counts, bag.shape, bag.batch)
