"""What a context or a model states of its bootstrapping."""

from __future__ import annotations

import math
from dataclasses import dataclass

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


def describe(figures: tuple[int, float, float, int, float] | None) -> Bootstrapping | None:
    if figures is None:
        return None
    slots, drift, deviation, key_bytes, modulus_bits = figures
    precision = round(-math.log2(drift + _DEVIATIONS * deviation), 1)
    return Bootstrapping(slots, precision, key_bytes, math.ceil(modulus_bits))
