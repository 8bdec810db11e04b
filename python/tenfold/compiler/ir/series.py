"""What stands for an activation besides one Chebyshev series: a Fourier series, or a composite."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from tenfold._util.conversion import Floats

from .graph import Polynomial
from .matrices import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Fourier(Polynomial):
    """The real part of the sum of `harmonics[k] * exp(1j * k * angle * x)`, which is computed
    inside a bootstrap. `coefficients` are those of the same function on [-1, 1] as a Chebyshev
    series, which is quicker in the clear."""

    harmonics: NDArray[np.complex128]
    angle: float

    @classmethod
    def of(cls, like: Polynomial, harmonics: NDArray[np.complex128], angle: float) -> Fourier:
        # The coefficients of exp(i w x) are below 2^-53 from this degree on.
        frequency = (len(harmonics) - 1) * angle
        terms = math.ceil(frequency + 12 * frequency ** (1 / 3) + 12)
        nodes = np.cos((np.arange(terms) + 0.5) * np.pi / terms)
        values = _sum(harmonics, angle * nodes)
        series = fft.dct(values, 2) / terms * np.r_[0.5, np.ones(terms - 1)]
        fields = like.operand, series, like.shape, like.label, like.reach
        return cls(*fields, harmonics=harmonics, angle=angle)

    @property
    def depth(self) -> int:
        return (len(self.harmonics) - 1).bit_length()

    def function(self, x: Array, limit: float = 1.0) -> Array:
        values = super().function(x)
        if limit > 1 and (beyond := (np.abs(x) > 1) & (np.abs(x) <= limit)).any():
            values[beyond] = _sum(self.harmonics, self.angle * x[beyond])
        return values

    def slope(self, x: Array) -> Array:
        return super().slope(x.clip(-1, 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class Stage(Polynomial):
    """One polynomial of a composite, as a node. The product that ends the composite is `distance`
    nodes further on, and `gain` is the most that it moves with this node's value."""

    distance: int
    gain: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Composite(Polynomial):
    """`height + (x - kink) * g(x)`, for a function with two straight pieces. `g` is their slope:
    this node's own series, and then each of `later`. Planning takes it as those separate nodes."""

    later: tuple[Polynomial, ...]
    kink: float
    height: float

    def function(self, x: Array, limit: float = 1.0) -> Array:
        slopes = super().function(x, limit)
        for stage in self.later:
            slopes = stage.function(slopes)
        return np.asarray(self.height + (x - self.kink) * slopes)

    def stages(self, first: int) -> list[Stage]:
        """As nodes, of which the first will have this number."""
        series = [Polynomial(self.operand, self.coefficients, self.shape, self.label, self.reach)]
        series += self.later
        x = np.cos(np.linspace(0, np.pi, math.prod(len(own.coefficients) for own in series) + 1))
        values, slopes = x, list[Array]()
        for own in series:
            values, slopes = own.function(values, math.inf), [*slopes, own.slope(values)]
        stages, pulled = list[Stage](), x - self.kink
        for index, own in reversed(list(enumerate(series))):
            operand, gain = (
                first + index - 1 if index else self.operand,
                float(np.abs(pulled).max()),
            )
            fields = operand, own.coefficients, own.shape, own.label, own.reach, own.guarded
            stages.insert(0, Stage(*fields, distance=len(series) - index, gain=gain))
            pulled = pulled * slopes[index]
        return stages

    def slope(self, x: Array) -> Array:
        values, slopes = super().function(x, math.inf), super().slope(x)
        for stage in self.later:
            values, slopes = stage.function(values, math.inf), stage.slope(values) * slopes
        return np.asarray(values + (x - self.kink) * slopes)


def _sum(harmonics: NDArray[np.complex128], angles: Array) -> Floats:
    return np.asarray(np.polyval(harmonics[::-1], np.exp(1j * angles)).real, np.float64)
