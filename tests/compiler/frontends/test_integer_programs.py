"""Random arithmetic and moves on ids and masks, held against onnxruntime."""

import os

import numpy as np
import pytest
from onnx import TensorProto

from onnx_graphs import Net, session
from tenfold.compiler.frontends.onnx.reader import read_onnx
from tenfold.compiler.options import Options
from tracing import assert_gives

INT64, FLOAT, BOOL = TensorProto.INT64, TensorProto.FLOAT, TensorProto.BOOL
WIDTH, ROWS = 4, 9


def step(net, a, b):
    """Another (batch, WIDTH) of integers, from two such."""
    rng, op = net.rng, net.op
    small, other = int(rng.integers(1, 4)), b if rng.random() < 0.5 else rng.integers(-3, 4, WIDTH)

    def flags():
        return op(str(rng.choice(["Equal", "Less", "GreaterOrEqual"])), a, other)

    def whole(x):
        return op("Cast", x, to=INT64)

    def joined():
        parts = op("Split", a, [1, WIDTH - 1], axis=1, outputs=2)
        return op("Concat", parts[1], op("Slice", b, [0], [1], [1]), axis=1)

    ways = [
        lambda: op(str(rng.choice(["Add", "Sub", "Mul", "Max", "Min"])), a, other),
        lambda: op(str(rng.choice(["Div", "Mod"])), a, int(rng.choice([-3, 2, 5]))),
        lambda: op(str(rng.choice(["Abs", "Neg", "Identity"])), a),
        lambda: whole(flags()),
        lambda: whole(op(str(rng.choice(["And", "Or", "Xor"])), flags(), op("Cast", b, to=BOOL))),
        lambda: whole(op("Not", op("Cast", a, to=BOOL))),
        lambda: op("Where", op("Cast", a, to=BOOL), other, small),
        lambda: op("CumSum", a, 1, exclusive=small % 2, reverse=small // 2),
        lambda: op("Add", b, op(str(rng.choice(["ReduceMax", "ReduceMin"])), a, axes=[1])),
        lambda: op("Sub", b, op("ReduceSum", a, [1])),
        lambda: op("Gather", a, rng.integers(WIDTH, size=WIDTH), axis=1),
        lambda: op("Slice", op("Pad", a, [0, 1, 0, 0], small), [0], [WIDTH], [1]),
        lambda: op("Expand", op("Slice", a, [1], [2], [1]), op("Shape", b)),
        lambda: op("Clip", a, 0, small),
        lambda: whole(op("Mul", op("Cast", a, to=FLOAT), 0.7)),
        joined,
    ]
    return ways[rng.integers(len(ways))]()


def program(seed):
    net = Net(seed)
    batch = ["n", 1, 2][seed % 3]
    values = [net.input(batch, WIDTH, dtype=INT64) for _ in range(2)]
    for _ in range(5):
        values.append(step(net, *map(str, net.rng.choice(values, 2))))
    rows = net.op("Gather", net.weights(ROWS, 2), net.op("Mod", values[-1], ROWS))
    factors = net.op("Unsqueeze", net.op("Cast", values[-2], to=FLOAT), [2])
    bag = net.op("ReduceSum", net.op("Mul", rows, factors), [1])
    numbers = net.op("Mul", net.op("Cast", values[-3], to=FLOAT), net.weights(WIDTH))
    inputs = [net.rng.integers(most, size=(16, WIDTH)) for most in (ROWS, 2)]
    return net.model(bag, numbers), inputs, 1 if batch == "n" else batch


@pytest.mark.parametrize("embeddings", ["client", "server"])
def test_a_random_program(embeddings):
    for seed in range(40 * int(os.environ.get("TENFOLD_LONG", "1"))):
        model, inputs, batch = program(seed)
        runner, parts = session(model), (np.split(x, len(x) // batch) for x in inputs)
        runs = [runner.run(None, {"x0": a, "x1": b}) for a, b in zip(*parts, strict=True)]
        traced = read_onnx(model, tuple(inputs), Options(embeddings=embeddings))
        assert_gives(traced, [np.concatenate(result) for result in zip(*runs, strict=True)])
