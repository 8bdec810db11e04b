"""Levels of security, against the published limits (ePrint 2024/463)."""

import math
import pickle

import numpy as np
import pytest

import tenfold
from tenfold import _native

LIMITS = {
    128: {2048: 53, 4096: 106, 8192: 214, 16384: 430, 32768: 868},
    192: {2048: 36, 4096: 73, 8192: 147, 16384: 297, 32768: 597},
    256: {2048: 27, 4096: 56, 8192: 114, 16384: 230, 32768: 462},
}
KINDS = [tenfold.Context, tenfold.ExactContext]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("security", LIMITS)
def test_a_context_keeps_to_its_level_and_computes(kind, security):
    context = kind(2, security=security)
    bits = sum(map(math.log2, context.primes + context.special_primes))
    kept = [level for level, limits in LIMITS.items() if bits <= limits[context.ring_degree]]
    assert context.security == max(kept) >= security
    public = tenfold.load(context.public([]).to_bytes())
    x = public.encrypt([2, -3])
    np.testing.assert_allclose(context.decrypt(x * x * x), [8, -27], atol=1e-4)
    copies = [public, tenfold.load(context.to_bytes()), pickle.loads(pickle.dumps(context))]
    copies.append(tenfold.load(x.to_bytes()).context)
    assert {copy.security for copy in copies} == {context.security}


@pytest.mark.parametrize("kind", KINDS)
def test_an_experts_primes_are_held_to_the_level(kind):
    found = []
    for size in (60, 40, 60):
        found.append(_native.prime_below(1 << size, 8192, found))
    given = {"ring_degree": 8192, "primes": found[:2], "special_primes": found[2:], "bound": 30}
    if kind is tenfold.Context:
        given |= {"scale": 2**40, "precision": 16}
    assert kind(1, **given).security == 128
    with pytest.raises(tenfold.SecurityError, match="192-bit"):
        kind(1, security=192, **given)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("security", [80, 129, "256", None, 128.5])
def test_other_levels_are_refused(kind, security):
    with pytest.raises(tenfold.RangeError, match="128, 192 or 256"):
        kind(security=security)


def test_bootstrapping_has_one_level():
    assert tenfold.Context(None, 12, 1).security == 128
    with pytest.raises(tenfold.SecurityError, match="128 bits only"):
        tenfold.Context(None, 12, 1, security=192)
