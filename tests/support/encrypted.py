"""Runs ONNX models under encryption."""

import itertools
import math
import os
from pathlib import Path

import numpy as np
import pytest

import tenfold
from onnx_graphs import Net, reference
from paths import ROOT

NO_TORCH = "PyTorch is not installed: `make test-torch` installs it, and runs these tests"


def shared_file(name):
    path = Path(os.environ.get("TENFOLD_DATA", ROOT.parent / "shared")) / name
    if not path.exists():
        pytest.skip(f"{name} is absent: set TENFOLD_DATA to the directory that holds it")
    return path


def perceptron(widths, seed=0):
    """Dense layers with squares between them, and samples in [-1, 1]."""
    net = Net(seed)
    x = net.input("batch", widths[0])
    for layer, (before, after) in enumerate(itertools.pairwise(widths)):
        x = net.op("Mul", x, x) if layer else x
        weights = net.weights(before, after, scale=1.5 / math.sqrt(before))
        x = net.op("Gemm", x, weights, net.weights(after, scale=0.5))
    return net.model(x), net.weights(32, widths[0])


def as_tuple(values):
    return values if isinstance(values, tuple) else (values,)


class Parties:
    """Both sides of one compiled model."""

    def __init__(self, onnx, samples, **options):
        self.onnx, self.samples = onnx, samples
        self.model = tenfold.compile(onnx, samples, **options)
        self.spec = self.model.spec
        self.client = tenfold.Client(self.spec)
        self.keys = self.client.evaluation_keys()
        self.server = tenfold.Server(self.model, self.keys)

    def run(self, x):
        return self.client.decrypt(self.server.run(self.client.encrypt(x)))

    def assert_close(self, results, expected):
        outputs = zip(as_tuple(results), as_tuple(expected), self.spec.outputs, strict=True)
        for result, wanted, info in outputs:
            assert result.shape == wanted.shape
            assert np.abs(result - wanted).max() <= info.tolerance

    def check(self, x):
        """Holds encryption and the simulator against onnxruntime, within the noise alone.

        A fitted activation is further off, by up to the output's `error`.
        """
        expected = reference(self.onnx, *as_tuple(x))
        self.assert_close(self.run(x), expected)
        self.assert_close(self.model.simulate(x), expected)


def assert_decrypts_to(context, array, expected, within=1e-5):
    """The array has NumPy's shape and values, and its own estimate of its error holds."""
    got = context.decrypt(array)
    assert array.shape == got.shape == np.shape(expected)
    assert np.abs(got - expected).max(initial=0) <= min(array.error, within)


def assert_exactly(context, array, expected):
    got = context.decrypt(array)
    assert array.shape == got.shape == np.shape(expected)
    assert got.tolist() == np.asarray(expected).tolist()
