"""Every trained network, compiled with the defaults: what it refuses, its stated and fresh
accuracy, and whether encryption gives what the simulation does."""

import argparse
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import tenfold
from corpus import Inputs, inputs_of, paths
from harness import Target, in_own_process, machine, print_table, print_targets

MOST_REFUSED, AGREEMENT = 0.001, 0.99
HEADER = ["network", "task", "N", "bootstraps", "compile", "run", "refused"]
HEADER += ["class: stated", "at least", "fresh", "error: stated", "fresh", "spread"]


def original(path: Path, inputs: Inputs) -> NDArray[np.float64]:
    """The last output, since a label comes before its probabilities."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    names, rows = [info.name for info in session.get_inputs()], []
    for row in zip(*inputs, strict=True):
        result = session.run(None, {name: x[None] for name, x in zip(names, row, strict=True)})[-1]
        rows.append(list(result[0].values()) if isinstance(result, list) else result.ravel())
    return np.array(rows, np.float64)


def last(result: Any) -> Any:
    scores = result[-1] if isinstance(result, tuple) else result
    return scores.reshape(len(scores), -1)


def classes(result: NDArray[np.float64]) -> NDArray[np.generic]:
    """From scores, or from one probability."""
    return np.asarray(result.argmax(axis=1) if result.shape[1] > 1 else result[:, 0] > 0.5)


def encrypted(model: tenfold.Model, x: tuple[NDArray[Any], ...]) -> tuple[float, float]:
    """The server's processor seconds, and how far its result is from the simulation's."""
    client = tenfold.Client(model.spec)
    with tempfile.TemporaryDirectory() as directory:
        client.evaluation_keys(Path(directory, "keys"))
        server = tenfold.Server(model, Path(directory, "keys"))
    request, start = client.encrypt(x), time.process_time()
    reply, seconds = server.run(request), time.process_time() - start
    return seconds, float(np.abs(last(client.decrypt(reply)) - last(model.simulate(x))).max())


def measure(path: Path, count: int, most_seconds: float) -> tuple[list[str], list[Target]]:
    """Fresh inputs are the test set. Those that may be refused also include the unused samples."""
    tenfold.set_num_threads(1)
    warnings.simplefilter("ignore")
    name, (known, test), start = path.stem, inputs_of(path), time.process_time()
    try:
        model = tenfold.compile(path, tuple(x[:count] for x in known))
    except tenfold.Error as failure:
        missed = Target(f"{name}: compiles", str(failure)[:200], "", False)
        return [name, *[""] * (len(HEADER) - 1)], [missed]
    seconds, report, info = time.process_time() - start, model.report(), model.spec.outputs[-1]
    others = tuple(np.concatenate([x, rest[count:]]) for x, rest in zip(test, known, strict=True))
    result = last(model.simulate(others, errors="mask"))
    refused = np.ma.getmaskarray(result)[:, 0]
    kept = np.flatnonzero(~refused[: len(test[0])])
    got, expected = np.asarray(result[kept]), original(path, test)[kept]
    error, share = np.abs(got - expected).max(), f"{refused.sum()} of {len(refused):,}"
    eased = [text for text in report.cautions if not text.startswith("The task was guessed")]
    targets = [
        Target(f"{name}: cautions", " ".join(eased)[:200] or "none", "none", not eased),
        Target(f"{name}: refused", share, "under 0.1%", refused.mean() < MOST_REFUSED),
        Target(f"{name}: error", f"{error:.2g}", f"{info.error:.2g}", error <= info.error),
    ]
    shares = ["", "", ""]
    if report.agreement is not None:
        same, least = np.mean(classes(got) == classes(expected)), report.least_agreement
        shares = [f"{x:.1%}" if x is not None else "" for x in (report.agreement, least, same)]
        targets.append(Target(f"{name}: same class", shares[2], "99%", same >= AGREEMENT))
    run = f"({report.seconds:.3g} s)"
    if report.seconds < most_seconds:
        took, noise = encrypted(model, tuple(x[kept[:1]] for x in test))
        run, wanted = f"{took:.3g} s", f"{info.tolerance:.1e}"
        targets.append(Target(f"{name}: noise", f"{noise:.1e}", wanted, noise <= info.tolerance))
    row = [name, f"{report.task}{'?' * report.guessed}", str(model.spec.ring_degree)]
    row += [str(report.bootstraps), f"{seconds:.1f} s", run, share, *shares]
    spread = np.ptp(expected, axis=0).max()
    return [*row, f"{info.error:.2g}", f"{error:.2g}", f"{spread:.2g}"], targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help="by default, all of them")
    parser.add_argument("--samples", type=int, default=100, help="samples to compile from")
    parser.add_argument(
        "--seconds", type=float, default=60, help="encrypt an input if its estimate is below this"
    )
    options, known = parser.parse_args(), paths()
    if unknown := set(options.networks) - set(known):
        parser.error(f"there is no network {min(unknown)}")
    print(f"{machine()}; one thread, default options.")
    print("A task with ? was guessed, and a time in brackets is an estimate.")
    measured = [
        in_own_process(measure, known[name], options.samples, options.seconds)
        for name in options.networks or known
    ]
    print_table(HEADER, [row for row, _ in measured])
    print_targets(target for _, targets in measured for target in targets)


if __name__ == "__main__":
    main()
