"""Values that a client can compute from its own data, and the steps that would do so."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tenfold.compiler.ir.matrices import Array, Shape, positions
from tenfold.compiler.ir.tensor import Batch, Value, broadcast, check_elements
from tenfold.model.steps import tensors

# Doubles hold every integer up to this.
_EXACT = 2**53 - 1
_SERIALS = itertools.count()


@dataclass(frozen=True, eq=False)
class Planned:
    """A flat tensor, which gets a step if an encrypted input needs it. An argument has none."""

    size: int
    step: Callable[..., tensors.Step] | None = None
    sources: tuple[Planned, ...] = ()
    fields: Mapping[str, Any] = field(default_factory=dict)
    # Larger than its sources', so that sorting by it gives an order of evaluation.
    serial: int = field(default_factory=lambda: next(_SERIALS))

    def checked(self, low: int, high: int) -> Planned:
        return Planned(self.size, tensors.Whole, (self,), {"low": low, "high": high})

    def masking(self, hidden: bool) -> Planned:
        return Planned(self.size, tensors.Mask, (self,), {"hidden": hidden})

    def typed(self, dtype: np.dtype[Any]) -> Planned:
        """Rounded as that type rounds, or refused where it would wrap."""
        if dtype.kind in "iu":
            info = np.iinfo(dtype)
            return self.checked(max(info.min, -_EXACT), min(info.max, _EXACT))
        if dtype == np.float32:
            return Planned(self.size, tensors.Elementwise, (self,), {"name": "single"})
        return self


def needed(ends: Iterable[Planned]) -> list[Planned]:
    """These and all that they read, in order."""
    found, pending = set[Planned](), list(ends)
    while pending:
        if (part := pending.pop()) not in found:
            found.add(part)
            pending += part.sources
    return sorted(found, key=lambda part: part.serial)


@dataclass(frozen=True, eq=False)
class Clear:
    """Element `i` is `base[places[i]]`, so a move costs no step until something reads it."""

    base: Planned
    places: Array
    batch: Batch | None
    dtype: np.dtype[Any]
    # The argument that it mainly comes from, after which an encrypted input is named.
    name: str = ""
    # Whether it holds only 0 and 1. That is checked when it is sent.
    flags: bool = False
    # Whether it comes from the rows of an embedding table, and whether through a last square root.
    embedded: bool = False
    rooted: bool = False
    # Whether such rows have met weights or each other since. What follows is the server's work.
    weighted: bool = False
    # Has the server compute it from earlier values. With none, it is encrypted itself.
    on_server: Callable[[], Value] | None = None

    @classmethod
    def of(cls, base: Planned, shape: Shape, batch: Batch | None = None) -> Clear:
        check_elements(shape)
        return cls(base, positions(shape), batch, np.dtype(np.float64))

    @classmethod
    def constant(cls, values: Array, batch: Batch | None = None) -> Clear:
        stored = values[(*(slice(None) if step else slice(1) for step in values.strides), ...)]
        base = Planned(stored.size, tensors.Constant, (), {"values": stored})
        places = np.broadcast_to(positions(stored.shape), values.shape)
        return cls(base, places, batch, values.dtype)

    @property
    def shape(self) -> Shape:
        return self.places.shape

    def flat(self) -> Planned:
        return picked([self.base], self.places)


def picked(sources: Sequence[Planned], places: Array) -> Planned:
    first = sources[0]
    if places.size == first.size and np.array_equal(places.ravel(), np.arange(first.size)):
        return first
    return Planned(places.size, tensors.Pick, tuple(sources), {"places": places})


def apply(name: str, *operands: Clear | float) -> Clear:
    """An elementwise function of the core, with broadcasting."""
    parts = [x if isinstance(x, Clear) else Clear.constant(np.asarray(x, float)) for x in operands]
    shape, batch = broadcast(*((x.shape, x.batch) for x in parts))
    spread = [x for x in parts if x.base.size > 1]
    if len(spread) == 1 and spread[0].places.size > spread[0].base.size:
        # What is only repeated stays so, which shows that a weight is the same along an axis.
        base = Planned(
            spread[0].base.size, tensors.Elementwise, tuple(x.base for x in parts), {"name": name}
        )
        return Clear(base, np.broadcast_to(spread[0].places, shape), batch, np.dtype(np.float64))
    check_elements(shape)
    sources = tuple(
        picked([x.base], np.broadcast_to(x.places, shape)) if x in spread else x.base for x in parts
    )
    base = Planned(max(x.size for x in sources), tensors.Elementwise, sources, {"name": name})
    places = positions(shape) if spread else np.zeros(shape, np.int32)
    return Clear(base, places, batch, np.dtype(np.float64))


def last(places: Array, axes: Sequence[int]) -> Array:
    """With these axes moved to the end and merged, where a step takes them as a run."""
    moved = np.moveaxis(places, axes, range(-len(axes), 0))
    return moved.reshape(*moved.shape[: places.ndim - len(axes)], -1)


def without(batch: Batch | None, axes: Sequence[int]) -> Batch | None:
    return batch and Batch(batch.axis - sum(axis < batch.axis for axis in axes), batch.size)
