"""A model's parties through the C library, and the programs that CMake builds on it."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import tenfold
from c_library import (
    DECLARATIONS,
    LIBRARY,
    NULL,
    ROOT,
    call,
    encrypt,
    ffi,
    function,
    get,
    lib,
    needs_library,
    plain,
    refused,
    source,
)
from encrypted import perceptron
from onnx_graphs import Net, reference

pytestmark = needs_library


def new_client(spec, raw=False):
    return get("client_new", get("spec_load", source(spec)), raw)


def request(client, *inputs):
    given = [plain(values) for values in inputs]
    return get("client_encrypt", client, given, len(inputs), len(inputs[0]), NULL)


def outputs(client, reply, count=1):
    found = get("client_decrypt", client, source(reply))
    views = [get("outputs_view", found, index) for index in range(count)]
    return [np.array(ffi.unpack(view.reals, view.count)) for view in views]


def text(view):
    return ffi.unpack(view.data, view.size).decode()


def test_the_client_looks_up_ids():
    net = Net(0)
    onnx = net.model(net.op("Gather", net.weights(7, 2), net.input("batch", 3, dtype=7)))
    ids = net.rng.integers(7, size=(8, 3))
    for embeddings in ("server", "client"):
        model = tenfold.compile(onnx, ids, embeddings=embeddings)
        client = new_client(model.spec)
        server = tenfold.Server(model, get("client_evaluation_keys", client, NULL))
        (got,) = outputs(client, server.run(request(client, ids[:2].astype(float))))
        error = np.abs(got - reference(onnx, ids[:2]).ravel()).max()
        assert error <= model.spec.outputs[0].tolerance
        with refused('element 1 of sample 0 of input "x0" is an unknown id'):
            request(client, np.array([[0.0, 7.0, 0.0]]))


def test_several_inputs_and_outputs_in_shared_ciphertexts():
    net = Net(0)
    a, b = net.input("batch", 2, 3), net.input("batch", 2, 3)
    onnx = net.model(net.op("Mul", a, b), net.op("Sub", a, b))
    samples = tuple(net.weights(32, 2, 3) for _ in range(2))
    model = tenfold.compile(onnx, samples, batch=4)
    client = new_client(model.spec)
    spec = get("client_spec", client)
    info = get("spec_info", spec)
    assert (info.inputs, info.outputs, info.batch, info.steps.size) == (2, 2, 4, 0)
    for index, wanted in enumerate(model.spec.inputs):
        got = get("spec_input", spec, index)
        assert text(got.tensor.name) == wanted.name
        assert (ffi.unpack(got.tensor.shape, got.tensor.rank), got.tensor.count) == ([2, 3], 6)
        assert ffi.unpack(got.low, got.limits) == wanted.low.ravel().tolist()
        assert ffi.unpack(got.high, got.limits) == wanted.high.ravel().tolist()

    server = tenfold.Server(model, get("client_evaluation_keys", client, NULL))
    x = [part[:5] for part in samples]
    results = outputs(client, server.run(request(client, *(p.astype(float) for p in x))), 2)
    for index, expected in enumerate(reference(onnx, *x)):
        tolerance = get("spec_output", spec, index).tolerance
        assert tolerance == model.spec.outputs[index].tolerance
        assert np.abs(results[index] - expected.ravel()).max() <= tolerance


def test_a_server_answers_several_threads(small):
    server = get("server_new", get("model_load", source(small.model)), source(small.keys))
    batches = np.split(small.samples[:4], 4)
    with ThreadPoolExecutor(4) as pool:
        requests = [source(small.client.encrypt(x)) for x in batches]
        replies = pool.map(lambda data: get("server_run", server, data, NULL), requests)
    for x, reply in zip(batches, replies, strict=True):
        small.assert_close(small.client.decrypt(reply), reference(small.onnx, x))


def test_encrypted_weights():
    onnx, samples = perceptron([3, 2])
    model = tenfold.compile(onnx, samples, encrypted_weights=True)
    client = new_client(model.spec)
    hidden = get(
        "model_load", source(model.encrypt_weights(get("client_public_key", client, NULL)))
    )
    server = get("server_new", hidden, source(get("client_evaluation_keys", client, NULL)))
    reply = get("server_run", server, source(request(client, samples[:1].astype(float))), NULL)
    error = outputs(client, reply)[0] - reference(onnx, samples[:1])
    assert np.abs(error).max() <= model.spec.outputs[0].tolerance


def test_a_raw_client_leaves_the_steps_to_its_caller():
    table = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (16, 2)), columns=["âge", "b"])
    pipeline = LogisticRegression().fit(table, table.b > 0)
    model = tenfold.compile(pipeline, table)
    python, x = tenfold.Client(model.spec), table[:1]
    server = get("server_new", get("model_load", source(model)), source(python.evaluation_keys()))
    for raw, own in [(True, pipeline.decision_function), (False, pipeline.predict_proba)]:
        client = get("client_load", source(python), raw)
        spec = get("client_spec", client)
        assert '"names"' in text(get("spec_info", spec).steps)
        reply = get("server_run", server, source(request(client, x.to_numpy())), NULL)
        error = outputs(client, reply)[0] - own(x)
        assert np.abs(error).max() <= model.spec.outputs[0].tolerance


def test_bad_input_names_its_cause(small):
    model, client = get("model_load", source(small.model)), new_client(small.spec)
    server, x = get("server_new", model, source(small.keys)), small.samples[:2].astype(float)
    for cause, name, *arguments in [
        ("RANGE.*compiled range", "client_encrypt", client, [plain(x * 100)], 1, 2, NULL),
        ("SHAPE.*6 for each", "client_encrypt", client, [plain(x)], 1, 1, NULL),
        ("SHAPE.*1 inputs", "client_encrypt", client, NULL, 0, 0, NULL),
        ("SHAPE.*no input 1", "spec_input", get("model_spec", model), 1),
        ("KEY_MISMATCH", "server_run", server, source(request(client, x)), NULL),
        ("FORMAT.*secret key", "server_new", model, source(small.client)),
        ("FORMAT.*spec", "model_load", source(small.spec)),
        ("FORMAT.*model", "spec_load", source(small.model)),
        ("FORMAT.*spec", "client_load", source(small.spec), False),
    ]:
        with refused(cause):
            get(name, *arguments)


def test_every_function_refuses_every_null_handle(small):
    model, client = get("model_load", source(small.model)), new_client(small.spec)
    context = get("context_new_real", 0, 10, 1.0, 0)
    handles = [model, client, context, encrypt(context, 1.0), get("model_spec", model)]
    handles.append(get("server_new", model, source(small.keys)))
    by_type = {ffi.typeof(handle): handle for handle in handles}
    names = re.findall(r"TenfoldStatus tenfold_(\w+)\(", DECLARATIONS)
    assert len(names) > 30
    for name in set(names) - {"set_num_threads"}:
        kinds = ffi.typeof(function(name)).args
        nulls = [ffi.new(ffi.getctype(kind, "*"))[0] for kind in kinds]
        valid = [by_type.get(kind, null) for kind, null in zip(kinds, nulls, strict=True)]
        valid[-1] = ffi.new(kinds[-1]) if kinds[-1].kind == "pointer" else 128
        with refused("ARGUMENT.*null"):
            call(name, *nulls)
        for index in (index for index, kind in enumerate(kinds) if kind in by_type):
            with refused("ARGUMENT.*null"):
                call(name, *valid[:index], NULL, *valid[index + 1 :])
    for name in re.findall(r"void tenfold_(\w+_free)\(", DECLARATIONS):
        function(name)(NULL)
    assert lib.tenfold_bytes_view(NULL).size == 0


def test_settings():
    assert ffi.string(lib.tenfold_version()).decode() == tenfold.__version__
    with refused("RANGE"):
        call("set_num_threads", 0)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    build = tmp_path_factory.mktemp("cmake")
    configure = ["-S", ROOT / "tests/c", "-B", build, f"-DTENFOLD_LIBRARY={LIBRARY}"]
    for arguments in (configure, ["--build", build]):
        subprocess.run(["cmake", *arguments], check=True)
    return build


def test_the_example_trades_with_python_both_ways(programs):
    command = [sys.executable, ROOT / "examples/c/exchange.py", programs / "examples"]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert len(lines) == 5
    assert lines[2].endswith("17.6596")


def test_the_wrapper(programs, small, tmp_path):
    small.model.save(tmp_path / "model")
    models = tmp_path / "model", ROOT / "tests/stored/1/table/model"
    assert subprocess.run([programs / "wrapper", *models]).returncode == 0
