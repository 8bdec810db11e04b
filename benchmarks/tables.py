"""scikit-learn models of tables, really encrypted: a pipeline with gaps, and a forest."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import tenfold
from harness import (
    Target,
    find_data,
    in_own_process,
    least_time,
    machine,
    peak_memory,
    print_table,
    print_targets,
)

HEADER = ["model", "N", "bits", "compile", "encrypt", "run", "decrypt"]
HEADER += ["keys", "request", "reply", "peak memory"]
ENCRYPTED_ROWS = 10
Measured = tuple[list[str], list[Target]]


def framingham() -> Measured:
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), ["education"]),
        remainder=make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
    )
    return measure("framingham", "TenYearCHD", make_pipeline(columns, LogisticRegression()))


def breast_cancer() -> Measured:
    return measure("breast_cancer", "target", RandomForestClassifier(50, random_state=0))


def measure(name: str, target: str, estimator: Any) -> Measured:
    tenfold.set_num_threads(1)
    table = pd.read_csv(find_data(f"data/{name}.csv"))
    y = table.pop(target)
    train, test, y_train, _ = train_test_split(table, y, test_size=0.25, random_state=0)
    estimator.fit(train, y_train)
    start = time.perf_counter()
    model = tenfold.compile(estimator, train)
    compiling = time.perf_counter() - start

    same = refused = 0
    for number, label in enumerate(estimator.predict(test)):
        try:
            same += model.spec.labels(model.simulate(test.iloc[[number]]))[0] == label
        except tenfold.RangeError:
            refused += 1

    # The hardest rows: up to half with gaps, and then the closest calls.
    closest = np.argsort(np.abs(estimator.predict_proba(test)[:, 0] - 0.5), kind="stable")
    gaps = np.flatnonzero(test.isna().any(axis=1))[: ENCRYPTED_ROWS // 2]
    rows = test.iloc[list(dict.fromkeys([*gaps, *closest]))[:ENCRYPTED_ROWS]]
    client = tenfold.Client(model.spec)
    keys = client.evaluation_keys()
    key_bytes, server = len(keys), tenfold.Server(model, keys)
    del keys
    result = client.decrypt(server.run(client.encrypt(rows)))
    error = np.abs(result - estimator.predict_proba(rows)).max()
    agreed = (model.spec.labels(result) == estimator.predict(rows)).sum()

    request = client.encrypt(rows[:1])
    reply = server.run(request)
    steps: list[Callable[[], object]] = [
        lambda: client.encrypt(rows[:1]),
        lambda: server.run(request),
        lambda: client.decrypt(reply),
    ]
    row = [name, str(model.spec.ring_degree), str(model.spec.modulus_bits), f"{compiling:.1f} s"]
    row += [f"{1000 * least_time(step, 3):,.1f} ms" for step in steps]
    row += [f"{size / 1000:,.1f} kB" for size in (key_bytes, len(request), len(reply))]
    row += [f"{peak_memory() / 2**20:,.0f} MiB"]
    count, kept = len(test), len(test) - refused
    return row, [
        Target(f"{name}: simulated, same class", f"{same} of {kept}", "all", same == kept),
        Target(f"{name}: refused", f"{refused} of {count}", "0.2%", refused <= 0.002 * count),
        Target(
            f"{name}: encrypted, same class", f"{agreed} of {len(rows)}", "all", agreed == len(rows)
        ),
        Target(f"{name}: encrypted, probability's error", f"{error:.1e}", "0.001", error <= 0.001),
    ]


def main() -> None:
    print(f"{machine()}; one thread, one row a request")
    measured = [in_own_process(case) for case in (framingham, breast_cancer)]
    print_table(HEADER, [row for row, _ in measured])
    print_targets(target for _, targets in measured for target in targets)


if __name__ == "__main__":
    main()
