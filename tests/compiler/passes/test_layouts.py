"""Layouts: any candidate gives the right numbers, and the chosen ones are cheap."""

import random as choices

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenfold
from contractions import matrix_of, random_contraction
from encrypted import Parties
from onnx_graphs import Net, reference
from tenfold.compiler import pipeline
from tenfold.compiler.frontends.choice import read_model
from tenfold.compiler.ir.linear import Contraction
from tenfold.compiler.lowering.biases import tiled
from tenfold.compiler.lowering.layouts import candidates, costs
from tenfold.compiler.lowering.layouts.arrangements import arrangements
from tenfold.compiler.lowering.layouts.choice import Search
from tenfold.compiler.lowering.layouts.digits import row_major
from tenfold.compiler.lowering.packing import pack


def force(monkeypatch, seed):
    """Makes the search take a random candidate wherever it has several."""
    random, offered, ways = choices.Random(seed), Search._candidates, Search._ways_to_read

    def pick(options):
        # The first is row-major order, which all other tests of models have.
        return [random.choice(options[1:] or options)]

    monkeypatch.setattr(Search, "_candidates", lambda *a: pick(list(dict.fromkeys(offered(*a)))))
    monkeypatch.setattr(Search, "_ways_to_read", lambda *a: pick(ways(*a)))


def convolve(net, x, channels, filters, kernel=3, stride=1, pad=1, group=1):
    fan_in = channels // group * kernel**2
    weights = net.weights(filters, channels // group, kernel, kernel, scale=1.5 / fan_in**0.5)
    bias = net.weights(filters, scale=0.3)
    return net.op("Conv", x, weights, bias, strides=[stride] * 2, pads=[pad] * 4, group=group)


def convolutional(seed, activations=("Mul",), blocks=1):
    """Odd sizes, strides, groups, a shortcut and a pool, and then a product along the rows."""
    net = Net(seed)
    rng = net.rng
    channels, height, width = int(rng.integers(1, 4)), *rng.integers(7, 14, 2).tolist()
    samples = net.weights(40, channels, height, width)

    def activate(x):
        name = str(rng.choice(activations))
        return net.op(name, x, x) if name == "Mul" else net.op(name, x)

    filters, stride = 2 * int(rng.integers(1, 4)), int(rng.integers(1, 3))
    x = activate(
        convolve(net, net.input("batch", *samples.shape[1:]), channels, filters, 3, stride)
    )
    width = (width - 1) // stride + 1
    for block in range(blocks):
        more, stride = 2 * int(rng.integers(1, 5)), 1 if block else int(rng.integers(2, 4))
        branch = convolve(net, x, filters, more, 3, stride, group=int(rng.integers(1, 3)))
        x = net.op("Add", activate(branch), convolve(net, x, filters, more, 1, stride, 0))
        filters, width = more, (width - 1) // stride + 1
    if rng.integers(2):
        x, width = net.op("AveragePool", x, kernel_shape=[1, 2], strides=[1, 2]), width // 2
    x = activate(net.op("MatMul", x, net.weights(width, 3, scale=0.3)))
    return net.model(net.op("ReduceMean", x, axes=[2]) if seed % 2 else x), samples


def tokens(seed):
    """Products along either axis of a matrix, with a transpose between them."""
    net = Net(seed)
    rows, columns, hidden = net.rng.integers(3, 24, 3).tolist()
    x = net.op("MatMul", net.input("batch", rows, columns), net.weights(columns, hidden, scale=0.3))
    x = net.op("Transpose", net.op("Mul", x, x), perm=[0, 2, 1])
    x = net.op("Add", net.op("MatMul", x, net.weights(rows, 5, scale=0.3)), net.weights(5))
    x = net.op("MatMul", net.op("Flatten", net.op("Mul", x, x)), net.weights(5 * hidden, 3))
    return net.model(x), net.weights(40, rows, columns)


def all_layouts(term, slots):
    sources = [row_major(term.shape[1], slots), *candidates.padded_operands(term, slots)]
    targets = [row_major(term.shape[0], slots), *candidates.padded_results(term, slots)]
    targets += [layout for source in sources for layout in candidates.following(term, source)]
    sources += filter(None, (candidates.preceding(term, target) for target in targets))
    return dict.fromkeys(sources), dict.fromkeys(targets)


def positions(layout, values):
    flat = np.zeros(layout.period * layout.ciphertexts)
    flat[np.add.outer(layout.replica_offsets(), layout.places())] = values
    return flat


@pytest.mark.parametrize("seed", range(40))
def test_a_map_between_any_two_candidates_is_its_matrix_with_zero_in_the_gaps(seed):
    random = np.random.default_rng(seed)
    term = random_contraction(random, random.integers(1, 8, random.integers(1, 4)).tolist())
    slots, x = 1 << int(random.integers(2, 9)), random.normal(size=term.shape[1])
    matrix, planner = matrix_of(term)[0], costs.Planner(2 * slots, slots)
    sources, targets = all_layouts(term, slots)
    for target in targets:
        ways = [(term, source, x) for source in sources]
        for way in arrangements(term, target, 4 * slots):
            ways.append((way.term, way.layout, np.r_[x, 0][way.elements()]))
            whole, elements = way.without_replicas()
            copies, slope = np.r_[x, 0][elements], random.normal(size=len(matrix))
            assert_allclose(whole.apply(copies), matrix @ x, atol=1e-9)
            assert_allclose(whole.apply_transposed(slope) @ copies, slope @ matrix @ x, atol=1e-9)
        for own, source, values in ways:
            result = planner.plan(own, source, target).simulate(positions(source, values))
            assert_allclose(result, positions(target, matrix @ x), atol=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_a_tiled_bias_reaches_each_element_and_gives_the_rest_to_the_gaps(seed):
    random = np.random.default_rng(seed)
    term = random_contraction(random, random.integers(1, 8, 3).tolist())
    shape = term.output_shape
    values = np.broadcast_to(random.normal(size=np.where(random.random(3) < 0.5, shape, 1)), shape)
    for layout in all_layouts(term, 16)[1]:
        bias, found = tiled(values.ravel(), shape, layout, 7.0), np.full(4 * layout.size + 16, 7.0)
        lengths, strides, steps = np.transpose(bias.digits)
        indices = np.indices(lengths).reshape(len(lengths), -1)
        found[strides @ indices] = np.take(bias.table, steps @ indices)
        expected = np.full_like(found, 7.0)
        expected[layout.places()] = values.ravel()
        assert_array_equal(found, expected)


@pytest.mark.parametrize("seed", range(12))
def test_forced_layouts_give_what_onnxruntime_and_the_sparse_form_do(monkeypatch, tiny_ring, seed):
    onnx, samples = (convolutional if seed % 3 else tokens)(seed)
    options = {"batch": (1, 1, 4, 16)[seed % 4], "encrypted_weights": seed % 5 == 1}
    force(monkeypatch, seed)
    # The search for bootstrapping's parameters would take most of the time.
    monkeypatch.setattr(pipeline, "should_bootstrap", lambda *_: False)
    both = Parties(onnx, samples, **options)
    if options["encrypted_weights"]:
        hosted = both.model.encrypt_weights(both.client.public_key())
        both.server = tenfold.Server(tenfold.load(hosted.to_bytes()), both.keys)
    else:
        both.server = tenfold.Server(tenfold.load(both.model.to_bytes()), both.keys)
    both.check(samples[: options["batch"]])

    monkeypatch.setattr(costs, "_views", lambda *_: None)
    sparse = tenfold.compile(onnx, samples, **options)
    assert_allclose(sparse.simulate(samples), both.model.simulate(samples), atol=1e-9)


def test_gaps_survive_polynomials_and_bootstraps(monkeypatch, tiny_ring):
    """Neither activation is zero at zero."""
    onnx, samples = convolutional(1, ("Sigmoid", "Softplus"), blocks=4)
    force(monkeypatch, 1)
    monkeypatch.setattr(pipeline, "must_bootstrap", lambda *_: True)
    both = Parties(onnx, samples, tolerance=0.01)
    assert both.model.report().bootstraps
    both.assert_close(both.run(samples[:1]), both.model.simulate(samples[:1]))
    error = np.abs(both.model.simulate(samples) - reference(onnx, samples)).max()
    assert error <= both.spec.outputs[0].error


def packed(net, output, samples, degree):
    return pack(read_model(net.model(output), samples).graph, degree, 1)


def strided(seed):
    net = Net(seed)
    x = convolve(net, net.input("batch", 2, 32, 32), 2, 4)
    x = convolve(net, net.op("Mul", x, x), 4, 16, stride=2)
    x = net.op("GlobalAveragePool", net.op("Mul", x, x))
    return packed(net, x, net.weights(4, 2, 32, 32), 8192)


def test_a_stride_costs_few_diagonals_and_no_more_ciphertexts():
    """In row-major order this layer has thousands."""
    found = strided(0)
    number = sorted(found.plans)[1]
    assert found.plans[number][0].diagonals < 100
    assert found.ciphertexts(number) == 1
    assert len(found.biases[number].table) == 16


def test_layouts_which_are_public_do_not_depend_on_the_weights():
    first, second = strided(0), strided(1)
    assert first.layouts == second.layouts
    assert_array_equal(first.packings[0], second.packings[0])


def test_a_query_against_many_rows_has_no_padding_and_forms_no_entries(monkeypatch):
    monkeypatch.setattr(Contraction, "sparse", None)
    net = Net()
    x = net.op("MatMul", net.input("batch", 96), net.weights(96, 5000))
    found = packed(net, x, net.weights(4, 96), 1024)
    ((plan,),) = found.plans.values()
    assert (plan.diagonals, found.ciphertexts(1)) == (96 * 10, 10)


def test_max_pooling_needs_few_diagonals():
    net = Net()
    x = convolve(net, net.input("batch", 1, 32, 32), 1, 8)
    x = net.op("MaxPool", net.op("Mul", x, x), kernel_shape=[2, 2], strides=[2, 2])
    found = packed(net, net.op("GlobalAveragePool", x), net.weights(8, 1, 32, 32), 32768)
    assert sum(plan.diagonals for plans in found.plans.values() for plan in plans) < 100
