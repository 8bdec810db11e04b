"""Encrypted MNIST inference against its targets, with TenSEAL in the same run."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

import mnist_tenseal
import tenfold
from harness import (
    Target,
    find_data,
    in_turns,
    least_time,
    machine,
    print_table,
    print_targets,
    usable_cores,
)
from tenfold import _native

Floats = NDArray[np.float32]
C = TypeVar("C", tenfold.Client, mnist_tenseal.Client)
S = TypeVar("S", tenfold.Server, mnist_tenseal.Server)

CALIBRATION_IMAGES = 100
ROUNDS, REPEATS = 5, 10
# Far more than any cache holds.
STREAM_BYTES = 1 << 29


@dataclass(frozen=True)
class Exchange(Generic[C, S]):
    """A client, a warmed-up server and the messages that one image takes."""

    client: C
    server: S
    keys: bytes
    request: bytes
    reply: bytes


Ours = Exchange[tenfold.Client, tenfold.Server]
Peer = Exchange[mnist_tenseal.Client, mnist_tenseal.Server]


def set_up_ours(model: tenfold.Model, image: Floats) -> Ours:
    client = tenfold.Client(model.spec)
    keys = client.evaluation_keys()
    server = tenfold.Server(model, keys)
    request = client.encrypt(image)
    return Exchange(client, server, keys, request, server.run(request))


def set_up_peer(network: Path, image: Floats) -> Peer:
    client = mnist_tenseal.Client()
    keys = client.evaluation_keys()
    server = mnist_tenseal.Server(network, keys)
    request = client.encrypt(image)
    return Exchange(client, server, keys, request, server.run(request))


def load_images(name: str, count: int) -> Floats:
    with np.load(find_data(f"data/{name}.npz")) as data:
        return np.asarray(data["images"][:count, None] / 255, dtype=np.float32)


def clear_logits(network: Path, images: Floats) -> Floats:
    options = onnxruntime.SessionOptions()
    # Its idle workers spin, and would take a core from what is timed next.
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(network, options)
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {name: image[None]})[0] for image in images])


def server_times(ours: Ours, peer: Peer) -> tuple[float, float, float]:
    """Seconds for Tenfold on one thread, on two, and for TenSEAL on one."""

    def on(threads: int) -> float:
        tenfold.set_num_threads(threads)
        return least_time(lambda: ours.server.run(ours.request), REPEATS)

    def peers() -> float:
        return least_time(lambda: peer.server.run(peer.request), 1)

    one, two, theirs = in_turns(ROUNDS, lambda: on(1), lambda: on(2), peers)
    return one, two, theirs


def floor_seconds(model: tenfold.Model) -> float:
    """The run's NTTs at their best time, and one reading of the keys and weights from memory."""
    spec, report, count = model.spec, model.report(), model._native.transforms
    transform = min(_native.transform_seconds(spec.ring_degree, spec.primes[0]) for _ in range(500))
    held = report.memory_bytes - max(layer.working_bytes for layer in report.layers)
    stream = np.ones(STREAM_BYTES, np.uint8)
    bandwidth = STREAM_BYTES / least_time(stream.max, REPEATS)
    print(f"\nThe floor: {count} NTTs of {transform * 1e6:.1f} µs,", end=" ")
    print(f"and {mb(held)} at {bandwidth / 1e9:.1f} GB/s")
    return count * transform + held / bandwidth


def speed_targets(one: float, two: float, theirs: float, floor: float) -> list[Target]:
    return [
        Target(
            "server time, one thread",
            f"{theirs / one:.1f}x ({ms(one)} against {ms(theirs)})",
            "400x faster than TenSEAL",
            theirs / one >= 400,
        ),
        Target(
            "over its floor", f"{one / floor:.2f}x ({ms(floor)})", "at most 2x", one <= 2 * floor
        ),
        Target("two threads", f"{one / two:.2f}x ({ms(two)})", "1.8x one thread", one / two >= 1.8),
    ]


def orion_target(network: Path, image: Floats, expected: Floats, ours: float) -> Target:
    name, target = "against Orion", "10x faster"
    if not (python := os.environ.get("ORION_PYTHON")):
        return Target(name, "not measured: set ORION_PYTHON", target, met=False)
    with tempfile.TemporaryDirectory() as directory:
        arrays = Path(directory, "arrays.npz")
        np.savez(arrays, image, *(part for pair in mnist_tenseal.layers(network) for part in pair))
        command = [python, str(Path(__file__).with_name("mnist_orion.py")), str(arrays)]
        found = json.loads(subprocess.check_output(command, env=os.environ | {"GOMAXPROCS": "1"}))
    if np.argmax(found["logits"]) != expected.argmax():
        sys.exit(f"Orion gave {found['logits']}, but onnxruntime gave {expected}.")
    ratio = found["seconds"] / ours
    return Target(name, f"{ratio:.1f}x (it takes {ms(found['seconds'])})", target, ratio >= 10)


def accuracy_targets(ours: Ours, images: Floats, expected: Floats) -> list[Target]:
    """Sends every image through encryption. A refused image counts as a disagreement."""
    agreed, refused, errors = 0, 0, []
    console = Console(stderr=True)
    for i in track(range(len(images)), "Encrypted inference", console=console, transient=True):
        try:
            logits = ours.client.decrypt(ours.server.run(ours.client.encrypt(images[i : i + 1])))
        except tenfold.RangeError:
            refused += 1
            continue
        agreed += int(np.argmax(logits) == np.argmax(expected[i]))
        errors.append(np.abs(logits - expected[i]).max())
    share = agreed / len(images)
    worst = float(np.max(errors)) if errors else math.nan
    return [
        Target(
            "same class as onnxruntime",
            f"{share:.2%} of {len(images):,} images",
            "at least 99.9%",
            share >= 0.999,
        ),
        Target("largest logit error", f"{worst:.2g}", "at most 0.02", worst <= 0.02),
        Target("images refused", str(refused), "none", refused == 0),
    ]


def size_targets(ours: Ours) -> list[Target]:
    traffic, keys = len(ours.request) + len(ours.reply), len(ours.keys)
    return [
        Target("request plus reply", kb(traffic), "at most 150 kB", traffic <= 150e3),
        Target("evaluation keys", mb(keys), "at most 8 MB", keys <= 8e6),
    ]


def memory_target(model: tenfold.Model, ours: Ours) -> Target:
    name, target = "server's peak memory", "at most 300 MB"
    if sys.platform != "linux":
        return Target(name, "not measured: needs Linux", target, met=False)
    with tempfile.TemporaryDirectory() as directory:
        saved, keys, request = (Path(directory, file) for file in ("model", "keys", "request"))
        model.save(saved)
        keys.write_bytes(ours.keys)
        request.write_bytes(ours.request)
        script = Path(__file__).with_name("server_memory.py")
        peak = int(subprocess.check_output([sys.executable, script, saved, keys, request]))
    return Target(name, mb(peak), target, peak <= 300e6)


def client_costs(side: Exchange[C, S], image: Floats, expected: Floats) -> dict[str, str]:
    logits = np.ravel(side.client.decrypt(side.reply))
    if logits.argmax() != expected.argmax():
        sys.exit(f"{type(side.client).__module__} gave {logits}, but onnxruntime gave {expected}.")
    return {
        "encryption": ms(least_time(lambda: side.client.encrypt(image), REPEATS)),
        "decryption": ms(least_time(lambda: side.client.decrypt(side.reply), REPEATS)),
        "request": kb(len(side.request)),
        "reply": kb(len(side.reply)),
        "evaluation keys": mb(len(side.keys)),
        "logit error on this image": f"{np.abs(logits - expected).max():.2g}",
    }


def print_costs(
    model: tenfold.Model, ours: Ours, peer: Peer, image: Floats, expected: Floats
) -> None:
    our_keys = least_time(lambda: tenfold.Client(model.spec).evaluation_keys(), 3)
    peer_keys = least_time(lambda: mnist_tenseal.Client().evaluation_keys(), 3)
    our_costs = client_costs(ours, image, expected)
    peer_costs = client_costs(peer, image, expected)
    print_table(
        ["one image, one thread", "Tenfold", f"TenSEAL {mnist_tenseal.VERSION}"],
        [
            ("key generation, to bytes", ms(our_keys), ms(peer_keys)),
            *((name, cost, peer_costs[name]) for name, cost in our_costs.items()),
        ],
    )


def print_layers(ours: Ours) -> None:
    runs = [ours.server.profile(ours.request) for _ in range(REPEATS)]
    print_table(
        ["layer", "one thread"],
        [(layer[0][0], ms(min(time for _, time in layer))) for layer in zip(*runs, strict=True)],
    )


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.1f} ms"


def kb(count: int) -> str:
    return f"{count / 1e3:.1f} kB"


def mb(count: int) -> str:
    return f"{count / 1e6:.1f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=10_000, help="test images to encrypt")
    count = parser.parse_args().images
    if count < 1:
        parser.error("--images must be at least 1")

    network = find_data("models/mnist_square_cnn.onnx")
    samples = load_images("mnist_train", CALIBRATION_IMAGES)
    images = load_images("mnist_test", count)
    expected = clear_logits(network, images)

    tenfold.set_num_threads(1)
    model = tenfold.compile(network, samples)
    compile_time = least_time(lambda: tenfold.compile(network, samples), 3)
    spec = model.spec
    print(machine())
    print(
        f"Compiled from {len(samples)} training images in {ms(compile_time)}: "
        f"N = {spec.ring_degree}, {len(spec.primes)} primes and {len(spec.special_primes)} "
        f"special, {spec.modulus_bits} bits, {spec.key_count} keys"
    )

    ours, peer = set_up_ours(model, images[:1]), set_up_peer(network, images[:1])
    print_costs(model, ours, peer, images[:1], expected[0])
    print_layers(ours)
    times = server_times(ours, peer)
    speed = speed_targets(*times, floor_seconds(model))
    speed.append(orion_target(network, images[:1], expected[0], times[0]))

    tenfold.set_num_threads(usable_cores())
    accuracy = accuracy_targets(ours, images, expected)
    print_targets([*speed, *accuracy, *size_targets(ours), memory_target(model, ours)])


if __name__ == "__main__":
    main()
