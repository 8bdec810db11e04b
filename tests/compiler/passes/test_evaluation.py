"""The quick ways of evaluating a graph in the clear, against NumPy's plain ones."""

import numpy as np
import pytest
from numpy.polynomial import chebyshev

from tenfold.compiler.ir.graph import Polynomial


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 2.0**-21), (np.float64, 2.0**-44)])
@pytest.mark.parametrize("terms", [1, 2, 7, 64, 1024])
@pytest.mark.parametrize("decay", [0, 2])
def test_a_tabulated_series_keeps_its_stated_error(dtype, error, terms, decay):
    random = np.random.default_rng(terms)
    series = random.normal(size=terms) / np.arange(1, terms + 1) ** decay
    node = Polynomial(0, series, (1,), "series", 1.01)
    # A series ripples fastest at the ends, where the cosines crowd.
    x = np.r_[random.uniform(-1, 1, 4000), np.cos(np.linspace(0, np.pi, 1000))].astype(dtype)
    exact = chebyshev.chebval(x.astype(np.longdouble), series)
    # Within a hair of the ends, Clenshaw's recurrence itself rounds more.
    allowed = error * np.abs(series).sum() * np.where(np.abs(x) > 0.999, 64, 1)
    for count in (100, len(x)):
        got = node.function(x[:count])
        assert got.dtype == dtype
        assert (np.abs(got - exact[:count]) <= allowed[:count]).all()
    beyond = np.array([1.000001, -1.000001, 1.02, 1e30, -np.inf, np.nan], dtype)
    assert np.isnan(node.function(beyond)).all()
    lenient = node.function(beyond, node.reach)
    np.testing.assert_allclose(
        lenient[:2], chebyshev.chebval(beyond[:2].astype(float), series), 1e-6
    )
    assert np.isnan(lenient[2:]).all()
