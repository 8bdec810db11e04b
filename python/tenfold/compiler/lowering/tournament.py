"""Maxima, as tournaments of `max(a, b) = (a + b) / 2 + |a - b| / 2`.

The identity is used as in Cheon et al. (ePrint 2019/417), with a fitted polynomial for `|x|`.

A matrix costs a product for each distinct distance that it moves an element. Closing the gaps that
a stride leaves, along all axes at once, moves every element by a distance of its own. So each round
closes those of one axis, innermost first, and its vectors keep the others as zeros.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import fft

from ..ir.builder import Builder
from ..ir.curves import relu
from ..ir.matrices import ABSENT, Array, picking_matrix
from ..ir.tensor import MAX_ELEMENTS, Batch, Tensor, Value

_HALF = np.asarray(0.5)


def maximum(builder: Builder, operands: Sequence[Value]) -> Value:
    """The elementwise maximum of tensors and constants."""
    fused = builder.fuse(_largest, *operands, rising=True)
    if fused is not None:
        return fused
    players: list[Value] = [x for x in operands if isinstance(x, Tensor)]
    if constants := [x for x in operands if not isinstance(x, Tensor)]:
        players.append(maximum(builder, constants))
    while len(players) > 1:
        pairs = zip(players[::2], players[1::2], strict=False)
        players = [_larger(builder, a, b) for a, b in pairs] + players[len(players) & ~1 :]
    return players[0]


def _largest(*operands: Array) -> Array:
    return np.asarray(np.max(np.broadcast_arrays(*operands), axis=0))


def _larger(builder: Builder, a: Value, b: Value) -> Value:
    fused = builder.fuse(_largest, a, b, rising=True)
    if fused is not None:
        return fused
    if not isinstance(b, Tensor):
        return builder.add(builder.activate(builder.subtract(a, b), relu, rising=True), b)
    distance = builder.activate(builder.subtract(a, b), np.abs)
    return builder.multiply(builder.add(builder.materialise(builder.add(a, b)), distance), _HALF)


def maximum_over(builder: Builder, x: Tensor, windows: Array, batch: Batch | None) -> Value:
    """The largest of the elements of `x` at `windows[0]`, `windows[1]` and so on."""
    source, curve = builder.source(x)
    if not (curve.activated and curve.direction):
        return _tournament(builder, x, windows, batch)
    if curve.is_relu and len(windows) & (len(windows) - 1):
        # ReLU is a maximum with zero. Zero enters the tournament in a place that would be empty,
        # which saves the activation's whole depth.
        zero = np.full_like(windows[:1], ABSENT)
        return _tournament(builder, source, np.concatenate([windows, zero]), batch)
    # A monotone function commutes with the maximum, and after it runs on fewer values.
    if curve.direction > 0:
        return builder.activate(_tournament(builder, source, windows, batch), curve)
    negated = builder.multiply(source, np.asarray(-1))
    assert isinstance(negated, Tensor)
    least = builder.multiply(_tournament(builder, negated, windows, batch), np.asarray(-1))
    return builder.activate(least, curve)


def _tournament(builder: Builder, x: Tensor, places: Array, batch: Batch | None) -> Tensor:
    shape = places.shape[1:]
    axes = [axis for axis in reversed(range(len(shape))) if shape[axis] > 1]
    strides = {axis: int(np.diff(places, axis=axis + 1).max()) for axis in axes}
    rounds = (len(places) - 1).bit_length()
    # The first round is folded with the layer before, so it moves nothing if the others suffice.
    for closed in range(1 - max(rounds - len(axes), 0), rounds + 1)[:rounds]:
        pairs, winners = len(places) // 2, (len(places) + 1) // 2
        kept = {axis: strides[axis] for axis in axes[max(closed, 0) :]}
        rows = _spaced(shape, kept)
        # Interleaving takes time and memory in proportion to the span, so that is checked first.
        if rows.max() >= MAX_ELEMENTS or (rows := _interleave(rows, winners)).max() >= MAX_ELEMENTS:
            rows = _interleave(_spaced(shape, {}), winners)
        # A value with no opponent is paired with itself.
        first, second = places[:winners], np.concatenate([places[winners:], places[pairs:winners]])
        size = int(rows.max()) + 1
        mean = _mix(builder, x, rows, first, second, 0.5, size)
        half = _mix(builder, x, rows[:pairs], first[:pairs], second[:pairs], -0.5, size)
        result = builder.add(builder.materialise(mean), builder.activate(half, np.abs))
        assert isinstance(result, Tensor)
        x, places = result, rows
    return builder.gather(x, places[0], batch)


def _mix(
    builder: Builder, x: Tensor, rows: Array, first: Array, second: Array, weight: float, size: int
) -> Value:
    """`x[first] / 2 + weight * x[second]` at `rows`, and zero elsewhere."""
    columns = np.full((size, 2), ABSENT)
    columns[rows] = np.stack([first, second], axis=-1)
    matrix = picking_matrix(np.array([0.5, weight]), columns, x.size)
    return builder.linear(matrix, x, (size,), None)


def _spaced(shape: tuple[int, ...], strides: dict[int, int]) -> Array:
    """Row-major positions, but with at least these strides on these axes."""
    places = np.zeros((), np.int64)
    for axis in reversed(range(len(shape))):
        stride = max(strides.get(axis, 0), int(places.max()) + 1)
        places = np.add.outer(np.arange(shape[axis]) * stride, places)
    return places


def _interleave(places: Array, count: int) -> Array:
    """`count` copies of the positions, each shifted to the first gaps that it fits in."""
    if places.max() + 1 == places.size:
        # A dense block has no gaps, and the search below is quadratic.
        return np.asarray(np.add.outer(np.arange(count) * places.size, places))
    pattern = np.zeros(int(places.max()) + 1)
    pattern[places] = 1
    length = fft.next_fast_len(2 * len(pattern), real=True)
    overlaps = fft.irfft(np.abs(fft.rfft(pattern, length)) ** 2, length)
    collides = overlaps[: len(pattern)] > 0.5
    # From the latest shift on, those at which a copy would meet an earlier one.
    barred, shifts = np.zeros(len(pattern) + 1, bool), [0]
    for _ in range(count - 1):
        barred[:-1] |= collides
        step = int(barred.argmin())
        barred = np.concatenate([barred[step:], np.zeros(step, bool)])
        shifts.append(shifts[-1] + step)
    return np.asarray(np.add.outer(np.array(shifts), places))
