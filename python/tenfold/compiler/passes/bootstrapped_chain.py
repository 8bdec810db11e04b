"""The modulus chain of a program that bootstraps: a few equal levels, used again and again."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Iterator

from tenfold import _native

from ..ir.graph import MatMul, Polynomial
from ..lowering.packing import Packed
from .chain import PRIME_BITS, Chain, Scales, prime_bits, take_primes
from .noise import DEVIATIONS, Needs, NoiseModel, refresh_bound
from .placement import Placement, Work, place
from .ranges import Ranges
from .schedule import Action, Schedule, schedule

# No secure modulus has room for more beside a bootstrap's own.
_MOST_LEVELS = 24
# Placements whose primes are worked out, for the cost count to choose among.
_PLACEMENTS = 2
# Outputs and guards mostly fit a level below that of a bootstrap, but may need more room.
_LOWEST_LEVELS = (-1, 0, 1, 2)
# The bits that a level has beyond what its products need. With too few, each product's scale is
# rounded up, and the excess doubles with every square.
_MARGINS = (1.0, 2.5)
_MOST_EXCESS = 8.0
_MOST_SPECIAL = 8
_RESCALED = Action.AFFINE, Action.COMBINE, Action.SPREAD


class _Planner:
    """Finds bootstrapping's parameters. A search that fails takes a second, so one that asks for at
    least as much as a failed one is skipped."""

    def __init__(self) -> None:
        self._failed: list[tuple[float, ...]] = []

    def find(
        self, slots: int, error: float, scales: tuple[float, float], levels: list[int]
    ) -> _native.BootstrapPlan | None:
        asked = slots, -error, *scales, prime_bits(levels)
        if any(all(map(operator.ge, asked, failed)) for failed in self._failed):
            return None
        plan = _native.BootstrapPlan.find(slots, error, DEVIATIONS, *scales, levels)
        if plan is None:
            self._failed.append(asked)
        return plan


def choose_bootstrapped_chains(
    packed: Packed, ranges: Ranges, noise: NoiseModel
) -> Iterator[tuple[Schedule, Chain]]:
    graph, group_size, extents = packed.graph, packed.group_size, packed.extents
    # A value that could leave its range unseen is guarded once bootstrapped.
    polynomials = {i: node for i, node in enumerate(graph.nodes) if isinstance(node, Polynomial)}
    watched = {*polynomials, *(node.operand for node in polynomials.values())}
    unproved = {
        number: bound
        for number, (bound, proof) in enumerate(zip(ranges.bounds, ranges.proved, strict=True))
        if bound < proof and number not in watched and graph.nodes[number].operands
    }
    everywhere, planner = (
        schedule(graph, group_size, unproved.keys(), unproved, extents),
        _Planner(),
    )
    for lowest in _LOWEST_LEVELS:
        found, nodes = 0, _work(packed, everywhere, lowest)
        for top, placement in _placements(nodes):
            order = schedule(graph, group_size, placement.refreshed, unproved, extents)
            chains = list(_chains(packed, order, noise.needs(order), ranges, top, planner))
            yield from ((order, chain) for chain in chains)
            found += bool(chains)
            if found == _PLACEMENTS:
                break
        if found:
            return


def _work(packed: Packed, order: Schedule, lowest: int) -> list[Work]:
    """The depth and cost of each node. `order` must guard every value that could need a guard."""
    graph, tasks = packed.graph, order.tasks
    least = {output.node: lowest for output in graph.outputs}
    refreshed = {}
    for number, (_, degree) in order.guards.items():
        levels = lowest + degree.bit_length() - 1
        if order.watched[number] == number:
            # One more maps it to [-1, 1].
            refreshed[number] = levels + 1
        else:
            least[order.watched[number]] = levels
    products = Counter(task.node for task in tasks if task.action is Action.PRODUCT)
    nodes = []
    for number, node in enumerate(graph.nodes):
        count = packed.ciphertexts(number)
        depth, switches = int(bool(node.operands)), float(count)
        if isinstance(node, Polynomial):
            depth = tasks[order.results[number]].stage - tasks[order.results[node.operand]].stage
            switches = count * products[number]
        elif number in packed.plans:
            plans = packed.plans[number]
            switches = sum(plan.diagonals / 10 + plan.rotation_counts.total / 2 for plan in plans)
        elif isinstance(node, MatMul):
            depth, switches = 2, packed.products[number].switches
        limits = least.get(number, lowest), refreshed.get(number, lowest)
        nodes.append(Work(node.operands, depth, switches, count, *limits))
    return nodes


def _placements(nodes: list[Work]) -> list[tuple[int, Placement]]:
    """The placements of bootstraps, cheapest first, each with the fewest levels that allow it."""
    found: dict[frozenset[int], tuple[int, Placement]] = {}
    for top in range(1, _MOST_LEVELS + 1):
        if (placement := place(nodes, top)) and placement.refreshed:
            found.setdefault(placement.refreshed, (top, placement))
    return sorted(found.values(), key=lambda pair: pair[1].cost)


def _chains(
    packed: Packed, order: Schedule, needs: Needs, ranges: Ranges, top: int, planner: _Planner
) -> Iterator[Chain]:
    """The chains for one placement. The primes depend on the noise of key switching and that on the
    primes, so this assumes a noise, and keeps the chains that make no more."""
    bounds = {
        number: refresh_bound(packed.graph, ranges, task.node)
        for number, task in enumerate(order.tasks)
        if task.action is Action.BOOTSTRAP
    }
    slots = max(packed.period(order.tasks[number].node) for number in bounds) * packed.group_size
    added = _native.Noise(packed.degree)
    for digits in (2.0**-4, 16.0):
        variance = digits * added.digit
        levels = _EqualLevels(order, needs, packed.degree, variance, bounds, slots)
        chain = next(filter(None, (levels.build(top, each, planner) for each in _MARGINS)), None)
        if chain is None:
            return
        specials = (chain.special[:count] for count in range(1, _MOST_SPECIAL + 1))
        quiet = {
            len(special): chain._replace(special=special)
            for special in specials
            if len(special) <= len(chain.primes)
            and added.switching(chain.primes, special) <= variance
        }
        yield from quiet.values()
        if quiet:
            return


class _EqualLevels:
    def __init__(
        self,
        order: Schedule,
        needs: Needs,
        degree: int,
        switching_variance: float,
        bounds: dict[int, float],
        slots: int,
    ) -> None:
        self._order, self._needs, self._degree = order, needs, degree
        self._variance, self._bounds, self._slots = switching_variance, bounds, slots
        scales = Scales(order, needs, switching_variance).values
        # A bootstrap's last rounding may take a third of its error.
        rounding = 3 * DEVIATIONS * (degree / 6) / needs.bootstrap_error
        self._output = max(rounding, *(scales[number] * bound for number, bound in bounds.items()))

    def _scales(self) -> Scales:
        scales = Scales(self._order, self._needs, self._variance)
        for number, bound in self._bounds.items():
            scales.values[number] = self._output / bound
        return scales

    def build(self, top: int, margin: float, planner: _Planner) -> Chain | None:
        tasks, least = self._order.tasks, self._scales()
        ratios = [
            least.before(number) / least.values[number]
            for number, task in enumerate(tasks)
            if task.action in (Action.PRODUCT, *_RESCALED)
        ]
        if not max(ratios) < 2.0 ** (4 * PRIME_BITS):
            return None
        bits = math.log2(max(ratios)) + margin
        step = math.ceil(bits / PRIME_BITS)
        levels = take_primes(math.ceil(bits / step) * step * top, step * top, self._degree, [])
        largest = max(least.values[tasks[i].operands[0]] * b for i, b in self._bounds.items())
        scales = _MOST_EXCESS * largest, self._output
        plan = planner.find(self._slots, self._needs.bootstrap_error, scales, levels)
        return plan and self._descend(plan, len(plan.chain) - len(levels), step, least.values)

    def _descend(
        self, plan: _native.BootstrapPlan, input_limbs: int, step: int, least: list[float]
    ) -> Chain | None:
        """Puts every task as low as its readers allow. None if there are too few levels."""
        tasks, primes = self._order.tasks, plan.chain
        rooms = (2 * _MOST_EXCESS * least[i] * room for i, (room, _) in self._needs.outputs.items())
        room = math.log2(max(rooms))
        base = next((n for n in range(len(primes) + 1) if prime_bits(primes[:n]) >= room), None)
        if base is None:
            return None
        wanted = [base * (number in self._needs.outputs) for number in range(len(tasks))]
        limbs, drops = [0] * len(tasks), [0] * len(tasks)
        for number, task in reversed(list(enumerate(tasks))):
            if wanted[number] > len(primes):
                return None
            drops[number] = step * (task.action in _RESCALED)
            limbs[number] = (
                input_limbs if number in self._bounds else wanted[number] + drops[number]
            )
            for operand in task.operands:
                wanted[operand] = max(wanted[operand], limbs[number])
        scales = self._scales()
        for number, task in enumerate(tasks):
            if task.action is Action.PRODUCT:
                scales.before(number)
            elif drops[number]:
                scales.divide(number, primes[limbs[number] - step : limbs[number]])
                if not scales.values[number] <= _MOST_EXCESS * least[number]:
                    return None
        return Chain(primes, plan.special_primes, base, limbs, drops, scales.values, plan)
