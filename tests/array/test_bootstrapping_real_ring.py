"""One bootstrap with the parameters that users get. It takes about 3 GiB."""

import numpy as np

import tenfold


def test_a_full_ciphertext_is_bootstrapped_at_128_bits():
    context = tenfold.Context(depth=None, precision=20, bound=1)
    assert (context.ring_degree, context.security) == (65536, 128)
    values = np.random.default_rng(0).uniform(-1, 1, context.slots)
    values[:2] = -1, 1
    x = context.encrypt(values)
    square = x * x
    fresh = square.bootstrap()
    assert fresh.depth == context.levels > square.depth
    result = fresh * x
    assert np.abs(context.decrypt(result) - values**3).max() <= result.error < 2**-16
