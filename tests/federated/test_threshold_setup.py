"""A relay that alters the set-up is caught: by `finish`, or else by the fingerprints."""

import itertools
import struct

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.mlkem import MLKEM1024PrivateKey, MLKEM1024PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import tenfold
from tenfold import KeyMismatchError
from tenfold.federated import Party, aggregate
from threshold_algebra import Ring, rewritten, set_up, unmasked_parties
from updates import messages

COUNT = 3


def fresh_parties():
    return [Party(me, parties=COUNT, threshold=2) for me in range(COUNT)]


def with_body(deal, ring, body):
    def change(parts):
        parts[1 : 1 + len(ring.primes)] = [{1: [limb]} for limb in ring.write(body)]

    return rewritten(deal, change)


@pytest.mark.filterwarnings("ignore::tenfold.SecurityWarning")
@pytest.mark.parametrize("masked", [False, True])
def test_a_relay_that_swaps_every_deal_for_its_own_is_refused(masked):
    """It makes a key by itself, and seals those shares again to the keys in the real hellos."""
    make = fresh_parties if masked else lambda: unmasked_parties(COUNT, 2)
    parties, puppets = make(), make()
    hellos, real_deals, _ = set_up(parties)
    _, own_deals, relays_keys = set_up(puppets)
    roster = messages(real_deals[0])[0][1][0]

    def swapped(dealer, keep_header):
        def change(parts):
            for to, sealed in enumerate(parts[-COUNT:]):
                label = struct.pack("<II", dealer, to)
                seed = messages(puppets[to].to_bytes())[0][2][0]
                key = MLKEM1024PrivateKey.from_seed_bytes(seed).decapsulate(sealed[1][0])
                share = AESGCM(key).decrypt(bytes(12), sealed[2][0], parts[0][1][0] + label)
                public = MLKEM1024PublicKey.from_public_bytes(messages(hellos[to])[0][2][0])
                key, capsule = public.encapsulate()
                label = (roster if keep_header else parts[0][1][0]) + label
                sealed |= {1: [capsule], 2: [AESGCM(key).encrypt(bytes(12), share, label)]}
            if keep_header:
                parts[0] = messages(real_deals[dealer])[0]

        return rewritten(own_deals[dealer], change)

    for keep_header, party in itertools.product([False, True], parties):
        deals = [swapped(dealer, keep_header) for dealer in range(COUNT)]
        if masked:
            with pytest.raises(KeyMismatchError, match="not this party's own"):
                party.finish(deals)
        else:
            assert keep_header or party.finish(deals).fingerprint == relays_keys[0].fingerprint


@pytest.mark.filterwarnings("ignore::tenfold.SecurityWarning")
@pytest.mark.parametrize("masked", [False, True])
def test_a_relay_that_shifts_one_other_deal_for_each_party_splits_the_fingerprints(masked):
    """Each party keeps its own deal, and all arrive at a public key whose secret is the relay's."""
    parties = fresh_parties() if masked else unmasked_parties(COUNT, 2)
    _, deals, honest = set_up(parties)
    ring, rng = Ring(honest[0]), np.random.default_rng(0)
    secret = ring.evaluate(rng.integers(-1, 2, ring.degree))
    shift = -ring.public_uniform(honest[0]) * secret - ring.public_body(honest[0])
    keys = []
    for me, party in enumerate(parties):
        deal = deals[me - 1]
        body = ring.read([part[1][0] for part in messages(deal)[1 : 1 + len(ring.primes)]])
        relayed = [with_body(d, ring, body + shift) if d is deal else d for d in deals]
        keys.append(party.finish(relayed))
    update = rng.uniform(-1, 1, ring.degree - 4)
    read = ring.open_alone(keys[0].encrypt(update), secret) * keys[0].step()
    np.testing.assert_allclose(read, update, rtol=0, atol=keys[0].step())
    assert len({key.fingerprint for key in keys}) == (COUNT if masked else 1)


def alterations(data):
    """The container with each field changed in turn, and with a field added to each message."""
    for index, fields in enumerate(messages(data)):
        for number in [*fields, 99]:

            def change(parts, index=index, number=number):
                value = parts[index].get(number, [0])[0]
                flipped = value ^ 1 if isinstance(value, int) else bytes([value[0] ^ 1]) + value[1:]
                parts[index][number] = [flipped]

            yield rewritten(data, change)


def test_no_change_to_any_message_goes_unnoticed():
    parties = fresh_parties()
    hellos, deals, keys = set_up(parties)
    assert len(bytes.fromhex(keys[0].fingerprint)) == 32
    assert parties[0].finish(rewritten(d, list) for d in deals).fingerprint == keys[0].fingerprint

    def outcome(step):
        try:
            return step().fingerprint
        except tenfold.Error:
            return "refused"

    for dealer, deal in enumerate(deals):
        for altered in alterations(deal):
            given = [altered if i == dealer else d for i, d in enumerate(deals)]
            assert outcome(lambda given=given: parties[0].finish(given)) != keys[1].fingerprint
    for step, own, others in [
        (parties[0].deal, hellos[0], hellos[1:]),
        (parties[0].finish, deals[0], deals[1:]),
    ]:
        for altered in alterations(own):
            with pytest.raises(tenfold.Error):
                step([altered, *others])
    for altered in alterations(hellos[1]):
        given = [hellos[0], altered, hellos[2]]
        finish = lambda given=given: parties[0].finish([parties[0].deal(given), *deals[1:]])  # noqa: E731
        assert outcome(finish) == "refused"


def test_a_relay_cannot_turn_masking_off():
    parties, old = fresh_parties(), unmasked_parties(COUNT, 2)
    with pytest.raises(KeyMismatchError, match="Upgrade every party"):
        parties[0].deal([parties[0].hello(), parties[1].hello(), old[2].hello()])


def test_parties_may_each_add_the_updates_in_an_order_of_their_own():
    keys = set_up(fresh_parties())[2]
    sent = [key.encrypt({"b": np.full(3, i / 4), "a": np.ones(2)}) for i, key in enumerate(keys)]
    totals = aggregate(sent), aggregate(sent[::-1], fingerprint=keys[0].fingerprint)
    shares = [keys[i].share(totals[i], [0, 1]) for i in (0, 1)]
    np.testing.assert_allclose(keys[2].decrypt(totals[0], shares)["b"], 0.25, atol=keys[0].step())


def test_a_share_is_bound_to_the_bodies_of_its_sum():
    keys = set_up(fresh_parties())[2]
    total = aggregate(key.encrypt(np.zeros(100)) for key in keys)

    def change(parts):
        body = parts[1][1][0]
        parts[1][1] = [body[:100] + bytes([body[100] ^ 1]) + body[101:]]

    shares = [keys[0].share(total, [0, 1]), keys[1].share(rewritten(total, change), [0, 1])]
    with pytest.raises(KeyMismatchError, match="party 1 is of another sum"):
        keys[0].decrypt(total, shares)
