"""A threshold key's files as polynomials of big integers, for tests that play the server."""

import math
from fractions import Fraction

import numpy as np
from blake3 import blake3
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tenfold import _native
from tenfold.federated import Party
from updates import messages


def unmasked_parties(parties, threshold, **settings):
    """As a Tenfold from before masking made them."""
    terms = Party(0, parties=parties, threshold=threshold, **settings)._native.terms
    return [Party._wrap(_native.Party(terms | {"masked": False}, me)) for me in range(parties)]


def set_up(parties):
    hellos = [party.hello() for party in parties]
    deals = [party.deal(hellos) for party in parties]
    return hellos, deals, [party.finish(deals) for party in parties]


def rewritten(data, change):
    """The container with good checksums, after `change` has edited the list of its messages."""
    parts = messages(data)
    change(parts)
    out, checksum = data[:12], blake3(data[:12]).digest(16)
    for message in map(_encoded, parts):
        checksum = blake3(message + checksum).digest(16)
        out += len(message).to_bytes(4, "little") + message + checksum
    return out


def _encoded(fields):
    """No message of a set-up or a sum has a fixed-width field of its own."""

    def varint(number):
        groups = [number >> at & 127 for at in range(0, max(number.bit_length(), 1), 7)]
        return bytes([128 | group for group in groups[:-1]] + groups[-1:])

    return b"".join(
        varint(8 * number) + varint(value)
        if isinstance(value, int)
        else varint(8 * number + 2) + varint(len(value)) + value
        for number, values in fields.items()
        for value in values
    )


def unpacked(data, width, count):
    # Eight fields take a whole number of bytes.
    groups = (int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width))
    fields = [group >> k * width & (1 << width) - 1 for group in groups for k in range(8)]
    return np.array(fields[:count], object)


def packed(values, width):
    groups = (values[at : at + 8] for at in range(0, len(values), 8))
    numbers = (sum(int(v) << k * width for k, v in enumerate(group)) for group in groups)
    return b"".join(number.to_bytes(width, "little") for number in numbers)


def lagrange(party, parties, at=0):
    """Party i has the point i + 1, so the secret is the share of party -1."""
    others = (other for other in parties if other != party)
    return math.prod((Fraction(at - other - 1, party - other) for other in others), start=1)


class Ring:
    """A polynomial is a list of its values at the roots of X^N + 1, modulo the whole modulus."""

    def __init__(self, key):
        parameters = key._encryptor.parameters
        self.degree, self.primes = parameters["ring_degree"], parameters["primes"]
        self.width, self.gap = parameters["value_bits"], parameters["gap_bits"]
        self.modulus = math.prod(self.primes)
        self._inverse_roots = np.array(
            [
                pow(root, -1, self.modulus)
                for root in self.evaluate([0, 1] + [0] * (self.degree - 2))
            ],
            object,
        )

    def _join(self, limbs):
        rests = [self.modulus // prime for prime in self.primes]
        units = [rest * pow(rest, -1, q) for rest, q in zip(rests, self.primes, strict=True)]
        terms = (unit * np.array(limb, object) for unit, limb in zip(units, limbs, strict=True))
        return sum(terms) % self.modulus

    def evaluate(self, coefficients):
        whole = np.array([int(c) for c in coefficients], object)
        return self._join([_native.ntt(list(whole % q), q) for q in self.primes])

    def interpolate(self, values):
        """Neighbours are f(x) and f(-x), which give f's even and odd halves at x squared."""
        rows, inverses = values[None] % self.modulus, self._inverse_roots
        while rows.shape[1] > 1:
            plus, minus, inverses = rows[:, ::2], rows[:, 1::2], inverses[::2]
            rows = np.concatenate([plus + minus, (plus - minus) * inverses]) % self.modulus
            inverses = inverses**2 % self.modulus
        return self.centred(rows[:, 0] * pow(self.degree, -1, self.modulus))

    def centred(self, values):
        return (values + self.modulus // 2) % self.modulus - self.modulus // 2

    def scalar(self, fraction):
        return fraction.numerator * pow(fraction.denominator, -1, self.modulus)

    def read(self, limbs):
        pairs = zip(limbs, self.primes, strict=True)
        return self._join([unpacked(limb, q.bit_length(), self.degree) for limb, q in pairs])

    def write(self, values):
        return [packed(values % q, q.bit_length()) for q in self.primes]

    def fields(self, data, count):
        """Of the first `count` ciphertexts of an update, a sum or a share."""
        body = messages(data)[1][1][0]
        return unpacked(body, self.width, count * self.degree).reshape(count, -1)

    def masks(self, data):
        limbs, each = messages(data)[1][3], len(self.primes)
        return [self.read(limbs[at : at + each]) for at in range(0, len(limbs), each)]

    def to_fields(self, coefficients):
        return ((coefficients << self.width + 1) // self.modulus + 1 >> 1) % (1 << self.width)

    def from_fields(self, fields):
        return fields * self.modulus >> self.width

    def public_body(self, key):
        return self.read([part[1][0] for part in messages(key.public().to_bytes())[2:]])

    def public_uniform(self, key):
        """The expansion of the roster, by docs/reference/formats.md."""
        cipher = Cipher(algorithms.AES(messages(key.to_bytes())[1][1][0]), modes.ECB()).encryptor()
        limbs = []
        for q in self.primes:
            counters = np.stack(np.broadcast_arrays(np.arange(self.degree), q), 1).astype("<u8")
            words = np.frombuffer(cipher.update(counters.tobytes()), "<u8") % 2 ** q.bit_length()
            limbs.append(words[words < q][: self.degree].tolist())
        return self._join(limbs)

    def key_share(self, key):
        words = messages(key.to_bytes())[2 + len(self.primes)][1][0]
        return self._join(np.frombuffer(words, "<u8").reshape(-1, self.degree).tolist())

    def secret(self, keys):
        parties = [key.party for key in keys]
        return sum(self.scalar(lagrange(k.party, parties)) * self.key_share(k) for k in keys)

    def open_alone(self, update, secret):
        """The quantised values of an update's first ciphertext."""
        unmasked = self.to_fields(self.interpolate(self.masks(update)[0] * secret))
        half = 1 << self.width - 1
        phase = (self.fields(update, 1)[0] + unmasked + half) % (2 * half) - half
        return np.rint(phase.astype(float) / 2**self.gap)[4:]
