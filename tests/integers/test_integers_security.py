"""Levels of security, and the keys that were stored at them."""

import numpy as np
import pytest

import tenfold
from paths import ROOT
from tenfold import integers

STORED = ROOT / "tests" / "stored" / "1" / "integers-192"
# The least log2(noise) for 192 bits at each dimension, as in docs/internals/security-analysis.md.
NEEDED = {
    532: -6.17, 700: -9.06, 900: -12.58, 1100: -16.09, 1300: -19.69, 1536: -23.91,
    1814: -28.91, 2048: -33.12, 2560: -42.38, 3072: -51.6, 3584: -60.86, 4096: -70.16,
}  # fmt: skip


@pytest.mark.parametrize("needs", [(), (1, 1, 2**-40), (2, 4, 2**-40), (3, 25), (6, 25)])
def test_192_bits_have_the_noise_that_the_estimator_asks_for(needs):
    p = integers.find_parameters(192, *needs)
    assert p.security == 192
    for noise, n in (p.lwe_noise, p.lwe_dimension), (p.glwe_noise, p.glwe_dimension * p.degree):
        assert np.log2(noise) >= np.interp(n, list(NEEDED), list(NEEDED.values()))


def test_a_new_192_bit_key_is_stored_with_its_noise():
    key = integers.ClientKey(integers.find_parameters(192))
    assert tenfold.load(key.to_bytes()).parameters == key.parameters


def test_a_key_on_the_curve_of_2023_keeps_its_noise_and_says_its_level():
    key = tenfold.load(tenfold.load(STORED / "client-key").to_bytes())
    p = key.parameters
    assert (p.security, p.lwe_dimension, p.glwe_dimension * p.degree) == (184, 1086, 2048)
    assert (p.lwe_noise, p.glwe_noise) == pytest.approx((1.283986e-5, 4.334986e-11), 1e-6, 0)
    assert p.failure == pytest.approx(8.698144e-13, 1e-6, 0)
    server_key = tenfold.load(key.server_key().to_bytes())
    assert server_key.parameters == p == integers.CleartextKey(p).parameters
    found = integers.lookup(tenfold.load(STORED / "messages", server_key), [2, 0, 3, 1])
    assert key.decrypt(found).tolist() == [2, 0, 3, 1]


def test_below_128_bits_only_the_secret_key_cannot_be_saved():
    key = integers.ClientKey(integers.find_parameters(80, 1, 1, 2**-40))
    with pytest.raises(tenfold.SecurityError, match="secret key of 80-bit"):
        key.to_bytes()
    server_key = tenfold.load(key.server_key().to_bytes())
    assert server_key.parameters.security == 80
    bit = tenfold.load(key.encrypt(1, dtype="message").to_bytes(), server_key)
    assert key.decrypt(integers.lookup(bit, [1, 0])) == 0
