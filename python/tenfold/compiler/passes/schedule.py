"""Scheduling: the order of work in stages, and so where the rescales go.

A stage multiplies values together, applies matrices to the products, and only then rescales. So a
square and the layer after it share one prime, which halves the limbs that a network needs. A
program that bootstraps has equal levels instead, so there a product takes a stage of its own.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from tenfold._native import SeriesNode
from tenfold._util import series

from ..ir.graph import Combination, Graph, Input, MatMul, Polynomial, Product

# A guard is sure to trip for a value this far beyond its range, where the range is [-1, 1].
_GUARD_REACH = 1.1
# The guards of bootstrapped values are added after the polynomials are fitted. They may multiply
# `guard_weight` by up to this much.
_LATER_GUARDS = 8


class Action(Enum):
    INPUT = auto()
    PRODUCT = auto()
    AFFINE = auto()
    # Masks an operand of a matrix product into pieces. That product reads them, and nothing else.
    SPREAD = auto()
    # Numbers times values, plus a constant. Only its first operand can be a product.
    COMBINE = auto()
    BOOTSTRAP = auto()
    # A bare rotation, or a matrix of whole numbers. It keeps its operands' scale.
    MOVE = auto()


# These drop no prime, so their results are used within their own stage.
UNRESCALED = Action.PRODUCT, Action.MOVE


@dataclass(frozen=True)
class Task:
    """Computes the graph's `node`, or a part of it, from earlier tasks. Inputs are stage 0."""

    action: Action
    node: int
    operands: tuple[int, ...]
    stage: int
    weights: tuple[float, ...] = ()
    constant: float = 0.0


@dataclass(frozen=True)
class Schedule:
    tasks: list[Task]
    # The task of each node, and of each output.
    results: list[int]
    outputs: list[int]
    # The tasks that make Chebyshev polynomials of a guarded value.
    basis: set[int]
    # By polynomial or bootstrapped node: the task of its guard, and the guard's degree.
    guards: dict[int, tuple[int, int]]
    # For each of those, the node whose range it guards.
    watched: dict[int, int]

    @property
    def stages(self) -> int:
        return max(task.stage for task in self.tasks)


class _Scheduler:
    def __init__(self) -> None:
        self.tasks: list[Task] = []
        self._rescaled: dict[int, int] = {}

    def add(
        self,
        action: Action,
        node: int,
        operands: Sequence[int],
        weights: Sequence[float] = (),
        constant: float = 0.0,
    ) -> int:
        used = [self.tasks[i] for i in operands]
        stage = max((task.stage + (task.action not in UNRESCALED) for task in used), default=0)
        self.tasks.append(Task(action, node, tuple(operands), stage, tuple(weights), constant))
        return len(self.tasks) - 1

    def rescale(self, task: int) -> int:
        """The task's result after a rescale. Only a product needs a task for that, made once."""
        if self.tasks[task].action is Action.PRODUCT and task not in self._rescaled:
            self._rescaled[task] = self.add(Action.COMBINE, self.tasks[task].node, [task], [1.0])
        return self._rescaled.get(task, task)

    def matmul(self, node: int, operands: Sequence[int]) -> int:
        """Both operands are spread in the later one's stage, where there are fewer limbs."""
        pieces = [self.add(Action.SPREAD, node, [operand]) for operand in operands]
        stage = max(self.tasks[i].stage for i in pieces)
        for i in pieces:
            self.tasks[i] = replace(self.tasks[i], stage=stage)
        return self.add(Action.PRODUCT, node, pieces)


class _Chebyshev(series.Evaluator[int]):
    """Schedules polynomials of the task `x`, as parts of the graph's `node`."""

    def __init__(self, scheduler: _Scheduler, node: int, x: int) -> None:
        super().__init__(x, chebyshev=True)
        self._scheduler, self._node = scheduler, node

    def evaluate(self, coefficients: Sequence[float]) -> int:
        return self._polynomial(coefficients, staggered=True)

    def _multiply(self, left: int, right: int) -> int:
        return self._scheduler.add(Action.PRODUCT, self._node, [left, right])

    def _sum(self, node: SeriesNode, products: list[int], terms: list[tuple[int, float]]) -> int:
        products = [*products[:1], *map(self._scheduler.rescale, products[1:])]
        terms = [(task, node.factor) for task in products] + terms
        operands, weights = zip(*(terms or [(self[1], 0.0)]), strict=True)
        return self._scheduler.add(Action.COMBINE, self._node, operands, weights, node.constant)


def schedule(
    graph: Graph,
    group_size: int,
    refreshed: Collection[int] | None = None,
    unproved: Mapping[int, float] | None = None,
    extents: Sequence[int] = (),
    moves: Collection[int] = (),
) -> Schedule:
    """The `refreshed` nodes are bootstrapped. Those among them whose bounds are `unproved` are also
    guarded, since a bootstrap would bend a larger value with no sign of it. `extents` has the
    positions that each node spans, if its layout has gaps. The nodes among `moves` take no
    rescale."""
    scheduler, results, guards, watched = _Scheduler(), list[int](), {}, {}
    unproved, basis = unproved or {}, set[int]()
    # Each sample has its own guard, unless a bootstrap mixes the samples.
    group_size = min(group_size, 2) if refreshed is None else group_size
    extents = extents or [node.size for node in graph.nodes]
    sizes = [
        extents[i] for i, n in enumerate(graph.nodes) if isinstance(n, Polynomial) or i in unproved
    ]
    for number, node in enumerate(graph.nodes):
        operands = [results[i] for i in node.operands]
        if isinstance(node, Input):
            result = scheduler.add(Action.INPUT, number, ())
        elif isinstance(node, Product):
            result = scheduler.add(Action.PRODUCT, number, [*map(scheduler.rescale, operands)])
        elif isinstance(node, MatMul):
            result = scheduler.matmul(number, operands)
        elif isinstance(node, Polynomial):
            chebyshev = _Chebyshev(scheduler, number, operands[0])
            result = chebyshev.evaluate(node.coefficients.tolist())
            weight = guard_weight(extents[number], sizes, group_size)
            degree = _guard_degree(weight, len(node.coefficients), min(node.reach, _GUARD_REACH))
            guards[number] = chebyshev[degree], degree
            basis |= set(chebyshev.elements.values()) - {operands[0]}
            watched[number] = node.operand
        elif isinstance(node, Combination):
            operands[1:] = map(scheduler.rescale, operands[1:])
            weights = [1.0] * len(operands)
            result = scheduler.add(Action.COMBINE, number, operands, weights, float(node.bias[0]))
        elif number in moves:
            result = scheduler.add(Action.MOVE, number, [*map(scheduler.rescale, operands)])
        else:
            result = scheduler.add(Action.AFFINE, number, operands)
        if refreshed is not None:
            result = scheduler.rescale(result)
        if number in (refreshed or ()):
            result = scheduler.add(Action.BOOTSTRAP, number, [result])
            if number in unproved:
                unit = scheduler.add(Action.COMBINE, number, [result], [1 / unproved[number]])
                chebyshev = _Chebyshev(scheduler, number, unit)
                weight = guard_weight(extents[number], sizes, group_size)
                degree = _guard_degree(weight, 1, _GUARD_REACH)
                guards[number] = chebyshev[degree], degree
                basis |= set(chebyshev.elements.values())
                watched[number] = number
        results.append(result)
    outputs = [scheduler.rescale(results[output.node]) for output in graph.outputs]
    return Schedule(scheduler.tasks, results, outputs, basis, guards, watched)


def guard_weight(size: int, sizes: Sequence[int], group_size: int) -> float:
    """How large one slot of a guard must be to trip it. A reply shows only the mean over a period,
    summed over all guarded ciphertexts, so that slot must outweigh all the others."""
    return 2 * group_size * ((1 << (size - 1).bit_length()) * len(sizes) + sum(sizes))


def guard_reach(weight: float, terms: int, sharpness: int = 1) -> float:
    """Where the guard of a polynomial is sure to trip, at this multiple of its usual degree."""
    degree = sharpness * _guard_degree(weight, terms, _GUARD_REACH)
    return math.cosh(math.acosh(_LATER_GUARDS * weight) / degree)


def _guard_degree(weight: float, terms: int, reach: float) -> int:
    """The degree of a guard that is sure to trip by `reach`. It is at least four times the
    polynomial's, so that it trips before any term of the polynomial, or its noise, has grown by
    more than a few times."""
    sure = math.acosh(weight) / math.acosh(reach)
    return 1 << (max(math.ceil(sure), 4 * terms) - 1).bit_length()
