"""Moves of clear values: the operator is run on the elements' places."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tenfold.compiler.ir.matrices import Array
from tenfold.compiler.ir.tensor import Batch, Tensor, mixed_samples

from ..operators.operands import PROBES, Varying
from .values import Clear, picked

# By operator, the inputs that are data. The others are shapes, axes and indices.
MOVES: dict[str, slice] = {
    **dict.fromkeys(
        (
            *("Dropout", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity"),
            *("Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
        ),
        slice(1),
    ),
    "Concat": slice(None),
    "Pad": slice(0, 3, 2),
}
# Takes a node's inputs, all constants, and gives its outputs.
Fold = Callable[[list[Any]], Sequence[Any]]


def first_sample(one: Array, two: Array) -> tuple[Batch | None, Array]:
    """From a value's shapes at one sample and at two: its batch, and the second sample's part."""
    grown = [axis for axis, size in enumerate(one.shape[: two.ndim]) if size != two.shape[axis]]
    if one.ndim != two.ndim or len(grown) != 1 or two.size != 2 * one.size:
        raise mixed_samples("a shape does not hold the batch size on one axis")
    first, second = np.split(two, 2, grown[0])
    if not np.array_equal(first, one):
        raise mixed_samples("an operand depends on their number")
    return Batch(grown[0], None), second


def is_repeated(x: Any) -> bool:
    """Whether it is a constant with a batch axis."""
    return isinstance(x, Varying) or (isinstance(x, Tensor) and not x.expression.terms)


def one_sample(x: Any) -> Array:
    """Of a constant."""
    if isinstance(x, Tensor):
        return x.expression.bias.reshape(x.shape)
    if isinstance(x, Varying):
        repeated(x)
    return x.values[0] if isinstance(x, Varying) else np.asarray(x)


def repeated(x: Varying) -> Clear:
    """A constant that each sample has."""
    batch, second = first_sample(*x.values[:2])
    if not np.array_equal(second, x.values[0]):
        raise mixed_samples("an operand varies along the batch axis")
    return Clear.constant(x.values[0], batch)


def moved(fold: Fold, operands: list[Any]) -> list[Clear]:
    """A run on the places of several samples shows where the batch goes, and that it stays apart.
    Sample `s` has its places raised by `s` times their number."""
    data = [x for x in operands if isinstance(x, Clear)]
    bases = list(dict.fromkeys(x.base for x in data))
    starts = dict(zip(bases, np.cumsum([0, *(x.size for x in bases)]).tolist(), strict=False))
    total = sum(base.size for base in bases)
    batch = next((x.batch for x in data if x.batch), None)

    def run(count: int, probe: int) -> list[Array]:
        def whole(x: Any) -> Any:
            if not isinstance(x, Clear):
                return x.values[probe] if isinstance(x, Varying) else x
            places = np.asarray(x.places.astype(np.int64) + starts[x.base])
            if not x.batch:
                return places
            return np.concatenate([places + total * s for s in range(count)], x.batch.axis)

        return [np.asarray(x) for x in fold([whole(x) for x in operands])]

    # By place, how far on the next sample's is. All samples share a constant, such as padding.
    own = {x.base for x in data if x.batch}
    steps = np.repeat([total * (base in own) for base in bases], [base.size for base in bases])
    if batch is None:
        found: list[tuple[Array, Batch | None]] = [(x, None) for x in run(1, 0)]
    elif batch.size:
        found = [_of_fixed_batch(x, batch.size, steps) for x in run(batch.size, 0)]
    else:
        found = _of_any_batch(run, steps)
    first = data[0]
    if len(bases) == 1:
        return [replace(first, places=places, batch=own) for places, own in found]
    joined = (Clear.of(picked(bases, places), places.shape, own) for places, own in found)
    return [replace(x, dtype=first.dtype) for x in joined]


def _of_any_batch(
    run: Callable[[int, int], list[Array]], steps: Array
) -> list[tuple[Array, Batch | None]]:
    ones = run(PROBES[0], 0)
    try:
        twos = run(PROBES[1], 1)
    except Exception:  # each operator raises what it likes
        # Only a batch of one fits, in which nothing can mix.
        return [(one, None) for one in ones]
    found = []
    for one, two in zip(ones, twos, strict=True):
        batch, second = first_sample(one, two)
        if not np.array_equal(second, one + steps[one]):
            raise mixed_samples("it moves values between them")
        found.append((one, batch))
    return found


def _of_fixed_batch(places: Array, count: int, steps: Array) -> tuple[Array, Batch | None]:
    for axis in (axis for axis, size in enumerate(places.shape) if size % count == 0):
        parts = np.split(places, count, axis)
        step = steps.take(first := parts[0], mode="clip")
        is_own = (first < len(steps)).all()
        if is_own and all(np.array_equal(part, first + step * s) for s, part in enumerate(parts)):
            return first, Batch(axis, count)
    raise mixed_samples("it moves values between them")
