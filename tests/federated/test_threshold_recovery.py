"""What the server and t - 1 parties make of a dropout, when all of them follow the protocol.

Their own key shares turn another party's unmasked share into `p/r * s * a`, plus flooding, for a
small fraction p/r. The opened sum tells them `s * a` roughly, and the two together give it modulo r
with no noise. A refreshed sum has a related `a`, so the difference is linear in the secret.
"""

import math

import numpy as np
import pytest

import tenfold
from tenfold.federated import Party, aggregate
from threshold_algebra import Ring, lagrange, packed, rewritten, set_up, unmasked_parties

ODD_PRIMES = (3, 5, 7, 11, 13)


def product(left, right, prime):
    """Modulo X^N + 1 and a small prime."""
    size = len(left)
    spectra = (np.fft.rfft(np.asarray(x, np.int64) % prime, 2 * size) for x in (left, right))
    whole = np.rint(np.fft.irfft(math.prod(spectra))).astype(np.int64)
    return (whole[:size] - whole[size:]) % prime


def quotient(top, bottom, prime):
    """Multiplies both by the conjugates of `bottom`, until that is a number."""
    stride = 1
    while stride < len(top):
        conjugate = bottom.copy()
        conjugate[stride :: 2 * stride] *= -1
        top, bottom = product(top, conjugate, prime), product(bottom, conjugate, prime)
        stride *= 2
    return top * pow(int(bottom[0]), -1, prime) % prime


class Coalition:
    """It has the public key, its own parties' keys, every message, and the server's coins."""

    def __init__(self, public, own_keys, rng):
        self.ring, self.rng = Ring(public), rng
        self.own = {key.party: self.ring.key_share(key) for key in own_keys}
        self.body = self.ring.public_body(public)
        self.uniform = self.ring.public_uniform(public)

    def refresh(self, total):
        """As `ThresholdKey.refresh` does, for two ciphertexts, but it keeps the coins."""
        ring, size = self.ring, self.ring.degree
        blinds = self.rng.integers(-1, 2, (2, size))
        body_noises, noises = self.rng.binomial(42, 0.5, (2, 2, size)) - 21
        bodies = np.array([ring.interpolate(ring.evaluate(u) * self.body) for u in blinds])
        fields = (ring.fields(total, 2) + ring.to_fields(bodies + body_noises)) % (1 << ring.width)
        masks = [
            mask + ring.evaluate(u) * self.uniform + ring.evaluate(noise)
            for mask, u, noise in zip(ring.masks(total), blinds, noises, strict=True)
        ]

        def change(parts):
            parts[0][9] = [1]
            parts[1][1] = [packed(fields.ravel(), ring.width)]
            parts[1][3] = [limb for mask in masks for limb in ring.write(mask)]

        return rewritten(total, change), (blinds, noises, bodies)

    def products(self, total, sums, named, shares):
        """`s * a` for two ciphertexts: roughly, and exactly modulo the primes that shares give."""
        ring, exact = self.ring, {}
        rough = ring.from_fields((sums << ring.gap) - ring.fields(total, 2))
        for party in shares.keys() - self.own.keys():
            # The party's key share is on the polynomial through the secret and the coalition's.
            points = [-1, *self.own]
            weights = {j: lagrange(party, named) * lagrange(j, points, party + 1) for j in points}
            known = sum(ring.scalar(weights[j]) * share for j, share in self.own.items())
            theirs = np.array([ring.interpolate(known * mask) for mask in ring.masks(total)])
            seen = ring.from_fields(ring.fields(shares[party], 2)) - theirs
            p, r = weights[-1].as_integer_ratio()
            wraps = (2 * (r * seen - p * rough) // ring.modulus + 1) // 2
            for prime in (prime for prime in ODD_PRIMES if r % prime == 0):
                exact[prime] = -wraps * ring.modulus * pow(p, -1, prime) % prime
        return rough, exact

    def secret_residues(self, first, second, coins):
        (rough, exact), (rough_again, exact_again), (blinds, noises, bodies) = first, second, coins
        modulus = self.ring.modulus
        wraps = (2 * (rough_again - rough + bodies) // modulus + 1) // 2
        residues = {}
        for prime in exact.keys() & exact_again.keys():
            # Each row is `blind * e + noise * s`, where `e` is the public key's noise.
            rows = (exact_again[prime] - exact[prime] + bodies - wraps * modulus) % prime

            def cross(pair, prime=prime):
                return product(blinds[0], pair[1], prime) - product(blinds[1], pair[0], prime)

            residues[prime] = quotient(cross(rows), cross(noises), prime)
        return residues


def recover(parties, curious, first, answering, second, late):
    """The coalition's guesses at the secret modulo small primes, and what to judge them by."""
    keys, rng = set_up(parties)[2], np.random.default_rng(len(parties))
    public = keys[0].public()
    coalition = Coalition(public, [keys[j] for j in curious], rng)
    ring = coalition.ring
    updates = rng.uniform(-1, 1, (len(keys), 2 * ring.degree - 4))
    sent = [key.encrypt(update) for key, update in zip(keys, updates, strict=True)]
    total = aggregate(sent)
    early = {i: keys[i].share(total, first) for i in answering}
    again, coins = coalition.refresh(total)
    shares = {i: keys[i].share(again, second) for i in second}
    early |= {i: keys[i].share(total, first) for i in late}

    mean = public.decrypt(again, shares.values())
    np.testing.assert_allclose(mean, updates.mean(axis=0), rtol=0, atol=public.step())
    sums = [len(keys)] * 4 + [round(value * len(keys) / public.step()) for value in mean]
    sums = np.array(sums, object).reshape(2, -1)
    views = (
        coalition.products(total, sums, first, early),
        coalition.products(again, sums, second, shares),
    )
    truth = ring.interpolate(ring.secret(keys[: public.threshold])).astype(np.int64)
    return coalition.secret_residues(*views, coins), truth, (ring, sent[0], updates[0], public)


# n and t; the curious parties; those named first, and which of them answer; those named next; and
# those of the first who answer after all that.
CASES = [
    (5, 3, [2, 4], [0, 1, 3], [0, 3], [0, 2, 3], []),
    (4, 2, [2], [1, 3], [1], [0, 1], []),
    (5, 3, [3, 4], [1, 2, 3], [3], [0, 2, 3], [1]),
    (5, 3, [3, 4], [1, 2, 3], [1, 3], [0, 1, 3], [2]),
    (6, 4, [1, 4, 5], [0, 1, 2, 3], [0, 1, 3], [0, 1, 3, 5], []),
    (7, 4, [4, 5, 6], [1, 2, 3, 5], [3, 5], [0, 2, 3, 5], [2]),
]


@pytest.mark.filterwarnings("ignore::tenfold.SecurityWarning")
@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_secret_is_recovered_from_unmasked_shares_and_not_from_masked_ones(case):
    count, threshold, *story = case
    guesses, secret, _ = recover(unmasked_parties(count, threshold), *story)
    assert guesses
    for prime, guess in guesses.items():
        np.testing.assert_array_equal(guess, secret % prime)

    parties = [Party(me, parties=count, threshold=threshold) for me in range(count)]
    masked, secret, _ = recover(parties, *story)
    assert masked.keys() == guesses.keys()
    for prime, guess in masked.items():
        # Eight deviations of a blind guess.
        assert abs(np.mean(guess == secret % prime) - 1 / prime) < 0.06


@pytest.mark.parametrize("masked", [False, True])
def test_the_recovered_secret_reads_one_hospitals_update_unless_shares_are_masked(masked):
    count, threshold, *story = CASES[0]
    if masked:
        parties = [Party(me, parties=count, threshold=threshold) for me in range(count)]
        guesses, _, (ring, sent, update, public) = recover(parties, *story)
    else:
        with pytest.warns(tenfold.SecurityWarning, match="must be rotated"):
            guesses, _, (ring, sent, update, public) = recover(
                unmasked_parties(count, threshold), *story
            )
    # The secret is a sum of ternary ones, so the primes together tell its values apart.
    candidates = np.arange(-count, count + 1)
    assert math.prod(guesses) >= len(candidates)
    votes = sum(guess[:, None] == candidates % prime for prime, guess in guesses.items())
    read = ring.open_alone(sent, ring.evaluate(candidates[votes.argmax(axis=1)])) * public.step()
    share_read = np.mean(np.abs(read - update[: len(read)]) <= public.step())
    assert share_read < 0.01 if masked else share_read == 1
