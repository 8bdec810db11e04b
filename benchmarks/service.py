"""The MNIST network behind `tenfold serve`, on loopback: overhead, load, and a kill mid-run."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

import mnist
import tenfold
from harness import Target, find_data, least_time, machine, print_table, print_targets, usable_cores
from mnist import Floats
from tenfold.serve import RemoteClient, add_user

CLIENTS, ROUNDS, LATENCIES, KILLED_RUN = 32, 10, 200, 640
Predict = Callable[[Floats], Floats]


class Process:
    """The real command, with a token for each client, its log on and its default limits."""

    def __init__(self, model: tenfold.Model, folder: Path) -> None:
        self._folder, self.url = folder, ""
        model.save(folder / "model")
        self.tokens = [add_user(folder / "tokens", f"user{n}") for n in range(CLIENTS)]
        self.start()

    def start(self) -> None:
        command = [sys.executable, "-m", "tenfold", "serve", str(self._folder / "model"), "--json"]
        command += [f"--{name}={self._folder / name}" for name in ("tokens", "log")]
        command += ["--port", self.url.rpartition(":")[2] or "0"]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert self._process.stdout
        self.url = json.loads(self._process.stdout.readline())["url"]

    def kill(self) -> None:
        self._process.kill()
        self._process.communicate()

    def metric(self, name: str) -> float:
        headers = {"Authorization": f"Bearer {self.tokens[0]}"}
        text = httpx.get(f"{self.url}/metrics", headers=headers, trust_env=False).text
        samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
        return next(sample.value for sample in samples if sample.name == name)


def in_process(model: tenfold.Model) -> Predict:
    client = tenfold.Client(model.spec)
    server = tenfold.Server(model, client.evaluation_keys())
    return lambda x: np.asarray(client.decrypt(server.run(client.encrypt(x))))


def spread(clients: Sequence[Predict], images: Floats, threads: int) -> tuple[Floats, float]:
    """Each image as a request of its own, dealt to the clients. Returns results and seconds."""

    def share(number: int) -> list[Floats]:
        return [clients[number](image[None]) for image in images[number :: len(clients)]]

    began = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        shares = list(pool.map(share, range(len(clients))))
    seconds = time.perf_counter() - began
    ordered = [shares[i % len(clients)][i // len(clients)] for i in range(len(images))]
    return np.concatenate(ordered), seconds


def right(found: Floats, expected: Floats, model: tenfold.Model) -> int:
    return int((np.abs(found - expected).max(axis=1) <= model.spec.outputs[0].tolerance).sum())


def overhead(local: Predict, remote: Predict, image: Floats) -> Target:
    """Both encrypt, compute and decrypt, in turns, so that a slow spell cannot favour one."""
    works = (lambda: local(image), lambda: remote(image))
    pairs = [[least_time(work, 1) for work in works] for _ in range(LATENCIES)]
    here, there = map(statistics.median, zip(*pairs, strict=True))
    measured = f"{mnist.ms(there - here)} more (medians {mnist.ms(there)} and {mnist.ms(here)})"
    return Target("over HTTP", measured, "at most 5 ms more", there - here <= 0.005)


def load(
    server: Process,
    model: tenfold.Model,
    locals_: Sequence[Predict],
    remotes: Sequence[Predict],
    images: Floats,
    expected: Floats,
) -> list[Target]:
    """After each round over HTTP, half of it again in process, with a job on each core."""
    results, rows, memory, rates = [], [], [], []
    tenfold.set_num_threads(1)
    for part in np.array_split(images, ROUNDS):
        found, seconds = spread(remotes, part, CLIENTS)
        half = part[: max(len(part) // 2, CLIENTS)]
        rates.append((len(part) / seconds, len(half) / spread(locals_, half, usable_cores())[1]))
        results.append(found)
        memory.append(server.metric("process_resident_memory_bytes") / 1e6)
        rows.append([str(sum(map(len, results))), *(f"{x:.0f}" for x in (*rates[-1], memory[-1]))])
    print_table(["requests", "a second over HTTP", "in process", "server's MB"], rows)
    ours, theirs = map(statistics.harmonic_mean, zip(*rates, strict=True))
    count, total = right(np.concatenate(results), expected, model), len(images)
    speed = f"{ours / theirs:.0%} ({ours:.0f} against {theirs:.0f} a second)"
    growth = f"{memory[0]:.0f} MB after the first tenth, at most {max(memory):.0f} MB later"
    return [
        Target(f"{CLIENTS} clients", f"{count} of {total} right", "all", count == total),
        Target("their throughput", speed, "80% of in-process", ours >= 0.8 * theirs),
        Target("the server's memory", growth, "flat: within 2%", max(memory) <= 1.02 * memory[0]),
    ]


def killed(
    server: Process,
    model: tenfold.Model,
    remotes: Sequence[Predict],
    images: Floats,
    expected: Floats,
) -> Target:
    answered, halfway = [], threading.Event()

    def counting(predict: Predict) -> Predict:
        def counted(image: Floats) -> Floats:
            answered.append(result := predict(image))
            if len(answered) >= len(images) // 2:
                halfway.set()
            return result

        return counted

    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(spread, [counting(remote) for remote in remotes], images, CLIENTS)
        run.add_done_callback(lambda _: halfway.set())
        halfway.wait()
        server.kill()
        before = len(answered)
        server.start()
        count = right(run.result()[0], expected, model)
    computed = int(server.metric("tenfold_samples_total"))
    uploads = int(server.metric("tenfold_keys_received_total"))
    measured = (
        f"{count} right of {len(answered)} answers to {len(images)} inputs; SIGKILL after "
        f"{before}, then {computed} computed and {uploads} keys resent"
    )
    met = count == len(answered) == len(images) and 0 < computed <= len(images) - before
    return Target("killed and restarted", measured, "each once, and rightly", met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=5000)
    requests = parser.parse_args().requests
    network = find_data("models/mnist_square_cnn.onnx")
    model = tenfold.compile(network, mnist.load_images("mnist_train", mnist.CALIBRATION_IMAGES))
    images = mnist.load_images("mnist_test", requests)
    expected = mnist.clear_logits(network, images)
    print(f"{machine()}; the clients share those cores with the server")
    with tempfile.TemporaryDirectory() as folder:
        server = Process(model, Path(folder))
        try:
            remotes = [RemoteClient(server.url, token=token).predict for token in server.tokens]
            locals_ = [in_process(model) for _ in remotes]
            for clients in (remotes, locals_):
                spread(clients, images[:CLIENTS], CLIENTS)
            targets = [overhead(locals_[0], remotes[0], images[:1])]
            targets += load(server, model, locals_, remotes, images, expected)
            del locals_, clients
            targets += [killed(server, model, remotes, images[:KILLED_RUN], expected[:KILLED_RUN])]
        finally:
            server.kill()
    print_targets(targets)


if __name__ == "__main__":
    main()
