"""MNIST on a local Ray: two workers against one, and a worker killed mid-run."""

import logging
import os
import signal
import time
from collections.abc import Callable, Iterator

import numpy as np
import ray

import mnist
import tenfold
from harness import Target, find_data, least_times, machine, print_table, print_targets
from tenfold import federated
from tenfold.cluster import Cluster
from tenfold.cluster.connection import on_loopback

IMAGES, ROUNDS = 128, 2
CLIENTS, UPDATE_VALUES = 64, 582_026


def with_a_kill(requests: list[bytes], pid: int) -> Iterator[bytes]:
    yield from requests[: IMAGES // 4]
    os.kill(pid, signal.SIGKILL)
    yield from requests[IMAGES // 4 :]


def main() -> None:
    tenfold.set_num_threads(1)
    network = find_data("models/mnist_square_cnn.onnx")
    images = mnist.load_images("mnist_test", IMAGES)
    model = tenfold.compile(network, mnist.load_images("mnist_train", mnist.CALIBRATION_IMAGES))
    local = mnist.set_up_ours(model, images[:1])
    requests = [local.client.encrypt(image[None]) for image in images]
    key = federated.SharedKey(clients=CLIENTS, bound=1.0)
    rng = np.random.default_rng(0)
    updates = [key.encrypt([rng.uniform(-1, 1, UPDATE_VALUES)]) for _ in range(CLIENTS)]
    print(f"{machine()}; one thread a worker")

    # Both clusters live at once, so that their runs alternate and meet the same load.
    with (
        on_loopback() as options,
        ray.init("local", num_cpus=3, logging_level=logging.ERROR, **options),
        Cluster(workers=1) as one,
        Cluster(workers=2) as two,
    ):
        single, double = (cluster.server(model, local.keys) for cluster in (one, two))
        works: list[Callable[[], object]] = [
            lambda: local.client.decrypt(local.server.run(local.client.encrypt(images))),
            lambda: single.predict(local.client, images),
            lambda: double.predict(local.client, images),
            lambda: [local.server.run(request) for request in requests],
            lambda: list(single.map(requests)),
            lambda: list(double.map(requests)),
            lambda: federated.aggregate(updates, expand=True),
            lambda: one.aggregate(updates, expand=True),
            lambda: two.aggregate(updates, expand=True),
        ]
        batch, singly, sums = np.reshape(least_times(ROUNDS, *works), (3, 3))
        shipments = [worker.keys_received for worker in two.status()]

        start = time.perf_counter()
        replies = list(double.map(with_a_kill(requests, two.status()[0].pid)))
        killed = time.perf_counter() - start

    logits = np.concatenate([local.client.decrypt(reply) for reply in replies])
    errors = np.abs(logits - mnist.clear_logits(network, images)).max(axis=1)
    right = int(np.sum(errors <= model.spec.outputs[0].tolerance))
    print_table(
        ["", "in process", "one worker", "two workers", "two, one killed"],
        [
            ["predict, images a second", *(f"{IMAGES / each:.1f}" for each in batch), ""],
            ["map, an image a request", *(f"{IMAGES / each:.1f}" for each in (*singly, killed))],
            [f"adding and expanding {CLIENTS} updates", *map(mnist.ms, sums), ""],
        ],
    )
    gains = {"predict": batch[1] / batch[2], "map": singly[1] / singly[2]}
    answered = f"{len(replies)} replies, {right} right"
    print_targets(
        [
            *(
                Target(f"{name}, two workers against one", f"{gain:.2f}x", "1.6x", gain >= 1.6)
                for name, gain in gains.items()
            ),
            Target("a worker killed", answered, f"{IMAGES} of each", right == IMAGES),
            Target("keys sent to each worker", str(shipments), "once", shipments == [1, 1]),
        ]
    )


if __name__ == "__main__":
    main()
