"""How precise a program's bootstraps must be, and the series that follow them."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from tenfold import _native

from ..ir.graph import Graph, Polynomial
from ..lowering.packing import Packed
from ..options import SMALLEST
from .gains import fourier_gains
from .needs import DEVIATIONS, LINEAR_REGIME, Need, Needs, coarse
from .ranges import Ranges
from .sawtooth import refresh_arc
from .schedule import Action, Refresh, Schedule
from .sensitivity import Sensitivity
from .steadiness import gap_steadiness

# A sum of the noise of many slots is Gaussian, and this many deviations are then enough.
_GAUSSIAN_DEVIATIONS = 5.5
# A bit of precision costs a bit in each of a bootstrap's many levels, and in each of the program's.
# So all the bootstraps together get the first share of the variance, and all the powers in their
# Fourier series the second.
BOOTSTRAP_SHARE, POWER_SHARE = 0.6, 0.25
# The exponential comes out at the scale of the levels. Its last rounding is this many times smaller
# than all that a bootstrap may add.
_LAST_ROUNDING = 2.5
# The series that give bootstrapped values back may take this share of the tolerance, in all.
_REFRESH_SHARE = 2.0**-4
# A value is not bootstrapped if that needs this many times the precision that most others do.
_DELICATE = 8.0


def _refresh_bound(graph: Graph, ranges: Ranges, node: int) -> float:
    """The magnitude that a bootstrap of this node is made for. A polynomial's is never guarded."""
    if not isinstance(graph.nodes[node], Polynomial):
        return ranges.bounds[node]
    return max(ranges.bounds[node], 2.0 ** math.ceil(math.log2(max(ranges.proved[node], SMALLEST))))


def delicate(graph: Graph, ranges: Ranges, sensitivity: Sensitivity) -> list[int]:
    """The values that are not to be bootstrapped, since all bootstraps have the precision of the
    neediest. A softmax's exponentials need several bits more than anything else."""
    if not graph.normalises:
        return []
    nodes = range(len(graph.nodes))
    impacts = np.array([sensitivity.at(i).max() * _refresh_bound(graph, ranges, i) for i in nodes])
    return [int(i) for i in np.flatnonzero(impacts > _DELICATE * np.quantile(impacts, 0.75))]


def refreshes(
    graph: Graph, ranges: Ranges, sensitivity: Sensitivity, nodes: Collection[int]
) -> dict[int, Refresh]:
    """How to bootstrap these values as they are. The error of that follows the signal, so it is
    taken to add up over the elements and the nodes."""
    bounds = {node: _refresh_bound(graph, ranges, node) for node in nodes}
    impacts = (
        sensitivity.at(node).max() * math.sqrt(graph.nodes[node].size) * bound
        for node, bound in bounds.items()
    )
    arc = refresh_arc(1 / coarse(max(sum(impacts) / _REFRESH_SHARE, LINEAR_REGIME)))
    return {i: Refresh(bound, bound < ranges.proved[i], arc) for i, bound in bounds.items()}


def with_bootstraps(
    needs: Needs,
    packed: Packed,
    order: Schedule,
    sensitivity: Sensitivity,
    steadiness: list[float],
    periods: list[int],
) -> Needs:
    """All bootstraps have one precision, and all their powers one scale. So what counts is the
    sum of their variances, on the probe for which that is largest."""
    tasks, slots, angles, series = order.tasks, packed.degree // 2, [], []
    guards = {task.operands[1]: task for task in tasks if task.action is Action.DIFFERENCE}
    longest = max(periods[task.node] for task in tasks if task.action is Action.BOOTSTRAP)
    steady_input = steady_powers = LINEAR_REGIME
    for number, task in enumerate(tasks):
        if task.action is not Action.FOURIER:
            continue
        if number in guards:
            gains = fourier_gains(tasks, number)
            steady = gap_steadiness(packed, guards[number])
        else:
            bootstrap, at = tasks[task.operands[0]], sensitivity.at
            operand, steady = tasks[bootstrap.operands[0]].node, steadiness[task.node]
            gains = fourier_gains(tasks, number, sensitivity.values[operand])
            angles.append((at(operand) * bootstrap.constant / math.pi) ** 2)
            series.append((at(task.node) ** 2, gains, periods[task.node]))
        steady_input = max(steady_input, steady * gains.input)
        steady_powers = max(steady_powers, steady * gains.powers)
    # What is not Gaussian is the largest term of a sum.
    inputs = [tasks[x.operands[0]].node for x in tasks if x.action is Action.BOOTSTRAP]
    breadth = sensitivity.breadths[inputs].min()
    deviations = _GAUSSIAN_DEVIATIONS + (DEVIATIONS - _GAUSSIAN_DEVIATIONS) / math.sqrt(breadth)
    angle = np.max(sum(angles))
    circle = np.max(sum(squares * own.input**2 for squares, own, _ in series))
    powers = np.max(sum(squares * own.powers**2 * period for squares, own, period in series))
    # The exponential's noise is complex, so it also counts where a series is flat.
    angle, circle = (
        coarse(max(deviations * math.sqrt(own / BOOTSTRAP_SHARE), steady_input))
        for own in (angle, circle * longest / slots)
    )
    powers = deviations * math.sqrt(powers / POWER_SHARE)
    powers = coarse(max(powers, max(steady_powers, _LAST_ROUNDING * circle) * math.sqrt(slots)))
    need = Need(powers, _native.Noise(packed.degree).rescale, 0.0, [])
    pairs = zip(tasks, needs.tasks, strict=True)
    own = [need if task.action is Action.BOOTSTRAP else other for task, other in pairs]
    return Needs(own, needs.outputs, DEVIATIONS / math.pi / angle, (angle / circle) ** 2)
