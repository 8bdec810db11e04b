"""A window: what a contraction does along one axis."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .matrices import Array


class Window(NamedTuple):
    """Output `o` sums, over the taps `t`, the input at `stride * o + dilation * t + offset`.

    An index outside the input gives no term. The term's weight is at `o * weights_per_output +
    t * weights_per_tap`, summed over all windows. No two taps read the same input.
    """

    inputs: int
    outputs: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    offset: int = 0
    weights_per_output: int = 0
    weights_per_tap: int = 0

    @classmethod
    def same(cls, length: int) -> Window:
        """Each output reads its own input."""
        return cls(length, length)

    @classmethod
    def full(cls, inputs: int, outputs: int) -> Window:
        """Each output reads every input."""
        return cls(inputs, outputs, inputs, stride=0)

    @property
    def elementwise(self) -> bool:
        moves = self.offset or (self.outputs > 1 and self.stride != 1)
        return self.inputs == self.outputs and self.taps == 1 and not moves

    @property
    def dense(self) -> bool:
        moves = self.offset or (self.outputs > 1 and self.stride)
        return self.taps == self.inputs and (self.taps == 1 or self.dilation == 1) and not moves

    @property
    def reach(self) -> tuple[int, int]:
        """The least and the greatest index that it reads, padding included."""
        moves = self.stride * (self.outputs - 1), self.dilation * (self.taps - 1)
        low, high = sum(min(move, 0) for move in moves), sum(max(move, 0) for move in moves)
        return self.offset + low, self.offset + high

    @property
    def padding(self) -> tuple[int, int]:
        """How far it reads before the input, and after it."""
        low, high = self.reach
        return max(-low, 0), max(high + 1 - self.inputs, 0)

    def live_taps(self) -> tuple[Array, Array]:
        """By output, the first tap that is inside the input, and how many are."""
        starts = self.offset + self.stride * np.arange(self.outputs, dtype=np.int64)
        if self.dilation < 0:
            starts = self.inputs - 1 - starts
        step = abs(self.dilation) or 1
        first = np.clip(-(starts // step), 0, self.taps)
        return first, np.clip(-((starts - self.inputs) // step), 0, self.taps) - first

    @property
    def uses(self) -> int:
        """The pairs of an output and a tap that give a term."""
        return int(self.live_taps()[1].sum()) if any(self.padding) else self.outputs * self.taps

    def terms(self) -> tuple[Array, Array, Array]:
        """The output, the tap and the input of each such pair."""
        first, count = self.live_taps()
        output = np.repeat(np.arange(self.outputs), count)
        tap = np.arange(len(output)) + (first + count - np.cumsum(count))[output]
        return output, tap, self.stride * output + self.dilation * tap + self.offset
