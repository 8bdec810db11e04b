"""Trees and their ensembles, against scikit-learn's own predictions."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import ensemble
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor
from threadpoolctl import threadpool_limits

import tenfold
from encrypted import shared_file
from estimators import NUMBERS, TEXT, assert_same, encrypted, fit, people, target
from tenfold.compiler.frontends.sklearn.reader import read_sklearn
from tenfold.compiler.lowering.tables import trees

RELEASE = tuple(map(int, sklearn.__version__.split(".")[:2]))
FEW = {"n_estimators": 4, "random_state": 0}
HISTOGRAM = {"max_iter": 3, "min_samples_leaf": 4}
MODELS = [
    ("classes", True, DecisionTreeClassifier(random_state=0)),
    ("real", True, DecisionTreeRegressor(max_depth=1)),
    ("real", False, DecisionTreeRegressor(min_samples_split=1000)),
    ("several", True, ExtraTreeRegressor(random_state=0)),
    ("binary", True, ensemble.RandomForestClassifier(**FEW)),
    ("several", True, ensemble.RandomForestRegressor(max_depth=2, **FEW)),
    ("classes", True, ensemble.ExtraTreesClassifier(class_weight="balanced", **FEW)),
    ("classes", False, ensemble.GradientBoostingClassifier(**FEW)),
    ("binary", False, ensemble.GradientBoostingClassifier(loss="exponential", **FEW)),
    ("real", False, ensemble.GradientBoostingRegressor(loss="huber", init="zero", **FEW)),
    ("classes", True, ensemble.HistGradientBoostingClassifier(**HISTOGRAM)),
    ("positive", True, ensemble.HistGradientBoostingRegressor(loss="poisson", **HISTOGRAM)),
]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """On tables this small, OpenMP's threads only wait for each other."""
    with threadpool_limits(1):
        yield


@pytest.mark.parametrize(("kind", "gaps", "model"), MODELS, ids=lambda x: str(x)[:24])
def test_models(kind, gaps, model):
    # Extra trees take NaN from release 1.6 on.
    gaps = gaps and ("Extra" not in type(model).__name__ or RELEASE >= (1, 6))
    (x, score), (unseen, _) = people(80, 0, gaps), people(60, 1, gaps)
    unseen.loc[:5, "dose"] = np.nan if gaps else 0.0
    assert_same(fit(model, x[NUMBERS], target(kind, score)), x[:20], unseen[NUMBERS])


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [pre.StandardScaler(), SimpleImputer(add_indicator=True), pre.MinMaxScaler(clip=True)],
        [SimpleImputer(), pre.StandardScaler(), PCA(3)],
    ],
)
def test_after_pipeline_steps(steps):
    (x, score), (unseen, _) = people(80, 0, gaps=True), people(60, 1, gaps=True)
    unseen.loc[:3, "city"] = "Bonn"
    text = SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((make_pipeline(*text), TEXT), remainder="passthrough")
    model = make_pipeline(columns, *steps, ensemble.RandomForestRegressor(max_depth=5, **FEW))
    traced = assert_same(fit(model, x, score), x[:20], unseen)
    discloses = any("projections" in sentence for sentence in traced.disclosures)
    assert discloses == any(isinstance(step, PCA) for step in steps)


def test_histogram_boosting_on_many_categories():
    random = np.random.default_rng(0)
    codes, noise = random.integers(45, size=400), random.normal(size=400)
    x = pd.DataFrame({"noise": noise, "code": pd.Categorical([f"c{code}" for code in codes])})
    x.loc[::9, "code"] = np.nan
    seen = codes < 40
    model = ensemble.HistGradientBoostingRegressor(categorical_features=["code"], **HISTOGRAM)
    assert_same(fit(model, x[seen], (np.sin(codes) + noise / 4)[seen]), x[:10], x[:150])


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("wide", [False, True])
def test_the_floats_around_each_threshold(scaled, wide):
    x = np.array([-1e6, -3.3, -1e-3, 1e-3, 0.7, 0.700001, 41, 5e4])[:, None]
    boosted = ensemble.HistGradientBoostingRegressor(max_iter=1, min_samples_leaf=1)
    tree = boosted if wide else DecisionTreeRegressor()
    scaler = pre.RobustScaler(with_centering=scaled, with_scaling=scaled)
    model = fit(make_pipeline(scaler, tree), x, np.arange(8.0))
    # Bisects to the two neighbouring doubles at which scikit-learn's own answer changes.
    low, high = x[:-1], x[1:]
    for _ in range(70):
        middle = (low + high) / 2
        same = (model.predict(middle) == model.predict(low))[:, None]
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    assert (model.predict(low) != model.predict(high)).sum() >= 5
    assert_same(model, x, np.vstack([low, high, [[0.0], [-0.0], [5e-324], [-1e30], [1e30]]]))


def test_refusals(monkeypatch):
    x, score = people(40, 0)
    model = fit(ensemble.GradientBoostingRegressor(**FEW), x[["dose"]], score)
    with pytest.raises(tenfold.RangeError, match="'dose' of row 0 is missing"):
        read_sklearn(model, x.assign(dose=np.nan))
    with pytest.raises(tenfold.RangeError, match="too large for float32"):
        read_sklearn(model, x.assign(dose=1e60))
    monkeypatch.setattr(trees, "MAX_SPLITS", 10)
    with pytest.raises(tenfold.UnsupportedError, match="fewer or smaller trees"):
        read_sklearn(model, x)


def test_a_forest_encrypted_breaks_ties_as_scikit_learn_does():
    (x, score), (unseen, _) = people(24, 0, gaps=True), people(200, 1, gaps=True)
    x, unseen = x[NUMBERS], unseen[NUMBERS]
    model = fit(ensemble.RandomForestClassifier(2, random_state=0), x, target("binary", score))
    # One sample is enough, since no range depends on it.
    compiled, expected = tenfold.compile(model, x[:1]), model.predict_proba(unseen)
    np.testing.assert_allclose(compiled.simulate(unseen), expected, atol=1e-9)
    rows = [np.flatnonzero(expected[:, 0] == share)[0] for share in (0.5, 0.0)]
    result = encrypted(compiled, unseen.iloc[rows])
    np.testing.assert_allclose(result, expected[rows], atol=2**-14)
    assert list(compiled.spec.labels(result)) == ["no", "yes"]
    assert list(compiled.spec.labels([[0.5 - 1e-6, 0.5 + 1e-6]])) == ["no"]


def test_fifty_trees_on_breast_cancer():
    x = pd.read_csv(shared_file("data/breast_cancer.csv"))
    y = x.pop("target")
    model = fit(ensemble.RandomForestClassifier(50, random_state=0), x[::2], y[::2])
    assert_same(model, x[:10], x[1::2])
