"""A bootstrap beside Lattigo's, and ResNet-20. Building the peer needs Go."""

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
from models import CALIBRATION_SAMPLES, encrypted, run_targets, simulated

PRESETS = [(12, 1), (16, 1), (20, 1), (23, 1), (20, 100)]
# Lattigo's 32,768 complex slots hold so many reals, and this precision gives its worst error.
REALS, PRECISION, FEWER = 65536, 23, (32768, 1024)
RESNET_GOALS, RESNET_MEMORY = (40, 400e3, 600e6), 6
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
    for _ in range(3):
        x = context.encrypt(values)
        while x.depth:
            x = x * np.ones(slots)
        exhausted.append(x)
    before, fresh = [context.decrypt(x) for x in exhausted], []
    seconds = least_time(lambda: fresh.append(exhausted[len(fresh)].bootstrap()), len(exhausted))
    return seconds, max(
        np.abs(context.decrypt(x) - v).max() for x, v in zip(fresh, before, strict=True)
    )


def bootstrap(peer: dict[str, float]) -> list[Target]:
    rows = []
    for precision, bound in PRESETS:
        context = tenfold.Context(depth=None, precision=precision, bound=bound)
        stated = context.bootstrapping
        assert stated
        figures = stated.precision, context.levels, f"{stated.key_bytes / 1e9:.2f} GB"
        rows.append([*map(str, (precision, bound, *figures, stated.modulus_bits, stated.failure))])
    print_table(["precision", "bound", "bits", "levels", "keys", "modulus", "failure"], rows)

    context = tenfold.Context(depth=None, precision=PRECISION, bound=1)
    tenfold.set_num_threads(1)
    seconds, error = refresh(context, REALS)
    sparse = [(slots, *refresh(context, slots)) for slots in FEWER]
    print_table(
        ["values", "time", "error"], [[str(n), f"{t:.2f} s", f"{e:.1e}"] for n, t, e in sparse]
    )
    tenfold.set_num_threads(2)
    gain = seconds / refresh(context, REALS)[0]
    with tempfile.TemporaryDirectory() as directory:
        context.public([1]).save(path := Path(directory, "keys"))
        sent = path.stat().st_size
    level_bits = min(context.primes[-context.levels :]).bit_length()
    levels = f"{context.levels} of {level_bits} bits"
    ratio = peer["seconds"] / seconds
    return [
        Target("beside Lattigo", f"{ratio:.1f}x ({seconds:.2f} s)", "8x", ratio >= 8),
        Target(
            "worst error", f"2^{np.log2(error):.1f}", f"2^-{PRECISION}", error <= 2.0**-PRECISION
        ),
        Target("levels left", levels, "9 of 35 bits", context.levels >= 9 and level_bits >= 35),
        Target("keys as sent", f"{sent / 1e9:.2f} GB", "3 GB", sent <= 3e9),
        Target("two threads", f"{gain:.2f}x", "1.8x", gain >= 1.8),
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


def run_resnet(path: Path, count: int) -> list[Target]:
    tenfold.set_num_threads(1)
    model, x = tenfold.load(path), images("cifar10_test_3k.npz", count)[0]
    run, peak = encrypted(model, x), peak_memory() / 2**30
    print(f"Keys made in {run.making:.1f} s, and loaded in {run.loading:.1f} s")
    original = clear_logits(find_data("models/cifar10_resnet20.onnx"), x).argmax(axis=1)
    same = int((run.results.argmax(axis=1) == original).sum())
    return [
        *run_targets("ResNet-20", model.spec, run, RESNET_GOALS),
        Target(
            "ResNet-20: memory", f"{peak:.1f} GiB", f"{RESNET_MEMORY} GiB", peak <= RESNET_MEMORY
        ),
        Target("ResNet-20: same class", f"{same} of {count}", "all", same == count),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=5, help="to encrypt; 0 skips ResNet-20")
    parser.add_argument("--model", type=Path, help="keeps the compiled ResNet-20 for the next run")
    parser.add_argument("--resnet-only", action="store_true")
    options = parser.parse_args()
    print(machine())
    if not options.resnet_only:
        peer = lattigo()
        print(
            f"Lattigo: {peer['seconds']:.1f} s, worst error 2^{np.log2(peer['error']):.1f}, "
            f"{peer['levels']} levels, {peer['key_bytes'] / 1e9:.1f} GB of keys",
            flush=True,
        )
        print_targets(in_own_process(bootstrap, peer))
    if options.images:
        with tempfile.TemporaryDirectory() as directory:
            path = options.model or Path(directory, "model")
            targets = [] if path.exists() else in_own_process(compile_resnet, path)
            print_targets(targets + in_own_process(run_resnet, path, options.images))


if __name__ == "__main__":
    main()
