"""Named data is matched by name, in every form and for every front end."""

from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import Ridge

import tenfold
from onnx_graphs import Net, build
from tenfold._util.frames import labels
from tenfold.compiler.frontends.choice import read_model
from tenfold.compiler.frontends.samples import results
from tenfold.model.steps import Interface

WEIGHTS = np.array([1.0, -10.0, 100.0])
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)), columns=["c", "a", "b"])
EXPECTED = FRAME.to_numpy() @ WEIGHTS


def arrow(frame):
    return pa.table(frame.to_dict("list"))


FORMS = {
    "pandas": lambda x: x,
    "polars": lambda x: pl.DataFrame(x.to_dict("list")),
    "lazy": lambda x: pl.LazyFrame(x.to_dict("list")),
    "arrow": arrow,
    "record batch": lambda x: arrow(x).to_batches()[0],
    "structured": lambda x: x.to_records(index=False),
    "records": lambda x: list(x.to_records(index=False)),
    "namedtuples": lambda x: list(x.itertuples(index=False)),
    "iterator": lambda x: x.itertuples(index=False),
    "series": lambda x: [row for _, row in x.iterrows()],
    "dicts": lambda x: x.to_dict("records"),
    "columns": lambda x: x.to_dict("list"),
    "tuple of one": lambda x: (x,),
}
MODELS = {
    "sklearn": Ridge(1e-12).fit(FRAME, EXPECTED),
    "sklearn, unnamed": Ridge(1e-12).fit(FRAME.to_numpy(), EXPECTED),
    "onnx": build(("n", 3), lambda net, x: net.op("MatMul", x, WEIGHTS)),
    "function": lambda x: x @ WEIGHTS,
}


def run(traced, x, faults=None):
    interface = Interface.loads(traced.interface)
    shapes = {node.name: node.shape for node in traced.graph.inputs}
    table = interface.table
    return results(traced, table.encode(x, None, faults) if table else interface.arrays(x, shapes))[
        0
    ]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_samples_and_inputs(form, model):
    traced = read_model(MODELS[model], FORMS[form](FRAME))
    shuffled = FRAME[["a", "b", "c"]].assign(extra=7.0)
    for x in (FORMS[form](shuffled), shuffled, FRAME.to_numpy()):
        np.testing.assert_allclose(run(traced, x), EXPECTED)
    with pytest.raises(tenfold.ShapeError, match=r"lacks the columns \['a'\]"):
        run(traced, FORMS[form](shuffled.drop(columns="a")))


@pytest.fixture(scope="module")
def traced():
    return read_model(MODELS["function"], FRAME)


def test_each_row_has_its_own_order(traced):
    rows = [FRAME.iloc[0], FRAME.iloc[1][::-1], FRAME.iloc[2].sort_index().to_dict()]
    np.testing.assert_allclose(run(traced, rows), EXPECTED[:3])
    with pytest.raises(tenfold.ShapeError, match="only some of the rows"):
        run(traced, [*rows, [1.0, 2.0, 3.0]])


def test_a_label_that_is_no_text_does_not_hide_the_others(traced):
    x = FRAME[["a", "b", "c"]].copy()
    x[0] = 1.0
    np.testing.assert_allclose(run(traced, x), EXPECTED)
    np.testing.assert_allclose(run(traced, pd.DataFrame(FRAME.to_numpy())), EXPECTED)


def test_one_bad_row_costs_only_itself(traced):
    rows, faults = FRAME.to_dict("records"), {}
    del rows[1]["a"]
    rows[4]["b"], rows[6]["c"] = "Secret", None
    got = run(traced, rows, faults)
    causes = {row: (column, cause.partition(".")[0]) for row, (column, cause) in faults.items()}
    assert causes == {
        1: (1, "is absent"),
        4: (2, "is not a real number"),
        6: (0, "is missing (NaN), and the model has no imputer for it"),
    }
    np.testing.assert_allclose(np.delete(got, [1, 4, 6]), np.delete(EXPECTED, [1, 4, 6]))


def test_names_that_itertuples_drops():
    one = FRAME.rename(columns={"a": "a (cm)"})
    traced = read_model(MODELS["function"], one)
    np.testing.assert_allclose(run(traced, one.sort_index(axis=1).itertuples()), EXPECTED)
    two = one.rename(columns={"b": "b (cm)"})
    with pytest.warns(UserWarning, match="read by position"):
        got = run(read_model(MODELS["function"], two), two.itertuples(index=False))
    np.testing.assert_allclose(got, EXPECTED)
    with pytest.raises(tenfold.ShapeError, match="itertuples"):
        run(read_model(MODELS["function"], two), two.sort_index(axis=1).itertuples(index=False))


def test_repeated_names(traced):
    unread = pd.concat([FRAME, FRAME.a.rename("z"), FRAME.b.rename("z")], axis=1)
    np.testing.assert_allclose(run(traced, unread), EXPECTED)
    twice = pd.concat([FRAME, FRAME.a], axis=1)
    for x in (twice, [twice.iloc[0]], pa.table(list(twice.to_numpy().T), list(twice.columns))):
        with pytest.raises(tenfold.ShapeError, match="more than once"):
            run(traced, x)


def test_each_of_several_inputs_keeps_its_names():
    traced = read_model(lambda x, y: x @ WEIGHTS - y @ WEIGHTS[:2], (FRAME, FRAME[["b", "a"]]))
    expected = EXPECTED - (FRAME.b - 10 * FRAME.a)
    sorted_ = FRAME.sort_index(axis=1)
    pair = namedtuple("Pair", "y x")(FRAME[["b", "a"]].to_numpy(), arrow(sorted_))
    for x in ((sorted_, sorted_), {"y": sorted_, "x": sorted_.to_dict("records")}, pair):
        np.testing.assert_allclose(run(traced, x), expected)


@pytest.mark.parametrize("form", ["pandas", "arrow", "structured", "dicts", "iterator"])
def test_inputs_may_be_the_columns_of_a_table(form):
    net = Net()
    model = net.model(net.op("Sub", net.input("n", 1), net.input("n", 1)))
    frame = pd.DataFrame({"x1": [1.0, 2.0], "x0": [10.0, 30.0]})
    traced = read_model(model, FORMS[form](frame))
    assert run(traced, FORMS[form](frame)).tolist() == [[9.0], [28.0]]


def test_samples_that_are_frames():
    windows = [FRAME[:4], FRAME[4:8].sort_index(axis=1)]
    traced = read_model(lambda x: (x @ WEIGHTS).sum(axis=1), windows)
    expected = EXPECTED[:8].reshape(2, 4).sum(axis=1)
    np.testing.assert_allclose(run(traced, [arrow(x[["b", "c", "a"]]) for x in windows]), expected)


@pytest.mark.parametrize("model", MODELS)
def test_a_tuple_of_one_array(model):
    x = FRAME.to_numpy()
    traced = read_model(MODELS[model], (x,))
    np.testing.assert_allclose(run(traced, (x,)), EXPECTED)
    np.testing.assert_allclose(run(traced, (x[0],)), EXPECTED[:1])


def test_names_under_the_inputs_name():
    traced = read_model(MODELS["onnx"], {"x0": FRAME})
    np.testing.assert_allclose(run(traced, FRAME.sort_index(axis=1)), EXPECTED)


def test_labels():
    assert labels(pd.Series({"b": 1, 2: 1})) == ["b", 2]
    assert labels(FRAME) == labels(arrow(FRAME)) == labels(FORMS["lazy"](FRAME)) == ["c", "a", "b"]
    assert all(labels(x) is None for x in ([1], np.ones(2), 3.0, pl.Series([1]), pa.array([1])))
