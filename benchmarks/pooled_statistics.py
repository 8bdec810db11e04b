"""Pooled statistics of four parties: CPU time on one thread, sizes, and errors."""

import time

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import tenfold
from tenfold import federated

PARTIES = 4


def measure(rows: int, width: int, threshold: bool) -> None:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(PARTIES * rows, width)) @ rng.uniform(0, 1, (width, width)) + 1e6
    values[rng.random(values.shape) < 0.1 / width] = np.nan
    pooled = pd.DataFrame(values).add_prefix("x")
    study = federated.Study(dict.fromkeys(pooled, (0, 1e7)), target="x0")
    keys = federated.ThresholdKey.simulate(PARTIES, 3) if threshold else []
    key = keys[0].public() if keys else federated.SharedKey(PARTIES)
    start = time.process_time()
    sent = [study.encrypt(pooled[party::PARTIES], key) for party in range(PARTIES)]
    encrypted = time.process_time()
    total = federated.aggregate(sent)
    stats = study.decrypt(total, key, [party.share(total, range(3)) for party in keys[:3]])
    ours = [stats.mean(), stats.var(), stats.cov(), stats.regression().coef_]
    opened = time.process_time()
    complete = pooled.dropna()
    slopes = LinearRegression().fit(complete.drop(columns="x0"), complete.x0).coef_
    pairs = zip(ours, [pooled.mean(), pooled.var(), pooled.cov(), slopes], strict=True)
    error = max(np.abs(np.asarray(a / b) - 1).max() for a, b in pairs)
    print(
        f"| {rows:,} by {width} | {'threshold' if threshold else 'shared'} "
        f"| {(encrypted - start) / PARTIES:.2f} s | {len(sent[0]) / 1e3:,.0f} kB "
        f"| {opened - encrypted:.2f} s | {error:.0e} |"
    )


if __name__ == "__main__":
    tenfold.set_num_threads(1)
    print("| Each party's table | Key | Encrypt | Update | All the rest | Relative error |")
    print("|---|---|---|---|---|---|")
    for case in [(1000, 16, False), (1000, 16, True), (500_000, 16, False), (5000, 100, False)]:
        measure(*case)
