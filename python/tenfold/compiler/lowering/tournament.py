"""Maxima, as tournaments of `max(a, b) = (a + b) / 2 + |a - b| / 2`.

The identity is used as in Cheon et al. (ePrint 2019/417), with a fitted polynomial for `|x|`.
Each round is two contractions, for the means and for the differences, and one activation.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tenfold.errors import UnsupportedError

from ..ir import contractions
from ..ir.builder import Builder
from ..ir.curves import relu
from ..ir.matrices import Array, check_entries, check_weights
from ..ir.tensor import Tensor, Value
from ..ir.windows import Window

_HALF = np.asarray(0.5)
# A first round has a weight for each player and tap. With more taps, it gathers the players.
_MOST_TAPS = 64
_MOST_GATHERED = 1 << 21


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


def maximum_over(builder: Builder, x: Tensor, windows: Sequence[Window]) -> Tensor:
    """The largest element under the windows, one for each axis. None may hold only padding."""
    source, curve = builder.source(x)
    count = math.prod(window.taps for window in windows)
    if not (curve.activated and curve.direction):
        return _tournament(builder, x, windows)
    if curve.is_relu and count & (count - 1):
        # ReLU is a maximum with zero. Zero enters the tournament in a place that would be empty,
        # which saves the activation's whole depth.
        return _tournament(builder, source, windows, with_zero=True)
    # A monotone function commutes with the maximum, and after it runs on fewer values.
    if curve.direction > 0:
        return _tensor(builder.activate(_tournament(builder, source, windows), curve))
    negated = _tensor(builder.multiply(source, np.asarray(-1)))
    least = builder.multiply(_tournament(builder, negated, windows), np.asarray(-1))
    return _tensor(builder.activate(least, curve))


def candidates(windows: Sequence[Window]) -> Array:
    """By tap and then by output, the flat index that is read."""
    check_entries(math.prod(w.taps * w.outputs for w in windows))
    places = np.zeros((1, 1), np.int64)
    for w in windows:
        read = w.stride * np.arange(w.outputs) + w.dilation * _nearest_taps(w) + w.offset
        places = places[:, None, :, None] * w.inputs + read[:, None]
        places = places.reshape(len(places) * w.taps, -1)
    return places.reshape(-1, *(w.outputs for w in windows))


def check_compared(windows: Sequence[Window]) -> None:
    if (count := math.prod(w.taps * w.outputs for w in windows)) > _MOST_GATHERED:
        raise UnsupportedError(
            f"its windows hold {count:,} values to compare, and the limit for windows like these "
            "is 2**21. Use smaller or fewer windows, or an average."
        )


def _nearest_taps(window: Window) -> Array:
    """By tap and output, that tap or the nearest inside the input: twice is as good as once."""
    first, count = window.live_taps()
    return np.clip(np.arange(window.taps)[:, None], first, first + count - 1)


def _rounds(windows: Sequence[Window]) -> int:
    return (math.prod(window.taps for window in windows) - 1).bit_length()


def _is_whole(window: Window) -> bool:
    return window.dense and window.outputs == 1


def _tournament(
    builder: Builder, x: Tensor, windows: Sequence[Window], with_zero: bool = False
) -> Tensor:
    shape, batch = tuple(window.outputs for window in windows), x.batch
    if math.prod(w.taps for w in windows if not _is_whole(w)) > _MOST_TAPS:
        check_compared(windows)
    left = _merged(windows)
    picks = [w if w.taps == 1 else Window.same(w.inputs) for w in left]
    x = builder.move(contractions.pooling(picks), x, tuple(w.outputs for w in picks), None)
    left = [Window.same(w.outputs) if w.taps == 1 else w for w in left]
    while pending := [axis for axis, window in enumerate(left) if window.taps > 1]:
        # One axis at a time takes the fewest weights, but 5 by 5 would so take a round more.
        alone = (
            [axis]
            for axis in pending
            if _rounds([left[axis]]) + _rounds(left[:axis] + left[axis + 1 :]) == _rounds(left)
        )
        axes = next(alone, pending)
        heat = [w if axis in axes else Window.same(w.inputs) for axis, w in enumerate(left)]
        has_room = math.prod(w.taps for w in heat) < 1 << _rounds(heat)
        x = _heat(builder, x, heat, with_zero and has_room)
        with_zero = with_zero and not has_room
        left = [Window.same(w.outputs) if axis in axes else w for axis, w in enumerate(left)]
    return Tensor(shape, x.expression, batch)


def _merged(windows: Sequence[Window]) -> list[Window]:
    """Neighbouring axes as one, if both are taken whole or both are left alone."""
    merged = [Window.same(1)]
    for w in windows:
        last, size = merged[-1], merged[-1].inputs * w.inputs
        if _is_whole(last) and _is_whole(w):
            merged[-1] = Window.full(size, 1)
        elif last.elementwise and w.elementwise:
            merged[-1] = Window.same(size)
        else:
            merged.append(w)
    return merged


def _heat(builder: Builder, x: Tensor, windows: list[Window], with_zero: bool) -> Tensor:
    """All the rounds over these windows. The players lie along one axis, which each halves."""
    axis, *others = [axis for axis, window in enumerate(windows) if window.taps > 1]
    if not others and _is_whole(windows[axis]):
        x = replace(x, shape=tuple(window.inputs for window in windows))
    elif math.prod(window.taps for window in windows) > _MOST_TAPS:
        check_compared(windows)
        x, axis = builder.gather(x, candidates(windows), None), 0
    else:
        x, axis, with_zero = _first_round(builder, x, windows, with_zero), 0, False
    while (players := x.shape[axis] + with_zero) > 1:
        # Zero is the player past the end. One with no opponent keeps its whole value.
        pairs, winners, with_zero = players // 2, (players + 1) // 2, False
        weights = np.full((winners if players % 2 else 1, 2), 0.5)
        weights[pairs:] = 1.0, 0.0
        mixes = []
        for count, kernel in ((winners, weights), (pairs, np.array([[0.5, -0.5]]))):
            pairing = Window(x.shape[axis], count, 2, dilation=winners)
            matrix = contractions.weighted(
                contractions.along(x.shape, axis, pairing),
                kernel.reshape((1, 1) * axis + kernel.shape + (1, 1) * (len(x.shape) - axis - 1)),
            )
            mixes.append(builder.transform(matrix, x, matrix.output_shape, None))
        x = _winners(builder, mixes[0], mixes[1], axis)
    return x


def _first_round(builder: Builder, x: Tensor, windows: list[Window], with_zero: bool) -> Tensor:
    """A convolution with a filter for each pair of taps, whose results make a new first axis."""
    taps = math.prod(window.taps for window in windows)
    check_weights(taps**2 * math.prod(w.outputs for w in windows if any(w.padding)), 24)
    # For each axis: by player, output and tap, whether that tap is the player. Padding is zero,
    # which does no harm if zero takes part anyway.
    picks = (
        np.eye(w.taps)[_nearest_taps(w)]
        if any(w.padding) and not with_zero
        else np.eye(w.taps)[:, None]
        for w in windows
    )
    players = functools.reduce(_every_pair, picks)
    players = np.concatenate([players, np.zeros_like(players[: int(with_zero)])])
    pairs, winners = len(players) // 2, (len(players) + 1) // 2
    opponents = np.concatenate([players[winners:], players[pairs:winners]])
    mixes = []
    for kernel in (players[:winners] + opponents, players[:pairs] - opponents[:pairs]):
        matrix = contractions.weighted([Window.full(1, len(kernel)), *windows], kernel[:, None] / 2)
        mixes.append(builder.transform(matrix, x, matrix.output_shape, None))
    return _winners(builder, mixes[0], mixes[1], 0)


def _every_pair(first: Array, second: Array) -> Array:
    both = np.moveaxis(np.multiply.outer(first, second), first.ndim, 1)
    return both.reshape(-1, *both.shape[2:])


def _winners(builder: Builder, means: Tensor, halves: Tensor, axis: int) -> Tensor:
    """From the mean of each pair and of each player with no opponent, and half each difference."""
    means, distances = (
        _tensor(builder.materialise(means)),
        _tensor(builder.activate(halves, np.abs)),
    )
    room = contractions.along(halves.shape, axis, Window(halves.shape[axis], means.shape[axis]))
    placed = builder.move(contractions.pooling(room), distances, means.shape, None)
    return _tensor(builder.add(means, placed))


def _tensor(x: Value) -> Tensor:
    assert isinstance(x, Tensor)
    return x
