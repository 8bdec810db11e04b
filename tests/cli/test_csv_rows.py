"""IDs and bad rows, from `encrypt` to what `decrypt` writes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import tenfold
from commands import COLUMNS, Desk, ok, read, read_csv, refused, write_csv
from estimators import NUMBERS, TEXT, fit, people, target
from onnx_graphs import Net, build


def visits(path, ids, x):
    rows = [[name, *row] for name, row in zip(ids, x, strict=True)]
    return write_csv(path, [["Patient", *COLUMNS], *rows])


def test_good_rows_are_scored_and_bad_ones_listed(desk, tmp_path):
    ids = [f"00{n}-Müller" for n in range(6)]
    x = desk.x.tolist()
    path = visits(tmp_path / "x.csv", ids, [x[0], [0, "", 0], x[1], [0, 0, 77], ["?", 0, 0], x[2]])
    message = refused("encrypt", desk.key, path, "-o", tmp_path / "request")
    assert "row 3, column 'Blood Pressure' is missing" in message
    assert "row 5, column 'größe' is outside the compiled range" in message
    assert "row 6, column 'age' is not a number" in message
    assert "--skip-bad-rows" in message
    assert list(tmp_path.iterdir()) == [path]

    reply = desk.answer(path, "--id", "patient", "--skip-bad-rows", "--json")
    assert [row["row"] for row in desk.encrypted.json["bad_rows"]] == [3, 5, 6]
    request = reply.with_suffix(".request").read_bytes()
    assert len(request) == len(tenfold.load(desk.key).encrypt(np.zeros((6, 3))))
    assert b"ller" not in request[:4096]
    kept = desk.folder / desk.encrypted.json["rows"]
    assert (kept.parent.parent, kept.stat().st_mode & 0o777) == (desk.folder, 0o600)

    for suffix in ("csv", "npy", "npz"):
        ok("decrypt", desk.key, reply, "-o", tmp_path / f"y.{suffix}")
    frame = pd.read_csv(tmp_path / "y.csv")
    assert frame.Patient.tolist() == np.load(tmp_path / "y.npz")["Patient"].tolist() == ids
    assert frame.error.notna().tolist() == [False, True, False, True, True, False]
    for y in (frame.iloc[:, 1:3].to_numpy(), np.load(tmp_path / "y.npy")):
        desk.assert_right(y[[0, 2, 5]], desk.x[:3])
        assert np.isnan(y[[1, 3, 4]]).all()


def test_a_reply_never_gets_the_ids_of_another_request(desk, tmp_path):
    def answer(name, *options):
        path = visits(tmp_path / "x.csv", [name], desk.x[:1].tolist())
        return desk.answer(path, "--id", "Patient", *options, name=name)

    first, second, third = answer("a"), answer("b"), answer("c", "--rows", tmp_path / "rows")
    assert ok("decrypt", desk.key, first, "--json").json["ids"] == {"Patient": ["a"]}
    assert ok("decrypt", desk.key, second, "--json").json["ids"] == {"Patient": ["b"]}
    decrypt = "decrypt", desk.key, "--json", "--rows", tmp_path / "rows"
    assert ok(*decrypt, third).json["ids"] == {"Patient": ["c"]}
    assert "another request" in refused(*decrypt, first)
    assert "no list of this reply's rows" in ok("decrypt", desk.key, third).err
    (tmp_path / "rows").write_text('{"version": 1}')
    assert "damaged" in refused(*decrypt, third)


def test_text_stays_text(desk, tmp_path):
    ids = ["=1+1", "@SUM(A1)", "+A1", "-2+3", "a;=1", "007", "-5", "1-2", "\x1b[2J[red]x", "12"]
    path = visits(tmp_path / "x.csv", ids, [[0.5, 0, 0]] * len(ids))
    pd.read_csv(path, dtype={0: str}).to_csv(path, sep=";", decimal=",", index=False)
    reply, out = desk.answer(path, "--id", "Patient"), tmp_path / "y.csv"
    ok("decrypt", desk.key, reply, "-o", out)
    plain = read_csv(out)[1:]
    assert [row[0] for row in plain] == [*(f"'{x}" for x in ids[:4]), "a;'=1", *ids[5:]]
    ok("decrypt", desk.key, reply, "-o", out, "--spreadsheet")
    local = read_csv(out, ";")[1:]
    assert out.read_bytes().startswith(b"\xef\xbb\xbf")
    assert [row[0] for row in local[5:]] == ['="007"', '="-5"', '="1-2"', *ids[8:]]
    assert local[0] == ["'=1+1", *(x.replace(".", ",") for x in plain[0][1:])]
    assert "\\x1b[2J[red]x" in ok("decrypt", desk.key, reply).out


@pytest.mark.parametrize("batch", [1, 4])
def test_a_row_that_only_decryption_refuses_is_a_bad_row_too(tmp_path, batch):
    # The samples' two columns are level, so their difference has a far smaller range than theirs.
    net = build(("n", 2), lambda net, x: net.op("MatMul", x, [[1.0], [-1.0]]))
    level = np.linspace(-1, 1, 32)
    np.save(tmp_path / "s.npy", np.stack([level, level * 0.99], axis=1))
    desk = Desk(tmp_path).compile(net, tmp_path / "s.npy", "--batch", batch)
    x = np.array([[0.5, 0.5], [0.4, 0.39], [1, -1], [0.2, 0.2], [0.3, 0.31]], np.float32)
    reply = desk.answer(write_csv(tmp_path / "x.csv", [["a", "b"], *x.tolist()]))
    assert "row 4 " in refused("decrypt", desk.key, reply)
    ok("decrypt", desk.key, reply, "--skip-bad-rows", "-o", tmp_path / "y.npy")
    y = np.load(tmp_path / "y.npy")
    good = ~np.isnan(y[:, 0])
    assert good.tolist() == [True, True, False, True, True]
    desk.assert_right(y[good], x[good])


def test_samples_name_the_columns_and_must_all_be_good(desk, tmp_path):
    assert desk.spec.columns == COLUMNS
    rows = [["ID", "a", "b", "c", "y"], *([n, *row, 1] for n, row in enumerate(desk.x.tolist()))]
    path, model = write_csv(tmp_path / "s.csv", rows), tmp_path / "model"
    command = "compile", desk.onnx, "--samples", path, "-o", model
    assert "--ignore" in refused(*command)
    ok(*command, "--ignore", "y")
    assert tenfold.load(model).spec.columns == ("a", "b", "c")
    write_csv(path, [*rows, [9, 0, "", 0, 1]])
    assert "row 6, column 'b' is missing" in refused(*command, "--ignore", "y")
    write_csv(path, [["a", "b", "a"], *desk.x.tolist()])
    assert "repeats 'a'" in refused(*command)


def test_an_onnx_imputer_takes_gaps_in_samples_and_inputs(tmp_path):
    def body(net, x):
        filled = net.ml("Imputer", x, imputed_value_floats=[0.5], replaced_value_float=np.nan)
        return net.op("MatMul", filled, net.weights(2, 1))

    (path := tmp_path / "x.csv").write_text("a,b\n1,\n0,1\nNA,-1\n")
    desk = Desk(tmp_path).compile(build(("n", 2), body), path)
    assert desk.spec.columns == ("a", "b")
    ok("decrypt", desk.key, desk.answer(path), "-o", tmp_path / "y.npy")
    desk.assert_right(np.load(tmp_path / "y.npy"), pd.read_csv(path).to_numpy(np.float32))


def test_inputs_of_one_number_each_are_columns(tmp_path):
    net = Net()
    model = net.model(net.op("Sub", net.input("n", 1), net.input("n", 1)))
    (path := tmp_path / "x.csv").write_text("X1,x0\n1,3\n-2,0.5\n")
    desk = Desk(tmp_path).compile(model, path)
    ok("decrypt", desk.key, desk.answer(path), "-o", tmp_path / "y.npy")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), [[2], [2.5]], atol=0.002)


@pytest.mark.parametrize("case", ["marker", "text marker", "codes", "flags", "tree"])
def test_each_kind_of_column_reaches_the_model_as_pandas_gives_it(tmp_path, case):
    frame, score = people(60, 2)
    gaps = pd.Series(frame.index % 7 == 0)
    x, *steps = {
        "marker": (frame[["visits"]].mask(gaps, -1), SimpleImputer(missing_values=-1)),
        "text marker": (
            frame[["city"]].mask(gaps, "?"),
            SimpleImputer(missing_values="?", strategy="most_frequent"),
            OneHotEncoder(),
        ),
        "codes": (frame[["visits"]].astype(int), OneHotEncoder()),
        "flags": (frame[["age"]].assign(old=frame.age > 50), StandardScaler()),
        "tree": (frame[["age", "dose"]].assign(dose=frame.dose.mask(gaps)),),
    }[case]
    last = DecisionTreeRegressor(max_depth=2, random_state=0) if case == "tree" else Ridge()
    pipeline = fit(make_pipeline(*steps, last), x, score)
    model = tenfold.compile(pipeline, x)
    x.to_csv(tmp_path / "x.csv", index=False, sep=";", decimal=",")
    batch = read(tmp_path / "x.csv", model.spec)
    found = model.simulate(batch.take(batch.rows.good()))
    np.testing.assert_allclose(found, pipeline.predict(x), atol=model.spec.outputs[0].tolerance)


def test_a_pipeline_with_text_and_gaps_gives_scikit_learns_results(tmp_path):
    train, score = people(200, 0, gaps=True)
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore"), TEXT[:1]),
        (OneHotEncoder(), TEXT[1:]),
    )
    pipeline = fit(make_pipeline(encoder, LogisticRegression()), train, target("binary", score))
    desk = Desk(tmp_path, tenfold.compile(pipeline, train, batch=32)).keygen()
    x, path = people(30, 1, gaps=True)[0], tmp_path / "x.csv"
    x.loc[0, "city"] = "Zürich"
    saved = x[x.columns[::-1]].rename(columns=str.upper)
    saved.to_csv(path, sep=";", decimal=",", encoding="cp1252", na_rep="#N/A")
    ok("decrypt", desk.key, desk.answer(path), "-o", tmp_path / "y.csv")
    assert "'CITY' has a category that the model was not fitted on in 1 row" in desk.encrypted.err
    found = pd.read_csv(tmp_path / "y.csv")
    assert found.label.tolist() == pipeline.predict(x).tolist()
    assert [name.partition("[")[2] for name in found.columns] == ["", "no]", "yes]"]
    np.testing.assert_allclose(found.iloc[:, 1:], pipeline.predict_proba(x), atol=2**-11)

    x.loc[1, "city"], x.loc[2, "plan"], x.loc[3, "income"] = "OSLO", "gold", 1e12
    x.to_csv(path, index=False)
    faults = read(path, desk.spec).rows.faults
    assert sorted(faults) == [1, 2, 3]
    assert faults[1].startswith("row 3, column 'city' differs from a known category only in case")
    assert faults[2].startswith("row 4, column 'plan' is a category that the model was not fitted")
    assert faults[3].startswith("row 5, column 'income' is outside")
