"""Each library's default ensemble on framingham.csv, really encrypted, on one thread.

Each case runs in a process of its own, whose peak memory holds the compiler and both parties. A
row's time includes encryption and decryption. The rows include the closest calls and some gaps.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import tenfold
from harness import (
    Target,
    cpu_time,
    find_data,
    in_own_process,
    machine,
    peak_memory,
    print_table,
    print_targets,
)

GIB = 1 << 30
TRAINING_ROWS, CHECKED_ROWS = 3180, 6


def xgboost() -> Any:
    from xgboost import XGBClassifier

    return XGBClassifier(n_jobs=1)


def lightgbm() -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_jobs=1, verbose=-1)


def catboost() -> Any:
    from catboost import CatBoostClassifier

    return CatBoostClassifier(thread_count=1, verbose=0, allow_writing_files=False)


def histogram() -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier

    return HistGradientBoostingClassifier(random_state=0)


def forest() -> Any:
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(random_state=0)


MODELS: dict[str, Callable[[], Any]] = {
    own.__name__: own for own in (xgboost, lightgbm, catboost, histogram, forest)
}


class Way(NamedTuple):
    options: dict[str, Any]
    # What a boosted model must reach, for each row: seconds and bytes; then bytes of keys.
    seconds: float
    traffic: float
    keys: float | None


WAYS = {
    "private": Way({}, 0.5, 1e6, 60e6),
    "public": Way({"thresholds": "public"}, 0.15, 400e3, 20e6),
    "batch": Way({"batch": 4096}, 0.01, 100e3, None),
}


class Figures(NamedTuple):
    degree: int
    compiling: float
    compile_memory: int
    seconds: float
    traffic: float
    keys: int
    memory: int
    error: float


def split() -> tuple[Any, Any, Any]:
    """The whole table, and the rows and labels to fit on."""
    table = pd.read_csv(find_data("data/framingham.csv"))
    labels = table.pop("TenYearCHD")
    return table, table[:TRAINING_ROWS], labels[:TRAINING_ROWS]


def measure(name: str, way: str) -> Figures:
    tenfold.set_num_threads(1)
    (table, train, labels), options = split(), WAYS[way].options
    fitted = MODELS[name]().fit(train, labels)
    start = time.process_time()
    model = tenfold.compile(fitted, train, **options)
    compiling, compile_memory = time.process_time() - start, peak_memory()
    client = tenfold.Client(model.spec)
    keys = client.evaluation_keys()
    key_bytes, server = len(keys), tenfold.Server(model, keys)
    del keys

    unseen = table[TRAINING_ROWS:]
    closest = np.argsort(np.abs(fitted.predict_proba(unseen)[:, 0] - 0.5), kind="stable")
    chosen = [*np.flatnonzero(unseen.isna().any(axis=1))[:2], *closest][:CHECKED_ROWS]
    batch = options.get("batch")
    requests = [table[-batch:]] if batch else [unseen.iloc[[row]] for row in chosen]
    times, errors = [], []
    for rows in requests[: 2 if name == "forest" else None]:
        start = time.process_time()
        request = client.encrypt(rows)
        result = client.decrypt(reply := server.run(request))
        times.append((time.process_time() - start) / len(rows))
        errors.append(float(np.abs(result - fitted.predict_proba(rows)).max()))
    traffic, degree = (len(request) + len(reply)) / len(rows), model.spec.ring_degree
    run = min(times), traffic, key_bytes, peak_memory(), max(errors)
    return Figures(degree, compiling, compile_memory, *run)


def judged(name: str, way: str, found: Figures, scale: float) -> list[Target]:
    goal = WAYS[way]
    limits: list[tuple[str, float, float | None, float, str]] = [
        ("time a row", found.seconds, goal.seconds * scale, 1e-3, "ms"),
        ("traffic a row", found.traffic, goal.traffic, 1e3, "kB"),
        ("keys", found.keys, goal.keys, 1e6, "MB"),
        ("memory", found.memory, None if goal.keys else 4 * GIB, GIB, "GiB"),
    ]
    if name == "forest":
        limits = [
            ("compiling", found.compiling, 60 * scale, 1, "s"),
            ("memory to compile", found.compile_memory, 2 * GIB, GIB, "GiB"),
            ("memory", found.memory, 4 * GIB, GIB, "GiB"),
        ]
    limits.append(("error", found.error, 0.001, 1, ""))
    return [
        Target(
            f"{name}, {way}: {what}",
            f"{got / unit:.4g} {sign}",
            f"{most / unit:.4g} {sign}",
            got <= most,
        )
        for what, got, most, unit, sign in limits
        if most
    ]


def beside_concrete(python: str) -> None:
    """Concrete ML takes no gaps, so rows that have any are left out."""
    from xgboost import XGBClassifier

    tenfold.set_num_threads(1)
    table, train, labels = split()
    train, unseen = train.dropna(), table[TRAINING_ROWS:].dropna().to_numpy()
    with tempfile.TemporaryDirectory() as directory:
        folder, fitted = Path(directory), XGBClassifier()
        np.savez(folder / "arrays.npz", train=train, labels=labels[train.index], unseen=unseen)
        script = Path(__file__).with_name("trees_concrete.py")
        subprocess.run([python, script, folder], check=True)
        found = json.loads((folder / "found.json").read_text())
        fitted.load_model(folder / "trees.json")
        model = tenfold.compile(folder / "trees.json", train.to_numpy())
    client, expected = tenfold.Client(model.spec), fitted.predict_proba(unseen)[:, 1]
    server = tenfold.Server(model, keys := client.evaluation_keys())

    def ours() -> Any:
        return client.decrypt(server.run(client.encrypt(unseen[:1])))[0, 1]

    def row(name: str, clear: Any, *encrypted: float) -> list[str]:
        errors, same = np.abs(clear - expected), np.mean(np.greater(clear, 0.5) == (expected > 0.5))
        cells = [name, f"{same:.1%}", f"{errors.mean():.1g}", f"{errors.max():.1g}"]
        if not encrypted:
            return [*cells, "", "", ""]
        seconds, key_bytes, result = encrypted
        return [
            *cells,
            f"{seconds:.2f} s",
            f"{key_bytes / 1e6:.0f} MB",
            f"{abs(result - expected[0]):.1g}",
        ]

    (bits, coarse), (more, fine) = found["clear"].items()
    rows = [
        row("Tenfold", model.simulate(unseen)[:, 1], cpu_time(ours, 3), len(keys), ours()),
        row(
            f"Concrete ML, {bits} bits", coarse, found["seconds"], found["keys"], found["encrypted"]
        ),
        row(f"Concrete ML, {more} bits", fine),
    ]
    header = [f"{len(unseen)} rows, simulated", "same class", "mean error", "largest error"]
    print_table([*header, "one row, encrypted", "keys", "its error"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=list(MODELS), action="append")
    parser.add_argument("--way", choices=list(WAYS), action="append")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the times to reach")
    parser.add_argument("--only-concrete", action="store_true", help="only run beside Concrete ML")
    options = parser.parse_args()
    split()
    print(f"{machine()}; one thread, processor time", flush=True)
    if python := os.environ.get("CONCRETE_PYTHON"):
        beside_concrete(python)
    else:
        print("Concrete ML is not measured: set CONCRETE_PYTHON to a Python that has it.")
    if options.only_concrete:
        return
    rows, targets = [], []
    for name in options.model or MODELS:
        for way in options.way or [x for x in WAYS if name != "forest" or x != "batch"]:
            found = in_own_process(measure, name, way)
            row = [name, way, str(found.degree), f"{found.compiling:.0f} s"]
            row += [f"{1000 * found.seconds:,.0f} ms", f"{found.traffic / 1e3:,.0f} kB"]
            row += [f"{found.keys / 1e6:.0f} MB", f"{found.memory / GIB:.1f} GiB"]
            rows.append([*row, f"{found.error:.0e}"])
            targets += judged(name, way, found, options.scale)
    header = ["model", "way", "N", "compile", "a row", "traffic", "keys", "memory", "error"]
    print_table(header, rows)
    print_targets(targets)


if __name__ == "__main__":
    main()
