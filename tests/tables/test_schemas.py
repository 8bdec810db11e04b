"""Tables of every library and type, what their schemas tell, and rows that are appended."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tenfold
from frames import Outsourced, assert_same, patients

pytestmark = pytest.mark.usefixtures("tiny_ring")
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=60)
TIMES = pd.Timestamp("2024-03-01") + pd.to_timedelta(RANDOM.integers(0, 10**7, 60), "s")

COLUMNS = {
    "tiny": NOISE * 1e-12,
    "huge": NOISE * 1e15,
    "offset": 1e9 + NOISE,
    "offset decimals": (1e6 + NOISE / 10).round(3),
    "offset integers": 10**15 + RANDOM.integers(0, 10**5, 60),
    "wide integers": RANDOM.integers(-(10**14), 10**14, 60),
    "cents": RANDOM.lognormal(13, 1, 60).round(2),
    "float32": NOISE.astype(np.float32),
    "float32 decimals": NOISE.round(2).astype(np.float32),
    "int8": RANDOM.integers(-128, 128, 60).astype(np.int8),
    "uint64": RANDOM.integers(0, 9, 60).astype(np.uint64),
    "zeros and floats": np.maximum(NOISE, 0) * 1000,
    "constant": np.full(60, 2.5),
    "Float64": pd.array([None, *NOISE[1:].round(1)], "Float64"),
    "arrow": pd.array([None, *range(59)], "int32[pyarrow]"),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_numbers_of_any_size_keep_five_digits(name):
    both = Outsourced(frame := pd.DataFrame({"x": COLUMNS[name], "y": NOISE[::-1].round(1)}))
    # pandas would lose digits of its own in float32, and beside a large mean.
    exact = frame.x.astype(float) - float(frame.x.min())
    assert_same(both.ask("t.x.var()"), exact.var())
    assert_same(both.ask("t.x.cov(t.y)"), exact.cov(frame.y))
    middle = (frame.x.nsmallest(30).iloc[-1] + frame.x.nsmallest(45).iloc[-1]) / 2
    both.check(lambda t: t[t.x > middle].y.sum())
    for query in "t[t.y > 0].x.mean()", "t.x.agg(['min', 'median', 'max'])", "t.x":
        assert_same(both.ask(query), eval(query, {"t": frame.astype(float)}))


@pytest.mark.parametrize(
    "times",
    [
        TIMES,
        TIMES.tz_localize("UTC").tz_convert("Europe/Paris"),
        TIMES.tz_localize(datetime.timezone(datetime.timedelta(hours=2))),
        TIMES.as_unit("ns") + pd.to_timedelta(RANDOM.integers(0, 10**9, 60), "ns"),
        TIMES.floor("D").as_unit("s"),
    ],
)
def test_dates_in_any_unit_and_zone(times):
    both = Outsourced(pd.DataFrame({"x": times}))
    both.check("(t.x > '2024-04-15 08:30').sum()")
    assert abs(both.ask("t.x.max()") - times.max()) <= pd.Timedelta("10ms")
    assert both.ask("t.x").dt.tz is not None or times.tz is None


@pytest.mark.parametrize("library", [pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch, dict])
def test_frames_of_any_library(library):
    columns = {
        "n": [1, None, 3, 4],
        "text": ["a", "b", None, "a"],
        "flag": [True, None, False, True],
        "day": [datetime.date(2020, 1, day) for day in (1, 2, 3, 9)],
        "price": [Decimal("1.10"), Decimal("2.25"), None, Decimal("3.00")],
    }
    both = Outsourced(library(columns))
    assert both.ask("t[t.n != 3].groupby('text').price.sum()").to_dict() == {"a": 4.1, "b": 2.25}
    assert both.ask("t[t.flag].n.sum()") == 5
    assert both.ask("(t.flag != True).sum()") == 2
    assert both.ask(lambda t: (t.day > datetime.date(2020, 1, 2)).sum()) == 2


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table])
def test_long_integers_keep_their_digits_beside_gaps(library):
    both = Outsourced(library({"id": [2**60 + 1, None, 2**60 + 2, 2**60 + 9]}))
    assert both.ask("(t.id > 2**60 + 1).sum()") == 2
    assert both.ask("t.id.max()") == 2**60 + 9


def test_unsigned_integers_beyond_the_signed_ones():
    both = Outsourced(pd.DataFrame({"x": np.array([2**63 + 1, 2**63 + 5, 2**63 + 1], np.uint64)}))
    both.check("t.x.value_counts()")


@pytest.mark.parametrize("edges", [[-9, 0, 1, 9], [-np.inf, -0.5, 0.25]])
def test_the_bins_of_cut_are_categories(edges):
    both = Outsourced(pd.DataFrame({"x": NOISE.round(1), "band": pd.cut(NOISE, edges)}))
    for query in "t.groupby('band').x.mean()", "t.band.value_counts()", "t.band.max()", "t.band":
        both.check(query)
    both.check(lambda t: (t.band >= pd.Interval(*edges[1:3])).sum())


def test_decimals_round_as_pandas_does():
    frame, decimals = pd.DataFrame({"x": NOISE, "n": np.arange(60) * 50}), {"x": 1, "n": -2}
    both = Outsourced(frame, frame.round(decimals), decimals=decimals)
    for query in "t[t.x >= 0.3].n.sum()", "t.n.value_counts()", "t.x.nunique()", "t.x.var()":
        both.check(query)


def test_a_comparison_that_a_float_is_too_near_is_refused():
    both = Outsourced(pd.DataFrame({"x": NOISE}))
    for query in (lambda t: (t.x > NOISE[0]).sum()), (lambda t: t[~t.x.isin([NOISE[1]])]):
        with pytest.raises(tenfold.RangeError, match=r"too near.*decimals="):
            both.ask(query)


def test_precise_compares_more_digits():
    frame, near = pd.DataFrame({"x": NOISE}), NOISE[0] + 1e-7
    with pytest.raises(tenfold.RangeError, match=r"too near.*precise=True"):
        Outsourced(frame).ask(lambda t: (t.x > near).sum())
    Outsourced(frame, precise=True).check(lambda t: (t.x > near).sum())


def test_an_answer_that_an_outlier_drowns_is_refused():
    frame = pd.DataFrame({"x": np.r_[1e13, NOISE[1:] + 5], "usual": np.arange(60) > 0})
    both = Outsourced(frame)
    both.check("t.x.mean()")
    for query in "t[t.usual].x.mean()", "t[t.usual].x.var()", "t.x.min()", "t.x":
        with pytest.raises(tenfold.RangeError, match="five digits"):
            both.ask(query)


def test_precise_gives_what_the_usual_precision_refuses():
    frame = pd.DataFrame({"x": np.r_[1e4, NOISE[1:] + 5], "usual": np.arange(60) > 0})
    with pytest.raises(tenfold.RangeError, match="precise=True"):
        Outsourced(frame).ask("t[t.usual].x.var()")
    Outsourced(frame, precise=True).check("t[t.usual].x.var()")


def test_a_schema_and_a_size_tell_only_rounded_ranges():
    one = pd.DataFrame({"age": [32, 47, 68], "bmi": [15.54, 23.0, 56.8], "same": 1234.5})
    other = pd.DataFrame({"age": [39, 61, 61], "bmi": [19.99, 51.01, 30], "same": 1987.6})
    context = tenfold.TableContext(one)
    assert context.schema.equals(tenfold.TableContext(other).schema)
    assert context.schema[["low", "high"]].to_numpy().tolist() == [[30, 70], [10, 60], [1000, 2000]]
    assert len(context.encrypt(one).to_bytes()) == len(context.encrypt(other).to_bytes())


def test_rows_are_appended_by_anyone_in_any_number():
    frame = patients(600)
    both = Outsourced(frame)
    parts = [both.owner.encrypt(frame[:520]), both.public.encrypt(frame[520:521].iloc[:, ::-1])]
    parts += [both.public.encrypt(frame[:0]), both.owner.encrypt(frame[521:])]
    table = parts[0].append(tenfold.tables.concat(parts[1:]))
    both.table = tenfold.load(table.to_bytes(), both.public)
    assert both.table.shape == frame.shape
    for query in "t.groupby('ward').bmi.std()", "t.income.median()", "t.age.min()", "t[t.ill].seen":
        both.check(query)
    with pytest.raises(tenfold.UnsupportedError, match="whole"):
        table.append(table[table.ill])
    with pytest.raises(tenfold.KeyMismatchError):
        table.append(tenfold.TableContext(frame).encrypt(frame[:1]))


@pytest.mark.parametrize(
    ("change", "words", "options"),
    [
        ({"age": [95]}, "outside the range from 30 to 70", {"ranges": {"age": (0, 120)}}),
        ({"age": [np.nan]}, "a gap", {"gaps": ["age"]}),
        ({"bmi": [22.25]}, "more decimals", {"decimals": {"bmi": 2}}),
        ({"ward": ["C"]}, "a new category", {"ranges": {"ward": list("ABC")}}),
        ({"age": [40.5]}, "more decimals", None),
        ({"age": ["old"]}, "no numbers", None),
        ({"bmi": [np.inf]}, "infinity", None),
    ],
)
def test_a_value_beyond_the_schema_names_its_column_and_the_fix(change, words, options):
    frame = pd.DataFrame({"age": [32, 68], "bmi": [20.5, 31.0], "ward": ["A", "B"]})
    later = frame[:1].assign(**change)
    with pytest.raises(tenfold.RangeError, match=f"{next(iter(change))}.*{words}"):
        tenfold.TableContext(frame).encrypt(later)
    if options:
        context = tenfold.TableContext(frame, **options)
        pd.testing.assert_frame_equal(context.decrypt(context.encrypt(later)), later)


@pytest.mark.parametrize(
    ("frame", "options", "words"),
    [
        (np.ones((2, 2)), {}, "not a table"),
        (pd.DataFrame({"x": []}), {}, "no rows"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), {}, "more than once"),
        ({"x": [1, "a"]}, {}, "mixed"),
        ({"name": [f"person {n}" for n in range(50)]}, {}, "public"),
        ({"x": [1.5]}, {"decimals": {"y": 1}}, "lacks"),
        ({"x": [1.5]}, {"decimals": 1}, "dict"),
        ({"x": [1.5, 1e6]}, {"decimals": {"x": 9}}, "fewer decimals"),
        ({"x": [1.5]}, {"ranges": {"x": (2, 1)}}, "low, high"),
        ({"x": [*(f"{n},5" for n in range(50)), "?"] * 3}, {}, "as text"),
        ({"x": NOISE * 1e-120}, {}, "below 1e-90"),
        ({"x": [10**25, 10**25 + 1]}, {}, "64 bits"),
        ({"x": [1.5]}, {"depth": 0}, "depth"),
    ],
)
def test_a_table_that_has_no_schema_is_refused(frame, options, words):
    with pytest.raises(tenfold.Error, match=words):
        tenfold.TableContext(frame, **options)


def test_a_column_of_gaps_alone():
    both = Outsourced(pd.DataFrame({"x": [np.nan] * 3, "y": [None] * 3, 7: [1, 2, 3]}))
    for query in "t.count()", "t.x.describe()", "t.groupby('y')[7].sum()", "t[t.y != 'a'][7].sum()":
        both.check(query)
