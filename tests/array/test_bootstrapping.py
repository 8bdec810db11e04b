"""Arrays and models with no depth limit. All but the last tests use the insecure test ring."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import tenfold
from encrypted import Parties, assert_decrypts_to, perceptron
from onnx_graphs import Net, reference
from tenfold import functions


@pytest.fixture
def context(tiny_ring):
    return tenfold.Context(depth=None, precision=18, bound=4, levels=4)


def exhausted(context, values):
    x = context.encrypt(values)
    while x.depth:
        x = x * np.ones(x.shape) if x.size > 1 else x * 1.000000001
    return x


@pytest.mark.parametrize("size", [1, 5, 256, 600])
def test_products_go_on_without_end(context, size):
    values = np.random.default_rng(size).uniform(-1, 1, size)
    x = context.encrypt(values)
    for _ in range(14):
        x, values = x * x * 0.5 - 0.7, values * values * 0.5 - 0.7
    assert_decrypts_to(context, x, values, within=2.0**-16)


@pytest.mark.parametrize(
    "expression",
    [
        "x * x",
        "x * 0.3",
        "x * m[0]",
        "x @ m",
        "x[:, None] * x",
        "x[::2]",
        "x.mean()",
        "np.polyval([0.5, -1, 0.25, 0.1], x / 4)",
        "(x / 3.9) ** 37",
        "np.concatenate([x, x * x / 4])",
    ],
)
def test_every_operation_bootstraps_its_operand(context, expression):
    # Their sum is far beyond the bound, which a mean must get by without.
    values = np.random.default_rng(0).uniform(1.5, 2, 24)
    m = np.random.default_rng(1).uniform(-0.1, 0.1, (24, 24))
    got = eval(expression, {"x": exhausted(context, values), "m": m, "np": np})
    assert_decrypts_to(context, got, eval(expression, {"x": values, "m": m, "np": np}), 2.0**-15)


@pytest.mark.parametrize("size", [5, 300])
def test_noise_in_the_padding_does_not_grow_where_an_iteration_is_steep(context, size):
    values = np.resize([0.5, -0.4, 0.3, 0.6, 0.7], size)
    z = context.encrypt(values)
    for _ in range(30):
        z = z.polyval([0, 1.875, 0, -1.25, 0, 0.375])
    assert_decrypts_to(context, z.mean(), 0.6, within=1e-4)


def test_nor_does_it_in_a_compiled_function(tiny_ring):
    def towards_one(x):
        for _ in range(70):
            x = x * (2 - x)
        return x

    samples = np.random.default_rng(0).uniform(0.3, 1, (50, 5))
    parties = Parties(towards_one, samples, input_range=(0.3, 1))
    assert parties.model.report().bootstraps
    parties.assert_close(parties.run(samples[:1]), np.ones((1, 5)))


@pytest.mark.parametrize("spent", range(4))
def test_a_hidden_reciprocal_is_never_bootstrapped(tiny_ring, spent):
    context = tenfold.Context(depth=None, precision=24, bound=1)
    values = np.array([0.002, 0.004, 0.04, 0.6])
    y = context.encrypt(values)
    for _ in range(spent):
        y = y * np.ones(4)
    y = y.within(0.002, 1)
    assert_decrypts_to(context, context.encrypt(values / 2) / y, np.full(4, 0.5), within=1e-3)
    assert_decrypts_to(context, 0.001 / y, 0.001 / values, within=1e-3)


def test_nor_is_a_hidden_difference(tiny_ring):
    context = tenfold.Context(depth=None, precision=24, bound=1, levels=5)
    a, b = exhausted(context, [1.0, 0.9]), exhausted(context, [[-1.0, -0.9]] * 2)
    chosen = np.where(context.encrypt([1.0, 1.0]), a, b)
    assert np.abs(context.decrypt(chosen) - [1.0, 0.9]).max() <= min(chosen.error, 2.0**-22)
    # Spreading a difference over a larger condition would use up its last level.
    c, d = (context.encrypt(values) for values in ([1.0, 0.9], [-1.0, -0.9]))
    while c.depth > 1:
        c, d = c * np.ones(2), d * np.ones(2)
    spread = np.where(context.encrypt(np.ones((3, 2))), c, d)
    assert np.abs(context.decrypt(spread) - [1.0, 0.9]).max() <= min(spread.error, 2.0**-22)
    ramp = functions.Approximation(lambda t: np.maximum(t, 0), (-2, 2), depth=4)
    larger = context.decrypt(functions.maximum(a, b, depth=4))
    assert np.abs(larger - (ramp([2.0, 1.8]) - [1.0, 0.9])).max() < 2e-6


def test_a_function_is_given_its_levels_first_or_refused(context):
    values = np.linspace(-4, 4, 9)
    x, tanh = exhausted(context, values), functions.Approximation(np.tanh, (-4, 4), depth=4)
    assert np.abs(context.decrypt(tanh(x)) - tanh(values)).max() < 1e-4
    with pytest.raises(tenfold.DepthError, match="levels=6"):
        functions.tanh(x, depth=6)


def test_a_public_copy_bootstraps_with_keys_from_bytes(context):
    values = np.array([4.0, -4.0, 0.125])
    stored = context.public().to_bytes()
    assert len(stored) > context.bootstrapping.key_bytes
    public = tenfold.load(stored)
    assert public.depth is None
    fresh = tenfold.load(exhausted(context, values).to_bytes(), public).bootstrap()
    assert fresh.depth == public.levels == 4
    assert_decrypts_to(context, tenfold.load(fresh.to_bytes(), context), values, 2.0**-16)
    reloaded = tenfold.load(context.to_bytes())
    assert_decrypts_to(reloaded, exhausted(reloaded, values) * 0.5, values / 2, 2.0**-16)


def test_a_pickled_array_leaves_the_large_keys_behind(context):
    x = exhausted(context, [1.0, 2.0])
    assert len(pickle.dumps(x)) < context.bootstrapping.key_bytes / 10
    with pytest.raises(tenfold.MissingKeyError, match="no keys to bootstrap"):
        tenfold.load(x.to_bytes(), context.public([])) * 0.5


def test_a_value_beyond_the_bound_is_still_refused_after_a_bootstrap(context):
    with pytest.raises(tenfold.RangeError, match="beyond"):
        context.decrypt((exhausted(context, [1.0, 3.0]) * 5).bootstrap())


def residual_network(blocks, width=12):
    net = Net(1)
    x = net.op("Relu", net.op("Gemm", net.input("batch", 6), net.weights(6, width, scale=0.5)))
    for _ in range(blocks):
        inner = net.op("Relu", net.op("Gemm", x, net.weights(width, width, scale=0.3)))
        x = net.op(
            "Relu", net.op("Add", net.op("Gemm", inner, net.weights(width, width, scale=0.1)), x)
        )
    return net.model(net.op("Gemm", x, net.weights(width, 3, scale=0.5))), net.weights(100, 6)


@pytest.mark.parametrize("options", [{}, {"batch": 32}, {"encrypted_weights": True}])
def test_a_deep_residual_network_gives_what_the_simulator_does(tiny_ring, options):
    parties = Parties(*residual_network(5), tolerance=0.3, **options)
    model, x = tenfold.load(parties.model.to_bytes()), parties.samples[:2]
    assert 0 < model.report().bootstraps <= 11 * -(-parties.spec.batch // 16)
    assert "Bootstraps" in str(model.report())
    if options.get("encrypted_weights"):
        model = model.encrypt_weights(parties.client.public_key())
    reply = tenfold.Server(model, parties.keys).run(parties.client.encrypt(x))
    results = parties.client.decrypt(reply)
    parties.assert_close(results, parties.model.simulate(x))
    assert np.abs(results - reference(parties.onnx, x)).max() < 0.3


def test_the_guard_works_through_bootstraps(tiny_ring):
    parties = Parties(*residual_network(5), tolerance=0.3, input_range=(-99, 99))
    assert parties.spec.bootstrapping
    for factor in (4, 12, 30):
        with pytest.raises(tenfold.RangeError, match="unlike the samples"):
            parties.run(parties.samples[:1] * factor)


def test_a_long_chain_of_products_is_bootstrapped_and_guarded(tiny_ring):
    def iterated(x):
        for _ in range(70):
            x = x * x * 0.5 - 0.6
        return x

    samples = np.random.default_rng(0).uniform(-1, 1, (50, 3))
    parties = Parties(iterated, samples, input_range=(-3, 3))
    assert parties.model.report().bootstraps
    parties.assert_close(parties.run(samples[:2]), iterated(samples[:2]))
    # This lingers near the unstable fixed point, far out of range, and then falls back into it.
    lingering = np.full((1, 3), 1 + np.sqrt(2.2) + 1e-3)
    with pytest.raises(tenfold.RangeError, match="unlike the samples"):
        parties.run(lingering)


def test_a_shallow_model_has_no_bootstrap_even_in_that_ring(tiny_ring):
    model = tenfold.compile(*perceptron([6, 5, 3]))
    assert model.spec.bootstrapping is None
    assert model.report().bootstraps == 0


def test_the_test_ring_is_out_of_reach_of_other_processes(context, tmp_path):
    context.save(tmp_path / "context")
    code = "import sys, tenfold; tenfold.load(sys.argv[1])"
    run = subprocess.run([sys.executable, "-c", code, tmp_path / "context"], capture_output=True)
    assert b"SecurityError" in run.stderr


@pytest.mark.parametrize(("precision", "bound"), [(12, 1), (20, 1), (20, 100)])
def test_the_real_presets_are_secure_and_state_their_figures(precision, bound):
    context = tenfold.Context(depth=None, precision=precision, bound=bound)
    stated = context.bootstrapping
    assert (context.ring_degree, context.levels, stated.slots) == (65536, 9, 32768)
    assert stated.precision >= precision + np.log2(bound)
    assert stated.modulus_bits <= 1746
    assert bound > 1 or stated.key_bytes < 3e9


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"depth": None, "precision": 44, "bound": 1}, tenfold.DepthError, "cannot give"),
        ({"depth": None, "levels": 60}, tenfold.DepthError, "cannot give"),
        ({"depth": None, "levels": 0}, tenfold.RangeError, "levels"),
        ({"depth": 2, "levels": 3}, tenfold.UnsupportedError, "depth=None"),
    ],
)
def test_what_bootstrapping_cannot_do_is_refused(options, error, text):
    with pytest.raises(error, match=text):
        tenfold.Context(**options)


def test_a_plan_that_does_not_fit_is_refused_with_its_size(small, monkeypatch):
    needed = small.model.report().memory_bytes
    with pytest.raises(tenfold.UnsupportedError, match=r"needs [\d.]+ MiB of memory"):
        tenfold.compile(small.onnx, small.samples, memory=needed // 10)
    assert tenfold.compile(small.onnx, small.samples, memory=needed).report().memory_bytes <= needed
    monkeypatch.setattr("tenfold.model.inference.machine_memory", lambda: needed - 1)
    with pytest.raises(tenfold.UnsupportedError, match="this machine has"):
        tenfold.Server(small.model, small.keys)
