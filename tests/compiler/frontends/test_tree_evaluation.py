"""Every way of evaluating trees, against a walk down random ones, and what each shows a client."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

import tenfold
from estimators import NUMBERS, encrypted, evaluate, fit, people
from tenfold.compiler.frontends.sklearn.reader import read_sklearn
from tenfold.compiler.lowering.packing import pack
from tenfold.compiler.lowering.tables import tree_graph
from tenfold.compiler.lowering.tables.features import ClientPlan, Number
from tenfold.compiler.lowering.tables.splits import Tree
from tenfold.compiler.lowering.tables.trees import trace_trees
from tenfold.compiler.options import Options

WAYS = [
    Options(batch=batch, thresholds=thresholds)
    for thresholds, batches in [("private", (1, 8, 64, 256, 512)), ("public", (1, 16, 4096))]
    for batch in batches
]
ways = pytest.mark.parametrize("options", WAYS, ids=lambda x: f"{x.thresholds}-{x.batch}")


def some_floats(random, count, bits):
    """Round ones, neighbours, both zeros, and both ends of the range."""
    info = np.finfo(f"f{bits // 8}")
    ends = [0.0, -0.0, info.smallest_subnormal, -info.smallest_subnormal, info.max, info.min]
    values = np.r_[random.integers(-9, 9, count) / 2, random.normal(size=count), ends]
    values = values.astype(info.dtype)
    with np.errstate(over="ignore"):
        values = np.r_[values, np.nextafter(values, info.max), np.nextafter(values, info.min)]
    return values.astype(np.float64)


def random_tree(random, splits, width, thresholds):
    """Its paths may contradict themselves, and so leave some leaves for gaps alone, or for none."""
    left, leaves = np.full(2 * splits + 1, -1), [0]
    for split in range(splits):
        left[leaves.pop(random.integers(len(leaves)))] = 2 * split + 1
        leaves += [2 * split + 1, 2 * split + 2]
    count, values = len(left), random.normal(size=(len(left), 2))
    test = random.integers(width, size=count), random.choice(thresholds, count)
    values = values if random.random() < 0.5 else values.round().clip(0, 1)
    gaps, equals = random.random(count) < 0.5, random.random(count) < 0.1
    return Tree(left, left + 1, *test, gaps, values, equals=equals)


def walk(tree, x):
    at = np.zeros(len(x), np.int64)
    while (inner := tree.left[at] >= 0).any():
        cell, threshold = x[np.arange(len(x)), tree.feature[at]], tree.threshold[at]
        right = np.where(tree.equals[at], cell == threshold, cell > threshold)
        at = np.where(
            inner, tree.left[at] + np.where(cell == cell, right, ~tree.missing_left[at]), at
        )
    return tree.values[at]


def traced(trees, width, options, bits=32):
    plan = ClientPlan(np.zeros((1, width)), width, None, options)
    features = [Number(i) for i in range(width)]
    graph, columns = trace_trees(plan, features, trees, np.ones(2), bits=bits, missing=True)
    return graph, plan.table(columns)


@ways
@pytest.mark.parametrize(
    ("seed", "count", "splits", "width", "bits"),
    [
        (0, 1, 0, 1, 32),
        (1, 1, 1, 1, 64),
        (2, 3, 40, 2, 32),
        (3, 60, 25, 9, 64),
        (4, 25, 300, 70, 32),
    ],
)
def test_random_trees(options, seed, count, splits, width, bits):
    random = np.random.default_rng(seed)
    floats = some_floats(random, 1 + splits // 4, bits)
    thresholds = np.r_[floats, np.inf, -np.inf]
    trees = [random_tree(random, splits, width, thresholds) for _ in range(count)]
    x = random.choice(np.r_[floats, np.full(len(floats) // 8, np.nan)], (40, width))
    graph, table = traced(trees, width, options, bits)
    expected = 1 + sum(walk(tree, x) for tree in trees)
    assert_allclose(graph.results(table.encode(x))[0], expected, atol=1e-8)
    # The made-up rows are rows that could occur, so their results are sums of leaves too.
    (made_up,), (low, high) = graph.results([graph.inputs[0].examples]), graph.nodes[-1].within
    assert (np.r_[made_up, expected] >= low - 1e-8).all()
    assert (np.r_[made_up, expected] <= high + 1e-8).all()


@pytest.fixture(scope="module")
def scaled_with_many_categories():
    x, score = people(900, 0, gaps=True)
    x = x[NUMBERS].astype("f4").assign(code=[f"c{i % 300}" for i in range(900)])
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((OrdinalEncoder(), ["code"]), remainder=numbers)
    forest = ensemble.RandomForestRegressor(3, max_depth=7, random_state=0)
    return fit(make_pipeline(columns, forest), x, score + np.sin(np.arange(900) % 300 / 9)), x


@ways
def test_either_type_of_float_and_several_blocks_of_categories(
    options, scaled_with_many_categories
):
    model, x = scaled_with_many_categories
    found = read_sklearn(model, x[:20], options)
    for rows in (x[::5], x[::5].astype(dict.fromkeys(NUMBERS, "f8"))):
        assert_allclose(evaluate(found, rows)[0], model.predict(rows), atol=1e-8)


@pytest.mark.parametrize("batch", [1, 16, 256])
@pytest.mark.parametrize(("count", "splits"), [(1, 1), (12, 30)])
@pytest.mark.parametrize("degree", [16384, 32768])
def test_nothing_public_depends_on_thresholds_or_leaves(batch, count, splits, degree):
    def public(trees):
        graph, table = traced(trees, 3, Options(batch=batch))
        packed = pack(graph, degree, batch)
        keys = {step for own in packed.plans.values() for plan in own for step in plan.rotations}
        return table, [packing.tolist() for packing in packed.packings], keys

    random = np.random.default_rng(0)
    trees = [random_tree(random, splits, 3, random.uniform(1, 2, 20)) for _ in range(count)]
    trees = [replace(tree, values=random.normal(size=tree.values.shape)) for tree in trees]
    others = [replace(x, threshold=x.threshold**3 - 40, values=x.values[::-1]) for x in trees]
    assert public(trees) == public(others)


def test_the_request_grows_with_the_columns_and_equal_tests_are_made_once():
    def sizes(count, width):
        random = np.random.default_rng(0)
        trees = [random_tree(random, 30, width, np.arange(9.0)) for _ in range(count)]
        graph = traced(trees, width, Options(batch=4096))[0]
        return graph.inputs[0].size, sum(x.size for x in graph.nodes if x.label == "Compare")

    assert sizes(40, 4) == sizes(400, 4)
    assert sizes(40, 8)[0] == 2 * sizes(40, 4)[0]


@pytest.mark.usefixtures("tiny_ring")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch": 4},
        {"batch": 128},
        {"batch": 512},
        {"thresholds": "public"},
        {"thresholds": "public", "batch": 64},
    ],
    ids=str,
)
def test_encrypted_on_rows_that_lie_on_thresholds(options, monkeypatch):
    monkeypatch.setattr(tree_graph, "_SLOTS", 256)
    monkeypatch.setattr(tree_graph, "_PART", 16)
    (x, score), (unseen, _) = people(150, 0, gaps=True), people(options.get("batch", 3), 1, True)
    x, unseen = x[NUMBERS].round(2), unseen[NUMBERS].astype(float)
    model = fit(ensemble.RandomForestRegressor(6, max_depth=5, random_state=0), x, score)
    nodes = pd.DataFrame({"at": (own := model.estimators_[0].tree_).feature, "x": own.threshold})
    unseen.iloc[0] = nodes[np.isfinite(nodes.x)].groupby("at").x.first().reindex(range(4))
    compiled = tenfold.compile(model, x[:2], **options)
    error = np.abs(encrypted(compiled, unseen) - model.predict(unseen)).max()
    assert error <= compiled.spec.outputs[0].error < 0.01


def test_public_thresholds_are_disclosed_and_private_ones_are_not():
    x = np.array([[1.0], [2469.0]])
    model = fit(ensemble.GradientBoostingRegressor(n_estimators=1), x, [0, 1])
    for thresholds, shown in [("private", False), ("public", True)]:
        compiled = tenfold.compile(model, x, thresholds=thresholds)
        assert (b"1235.0" in compiled.spec.to_bytes()) == shown
        assert ("holds every threshold" in str(compiled.report())) == shown
        assert_allclose(
            encrypted(compiled, x), model.predict(x), atol=compiled.spec.outputs[0].error
        )


@pytest.mark.parametrize(
    "options",
    [{"security": 256}, {"shareable": True, "thresholds": "public"}, {"batch": 512}],
    ids=str,
)
def test_on_a_secure_ring_with_other_options(options):
    x = np.random.default_rng(0).normal(size=(40, 1))
    model = fit(ensemble.GradientBoostingRegressor(n_estimators=2, max_depth=2), x, x[:, 0] ** 2)
    compiled = tenfold.compile(model, x, **options)
    error = np.abs(encrypted(compiled, x[:2]) - model.predict(x[:2])).max()
    assert error <= compiled.spec.outputs[0].error < 0.001
