"""Encrypted integers: counts beside Parmesan's, times beside TFHE-rs's, and two plots.

Name the parts to run, of: targets threads counts widths plots. With none, all run.
"""

import math
import operator
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tenfold
from harness import Target, in_turns, least_time, machine, peak_memory, print_table, print_targets
from tenfold import integers
from tenfold.cli.display import duration, size

PEER = Path(__file__).parent / "tfhe-rs/target/release/tenfold-tfhe-rs-peer"

# Each takes two operands and a constant.
OPERATIONS: dict[str, Callable[[Any, Any, int], Any]] = {
    "add": lambda x, y, _: x + y,
    "multiply": lambda x, y, _: x * y,
    "square": lambda x, y, _: x * x,
    "times": lambda x, y, factor: x * factor,
    "maximum": lambda x, y, _: np.maximum(x, y),
    "signum": lambda x, y, _: np.sign(x),
    "round at": lambda x, y, bit: (
        integers.round_at(x, bit)
        if isinstance(x, integers.EncryptedInteger)
        else (x + 2 ** (bit - 1)) >> bit << bit
    ),
}

# The operation, its width and constant, and the bootstraps and depth that Parmesan publishes.
PARMESAN = [
    *[("add", bits, 0, 2 * bits, 2) for bits in (4, 8, 16, 32)],
    ("multiply", 4, 0, 40, 7),
    ("multiply", 8, 0, 176, 15),
    ("multiply", 16, 0, 725, 15),
    ("multiply", 32, 0, 2575, 25),
    ("square", 4, 0, 32, 5),
    ("square", 8, 0, 138, 11),
    ("square", 16, 0, 520, 19),
    ("square", 32, 0, 1901, 19),
    ("signum", 32, 0, 11, 3),
    ("maximum", 32, 0, 109, 6),
    ("round at", 32, 5, 56, 4),
    ("times", 16, 4096, 0, 0),
    *[("times", 16, factor, 32, 2) for factor in (4095, 4097)],
    *[("times", 16, factor, 114, 6) for factor in (805, 3195)],
]


class Peer:
    """TFHE-rs in a process of its own, idle while Tenfold works."""

    def __init__(self) -> None:
        environment = os.environ | {"RAYON_NUM_THREADS": str(tenfold.get_num_threads())}
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([PEER], stdin=pipe, stdout=pipe, text=True, env=environment)
        description = self._answer()
        print(f"TFHE-rs: {description}")
        self.failure = 2 ** float(description.rpartition("^")[2])

    def _answer(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline().strip() or sys.exit("TFHE-rs stopped.")

    def seconds(self, name: str, bits: int, number: int) -> float:
        print(name, bits, number, file=self.process.stdin, flush=True)
        return float(self._answer())


def timed(
    key: integers.ClientKey, name: str, bits: int, constant: int, *, fixed: bool
) -> tuple[float, integers.Cost]:
    """One run, whose result is checked."""
    a, b = -(2 ** (bits - 1)) * 5 // 7, 2 ** (bits - 1) * 2 // 3
    x, y = key.encrypt([a, b], dtype=f"int{bits}") if fixed else key.encrypt([a, b], bits=bits)
    results = []
    with integers.count() as cost:
        seconds = least_time(lambda: results.append(OPERATIONS[name](x, y, constant)), 1)
    error = key.decrypt(results[0]) - int(OPERATIONS[name](a, b, constant))
    assert (error % 2**bits if fixed else error) == 0, f"{name} is wrong"
    return seconds, cost


def all_three(
    key: integers.ClientKey, peer: Peer, name: str, bits: int, constant: int, repeats: int
) -> list[float]:
    """The fixed width, signed digits, and TFHE-rs."""
    return in_turns(
        repeats,
        lambda: timed(key, name, bits, constant, fixed=True)[0],
        lambda: timed(key, name, bits, constant, fixed=False)[0],
        lambda: peer.seconds(name, bits, constant),
    )


def ratio(name: str, ours: float, theirs: float, target: float) -> Target:
    measured = f"{duration(ours)} against {duration(theirs)}: {theirs / ours:.2f}x"
    return Target(name, measured, f"{target}x", theirs / ours >= target)


def targets(key: integers.ClientKey, peer: Peer) -> None:
    rows = []
    for count, repeats, target in [(1, 40, 1.0), (32, 5, 1.5)]:
        batch = key.encrypt(np.arange(count) % 16, dtype="message")
        work = partial(integers.lookup, batch, partial(operator.xor, 5))
        assert (key.decrypt(work()) == np.arange(count) % 16 ^ 5).all()
        ours, theirs = in_turns(
            repeats, partial(least_time, work, 1), partial(peer.seconds, "bootstrap", 4, count)
        )
        rows.append(ratio(f"4-bit bootstrap, {count} at once", ours, theirs, target))
    for name, repeats in [("add", 3), ("maximum", 3), ("multiply", 2)]:
        fixed, signed, theirs = all_three(key, peer, name, 32, 0, repeats)
        form = "int32" if fixed < signed else "signed digits"
        rows.append(ratio(f"32-bit {name}, as {form}", min(fixed, signed), theirs, 1.0))
    sent, peak = len(key.server_key().to_bytes()), peak_memory()
    rows.append(Target("server key as sent", size(sent), "40 MB", sent <= 40e6))
    rows.append(Target("peak memory, both parties", size(peak), "1 GB", peak <= 1e9))
    print_targets(rows)


def threads(key: integers.ClientKey) -> None:
    def multiply(count: int) -> float:
        tenfold.set_num_threads(count)
        return timed(key, "multiply", 32, 0, fixed=True)[0]

    before = tenfold.get_num_threads()
    one, two = in_turns(2, partial(multiply, 1), partial(multiply, 2))
    tenfold.set_num_threads(before)
    print_targets([ratio("32-bit multiply, two threads against one", two, one, 1.7)])


def counts(key: integers.ClientKey) -> None:
    rows = []
    for name, bits, constant, bootstraps, depth in PARMESAN:
        seconds, cost = timed(key, name, bits, constant, fixed=False)
        met = cost.bootstraps <= bootstraps and cost.depth <= depth
        ours, theirs = f"{cost.bootstraps} / {cost.depth}", f"{bootstraps} / {depth}"
        threads = str(cost.ideal_threads), f"{cost.efficiency:.0%}"
        label = f"{name} {constant or ''}".strip(), str(bits)
        rows.append([*label, ours, theirs, duration(seconds), *threads, "met" if met else "MISSED"])
    header = ["", "bits", "bootstraps / depth", "Parmesan", "time", "ideal threads", "efficiency"]
    print_table([*header, ""], rows)


def widths(key: integers.ClientKey, peer: Peer) -> None:
    rows = []
    squares = [("square", bits, 0) for bits in (4, 8, 16, 32)]
    factors = [(4, 5), (8, 93), (16, 805), (16, 3195), (16, 4095), (32, 3195), (32, 1_234_567_891)]
    for name, bits, constant in squares + [("times", *row) for row in factors]:
        times = all_three(key, peer, name, bits, constant, 2 if bits < 32 else 1)
        rows.append([f"{name} {constant or ''}".strip(), str(bits), *map(duration, times)])
    print_table(["", "bits", "fixed width", "signed digits, whole result", "TFHE-rs"], rows)


def make_key(parameters: integers.Parameters) -> integers.ClientKey:
    key = integers.ClientKey(parameters)
    print(
        f"Tenfold: n = {parameters.lwe_dimension}, N = {parameters.degree}, failure "
        f"2^{math.log2(parameters.failure):.1f}, {parameters.security}-bit security; "
        f"the server key took {duration(least_time(key.server_key, 1))}"
    )
    return key


def main() -> None:
    parts = sys.argv[1:] or ["targets", "threads", "counts", "widths", "plots"]
    print(f"{machine()}, {tenfold.get_num_threads()} threads")
    print(f"A search for parameters takes {duration(least_time(integers.find_parameters, 3))}")
    for part in (threads, counts):
        if part.__name__ in parts:
            part(make_key(integers.find_parameters()))
    if beside_peer := [part for part in (targets, widths) if part.__name__ in parts]:
        if PEER.exists():
            peer = Peer()
            # TFHE-rs's noises are on the curve for 132 bits, so ours go on it too.
            key = make_key(integers.find_parameters(security=132, failure=peer.failure))
            with peer.process:
                for comparison in beside_peer:
                    comparison(key, peer)
        else:
            print("Skipped TFHE-rs: in benchmarks/tfhe-rs, cargo build --release --features peer")
    if "plots" in parts:
        # Last, so that neither Matplotlib nor the large keys count in the peak memory.
        import integer_plots

        integer_plots.main()


if __name__ == "__main__":
    main()
