"""From a boosting library's saved file to a scored workbook, against the library itself."""

import catboost
import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import tenfold
from commands import Desk, ok, refused

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "net pay": np.where(RANDOM.random(200) < 0.2, np.nan, RANDOM.integers(900, 5000, 200) / 4),
        "town": pd.Categorical(RANDOM.choice(["Ayr", "Bath", "São Paulo"], 200)),
    }
)
LIKED = ((TABLE["net pay"] > 700) ^ (TABLE["town"] == "Bath")).astype(int)
WORDS = np.where(LIKED, "yes", "no")
SIZE = {"n_estimators": 2, "max_depth": 2}


def from_xgboost(path):
    model = xgboost.XGBClassifier(**SIZE, enable_categorical=True, n_jobs=1).fit(TABLE, LIKED)
    model.save_model(path)
    return model


def from_lightgbm(path):
    model = lightgbm.LGBMClassifier(**SIZE, min_data_per_group=5, n_jobs=1, verbose=-1)
    model.fit(TABLE, WORDS).booster_.save_model(path)
    return model


def from_catboost(path):
    options = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    model = catboost.CatBoostClassifier(**SIZE, cat_features=["town"], **options).fit(TABLE, WORDS)
    model.save_model(path)
    return model


def from_skl2onnx(path):
    first = make_column_transformer((SimpleImputer(), [0]), (OneHotEncoder(), [1]))
    table = TABLE.astype({"net pay": "f4", "town": object})
    model = make_pipeline(first, GradientBoostingClassifier(**SIZE)).fit(table, WORDS)
    onnx.save(skl2onnx.to_onnx(model, table[:1]), path)
    return model


@pytest.mark.parametrize(
    ("save", "name", "samples", "thresholds", "header"),
    [
        (from_xgboost, "m.ubj", "x.csv", "public", ["label", "probability_0", "probability_1"]),
        (from_lightgbm, "m.txt", "x.xlsx", "private", ["probability"]),
        (
            from_catboost,
            "m.cbm",
            "x.parquet",
            "public",
            ["label", "probability_no", "probability_yes"],
        ),
        (
            from_skl2onnx,
            "m.onnx",
            "x.csv",
            "private",
            ["label", "probability_no", "probability_yes"],
        ),
    ],
)
def test_a_saved_file_scores_a_workbook(save, name, samples, thresholds, header, tmp_path):
    fitted, desk, samples = save(tmp_path / name), Desk(tmp_path), tmp_path / samples
    write = {".csv": "to_csv", ".xlsx": "to_excel", ".parquet": "to_parquet"}[samples.suffix]
    getattr(TABLE.assign(liked=WORDS), write)(samples, index=False)
    ok(
        "compile",
        tmp_path / name,
        "--samples",
        samples,
        "--thresholds",
        thresholds,
        "-o",
        desk.model,
    )
    rows = TABLE.groupby(["town", TABLE["net pay"].isna()], observed=True).head(1)
    rows.iloc[:, ::-1].to_excel(tmp_path / "new.xlsx", index_label="id")
    reply = desk.keygen().answer(tmp_path / "new.xlsx")
    ok("decrypt", desk.key, reply, "-o", tmp_path / "y.xlsx")
    found = pd.read_excel(tmp_path / "y.xlsx", engine="openpyxl")
    assert list(found) == ["id", *header]
    assert list(found["id"]) == list(rows.index)
    np.testing.assert_allclose(found[header[-1]], fitted.predict_proba(rows)[:, 1], atol=1e-3)
    if save is not from_skl2onnx:
        assert tenfold.load(desk.model).spec.columns == tuple(TABLE)


def test_a_pickle_is_not_loaded(tmp_path):
    pd.to_pickle(from_xgboost(tmp_path / "m.json"), path := tmp_path / "m.pkl")
    message = refused("compile", path, "--samples", path, "-o", tmp_path / "model")
    assert "m.pkl: the file is a pickle" in message
