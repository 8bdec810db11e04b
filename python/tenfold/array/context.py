"""What real and exact contexts have in common."""

from __future__ import annotations

import operator
import sys
import weakref
from abc import abstractmethod
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._storage.stored import Storable
from .._util.conversion import whole_number
from .._util.pool import MAX_AMOUNT, Precomputing
from ..errors import FormatError, KeyMismatchError, RangeError, SecurityError
from . import ranges
from .array import EncryptedArray
from .operands import axis_index
from .packing import Packing
from .prepared import Prepared
from .scheme import Scheme
from .vector import Plain, Vector

Self = TypeVar("Self", bound="BaseContext")

_LIVE: weakref.WeakSet[BaseContext] = weakref.WeakSet()


def prime_list(values: Any, name: str) -> list[int]:
    if np.ndim(values) != 1:
        raise SecurityError(f"{name} is {values!r}. Give a list of primes.")
    return [whole_number(value, f"one of {name}", (1 << 64) - 1) for value in values]


class BaseContext(Scheme, Storable, Precomputing):
    """Keys and parameters. Saving or pickling one that has the secret key writes that key."""

    def _adopt(self, native: _native.Context) -> None:
        """Subclasses extend this to read their settings."""
        self._native, ring = native, native.ring
        self._settings = native.exact_settings if native.is_exact else native.real_settings
        self._key_id = native.key_id
        self._companion: BaseContext | None = None
        self.ring_degree: int = ring.degree
        self.primes: tuple[int, ...] = tuple(ring.primes)
        self.special_primes: tuple[int, ...] = tuple(ring.special_primes)
        self.slots: int = native.slots
        # Read off the parameters, which may keep to a higher level than was asked for.
        self.security: int = native.security
        self.tiles: bool = native.tiles
        self.has_secret_key: bool = native.has_secret_key
        _LIVE.add(self)

    @classmethod
    def _wrap(cls: type[Self], native: _native.Context) -> Self:
        context = cls.__new__(cls)
        context._adopt(native)
        return context

    @abstractmethod
    def _encrypt(self, flat: Plain) -> Vector: ...

    @abstractmethod
    def _operand(self, flat: Plain) -> _native._Operand:
        """Plain values, as the core takes them."""

    @abstractmethod
    def _bind(self, vector: Any) -> Vector:
        """`vector`, to compute with this context's keys. Raises if it is under another key."""

    @abstractmethod
    def decrypt(self, array: EncryptedArray) -> NDArray[Any]: ...

    def encrypt(
        self, values: Any, *, batch_axis: int | None = None, within: Any = None
    ) -> EncryptedArray:
        """Encrypts a number, list, NumPy array, pandas object, or PyTorch or TensorFlow tensor.

        `batch_axis` names an axis of samples that are all treated alike. It is packed across the
        slots, which makes work on the other axes much faster.

        `within=(low, high)` states an interval that holds every value. It is public. It does what
        `x.within` does, but is checked here, so decryption has nothing left to check.
        """
        plain = self._plain(values, "the array")
        axis = None if batch_axis is None else axis_index(batch_axis, plain.ndim)
        packing = Packing(self._native.packing(plain.shape, axis))
        interval = None if within is None else ranges.checked_interval(within)
        if interval and plain.size and not interval[0] <= plain.min() <= plain.max() <= interval[1]:
            raise RangeError(
                f"a value is NaN, or outside within={interval}. Replace it, or widen the interval."
            )
        array = EncryptedArray(self, self._encrypt(packing.scatter(plain)), packing)
        if interval is None or not ranges.is_real(array):
            return array
        error = ranges.bounds(array).error
        array = ranges.narrowed(array, interval[0] - error, interval[1] + error)
        return ranges.stating(array, interval)

    def prepare(self, weights: Any, *, memory: int = 2**30) -> Prepared:
        """A copy of a plain matrix, or of a convolution's kernels, for many products.

        The first product with an array of some shape and depth plans and encodes the weights, and
        later ones reuse that. It keeps up to `memory` bytes, and encodes the rest at each use.
        """
        values = np.array(self._plain(weights, "the weights"), order="C")
        limit = whole_number(memory, "memory", sys.maxsize)
        return Prepared(values, self._operand(values.ravel()), limit)

    @property
    def _pool(self) -> _native.Pool:
        return self._native.pool

    def precompute(self, values: int, arrays: int = 1, *, background: bool = False) -> Future[None]:
        """Does the costly part of encrypting `arrays` arrays of `values` values each.

        With `background` it returns at once, and the future can be waited for or cancelled.
        """
        each = self._native.zeros_for(whole_number(values, "values", MAX_AMOUNT))
        return self._precompute(each, arrays, background)

    def public(self: Self, rotations: Iterable[int] | Literal["used"] | None = None) -> Self:
        """A context that computes and encrypts, and holds no secret.

        By default it has a few rotation keys that add up to any rotation. `"used"` gives it those
        made so far, so a dry run names exactly what a computation needs; a list gives it keys for
        those steps to the left. Bootstrapping's keys come too, unless that list is empty.
        """
        if rotations is None or (isinstance(rotations, str) and rotations == "used"):
            return self._wrap(self._native.public(None, rotations is not None))
        try:
            steps = [operator.index(step) % self.ring_degree for step in rotations]
        except TypeError:
            raise FormatError(
                f'rotations is {rotations!r}. Give a list of whole numbers, "used" or None.'
            ) from None
        return self._wrap(self._native.public(steps, False))

    def _check(self, array: object) -> EncryptedArray:
        if not isinstance(array, EncryptedArray):
            raise FormatError(f"{type(array).__name__} is not encrypted. Give an EncryptedArray.")
        if array.context._key_id != self._key_id or type(array.context) is not type(self):
            raise KeyMismatchError(
                "the array was encrypted under another key. Use one context, or its public(), for "
                "everything that is computed together."
            )
        return array

    def _ability(self) -> tuple[bool, int]:
        return self.has_secret_key, self._native.key_count

    def _ablest_relative(self) -> BaseContext:
        """Of the contexts in this process with the same key, the one that can do most."""
        relatives = [
            context
            for context in list(_LIVE)
            if context._key_id == self._key_id and context._settings == self._settings
        ]
        return max(relatives, key=BaseContext._ability)

    def _for_pickles(self) -> BaseContext:
        """What an array takes along: enough to multiply, and no secret."""
        if not self.has_secret_key:
            return self
        if self._companion is None:
            self._companion = self.public([])
        return self._companion

    def _store(self, path: str | None) -> bytes:
        return self._native.store(path)

    def __copy__(self: Self) -> Self:
        return self

    def __deepcopy__(self: Self, memo: object) -> Self:
        return self

    def _describe(self, settings: str) -> str:
        holds = "with its secret key" if self.has_secret_key else "public"
        return f"<{type(self).__name__} {settings}; N = {self.ring_degree}, {holds}>"
