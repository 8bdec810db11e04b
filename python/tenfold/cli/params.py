"""`tenfold params`: the fastest TFHE parameters for a need."""

import dataclasses
import json
import math
import re
from typing import Annotated

import typer

from tenfold import integers
from tenfold.cli.display import duration, size
from tenfold.cli.options import Json
from tenfold.integers.parameters import ADDITIONS, FAILURE, MESSAGE_BITS, SECURITY


def _power(value: float) -> str:
    return f"2^{math.log2(value):.1f}" if value else "0"


def _probability(text: str) -> float:
    try:
        power = re.fullmatch(r"2(?:\^|\*\*)(-.+)", text)
        return math.pow(2, float(power[1])) if power else float(text)
    except ValueError:
        hint = "Give a probability such as 2^-128 or 1e-12."
        raise typer.BadParameter(hint, param_hint="--failure") from None


def _rows(p: integers.Parameters, m: integers.Measurement | None) -> list[tuple[str, str]]:
    rows = [
        ("security", f"{p.security} bits"),
        ("message", f"{p.message_bits} bits, additions {p.additions}"),
        ("failure probability", _power(p.failure)),
        ("LWE", f"n = {p.lwe_dimension}, noise {_power(p.lwe_noise)}"),
        ("GLWE", f"k = {p.glwe_dimension}, N = {p.degree}, noise {_power(p.glwe_noise)}"),
        ("bootstrap digits", f"{p.bootstrap_levels} of base 2^{p.bootstrap_base_bits}"),
        ("key switch digits", f"{p.switch_levels} of base 2^{p.switch_base_bits}"),
        ("server key", f"{size(p.key_bytes)} to send, {size(p.key_memory)} in memory"),
        ("predicted time", duration(p.seconds)),
    ]
    if m:
        output, total = m.output_variance / p.output_variance, m.total_variance / p.total_variance
        rows += [
            (
                "measured time",
                f"{duration(m.seconds)}, or {duration(m.batched_seconds)} in a batch",
            ),
            (
                "measured variance",
                f"{output:.2f} of that predicted for outputs, {total:.2f} in all",
            ),
            ("failures", f"{m.failures} of {m.samples}; {m.samples * p.failure:.3g} expected"),
        ]
    return rows


def params(
    security: Annotated[int, typer.Option(help="Bits of security.")] = SECURITY,
    message_bits: Annotated[int, typer.Option(help="Bits that a table reads.")] = MESSAGE_BITS,
    additions: Annotated[
        int, typer.Option(help="The sum of the squared weights between bootstraps.")
    ] = ADDITIONS,
    failure: Annotated[
        str, typer.Option(help="The chance that a bootstrap is wrong.")
    ] = f"2^{math.log2(FAILURE):.0f}",
    calibrate: Annotated[bool, typer.Option(help="Fit the cost model to this CPU.")] = False,
    measure: Annotated[bool, typer.Option(help="Measure the answer's time and noise.")] = False,
    samples: Annotated[int, typer.Option(help="Bootstraps to measure.")] = 256,
    as_json: Json = False,
) -> None:
    """Find the fastest TFHE parameters for encrypted integers."""
    chance, model = _probability(failure), integers.CostModel(calibrated=calibrate)
    found = integers.find_parameters(security, message_bits, additions, chance, cost_model=model)
    measured = found.measure(samples) if measure else None
    if as_json:
        fields = {name: value for name, value in vars(found).items() if name != "_native"}
        typer.echo(json.dumps(fields | {"measured": measured and dataclasses.asdict(measured)}))
    else:
        for name, value in _rows(found, measured):
            typer.echo(f"{name:21}{value}")
