"""The layouts that are worth trying for a value. They follow from the windows, never the weights.

A matrix costs a diagonal for each distinct distance that it moves an element. Closing the gaps that
a stride leaves would move every element by a distance of its own. So the pixels stay where they
are, and further channels are *multiplexed* into the gaps (Lee et al., ePrint 2021/1688). The
convolution itself writes them there, at no further depth, as in Orion (arXiv 2311.03470).
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from tenfold.compiler.ir.linear import Contraction
from tenfold.compiler.ir.windows import Window

from .digits import Digit, Layout, as_operand, build, digits_of, from_windows, padded

# No value has more positions than this many digits of length two can spell.
_BITS = 24


def padded_results(term: Contraction, slots: int) -> list[Layout]:
    axes = _padded_orders(term, term.output_shape, range(len(term.windows)))
    return list(filter(None, (build(term.output_shape, digits, slots) for digits in axes)))


def padded_operands(term: Contraction, slots: int) -> list[Layout]:
    axes = _padded_orders(term, [window.inputs for window in term.windows], term.order)
    return list(filter(None, (from_windows(term, digits, slots) for digits in axes)))


def for_products(shape: Sequence[int], slots: int) -> list[Layout]:
    """For either side of a product of two values: every axis padded to a power of two, so that rows
    wrap round as the slots do, and a large matrix cut into tiles that are nearly square."""
    lengths = [padded(length) for length in shape]
    axes = [[Digit(length, math.prod(lengths[at + 1 :]))] for at, length in enumerate(shape)]
    found = [build(shape, axes, slots)]
    if len(shape) > 1 and lengths[-2] * lengths[-1] > slots:
        columns = min(lengths[-1], max(padded(math.isqrt(slots)), slots // lengths[-2]))
        rows, across = slots // columns, -(-shape[-1] // columns)
        matrix = slots * across * -(-shape[-2] // rows)
        stack = shape[:-2]
        axes = [[Digit(n, matrix * math.prod(stack[at + 1 :]))] for at, n in enumerate(stack)]
        axes.append([Digit(rows, columns), Digit(shape[-2], slots * across)])
        axes.append([Digit(columns, 1), Digit(across, slots)])
        found.append(build(shape, axes, slots))
    return list(filter(None, found))


def _padded_orders(
    term: Contraction, lengths: Sequence[int], order: Sequence[int]
) -> Iterator[list[list[Digit]]]:
    """Digits by window, with every axis padded to a power of two, so that each ciphertext holds a
    tile. The axes are in their own order, or those that the weights mix are slowest or fastest. A
    rotation along the slowest wraps round as that axis does, which halves its diagonals."""
    dense = [index for index in order if term.windows[index].stride == 0]
    others = [index for index in order if index not in dense]
    for axes in dict.fromkeys(map(tuple, (order, dense + others, others + dense))):
        strides, stride = {}, 1
        for index in reversed(axes):
            strides[index], stride = stride, stride * padded(lengths[index])
        yield [[Digit(length, strides[index])] for index, length in enumerate(lengths)]


def following(term: Contraction, operand: Layout) -> list[Layout]:
    """Layouts of the result in which elements stay near those that they are made of.

    Axes that slide keep their places, and the others fill what is left: every gap, or only as many
    as it takes to need no more ciphertexts than that.
    """
    source = as_operand(operand, term)
    if source is None:
        return []
    windows, old, slots = term.windows, digits_of(source), operand.slots
    live = [index for index, window in enumerate(windows) if window.outputs > 1]
    fillers = [i for i in live if not old[i] or _is_free(windows[i])]
    alike = [i for i in live if windows[i].elementwise]
    if alike and not fillers:
        fillers = [max(alike, key=lambda index: max(digit.stride for digit in old[index]))]
    axes = [_slid(window, digits) for window, digits in zip(windows, old, strict=True)]
    pinned = [_rows(windows[i], own) if i in fillers else own for i, own in enumerate(axes)]
    gaps, top = _gaps(list(itertools.chain(*pinned)))
    above = [Digit(2, top << bit) for bit in range(_BITS)]

    def filled(skipped: int) -> Layout | None:
        places, digits = iter(gaps[skipped:] + above), list(axes)
        for index in reversed(fillers):
            own, first = list[Digit](), pinned[index]
            while math.prod(digit.length for digit in first + own) < windows[index].outputs:
                own.append(next(places))
            own = _kept(own, old[index][len(first) :]) if windows[index].stride else own
            digits[index] = first + own
        return build(term.output_shape, digits, slots)

    found = list(filter(None, map(filled, range(len(gaps) + 1))))
    fewest = min((layout.ciphertexts for layout in found), default=0)
    found = [layout for layout in found if layout.ciphertexts == fewest]
    unmoved = build(term.output_shape, axes, slots) if all(old[i] for i in live) else None
    return [*found[:1], *found[1:][-1:], *filter(None, [unmoved])]


def _is_free(window: Window) -> bool:
    """Whether its outputs may go anywhere, as channels do: all are alike, or only shifted."""
    return window.stride == 0 or (window.taps == window.stride == 1 and not window.elementwise)


def _rows(window: Window, digits: list[Digit]) -> list[Digit]:
    """The digits that must stay, where an elementwise axis has rows of an odd length within it."""
    odd = [number for number, (length, _) in enumerate(digits[:-1], 1) if length < padded(length)]
    return digits[: max(odd, default=0) * window.elementwise]


def _slid(window: Window, digits: list[Digit]) -> list[Digit]:
    """The digits that leave each output where its inputs are."""
    skip, left, kept = max(abs(window.stride), 1), window.outputs, []
    for number, (length, stride) in enumerate(digits, 1):
        step = skip if number == len(digits) else math.gcd(length, skip)
        own = left if number == len(digits) else min(left, length // step)
        kept += [Digit(own, stride * step)] * (own > 1)
        skip, left = skip // step, -(-left // own)
    return kept


def _gaps(taken: list[Digit]) -> tuple[list[Digit], int]:
    """The digits that fit between these, lowest first, and a power of two that is beyond all."""
    gaps, end = [], 1
    for length, stride in sorted(taken, key=lambda digit: digit.stride):
        counts = range(max(stride // end, 1), 0, -1)
        count = next(count for count in counts if stride % count == 0)
        gaps += _bits(Digit(count, stride // count))
        end = stride * length
    return gaps, padded(end)


def _bits(digit: Digit) -> list[Digit]:
    """The same digit as several of length two, and then what is left."""
    length, stride, bits = *digit, []
    while length % 2 == 0:
        bits.append(Digit(2, stride))
        length, stride = length // 2, stride * 2
    return bits + [Digit(length, stride)] * (length > 1)


def _kept(places: list[Digit], old: list[Digit]) -> list[Digit]:
    """The places, in the order that leaves as many digits as it can where they were."""
    whole = [*old[:-1], *(Digit(padded(length), stride) for length, stride in old[-1:])]
    bits = [bit for digit in whole for bit in _bits(digit)][: len(places)]
    spare = iter([place for place in places if place not in bits])
    return [bit if bit in places else next(spare) for bit in bits] + list(spare)


def preceding(term: Contraction, result: Layout) -> Layout | None:
    """The layout of the operand that lines up with the result. A stride deals its axis out into
    phases, each of which lies as the result does."""
    target = result.reshape(term.output_shape)
    if target is None:
        return None
    windows, digits = term.windows, digits_of(target)
    slides = [bool(window.stride and own) for window, own in zip(windows, digits, strict=True)]
    kept = itertools.chain.from_iterable(itertools.compress(digits, slides))
    top, axes = padded(max((length * stride for length, stride in kept), default=1)), {}
    for index in reversed(term.order):
        length = abs(windows[index].stride) if slides[index] else windows[index].inputs
        axes[index] = [Digit(length, top), *(digits[index] if slides[index] else ())]
        top *= length
    return from_windows(term, [axes[index] for index in range(len(windows))], result.slots)
