"""Rust's messages hold in any language, and the Python binding adds Python's spelling."""

import re

import pytest

import tenfold
from paths import ROOT

# The crate `tenfold`, all that it is built on, and the C library.
CRATES = ["base", "ring", "rlwe", "ckks", "bfv", "circuits", "program", "arrays", "tenfold", "capi"]
TOKEN = re.compile(r"""//[^\n]*|'(?:\\.|[^'\\])'|"((?:\\.|[^"\\])*)\"""", re.DOTALL)
PYTHON = re.compile(
    r"\w=|\w\(\)|\d\*\*|\b(np|numpy|pandas|tenfold)\.[a-z]{2}|\b(None|True|False|Python|NumPy)\b"
    r"|\b(batch_axis|input_range|to_bytes)\b"
)


def messages(path):
    """The string literals of several words, outside the file's tests."""
    code = path.read_text().split("#[cfg(test)]")[0]
    return [text for text in TOKEN.findall(code) if " " in text]


def test_no_message_of_the_library_gives_advice_about_python():
    sources = [path for name in CRATES for path in (ROOT / "crates" / name / "src").rglob("*.rs")]
    found = [(path.name, text) for path in sources for text in messages(path)]
    assert len(found) > 200
    assert [(name, text) for name, text in found if PYTHON.search(text)] == []


def test_every_failure_of_the_crate_tenfold_has_a_variant():
    kinds = "Depth|Range|KeyMismatch|MissingKey|Security|Format|Shape|Unsupported|Memory"
    text_only = re.compile(rf'\b({kinds})(,\s*"|\.error\()|Error::Other\b')
    sources = list((ROOT / "crates/tenfold/src").rglob("*.rs"))
    assert sources
    assert [path.name for path in sources if text_only.search(path.read_text())] == []


def test_the_search_recognises_pythons_advice():
    advice = messages(ROOT / "crates/python/src/advice.rs")
    assert sum(bool(PYTHON.search(text)) for text in advice) > 20


def test_python_spells_the_problem_and_the_fix_from_the_fields():
    x = tenfold.Context(depth=0).encrypt([1.0])
    with pytest.raises(tenfold.DepthError, match=r"has 0\. Use Context\(depth=1\) or more"):
        x * x
    with pytest.raises(
        tenfold.RangeError, match=r"^precision=60 with bound=4 .*an ExactContext\.$"
    ):
        tenfold.Context(depth=1, precision=60, bound=4)
