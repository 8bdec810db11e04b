"""Arrays of real numbers, on CKKS."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._storage.stored import Path, as_path
from .._util.bootstrapping import describe
from .._util.conversion import Floats, whole_number
from .._util.security import security_level
from ..errors import RangeError, UnsupportedError
from .array import EncryptedArray
from .context import BaseContext, prime_list
from .operands import is_moderate
from .packing import Packing
from .ranges import Cause, Interval
from .scheme import RealScheme
from .vector import NativeVector, Plain

_DEFAULT_LEVELS = 9
# However large a condition's error, a value this far from both 0 and 1 is refused.
_CONDITION_SLACK = 0.25


class RealVector(NativeVector["RealVector"]):
    __slots__ = ()

    def _result(self, native: _native.Vector) -> RealVector:
        return RealVector(native)

    def _operand(self, values: Plain) -> Floats:
        return _contiguous(values)

    @property
    def stated(self) -> Interval | None:
        return self.native.stated

    def assume(self, known: _native.Bounds) -> RealVector:
        """Replaces the worst-case bounds, for a caller who knows better."""
        return RealVector(self.native.with_bounds(known))

    def stating(self, interval: Interval) -> RealVector:
        return RealVector(self.native.stating(interval))

    def as_smooth(self) -> RealVector:
        """Marks it, and all that is made from it, as a step that may lie between 0 and 1."""
        return RealVector(self.native.as_smooth())

    def checked(
        self, cause: Cause, allowed: Interval, gap: Interval | None, packing: Packing, most: float
    ) -> RealVector:
        return RealVector(self.native.checked(cause, allowed, gap, packing, most))

    def as_condition(self, packing: Packing) -> RealVector:
        gap = None if self.native.is_smooth else (0.0, 1.0)
        return self.checked("CONDITION", (0.0, 1.0), gap, packing, _CONDITION_SLACK)

    def with_depth(self, levels: int) -> RealVector:
        return RealVector(self.native.with_depth(levels))

    def rotate(self, step: int) -> RealVector | None:
        rotated = self.native.rotate(step)
        return None if rotated is None else RealVector(rotated)

    def add_plain(self, values: Plain) -> RealVector:
        if values.ndim == 0:
            return RealVector(self.native.add_scalar(float(values)))
        return super().add_plain(values)

    def multiply_plain(self, values: Plain) -> RealVector:
        return self.combine(values, []) if values.ndim == 0 else super().multiply_plain(values)

    def combine(self, weight: Plain, others: Sequence[tuple[Any, Plain]]) -> RealVector:
        vectors = [self.native, *(vector.native for vector, _ in others)]
        weights = [float(weight), *(float(factor) for _, factor in others)]
        return RealVector(_native.Vector.combine(vectors, weights))


def _contiguous(values: Plain) -> Floats:
    flags = values.flags
    return values if flags.c_contiguous and flags.aligned else np.array(values, order="C")


class Context(BaseContext, RealScheme):
    """Makes a secret key, and the parameters for computing on real numbers with it.

    `depth` is how many products may follow one another. Each encryption or operation adds an error
    below `2**-precision`. `bound` is the largest magnitude of any value, intermediate ones too.

    With `depth=None` there is no limit: an array that has used up its `levels` is bootstrapped,
    which takes seconds and gigabytes of keys. `bootstrapping` gives the figures.

    `security` is 128, 192 or 256 bits. Bootstrapping has parameters for 128 only.

    `shareable=True` reserves the bits that `decrypt(x, share=True)` needs, for the decryptions of
    `shares` ciphertexts. Once saved or loaded, the context counts those in the file `ledger`.

    `tiles=False` keeps every array in row-major order, which is much slower for large matrices.

    Experts may give `ring_degree`, `primes`, `special_primes` and `scale`, all four. They are still
    checked for security, and against the precision and the bound.

    Those four, the settings, `slots` (values to a ciphertext) and `has_secret_key` are attributes.
    """

    def __init__(
        self,
        depth: int | None = 2,
        precision: int = 20,
        bound: float = 100.0,
        *,
        security: int = 128,
        levels: int | None = None,
        shareable: bool = False,
        shares: int = 1024,
        tiles: bool = True,
        ring_degree: int | None = None,
        primes: Sequence[int] | None = None,
        special_primes: Sequence[int] | None = None,
        scale: float | None = None,
    ) -> None:
        given: _native.RealChoices | None = None
        if any(value is not None for value in (ring_degree, primes, special_primes, scale)):
            given = {
                "ring_degree": whole_number(ring_degree, "ring_degree", 1 << 20),
                "primes": prime_list(primes, "primes"),
                "special_primes": prime_list(special_primes, "special_primes"),
                "scale": _real_number(scale, "scale"),
            }
        needs: _native.RealNeeds = {
            "precision": whole_number(precision, "precision"),
            "bound": _real_number(bound, "bound"),
            "shares": max(whole_number(shares, "shares", 1 << 40), 1) if shareable else 0,
            "security": security_level(security),
            "depth": _levels(depth, levels, has_primes=given is not None),
            "bootstraps": depth is None,
            "given": given,
        }
        native = _native.Context.real(needs)
        self._adopt(native if tiles else native.tiling_above(0))

    def _adopt(self, native: _native.Context) -> None:
        super()._adopt(native)
        settings = native.real_settings
        self.levels, self.precision = settings["levels"], settings["precision"]
        self.bound, self.scale = settings["bound"], settings["scale"]
        self.bootstrapping = describe(native.bootstrapping)
        self.depth = None if self.bootstrapping else self.levels
        self.shareable = settings["shares"] > 0
        self.ledger: Path | None = None

    @classmethod
    def _loaded(cls, native: _native.Context, source: bytes | str) -> Context:
        context = cls._wrap(native)
        if isinstance(source, str) and pathlib.Path(source).is_file():
            context._keep_ledger_beside(source)
        return context

    def save(self, path: Path, *, passphrase: str | bytes | None = None) -> None:
        """Replaces the file atomically. With a `passphrase` it is locked.

        A shareable context, if it has no `ledger` yet, keeps one in the same folder.
        """
        super().save(path, passphrase=passphrase)
        self._keep_ledger_beside(as_path(path))

    def _keep_ledger_beside(self, path: str) -> None:
        if self.shareable and self.has_secret_key and self.ledger is None:
            folder = pathlib.Path(os.path.realpath(path)).parent
            self.ledger = folder / f"tenfold-{self._key_id.hex()}.shares"
            self._native.record_shares(as_path(self.ledger))

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]:  # type: ignore[override]
        return *super().__reduce__(), {"ledger": self.ledger}

    def _encrypt(self, flat: Plain) -> RealVector:
        return RealVector(self._native.encrypt(_contiguous(flat)))

    def _operand(self, flat: Plain) -> Floats:
        return _contiguous(flat)

    def _bind(self, vector: RealVector) -> RealVector:
        return RealVector(vector.native.in_context(self._native))

    def decrypt(self, array: EncryptedArray, *, share: bool = False) -> Floats:
        """The values. Unless `share` is set, show them to nobody who holds the encrypted array:
        the two together give away the key."""
        vector: Any = self._check(array)._vector
        if not share:
            return array._packing.collect(self._native.decrypt(vector.native))
        ledger = None if self.ledger is None else as_path(self.ledger)
        return array._packing.collect(self._native.share(vector.native, ledger))

    def __repr__(self) -> str:
        return self._describe(f"depth={self.depth} precision={self.precision} bound={self.bound:g}")


def _levels(depth: int | None, levels: int | None, has_primes: bool) -> int:
    """The products that a fresh array can take in a row."""
    if depth is not None:
        if levels is not None:
            raise UnsupportedError("levels= is for bootstrapping. Drop it, or use depth=None.")
        return whole_number(depth, "depth")
    if has_primes:
        raise UnsupportedError("bootstrapping chooses its own primes. Drop them, or give a depth.")
    if not (count := whole_number(_DEFAULT_LEVELS if levels is None else levels, "levels", 64)):
        raise RangeError("levels is 0. Give the products to allow between two bootstraps.")
    return count


def _real_number(value: Any, name: str) -> float:
    if not is_moderate(value):
        raise RangeError(f"{name} is {value!r}. Give a positive, finite number.")
    return float(value)
