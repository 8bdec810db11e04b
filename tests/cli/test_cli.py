import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

import tenfold
from commands import COLUMNS, Desk, call, ok, read_csv, refused
from encrypted import perceptron
from onnx_graphs import Net, reference
from tenfold import federated, integers
from tenfold._storage.container import KINDS, Kind
from tenfold.cli import app
from tenfold.cli.terminal import in_flags

COMMANDS = [x.callback.__name__.replace("_", "-") for x in app.registered_commands]


@pytest.fixture
def x_file(desk, tmp_path):
    np.save(tmp_path / "x.npy", desk.x)
    return tmp_path / "x.npy"


def test_every_form_of_output_holds_onnxruntimes_result(desk, x_file, tmp_path):
    reply, name = desk.answer(x_file), desk.spec.outputs[0].name
    for suffix in ("npy", "npz", "csv", "json"):
        ok("decrypt", desk.key, reply, "-o", tmp_path / f"y.{suffix}")
    desk.assert_right(np.load(tmp_path / "y.npy"), desk.x)
    desk.assert_right(np.load(tmp_path / "y.npz")[name], desk.x)
    desk.assert_right(json.loads((tmp_path / "y.json").read_text())["outputs"][name], desk.x)
    desk.assert_right(ok("decrypt", desk.key, reply, "--json").json["outputs"][name], desk.x)
    header, *rows = read_csv(tmp_path / "y.csv")
    assert header == [f"{name}[0]", f"{name}[1]"]
    desk.assert_right(rows, desk.x)
    assert (
        ok("decrypt", desk.key, reply, "-o", "-").out.encode() == (tmp_path / "y.csv").read_bytes()
    )
    table = [line.split() for line in ok("decrypt", desk.key, reply).out.splitlines()]
    assert table[0] == ["sample", *header]
    desk.assert_right([row[1:] for row in table[1:]], desk.x)


def test_the_files_are_those_of_the_library(desk, x_file, tmp_path):
    client = tenfold.load(desk.key)
    desk.assert_right(client.decrypt(desk.answer(x_file)), desk.x)
    reply = tenfold.Server(desk.model, desk.keys).run(client.encrypt(desk.x))
    (tmp_path / "own").write_bytes(reply)
    ok("decrypt", desk.key, tmp_path / "own", "-o", tmp_path / "y.npy")
    desk.assert_right(np.load(tmp_path / "y.npy"), desk.x)


def test_several_inputs_and_outputs(tmp_path):
    net = Net()
    a, b = net.input("n", 2), net.input("n", 2)
    model = net.model(net.op("Mul", a, b), net.op("Add", a, b))
    x = {"x1": net.weights(16, 2), "x0": net.weights(16, 2)}
    np.savez(tmp_path / "x.npz", **x)
    desk = Desk(tmp_path).compile(model, tmp_path / "x.npz", "--batch", "16")
    reply = desk.answer(tmp_path / "x.npz")
    assert "2 outputs" in refused("decrypt", desk.key, reply, "-o", tmp_path / "y.npy")
    ok("decrypt", desk.key, reply, "-o", tmp_path / "y.npz")
    found = list(np.load(tmp_path / "y.npz").values())
    np.testing.assert_allclose(found, reference(model, x["x0"], x["x1"]), atol=2e-3)


def test_compile_passes_on_its_options_and_weights_can_be_encrypted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net, x = perceptron([4, 2])
    onnx.save(net, "net.onnx")
    np.save("x.npy", x)
    settings = "--input-range -4 4 --tolerance 0.01 --batch 32 --encrypted-weights --spec s --json"
    found = ok("compile", "net.onnx", "--samples", "x.npy", "-o", "m", *settings.split()).json
    assert (found["inputs"][0]["low"], found["inputs"][0]["high"], found["batch"]) == (-4, 4, 32)
    assert found["outputs"][0]["tolerance"] == 0.01
    ok("keygen", "s", "-o", "c.key", "--public-key", "c.public")
    ok("encrypt-weights", "m", "c.public", "-o", "hosted")
    assert "encrypted weights" in ok("inspect", "hosted").out
    ok("encrypt", "c.key", "x.npy", "-o", "request")
    ok("run", "hosted", "c.eval", "request", "-o", "reply")
    ok("decrypt", "c.key", "reply", "-o", "y.npy")
    np.testing.assert_allclose(np.load("y.npy"), reference(net, x), atol=0.01)


def test_inspect_describes_a_models_files(desk, x_file, tmp_path):
    reply, spec = desk.answer(x_file), tmp_path / "spec"
    assert "Column      Blood Pressure, from" in ok("inspect", desk.model, "--spec", spec).out
    paths = desk.model, spec, desk.key, desk.keys, reply.with_suffix(".request"), reply
    found = [ok("inspect", path, "--json").json for path in paths]
    assert [x["kind"] for x in found] == [1, 2, 3, 4, 5, 6]
    assert [x["secret"] for x in found] == [False, False, True, False, False, False]
    assert {tuple(x["columns"]) for x in found[:3]} == {COLUMNS}
    assert found[4]["samples"] == found[5]["samples"] == len(desk.x)
    assert found[4]["request_id"] == found[5]["request_id"] != ""
    assert found[3]["key_id"] == found[5]["key_id"]
    for path in paths:
        (tmp_path / "cut").write_bytes(path.read_bytes()[:-5])
        assert "truncated" in refused("inspect", tmp_path / "cut")


def test_inspect_describes_other_kinds(tmp_path):
    context, key = tenfold.Context(depth=0), federated.SharedKey(clients=2, bound=1.0)
    party = federated.Party(0, parties=2, threshold=2, clients=2, bound=1.0)
    exact, integer_key = tenfold.ExactContext(depth=0, bound=100), integers.ClientKey()
    shares = federated.ThresholdKey.simulate(2, 2, clients=2, bound=1.0)
    stored = [context, context.public([]), context.encrypt(np.ones(3)), key, party]
    stored += [exact, exact.public([]), exact.encrypt([1]), shares[0], shares[0].public()]
    stored += [integer_key, integer_key.encrypt(5, bits=8), integer_key.encrypt([1, 2], bits=8)]
    for data in [*(x.to_bytes() for x in stored), key.encrypt([np.zeros(3)]), party.hello()]:
        (tmp_path / "file").write_bytes(data)
        assert KINDS[data[10]].description in ok("inspect", tmp_path / "file").out


def test_the_kinds_are_the_cores():
    for kind in range(64):
        header = b"\x89TENFOLD\1\0" + kind.to_bytes(2, "little")
        with pytest.raises(tenfold.FormatError) as caught:
            tenfold.Client(header)
        expected = f"holds {KINDS[kind].description}." if kind in KINDS else "does not know"
        assert kind == Kind.SPEC or expected in str(caught.value)


def test_mistakes_name_the_file_and_leave_no_output(desk, x_file, tmp_path):
    reply, out = desk.answer(x_file), tmp_path / "out.npy"
    request, other = reply.with_suffix(".request"), tmp_path / "other.key"
    ok("keygen", desk.model, "-o", other)
    before = set(tmp_path.iterdir())
    for words, *arguments in [
        ("absent: No such file", "encrypt", desk.key, tmp_path / "absent"),
        ("model.tenfold holds a compiled model", "encrypt", desk.model, x_file),
        ("client.key holds a client's secret key", "run", desk.model, desk.key, request),
        ("request holds a request. Give a reply", "decrypt", desk.key, request),
        ("another client's key", "decrypt", other, reply),
        ("another client's key", "run", desk.model, tmp_path / "other.eval", request),
        ("Is a directory", "decrypt", tmp_path, reply),
        ("not a whole ONNX model", "compile", x_file, "--samples", x_file),
        ("applies to images", "encrypt", desk.key, x_file, "--pixels", "0", "1"),
        ("tolerance is -1", "compile", desk.onnx, "--samples", x_file, "--tolerance", "-1"),
    ]:
        assert words in refused(*arguments, "-o", out)
    assert "does not exist" in refused("decrypt", desk.key, reply, "-o", tmp_path / "no" / "y.npy")
    assert ".npz" in refused("decrypt", desk.key, reply, "-o", tmp_path / "y.xls", code=2)
    assert set(tmp_path.iterdir()) == before


def test_a_failed_write_leaves_the_old_file(desk, x_file, tmp_path, monkeypatch):
    def full(file, *_, **__):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    reply, out = desk.answer(x_file), tmp_path / "y.npy"
    out.write_bytes(b"old")
    out.chmod(0o600)
    before = set(tmp_path.iterdir())
    with monkeypatch.context() as patch:
        patch.setattr(np, "save", full)
        assert "y.npy: No space left" in refused("decrypt", desk.key, reply, "-o", out)
    assert (out.read_bytes(), set(tmp_path.iterdir())) == (b"old", before)
    ok("decrypt", desk.key, reply, "-o", out)
    assert out.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("command", sorted(set(COMMANDS) - {"demo", "params"}))
def test_help_has_an_example(command):
    assert f"  tenfold {command} " in call(command, "--help").out.partition("Example")[2]


def test_input_may_be_piped_and_a_client_imports_nothing_heavy(desk, tmp_path):
    heavy = "onnx", "scipy", "PIL", "cryptography", "httpx", "fastapi", "pandas"
    script = (
        "import atexit, sys; from tenfold.cli import main;"
        f"atexit.register(lambda: print(set({heavy}) & set(sys.modules))); main()"
    )
    command = [sys.executable, "-c", script, "encrypt", desk.key, "-", "-o", tmp_path / "request"]
    done = subprocess.run(command, input=b"0,0,0\n0.5,0,0\n", capture_output=True, check=True)
    assert done.stdout.startswith(b"Encrypted 2 samples")
    assert done.stdout.splitlines()[-1] == b"set()"


def test_a_guessed_task_is_one_note_in_the_terms_of_flags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = Net()
    onnx.save(net.model(net.op("Tanh", net.input("n", 2))), "net.onnx")
    np.save("x.npy", net.weights(64, 2))
    command = "compile", "net.onnx", "--samples", "x.npy", "-o", "model"
    guessed = ok(*command)
    (note,) = guessed.err.splitlines()
    assert note.startswith("Note: The task was guessed")
    assert "--task regression" in note
    assert "task=" not in guessed.out
    stated = ok(*command, "--task", "regression", "--json")
    assert (stated.json["task"], stated.json["guessed"], stated.err) == ("regression", False, "")


@pytest.mark.parametrize(
    ("advice", "expected"),
    [
        ("Give tolerance=0.01, or a larger batch=.", "Give --tolerance 0.01, or a larger --batch."),
        ("Try input_range=(-40, 4e+01).", "Try --input-range -40 4e+01."),
        ("shareable=True, or min_security=192", "--shareable, or --min-security 192"),
        ("memory=4096 is in bytes", "memory=4096 is in bytes"),
    ],
)
def test_the_librarys_advice_is_put_in_flags(advice, expected):
    assert in_flags(advice) == expected
