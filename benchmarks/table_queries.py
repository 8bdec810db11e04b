"""Queries and training on the encrypted framingham.csv: CPU time on one thread, sizes and errors.

The server has only the public context and the table, both loaded from files.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import tenfold
from harness import Target, find_data, in_own_process, machine, peak_memory, print_targets

QUERIES: dict[str, Callable[[Any], Any]] = {
    "filter on two columns, mean by group": lambda t: (
        t[(t["age"] >= 50) & (t["sysBP"] > 140)].groupby("education")["BMI"].mean()
    ),
    "correlation matrix": lambda t: t.corr(),
}
OTHERS: dict[str, Callable[[Any], Any]] = {
    "value_counts of age": lambda t: t["age"].value_counts(sort=False),
    "maximum of age": lambda t: t["age"].max(),
    "median of BMI": lambda t: t["BMI"].median(),
    "describe": lambda t: t.describe(),
}


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def outsourced(frame: pd.DataFrame, **options: Any) -> tuple[Any, Any, float, float, float]:
    """The owner's context, the server's table, seconds to make them, and the files' megabytes."""
    tenfold.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        keys, data, start = Path(folder, "keys"), Path(folder, "table"), time.process_time()
        tenfold.TableContext(frame, **options).save(Path(folder, "secret"))
        tenfold.load(Path(folder, "secret")).public().save(keys)
        owner = tenfold.load(Path(folder, "secret"))
        owner.encrypt(frame).save(data)
        seconds, table = time.process_time() - start, tenfold.load(data, tenfold.load(keys))
        return owner, table, seconds, keys.stat().st_size / 1e6, data.stat().st_size / 1e6


def memory(name: str) -> Target:
    return Target(
        f"{name}: memory", f"{peak_memory() / 2**30:.1f} GiB", "8 GiB", peak_memory() < 2**33
    )


def queries(frame: pd.DataFrame, times: int) -> list[Target]:
    frame, name = pd.concat([frame] * times, ignore_index=True), f"{times * len(frame):,} rows"
    owner, table, seconds, keys, size = outsourced(frame)
    found = [
        Target(f"{name}: keys and encryption", f"{seconds:.1f} s", "", True),
        Target(f"{name}: keys", f"{keys:.0f} MB", "100 MB", keys <= 100),
        Target(f"{name}: table", f"{size:,.0f} MB", f"{100 * times:,} MB", size <= 100 * times),
    ]
    for title, query in (QUERIES | (OTHERS if times == 1 else {})).items():
        repeats = 3 if times == 1 and title in QUERIES else 1
        runs = [timed(lambda ask=query: ask(table).to_bytes()) for _ in range(repeats)]  # type: ignore[misc]
        reply, seconds = min(runs, key=lambda run: run[1])
        got, expected = owner.decrypt(tenfold.load(reply)), query(frame)
        error = np.nanmax(np.abs(np.array((got - expected) / expected)))
        measured = f"{seconds:.2f} s, {len(reply) / 1e6:.1f} MB, error {error:.0e}"
        target, is_quick = (f"{times} s, ", seconds <= times) if title in QUERIES else ("", True)
        found.append(
            Target(f"{name}: {title}", measured, f"{target}1e-5", is_quick and error <= 1e-5)
        )
    return [*found, memory(name)]


def training(frame: pd.DataFrame) -> list[Target]:
    owner, table, setup, keys, size = outsourced(frame, training=True)
    features, target = list(frame.columns[:-1]), frame.columns[-1]
    trainer = tenfold.tables.LogisticRegression()
    reply, seconds = timed(lambda: trainer.fit(table[features], table[target]).to_bytes())
    ours, opening = timed(lambda: owner.decrypt(tenfold.load(reply)))
    rows = frame.dropna()
    theirs = LogisticRegression(solver="newton-cholesky").fit(rows[features], rows[target])
    chances = [model.predict_proba(rows[features])[:, 1] for model in (ours, theirs)]
    own, usual = (roc_auc_score(rows[target], each) for each in chances)
    return [
        Target("training: keys and encryption", f"{setup:.1f} s", "", True),
        Target("training: keys; table", f"{keys:.0f} MB; {size:.0f} MB", "", True),
        Target("training: logistic regression", f"{seconds:.1f} s", "60 s", seconds <= 60),
        Target(
            "training: result; decryption", f"{len(reply) / 1e6:.1f} MB; {opening:.1f} s", "", True
        ),
        Target("training: AUC", f"{own:.5f}", f"{usual:.5f} ± 0.005", abs(own - usual) <= 0.005),
        Target(
            "training: largest error of a probability", f"{np.ptp(chances, 0).max():.4f}", "", True
        ),
        memory("training"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    cases = ["1", "10", "50", "training"]
    parser.add_argument(
        "cases", nargs="*", default=cases, help="multiples of the rows, or training"
    )
    frame = pd.read_csv(find_data("data/framingham.csv"))
    print(machine())
    for case in parser.parse_args().cases:
        work = (training, frame) if case == "training" else (queries, frame, int(case))
        print_targets(in_own_process(*work))


if __name__ == "__main__":
    main()
