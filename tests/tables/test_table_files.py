"""Files and pickles, and what a result tells its reader."""

import copy
import json
import pickle
import random

import numpy as np
import pytest

import tenfold
from frames import Outsourced, assert_same, patients
from tenfold import _native
from tenfold.array.totals import decrypt_totals, totals
from tenfold.tables.decryption import Decryption


def _held(clinic, result):
    return Decryption(result._description, result._parts, clinic.owner._keys.own)


def test_a_secure_ring_answers_within_its_stated_errors():
    frame = patients(5000)[["age", "bmi", "sex"]]
    both = Outsourced(frame)
    assert both.public.security == 128
    assert both.public._keys.own.ring_degree == 16384
    query = "t[(t.age >= 65) & (t.bmi < 30)].groupby('sex').bmi.agg(['count', 'mean', 'var'])"
    both.check(query)
    held = _held(both, both.table[both.table.bmi > 22.2].groupby("age").size())
    shares = np.abs(held.totals - held.totals.round()) / held._errors
    assert 0.005 < shares.max() < 0.6


@pytest.mark.parametrize("count", [1, 2, 3, 100, 256])
def test_totals_are_dot_products_and_leave_nothing_else(tiny_ring, count):
    context, values = (
        tenfold.Context(2, 20, 256),
        np.random.default_rng(0).uniform(-1, 1, (17, 256)),
    )
    vectors = [context.encrypt(row)._in(context.public()) for row in values[:1]]
    vectors += [context.encrypt(row) for row in values[1:]]
    places = [divmod(n, 17) for n in range(count)]
    packed = totals([(vectors[i], vectors[j]) for i, j in places])
    sums, noise = decrypt_totals(context, packed, context.slots)
    np.testing.assert_allclose(sums[:count], [values[i] @ values[j] for i, j in places], atol=1e-6)
    # These are all the coefficients of its plaintext.
    assert np.abs([*sums[count:], *noise]).max() < 1e-6


def test_a_mean_tells_a_sum_and_a_count_for_all_blocks_together(clinic):
    table, frame = clinic.table, clinic.frame
    (part,) = table[table.age > 50].bmi.mean()._parts
    context = clinic.owner._keys.own
    sums = decrypt_totals(context, tenfold.load(part, context), context.slots)[0]
    assert np.count_nonzero(np.abs(sums) > 1e-6) == 2
    assert round(sums[0] / 4) == frame[frame.age > 50].bmi.count()


def test_a_minimum_hides_the_counts_above_it(clinic):
    first, second = (_held(clinic, clinic.table.age.min()).totals for _ in range(2))
    above = np.abs(first) > 1000
    assert above.sum() > 100
    # Counts would rise with the key, and be the same each time.
    assert abs(np.corrcoef(first[above], second[above])[0, 1]) < 0.4
    assert 0.3 < np.mean(first[above] > 0) < 0.7


def test_any_and_a_doubt_hide_how_many_rows_they_found(clinic):
    table, score = clinic.table, clinic.frame.score.dropna().iloc[0]
    for result in table.ill.any(), (table.score > score).any():
        description = result._description | {"doubts": []}
        found = Decryption(description, result._parts, clinic.owner._keys.own).totals
        assert np.median(np.abs(found)) > 1000 < np.abs(found[-2:]).max()


def test_a_median_holds_the_selected_values_in_a_new_order(clinic):
    table, frame = clinic.table, clinic.frame
    results = [table[table.ill].income.median() for _ in range(2)]
    first, second = (_held(clinic, x).listing(0, shuffled=True)[0] for x in results)
    assert np.count_nonzero(np.abs(first) > 1e-6) == frame.ill.sum()
    assert np.mean((first > 0.5) == (second > 0.5)) < 0.8


def test_a_saved_selection_holds_no_other_rows(clinic):
    table, frame = clinic.table, clinic.frame
    result = tenfold.load(table[table.ill][["age"]].to_bytes())
    assert isinstance(result, tenfold.tables.Result)
    assert np.abs(_held(clinic, result).listing(0)[0][~frame.ill]).max() < 1e-6
    assert len(table[["age"]].to_bytes()) < len(table.to_bytes()) / 5


def test_files_and_pickles(clinic, tmp_path):
    owner, frame = clinic.owner, clinic.frame
    owner.save(tmp_path / "key", passphrase="open sesame")
    clinic.table[["age", "sex"]].save(tmp_path / "table")
    owner = pickle.loads(pickle.dumps(tenfold.load(tmp_path / "key", passphrase="open sesame")))
    table = tenfold.load(tmp_path / "table", owner)
    table = copy.deepcopy(pickle.loads(pickle.dumps(table[table.age > 50])))
    assert not table._rows.keys.own.has_secret_key
    result = pickle.loads(pickle.dumps(table.groupby("sex").age.mean()))
    assert_same(owner.decrypt(result), frame[frame.age > 50].groupby("sex").age.mean())
    assert_same(owner.decrypt(tenfold.load(tmp_path / "table")), frame[["age", "sex"]])


def test_keys_must_match(clinic):
    data, result = clinic.table[["ill"]].to_bytes(), clinic.table.ill.sum()
    other = tenfold.TableContext(clinic.frame)
    for context in other, tenfold.Context(0):
        with pytest.raises(tenfold.KeyMismatchError):
            tenfold.load(data, context)
    with pytest.raises(tenfold.KeyMismatchError):
        other.decrypt(result)
    with pytest.raises(tenfold.MissingKeyError, match="public"):
        clinic.public.decrypt(result)
    with pytest.raises(tenfold.MissingKeyError, match="no context"):
        tenfold.load(data).ill.sum()


def _stored(clinic):
    table = clinic.table[["age", "sex"]]
    results = table.groupby("sex").age.agg(["mean", "median"]), table[["age"]].corr(), table.age
    return [x.to_bytes() for x in (clinic.owner, clinic.public, table, *results)]


def test_truncated_and_corrupted_bytes_are_refused(clinic):
    draw = random.Random(0)
    for data in _stored(clinic):
        for place in (draw.randrange(len(data)) for _ in range(5)):
            for damaged in (
                data[:place],
                data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :],
            ):
                with pytest.raises(tenfold.FormatError):
                    tenfold.load(damaged)


def _altered(value, draw):
    if isinstance(value, dict | list) and value and draw.random() < 0.9:
        key = draw.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = _altered(value[key], draw)
        return value
    return draw.choice([None, -1, 0, 10**12, 1e300, "x", [], {}, [[1]], True])


def test_altered_descriptions_with_valid_checksums_raise_only_tenfolds_errors(clinic):
    draw, refused = random.Random(0), 0
    for stored in map(_native.load, _stored(clinic)):
        for _ in range(40):
            text = json.dumps(_altered(json.loads(stored.description), draw))
            try:
                loaded = tenfold.load(_native.store_bundle(None, stored.code, text, stored.parts))
                if not isinstance(loaded, tenfold.TableContext):
                    clinic.owner.decrypt(loaded)
            except tenfold.Error:
                refused += 1
    assert refused > 120
