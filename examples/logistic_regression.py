"""Trains a logistic regression on the Framingham Heart Study without seeing a patient's record.

The hospital encrypts its table once. An untrusted trainer takes gradient steps on it, with weights
that are encrypted too. Between steps the hospital decrypts and encrypts the weights again, which
gives them back their depth and shows the trainer nothing.

    python examples/logistic_regression.py path/to/framingham.csv
"""

import argparse
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenfold
from tenfold.functions import Approximation

Floats = NDArray[np.float64]

RATE = 4.0
# Standardised features are clipped here, which keeps the scores within the sigmoid's interval.
LARGEST_FEATURE = 4.0
SIGMOID = Approximation(lambda t: 1 / (1 + np.exp(-t)), (-8, 8), depth=4)


def read_patients(path: str) -> tuple[Floats, Floats]:
    """Complete rows only: standardised features with a constant one, and the ten-year outcome."""
    table = np.genfromtxt(path, delimiter=",", skip_header=1)
    table = table[~np.isnan(table).any(axis=1)]
    features = (table[:, :-1] - table[:, :-1].mean(axis=0)) / table[:, :-1].std(axis=0)
    features = features.clip(-LARGEST_FEATURE, LARGEST_FEATURE)
    return np.column_stack([features, np.ones(len(table))]), table[:, -1]


def split(features: Floats, outcomes: Floats) -> list[tuple[Floats, Floats]]:
    """Three patients in four to train on, and the others."""
    held_out = np.arange(len(outcomes)) % 4 == 0
    return [(features[rows], outcomes[rows]) for rows in (~held_out, held_out)]


def step(features: Any, outcomes: Any, weights: Any) -> Any:
    """One step of gradient descent. The same code runs on plain and on encrypted arrays."""
    errors = SIGMOID(features @ weights) - outcomes
    return weights - RATE * (features * errors[:, None]).mean(axis=0)


def area_under_curve(scores: Floats, outcomes: Floats) -> float:
    return float((scores[outcomes == 1, None] > scores[outcomes == 0]).mean())


def report(weights: Floats, plain: Floats, features: Floats, outcomes: Floats) -> None:
    print(f"largest difference from plain training: {np.abs(weights - plain).max():.1e}")
    area = area_under_curve(features @ weights, outcomes)
    print(f"area under the ROC curve, on {len(outcomes)} other patients: {area:.3f}")


def train(features: Floats, outcomes: Floats, steps: int) -> tuple[Floats, Floats]:
    """The weights trained under encryption, and those of the same steps in the clear."""
    hospital = tenfold.Context(depth=9, precision=12, bound=16)
    trainer = hospital.public()
    table = trainer.encrypt(features, batch_axis=0), trainer.encrypt(outcomes)
    weights = plain = np.zeros(features.shape[1])
    for number in range(1, steps + 1):
        start = time.perf_counter()
        weights = hospital.decrypt(step(*table, trainer.encrypt(weights)))
        plain = step(features, outcomes, plain)
        print(f"step {number}: {time.perf_counter() - start:.1f} s")
    return weights, plain


def main() -> None:
    parser = argparse.ArgumentParser(description="Encrypted training of a logistic regression.")
    parser.add_argument("csv", help="the Framingham data, with the outcome in the last column")
    parser.add_argument("--steps", type=int, default=8)
    arguments = parser.parse_args()
    training, held_out = split(*read_patients(arguments.csv))
    report(*train(*training, arguments.steps), *held_out)


if __name__ == "__main__":
    main()
