"""Programs and pickles of the last release still work. `record.py` wrote the files beside this."""

import importlib
import pickle
import pkgutil
import re
import shutil

import griffe
import pytest
from numpy.testing import assert_allclose
from record import HEADER, HERE, c_facts, load_package

import tenfold
from paths import ROOT, STORED
from tenfold._moved import MOVED, new_name

MODULES = [line.split() for line in (HERE / "modules.txt").read_text("utf-8").splitlines()]


def python_breaks(root):
    package, found = load_package(root), []
    _, *parts = re.split(r"(?m)^# (\S+)\n", (HERE / "python.txt").read_text("utf-8"))
    for name, stub in zip(parts[::2], parts[1::2], strict=True):
        old = griffe.visit(name, HERE / "python.txt", stub)
        new = package.modules_collection[new_name(name) or name]
        found += [f"{x.obj.name}: {x.kind.value}" for x in griffe.find_breaking_changes(old, new)]
    # An operator is the same to its caller, whether it is defined or assigned.
    return [x for x in found if not re.fullmatch(r"__\w+__: .*different kind.*", x)]


def c_breaks(header):
    return sorted(set((HERE / "c.txt").read_text("utf-8").splitlines()) - set(c_facts(header)))


def test_the_python_api_is_kept():
    assert python_breaks(ROOT) == []


def test_a_break_of_the_python_api_is_found(tmp_path):
    ignored = shutil.ignore_patterns("*.so", "*.pyd", "__pycache__", "cli", "frontends", "passes")
    package = shutil.copytree(ROOT / "python/tenfold", tmp_path / "python/tenfold", ignore=ignored)
    for file, old, new in [
        ("compiler/__init__.py", "batch: int = 1", "batch: int = 2"),
        ("_storage/stored.py", "def to_bytes(", "def as_bytes("),
        ("array/context.py", "self.ring_degree", "self.degree"),
        ("errors.py", "RangeError(Error, ValueError)", "RangeError(Error)"),
    ]:
        (package / file).write_text((package / file).read_text("utf-8").replace(old, new), "utf-8")
    broken = {line.partition(":")[0] for line in python_breaks(tmp_path)}
    assert broken == {"compile", "to_bytes", "ring_degree", "RangeError"}


def test_the_c_api_is_kept():
    assert c_breaks((ROOT / HEADER).read_text("utf-8")) == []


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        ("tenfold_array_sum(", "tenfold_array_total(", "tenfold_array_sum"),
        ("num_threads(uint32_t", "num_threads(size_t", "tenfold_set_num_threads"),
        ("STATUS_IO = 10", "STATUS_IO = 99", "STATUS_IO"),
        ("  double tolerance;", "  float tolerance;", "TenfoldOutputInfo"),
    ],
)
def test_a_break_of_the_c_api_is_found(old, new, broken):
    (fact,) = c_breaks((ROOT / HEADER).read_text("utf-8").replace(old, new))
    assert broken in fact


def test_every_module_imports_and_holds_what_pickles_name(monkeypatch):
    # Flower decides when it is imported whether to report its use.
    monkeypatch.setenv("FLWR_TELEMETRY_ENABLED", "0")
    for name, *defined in MODULES:
        # Flower cannot be installed on Python 3.10.
        if "flower" in name and not importlib.util.find_spec("flwr"):
            continue
        module = importlib.import_module(name)
        assert module.__name__ == (new_name(name) or name)
        assert [x for x in defined if not hasattr(module, x)] == []


def test_only_released_modules_are_forwarded():
    assert {f"tenfold.{name}" for name in MOVED} <= {name for name, *_ in MODULES}


def unpickled(path, *arguments):
    """The result of a pickle that calls the function at `path`."""
    name = "\n".join(path.rsplit(".", 1)).encode()
    call = pickle.dumps(arguments, 3)[2:-1] + pickle.REDUCE
    return pickle.loads(pickle.GLOBAL + name + b"\n" + call + pickle.STOP)


def test_pickles_find_the_functions_that_open_them():
    files = STORED / "1" / "arrays"
    context = unpickled("tenfold.loading.load", (files / "real-context").read_bytes())
    data = (files / "real-fresh").read_bytes()
    array = unpickled("tenfold.array.array._unpickle", data, context.public([]), None)
    assert_allclose(context.decrypt(-array), -context.decrypt(tenfold.load(data)), atol=array.error)
    assert unpickled("tenfold.federated.aggregation._resume", {}, []).count == 0
    for path in ("primitives:SecretKey._load", "tensors.ckksvector:CKKSVector._unpickle"):
        assert callable(pkgutil.resolve_name(f"tenfold.tenseal.{path}"))
