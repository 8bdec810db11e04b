"""statsmodels' regressions and formulas, against their own predictions."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.genmod import families
from statsmodels.genmod.families import links

import tenfold
from estimators import encrypted, evaluate, people
from tenfold.compiler.frontends.choice import read_model

pytestmark = pytest.mark.filterwarnings("ignore:::statsmodels")
SCALE = 10


def table(rows, seed):
    x, score = people(rows, seed)
    random = np.random.default_rng(seed)
    return x.assign(
        real=score,
        ill=(score + random.normal(0, 3, rows) > 4).astype(int),
        count=random.poisson(np.exp(score / 4)),
        cost=20 + score + random.random(rows),
        kind=np.digitize(score + random.normal(0, 2, rows), [1, 3]),
        old=x.age > 60,
        group=x.city.astype("category"),
        **{"blood pressure": random.normal(120, 10, rows)},
    )


TRAIN, UNSEEN = table(300, 0), table(100, 1)


def assert_same(results, samples, unseen):
    result = evaluate(read_model(results, samples), unseen)[0]
    np.testing.assert_allclose(result, results.predict(unseen), rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "y", "options"),
    [
        (sm.OLS, "real", {}),
        (sm.WLS, "real", {"weights": TRAIN.age}),
        (sm.RLM, "real", {}),
        (sm.QuantReg, "real", {}),
        (sm.Logit, "ill", {}),
        (sm.Probit, "ill", {}),
        (sm.MNLogit, "kind", {}),
        (sm.Poisson, "count", {"exposure": TRAIN.age}),
        (sm.NegativeBinomial, "count", {}),
        (sm.GEE, "count", {"groups": TRAIN.city, "family": families.Poisson()}),
        (sm.GLM, "count", {"family": families.Poisson(links.Sqrt())}),
        (sm.GLM, "count", {"family": families.Tweedie(var_power=1.5)}),
        (sm.GLM, "cost", {"family": families.Gamma()}),
        (sm.GLM, "cost", {"family": families.InverseGaussian()}),
        *(
            (sm.GLM, "ill", {"family": families.Binomial(link())})
            for link in (links.Logit, links.Probit, links.Cauchy, links.CLogLog, links.LogLog)
        ),
    ],
)
def test_models(kind, y, options):
    x, unseen = (sm.add_constant(own[["age", "dose", "visits"]]) for own in (TRAIN, UNSEEN))
    assert_same(kind(TRAIN[y], x, **options).fit(), x, unseen)


def test_arrays_a_penalty_and_data_that_was_removed():
    x, unseen = (own[["age", "dose"]].to_numpy() for own in (TRAIN, UNSEEN))
    assert_same(sm.OLS(TRAIN.real.to_numpy(), x).fit_regularized(alpha=0.01), x, unseen)
    results = sm.Logit(TRAIN.ill.to_numpy(), x).fit()
    results.remove_data()
    assert_same(results, x, unseen)


@pytest.mark.parametrize(
    "formula",
    [
        "age + city + old + group:dose",
        "0 + C(city, Treatment('Oslo')) * C(plan, Sum) * dose",
        "np.log(income) + I(age**2) + standardize(age):center(dose) + C(kind, Poly)",
        "I((age - 40) / SCALE + visits * dose) + np.sqrt(2 * visits + age) + Q('blood pressure')",
        "I(-age) + I(visits**0.5) + np.log1p(age / 3):city",
    ],
)
def test_formulas(formula):
    assert_same(smf.ols(f"real ~ {formula}", TRAIN).fit(), TRAIN[:50], UNSEEN)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: smf.logit("ill ~ age * plan + np.log(income)", TRAIN).fit(disp=0),
        lambda: smf.glm("cost ~ age + city", TRAIN, family=families.Gamma()).fit(),
    ],
)
def test_encrypted(fit):
    results, unseen = fit(), UNSEEN[:3]
    compiled = tenfold.compile(results, TRAIN)
    error = np.abs(encrypted(compiled, unseen) - results.predict(unseen)).max()
    assert error <= min(compiled.spec.outputs[0].error, 2**-11 * np.ptp(results.predict(TRAIN)))
    with pytest.raises(tenfold.RangeError, match="of row 0 is a category"):
        compiled.simulate(unseen.assign(plan="gold", city="Rome"))


@pytest.mark.parametrize("term", ["bs(age, df=4)", "I(dose / age)", "I(age > 50)"])
def test_terms_that_are_refused(term):
    with pytest.raises(tenfold.UnsupportedError, match="Make anything else a column"):
        read_model(smf.ols(f"real ~ {term}", TRAIN).fit(), TRAIN)


def test_mistakes():
    model = smf.ols("real ~ age + dose", TRAIN)
    with pytest.raises(tenfold.FormatError, match="not fitted"):
        read_model(model, TRAIN)
    with pytest.raises(tenfold.ShapeError, match="lack the column 'dose'"):
        read_model(model.fit(), TRAIN[["age"]])
    with pytest.raises(tenfold.ShapeError, match="DataFrame"):
        read_model(model.fit(), np.ones((5, 2)))
    with pytest.raises(tenfold.UnsupportedError, match="MixedLM cannot be compiled"):
        read_model(smf.mixedlm("real ~ age", TRAIN, groups="city").fit(), TRAIN)
