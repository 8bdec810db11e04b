"""The search of encrypted records, against scikit-learn's cosines and pandas' selection."""

import datetime
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize

import tenfold
from tenfold import SearchContext, _native
from tenfold.search import payload, threshold, verdicts
from tenfold.search.embeddings import unit_rows, unit_vector

DIMENSION = 6


def at_cosines(query, cosines, seed=0):
    """Embeddings of many lengths, with these cosines to the query."""
    rng, unit = np.random.default_rng(seed), query / np.linalg.norm(query)
    others = rng.normal(size=(len(cosines), len(query)))
    others -= np.outer(others @ unit, unit)
    others /= np.linalg.norm(others, axis=1, keepdims=True)
    cosines = np.asarray(cosines, float)[:, None]
    lengths = 10 ** rng.uniform(-3, 3, cosines.shape)
    return (cosines * unit + np.sqrt(1 - cosines**2) * others) * lengths


def apart(query, rows, share=0.02, seed=0):
    """None is within the default margin of 0.8."""
    rng = np.random.default_rng(seed)
    near, far = rng.uniform(0.91, 1, rows), rng.uniform(-1, 0.66, rows)
    return at_cosines(query, np.where(rng.random(rows) < share, near, far), seed)


def matching(embeddings, query, cosine):
    return np.flatnonzero(cosine_similarity(embeddings, [query])[:, 0] > cosine)


QUERY = np.random.default_rng(1).normal(size=DIMENSION) * 30


@pytest.fixture(scope="module")
def ctx():
    return SearchContext(DIMENSION)


@pytest.fixture(scope="module")
def public(ctx):
    return tenfold.load(ctx.public().to_bytes())


@pytest.fixture(scope="module")
def query(ctx):
    return tenfold.load(ctx.encrypt_query(QUERY).to_bytes())


@pytest.fixture(scope="module")
def small(ctx):
    return ctx.encrypt(at_cosines(QUERY, [0.99, 0.1, 1, -1]), {"id": [5, 6, 7, 8]})


def test_a_server_counts_finds_and_fetches_over_stored_and_appended_blocks(
    ctx, public, query, tmp_path
):
    embeddings = apart(QUERY, 9500)
    frame = pd.DataFrame({"id": np.arange(9500, dtype=np.int16)[::-1]})
    ctx.encrypt(embeddings[:9000], frame[:9000]).save(tmp_path / "records")
    later = public.encrypt(embeddings[9000:], frame[9000:])
    tenfold.load(tmp_path / "records", public).append(later).save(tmp_path / "records")
    records = tenfold.load(tmp_path / "records", public)
    assert (len(records), records.columns, public.has_secret_key) == (9500, ("id",), False)

    def ask(search):
        reply = search(query, 0.8)
        assert not any(array.checks for array in reply._arrays)
        return ctx.decrypt(tenfold.load(reply.to_bytes()))

    expected = matching(embeddings, QUERY, 0.8)
    assert ask(records.count) == len(expected) > 100
    np.testing.assert_array_equal(ask(records.find), expected)
    pd.testing.assert_frame_equal(ask(records.fetch), frame.iloc[expected])


@pytest.mark.parametrize(("dimension", "rows"), [(1, 5), (100, 4100), (1000, 3)])
def test_other_dimensions_have_scikit_learns_scores(ctx, dimension, rows):
    ctx = SearchContext._wrap(dimension, ctx._arrays)
    rng = np.random.default_rng(dimension)
    embeddings, vector = rng.normal(size=(rows, dimension)), rng.normal(size=dimension)
    embeddings[-1] = vector
    records = ctx.encrypt(embeddings)
    scorer = records._steps(ctx.encrypt_query(vector), 0.8)[0]
    scores = scorer.scores(records._blocks[0].diagonals, rows, -0.5)
    expected = np.full(ctx._layout.room(rows), -0.5)
    expected[:rows] = cosine_similarity(embeddings, [vector])[:, 0]
    found = ctx._arrays.decrypt(scores).reshape(-1, len(expected))
    assert np.abs(found - expected).max() < scores.error / 2 < 0.002


@pytest.mark.parametrize("cosine", [-0.99, 0.0, 0.8, 0.99])
def test_scores_all_around_the_threshold_never_give_a_wrong_answer(ctx, public, query, cosine):
    rng = np.random.default_rng(2)
    cosines = np.clip(cosine + rng.normal(0, 1, 600) * 10 ** rng.uniform(-5, 0, 600), -1, 1)
    embeddings, ids = at_cosines(QUERY, cosines), rng.integers(-(2**63), 2**63, 600)
    records, true = (
        public.encrypt(embeddings, {"id": ids}),
        set(matching(embeddings, QUERY, cosine)),
    )
    count, fetch = records.count(query, cosine), records.fetch(query, cosine)
    for reply in (count, fetch):
        with pytest.raises(tenfold.RangeError, match=r"too near the threshold.*near="):
            ctx.decrypt(reply)
    assert ctx.decrypt(count, near="exclude") <= len(true) <= ctx.decrypt(count, near="include")
    sure = ctx.decrypt(fetch, near="exclude")
    possible = ctx.decrypt(records.find(query, cosine), near="include")
    assert set(sure.index) <= true <= set(possible)
    assert np.abs(cosines[list(set(possible) - set(sure.index))] - cosine).max() < 0.011
    np.testing.assert_array_equal(sure.id, ids[sure.index])
    if abs(cosine) < 0.9:
        every = ctx.decrypt(fetch, near="include")
        np.testing.assert_array_equal(every.id, ids[every.index])
        assert true <= set(every.index)


def test_a_few_scores_inside_the_margin_are_still_resolved(ctx, query):
    records = ctx.encrypt(at_cosines(QUERY, [0.79, 0.81, 0.95, 0.3]))
    assert ctx.decrypt(records.find(query, 0.8)).tolist() == [1, 2]
    assert ctx.decrypt(records.count(query, 0.9)) == 1


def test_a_narrower_margin_counts_what_the_default_cannot(ctx, query):
    embeddings = at_cosines(QUERY, [0.44] * 200 + [0.56] * 100)
    with pytest.raises(tenfold.RangeError, match="too near"):
        ctx.decrypt(ctx.encrypt(embeddings).count(query, 0.5))
    sharp = SearchContext(DIMENSION, margin=0.06)
    assert sharp.margin == 0.05
    assert sharp.decrypt(sharp.encrypt(embeddings).count(sharp.encrypt_query(QUERY), 0.5)) == 100


def test_no_match_no_records_and_every_record(ctx, query, small):
    none = ctx.encrypt([], {"id": np.zeros(0, int)})
    for records in (none, ctx.encrypt([-QUERY], {"id": [1]})):
        assert ctx.decrypt(records.count(query, 0.5)) == 0
        found = ctx.decrypt(records.fetch(query, 0.5))
        assert (found.shape, found.id.dtype) == ((0, 1), np.int64)
    # The padding's zeros would pass a negative threshold.
    assert ctx.decrypt(none.append(small).append(none).count(query, -0.5)) == 3
    assert ctx.decrypt(small.fetch(query, -0.5)).id.to_dict() == {0: 5, 1: 6, 2: 7}


def test_a_count_may_exceed_the_bound_of_its_arrays(ctx):
    ctx = SearchContext._wrap(1, ctx._arrays)
    records, query = ctx.encrypt(np.ones((verdicts.BOUND + 9, 1))), ctx.encrypt_query([2])
    assert ctx.decrypt(records.count(query, 0.5)) == len(records)
    for _ in range(7):
        records = records.append(records)
    with pytest.raises(tenfold.RangeError, match=r"up to 2,097,152 records.* records\.find"):
        records.count(query, 0.5)


def test_a_reply_shows_nothing_of_rows_that_do_not_match(ctx, query):
    rng = np.random.default_rng(3)
    cosines, secret = rng.uniform(-1, 0.66, 8192), rng.integers(0, 2, 8192, np.uint8) * 255
    records = ctx.encrypt(at_cosines(QUERY, cosines), {"secret": secret})
    weights, products = map(ctx._arrays.decrypt, records.fetch(query, 0.8)._arrays)
    ripple = threshold.step(0.8, 5)(cosines) ** 2
    for seen, hidden in [(weights, ripple), (products[0], secret), (products[0] * weights, secret)]:
        assert abs(np.corrcoef(seen, hidden)[0, 1]) < 0.06
    for total in map(ctx._arrays.decrypt, records.count(query, 0.8)._arrays):
        assert np.ptp(total) < 0.02


def test_no_size_or_description_depends_on_the_values(ctx):
    frames = [{"t": ["", None], "x": [0.0, np.nan]}, {"t": ["long" * 8, "b"], "x": [1e300, 2]}]
    files = [ctx.encrypt(apart(QUERY, 2, seed=k), x).to_bytes() for k, x in enumerate(frames)]
    assert len(files[0]) == len(files[1])
    assert len({_native.load(file).description for file in files}) == 1


@pytest.mark.parametrize("levels", range(5, 11))
def test_a_step_crosses_one_half_at_its_threshold_and_is_flat_beyond_its_margin(levels):
    angles, margin = np.linspace(0, np.pi, 5001), threshold.margin_of(levels)
    for angle in (0.7 * margin, 0.6435, 2.0):
        values = threshold.step(np.cos(angle), levels)(np.cos(angles))
        clear = np.abs(angles - angle) > 1e-9
        np.testing.assert_array_equal((values > 0.5)[clear], (angles < angle)[clear])
        assert np.abs(values - (angles < angle))[np.abs(angles - angle) > margin].max() < 1.2e-3


def test_the_two_sums_bracket_a_count_whatever_the_steps():
    rng = np.random.default_rng(4)
    for _ in range(2000):
        doubt, true = rng.uniform(0, verdicts.MAX_DOUBT), rng.uniform(-0.3, 1.3, rng.integers(1, 4))
        p = true + doubt * rng.choice([-1, 1], len(true))
        totals = [(3 * p**2 - 2 * p**3).sum(), (8 * (p - p**2) ** 2).sum()]
        fewest, most = verdicts.count_between(totals, verdicts.Errors(doubt, 1e-9), len(p))
        assert fewest <= (true > 0.5).sum() <= most


MIXED = pd.DataFrame(
    {
        "text": ["=1+1", None, "é\0 ", ""],
        "big": pd.array([2**63 - 1, None, -(2**63), 0], "Int64"),
        "real": [-0.0, np.nan, np.inf, 0.1],
        "small": np.array([0, 255, 1, 2], np.uint8),
        "flag": pd.array([True, None, False, True], "boolean"),
        "when": pd.to_datetime(["1900-01-01", None, "2030-06-01", "2020-01-01"]),
        "zoned": pd.date_range("2020-10-25", periods=4, freq="h", tz="Europe/Paris"),
        "span": pd.to_timedelta([1, None, -5, 9], "s"),
    }
)


def test_every_kind_of_column_is_fetched_as_it_was(ctx, query):
    records = ctx.encrypt(at_cosines(QUERY, [1, 0.95, 0.92, 0]), MIXED, text_bytes=4)
    pd.testing.assert_frame_equal(ctx.decrypt(records.fetch(query, 0.8)), MIXED[:3])


def recoded(given, rows=4):
    return payload.decode(*payload.encode(given, rows, 8), np.arange(rows))


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda x: pl.from_pandas(x).lazy(),
        pa.Table.from_pandas,
        lambda x: x.astype({"text": "category"}).set_axis([7, 7, 1, 0]),
        lambda x: x.convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_payloads_of_any_library(convert):
    pd.testing.assert_frame_equal(recoded(convert(MIXED)), MIXED, check_dtype=False)


def test_payloads_that_are_not_frames():
    table = np.arange(8, dtype=">i2").reshape(4, 2)
    np.testing.assert_array_equal(recoded(table), table)
    assert recoded(["a", "b", "c", "d"])[0].tolist() == ["a", "b", "c", "d"]
    assert recoded(pd.Series([1, 2, 3, 4], name="id")).id.tolist() == [1, 2, 3, 4]
    day = datetime.date(1850, 2, 3)
    for library in (pl, pd):
        assert recoded(library.DataFrame({"day": [day]}), 1).day[0].date() == day
    assert recoded(pd.Index(list("abcd"), name="key")).key.tolist() == list("abcd")
    assert recoded(pd.DataFrame(table, columns=np.array([5, 9]))).columns.tolist() == [5, 9]


@pytest.mark.parametrize("values", [[2**60 + 1, None, 2], [True, None, False], [0.5, None, 3]])
def test_objects_and_categories_keep_their_values(values):
    objects = pd.Series(values, dtype=object, name="a")
    for given in ({"a": values}, [{"a": x} for x in values], objects, objects.astype("category")):
        found = recoded(given, 3).a
        assert found.isna().tolist() == [False, True, False]
        assert found.dropna().tolist() == values[::2]


def test_batches_of_different_dtypes_round_nothing():
    large, small, real = (recoded({"a": [x]}, 1).set_axis([x]) for x in (2**60 + 1, 3, 0.5))
    assert payload.joined([large, real]).a.tolist() == [2**60 + 1, 0.5]
    pd.testing.assert_frame_equal(payload.joined([small, real]), pd.concat([small, real]))


@pytest.mark.parametrize(
    "convert",
    [sparse.csr_array, lambda x: pd.Series(list(x)), pl.Series, lambda x: pa.array(x.tolist())],
)
def test_embeddings_in_a_column_or_a_sparse_matrix(convert):
    rows = apart(QUERY, 4)
    np.testing.assert_allclose(unit_rows(convert(rows), DIMENSION), normalize(rows))
    np.testing.assert_allclose(unit_vector(convert(rows[:1]), DIMENSION), normalize(rows)[0])


@pytest.mark.parametrize(
    ("embeddings", "given", "message"),
    [
        ([QUERY, QUERY * 0], None, "embedding 1 is all zeros"),
        ([QUERY * np.nan], None, "embedding 0 holds NaN"),
        (QUERY, None, "a row of 6 numbers"),
        ([[1, 2]], None, "a row of 6 numbers"),
        ([["777"] * 6], None, "not real numbers"),
        ([QUERY], {"id": [1, 2]}, "2 rows, for 1 embeddings"),
        ([QUERY], {"t": ["777" * 11]}, "row 0 of column 't' is longer than text_bytes=32"),
        ([QUERY], {"t": [[777]]}, "not all numbers"),
        ([QUERY], "777", "not a table"),
        ([QUERY], pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns of one name"),
        ([QUERY], {1.5: [1], "1.5": [2]}, "two columns of one name"),
        ([QUERY], {"a": pd.Series([1]), "b": pd.Series([1], [5])}, "different indexes"),
        ([QUERY] * 2, [[2**60 + 1], [0.5]], "not all numbers"),
        ([QUERY], np.zeros((1, 600)), "over 4096 bytes"),
    ],
)
def test_bad_records(ctx, embeddings, given, message):
    with pytest.raises(tenfold.Error, match=message) as caught:
        ctx.encrypt(embeddings, given)
    assert "777" not in str(caught.value)


def test_extreme_lengths_are_normalised(ctx):
    records = ctx.encrypt([QUERY * 1e-300, QUERY * -1e300, QUERY * 1e300])
    assert ctx.decrypt(records.find(ctx.encrypt_query([QUERY * 1e200]), 0.99)).tolist() == [0, 2]


def test_mistakes_name_their_fix(ctx, public, query, small):
    other, reply = SearchContext(DIMENSION), small.count(query, 0.5)
    for mistake, message in [
        (lambda: SearchContext(0), "length of an embedding"),
        (lambda: SearchContext(8193), "0 to 8192"),
        (lambda: SearchContext(4, margin=0), "0.00625 or more"),
        (lambda: ctx.encrypt_query(QUERY * 0), "the query is all zeros"),
        (lambda: ctx.encrypt_query([QUERY] * 2), "one embedding"),
        (lambda: small.count(QUERY, 0.5), "encrypt_query"),
        (lambda: small.count(query, 1), "narrower margin"),
        (lambda: small.find(query, 10**400), "Give a cosine"),
        (lambda: small.fetch(query, np.nan), "Give a cosine"),
        (lambda: small.count(other.encrypt_query(QUERY), 0.5), "another key"),
        (lambda: small.append(other.encrypt([QUERY], {"id": [1]})), "another key"),
        (lambda: small.append(ctx.encrypt([QUERY])), "the same columns"),
        (lambda: small.append([QUERY]), "SearchContext.encrypt"),
        (lambda: tenfold.load(small.to_bytes()).count(query, 0.5), "public_context"),
        (lambda: tenfold.load(small.to_bytes(), other), "another key"),
        (lambda: tenfold.load(small.to_bytes(), ctx._arrays), "not encrypted by a Context"),
        (lambda: other.decrypt(reply), "another key"),
        (lambda: public.decrypt(reply), "secret key"),
        (lambda: ctx.decrypt(reply, near="round"), '"include"'),
        (lambda: ctx.decrypt(small), "reply of a search"),
    ]:
        with pytest.raises(tenfold.Error, match=message):
            mistake()


def test_records_too_large_for_memory_are_refused_first(ctx, monkeypatch):
    monkeypatch.setattr("tenfold._util.memory.available_memory", lambda: 1e8)
    with pytest.raises(tenfold.OutOfMemoryError, match="100,000 records"):
        ctx.encrypt(np.ones((100_000, DIMENSION)))


def test_pickled_records_search_in_another_process_and_hold_no_secret(ctx, query, small, tmp_path):
    ctx.save(tmp_path / "key")
    assert (tmp_path / "key").stat().st_mode & 0o777 == 0o600
    code = (
        "import pickle, sys; records, query = pickle.load(sys.stdin.buffer)\n"
        "assert not records._context.has_secret_key\n"
        "pickle.dump(records.count(query, 0.8), sys.stdout.buffer)"
    )
    sent = pickle.dumps((small, query))
    run = subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True, check=True)
    assert tenfold.load(tmp_path / "key").decrypt(pickle.loads(run.stdout)) == 2


def test_damaged_and_inconsistent_files_are_refused(ctx, query, small):
    rng, reply = np.random.default_rng(5), small.fetch(query, 0.8)
    for stored in (ctx, query, small, reply):
        data = stored.to_bytes()
        for at in [*rng.integers(0, 200, 4), *rng.integers(0, len(data), 3)]:
            for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
                with pytest.raises(tenfold.FormatError):
                    tenfold.load(damaged)
        bundle = _native.load(data)
        text, parts = bundle.description, bundle.parts
        changes = [('"dimension": 6', f'"dimension": {x}') for x in (0, 6.0, "null", 10**9)]
        changes += [('"rows": 4', f'"rows": {x}') for x in (-1, 9000, '"4"')]
        changes += [("int64", "object"), ('"width": 8', '"width": 80'), ('"fetch"', '"count"')]
        forged = [(text.replace(*change), parts) for change in changes if change[0] in text]
        forged += [(x, parts) for x in ("", "[]", "[" * 10**5, json.dumps({}))]
        forged += [(text, x) for x in ([], parts * 2, [data] * len(parts), [b"?"] * len(parts))]
        for description, given in forged:
            with pytest.raises(tenfold.FormatError):
                tenfold.load(_native.store_bundle(None, bundle.code, description, given))
