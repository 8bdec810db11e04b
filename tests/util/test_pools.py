"""Precomputed encryptions of zero, wherever they are used."""

import copy
import gc
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import tenfold
from tenfold.federated import SharedKey, ThresholdKey, aggregate
from updates import messages

VALUES = np.arange(9000) % 3 - 1


def shared(_):
    key = SharedKey(1)
    return key, VALUES, VALUES.size, key.encrypt, key.decrypt


def threshold(_):
    keys = ThresholdKey.simulate(2, 2)

    def decrypt(data):
        total = aggregate([data, keys[1].encrypt(VALUES)])
        return keys[0].decrypt(total, [key.share(total, [0, 1]) for key in keys])

    return keys[0], VALUES, VALUES.size, keys[0].encrypt, decrypt


def arrays(make, public):
    def case(_):
        secret = make()
        owner = secret.public([]) if public else secret
        decrypt = lambda data: secret.decrypt(tenfold.load(data, secret))  # noqa: E731
        return owner, VALUES, VALUES.size, lambda x: owner.encrypt(x).to_bytes(), decrypt

    return case


def requests(small):
    client, x = tenfold.load(small.client.to_bytes()), small.samples[:2]

    def decrypt(data):
        small.assert_close(client.decrypt(small.server.run(data)), small.model.simulate(x))
        return x

    return client, x, len(x), client.encrypt, decrypt


REAL, EXACT = lambda: tenfold.Context(depth=1), lambda: tenfold.ExactContext(depth=1, bound=2**80)
CASES = {
    "shared": shared,
    "threshold": threshold,
    "real": arrays(REAL, False),
    "real, public": arrays(REAL, True),
    "exact": arrays(EXACT, False),
    "exact, public": arrays(EXACT, True),
    "requests": requests,
}


@pytest.fixture(params=CASES)
def case(request, small):
    owner, values, amount, encrypt, decrypt = CASES[request.param](small)
    return SimpleNamespace(
        owner=owner, values=values, amount=amount, encrypt=lambda: encrypt(values), decrypt=decrypt
    )


def assert_nothing_repeats(ciphertexts):
    """Past the fields that all have, no seed or polynomial may appear twice."""
    fields = [
        [
            v
            for m in messages(data)
            for vs in m.values()
            for v in vs
            if isinstance(v, bytes) and len(v) >= 32
        ]
        for data in ciphertexts
    ]
    common = {v for v in set.intersection(*map(set, fields)) if 32 < len(v) < 500 and len(v) % 32}
    random = [value for found in fields for value in found if value not in common]
    assert len(set(random)) == len(random) >= 2 * len(ciphertexts)


def test_a_pool_is_used_up_exactly_and_decrypts(case):
    assert case.owner.precompute(case.amount).done()
    assert case.owner.precomputed >= 2
    data = case.encrypt()
    assert case.owner.precomputed == 0
    np.testing.assert_allclose(case.decrypt(data).astype(float), case.values, atol=1e-5)


def test_a_pool_that_runs_out_midway_falls_back(case):
    case.owner.precompute(1)
    data = case.encrypt()
    assert case.owner.precomputed == 0
    np.testing.assert_allclose(case.decrypt(data).astype(float), case.values, atol=1e-5)


def test_no_zero_is_used_twice_while_threads_fill_and_take(case, threads):
    case.owner.precompute(case.amount)
    filling = case.owner.precompute(3 * case.amount, background=True)
    with ThreadPoolExecutor(3) as pool:
        assert_nothing_repeats(list(pool.map(lambda _: case.encrypt(), range(6))))
    assert filling.result(60) is None


def test_a_pool_is_never_stored_or_copied(case):
    empty = case.owner.to_bytes()
    case.owner.precompute(case.amount)
    assert case.owner.to_bytes() == empty
    twins = [
        copy.copy(case.owner),
        copy.deepcopy(case.owner),
        pickle.loads(pickle.dumps(case.owner)),
    ]
    # A context is its own copy.
    assert {twin.precomputed for twin in twins if twin is not case.owner} == {0}
    assert case.owner.precomputed > 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_starts_empty_and_can_fill_its_own(case):
    case.owner.precompute(2 * case.amount)
    context = multiprocessing.get_context("fork")
    queue, full = context.Queue(), case.owner.precomputed

    def work():
        inherited = case.owner.precomputed
        case.owner.precompute(case.amount)
        queue.put((inherited, [case.encrypt(), case.encrypt()]))

    child = context.Process(target=work, daemon=True)
    child.start()
    inherited, theirs = queue.get(timeout=120)
    child.join()
    assert (inherited, case.owner.precomputed) == (0, full)
    assert_nothing_repeats([*theirs, case.encrypt(), case.encrypt()])


def test_bad_amounts_are_refused_before_any_work(case):
    for amount, text in [(-1, "whole number"), (1.5, "whole number"), (1 << 38, "limit is 8192")]:
        with pytest.raises(tenfold.RangeError, match=text):
            case.owner.precompute(amount, background=True)
    assert case.owner.precomputed == 0


def test_a_refused_update_costs_no_zeros():
    key = SharedKey(1)
    key.precompute(VALUES.size, updates=3)
    with pytest.raises(tenfold.RangeError):
        key.encrypt(np.append(VALUES, np.nan))
    assert key.precomputed == 6


def test_background_work_ends_with_its_owner_or_the_program():
    key = SharedKey(1)
    pool, filling = key._pool, key.precompute(10**8, background=True)
    del key
    gc.collect()
    assert filling.result(60) is None
    assert pool.count < 10**8 // 8192
    script = """
import atexit, tenfold
key = tenfold.federated.SharedKey(1)
atexit.register(lambda: print(key.precomputed))
key.precompute(10**8, background=True)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert int(run.stdout) < 10**8 // 8192
