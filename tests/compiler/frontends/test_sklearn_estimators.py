"""Naive Bayes, kernels, clusters, neighbours and isolation, against their own predictions."""

import numpy as np
import pytest
from sklearn import naive_bayes, svm
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.datasets import load_digits
from sklearn.ensemble import IsolationForest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OrdinalEncoder

import tenfold
from estimators import (
    NUMBERS,
    TEXT,
    assert_encrypted,
    assert_same,
    assert_same_scaled,
    evaluate,
    fit,
    people,
    reviews,
    scaled,
    target,
)
from tenfold.compiler.frontends.sklearn.reader import read_sklearn

pytestmark = pytest.mark.filterwarnings("ignore:this model discloses its training data")
MODELS = [
    *((kind, naive_bayes.GaussianNB()) for kind in ("binary", "classes")),
    ("classes", naive_bayes.BernoulliNB(binarize=0.3)),
    *(("binary", svm.SVC(kernel=kernel)) for kernel in ("rbf", "poly", "sigmoid")),
    ("binary", svm.SVC(probability=True, random_state=0)),
    ("classes", svm.SVC(gamma=3.0)),
    ("classes", svm.SVC(kernel="linear", break_ties=True)),
    ("classes", svm.NuSVC(kernel="poly", degree=2, coef0=1, decision_function_shape="ovo")),
    ("real", svm.SVR()),
    ("real", svm.NuSVR(kernel="poly", degree=5)),
    ("real", svm.OneClassSVM(nu=0.2)),
    ("real", KMeans(4, random_state=0)),
    ("real", MiniBatchKMeans(2, random_state=0)),
    ("binary", KNeighborsClassifier(4)),
    ("classes", KNeighborsClassifier(weights="distance")),
    ("real", KNeighborsRegressor(1)),
    ("several", KNeighborsRegressor(weights="distance")),
    ("real", IsolationForest(n_estimators=3, max_samples=16, random_state=0)),
    ("real", IsolationForest(n_estimators=3, max_features=2, contamination=0.1, random_state=0)),
]


@pytest.mark.parametrize(("kind", "model"), MODELS, ids=lambda x: str(x)[:40])
def test_models(kind, model):
    assert_same_scaled(model, kind)


@pytest.mark.parametrize(
    "steps",
    [
        (CountVectorizer(), naive_bayes.MultinomialNB()),
        (TfidfVectorizer(), naive_bayes.ComplementNB(norm=True)),
        (CountVectorizer(), naive_bayes.BernoulliNB()),
        (TfidfVectorizer(), svm.SVC()),
        (TfidfVectorizer(ngram_range=(1, 3)), KMeans(3, random_state=0)),
    ],
    ids=lambda x: str(x[1]),
)
def test_texts(steps):
    (texts, score), (unseen, _) = reviews(60, 0), reviews(40, 1)
    assert_same(fit(make_pipeline(*steps), texts, target("classes", score)), texts, unseen)


def test_tiny_weights_keep_their_labels_encrypted():
    (texts, score), (unseen, _) = reviews(200, 0), reviews(40, 1)
    steps = TfidfVectorizer(ngram_range=(1, 2)), naive_bayes.ComplementNB(norm=True)
    model = fit(make_pipeline(*steps), texts, target("classes", score))
    assert_encrypted(model, texts, [*unseen, ""], rows=41)


def test_categorical_bayes():
    (x, score), (unseen, _) = people(150, 0), people(50, 1)
    for first, columns in [
        (OrdinalEncoder(), TEXT),
        (KBinsDiscretizer(encode="ordinal"), NUMBERS),
        ("passthrough", ["age"]),
    ]:
        steps = first, naive_bayes.CategoricalNB(min_categories=90 if len(columns) == 1 else None)
        model = fit(make_pipeline(*steps), x[columns], target("classes", score))
        traced = assert_same(model, x[columns], unseen[columns])
    with pytest.raises(tenfold.RangeError, match="'age' of row 0"):
        evaluate(traced, unseen.assign(age=90))


def test_isolation_with_gaps():
    (x, _), (unseen, _) = people(90, 0, gaps=True), people(90, 1, gaps=True)
    try:
        model = IsolationForest(n_estimators=3, random_state=0).fit(x[NUMBERS])
    except ValueError:
        pytest.skip("gaps came with release 1.6")
    assert_same(model, x, unseen[NUMBERS])


def test_labels_that_do_not_follow_from_the_probabilities_are_refused():
    model, x, unseen = scaled(svm.SVC(kernel="linear", probability=True, random_state=0), "classes")
    compiled = tenfold.compile(model, x)
    np.testing.assert_allclose(compiled.simulate(unseen), model.predict_proba(unseen), atol=1e-9)
    with pytest.raises(tenfold.UnsupportedError, match="does not follow from its probabilities"):
        compiled.spec.labels(compiled.simulate(unseen))


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("classes", naive_bayes.GaussianNB()),
        ("binary", naive_bayes.BernoulliNB()),
        ("classes", svm.SVC()),
        ("real", svm.SVR(kernel="poly")),
        ("real", KMeans(3, random_state=0)),
        ("classes", KNeighborsClassifier()),
        ("real", KNeighborsRegressor(weights="distance")),
    ],
    ids=lambda x: str(x)[:24],
)
def test_encrypted(kind, model):
    assert_encrypted(*scaled(model, kind))


def test_isolation_encrypted(tiny_ring):
    assert_encrypted(
        *scaled(IsolationForest(n_estimators=3, max_samples=16, random_state=0), "real")
    )


def test_models_that_are_out_of_reach_say_how_to_fit_them():
    x, y = load_digits(return_X_y=True)
    with pytest.raises(tenfold.RangeError, match="var_smoothing=1e-6"):
        tenfold.compile(naive_bayes.GaussianNB().fit(x, y), x)
    model = naive_bayes.GaussianNB(var_smoothing=1e-6).fit(x[:1500], y[:1500])
    assert_encrypted(model, x[:1500], x[1500:])
    with pytest.raises(tenfold.UnsupportedError, match=r"degree .* StandardScaler"):
        read_sklearn(svm.SVC(gamma=50).fit(x[:30], y[:30]), x[:30])


def test_a_gaussian_kernel_takes_outliers():
    model, x, unseen = scaled(svm.OneClassSVM(nu=0.1), "real")
    compiled, far = tenfold.compile(model, x), x.mean(axis=0) + 6 * (unseen - x.mean(axis=0))
    far = far[np.abs(model[0].transform(far)).max(axis=1) < 25]
    result, error = compiled.simulate(far), compiled.spec.outputs[0].error
    assert np.abs(result - model.decision_function(far)).max() <= error <= 2**-9


def test_neighbours_warn_of_what_they_disclose_and_of_ties():
    x = np.random.default_rng(0).integers(4, size=(200, 2)).astype(float)
    model = KNeighborsClassifier().fit(x, np.arange(200) % 3)
    with pytest.warns(UserWarning, match="discloses its training data|tie") as caught:
        traced = read_sklearn(model, x)
    assert len(caught) == 2
    assert any("whole training set" in line for line in traced.disclosures)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (KNeighborsClassifier(p=1), "only Euclidean"),
        (svm.SVC(kernel=lambda a, b: a @ b.T), "is code"),
        (naive_bayes.GaussianNB(priors=[0, 1]), "prior above zero"),
    ],
)
def test_refusals(model, cause):
    with pytest.raises(tenfold.UnsupportedError, match=cause):
        read_sklearn(*scaled(model, "binary")[:2])


def test_too_many_neighbours_are_refused_with_their_cost():
    x = np.random.default_rng(0).normal(size=(70_000, 2))
    model = KNeighborsRegressor(algorithm="brute").fit(x, x[:, 0])
    with pytest.raises(tenfold.UnsupportedError, match=r"70,000 training rows.* MB.*an MLP"):
        read_sklearn(model, x[:9])
