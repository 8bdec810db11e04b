"""Random small models, really encrypted, on inputs from all over the accepted range.

Each result is within `spec.outputs[i].error` of onnxruntime's, or it is refused. Set
TENFOLD_LONG=20 to try 20 times as many models, and to print the counts.
"""

import itertools
import math
import os
from collections import Counter

import numpy as np
import pytest

import tenfold
from onnx_graphs import Net, reference
from random_graphs import random_graph, random_network

LONG = int(os.environ.get("TENFOLD_LONG", 0))
MODELS, DRAWS = 4 * max(LONG, 1), 600

DISTRIBUTIONS = [
    lambda random, shape: random.uniform(-1, 1, shape),
    lambda random, shape: random.normal(size=shape),
    lambda random, shape: random.integers(-2, 3, shape) / 2,
    lambda random, shape: random.lognormal(-1, 0.8, shape),
    lambda random, shape: random.choice([-1, 1], shape) + random.normal(0, 0.02, shape),
]
ACTIVATIONS = ["Relu", "Relu", "Tanh", "Abs", "Gelu", "Sigmoid", "Softplus", "Square"]


def dense_network(seed):
    net = Net(seed, opset=20)
    random = net.rng
    widths = random.integers(1, 9, random.integers(3, 5)).tolist()
    x = net.input("batch", widths[0])
    for layer, (before, after) in enumerate(itertools.pairwise(widths)):
        if layer:
            name = str(random.choice(ACTIVATIONS))
            x = net.op("Mul", x, x) if name == "Square" else net.op(name, x)
        weights = net.weights(before, after, scale=1.5 / math.sqrt(before))
        x = net.op("Gemm", x, weights, net.weights(after, scale=0.5))
    ending = str(random.choice(["Identity", "Identity", "Sigmoid", "Softmax", "LogSoftmax"]))
    samples = DISTRIBUTIONS[random.integers(len(DISTRIBUTIONS))](random, (100, widths[0]))
    return net.model(net.op(ending, x)), samples.astype(np.float32)


def case(seed):
    """A model, its samples and its options."""
    random = np.random.default_rng(seed)
    makers = [dense_network, random_graph, dense_network, lambda seed: random_network(seed, 1)]
    onnx, samples = makers[seed % 4](seed)
    size = float(np.abs(reference(onnx, samples)).max())
    options = [
        {"tolerance": size / 4},
        {"tolerance": size / 32, "batch": 4},
        {},
        {"task": "regression"},
        {"input_range": (samples.min() - 1, samples.max() + 1)},
        {"batch": 4},
    ]
    return onnx, samples, options[random.integers(len(options) if seed >= 4 else 1)]


def draw(random, samples, info):
    """From a sample any part of the way to a corner of the range, or to a point within it."""
    starts = samples[random.integers(len(samples), size=DRAWS)]
    shares = random.random(starts.shape)
    shares[::2] = shares[::2].round()
    ways = np.exp2(random.uniform(-6, 1, DRAWS)).clip(max=1)
    moves = (info.low + shares * (info.high - info.low) - starts).T * ways
    return (starts + moves.T).clip(info.low, info.high).astype(np.float32)


def refused(result):
    return np.ma.getmaskarray(result).reshape(len(result), -1).any(axis=1)


def at_the_edge(model, inside, outside):
    """Inputs that the simulator only just refuses. A guard may let them pass."""
    for _ in range(8):
        middle = (inside + outside) / 2
        beyond = refused(model.simulate(middle, errors="mask"))
        outside[beyond], inside[~beyond] = middle[beyond], middle[~beyond]
    return outside


def errors_of(result, expected):
    return np.abs(result - expected).reshape(len(result), -1).max(axis=1).filled(-1)


def tally(counts, way, errors, limit):
    counts[way, "refused"] += int((errors < 0).sum())
    counts[way, "right"] += int(((errors >= 0) & (errors <= limit)).sum())
    counts[way, "wrong"] += int((~(errors <= limit)).sum())


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_each_result_is_within_its_stated_error_or_refused(capsys):
    counts, wrong, worst = Counter(), [], 0.0
    for seed in range(MODELS):
        onnx, samples, options = case(seed)
        model, random = tenfold.compile(onnx, samples, **options), np.random.default_rng(seed)
        limit = model.spec.outputs[0].error
        assert limit <= options.get("tolerance", math.inf)
        x = draw(random, samples, model.spec.inputs[0])
        simulated = errors_of(model.simulate(x, errors="mask"), reference(onnx, x))
        tally(counts, "simulated", simulated, limit)
        # Samples, the worst that the simulator accepts, any at all, and some at the edge.
        count = model.spec.batch * (2 if LONG else 1)
        chosen = [samples[:count], x[np.argsort(-simulated)[:count]], x[:count]]
        if len(outside := x[simulated < 0][:count]):
            chosen.append(at_the_edge(model, np.resize(samples, outside.shape), outside))
        x, client = np.concatenate(chosen), tenfold.Client(model.spec)
        reply = tenfold.Server(model, client.evaluation_keys()).run(
            client.encrypt(x, errors="mask")
        )
        decrypted = errors_of(client.decrypt(reply, errors="mask"), reference(onnx, x))
        tally(counts, "encrypted", decrypted, limit)
        worst = max(worst, simulated.max() / limit, decrypted.max() / limit)
        if not max(simulated.max(), decrypted.max()) <= limit:
            wrong.append((seed, simulated.max(), decrypted.max(), limit))
        if decrypted[:count].min() < 0:
            wrong.append((seed, "a sample was refused"))
    if LONG:
        with capsys.disabled():
            for way in ("encrypted", "simulated"):
                shown = (f"{counts[way, kind]} {kind}" for kind in ("right", "refused", "wrong"))
                print(f"\n{MODELS} models, {way}: {', '.join(shown)}")
            print(f"The largest error was {worst:.0%} of the stated one.")
    assert not wrong
    assert counts["encrypted", "right"] >= MODELS
