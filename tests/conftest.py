import os
from collections import Counter
from pathlib import Path

import pytest

# onnxruntime would otherwise report to Microsoft, from the moment that it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import tenfold
from commands import table_desk
from encrypted import NO_TORCH, Parties, perceptron
from tenfold import _native


def pytest_addoption(parser):
    parser.addoption("--list-skips", type=Path, help="Write what was skipped, and why, to a file.")
    parser.addoption("--no-skips", action="store_true", help="Fail if anything is skipped.")


def pytest_sessionfinish(session):
    config = session.config
    reports = config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped", [])
    if reports and config.option.no_skips:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
    if config.option.list_skips:
        skips = Counter((report.fspath, report.longrepr[2]) for report in reports)
        lines = [
            f"  {file}{f' ({count} tests)' * (count > 1)}: {reason.removeprefix('Skipped: ')}\n"
            for (file, reason), count in skips.items()
        ]
        config.option.list_skips.write_text("".join(lines), "utf-8")


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason=NO_TORCH)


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
