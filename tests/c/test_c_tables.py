"""scikit-learn's pipelines through the C header, against their own predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import tenfold
from c_library import NULL, ffi, get, lib, needs_library, plain, refused, source
from estimators import TEXT, fit, people, target
from onnx_graphs import build

pytestmark = needs_library


class Parties:
    """A client in C, and a server in Python."""

    def __init__(self, estimator, samples, **options):
        self.model = tenfold.compile(estimator, samples, **options)
        self.spec = get("spec_load", source(self.model.spec))
        self.client = get("client_new", self.spec, False)
        self._kept = []

    def array(self, kind, items):
        self._kept.append(ffi.new(f"{kind}[]", items))
        return self._kept[-1]

    def text(self, cell):
        return self.array("char", cell.encode()) if isinstance(cell, str) else NULL

    def value(self, cell):
        if isinstance(cell, str):
            text = {"data": self.text(cell), "size": len(cell.encode())}
            return {"kind": lib.TENFOLD_VALUE_TEXT, "text": text}
        if cell is None:
            return {"kind": lib.TENFOLD_VALUE_NONE}
        whole = isinstance(cell, int)
        return {"kind": lib.TENFOLD_VALUE_INTEGER, "integer": cell} if whole else {"real": cell}

    def column(self, name, cells):
        items = cells.tolist()
        if cells.dtype.kind == "f":
            field, kind = ("reals", "double") if cells.dtype == float else ("singles", "float")
        elif name in TEXT:
            field, kind, items = "texts", "char *", [self.text(cell) for cell in items]
        else:
            field, kind, items = "values", "TenfoldValue", [self.value(cell) for cell in items]
        return {"name": self.text(name), field: self.array(kind, items)}

    def encrypt(self, columns, rows):
        given = self.array("TenfoldColumn", columns)
        return get("client_encrypt_table", self.client, given, len(columns), rows, NULL)

    def request(self, frame):
        return self.encrypt([self.column(name, frame[name]) for name in frame], len(frame))

    def answer(self, request):
        server = tenfold.Server(self.model, get("client_evaluation_keys", self.client, NULL))
        self.outputs = get("client_decrypt", self.client, source(server.run(request)))
        return unpacked(get("outputs_result", self.outputs, 0))

    def labels(self):
        return unpacked(get("outputs_labels", self.outputs)).tolist()


def label(value):
    if value.kind == lib.TENFOLD_VALUE_TEXT:
        return ffi.unpack(value.text.data, value.text.size).decode()
    return value.integer if value.kind == lib.TENFOLD_VALUE_INTEGER else value.real


def unpacked(result):
    if result.reals:
        values = ffi.unpack(result.reals, result.count)
    else:
        values = [label(result.labels[at]) for at in range(result.count)]
    return np.reshape(values, ffi.unpack(result.shape, result.rank))


def categories():
    return make_pipeline(SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder()), TEXT


@pytest.fixture(scope="module")
def linear():
    x, score = people(120, 0, gaps=True)
    numbers = make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler())
    logarithm = make_pipeline(pre.FunctionTransformer(np.log1p), SimpleImputer())
    columns = make_column_transformer(categories(), (logarithm, ["income"]), remainder=numbers)
    pipeline = fit(make_pipeline(columns, LogisticRegression()), x, target("binary", score))
    return pipeline, Parties(pipeline, x, batch=16), people(16, 1, gaps=True)[0]


def test_a_pipeline_with_text_and_gaps(linear):
    pipeline, parties, x = linear
    assert x.city.isna().any()
    assert x.income.isna().any()
    shares = parties.answer(parties.request(x[x.columns[::-1]].assign(unread=1.0)))
    np.testing.assert_allclose(shares, pipeline.predict_proba(x), rtol=0, atol=2**-11)
    assert parties.labels() == pipeline.predict(x).tolist()
    info = get("spec_table", parties.spec)
    assert (info.columns, info.named, info.classes) == (6, True, 2)
    assert [label(get("spec_class", parties.spec, i)) for i in range(2)] == ["no", "yes"]
    name = get("spec_column", parties.spec, 1)
    assert ffi.unpack(name.data, name.size) == b"city"


def test_a_bad_table_names_its_cause(linear):
    _, parties, x = linear
    for cause, frame in [
        ("RANGE: column 'city' of row 0 is a category", x.assign(city="Secret")),
        ("RANGE: column 'income' of row 0 is outside the domain", x.assign(income=-5.0)),
        ("FORMAT: column 'age' holds", x.assign(age="Secret")),
        ('SHAPE.*lacks the columns ."plan".', x.drop(columns="plan")),
    ]:
        with refused(cause) as caught:
            parties.request(frame)
        assert "Secret" not in str(caught.value)
    one, name = parties.array("double", [1.0]), parties.text("age")
    for cause, *columns in [
        ("SHAPE.*1 columns", {"reals": one}),
        ("ARGUMENT.*no array", {"name": name}),
        ("ARGUMENT.*only some", {"name": name, "reals": one}, {"reals": one}),
        ("ARGUMENT.*UTF-8", {"name": parties.array("char", b"\xff"), "reals": one}),
        ("ARGUMENT.*kind", {"values": parties.array("TenfoldValue", [{"kind": 9}])}),
    ]:
        with refused(cause):
            parties.encrypt(columns, 1)


def test_a_forest_after_a_projection():
    (x, score), (unseen, _) = people(80, 0, gaps=True), people(8, 1, gaps=True)
    projection = make_pipeline(SimpleImputer(), pre.StandardScaler(), PCA(2))
    columns = make_column_transformer(categories(), remainder=projection)
    forest = RandomForestClassifier(2, max_depth=2, max_features=None, random_state=0)
    pipeline = fit(make_pipeline(columns, forest), x, target("classes", score))
    parties = Parties(pipeline, x, batch=8)
    shares = parties.answer(parties.request(unseen))
    np.testing.assert_allclose(shares, pipeline.predict_proba(unseen), rtol=0, atol=2**-14)
    assert parties.labels() == pipeline.predict(unseen).tolist()
    assert len(set(parties.labels())) > 1


def test_float32_rows_on_a_trees_thresholds():
    """Of 401 distinct values, every 20th is a threshold itself."""
    values = np.random.default_rng(0).normal([50, 3, 9], [7, 0.3, 1], (401, 3))
    x = pd.DataFrame(values, columns=["a", "b", "c"], dtype=np.float32)
    trees = HistGradientBoostingRegressor(max_iter=16, max_bins=20, max_depth=1, learning_rate=1)
    y = np.sin(x.a) + np.sin(20 * x.b) + x.c / 2
    pipeline = fit(make_pipeline(pre.StandardScaler(), trees), x, y)
    rows = x[pipeline.predict(x) != pipeline.predict(x.astype(float))][:1]
    assert len(rows)
    parties = Parties(pipeline, x)
    found = parties.answer(parties.request(rows))
    np.testing.assert_allclose(found, pipeline.predict(rows), rtol=0, atol=1e-3)
    assert abs(found - pipeline.predict(rows.astype(float))) > 0.01


def test_plain_rows_and_a_category_of_none():
    x = pd.DataFrame({"code": pd.Series(["a", None, "b", "a"], dtype=object)})
    pipeline = fit(make_pipeline(pre.OneHotEncoder(), Ridge()), x, [0.0, 4, 2, 1])
    parties = Parties(pipeline, x, batch=4)
    np.testing.assert_allclose(parties.answer(parties.request(x)), pipeline.predict(x), atol=0.01)
    with refused("UNSUPPORTED.*not a scikit-learn classifier"):
        parties.labels()

    rows = np.array([[1.0, np.nan], [2, 5], [4, 3]])
    pipeline = fit(make_pipeline(SimpleImputer(), Ridge()), rows, [0.0, 4, 2])
    parties = Parties(pipeline, rows, batch=4)
    found = parties.answer(get("client_encrypt", parties.client, [plain(rows)], 1, 3, NULL))
    np.testing.assert_allclose(found, pipeline.predict(rows), atol=0.01)


def test_a_result_that_holds_labels():
    weights, x = np.array([[1.0, 0, -1], [0, 1, -1]]), np.array([[1.0, 0], [-1, -1], [0, 1]])
    onnx = build(
        ("n", 2), lambda net, x: net.op("ArgMax", net.op("MatMul", x, weights), axis=1, keepdims=0)
    )
    parties = Parties(onnx, x, batch=4)
    found = parties.answer(get("client_encrypt", parties.client, [plain(x)], 1, 3, NULL))
    assert found.tolist() == (x @ weights).argmax(axis=1).tolist()
    with refused("UNSUPPORTED.*holds labels"):
        get("outputs_view", parties.outputs, 0)
