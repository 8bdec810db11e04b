"""The NTT and the CKKS and BFV encodings, against Microsoft SEAL's."""

import numpy as np
import pytest

from tenfold import _native

seal = pytest.importorskip("tenseal.sealapi")

SCALE = 2.0**30


def seal_context(scheme, degree, bits, plain_modulus=1 << 20):
    """A context, and its primes without the special one."""
    parameters = seal.EncryptionParameters(scheme)
    parameters.set_poly_modulus_degree(degree)
    moduli = seal.CoeffModulus.Create(degree, [*bits, 30])
    parameters.set_coeff_modulus(moduli)
    if scheme == seal.SCHEME_TYPE.BFV:
        parameters.set_plain_modulus(plain_modulus)
    context = seal.SEALContext(parameters, True, seal.SEC_LEVEL_TYPE.NONE)
    return context, [modulus.value() for modulus in moduli[:-1]]


def limbs(plain, degree):
    words = [plain[i] for i in range(plain.coeff_count())]
    return [words[start : start + degree] for start in range(0, len(words), degree)]


def seal_encoding(values, degree):
    context, primes = seal_context(seal.SCHEME_TYPE.CKKS, degree, [60, 40])
    plain = seal.Plaintext()
    seal.CKKSEncoder(context).encode(values.tolist(), SCALE, plain)
    return limbs(plain, degree), primes


@pytest.mark.parametrize("degree", [1024, 8192, 32768])
def test_the_ntt_is_seals_bit_for_bit(degree):
    context, primes = seal_context(seal.SCHEME_TYPE.BFV, degree, [60, 50, 30])
    values = np.random.default_rng(degree).integers(1, 1 << 19, degree).tolist()
    plain = seal.Plaintext(" + ".join(f"{values[i]:X}x^{i}" for i in reversed(range(degree))))
    seal.Evaluator(context).transform_to_ntt_inplace(plain, context.first_parms_id())
    assert [_native.ntt(values, prime) for prime in primes] == limbs(plain, degree)


@pytest.mark.parametrize("period", [1, 2, 16, 256, 2048])
def test_the_encoding_is_seals_bit_for_bit(period):
    values = np.random.default_rng(period).uniform(-4, 4, period)
    expected, primes = seal_encoding(np.resize(values, 2048), 4096)
    assert _native.encode(values.tolist(), SCALE, 4096, primes) == expected


def test_seals_complex_slots_decode_in_order():
    values = np.random.default_rng(0).uniform(-4, 4, (2048, 2))
    encoded, primes = seal_encoding(values @ [1, 1j], 4096)
    # Each of the 4096 coefficients is rounded by at most a half.
    assert np.abs(_native.decode(encoded, SCALE, primes) - values).max() <= 2048 / SCALE


@pytest.mark.parametrize("period", [1, 2, 64, 2048, 4096])
def test_batching_is_seals_bit_for_bit(period):
    degree, modulus = 4096, 1032193
    context, primes = seal_context(seal.SCHEME_TYPE.BFV, degree, [60], modulus)
    values, plain = np.random.default_rng(period).integers(0, modulus, period), seal.Plaintext()
    seal.BatchEncoder(context).encode(np.resize(values, degree).tolist(), plain)
    assert [_native.batch(values.tolist(), modulus, degree, primes[0])] == limbs(plain, degree)
