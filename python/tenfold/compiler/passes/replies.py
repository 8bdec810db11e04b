"""The ring of replies: the smallest that is secure for the bits which the results really have."""

from __future__ import annotations

import math
from typing import NamedTuple

from tenfold import _native

from ..lowering.packing import Packed
from .chain import Chain, prime_bits, take_primes
from .needs import DEVIATIONS, Needs
from .noise import UNPADDED_HEADROOM
from .schedule import Schedule

# A result gets from half of this multiple of its least scale to all of it. The two roundings on the
# way into the ring then add a tenth of the variance that one source of noise is allowed.
_FINER = 8.0
# Those roundings may move the guards' sum by this much for each of its terms.
_GUARD_NOISE = 0.03
# Each prime is a digit, and the special prime has to be `_SPARE_BITS` larger.
_WIDEST_PRIME, _SPARE_BITS = 46, 3


class ReplyRing(NamedTuple):
    degree: int
    primes: list[int]
    special: list[int]
    # The scales that are wanted for each output, and for the guard.
    scales: list[float]
    guard_scale: float


def reply_ring(
    packed: Packed, order: Schedule, needs: Needs, chain: Chain, security: int
) -> ReplyRing | None:
    """None if no ring would halve the reply."""
    modulus, sizes = prime_bits(chain.primes[: chain.base]), []
    rounding = math.sqrt(_native.Noise(packed.degree).rescale)
    # A move has no need of its own, and the scale of its operands.
    scales = [_FINER * (needs.tasks[i].weight * rounding or chain.scales[i]) for i in order.outputs]
    for task, scale in zip(order.outputs, scales, strict=True):
        # It keeps all the room that it has, as far as a value could use that.
        room = min(modulus - math.log2(chain.scales[task]), math.log2(2 * max(needs.outputs[task])))
        sizes.append(room + math.log2(scale))
    periods = [packed.period(output.node) * packed.group_size for output in packed.graph.outputs]
    guard_scale = 0.0
    if terms := sum(packed.ciphertexts(order.tasks[task].node) for task in order.guards):
        noise = rounding * math.sqrt(2 * max(packed.group_size, 2))
        guard_scale = 2 * DEVIATIONS * noise / (_GUARD_NOISE * terms)
        sizes.append(math.log2(4 * UNPADDED_HEADROOM * terms * guard_scale))
    count = math.ceil(max(sizes) / _WIDEST_PRIME)
    taken = list(chain.primes)
    primes = take_primes(count * math.ceil(max(sizes) / count + 0.1), count, packed.degree, taken)
    special = take_primes(math.ceil(math.log2(max(primes))) + _SPARE_BITS, 1, packed.degree, taken)
    for degree, limit in _native.security_limits(security):
        if prime_bits(primes + special) <= limit and 2 * max(periods) <= degree:
            is_enough = prime_bits(primes) >= max(sizes)
            is_smaller = 2 * degree * prime_bits(primes) <= packed.degree * modulus
            if is_enough and is_smaller and degree < packed.degree:
                return ReplyRing(degree, primes, special, scales, guard_scale)
            break
    return None
