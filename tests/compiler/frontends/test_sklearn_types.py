"""scikit-learn's results for the types, the gaps and the release that the user has."""

import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_matrix
from sklearn import ensemble, linear_model, svm, tree
from sklearn import preprocessing as pre
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, FactorAnalysis, FastICA, IncrementalPCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection
from threadpoolctl import threadpool_limits

import tenfold
from estimators import assert_same, encrypted, evaluate, fit
from tenfold.compiler.frontends.sklearn.reader import read_sklearn

pytestmark = pytest.mark.filterwarnings("ignore")
TYPES = [np.float32, np.float64]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


def boosted():
    """Of 401 distinct values, every 20th is then a threshold itself, in every release."""
    return ensemble.HistGradientBoostingRegressor(max_iter=2, max_bins=20, min_samples_leaf=5)


def table(dtype, gaps=False):
    random = np.random.default_rng(0)
    x = random.normal([50, 3, 9], [7, 0.3, 1], (401, 3))
    y = np.sin(x[:, 0]) + np.sin(20 * x[:, 1]) + x[:, 2] / 2
    x[: 100 * gaps, 1] = np.nan
    return x.astype(dtype), y


def assert_gives(traced, model, x):
    np.testing.assert_allclose(evaluate(traced, x)[0], model.predict(x), atol=1e-9)


STEPS = {
    "standard": [pre.StandardScaler()],
    "robust, min-max": [pre.RobustScaler(), pre.MinMaxScaler((-0.3, 0.7), clip=True)],
    "tanh": [pre.StandardScaler(), pre.FunctionTransformer(np.tanh)],
    "log first": [pre.FunctionTransformer(np.log1p), pre.MaxAbsScaler()],
    "imputed": [SimpleImputer()],
    "imputed, scaled": [SimpleImputer(strategy="median"), pre.StandardScaler()],
    "imputed, root": [pre.MaxAbsScaler(), SimpleImputer(), pre.FunctionTransformer(np.sqrt)],
    "union": [FeatureUnion([("a", pre.StandardScaler()), ("b", "passthrough")])],
}


@pytest.mark.parametrize("fitted", TYPES)
@pytest.mark.parametrize("name", STEPS)
def test_rows_on_thresholds_in_both_types(name, fitted):
    x, y = table(fitted, gaps=True)
    model = fit(clone(make_pipeline(*STEPS[name], boosted())), x, y)
    # Half the pipelines get samples of the other type.
    sampled = TYPES[(TYPES.index(fitted) + list(STEPS).index(name)) % 2]
    traced = read_sklearn(model, x[95:105].astype(sampled))
    for given in TYPES:
        assert_gives(traced, model, x.astype(given))


def test_the_two_types_do_give_other_results_and_encryption_follows():
    x, y = table(np.float32)
    model = fit(
        make_pipeline(
            pre.StandardScaler(), boosted().set_params(max_iter=16, max_depth=1, learning_rate=1)
        ),
        x,
        y,
    )
    differ = model.predict(x) != model.predict(x.astype(np.float64))
    row, compiled = x[differ][:1], tenfold.compile(model, x[:50])
    assert len(row)
    np.testing.assert_allclose(encrypted(compiled, row), model.predict(row), atol=1e-3)
    np.testing.assert_allclose(compiled.simulate(row.tolist()), model.predict(row.tolist()))


@pytest.mark.parametrize("given", TYPES)
def test_a_forests_midpoints(given):
    """A value that a tree's rows lacked lies halfway between its neighbours."""
    x = (np.arange(120)[:, None] * 0.1 + 1000).astype(given)
    forest = ensemble.RandomForestRegressor(2, random_state=0)
    model = fit(make_pipeline(pre.StandardScaler(), forest), x[::2], np.sin(np.arange(60)))
    assert_gives(read_sklearn(model, x[:4]), model, x)


@pytest.mark.parametrize("scaler", [pre.MaxAbsScaler(), pre.StandardScaler(with_mean=False)])
def test_a_sparse_matrix_is_scaled_by_a_reciprocal(scaler):
    counts = np.arange(118, dtype=np.float32)[:, None]
    x, steps = csr_matrix(counts), (scaler, tree.DecisionTreeRegressor())
    model = fit(make_pipeline(*steps), x[1::2], np.sin(np.arange(59)))
    traced = read_sklearn(model, x[:4])
    assert_gives(traced, model, x)
    assert_gives(traced, model, x.astype(np.float64))
    assert_gives(read_sklearn(model, counts[:4]), model, counts)
    with pytest.raises(tenfold.FormatError, match="Give a sparse matrix"):
        evaluate(traced, counts)


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize("whole", [np.int16, np.int64])
def test_each_branch_has_the_type_of_its_own_columns(whole, output):
    x, y = table(np.float32)
    frame = pd.DataFrame(x, columns=["a", "b", "c"]).assign(n=np.arange(401, dtype=whole), t="u")
    columns = make_column_transformer(
        (pre.StandardScaler(), ["a"]),
        (pre.StandardScaler(), ["b", "n"]),
        (pre.OneHotEncoder(sparse_output=False), ["t"]),
        ("passthrough", ["c"]),
    )
    last = make_column_transformer((pre.MinMaxScaler(), [0, 1, 4]))
    model = fit(make_pipeline(columns, last, boosted()).set_output(transform=output), frame, y)
    traced = read_sklearn(model, frame[:9])
    assert_gives(traced, model, frame)
    assert_gives(traced, model, frame.astype(dict.fromkeys("abc", np.float64)))


def test_types_whose_rounding_is_not_followed_are_refused():
    x, y = table(np.float32)
    first = make_column_transformer((pre.StandardScaler(), [0]), remainder="passthrough")
    model = fit(make_pipeline(first, pre.MinMaxScaler(), boosted()), x, y)
    traced = read_sklearn(model, x[:9])
    for wrong in (x.astype(np.float16), pd.DataFrame(x).astype({1: np.float64})):
        with pytest.raises(tenfold.FormatError, match=r"column 0 would be scaled .* to float64"):
            evaluate(traced, wrong)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    "steps",
    [
        [PCA(svd_solver="full")],
        [pre.StandardScaler(), PCA(2, whiten=True), pre.FunctionTransformer(np.tanh)],
        [TruncatedSVD(2), pre.MinMaxScaler(clip=True)],
    ],
)
def test_rows_on_thresholds_after_a_projection(steps, dtype):
    x, y = table(dtype)
    model = fit(clone(make_pipeline(*steps, boosted())), x, y)
    traced = read_sklearn(model, x)
    for given in TYPES:
        assert_gives(traced, model, x.astype(given))


@pytest.mark.parametrize(
    "step",
    [
        *(IncrementalPCA(2), FactorAnalysis(2), FastICA(2)),
        *(GaussianRandomProjection(2), SparseRandomProjection(2)),
        *(LinearDiscriminantAnalysis(solver) for solver in ("svd", "eigen")),
    ],
    ids=str,
)
def test_every_projection(step):
    x, y = table(np.float64)
    assert_same(fit(make_pipeline(step, Ridge()), x[:60], y[:60].round()), x[:60], x[60:])


@pytest.mark.parametrize("sampled", TYPES)
@pytest.mark.parametrize("marker", [-999.9, np.float32(-999.9), np.float64(-999.9)])
def test_a_marker_that_float32_rounds(marker, sampled):
    x = np.array([[1.0, 2], [-999.9, 1], [2, 5], [4, -999.9], [3, 3]])
    imputer = SimpleImputer(missing_values=marker, add_indicator=True)
    model = fit(make_pipeline(imputer, Ridge()), x.astype(sampled), np.arange(5.0))
    traced, narrow = read_sklearn(model, x.astype(sampled)), x.astype(np.float32)
    for given in (x, narrow, narrow.astype(np.float64), pd.DataFrame(narrow).astype({1: float})):
        np.testing.assert_allclose(evaluate(traced, given)[0], model.predict(given), 1e-5, 1e-4)


def test_sums_that_float32_rounds_badly_still_compile():
    x = (np.random.default_rng(0).normal(size=(50, 3)) + 1e5).astype(np.float32)
    model = fit(Ridge(), x, x[:, 0] - x[:, 1])
    assert_gives(read_sklearn(model, x), model, x.astype(np.float64))


def column(*cells):
    return np.array(cells, object)[:, None]


@pytest.mark.parametrize("cells", [("a", "a", "b", "c"), (1.0, 1.0, 2.0, 3.0)])
@pytest.mark.parametrize("marker", [None, np.nan, pd.NA], ids=str)
@pytest.mark.parametrize("indicator", [False, True])
def test_each_spelling_of_a_gap(cells, marker, indicator):
    """With no marker there is no imputer, and NaN is a category."""
    imputer = SimpleImputer(
        missing_values=marker, strategy="most_frequent", add_indicator=indicator
    )
    steps = [imputer] * (marker is not None) + [pre.OneHotEncoder(handle_unknown="ignore"), Ridge()]
    x = column(*cells, np.nan)
    model = fit(make_pipeline(*steps), x, np.arange(5.0) ** 2)
    traced = read_sklearn(model, x)
    for gap in (np.nan, None, pd.NA):
        # scikit-learn fails on NA where NaN is the marker, and any gap will then do.
        known = np.nan if gap is pd.NA and marker is np.nan else gap
        expected = model.predict(column(cells[0], known))
        np.testing.assert_allclose(evaluate(traced, column(cells[0], gap))[0], expected)


def test_nullable_numbers_have_nan_for_a_category():
    x = pd.DataFrame({"n": pd.array([1, 2, None, 2], "Int64")})
    model = fit(make_pipeline(pre.OneHotEncoder(handle_unknown="ignore"), Ridge()), x, range(4))
    assert_same(model, x, x)


def test_an_indicator_on_objects():
    x = column("a", np.nan, "b", None)
    assert_same(fit(make_pipeline(MissingIndicator(), Ridge()), x, np.arange(4.0)), x, x)


def test_nulls_in_text():
    cells, y = ["a", None, "b", "a"], np.arange(4.0)
    frame, nulls = pd.DataFrame({"t": [x or np.nan for x in cells]}), pl.DataFrame({"t": cells})
    imputed = make_pipeline(SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder(), Ridge())
    fit(imputed, frame, y)
    np.testing.assert_allclose(
        evaluate(read_sklearn(imputed, nulls), nulls)[0], imputed.predict(frame)
    )
    assert_same(fit(make_pipeline(pre.OneHotEncoder(), Ridge()), nulls, y), nulls, nulls)


@pytest.mark.parametrize(
    "first",
    [
        "passthrough",
        None,
        Pipeline([("inner", "passthrough")]),
        FeatureUnion([("a", "drop"), ("b", pre.StandardScaler())]),
        FeatureUnion([("a", "passthrough")]),
    ],
    ids=lambda x: str(x)[:20],
)
@pytest.mark.parametrize("searched", [False, True])
def test_names_behind_a_step_that_does_nothing(first, searched):
    x, y = table(np.float64)
    frame, model = (
        pd.DataFrame(x, columns=["c", "a", "b"]),
        Pipeline([("s", first), ("m", Ridge())]),
    )
    model = fit(GridSearchCV(model, {}, cv=2) if searched else model, frame, y)
    shuffled = frame.sort_index(axis=1)
    traced = read_sklearn(model, shuffled)
    np.testing.assert_allclose(evaluate(traced, shuffled)[0], model.predict(frame))


def test_steps_that_write_to_their_input():
    x, y = table(np.float64)
    model = make_pipeline(pre.StandardScaler(copy=False), linear_model.LogisticRegression())
    fit(model, x.copy(), y > 4.5)
    result, _ = evaluate(read_sklearn(model, x), x)
    np.testing.assert_array_equal(x, table(np.float64)[0])
    np.testing.assert_allclose(result, model.predict_proba(x))


@pytest.mark.parametrize("name", [x for x in linear_model.__all__ if x[0].isupper()])
def test_every_linear_model(name):
    kind = getattr(linear_model, name)
    if not hasattr(kind, "fit"):
        pytest.skip("a loss function, which old releases list among the models")
    model = kind()
    x, y = (part[:40] for part in table(np.float64))
    y = y > np.median(y) if is_classifier(model) else np.c_[y, -y] if "MultiTask" in name else y
    assert_same(fit(make_pipeline(pre.StandardScaler(), model), x, y), x[:20], x[20:])


@pytest.mark.parametrize(
    "model", [linear_model.SGDOneClassSVM(random_state=0), svm.OneClassSVM(kernel="linear")]
)
def test_detectors_of_outliers(model):
    x = np.random.default_rng(0).normal(1, 1, (80, 3))
    assert assert_same(fit(model, x[:40], None), x[:40], x[40:]).classify
    assert set(model.predict(x[40:])) == {-1, 1}


CATEGORICAL = [
    kind
    for kind in (
        *(tree.DecisionTreeRegressor, tree.ExtraTreeRegressor, tree.DecisionTreeClassifier),
        *(ensemble.RandomForestRegressor, ensemble.ExtraTreesClassifier),
        ensemble.HistGradientBoostingRegressor,
    )
    if "categorical_features" in inspect.signature(kind).parameters
]


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("kind", CATEGORICAL)
def test_categorical_features(kind, text):
    random = np.random.default_rng(0)
    codes, noise = random.integers(22, size=200), random.normal(size=200)
    x = pd.DataFrame({"noise": noise, "code": [f"c{n}" if text else 3.0 * n for n in codes]})
    x.loc[::9, "code"] = np.nan
    small = {"n_estimators": 2, "max_iter": 2, "max_depth": 5, "random_state": 0}
    model = kind(categorical_features=["code"])
    model.set_params(**{key: small[key] for key in small.keys() & model.get_params()})
    y, seen = np.sin(codes) + noise / 4, codes < 20
    fit(model, x[seen], y[seen] > 0 if is_classifier(model) else y[seen])
    assert_same(model, x[:3], x)
