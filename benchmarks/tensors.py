"""Large arrays and a large compiled matrix, written as a NumPy user would, on one thread.

Each case runs in a process of its own. Its keys are made beforehand, by a first run, and its time
includes decryption. Its memory is the process's peak, with the plain arrays.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import tenfold
from harness import Target, in_own_process, least_time, machine, peak_memory, print_targets

GIB = 1 << 30
# Time and memory may grow this many times as fast as the arithmetic.
GROWTH = 1.2
VECTORS, WIDTH = 100_000, 384

Shapes = list[tuple[int, ...]]


@dataclass(frozen=True)
class Case:
    # It gets the encrypted operands, and then the plain ones.
    work: Callable[..., Any]
    encrypted: Shapes
    plain: Shapes
    seconds: float
    # The encrypted operands for ten times the arithmetic.
    larger: Shapes
    memory: int | None = None


SQUARE, TALL = (1000, 1000), (10_000, 1000)
CASES = {
    "x @ plain": Case(lambda x, w: x @ w, [SQUARE], [SQUARE], 10, [TALL], 2 * GIB),
    "x + x.T": Case(lambda x: x + x.T, [SQUARE], [], 10, [(3162, 3162)], 2 * GIB),
    "x.sum(1)": Case(lambda x: x.sum(1), [SQUARE], [], 1.5, [TALL], 2 * GIB),
    "a @ b": Case(lambda a, b: a @ b, [(128, 128)] * 2, [], 2, [(1280, 128), (128, 128)]),
    "z.T @ z": Case(lambda z: z.T @ z, [(3656, 15)], [], 1, [(36_560, 15)]),
    "E @ q": Case(lambda e, q: e @ q, [(20_000, 384), (384,)], [], 1.5, [(200_000, 384), (384,)]),
}


class Figures(NamedTuple):
    seconds: float
    memory: int
    error: float


class Search(NamedTuple):
    query: Figures
    compiling: float
    traffic: int


def run_case(name: str, larger: bool) -> Figures:
    tenfold.set_num_threads(1)
    case, random, context = CASES[name], np.random.default_rng(0), tenfold.Context()
    # Small enough for every sum of their products to stay within the default bound.
    shapes = case.larger if larger else case.encrypted
    values = [random.uniform(-0.08, 0.08, shape) for shape in shapes]
    plain = [random.uniform(-1, 1, shape) for shape in case.plain]
    arrays = [context.encrypt(own) for own in values]

    def work() -> Any:
        return context.decrypt(case.work(*arrays, *plain))

    error = float(np.abs(work() - case.work(*values, *plain)).max())
    assert error < 1e-4, f"{name} is off by {error}"
    return Figures(least_time(work, 1 if larger else 2), peak_memory(), error)


def unit_vectors(count: int, seed: int) -> NDArray[np.float32]:
    vectors = np.random.default_rng(seed).standard_normal((count, WIDTH), np.float32)
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors


def run_search(count: int) -> Search:
    tenfold.set_num_threads(1)
    vectors, queries = unit_vectors(count, 0), unit_vectors(101, 1)
    start = time.perf_counter()
    model = tenfold.compile(lambda q: q @ vectors.T, queries[1:])
    compiling = time.perf_counter() - start
    client = tenfold.Client(model.spec)
    server, request = tenfold.Server(model, client.evaluation_keys()), client.encrypt(queries[:1])
    reply = server.run(request)
    error = float(np.abs(client.decrypt(reply) - vectors @ queries[0]).max())
    assert error <= model.spec.outputs[0].error, f"the scores are off by {error}"
    seconds = least_time(lambda: client.decrypt(server.run(client.encrypt(queries[:1]))), 3)
    return Search(Figures(seconds, peak_memory(), error), compiling, len(request) + len(reply))


def timed(name: str, seconds: float, limit: float) -> Target:
    return Target(name, f"{seconds:.3g} s", f"{limit:.3g} s", seconds <= limit)


def judged(name: str, figures: Figures, seconds: float, memory: int | None) -> list[Target]:
    peak = f"{figures.memory / GIB:.2f} GiB"
    limit, fits = (f"{memory / GIB:g} GiB", figures.memory <= memory) if memory else ("", True)
    return [
        timed(f"{name}, within {figures.error:.1g}", figures.seconds, seconds),
        Target("  memory", peak, limit, fits),
    ]


def grown(small: Figures, large: Figures) -> list[Target]:
    ratios = {"time": large.seconds / small.seconds, "memory": large.memory / small.memory}
    return [
        Target(f"  {what} at ten times", f"{ratio:.1f}x", f"{10 * GROWTH:g}x", ratio <= 10 * GROWTH)
        for what, ratio in ratios.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*CASES, "search"], action="append")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the times to reach")
    parser.add_argument("--ten-times", action="store_true", help="also run ten times the sizes")
    options = parser.parse_args()
    print(f"{machine()}; one thread")
    for name in options.only or [*CASES, "search"]:
        if case := CASES.get(name):
            figures = in_own_process(run_case, name, False)
            title = f"{name} of {' and '.join(map(str, case.encrypted))}"
            targets = judged(title, figures, case.seconds * options.scale, case.memory)
            larger = in_own_process(run_case, name, True) if options.ten_times else None
        else:
            figures, compiling, traffic = in_own_process(run_search, VECTORS)
            title = f"compiled q @ vectors.T of {VECTORS, WIDTH}"
            targets = [
                *judged(title, figures, 0.25 * options.scale, None),
                timed("  compiling", compiling, 20 * options.scale),
                Target(
                    "  request and reply", f"{traffic / 1e6:.2f} MB", "1.5 MB", traffic <= 1.5e6
                ),
            ]
            larger = in_own_process(run_search, 10 * VECTORS).query if options.ten_times else None
        print_targets(targets + (grown(figures, larger) if larger else []))


if __name__ == "__main__":
    main()
