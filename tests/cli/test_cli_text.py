"""The command line, for models of token ids."""

import io

import numpy as np
import pandas as pd
import pytest

import tenfold
import tenfold.serve
from commands import Desk, ok, read, refused, write_csv
from serving import serving
from texts import SENTENCES, encoded, expected, network, tokenizer

TEXTS = SENTENCES[:5]


@pytest.fixture(scope="module")
def reviews(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviews")
    tokenizer().save(str(folder / "tokenizer.json"))
    (folder / "samples.txt").write_text("\n".join(SENTENCES), "utf-8")
    options = "--tokenizer", folder / "tokenizer.json", "--max-length", 9, "--embeddings", "client"
    return Desk(folder).compile(network(), folder / "samples.txt", *options)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("typer.get_app_dir", lambda name: tmp_path / name)
    monkeypatch.setattr("sys.stdin", io.StringIO())


def assert_right(desk, texts):
    error = np.abs(np.load("y.npy") - expected(texts)).max()
    assert error <= desk.spec.outputs[0].tolerance


def test_predict_takes_text(reviews, tmp_path):
    with serving(reviews.model, tmp_path) as service:
        ok("predict", service.url, "--text", "A fine film.", "--text", "dull", "-o", "y.npy")
        assert_right(reviews, ["A fine film.", "dull"])
        assert "text 1 is too long" in refused("predict", service.url, "--text", "a " * 9)
        assert "put --text before it" in refused("predict", service.url, "A fine film.")
        assert "or else --text" in refused("predict", service.url, code=2)
        with tenfold.serve.RemoteClient(service.url) as remote:
            np.save("y.npy", remote.predict(TEXTS))
    assert_right(reviews, TEXTS)


def test_lines_by_way_of_files(reviews, tmp_path):
    path = tmp_path / "reviews.txt"
    path.write_bytes("\r\n\r\n".join([*TEXTS, "a " * 9, "fine\t1"]).encode("utf-16"))
    errors = refused("encrypt", reviews.key, path, "-o", "request")
    assert "line 11 is too long" in errors
    assert "line 13, the text has a tab" in errors
    reply = reviews.answer(path, "--skip-bad-rows")
    ok("decrypt", reviews.key, reply, "--skip-bad-rows", "-o", "y.npy")
    np.save("y.npy", np.load("y.npy")[:5])
    assert_right(reviews, TEXTS)
    assert "Takes       text, or input_ids (9,)" in ok("inspect", reviews.model).out


@pytest.mark.parametrize("name", ["x.csv", "x.tsv", "x.xlsx", "x.parquet"])
def test_a_column_of_a_table(reviews, tmp_path, name):
    frame, path = pd.DataFrame({"stars": range(5), "Review": TEXTS}), tmp_path / name
    if name.endswith("sv"):
        frame.to_csv(path, sep=",\t"[name == "x.tsv"])
    else:
        getattr(frame, "to_excel" if name == "x.xlsx" else "to_parquet")(path)
    assert read(path, reviews.spec, text_columns=["review"]).take().ravel().tolist() == TEXTS
    with pytest.raises(tenfold.ShapeError, match="--text-column"):
        read(path, reviews.spec)


def test_a_table_with_no_header_loses_no_row(reviews, tmp_path):
    path = write_csv(tmp_path / "x.csv", [[text] for text in TEXTS])
    with pytest.raises(tenfold.ShapeError, match="--header-row"):
        read(path, reviews.spec)
    assert read(path, reviews.spec, header_row=0).take().ravel().tolist() == TEXTS


def test_ids_in_an_archive(reviews, tmp_path):
    arrays = encoded(TEXTS)
    np.savez("x.npz", **arrays)
    ok("decrypt", reviews.key, reviews.answer(tmp_path / "x.npz"), "-o", "y.npy")
    assert_right(reviews, TEXTS)
    arrays["input_ids"][2, 1], arrays["attention_mask"][3] = 99, 0
    np.savez("x.npz", **arrays)
    errors = refused("encrypt", reviews.key, "x.npz", "-o", "request")
    assert "element 1 of sample 2 of input 'input_ids' is an unknown id" in errors
    assert "sample 3 of input 'attention_mask' is a mask of all 0" in errors


def test_pairs(reviews, tmp_path):
    pairs = [("a film", "fine"), ("dull", "not a café")]
    samples = write_csv(tmp_path / "pairs.csv", [("query", "passage"), *pairs])
    columns = "--text-column", "query", "--text-column", "passage"
    options = "--tokenizer", reviews.folder / "tokenizer.json", *columns
    desk = Desk(tmp_path).compile(network(9), samples, *options)
    (tmp_path / "x.txt").write_text("\n".join(map("\t".join, pairs)), "utf-8")
    for source in ([tmp_path / "x.txt"], [samples, *columns]):
        ok("decrypt", desk.key, desk.answer(*source), "-o", "y.npy")
        assert_right(desk, pairs)
    assert "twice" in refused("encrypt", desk.key, "--text", "a", "-o", "request")


def test_text_for_a_model_without_a_tokenizer(desk):
    assert "with a tokenizer" in refused("encrypt", desk.key, "--text", "a", "-o", "request")
