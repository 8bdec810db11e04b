"""The client's arrangement of an input that only one map reads.

Each slot can hold whichever element is useful there, at no cost. Results whose positions are equal
modulo a *stride* share the slots of that residue, which hold every element that any of them reads.
Then all offsets are multiples of the stride. For a convolution this is im2col, shared by the output
channels; for a dense layer, the input repeated.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tenfold.compiler.ir.linear import Contraction, Linear, Sparse
from tenfold.compiler.ir.matrices import ABSENT, Array
from tenfold.compiler.ir.strided import Weigh
from tenfold.compiler.ir.windows import Window

from .digits import Digit, Layout, build, digits_of, row_major

# A contraction with up to this many entries may be arranged entry by entry, where its result's
# digits do not line up with a stride.
_FEW_ENTRIES = 1 << 20
# Each window may become two, and a plan has a loop for each.
_MOST_WINDOWS = 5


class Piece(NamedTuple):
    """An axis of an arranged input. Its index `i` is the input's `start + step * i`."""

    length: int
    step: int
    start: int = 0


@dataclass(frozen=True, eq=False)
class Arrangement:
    """`term` reads a tensor of the input's elements, which lies in `layout`."""

    term: Linear
    layout: Layout
    # For each axis of the input, its length and the axes that it becomes; or else each element.
    sources: list[tuple[int, list[Piece]]] | Array
    # By window, how many neighbouring outputs each read a replica of their own.
    copies: tuple[int, ...] = ()

    def elements(self) -> Array:
        """The input's element for each of that tensor's, or ABSENT for padding."""
        if not isinstance(self.sources, list):
            return self.sources
        found = np.zeros(1, np.int64)
        for length, pieces in self.sources:
            steps = (piece.start + piece.step * np.arange(piece.length) for piece in pieces)
            index = np.ravel(reduce(np.add.outer, steps))
            inside = np.logical_and.outer(found != ABSENT, (index >= 0) & (index < length))
            found = np.where(inside, np.add.outer(found * length, index), ABSENT).ravel()
        return found

    def without_replicas(self) -> tuple[Linear, Array]:
        """The same map of a tensor that has each replica as an element, and those elements. Noise
        is independent in every slot, so that is the map that it takes."""
        term, elements = self.term, self.elements()
        if not isinstance(term, Contraction) or math.prod(self.copies) == 1:
            return term, elements
        windows, kept = [], np.zeros(1, np.int64)
        for w, copies in zip(term.windows, self.copies, strict=True):
            runs, step = -(-w.outputs // copies), w.weights_per_output
            windows.append(w._replace(outputs=runs, weights_per_output=step * copies))
            windows += [Window(copies, copies, weights_per_output=step)] * (copies > 1)
            kept = np.add.outer(kept * runs * copies, np.arange(w.outputs)).ravel()
        places = np.cumsum([0, *(1 + (copies > 1) for copies in self.copies)]).tolist()
        replicas = [places[i] + 1 for i, copies in enumerate(self.copies) if copies > 1]
        last = sum(
            (w.outputs - 1) * w.weights_per_output + (w.taps - 1) * w.weights_per_tap
            for w in windows
        )
        missing = max(last + 1 - term.weights.size, 0)
        weights = np.pad(term.weights, (0, missing)) if missing else term.weights
        split = Contraction(tuple(windows), weights, (*(places[i] for i in term.order), *replicas))
        whole = split if kept.size == split.shape[0] else _Rows(split, kept)
        return whole, np.repeat(elements, math.prod(self.copies))


@dataclass(frozen=True, eq=False)
class _Rows(Linear):
    """Some rows of another map."""

    whole: Linear
    rows: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", self.whole.weights)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.size, self.whole.shape[1]

    @property
    def uses(self) -> int:
        return int(self.row_counts().sum())

    def row_counts(self) -> Array:
        return np.asarray(self.whole.row_counts()[self.rows])

    def weighed(self, weigh: Weigh) -> _Rows:
        return _Rows(self.whole.weighed(weigh), self.rows)

    def sparse(self) -> csr_array:
        return csr_array(self.whole.sparse()[self.rows])

    def _multiply(self, x: Array, weights: Array, weigh: Weigh | None, transposed: bool) -> Array:
        if not transposed:
            return self.whole._multiply(x, weights, weigh, False)[:, self.rows]
        spread = np.zeros((len(x), self.whole.shape[0]), x.dtype)
        spread[:, self.rows] = x
        return self.whole._multiply(spread, weights, weigh, True)


def arrangements(term: Linear, result: Layout, room: int) -> Iterator[Arrangement]:
    """Those with the longest strides, and so the fewest diagonals, in at most `room` positions."""
    if not term.uses:
        return
    strides = [1 << bits for bits in range(result.period.bit_length() - 1, 0, -1)]
    regular = False
    if isinstance(term, Contraction) and len(term.windows) <= _MOST_WINDOWS:
        regular, least = len(term.windows) == 1 and term.windows[0].dense, math.inf
        for found in filter(None, (_by_windows(term, result, stride) for stride in strides)):
            if found.layout.size <= room and found.layout.ciphertexts < least:
                yield found
                least = found.layout.ciphertexts
    if isinstance(term, Sparse) or (
        not regular and term.uses <= _FEW_ENTRIES and result.size == term.shape[0]
    ):
        yield from _by_entries(term.sparse(), result, strides, room)


def _by_windows(term: Contraction, result: Layout, stride: int) -> Arrangement | None:
    """None if the result's digits do not fall to either side of the stride."""
    target = result.reshape(term.output_shape)
    sides = [_cut(digits, stride) for digits in digits_of(target)] if target else [None]
    windows, copies, replicas = list[Window](), list[int](), list[Digit]()
    # By new window, its digits. Those of stride zero are stacked above the stride afterwards.
    axes: list[list[Digit]] = []
    # By old window, the new ones and the pieces of its axis that they read.
    made: list[dict[int, Piece]] = []
    for w, side in zip(term.windows, sides, strict=False):
        if side is None:
            return None
        low, high = side
        if low and w.stride:
            taps = Window(w.taps, 1, w.taps, stride=0, weights_per_tap=w.weights_per_tap)
            outputs = Window(w.outputs, w.outputs, weights_per_output=w.weights_per_output)
            pieces = Piece(w.taps, w.dilation, w.offset), Piece(w.outputs, w.stride)
            made.append(dict(enumerate(pieces, len(windows))))
            windows += [taps, outputs]
            copies += [1, 1]
            axes += [[Digit(w.taps, 0)], [*low, Digit(high, 0)]]
        else:
            made.append({len(windows): Piece(w.inputs, 1)})
            windows.append(w)
            copies.append(math.prod(digit.length for digit in low))
            axes.append([Digit(w.inputs, 0)])
            replicas += low
    order = [new for index in term.order for new in made[index]]
    # Axes that slide come first, where the result's own most often are.
    for index in sorted(order, key=lambda i: (windows[i].stride == 0, -order.index(i))):
        length = axes[index][-1].length
        axes[index][-1], stride = Digit(length, stride), stride * length
    unrolled = Contraction(tuple(windows), term.weights, tuple(order))
    layout = build(unrolled.input_shape, [axes[i] for i in order], result.slots, replicas)
    sources = [(term.windows[i].inputs, list(made[i].values())) for i in term.order]
    return layout and Arrangement(unrolled, layout, sources, tuple(copies))


def _cut(digits: list[Digit], stride: int) -> tuple[list[Digit], int] | None:
    """An axis' digits below the stride, which must be its least significant, and how many values
    the others have."""
    low, high = [], 1
    for number, digit in enumerate(digits, 1):
        below, ragged = divmod(stride, digit.stride)
        if digit.stride % stride == 0:
            high *= digit.length
        elif high > 1:
            return None
        elif (digit.length - 1) * digit.stride < stride:
            low.append(digit)
        elif ragged or (digit.length % below and number < len(digits)):
            return None
        else:
            low.append(Digit(below, digit.stride))
            high = -(-digit.length // below)
    fits = sum((length - 1) * step for length, step in low) < stride
    return (low, high) if fits else None


def _by_entries(
    matrix: csr_array, result: Layout, strides: list[int], room: int
) -> Iterator[Arrangement]:
    (height, width), counts = matrix.shape, np.diff(matrix.indptr)
    rows = np.repeat(np.asarray(result.places(), np.int64), counts)
    for stride in (stride for stride in strides if (counts.max() - 1) * stride < room):
        pairs, pair_of_entry = np.unique(
            rows % stride * width + matrix.indices, return_inverse=True
        )
        residue, column = np.divmod(pairs, width)
        position = (np.arange(pairs.size) - np.searchsorted(residue, residue)) * stride + residue
        if (size := int(position.max()) + 1) <= room:
            elements = np.full(size, ABSENT)
            elements[position] = column
            parts = (matrix.data, position[pair_of_entry], matrix.indptr)
            term = Sparse(csr_array(parts, shape=(height, size)))
            yield Arrangement(term, row_major(size, result.slots), elements)
            return
