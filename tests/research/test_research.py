"""The published caching schemes decrypt correctly, and give their plaintexts away."""

import re
from pathlib import Path

import numpy as np
import pytest

import tenfold
from tenfold.research import Chem, Nemesis, Rache, RachePlus
from tenfold.research.attacks import recover_linear, recover_nemesis


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("make", [Rache, Chem])
@pytest.mark.parametrize("scheme", ["ckks", "bfv"])
@pytest.mark.parametrize(("bits", "radix"), [(1, 2), (16, 3), (64, 10), (128, 2), (20, 1024)])
def test_whole_numbers_come_back(make, scheme, bits, radix):
    cache, top = make(bits, radix, scheme=scheme, insecure=True), 2**bits - 1
    values = [[0, 1], [top // 3, top]]
    assert cache.decrypt(cache.encrypt(values)).tolist() == values
    assert cache.decrypt(cache.encrypt_afresh(top)).tolist() == top


def test_the_cache_is_as_published():
    assert Chem(32, 2, insecure=True).cache_size == 32 + 32
    assert Chem(16, 10, insecure=True).cache_size == 5 + 16
    assert Rache(8, 4, insecure=True).cache_size == 4


@pytest.mark.parametrize(
    ("scheme", "tolerance"),
    [
        (lambda: RachePlus(4, fraction_bits=12, insecure=True), 2**-13),
        (lambda: RachePlus(4, 10, fraction_bits=12, insecure=True), 5e-5),
        (lambda: Chem(16, bound=10, scheme="bfv", insecure=True), 10 / 65535),
        (lambda: Nemesis(insecure=True), 1e-5),
        (lambda: Nemesis(7, base=[-2, 0.5, 1, 1, 1, 1, 1], insecure=True), 1e-5),
    ],
)
def test_real_tensors_come_back_and_encryption_is_randomised(scheme, tolerance, rng, threads):
    scheme, values = scheme(), rng.uniform(-10, 10, (2, 3, 4))
    for encrypt in (scheme.encrypt, scheme.encrypt_afresh):
        np.testing.assert_allclose(
            scheme.decrypt(encrypt(values)), values, atol=tolerance, strict=True
        )
        assert len({encrypt(1.5).polynomials(0).tobytes() for _ in range(4)}) > 1
        assert scheme.decrypt(encrypt(np.zeros((0, 2)))).shape == (0, 2)


@pytest.mark.parametrize(
    ("scheme", "draw"),
    [
        (lambda: Chem(32, insecure=True), lambda rng, n: rng.integers(0, 2**32, n)),
        (
            lambda: Chem(16, 4, scheme="bfv", bound=1, insecure=True),
            lambda rng, n: rng.uniform(-1, 1, n),
        ),
        (lambda: Rache(32, insecure=True), lambda rng, n: rng.integers(0, 2**32, n)),
        (
            lambda: RachePlus(8, fraction_bits=8, insecure=True),
            lambda rng, n: rng.uniform(-255, 255, n),
        ),
    ],
)
def test_a_few_known_plaintexts_give_away_all_the_others(scheme, draw, rng):
    scheme = scheme()
    known, secrets = draw(rng, scheme.cache_size + 30), draw(rng, 40)
    targets = scheme.encrypt(secrets)
    found = recover_linear(scheme, known, scheme.encrypt(known), targets)
    assert np.array_equal(found, scheme.decrypt(targets))
    sound = scheme.encrypt_afresh(known), scheme.encrypt_afresh(secrets[:3])
    assert np.isnan(recover_linear(scheme, known, *sound).astype(float)).all()


def test_one_known_batch_gives_away_all_of_nemesis(rng):
    nemesis, known, secrets = (
        Nemesis(insecure=True),
        rng.normal(size=2048),
        rng.normal(size=(50, 100)),
    )
    found = recover_nemesis(nemesis, known, nemesis.encrypt(known), nemesis.encrypt(secrets))
    np.testing.assert_allclose(found, secrets, atol=1e-8)
    sound = nemesis.encrypt_afresh(known), nemesis.encrypt_afresh(known[:9])
    assert np.isnan(recover_nemesis(nemesis, known, *sound)).all()


@pytest.mark.parametrize("make", [Rache, RachePlus, Chem, Nemesis])
def test_each_needs_insecure_and_refuses_bad_input(make):
    for options in ({}, {"insecure": "no"}):
        with pytest.raises(tenfold.SecurityError, match="leaks"):
            make(**options)
    with pytest.raises(tenfold.RangeError, match="is 0"):
        make(0, insecure=True)
    scheme = make(1, insecure=True)
    for values, text in [([np.nan], "value"), ([2.0**20], "value"), (np.zeros(10**6), "limit")]:
        with pytest.raises(tenfold.RangeError, match=text):
            scheme.encrypt(values)
    with pytest.raises(tenfold.KeyMismatchError):
        scheme.decrypt(make(1, insecure=True).encrypt(1))


@pytest.mark.parametrize("value", [-1, 1.5, 256])
def test_what_is_not_a_whole_number_in_range_is_not_rounded(value):
    with pytest.raises(tenfold.RangeError, match="whole number"):
        Chem(8, insecure=True).encrypt([value])


def test_nothing_else_in_the_package_uses_them():
    package = Path(tenfold.__file__).parent
    others = [path for path in package.rglob("*.py") if path.parent != package / "research"]
    assert len(others) > 20
    assert not [
        p for p in others if re.search(r"import.*research|research.*import|Testbed", p.read_text())
    ]
