"""The choice of a ring, and of the cheapest program that fits in memory."""

from __future__ import annotations

import functools
import math

from tenfold import _native
from tenfold._util.memory import readable
from tenfold.errors import DepthError, UnsupportedError

from ..ir.graph import Graph, Pick, Shift
from ..lowering.packing import Packed, pack
from ..lowering.pairing import UNPAIRED, Pairing, pairings
from ..options import Options
from .bootstrapped_chain import choose_bootstrapped_chains
from .chain import Chain, choose_chains, least_bits
from .emit import Public, emit
from .noise import NoiseModel
from .ranges import Ranges
from .schedule import Schedule, schedule

# Key switching takes time and memory in proportion to its digits. With more than this, the next
# ring may be cheaper, since it has room for more special primes.
_MANY_DIGITS = 6

# The ciphertexts whose decryptions one key may share. Four times as many would cost a bit a stage.
SHARES = 1024

# A program, and its time.
Candidate = tuple[float, _native.Program]


def plan(graph: Graph, ranges: Ranges, options: Options, public: Public) -> _native.Program:
    moves = {number for number, node in enumerate(graph.nodes) if isinstance(node, Shift | Pick)}
    order = schedule(graph, options.group_size, moves=moves)
    public = public._replace(shares=SHARES if options.shareable else 0)
    return _cheapest(_candidates(graph, order, ranges, options, public), options)


def _cheapest(candidates: list[Candidate], options: Options) -> _native.Program:
    if fitting := [pair for pair in candidates if pair[1].memory <= options.room]:
        return min(fitting, key=lambda pair: pair[0])[1]
    whose = "this machine has" if options.memory is None else "memory= allows"
    raise UnsupportedError(
        f"a server for this model needs {readable(min(pair[1].memory for pair in candidates))} of "
        f"memory, and {whose} {readable(options.room)}. To compile for a larger machine, "
        "raise memory=; or use a smaller batch=, a larger tolerance= or a lower agreement=."
    )


def _candidates(
    graph: Graph, order: Schedule, ranges: Ranges, options: Options, public: Public
) -> list[Candidate]:
    """Programs in the smallest secure ring and perhaps the next, and those that bootstrap if the
    others need a ring as large as theirs."""

    latest: NoiseModel | None = None
    is_full = any(node.takes_all_slots for node in graph.flag_inputs)

    @functools.lru_cache(maxsize=2)
    def prepare(degree: int) -> tuple[Packed, NoiseModel]:
        nonlocal latest
        packed = pack(
            graph, degree, degree // 2 if is_full else min(options.group_size, degree // 2)
        )
        latest = NoiseModel(packed, ranges, public.encrypted_weights, public.shares, latest)
        return packed, latest

    def candidate(
        packed: Packed, order: Schedule, chain: Chain, pairing: Pairing = UNPAIRED
    ) -> Candidate:
        program, degree = emit(packed, order, ranges, chain, public, pairing), packed.degree
        cost = program.cost + pairing.transfer_cost(packed, len(chain.primes), chain.base)
        groups = math.ceil(options.batch / packed.group_size)
        return cost * groups * degree * math.log2(degree), program

    found, smallest = list[Candidate](), math.inf
    for degree, modulus_bits in _native.security_limits(int(options.security)):
        if least_bits(order, degree) > modulus_bits:
            continue
        packed, noise = prepare(degree)
        # A layout's gaps dilute a guard, which may then need a higher degree.
        # A move's whole numbers would be encrypted with the weights.
        moves = () if public.encrypted_weights else packed.moves
        own = schedule(graph, options.group_size, extents=packed.extents, moves=moves)
        programs = [
            (candidate(packed, own, chain, pairing), chain)
            for pairing in pairings(packed, public.encrypted_weights, public.shares > 0)
            for chain in choose_chains(own, noise.needs(own, pairing), degree, modulus_bits)
        ]
        if programs:
            found += [pair for pair, _ in programs]
            best = min(programs, key=lambda pair: pair[0][0])[1]
            smallest = min(smallest, degree)
            if smallest < degree or _digits(best) <= _MANY_DIGITS:
                break
    obstacle = _against_bootstrapping(options)
    # Trees are too shallow to gain by it, and have too many nodes to search for nothing.
    is_needless = bool(found and graph.flag_inputs)
    if not obstacle and not is_needless and smallest >= _native.bootstrap_degree():
        packed, noise = prepare(_native.bootstrap_degree())
        chosen = choose_bootstrapped_chains(packed, ranges, noise)
        found += [candidate(packed, *pair) for pair in chosen]
    if obstacle and not found:
        raise DepthError(
            f"the model has {order.stages} stages of products, which no ring has room for at "
            f"{options.security}-bit security, so it would have to be bootstrapped. {obstacle} "
            "a shallower model, a larger tolerance= or a lower agreement=."
        )
    if not found:
        raise DepthError(
            f"the model has {order.stages} stages of products, which no secure ring has room for, "
            "and at this tolerance it needs more precision than bootstrapping keeps. Use a "
            "shallower model, a larger tolerance= or a lower agreement=."
        )
    return found


def _against_bootstrapping(options: Options) -> str | None:
    if options.shareable:
        return "That keeps too little precision to flood the noise. Use shareable=False,"
    if options.security > 128:
        return "Bootstrapping has parameters for 128 bits only. Use security=128,"
    return None


def _digits(chain: Chain) -> int:
    return math.ceil(len(chain.primes) / len(chain.special))
