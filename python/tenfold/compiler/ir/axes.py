"""The same contraction over other axes: split, merged, or in its simplest form."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from .contractions import dense
from .linear import Contraction, Linear, Sparse
from .strided import view
from .windows import Window

# Folding gives each window three axes, and NumPy 1 allows 32.
MAX_WINDOWS = 10
# Evaluation pads the operand. Beyond this many times the operand and the result, and this many
# elements, the windows are so far apart that a sparse matrix is smaller.
_PADDING_GROWTH, _PADDING_FREE = 16, 1 << 16


def simplified(matrix: Linear) -> Linear:
    """With no tap that is always outside, and as few elementwise and dense windows as can be.

    Windows that slide or move are not merged, since a layout can follow them only along one axis.
    """
    if not matrix.uses:
        return Sparse(csr_array(matrix.shape))
    if not isinstance(matrix, Contraction):
        is_full = matrix.uses == math.prod(matrix.shape)
        return simplified(dense(matrix.sparse().toarray())) if is_full else matrix
    simple = _trimmed(
        matrix if matrix.windows else Contraction((Window.same(1),), matrix.weights, (0,))
    )
    while (fewer := _merged_once(simple)) is not None:
        simple = fewer
    padded = math.prod(w.inputs + sum(w.padding) for w in simple.windows)
    is_scattered = padded > _PADDING_GROWTH * sum(simple.shape) + _PADDING_FREE
    return Sparse(simple.sparse()) if is_scattered or len(simple.windows) > MAX_WINDOWS else simple


def read_axes(c: Contraction) -> list[int]:
    """The windows of the operand's axes, leaving out those of length 1."""
    return [index for index in c.order if c.windows[index].inputs > 1]


def written_axes(c: Contraction) -> list[int]:
    return [index for index, window in enumerate(c.windows) if window.outputs > 1]


def aligned(
    first: Contraction, second: Contraction, *, reads: bool
) -> tuple[Contraction, Contraction] | None:
    """The two, so that the result of `second` has the axes of the operand of `first` if that
    `reads` it, and else those of its result. None if their windows cannot be cut so."""
    pair, sides, done = [first, second], (reads, False), 0
    while done < len(written_axes(pair[1])):
        axes = [read_axes(pair[0]) if reads else written_axes(pair[0]), written_axes(pair[1])]
        windows = [c.windows[indices[done]] for c, indices in zip(pair, axes, strict=True)]
        lengths = [w.inputs if side else w.outputs for w, side in zip(windows, sides, strict=True)]
        long, short = (0, 1) if lengths[0] > lengths[1] else (1, 0)
        inner, rest = divmod(lengths[long], lengths[short])
        if lengths[0] == lengths[1]:
            done += 1
        elif not rest and (parts := _halves(windows[long], inner, sides[long])):
            pair[long] = _split(pair[long], axes[long][done], parts)
        elif merged := _merged(pair[short], *axes[short][done : done + 2]):
            pair[short] = merged
        else:
            return None
    return pair[0], pair[1]


def reordered(c: Contraction, windows: Sequence[int], order: Sequence[int]) -> Contraction:
    """With these of its windows, for the result and for the operand."""
    kept = tuple(c.windows[index] for index in windows)
    return Contraction(kept, c.weights, tuple(map(windows.index, order)))


def _trimmed(c: Contraction) -> Contraction:
    windows, start, is_cut = [], 0, False
    for w in c.windows:
        first, taps = 0, w.taps
        if any(w.padding):
            firsts, counts = w.live_taps()
            first = int(firsts[counts > 0].min())
            taps = int((firsts + counts)[counts > 0].max()) - first
        start, is_cut = start + first * w.weights_per_tap, is_cut or taps < w.taps
        windows.append(_plain(w._replace(taps=taps, offset=w.offset + first * w.dilation)))
    c = Contraction(tuple(windows), c.weights[start:], c.order)
    kept = [index for index, w in enumerate(windows) if w.inputs * w.outputs > 1] or [0]
    c = reordered(c, kept, [index for index in c.order if index in kept])
    return _repacked(c) if is_cut else c


def _plain(w: Window) -> Window:
    """With one spelling for the steps that are never taken."""
    w = w._replace(stride=0, weights_per_output=0) if w.outputs == 1 else w
    return w._replace(dilation=1, weights_per_tap=0) if w.taps == 1 else w


def _packed_windows(c: Contraction) -> tuple[Window, ...]:
    """Its windows, for weights that are row-major over the outputs and then the taps."""
    windows, step = list(c.windows), 1
    for index in reversed(c.order):
        if (w := windows[index]).weights_per_tap:
            windows[index], step = w._replace(weights_per_tap=step), step * w.taps
    for index in reversed(range(len(windows))):
        if (w := windows[index]).weights_per_output:
            windows[index], step = w._replace(weights_per_output=step), step * w.outputs
    return tuple(windows)


def _repacked(c: Contraction) -> Contraction:
    loops = [(w.outputs, w.weights_per_output) for w in c.windows]
    loops += [(c.windows[i].taps, c.windows[i].weights_per_tap) for i in c.order]
    kernel = view(c.weights, [n for n, step in loops if step], [step for _, step in loops if step])
    return Contraction(_packed_windows(c), np.ravel(kernel), c.order)


def _merged_once(c: Contraction) -> Contraction | None:
    pairs = itertools.permutations(range(len(c.windows)), 2)
    for i, j in sorted(pairs, key=lambda pair: abs(pair[0] - pair[1])):
        a, b = c.windows[i], c.windows[j]
        alike = (a.elementwise and b.elementwise) or (a.dense and b.dense)
        if alike and (merged := _merged(c, i, j)):
            return merged
    return None


def _merged(c: Contraction, i: int, j: int) -> Contraction | None:
    """With one window for window `i` and window `j` inside it, if one can do the same."""
    for axes in (read_axes(c), written_axes(c)):
        if i in axes and j in axes and axes.index(j) != axes.index(i) + 1:
            return None
    a, b = c.windows[i], c.windows[j]
    if (window := _joined(a, b)) is None:
        # Perhaps only the order of the weights is in the way.
        packed = _packed_windows(c)
        if (window := _joined(packed[i], packed[j])) is None:
            return None
        c = _repacked(c)
    # It takes the place of whichever of the two has an axis there.
    written, read = i if a.outputs > 1 else j, i if a.inputs > 1 else j
    c = replace(c, windows=(*c.windows[:written], window, *c.windows[written + 1 :]))
    order = [written if k == read else k for k in c.order if k != i + j - read]
    return reordered(c, [k for k in range(len(c.windows)) if k != i + j - written], order)


def _joined(a: Window, b: Window) -> Window | None:
    def steps(lengths: tuple[int, int], outer: list[int], inner: list[int]) -> list[int] | None:
        """Of one loop in place of two, through the operand and through the weights."""
        if lengths[1] == 1:
            return outer
        return inner if lengths[0] == 1 or outer == [x * lengths[1] for x in inner] else None

    outputs = steps(
        (a.outputs, b.outputs),
        [a.stride * b.inputs, a.weights_per_output],
        [b.stride, b.weights_per_output],
    )
    taps = steps(
        (a.taps, b.taps),
        [a.dilation * b.inputs, a.weights_per_tap],
        [b.dilation, b.weights_per_tap],
    )
    # The inner window's padding would reach into the next row.
    if outputs is None or taps is None or any(b.padding):
        return None
    counts = a.inputs * b.inputs, a.outputs * b.outputs, a.taps * b.taps
    offset = a.offset * b.inputs + b.offset
    return _plain(Window(*counts, outputs[0], taps[0], offset, outputs[1], taps[1]))


def _halves(w: Window, inner: int, reads: bool) -> tuple[Window, Window] | None:
    """An outer and an inner window, the inner with so many inputs if it `reads`, else outputs."""
    per_output, per_tap = w.weights_per_output, w.weights_per_tap
    if w.stride == 0 and not reads:
        outer = w._replace(outputs=w.outputs // inner, weights_per_output=per_output * inner)
        return _plain(outer), Window(1, inner, stride=0, weights_per_output=per_output)
    if w.inputs % inner or w.offset % inner:
        return None
    outer = w._replace(inputs=w.inputs // inner, offset=w.offset // inner)
    if w.dilation == 1 and not (w.stride % inner or w.taps % inner):
        outer = outer._replace(
            taps=w.taps // inner, stride=w.stride // inner, weights_per_tap=per_tap * inner
        )
        if reads:
            return _plain(outer), Window.full(inner, 1)._replace(weights_per_tap=per_tap)
    elif w.stride == 1 and w.outputs % inner == 0 and (w.taps == 1 or w.dilation % inner == 0):
        outer = outer._replace(
            outputs=w.outputs // inner,
            dilation=w.dilation // inner,
            weights_per_output=per_output * inner,
        )
        return _plain(outer), Window.same(inner)._replace(weights_per_output=per_output)
    return None


def _split(c: Contraction, index: int, parts: tuple[Window, Window]) -> Contraction:
    order = ((k, k + 1) if k == index else (k + (k > index),) for k in c.order)
    windows = (*c.windows[:index], *parts, *c.windows[index + 1 :])
    return Contraction(windows, c.weights, tuple(itertools.chain(*order)))
