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
    """The real part of the sum of `harmonics[k] * exp(1j * k * angle * x)`, which is computed inside
    a bootstrap. `coefficients` are those of the same function as a Chebyshev series in `x / reach`.
    """

    harmonics: NDArray[np.complex128]
    angle: float

    @classmethod
    def of(cls, like: Polynomial, harmonics: NDArray[np.complex128], angle: float) -> Fourier:
        # The coefficients of exp(i w x) are below 2^-53 from this degree on.
        frequency = (len(harmonics) - 1) * angle * like.reach
        terms = math.ceil(frequency + 12 * frequency ** (1 / 3) + 12)
        nodes = np.cos((np.arange(terms) + 0.5) * np.pi / terms)
        values = np.polyval(harmonics[::-1], np.exp(1j * angle * like.reach * nodes)).real
        series = fft.dct(values, 2) / terms * np.r_[0.5, np.ones(terms - 1)]
        fields = like.operand, series, like.shape, like.label, like.reach
        return cls(*fields, harmonics=harmonics, angle=angle)

    @property
    def depth(self) -> int:
        return (len(self.harmonics) - 1).bit_length()

    def function(self, x: Array, limit: float = 1.0) -> Array:
        return super().function(x * (1 / self.reach), limit / self.reach * (1 + 2.0**-23))

    def slope(self, x: Array) -> Array:
        return super().slope(x * (1 / self.reach)) * (1 / self.reach)

    def accepted_values(self) -> Floats:
        grid = np.linspace(-self.reach, self.reach, 8 * len(self.coefficients))
        return self.function(grid, self.reach)


@dataclass(frozen=True, eq=False, kw_only=True)
class Composite(Polynomial):
    """`height + (x - kink) * g(x)`, for a function with two straight pieces. `g` is their slope: this
    node's own series, and then each of `later`. Planning takes it as those separate nodes."""

    later: tuple[Polynomial, ...]
    kink: float
    height: float

    def function(self, x: Array, limit: float = 1.0) -> Array:
        slopes = super().function(x, limit)
        for stage in self.later:
            slopes = stage.function(slopes)
        return np.asarray(self.height + (x - self.kink) * slopes)

    def slope(self, x: Array) -> Array:
        values, slopes = super().function(x, math.inf), super().slope(x)
        for stage in self.later:
            values, slopes = stage.function(values, math.inf), stage.slope(values) * slopes
        return np.asarray(values + (x - self.kink) * slopes)
