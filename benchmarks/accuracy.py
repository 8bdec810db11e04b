"""Networks compiled from 100 samples: what they refuse, and their stated and fresh accuracy."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import tenfold
from harness import Target, find_data, machine, print_table, print_targets

MOST_REFUSED = 0.001
HEADER = ["network", "task", "N", "bootstraps", "compile", "refused"]
HEADER += ["class: stated", "at least", "fresh", "error: stated", "fresh"]


def original(path: Path, inputs: list[NDArray[np.generic]]) -> NDArray[np.float64]:
    session = onnxruntime.InferenceSession(path)
    names = [info.name for info in session.get_inputs()]
    feeds = (
        dict(zip(names, (x[None] for x in row), strict=True)) for row in zip(*inputs, strict=True)
    )
    return np.concatenate([session.run(None, feed)[0] for feed in feeds]).astype(np.float64)


def classes(result: NDArray[np.float64]) -> NDArray[np.generic]:
    """From scores, or from one probability."""
    flat = result.reshape(len(result), -1)
    return np.asarray(flat.argmax(axis=1) if flat.shape[1] > 1 else flat[:, 0] > 0.5)


def measure(path: Path, count: int) -> tuple[list[str], list[Target]] | None:
    """Fresh inputs are the test set. Those that may be refused also include the unused samples."""
    with np.load(path.with_suffix(".npz")) as data:
        known, test = (
            [data[key] for key in sorted(data) if key.startswith(part)] for part in ("cal", "test")
        )
    start = time.process_time()
    try:
        model = tenfold.compile(path, tuple(x[:count] for x in known))
    except tenfold.UnsupportedError:
        return None
    seconds, report, limit = (
        time.process_time() - start,
        model.report(),
        model.spec.outputs[0].error,
    )
    others = tuple(np.concatenate([x, rest[count:]]) for x, rest in zip(test, known, strict=True))
    result = model.simulate(others, errors="mask")
    refused = np.ma.getmaskarray(result).reshape(len(result), -1)[:, 0]
    kept = np.flatnonzero(~refused[: len(test[0])])
    got, expected = np.asarray(result[kept]), original(path, test)[kept]
    error, share = np.abs(got - expected).max(), f"{refused.sum()} of {len(refused):,}"
    targets = [
        Target(f"{path.stem}: refused", share, "under 0.1%", refused.mean() < MOST_REFUSED),
        Target(f"{path.stem}: error", f"{error:.2g}", f"{limit:.2g}", error <= limit),
    ]
    shares = ["", "", ""]
    if report.agreement is not None:
        same, least = np.mean(classes(got) == classes(expected)), report.least_agreement
        shares = [f"{x:.1%}" if x is not None else "" for x in (report.agreement, least, same)]
        if least is not None:
            targets.append(Target(f"{path.stem}: same class", shares[2], shares[1], same >= least))
    row = [path.stem, f"{report.task}{'?' * report.guessed}", str(model.spec.ring_degree)]
    row += [str(report.bootstraps), f"{seconds:.1f} s", share]
    return [*row, *shares, f"{limit:.2g}", f"{error:.2g}"], targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help="by default, all of them")
    parser.add_argument("--samples", type=int, default=100, help="samples to compile from")
    options = parser.parse_args()
    folder = find_data("networks/mlp_regression.onnx").parent
    paths = [find_data(f"networks/{name}.onnx") for name in options.networks]
    warnings.filterwarnings("ignore", "The task was guessed")
    print(f"{machine()}; simulated, with default options. A task with ? was guessed.")
    found = {
        path: measure(path, options.samples) for path in paths or sorted(folder.glob("*.onnx"))
    }
    measured = [pair for pair in found.values() if pair]
    print_table(HEADER, [row for row, _ in measured])
    print_targets(target for _, targets in measured for target in targets)
    if unsupported := [path.stem for path, pair in found.items() if pair is None]:
        print(f"\nNot supported: {', '.join(unsupported)}")


if __name__ == "__main__":
    main()
