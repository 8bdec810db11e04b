"""Models at 192 and 256 bits, and clients that demand them."""

import math

import numpy as np
import pytest

import tenfold
from encrypted import Parties, perceptron

# Security Guidelines for Implementing Homomorphic Encryption, for 192 and 256 bits.
LIMITS = {2048: (36, 27), 4096: (73, 56), 8192: (147, 114), 16384: (297, 230), 32768: (597, 462)}


def level(spec):
    bits = math.log2(math.prod(spec.primes + spec.special_primes))
    return 128 + 64 * sum(bits <= limit for limit in LIMITS[spec.ring_degree])


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("security", [192, 256])
def test_a_model_keeps_to_its_level_and_its_tolerance(security, hidden):
    both = Parties(*perceptron([4, 3, 2]), security=security, encrypted_weights=hidden)
    assert tenfold.load(both.spec.to_bytes()).security == level(both.spec) >= security
    assert tenfold.Client(both.spec, min_security=security).spec.security >= security
    if hidden:
        hosted = both.model.encrypt_weights(both.client.public_key())
        both.server = tenfold.Server(hosted, both.keys)
    both.check(both.samples[:2])


def test_a_client_refuses_a_weaker_spec_before_it_makes_a_key(small, monkeypatch):
    assert small.spec.security == level(small.spec) == 128
    monkeypatch.delattr(tenfold._native, "Client")
    with pytest.raises(tenfold.SecurityError, match=r"128-bit security.* security=192"):
        tenfold.Client(small.spec.to_bytes(), min_security=192)
    for wrong in 80, 200, "192", None, 192.5:
        with pytest.raises(tenfold.RangeError, match="min_security"):
            tenfold.Client(small.spec, min_security=wrong)


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"security": 192}, "for 128 bits only"), ({"shareable": True}, "too little precision")],
)
def test_a_model_that_must_be_bootstrapped_says_why_it_cannot(tiny_ring, options, reason):
    def deep(x):
        for _ in range(70):
            x = 0.5 * x * x - 0.25
        return x

    samples = np.random.default_rng(0).uniform(-1, 1, (16, 2))
    with pytest.raises(tenfold.DepthError, match=f"bootstrapped.*{reason}"):
        tenfold.compile(deep, samples, input_range=(-1, 1), tolerance=0.01, **options)
