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
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenfold._native import SeriesNode
from tenfold._util import series

from ..ir.graph import Combination, Graph, Input, MatMul, Polynomial, Product
from ..ir.series import Fourier
from . import sawtooth

# A guard is sure to trip for a value this far beyond its range, where the range is [-1, 1].
_GUARD_REACH = 1.1
# The guards of bootstrapped values are added after the polynomials are fitted. They may multiply
# `guard_weight` by up to this much.
LATER_GUARDS = 8


class Action(Enum):
    INPUT = auto()
    PRODUCT = auto()
    AFFINE = auto()
    # Masks an operand of a matrix product into pieces. That product reads them, and nothing else.
    SPREAD = auto()
    # Numbers times values, plus a constant. Only its first operand can be a product, unless it is a
    # part of a polynomial.
    COMBINE = auto()
    # Leaves exp(i pi x / constant), of an operand x that makes angles within ±`weights[0]`.
    BOOTSTRAP = auto()
    # A Fourier series of that. Its weights are each harmonic's real and imaginary part in turn.
    FOURIER = auto()
    # A value less a Fourier series of it, which takes its scale. The weight only changes the scale.
    DIFFERENCE = auto()
    # A bare rotation, or a matrix of whole numbers. It keeps its operands' scale.
    MOVE = auto()


# These drop no prime, so their results are used within their own stage.
UNRESCALED = Action.PRODUCT, Action.MOVE, Action.DIFFERENCE


@dataclass(frozen=True)
class Task:
    """Computes the graph's `node`, or a part of it, from earlier tasks. Inputs are stage 0."""

    action: Action
    node: int
    operands: tuple[int, ...]
    stage: int
    weights: tuple[float, ...] = ()
    constant: float = 0.0
    # Whether it is a part of a polynomial. The first factor of each of its products is a smaller
    # part, which nothing else reads, and which can have any scale that is large enough.
    is_part: bool = False

    @property
    def levels(self) -> int:
        """How many it drops, in a program that bootstraps."""
        if self.action is Action.FOURIER:
            return (len(self.weights) // 2).bit_length()
        return int(self.action in (Action.AFFINE, Action.COMBINE, Action.SPREAD))


class Refresh(NamedTuple):
    """How a value is bootstrapped as it is."""

    bound: float
    # Whether it could exceed that. A bootstrap would then wrap it round, with no sign of it.
    guarded: bool
    # The largest angle at which it must come back right.
    arc: float


@dataclass(frozen=True)
class Schedule:
    tasks: list[Task]
    # The task of each node: the last that computes it, and what its readers take, which is that or
    # a bootstrap of it. Then the task of each output.
    last: list[int]
    results: list[int]
    outputs: list[int]
    # The tasks that make Chebyshev polynomials of a value, with their degrees.
    basis: dict[int, int]
    # The task of each guard, with its degree if it is a Chebyshev polynomial, and else 0.
    guards: dict[int, int]

    @property
    def refreshed(self) -> set[int]:
        return {node for node, task in enumerate(self.last) if task != self.results[node]}

    @property
    def stages(self) -> int:
        return max(task.stage for task in self.tasks)


class _Scheduler:
    def __init__(self) -> None:
        self.tasks: list[Task] = []
        self.guards: dict[int, int] = {}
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

    def fourier(self, node: int, exponential: int, harmonics: NDArray[np.complex128]) -> int:
        parts = np.ascontiguousarray(harmonics[1:]).view(np.float64).tolist()
        return self.add(Action.FOURIER, node, [exponential], parts, float(harmonics[0].real))

    def bootstrap(
        self, node: int, x: int, bound: float, arc: float, guard: sawtooth.Guard | None
    ) -> int:
        """Makes ±`bound` the angles ±`arc`."""
        unit = bound / arc
        exponential = self.add(Action.BOOTSTRAP, node, [x], [arc], math.pi * unit)
        if guard:
            again = self.fourier(node, exponential, _harmonics(guard.sines * unit))
            weight = 1 / (guard.error * unit)
            gap = self.add(Action.DIFFERENCE, node, [x, again], [weight, -weight])
            self.guards[self.add(Action.PRODUCT, node, [gap, gap])] = 0
        return exponential

    def refresh(self, node: int, x: int, how: Refresh, weight: float) -> int:
        guard = sawtooth.guard(how.arc, weight) if how.guarded else None
        arc = guard.start if guard else how.arc
        exponential = self.bootstrap(node, x, how.bound, arc, guard)
        harmonics = _harmonics(sawtooth.refresh(how.arc) * how.bound / arc)
        return self.fourier(node, exponential, harmonics)


def _harmonics(sines: NDArray[np.float64]) -> NDArray[np.complex128]:
    return np.asarray(np.r_[0, -1j * sines])


class _Chebyshev(series.Evaluator[int]):
    """Schedules polynomials of the task `x`, as parts of the graph's `node`."""

    def __init__(self, scheduler: _Scheduler, node: int, x: int) -> None:
        super().__init__(x, chebyshev=True)
        self._scheduler, self._node = scheduler, node
        # By the task of each element.
        self.degrees: dict[int, int] = {}

    def evaluate(self, coefficients: Sequence[float]) -> int:
        """The parts come as late as they can, where there are fewer limbs."""
        depth, tasks = (len(coefficients) - 1).bit_length(), self._scheduler.tasks
        start, result = len(tasks), self._polynomial(coefficients, 1 << max(depth // 2, 1))
        for number in (i for i in reversed(range(start, len(tasks))) if tasks[i].is_part):
            stage = tasks[number].stage
            for product in (i for i in tasks[number].operands if i >= start):
                if tasks[product].action is Action.PRODUCT:
                    part, tasks[product] = (
                        tasks[product].operands[0],
                        replace(tasks[product], stage=stage),
                    )
                    tasks[part] = replace(tasks[part], stage=stage - 1)
        return result

    def _multiply(self, left: int, right: int) -> int:
        return self._scheduler.add(Action.PRODUCT, self._node, [left, right])

    def _sum(self, node: SeriesNode, products: list[int], terms: list[tuple[int, float]]) -> int:
        terms = [(task, node.factor) for task in products] + terms
        operands, weights = zip(*(terms or [(self[1], 0.0)]), strict=True)
        task = self._scheduler.add(Action.COMBINE, self._node, operands, weights, node.constant)
        if node.element:
            self.degrees[task] = node.element
        else:
            self._scheduler.tasks[task] = replace(self._scheduler.tasks[task], is_part=True)
        return task


def schedule(
    graph: Graph,
    group_size: int,
    refreshed: Mapping[int, Refresh] | None = None,
    extents: Sequence[int] = (),
    moves: Collection[int] = (),
) -> Schedule:
    """`refreshed` is None unless the program bootstraps. `extents` has the positions that each node
    spans, if its layout has gaps. The nodes among `moves` take no rescale."""
    scheduler, last, results, basis = _Scheduler(), list[int](), list[int](), dict[int, int]()
    # Each sample has its own guard, unless a bootstrap mixes the samples.
    group_size = min(group_size, 2) if refreshed is None else group_size
    extents = extents or [node.size for node in graph.nodes]
    sizes = [
        extents[i] for i, n in enumerate(graph.nodes) if isinstance(n, Polynomial) and n.guarded
    ]
    sizes += [extents[i] for i, how in (refreshed or {}).items() if how.guarded]
    for number, node in enumerate(graph.nodes):
        operands = [results[i] for i in node.operands]
        if isinstance(node, Input):
            result = scheduler.add(Action.INPUT, number, ())
        elif isinstance(node, Product):
            result = scheduler.add(Action.PRODUCT, number, [*map(scheduler.rescale, operands)])
        elif isinstance(node, MatMul):
            result = scheduler.matmul(number, operands)
        elif isinstance(node, Fourier):
            weight = guard_weight(extents[number], sizes, group_size)
            guard = sawtooth.guard(node.angle * node.reach, weight, node.angle)
            exponential = scheduler.bootstrap(number, operands[0], 1.0, node.angle, guard)
            result = scheduler.fourier(number, exponential, node.harmonics)
        elif isinstance(node, Polynomial):
            chebyshev = _Chebyshev(scheduler, number, operands[0])
            result = chebyshev.evaluate(node.coefficients.tolist())
            if node.guarded:
                weight = guard_weight(extents[number], sizes, group_size)
                degree = guard_degree(weight, len(node.coefficients), node.reach)
                scheduler.guards[chebyshev[degree]] = degree
            basis |= chebyshev.degrees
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
        last.append(result)
        if refreshed and number in refreshed:
            weight = guard_weight(extents[number], sizes, group_size)
            result = scheduler.refresh(number, result, refreshed[number], weight)
        results.append(result)
    outputs = [scheduler.rescale(results[output.node]) for output in graph.outputs]
    return Schedule(scheduler.tasks, last, results, outputs, basis, scheduler.guards)


def guard_weight(size: int, sizes: Sequence[int], group_size: int) -> float:
    """How large one slot of a guard must be to trip it. A reply shows only the mean over a period,
    summed over all guarded ciphertexts, so that slot must outweigh all the others."""
    return 2 * group_size * ((1 << (size - 1).bit_length()) * len(sizes) + sum(sizes))


def guard_reach(weight: float, terms: int, sharpness: int = 1) -> float:
    """Where the guard of a polynomial is sure to trip, at this multiple of its usual degree."""
    degree = sharpness * guard_degree(weight, terms, _GUARD_REACH)
    return math.cosh(math.acosh(LATER_GUARDS * weight) / degree)


def guard_degree(weight: float, terms: int, reach: float) -> int:
    """The degree of a guard that is sure to trip by `reach`. It is at least four times the
    polynomial's, so that it trips before any term of the polynomial, or its noise, has grown by
    more than a few times."""
    sure = math.acosh(weight) / math.acosh(min(reach, _GUARD_REACH))
    return 1 << (max(math.ceil(sure), 4 * terms) - 1).bit_length()
