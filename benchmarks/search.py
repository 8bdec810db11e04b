"""Counting and fetching encrypted records from a public context: CPU time on one thread, and sizes.

The data are like those of the HomomorphicEncryption.org suite's fetch-by-similarity: half of the
embeddings are random, and half lie in clusters.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

import tenfold

THRESHOLD = 0.8


@contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.process_time()
    yield
    print(f"{name}: {time.process_time() - start:.2f} s", flush=True)


def around(centres: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
    points: NDArray[np.float64] = normalize(
        centres + 0.3 * normalize(rng.normal(size=centres.shape))
    )
    return points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--dimension", type=int, default=128)
    parser.add_argument("--margin", type=float, default=0.2)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    tenfold.set_num_threads(1)
    centres = normalize(rng.normal(size=(max(options.rows // 32, 1), options.dimension)))
    embeddings = normalize(rng.normal(size=(options.rows, options.dimension)))
    embeddings[::2] = around(rng.choice(centres, len(embeddings[::2])), rng)
    payload = rng.integers(0, 512, (options.rows, 7), np.int16)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with timed("Keys"):
            ctx = tenfold.SearchContext(options.dimension, margin=options.margin)
            ctx.public().save(folder / "keys")
        with timed("Encrypt and save"):
            ctx.encrypt(embeddings, payload).save(folder / "records")
        with timed("Load"):
            records = tenfold.load(folder / "records", tenfold.load(folder / "keys"))
        for path in sorted(folder.iterdir()):
            print(f"{path.name}: {path.stat().st_size / 1e6:.1f} MB")

    for vector in around(centres[:2], rng):
        sent = ctx.encrypt_query(vector).to_bytes()
        rows = np.flatnonzero(embeddings @ vector > THRESHOLD)
        for search, expected in [("count", len(rows)), ("find", rows), ("fetch", payload[rows])]:
            with timed(f"{search} of {len(rows)}, bytes to bytes"):
                reply = getattr(records, search)(tenfold.load(sent), THRESHOLD).to_bytes()
            with timed(
                f"  query {len(sent) / 1e6:.2f} MB, reply {len(reply) / 1e6:.2f} MB, decrypt"
            ):
                answer = ctx.decrypt(tenfold.load(reply))
            np.testing.assert_array_equal(answer, expected)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB")


if __name__ == "__main__":
    main()
