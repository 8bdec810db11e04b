"""Keys that t of n parties make and open together."""

import copy
import itertools
import math
import multiprocessing
import pickle
import stat
import subprocess
import sys

import numpy as np
import pytest

import tenfold
from tenfold import FormatError, KeyMismatchError, MissingKeyError, RangeError, SecurityError
from tenfold.federated import Party, SharedKey, ThresholdKey, aggregate
from threshold_algebra import set_up, unmasked_parties
from updates import assert_mean, model

UPDATES = [model(seed, 100) for seed in range(4)]


@pytest.fixture
def keys():
    return ThresholdKey.simulate(parties=4, threshold=3)


def total_of(keys, round=0):
    return aggregate(key.encrypt(u, round=round) for key, u in zip(keys, UPDATES, strict=False))


def shares_of(keys, total, parties):
    return [keys[party].share(total, parties) for party in parties]


def test_four_hospitals_make_a_key_through_files_and_open_a_weighted_sum(tmp_path, threads):
    for index in range(4):
        party = Party(index, parties=4, threshold=3, max_weight=1000)
        party.save(tmp_path / f"{index}.party")
        (tmp_path / f"{index}.hello").write_bytes(party.hello())
    parties = [tenfold.load(tmp_path / f"{index}.party") for index in range(4)]
    deals = [party.deal(tmp_path.glob("*.hello")) for party in parties]
    for index, party in enumerate(parties):
        party.finish(reversed(deals) if index else deals).save(tmp_path / f"{index}.key")
    keys = [tenfold.load(tmp_path / f"{index}.key") for index in range(4)]
    assert {stat.S_IMODE((tmp_path / n).stat().st_mode) for n in ("0.party", "0.key")} == {0o600}
    public = tenfold.load(keys[0].public().to_bytes())
    assert {key.fingerprint for key in keys} == {public.fingerprint}

    updates, weights = [model(seed) for seed in range(4)], [1000, 20, 300, 1]
    senders = zip([public, *keys[1:]], updates, weights, strict=True)
    parts = [key.encrypt(update, weight=weight) for key, update, weight in senders]
    total = aggregate([aggregate(parts[:2]), aggregate(parts[2:])])
    assert_mean(public.decrypt(total, shares_of(keys, total, [3, 0, 2])), updates, public, weights)
    with pytest.raises(MissingKeyError, match="public"):
        public.share(total, [0, 1, 2])


@pytest.mark.parametrize(("count", "threshold"), [(2, 2), (4, 3), (5, 2)])
def test_every_set_of_t_parties_opens_and_fewer_do_not(count, threshold):
    keys = ThresholdKey.simulate(count, threshold)
    for round, parties in enumerate(itertools.combinations(range(count), threshold)):
        total = total_of(keys, round)
        shares = shares_of(keys, total, parties)
        assert_mean(keys[0].decrypt(total, shares), UPDATES[:count], keys[0])
        with pytest.raises(MissingKeyError, match=f"needs {threshold} shares"):
            keys[0].decrypt(total, shares[1:])


@pytest.mark.parametrize(
    ("bits", "weight", "flooding"), [(16, 1, 64), (2, 1, 30), (32, 1 << 16, 128)]
)
def test_the_largest_sum_survives_every_refresh(bits, weight, flooding):
    keys = ThresholdKey.simulate(3, 3, clients=20, bits=bits, max_weight=weight, flooding=flooding)
    extremes = np.resize([1.0, -1.0, 0], 4000)
    total = aggregate(keys[0].encrypt(extremes, weight=weight) for _ in range(20))
    for _ in range(8):
        total = keys[0].refresh(total)
    with pytest.raises(RangeError, match="only 8 refreshes"):
        keys[0].refresh(total)
    got = keys[0].decrypt(total, shares_of(keys, total, range(3)))
    np.testing.assert_allclose(got, extremes, rtol=1e-15)


# Bits of modulus at each ring degree, from ePrint 2024/463.
@pytest.mark.parametrize(
    ("security", "limits"),
    [(192, {4096: 73, 8192: 147, 16384: 297}), (256, {8192: 114, 16384: 230})],
)
def test_higher_levels_of_security_last_through_saving_and_rotation(security, limits):
    keys = ThresholdKey.simulate(3, 2, security=security, max_weight=1 << 20)
    keys = set_up([tenfold.load(key.to_bytes()).rotate() for key in keys])[2]
    shared = tenfold.load(SharedKey(3, bits=32, security=security).to_bytes()).rotate()
    for key in (keys[0].public(), shared):
        assert key.security >= security
        assert math.prod(key.primes).bit_length() <= limits[key.ring_degree]
    total = total_of(keys)
    assert_mean(keys[0].decrypt(total, shares_of(keys, total, [0, 2])), UPDATES[:3], keys[0])
    assert_mean(shared.decrypt(total_of([shared] * 3)), UPDATES[:3], shared)
    assert ThresholdKey.simulate(3, 2)[0].security == 128


@pytest.mark.filterwarnings("ignore::tenfold.SecurityWarning")
@pytest.mark.parametrize("size", [1, 40_000])
def test_masks_take_no_room(size):
    def share_bytes(keys):
        return len(keys[0].share(aggregate(key.encrypt(np.zeros(size)) for key in keys), [0, 1, 2]))

    assert share_bytes(ThresholdKey.simulate(4, 3)) == share_bytes(
        set_up(unmasked_parties(4, 3))[2]
    )


def test_a_party_answers_a_sum_once_and_a_retry_needs_a_refresh(keys):
    total, twin = total_of(keys), copy.deepcopy(keys[0])
    early = keys[0].share(total, [0, 1, 2])
    for key, parties in itertools.product([keys[0], twin], [[0, 1, 2], [0, 1, 3]]):
        with pytest.raises(SecurityError, match="answered this sum already"):
            key.share(total, parties)
    again = keys[0].public().refresh(total)
    shares = shares_of(keys, again, [0, 1, 3])
    assert_mean(keys[2].decrypt(again, shares), UPDATES, keys[0])
    with pytest.raises(KeyMismatchError, match="party 0 is of another sum"):
        keys[0].decrypt(again, [early, *shares[1:]])
    with pytest.raises(FormatError, match="party 0 is repeated"):
        keys[0].decrypt(again, [shares[0], *shares[:2]])
    with pytest.raises(FormatError, match=r"party 2 is for the parties \[0, 1, 2\]"):
        keys[0].decrypt(again, [*shares[:2], keys[2].share(again, [0, 1, 2])])
    with pytest.raises(FormatError, match="truncated"):
        keys[0].decrypt(again, [*shares[:2], shares[2][:-1]])


def test_parties_open_one_sum_a_round_of_enough_updates(keys):
    parts = [key.encrypt(update, round=3) for key, update in zip(keys, UPDATES, strict=True)]
    with pytest.raises(SecurityError, match="2 of the 3"):
        keys[0].share(aggregate(parts[:2]), [0, 1, 2])
    for parties in ([0, 1], [1, 2, 3], [0, 0, 1], [0, 1, 4], [0, 1, 2, 3]):
        with pytest.raises(RangeError, match="party"):
            keys[0].share(aggregate(parts), parties)
    keys[0].share(aggregate(parts), [0, 1, 2])
    for other in (aggregate(parts[:3]), keys[0].refresh(aggregate(parts[1:]))):
        with pytest.raises(SecurityError, match="another sum of round 3"):
            keys[0].share(other, [0, 1, 2])


def test_the_ledger_outlives_the_process(keys, tmp_path):
    keys[0].save(tmp_path / "on disk")
    (tmp_path / "total").write_bytes(total_of(keys))
    pickle.loads(pickle.dumps(keys[0])).share(tmp_path / "total", [0, 1, 2])
    keys[1].share(tmp_path / "total", [0, 1, 2])
    (tmp_path / "as bytes").write_bytes(keys[1].to_bytes())
    script = """
import tenfold
for source in ("on disk", open("as bytes", "rb").read()):
    try:
        tenfold.load(source).share("total", [0, 1, 3])
    except tenfold.SecurityError as error:
        print(error)
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout.count("answered this sum already") == 2, run.stderr
    keys[0].ledger.write_bytes(b"damaged")
    with pytest.raises(FormatError):
        keys[0].share(total_of(keys, 1), [0, 1, 2])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(("saved", "answers"), [(True, 1), (False, 0)])
def test_forked_children_cannot_answer_twice_between_them(keys, tmp_path, saved, answers):
    total, context = total_of(keys), multiprocessing.get_context("fork")
    if saved:
        keys[0].save(tmp_path / "key")

    def answer():
        try:
            keys[0].share(total, [0, 1, 2])
        except SecurityError:
            sys.exit(7)

    children = [context.Process(target=answer) for _ in range(3)]
    for step in ("start", "join"):
        for child in children:
            getattr(child, step)()
    assert sorted(child.exitcode for child in children) == [0] * answers + [7] * (3 - answers)


def test_rotation_gives_a_key_that_knows_nothing_of_the_old(keys):
    new = set_up([key.rotate() for key in keys])[2]
    total = total_of(new)
    assert_mean(new[0].decrypt(total, shares_of(new, total, [1, 2, 3])), UPDATES, new[0])
    with pytest.raises(KeyMismatchError, match="another key"):
        new[0].share(total_of(keys), [0, 1, 2])


def test_a_set_up_that_goes_wrong_is_refused_by_name():
    make = lambda index, **more: Party(index, parties=3, threshold=2, **more)  # noqa: E731
    parties, stranger = [make(index) for index in range(3)], make(2)
    hellos = [party.hello() for party in parties]
    deals = [party.deal(hellos) for party in parties]
    swapped = [*hellos[:2], stranger.hello()]
    for step, given, text in [
        (parties[0].deal, hellos[:2], "hello of party 2 is missing"),
        (parties[0].deal, [*hellos, hellos[1]], "hello of party 1 is repeated"),
        (parties[0].deal, [*hellos[:2], make(2, bound=2).hello()], "party 2 has other settings"),
        (parties[2].deal, swapped, "not this party's own"),
        (parties[0].deal, deals, "holds a party's deal"),
        (parties[0].finish, deals[1:], "deal of party 0 is missing"),
        (parties[0].finish, [*deals[:2], stranger.deal(swapped)], "party 2 was made from other"),
        (stranger.finish, deals, "other hellos"),
    ]:
        with pytest.raises(tenfold.Error, match=text):
            step(given)
    redealt = [parties[0].deal(hellos), *deals[1:]]
    assert parties[0].finish(deals).fingerprint != parties[1].finish(redealt).fingerprint


@pytest.mark.parametrize(
    "settings",
    [
        {"party": 4},
        {"threshold": 1},
        {"threshold": 5},
        {"parties": 0},
        {"flooding": 29},
        {"min_clients": 1},
        {"security": 80},
        {"security": 0},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(RangeError, match=next(iter(settings))):
        Party(**{"party": 0, "parties": 4, "threshold": 3} | settings)
