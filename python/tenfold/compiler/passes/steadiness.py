"""How steady each value must be in a single slot, so that noise trips no guard.

Decryption averages a value's repeats, so the tolerance alone may allow far more noise than this. A
bootstrap averages them too, so noise before it is of no concern to the guards after it.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from ..ir.graph import Affine, MatMul, Polynomial, Product
from ..lowering.packing import Packed
from .needs import DEVIATIONS
from .schedule import Schedule, Task
from .sensitivity import Sensitivity

# T(n) at x + ie grows like cosh(n e / sqrt(1 - x^2)), so imaginary noise in a polynomial's operand
# can trip its guard. Noise this far below 1 / n is harmless up to 2^-9 from the interval's ends.
_OPERAND_STEADINESS = 256.0


class Steadiness:
    def __init__(self, packed: Packed, sensitivity: Sensitivity) -> None:
        self._packed, self._sensitivity = packed, sensitivity
        self._peak = functools.cache(self._largest_value)
        self._gain = functools.cache(self._largest_row_norm)

    def __call__(self, order: Schedule) -> list[float]:
        """By node, the reciprocal of the noise in one slot that the next guards can bear."""
        return self._pulled_back(_guarded(self._packed, order), order.refreshed)

    def _pulled_back(self, guarded: dict[int, float], refreshed: set[int]) -> list[float]:
        graph = self._packed.graph
        needs = [guarded.get(number, 0.0) for number in range(len(graph.nodes))]
        for number, node in reversed(list(enumerate(graph.nodes))):
            own = guarded.get(number, 0.0) if number in refreshed else needs[number]
            asked: list[tuple[int, float]] = []
            if isinstance(node, Polynomial) and not node.guarded:
                asked = [(node.operand, _OPERAND_STEADINESS * len(node.coefficients))]
            elif isinstance(node, Product | MatMul) and own:
                own *= math.sqrt(node.bilinear.terms if isinstance(node, MatMul) else 1)
                pairs = (node.operands, node.operands[::-1])
                asked = [(one, own * self._peak(other)) for one, other in pairs]
            elif isinstance(node, Affine) and own:
                asked = [
                    (i, own * self._gain(number, term)) for term, i in enumerate(node.operands)
                ]
            for operand, need in asked:
                needs[operand] = max(needs[operand], need)
        return needs

    def _largest_value(self, node: int) -> float:
        return float(np.abs(self._sensitivity.values[node]).max())

    def _largest_row_norm(self, number: int, term: int) -> float:
        node = self._packed.graph.nodes[number]
        assert isinstance(node, Affine)
        return float(node.terms[term][1].row_norms().max())


def gap_steadiness(packed: Packed, difference: Task) -> float:
    """The reciprocal of the noise that each source in a bootstrap's guard may add to a slot. The
    guard is a mean of squares, so among many slots only the variance counts."""
    slots = packed.period(difference.node) * packed.group_size
    return difference.weights[0] * 2 * (3 + 2 * DEVIATIONS / math.sqrt(slots))


def _guarded(packed: Packed, order: Schedule) -> dict[int, float]:
    """By guarded node, the reciprocal of the noise in one slot that its own guard can bear."""
    found = dict[int, float]()
    for number, degree in order.guards.items():
        node = packed.graph.nodes[order.tasks[number].node]
        if degree:
            watched, need = node.operands[0], _OPERAND_STEADINESS * degree
        else:
            difference = order.tasks[order.tasks[number].operands[0]]
            watched = order.tasks[difference.operands[0]].node
            need = gap_steadiness(packed, difference)
        found[watched] = max(found.get(watched, 0.0), need)
    return found
