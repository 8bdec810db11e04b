"""Primes that lie well below the scale: the room for values, the depth, and TenSEAL's bytes."""

import numpy as np
import pytest
import tenseal as real

import tenfold.tenseal as ours
from tenseal_contexts import check, ckks

# Squaring at every level would grow these scales 15 times, 1.6 times and 8 times.
DEEP = ([28, *[23] * 7, 28], 2**23)
TUTORIAL = ([31, *[26] * 6, 31], 2**26)
UNLIKE = ([46, 40, 40, 46], 2**41)
X = np.array([0.9, -0.5, 0.7])
W = np.array([[0.5, 0.2, 0], [0.1, -0.7, 0.3], [0, 0.4, 0.6]])


def down(x, levels):
    for _ in range(levels):
        x = x * 0.999
    return x


@pytest.mark.parametrize(("sizes", "scale"), [DEEP, TUTORIAL, UNLIKE])
@pytest.mark.parametrize("step", ["scalar", "vector", "encrypted", "matrix"])
@pytest.mark.filterwarnings("error::tenfold.tenseal.PrecisionWarning")
def test_the_last_level_holds_what_the_first_prime_leaves_above_the_scale(sizes, scale, step):
    context = ckks(ours, sizes, scale)
    x, factor = ours.ckks_vector(context, [14.0, 14.0]), ours.ckks_vector(context, [0.999] * 2)
    for _ in sizes[2:]:
        if step == "matrix":
            x = x @ (0.999 * np.eye(2))
        else:
            x = x * {"scalar": 0.999, "vector": [0.999] * 2, "encrypted": factor}[step]
    check(x, [14 * 0.999 ** len(sizes[2:])] * 2, 0.05)


def test_squares_at_every_level():
    x = ours.ckks_vector(ckks(ours, *DEEP), [1.01]) + 0.005
    check(x**128, [1.015**128], 0.5)


@pytest.fixture(scope="module")
def parties():
    private = ckks(real, *DEEP)
    return private, ours.context_from(private.serialize())


def test_tenseal_decrypts_our_replies(parties):
    private, public = parties
    x = ours.ckks_vector_from(public, real.ckks_vector(private, X.tolist()).serialize())
    hidden = (x * W[0]).polyval([0.2, 0.5, 0.3, 0.1])
    plain = np.polyval([0.1, 0.3, 0.5, 0.2], X * W[0])
    for reply, expected in [
        (down(x * 0 + 8.8, 7), [8.8 * 0.999**7] * 3),
        (down(hidden, 3) * [24.5, 30.5, 40.5], plain * 0.999**3 * [24.5, 30.5, 40.5]),
        (down(x + 3, 6).square(), ((X + 3) * 0.999**6) ** 2),
    ]:
        loaded = real.ckks_vector_from(private, reply.serialize())
        assert loaded.ciphertext()[0].coeff_modulus_size() == 1
        check(loaded, expected, 0.2)


def test_tenseal_adds_our_fresh_vectors_to_its_own(parties):
    private, public = parties
    theirs, mine = real.ckks_vector(private, X.tolist()), ours.ckks_vector(public, X)
    check(real.ckks_vector_from(private, (mine + mine).serialize()) + theirs, 3 * X, 0.02)
    total = ours.ckks_vector_from(public, theirs.serialize()) + mine
    assert total.ciphertext()[0].coeff_modulus_size() == 8


SUMS = [
    (1, lambda x: x * x + x * 0.5),
    (1, lambda x: (1 - x * [0.1, 0.2, 0.3]) * 2 - (x + 1) * x),
    (1, lambda x: x @ W + x * x),
    (1, lambda x: x.dot(x) + x.dot([0.5, 0.25, 0.1])),
    (2, lambda x: x**3 + x * x * 0.5),
    (2, lambda x: x**4 - x**3),
    (2, lambda x: x**4 + (x * 0.5) ** 2 + x * 0.3 * 0.7),
    (3, lambda x: x**8 + (x**3 + x * 0.1) * (x @ W) - x**5),
]


@pytest.mark.parametrize(("depth", "work"), SUMS)
@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.filterwarnings("ignore:the result is near the largest")
def test_sums_of_unlike_products_take_no_level(depth, work, loaded):
    context = ckks(ours, *UNLIKE) if depth < 3 else ckks(ours, *TUTORIAL)
    x = ours.ckks_vector(context, X)
    top = x.ciphertext()[0].coeff_modulus_size()
    result = work(ours.ckks_vector_from(context, x.serialize()) if loaded else x)
    assert top - result.ciphertext()[0].coeff_modulus_size() == depth
    check(result, np.atleast_1d(work(X)), 1e-2)


@pytest.mark.parametrize("degree", range(2, 10))
def test_a_polynomial_of_a_loaded_vector_takes_tenseals_depth(degree):
    context = ckks(ours, *TUTORIAL)
    x = ours.ckks_vector_from(context, ours.ckks_vector(context, X).serialize())
    for coefficients in [0.3] * (degree + 1), [1] * (degree + 1), [0.3] * degree + [1]:
        result = x.polyval(coefficients)
        assert 7 - result.ciphertext()[0].coeff_modulus_size() <= degree.bit_length()
        check(result, np.polyval(coefficients[::-1], X), 2e-2)


def test_a_plain_operand_may_change_after_it_was_used():
    context = ckks(ours, *UNLIKE)
    x = ours.ckks_vector_from(context, ours.ckks_vector(context, [1, 2]).serialize())
    weights = np.array([0.5, 0.25])
    term = x * weights + weights
    weights[:] = 100
    check(x * x + term, [2, 4.75])


def test_arrays_share_the_scales_of_the_levels():
    context = ckks(ours, *UNLIKE)
    x = ours.ckks_vector(context, [1, 2])
    array = ours.to_array(x, bound=10, precision=10)
    result = ours.from_array(context, array * array + array * 0.5) + x * x
    assert result.scale() == 2**41
    check(result * 0.5, [1.25, 4.5])
