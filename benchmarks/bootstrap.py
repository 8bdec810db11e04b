"""A bootstrap beside Lattigo's, and ResNet-20 in units of that. Building the peer needs Go."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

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
from models import CALIBRATION_SAMPLES, simulated

PRESETS = [(12, 1), (16, 1), (20, 1), (20, 100)]
SLOTS, SPARSE_SLOTS = 32768, (1024, 16)
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def lattigo() -> dict[str, float]:
    # Without these limits it exhausts 24 GiB.
    limits = {"GOGC": "10", "GOMEMLIMIT": "13GiB", "GOMAXPROCS": "1"}
    with tempfile.TemporaryDirectory() as directory:
        peer = Path(directory, "peer")
        subprocess.run(
            ["go", "build", "-o", peer], cwd=Path(__file__).parent / "lattigo", check=True
        )
        figures: dict[str, float] = json.loads(
            subprocess.check_output(peer, env=os.environ | limits)
        )
    return figures


def refresh(context: tenfold.Context, slots: int) -> tuple[float, float]:
    """The seconds and the worst error. The first run makes the keys and the plaintexts."""
    values = np.random.default_rng(0).uniform(-1, 1, slots)
    values[:2] = -1, 1
    exhausted = []
    for _ in range(4):
        x = context.encrypt(values)
        while x.depth:
            x = x * np.ones(slots)
        exhausted.append(x)
    before, fresh = [context.decrypt(x) for x in exhausted], []
    seconds = least_time(lambda: fresh.append(exhausted[len(fresh)].bootstrap()), len(exhausted))
    return seconds, max(
        np.abs(context.decrypt(x) - v).max() for x, v in zip(fresh, before, strict=True)
    )


def bootstrap(peer: float) -> list[Target]:
    rows = []
    for precision, bound in PRESETS:
        context = tenfold.Context(depth=None, precision=precision, bound=bound)
        stated = context.bootstrapping
        assert stated
        figures = stated.precision, context.levels, f"{stated.key_bytes / 1e9:.2f} GB"
        rows.append([*map(str, (precision, bound, *figures, stated.modulus_bits, stated.failure))])
    print_table(["precision", "bound", "bits", "levels", "keys", "modulus", "failure"], rows)

    context = tenfold.Context(depth=None, precision=20, bound=1)
    tenfold.set_num_threads(1)
    seconds, error = refresh(context, SLOTS)
    sparse = [(slots, *refresh(context, slots)) for slots in SPARSE_SLOTS]
    print_table(
        ["slots", "time", "error"], [[str(n), f"{t:.2f} s", f"{e:.1e}"] for n, t, e in sparse]
    )
    tenfold.set_num_threads(2)
    gain = seconds / refresh(context, SLOTS)[0]
    with tempfile.TemporaryDirectory() as directory:
        context.public([1]).save(path := Path(directory, "keys"))
        sent = path.stat().st_size
    level_bits = min(context.primes[-context.levels :]).bit_length()
    levels = f"{context.levels} of {level_bits} bits"
    return [
        Target(
            "beside Lattigo", f"{peer / seconds:.1f}x ({seconds:.2f} s)", "5x", peer >= 5 * seconds
        ),
        Target("worst error", f"2^{np.log2(error):.1f}", "2^-20", error <= 2.0**-20),
        Target("levels left", levels, "9 of 35 bits", context.levels >= 9 and level_bits >= 35),
        Target("keys as sent", f"{sent / 1e9:.2f} GB", "3 GB", sent <= 3e9),
        Target("two threads", f"{gain:.2f}x", "1.7x", gain >= 1.7),
    ]


def images(name: str, count: int | None = None) -> tuple[NDArray[np.float32], NDArray[Any]]:
    with np.load(find_data(f"data/{name}")) as data:
        scaled = (data["images"][:count] / 255 - MEAN) / DEVIATION
        return scaled.transpose(0, 3, 1, 2).astype(np.float32), data["labels"][:count]


def compile_resnet(path: Path) -> list[Target]:
    network, start = find_data("models/cifar10_resnet20.onnx"), time.process_time()
    model = tenfold.compile(network, images("cifar10_train_5k.npz", CALIBRATION_SAMPLES)[0])
    model.save(path)
    print(f"\nCompiled in {time.process_time() - start:.0f} s and {peak_memory() / 2**30:.1f} GiB")
    print(str(model.report()).partition("\n\n")[0], flush=True)
    test, labels = images("cifar10_test_3k.npz")
    found = np.concatenate([simulated(model, test[i : i + 20]) for i in range(0, len(test), 20)])
    original = clear_logits(network, test).argmax(axis=1)
    ours, theirs = np.mean(found == labels), np.mean(original == labels)
    print(f"Same class {np.mean(found == original):.2%}, refused {np.mean(found == -1):.2%}")
    return [
        Target("ResNet-20 accuracy", f"{ours:.2%}", f"{theirs:.2%} - 0.5", ours >= theirs - 0.005)
    ]


def run_resnet(path: Path, count: int, peer: float) -> list[Target]:
    tenfold.set_num_threads(1)
    model, x = tenfold.load(path), images("cifar10_test_3k.npz", count)[0]
    client, results, times = tenfold.Client(model.spec), [], []
    with tempfile.TemporaryDirectory() as directory:
        start = time.process_time()
        client.evaluation_keys(keys := Path(directory, "keys"))
        print(f"Keys made in {time.process_time() - start:.0f} s", flush=True)
        server = tenfold.Server(model, keys)
    for one in x[:, None]:
        request, start = client.encrypt(one), time.process_time()
        results.append(client.decrypt(server.run(request)))
        times.append(time.process_time() - start)
        print(f"Image {len(times)}: {times[-1]:.0f} s", flush=True)
    logits, peak, units = np.concatenate(results), peak_memory() / 2**30, min(times) / peer
    error, tolerance = np.abs(logits - model.simulate(x)).max(), model.spec.outputs[0].tolerance
    original = clear_logits(find_data("models/cifar10_resnet20.onnx"), x).argmax(axis=1)
    same = int((logits.argmax(axis=1) == original).sum())
    return [
        Target(
            "ResNet-20 in Lattigo's bootstraps",
            f"{units:.1f} ({min(times):.0f} s)",
            "6",
            units <= 6,
        ),
        Target("ResNet-20 peak memory", f"{peak:.1f} GiB", "12 GiB", peak <= 12),
        Target("ResNet-20 same class", f"{same} of {count}", "all", same == count),
        Target("ResNet-20 from simulation", f"{error:.1e}", f"{tolerance:.1e}", error <= tolerance),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=5, help="to encrypt; 0 skips ResNet-20")
    parser.add_argument("--model", type=Path, help="keeps the compiled ResNet-20 for the next run")
    options = parser.parse_args()
    print(machine())
    peer = lattigo()
    print(
        f"Lattigo: {peer['seconds']:.1f} s, worst error 2^{np.log2(peer['error']):.1f}, "
        f"{peer['levels']} levels, {peer['key_bytes'] / 1e9:.1f} GB of keys",
        flush=True,
    )
    print_targets(in_own_process(bootstrap, peer["seconds"]))
    if options.images:
        with tempfile.TemporaryDirectory() as directory:
            path = options.model or Path(directory, "model")
            targets = [] if path.exists() else in_own_process(compile_resnet, path)
            print_targets(
                targets + in_own_process(run_resnet, path, options.images, peer["seconds"])
            )


if __name__ == "__main__":
    main()
