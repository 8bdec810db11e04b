"""Integer inputs: embeddings, bags and masks, held against onnxruntime."""

import json

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper

import tenfold
from encrypted import Parties, shared_file
from onnx_graphs import Net, reference
from tenfold import _native
from tenfold.compiler.frontends.onnx.reader import read_onnx
from tenfold.compiler.ir.graph import Activation, Product
from tenfold.compiler.options import Options
from tenfold.model.steps import Interface
from tracing import assert_gives

pytestmark = pytest.mark.filterwarnings("ignore:The task was guessed")
INT64, FLOAT, BOOL = TensorProto.INT64, TensorProto.FLOAT, TensorProto.BOOL


def ids(rows, *shape, count=16, seed=0):
    return np.random.default_rng(seed).integers(rows, size=(count, *shape))


def padded(length, count=16):
    return (np.arange(length) <= ids(length, 1, count=count)).astype(np.int64)


def traced(model, *inputs, embeddings=None):
    found = read_onnx(model, inputs if inputs[1:] else inputs[0], Options(embeddings=embeddings))
    assert_gives(found, reference(model, *inputs))
    return found


def lookup(net, x, rows=11, width=3):
    return net.op("Gather", net.weights(rows, width), x)


def not_padding(net, x, to=FLOAT):
    return net.op("Cast", net.op("Not", net.op("Equal", x, 0)), to=to)


def masked_mean(net, x):
    kept = net.op("Unsqueeze", not_padding(net, x), [2])
    total = net.op("ReduceSum", net.op("Mul", lookup(net, x), kept), [1], keepdims=0)
    count = net.op("Clip", net.op("ReduceSum", kept, [1], keepdims=0), 1e-9)
    return net.op("Div", total, count)


def positions(net, x):
    """As RoBERTa numbers the tokens that are not padding."""
    kept = not_padding(net, x, INT64)
    places = net.op("Add", net.op("Mul", net.op("CumSum", kept, 1), kept), 1)
    return net.op("Add", lookup(net, x), lookup(net, places, 8))


def fields(net, x):
    return lookup(net, net.op("Add", x, [0, 11, 22, 33, 44]), 55)


def hashed(net, x):
    mixed = net.op("Sub", net.op("Mul", x, 7919), 40000)
    return lookup(net, net.op("Mod", net.op("Div", mixed, 3), 13), 13)


def divided(net, x):
    """An integer constant that is repeated for each sample stays an integer."""
    nines = net.op("Expand", [9], net.op("Shape", x))
    return lookup(net, net.op("Div", nines, net.op("Add", x, 1)))


def shifted(net, x):
    first = net.op("Pad", net.op("Slice", x, [0], [-1], [1]), [0, 1, 0, 0], 3)
    return lookup(net, net.op("Concat", first, net.op("Min", x, 4), axis=1))


BODIES = {
    "rows": lookup,
    "sum": lambda net, x: net.op("ReduceSum", lookup(net, x), [1]),
    "mean": lambda net, x: net.op("ReduceMean", lookup(net, x), axes=[1], keepdims=0),
    "sum within rows": lambda net, x: net.op("ReduceSum", lookup(net, x), [2]),
    "a vector": lambda net, x: net.op("Gather", net.weights(11), x),
    "remapped": lambda net, x: lookup(net, net.op("Gather", np.arange(11)[::-1], x)),
    "one-hot": lambda net, x: net.op("OneHot", x, 11, [0.0, 1.0]),
    "as numbers": lambda net, x: net.op("Mul", net.op("Cast", x, to=FLOAT), net.weights(5)),
    "largest": lambda net, x: lookup(net, net.op("ArgMax", x, axis=1, select_last_index=1)),
    **{body.__name__: body for body in (masked_mean, positions, fields, hashed, divided, shifted)},
}


def of_ids(body, batch="n", length=5, opset=17):
    net = Net(opset=opset)
    return net.model(body(net, net.input(batch, length, dtype=INT64)))


@pytest.mark.parametrize("embeddings", [None, "client"])
@pytest.mark.parametrize("batch", [1, "n"])
@pytest.mark.parametrize("name", BODIES)
def test_a_lookup_gives_what_onnxruntime_does(name, batch, embeddings):
    graph = traced(of_ids(BODIES[name], batch), ids(11, 5), embeddings=embeddings).graph
    assert not any(isinstance(node, Activation | Product) for node in graph.nodes)


def test_a_table_is_read_along_any_axis():
    def body(net, x):
        return net.op("Transpose", net.op("Gather", net.weights(3, 11), x, axis=1), perm=[1, 2, 0])

    for embeddings in (None, "client"):
        traced(of_ids(body), ids(11, 5), embeddings=embeddings)


@pytest.mark.parametrize("name", ["sum", "mean", "masked_mean"])
def test_a_bag_is_sent_as_one_count_for_each_row(name):
    (node,) = traced(of_ids(BODIES[name]), ids(11, 5)).graph.inputs
    assert node.size == 11


def test_the_columns_of_a_table_share_one_input():
    def body(net, x):
        rows = [lookup(net, net.op("Gather", x, i, axis=1), 11 + i) for i in range(5)]
        return net.op("MatMul", net.op("Concat", *rows, axis=1), net.weights(15, 2))

    (node,) = traced(of_ids(body), ids(11, 5)).graph.inputs
    assert node.size == 65


def test_elements_are_gathered_by_ids():
    net = Net()
    x, index = net.input(1, 4, 3), net.input(1, 2, 3, dtype=INT64)
    tables = x, net.weights(1, 4, 3)
    picked = [net.op("GatherElements", table, index, axis=1) for table in tables]
    traced(net.model(*picked), net.weights(16, 4, 3), ids(4, 2, 3))


def test_rows_are_gathered_by_several_ids():
    net = Net()
    x, index = net.input(1, 4, 3, 2), net.input(1, 2, dtype=INT64)
    tables = net.op("Squeeze", x, [0]), net.weights(4, 3, 2)
    model = net.model(*(net.op("GatherND", table, index) for table in tables))
    found = traced(model, net.weights(16, 4, 3, 2), ids(3, 2))
    with pytest.raises(tenfold.RangeError, match=r"element 1 of sample 0 .* from 0 to 2"):
        Interface.loads(found.interface).prepare([np.zeros((1, 24)), np.array([[0, 3]])])


def test_a_comparison_with_weights_is_the_servers():
    def body(net, x):
        above = net.op("Greater", net.op("Cast", x, to=FLOAT), net.weights(5) + 5)
        return net.op("Cast", above, to=FLOAT)

    assert not traced(of_ids(body), ids(11, 5)).disclosures


def test_the_client_stops_at_the_first_weights():
    def body(net, x):
        return net.op("ReduceSum", net.op("Mul", lookup(net, x), net.weights(3)), [1, 2])

    found = traced(of_ids(body), ids(11, 5), embeddings="client")
    assert [node.shape for node in found.graph.inputs] == [(5, 3)]
    assert not any("other weights" in text for text in found.disclosures)


def test_nothing_but_padding_is_refused_where_it_leaves_nothing_to_attend_to():
    def body(net, x):
        scores = net.op(
            "Where", net.op("Equal", x, 0), -np.inf, net.op("Gather", net.weights(11), x)
        )
        return net.op("MatMul", net.op("Softmax", scores), net.weights(5, 2))

    steps = Interface.loads(traced(of_ids(body), ids(11, 5)).interface)
    with pytest.raises(tenfold.RangeError, match="hides everything"):
        steps.prepare([np.zeros((1, 5))])


def test_the_servers_weights_stay_out_of_the_spec():
    def body(net, x):
        scaled = net.op("Mul", not_padding(net, x), net.weights(5))
        rows = net.op("Mul", lookup(net, x), net.op("Unsqueeze", scaled, [2]))
        return net.op("ReduceSum", rows, [1])

    steps = json.loads(traced(of_ids(body), ids(11, 5)).interface)["preparation"]["steps"]
    assert not any(step["kind"] == "Rows" for step in steps)
    assert all(len(step["values"]["data"]) <= 12 for step in steps if step["kind"] == "Constant")


@pytest.mark.parametrize("fused", [True, False])
def test_the_client_adds_positions_and_takes_the_first_norm(fused):
    net = Net()
    words, types = (net.input("n", 5, dtype=INT64) for _ in range(2))
    x = net.op("Add", lookup(net, words, 11, 4), net.weights(5, 4))
    x = net.op("Add", x, lookup(net, types, 2, 4))
    if fused:
        x = net.op("LayerNormalization", x, net.weights(4), net.weights(4))
    else:
        x = net.op("Sub", x, net.op("ReduceMean", x, axes=[-1]))
        variance = net.op("ReduceMean", net.op("Pow", x, 2.0), axes=[-1])
        x = net.op("Div", x, net.op("Sqrt", net.op("Add", variance, 1e-12)))
        x = net.op("Add", net.op("Mul", x, net.weights(4)), net.weights(4))
    model = net.model(net.op("MatMul", x, net.weights(4, 2)))
    found = traced(model, ids(11, 5), ids(2, 5), embeddings="client")
    assert [type(node).__name__ for node in found.graph.nodes] == ["Input", "Affine"]
    assert "tables whole: 'c0' (11, 4), 'c2' (2, 4)" in found.disclosures[0]
    assert f"the {28 if fused else 20} other weights" in found.disclosures[1]


def test_a_large_table_needs_a_choice():
    model, x = of_ids(lambda net, x: lookup(net, x, 4097, 2)), ids(4097, 5)
    costs = (
        r"4,097 rows.*\"client\" the spec grows by 0.04.*discloses.*10 values.*\"server\".*20,485"
    )
    with pytest.raises(tenfold.UnsupportedError, match=costs):
        tenfold.compile(model, x)
    traced(model, x, embeddings="server")
    traced(of_ids(lambda net, x: lookup(net, x, 4096, 2)), x.clip(max=4095))
    compiled = tenfold.compile(model, x, embeddings="client")
    assert "embedding tables whole" in repr(compiled.report())
    with pytest.raises(tenfold.RangeError, match="embeddings is 'both'"):
        tenfold.compile(model, x, embeddings="both")


def test_categories_may_be_columns_of_floats():
    net = Net()
    x = net.input("n", 3)
    codes = net.op("Cast", net.op("Gather", x, 0, axis=1), to=INT64)
    bins = net.op("Cast", net.op("Mul", net.op("Gather", x, 1, axis=1), 10.0), to=INT64)
    model = net.model(net.op("Concat", lookup(net, codes), lookup(net, bins), x, axis=1))
    rows = np.c_[np.arange(10), np.arange(10) / 10, net.weights(10)].astype(np.float32)
    traced(model, rows)
    frame = pd.DataFrame(rows, columns=["code", "share", "other"])
    compiled = tenfold.compile(model, frame)
    assert compiled.spec.columns == ("code", "share", "other")
    got = compiled.simulate(frame[["other", "code", "share"]])
    np.testing.assert_allclose(got, reference(model, rows), atol=1e-6)


def test_an_id_picks_an_encrypted_row():
    net = Net()
    x, last = net.input(1, 6, 3), net.input(1, 1, dtype=INT64)
    model = net.model(net.op("Gather", x, net.op("Reshape", net.op("Sub", last, 1), [1]), axis=1))
    traced(model, net.weights(16, 6, 3), ids(6, 1) + 1)


def test_a_loop_of_a_fixed_length_is_unrolled():
    net, info = Net(), helper.make_tensor_value_info
    x = net.input(1, 4, 3)
    steps = [
        helper.make_node("Gather", [x, "i"], ["row"], axis=1),
        helper.make_node("Add", ["state", "row"], ["sum"]),
        helper.make_node("Tanh", ["sum"], ["next"]),
        helper.make_node("Identity", ["on"], ["still"]),
    ]
    inputs = [info("i", INT64, []), info("on", BOOL, []), info("state", FLOAT, [1, 3])]
    outputs = [info("still", BOOL, []), info("next", FLOAT, None), info("sum", FLOAT, None)]
    body = helper.make_graph(steps, "body", inputs, outputs)
    last, sums = net.op("Loop", 4, True, net.weights(1, 3), body=body, outputs=2)
    traced(net.model(last, net.op("Transpose", sums, perm=[1, 0, 2])), net.weights(8, 4, 3))


def pooled(mask_type=INT64, hides=0):
    net = Net()
    x, mask = net.input("n", 5, 2), net.input("n", 5, dtype=mask_type)
    flags = net.op("Cast", mask, to=BOOL)
    kept = net.op("Cast", net.op("Not", flags) if hides else flags, to=FLOAT)
    kept = net.op("Unsqueeze", kept, [2])
    total, count = (net.op("ReduceSum", y, [1]) for y in (net.op("Mul", x, kept), kept))
    masks = padded(5) ^ hides
    return net.model(net.op("Div", total, count)), (net.weights(16, 5, 2), masks)


@pytest.mark.parametrize(("mask_type", "hides"), [(INT64, 0), (BOOL, 0), (BOOL, 1)])
def test_a_mask_is_encrypted_as_flags_and_may_not_hide_everything(mask_type, hides):
    model, (x, masks) = pooled(mask_type, hides)
    found = traced(model, x, masks)
    assert [(node.name, node.shape) for node in found.graph.inputs] == [
        ("x0", (5, 2)),
        ("x1", (5,)),
    ]
    assert found.known_ranges == {"x1": (0, 1)}
    steps = Interface.loads(found.interface)
    steps.prepare([x, np.full_like(masks, 1 - hides)])
    masks[3] = hides
    with pytest.raises(
        tenfold.RangeError, match=f'sample 3 of input "x1" is a mask of all {hides}'
    ):
        steps.prepare([x, masks])
    masks[3, 2] = 2
    with pytest.raises(tenfold.RangeError, match=r"element 2 of sample 3 .* neither 0 nor 1"):
        steps.prepare([x, masks])


def test_a_mask_is_indexed_by_a_dynamic_batch():
    """As transformers does it: `mask[arange(n)[:, None], arange(5)]`."""
    net = Net()
    mask = net.input("n", 5, dtype=INT64)
    samples = net.op("Range", 0, net.op("Gather", net.op("Shape", mask), 0), 1)
    index = net.op("Add", net.op("Unsqueeze", net.op("Mul", samples, 5), [1]), [4, 3, 2, 1, 0])
    picked = net.op("Gather", net.op("Reshape", net.op("Cast", mask, to=BOOL), [-1]), index)
    traced(net.model(net.op("Where", picked, 0.0, -9.0)), padded(5))
    # One element of each sample is the first sample's.
    mixed = net.op("Gather", net.op("Reshape", mask, [-1]), net.op("Mul", index, [1, 1, 0, 1, 1]))
    with pytest.raises(tenfold.UnsupportedError, match="not kept apart"):
        read_onnx(net.model(net.op("Cast", mixed, to=FLOAT)), padded(5))


@pytest.fixture(scope="module", params=["server", "client"])
def words(request):
    def body(net, x):
        y = net.op("MatMul", masked_mean(net, x), net.weights(3, 2))
        return net.op("Mul", y, y)

    return Parties(of_ids(body), ids(11, 5, count=64), embeddings=request.param)


def test_ids_under_encryption(words):
    assert words.spec.arguments == (tenfold.model.Argument("x0", (5,)),)
    x = np.r_[ids(11, 5, count=2, seed=1), [[10] * 5], [[0] * 5]]
    words.check(x)
    stored = tenfold.load(words.model.to_bytes())
    assert np.array_equal(stored.simulate(x.tolist()), words.model.simulate(x))
    assert words.model.simulate(x[:0]).shape == (0, 2)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (11, "unknown id: the model's table has the rows 0 to 10"),
        (-1, "unknown id"),
        (1.5, "a whole number"),
        (2.0**60, "a whole number"),
        (np.nan, "NaN"),
    ],
)
def test_a_bad_id_is_refused(words, value, text):
    x = ids(11, 5, count=3).astype(float)
    x[1, 4] = value
    with pytest.raises(tenfold.RangeError, match=f"element 4 of sample 1 of input .x0. .*{text}"):
        words.client.encrypt(x)
    assert list(words.spec.refusals(x)) == [1]
    assert text in words.spec.refusals(x)[1]
    reply = words.server.run(words.client.encrypt(x, errors="mask"))
    got = words.client.decrypt(reply, errors="mask")
    assert got.mask[:, 0].tolist() == [False, True, False]
    words.assert_close(got.data[::2], reference(words.onnx, x[::2]))


@pytest.mark.parametrize(
    ("x", "text"),
    [(ids(11, 6), "too long"), (ids(11, 4), "max_length=5"), (["a text"], "no tokenizer")],
)
def test_a_sequence_of_another_length_is_refused(words, x, text):
    with pytest.raises(tenfold.Error, match=text):
        words.client.encrypt(x)


def test_altered_steps_are_refused_or_run(words):
    """A spec is untrusted: no number in it may make the core panic."""
    original, x = json.loads(words.spec._native.interface), ids(11, 5).astype(float).ravel()
    refused = 0
    for step in original["preparation"]["steps"]:
        for name, kept in list(step.items()):
            others = {"sources": [[], [0], [0, 0], [1] * 3, [999]], "name": ["where", "sum"]}
            numbers = [0, 1, 2, -1, 2**22, 2**62] if type(kept) is int else []
            arrays = (
                [kept | {"data": x} for x in ("", "AAA=", "AACAvw==", "!")]
                if (type(kept) is dict)
                else []
            )
            for altered in [*others.get(name, []), *numbers, *arrays]:
                step[name] = altered
                try:
                    _native.Steps(json.dumps(original)).prepare([x[:5]], False)
                except tenfold.Error:
                    refused += 1
            step[name] = kept
    assert refused > 50


@pytest.mark.parametrize("name", ["embedding_bag", "tabular_embedding"])
def test_a_trained_network(name):
    path = shared_file(f"networks/{name}.onnx")
    with np.load(path.with_suffix(".npz")) as data:
        traced(path, *(data[key][:16] for key in sorted(data) if key.startswith("cal")))
