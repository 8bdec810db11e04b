"""Approximated functions, against NumPy's."""

import functools
import math

import numpy as np
import pytest

import tenfold
from encrypted import assert_decrypts_to
from tenfold import functions


@functools.cache
def context():
    return tenfold.Context(depth=9, precision=15, bound=16)


@pytest.mark.parametrize(
    ("encrypted", "plain", "interval", "tolerance"),
    [
        (functions.sigmoid, lambda t: 1 / (1 + np.exp(-t)), (-8, 8), 1e-3),
        (np.tanh, np.tanh, (-3, 4), 1e-3),
        (np.exp, np.exp, (-2, 2), 8e-3),
        (np.log, np.log, (0.5, 10), 3e-3),
        (lambda x: 1 / x, np.reciprocal, (-10, -1), 1e-3),
        (np.sqrt, np.sqrt, (0, 4), 2e-2),
        (functions.relu, lambda t: t.clip(0), (-5, 5), 5e-2),
        (abs, abs, (-1, 1), 1e-2),
        (lambda x: np.maximum(x, 1), lambda t: t.clip(1), (-2, 3), 2e-2),
        (lambda x: np.minimum(x, (-x).within(-1, 1)), lambda t: -abs(t), (-1, 1), 2e-2),
        (lambda x: functions.apply(math.cos, x, tolerance=1e-4), np.cos, (0, 6), 2e-4),
    ],
)
def test_functions_hold_over_their_whole_interval(encrypted, plain, interval, tolerance):
    points = np.linspace(*interval, 201)
    result = encrypted(context().encrypt(points).within(*interval))
    assert_decrypts_to(context(), result, plain(points), within=tolerance)
    assert result.error < 2 * tolerance


def test_comparison_holds_outside_its_gap():
    a = np.concatenate([np.linspace(-1, -0.125, 50), np.linspace(0.125, 1, 50)])
    x = context().encrypt(a).within(-1, 1)
    assert_decrypts_to(context(), x > 0, a > 0, within=0.01)
    less = functions.greater(x * 0, x, (-1, 1), gap=0.125, tolerance=0.002)
    assert_decrypts_to(context(), less, a < 0, within=0.002)


def test_padding_stays_zero_where_the_function_is_not():
    a = np.linspace(1, 2, 15).reshape(5, 3)
    result = functions.reciprocal(context().encrypt(a, batch_axis=0), (1, 2), tolerance=1e-4)
    assert_decrypts_to(context(), result.sum(), (1 / a).sum(), within=2e-3)


@pytest.mark.parametrize("depth", [2, 3, 4, 5, 6, 7])
def test_an_approximation_takes_the_depth_and_has_the_error_that_it_states(depth):
    approximation = functions.Approximation(np.arctan, (-3, 5), depth=depth)
    points = np.random.default_rng(depth).uniform(-3, 5, 2000)
    worst = np.abs(approximation(points) - np.arctan(points)).max()
    assert 0.9 * approximation.error < worst <= approximation.error
    result = approximation(context().encrypt(points[:50]))
    assert approximation.depth == depth == 9 - result.depth
    assert_decrypts_to(context(), result, np.arctan(points[:50]), within=worst + 1e-4)


@pytest.mark.parametrize(
    ("misuse", "error", "text"),
    [
        (np.exp, tenfold.RangeError, "within"),
        (lambda x: np.log(x.within(-1, 1)), tenfold.RangeError, "defined"),
        (lambda x: x / x, tenfold.RangeError, "interval"),
        (lambda x: x.within(2, 1), tenfold.RangeError, "low below high"),
        (lambda x: functions.apply(math.log, x, (0, 1)), tenfold.RangeError, "finite"),
        (lambda x: functions.apply(np.sign, x, (-1, 1)), tenfold.RangeError, "tolerance"),
        (lambda x: functions.relu(x, tolerance=-1), tenfold.RangeError, "positive"),
        (lambda x: functions.relu(x, tolerance=0.006), tenfold.DepthError, "depth=11"),
        (lambda x: functions.relu([1.0]), tenfold.FormatError, "not encrypted"),
    ],
)
def test_misuse_is_explained(misuse, error, text):
    with pytest.raises(error, match=text):
        misuse(context().encrypt([1.0, 2.0]))


def test_a_value_well_outside_the_interval_is_refused():
    with pytest.raises(tenfold.RangeError, match="interval"):
        context().decrypt(functions.sigmoid(context().encrypt([1.0, 12.0]), (-8, 8)))
