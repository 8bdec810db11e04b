"""What a context or a model states of its bootstrapping."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .. import _native

# As the compiler counts noise: one slot in 25 million may be beyond it.
_DEVIATIONS = 12.0


@dataclass(frozen=True)
class Bootstrapping:
    """One bootstrap of up to `slots` values, whose error is below `2**-precision` of their bound.

    `failure` is the probability that it meets a multiple of the modulus that it cannot remove. The
    circuit covers every multiple that its sparse key can give, so that is zero.
    """

    slots: int
    precision: float
    key_bytes: int
    modulus_bits: int
    failure: float = 0.0


def describe(figures: _native.Figures | None) -> Bootstrapping | None:
    if figures is None:
        return None
    precision = round(-math.log2(figures.drift + _DEVIATIONS * figures.deviation), 1)
    modulus_bits = math.ceil(figures.modulus_bits)
    return Bootstrapping(figures.slots, precision, figures.key_bytes, modulus_bits)
