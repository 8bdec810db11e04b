"""How much the tasks inside a polynomial or a Fourier series amplify their own roundings."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tenfold import _native

from ..ir.graph import Graph, Polynomial
from ..ir.matrices import Array
from ..ir.series import Fourier
from .schedule import Action, Schedule, Task

_POINTS_PER_TERM, _ANGLES, _QUANTILED = 4, 257, 1 << 14
# The very ends of an arc are seldom reached, and a series is far steeper there, beside its gap.
_INTERIOR = 0.9


class TaskGains:
    """Keeps those of each polynomial, which are the same in every schedule."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._known = graph, dict[tuple[int, int], list[float]]()

    def __call__(self, order: Schedule) -> dict[int, float]:
        """By task of a polynomial or a Fourier series: how much its rounding is amplified. All the
        tasks of a node share one source's noise."""
        members, found = dict[int, list[int]](), dict[int, float]()
        for number, task in enumerate(order.tasks):
            node = self._graph.nodes[task.node]
            if task.action is Action.FOURIER:
                found[number] = fourier_gains(order.tasks, number).sums
            elif (
                isinstance(node, Polynomial)
                and not isinstance(node, Fourier)
                and (number <= order.last[task.node] or number in order.basis)
            ):
                members.setdefault(task.node, []).append(number)
        for own, numbers in members.items():
            inner = [number for number in numbers if number <= order.last[own]]
            if (key := (own, len(inner))) not in self._known:
                self._known[key] = _polynomial_gains(order.tasks, inner, order.last[own])
            sums = math.sqrt(sum(order.tasks[i].action is Action.COMBINE for i in inner))
            found |= dict.fromkeys(numbers, 0.0)
            found |= {i: gain * sums for i, gain in zip(inner, self._known[key], strict=True)}
        return found


def _polynomial_gains(tasks: Sequence[Task], numbers: Sequence[int], result: int) -> list[float]:
    """For each of the tasks of one polynomial, the largest derivative of `result` by it, wherever
    the operand is in [-1, 1]. Noise in T(2) may reach the result tens of times as large, and that
    in the highest element hundreds of times as small."""
    terms = sum(len(tasks[number].operands) for number in numbers)
    grid = np.cos(np.linspace(0, np.pi, _POINTS_PER_TERM * 2 * terms + 1))
    values = {tasks[numbers[0]].operands[0]: grid}
    for number in numbers:
        task, operands = tasks[number], [values[i] for i in tasks[number].operands]
        if task.action is Action.PRODUCT:
            values[number] = operands[0] * operands[1]
        else:
            values[number] = task.constant + np.array(task.weights) @ np.array(operands)
    slopes = {number: np.full_like(grid, number == result) for number in values}
    for number in reversed(numbers):
        task = tasks[number]
        is_product = task.action is Action.PRODUCT
        factors = [values[i] for i in task.operands[::-1]] if is_product else task.weights
        for operand, factor in zip(task.operands, factors, strict=True):
            slopes[operand] += slopes[number] * factor
    return [float(np.abs(slopes[number]).max()) for number in numbers]


class Gains(NamedTuple):
    """Of the noise in the exponential, and of the roundings of its powers and partial sums."""

    input: float
    powers: float
    sums: float


def fourier_gains(tasks: Sequence[Task], number: int, operands: Array | None = None) -> Gains:
    """Those of one series, wherever its operand may be. If some `operands` are known, the gain
    where only a hundredth of them lie counts for half."""
    task, bootstrap = tasks[number], tasks[tasks[number].operands[0]]
    arc = _INTERIOR * bootstrap.weights[0]
    anywhere = _gains(task.weights, -arc, arc)
    if operands is None:
        return anywhere
    ends = np.quantile(operands.flat[:: operands.size // _QUANTILED | 1], [0.005, 0.995])
    usual = _gains(task.weights, *(ends * np.pi / bootstrap.constant).tolist())
    return Gains(*np.maximum(usual, np.divide(anywhere, 2)).tolist())


@functools.lru_cache(maxsize=1024)
def _gains(parts: tuple[float, ...], low: float, high: float) -> Gains:
    angles = np.linspace(low, high, max(_ANGLES, len(parts)))
    found = _native.FourierSeries(parts).gains(angles.tolist())
    return Gains(found.input, found.powers, found.sums)
