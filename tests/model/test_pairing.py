"""Requests and replies in which two ciphertexts travel as one."""

import numpy as np
import pytest

import tenfold
from encrypted import Parties, perceptron


def limb_bytes(spec, limbs=None):
    return spec.ring_degree * sum(q.bit_length() for q in spec.primes[:limbs]) // 8


def test_a_full_batch_sends_half_its_features():
    both = Parties(*perceptron([31, 3, 2]), batch=1 << 16)
    assert both.spec.request_bytes == 16 * limb_bytes(both.spec)
    x = np.resize(both.samples, (both.spec.batch, 31))
    both.check(x)
    x[5, 2] = 1e6
    y = both.client.decrypt(both.server.run(both.client.encrypt(x, errors="mask")), errors="mask")
    assert np.flatnonzero(y.mask.any(axis=1)).tolist() == [5]


@pytest.mark.parametrize("batch", [2, 128])
def test_paired_inputs_can_be_rotated(batch):
    both = Parties(*perceptron([8192 // batch * 3, 4]), batch=batch)
    assert both.spec.key_bytes > 0
    features = both.samples.shape[1]
    unpaired = features * batch // (both.spec.ring_degree // 2)
    assert both.spec.request_bytes < unpaired * limb_bytes(both.spec)
    both.check(both.samples[:5])


def test_inputs_stay_whole_where_halving_them_would_hide_noise():
    spec = tenfold.compile(*perceptron([16, 2]), batch=1 << 16, shareable=True, tolerance=0.1).spec
    assert spec.request_bytes == 16 * limb_bytes(spec)


@pytest.mark.parametrize("count", [4096, 5000])
def test_a_linear_model_replies_with_two_values_in_a_slot(count):
    random = np.random.default_rng(0)
    vectors, queries = random.normal(size=(count, 8)), random.normal(size=(32, 8))
    model = tenfold.compile(lambda q: q @ vectors.T, queries)
    spec, client = model.spec, tenfold.Client(model.spec)
    ciphertexts = -(-count // (spec.ring_degree // 2))
    assert spec.reply_bytes <= -(-ciphertexts // 2) * 2 * limb_bytes(spec, -1)
    server = tenfold.Server(model.to_bytes(), client.evaluation_keys())
    scores = client.decrypt(server.run(client.encrypt(queries[:2])))
    assert np.abs(scores - queries[:2] @ vectors.T).max() <= spec.outputs[0].error
