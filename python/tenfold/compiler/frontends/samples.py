"""Checks a user's samples, and holds a traced graph against its model on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold._util.conversion import Floats, by_input
from tenfold.errors import RangeError, ShapeError
from tenfold.model.steps import Interface

from ..ir.graph import Activation
from ..ir.matrices import Array
from ..ir.traced import Traced

# Fewer say next to nothing about the range of a hidden value.
MIN_SAMPLES = 8


def read_samples(samples: Any, names: Sequence[str]) -> list[Floats]:
    """By input, with a leading batch axis."""
    batches = by_input(samples, names)
    for batch, name in zip(batches, names, strict=True):
        if batch.ndim == 0 or batch.size == 0 or len(batch) != len(batches[0]):
            raise ShapeError(
                f"the samples for input {name!r} have shape {batch.shape}. Give one or more "
                "samples along a leading batch axis, and as many for every input."
            )
        if not np.isfinite(batch).all():
            number = np.argwhere(~np.isfinite(batch))[0, 0]
            raise RangeError(
                f"sample {number} of input {name!r} holds NaN or infinity. Remove or fill it."
            )
    return batches


def check_enough(traced: Traced) -> None:
    count = len(traced.samples[0])
    if count < MIN_SAMPLES and any(isinstance(node, Activation) for node in traced.graph.nodes):
        raise ShapeError(
            f"too few samples ({count}): the model's activations are fitted to the ranges that "
            f"the samples reach, and other inputs would be refused. Give at least {MIN_SAMPLES}, "
            "and better a few hundred, from the training data."
        )


def spread(count: int, most: int) -> Array:
    """Indices from all over the samples, which may be sorted by class."""
    return np.linspace(0, count - 1, min(count, most)).astype(np.int64)


def results(traced: Traced, inputs: Sequence[Floats]) -> list[Array]:
    """What the graph and then the client's last steps give, without approximation."""
    pairs = zip(traced.graph.results(inputs), traced.graph.outputs, strict=True)
    outputs = [values.reshape(-1, *output.shape) for values, output in pairs]
    return Interface.loads(traced.interface).finish(outputs)
