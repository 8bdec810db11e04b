"""The choice of a ring, and of the cheapest program that fits in memory."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tenfold import _native
from tenfold._util.memory import readable
from tenfold.errors import DepthError, UnsupportedError

from ..ir.graph import Graph, Pick, Shift
from ..lowering.packing import Packed, pack
from ..lowering.pairing import UNPAIRED, Pairing, pairings, projections
from ..options import Options
from .bootstrapped_chain import choose_placements, equal_chains
from .chain import Chain, choose_chains, least_bits
from .emit import Public, emit
from .needs import Needs
from .noise import NoiseModel
from .placement import needs_large_ring
from .ranges import Ranges
from .replies import reply_ring
from .schedule import Schedule, schedule

# Key switching takes time and memory in proportion to its digits. With more than this, the next
# ring may be cheaper, since it has room for more special primes.
_MANY_DIGITS = 6
_FEW_SPECIAL = 2
# Programs are compared in nanoseconds. A unit of cost takes about so many for each butterfly of an
# NTT, and a byte takes so many on a link of 50 Mbit/s. A key is sent once for eighty requests.
_BUTTERFLY_TIME, _BYTE_TIME, _KEY_BYTE_TIME = 0.2, 160.0, 2.0

# The ciphertexts whose decryptions one key may share. Four times as many would cost a bit a stage.
SHARES = 1024


@dataclass(frozen=True, eq=False)
class Candidate:
    time: float
    program: _native.Program
    chain: Chain
    pairing: Pairing
    degree: int


# The programs of one schedule, given a pairing and perhaps the number of special primes.
_Programs = Callable[[Pairing, int | None], list[Candidate]]


def shallowest(graph: Graph, options: Options) -> Schedule:
    moves = {number for number, node in enumerate(graph.nodes) if isinstance(node, Shift | Pick)}
    return schedule(graph, options.group_size, moves=moves)


def must_bootstrap(graph: Graph, options: Options) -> bool:
    """Whether no ring has room for the graph, or only one that is larger than bootstrapping's."""
    limits = dict(_native.security_limits(int(options.security)))
    largest = max(limits if _against_bootstrapping(options) else _native.bootstrap_degrees())
    return least_bits(shallowest(graph, options)) > limits[largest]


def should_bootstrap(graph: Graph, found: list[Candidate], options: Options) -> bool:
    """Whether programs that bootstrap could be cheaper than those `found`, which do not."""
    # Trees are too shallow to gain by it, and have too many nodes to search for nothing.
    if _against_bootstrapping(options) or (found and graph.flag_inputs):
        return False
    return not found or max(own.degree for own in found) >= max(_native.bootstrap_degrees())


def cheapest(candidates: list[Candidate], graph: Graph, options: Options) -> Candidate:
    if fitting := [own for own in candidates if own.program.memory <= options.room]:
        return min(fitting, key=lambda own: own.time)
    if candidates:
        whose = "this machine has" if options.memory is None else "memory= allows"
        least = min(own.program.memory for own in candidates)
        raise UnsupportedError(
            f"a server for this model needs {readable(least)} of "
            f"memory, and {whose} {readable(options.room)}. To compile for a larger machine, "
            "raise memory=; or use a smaller batch=, a larger tolerance= or a lower agreement=."
        )
    stages = shallowest(graph, options).stages
    if obstacle := _against_bootstrapping(options):
        raise DepthError(
            f"the model has {stages} stages of products, which no ring has room for at "
            f"{options.security}-bit security, so it would have to be bootstrapped. {obstacle} "
            "a shallower model, a larger tolerance= or a lower agreement=."
        )
    raise DepthError(
        f"the model has {stages} stages of products, which no secure ring has room for, "
        "and at this tolerance it needs more precision than bootstrapping keeps. Use a "
        "shallower model, a larger tolerance= or a lower agreement=."
    )


class Planner:
    """Makes the programs of one graph, for the cost to choose among."""

    def __init__(self, graph: Graph, ranges: Ranges, options: Options, public: Public) -> None:
        self.graph, self._ranges, self._options = graph, ranges, options
        self._public = public._replace(shares=SHARES if options.shareable else 0)
        self._latest: tuple[Packed, NoiseModel] | None = None

    def levelled(self) -> list[Candidate]:
        """Those that do not bootstrap, in the smallest secure ring and perhaps the next."""
        options, found = self._options, list[Candidate]()
        least = least_bits(shallowest(self.graph, options))
        for degree, modulus_bits in _native.security_limits(int(options.security)):
            if least <= modulus_bits and (own := self._in_ring(degree, modulus_bits)):
                best = min(own, key=lambda each: each.time).chain
                if found or math.ceil(len(best.primes) / best.width) <= _MANY_DIGITS:
                    return found + own
                found = own
        return found

    def bootstrapped(self) -> list[Candidate]:
        """Those that bootstrap, likewise."""
        found = list[Candidate]()
        degrees = _native.bootstrap_degrees()

        def one_fits() -> bool:
            return any(own.program.memory <= self._options.room for own in found)

        for degree in degrees[-1:] if needs_large_ring(self.graph) else degrees:
            packed, noise = self._prepare(degree)
            best: tuple[Candidate, _Programs] | None = None
            for order, top in choose_placements(packed, noise, one_fits):
                chains = functools.partial(equal_chains, packed, order, top)
                programs = functools.partial(self._programs, packed, noise, order, chains)
                for own in programs(UNPAIRED, None):
                    found.append(own)
                    if not best or self._rank(own) < self._rank(best[0]):
                        best = own, programs
            found += self._projected(packed, *best) if best else []
            if one_fits() and any(len(own.chain.special) > _FEW_SPECIAL for own in found):
                break
        return found

    def _in_ring(self, degree: int, modulus_bits: int) -> list[Candidate]:
        (packed, noise), public = self._prepare(degree), self._public
        # A layout's gaps dilute a guard, which may then need a higher degree.
        # A move's whole numbers would be encrypted with the weights.
        moves = () if public.encrypted_weights else packed.moves
        order = schedule(self.graph, self._options.group_size, extents=packed.extents, moves=moves)
        choices = pairings(packed, public.encrypted_weights, public.shares > 0)
        chains = functools.partial(choose_chains, order, degree, modulus_bits)
        programs = functools.partial(self._programs, packed, noise, order, chains)
        if not (found := [own for pairing in choices for own in programs(pairing, None)]):
            return []
        return found + self._projected(packed, min(found, key=self._rank), programs)

    def _rank(self, candidate: Candidate) -> tuple[bool, float]:
        return candidate.program.memory > self._options.room, candidate.time

    def _programs(
        self,
        packed: Packed,
        noise: NoiseModel,
        order: Schedule,
        chains: Callable[[Needs, int | None], Iterable[Chain]],
        pairing: Pairing,
        special: int | None,
    ) -> list[Candidate]:
        needs = noise.needs(order, pairing)
        return [self._candidate(packed, order, needs, x, pairing) for x in chains(needs, special)]

    def _projected(self, packed: Packed, best: Candidate, programs: _Programs) -> list[Candidate]:
        """The same with shorter requests. Each halving costs as much as the last, and saves half
        as much."""
        found = list[Candidate]()
        # A client that shares must see all of its noise in the imaginary parts.
        for pairing in () if self._options.shareable else projections(packed, best.pairing):
            shorter = programs(pairing, len(best.chain.special))
            if min((own.time for own in shorter), default=math.inf) >= best.time:
                break
            found, best = found + shorter, min(shorter, key=lambda own: own.time)
        return found

    def _prepare(self, degree: int) -> tuple[Packed, NoiseModel]:
        if not (self._latest and self._latest[0].degree == degree):
            public, earlier = self._public, self._latest[1] if self._latest else None
            is_full = any(node.takes_all_slots for node in self.graph.flag_inputs)
            group_size = degree // 2 if is_full else min(self._options.group_size, degree // 2)
            packed = pack(self.graph, degree, group_size)
            noise = NoiseModel(
                packed, self._ranges, public.encrypted_weights, public.shares, earlier
            )
            self._latest = packed, noise
        return self._latest

    def _candidate(
        self, packed: Packed, order: Schedule, needs: Needs, chain: Chain, pairing: Pairing
    ) -> Candidate:
        options, degree, replies = self._options, packed.degree, None
        # A flood is sized for the noise of one secret.
        if not options.shareable:
            replies = reply_ring(packed, order, needs, chain, int(options.security))
        program = emit(packed, order, self._ranges, chain, self._public, pairing, replies)
        try:
            sizes, groups = program.sizes(), math.ceil(options.batch / packed.group_size)
        except UnsupportedError:
            # No spec may ask for so many keys. That must not rule out the other candidates.
            return Candidate(math.inf, program, chain, pairing, degree)
        work = program.cost * degree / 2 * math.log2(degree) * _BUTTERFLY_TIME
        time = groups * (work + sizes.traffic * _BYTE_TIME) + sizes.keys * _KEY_BYTE_TIME
        return Candidate(time, program, chain, pairing, degree)


def _against_bootstrapping(options: Options) -> str | None:
    if options.shareable:
        return "That keeps too little precision to flood the noise. Use shareable=False,"
    if options.security > 128:
        return "Bootstrapping has parameters for 128 bits only. Use security=128,"
    return None
