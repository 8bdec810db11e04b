"""What a notebook shows of a model, its report and its spec."""

import dataclasses
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import tenfold
from paths import ROOT

MARKUP = '<img src="x"> & </td></table> $a$'
TAGS = {"div", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}


def rows(thing):
    """The text of each row's cells. The parser refuses markup that is not balanced."""
    root = ElementTree.fromstring(thing._repr_html_())
    assert {element.tag for element in root.iter()} <= TAGS
    return [[cell.text or "" for cell in row] for row in root.iter("tr")]


@pytest.fixture(scope="module")
def model():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"town": random.choice(["a", MARKUP], 60), MARKUP: random.normal(size=60)})
    steps = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    labels = np.where(table[MARKUP] > 0, "<b>yes</b>", "no")
    return tenfold.compile(make_pipeline(steps, LogisticRegression()).fit(table, labels), table)


def test_a_spec_shows_names_and_classes_as_text(model):
    shown = dict(rows(model.spec))
    assert shown["Takes"] == "a table of 2 columns"
    assert shown["Classes"] == dict(rows(model))["Classes"] == "<b>yes</b>, no"
    assert shown["town"] == ""
    assert shown[MARKUP].startswith("from -")
    assert "mathjax_ignore" in model.spec._repr_html_()


def test_the_range_that_a_column_shows_is_the_one_that_is_accepted(model):
    _, low, _, high = dict(rows(model.spec))[MARKUP].split()
    values = [float(low) - 0.01, float(low), float(high), float(high) + 0.01]
    assert list(model.spec.refusals(pd.DataFrame({"town": "a", MARKUP: values}))) == [0, 3]


def test_a_report_shows_what_it_prints(model):
    report = model.report()
    report.cautions = report.disclosures = (MARKUP,)
    report.layers = (dataclasses.replace(report.layers[0], label=MARKUP),)
    shown, printed = rows(report), [" ".join(line.split()) for line in repr(report).splitlines()]
    assert ["Caution", MARKUP] in shown
    assert ["Discloses", MARKUP] in shown
    assert shown[-1][0] == MARKUP
    for row in [*shown[:4], *shown[-2:]]:
        assert " ".join(row) in printed


def test_a_deep_model_shows_its_slowest_layers_in_order(model):
    report = model.report()
    report.layers = tuple(
        dataclasses.replace(report.layers[0], label=str(place), seconds=place % 10 == 3)
        for place in range(600)
    )
    assert [row[0] for row in rows(report)[-60:]] == [str(place) for place in range(3, 600, 10)]
    assert "The 60 slowest of 600 layers" in report._repr_html_()


def test_a_wide_table_stays_short():
    names = ["x" * 4000, *(f"c{place}" for place in range(499))]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 500)), columns=names)
    spec = tenfold.compile(lambda x: x.sum(axis=1), table).spec
    assert rows(spec)[-1] == ["and 440 more"]
    assert len(spec._repr_html_()) < 20_000


def test_every_stored_model_displays():
    paths = sorted(ROOT.glob("tests/stored/1/*/model"))
    assert paths
    for stored in map(tenfold.load, paths):
        for thing in (stored, stored.spec, stored.report()):
            assert ["Security"] in [row[:1] for row in rows(thing)]
