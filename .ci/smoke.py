"""Uses an installed Tenfold as a new user would. `check-versions` runs it in an empty folder."""

import json
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import tenfold
from tenfold.cli import app

COMMAND = str(Path(sys.executable).with_name("tenfold"))
SECONDS = 600


def run(line: str, *, code: int = 0) -> str:
    done = subprocess.run([COMMAND, *line.split()], capture_output=True, text=True, timeout=SECONDS)
    said = done.stdout + done.stderr
    assert done.returncode == code, f"tenfold {line} gave {done.returncode}:\n{said}"
    assert "Traceback" not in said, said
    assert "Warning:" not in said, said
    return done.stdout


@contextmanager
def serving(model: str) -> Iterator[str]:
    command = [COMMAND, "serve", model, "--port", "0", "--log", "requests.log", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.terminate()


def check_help() -> None:
    assert run("--version") == f"tenfold {version('tenfold')}\n"
    listing = run("--help")
    for command in app.registered_commands:
        assert command.callback
        name = command.callback.__name__.replace("_", "-")
        text = run(f"{name} --help")
        assert name in listing
        assert f"tenfold {name}" in text
        assert name != "compile" or "An ONNX file." in text
    run("compile", code=2)


def check_digits() -> None:
    run("demo --files . --digits 2")
    run("compile net.onnx --samples samples.npy --tolerance 0.1 -o model.tenfold --spec model.spec")
    x, net = np.load("x.npy"), onnx.load("net.onnx")
    feed, evaluator = net.graph.input[0].name, ReferenceEvaluator(net)
    expected = np.concatenate([evaluator.run(None, {feed: y[None]})[0] for y in np.float32(x)])

    Path("words").write_text("several random words")
    run("keygen model.spec -o client.key --passphrase-file words")
    run("encrypt client.key x.csv --id digit -o request.bin --passphrase-file words")
    run("run model.tenfold client.eval request.bin -o reply.bin")
    run("decrypt client.key reply.bin -o y.npy --passphrase-file words")
    np.testing.assert_allclose(np.load("y.npy"), expected, rtol=0, atol=0.1)

    Image.fromarray(np.uint8(x[0, 0] * 255 + 0.5)).save("digit.png")
    with serving("model.tenfold") as url:
        run(f"predict {url} digit.png --pixels 0 1 --keys keys -o z.npy")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for route in ("health", "docs", "metrics"):
            direct.open(f"{url}/{route}", timeout=SECONDS).close()
    np.testing.assert_allclose(np.load("z.npy"), expected[:1], rtol=0, atol=0.1)


def check_scikit_learn() -> None:
    x, y = load_iris(return_X_y=True)
    x[:, 3], x[::9, 0] = x[:, 3].round(), np.nan
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), [0, 1, 2]), (OneHotEncoder(), [3])
    )
    pipeline = make_pipeline(columns, LogisticRegression()).fit(x, y)
    model = tenfold.compile(pipeline, x, batch=256)
    client = tenfold.Client(model.spec)
    reply = tenfold.Server(model, client.evaluation_keys()).run(client.encrypt(x))
    np.testing.assert_allclose(client.decrypt(reply), pipeline.predict_proba(x), atol=0.01)
    model.report().plot().savefig("report.png")
    assert Image.open("report.png").width

    trees = HistGradientBoostingRegressor(max_iter=2, max_depth=2).fit(x, y)
    np.testing.assert_allclose(tenfold.compile(trees, x).simulate(x), trees.predict(x), atol=0.01)


if __name__ == "__main__":
    check_help()
    check_digits()
    check_scikit_learn()
