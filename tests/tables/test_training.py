"""Fits on encrypted tables, against scikit-learn's on the same rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import tenfold
from frames import Outsourced, insecure_ring
from tenfold.tables import LinearRegression, LogisticRegression, Ridge, gram

pytestmark = [pytest.mark.usefixtures("tiny_ring"), pytest.mark.filterwarnings("error")]
FEATURES = ["age", "income", "dose", "smokes"]


@pytest.fixture(scope="module")
def trial():
    random, rows = np.random.default_rng(0), 500
    age = random.integers(20, 80, rows)
    frame = pd.DataFrame(
        {
            "age": age,
            "income": 1e6 + 300 * age + random.normal(0, 5000, rows),
            "dose": random.uniform(0, 0.5, rows).round(3),
            "smokes": random.random(rows) < 0.3,
            "sex": random.choice(["F", "M"], rows),
        }
    )
    odds = (age - 55) / 12 - (frame.income - 1.015e6) / 9000 + 3 * frame.dose + frame.smokes - 1
    frame["cost"] = 100 * odds + random.normal(0, 30, rows)
    frame["state"] = np.where(random.random(rows) < 1 / (1 + np.exp(-odds)), "ill", "well")
    frame.loc[::11, "dose"] = np.nan
    with insecure_ring():
        return Outsourced(frame, training=True)


@pytest.mark.parametrize(
    ("name", "options", "target"),
    [
        ("LinearRegression", {}, "cost"),
        ("LinearRegression", {"fit_intercept": False}, "cost"),
        ("Ridge", {"alpha": 30}, ["cost", "income"]),
    ],
)
def test_least_squares_equals_scikit_learns(trial, name, options, target):
    own = getattr(tenfold.tables, name)(**options)
    got = trial.ask(lambda t: own.fit(t[t.sex == "F"][FEATURES], t[target]))
    rows = trial.frame.query("sex == 'F'").dropna()
    expected = getattr(linear_model, name)(**options)
    # Its default would take the small units of the dose for a dependence among the features.
    expected.tol = 1e-14
    expected.fit(rows[FEATURES], rows[target])
    assert type(got) is type(expected)
    np.testing.assert_allclose(got.coef_, expected.coef_, rtol=1e-5, atol=1e-4 * (name == "Ridge"))
    np.testing.assert_allclose(
        got.predict(rows[FEATURES]), expected.predict(rows[FEATURES]), atol=1e-3
    )


def test_features_that_depend_on_one_another_get_the_shortest_solution(trial):
    def design(t):
        return t[["age"]].assign(twice=t.age * 2, f=t.sex == "F", m=t.sex == "M", none=t.age > 99)

    got = trial.ask(lambda t: LinearRegression().fit(design(t), t.cost))
    expected = linear_model.LinearRegression().fit(design(trial.frame), trial.frame.cost)
    np.testing.assert_allclose(got.coef_, expected.coef_, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "design"),
    [
        ({}, lambda t: t[FEATURES]),
        ({"C": 0.05}, lambda t: t.assign(male=t.sex == "M")[t.age > 30][[*FEATURES, "male"]]),
        ({"C": np.inf}, lambda t: t[["age"]].assign(dose=t.dose.fillna(0.25))),
    ],
)
def test_logistic_regression_is_near_scikit_learns(trial, options, design):
    got = trial.ask(lambda t: LogisticRegression(**options).fit(design(t), t.state))
    rows = design(trial.frame).dropna()
    centred = rows - rows.mean()
    expected = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10, **options)
    expected.fit(centred, trial.frame.state[rows.index])
    assert got.classes_.tolist() == ["ill", "well"]
    np.testing.assert_allclose(got.predict_proba(rows), expected.predict_proba(centred), atol=0.01)
    assert np.mean(got.predict(rows) == expected.predict(centred)) > 0.99


def _fit_all(X, y, **options):
    both = Outsourced(pd.DataFrame(X).assign(y=y), training=True)
    return both.ask(lambda t: LogisticRegression(**options).fit(t.drop(columns="y"), t.y))


def _noisy_classes(count):
    random = np.random.default_rng(0)
    X = random.normal(size=(250, count))
    return X, X.sum(axis=1) + random.logistic(size=250) > 0


@pytest.mark.parametrize(("features", "rows"), [(3, 1), (1, 5)])
def test_far_rows_that_stall_the_fit_warn(features, rows):
    X, y = _noisy_classes(features)
    X[np.flatnonzero(y)[:rows], 0] = 9999
    with pytest.warns(ConvergenceWarning, match="outliers"):
        _fit_all(X, y)


def test_with_no_penalty_units_do_not_matter():
    (X, y), units = _noisy_classes(2), [1e-6, 1e6]
    expected = linear_model.LogisticRegression(C=1e12, tol=1e-10).fit(X, y)
    np.testing.assert_allclose(_fit_all(X * units, y, C=np.inf).coef_ * units, expected.coef_, 0.01)


def test_separable_classes_warn(trial):
    with pytest.warns(ConvergenceWarning, match="not converged"):
        trial.ask(lambda t: LogisticRegression(penalty=None).fit(t[["age", "dose"]], t.age > 50))


@pytest.mark.parametrize(
    ("fit", "words"),
    [
        (lambda t: Ridge().fit(t[["age", "sex"]], t.cost), "condition for each category"),
        (lambda t: Ridge().fit(t.age, t.cost), "encrypted table"),
        (lambda t: Ridge().fit(t[t.age > 99][["age"]], t.cost), "no row"),
        (lambda t: Ridge().fit(t[["age"]], t[t.smokes].cost), "filtered differently"),
        (lambda t: Ridge(-1), "alpha"),
        (lambda t: Ridge().predict(t), "Decrypt"),
        (lambda t: LogisticRegression(penalty="l1"), "l1"),
        (lambda t: LogisticRegression().fit(t[["dose"]], t.age), "two classes"),
        (lambda t: LogisticRegression().fit(t[["dose"]], t.cost > 0), "comparison of.*cost"),
        (lambda t: LogisticRegression().fit(t[t.smokes][["age"]], t.smokes), "one class"),
        (lambda t: LogisticRegression().fit(t[t.age > 99][["age"]], t.smokes), "no row"),
    ],
)
def test_what_cannot_be_fitted_is_refused(trial, fit, words):
    with pytest.raises(tenfold.Error, match=words):
        trial.ask(fit)


def test_logistic_regression_needs_its_room(clinic):
    with pytest.raises(tenfold.UnsupportedError, match="training=True"):
        LogisticRegression().fit(clinic.table[["age"]], clinic.table.ill)


@pytest.mark.parametrize(("rows", "count"), [(16, 2), (256, 3), (32, 8), (256, 16), (64, 9)])
def test_normal_equations_of_any_width(rows, count):
    context, random = tenfold.Context(4, 20, 256, tiles=False), np.random.default_rng(0)
    X, y, mask = (
        random.normal(size=(rows, count)),
        random.normal(size=rows),
        random.random(rows) < 0.7,
    )
    *columns, label, flags = (context.encrypt(x) for x in (*X.T, y, mask * 1.0))
    matrix, vector = map(context.decrypt, gram.normal_equations(columns, label, flags, 0.1))
    X = np.pad(X, [(0, 0), (0, gram.width(count) - count)])[mask]
    np.testing.assert_allclose(matrix, X.T @ X / 10, atol=1e-4)
    np.testing.assert_allclose(vector, X.T @ y[mask] / 10, atol=1e-4)
