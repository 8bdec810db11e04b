"""Noise analysis: the scales that keep every output within its tolerance.

Noise enters at encryption, at each rescale, at baby steps, and where weights are rounded. How much
of it reaches an output is measured, to first order, on the probe inputs. Each source then gets an
equal share of the tolerance. Relinearisation, giant steps and folds come before a rescale, which
divides their noise away.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from tenfold import _native
from tenfold._util.conversion import Floats
from tenfold.errors import RangeError

from ..ir.graph import Affine, Combination, Graph, MatMul, Polynomial
from ..lowering.packing import Packed
from ..lowering.pairing import UNPAIRED, Pairing
from .bootstrap_noise import BOOTSTRAP_SHARE, POWER_SHARE, delicate, refreshes, with_bootstraps
from .gains import TaskGains
from .needs import DEVIATIONS, LINEAR_REGIME, Need, Needs, coarse
from .ranges import Ranges
from .schedule import UNRESCALED, Action, Refresh, Schedule
from .sensitivity import Sensitivity
from .steadiness import Steadiness, gap_steadiness

# Encoding's FFT works in doubles.
FLOAT_ERROR = 2.0**-50
# Room above an output's range. A value within it is seen to be out of range; a larger one wraps.
# A wrap shows in the slots that pad the output, which should hold zero.
HEADROOM = 2.0**4
# With no such slots, a wrapped value passes for a true one about once in this many times.
UNPADDED_HEADROOM = 2.0**24
# A guard may have no padding either. The factor of 32 covers the scale of the guards' sum, which is
# 4 times theirs, its slack, and primes that fall short of the size asked for.
GUARD_HEADROOM = 2.0**5 * UNPADDED_HEADROOM
# Twelve deviations of noise then move a guard by less than half its range.
_GUARD_STEADINESS = 32.0
# In a shareable model the flood takes half of the tolerance, and rounded weights get the rest. The
# noise stays this far below what the flood hides, since one sample beyond that ends the sharing.
_SHARED_WEIGHTS, _SHARED_NOISE = 2.0, 4.0
# A client that shares measures the guard's noise too, so even a value that barely reaches an output
# is kept this much steadier.
_SHARED_GUARDS = 2.0**20
# The least noise that a client can measure in doubles, as a share of the output's bound.
_MEASURABLE = 2.0**-49
# A paired input is encrypted at half its scale. Its noise then stays at half its usual share, since
# the imaginary parts of an output, by which decryption measures noise, have none of it.
_PAIRED_INPUT = 4.0
# Each of a pair of outputs takes the other's imaginary noise too, and their slot holds both.
_PAIRED_OUTPUT = math.sqrt(2)
# A matrix product makes its baby steps in a tree, so each has the noise of up to four key switches.
_BABY_TREE = 2.0


class NoiseModel:
    """Finds the least scales for a packed graph, under any schedule of it."""

    def __init__(
        self,
        packed: Packed,
        ranges: Ranges,
        encrypted_weights: bool,
        shares: int,
        earlier: NoiseModel | None = None,
    ) -> None:
        """The sensitivity of an `earlier` model is used again if it is of the same graph."""
        self._packed, self._ranges, self._encrypted_weights = packed, ranges, encrypted_weights
        if earlier and earlier._packed.graph is packed.graph:
            self.sensitivity: Sensitivity = earlier.sensitivity
        else:
            probes = [packed.arrange(i, batch) for i, batch in enumerate(ranges.probes)]
            self.sensitivity = Sensitivity(packed.graph, probes, ranges.tolerances)
        self._shareable = shares > 0
        self._steadiness: list[float] = []
        self._guard_degrees: dict[int, int] = {}
        self._steady, self._gains = Steadiness(packed, self.sensitivity), TaskGains(packed.graph)
        self._touched = functools.cache(self._touched_norms)
        # How many times further than usual below the tolerance the noise must stay.
        self._quiet = _SHARED_NOISE * _share_margin(packed, ranges, shares) if shares else 1.0

    def delicate(self) -> list[int]:
        return delicate(self._packed.graph, self._ranges, self.sensitivity)

    def refreshes(self, nodes: Collection[int]) -> dict[int, Refresh]:
        return refreshes(self._packed.graph, self._ranges, self.sensitivity, nodes)

    def needs(self, order: Schedule, pairing: Pairing = UNPAIRED) -> Needs:
        packed, ranges, added = self._packed, self._ranges, _native.Noise(self._packed.degree)
        graph, periods = packed.graph, _periods(packed)
        bootstraps = any(task.action is Action.BOOTSTRAP for task in order.tasks)
        self._steadiness, gains = self._steady(order), self._gains(order)
        self._guard_degrees = {order.tasks[i].node: own for i, own in order.guards.items() if own}
        sources = {task.node for task in order.tasks if task.action not in UNRESCALED}
        # Each operand of a matrix product has masks, and a rescale of its pieces.
        matrices = sum(len(task.operands) for task in order.tasks if task.action is Action.AFFINE)
        matrices += 4 * len(packed.products)
        left = 1 - bootstraps * (BOOTSTRAP_SHARE + POWER_SHARE)
        share = DEVIATIONS * math.sqrt((len(sources) + matrices + len(order.refreshed)) / left)
        share *= _PAIRED_OUTPUT if pairing.outputs else 1.0
        # By operand of baby steps: whether they are rounded before they meet the weights.
        rotated: dict[int, bool] = {}
        for task in (task for task in order.tasks if task.action is Action.AFFINE):
            for operand, plan in zip(task.operands, packed.plans[task.node], strict=True):
                if plan.rotation_counts.babies or plan.input_folded > 1:
                    rounded = plan.rounds_baby_steps or self._encrypted_weights
                    rounded |= plan.input_folded > 1
                    rotated[operand] = rotated.get(operand, False) or rounded
        for task in (task for task in order.tasks if task.action is Action.MOVE):
            if packed.moves[task.node][0].rotations:
                rotated[task.operands[0]] = True
        pieces, stepped = dict[int, Need](), dict[int, float]()
        for task in order.tasks:
            if (
                task.action is Action.PRODUCT
                and order.tasks[task.operands[0]].action is Action.SPREAD
            ):
                for side, number in enumerate(task.operands):
                    pieces[number] = self._pieces(task.node, side, share)
                    if packed.products[task.node].operands[side].has_baby_steps:
                        (operand,) = order.tasks[number].operands
                        stepped[operand] = max(stepped.get(operand, 0.0), pieces[number].weight)
                        rotated[operand] = True
        needs, gaps = [], {x.operands[0]: x for x in order.tasks if x.action is Action.DIFFERENCE}
        for number, task in enumerate(order.tasks):
            if task.action in (*UNRESCALED, Action.SPREAD, Action.BOOTSTRAP):
                needs.append(pieces.get(number, Need(0.0, 0.0, False, [])))
                continue
            impact = share * self.sensitivity.at(task.node)
            weight, weight_scales = self._weights(order, number, impact, periods[task.node], gains)
            if task.action is Action.INPUT and task.node in pairing.inputs:
                weight *= _PAIRED_INPUT
            if number in gaps:
                # The partial sums of a guard's sawtooth have this value's scale.
                steady = gap_steadiness(packed, gaps[number]) * gains[gaps[number].operands[1]]
                weight = max(weight, steady * math.sqrt(packed.degree / 2))
            if number in stepped:
                # Each baby step has noise of its own, which reaches an output as its pieces' does.
                weight = _BABY_TREE * max(weight, stepped[number])
            # A client that shares takes every output to be as noisy as a rescale.
            shared = self._shareable and number in order.outputs
            fresh = task.action is Action.INPUT and not shared
            variance = added.secret_encryption if fresh else added.rescale
            # An encrypted bias is as noisy as a rounding.
            noisy_bias = self._encrypted_weights and task.action is Action.AFFINE
            switches = float(number in rotated)
            if task.action is Action.INPUT and (kept := pairing.kept(packed, task.node)):
                # Each step of the trace doubles all the noise so far, and then adds its own.
                growth = (packed.degree // kept) ** 2
                variance = growth * added.secret_encryption + (growth + 8) / 12 * added.rescale
                switches += (growth - 1) / 3
            variance += (rotated.get(number, False) + noisy_bias) * added.rescale
            needs.append(Need(coarse(weight), variance, switches, weight_scales))
        if graph.flag_inputs:
            needs = _evened(graph, order, needs)
        outputs = zip(order.outputs, graph.outputs, ranges.tolerances, strict=True)
        strays = packed.group_size > 1 and not bootstraps
        rooms = {
            task: _room(packed, ranges, output.node, limit, strays, bool(order.guards))
            for task, output, limit in outputs
        }
        for task_number in {order.outputs[index] for index in pairing.outputs}:
            room, proof = rooms[task_number]
            rooms[task_number] = room * _PAIRED_OUTPUT, proof * _PAIRED_OUTPUT
        terms = sum(packed.ciphertexts(order.tasks[task].node) for task in order.guards)
        rooms |= dict.fromkeys(order.guards, (GUARD_HEADROOM * terms,) * 2)
        found = Needs(needs, rooms)
        if not bootstraps:
            return found
        return with_bootstraps(found, packed, order, self.sensitivity, self._steadiness, periods)

    def _weights(
        self, order: Schedule, number: int, impact: Floats, period: int, gains: dict[int, float]
    ) -> tuple[float, list[float]]:
        """A task's weight, and the least scale of each of its factors."""
        packed, task = self._packed, order.tasks[number]
        node, bound = packed.graph.nodes[task.node], self._ranges.bounds[task.node]
        slots, floor, gain = packed.degree / 2, LINEAR_REGIME / bound, gains.get(number, 1.0)
        steadiness = floor * gain * math.sqrt(slots)
        # How much the noise in this task's result is amplified on its way to an output.
        reach = impact.max() * math.sqrt(period) * gain
        if number in order.basis:
            # Noise in T(k) reaches T(n) up to (n / k)^2 times as large.
            degree = self._guard_degrees.get(task.node, 0) / order.basis[number]
            least = max(_GUARD_STEADINESS * degree**2, LINEAR_REGIME * (gain > 0))
            steadiness = max(steadiness, least * math.sqrt(slots))
        weight = max(reach * self._quiet, steadiness * (_SHARED_GUARDS if self._shareable else 1))
        weight = max(weight, self._steadiness[task.node] * gain * math.sqrt(slots))
        # Rounded plain weights tell nothing of the key, so no flood has to hide them.
        rounded = _SHARED_WEIGHTS if self._shareable else 1.0
        weight_scales, largest = [1.0], bound
        if isinstance(node, Polynomial | Combination):
            weight_scales = [coarse(4 * max(reach * rounded, steadiness))] * len(task.operands)
        elif isinstance(node, Affine) and task.action is Action.AFFINE:
            weight_scales = []
            strict = impact * (self._quiet if self._encrypted_weights else rounded)
            for (operand, matrix), plan in zip(node.terms, packed.plans[task.node], strict=True):
                norms = self._touched(operand, plan)
                longer = max(packed.period(operand), packed.period(task.node))
                rounding = self._weight_noise(longer, period)
                weight_scales.append(coarse(rounding * (np.maximum(strict, floor) * norms).max()))
                largest = max(largest, matrix.largest * norms.max())
        _check_doubles(node.label, impact.max() * largest)
        return weight, weight_scales

    def _pieces(self, number: int, side: int, share: float) -> Need:
        """What the pieces of one operand of a matrix product need.

        Their noise is independent from term to term, so it grows with the norm of the other
        operand's terms. Their masks serve many terms, so their rounding grows with the sum.
        """
        packed, node, bounds = self._packed, self._packed.graph.nodes[number], self._ranges.bounds
        assert isinstance(node, MatMul)
        own, other = (
            np.abs(self.sensitivity.values[node.operands[at]], dtype=np.float64)
            for at in (side, 1 - side)
        )
        norms = np.sqrt(node.bilinear.largest_sums(1 - side, other**2))
        sums = node.bilinear.largest_sums(1 - side, other)
        # A piece may serve every ciphertext of the result, whose errors then add up in step.
        impact = share * self.sensitivity.at(number) * math.sqrt(packed.ciphertexts(number))
        floor = max(LINEAR_REGIME / bounds[number], self._steadiness[number])
        least, slots = LINEAR_REGIME / bounds[node.operands[side]], packed.degree // 2
        steadiness = max(floor * norms.max(), least) * (_SHARED_GUARDS if self._shareable else 1)
        weight = max((impact * norms).max() * self._quiet, steadiness) * math.sqrt(slots)
        touched = packed.products[number].operands[side].touched * own.max(axis=1)
        strict = np.maximum(impact * (_SHARED_WEIGHTS if self._shareable else 1), floor)
        masks = max((strict * sums * touched).max(), least * touched.max(), LINEAR_REGIME)
        _check_doubles(node.label, (impact * sums * own.max(axis=1)).max())
        mask_scale = coarse(_native.Noise.encoding_in_slot(slots) * masks)
        return Need(coarse(weight), _native.Noise(packed.degree).rescale, False, [mask_scale])

    def _touched_norms(self, operand: int, plan: _native.LinearPlan) -> Floats:
        """By probe, a bound on the norm of all the values that meet in one output.

        Rounding spreads over every slot of a diagonal, so values under zero weights count too. A
        fold of the input puts the sum of several values under one rounded weight.
        """
        squares = np.square(self.sensitivity.values[operand], dtype=np.float64)
        every = self._packed.repeats(operand) * squares.sum(axis=1)
        touched = plan.diagonals_per_output * plan.folded * squares.max(axis=1)
        return np.asarray(plan.input_folded * np.sqrt(np.minimum(every, touched)))

    def _weight_noise(self, longer: int, period: int) -> float:
        """The deviation of a diagonal's error in one slot, before division by its scale.

        `longer` is the longer period of the matrix's two sides. A diagonal that repeats within that
        has a smaller error, but it is the same in each repeat, and so may add up to as much.
        """
        packed = self._packed
        slots = longer * packed.group_size
        if self._encrypted_weights:
            return math.sqrt(max(slots, period) * _native.Noise(packed.degree).rescale)
        return _native.Noise.encoding_in_slot(slots if longer > 1 else 1)


class PrecisionError(RangeError):
    """No parameters would do, since doubles are too coarse."""


def _evened(graph: Graph, order: Schedule, needs: list[Need]) -> list[Need]:
    """Gives the parts of a vector the needs of the neediest.

    A row of flags reaches the output through few of them, so the probes may miss a part that
    matters to other rows. The parts share their primes, which the neediest sets anyway.
    """
    nodes = (graph.nodes[task.node] for task in order.tasks)
    kinds = [
        (x.label, type(x), own.stage, own.action) for x, own in zip(nodes, order.tasks, strict=True)
    ]
    most = dict[object, tuple[float, float]]()
    for kind, need in zip(kinds, needs, strict=True):
        weight, scale = most.get(kind, (0.0, 0.0))
        most[kind] = max(weight, need.weight), max(scale, *need.weight_scales, 0.0)
    return [
        replace(need, weight=most[kind][0], weight_scales=[most[kind][1]] * len(need.weight_scales))
        for kind, need in zip(kinds, needs, strict=True)
    ]


def _check_doubles(label: str, magnified: float) -> None:
    """`magnified` is a value's size, times how many tolerances a unit of error in it comes to."""
    if magnified * FLOAT_ERROR > 1:
        raise PrecisionError(
            f"the tolerance needs {label!r} to be more precise than double-precision "
            "numbers are. Use a larger tolerance=, or bring the features to similar sizes."
        )


def _share_margin(packed: Packed, ranges: Ranges, shares: int) -> float:
    """How many times smaller than the tolerance the noise must be, for a flood to hide it."""
    margins = []
    for output, tolerance in zip(packed.graph.outputs, ranges.tolerances, strict=True):
        slots = packed.period(output.node) * packed.group_size
        margins.append(_native.Program.share_margin(shares, slots))
        if tolerance < (least := _MEASURABLE * margins[-1] * ranges.bounds[output.node]):
            raise RangeError(
                f"shareable=True keeps the noise 2**{math.log2(margins[-1]):.0f} times below the "
                f"tolerance, and for output {output.name!r} that is finer than double-precision "
                f"numbers are. Use tolerance={2.0 ** math.ceil(math.log2(4 * least))} or more, "
                f"{'a smaller batch=, ' * (packed.group_size > 1)}or shareable=False."
            )
    return max(margins)


def _room(
    packed: Packed, ranges: Ranges, node: int, tolerance: float, strays: bool, guarded: bool
) -> tuple[float, float]:
    """The magnitude of an output that must not wrap, and the one that it cannot exceed. `strays`
    says that one sample which wraps would spoil the others of its group."""
    bound, proof = ranges.bounds[node] + tolerance, coarse(ranges.proved[node] + tolerance)
    if strays and guarded:
        # The proof is for samples that pass their guards.
        return (4 * bound * UNPADDED_HEADROOM,) * 2
    if packed.graph.nodes[node].size < packed.period(node) and not strays:
        return bound * HEADROOM, proof
    # The factor of 4 makes up for primes that fall short of the size asked for.
    return max(bound * HEADROOM, 4 * min(bound * UNPADDED_HEADROOM, proof)), proof


def _periods(packed: Packed) -> list[int]:
    """For each node, the longest period from there on.

    Repeats of a value carry independent noise through the same computation, and decryption
    averages them. What is left has the variance of one coefficient times this period.
    """
    periods = [max(layout.period * packed.group_size, 2) for layout in packed.layouts]
    for number, node in reversed(list(enumerate(packed.graph.nodes))):
        # A matrix product may give each repeat other terms.
        period = packed.degree // 2 if isinstance(node, MatMul) else periods[number]
        for operand in node.operands:
            periods[operand] = max(periods[operand], period)
    return periods
