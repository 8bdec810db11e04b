"""Trains a logistic regression for 30 steps, with no decryption until the end.

The data and the step are those of logistic_regression.py. Here the hospital leaves once it has
sent its table and keys: `depth=None` lets the trainer bootstrap the weights when it must.

    python examples/bootstrapped_training.py path/to/framingham.csv
"""

import argparse
import time

import numpy as np

import tenfold
from logistic_regression import Floats, read_patients, report, split, step


def train(features: Floats, outcomes: Floats, steps: int) -> tuple[Floats, Floats]:
    """The weights trained under encryption, and those of the same steps in the clear."""
    hospital = tenfold.Context(depth=None, precision=12, bound=16)
    trainer = hospital.public()
    table = trainer.encrypt(features, batch_axis=0), trainer.encrypt(outcomes)
    plain = np.zeros(features.shape[1])
    weights = trainer.encrypt(plain)
    for number in range(1, steps + 1):
        start = time.perf_counter()
        weights, plain = step(*table, weights), step(features, outcomes, plain)
        print(f"step {number}: {time.perf_counter() - start:.1f} s")
    return hospital.decrypt(weights), plain


def main() -> None:
    parser = argparse.ArgumentParser(description="Encrypted training with no depth limit.")
    parser.add_argument("csv", help="the Framingham data, with the outcome in the last column")
    parser.add_argument("--steps", type=int, default=30)
    arguments = parser.parse_args()
    training, held_out = split(*read_patients(arguments.csv))
    report(*train(*training, arguments.steps), *held_out)


if __name__ == "__main__":
    main()
