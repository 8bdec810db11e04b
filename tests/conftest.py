import os

import pytest

# onnxruntime would otherwise report to Microsoft, from the moment that it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import tenfold
from commands import table_desk
from encrypted import Parties, perceptron
from tenfold import _native


@pytest.fixture(scope="session")
def small():
    """A compiled network of two layers, with a client, a server and samples."""
    return Parties(*perceptron([6, 5, 3]))


@pytest.fixture
def tiny_ring():
    """INSECURE: the only ring is one of 512 coefficients, with room to bootstrap."""
    _native.use_insecure_test_ring(True)
    yield
    _native.use_insecure_test_ring(False)


@pytest.fixture(scope="session")
def desk(tmp_path_factory):
    """The files of a compiled table model and of its client, for the command line."""
    return table_desk(tmp_path_factory.mktemp("desk"))


@pytest.fixture(params=[1, 2])
def threads(request):
    before = tenfold.get_num_threads()
    tenfold.set_num_threads(request.param)
    yield request.param
    tenfold.set_num_threads(before)
