"""The attempts of a compilation, from the most ambitious to the least that is acceptable."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from tenfold.compiler.options import Options

from ..inputs import Inputs
from ..tails import Tails
from .intervals import Span

# To accept every input in range, an activation's interval may grow `_COVER` times, or
# `_ROOMY_COVER` times if a stated range goes beyond the samples. Where that is not enough it still
# grows `_COVER` times, unless it would need more than `_HOPELESS`.
_COVER, _ROOMY_COVER, _HOPELESS = 4.0, 64.0, 256.0
# Wider intervals may not take a server beyond this many bytes, unless `memory=` allows it. The
# first limit is for a stated range, and the second for a batch.
_RANGE_MEMORY, _BATCH_MEMORY = 4 << 30, 2 << 30
# Default goals that are out of reach first allow this many times their errors.
_EASE = 4.0


class Effort(NamedTuple):
    options: Options
    # The tails that the ranges leave room for. With None they keep close to the samples.
    tails: Tails | None
    # How many times their usual errors the default goals allow.
    ease: float = 1.0
    # How many times its usual width an activation's interval may take, towards refusing no input.
    cover: float = 1.0


Spans = Callable[[Effort], dict[int, Span]]


def efforts(options: Options, inputs: Inputs, spans: Spans) -> list[Effort]:
    """The attempts, in order. A stated tolerance is never eased, and a stated agreement only to the
    samples themselves."""
    wide, narrow = Effort(options, inputs.tails), Effort(options, None)
    usual = spans(wide)
    if not inputs.tails and spans(narrow) == usual:
        narrow = wide
    shortfall = max((span.shortfall for span in usual.values()), default=1.0)
    found = [*_covering(wide, inputs, shortfall), wide]
    if usual and not options.has_goal:
        found.append(wide._replace(ease=_EASE))
    if narrow is not wide:
        found.append(narrow)
    if options.tolerance is None:
        found.append(narrow._replace(ease=math.inf))
    return found


def _covering(usual: Effort, inputs: Inputs, shortfall: float) -> Iterator[Effort]:
    """Efforts to refuse nothing within a stated range. In a batch that is worth trying too, since
    one sample that is far beyond an activation's interval spoils its whole group."""
    options = usual.options
    if not (inputs.stated or (options.group_size > 1 and shortfall > 1)):
        return
    room = min(options.room, _RANGE_MEMORY if inputs.stated else _BATCH_MEMORY)
    frugal = usual._replace(options=replace(options, memory=options.memory or room))
    if shortfall <= (_ROOMY_COVER if inputs.roomy else _COVER):
        yield frugal._replace(cover=math.inf)
    if not _COVER < shortfall <= _HOPELESS:
        return
    if inputs.roomy:
        yield frugal._replace(cover=_COVER)
        if not options.has_goal:
            yield frugal._replace(cover=_COVER, ease=_EASE)
    elif inputs.tails and not inputs.stated:
        yield from (frugal._replace(cover=cover) for cover in (_COVER, _COVER / 2))
