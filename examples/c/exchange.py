"""Trades arrays, requests and replies with the C and C++ programs, with the key on either side.

Give it the directory that CMake built them in.
"""

import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

import tenfold

# As in arrays.cpp.
WEIGHTS, BIAS = np.array([[0.5, -1, 2], [0.25, 1.5, -0.75]]), 1


def layer(x: Any) -> Any:
    return (x @ WEIGHTS + BIAS) ** 2


def as_text(values: Any) -> bytes:
    return " ".join(map(repr, values.ravel().tolist())).encode()


def report(what: str, got: Any, expected: Any, tolerance: float) -> None:
    error = np.abs(np.asarray(got, float).reshape(expected.shape) - expected).max()
    print(f"{what}: within {error:.1g} of NumPy")
    if not error <= tolerance:
        sys.exit(f"That is beyond the tolerance of {tolerance:.1g}.")


def exchange(programs: Path, folder: Path) -> None:
    def run(program: str, *arguments: str, given: bytes = b"") -> bytes:
        command = [str(programs / program), *arguments]
        return subprocess.check_output(command, input=given, cwd=folder)

    samples = np.random.default_rng(0).uniform(-1, 1, (64, 2))
    x, expected = samples[:3], layer(samples[:3])

    context = tenfold.Context(depth=2, precision=20, bound=100)
    context.public().save(folder / "public")
    context.encrypt(x).save(folder / "x")
    run("arrays", "compute")
    y = tenfold.load(folder / "y", context)
    report("Python's array, computed in C++", context.decrypt(y), expected, y.error)

    run("arrays", "encrypt", given=as_text(x))
    y = layer(tenfold.load(folder / "x", tenfold.load(folder / "public")))
    y.save(folder / "y")
    report("C++'s array, computed in Python", run("arrays", "decrypt").split(), expected, y.error)

    money = tenfold.ExactContext(depth=0, bound=10_000, decimals=2)
    prices = [Decimal("0.10"), Decimal("19.99"), Decimal("-5.25")]
    money.public([]).save(folder / "money")
    money.encrypt(prices).save(folder / "prices")
    run("totals", "money", "prices", "total")
    total = money.decrypt(tenfold.load(folder / "total", money), exact=True).item()
    print(f"Python's prices, added up in C: {total}")
    if total != sum(prices) * Decimal("1.19"):
        sys.exit("That is not their total with tax.")

    model = tenfold.compile(layer, samples)
    tolerance = model.spec.outputs[0].tolerance
    model.save(folder / "model")
    model.spec.save(folder / "spec")

    client = tenfold.Client(model.spec)
    client.evaluation_keys(folder / "keys")
    reply = run("model", "run", given=client.encrypt(x))
    report("Python's client, C++'s server", client.decrypt(reply), expected, tolerance)

    request = run("model", "encrypt", given=as_text(x))
    reply = tenfold.Server(model, folder / "keys").run(request)
    outputs = run("model", "decrypt", given=reply).split()
    report("C++'s client, Python's server", outputs, expected, tolerance)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        exchange(Path(sys.argv[1]).resolve(), Path(scratch))
