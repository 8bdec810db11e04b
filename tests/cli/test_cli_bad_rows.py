"""What a server sees of bad rows, which is nothing, and what they cost the other rows."""

import re
import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import tenfold
from commands import COLUMNS, Desk, call, ok, read_csv, refused, write_csv
from onnx_graphs import Net, build
from serving import impostor, relay, serving
from tenfold._storage.container import read_envelope

COUNT = 6
SOME, ALL = [1, 2, 5], list(range(COUNT))


def as_csv(path, x, bad):
    rows = x.tolist()
    spoilt = [[99, 0, 0, 0], ["", 0, 0, 0], [0, 0], [0, "?", 0, 0], [0] * 5, ["Total", 0, 0, 0]]
    rows = [spoilt[n] if n in bad else row for n, row in enumerate(rows)]
    return write_csv(path.with_suffix(".csv"), [list("abcd"), *rows])


def as_npy(path, x, bad):
    x = x.copy()
    x[bad, 0, 0] = np.array([99, np.nan, np.inf, -99, 1e30, -np.inf])[bad]
    np.save(path.with_suffix(".npy"), x)
    return path.with_suffix(".npy")


def as_npz(path, x, bad):
    np.savez(path.with_suffix(".npz"), np.load(as_npy(path, x, bad)))
    return path.with_suffix(".npz")


def as_images(path, x, bad):
    path.mkdir()
    for n, image in enumerate(np.rint(x * 255).astype(np.uint8)):
        Image.fromarray(image[:1] if n in bad else image).save(path / f"{n}.png")
    for n in bad[::2]:
        (path / f"{n}.png").write_bytes(b"no image")
    return path


WRITERS = [lambda path, x, bad: as_csv(path, x.reshape(-1, 4), bad), as_npy, as_npz, as_images]


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    """A model of 2 by 2 pixels, which every kind of file can feed, in groups of two."""
    folder = tmp_path_factory.mktemp("squares")
    net = build(("n", 2, 2), lambda n, x: n.op("MatMul", n.op("Flatten", x), n.weights(4, 2)))
    x = np.random.default_rng(0).integers(0, 256, (64, 2, 2)).astype(np.float32) / 255
    np.save(folder / "s.npy", x)
    desk = Desk(folder).compile(net, folder / "s.npy", "--batch", 2, "--input-range", 0, 1)
    desk.x = x[:COUNT]
    return desk


def assert_gaps(desk, path, bad):
    y, good = np.load(path), [n for n in ALL if n not in bad]
    assert np.isnan(y[bad]).all()
    desk.assert_right(y[good], desk.x[good])


@pytest.mark.parametrize("write", WRITERS, ids=["csv", "npy", "npz", "images"])
def test_files_do_not_show_which_rows_are_bad(squares, tmp_path, write):
    def seen(name, bad, *flags):
        reply = squares.answer(write(tmp_path / name, squares.x, bad), *flags, name=name)
        request = reply.with_suffix(".request").read_bytes()
        return len(request), read_envelope(request).count, reply.stat().st_size

    plain = seen("plain", [])
    assert plain[1] == COUNT
    for name, bad in {"none": [], "some": SOME, "all": ALL}.items():
        assert seen(name, bad, "--skip-bad-rows") == plain
    ok("decrypt", squares.key, tmp_path / "some.bin", "-o", tmp_path / "y.npy")
    assert_gaps(squares, tmp_path / "y.npy", SOME)
    assert "can be used" in refused("decrypt", squares.key, tmp_path / "all.bin")


def test_traffic_does_not_show_which_rows_are_bad(squares, tmp_path, monkeypatch):
    monkeypatch.setattr("tenfold.serve.client._REQUEST_BYTES", 1)
    out, traffic = tmp_path / "y.npy", []
    with serving(squares.model, tmp_path) as site, impostor(relay(site)) as (url, seen):
        predict = "predict", url, "--keys", squares.key, "-o", out
        for _ in range(2):
            seen.clear()
            ok(*predict, as_npy(tmp_path / "plain", squares.x, []))
        plain = [(path, len(body)) for method, path, body in seen if method == "POST"]
        for number, write in enumerate(WRITERS):
            for bad, code in ((SOME, 0), (ALL, 1)):
                seen.clear()
                source = write(tmp_path / f"x{number}{code}", squares.x, bad)
                assert call(*predict, source, "--skip-bad-rows").code == code
                traffic.append(
                    [(path, len(body)) for method, path, body in seen if method == "POST"]
                )
            assert_gaps(squares, out, SOME)
            out.unlink()
    assert len(plain) == COUNT // 2
    assert traffic == [plain] * 2 * len(WRITERS)


def test_a_stand_in_is_never_scored(desk, tmp_path):
    path = write_csv(tmp_path / "x.csv", [COLUMNS, [0, 0, 0], [0, 99, 0]])
    reply = desk.answer(path, "--skip-bad-rows")
    elsewhere = shutil.copy(desk.key, tmp_path)
    assert "give --rows" in refused("decrypt", elsewhere, reply, "--skip-bad-rows")

    client = tenfold.load(desk.key)
    client.encrypt(np.array([[0, 0, 0], [0, 99, 0]]), tmp_path / "request", errors="mask")
    ok("run", desk.model, desk.keys, tmp_path / "request", "-o", reply)
    found = ok("decrypt", desk.key, reply, "--json").json
    assert [row["error"] for row in found["bad_rows"]] == ["sample 1 was refused at encryption."]
    (y,) = found["outputs"].values()
    assert y[1] is None
    desk.assert_right(y[:1], np.zeros((1, 3), np.float32))


def test_a_bad_cell_is_not_taken_for_a_gap_that_the_model_fills(tmp_path):
    x = np.random.default_rng(0).normal(size=(40, 2))
    pipeline = make_pipeline(SimpleImputer(), Ridge()).fit(x, x.sum(axis=1))
    desk = Desk(tmp_path, tenfold.compile(pipeline, x)).keygen()
    (path := tmp_path / "x.csv").write_text("a,b\n1,\n1,oops\n1\n0.5,0.5\n")
    ok("decrypt", desk.key, desk.answer(path, "--skip-bad-rows"), "-o", tmp_path / "y.npy")
    first, last = pipeline.predict([[1, np.nan], [0.5, 0.5]])
    np.testing.assert_allclose(
        np.load(tmp_path / "y.npy"), [first, np.nan, np.nan, last], atol=0.01
    )


def test_a_list_that_cannot_be_kept_stops_good_and_bad_input_alike(desk, tmp_path):
    key = shutil.copy(desk.key, tmp_path)
    (tmp_path / "client.key.rows").touch()
    for value in (0, 99):
        path = write_csv(tmp_path / "x.csv", [COLUMNS, [0, 0, 0], [0, value, 0]])
        assert "--rows" in refused("encrypt", key, path, "-o", tmp_path / "r", "--skip-bad-rows")
        assert not (tmp_path / "r").exists()


def differences(folder, body, batch):
    """The samples' two columns are level, so a row within their ranges can still be an outlier."""
    net = Net()
    model = net.model(body(net, net.op("MatMul", net.input("n", 2), [[100.0], [-100.0]])))
    generator = np.random.default_rng(0)
    level = generator.uniform(-1, 1, 2000)
    x = np.stack([level, level + generator.uniform(-0.01, 0.01, 2000)], axis=1).astype(np.float32)
    np.save(folder / "s.npy", x[1000:])
    return Desk(folder).compile(model, folder / "s.npy", "--batch", batch), x[:1000]


def test_outliers_cost_only_themselves(tmp_path):
    desk, x = differences(tmp_path, lambda net, x: x, 256)
    outliers = [3, 300, 301, 999]
    x[outliers] = [0.03, -0.03]
    reply = desk.answer(write_csv(tmp_path / "x.csv", [["a", "b"], *x.tolist()]))
    done = ok("decrypt", desk.key, reply, "--skip-bad-rows", "-o", tmp_path / "y.npy", "--json")
    assert [row["index"] for row in done.json["bad_rows"]] == outliers
    assert re.findall(r"\brow (\d+)", done.err) == [str(n + 2) for n in outliers]
    expected = 100 * (x[:, :1] - x[:, 1:])
    expected[outliers] = np.nan
    np.testing.assert_allclose(
        np.load(tmp_path / "y.npy"), expected, atol=desk.spec.outputs[0].error
    )


def test_an_overflow_that_spoils_its_group_blames_no_good_row(tmp_path):
    def eighth_power(net, x):
        for _ in range(3):
            x = net.op("Mul", x, x)
        return x

    desk, x = differences(tmp_path, eighth_power, 64)
    x = x[:130]
    x[70] = [0.9, -0.9]
    reply = desk.answer(write_csv(tmp_path / "x.csv", [["a", "b"], *x.tolist()]))
    done = ok("decrypt", desk.key, reply, "--skip-bad-rows", "-o", tmp_path / "y.csv")
    assert done.err.count("one of rows 66 to 129, which share ciphertexts, overflowed") == 1
    rows = read_csv(tmp_path / "y.csv")[1:]
    assert [n for n, row in enumerate(rows) if row[-1]] == list(range(64, 128))
    assert set(re.findall(r"\brow (\d+)", " ".join(row[-1] for row in rows))) <= {"72"}
    desk.assert_right([row[:1] for row in rows[:64] + rows[128:]], np.delete(x, np.s_[64:128], 0))
