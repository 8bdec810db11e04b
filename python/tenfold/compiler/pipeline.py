"""The compiler's passes, in order."""

from __future__ import annotations

import functools
import json
import math

from .. import _native
from ..errors import DepthError, UnsupportedError
from ..memory import readable
from ..progress import stages
from .accuracy import NOISE_SHARE
from .activations import approximate
from .chain import Chain, choose_chains, least_bits
from .emit import Public, emit
from .graph import Graph
from .ladder import choose_ladders
from .noise import NoiseModel
from .options import Options
from .packing import Packed, pack
from .ranges import Ranges, calibrate
from .schedule import Schedule, schedule
from .traced import Traced

# Key switching takes time and memory in proportion to its digits. With more than this, the next
# ring may be cheaper, since it has room for more special primes.
_MANY_DIGITS = 6

# A program, and its time.
Candidate = tuple[float, _native.Program]


def build(traced: Traced, options: Options) -> _native.Model:
    with stages("Compiling", 4) as begin:
        begin("fitting activations")
        graph, accuracy = approximate(traced, options)
        order = schedule(graph, options.lanes)
        begin("finding ranges")
        input_range = traced.input_range if options.input_range is None else options.input_range
        tolerance = traced.tolerance
        if options.tolerance is not None:
            tolerance = options.tolerance * (NOISE_SHARE if order.guards else 1)
        ranges = calibrate(graph, traced.samples, input_range, tolerance)
        notes = {
            "samples": accuracy.samples,
            "agreement": accuracy.agreement,
            "error": accuracy.error,
            "disclosures": traced.disclosures,
        }
        public = Public(traced.interface, json.dumps(notes), bool(options.encrypted_weights))
        begin("choosing parameters")
        program = _cheapest(_candidates(graph, order, ranges, options, public), options)
        begin("storing weights")
        return _native.Model(program)


def _cheapest(candidates: list[Candidate], options: Options) -> _native.Program:
    if fitting := [pair for pair in candidates if pair[1].memory <= options.room]:
        return min(fitting, key=lambda pair: pair[0])[1]
    whose = "this machine has" if options.memory is None else "memory= allows"
    raise UnsupportedError(
        f"a server for this model needs {readable(min(pair[1].memory for pair in candidates))} of "
        f"memory, and {whose} {readable(options.room)}. For a larger machine, give its bytes as "
        "memory=; or use a smaller batch=, a larger tolerance= or a lower agreement=."
    )


def _candidates(
    graph: Graph, order: Schedule, ranges: Ranges, options: Options, public: Public
) -> list[Candidate]:
    """Programs in the smallest secure ring and perhaps the next, and those that bootstrap if the
    others need a ring as large as theirs."""

    @functools.lru_cache(maxsize=2)
    def prepare(degree: int) -> tuple[Packed, NoiseModel]:
        packed = pack(graph, degree, min(options.lanes, degree // 2))
        return packed, NoiseModel(packed, ranges, public.encrypted_weights)

    def candidate(packed: Packed, order: Schedule, chain: Chain) -> Candidate:
        program, degree = emit(packed, order, ranges, chain, public), packed.degree
        groups = math.ceil(options.batch / packed.lanes)
        return program.cost * groups * degree * math.log2(degree), program

    found, smallest = list[Candidate](), math.inf
    for degree, modulus_bits in _native.security_limits():
        if least_bits(order, degree) > modulus_bits:
            continue
        packed, noise = prepare(degree)
        if chains := list(choose_chains(order, noise.needs(order), degree, modulus_bits)):
            programs = [(candidate(packed, order, chain), chain) for chain in chains]
            found += [pair for pair, _ in programs]
            best = min(programs, key=lambda pair: pair[0][0])[1]
            smallest = min(smallest, degree)
            if smallest < degree or _digits(best) <= _MANY_DIGITS:
                break
    if smallest >= _native.bootstrap_degree():
        packed, noise = prepare(_native.bootstrap_degree())
        found += [candidate(packed, *ladder) for ladder in choose_ladders(packed, ranges, noise)]
    if not found:
        raise DepthError(
            f"the model has {order.stages} stages of products, which no secure ring has room for, "
            "and at this tolerance it needs more precision than bootstrapping keeps. Use a "
            "shallower model, a larger tolerance= or a lower agreement=."
        )
    return found


def _digits(chain: Chain) -> int:
    return math.ceil(len(chain.primes) / len(chain.special))
