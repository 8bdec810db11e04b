"""What the noise analysis asks of the scales, for a chain of primes to meet."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

# The tolerance in standard deviations. Rescaling noise in a slot is a product of two Gaussians, so
# its tail is Laplace's: exp(-12 * sqrt(2)) = 4e-8.
DEVIATIONS = 12.0
# Noise stays this far below each value's range, which keeps squares of noise negligible.
LINEAR_REGIME = 2.0**10


@dataclass(frozen=True)
class Need:
    """What one task asks of the scales."""

    # Its result needs a scale of `weight` times the deviation of its noise's coefficients.
    weight: float
    # The variance of those coefficients, without key switching.
    variance: float
    # How many times the noise of a key switch is added to that, as by a baby step.
    rotated: float
    # For each operand, the least scale of the matrix or the number that multiplies it.
    weight_scales: list[float]

    def scale(self, switching_variance: float) -> float:
        return self.weight * math.sqrt(self.variance + self.rotated * switching_variance)


@dataclass(frozen=True)
class Needs:
    tasks: list[Need]
    # By the task of each output or guard: the magnitude that must not wrap, and the one that cannot
    # be exceeded.
    outputs: dict[int, tuple[float, float]]
    # The most that a bootstrap may add to an angle, as a share of half a turn, and how many times
    # less the variance of its exponential counts.
    bootstrap_error: float = 0.0
    repeats: float = 1.0


def coarse(value: float) -> float:
    """Rounds up to half a bit: scales are public, and must not tell more of the samples."""
    return float(2.0 ** (np.ceil(2 * np.log2(max(value, 2.0**-200))) / 2))
