"""The time and memory of compiling real networks, beside the compiler's own estimates.

Each runs on one thread, in a process of its own. ResNet-18 needs PyTorch and timm, which downloads
its weights.
"""

import argparse
import importlib.util
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tenfold
from bootstrap import DEVIATION, MEAN, images
from harness import Target, find_data, in_own_process, machine, peak_memory, print_targets
from models import CALIBRATION_SAMPLES, encrypted
from tenfold.compiler.frontends.choice import read_model
from tenfold.compiler.options import Options
from tenfold.compiler.pipeline import foresee

GIB = 1 << 30
SIDE, CROPS = 224, 32
SERVER_MEMORY = 18e9


class Figures(NamedTuple):
    seconds: float
    memory: int
    estimated_seconds: float
    estimated_memory: float


def resnet20() -> tuple[Any, Any, dict[str, Any]]:
    samples = images("cifar10_train_5k.npz", CALIBRATION_SAMPLES)[0]
    return find_data("models/cifar10_resnet20.onnx"), samples, {}


def resnet18() -> tuple[Any, Any, dict[str, Any]]:
    import timm

    with np.load(find_data("data/photos.npz")) as data:
        photos = [data[name] for name in data if data[name].ndim == 3]
    random, crops = np.random.default_rng(0), []
    for number in range(CROPS):
        photo = photos[number % len(photos)]
        top, left = (random.integers(length - SIDE + 1) for length in photo.shape[:2])
        crops.append((photo[top : top + SIDE, left : left + SIDE] / 255 - MEAN) / DEVIATION)
    samples = np.transpose(crops, (0, 3, 1, 2)).astype(np.float32)
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    return network, samples, {"memory": SERVER_MEMORY}


# With the seconds and the bytes to keep within.
CASES = {"resnet20": (resnet20, 40, None), "resnet18": (resnet18, 600, 8 * GIB)}


def measure(name: str, path: Path) -> Figures:
    tenfold.set_num_threads(1)
    warnings.filterwarnings("ignore", "Compiling this model will take")
    network, samples, options = CASES[name][0]()
    estimate = foresee(read_model(network, samples, Options(**options)), Options(**options))[1]
    held, start = peak_memory(), time.process_time()
    model = tenfold.compile(network, samples, **options)
    seconds, report = time.process_time() - start, model.report()
    model.save(path)
    np.save(path.with_suffix(".npy"), samples[:1])
    print(f"\n{name}\n" + str(report).partition("\n\n")[0], flush=True)
    return Figures(seconds, peak_memory(), estimate.seconds, held + estimate.memory)


def encrypt_one(path: Path) -> None:
    """The first sample, once."""
    tenfold.set_num_threads(1)
    model = tenfold.load(path)
    run = encrypted(model, np.load(path.with_suffix(".npy")), threads=False)
    print(
        f"Keys made in {run.making:.0f} s and loaded in {run.loading:.0f} s. One image takes "
        f"{run.seconds:.0f} s and {peak_memory() / GIB:.1f} GiB. Its class is "
        f"{run.results.argmax()}, and it is {run.error:.1e} from the simulation, of "
        f"{model.spec.outputs[0].tolerance:.1e} allowed."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(CASES), action="append")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the times to reach")
    parser.add_argument("--encrypt", action="store_true", help="also runs one image of each")
    parser.add_argument("--keep", type=Path, help="a folder for the compiled models")
    options = parser.parse_args()
    print(f"{machine()}; one thread, processor time", flush=True)
    for name in options.only or CASES:
        if name == "resnet18" and not importlib.util.find_spec("timm"):
            print("Skipped: ResNet-18 needs timm. Install it, with PyTorch.")
            continue
        with tempfile.TemporaryDirectory() as directory:
            path = Path(options.keep or directory, name)
            found, (_, seconds, memory) = in_own_process(measure, name, path), CASES[name]
            if options.encrypt:
                in_own_process(encrypt_one, path)
        seconds *= options.scale
        time_taken = f"{found.seconds:.0f} s, estimated {found.estimated_seconds:.0f} s"
        peak = f"{found.memory / GIB:.1f} GiB, estimated {found.estimated_memory / GIB:.1f} GiB"
        limit, fits = (f"{memory / GIB:g} GiB", found.memory <= memory) if memory else ("", True)
        print_targets(
            [
                Target(
                    f"compiling {name}", time_taken, f"{seconds:.0f} s", found.seconds <= seconds
                ),
                Target("  memory", peak, limit, fits),
            ]
        )


if __name__ == "__main__":
    main()
