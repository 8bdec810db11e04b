"""The contexts behind a TableContext, and the parameters that they get."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..array.real import Context
from ..errors import UnsupportedError

DEPTH, TRAINING_DEPTH = 6, 24
# Values lie in [-1, 1], so the bound only makes room for sums over rows: see `capacity`.
_BOUND = 2.0**15
# At that bound these give scales of 50 bits, which is the most that `DEPTH` leaves at N = 16384,
# and of 59 bits, beyond which doubles are the limit.
_PRECISION, _FINE_PRECISION = 20, 28
_TRAINING_PRECISION, _TRAINING_BOUND = 6, 2.0**8
# Queries rotate to shuffle, at this level, and to add up rows, below it.
LAST_LEVEL = 1


@dataclass(frozen=True)
class Keys:
    """A server only ever computes with the public ones, which are made when first needed."""

    own: Context
    own_training: Context | None

    @classmethod
    def generate(cls, depth: int, precise: bool, training: bool, security: int) -> Keys:
        # A deeper context needs the larger ring, which has room for the precision too.
        precision = _FINE_PRECISION if precise or depth > DEPTH else _PRECISION
        own = Context(depth, precision, _BOUND, security=security)
        if not training:
            return cls(own, None)
        deep = Context(
            TRAINING_DEPTH, _TRAINING_PRECISION, _TRAINING_BOUND, security=security, tiles=False
        )
        return cls(own, deep)

    @cached_property
    def queries(self) -> Context:
        own = self.own
        return own._wrap(own._native.public_below(LAST_LEVEL)) if own.has_secret_key else own

    @cached_property
    def training(self) -> Context:
        if (own := self.own_training) is None:
            raise UnsupportedError(
                "this table's context has no room for logistic regression. Encrypt the table with "
                "TableContext(frame, training=True)."
            )
        return own.public() if own.has_secret_key else own

    def public(self) -> Keys:
        return Keys(self.queries, self.own_training and self.training)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A pickled table takes these along, so the secret key stays behind."""
        public = self.public()
        return Keys, (public.own, public.own_training)


def coefficient_noise(context: Context) -> float:
    """The deviation that a rescale adds to one coefficient, with the rounding of doubles."""
    return math.sqrt(context.ring_degree / 18) / context.scale + 2.0**-53


def capacity(context: Context) -> float:
    """The largest total. The lowest level has 12 bits above the bound, and one stays spare."""
    return context.bound * 2**11
