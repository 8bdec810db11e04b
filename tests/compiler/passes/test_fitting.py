"""Polynomials for activations, against NumPy's own fits and their errors on a dense grid."""

import numpy as np
import pytest
from numpy.polynomial.chebyshev import Chebyshev, chebval

import tenfold
from passes import affine, graph_of, node_values
from tenfold.compiler.ir.graph import Activation
from tenfold.compiler.passes.approximation.error_bounds import prove_errors
from tenfold.compiler.passes.approximation.fitting import Fitter
from tenfold.compiler.passes.approximation.intervals import Span

FUNCTIONS = {"relu": lambda x: np.maximum(x, 0), "tanh": np.tanh, "sin": lambda x: np.sin(5 * x)}


def fitter(function, values=None, **limits):
    node = Activation(1, function, (2,), "activation", **limits)
    return Fitter(node, Span(-3.0, 5.0, -np.inf, np.inf), values, 64.0)


def fitted(fit, x):
    return chebval((x - 1) / 4, fit.polynomial.coefficients)


def largest_error(polynomial, function, fit):
    x = np.linspace(fit.low, fit.high, 200_001)
    return np.abs(polynomial(x) - function(x)).max()


@pytest.mark.parametrize("levels", [2, 4, 5])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_stated_error_is_the_true_one_and_no_worse_than_interpolations(name, levels):
    function = FUNCTIONS[name]
    fit = fitter(function).fit(levels)
    assert fit.low < -3 < 5 < fit.high
    assert len(fit.polynomial.coefficients) == 2**levels
    error = largest_error(lambda x: fitted(fit, x), function, fit)
    assert error <= fit.worst <= 1.1 * error
    interpolant = Chebyshev.interpolate(function, 2**levels - 1, [fit.low, fit.high])
    assert error <= largest_error(interpolant, function, fit)


def test_a_fit_to_samples_is_near_the_least_squares_fit_to_them_alone():
    relu, values = FUNCTIONS["relu"], np.random.default_rng(0).normal(size=5000).clip(-3, 5)
    own, even = (fitted(fitter(relu, given).fit(3), values) for given in (values, None))
    best = Chebyshev.fit(values, relu(values), 7)(values)
    own, even, best = (np.sqrt(np.mean((y - relu(values)) ** 2)) for y in (own, even, best))
    assert best <= own <= min(1.3 * best, even)


def test_a_cubic_is_found_exactly_at_the_least_depth():
    cubic = fitter(lambda x: x**3 - x, error=1e-9)
    x = np.linspace(-3, 5, 50)
    assert cubic.least_levels() == 2
    assert fitted(cubic.fit(2), x) == pytest.approx(x**3 - x)


def test_a_function_that_is_undefined_on_its_interval_is_refused():
    with np.errstate(invalid="ignore"), pytest.raises(tenfold.RangeError, match="not finite"):
        fitter(np.sqrt).fit(3)


def test_the_proved_error_of_an_output_covers_the_true_one():
    def graph(function):
        first, last = affine([1.0, 1.0], (0, 4 * np.eye(2))), affine([0.0], (2, [[2.0, -3.0]]))
        return graph_of(2, first, Activation(1, function, (2,), "tanh"), last)

    fit, x = fitter(np.tanh).fit(3), np.random.default_rng(0).uniform(-1, 1, (50_000, 2))
    exact, approximate = graph(np.tanh), graph(lambda t: fitted(fit, t))
    error = np.abs(node_values(exact, x)[-1] - node_values(approximate, x)[-1]).max()
    (proved,) = prove_errors(exact, [(-np.ones(2), np.ones(2))], {2: fit})
    assert error <= proved <= 1.5 * error
