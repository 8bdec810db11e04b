"""Tenfold's engines, on TenSEAL's keys."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from ..array import fixed_point
from ..array.context import BaseContext
from ..array.exact import ExactContext, ExactVector
from ..array.real import Context, RealVector
from ..array.vector import Plain, Vector
from ..errors import RangeError
from .errors import invalid, warn
from .plain import as_dtype
from .scales import FlexibleVector, derive, read_at

# A rotation's noise grows with the ratio of the largest prime to the special one.
_NOISY_RATIO = 1 << 8
_NOISY_SHARE = 0.01
# A fresh value's error is about the ring degree divided by the scale.
_LEAST_SCALE_PER_DEGREE = 16
# By how much repeated squaring may grow the user's scale. Above the first, a fresh value gets a
# copy at its level's scale for its products. Above the second, that is the only one.
_COPY_DRIFT, _MAX_DRIFT = 2, 16


class Stamp(NamedTuple):
    """What TenSEAL's bytes say of a context beside its keys."""

    symmetric: bool
    flags: int
    scale: float | None


class Selection(NamedTuple):
    """Which keys a context holds, or is to write."""

    public: bool
    secret: bool
    galois: bool
    relin: bool


class Stored(NamedTuple):
    """A vector's chunk sizes and its engine vector, or a tensor's shape and one for each cell."""

    dimensions: Sequence[int]
    batch: int
    vectors: Sequence[Vector]


class Engine(ABC):
    """One scheme on one set of keys, and for CKKS at one scale."""

    dtype: str
    wrap: Any

    def __init__(self, owner: _native.SealContext, native: Any, context: BaseContext) -> None:
        self.owner = owner
        self.native = native
        self.context = context
        self.slots = context.slots
        self.scale = 1.0
        self.rotates_well = bool(context.special_primes) and (
            max(context.primes) < _NOISY_RATIO * context.special_primes[0]
        )

    @abstractmethod
    def encrypt(self, flat: Plain, like: Vector | None) -> Vector:
        """With no more depth left than `like` has."""

    @abstractmethod
    def decrypt(self, vector: Any) -> Plain: ...

    def plain(self, values: Any) -> Plain:
        return as_dtype(values, self.dtype)

    def before_rotating(self) -> None:  # noqa: B027
        """Warns if rotations will cost precision."""

    def adopt(self, vector: Any, size: int) -> Vector:
        """Another engine's vector with these keys, and repeated to `size` values."""
        return self.repeat(vector, size)

    def repeat(self, vector: Any, size: int) -> Vector:
        return self._derive(self.native.adopt, vector, size)

    def sum_strided(self, vector: Any, stride: int, count: int) -> Vector:
        return self._derive(self.native.sum_strided, vector, stride, count)

    def _derive(self, operation: Any, vector: Any, *arguments: int) -> Vector:
        result: Vector = self.wrap(operation(vector.native, *arguments))
        return result

    def write(self, stored: Stored) -> bytes:
        vectors: Sequence[Any] = stored.vectors
        natives = [vector.native for vector in vectors]
        return bytes(self.native.write(stored.dimensions, stored.batch, natives))


class RealEngine(Engine):
    dtype = "float"
    wrap: type[RealVector] = RealVector
    context: Context

    def __init__(self, owner: _native.SealContext, scale: float) -> None:
        if not 0 < scale < math.inf:
            raise invalid("scale out of bounds", f"The scale is {scale}. Use one such as 2**40.")
        native = _native.SealReals(owner, scale)
        super().__init__(owner, native, Context._wrap(native.context))
        self.scale = scale
        # Whether the top level's scale is below the user's. See scales.py.
        self._lowered = self.context.scale != scale
        if self._lowered:
            self.wrap = FlexibleVector

    def encrypt(self, flat: Plain, like: Vector | None) -> Vector:
        if self.scale < _LEAST_SCALE_PER_DEGREE * self.context.ring_degree:
            warn(f"a scale of {self.scale:g} is hardly above the noise. Use one such as 2**40.")
        depth = self.context.depth if like is None else like.depth

        def at_level_scale(values: Plain) -> RealVector:
            aligned = np.require(values, requirements=["C", "A"])
            return self.wrap(self.native.encrypt(aligned, depth))

        if not self._lowered or depth != self.context.depth or self.native.drift > _MAX_DRIFT:
            return at_level_scale(flat)
        fresh = read_at(at_level_scale(flat * (self.scale / self.context.scale)), self.scale)
        copy = RealVector(at_level_scale(flat).native) if self.native.drift > _COPY_DRIFT else None
        return FlexibleVector(fresh.native, at_level_scale=copy)

    def adopt(self, vector: Any, size: int) -> Vector:
        # Its recipe would keep the former keys alive.
        if isinstance(vector, FlexibleVector):
            vector = FlexibleVector(vector.native, at_level_scale=vector.at_level_scale)
        return self.repeat(vector, size)

    def _derive(self, operation: Any, vector: Any, *arguments: int) -> Vector:
        def apply(x: RealVector) -> RealVector:
            return RealVector(operation(x.native, *arguments))

        return derive(apply, [vector]) if self._lowered else apply(vector)

    def decrypt(self, vector: RealVector) -> Plain:
        found: _native.SealDecrypted = self.native.decrypt(vector.native)
        values = found["values"]
        if found["doubtful"]:
            warn(
                "the result is near the largest that its primes hold, and may have overflowed. "
                "Make the first of coeff_mod_bit_sizes larger, add a prime, or lower the scale."
            )
        if found["noise"] > _NOISY_SHARE * max(values.max(), -values.min(), 1):
            warn(
                "the result's noise is over a hundredth of its size. Use a larger scale and larger "
                "primes, and avoid values that shrink far and are then multiplied back."
            )
        return values

    def before_rotating(self) -> None:
        if self.context.special_primes and not self.rotates_well:
            warn(
                "the last prime is too small for sums and matrix products, which will be "
                "imprecise. Make the last of coeff_mod_bit_sizes as large as the largest."
            )


class ExactEngine(Engine):
    dtype = "int"
    wrap = ExactVector

    def __init__(self, owner: _native.SealContext) -> None:
        native = _native.SealResidues(owner)
        super().__init__(owner, native, ExactContext._wrap(native.context))
        self.modulus = owner.plain_modulus or 0

    def plain(self, values: Any) -> Plain:
        array = super().plain(values)
        if array.size and not -self.modulus < array.min() <= array.max() < self.modulus:
            raise RangeError(
                f"a value is beyond the plain modulus of {self.modulus}. Use a larger modulus, or "
                "reduce the value first."
            )
        return array

    def encrypt(self, flat: Plain, like: Vector | None) -> Vector:
        return self.context._encrypt(flat)

    def decrypt(self, vector: ExactVector) -> Plain:
        return fixed_point.from_words(self.context._native.decrypt(vector.native))


class Keys:
    """A context's keys at one moment. They never change, so copies of a context share them."""

    def __init__(self, native: _native.SealContext, label: bytes | None = None) -> None:
        self.native = native
        # Names the key in pickles, even where a symmetric context's own bytes do not.
        self.label = label or native.key_id
        self.held = Selection(**native.held)
        self.public, self.secret, self.galois, self.relin = self.held
        self.dtype = "float" if native.plain_modulus is None else "int"
        self.shown: bytes | None = None
        self._engines: dict[float, Engine] = {}

    def engine(self, scale: float = 1.0) -> Engine:
        if (engine := self._engines.get(scale)) is None:
            real = self.dtype == "float"
            made = RealEngine(self.native, scale) if real else ExactEngine(self.native)
            engine = self._engines.setdefault(scale, made)
        return engine

    def engine_under(self, context: Context, global_scale: float | None) -> Engine:
        """The engine whose levels have the scales of an array's context."""
        known = [*self._engines.values(), *([self.engine(global_scale)] if global_scale else [])]
        same = (x for x in known if getattr(x.context, "scale", None) == context.scale)
        return next(same, None) or self.engine(context.scale)

    def read(self, data: bytes, tensor: bool, global_scale: float | None) -> tuple[Engine, Stored]:
        if self.dtype == "int":
            parts = self.engine().native.read(data, tensor)
        else:
            parts = _native.SealReals.read(data, tensor, self.native, global_scale)
        engine = self.engine(parts["scale"])
        vectors = [engine.wrap(vector) for vector in parts["vectors"]]
        return engine, Stored(parts["dimensions"], parts["batch"], vectors)
