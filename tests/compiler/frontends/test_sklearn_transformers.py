"""scikit-learn's curves, bins, splines, norms and vectorisers, against their own pipelines."""

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.feature_extraction import text
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import tenfold
from commands import Desk, ok, read_csv, write_csv
from estimators import NUMBERS, assert_same, encrypted, evaluate, fit, people, reviews, target
from tenfold.compiler.frontends.sklearn.reader import read_sklearn

STEPS = {
    "quantiles": lambda: [pre.QuantileTransformer(n_quantiles=30)],
    "normal": lambda: [
        pre.StandardScaler(),
        pre.QuantileTransformer(n_quantiles=30, output_distribution="normal"),
    ],
    "yeo-johnson": lambda: [pre.RobustScaler(), pre.PowerTransformer()],
    "box-cox": lambda: [pre.MinMaxScaler((1, 9), clip=True), pre.PowerTransformer("box-cox")],
    "one-hot bins": lambda: [pre.KBinsDiscretizer(4)],
    "ordinal bins": lambda: [pre.StandardScaler(), pre.KBinsDiscretizer(5, encode="ordinal")],
    "binary": lambda: [pre.Binarizer(threshold=2.0)],
    "l2": lambda: [pre.StandardScaler(), pre.Normalizer()],
    "max": lambda: [pre.Normalizer("max"), pre.StandardScaler()],
    "splines": lambda: [pre.SplineTransformer()],
    "linear splines": lambda: [pre.SplineTransformer(extrapolation="linear", include_bias=False)],
    "periodic": lambda: [pre.SplineTransformer(degree=2, extrapolation="periodic")],
    "continued": lambda: [pre.SplineTransformer(degree=1, extrapolation="continue")],
    "clip": lambda: [pre.MinMaxScaler(clip=True)],
    "projected": lambda: [pre.QuantileTransformer(n_quantiles=9), PCA(3), pre.PowerTransformer()],
}
MODELS = {
    "linear": Ridge,
    "network": lambda: MLPRegressor(hidden_layer_sizes=(3,), max_iter=3, random_state=0),
    "trees": lambda: GradientBoostingRegressor(n_estimators=4, random_state=0),
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("steps", STEPS)
def test_transformers(steps, model):
    (x, score), (unseen, _) = people(90, 0), people(150, 1)
    x, unseen = x[NUMBERS].to_numpy(), unseen[NUMBERS].to_numpy()
    pipeline = fit(make_pipeline(*STEPS[steps](), MODELS[model]()), x, score)
    rows = np.vstack([unseen, 1.5 * unseen[:20], 0.5 * unseen[:20], x])
    assert_same(pipeline, x[:40], rows)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("model", [Ridge(), DecisionTreeRegressor(max_depth=5, random_state=0)])
@pytest.mark.parametrize("options", [{}, {"encode": "ordinal"}, {"dtype": np.float32}])
def test_rows_on_the_edges_of_bins(options, model, dtype):
    x, score = people(200, 0)
    x, bins = x[["income", "dose"]].to_numpy(), pre.KBinsDiscretizer(7, **options)
    pipeline = fit(make_pipeline(bins, model), x, score)
    edges = np.stack(bins.bin_edges_, axis=1).astype(dtype)
    rows = np.vstack([edges, *(np.nextafter(edges, dtype(end)) for end in (-np.inf, np.inf))])
    result = evaluate(read_sklearn(pipeline, x), rows)[0]
    np.testing.assert_allclose(result, pipeline.predict(rows), atol=1e-5)


@pytest.mark.parametrize("curve", [pre.QuantileTransformer(n_quantiles=20), pre.PowerTransformer()])
def test_curves_keep_gaps(curve):
    (x, score), (unseen, _) = people(120, 0, gaps=True), people(100, 1, gaps=True)
    for steps in (
        (curve, SimpleImputer(add_indicator=True), Ridge()),
        (SimpleImputer(), curve, Ridge()),
        (curve, HistGradientBoostingRegressor(max_iter=3)),
    ):
        assert_same(fit(make_pipeline(*steps), x[NUMBERS], score), x, unseen[NUMBERS])


def test_a_curve_before_trees_stays_on_the_server():
    x, score = people(90, 0)
    ranks = pre.QuantileTransformer(n_quantiles=20)
    for model, shown in ((DecisionTreeRegressor(max_depth=3), False), (Ridge(), True)):
        traced = read_sklearn(fit(make_pipeline(ranks, model), x[NUMBERS], score), x)
        assert ("Quantiles" in traced.interface) == shown
        assert any("quantiles" in sentence for sentence in traced.disclosures) == shown


@pytest.mark.parametrize("model", [Ridge(), DecisionTreeRegressor(max_depth=3)])
@pytest.mark.parametrize(
    ("step", "cell"),
    [
        (pre.PowerTransformer("box-cox"), 0.0),
        (pre.KBinsDiscretizer(3), np.nan),
        (pre.Binarizer(threshold=40), np.nan),
        (pre.Normalizer(), np.nan),
        (pre.SplineTransformer(extrapolation="error"), 1e9),
    ],
)
def test_what_a_transformer_refuses_is_refused(step, cell, model):
    x, score = people(60, 0)
    x = x[["age", "income"]]
    traced = read_sklearn(fit(make_pipeline(step, model), x, score), x)
    with pytest.raises(tenfold.RangeError, match="row 0"):
        evaluate(traced, x[:1].assign(age=cell))


ODD_TEXTS = [
    "",
    " \t\n",
    "İSTANBUL ΟΔΟΣ Straße ǅ ﬁne café cafe\u0301 naïve",
    "好的 电影 very\xa0good\u2003film\x1cbad\x85plot 👍🏽 ٣٤ ½ x² a_b don't",
    "GOOD!!! good,good... the the the\r\nbad-plot \x00 end",
    "good " * 200,
]
VECTORISERS = [
    text.CountVectorizer(),
    text.CountVectorizer(ngram_range=(1, 3), stop_words="english", binary=True),
    text.CountVectorizer(lowercase=False, token_pattern=r"[^\s,]+", strip_accents="ascii"),
    text.CountVectorizer(analyzer="char", ngram_range=(1, 2)),
    text.TfidfVectorizer(),
    text.TfidfVectorizer(sublinear_tf=True, norm="l1", strip_accents="unicode", min_df=2),
    text.TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), norm=None),
    text.HashingVectorizer(n_features=64),
    text.HashingVectorizer(n_features=50, analyzer="char", norm=None, binary=True),
    make_pipeline(text.CountVectorizer(), text.TfidfTransformer(use_idf=False)),
    make_pipeline(text.TfidfVectorizer(), TruncatedSVD(4, random_state=0), pre.Normalizer()),
]


@pytest.mark.parametrize("vectoriser", VECTORISERS, ids=lambda x: str(x)[:40])
def test_vectorisers(vectoriser):
    (texts, score), (unseen, _) = reviews(60, 0), reviews(40, 1)
    known, score = [*texts, *ODD_TEXTS], np.append(score, np.arange(len(ODD_TEXTS)))
    model = fit(make_pipeline(vectoriser, LogisticRegression()), known, target("classes", score))
    assert_same(model, texts, [*unseen, *ODD_TEXTS, *(x.swapcase() for x in ODD_TEXTS)])


@pytest.mark.parametrize("model", MODELS)
def test_text_beside_numbers(model):
    (x, score), (unseen, _) = people(80, 0), people(50, 1)
    (texts, more), (fresh, _) = reviews(80, 0), reviews(50, 1)
    columns = make_column_transformer(
        (text.TfidfVectorizer(), "note"), (pre.StandardScaler(), NUMBERS)
    )
    x, unseen = x.assign(note=texts), unseen.assign(note=fresh)
    assert_same(fit(make_pipeline(columns, MODELS[model]()), x, score + 3 * more), x, unseen)


def test_text_encrypted():
    (texts, score), (unseen, _) = reviews(150, 0), reviews(3, 1)
    steps = text.TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression()
    model = fit(make_pipeline(*steps), texts, target("binary", score))
    compiled, unseen = tenfold.compile(model, pd.Series(texts, name="note")), [*unseen, *ODD_TEXTS]
    np.testing.assert_allclose(
        encrypted(compiled, unseen), model.predict_proba(unseen), atol=2**-11
    )
    assert "whole vocabulary" in repr(compiled.report())
    table = pd.DataFrame({"id": 1, "note": unseen})
    np.testing.assert_allclose(compiled.simulate(table), model.predict_proba(unseen), atol=1e-9)
    with pytest.raises(tenfold.Error, match="row 1"):
        compiled.simulate(["good", None])
    with pytest.raises(tenfold.ShapeError, match=r"\[text\]"):
        compiled.simulate("good")


def test_the_command_line_reads_texts_as_they_are(tmp_path):
    texts, score = reviews(60, 0)
    unseen = ["NA", "", "10", "010", "1,5", 'good, "fine"\nplot', "电 影", "Total"]
    model = make_pipeline(text.CountVectorizer(analyzer="char"), Ridge())
    fit(model, [*texts, *unseen], np.append(score, range(len(unseen))))
    desk = Desk(tmp_path, tenfold.compile(model, pd.Series(texts, name="note"))).keygen()
    rows = write_csv(tmp_path / "rows.csv", [["id", "note"], *enumerate(unseen)])
    ok("decrypt", desk.key, desk.answer(rows), "-o", tmp_path / "results.csv")
    result = [float(row[-1]) for row in read_csv(tmp_path / "results.csv")[1:]]
    np.testing.assert_allclose(result, model.predict(unseen), atol=desk.spec.outputs[0].error)


def test_splines_and_ranks_encrypted():
    (x, score), (unseen, _) = people(150, 0), people(3, 1)
    columns = make_column_transformer(
        (pre.SplineTransformer(), ["age"]),
        (pre.QuantileTransformer(n_quantiles=50), ["income"]),
        (pre.KBinsDiscretizer(4), ["dose"]),
    )
    model = fit(make_pipeline(columns, LogisticRegression()), x, target("binary", score))
    result = encrypted(tenfold.compile(model, x), unseen)
    np.testing.assert_allclose(result, model.predict_proba(unseen), atol=2**-11)


@pytest.mark.parametrize(
    ("vectoriser", "cause"),
    [
        (text.CountVectorizer(tokenizer=str.split), "its own tokenizer"),
        (text.CountVectorizer(token_pattern=r"\w+(?=\s)"), "look-around"),
        (text.HashingVectorizer(), "n_features=2"),
    ],
)
def test_vectorisers_that_are_refused(vectoriser, cause):
    texts, score = reviews(10, 0)
    model = fit(make_pipeline(vectoriser, Ridge(max_iter=1)), texts, score)
    with pytest.raises(tenfold.UnsupportedError, match=cause):
        read_sklearn(model, texts)
