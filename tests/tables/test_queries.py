"""Each query is run on an encrypted table and by pandas."""

import operator

import numpy as np
import pandas as pd
import pytest

import tenfold
from frames import Outsourced

CONDITIONS = [
    *["t.age >= 65", "t.age > 64.5", "t.age == 40", "t.age == 40.5", "t.age != 40", "65 <= t.age"],
    *["t.age < -1e300", "t.age < np.inf", "t.age > 10**30", "t.age <= np.nan", "t.age == 'x'"],
    *["np.float64(30) > t.bmi", "t.bmi != 26.1", "~(t.bmi > 25)", "t.bmi != np.nan"],
    *["t.bmi > 0.1 + 25.2", "t.income > 25000.005", "t.score >= 0", "t.score < 1 / 3"],
    *["t.visits != 2", "~(t.visits > 2)", "t.visits.isin([-2, 0, 1, 99])", "~t.visits.isin([1])"],
    *["t.sex == 'F'", "t.ward != 'C'", "t.ward == 'Z'", "t.ward >= 'Bz'", "t.shirt < 'large'"],
    *["t.ward.isin(['A', 'E', 'Z'])", "t.ward.isin(['A', np.nan])", "t.bmi.isin([26.1, np.nan])"],
    *["t.age.isin([])", "t.age.isin(range(20, 70, 3))", "t.age.isin(np.arange(30, 50))"],
    *["t.age.between(30, 40)", "t.bmi.between(22.5, 27.1, 'neither')", "t.age.between(50, 40)"],
    *["t.seen >= '2021-01-01'", "t.seen < pd.Timestamp('2020-06-01 12:00')", "t.seen.isna()"],
    *["t.ill", "~t.smokes", "t.ill == False", "t.smokes | t.ill", "~(t.smokes & (t.visits > 1))"],
    *["t.smokes ^ (t.age > 50)", "t.smokes.fillna(True)", "t.ill & True", "t.score.notna()"],
    "(t.age > 40) & (t.bmi < 30) & (t.sex == 'M') & ~t.ill & (t.ward != 'A')",
    "(t.age < 30) | (t.bmi > 30) | (t.ward == 'B')",
    "~((t.income > 20000) & (t.bmi > 25)) | (t.visits == 0)",
]

QUERIES = [
    *[f"t.bmi.{x}()" for x in ("count", "sum", "mean", "var", "std", "sem", "min", "max")],
    *[f"t[t.age > 50].{x}(numeric_only=True)" for x in ("sum", "mean", "var", "min", "corr")],
    *["t.count()", "t.isna().sum()", "t.dropna().age.size", "t.bmi.var(ddof=0)", "np.std(t.age)"],
    *["t.ill.any()", "(t.age > 17).all()", "t.ill.mean()", "t.smokes.sum()", "t.ill.max()"],
    *[
        "t.age.corr(t.bmi)",
        "t[['age', 'bmi', 'visits', 'ill']].cov()",
        "t.score.cov(t.income)",
        "t.seen.mean()",
        "t.seen.std()",
    ],
    *["(t.age * 2 - t.bmi / 3 + 1).mean()", "(t.age * t.visits).sum()", "(t.bmi**2).var()"],
    *["(100 - t.age).min()", "(-t.income).max()", "(t.score**3).sum()", "(t.age - t.age).var()"],
    *["(t.bmi * t.ill).sum()", "t.bmi.fillna(0).mean()", "(t.ill.astype(int) + t.smokes).sum()"],
    *["t.assign(z=t.age * t.bmi).groupby('sex').z.median()", "t.loc[t.ill, 'age'].mean()"],
    *["t.age[t.ill].sum()", "t[t.ill][t[t.ill].age > 50].bmi.mean()", "t.age.median()"],
    *["t.income.quantile([0, 0.1, 0.5, 1])", "t.score.quantile(0.9, 'lower')", "t.seen.min()"],
    *["t[['age', 'bmi']].quantile([0.25, 0.5])", "t[['age', 'bmi']].quantile(0.3)"],
    *["t.ward.min()", "t.shirt.max()", "t.visits.mode()", "t[['ward', 'income']].nunique()"],
    *["t.describe()", "t.ward.describe()", "t.ill.describe()", "t[t.ill].bmi.describe()"],
    *["t[['age', 'sex']].describe(include='all')", "t.age.agg(['min', 'mean', 'size'])"],
    *["t.agg({'age': 'max', 'bmi': 'mean'})", "t[['age', 'bmi']].agg(['sum', 'count'])"],
    *[f"t.{x}.value_counts()" for x in ("ward", "shirt", "age", "income", "smokes", "seen")],
    *["t.ward.value_counts(normalize=True, dropna=False)", "t.bmi.value_counts(bins=4)"],
    *["t.age.value_counts(bins=[18, 30, 50, 99])", "(t.age > 50).value_counts()"],
    *["np.histogram(t.age, [20, 30, 45.5, 90])", "np.histogram(t.income, 5)"],
    *["np.histogram(t.score.dropna(), 7, (-2, 2))", "np.histogram(t.age * 2, [0, 81, 500])"],
    *[f"t.groupby('ward').bmi.{x}()" for x in ("size", "sum", "std", "max", "median", "describe")],
    "t[t.age >= 65].groupby('sex')['bmi'].mean()",
    "t[(t.age > 30) & (t.bmi < 30)].groupby(['sex', 'ward'])[['bmi', 'score']].var()",
    "t.groupby(['shirt', 'ill', 'smokes']).size()",
    "t.groupby(['visits', 'ward'], dropna=False).income.max()",
    "t.groupby('shirt', observed=False).age.agg(['count', 'sum', 'mean', 'min'])",
    "t[['sex', 'age', 'seen']].groupby('sex').mean()",
    "t.groupby('sex').agg({'age': ['mean', 'max'], 'bmi': 'count'})",
    "t.groupby('sex').agg(oldest=('age', 'max'), n=('bmi', 'size'))",
    "t.groupby(t.age > 50).ill.mean()",
    "t.groupby('age').bmi.var()",
    *["t.groupby('sex')[['age', 'bmi']].corr()", "t.groupby(['sex', 'ill'])[['age', 'bmi']].cov()"],
    *["t[['sex', 'ill']].value_counts()", "t.value_counts('ward', normalize=True, dropna=False)"],
    *["t[t.age > 87].groupby('ward')[['ill', 'smokes']].agg(['any', 'all'])", "t.isna().any()"],
    "t.groupby('sex').ward.value_counts()",
    "t.groupby('sex').age.quantile([0.1, 0.9])",
    "t.groupby('ill')[['age', 'bmi']].quantile([0.1, 0.9])",
    *["t[t.age > 80]", "t[t.ill].seen", "t.age * t.bmi", "t.visits > 1"],
]

EMPTY = [
    *[f"t.bmi.{x}()" for x in ("count", "sum", "mean", "std", "min", "median", "describe")],
    *["t.income.max()", "t.seen.min()", "t.seen.mean()", "t.ward.value_counts()", "t.ill.all()"],
    *["t.groupby('sex').bmi.mean()", "t.groupby(['sex', 'ill']).visits.agg(['min', 'size'])"],
    "t[['sex', 'ill']].value_counts()",
    *[
        "t[['age', 'score']].corr()",
        "t.groupby('sex').ward.value_counts()",
        "t.ward.describe()",
        "t",
    ],
]


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_filter_selects_pandas_rows(clinic, condition):
    clinic.check(f"t[{condition}].age")


@pytest.mark.parametrize("query", QUERIES)
def test_a_query_gives_what_pandas_gives(clinic, query):
    clinic.check(query)


@pytest.mark.parametrize("query", EMPTY)
def test_an_empty_selection_gives_what_pandas_gives(clinic, query):
    clinic.check(f"(lambda t: {query})(t[(t.age > 60) & (t.age < 50)])")


def test_no_group_has_no_correlations(clinic):
    assert clinic.ask("t[t.age > 99].groupby('sex')[['age', 'bmi']].corr()").shape == (0, 2)


@pytest.mark.parametrize("count", [1, 2, 3, 5, 17, 100, 257, 7001, 70_001])
def test_comparisons_at_every_length_of_key(tiny_ring, count):
    random = np.random.default_rng(count)
    values = np.r_[0, count - 1, random.integers(0, count, 30)] - 3
    both = Outsourced(pd.DataFrame({"x": values}))
    tests = operator.lt, operator.le, operator.eq
    for constant in {*values[:3], *(values[:3] + 1), values[0] - 1, values[3] + 0.5}:
        both.check(lambda t, c=constant: t.assign(**{f.__name__: f(t.x, c) for f in tests}).sum())


def test_a_constant_selection_has_no_spread_and_no_correlation(clinic):
    same = f"t[t.bmi == {clinic.frame.bmi.mode()[0]}][['bmi', 'age']]"
    assert clinic.ask(f"{same}.bmi.count()") > 1
    assert clinic.ask(f"{same}.bmi.std()") == 0
    assert np.isnan(clinic.ask(f"{same}.corr()").loc["bmi", "age"])


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("t.age.cumsum()", "cumsum"),
        ("t.sort_values('age')", "sort_values"),
        ("t.groupby('sex').apply(len)", "apply"),
        ("t.age.mean().round()", "Decrypt it first"),
        ("t.age > t.bmi", "constant"),
        ("t.age + 1 > 3", "computed"),
        ("t.age / t.bmi", "division by a column"),
        ("t.age % 2", "%"),
        ("np.log(t.age)", "np.log"),
        ("t.age > 1 and t.ill", "&"),
        ("t[t.age]", "not a condition"),
        ("t[np.ones(300, bool)]", "condition"),
        ("t.mean()", "numeric_only"),
        ("t.age.mean(skipna=False)", "skipna"),
        ("t.corr('spearman')", "spearman"),
        ("t.age.agg('skew')", "skew"),
        ("t.groupby('income')", "4,096"),
        ("t.groupby('sex', sort=False)", "sort"),
        ("t.score.value_counts()", "decimals="),
        ("t.age > 'x'", "holds numbers"),
        ("t.seen > 3", "holds dates"),
        ("t.shirt > 'huge'", "no order"),
        ("t.seen > 'NaT'", "holds dates"),
        ("t.visits != pd.NA", "isna"),
        ("t.bmi.isin([None])", "isna"),
        ("t.ill + True", "between conditions"),
        ("t.age.mean() + 1", "Decrypt it first"),
        ("np.histogram(t.age, density=True)", "density"),
        ("np.histogram(t.age, weights=np.ones(300))", "weights"),
        ("len(t[t.ill])", "encrypted"),
        ("list(t.age)", "hidden"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(clinic, query, words):
    with pytest.raises(tenfold.UnsupportedError, match=words):
        clinic.ask(query)


def test_columns_must_exist_and_be_of_the_same_rows(clinic):
    with pytest.raises(tenfold.ShapeError, match="twice"):
        clinic.table.age.quantile([0.5, 0.5])
    with pytest.raises(KeyError, match="no column 'agee'"):
        clinic.table["agee"]
    with pytest.raises(tenfold.ShapeError, match="filtered differently"):
        clinic.ask("t[t.ill].age + t.age")
    with pytest.raises(tenfold.ShapeError, match="filtered differently"):
        clinic.ask("t[t[t.ill].age > 50]")


def test_too_deep_a_query_names_the_depth_that_serves(clinic):
    query = "t[(t.income > 20001.01) & (t.income < 40001.01) & (t.score > 0.1111)].score.median()"
    query = query.replace("].", " & (t.score < 1.1111) & (t.bmi > 20.1)].")
    with pytest.raises(tenfold.DepthError, match=r"median needs depth (\d)") as caught:
        clinic.ask(query)
    depth = int(str(caught.value).rpartition("depth=")[2][0])
    Outsourced(clinic.frame[["income", "score", "bmi"]], depth=depth).check(query)
