"""Shared keys and the aggregator, against NumPy."""

import itertools
import pickle
import stat
import sys
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tenfold
from tenfold import FormatError, KeyMismatchError, RangeError, SecurityError, ShapeError
from tenfold.federated import Aggregator, SharedKey, aggregate
from updates import assert_mean, messages, model, seeds


@pytest.fixture(scope="module")
def key():
    return SharedKey(clients=5, bound=1.0, bits=16)


def test_the_mean_is_numpys_within_a_step_for_any_who_take_part(key, threads):
    updates = [model(seed) for seed in range(5)]
    encrypted = [key.encrypt(update) for update in updates]
    for count in (1, 3, 5):
        assert_mean(key.decrypt(aggregate(encrypted[:count])), updates[:count], key)


@pytest.mark.parametrize("size", [0, 1, 8187, 8188, 8189, 32764, 32765, 65532])
def test_values_on_the_grid_sum_exactly_at_every_boundary(size):
    key = SharedKey(3, bound=127, bits=8)
    values = np.random.default_rng(size).integers(-127, 128, (3, size)).astype(float)
    assert np.array_equal(key.decrypt(aggregate(map(key.encrypt, values))), values.sum(0) / 3)


@pytest.mark.parametrize(
    ("clients", "bits", "weight"),
    [(1, 2, 1), (20, 16, 1), (32, 16, 1), (31, 8, 3), (20, 16, 1024), (3, 32, 1 << 22)],
)
def test_the_largest_possible_sums_do_not_wrap(clients, bits, weight):
    key, extremes = (
        SharedKey(clients, 3.0, bits, max_weight=weight),
        np.resize([3.0, -3.0, 0], 3000),
    )
    total = aggregate(key.encrypt(extremes, weight=weight) for _ in range(clients))
    np.testing.assert_allclose(key.decrypt(total), extremes, rtol=1e-15)


def test_rounding_has_no_bias_and_is_independent():
    key, values = (
        SharedKey(1, bound=7, bits=4),
        np.repeat([[0.25], [-2.9], [6.999]], 40_000, axis=1),
    )
    got = key.decrypt(key.encrypt(values))
    assert np.abs(got - values).max() < 1
    assert np.abs((got - values).mean(axis=1)).max() < 6 * 0.5 / 200
    assert all(abs(np.corrcoef(got[0, lag:], got[0, :-lag])[0, 1]) < 0.04 for lag in (1, 2, 8192))


def test_a_weighted_state_dict_with_batch_norm():
    bound = {"*.running_var": 500, "bn.num_batches_tracked": 1e4, "*": 1}
    key, weights = SharedKey(3, bound, max_weight=1024), [1024, 1, 300]
    rng = np.random.default_rng(0)
    updates = [
        model(seed, 100)
        | {
            "bn.running_var": rng.uniform(0, 500, 8),
            "half": rng.uniform(-1, 1, (4, 3)).astype(np.float16).T,
            "bn.num_batches_tracked": np.array(9000 + 10 * seed),
        }
        for seed in range(3)
    ]
    total = aggregate(key.encrypt(u, weight=w) for u, w in zip(updates, weights, strict=True))
    mean = key.decrypt(total)
    count = mean.pop("bn.num_batches_tracked")
    assert (count.shape, count.dtype, count) == ((), np.int64, 9005)
    assert_mean(mean, [{name: u[name] for name in mean} for u in updates], key, weights)
    assert key.step("bn.running_var") == pytest.approx(500 * key.step("fc.bias"))


def test_containers_dtypes_and_order_are_kept():
    key = SharedKey(2, bound=[0.1, 255, 1])
    update = [np.float32([0.1, -0.1]), np.uint8([[0, 255]]), np.array([True, False])]
    for given in (update, tuple(update)):
        got = key.decrypt(key.encrypt(given))
        assert type(got) is type(given)
        for ours, theirs in zip(got, given, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
    key, forward = SharedKey(2), {str(9 - i): np.full(i, i % 2, ">f8") for i in range(12)}
    mean = key.decrypt(aggregate(map(key.encrypt, [forward, dict(reversed(forward.items()))])))
    assert [(n, a.tolist()) for n, a in mean.items()] == [
        (n, a.tolist()) for n, a in forward.items()
    ]


def test_torch_tensors_come_back_as_torch_tensors(key, monkeypatch):
    class Tensor:
        def __init__(self, array, dtype="torch.float64"):
            self.array, self.dtype = array, dtype

        detach = cpu = double = lambda self: self
        is_floating_point = lambda self: True  # noqa: E731
        to = lambda self, dtype: Tensor(self.array, dtype)  # noqa: E731

        def __array__(self, dtype=None, copy=None):
            return self.array

    torch = types.SimpleNamespace(from_numpy=Tensor, bfloat16="torch.bfloat16", __spec__=True)
    monkeypatch.setitem(sys.modules, "torch", torch)
    got = key.decrypt(key.encrypt({"w": Tensor(np.array([1.0, 0, -1]), "torch.bfloat16")}))["w"]
    assert (got.dtype, got.array.tolist()) == ("torch.bfloat16", [1, 0, -1])


def test_a_mean_of_torch_state_dicts_loads_into_a_module(key, torch):
    torch.manual_seed(0)
    a, b, mean = (torch.nn.Linear(4, 3) for _ in range(3))
    mean.load_state_dict(key.decrypt(aggregate([key.encrypt(x.state_dict()) for x in (a, b)])))
    assert (mean.weight - (a.weight + b.weight) / 2).abs().max() <= key.step("weight")


def test_sums_add_up_again_in_any_tree(key, tmp_path):
    updates = [model(seed) for seed in range(5)]
    parts = [key.encrypt(update, client=index) for index, update in enumerate(updates)]
    left = Aggregator(expand=True)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(left.add, parts[:2]))
    left = pickle.loads(pickle.dumps(left))
    left.save(tmp_path / "left")
    right, flat = aggregate(parts[2:4]), key.decrypt(aggregate(parts))
    for tree in ([tmp_path / "left", right, parts[4]], [parts[4], right, left.to_bytes()]):
        for expand in (False, True):
            mean = key.decrypt(aggregate(tree, expand=expand))
            assert all(np.array_equal(mean[name], flat[name]) for name in flat)
    with pytest.raises(FormatError, match='client "3" is repeated'):
        aggregate([right, aggregate(parts[3:])])


def test_a_sum_of_very_many_stops_keeping_seeds():
    key = SharedKey(1030, bound=1030)
    total = aggregate(key.encrypt(np.array([index, -1])) for index in range(1029))
    assert len(seeds(total)) == 5
    assert key.decrypt(total).tolist() == [514, -1]


def test_the_aggregator_holds_one_update_at_a_time(key):
    def arriving():
        for seed in range(3):
            update = np.frombuffer(key.encrypt(model(seed, 100)), np.uint8)
            alive = weakref.ref(update)
            yield memoryview(update)
            del update
            assert alive() is None

    assert_mean(key.decrypt(aggregate(arriving())), [model(seed, 100) for seed in range(3)], key)


def test_sizes_are_small_and_nothing_public_depends_on_the_values():
    key, weighted, zeros = SharedKey(20), SharedKey(20, max_weight=1024), np.zeros(100_000, "f4")
    assert len(key.encrypt(zeros)) == len(key.encrypt(zeros + 1)) < zeros.nbytes
    light, heavy = weighted.encrypt(zeros), weighted.encrypt(zeros + 1, weight=1024)
    assert len(light) == len(heavy) < 5 * zeros.size
    assert messages(light)[0] | {7: None} == messages(heavy)[0] | {7: None}
    assert len({*seeds(light), *seeds(heavy)}) == 2 * 13


def test_keys_save_load_and_rotate(key, tmp_path):
    key.save(tmp_path / "key")
    assert stat.S_IMODE((tmp_path / "key").stat().st_mode) == 0o600
    update, rotated = model(0, 100), key.rotate()
    for twin in (tenfold.load(tmp_path / "key"), pickle.loads(pickle.dumps(key))):
        assert repr(twin) == repr(key) != repr(rotated)
        assert_mean(
            twin.decrypt(aggregate([key.encrypt(update), twin.encrypt(update)])), [update], key
        )
    assert (rotated.clients, rotated.bounds) == (5, {"*": 1.0})
    with pytest.raises(KeyMismatchError, match="another key"):
        rotated.decrypt(key.encrypt(update))


def test_what_does_not_belong_is_refused_by_name_and_the_sum_is_kept(key):
    updates = [model(seed) for seed in range(5)]
    good = [key.encrypt(u, round=7, client=f"h{index}") for index, u in enumerate(updates)]
    other = lambda update: key.encrypt(update, round=7, client="x")  # noqa: E731
    damaged = bytearray(good[1])
    damaged[-100] ^= 1
    bad = [
        (good[0], FormatError, '"h0" is repeated'),
        (key.encrypt(updates[1], round=7, client="h0"), FormatError, '"h0" is repeated'),
        (good[1][:-50], FormatError, '"h1".*truncated'),
        (good[1] + b"x", FormatError, "after its end"),
        (damaged, FormatError, '"h1".*damaged'),
        (b"", FormatError, "empty"),
        (key.to_bytes(), FormatError, "holds a SharedKey"),
        (updates[1], FormatError, "cannot read from dict"),
        (key.rotate().encrypt(updates[1], round=7), KeyMismatchError, "another key"),
        (key.encrypt(updates[1], round=6), FormatError, "from round 6.*of round 7"),
        (other(model(0, 300)), ShapeError, r'"x" is of another model shape.*fc.weight.*\[3, 100\]'),
        (other(updates[1] | {"z": np.zeros(1)}), ShapeError, '"z".*no more tensors'),
        (other(updates[1] | {"fc.bias": np.zeros(7)}), ShapeError, "float64.*float32"),
    ]
    total = Aggregator()
    total.add(good[0])
    before = total.to_bytes()
    for update, error, text in bad:
        with pytest.raises(error, match=text):
            total.add(update)
        assert total.to_bytes() == before
    for update in good[1:]:
        total.add(update)
    with pytest.raises(RangeError, match="6 clients, and the key allows 5"):
        total.add(other(updates[0]))
    assert total.clients == ["h0", "h1", "h2", "h3", "h4"]
    assert_mean(key.decrypt(total.to_bytes()), updates, key)


def test_aggregate_says_which_failed_and_hands_back_the_sum(key):
    update = key.encrypt(model(0, 100))
    with pytest.raises(FormatError, match="item 1: the update is repeated") as caught:
        aggregate([update, update])
    assert caught.value.aggregator.to_bytes() == update
    with pytest.raises(FormatError, match="round 0"):
        aggregate([update], round=1)
    with pytest.raises(KeyMismatchError):
        aggregate([update], fingerprint=key.rotate().fingerprint)
    with pytest.raises(FormatError, match="Give a list"):
        aggregate(update)
    with pytest.raises(RangeError, match="no updates"):
        aggregate([])


@pytest.mark.parametrize("kind", ["Series", "Series in a dict", "pandas", "polars", "rows"])
def test_labelled_values_are_matched_by_label(kind):
    key, rng = SharedKey(3), np.random.default_rng(0)
    tables = [
        pd.DataFrame(rng.uniform(-1, 1, (3, 3)), columns=["bmi", "age", "sex"]) for _ in "abc"
    ]
    expected = sum(tables) / 3
    if kind.startswith("Series"):
        tables, expected = [table.iloc[0] for table in tables], expected.iloc[0]
    give = {
        "Series in a dict": lambda table: {"w": table},
        "polars": lambda table: pl.DataFrame(table.to_dict("list")),
        "rows": lambda table: {"w": [row for _, row in table.iterrows()]},
    }.get(kind, lambda table: table)

    def mean_of(tables):
        sent = [key.encrypt(give(table)) for table in tables]
        mean = key.decrypt(aggregate([sent[0], aggregate(sent[1:])]))
        return mean["w"] if isinstance(mean, dict) else mean

    same = mean_of(tables)
    assert type(same) is np.ndarray
    np.testing.assert_allclose(same, expected, rtol=0, atol=key.step())
    tables[2] = tables[2][["sex", "bmi", "age"]]
    if kind == "pandas":
        tables[1] = tables[1].iloc[::-1]
    mixed = mean_of(tables)
    assert [list(axis) for axis in mixed.axes] == [list(axis) for axis in expected.axes]
    np.testing.assert_allclose(mixed, expected, rtol=0, atol=key.step())


def test_labels_of_any_type_are_matched_and_other_labels_are_refused():
    key = SharedKey(3, bound=10)
    for index in (
        [10, 9, 2],
        [("b", 1), ("a", 2), ("a", 1)],
        [1.5, "x", 3],
        pd.date_range("2020", periods=3),
    ):
        series = pd.Series([1.0, 2.0, 3.0], pd.Index(index))
        mean = key.decrypt(aggregate([key.encrypt(series), key.encrypt(series.iloc[[2, 0, 1]])]))
        np.testing.assert_allclose(mean[series.index], [1, 2, 3], atol=key.step())
    unsorted, plain = pd.Series({"b": 1.0, "a": 2.0}), np.array([4.0, 1.0])
    for other in (pd.Series({"b": 1.0, "c": 2.0}), plain):
        with pytest.raises(tenfold.ShapeError, match="other labels"):
            aggregate([key.encrypt(unsorted), key.encrypt(other)])
    assert key.decrypt(key.encrypt(unsorted), labels=True).round(2).to_dict() == {"b": 1, "a": 2}
    assert messages(key.encrypt(unsorted))[0][4] == [b"array by label"]
    twice = pd.Series([1.0, 2.0, 3.0], ["a", "b", "a"])
    for group in ([twice, twice.iloc[[2, 0, 1]]], [plain, unsorted, unsorted.sort_index()]):
        for order in itertools.permutations(group):
            with pytest.raises(tenfold.ShapeError, match="other labels"):
                aggregate(map(key.encrypt, order))
    numbered = pd.Series([1.0, 9.0], [3, 5])
    mean = key.decrypt(key.encrypt({"w": [numbered, numbered.iloc[::-1]]}))["w"]
    np.testing.assert_allclose(mean[[3, 5]], [[1, 9]] * 2, atol=key.step())
    mean = key.decrypt(aggregate([key.encrypt(plain), key.encrypt(unsorted.sort_index())]))
    np.testing.assert_allclose(mean, [3, 1], atol=key.step())
    rows = [next(pd.DataFrame([row]).itertuples(False)) for row in (unsorted, unsorted[["a", "b"]])]
    mean = key.decrypt(aggregate(map(key.encrypt, rows)))
    np.testing.assert_allclose([mean[0], mean.a], [1, 2], atol=key.step())


def test_too_few_clients_are_not_decrypted():
    key = SharedKey(5, min_clients=3)
    with pytest.raises(SecurityError, match="2 of the 3"):
        key.decrypt(aggregate(key.encrypt(np.zeros(1)) for _ in range(2)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bad_values_are_refused_by_name_unless_clipped(key, dtype):
    for value, clip, text in [
        (np.nan, True, "NaN"),
        (-np.inf, True, "NaN"),
        (1.001, False, "beyond"),
    ]:
        with pytest.raises(RangeError, match=f'"late".*{text}'):
            key.encrypt(
                {"early": np.zeros(3, dtype), "late": np.array([0, value], dtype)}, clip=clip
            )
    clipped = key.decrypt(key.encrypt(np.array([-1e30, 1.001, 0], dtype), clip=True))
    assert clipped.tolist() == [-1, 1, 0]


@pytest.mark.parametrize(
    ("update", "options", "text"),
    [
        ({}, {}, "0 tensors"),
        (None, {}, "not an update"),
        ({1: np.zeros(1)}, {}, "strings"),
        ([np.zeros(1, complex)], {}, "complex128"),
        ([["a"]], {}, "real numbers"),
        ([[0], [[1], [2, 3]]], {}, "rectangular"),
        ([0.0], {"weight": 2}, "max_weight of 1"),
        ([0.0], {"weight": 0}, "max_weight of 1"),
        ([0.0], {"weight": 0.5}, "whole number"),
        ([0.0], {"round": -1}, "round is -1"),
        ([0.0], {"client": 1.5}, "client is 1.5"),
        ([0.0], {"client": "x" * 300}, "shorter"),
    ],
)
def test_bad_updates(key, update, options, text):
    with pytest.raises(tenfold.Error, match=text):
        key.encrypt(update, **options)


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"clients": 0}, "clients is 0"),
        ({"clients": 2.5}, "clients is 2.5"),
        ({"bits": 33}, "bits is 33"),
        ({"min_clients": 6}, "min_clients is 6"),
        ({"bound": np.nan}, "bound.*NaN"),
        ({"bound": {"w": 0}}, '"w" is 0'),
        ({"bound": "1"}, "positive number"),
        ({"bound": {"other": 1}}, "no bound for tensor 'w'"),
        ({"bits": 32, "max_weight": 1 << 30}, "fewer bits"),
    ],
)
def test_bad_settings(settings, text):
    with pytest.raises(RangeError, match=text):
        SharedKey(**{"clients": 5} | settings).encrypt({"w": np.zeros(1)})
