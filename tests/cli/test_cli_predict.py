import io
import json
import subprocess
import sys

import numpy as np
import pytest

import tenfold
from commands import COLUMNS, ok, read_csv, refused, write_csv
from serving import impostor, relay, serving
from tenfold._storage import container


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, desk):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("typer.get_app_dir", lambda name: tmp_path / name)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    for name in ("TENFOLD_KEYS", "TENFOLD_TOKEN", "TENFOLD_PASSPHRASE"):
        monkeypatch.delenv(name, raising=False)
    np.save("x.npy", desk.x)


def test_serve_and_predict_with_a_token_and_a_locked_key(desk, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(ok("token", "alice").out)
    options = "--port", "0", "--tokens", "tokens.txt", "--store", "store", "--log", "log", "--json"
    command = [sys.executable, "-m", "tenfold", "serve", desk.model, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            assert "token" in refused("predict", url, "x.npy", code=3)
            predict = "predict", url, "x.npy", "--token-file", "token", "-o", "y.npy"
            monkeypatch.setenv("TENFOLD_PASSPHRASE", "several words")
            ok(*predict)
            desk.assert_right(np.load("y.npy"), desk.x)
            (key,) = (tmp_path / "tenfold" / "keys").iterdir()
            assert container.is_locked(str(key))
            assert isinstance(tenfold.load(key, passphrase="several words"), tenfold.Client)

            monkeypatch.delenv("TENFOLD_PASSPHRASE")
            assert "is locked" in refused(*predict)
            monkeypatch.setattr("sys.stdin.isatty", lambda: True)
            monkeypatch.setattr("getpass.getpass", lambda _: "several words")
            ok(*predict)
            assert list(key.parent.iterdir()) == [key]
        finally:
            server.terminate()


def test_ids_are_never_sent_and_rows_stay_in_line_over_several_requests(
    desk, tmp_path, monkeypatch
):
    monkeypatch.setattr("tenfold.serve.client._REQUEST_BYTES", 1)
    rows = [[f"patient-{n}", *row] for n, row in enumerate(desk.x.tolist())]
    rows.insert(1, ["patient-bad", 0, 99, 0])
    write_csv(tmp_path / "x.csv", [["id", *COLUMNS], *rows])
    with serving(desk.model, tmp_path) as site, impostor(relay(site)) as (url, seen):
        predict = "predict", url, "x.csv", "--keys", desk.key, "-o"
        assert "is an input" in refused(*predict, "x.csv")
        assert "row 3, column 'Blood Pressure'" in refused(*predict, "y.csv")
        assert {method for method, *_ in seen} == {"GET"}
        assert ok(*predict, "y.csv", "--skip-bad-rows", "--json").json["samples"] == 4
    assert not any(b"patient" in body or "patient" in path for _, path, body in seen)
    found = read_csv(tmp_path / "y.csv")[1:]
    assert [row[0] for row in found] == [row[0] for row in rows]
    desk.assert_right([row[1:3] for row in found if not row[3]], desk.x)
