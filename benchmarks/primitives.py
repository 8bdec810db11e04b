"""Multiplication and rotation beside SEAL's, on SEAL's own primes and one thread.

Each figure is the least CPU time of rounds that alternate between the two libraries.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from tenseal import sealapi

import tenfold
from harness import Target, cpu_time, in_turns, machine, print_targets

# The ring degree, and the sizes of the primes, of which the last is special.
PARAMETERS = {8192: [60, 40, 40, 60], 16384: [50, *[40] * 6, 50]}
SCALE = 2.0**40
ROUNDS, REPEATS = 12, 5
MULTIPLY, ROTATE = "multiply, relinearise and rescale", "rotate"

Works = dict[str, Callable[[], Any]]


def check(works: Works, decrypt: Callable[[Any], Any], a: Any, b: Any) -> Works:
    for name, expected in {MULTIPLY: a * b, ROTATE: np.roll(a, -1)}.items():
        np.testing.assert_allclose(decrypt(works[name]()), expected, atol=1e-3)
    return works


def seal_works(moduli: list[Any], a: Any, b: Any) -> Works:
    parameters = sealapi.EncryptionParameters(sealapi.SCHEME_TYPE.CKKS)
    parameters.set_poly_modulus_degree(2 * a.size)
    parameters.set_coeff_modulus(moduli)
    context = sealapi.SEALContext(parameters, True, sealapi.SEC_LEVEL_TYPE.TC128)
    generator, encoder = sealapi.KeyGenerator(context), sealapi.CKKSEncoder(context)
    relinearisation, galois = sealapi.RelinKeys(), sealapi.GaloisKeys()
    generator.create_relin_keys(relinearisation)
    # The Galois element of one step to the left.
    generator.create_galois_keys([3], galois)
    evaluator, secret = sealapi.Evaluator(context), generator.secret_key()
    # SEAL writes into one ciphertext, which spares it an allocation that Tenfold makes.
    x, y, result, plain = *(sealapi.Ciphertext() for _ in range(3)), sealapi.Plaintext()
    for values, ciphertext in ((a, x), (b, y)):
        encoder.encode(values.tolist(), SCALE, plain)
        sealapi.Encryptor(context, secret).encrypt_symmetric(plain, ciphertext)

    def multiply() -> Any:
        evaluator.multiply(x, y, result)
        evaluator.relinearize_inplace(result, relinearisation)
        evaluator.rescale_to_next_inplace(result)
        return result

    def rotate() -> Any:
        evaluator.rotate_vector(x, 1, galois, result)
        return result

    def decrypt(ciphertext: Any) -> Any:
        sealapi.Decryptor(context, secret).decrypt(ciphertext, plain)
        return encoder.decode_double(plain)

    return check({MULTIPLY: multiply, ROTATE: rotate}, decrypt, a, b)


def our_works(moduli: list[Any], a: Any, b: Any) -> Works:
    *primes, special = (modulus.value() for modulus in moduli)
    context = tenfold.Context(
        # One level fewer leaves room for the range check. A fresh array still has every prime.
        len(primes) - 2,
        precision=12,
        bound=1,
        ring_degree=2 * a.size,
        primes=primes,
        special_primes=[special],
        scale=SCALE,
    )
    x, y = context.encrypt(a), context.encrypt(b)
    return check({MULTIPLY: lambda: x * y, ROTATE: lambda: np.roll(x, -1)}, context.decrypt, a, b)


def main() -> None:
    print(machine())
    random, targets = np.random.default_rng(0), []
    goal = 7 if tenfold.backend() == "avx512" else 3.5
    for degree, sizes in PARAMETERS.items():
        moduli = sealapi.CoeffModulus.Create(degree, sizes)
        a, b = random.uniform(-1, 1, (2, degree // 2))
        sides = our_works(moduli, a, b), seal_works(moduli, a, b)
        for name in (MULTIPLY, ROTATE):
            turns = (partial(cpu_time, works[name], REPEATS) for works in sides)
            ours, theirs = in_turns(ROUNDS, *turns)
            measured = f"{theirs / ours:.1f}x ({1e3 * ours:.2f} against {1e3 * theirs:.2f} ms)"
            met = theirs / ours >= goal
            targets.append(Target(f"N = {degree}: {name}", measured, f"{goal}x SEAL", met))
    print_targets(targets)


if __name__ == "__main__":
    tenfold.set_num_threads(1)
    main()
