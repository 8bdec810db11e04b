"""Models with a tokenizer in their spec."""

import base64
import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tenfold
from encrypted import Parties, perceptron
from tenfold.model.steps.text import Tokenizer
from texts import LENGTH, SENTENCES, encoded, expected, network, tokenizer

pytestmark = pytest.mark.filterwarnings("ignore:The task was guessed")
PAIRS = [("a film", "fine"), ("dull", "not a café")] * 4


@pytest.fixture(scope="module")
def parties():
    return Parties(network(), SENTENCES, tokenizer=tokenizer(), max_length=LENGTH)


def test_text_under_encryption(parties):
    texts = ["Not dull", "", "unheard-of CAFÉ", "a " * 7]
    client = tenfold.load(parties.client.to_bytes())
    assert client.spec.takes_text
    parties.assert_close(client.decrypt(parties.server.run(client.encrypt(texts))), expected(texts))


@pytest.mark.parametrize(
    "form",
    [tuple, iter, np.array, pd.Series, pl.Series, lambda x: pd.DataFrame({"review": x}), encoded],
)
def test_each_form_of_a_batch(parties, form):
    parties.assert_close(parties.model.simulate(form(SENTENCES[:3])), expected(SENTENCES[:3]))


def test_one_text_is_a_batch_of_one(parties):
    parties.assert_close(parties.model.simulate("a film"), expected(["a film"]))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("a " * 8, "too long: it has 10 tokens, and the model takes up to 9"),
        ("a" * 10**6, "too long: it has 1,000,000 characters"),
        (None, "neither a text nor a pair"),
        (("a", "b", "c"), "neither a text nor a pair"),
        ("caf\udce9", "not valid Unicode"),
    ],
    ids=range(5),
)
def test_a_bad_text_is_refused_and_never_cut(parties, bad, cause):
    with pytest.raises(tenfold.RangeError, match=f"sample 1 is {cause}"):
        parties.client.encrypt(["a", bad])
    assert cause in parties.spec.refusals(["a", bad])[1]
    got = parties.model.simulate(["a", bad], errors="mask")
    assert got.mask[:, 0].tolist() == [False, True]


def test_pairs(tmp_path):
    tokenizer().save(str(tmp_path / "tokenizer.json"))
    model = tenfold.compile(network(LENGTH), PAIRS, tokenizer=tmp_path)
    np.testing.assert_allclose(model.simulate(PAIRS), expected(PAIRS), atol=1e-5)
    with pytest.raises(tenfold.RangeError, match="takes pairs"):
        model.simulate(PAIRS[0])


def test_the_samples_may_be_encoded_and_the_tokenizer_is_left_as_it_was():
    cut = {"max_length": 4, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    given = tokenizer(truncation=cut)
    before = given.to_str()
    model = tenfold.compile(network(), encoded(SENTENCES), tokenizer=given)
    assert given.to_str() == before
    np.testing.assert_allclose(model.simulate(SENTENCES), expected(SENTENCES), atol=1e-5)
    assert "tokenizer" in model.report().disclosures[-1]


@pytest.mark.parametrize(
    ("model", "samples", "options", "text"),
    [
        (network(), SENTENCES, {"tokenizer": 5}, "tokenizer is a int"),
        (network(), SENTENCES, {"tokenizer": __file__}, "cannot be used"),
        (network(), SENTENCES, {"tokenizer": None, "max_length": 9}, "Give a tokenizer="),
        (network(), SENTENCES, {"tokenizer": None}, "tokenizer="),
        (network(), SENTENCES, {"max_length": 1}, "max_length"),
        (network(), ["a", None], {}, "sample 1 is neither"),
        (network(), encoded(SENTENCES), {"max_length": 5}, "have 9 tokens"),
        (*perceptron([3, 2]), {}, "must be token ids"),
        (np.square, SENTENCES, {}, "ONNX and PyTorch"),
    ],
    ids=range(9),
)
def test_bad_options(model, samples, options, text):
    with pytest.raises(tenfold.Error, match=text):
        tenfold.compile(model, samples, **{"tokenizer": tokenizer()} | options)


def test_a_specs_tokenizer_is_untrusted(parties):
    own, shapes = parties.spec._interface.preparation.tokenizer, [(LENGTH,)] * 3
    source = json.loads(base64.b64decode(own.data))
    source["padding"]["strategy"] = {"Fixed": 2**40}
    huge = replace(own, data=base64.b64encode(json.dumps(source).encode()).decode())
    assert np.array_equal(huge.encode(["a"], shapes)[0], own.encode(["a"], shapes)[0])
    for altered in ({"data": "e30="}, {"data": "é"}, {"fields": ("pad",) * 3}, {"fields": ()}):
        with pytest.raises(tenfold.Error, match="tokenizer"):
            replace(own, **altered).encode(["a"], shapes)


def test_ids_need_no_library(parties, monkeypatch):
    ids = encoded(SENTENCES)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    model = tenfold.load(parties.model.to_bytes())
    assert isinstance(model.spec._interface.preparation.tokenizer, Tokenizer)
    assert np.array_equal(model.simulate(ids), parties.model.simulate(ids))
    with pytest.raises(tenfold.UnsupportedError, match=r"tenfold\[text\]"):
        model.simulate(SENTENCES)
