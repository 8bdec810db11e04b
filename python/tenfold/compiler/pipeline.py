"""The compiler's passes, in order."""

from __future__ import annotations

import json

from .. import _native
from ..progress import stages
from .accuracy import NOISE_SHARE
from .activations import approximate
from .emit import Public
from .options import Options
from .planning import plan
from .ranges import calibrate
from .schedule import schedule
from .traced import Traced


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
        program = plan(graph, order, ranges, options, public)
        begin("storing weights")
        return _native.Model(program)
