"""scikit-learn's linear models, MLPs and pipelines, against their own predictions."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition, linear_model, svm
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import RFE, SelectKBest, VarianceThreshold
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import RadiusNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline, make_union

import tenfold
from encrypted import shared_file
from estimators import (
    NUMBERS,
    TEXT,
    assert_same,
    encrypted,
    fit,
    own_results,
    people,
    target,
)
from tenfold.compiler.frontends.sklearn.reader import read_sklearn

MLP = {"hidden_layer_sizes": (5, 3), "max_iter": 5, "random_state": 0}
MODELS = [
    ("binary", LogisticRegression()),
    ("classes", LogisticRegression()),
    ("binary", linear_model.RidgeClassifier()),
    ("classes", linear_model.RidgeClassifierCV()),
    ("labels", linear_model.RidgeClassifier()),
    ("classes", linear_model.SGDClassifier(random_state=0)),
    ("classes", linear_model.SGDClassifier("log_loss", alpha=0.1, random_state=0)),
    ("binary", linear_model.SGDClassifier("modified_huber", alpha=0.1, random_state=0)),
    ("classes", linear_model.SGDClassifier("modified_huber", random_state=0)),
    ("classes", svm.LinearSVC()),
    ("binary", svm.SVC(kernel="linear")),
    ("real", svm.SVR(kernel="linear")),
    ("binary", LinearDiscriminantAnalysis()),
    ("classes", LinearDiscriminantAnalysis()),
    ("several", linear_model.LinearRegression()),
    ("real", linear_model.LinearRegression(fit_intercept=False)),
    ("real", linear_model.Lasso(0.1)),
    ("real", linear_model.BayesianRidge()),
    ("real", linear_model.RANSACRegressor(random_state=0)),
    ("positive", linear_model.PoissonRegressor()),
    ("real", linear_model.TweedieRegressor()),
    ("several", PLSRegression()),
    ("binary", RFE(LogisticRegression())),
    ("binary", GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2)),
    ("binary", MLPClassifier(**MLP)),
    ("classes", MLPClassifier(activation="tanh", **MLP)),
    ("labels", MLPClassifier(activation="logistic", **MLP)),
    ("several", MLPRegressor(activation="identity", **MLP)),
]


@pytest.mark.parametrize(("kind", "model"), MODELS, ids=lambda x: str(x)[:24])
def test_models(kind, model):
    (x, score), (unseen, _) = people(80, 0), people(50, 1)
    x, unseen = x[NUMBERS].to_numpy(), unseen[NUMBERS].to_numpy()
    assert_same(fit(make_pipeline(pre.StandardScaler(), model), x, target(kind, score)), x, unseen)


def by_kind(numbers, text, **options):
    steps = [("n", make_pipeline(*numbers), NUMBERS), ("t", make_pipeline(*text), TEXT)]
    return ColumnTransformer(steps, **options)


def frequent(**options):
    return SimpleImputer(strategy="most_frequent", **options)


STEPS = {
    "usual": [by_kind([SimpleImputer(), pre.StandardScaler()], [frequent(), pre.OneHotEncoder()])],
    "scaled first, sparse": [
        by_kind(
            [pre.RobustScaler(), SimpleImputer(add_indicator=True), pre.MaxAbsScaler()],
            [pre.OneHotEncoder(drop="first")],
            sparse_threshold=1,
            transformer_weights={"t": 3},
        ),
        decomposition.TruncatedSVD(4),
    ],
    "infrequent": [
        by_kind(
            [SimpleImputer(strategy="median"), pre.MinMaxScaler((-1, 2))],
            [
                frequent(add_indicator=True),
                pre.OneHotEncoder(min_frequency=25, drop="if_binary", sparse_output=False),
            ],
        ),
        SelectKBest(k=6),
        decomposition.PCA(4, whiten=True),
        pre.StandardScaler(),
        "passthrough",
    ],
    "ordinal": [
        by_kind([pre.MinMaxScaler()], [pre.OrdinalEncoder(max_categories=3)]),
        SimpleImputer(add_indicator=True),
        VarianceThreshold(0.05),
    ],
    "target, log": [
        make_column_transformer(
            (pre.TargetEncoder(), TEXT),
            (make_pipeline(SimpleImputer(), pre.FunctionTransformer(np.log1p)), ["income"]),
            (MissingIndicator(), ["visits"]),
            ("passthrough", slice(0, 1)),
            (pre.StandardScaler(), []),
        )
    ],
    "remainder": [
        make_column_transformer(
            (pre.OrdinalEncoder(encoded_missing_value=-1), make_column_selector("city")),
            (make_pipeline(frequent(), pre.OneHotEncoder(handle_unknown="ignore")), ["visits"]),
            ("drop", ["plan", "income"]),
            remainder="passthrough",
        )
    ],
    "products": [
        make_column_transformer((SimpleImputer(), NUMBERS)).set_output(transform="pandas"),
        pre.StandardScaler(),
        make_union(pre.PolynomialFeatures(3), decomposition.PCA(2)),
    ],
}


@pytest.mark.parametrize("name", STEPS)
def test_pipelines(name):
    (x, score), (unseen, _) = people(150, 0, gaps=True), people(100, 1, gaps=True)
    model = fit(make_pipeline(*STEPS[name], LogisticRegression()), x, target("binary", score))
    assert_same(model, x[:40], unseen)


@pytest.mark.parametrize(
    "encoder",
    [
        pre.OneHotEncoder(handle_unknown="ignore", drop="first"),
        pre.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3),
        pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-7),
    ],
)
def test_unknown_categories_do_what_the_encoder_says(encoder):
    x, score = people(80, 0)
    model = fit(make_pipeline(encoder, Ridge()), x[[*TEXT, "visits"]], score)
    unseen = pd.DataFrame({"city": ["?", np.nan, "Oslo"], "plan": "plus", "visits": [1, 2, 0.25]})
    assert_same(model, x, unseen)


@pytest.mark.parametrize(("marker", "dtype"), [(-1, float), ("?", object), (None, object)])
def test_markers_of_missing_values(marker, dtype):
    x = np.array([[1], [2], [marker], [2], [3], [marker]], dtype)
    steps = frequent(missing_values=marker, add_indicator=True), pre.OneHotEncoder(), Ridge()
    assert_same(fit(make_pipeline(*steps), x, np.arange(6.0)), x[:2], x)


@pytest.fixture(scope="module")
def usual():
    x, score = people(150, 0, gaps=True)
    model = fit(make_pipeline(*STEPS["usual"], LogisticRegression()), x, target("binary", score))
    return model, tenfold.compile(model, x), people(4, 1, gaps=True)[0]


def test_a_pipeline_encrypted(usual):
    model, compiled, x = usual
    result = encrypted(tenfold.load(compiled.to_bytes()), x)
    np.testing.assert_allclose(result, model.predict_proba(x), atol=2**-11)
    assert compiled.spec.columns == tuple(x.columns)
    assert list(compiled.spec.classes) == ["no", "yes"]
    assert list(compiled.spec.labels(result)) == list(model.predict(x))


def test_an_mlp_encrypted():
    (x, score), (unseen, _) = people(200, 0), people(200, 1)
    network = MLPClassifier((4,), activation="tanh", solver="lbfgs", alpha=5, random_state=0)
    model = fit(make_pipeline(pre.StandardScaler(), network), x[NUMBERS], target("binary", score))
    compiled, unseen = tenfold.compile(model, x), unseen[NUMBERS]
    simulated = compiled.simulate(unseen)
    assert (compiled.spec.labels(simulated) == model.predict(unseen)).mean() >= 0.99
    error = np.abs(encrypted(compiled, unseen[:1]) - simulated[:1]).max()
    assert error <= compiled.spec.outputs[0].tolerance


def test_tables_in_every_form(usual):
    model, compiled, x = usual
    shuffled = x[x.columns[::-1]].assign(extra="unused")
    forms = shuffled, x.to_numpy(), x.to_numpy().tolist(), x.to_dict("list"), x.convert_dtypes()
    for form in (*forms, x.astype({"city": "category"}), {"x": x}):
        np.testing.assert_allclose(compiled.simulate(form), model.predict_proba(x), atol=1e-9)
    assert compiled.simulate(x[:0]).shape == (0, 2)


@pytest.mark.parametrize(
    ("column", "value", "error", "cause"),
    [
        ("city", "Secret", tenfold.RangeError, "'city' of row 0 is a category"),
        ("plan", 987654, tenfold.RangeError, "'plan' of row 0 is not text"),
        ("age", "Secret", tenfold.FormatError, "'age' holds"),
        ("age", 987654, tenfold.RangeError, "'age' of row 0 is outside"),
        ("dose", np.inf, tenfold.RangeError, "'dose' of row 0 is infinite"),
    ],
)
def test_bad_cells_are_placed_and_never_quoted(usual, column, value, error, cause):
    _, compiled, x = usual
    with pytest.raises(error, match=cause) as caught:
        compiled.simulate(x.assign(**{column: value}))
    assert "Secret" not in str(caught.value)
    assert "987654" not in str(caught.value)
    assert caught.value.__context__ is None


def test_bad_tables(usual):
    model, compiled, x = usual
    with pytest.raises(tenfold.ShapeError, match=r"lacks the columns \['age', 'plan'\]"):
        compiled.simulate(x.drop(columns=["plan", "age"]))
    with pytest.raises(tenfold.ShapeError, match="more than once"):
        compiled.simulate(pd.concat([x, x.age], axis=1))
    with pytest.raises(tenfold.ShapeError, match="batch axis"):
        compiled.simulate(x.to_numpy()[0])
    with pytest.raises(tenfold.ShapeError, match="no samples"):
        read_sklearn(model, x[:0])
    with pytest.raises(tenfold.ShapeError, match=r"\(batch, 6\)"):
        read_sklearn(model, np.ones((5, 2)))


def test_nan_needs_an_imputer():
    x, score = people(30, 0)
    model, gaps = fit(Ridge(), x[NUMBERS], score), x[NUMBERS].assign(dose=np.nan)
    with pytest.raises(tenfold.RangeError, match="'dose' of row 0 is missing"):
        tenfold.compile(model, x).simulate(gaps)
    with pytest.raises(tenfold.RangeError, match="'dose' of row 0 is missing"):
        read_sklearn(model, gaps)


def test_statistics_stay_out_of_the_spec():
    x, score = people(150, 0, gaps=True)
    specs = set()
    for rows in (slice(None), (x.city != "Oslo") | (x.index < 9)):
        steps = *STEPS["usual"], SelectKBest(k=3), LogisticRegression()
        model = fit(make_pipeline(*steps), x[rows], target("binary", score)[rows])
        specs.add(read_sklearn(model, x).interface)
    (spec,) = specs
    assert {step["kind"] for step in json.loads(spec)["table"]["steps"]} == {"Fill", "OneHot"}


def test_unsupported_steps_are_listed_at_once():
    x, score = people(40, 0)
    columns = by_kind([KNNImputer(), pre.FunctionTransformer(lambda x: x)], [pre.OrdinalEncoder()])
    model = fit(make_pipeline(columns, RadiusNeighborsClassifier()), x, target("binary", score))
    listed = (
        r"(?s)KNNImputer at 'columntransformer/n/knnimputer'.*cannot hold code.*RadiusNeighbors"
    )
    with pytest.raises(tenfold.UnsupportedError, match=listed):
        read_sklearn(model, x)


@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        make_pipeline(pre.StandardScaler(), Ridge()),
        make_pipeline(make_column_transformer(("passthrough", [0])), Ridge()),
        GridSearchCV(Ridge(), {}),
    ],
)
def test_unfitted_models(model):
    with pytest.raises(tenfold.FormatError, match=r"Call (its )?fit"):
        read_sklearn(model, np.ones((5, 2)))


def test_changed_behaviour_is_never_silent():
    class Renamed(Ridge):
        pass

    class Capped(Ridge):
        def predict(self, x):
            return super().predict(x).clip(max=1e6)

    x, y = np.eye(4), np.arange(4.0)
    assert_same(Renamed().fit(x, y), x, -x)
    model = Ridge().fit(x, y)
    with pytest.raises(tenfold.UnsupportedError, match="its own predict"):
        read_sklearn(Capped().fit(x, y), x)
    model.predict = lambda x: Ridge.predict(model, x) + 0.001
    with pytest.raises(tenfold.UnsupportedError, match="differ"):
        read_sklearn(model, x)


def test_unseen_rows_with_long_tails_are_accepted():
    (x, score), (unseen, _) = people(100, 0, gaps=True), people(2000, 1, gaps=True)
    model = fit(make_pipeline(*STEPS["usual"], Ridge()), x, score)
    result = tenfold.compile(model, x).simulate(unseen)
    np.testing.assert_allclose(result, own_results(model, unseen), atol=1e-9)


def test_framingham():
    x = pd.read_csv(shared_file("data/framingham.csv"))
    y, text = x.pop("TenYearCHD"), ["education"]
    columns = make_column_transformer(
        (make_pipeline(frequent(), pre.OneHotEncoder()), text),
        remainder=make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler()),
    )
    model = fit(make_pipeline(columns, LogisticRegression()), x[:3000], y[:3000])
    compiled, gaps = tenfold.compile(model, x[:3000]), x[3000:][x[3000:].isna().any(axis=1)]
    np.testing.assert_allclose(compiled.simulate(x), model.predict_proba(x), atol=1e-9)
    assert np.abs(encrypted(compiled, gaps[:20]) - model.predict_proba(gaps[:20])).max() < 0.001
