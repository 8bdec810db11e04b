"""Tables for the tests, and queries that are held against pandas."""

import contextlib

import numpy as np
import pandas as pd

import tenfold
from tenfold import _native


@contextlib.contextmanager
def insecure_ring():
    """Blocks then have 256 rows."""
    _native.use_insecure_test_ring(True)
    try:
        yield
    finally:
        _native.use_insecure_test_ring(False)


def patients(rows=300, seed=0):
    """A column of each kind, most of them with gaps."""
    random = np.random.default_rng(seed)

    def gappy(values, dtype=None):
        return pd.Series(values, dtype=dtype).mask(random.random(rows) < 0.1)

    sizes = pd.CategoricalDtype(["small", "medium", "large", "unseen"], ordered=True)
    return pd.DataFrame(
        {
            "age": random.integers(18, 91, rows),
            "bmi": gappy(random.normal(26, 4, rows).round(1)),
            "income": random.lognormal(10, 0.7, rows).round(2),
            "score": gappy(random.normal(0, 1, rows)),
            "visits": gappy(random.integers(-2, 7, rows), "Int64"),
            "sex": random.choice(["F", "M"], rows),
            "ward": gappy(random.choice(list("ABCDE"), rows)),
            "shirt": gappy(random.choice(["small", "medium", "large"], rows), sizes),
            "ill": random.random(rows) < 0.3,
            "smokes": gappy(random.random(rows) < 0.5, "boolean"),
            "seen": gappy(
                pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1900, rows), "D")
            ),
        }
    )


def assert_same(got, expected, rtol=1e-5):
    """Labels and counts exactly, and other numbers relatively."""

    if isinstance(expected, pd.DataFrame):
        assert got.columns.tolist() == expected.columns.tolist()
        for name in expected:
            assert_same(got[name], expected[name], rtol)
    elif isinstance(expected, pd.Series):
        assert (got.name, got.index.names) == (expected.name, expected.index.names)
        assert list(map(str, got.index)) == list(map(str, expected.index))
        for own, theirs in zip(got, expected, strict=True):
            assert_same(own, theirs, rtol)
    elif isinstance(expected, tuple | np.ndarray):
        for own, theirs in zip(got, expected, strict=True):
            assert_same(own, theirs, rtol)
    elif pd.isna(expected):
        assert pd.isna(got)
    elif isinstance(expected, pd.Timestamp | pd.Timedelta):
        assert abs(got - expected) <= pd.Timedelta("1ms")
    elif isinstance(expected, float | np.floating):
        np.testing.assert_allclose(got, expected, rtol=rtol, atol=0)
    else:
        assert got == expected


class Outsourced:
    """An owner, and a server that has only the bytes of the public context and of the table."""

    def __init__(self, frame, plain=None, **options):
        self.frame = frame if plain is None else plain
        self.owner = tenfold.TableContext(frame, **options)
        self.public = tenfold.load(self.owner.public().to_bytes())
        self.table = tenfold.load(self.owner.encrypt(frame).to_bytes(), self.public)

    def ask(self, query):
        """`query` is a function of the table, or an expression in `t`."""
        return self.owner.decrypt(tenfold.load(_run(query, self.table).to_bytes()))

    def check(self, query, plain=None):
        got, expected = self.ask(query), _run(plain or query, self.frame)
        if isinstance(query, str) and "value_counts" in query:
            # Equal counts may come in any order.
            assert (
                got.tolist() == sorted(got, reverse=True) or "groupby" in query or "sort" in query
            )
            got, expected = got.sort_index(), expected.sort_index()
        assert_same(got, expected)


def _run(query, table):
    return eval(query, {"t": table, "np": np, "pd": pd}) if isinstance(query, str) else query(table)
