"""The last steps of ONNX classifiers, and the models of ai.onnx.ml, against onnxruntime."""

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto

import tenfold
from encrypted import as_tuple, shared_file
from onnx_graphs import Net, build, session
from tenfold.compiler.frontends.choice import read_model
from tenfold.compiler.frontends.samples import results
from tracing import activations, assert_gives, samples


def expected(model, x):
    """A ZipMap's dicts are rows in the order of the classes."""
    runner = session(model)
    outputs = runner.run(None, {runner.get_inputs()[0].name: x})
    return [np.array([list(row.values()) for row in y]) if type(y) is list else y for y in outputs]


def check(body, shape=(4,), opset=17, x=None):
    model, x = build(("n", *shape), body, opset), samples(*shape, scale=3) if x is None else x
    traced = read_model(model, x)
    assert_gives(traced, expected(model, x))
    return traced


def classes(traced):
    values = traced.graph.evaluate(traced.samples)
    return traced.classify([values[out.node] for out in traced.graph.outputs])


def binary_perceptron(n, x):
    """As skl2onnx ends an MLPClassifier."""
    p = n.op("Sigmoid", n.op("MatMul", x, n.weights(4, 1)))
    both = n.op("Concat", n.op("Sub", 1.0, p), p, axis=1)
    label = n.ml("ArrayFeatureExtractor", [3, 7], n.op("ArgMax", both, axis=1))
    label = n.op("Cast", n.op("Reshape", label, [-1]), to=TensorProto.INT64)
    return label, n.ml("ZipMap", both, classlabels_int64s=[3, 7])


def one_against_the_rest(n, x):
    """As skl2onnx ends an SGDClassifier."""
    p = n.op("Reciprocal", n.op("Add", n.op("Exp", n.op("Mul", x, -1.0)), 1.0))
    total = n.op("ReduceSum", p, [1])
    zero = n.op("Cast", n.op("Not", n.op("Cast", total, to=TensorProto.BOOL)), to=TensorProto.FLOAT)
    return n.op("Div", n.op("Add", p, zero), n.op("Add", total, n.op("Mul", zero, 4.0)))


def text_labels(n, x):
    names = np.array(list("abcd"), object)
    return n.op("Gather", names, n.op("ArgMax", n.op("Softmax", x), axis=1, keepdims=0))


def linear_classifier(transform):
    def body(n, x):
        x = n.ml("Scaler", x, offset=n.weights(4).tolist(), scale=[2.0, 1.0, 0.5, 3.0])
        weights = {"coefficients": n.weights(12).tolist(), "intercepts": [0.1, 0.2, -0.3]}
        options = {"classlabels_strings": list("xyz"), "post_transform": transform, "outputs": 2}
        label, scores = n.ml("LinearClassifier", x, **weights, **options)
        return label, n.ml("Normalizer", scores, norm="L1")

    return body


@pytest.mark.parametrize(
    "body",
    [
        *(lambda n, x, name=name: n.op(name, x) for name in ("Softmax", "LogSoftmax", "Sigmoid")),
        lambda n, x: n.op("ArgMax", x, axis=1),
        lambda n, x: n.op("Log", n.op("Softmax", x)),
        lambda n, x: n.op("Exp", n.op("LogSoftmax", x)),
        lambda n, x: n.op("Reshape", n.op("Softmax", x), [-1, 2, 2]),
        lambda n, x: n.op("Sub", 1.0, n.op("Sigmoid", x)),
        lambda n, x: (n.op("Softmax", x), n.op("Identity", x)),
        lambda n, x: n.ml("Normalizer", x, norm="L2"),
        binary_perceptron,
        one_against_the_rest,
        text_labels,
        *map(linear_classifier, ["NONE", "SOFTMAX", "LOGISTIC"]),
    ],
)
def test_the_client_takes_the_last_steps(body):
    traced = check(body)
    assert not activations(traced.graph)
    assert len(traced.graph.outputs) == 1
    assert traced.classify
    assert traced.disclosures


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [1, 2, -1])
def test_softmax_axes(opset, axis):
    assert not check(lambda n, x: n.op("Softmax", x, axis=axis), (2, 3, 4), opset).classify
    check(
        lambda n, x: n.op("Transpose", n.op("Softmax", x, axis=axis), perm=[0, 3, 1, 2]),
        (2, 3, 4),
        13,
    )


def test_a_sigmoid_that_is_also_used_runs_on_both_sides():
    def body(n, x):
        gate = n.op("Sigmoid", x)
        return gate, n.op("MatMul", gate, n.weights(4, 2))

    assert len(activations(check(body).graph)) == 1


def test_what_is_a_classifier():
    x = samples(4, scale=3)
    assert classes(check(lambda n, x: n.op("Neg", x))).tolist() == x.argmin(axis=1).tolist()
    traced = check(binary_perceptron)
    assert np.array([3, 7])[classes(traced)].tolist() == results(traced, [x])[0].tolist()
    assert not check(lambda n, x: (n.op("Neg", x), n.op("Abs", x))).classify
    weights = {"coefficients": [1.0, 2.0, 3.0, 4.0], "intercepts": [0.5]}
    assert not check(lambda n, x: n.ml("LinearRegressor", x, **weights)).classify


def test_a_last_step_that_the_client_cannot_take():
    model = build(
        ("n", 4), lambda n, x: n.op("Sub", n.op("Cast", n.op("ArgMax", x, axis=1), to=1), x)
    )
    with pytest.raises(tenfold.UnsupportedError, match=r"sub2.*only by the client"):
        read_model(model, samples(4))


def test_the_client_imputes():
    def body(n, x):
        x = n.ml(
            "Imputer", x, imputed_value_floats=[1.0, 2.0, 3.0, 4.0], replaced_value_float=np.nan
        )
        return n.op("MatMul", x, n.weights(4, 2))

    assert "fills" in check(body, x=np.where(samples(4) > 0.3, np.nan, samples(4))).disclosures[0]


def test_iris_under_encryption():
    path = shared_file("models/iris_logreg_skl2onnx.onnx")
    table = pd.read_csv(shared_file("data/iris.csv")).iloc[::5, :2].astype(np.float32)
    model = tenfold.compile(path, table)
    assert model.spec.columns == tuple(table.columns)
    assert model.spec.classes.tolist() == [0, 1, 2]
    client = tenfold.Client(model.spec)
    server = tenfold.Server(model, client.evaluation_keys())
    labels, probabilities = client.decrypt(server.run(client.encrypt(table[::3])))
    wanted = expected(path, table[::3].to_numpy())
    assert labels.tolist() == wanted[0].tolist()
    assert np.abs(probabilities - wanted[1]).max() <= model.spec.outputs[0].tolerance


def forest(net, prefix, columns, least):
    """Three full trees of depth 2, with every kind of split, on thresholds that samples hit."""
    rng, trees, inner = net.rng, np.arange(3).repeat(7), np.tile(np.arange(7) < 3, 3)
    ids = np.tile(np.arange(7), 3)
    modes = rng.choice([f"BRANCH_{mode}" for mode in ("LEQ", "LT", "GT", "GTE", "EQ", "NEQ")], 21)
    lists = {
        "nodes_treeids": trees,
        "nodes_nodeids": ids,
        "nodes_modes": np.where(inner, modes, "LEAF"),
        "nodes_featureids": rng.integers(4, size=21),
        "nodes_values": rng.integers(-1, 2, 21) / 2,
        "nodes_truenodeids": (2 * ids + 1) * inner,
        "nodes_falsenodeids": (2 * ids + 2) * inner,
        "nodes_missing_value_tracks_true": rng.integers(2, size=21),
        f"{prefix}_treeids": trees[~inner].repeat(columns),
        f"{prefix}_nodeids": ids[~inner].repeat(columns),
        f"{prefix}_ids": np.tile(np.arange(columns), 12),
        f"{prefix}_weights": rng.uniform(least, 1 / 3, 12 * columns),
    }
    return {name: values.tolist() for name, values in lists.items()}


@pytest.mark.parametrize(
    ("columns", "least", "options"),
    [
        (3, 0, {"classlabels_int64s": [4, 5, 6]}),
        (3, -1, {"classlabels_int64s": [4, 5, 6], "post_transform": "SOFTMAX"}),
        (1, 0, {"classlabels_int64s": [0, 1]}),
        (
            1,
            -0.5,
            {
                "classlabels_strings": ["no", "yes"],
                "post_transform": "LOGISTIC",
                "base_values": [0.2],
            },
        ),
        (1, -1, {"n_targets": 1, "base_values": [3.0]}),
        (2, -1, {"n_targets": 2, "aggregate_function": "AVERAGE"}),
    ],
)
def test_trees(columns, least, options):
    def body(n, x):
        if "n_targets" in options:
            return n.ml(
                "TreeEnsembleRegressor", x, **forest(n, "target", columns, least), **options
            )
        trees = forest(n, "class", columns, least)
        return n.ml("TreeEnsembleClassifier", x, **trees, **options, outputs=2)

    x = Net().rng.choice(np.array([-1, -0.5, -0.2, -0.0, 0, 0.5, 1, np.nan], np.float32), (60, 4))
    assert not activations(check(body, x=x).graph)
    if "base_values" in options:
        model = build(("n", 4), body)
        got = as_tuple(tenfold.compile(model, x).simulate(x))[-1]
        np.testing.assert_allclose(got, expected(model, x)[-1], atol=1e-3)


def test_trees_after_another_step_are_refused():
    def body(n, x):
        trees = forest(n, "target", 1, 0)
        return n.ml("TreeEnsembleRegressor", n.op("Neg", x), **trees, n_targets=1)

    with pytest.raises(tenfold.UnsupportedError, match=r"Neg node .* cannot come before trees"):
        check(body)


def test_a_model_may_import_the_tree_operators_alone():
    """XGBoost and CatBoost export it so, with NaN on the false side unless training had some."""

    def body(n, x):
        trees = forest(n, "target", 1, -1) | {"nodes_missing_value_tracks_true": [0] * 21}
        return n.ml("TreeEnsembleRegressor", x, **trees, n_targets=1)

    model, x = build(("n", 4), body), np.where(samples(4) > 0.5, np.nan, samples(4))
    del model.opset_import[0]
    assert_gives(read_model(model, x), expected(model, x))


def test_splits_may_share_a_branch_but_not_loop():
    def model(no):
        def body(n, x):
            nodes = {"treeids": [0] * 4, "nodeids": range(4), "featureids": [0] * 4}
            nodes |= {"modes": ["BRANCH_EQ"] * 2 + ["LEAF"] * 2, "values": [1.0, 3.0, 0.0, 0.0]}
            nodes |= {"truenodeids": [2, 2, 0, 0], "falsenodeids": [1, no, 0, 0]}
            leaves = {"treeids": [0, 0], "nodeids": [2, 3], "ids": [0, 0], "weights": [5.0, -1.0]}
            lists = {f"nodes_{key}": list(value) for key, value in nodes.items()}
            lists |= {f"target_{key}": value for key, value in leaves.items()}
            return n.ml("TreeEnsembleRegressor", x, **lists, n_targets=1)

        return build(("n", 1), body)

    x = np.arange(5.0)[:, None]
    assert_gives(read_model(model(3), x), np.array([[-1.0], [5], [-1], [5], [-1]]))
    with pytest.raises(tenfold.FormatError, match="do not form trees"):
        read_model(model(1), x)
