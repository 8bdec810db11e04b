"""Runs the `tenfold` command in this process, and sets up the files that it needs."""

import contextlib
import csv
import io
import json
from dataclasses import dataclass
from unittest import mock

import numpy as np
import onnx

import tenfold
from encrypted import perceptron
from onnx_graphs import reference
from tenfold.cli import main
from tenfold.cli.readers import files
from tenfold.cli.readers.screening import screen
from tenfold.cli.readers.settings import Reading
from tenfold.cli.readers.target import Target

COLUMNS = ("age", "Blood Pressure", "größe")


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def call(*arguments):
    """Any exception that `main` lets through, which a user would see as a traceback, is raised."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    argv = mock.patch("sys.argv", ["tenfold", *map(str, arguments)])
    with argv, contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main()
        except SystemExit as stopped:
            code = stopped.code
    return Outcome(code, *(stream.buffer.getvalue().decode() for stream in (out, err)))


def ok(*arguments):
    outcome = call(*arguments)
    assert outcome.code == 0, outcome.err
    return outcome


def refused(*arguments, code=1):
    outcome = call(*arguments)
    assert (outcome.code, outcome.out) == (code, ""), outcome.err
    return outcome.err


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def read_csv(path, delimiter=","):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file, delimiter=delimiter))


def read(path, spec, **settings):
    """A batch with all its bad rows found, as `encrypt` has it before it reports them."""
    batch = files.read(files.expand([path]), Target.of(spec), Reading(**settings))
    screen(batch, spec)
    return batch


class Desk:
    """A folder with a compiled model and a client's keys."""

    def __init__(self, folder, model=None):
        self.folder, self.model = folder, folder / "model.tenfold"
        self.key, self.keys = folder / "client.key", folder / "client.eval"
        if model:
            model.save(self.model)

    def keygen(self):
        ok("keygen", self.model, "-o", self.key)
        self.spec = tenfold.load(self.model).spec
        return self

    def compile(self, net, samples, *options):
        self.net, self.onnx = net, self.folder / "net.onnx"
        onnx.save(net, self.onnx)
        ok("compile", self.onnx, "--samples", samples, "-o", self.model, *options)
        return self.keygen()

    def answer(self, source, *options, name="reply"):
        request, reply = source.with_name(f"{name}.request"), source.with_name(f"{name}.bin")
        self.encrypted = ok("encrypt", self.key, source, "-o", request, *options)
        ok("run", self.model, self.keys, request, "-o", reply)
        return reply

    def assert_right(self, y, x):
        np.testing.assert_allclose(
            np.asarray(y, float),
            reference(self.net, x),
            rtol=0,
            atol=self.spec.outputs[0].tolerance,
        )


def table_desk(folder):
    """A network of the three `COLUMNS`, which it takes from a CSV file of samples."""
    net, samples = perceptron([3, 4, 2])
    path = write_csv(folder / "samples.csv", [COLUMNS, *samples.tolist()])
    desk = Desk(folder).compile(net, path)
    desk.x = samples[:4]
    return desk
