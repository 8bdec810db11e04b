"""Arrays of integers and fixed-point numbers, on BFV."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._util.conversion import whole_number
from .._util.security import security_level
from ..errors import DepthError, MissingKeyError, RangeError, UnsupportedError
from . import fixed_point
from .array import EncryptedArray
from .context import BaseContext, prime_list
from .packing import Packing, reserve_copy
from .vector import NativeVector, Plain


class Operand(NamedTuple):
    """Plain integers, as the core takes them."""

    words: fixed_point.Words
    decimals: int


def _too_fine(what: str, decimals: int) -> RangeError:
    return RangeError(
        f"{what} holds a value that decimals={decimals} cannot represent exactly. Round it first, "
        f"as with np.round(values, {decimals}), or use an ExactContext with more decimals."
    )


def _as_operand(values: Plain, most_decimals: int) -> Operand:
    if (scaled := fixed_point.least_decimals(values, most_decimals)) is None:
        raise _too_fine("a plain operand", most_decimals)
    return Operand(fixed_point.to_words(scaled[0]), scaled[1])


def _primes_if_given(values: Any, name: str) -> list[int] | None:
    return None if values is None else prime_list(values, name)


class ExactVector(NativeVector["ExactVector"]):
    __slots__ = ()

    def _result(self, native: _native.Vector) -> ExactVector:
        return ExactVector(native)

    def _operand(self, values: Plain) -> Operand:
        return _as_operand(values, self.native.context.exact_settings["decimals"])

    def as_condition(self, packing: Packing) -> ExactVector:
        try:
            # This is zero for 0 and for 1 alike, so the key's holder does not learn which.
            flags = self.multiply(self).subtract(self)
        except (DepthError, MissingKeyError):
            flags = self
        return ExactVector(self.native.provided(flags.native))


class ExactContext(BaseContext):
    """Makes a secret key, and the parameters for computing with it on integers, without error.

    `depth` is how many products of encrypted values may follow one another; there is room for one
    plain product or rearrangement besides. `bound` is the largest magnitude of any input or result,
    and may be as large as `2**200` or more. With `decimals`, the numbers are fixed-point: inputs
    have that many decimals, and products keep all of theirs. `security` is 128, 192 or 256 bits.

    `tiles=False` keeps every array in row-major order, which is much slower for large matrices.

    Experts may give any of `ring_degree`, `primes`, `special_primes` and `plain_moduli`. They are
    still checked for security, and against the depth and the bound.

    Those four, the settings, `slots` (values to a ciphertext) and `has_secret_key` are attributes.
    """

    def __init__(
        self,
        depth: int = 1,
        bound: float | Decimal | Fraction = 2**31,
        decimals: int = 0,
        *,
        security: int = 128,
        tiles: bool = True,
        ring_degree: int | None = None,
        primes: Sequence[int] | None = None,
        special_primes: Sequence[int] | None = None,
        plain_moduli: Sequence[int] | None = None,
    ) -> None:
        if depth is None:
            raise UnsupportedError(
                "exact arithmetic has no bootstrapping. Give the number of products that follow "
                "one another as the depth."
            )
        degree = None if ring_degree is None else whole_number(ring_degree, "ring_degree", 1 << 20)
        depth, decimals = whole_number(depth, "depth"), whole_number(decimals, "decimals")
        units = fixed_point.bound_in_units(bound, decimals)
        needs: _native.ExactNeeds = {
            "depth": depth,
            "bound": units.to_bytes(units.bit_length() // 8 + 1, "little"),
            "decimals": decimals,
            "security": security_level(security),
            "ring_degree": degree,
            "primes": _primes_if_given(primes, "primes"),
            "special_primes": _primes_if_given(special_primes, "special_primes"),
            "plain_moduli": _primes_if_given(plain_moduli, "plain_moduli"),
        }
        native = _native.Context.exact(needs)
        self._adopt(native if tiles else native.tiling_above(0))

    def _adopt(self, native: _native.Context) -> None:
        super()._adopt(native)
        settings = native.exact_settings
        self.depth = self.levels = settings["levels"]
        self.decimals = settings["decimals"]
        units = int.from_bytes(settings["bound"], "little")
        whole, rest = divmod(units, 10**self.decimals)
        self.bound: int | Decimal = fixed_point.to_decimal(units, self.decimals) if rest else whole
        self.plain_moduli = tuple(settings["plain_moduli"])

    def _plain(self, values: Any, what: str) -> Plain:
        reserve_copy(values, np.int64)
        return fixed_point.as_numbers(values, what)

    def _reciprocal(self, values: Any) -> Any:
        divisor = self._plain(values, "the divisor")
        if (divisor == 0).any():
            raise RangeError("the divisor holds zero. Give other numbers.")
        exact = [fixed_point.rational(item, "the divisor") for item in divisor.flat]
        reciprocal = np.array([Fraction(1, item) for item in exact], dtype=object)
        if fixed_point.to_units(reciprocal, self.decimals) is None:
            raise UnsupportedError(
                "exact arrays can only be divided, or averaged, by a number whose reciprocal has "
                f"at most the context's {self.decimals} decimals. Divide after decrypting."
            )
        return reciprocal.reshape(divisor.shape)

    def _unrounded(self, values: Plain) -> Plain:
        exact = [fixed_point.rational(item, "the operand") for item in values.flat]
        return np.array(exact, dtype=object).reshape(values.shape)

    def _encrypt(self, flat: Plain) -> ExactVector:
        if (units := fixed_point.to_units(flat, self.decimals)) is None:
            raise _too_fine("the array", self.decimals)
        return ExactVector(
            self._native.encrypt(Operand(fixed_point.to_words(units), self.decimals))
        )

    def _operand(self, flat: Plain) -> Operand:
        return _as_operand(flat, self.decimals)

    def _bind(self, vector: ExactVector) -> ExactVector:
        return ExactVector(vector.native.in_context(self._native))

    def decrypt(self, array: EncryptedArray, *, exact: bool = False) -> NDArray[Any]:
        """The values: as int64, or as Python's ints if the bound is `2**63` or more.

        With decimals they are the nearest floats, or `Decimal`s if `exact` is set.
        """
        vector: Any = self._check(array)._vector
        values = fixed_point.from_words(self._native.decrypt(vector.native))
        decimals = vector.native.decimals
        if decimals and exact:
            numbers = [fixed_point.to_decimal(units, decimals) for units in values.tolist()]
            values = np.array(numbers, dtype=object)
        elif decimals:
            values = fixed_point.to_floats(values, decimals)
        return array._packing.collect(values)

    def __repr__(self) -> str:
        return self._describe(f"depth={self.depth} bound={self.bound} decimals={self.decimals}")
