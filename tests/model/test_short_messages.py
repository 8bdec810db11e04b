"""Requests that are projected and replies in a small ring, with the parameters that users get."""

import numpy as np
import pytest

import tenfold
from encrypted import Parties, perceptron
from onnx_graphs import reference


def whole(spec, primes):
    """The bytes of one polynomial."""
    return spec.ring_degree * sum(q.bit_length() for q in primes) // 8


@pytest.fixture(scope="module", params=[1, 8])
def parties(request):
    return Parties(*perceptron([6, 5, 5, 4, 3]), batch=request.param, tolerance=1e-5)


def test_both_are_shorter_than_a_polynomial_and_give_what_onnxruntime_does(parties):
    spec, x = parties.spec, parties.samples[: parties.spec.batch]
    request = parties.client.encrypt(x)
    reply = parties.server.run(request)
    assert spec.request_bytes < len(request) < 0.55 * whole(spec, spec.primes)
    assert spec.reply_bytes < len(reply) < whole(spec, spec.primes[:1])
    parties.check(x)


def test_a_stored_client_derives_the_same_secret_for_replies(parties):
    x, client = parties.samples[:1], tenfold.load(parties.client.to_bytes())
    client.precompute(1)
    reply = parties.server.run(client.encrypt(x))
    parties.assert_close(client.decrypt(reply), reference(parties.onnx, x))


@pytest.mark.parametrize("security", [192, 256])
def test_the_ring_of_replies_has_the_models_level_of_security(security):
    parties = Parties(*perceptron([6, 5, 5, 4, 3]), security=security)
    assert tenfold.Client(parties.spec, min_security=security).spec.security >= security
    parties.check(parties.samples[:1])


def test_the_request_does_not_depend_on_the_input_for_its_size(parties):
    sizes = {len(parties.client.encrypt(x)) for x in (parties.samples[:1], np.zeros((1, 6)))}
    assert len(sizes) == 1
