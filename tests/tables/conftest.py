import pytest

from frames import Outsourced, insecure_ring, patients


@pytest.fixture(scope="session")
def _clinic():
    with insecure_ring():
        return Outsourced(patients())


@pytest.fixture
def clinic(_clinic, tiny_ring):
    """300 patients, in two blocks of different lengths."""
    return _clinic
