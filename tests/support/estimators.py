"""Seeded tables, and scikit-learn models held against their own predictions."""

import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tenfold
from tenfold.compiler.frontends.sklearn.reader import read_sklearn
from tenfold.compiler.frontends.sklearn.walk import last_step
from tenfold.model.steps import Interface, after

NUMBERS = ["age", "income", "dose", "visits"]
TEXT = ["city", "plan"]
WORDS = (
    "good Great, fine! café the a film plot was very Straße 电影 it's 10 of bad dull. AWFUL naïve"
)


def people(rows, seed, gaps=False):
    """Columns of very different sizes, and a score that depends on most of them."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.integers(18, 90, rows),
            "city": random.choice(["Oslo", "Lima", "Pune", "Apia"], rows, p=[0.5, 0.3, 0.15, 0.05]),
            "income": random.lognormal(10, 0.7, rows),
            "dose": random.normal(0, 0.01, rows),
            "plan": random.choice(["basic", "plus"], rows),
            "visits": random.poisson(2, rows).astype(float),
        }
    )
    score = frame.age / 20 + frame.dose * 100 + 2 * (frame.city == "Lima") - frame.income / 3e4
    if gaps:
        for name in ("income", "city", "visits"):
            frame[name] = frame[name].mask(random.random(rows) < 0.15)
    return frame, score.to_numpy() + random.normal(0, 0.3, rows)


def reviews(rows, seed):
    """Short texts, and a score that depends on their words."""
    random = np.random.default_rng(seed)
    words = np.array(WORDS.split())
    picks = [random.integers(len(words), size=random.integers(1, 12)) for _ in range(rows)]
    score = np.array([np.sum(own < 4) - np.sum(own > 14) for own in picks])
    return [" ".join(words[own]) for own in picks], score + random.normal(0, 0.3, rows)


def target(kind, score):
    if kind == "binary":
        return np.where(score > np.median(score), "yes", "no")
    if kind == "indices":
        return np.digitize(score, np.quantile(score, [0.3, 0.6]))
    if kind == "classes":
        return target("indices", score) * 10
    if kind == "labels":
        return np.stack([score > np.median(score), score % 1 > 0.5], axis=1).astype(int)
    several = np.stack([score, score**2], axis=1)
    return {"real": score, "positive": np.exp(score / 4), "several": several}[kind]


def fit(estimator, x, y):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return estimator.fit(x, y)


def own_results(estimator, x):
    names = ["predict_proba", "decision_function", "predict"]
    if hasattr(last_step(estimator), "cluster_centers_"):
        names = ["transform"]
    return next(getattr(estimator, name) for name in names if hasattr(estimator, name))(x)


def evaluate(traced, x):
    """The client's steps around the graph, with no parameters chosen."""
    interface, graph = Interface.loads(traced.interface), traced.graph
    scores = graph.evaluate(interface.table.encode(x))[graph.outputs[0].node]
    result = interface.finish([scores])[0]
    return result, after.run(interface.labels, result)


def assert_same(estimator, samples, unseen, exact=True):
    """Unless it is `exact`, the estimator computes in float32."""
    traced = read_sklearn(estimator, samples)
    result, labels = evaluate(traced, unseen)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected, predictions = own_results(estimator, unseen), estimator.predict(unseen)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(result, expected, rtol=1e-8, atol=1e-9 if exact else 1e-6)
    assert bool(traced.classify) == (traced.task == "classification")
    if traced.classify:
        np.testing.assert_array_equal(labels, predictions)
    return traced


def scaled(model, kind):
    """The model fitted after a scaler, its samples, and other rows, of which some lie far out."""
    (x, score), (unseen, _) = people(90, 0), people(80, 1)
    x, unseen = x[NUMBERS].to_numpy(), unseen[NUMBERS].to_numpy()
    pipeline = fit(make_pipeline(StandardScaler(), clone(model)), x, target(kind, score))
    return pipeline, x, np.vstack([unseen, 2 * unseen[:20] - x.mean(axis=0)])


def assert_same_scaled(model, kind, exact=True):
    return assert_same(*scaled(model, kind), exact)


def assert_encrypted(estimator, samples, unseen, rows=2):
    """The result is within the default error, and the stated one, and the labels are the same."""
    compiled, unseen = tenfold.compile(estimator, samples), unseen[:rows]
    result, expected = encrypted(compiled, unseen), own_results(estimator, unseen)
    spread = 1 if hasattr(estimator, "predict_proba") else np.ptp(own_results(estimator, samples))
    assert np.abs(result - expected).max() <= min(2**-11 * spread, compiled.spec.outputs[0].error)
    if compiled.spec.classes is not None:
        np.testing.assert_array_equal(compiled.spec.labels(result), estimator.predict(unseen))


def encrypted(model, x):
    client = tenfold.Client(tenfold.load(model.spec.to_bytes()))
    server = tenfold.Server(model, client.evaluation_keys())
    return client.decrypt(server.run(client.encrypt(x)))
