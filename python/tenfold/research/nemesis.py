"""Batches as multiples of one cached CKKS ciphertext."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._util.conversion import Floats, as_floats
from ..errors import RangeError
from .testbed import PRIME_BITS, PUBLISHED_DEGREE, Ciphertexts, Scheme, within

SCALE = 2.0**40
# Values times the square of the scale must stay well within the modulus of two primes.
MAX_VALUE = 2.0**16
MAX_SIGMA = 2.0**40


class Nemesis(Scheme):
    """Encrypts `batch` reals to a ciphertext, at ring degree 4096. Insecure.

    `base` is the public vector in the cached ciphertext, with magnitudes from 1/2 to 2, and `sigma`
    the deviation of the polynomial that is added last. From Zhao, arXiv 2412.14392.
    """

    def __init__(
        self,
        batch: int = PUBLISHED_DEGREE // 2,
        *,
        base: Any = None,
        sigma: float = 3.2,
        insecure: bool = False,
    ) -> None:
        super().__init__(2 * PRIME_BITS, insecure)
        self.batch = within(batch, "batch", 1, self.ring_degree // 2)
        self.base = (
            np.linspace(1, 2, self.batch) if base is None else as_floats(base, "base").copy()
        )
        sizes = np.abs(self.base)
        if self.base.shape != (self.batch,) or not ((sizes >= 0.5) & (sizes <= 2)).all():
            raise RangeError(f"base is unusable. Give {batch} numbers of magnitude 1/2 to 2.")
        if not (isinstance(sigma, int | float) and 0 < sigma <= MAX_SIGMA):
            raise RangeError(f"sigma is {sigma!r}. Give a positive number up to 2**40.")
        self.sigma = float(sigma)
        self.rebuild_cache()

    def rebuild_cache(self) -> None:
        """Step 1, precomputation: encrypts `base`."""
        self._cache = self._testbed.encrypt_slots(self.base, self.batch, SCALE)

    def _checked(self, values: Any) -> Floats:
        array = as_floats(values, "the tensor")
        if not (np.abs(array) <= MAX_VALUE).all():
            raise RangeError("a value is NaN, or beyond 2**16. Scale the tensor down.")
        return array

    def _factors(self, array: Floats) -> Floats:
        return array.reshape(-1) / np.tile(self.base, -(-array.size // self.batch))[: array.size]

    def reconstruct(self, values: Any) -> Ciphertexts:
        """Step 2: multiplies the cached ciphertext by each batch over `base`."""
        array = self._checked(values)
        products = self._testbed.multiply(self._cache, self._factors(array), self.batch, SCALE)
        return Ciphertexts(self, products, array.shape)

    def randomise(self, ciphertexts: Ciphertexts) -> Ciphertexts:
        """Step 3: adds a Gaussian polynomial to each ciphertext as a plaintext, in place."""
        self._testbed.add_noise(self._own(ciphertexts), self.sigma)
        return ciphertexts

    def encrypt(self, values: Any) -> Ciphertexts:
        """`reconstruct`, then `randomise`."""
        return self.randomise(self.reconstruct(values))

    def encrypt_afresh(self, values: Any) -> Ciphertexts:
        """The paper's baseline, which uses no cache: batched public-key CKKS."""
        array = self._checked(values)
        fresh = self._testbed.encrypt_slots(array.reshape(-1), self.batch, SCALE**2)
        return Ciphertexts(self, fresh, array.shape)

    def decrypt(self, ciphertexts: Ciphertexts) -> Floats:
        """The tensor, as floats."""
        values = self._testbed.decrypt_slots(self._own(ciphertexts), self.batch, SCALE**2)
        return values[: math.prod(ciphertexts.shape)].reshape(ciphertexts.shape)
