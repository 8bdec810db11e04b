"""What the benchmarks share: finding data, timing and reporting."""

import math
import multiprocessing
import os
import platform
import re
import sys
import time
import timeit
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import tenfold

Result = TypeVar("Result")


def find_data(name: str) -> Path:
    """A file under `TENFOLD_DATA`. Without it the benchmark ends, as a skip and not a failure."""
    beside_checkout = Path(__file__).resolve().parents[2] / "shared"
    path = Path(os.environ.get("TENFOLD_DATA", beside_checkout)) / name
    if not path.is_file():
        print(f"Skipped: {path} is absent. Set TENFOLD_DATA to the directory that holds {name}.")
        sys.exit(0)
    return path


def in_own_process(work: Callable[..., Result], *arguments: object) -> Result:
    """So that the peak memory is that of this work alone."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def least_time(work: Callable[[], object], repeats: int) -> float:
    """Seconds for the fastest of several runs: other load on the machine only ever adds time."""
    least = math.inf
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        least = min(least, time.perf_counter() - start)
    return least


def in_turns(rounds: int, *contenders: Callable[[], float]) -> list[float]:
    """The least of the seconds that each returns. Taking turns exposes all to the same load."""
    times = [[contender() for contender in contenders] for _ in range(rounds)]
    return [min(own) for own in zip(*times, strict=True)]


def least_times(rounds: int, *works: Callable[[], object]) -> list[float]:
    """`least_time` of each, over rounds in which each runs once."""
    return in_turns(rounds, *(partial(least_time, work, 1) for work in works))


def cpu_time(work: Callable[[], object], repeats: int) -> float:
    """`least_time` for work on one thread, which does not count waiting for a core."""
    return min(timeit.repeat(work, timer=time.thread_time, repeat=repeats, number=1))


def pooled_time(work: Callable[[], object], fill: Callable[[], object], repeats: int = 15) -> float:
    """`cpu_time`, with the pool filled before each run and outside its time."""
    return min(timeit.repeat(work, fill, time.thread_time, repeat=repeats, number=1))


def peak_memory() -> int:
    """In bytes: Linux's VmHWM. `ru_maxrss` survives exec, so it would report the parent's peak."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


@dataclass(frozen=True)
class Target:
    """A measurement beside what it must reach."""

    name: str
    measured: str
    target: str
    met: bool


def print_targets(targets: Iterable[Target]) -> None:
    print_table(
        ["", "measured", "target", ""],
        [(t.name, t.measured, t.target, "met" if t.met else "MISSED") for t in targets],
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A Markdown table, padded so that it also reads well in a terminal."""
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print()
    for line in lines:
        cells = (cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        print(f"| {' | '.join(cells)} |")
    sys.stdout.flush()


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return (
        f"{named[1] if named else platform.machine()}, {usable_cores()} cores, "
        f"{platform.system()}, Python {platform.python_version()}, "
        f"Tenfold {tenfold.__version__} on {tenfold.backend()}"
    )
