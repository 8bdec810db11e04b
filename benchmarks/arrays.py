"""Array operations beside TenSEAL's, on one thread, at depth 2 and a scale of 2**40."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tenseal

import tenfold
from harness import Target, in_turns, least_time, machine, peak_memory, print_table, print_targets

SIZES = (256, 1024, 4096, 8192, 16384)
JUDGED_FROM = 4096
ROUNDS = 5
GOALS = {"add": 1.5, "subtract": 1.5, "negate": 1.5, "dot": 6, "sum": 6}
POLYNOMIAL = [0.5, 0.25, 0.125]
ROTATED_DOT = "exact dot, with its rotations"
RANDOM = np.random.default_rng(0)

Work = Callable[[], Any]


def compare(ours: Work, theirs: Work) -> tuple[float, float]:
    """Each one's least time. A turn lasts about 20 ms."""
    once = [least_time(work, 2) for work in (ours, theirs)]
    our_runs, their_runs = (int(np.clip(0.02 / seconds, 1, 40)) for seconds in once)
    mine, peer = in_turns(
        ROUNDS, lambda: least_time(ours, our_runs), lambda: least_time(theirs, their_runs)
    )
    return mine, peer


def operations(context: tenfold.Context, peer: Any, size: int) -> dict[str, tuple[float, float]]:
    a, b = RANDOM.uniform(-0.5, 0.5, (2, size))
    # Each library gets its plain operand in the form that it takes fastest.
    a_list, b_list = a.tolist(), b.tolist()
    x, y = context.encrypt(a), context.encrypt(b)
    u, v = tenseal.ckks_vector(peer, a_list), tenseal.ckks_vector(peer, b_list)
    cases: dict[str, tuple[Work, Work, Any]] = {
        "encrypt": (lambda: context.encrypt(a), lambda: tenseal.ckks_vector(peer, a_list), a),
        "decrypt": (lambda: context.decrypt(x), u.decrypt, a),
        "add": (lambda: x + y, lambda: u + v, a + b),
        "subtract": (lambda: x - y, lambda: u - v, a - b),
        "negate": (lambda: -x, lambda: -u, -a),
        "add plain": (lambda: x + b, lambda: u + b_list, a + b),
        "subtract plain": (lambda: x - b, lambda: u - b_list, a - b),
        "multiply": (lambda: x * y, lambda: u * v, a * b),
        "multiply plain": (lambda: x * b, lambda: u * b_list, a * b),
        "square": (x.square, u.square, a * a),
        "polyval": (
            lambda: x.polyval(POLYNOMIAL),
            lambda: u.polyval(POLYNOMIAL),
            np.polyval(POLYNOMIAL[::-1], a),
        ),
        "dot": (lambda: x @ y, lambda: u.dot(v), a @ b),
        "dot plain": (lambda: x @ b, lambda: u.dot(b_list), a @ b),
        "sum": (x.sum, u.sum, a.sum()),
    }
    for ours, _, expected in cases.values():
        result = ours()
        got = result if isinstance(result, np.ndarray) else context.decrypt(result)
        np.testing.assert_allclose(got, expected, atol=1e-4)
    return {name: compare(ours, theirs) for name, (ours, theirs, _) in cases.items()}


def matmul(context: tenfold.Context, peer: Any) -> tuple[float, float]:
    a, w = RANDOM.uniform(-1, 1, 256), RANDOM.uniform(-1, 1, (256, 64))
    x, u, rows = context.encrypt(a), tenseal.ckks_vector(peer, a.tolist()), w.tolist()
    np.testing.assert_allclose(context.decrypt(x @ w), a @ w, atol=1e-4)
    return compare(lambda: x @ w, lambda: u.mm(rows))


def exact_dot(size: int) -> dict[str, tuple[float, float]]:
    # Both hold results up to half of this plain modulus.
    modulus = 1032193
    context = tenfold.ExactContext(depth=2, bound=modulus // 2)
    peer = tenseal.context(tenseal.SCHEME_TYPE.BFV, 8192, modulus, n_threads=1)
    peer.generate_galois_keys()
    a, b = RANDOM.integers(-9, 10, (2, size))
    x, y = context.encrypt(a), context.encrypt(b)
    # TenSEAL refuses to sum more than one row of slots, so it gets a row at a time.
    rows = [
        [tenseal.bfv_vector(peer, values[start : start + 4096].tolist()) for values in (a, b)]
        for start in range(0, size, 4096)
    ]

    def theirs() -> Any:
        first, *others = (u * v for u, v in rows)
        return sum(others, first).sum()

    # A sum's rotations wait for an operation that needs them, such as adding a fresh number.
    zero = context.encrypt(0)
    cases: dict[str, Work] = {"exact dot": lambda: x @ y, ROTATED_DOT: lambda: x @ y + zero}
    results = [context.decrypt(ours()) for ours in cases.values()]
    np.testing.assert_array_equal([*results, theirs().decrypt()[0]], a @ b)
    return {name: compare(ours, theirs) for name, ours in cases.items()}


def scaling(size: int) -> tuple[float, int]:
    """Seconds and peak bytes to encrypt, square, add and decrypt, in a process of its own."""
    command = [sys.executable, str(Path(__file__)), str(size)]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(3)]
    return min(run[0] for run in runs), min(run[1] for run in runs)


def report_scaling(size: int) -> None:
    context = tenfold.Context(depth=2, precision=20, bound=100)
    context.encrypt([1.0]).square()
    before, a = peak_memory(), RANDOM.uniform(-1, 1, size)
    start = time.perf_counter()
    x = context.encrypt(a)
    got = context.decrypt(x * x + 1)
    figures = time.perf_counter() - start, peak_memory() - before
    np.testing.assert_allclose(got, a * a + 1, atol=1e-5)
    print(json.dumps(figures))


def cell(times: tuple[float, float]) -> str:
    return f"{times[0] * 1e3:.3g} ms, {times[1] / times[0]:.1f}x"


def judge(name: str, times: list[tuple[float, float]], target: float) -> Target:
    least = min(peer / ours for ours, peer in times)
    return Target(name, f"{least:.1f}x", f"{target:g}x", least >= target)


def main() -> None:
    context = tenfold.Context(depth=2, precision=20, bound=100)
    peer = tenseal.context(tenseal.SCHEME_TYPE.CKKS, 8192, -1, [60, 40, 40, 60], n_threads=1)
    peer.global_scale = 2**40
    peer.generate_galois_keys()
    print(f"{machine()}\n{context}: its time, and how many times faster than TenSEAL")
    by_size = {size: operations(context, peer, size) | exact_dot(size) for size in SIZES}
    names = list(by_size[SIZES[0]])
    rows = [(name, *(cell(by_size[size][name]) for size in SIZES)) for name in names]
    print_table(["", *map(str, SIZES)], rows)
    targets = [
        judge(
            f"{name}, least from {JUDGED_FROM} values",
            [by_size[size][name] for size in SIZES if size >= JUDGED_FROM],
            GOALS.get(name, 5),
        )
        for name in names
        if name != ROTATED_DOT
    ]
    product = matmul(context, peer)
    targets.append(judge(f"256x64 matmul, in {product[0] * 1e3:.1f} ms", [product], 200))
    count = context.encrypt(np.zeros((28, 28))).ciphertexts
    targets.append(Target("ciphertexts in a 28x28 array", str(count), "1", count == 1))
    small, large = scaling(1_000_000), scaling(10_000_000)
    for name, unit, one, ten in zip(("time", "memory"), ("s", "GB"), small, large, strict=True):
        shown = f"{ten / one:.1f}x (to {ten / (1e9 if unit == 'GB' else 1):.1f} {unit})"
        targets.append(Target(f"{name}, 1 to 10 million", shown, "at most 11x", ten <= 11 * one))
    print_targets(targets)


if __name__ == "__main__":
    tenfold.set_num_threads(1)
    if len(sys.argv) > 1:
        report_scaling(int(sys.argv[1]))
    else:
        main()
