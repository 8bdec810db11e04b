"""`error` is true and useful, and what it cannot cover is refused. All is held against NumPy."""

import functools
import pickle

import numpy as np
import pytest

import tenfold
from encrypted import assert_decrypts_to, assert_exactly
from tenfold import functions

AGES = np.array([30.0, 40, 50, 64, 65, 66, 80])


@functools.cache
def context(depth=6, precision=20, bound=100):
    return tenfold.Context(depth, precision, bound)


def expit(t):
    return 1 / (1 + np.exp(-t))


def refused(ctx, array, text):
    with pytest.raises(tenfold.RangeError, match=text):
        ctx.decrypt(array)


@pytest.mark.parametrize("value", [8.001, -8.001, 8.1, 9, 12, -100])
@pytest.mark.parametrize("size", [1, 9000])
def test_one_input_outside_the_interval_is_refused(value, size):
    values = np.zeros(size)
    values[-1] = value
    result = functions.sigmoid(context().encrypt(values), (-8, 8))
    assert result.depth == 0
    refused(context(), result, r"outside its interval, about \(-8, 8\)")


def test_an_input_that_wraps_the_lowest_modulus_is_refused():
    ctx = context()
    # The copy that is checked must not bring it back into the interval.
    modulus = np.prod([float(prime) for prime in ctx.primes[:-6]])
    x = ctx.encrypt([1.0]) * round(modulus / ctx.scale)
    refused(ctx, functions.tanh(x, (-4, 4)), "outside its interval")


@pytest.mark.parametrize("batch_axis", [None, 0])
def test_the_ends_of_an_interval_are_accepted_and_padding_is_not_checked(batch_axis):
    values = np.array([[0.5, 10], [10, 0.5], [3, 3]])
    x = context().encrypt(values, batch_axis=batch_axis) * 1.0
    result = np.log(x.within(0.5, 10))
    assert result.checks == 1
    assert_decrypts_to(context(), result, np.log(values), within=1e-3)


def test_so_is_an_end_that_an_earlier_function_missed():
    ctx, values = context(12, 16, 4), np.linspace(-4, 4, 201)
    root = functions.sqrt(functions.relu(ctx.encrypt(values), depth=6), (0, 4), depth=6)
    assert_decrypts_to(ctx, root, np.sqrt(values.clip(0)), within=0.25)


@pytest.mark.parametrize(
    "later",
    [
        "-y", "y + 1", "x - y", "y * 0", "x * y", "y * a", "y[0]", "y.sum()", "y.mean()", "y @ a",
        "np.roll(y, 1)", "np.stack([x, y])", "y.polyval([1, 2, 3])", "np.where(a > 0, x, y)",
        "y.reshape(1, 2)", "y * 1e14 / 1e14", "pickle.loads(pickle.dumps(y))",
        "tenfold.load(y.to_bytes(), ctx.public([])) * x",
    ],
)  # fmt: skip
def test_a_false_interval_spoils_all_that_follows(later):
    ctx, a = context(3), np.array([0.5, 1.01])
    x = ctx.encrypt(a)
    names = {"x": x, "y": x.within(0, 1), "a": a, "ctx": ctx, "pickle": pickle}
    refused(ctx, eval(later, globals() | names), r"within\(\), about \(0, 1\)")
    assert_decrypts_to(ctx, x, a)


def test_a_true_interval_is_accepted_though_it_is_narrower_than_the_noise():
    ctx = context(3)
    assert_decrypts_to(ctx, (ctx.encrypt([1.0, 2]) * 1e-15).within(0, 2e-15), [1e-15, 2e-15])


def test_a_shared_decryption_is_checked_and_within_the_error():
    ctx, values = tenfold.Context(1, 12, 4, shareable=True, shares=1), np.linspace(0, 1, 99)
    with pytest.raises(tenfold.RangeError, match="within"):
        ctx.decrypt(ctx.encrypt(2 * values).within(0, 1), share=True)
    x = ctx.encrypt(values).within(0, 1) * 0.5
    assert np.abs(ctx.decrypt(x, share=True) - values / 2).max() <= x.error < 2.0**-12


def test_what_is_stored_does_not_tell_whether_a_check_will_pass():
    good, bad = (context(3).encrypt([value]).within(0, 1) * 0.5 for value in (0.5, 50))
    assert (len(good.to_bytes()), good.error) == (len(bad.to_bytes()), bad.error)


def test_a_check_is_kept_once_and_can_be_dropped():
    ctx = context(3)
    x = ctx.encrypt([0.5, 2]).within(0, 1)
    assert (x + x + tenfold.load(x.to_bytes(), ctx)).checks == 1
    bare = x.unchecked()
    assert (bare.checks, bare.nbytes) == (0, ctx.encrypt([0.5, 2]).nbytes)
    assert_decrypts_to(ctx, bare, [0.5, 2])


def test_an_interval_given_to_encrypt_is_checked_there_and_stored():
    ctx, values = context(), np.array([[0.5, 10], [2, 3], [4, 5]])
    x = tenfold.load(ctx.encrypt(values, within=(0.5, 10), batch_axis=0).to_bytes(), ctx)
    for result, expected in [
        (np.log(x), values),
        (functions.log(x[:, 0], (0.5, 10)), values[:, 0]),
    ]:
        assert result.checks == 0
        assert_decrypts_to(ctx, result, np.log(expected), within=1e-3)
    for wrong in ([0.4], [np.nan], [11]):
        with pytest.raises(tenfold.RangeError, match="within="):
            ctx.encrypt(wrong, within=(0.5, 10))


def test_functions_use_the_range_that_arithmetic_proves():
    ctx, values = context(7, 20, 5000), np.linspace(-2, 2, 9)
    x = ctx.encrypt(values, within=(-2, 2))
    for result, expected in [
        (functions.sigmoid(3 * x + 1), expit(3 * values + 1)),
        (np.log(x * x + 1), np.log(values**2 + 1)),
    ]:
        assert (result.checks, result.error < 2e-3) == (0, True)
        assert_decrypts_to(ctx, result, expected, within=2e-3)


def test_a_stated_range_makes_the_error_useful_under_a_large_bound():
    ctx, values = context(3, 20, 1e6), np.random.default_rng(0).uniform(0, 1, 4000)
    x = ctx.encrypt(values)
    for stated in (x.within(0, 1), ctx.encrypt(values, within=(0, 1))):
        total = tenfold.load((stated**3).sum().to_bytes(), ctx)
        assert total.error < 1e-4 < 1 < (x**3).sum().error
        assert_decrypts_to(ctx, total, (values**3).sum())


@pytest.mark.parametrize("compare", [np.greater_equal, np.greater, np.less_equal, np.less])
def test_a_tie_is_refused(compare):
    ctx = context(9, 12, 128)
    refused(ctx, compare(ctx.encrypt([30, 65, 100]).within(0, 120), 65).sum(), "too close")


def test_a_comparison_is_right_from_the_edge_of_its_gap_and_refused_inside():
    ctx, edges = context(9, 12, 128), np.array([0.0, 62, 66, 128])
    result = ctx.encrypt(edges).within(0, 128) > 64
    assert result.depth == 0
    assert_decrypts_to(ctx, result, edges > 64, within=0.01)
    refused(ctx, ctx.encrypt([0, 65.8]).within(0, 128) > 64, "too close")
    refused(ctx, ctx.encrypt(AGES) >= 65.5, "too close")
    refused(ctx, functions.greater(ctx.encrypt([0, 121]), 65, (0, 120)), "outside its interval")


def test_a_stated_gap_accepts_the_smooth_step():
    ctx = context(9, 12, 128)
    step = functions.greater(ctx.encrypt(AGES, within=(0, 120)), 65, gap=8)
    assert step.checks == 0
    assert np.abs(ctx.decrypt(step)[[0, 4, 6]] - [0, 0.5, 1]).max() <= step.error < 0.02
    assert ctx.decrypt(np.where(1 - step, 20, 10))[4] == pytest.approx(15, abs=0.1)


@pytest.mark.parametrize("factor", [1e7, 1e10, 1e14, -3e12])
def test_a_large_factor_is_undone_by_its_reciprocal(factor):
    ctx, values = context(3), np.array([1.0, 2, 3])
    result = ctx.encrypt(values) * factor / factor
    assert (result.depth, result.error < 1e-6) == (2, True)
    assert_decrypts_to(ctx, result, values)
    assert_decrypts_to(ctx, tenfold.load(result.to_bytes(), ctx) * 0.5, values / 2)
    assert_decrypts_to(ctx, result * result + 1, values**2 + 1)


def test_values_lost_below_the_precision_are_not_scaled_back_up():
    with pytest.raises(tenfold.RangeError, match="below the precision"):
        context(3).encrypt([1, 2, 3]) / 1e14 * 1e14


def test_a_long_mean_along_an_axis_keeps_the_precision():
    ctx, values = context(1, 8, 1), np.random.default_rng(0).uniform(0.5, 0.9, (1_500_000, 2))
    mean = ctx.encrypt(values, batch_axis=0).mean(axis=0)
    assert_decrypts_to(ctx, mean, values.mean(axis=0), within=2.0**-8)


@pytest.mark.parametrize(
    "expression",
    ["big * np.full(3, 1e-14)", "big @ (np.eye(3) / 1e14)", "big.polyval([0, 1e-14, 1e-28])"],
)
def test_factors_too_fine_for_a_large_operand_are_refused(expression):
    ctx = context(3)
    refused(ctx, eval(expression, {"big": ctx.encrypt([1, 2, 3]) * 1e14, "np": np}), "too small")


def test_a_long_mean_keeps_the_precision():
    ctx, values = context(1, 8, 1), np.random.default_rng(0).uniform(0.5, 0.9, 3_000_000)
    x = ctx.encrypt(values)
    for mean in (x.mean(), x.sum() / values.size):
        assert mean.error < 2.0**-8
        assert_decrypts_to(ctx, mean, values.mean(), within=1e-4)
    assert_decrypts_to(ctx, ctx.encrypt(1.0) - mean + 0.1, 1.1 - values.mean(), within=1e-4)


@pytest.mark.parametrize("counts", [(600_001, 900_001), (3_000_001, 40_000_003)])
def test_results_of_small_factors_combine(counts):
    ctx, a = context(4, 8, 1), np.array([0.5, -0.7])
    x, y = (ctx.encrypt(a) * count / count for count in counts)
    for result, expected in [(x * y, a * a), (x - y, 0 * a), (x * y + x * x, 2 * a * a)]:
        assert_decrypts_to(ctx, result, expected, within=0.01)
    # Only a rounding that would spoil the values costs a level.
    assert (x - y).depth == (3 if counts[0] < 1e6 else 2)


def test_the_error_holds_through_an_intermediate_beyond_the_bound():
    ctx, values = context(6, 20, 8), np.linspace(-8, 8, 33)
    x = ctx.encrypt(values)
    result = functions.tanh(x, depth=4) * x**4 / 4096
    assert_decrypts_to(ctx, result, np.tanh(values) * values**4 / 4096, within=1)


@pytest.mark.parametrize("wrong", [2, -1, 0.5, 0.001])
def test_a_real_condition_must_be_0_or_1(wrong):
    ctx = context(3)
    good = np.where(ctx.encrypt([[0, 1]] * 3, batch_axis=0), 10, ctx.encrypt([20, 30]))
    assert_decrypts_to(ctx, good, [[20, 10]] * 3)
    refused(ctx, np.where(ctx.encrypt([0, 1, wrong]), 10, 20), "other than 0 and 1")


@pytest.mark.parametrize(("depth", "decimals"), [(0, 0), (1, 0), (0, 2), (1, 2)])
def test_so_must_an_exact_one(depth, decimals):
    ctx = tenfold.ExactContext(depth, 1000, decimals)
    assert_exactly(ctx, np.where(ctx.encrypt([False, True]), 10, 20), [20, 10])
    for wrong in [2, -1, 900] + [0.5] * bool(decimals):
        chosen = np.where(ctx.encrypt([0, 1, wrong]), 1, 2)
        for later in (chosen, ctx.encrypt([1, 1, 1]) - chosen, chosen.sum() * 0):
            refused(ctx, tenfold.load(later.to_bytes(), ctx), "other than 0 and 1")


@pytest.mark.usefixtures("tiny_ring")
def test_a_bootstrap_keeps_checks_and_refuses_what_it_would_bend():
    ctx = tenfold.Context(depth=None, precision=18, bound=4, levels=4)
    x = ctx.encrypt([1.0, 4.0]) * 0.5
    assert x.bootstrap().checks == 0
    refused(ctx, x.within(0, 1).bootstrap() * 0.5, "within")
    for factor in (2.1, 4, 32, 64):
        refused(ctx, (x * factor).bootstrap() / factor, "when it was bootstrapped")
