"""The ONNX exports of boosted models and of pipelines that end in one, against onnxruntime."""

import catboost
import lightgbm
import numpy as np
import onnx
import onnxmltools
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)
from test_boosting import (
    CAT,
    FRAME,
    LGB,
    LIKED,
    NUMERIC,
    SCORE,
    TWO,
    XGB,
    X,
    answer,
    assert_same,
    hard_rows,
)

import tenfold
from tenfold.compiler.frontends.choice import read_model
from tenfold.compiler.ir.graph import Activation
from tenfold.model.steps import Interface

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

for kind, converter in [
    (xgboost.XGBClassifier, convert_xgboost),
    (lightgbm.LGBMClassifier, convert_lightgbm),
]:
    options = {"nocl": [True, False], "zipmap": [True, False, "columns"]}
    shapes = calculate_linear_classifier_output_shapes
    skl2onnx.update_registered_converter(kind, kind.__name__, shapes, converter, options=options)


def exported(model, folder, width=4):
    if isinstance(model, catboost.CatBoost):
        model.save_model(str(folder / "model.onnx"), format="onnx")
        return onnx.load(folder / "model.onnx")
    is_xgboost = isinstance(model, xgboost.XGBModel)
    convert = onnxmltools.convert_xgboost if is_xgboost else onnxmltools.convert_lightgbm
    return convert(model, initial_types=[("x", FloatTensorType([None, width]))])


def converted(pipeline, table):
    return skl2onnx.to_onnx(pipeline, table[:1], target_opset={"": 15, "ai.onnx.ml": 2})


def read(net, samples):
    traced = read_model(net, samples)
    # A link is the client's, and so is exact.
    assert not any(isinstance(node, Activation) for node in traced.graph.nodes)
    interface = Interface.loads(traced.interface)
    return lambda table: interface.finish(traced.graph.results(interface.table.encode(table)))[-1]


def runtime(net, table):
    columns = [table[[x]].to_numpy() for x in table] if len(net.graph.input) > 1 else [table]
    feed = {info.name: x for info, x in zip(net.graph.input, columns, strict=True)}
    result = onnxruntime.InferenceSession(net.SerializeToString()).run(None, feed)[-1]
    return np.array([list(x.values()) for x in result]) if isinstance(result, list) else result


@pytest.mark.parametrize(
    "name",
    [
        *("xgboost", "xgboost, classes", "xgboost, pruned", "xgboost, poisson"),
        *("lightgbm", "lightgbm, classes", "lightgbm, no gaps", "lightgbm, tweedie"),
        *("catboost", "catboost, classes", "catboost, high gaps"),
    ],
)
def test_exports(name, tmp_path):
    model, table, target = NUMERIC[name]
    net, rows = exported(model.fit(table, target), tmp_path), hard_rows(model).astype(np.float32)
    ours = read(net, table)(rows)
    assert_same(ours, runtime(net, rows))
    # LightGBM's thresholds are doubles, which its export rounds.
    if not name.startswith("lightgbm"):
        assert_same(ours.squeeze(), answer(model, rows))


def test_two_classes_with_a_bias_each_get_the_library_s_answer(tmp_path):
    """onnxruntime mixes up the two scores here."""
    model = catboost.CatBoostClassifier(**CAT, boost_from_average=True).fit(X, 1 * (SCORE > 2))
    assert_same(read(exported(model, tmp_path), X)(X), model.predict_proba(X))


def test_an_export_that_has_lost_a_target_is_refused(tmp_path):
    model, table, target = NUMERIC["xgboost, targets"]
    with pytest.raises(tenfold.UnsupportedError, match="the library's own model"):
        read(exported(model.fit(table, target), tmp_path), table)


TABLE = FRAME.drop(columns="size").astype(
    {"net pay": "f4", "town": object, "rooms": "i8", "age": "f4"}
)
FIRST_STEPS = {
    "one-hot": make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), [1, 2]),
        (make_pipeline(SimpleImputer(), StandardScaler()), [0, 3]),
        sparse_threshold=0,
    ),
    "ordinal": make_column_transformer(
        (OrdinalEncoder(), [1]),
        (OneHotEncoder(drop="first"), [2]),
        (MinMaxScaler(), [0]),
        remainder="passthrough",
    ),
    "integers": make_column_transformer(
        (OrdinalEncoder(), [1]), (RobustScaler(), [2]), (RobustScaler(), [0, 3])
    ),
}


def beside(column):
    """XGBoost's thresholds are training values, which scaling may round to either side."""
    return [column, *(np.nextafter(column, np.float32(side)) for side in (-np.inf, np.inf))]


@pytest.mark.parametrize("last", [xgboost.XGBClassifier(**XGB), lightgbm.LGBMClassifier(**LGB)])
@pytest.mark.parametrize("name", FIRST_STEPS)
def test_pipelines_with_an_input_for_each_column(name, last):
    model = clone(make_pipeline(FIRST_STEPS[name], last)).fit(TABLE, TWO ^ (LIKED == "yes"))
    net = converted(model, TABLE)
    near = zip(beside(TABLE["net pay"]), beside(TABLE["age"]), strict=True)
    rows = pd.concat([TABLE.assign(**{"net pay": pay, "age": age}) for pay, age in near])
    ours, unseen = read(net, TABLE), rows.assign(town="York", rooms=4)
    assert_same(ours(rows[rows.columns[::-1]]), runtime(net, rows))
    if name == "ordinal":
        with pytest.raises(tenfold.RangeError, match="'rooms'"):
            ours(unseen)
    else:
        assert_same(ours(unseen), runtime(net, unseen))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_pipeline_with_one_input(dtype):
    steps = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()) if dtype == "f4" else MinMaxScaler(),
            [0, 3],
        ),
        (OneHotEncoder(handle_unknown="ignore"), [4]),
        sparse_threshold=0,
    )
    table = np.c_[X, TABLE["rooms"]].astype(dtype)
    last = RandomForestClassifier(3, max_depth=4, random_state=0)
    model = make_pipeline(steps, last).fit(table, TWO ^ (TABLE["rooms"] == 7))
    rows = np.vstack([*beside(table), table + 0.5, np.where(table > 1, np.nan, table)])
    if dtype == "f4":
        net = converted(model, table)
        assert_same(read(net, table)(rows), runtime(net, rows))
    else:
        assert_same(read(converted(model, table), table)(table), model.predict_proba(table))


def test_an_encrypted_pipeline():
    steps = FIRST_STEPS["one-hot"], xgboost.XGBClassifier(**XGB)
    net = converted(clone(make_pipeline(*steps)).fit(TABLE, LIKED == "yes"), TABLE)
    model = tenfold.compile(net, TABLE)
    client = tenfold.Client(model.spec)
    server = tenfold.Server(model, client.evaluation_keys())
    _, result = client.decrypt(server.run(client.encrypt(TABLE[:2])))
    np.testing.assert_allclose(result, runtime(net, TABLE[:2]), atol=1e-3)


def test_a_step_that_mixes_columns_is_refused():
    table = np.nan_to_num(X).astype(np.float32)
    model = make_pipeline(Normalizer(), xgboost.XGBClassifier(**XGB)).fit(table, TWO)
    with pytest.raises(tenfold.UnsupportedError, match=r"Normalizer .* the scikit-learn pipeline"):
        read(converted(model, table), table)


@pytest.mark.parametrize("samples", [X[:, :3], X[0], X[:0], X.astype(str), [[1, 2, 3, 4], [1]]])
def test_wrong_samples_are_not_blamed_on_the_export(samples):
    with pytest.raises(tenfold.Error) as caught:
        read(exported(xgboost.XGBClassifier(**XGB).fit(X, TWO), None), samples)
    assert "Export" not in str(caught.value)


@pytest.mark.parametrize("first", [OrdinalEncoder(), SimpleImputer(strategy="most_frequent")])
def test_lightgbm_s_sets_of_categories_after_a_step(first):
    codes = FRAME["town"].cat.codes.astype("f4").where(np.arange(len(FRAME)) % 9 > 0)
    table = TABLE[["town", "net pay"]]
    table = table.assign(town=codes) if isinstance(first, SimpleImputer) else table
    steps = make_column_transformer((first, [0]), remainder="passthrough")
    model = make_pipeline(steps, lightgbm.LGBMClassifier(**LGB))
    model.fit(table, LIKED == "yes", lgbmclassifier__categorical_feature=[0])
    assert "==" in set(model[-1].booster_.trees_to_dataframe()["decision_type"])
    net = converted(model, table)
    assert_same(read(net, table)(table), runtime(net, table))
