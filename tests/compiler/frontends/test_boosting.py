"""XGBoost, LightGBM and CatBoost, each against its own predictions."""

import codecs
import gzip
import json
import pickle
import re

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.sparse import csr_matrix
from scipy.special import softmax
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import tenfold
from tenfold.compiler.frontends.boosting import trial
from tenfold.compiler.frontends.choice import read_model
from tenfold.model.steps import Interface

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

ROWS = 300
RANDOM = np.random.default_rng(0)
X = np.round(RANDOM.normal(size=(ROWS, 4)) * [1, 10, 1, 100], 1) + np.array([0, 0, 0, 500])
X[RANDOM.random(ROWS) < 0.3, 2] = 0
SCORE = X[:, 0] + X[:, 1] / 10 + (X[:, 2] == 0) * 2 + (X[:, 3] > 520)
X[RANDOM.random(ROWS) < 0.15, 1] = np.nan
TWO, THREE = (SCORE > 1).astype(int), np.digitize(SCORE, [0, 2])
COUNTS = RANDOM.poisson(np.exp(SCORE / 3)) + 1

TOWNS = ["Ayr", "Bath", "Cork", "Deal", "Ely"]
FRAME = pd.DataFrame(
    {
        "net pay": X[:, 0],
        "town": pd.Categorical(RANDOM.choice(TOWNS, ROWS)),
        "rooms": pd.Categorical(RANDOM.choice([3, 7, 9], ROWS)),
        "size": pd.Categorical(RANDOM.choice(["s", "l"], ROWS), ["s", "l"], ordered=True),
        "age": X[:, 1],
    }
)
LIKED = (FRAME["town"].isin(["Bath", "Ely"]) ^ (FRAME["rooms"] == 7)) | (X[:, 0] > 1)
LIKED = np.where(LIKED | ((FRAME["size"] == "l") & (X[:, 0] < -1)), "yes", "no")
LABELLED = ["town", "rooms", "size"]

XGB = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}
LGB = {"n_estimators": 4, "num_leaves": 7, "n_jobs": 1, "verbose": -1, "min_data_per_group": 5}
CAT = {"iterations": 4, "depth": 3, "thread_count": 1, "verbose": 0, "allow_writing_files": False}


def read(model, samples):
    """The model as Tenfold reads it, as a function of a table."""
    traced = read_model(model, samples)
    interface = Interface.loads(traced.interface)
    return lambda table: interface.finish(traced.graph.results(interface.table.encode(table)))[0]


def answer(model, table):
    return getattr(model, "predict_proba", model.predict)(table)


def assert_same(ours, theirs):
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=2e-6)


def thresholds(model):
    """Pairs of a feature and a number, from each library's own description of its trees."""
    if isinstance(model, catboost.CatBoost):
        return [(i, x) for i, own in model.get_borders().items() for x in own]
    if isinstance(model, lightgbm.LGBMModel):
        table = model.booster_.trees_to_dataframe().dropna(subset="split_feature")
        return [(int(x.split_feature[-1]), x.threshold) for x in table.itertuples()]
    learner = json.loads(model.get_booster().save_raw("json"))["learner"]["gradient_booster"]
    trees = learner.get("gbtree", learner)["model"]["trees"]
    pairs = (zip(x["split_indices"], x["split_conditions"], strict=True) for x in trees)
    return [(i, float(np.float32(x))) for own in pairs for i, x in own if i < X.shape[1]]


def hard_rows(model):
    """Rows on each threshold, a float or a double beside it, and with gaps and markers."""
    cells = [(i, x) for i in range(4) for x in (np.nan, 0.0, -0.0, 1e-36, -1e-50, -999, -999.00001)]
    for feature, value in set(thresholds(model)):
        if abs(value) < 1e30:
            near = [np.nextafter(kind(value), kind(side)) for kind in (np.float32, np.float64)
                    for side in (-np.inf, np.inf)]  # fmt: skip
            cells += [(feature, x) for x in (value, *near)] * 3
    rows = X[np.random.default_rng(1).integers(ROWS, size=len(cells))]
    rows[np.arange(len(cells)), [i for i, _ in cells]] = [x for _, x in cells]
    return rows


MARKED = np.where(np.isnan(X), -999, X)
PAIR = np.stack([SCORE, X[:, 0]], axis=1)
NUMERIC = {
    "xgboost": (xgboost.XGBClassifier(**XGB), X, TWO),
    "xgboost, classes": (xgboost.XGBClassifier(**XGB), X, THREE),
    "xgboost, labels": (xgboost.XGBClassifier(**XGB), X, np.c_[TWO, X[:, 0] > 0]),
    "xgboost, marker": (xgboost.XGBClassifier(**XGB, missing=-999), MARKED, TWO),
    "xgboost, pruned": (xgboost.XGBRegressor(**XGB, tree_method="exact", gamma=9), X, SCORE),
    "xgboost, dart": (xgboost.XGBRegressor(**XGB, booster="dart", rate_drop=0.6), X, SCORE),
    "xgboost, forest": (xgboost.XGBRFClassifier(**XGB), X, THREE),
    "xgboost, poisson": (xgboost.XGBRegressor(**XGB, objective="count:poisson"), X, COUNTS),
    "xgboost, gamma": (xgboost.XGBRegressor(**XGB, objective="reg:gamma"), X, COUNTS),
    "xgboost, targets": (xgboost.XGBRegressor(**XGB), X, PAIR),
    "xgboost, vectors": (xgboost.XGBRegressor(**XGB, multi_strategy="multi_output_tree"), X, PAIR),
    "lightgbm": (lightgbm.LGBMClassifier(**LGB), X, TWO),
    "lightgbm, sigmoid": (lightgbm.LGBMClassifier(**LGB, sigmoid=0.5), X, TWO),
    "lightgbm, classes": (lightgbm.LGBMClassifier(**LGB), X, np.array(["a", "b", "c"])[THREE]),
    "lightgbm, one against all": (lightgbm.LGBMClassifier(**LGB, objective="ova"), X, THREE),
    "lightgbm, zeros": (lightgbm.LGBMRegressor(**LGB, zero_as_missing=True), X, SCORE),
    "lightgbm, no gaps": (lightgbm.LGBMRegressor(**LGB, use_missing=False), X, SCORE),
    "lightgbm, tweedie": (lightgbm.LGBMRegressor(**LGB, objective="tweedie"), X, COUNTS),
    "lightgbm, forest": (
        lightgbm.LGBMClassifier(**LGB, boosting_type="rf", subsample=0.7, subsample_freq=1),
        X,
        TWO,
    ),
    "catboost": (catboost.CatBoostClassifier(**CAT), X, TWO),
    "catboost, classes": (catboost.CatBoostClassifier(**CAT), X, np.array(["a", "b", "c"])[THREE]),
    "catboost, one against all": (
        catboost.CatBoostClassifier(**CAT, loss_function="MultiClassOneVsAll"),
        X,
        THREE,
    ),
    "catboost, high gaps": (catboost.CatBoostRegressor(**CAT, nan_mode="Max"), X, SCORE),
    "catboost, uneven": (catboost.CatBoostRegressor(**CAT, grow_policy="Lossguide"), X, SCORE),
    "catboost, poisson": (catboost.CatBoostRegressor(**CAT, loss_function="Poisson"), X, COUNTS),
    "catboost, targets": (catboost.CatBoostRegressor(**CAT, loss_function="MultiRMSE"), X, PAIR),
}


@pytest.mark.parametrize("name", NUMERIC)
def test_hard_rows_get_the_library_s_answer(name):
    model, table, target = NUMERIC[name]
    ours, rows = read(model.fit(table, target), table[:100]), hard_rows(model)
    for typed in (rows, rows.astype(np.float32)):
        assert_same(ours(typed), answer(model, typed))


@pytest.mark.parametrize("name", ["xgboost", "lightgbm, classes", "catboost, poisson"])
def test_encrypted(name):
    fitted, table, target = NUMERIC[name]
    model, rows = tenfold.compile(fitted.fit(table, target), table), hard_rows(fitted)[-2:]
    client = tenfold.Client(model.spec)
    server = tenfold.Server(model, client.evaluation_keys())
    result = client.decrypt(server.run(client.encrypt(rows)))
    np.testing.assert_allclose(result, answer(fitted, rows), rtol=1e-3, atol=1e-3)
    if hasattr(fitted, "predict_proba"):
        assert list(model.spec.labels(result)) == list(fitted.predict(rows))


def test_an_estimator_stops_at_its_best_iteration_and_a_booster_does_not():
    options = XGB | {"n_estimators": 30, "learning_rate": 1, "early_stopping_rounds": 2}
    model = xgboost.XGBRegressor(**options)
    model.fit(X[:60], SCORE[:60], eval_set=[(X[60:], SCORE[60:])], verbose=False)
    booster = model.get_booster()
    assert model.best_iteration + 1 < booster.num_boosted_rounds()
    assert_same(read(model, X)(X), model.predict(X))
    assert_same(read(booster, X)(X), booster.predict(xgboost.DMatrix(X)))


def test_a_booster_of_classes_gives_probabilities():
    matrix = xgboost.DMatrix(X, THREE)
    booster = xgboost.train({"objective": "multi:softmax", "num_class": 3}, matrix, 2)
    assert_same(read(booster, X)(X), softmax(booster.predict(matrix, output_margin=True), axis=1))


def labelled(library, **options):
    if library is xgboost:
        model = xgboost.XGBClassifier(**XGB, enable_categorical=True, **options)
        return model.fit(FRAME, LIKED == "yes")
    if library is lightgbm:
        return lightgbm.LGBMClassifier(**LGB, **options).fit(FRAME, LIKED)
    return catboost.CatBoostClassifier(**CAT, cat_features=LABELLED, **options).fit(FRAME, LIKED)


@pytest.mark.parametrize(
    ("library", "options"),
    [
        (xgboost, {}),
        (lightgbm, {}),
        (catboost, {}),
        (catboost, {"one_hot_max_size": 9}),
        (catboost, {"max_ctr_complexity": 3}),
        (catboost, {"max_ctr_complexity": 3, "grow_policy": "Depthwise"}),
    ],
)
@pytest.mark.parametrize("as_text", [False, True])
def test_categories(library, options, as_text):
    model = labelled(library, **options)
    plain = FRAME.astype({"town": object, "rooms": int, "size": object})
    # LightGBM does not record that an ordered column was categorical.
    ours = read(model, plain.astype(dict.fromkeys(LABELLED * (library is lightgbm), "category"))
                if as_text else FRAME)  # fmt: skip
    assert_same(ours(plain), model.predict_proba(FRAME))
    assert_same(ours(FRAME), model.predict_proba(FRAME))


@pytest.mark.parametrize("library", [xgboost, lightgbm, catboost])
@pytest.mark.parametrize("cell", ["York", None])
def test_unseen_and_missing_categories(library, cell):
    model, rows = labelled(library), FRAME[:40].copy()
    rows["town"] = pd.Categorical([cell] * 40, TOWNS + ["York"] * bool(cell))
    ours = read(model, FRAME)
    if (library, cell) in [(xgboost, "York"), (catboost, None)]:
        with pytest.raises((xgboost.core.XGBoostError, catboost.CatBoostError)):
            model.predict_proba(rows)
        with pytest.raises(tenfold.RangeError, match="'town'"):
            ours(rows)
    else:
        assert_same(ours(rows), model.predict_proba(rows))


def test_a_category_that_catboost_may_know_and_the_samples_lack_is_refused():
    model, plain = labelled(catboost), FRAME.astype({"town": object})
    ours, others = read(model, plain[plain["town"] != "Bath"]), plain[plain["town"] == "Ely"]
    assert_same(ours(others), model.predict_proba(others))
    with pytest.raises(tenfold.RangeError, match="'town'"):
        ours(plain[plain["town"] == "Bath"])


def test_xgboost_with_labels_beyond_ascii():
    frame = FRAME.assign(town=FRAME["town"].cat.rename_categories({"Cork": "Côrk"}))
    model = xgboost.XGBClassifier(**XGB, enable_categorical=True).fit(frame, LIKED == "yes")
    assert_same(read(model, frame)(frame), model.predict_proba(frame))


@pytest.mark.parametrize("library", [xgboost, lightgbm])
def test_categories_as_codes(library):
    table = np.c_[X[:, 0], FRAME["town"].cat.codes * 20]
    if library is xgboost:
        model = xgboost.XGBClassifier(**XGB, enable_categorical=True, feature_types=["q", "c"])
        model.fit(table, LIKED == "yes")
    else:
        model = lightgbm.LGBMClassifier(**LGB).fit(table, LIKED, categorical_feature=[1])
    odd = [np.nan, -1, -0.5, 0.5, 1, 19.9, 20.5, 80.5, 81, 5000]
    rows = np.vstack([table, *(np.c_[X[:20, 0], np.full(20, code)] for code in odd)])
    assert_same(read(model, table)(rows), model.predict_proba(rows))


@pytest.mark.parametrize("sparse", [0, 1])
@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost"])
def test_in_a_pipeline(name, sparse):
    frame = FRAME.assign(zeros=X[:, 2]).astype({"town": object})
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town", "rooms"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), ["net pay", "age"]),
        ("passthrough", ["zeros"]),
        sparse_threshold=sparse,
    )
    last = type(NUMERIC[name][0])(**NUMERIC[name][0].get_params())
    model = make_pipeline(columns, last).fit(frame, TWO ^ (LIKED == "yes"))
    assert model[0].sparse_output_ == sparse
    rows = pd.concat([frame, frame[:30].assign(town="York", zeros=0.0)])
    assert_same(read(model, frame)(rows), model.predict_proba(rows))


def test_what_a_sparse_matrix_leaves_out_is_a_gap_to_xgboost():
    table = np.nan_to_num(X)
    model = xgboost.XGBClassifier(**XGB).fit(csr_matrix(table), TWO)
    assert not np.allclose(model.predict_proba(table), model.predict_proba(csr_matrix(table)))
    for given, other in ((table, csr_matrix(table)), (csr_matrix(table), table)):
        ours = read(model, given)
        assert_same(ours(given), model.predict_proba(given))
        with pytest.raises(tenfold.FormatError, match="as the samples were"):
            ours(other)


def test_a_zero_that_a_sparse_matrix_stores_is_not_taken_for_a_gap():
    table = csr_matrix(np.nan_to_num(X))
    model, stored = xgboost.XGBClassifier(**XGB).fit(table, TWO), table.copy()
    stored.data[(stored.indices == 2) & (np.arange(stored.nnz) >= stored.indptr[5])] = 0
    assert not np.allclose(
        model.predict_proba(stored), model.predict_proba(csr_matrix(stored.toarray()))
    )
    with pytest.raises(tenfold.RangeError, match=r"column 2 of row \d+ .* eliminate_zeros"):
        read(model, table)(stored)
    other = lightgbm.LGBMClassifier(**LGB).fit(table, TWO)
    assert_same(read(other, table)(stored), other.predict_proba(stored))


@pytest.mark.parametrize("form", [np.asarray, lambda x: pd.DataFrame(x, columns=["a", "b"])])
@pytest.mark.parametrize("name", ["xgboost, pruned", "lightgbm, no gaps", "catboost, high gaps"])
def test_integers_that_float32_cannot_hold(name, form):
    steps = np.random.default_rng(2).integers(0, 400, (ROWS, 2))
    table, rows = (x * [1, -1] + [2**28, -(2**27)] for x in (steps, np.arange(400)[:, None]))
    model = type(NUMERIC[name][0])(**NUMERIC[name][0].get_params())
    model.fit(form(table), (steps // 70 % 2).sum(axis=1) * 9.0)
    assert_same(read(model, form(table))(form(rows)), model.predict(form(rows)))


def test_a_search_is_its_best_model():
    search = GridSearchCV(lightgbm.LGBMClassifier(**LGB), {"num_leaves": [3, 5]}, cv=2)
    assert_same(read(search.fit(FRAME, LIKED), FRAME)(FRAME), search.predict_proba(FRAME))


def saved(library, path):
    """What the file at `path` must predict for `FRAME`."""
    model = labelled(library)
    if library is lightgbm:
        model.booster_.save_model(path)
        return model.booster_.predict(FRAME)
    model.save_model(path, **{"format": path.suffix[1:]} if library is catboost else {})
    return model.predict_proba(FRAME)


FILES = [
    (xgboost, "json"),
    (xgboost, "ubj"),
    (lightgbm, "txt"),
    (catboost, "cbm"),
    (catboost, "json"),
]


@pytest.mark.parametrize(("library", "suffix"), FILES)
def test_saved_files(library, suffix, tmp_path, monkeypatch):
    expected = saved(library, path := tmp_path / f"model.{suffix}")
    data = path.read_bytes()
    # A trial takes seconds. The command line's tests put whole files through it.
    monkeypatch.setattr(trial, "fault", lambda name, data: None)
    from_windows = [codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n")] * (suffix in ("json", "txt"))
    for source in (path, str(path), data, *from_windows):
        assert_same(read(source, FRAME)(FRAME), expected)
    # XGBoost reads past the end of a binary file, which only a trial is safe from.
    for length in (len(data) // 4, len(data) // 2, len(data) - 30) * (suffix != "ubj"):
        with pytest.raises((tenfold.FormatError, ValueError, catboost.CatBoostError)):
            trial.library_named(library.__name__).load(data[:length])


@pytest.mark.parametrize("library", [xgboost, lightgbm, catboost])
def test_files_that_another_program_has_written_again(library, tmp_path, monkeypatch):
    monkeypatch.setattr(trial, "fault", lambda name, data: None)
    expected, frame = saved(library, path := tmp_path / "model.json"), FRAME
    if library is lightgbm:
        text = path.read_text().replace("\n", " \r")
    else:
        frame = FRAME.rename(columns={"age": "âge"})
        stored = json.loads(path.read_text().replace('"age"', '"âge"'))
        text = json.dumps(dict(reversed(stored.items())), indent=1)
    assert_same(read(text.encode(), frame)(frame), expected)


def test_a_truncated_file(tmp_path):
    saved(xgboost, path := tmp_path / "model.ubj")
    with pytest.raises(tenfold.FormatError, match="XGBoost cannot read this file"):
        read(path.read_bytes()[:2000], FRAME)


def test_a_file_that_crashes_its_library(tmp_path):
    saved(xgboost, path := tmp_path / "model.json")
    data = re.sub(rb'(?<="parents":\[2147483647,)0', b"700000000", path.read_bytes(), count=1)
    with pytest.raises(tenfold.FormatError, match=r"XGBoost cannot read this file \(it crashes"):
        read(data, FRAME)


@pytest.mark.parametrize(
    ("library", "field", "value", "cause"),
    [
        (xgboost, rb'"right_children":\[', b"1", "do not form a tree"),
        (xgboost, rb'"tree_info":\[', b"5", "an output that the model does not have"),
        (xgboost, rb'"sorted_idx":\[', b"-7", "index of categories"),
        (lightgbm, rb"left_child=", b"0", "do not form a tree"),
        (lightgbm, rb"right_child=", b"999", "do not form a tree"),
        (lightgbm, rb"split_feature=", b"77", "a feature that the model does not have"),
    ],
)
def test_damaged_trees_are_never_run(library, field, value, cause, tmp_path):
    saved(library, path := tmp_path / "model.json")
    data = re.sub(rb"(%b)-?\d+" % field, rb"\g<1>" + value, path.read_bytes(), count=1)
    with pytest.raises(tenfold.FormatError, match=cause):
        read(trial.library_named(library.__name__).load(data), FRAME)


def test_files_that_are_mistaken_for_saved_models(tmp_path):
    booster, other = labelled(xgboost).get_booster(), labelled(lightgbm).booster_
    booster.dump_model(tmp_path / "dump.txt")
    booster.dump_model(tmp_path / "dump.json", dump_format="json")
    lightgbm.Dataset(X, TWO, params={"verbose": -1}).save_binary(tmp_path / "data.bin")
    for source, cause in [
        (pickle.dumps(booster), "a pickle"),
        (gzip.compress(booster.save_raw()), "compressed"),
        (tmp_path / "dump.txt", "XGBoost's dump_model"),
        (tmp_path / "dump.json", "XGBoost's dump_model"),
        (booster.save_config().encode(), "save_config"),
        (json.dumps(other.dump_model()).encode(), "LightGBM's dump_model"),
        (other.model_to_string().encode("utf-16"), "UTF-16"),
        (tmp_path / "data.bin", "a data set"),
    ]:
        with pytest.raises(tenfold.FormatError, match=f"{cause}.* the save_model of"):
            read(source, FRAME)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (xgboost.XGBRegressor(n_estimators=2, booster="gblinear"), "gblinear"),
        (lightgbm.LGBMRegressor(**LGB, linear_tree=True), "linear_tree=False"),
        (lightgbm.LGBMRegressor(**LGB, reg_sqrt=True), "reg_sqrt"),
        (catboost.CatBoostRegressor(**CAT, loss_function="RMSEWithUncertainty"), "Use RMSE"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(tenfold.FormatError, match="not fitted"):
        read(model, X)
    with pytest.raises(tenfold.UnsupportedError, match=message):
        read(model.fit(X, COUNTS), X)
