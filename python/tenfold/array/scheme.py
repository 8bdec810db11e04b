"""What the operations on arrays need beside their vectors, with or without keys."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .._util.conversion import as_floats
from ..errors import RangeError
from .packing import reserve_copy
from .vector import Plain


class Scheme(ABC):
    """How plain numbers enter a computation, and how deep that may go.

    A context is a scheme with keys. The compiler's tracer is one without.
    """

    # None if it bootstraps. A fresh array can take `levels` products in a row either way.
    depth: int | None
    levels: int
    # Whether its arrays stand for those of a function that is being compiled.
    is_tracing = False

    @abstractmethod
    def _plain(self, values: Any, what: str) -> Plain:
        """A user's numbers, in the form that this scheme's vectors take."""

    @abstractmethod
    def _reciprocal(self, values: Any) -> Any:
        """What to multiply by, in order to divide by a user's numbers."""

    def _unrounded(self, values: Plain) -> Plain:
        """Plain values in a form whose sums and products are as exact as the scheme is."""
        return values


class RealScheme(Scheme):
    """One whose plain numbers are doubles."""

    def _plain(self, values: Any, what: str) -> Plain:
        reserve_copy(values, np.float64)
        return as_floats(values, what)

    def _reciprocal(self, values: Any) -> Any:
        divisor = as_floats(values, "the divisor")
        if not (np.isfinite(divisor).all() and divisor.all()):
            raise RangeError("the divisor holds zero, NaN or infinity. Give other numbers.")
        with np.errstate(over="ignore"):
            return 1 / divisor
