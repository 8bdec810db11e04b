"""Softmax, masks and attention, held against onnxruntime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import tenfold
from attention import LEAST, additive, classifier, dense, encoder, lengths_mask, sentences
from onnx_graphs import Net, build, reference
from tenfold.compiler.frontends.onnx.reader import read_onnx
from tenfold.compiler.frontends.samples import results
from tenfold.compiler.ir.graph import Affine, Exponential, MaskInput
from tenfold.compiler.ir.linear import Sparse
from tracing import activations, check, samples

BOOL, FLOAT, INT64 = TensorProto.BOOL, TensorProto.FLOAT, TensorProto.INT64
TOKENS, WIDTH = 6, 4
FUTURE = np.triu(np.ones((TOKENS, TOKENS), bool), 1)
needs_opset_23 = pytest.mark.skipif(not onnx.defs.has("Attention"), reason="onnx is too old")


def rounds(graph):
    return sum(isinstance(node, Exponential) for node in graph.nodes)


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize(("opset", "axis"), [(11, 1), (11, 2), (13, 1), (13, -1)])
def test_softmax_before_other_layers(operator, opset, axis):
    def body(n, x):
        return n.op("MatMul", n.op(operator, x, axis=axis), n.weights(5, 2))

    check(build(("n", 3, 4, 5), body, opset), samples(3, 4, 5, scale=9))


def test_a_last_softmax_is_still_the_clients():
    assert not activations(check(build(("n", 5), lambda n, x: n.op("Softmax", x)), samples(5)))


def test_wider_scores_take_more_rounds_and_keep_every_sum_in_a_narrow_range():
    model = build(("n", 8, 32), lambda n, x: n.op("Neg", n.op("Softmax", x)))
    counts = []
    for scale in (0.5, 4, 40):
        x = np.random.default_rng(0).normal(0, scale, (64, 8, 32)).astype(np.float32)
        graph = check(model, x)
        values = graph.evaluate([x])
        sums = [values[n.operand] for n in activations(graph) if not isinstance(n, Exponential)]
        assert max(own.max() / own.min() for own in sums) < 200
        counts.append(rounds(graph))
    assert counts[0] == 1 < counts[1] < counts[2] <= 5


def keys(net, mask, to=BOOL):
    return net.op("Unsqueeze", net.op("Cast", mask, to=to), [1, 2])


def inverted(net, scores, mask):
    """As transformers 4 wrote it."""
    wide = net.op("Expand", keys(net, mask, FLOAT), [1, 1, TOKENS, TOKENS])
    dropped = net.op("Sub", 1.0, wide)
    return net.op("Add", scores, net.op("Where", net.op("Cast", dropped, to=BOOL), LEAST, dropped))


def causal_and_padded(net, scores, mask):
    kept = net.op("And", ~FUTURE, keys(net, mask))
    return net.op("Add", scores, net.op("Where", kept, 0.0, -np.inf))


def with_positions(net, scores, mask):
    """In float64, the least float would swallow the bias."""
    bias = additive(net, net.constant(net.weights(2, TOKENS, TOKENS, scale=3)), mask, LEAST)
    return net.op("Add", scores, bias)


def filled(net, scores, mask):
    return net.op("Where", net.op("Equal", keys(net, mask, FLOAT), 0.0), -1e9, scores)


MASKS = {
    "ten thousand": additive,
    "least float": lambda n, s, m: additive(n, s, m, LEAST),
    "scaled, then lowered": lambda n, s, m: n.op(
        "Add", s, n.op("Sub", n.op("Mul", keys(n, m, FLOAT), 1e9), 1e9)
    ),
    "logarithm": lambda n, s, m: n.op("Add", s, n.op("Log", keys(n, m, FLOAT))),
    "chosen": lambda n, s, m: n.op("Add", s, n.op("Where", keys(n, m), 0.0, -np.inf)),
    "inverted": inverted,
    "filled": filled,
    "kept": lambda n, s, m: n.op("Where", keys(n, m), s, -np.inf),
    "negated": lambda n, s, m: n.op("Where", n.op("Not", keys(n, m)), LEAST, s),
    "causal and padded": causal_and_padded,
    "causal, then padded": lambda n, s, m: filled(n, n.op("Where", FUTURE, -np.inf, s), m),
    "padded, then causal": lambda n, s, m: n.op("Where", FUTURE, -np.inf, filled(n, s, m)),
    "filled twice": lambda n, s, m: filled(n, filled(n, s, m), m),
    "added, then filled": lambda n, s, m: filled(n, additive(n, s, m), m),
    "both added": lambda n, s, m: additive(n, n.op("Add", s, np.where(FUTURE, -np.inf, 0)), m),
    "padded twice": lambda n, s, m: additive(n, additive(n, s, m), m),
    "with positions": with_positions,
}


@pytest.mark.parametrize("dtype", [FLOAT, INT64])
@pytest.mark.parametrize("masked", MASKS)
def test_masks(masked, dtype):
    net, x = encoder(TOKENS, WIDTH, masked=MASKS[masked], dtype=dtype, gain=2.0)
    model, (embeddings, mask) = net.model(x), sentences(12, TOKENS, WIDTH)
    graph = check(model, embeddings, mask if dtype == FLOAT else mask.astype(np.int64))
    assert isinstance(graph.inputs[1], MaskInput)
    # No huge number is left to encode, and no function of the mask is approximated.
    assert max(matrix.largest for matrix in graph.matrices) < 100
    assert max(np.abs(node.bias).max() for node in graph.nodes if isinstance(node, Affine)) < 100
    assert len(activations(graph)) == 3 + 2 * rounds(graph)


def both_sides(net, mask):
    """As DeBERTa writes it."""
    own = keys(net, mask, FLOAT)
    return net.op("Mul", own, net.op("Transpose", own, perm=[0, 1, 3, 2]))


HIDING = {
    "filled": lambda n, s, kept: n.op("Where", n.op("Cast", kept, to=BOOL), s, LEAST),
    "filled with less": lambda n, s, kept: n.op("Where", n.op("Equal", kept, 0.0), -1e9, s),
    "swallowed": lambda n, s, kept: n.op("Add", s, n.op("Mul", n.op("Sub", 1.0, kept), LEAST)),
    "causal": lambda n, s, kept: n.op(
        "Where", n.op("And", ~FUTURE, n.op("Cast", kept, to=BOOL)), s, LEAST
    ),
}


@pytest.mark.parametrize("how", HIDING)
def test_a_mask_that_hides_the_rows_of_the_padding_too(how):
    net, x = encoder(TOKENS, WIDTH, masked=lambda n, s, m: HIDING[how](n, s, both_sides(n, m)))
    model, (embeddings, mask) = net.model(x), sentences(16, TOKENS, WIDTH)
    traced = read_onnx(model, (embeddings, mask))
    holes = np.random.default_rng(0).integers(2, size=(16, TOKENS)).astype(np.float32)
    holes[:, 3] = 1
    for own in (mask, holes):
        (got,) = results(traced, [embeddings, own])
        assert np.allclose(got, reference(model, embeddings, own), atol=1e-4)


def test_masks_unlike_the_samples_are_exact():
    model, (x, _) = classifier(TOKENS, WIDTH, 2), sentences(16, TOKENS, WIDTH)
    traced = read_onnx(model, (x, np.ones((16, TOKENS))))
    holes = np.random.default_rng(0).integers(2, size=(16, TOKENS)).astype(np.float32)
    holes[:, 3] = 1
    assert np.allclose(results(traced, [x, holes])[0], reference(model, x, holes), atol=1e-4)


def test_a_causal_mask_alone_needs_no_product_with_it():
    def body(n, x):
        return n.op("Neg", n.op("Softmax", n.op("Where", FUTURE, -np.inf, x)))

    graph = check(build(("n", TOKENS, TOKENS), body), samples(TOKENS, TOKENS))
    assert sum(type(node).__name__ == "Product" for node in graph.nodes) == 1


@pytest.mark.parametrize("fill", [-1e4, -1e9])
def test_a_row_with_nothing_to_attend_to_whose_scores_still_count(fill):
    def masked(n, scores, mask):
        return n.op("Add", scores, n.op("Where", n.op("And", ~FUTURE, keys(n, mask)), 0.0, fill))

    net, x = encoder(TOKENS, WIDTH, masked=masked)
    embeddings, mask = sentences(8, TOKENS, WIDTH)
    with pytest.raises(tenfold.UnsupportedError, match="pad on the right"):
        read_onnx(net.model(x), (embeddings, mask[:, ::-1]))


@pytest.mark.parametrize("masked", ["causal, then padded", "both added"])
def test_a_row_with_nothing_to_attend_to_under_two_masks(masked):
    net, x = encoder(TOKENS, WIDTH, masked=MASKS[masked])
    embeddings, mask = sentences(8, TOKENS, WIDTH)
    with pytest.raises(tenfold.UnsupportedError, match="Mask once"):
        read_onnx(net.model(x), (embeddings, mask[:, ::-1]))


def test_scores_that_outgrow_their_mask():
    net, x = encoder(TOKENS, WIDTH, gain=300.0)
    with pytest.raises(tenfold.RangeError, match="does not hide"):
        read_onnx(net.model(x), sentences(8, TOKENS, WIDTH))


def test_flags_with_large_weights_are_no_mask():
    model = build(("n", 3), lambda n, x: n.op("Mul", x, [-5000.0, 2.0, 3.0]))
    assert not isinstance(check(model, lengths_mask(8, 3)).inputs[0], MaskInput)


@needs_opset_23
@pytest.mark.parametrize(
    ("rank", "shared", "mask", "options"),
    [
        (4, 1, None, {}),
        (4, 2, BOOL, {"scale": 0.7}),
        (4, 1, FLOAT, {"softcap": 2.0}),
        (4, 2, None, {"is_causal": 1}),
        (3, 2, BOOL, {"is_causal": 1, "q_num_heads": 4, "kv_num_heads": 2}),
    ],
)
def test_the_attention_operator(rank, shared, mask, options):
    net = Net(opset=23)
    shapes = [(4, 5, 3), (4 // shared, TOKENS, 3), (4 // shared, TOKENS, 2)]
    shapes = shapes if rank == 4 else [(tokens, heads * size) for heads, tokens, size in shapes]
    operands = [net.input(1, *shape) for shape in shapes]
    inputs = [net.weights(4, *shape, scale=2) for shape in shapes]
    if mask == BOOL:
        operands.append(net.op("Expand", keys(net, net.input(1, TOKENS)), [1, 1, 5, TOKENS]))
        inputs.append(lengths_mask(4, TOKENS))
    elif mask:
        operands.append(net.weights(5, TOKENS))
    check(net.model(net.op("Attention", *operands, **options)), *inputs)


@needs_opset_23
def test_attention_to_a_stored_past():
    net = Net(opset=23)
    x, past = net.input(1, 2, 3, 4), net.weights(1, 2, 5, 4)
    model = net.model(*net.op("Attention", x, x, x, "", past, -past, outputs=3, is_causal=1))
    x = net.weights(1, 2, 3, 4)
    traced = read_onnx(model, x)
    wanted = ReferenceEvaluator(model).run(None, {"x0": x})
    for got, own in zip(results(traced, [x]), wanted, strict=True):
        np.testing.assert_allclose(got, own, atol=1e-5)


def test_a_classifier_computes_only_its_first_token_in_the_last_layer():
    graph = check(classifier(8, WIDTH, 2), *sentences(8, 8, WIDTH))
    scores = {node.shape for node in graph.nodes if isinstance(node, Exponential)}
    assert scores == {(1, 2, 8, 8), (1, 2, 1, 8)}
    assert [node.size for node in activations(graph) if node.label == "Gelu"] == [64, 8]
    assert not any(isinstance(matrix, Sparse) for matrix in graph.matrices)


@pytest.mark.parametrize(
    ("start", "end", "step"), [(7, 8, 1), (2, 5, 1), (0, 8, 7), (5, 2, -1), (1, 4, 2)]
)
@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("norm_first", [False, True])
def test_any_part_of_the_last_layer(start, end, step, axis, norm_first):
    net, x = encoder(8, 8, norm_first=norm_first)
    check(net.model(net.op("Slice", x, [start], [end], [axis], [step])), *sentences(4, 8, 8))


def test_a_residual_stream_does_not_gain_terms():
    net, x = encoder(TOKENS, WIDTH, 4, norm_first=True)
    graph = check(net.model(x), *sentences(8, TOKENS, WIDTH))
    assert max(len(node.operands) for node in graph.nodes if "Norm" in node.label) <= 3


def test_ten_times_the_tokens():
    model, inputs = classifier(320, 8, 2), sentences(3, 320, 8)
    assert not any(isinstance(matrix, Sparse) for matrix in check(model, *inputs).matrices)


@pytest.fixture(scope="module")
def pooled():
    """Attention pooling: one query of the model's own, over a padded sequence."""
    net = Net()
    x, mask = net.input("n", TOKENS, WIDTH), net.input("n", TOKENS)
    scores = net.op("Reshape", dense(net, x, WIDTH, 1, gain=0.5), [0, 1, 1, TOKENS])
    weights = net.op("Reshape", net.op("Softmax", additive(net, scores, mask)), [0, 1, TOKENS])
    model = net.model(net.op("MatMul", weights, x))
    return model, tenfold.compile(model, sentences(200, TOKENS, WIDTH), task="regression")


@pytest.mark.usefixtures("tiny_ring")
def test_rows_with_nothing_to_attend_to_are_encrypted_rightly():
    net = Net()
    x, mask = net.input("n", 1, 3, 3), net.input("n", 3)
    kept = net.op("Cast", both_sides(net, mask), to=BOOL)
    model = net.model(net.op("Neg", net.op("Softmax", net.op("Where", kept, x, LEAST))))
    x = np.random.default_rng(0).uniform(-1, 1, (100, 1, 3, 3)).astype(np.float32)
    mask = lengths_mask(100, 3)
    compiled = tenfold.compile(model, (x, mask), tolerance=0.02)
    client, one = tenfold.Client(compiled.spec), (x[:1], np.array([[1, 0, 1]], np.float32))
    server = tenfold.Server(compiled, client.evaluation_keys())
    got = client.decrypt(server.run(client.encrypt(one)))
    assert np.abs(got - reference(model, *one)).max() <= 0.02


def test_masked_attention_is_within_its_error_and_ignores_the_padding(pooled):
    model, compiled = pooled
    x, mask = sentences(100, TOKENS, WIDTH, seed=1)
    got = compiled.simulate((x, mask))
    assert np.abs(got - reference(model, x, mask)).max() <= min(
        compiled.spec.outputs[0].error, 0.05
    )
    other = np.where(mask[..., None], x, x[::-1])
    assert (
        np.abs(compiled.simulate((other, mask)) - got).max() <= compiled.spec.outputs[0].tolerance
    )


@pytest.mark.parametrize(("value", "cause"), [(0.0, "mask"), (0.5, "neither"), (2.0, "neither")])
def test_a_bad_mask_is_refused_before_encryption(pooled, value, cause):
    x, mask = sentences(1, TOKENS, WIDTH)
    with pytest.raises(tenfold.RangeError, match=cause):
        pooled[1].simulate((x, np.full_like(mask, value)))
