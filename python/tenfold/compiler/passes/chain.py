"""The modulus chain of a program that does not bootstrap, and with it every value's exact scale."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from tenfold import _native

from .needs import Needs
from .schedule import UNRESCALED, Action, Schedule

# The fast kernels take primes below 2**50.
PRIME_BITS = 50
SMALLEST_PRIME_BITS = 20
_LEAST_POLYNOMIAL_BITS = 22
# A stage that is a little too wide for its primes may pass the excess on as a larger scale.
_EXCESS_BITS = (0, 2, 4, 8, 16)
_SPECIAL_COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16)


class Chain(NamedTuple):
    primes: list[int]
    special: list[int]
    # The limbs in a digit of a key, and those of an output.
    width: int
    base: int
    # By task: the limbs that it reads, how many of them it drops, and its result's scale.
    limbs: list[int]
    drops: list[int]
    scales: list[float]
    bootstrapping: _native.BootstrapPlan | None = None


class Scales:
    """Each task's scale: at first the least that it needs, and exact once it has its primes."""

    def __init__(self, order: Schedule, needs: Needs, switching_variance: float) -> None:
        self._tasks, self._needs = order.tasks, needs.tasks
        self.values = [need.scale(switching_variance) for need in needs.tasks]

    def _products(self, number: int) -> list[int]:
        """Those that a sum begins with."""
        task = self._tasks[number]
        operands = task.operands if task.action is Action.COMBINE else ()
        return [i for i in operands if self._tasks[i].action is Action.PRODUCT]

    def before(self, number: int) -> float:
        """The least scale of a task before its rescale. For one that has no rescale, this also
        records it as the result's scale."""
        task = self._tasks[number]
        operands = [self.values[operand] for operand in task.operands]
        if task.action is Action.PRODUCT:
            self.values[number] = math.prod(operands)
            return self.values[number]
        if task.action is Action.MOVE:
            # Several operands are matrices' results, which may have any larger scale.
            for own in (number, *task.operands):
                self.values[own] = max(operands)
            return self.values[number]
        if task.action is Action.DIFFERENCE:
            self.values[task.operands[1]] = operands[0]
            self.values[number] = operands[0] / task.weights[0]
            return self.values[number]
        weights = list(self._needs[number].weight_scales)
        products = len(self._products(number))
        weights[:products] = [1.0] * products
        return max(scale * weight for scale, weight in zip(operands, weights, strict=True))

    def divide(self, number: int, primes: list[int]) -> None:
        divisor = float(math.prod(primes))
        self.values[number] = max(self.values[number], self.before(number) / divisor)
        for product in self._products(number):
            unit = self.values[product] / divisor
            if self._tasks[number].is_part:
                self._multiply(product, self.values[number] / unit)
            else:
                # A whole multiple of the product's scale, so that its weight is exact.
                self.values[number] = unit * math.ceil(self.values[number] / unit)

    def _multiply(self, product: int, factor: float) -> None:
        """Raises the scale of a product in a polynomial, through the smaller parts within it."""
        part = self._tasks[product].operands[0]
        self.values[product] *= factor
        self.values[part] *= factor
        for inner in self._products(part):
            self._multiply(inner, factor)


def least_bits(order: Schedule) -> float:
    """A lower bound on the modulus. Each stage, the output and key switching need a prime, and a
    polynomial's stages a larger one."""
    parts = len({task.stage for task in order.tasks if task.is_part})
    stages = len({task.stage for task in order.tasks if task.action not in UNRESCALED} - {0})
    return (stages + 2 - parts) * SMALLEST_PRIME_BITS + parts * _LEAST_POLYNOMIAL_BITS


def choose_chains(
    order: Schedule, degree: int, limit: int, needs: Needs, special: int | None = None
) -> Iterator[Chain]:
    """Chains of at most `limit` bits that meet the needs, for the cost count to choose among. They
    have so many `special` primes, or any number."""
    seen = set()
    for count in _SPECIAL_COUNTS if special is None else (special,):
        for excess in _EXCESS_BITS:
            for chain in _consistent_chains(order, needs, degree, limit, excess, count):
                shape = (count, chain.width, chain.base, *chain.limbs)
                if count <= len(chain.primes) and shape not in seen:
                    seen.add(shape)
                    yield chain


def _consistent_chains(
    order: Schedule, needs: Needs, degree: int, limit: int, excess: int, special: int
) -> Iterator[Chain]:
    """The primes depend on the noise of key switching, and that on the primes. So this assumes ever
    more noise, and keeps each chain that makes no more than was assumed with fewer digits."""
    fewest = math.inf
    for digits in (2.0**-8, 2.0**-4, 1.0, 4.0, 16.0, 256.0):
        variance = digits * _native.Noise(degree).digit
        if not (chain := _build(order, needs, degree, limit, excess, special, variance)):
            return
        width = widest_digits(chain, degree, variance)
        if width and (count := math.ceil(len(chain.primes) / width)) < fewest:
            yield chain._replace(width=width)
            fewest = count
        if width and digits >= 1:
            return


def widest_digits(chain: Chain, degree: int, variance: float) -> int:
    """The most limbs in a digit with which a key switch adds no more than this noise, or 0."""
    noise, widths = _native.Noise(degree), range(1, len(chain.primes) + 1)
    quiet = (x for x in widths if noise.switching(chain.primes, x, chain.special) <= variance)
    return max(quiet, default=0)


def prime_bits(primes: list[int]) -> float:
    return sum(map(math.log2, primes))


def take_primes(bits: float, count: int, degree: int, taken: list[int]) -> list[int]:
    """`count` new primes that together come just short of `bits`; more, if small ones run out."""
    each = min(max(bits / count, SMALLEST_PRIME_BITS), PRIME_BITS)
    start = len(taken)
    while len(taken) < start + count:
        prime = _native.prime_below(int(2.0**each), degree, taken)
        if prime is None or math.log2(prime) < each - 1:
            each += 0.5
        else:
            taken.append(prime)
    return taken[start:]


def _build(
    order: Schedule,
    needs: Needs,
    degree: int,
    limit: int,
    excess: int,
    special_count: int,
    switching_variance: float,
) -> Chain | None:
    tasks, scales = order.tasks, Scales(order, needs, switching_variance)
    taken: list[int] = []
    stages = []
    for stage in range(1, order.stages + 1):
        numbers = [number for number, task in enumerate(tasks) if task.stage == stage]
        ratio = max((scales.before(i) / scales.values[i] for i in numbers), default=1.0)
        if not ratio < 2.0**512:
            return None
        bits = math.log2(max(ratio, 1.0))
        rescales = any(tasks[number].action not in UNRESCALED for number in numbers)
        count = max(1, math.ceil((bits - excess) / PRIME_BITS))
        stages.append(take_primes(bits, count, degree, taken) if rescales else [])
        for number in numbers:
            if tasks[number].action not in UNRESCALED:
                scales.divide(number, stages[-1])
        if prime_bits(taken) > limit:
            return None

    # Arithmetic modulo Q is exact, so a hidden value may wrap: only the outputs have to fit.
    sizes = [(scales.values[task], room) for task, room in needs.outputs.items()]
    least = max(math.log2(2 * scale * room) for scale, (room, _) in sizes)
    # One more bit, because a prime may fall short of the size asked for.
    proved = max(math.log2(2 * scale * proof) for scale, (_, proof) in sizes) + 1
    count = max(1, math.ceil(least / PRIME_BITS))
    spare = limit - prime_bits(taken) - special_count * PRIME_BITS
    base = take_primes(max(least, min(proved, spare)), count, degree, taken)
    special = take_primes(limit - prime_bits(taken), special_count, degree, taken)
    if prime_bits(taken) > limit or prime_bits(base) < least - 2:
        return None
    primes = base + [prime for stage in reversed(stages) for prime in stage]
    heights = [len(primes), *(len(base) + sum(map(len, stages[i:])) for i in range(len(stages)))]
    limbs = [len(base) if task.action in UNRESCALED else heights[task.stage] for task in tasks]
    for number, task in reversed(list(enumerate(tasks))):
        # What drops no prime can wait for the level of its first reader.
        for operand in (i for i in task.operands if tasks[i].action in UNRESCALED):
            limbs[operand] = max(limbs[operand], limbs[number])
    drops = [len(stages[task.stage - 1]) if task.stage else 0 for task in tasks]
    return Chain(primes, special, 1, len(base), limbs, drops, scales.values)
