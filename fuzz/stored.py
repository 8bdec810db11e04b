"""Alters the stored files of every kind, gives them valid checksums, and opens and uses them.

Anything but a `tenfold.Error` is a finding, as is a try that is slow or takes much memory. This
reaches the readers that are in Python, and what they do with a file afterwards.
"""

import argparse
import contextlib
import faulthandler
import importlib
import os
import resource
import shutil
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from mutations import mutated

import tenfold
from tenfold import _native, federated

ROOT = Path(__file__).resolve().parents[1]
STORED, FINDINGS = ROOT / "tests" / "stored", ROOT / "fuzz" / "artifacts" / "stored"
SECONDS_A_TRY, MEMORY = 60, 6 << 30
# Uses that take longer with the intact file would crowd out the others.
_QUICK = 0.25

sys.path.append(str(ROOT / "tests" / "support"))
rewriting = importlib.import_module("rewriting")
Use = Callable[[bytes], object]


def _alone() -> Iterator[Use]:
    yield lambda data: repr(tenfold.load(data))
    yield lambda data: tenfold.load(data).to_bytes()
    yield lambda data: str(tenfold.load(data).report())
    yield lambda data: tenfold.load(data).spec._repr_html_()
    yield lambda data: tenfold.load(data).encrypt([[1, 0]])
    yield lambda data: tenfold.load(data).encrypt([1, 0])
    yield lambda data: tenfold.load(data).simulate([[0.5, 0.25]])
    yield lambda data: tenfold.load(data).simulate(np.array([[8, "b"]], object))
    yield lambda data: tenfold.Client(tenfold.load(data).spec).encrypt([[0.5, 0.25]])
    yield lambda data: federated.aggregate([data])


def _beside(path: Path) -> Iterator[Use]:
    """With another file of its folder, which is intact."""
    stored = path.read_bytes()
    yield lambda data: tenfold.load(data).decrypt(stored)
    yield lambda data: (key := tenfold.load(data)).decrypt(tenfold.load(stored, key))
    yield lambda data: tenfold.Server(data, stored).run(Path("request").read_bytes())
    yield lambda data: tenfold.Server(stored, data).run(Path("request").read_bytes())
    yield lambda data: tenfold.Server(stored, "evaluation-keys").run(data)
    with contextlib.suppress(tenfold.Error):
        key: Any = tenfold.load(stored)
        yield lambda data: key.decrypt(data)
        yield lambda data: key.decrypt(tenfold.load(data))
        yield lambda data: key.decrypt(tenfold.load(data, key))
        yield lambda data: key.decrypt((x := tenfold.load(data, key)) * x)
        yield lambda data: key.decrypt(tenfold.load(data, key).mean())
        yield lambda data: key.decrypt(tenfold.load(data, key).fetch(tenfold.load("query"), 0.8))
        yield lambda data: key.decrypt(tenfold.load("records", key).count(tenfold.load(data), 0.8))
        yield lambda data: key.decrypt("sum", [data, "share-1"])
        yield lambda data: key.deal([data, "hello-1"])
        yield lambda data: key.finish([data, "deal-1"])


def uses_of(path: Path) -> list[Use]:
    """Those that work on the intact file."""
    found, data = [], path.read_bytes()
    others = (own for own in path.parent.iterdir() if own.is_file() and own != path)
    for use in [*_alone(), *(use for other in sorted(others) for use in _beside(other))]:
        with contextlib.suppress(Exception):
            start = time.process_time()
            use(data)
            found += [use] * (time.process_time() - start < _QUICK)
    return found


def altered(data: bytes, random: Random) -> bytes:
    parts = rewriting.messages(data)
    for _ in range(random.choice([1, 1, 2, 4])):
        (at,) = random.choices(range(len(parts)), [1 / (1 + i) for i in range(len(parts))])
        parts[at] = mutated(parts[at], random)
    return bytes(rewriting.rewritten(data, parts))


def fuzz(path: Path, seconds: float, random: Random, seen: set[str]) -> int:
    """Saves an input for each new finding, and returns the number of tries."""
    _native.use_insecure_test_ring(path.name.startswith("insecure"))
    data, uses, tries = path.read_bytes(), uses_of(path), 0
    end = time.process_time() + seconds
    while uses and time.process_time() < end:
        tries += 1
        try:
            given = altered(data, random)
        except ValueError:
            # An earlier mutation left no JSON for the next.
            continue
        (FINDINGS / "latest").write_bytes(given)
        faulthandler.dump_traceback_later(SECONDS_A_TRY, exit=True)
        try:
            random.choice(uses)(given)
        except tenfold.Error:
            pass
        except KeyboardInterrupt:
            raise
        # A panic is no `Exception`.
        except BaseException as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (place := f"{type(error).__name__} at {frame.filename}:{frame.lineno}") not in seen:
                seen.add(place)
                (saved := FINDINGS / f"{path.parent.name}-{path.name}-{tries}").write_bytes(given)
                print(f"{saved.name}: {place}: {error}", flush=True)
        faulthandler.cancel_dump_traceback_later()
    return tries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="of processor time, in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--files", default="*/*/*", help="a pattern within tests/stored")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    warnings.simplefilter("ignore")
    tenfold.set_num_threads(1)
    FINDINGS.mkdir(parents=True, exist_ok=True)
    random, seen, tries = Random(options.seed), set[str](), 0
    magic = (STORED / "1/inference/model").read_bytes()[:8]
    # Keys write ledgers beside themselves.
    with tempfile.TemporaryDirectory() as folder:
        files = sorted(shutil.copytree(STORED, Path(folder, "stored")).glob(options.files))
        files = [x for x in files if x.is_file() and x.read_bytes().startswith(magic)]
        for path in files:
            os.chdir(path.parent)
            tries += fuzz(path, options.seconds / len(files), random, seen)
        os.chdir(ROOT)
    print(f"{tries:,} tries on {len(files)} files, with {len(seen)} findings")
    sys.exit(bool(seen))


if __name__ == "__main__":
    main()
