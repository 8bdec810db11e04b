"""Small transformers in ONNX, written in the ways that exporters write them."""

import numpy as np
from onnx import TensorProto

from onnx_graphs import Net

LEAST = float(np.finfo(np.float32).min)


def lengths_mask(count, tokens, seed=0):
    lengths = np.random.default_rng(seed).integers(1, tokens + 1, (count, 1))
    return (np.arange(tokens) < lengths).astype(np.float32)


def dense(net, x, inputs, outputs, gain=1.0):
    weights = net.weights(inputs, outputs, scale=gain * (3 / inputs) ** 0.5)
    return net.op("Add", net.op("MatMul", x, weights), net.weights(outputs, scale=0.1))


def layer_norm(net, x, width):
    return net.op("LayerNormalization", x, 1 + net.weights(width, scale=0.2), net.weights(width))


def additive(net, scores, mask, fill=-1e4):
    keys = net.op("Unsqueeze", net.op("Cast", mask, to=TensorProto.FLOAT), [1, 2])
    return net.op("Add", scores, net.op("Mul", net.op("Sub", 1.0, keys), fill))


def attention(net, x, mask, tokens, width, heads=2, masked=additive, gain=1.0):
    def by_heads(order):
        split = net.op("Reshape", dense(net, x, width, width, gain), [0, tokens, heads, -1])
        return net.op("Transpose", split, perm=order)

    scores = net.op("MatMul", by_heads([0, 2, 1, 3]), by_heads([0, 2, 3, 1]))
    scores = net.op("Div", scores, (width / heads) ** 0.5)
    weights = net.op("Softmax", masked(net, scores, mask) if mask else scores, axis=3)
    weights = net.op("Where", net.op("IsNaN", weights), 0.0, weights)
    mixed = net.op(
        "Transpose", net.op("MatMul", weights, by_heads([0, 2, 1, 3])), perm=[0, 2, 1, 3]
    )
    return dense(net, net.op("Reshape", mixed, [0, tokens, width]), width, width)


def feed_forward(net, x, width):
    return dense(net, net.op("Gelu", dense(net, x, width, 2 * width)), 2 * width, width)


def encoder(tokens, width, layers=1, *, norm_first=False, dtype=TensorProto.FLOAT, **options):
    """The net, whose inputs are embeddings and a mask, and its last hidden state."""
    net = Net(opset=20)
    x, mask = net.input("n", tokens, width), net.input("n", tokens, dtype=dtype)
    blocks = (
        lambda x: attention(net, x, mask, tokens, width, **options),
        lambda x: feed_forward(net, x, width),
    )
    for block in blocks * layers:
        if norm_first:
            x = net.op("Add", x, block(layer_norm(net, x, width)))
        else:
            x = layer_norm(net, net.op("Add", x, block(x)), width)
    return net, x


def classifier(tokens, width, layers=1, **options):
    net, x = encoder(tokens, width, layers, **options)
    return net.model(dense(net, net.op("Gather", x, 0, axis=1), width, 2))


def sentences(count, tokens, width, seed=0):
    embeddings = np.random.default_rng(seed).normal(size=(count, tokens, width))
    return embeddings.astype(np.float32), lengths_mask(count, tokens, seed)
