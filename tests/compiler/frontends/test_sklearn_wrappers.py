"""Estimators that are made of others, against their own predictions."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn import ensemble, model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier

import tenfold
from commands import Desk, ok, read_csv, write_csv
from estimators import (
    NUMBERS,
    TEXT,
    assert_encrypted,
    assert_same,
    assert_same_scaled,
    encrypted,
    evaluate,
    fit,
    people,
    reviews,
    scaled,
    target,
)
from tenfold.compiler.frontends.sklearn.reader import read_sklearn

SMALL = {"n_estimators": 3, "max_depth": 2, "random_state": 0}
LINEAR, MARGIN = LogisticRegression(), LinearSVC()
FOREST = ensemble.RandomForestClassifier(**SMALL)
BOOSTED = ensemble.GradientBoostingClassifier(**SMALL)
NETWORK = MLPClassifier((3,), max_iter=20, random_state=0)
TREE = DecisionTreeRegressor(max_depth=3, random_state=0)
MIXED = [
    ("linear", LINEAR),
    ("forest", FOREST),
    ("dropped", "drop"),
    ("xgboost", XGBClassifier(**SMALL, n_jobs=1)),
    ("lightgbm", LGBMClassifier(**SMALL, n_jobs=1, verbose=-1)),
]
SMOOTH = [("linear", LINEAR), ("margin", MARGIN), ("bayes", GaussianNB())]
REGRESSORS = [("linear", Ridge()), ("tree", TREE)]
BAG = {"n_estimators": 3, "max_features": 3, "bootstrap_features": True, "random_state": 0}
CLASSIFIERS = [
    *(
        CalibratedClassifierCV(member, method=method, cv=2)
        for member in (MARGIN, FOREST, GaussianNB())
        for method in ("sigmoid", "isotonic")
    ),
    CalibratedClassifierCV(SVC(), cv=2, ensemble=False),
    CalibratedClassifierCV(MIXED[-1][1], cv=2),
    ensemble.VotingClassifier(MIXED, voting="soft", weights=[1, 2, 9, 3, 0.5]),
    ensemble.VotingClassifier([("a", NETWORK), ("b", BOOSTED)], voting="soft"),
    ensemble.BaggingClassifier(DecisionTreeClassifier(max_depth=3), **BAG),
    ensemble.BaggingClassifier(LINEAR, **BAG),
    ensemble.BaggingClassifier(MARGIN, **BAG),
    ensemble.StackingClassifier(MIXED, cv=2),
    ensemble.StackingClassifier(SMOOTH, cv=2, passthrough=True),
    ensemble.StackingClassifier(SMOOTH, BOOSTED, cv=2),
    ensemble.StackingClassifier(SMOOTH, make_pipeline(StandardScaler(), NETWORK), cv=2),
    ensemble.StackingClassifier(SMOOTH, MARGIN, cv=2, stack_method="predict"),
    *(OneVsRestClassifier(member) for member in (LINEAR, MARGIN, FOREST, BOOSTED, NETWORK)),
    *(OneVsOneClassifier(member) for member in (MARGIN, GaussianNB())),
]
OTHERS = [
    ("real", ensemble.VotingRegressor(REGRESSORS, weights=[3, 1])),
    ("positive", ensemble.VotingRegressor([*REGRESSORS, ("counts", PoissonRegressor())])),
    ("real", ensemble.BaggingRegressor(TREE, **BAG)),
    ("real", ensemble.StackingRegressor(REGRESSORS, cv=2, passthrough=True)),
    ("real", ensemble.StackingRegressor(REGRESSORS[:1], TREE, cv=2)),
    ("several", MultiOutputRegressor(TREE)),
    ("labels", OneVsRestClassifier(LINEAR)),
    ("labels", OneVsRestClassifier(MARGIN)),
    ("labels", OneVsRestClassifier(FOREST)),
]


def name(model):
    return " ".join(str(model).split())[:48]


@pytest.mark.parametrize("kind", ["binary", "classes"])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=name)
def test_classifiers(model, kind):
    assert_same_scaled(model, kind, exact="xgboost" not in model.get_params())


@pytest.mark.parametrize(("kind", "model"), OTHERS, ids=name)
def test_regressors_and_several_labels(kind, model):
    assert_same_scaled(model, kind)


@pytest.mark.skipif(
    "temperature" not in str(CalibratedClassifierCV.__doc__), reason="it came with release 1.8"
)
@pytest.mark.parametrize("kind", ["binary", "indices"])
@pytest.mark.parametrize("member", [MARGIN, FOREST], ids=name)
def test_temperature(member, kind):
    # The fit takes numeric labels for columns, so a label of 10 would read past its scores.
    assert_same_scaled(CalibratedClassifierCV(member, method="temperature", cv=2), kind)


@pytest.mark.parametrize("kind", ["binary", "classes"])
def test_hard_voting_gives_the_shares_of_the_votes(kind):
    members = [*SMOOTH, ("forest", FOREST), ("kernel", SVC())]
    model, x, unseen = scaled(ensemble.VotingClassifier(members, weights=[1, 1, 2, 1, 1]), kind)
    shares, labels = evaluate(read_sklearn(model, x), unseen)
    np.testing.assert_array_equal(labels, model.predict(unseen))
    votes = [np.bincount(row, [1, 1, 2, 1, 1], shares.shape[1]) for row in model.transform(unseen)]
    np.testing.assert_allclose(shares, np.divide(votes, 6))


@pytest.mark.skipif(
    not hasattr(model_selection, "FixedThresholdClassifier"), reason="it came with release 1.5"
)
@pytest.mark.parametrize(
    ("member", "options"),
    [
        (LINEAR, {"threshold": 0.2}),
        (LINEAR, {"threshold": 0.2, "pos_label": "no"}),
        (LINEAR, {"threshold": 1.0, "pos_label": "no", "response_method": "decision_function"}),
        (MARGIN, {"threshold": -0.5}),
        (MARGIN, {"threshold": 0.3, "pos_label": "no"}),
        (ensemble.RandomForestClassifier(4, random_state=0), {}),
        (ensemble.RandomForestClassifier(4, random_state=0), {"threshold": 0.25 + 2.0**-54}),
        (ensemble.RandomForestClassifier(4, random_state=0), {"pos_label": "no"}),
        (CalibratedClassifierCV(MARGIN, cv=2), {"threshold": 0.7}),
        (LINEAR, None),
        (FOREST, None),
    ],
    ids=name,
)
def test_thresholds(member, options):
    if options is None:
        assert_same_scaled(model_selection.TunedThresholdClassifierCV(member, cv=2), "binary")
    else:
        assert_same_scaled(model_selection.FixedThresholdClassifier(member, **options), "binary")


@pytest.mark.skipif(not hasattr(model_selection, "FixedThresholdClassifier"), reason="as above")
def test_a_threshold_around_a_fitted_model():
    model, x, unseen = scaled(LINEAR, "binary")
    assert_same(model_selection.FixedThresholdClassifier(model, threshold=0.2), x, unseen)


def test_a_steep_curve_after_sums_in_float32(tiny_ring):
    x, score = people(3000, 0)
    boosted = XGBClassifier(n_estimators=12, max_depth=3, n_jobs=1)
    model = CalibratedClassifierCV(boosted, method="isotonic", cv=2, ensemble=False)
    model, x = fit(model, x[NUMBERS], score > 2), x[NUMBERS]
    compiled = tenfold.compile(model, x)
    error = np.abs(compiled.simulate(x) - model.predict_proba(x)).max()
    assert error <= compiled.spec.outputs[0].error < 0.1


def test_members_with_pipelines_of_their_own():
    (x, score), (unseen, _) = people(120, 0, gaps=True), people(80, 1, gaps=True)
    encoded = make_column_transformer((SimpleImputer(), NUMBERS), (OneHotEncoder(), TEXT))
    numbers = make_column_transformer(("passthrough", NUMBERS))
    members = [
        ("linear", make_pipeline(encoded, StandardScaler(), LINEAR)),
        ("filled", make_pipeline(encoded, BOOSTED)),
        ("gaps", make_pipeline(numbers, ensemble.HistGradientBoostingClassifier(max_iter=2))),
    ]
    model = ensemble.VotingClassifier(members, voting="soft")
    assert_same(fit(model, x, target("binary", score)), x, unseen)


def test_members_that_read_text():
    (texts, score), (unseen, _) = reviews(60, 0), reviews(30, 1)
    model = CalibratedClassifierCV(make_pipeline(TfidfVectorizer(), MultinomialNB()), cv=2)
    assert_same(fit(model, texts, target("binary", score)), texts, unseen)


def test_a_label_that_no_row_has():
    x, score = people(60, 0)
    y = np.column_stack([target("labels", score), np.zeros(60, int)])
    model = fit(make_pipeline(StandardScaler(), OneVsRestClassifier(LINEAR)), x[NUMBERS], y)
    assert_same(model, x, people(30, 1)[0][NUMBERS])


@pytest.mark.parametrize("member", [LINEAR, FOREST, MARGIN], ids=name)
def test_several_targets_encrypted(member, tiny_ring):
    (x, score), (unseen, _) = people(90, 0), people(3, 1)
    y = np.column_stack([target("binary", score), target("classes", score)])
    model = fit(make_pipeline(StandardScaler(), MultiOutputClassifier(member)), x[NUMBERS], y)
    compiled, unseen = tenfold.compile(model, x), unseen[NUMBERS]
    results = encrypted(compiled, unseen)
    np.testing.assert_array_equal(compiled.spec.labels(results), model.predict(unseen))
    if member is not MARGIN:
        for result, expected in zip(results, model.predict_proba(unseen), strict=True):
            np.testing.assert_allclose(result, expected, atol=2**-11)
    masked = compiled.simulate(unseen.assign(age=[np.inf, 30, 40]), errors="mask")
    assert compiled.spec.labels(masked).mask.tolist() == [[True] * 2, [False] * 2, [False] * 2]
    with pytest.raises(tenfold.ShapeError, match="Give what decrypt returned"):
        compiled.spec.labels(results[0])


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("binary", CalibratedClassifierCV(MARGIN, method="isotonic", cv=2)),
        ("binary", ensemble.VotingClassifier(MIXED, voting="soft")),
        ("classes", ensemble.StackingClassifier([*SMOOTH, ("forest", FOREST)], cv=2)),
        ("classes", ensemble.BaggingClassifier(MARGIN, **BAG)),
        ("classes", OneVsRestClassifier(FOREST)),
        ("several", MultiOutputRegressor(ensemble.VotingRegressor(REGRESSORS))),
    ],
    ids=name,
)
def test_encrypted(kind, model, tiny_ring):
    assert_encrypted(*scaled(model, kind))


@pytest.mark.parametrize(
    ("kind", "model", "header"),
    [
        ("binary", CalibratedClassifierCV(MARGIN, cv=2), "label probability_no probability_yes"),
        ("real", KMeans(2, random_state=0), "label distance_0 distance_1"),
        (
            "classes",
            SVC(kernel="linear", decision_function_shape="ovo"),
            "label score_0 score_1 score_2",
        ),
        (
            "labels",
            MultiOutputClassifier(LINEAR),
            "label_0 label_1 probability_0_0 probability_0_1 probability_1_0 probability_1_1",
        ),
    ],
    ids=name,
)
def test_the_command_line_names_the_results(kind, model, header, tmp_path):
    model, x, unseen = scaled(model, kind)
    desk, path = Desk(tmp_path, tenfold.compile(model, x)).keygen(), tmp_path / "results.csv"
    reply = desk.answer(write_csv(tmp_path / "rows.csv", unseen[:5].tolist()))
    ok("decrypt", desk.key, reply, "-o", path, "--names", "descriptive")
    names, *rows = read_csv(path)
    assert names == header.split()
    assert [row[0] for row in rows] == model.predict(unseen[:5]).reshape(5, -1)[:, 0].astype(
        str
    ).tolist()


def test_the_server_adds_up_what_is_linear():
    for kind, model, width in [
        ("real", ensemble.StackingRegressor(REGRESSORS, cv=2), 1),
        ("binary", ensemble.BaggingClassifier(DecisionTreeClassifier(max_depth=2), 5), 2),
        ("binary", ensemble.BaggingClassifier(LINEAR, 5), 5),
    ]:
        traced = read_sklearn(*scaled(model, kind)[:2])
        assert traced.graph.outputs[0].shape == (width,)
        assert any("scores apart" in line for line in traced.disclosures) == (width == 5)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (
            ensemble.VotingClassifier([("a", LINEAR), ("b", GaussianProcessClassifier())]),
            "GaussianProcessClassifier at 'votingclassifier/1': it is not supported",
        ),
        (ensemble.StackingClassifier(SMOOTH, SVC(), cv=2), "cannot run on the client"),
        (ensemble.StackingClassifier(SMOOTH, FOREST, cv=2, passthrough=True), "passthrough=False"),
    ],
    ids=name,
)
def test_refusals(model, cause):
    with pytest.raises(tenfold.UnsupportedError, match=cause):
        read_sklearn(*scaled(model, "binary")[:2])


def test_an_unfitted_wrapper():
    with pytest.raises(tenfold.FormatError, match="Call fit"):
        read_sklearn(ensemble.VotingClassifier(SMOOTH), np.ones((5, 2)))
