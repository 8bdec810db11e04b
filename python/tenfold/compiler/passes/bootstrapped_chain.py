"""The modulus chain of a program that bootstraps: a few equal levels, used again and again."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from types import SimpleNamespace

from tenfold import _native

from ..lowering.packing import Packed
from .chain import PRIME_BITS, Chain, Scales, prime_bits, take_primes, widest_digits
from .needs import DEVIATIONS, Needs
from .noise import NoiseModel
from .placement import LEAST_LEVELS, MOST_LEVELS, Placement, Work, place, work_of
from .schedule import UNRESCALED, Action, Schedule, schedule

# Placements whose primes are worked out, for the cost count to choose among.
_PLACEMENTS = 2
# The search's costs are rough, and leave out that more levels mean longer keys and less modulus for
# special primes. So placements with fewer levels are worked out too, up to this much dearer.
_CLOSE = 1.2
# Outputs and guards mostly fit a level below that of a bootstrap, but may need more room.
_LOWEST_LEVELS = (-1, 0, 1, 2)
# Smaller levels leave larger scales, and the excess doubles with every square. At this scale it has
# run away.
_RUNAWAY = 2.0**300
# No bootstrap has fewer bits than this, with its special primes.
_BOOTSTRAP_BITS = 400
_MOST_SPECIAL = 8
# With this many bits beyond the ring degree, primes are dense enough to be nearly equal.
_DENSE_BITS = 13
# The powers in a Fourier series keep the bootstrap's scale to within this factor.
_MOST_DRIFT = 1.3


def choose_placements(
    packed: Packed, noise: NoiseModel, enough: Callable[[], bool] = lambda: True
) -> Iterator[tuple[Schedule, int]]:
    """The best schedules for which there is a chain, each with its number of levels. Those with
    fewer levels, and so smaller keys, follow while they are close, or until there are `enough`."""
    graph, group_size, extents = packed.graph, packed.group_size, packed.extents
    unrefreshed = schedule(graph, group_size, {}, extents)
    for lowest in _LOWEST_LEVELS:
        found = list[float]()
        nodes = _work(packed, unrefreshed, lowest)
        for number in noise.delicate():
            nodes[number] = nodes[number]._replace(refreshable=False)
        for least, placement in _placements(nodes):
            if len(found) >= _PLACEMENTS and placement.cost > _CLOSE * found[0] and enough():
                break
            order = schedule(graph, group_size, noise.refreshes(placement.refreshed), extents)
            top = max(least, *(task.levels for task in order.tasks))
            needs = noise.needs(order)
            # The guards may need a prime more than the placement counted on.
            tops = (own for own in (top, top + 1) if any(equal_chains(packed, order, own, needs)))
            if top := next(tops, 0):
                yield order, top
                found.append(placement.cost)
        if found:
            return


def _work(packed: Packed, order: Schedule, lowest: int) -> list[Work]:
    """The depth and cost of each node."""
    guards = {order.tasks[task].node: own.bit_length() - 1 for task, own in order.guards.items()}
    nodes = []
    for number, node in enumerate(packed.graph.nodes):
        switches = float(count := packed.ciphertexts(number))
        if number in packed.plans:
            plans = packed.plans[number]
            switches = sum(plan.diagonals / 10 + plan.rotation_counts.total / 2 for plan in plans)
        elif number in packed.products:
            switches = packed.products[number].switches
        nodes.append(work_of(node, count, switches, lowest, guards.get(number, 0)))
    return nodes


def _placements(nodes: list[Work]) -> list[tuple[int, Placement]]:
    """The placements of bootstraps, cheapest first, each with the fewest levels that allow it."""
    found: dict[frozenset[int], tuple[int, Placement]] = {}
    for top in range(LEAST_LEVELS, MOST_LEVELS + 1):
        if (placement := place(nodes, top)) and (placement.refreshed or placement.inside):
            found.setdefault(placement.refreshed, (top, placement))
            if not placement.refreshed:
                break
    ranked = sorted(found.values(), key=lambda pair: pair[1].cost)
    # Those with fewer levels need less modulus, so they are what is left if the best do not fit.
    kept = ranked[:_PLACEMENTS]
    for top, placement in ranked[_PLACEMENTS:]:
        if top < min(own for own, _ in kept):
            kept.append((top, placement))
    return kept


def equal_chains(
    packed: Packed, order: Schedule, top: int, needs: Needs, special: int | None = None
) -> Iterator[Chain]:
    """The chains for one placement. The primes depend on the noise of key switching and that on the
    primes, so this assumes a noise, and keeps the chains that make no more."""
    for digits in (2.0**-4, 16.0):
        variance = digits * _native.Noise(packed.degree).digit
        if not (chain := _EqualLevels(packed, order, needs, variance).build(top)):
            return
        counts = range(1, min(len(chain.special), len(chain.primes), _MOST_SPECIAL) + 1)
        chains = [
            chain._replace(special=chain.special[:count])
            for count in counts
            if special in (None, count)
        ]
        widths = [widest_digits(own, packed.degree, variance) for own in chains]
        yield from (own._replace(width=x) for own, x in zip(chains, widths, strict=True) if x)
        if any(widths):
            return


class _EqualLevels:
    def __init__(self, packed: Packed, order: Schedule, needs: Needs, variance: float) -> None:
        self._packed, self._order, self._needs, self._variance = packed, order, needs, variance
        tasks = order.tasks
        self._bootstraps = [i for i, task in enumerate(tasks) if task.action is Action.BOOTSTRAP]

    def _scales(self) -> Scales:
        return Scales(self._order, self._needs, self._variance)

    def build(self, top: int) -> Chain | None:
        """A bit more in each level lowers the scale at which values enter a bootstrap, which costs
        a bit only once. The size of level with the fewest bits in all wins."""
        least, degree = self._scales().values, self._packed.degree
        first = max(math.log2(least[number]) for number in self._bootstraps)
        best: tuple[float, list[int], SimpleNamespace] | None = None
        sizes = itertools.product(
            (1, 2), range(degree.bit_length() - 1 + _DENSE_BITS, PRIME_BITS + 1)
        )
        for step, each in (
            (a, b) for a, b in sizes if a * b >= first and (a == 1 or a * b > PRIME_BITS)
        ):
            levels = take_primes(each * step * top, step * top, degree, [])
            if prime_bits(levels) > dict(_native.security_limits())[degree] - _BOOTSTRAP_BITS:
                break
            if goal := self._goal(levels, step, least):
                total = prime_bits(levels) + max(math.log2(goal.input_scale), goal.input_bits / 2)
                if best and total >= best[0]:
                    break
                best = total, levels, goal
        if not (best and (plan := _native.BootstrapPlan.find(best[2]))):
            return None
        (_, levels, goal), primes = best, plan.chain
        step = len(levels) // top
        chain = self._descend(primes, len(primes) - len(levels), step, goal.output_scale, least)
        if not chain or self._input_scale(chain) > goal.input_scale:
            return None
        return chain._replace(special=plan.special_primes, bootstrapping=plan)

    def _goal(self, levels: list[int], step: int, least: list[float]) -> SimpleNamespace | None:
        packed, tasks = self._packed, self._order.tasks
        # The scale whose repeated squares stay nearest the primes, from the top down.
        scale = float(math.prod(levels[:step]))
        for start in range(0, len(levels), step):
            scale = math.sqrt(scale * math.prod(levels[start : start + step]))
        # Until the bootstrap has primes of its own, those of a level stand in for them.
        if not (chain := self._descend(levels[:step] * 4 + levels, 4 * step, step, scale, least)):
            return None
        periods = [packed.period(tasks[i].node) * packed.group_size for i in self._bootstraps]
        guards = [task for task, degree in self._order.guards.items() if not degree]
        return SimpleNamespace(
            degree=packed.degree,
            least_slots=min(periods),
            slots=max(periods),
            error=self._needs.bootstrap_error,
            deviations=DEVIATIONS,
            repeats=self._needs.repeats,
            input_scale=1.01 * self._input_scale(chain),
            output_scale=scale,
            input_bits=self._room(chain.scales) + 0.1 if guards else 0.0,
            levels=levels,
        )

    def _input_scale(self, chain: Chain) -> float:
        tasks = self._order.tasks
        return max(chain.scales[tasks[i].operands[0]] * tasks[i].constant for i in self._bootstraps)

    def _room(self, scales: list[float]) -> float:
        """The bits that the outputs and the guards need."""
        return max(math.log2(2 * scales[i] * room) for i, (room, _) in self._needs.outputs.items())

    def _descend(
        self, primes: list[int], input_limbs: int, step: int, scale: float, least: list[float]
    ) -> Chain | None:
        """Puts every task as low as its readers allow. None if there are too few levels."""
        room, base = self._room([own or 1.0 for own in least]), 0
        while base := next(
            (n for n in range(base + 1, len(primes)) if prime_bits(primes[:n]) >= room), 0
        ):
            if not (chain := self._at_base(primes, input_limbs, step, scale, base)):
                break
            if prime_bits(primes[:base]) >= (room := self._room(chain.scales)):
                return chain
        return None

    def _at_base(
        self, primes: list[int], input_limbs: int, step: int, scale: float, base: int
    ) -> Chain | None:
        tasks = self._order.tasks
        wanted = [base * (number in self._needs.outputs) for number in range(len(tasks))]
        limbs, drops = [0] * len(tasks), [step * task.levels for task in tasks]
        for number, task in reversed(list(enumerate(tasks))):
            limbs[number] = wanted[number] + drops[number]
            if task.action is Action.FOURIER:
                while limbs[number] < len(primes) and _drifts(
                    primes[limbs[number] - drops[number] : limbs[number]], step, scale
                ):
                    limbs[number] += 1
            if limbs[number] > len(primes):
                return None
            if task.action is Action.BOOTSTRAP:
                limbs[number] = input_limbs
            for operand in task.operands:
                wanted[operand] = max(wanted[operand], limbs[number])
        scales = self._scales()
        for number, task in enumerate(tasks):
            if task.action is Action.BOOTSTRAP:
                scales.values[number] = scale
            elif task.action in UNRESCALED:
                scales.before(number)
            elif drops[number] and task.action is not Action.FOURIER:
                scales.divide(number, primes[limbs[number] - step : limbs[number]])
            if not scales.values[number] < _RUNAWAY:
                return None
        return Chain(primes, [], 1, base, limbs, drops, scales.values)


def _drifts(primes: list[int], step: int, scale: float) -> bool:
    """Whether squares that go down these primes leave the scale at which they began. The last level
    is that of the result, which may have any scale."""
    power = scale
    for start in reversed(range(0, len(primes), step)):
        ratio = power / math.prod(primes[start : start + step])
        if not 1 / _MOST_DRIFT <= power * (ratio if start else 1) / scale <= _MOST_DRIFT:
            return True
        power *= ratio
    return False
