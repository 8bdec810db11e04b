import os

import pytest

# onnxruntime would otherwise report to Microsoft, from the moment that it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import tenfold
from encrypted import Parties, perceptron


@pytest.fixture(scope="session")
def small():
    """A compiled network of two layers, with a client, a server and samples."""
    return Parties(*perceptron([6, 5, 3]))


@pytest.fixture(params=[1, 2])
def threads(request):
    before = tenfold.get_num_threads()
    tenfold.set_num_threads(request.param)
    yield request.param
    tenfold.set_num_threads(before)
