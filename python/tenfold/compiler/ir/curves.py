"""A function of one number, composed of the elementwise operations that were traced."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from .graph import EVERYWHERE, Domain
from .matrices import Array

_SERIALS = itertools.count()


def relu(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0))


@dataclass(frozen=True, eq=False)
class Curve:
    """`function` of its operands, which are numbers or curves. With none, it is the identity."""

    function: Callable[..., Array]
    operands: tuple[Curve | float, ...]
    operators: tuple[str, ...]
    # False for a polynomial, which products compute exactly.
    activated: bool
    # 1 if it is known never to fall, -1 if never to rise, else 0.
    direction: int
    # The interval that its argument must lie in.
    domain: Domain = EVERYWHERE
    # Larger than its operands', so that sorting by it gives an order of evaluation.
    serial: int = field(default_factory=lambda: next(_SERIALS))

    @classmethod
    def of(
        cls,
        function: Callable[..., Array],
        operands: Sequence[Curve | float],
        operator: str,
        rising: bool,
    ) -> Curve:
        """`rising` says that `function` never falls as any of its operands rises."""
        curves = [part for part in operands if isinstance(part, Curve)]
        numbers = [part for part in operands if not isinstance(part, Curve)]
        directions = {curve.direction for curve in curves}
        direction = directions.pop() if len(directions) == 1 else 0
        if function is np.multiply and numbers:
            direction *= -1 if numbers[0] < 0 else 1
        elif not rising:
            direction = 0
        names = [name for curve in curves for name in curve.operators]
        names += function.operators if isinstance(function, Curve) else [operator]
        activated = any(curve.activated for curve in curves)
        lows, highs = zip(EVERYWHERE, *(curve.domain for curve in curves), strict=True)
        operators, domain = tuple(dict.fromkeys(names)), (max(lows), min(highs))
        return cls(function, tuple(operands), operators, activated, direction, domain)

    @property
    def is_relu(self) -> bool:
        return self.function is relu and self.operands == (IDENTITY,)

    def __call__(self, x: Array) -> Array:
        if self.function in (relu, np.abs) and self.operands == (IDENTITY,):
            # These round nothing, so float32 may stay float32.
            return np.asarray(self.function(x))
        # Parts are shared, so recursion could take exponential time.
        parts, pending = {self}, [self]
        while pending:
            new = {part for part in pending.pop().operands if isinstance(part, Curve)} - parts
            parts |= new
            pending += new
        values = {IDENTITY: np.asarray(x, dtype=np.float64)}
        with np.errstate(all="ignore"):
            for part in sorted(parts - {IDENTITY}, key=lambda part: part.serial):
                operands = (values[o] if isinstance(o, Curve) else o for o in part.operands)
                values[part] = np.asarray(part.function(*operands), dtype=np.float64)
        return values[self]


IDENTITY = Curve(np.positive, (), (), activated=False, direction=1)
