"""The MNIST network on batches, with plain and with encrypted weights, beside TenSEAL."""

from pathlib import Path

import numpy as np

import mnist
import tenfold
from harness import Target, find_data, least_times, machine, print_table, print_targets

ROUNDS = 3


def measure(network: Path, peer: mnist.Peer, batch: int, hidden: bool) -> tuple[list[str], float]:
    """A row of the table, and the time for the batch over TenSEAL's for one image."""
    samples = mnist.load_images("mnist_train", mnist.CALIBRATION_IMAGES)
    images = mnist.load_images("mnist_test", batch)
    model = tenfold.compile(network, samples, batch=batch, encrypted_weights=hidden)
    client = tenfold.Client(model.spec)
    hosted = model.encrypt_weights(client.public_key()) if hidden else model
    server, request = tenfold.Server(hosted, client.evaluation_keys()), client.encrypt(images)
    reply = server.run(request)
    error = np.abs(client.decrypt(reply) - mnist.clear_logits(network, images)).max()
    works = (lambda: server.run(request), lambda: peer.server.run(peer.request))
    ours, theirs = least_times(ROUNDS, *works)
    row = [str(batch), "encrypted" if hidden else "plain", mnist.ms(ours), f"{batch / ours:,.0f}"]
    row += [mnist.mb(len(data)) for data in (request, reply, hosted.to_bytes())]
    return [*row, f"{error:.2g}", mnist.ms(theirs)], ours / theirs


def main() -> None:
    tenfold.set_num_threads(1)
    network = find_data("models/mnist_square_cnn.onnx")
    peer = mnist.set_up_peer(network, mnist.load_images("mnist_test", 1))
    print(f"{machine()}; one thread, bytes in to bytes out")
    plain, plain_ratio = measure(network, peer, 4096, hidden=False)
    hidden, hidden_ratio = measure(network, peer, 64, hidden=True)
    header = ["batch", "weights", "time", "images a second", "request", "reply", "model"]
    print_table([*header, "largest error", "TenSEAL, one image"], [plain, hidden])
    count = 4096 / plain_ratio
    print_targets(
        [
            Target("images in TenSEAL's time for one", f"{count:,.0f}", "8,800", count >= 8800),
            Target(
                "64 images with encrypted weights, over that time",
                f"{hidden_ratio:.2f}",
                "at most 1/3",
                hidden_ratio <= 1 / 3,
            ),
        ]
    )


if __name__ == "__main__":
    main()
