"""Contexts for either library."""

import numpy as np

PLAIN_MODULUS = 1032193


def ckks(ts, sizes=(60, 40, 40, 60), scale=2**40, degree=8192, galois=False, **options):
    context = ts.context(ts.SCHEME_TYPE.CKKS, degree, coeff_mod_bit_sizes=list(sizes), **options)
    context.global_scale = scale
    if galois:
        context.generate_galois_keys()
    return context


def bfv(ts, degree=4096, galois=False):
    context = ts.context(ts.SCHEME_TYPE.BFV, degree, PLAIN_MODULUS)
    if galois:
        context.generate_galois_keys()
    return context


def check(encrypted, expected, tolerance=1e-4, key=None):
    values = encrypted.decrypt(key)
    values = np.array(values if isinstance(values, list) else values.tolist())
    assert values.shape == np.shape(expected)
    assert np.abs(values - expected).max() <= tolerance
