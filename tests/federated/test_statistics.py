"""Pooled statistics, against pandas, NumPy and scikit-learn on the pooled rows."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import Lasso, LinearRegression, Ridge

import tenfold
from tenfold import federated
from tenfold.federated import Study
from tenfold.federated.statistics import moments
from tenfold.federated.statistics.digits import Digits

RANGES = {"age": (0, 120), "ph": (0, 14), "seen": (0, 1e10), "change": (-1e6, 1e6), "ill": (0, 1)}
WARDS = ["north", "east", "south"]


def patients(rows, seed, gaps=0.1):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(0, 121, rows),
            "ph": rng.normal(7.4, 0.04, rows),
            "seen": rng.normal(1.7e9, 30, rows),
            "ill": rng.random(rows) < 0.3,
            "ward": rng.choice(WARDS, rows),
            "note": "never read",
        }
    )
    frame["change"] = frame.age / -9 + 40 * frame.ph + (frame.seen - 1.7e9) + rng.normal(0, 1, rows)
    frame["change"] += 5 * (frame.ward == "east") + 3 * frame.ill - 300
    for name in ("ph", "seen", "change", "ward"):
        frame[name] = frame[name].mask(rng.random(rows) < gaps)
    return frame


def pool(study, parts, key=None):
    key = key or federated.SharedKey(clients=len(parts))
    return study.decrypt(federated.aggregate(study.encrypt(x, key) for x in parts), key)


def assert_same(ours, theirs, rtol=1e-6):
    assert type(ours) is type(theirs)
    assert list(ours.index) == list(theirs.index)
    np.testing.assert_allclose(ours, theirs, rtol=rtol)


def assert_as_pandas(found, parts):
    pooled = pd.concat(parts)
    numbers = pooled[list(RANGES)].astype(float)
    assert (found.rows, found.parties) == (len(pooled), len(parts))
    pd.testing.assert_series_equal(found.count(), pooled[[*RANGES, "ward"]].count())
    for name in ("sum", "mean", "var", "std", "cov", "corr"):
        assert_same(getattr(found, name)(), getattr(numbers, name)())
    assert_same(found.var(ddof=0), numbers.var(ddof=0))
    assert found.value_counts("ward").to_dict() == pooled.ward.value_counts().to_dict()
    for name, interval in RANGES.items():
        expected = np.histogram(numbers[name].dropna(), 10, interval)
        for ours, theirs in zip(found.histogram(name), expected, strict=True):
            np.testing.assert_array_equal(ours, theirs)


@pytest.fixture(scope="module")
def study():
    return Study(RANGES, {"ward": WARDS}, target="change")


@pytest.fixture(scope="module")
def parts():
    return [patients(rows, seed) for seed, rows in enumerate([5000, 1, 0, 700])]


def test_means_of_squares_give_negative_variances_at_any_bits_and_a_study_does_not():
    years = np.random.default_rng(0).normal(1e6, 1, (4, 500))
    for bits in (16, 32):
        key = federated.SharedKey(clients=4, bound=2e12, bits=bits)
        sums = [[x.mean(), (x * x).mean()] for x in years]
        totals = (federated.aggregate(key.encrypt(np.array(x)) for x in sums) for _ in range(60))
        assert any(square < mean**2 for mean, square in map(key.decrypt, totals))
        found = pool(Study({"x": (0, 2e6)}), [{"x": x} for x in years], key)
        assert found.var()["x"] == pytest.approx(years.var(ddof=1), rel=1e-9)


@pytest.mark.parametrize(
    "settings", [{}, {"bits": 8}, {"bits": 9}, {"bits": 32, "bound": {"w": 2}, "max_weight": 99}]
)
def test_any_shared_key_gives_pandas_answers(study, parts, settings):
    assert_as_pandas(pool(study, parts, federated.SharedKey(clients=9, **settings)), parts)


def test_a_threshold_key_gives_pandas_answers(study, parts):
    keys = federated.ThresholdKey.simulate(parties=4, threshold=3)
    pairs = enumerate(zip(parts, keys, strict=True))
    total = federated.aggregate(study.encrypt(x, key, round=2, client=i) for i, (x, key) in pairs)
    shares = [keys[i].share(total, [0, 2, 3]) for i in (0, 2, 3)]
    assert_as_pandas(study.decrypt(total, keys[0].public(), shares), parts)
    with pytest.raises(tenfold.Error, match="share"):
        study.decrypt(total, keys[0])


def test_frames_of_any_library_in_any_order_of_columns(study):
    parts = [patients(60, seed) for seed in range(7)]
    given = [
        pl.from_pandas(parts[0]),
        pl.from_pandas(parts[1]).lazy(),
        pa.Table.from_pandas(parts[2]),
        parts[3].convert_dtypes().iloc[:, ::-1],
        parts[4].to_dict("records"),
        parts[5].astype({"ward": "category"}).to_dict("list"),
        parts[6].convert_dtypes(dtype_backend="pyarrow"),
    ]
    assert_as_pandas(pool(pickle.loads(pickle.dumps(study)), given), parts)


@pytest.mark.parametrize(
    "estimator",
    [None, Ridge(alpha=30), LinearRegression(positive=True), LinearRegression(fit_intercept=False)],
)
def test_the_regression_is_scikit_learns(study, parts, estimator):
    pooled = pd.concat(parts)[[*RANGES, "ward"]].dropna()
    pooled["ward"] = pd.Categorical(pooled.ward, WARDS)
    x = pd.get_dummies(pooled.drop(columns="change"), drop_first=True).astype(float)
    ours = pool(study, parts).regression(estimator)
    assert not hasattr(estimator, "coef_")
    theirs = (pickle.loads(pickle.dumps(estimator)) or LinearRegression()).fit(x, pooled.change)
    assert list(ours.feature_names_in_) == list(x.columns)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-6, atol=1e-20)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-6)
    np.testing.assert_allclose(ours.predict(x), theirs.predict(x), atol=1e-4)


@pytest.mark.parametrize("noise", [0, 1e-5])
def test_collinear_and_constant_features(noise):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(50, 1, (300, 3)), columns=["a", "b", "y"]).assign(one=1.0)
    frame["both"] = frame.a + frame.b + rng.normal(0, noise, 300)
    study = Study(dict.fromkeys(frame, (0, 1000)), target="y")
    ours = pool(study, [frame[:100], frame[100:]]).regression()
    theirs = LinearRegression().fit(frame.drop(columns="y"), frame.y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("mean", "spread", "limit"),
    [(1e15, 1, 1e18), (-1e9, 1e-5, 1e12), (0, 1e-9, 1e6), (1e-80, 1e-90, 1e-79), (0, 1e99, 1e100)],
)
def test_a_variance_is_right_to_the_last_digits(mean, spread, limit):
    values = np.random.default_rng(2).normal(mean, spread, 200)
    found = pool(Study({"x": (-limit, limit)}), [{"x": values[:70]}, {"x": values[70:]}])
    exact = [Fraction(value) for value in values]
    centre = sum(exact) / 200
    assert found.mean()["x"] == pytest.approx(float(centre), rel=1e-9, abs=0)
    variance = sum((value - centre) ** 2 for value in exact) / 199
    assert found.var()["x"] == pytest.approx(float(variance), rel=1e-12, abs=0)


def test_constant_empty_and_disjoint_columns():
    frame = pd.DataFrame({"same": 0.1, "none": np.nan, "a": [1, 2, None, None], "zero": 0.0})
    frame["b"] = [None, 7, 3, 5]
    found = pool(Study(dict.fromkeys(frame, (-8, 8)), target="a"), [frame[:1], frame[1:]])
    for name in ("count", "sum", "mean", "var", "cov", "corr"):
        np.testing.assert_allclose(getattr(found, name)(), getattr(frame, name)(), atol=1e-15)
    assert found.var()["same"] == 0
    with pytest.raises(tenfold.RangeError, match="no row has"):
        found.regression()


def test_values_lost_in_their_range_are_refused():
    study = Study({"x": (0, 1e30), "y": (0, 9)}, target="y")
    found = pool(study, [{"x": [0.1, 0.2, 0.7], "y": [1, 2, 3]}])
    for ask in (found.mean, found.var, found.cov, found.corr, found.regression):
        with pytest.raises(tenfold.RangeError, match=r"'x' are too small.*narrower"):
            ask()
    assert pool(Study({"p": (0, 1)}), [{"p": [1e-300, 0.5]}]).var()["p"] == 0.125


def test_bins_and_categories_of_numbers():
    study = Study({"x": (0, 9), "y": (0, 9)}, {"k": [2, 1, 3]}, bins={"x": [1, 2, np.inf]})
    found = pool(study, [{"x": [0, 1, 2, 9], "y": [0] * 4, "k": [1.0, None, 1, 2]}, []])
    assert found.histogram("x")[0].tolist() == [1, 2]
    assert list(found.value_counts("k").items()) == [(1, 2), (2, 1), (3, 0)]
    with pytest.raises(tenfold.UnsupportedError, match="no bins"):
        found.histogram("y")
    only = pool(Study(categories={"k": [True, False]}), [{"k": np.array([True, True, False])}])
    assert only.value_counts("k").tolist() == [2, 1]


def test_sums_are_exact_over_many_blocks(monkeypatch):
    monkeypatch.setattr(moments, "_RUN", 2 * moments._BLOCK)
    rng = np.random.default_rng(3)
    values = np.rint(np.ldexp(rng.uniform(-1, 1, (20_000, 2)), rng.integers(0, 97, (20_000, 2))))
    values[:9000, 0] = 2.0**96 - 2.0**43
    values[rng.random(values.shape) < 0.2] = np.nan
    both = [(int(a), int(b)) for a, b in values if a == a and b == b]
    found = moments.measure(values)
    assert found.count[0, 1] == len(both)
    assert found.total[1, 0] == sum(b for _, b in both)
    assert found.squares[0, 1] == sum(a * a for a, _ in both)
    assert found.products[0, 1] == sum(a * b for a, b in both)


@pytest.mark.parametrize("bits", range(8, 33))
def test_digits_keep_within_the_bound_and_differ_each_time(bits):
    digits = Digits(moments.WIDTH, bits)
    numbers = np.array([0, -1, 1 - 2**moments.WIDTH, 2**moments.WIDTH - 1, 3**99] * 40, object)
    first, second = digits.split(numbers), digits.split(numbers)
    assert np.abs(first).max() <= digits.bound
    assert (first != second).mean() > 0.5
    assert digits.join(first + second).tolist() == (2 * numbers).tolist()


def test_nothing_public_depends_on_the_rows(study):
    key = federated.SharedKey(clients=2)
    sent = [study.encrypt(frame, key) for frame in (patients(0, 0), patients(3000, 1, gaps=0.5))]
    assert len(sent[0]) == len(sent[1])
    first, second = (key._open(update, ()).tensors for update in sent)
    assert first == second


def test_without_covariances_no_sum_of_a_pair_is_sent(parts):
    found = pool(Study(RANGES, covariances=False), parts)
    assert_same(found.var(), pd.concat(parts)[list(RANGES)].astype(float).var())
    assert not found._moments.total[~np.eye(5, dtype=bool)].any()
    for ask, fix in [(found.cov, "covariances=True"), (found.regression, "target=")]:
        with pytest.raises(tenfold.UnsupportedError, match=fix):
            ask()


def test_sums_of_another_study_or_of_models_are_refused(study, parts):
    key, other = federated.SharedKey(clients=2), Study(RANGES | {"age": (0, 121)}, {"ward": WARDS})
    update = study.encrypt(parts[1], key)
    with pytest.raises(tenfold.ShapeError, match="Study"):
        federated.aggregate([update, other.encrypt(parts[1], key)])
    for total in (update, key.encrypt(np.zeros(3))):
        with pytest.raises(tenfold.ShapeError, match="not of this study"):
            other.decrypt(total, key)
    with pytest.raises(tenfold.FormatError, match=r"study\.decrypt"):
        key.decrypt(update)
    with pytest.raises(tenfold.UnsupportedError, match="Lasso"):
        study.decrypt(update, key).regression(Lasso())
    with pytest.raises(tenfold.RangeError, match="at least 8 bits"):
        study.encrypt(parts[1], federated.SharedKey(clients=2, bits=7))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.assign(age=[1, 777, 3]), "row 1 of column 'age' is outside"),
        (lambda x: x.assign(ph=np.inf), "row 0 of column 'ph' is outside"),
        (lambda x: x.assign(ward="777"), "not one of its categories"),
        (lambda x: x.assign(ph="777"), "not real numbers"),
        (lambda x: x.assign(seen=pd.Timestamp("2020-01-01")), "not real numbers"),
        (lambda x: x.drop(columns="ph"), r"lacks the columns \['ph'\]"),
        (lambda x: pd.concat([x, x.ph], axis=1), "more than once"),
        (lambda x: x.to_numpy(), "no column names"),
        (lambda x: x.to_dict("list") | {"age": [1]}, "not of one length"),
    ],
)
def test_bad_rows_are_named_and_not_quoted(study, change, message):
    with pytest.raises(tenfold.Error, match=message) as caught:
        study.encrypt(change(patients(3, 0, gaps=0)), federated.SharedKey(clients=2))
    assert "777" not in str(caught.value)


@pytest.mark.parametrize(
    "arguments",
    [
        {"ranges": None},
        {"ranges": ["x"]},
        {"ranges": {"x": (1, 1)}},
        {"ranges": {"x": (0, np.inf)}},
        {"ranges": {"x": ["F", "M"]}},
        {"ranges": {f"x{k}": (0, 1) for k in range(257)}},
        {"categories": {"x": ["a"]}},
        {"categories": {"k": "ab"}},
        {"categories": {"k": {"a", "b"}}},
        {"categories": {"k": ["a", "a"]}},
        {"categories": {"k": ["a", None]}},
        {"bins": 0},
        {"bins": "auto"},
        {"bins": [2, 1]},
        {"bins": {"z": 3}},
        {"target": "z"},
        {"target": "x", "features": ["x"]},
        {"target": "x", "features": []},
        {"features": ["x"]},
    ],
)
def test_bad_studies(arguments):
    with pytest.raises(tenfold.Error):
        Study(**{"ranges": {"x": (0, 1), "y": (0, 1)}} | arguments)
