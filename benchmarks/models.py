"""Published networks, compiled unchanged: agreement, latency, bytes and memory."""

import argparse
import math
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import tenfold
from harness import (
    Target,
    find_data,
    in_own_process,
    least_time,
    machine,
    peak_memory,
    print_table,
    print_targets,
)
from mnist import clear_logits

CALIBRATION_SAMPLES = 500
AGREEMENT = 0.99
MEMORY_LIMIT = 8 * 2**30
HEADER = ["model", "N", "bits", "bootstraps", "compile", "make keys", "load keys", "run"]
HEADER += ["estimated", "keys", "request", "reply", "peak memory", "estimated"]


@dataclass(frozen=True)
class Case:
    train: str
    test: str
    shape: tuple[int, ...]
    # The seconds, the bytes of a request with its reply, and those of the keys, to keep within.
    goals: tuple[float, float, float] | None = None


MNIST = "mnist_train.npz", "mnist_test.npz"
CASES = {
    "iris_logreg_skl2onnx": Case("iris.csv", "iris.csv", (2,)),
    "mnist_square_cnn": Case(*MNIST, (1, 28, 28)),
    "mnist_mlp_256x2": Case(*MNIST, (784, 1), (0.8, 1e6, 100e6)),
    "mnist_lenet5_pytorch": Case(*MNIST, (1, 28, 28), (3, 1e6, 400e6)),
    "cifar10_marabou_small": Case("cifar10_train_5k.npz", "cifar10_test_3k.npz", (32, 32, 3)),
    "mnist_zoo7_cntk": Case(*MNIST, (1, 28, 28)),
}


def inputs(name: str, shape: tuple[int, ...], count: int | None = None) -> NDArray[np.float32]:
    path = find_data(f"data/{name}")
    if path.suffix == ".csv":
        return np.loadtxt(path, np.float32, delimiter=",", skiprows=1, usecols=range(shape[0]))
    with np.load(path) as data:
        return np.asarray(data["images"][:count] / 255, np.float32).reshape(-1, *shape)


def classes(result: NDArray[np.generic] | tuple[NDArray[np.generic], ...]) -> NDArray[np.generic]:
    """From scores, or from a label that comes first."""
    first = result[0] if isinstance(result, tuple) else result
    return first if first.ndim == 1 else np.asarray(first.argmax(axis=1))


def simulated(model: tenfold.Model, x: NDArray[np.float32]) -> NDArray[np.generic]:
    """Each input's class, or -1 if it is refused."""
    try:
        return classes(model.simulate(x))
    except tenfold.RangeError:
        if len(x) == 1:
            return np.array([-1])
        return np.concatenate([simulated(model, half) for half in np.array_split(x, 2)])


def measure(name: str, count: int) -> tuple[list[str], list[Target]]:
    tenfold.set_num_threads(1)
    case, network = CASES[name], find_data(f"models/{name}.onnx")
    samples, test = (
        inputs(case.train, case.shape, CALIBRATION_SAMPLES),
        inputs(case.test, case.shape),
    )
    start = time.process_time()
    model = tenfold.compile(network, samples, task="classification", memory=MEMORY_LIMIT)
    compiling, spec, report = time.process_time() - start, model.spec, model.report()
    found = np.concatenate([simulated(model, test[i : i + 100]) for i in range(0, len(test), 100)])
    same, refused = np.mean(found == classes(clear_logits(network, test))), np.mean(found == -1)
    targets = [
        Target(f"{name}: same class", f"{same:.2%}", f"{AGREEMENT:.0%}", same >= AGREEMENT),
        Target(f"{name}: refused", f"{refused:.2%}", "at most 0.2%", refused <= 0.002),
    ]
    row = [
        name,
        str(spec.ring_degree),
        str(spec.modulus_bits),
        str(report.bootstraps),
        f"{compiling:.1f} s",
    ]
    sizes = [
        f"{size / 1e6:,.2f} MB" for size in (spec.key_bytes, spec.request_bytes, spec.reply_bytes)
    ]
    times, peak = ["not run"] * 3, "not run"
    if count:
        run = encrypted(model, test[found != -1][:count])
        times = [f"{value:.3g} s" for value in (run.making, run.loading, run.seconds)]
        peak = f"{peak_memory() / 2**30:.2f} GiB"
        targets += run_targets(name, spec, run, case.goals)
        targets.append(Target(f"{name}: peak memory", peak, "8 GiB", peak_memory() < MEMORY_LIMIT))
    memory = f"{report.memory_bytes / 2**30:.2f} GiB"
    return [*row, *times, f"{report.seconds:.3g} s", *sizes, peak, memory], targets


class Run(NamedTuple):
    """Processor seconds to make the keys, to load them and for the fastest input; the gain from a
    second thread; each input's last output; and the largest gap from the simulation."""

    making: float
    loading: float
    seconds: float
    gain: float
    results: NDArray[np.float64]
    error: float


def _last(result: Any) -> NDArray[np.float64]:
    return np.asarray(result[-1] if isinstance(result, tuple) else result)


def encrypted(model: tenfold.Model, x: NDArray[np.float32], threads: bool = True) -> Run:
    client = tenfold.Client(model.spec)
    with tempfile.TemporaryDirectory() as directory:
        start = time.process_time()
        client.evaluation_keys(Path(directory, "keys"))
        made = time.process_time()
        server = tenfold.Server(model, Path(directory, "keys"))
    making, loading, times, results = made - start, time.process_time() - made, [], []
    for one in x[:, None]:
        request, start = client.encrypt(one), time.process_time()
        reply = server.run(request)
        times.append(time.process_time() - start)
        results.append(_last(client.decrypt(reply)))
    tenfold.set_num_threads(2)
    two = least_time(lambda: server.run(request), min(len(x), 3)) if threads else math.nan
    tenfold.set_num_threads(1)
    error = np.abs(np.concatenate(results) - _last(model.simulate(x))).max()
    return Run(making, loading, min(times), min(times) / two, np.concatenate(results), error)


def run_targets(
    name: str, spec: tenfold.Spec, run: Run, goals: tuple[float, float, float] | None
) -> list[Target]:
    tolerance = max(output.tolerance for output in spec.outputs)
    close = run.error <= tolerance
    targets = [Target(f"{name}: from simulation", f"{run.error:.1e}", f"{tolerance:.1e}", close)]
    if goals:
        found = run.seconds, spec.request_bytes + spec.reply_bytes, spec.key_bytes
        units = ("time", "s", 1), ("traffic", "kB", 1e3), ("keys", "MB", 1e6)
        for (what, unit, size), own, goal in zip(units, found, goals, strict=True):
            shown = (f"{x / size:,.{2 * (unit == 's')}f} {unit}" for x in (own, goal))
            targets.append(Target(f"{name}: {what}", next(shown), next(shown), own <= goal))
        targets.append(Target(f"{name}: two threads", f"{run.gain:.2f}x", "1.8x", run.gain >= 1.8))
    return targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(CASES)}")
    parser.add_argument("--inputs", type=int, default=10, help="inputs to encrypt")
    options = parser.parse_args()
    if unknown := set(options.models) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    print(f"{machine()}; one thread, one input a request")
    measured = [in_own_process(measure, name, options.inputs) for name in options.models or CASES]
    print_table(HEADER, [row for row, _ in measured])
    print_targets(target for _, targets in measured for target in targets)


if __name__ == "__main__":
    main()
