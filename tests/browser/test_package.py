"""The package of js/ in Node, against the original models and the Python package."""

import json
import socket
import stat

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, SplineTransformer

import tenfold
from browsers import PACKAGE, assert_failed, node, records
from encrypted import perceptron
from estimators import people, reviews
from onnx_graphs import Net, reference
from serving import Gate, impostor, jobs_sent, relay, serving
from tenfold.serve.protocol import fingerprint

PREDICT = "return (await connect(given.url, given.options)).predict(given.x)"
FAIL = "return failure(connect(given.url, given.options).then((model) => model.predict(given.x)))"


def test_the_download_is_small_and_of_this_version():
    assert (PACKAGE / "dist/tenfold.wasm").stat().st_size <= 1e6
    assert json.loads((PACKAGE / "package.json").read_text())["version"] == tenfold.__version__


def test_a_token_and_its_mistakes(small, tmp_path):
    x = small.samples[:3]
    with serving(small.model, tmp_path, users=["ann"]) as site:
        y, empty, *failures = node(
            """
            const { url, token, x } = given;
            const model = await connect(url, { token });
            const tried = [
              [url, { token: "wrong" }],
              [url, { token, minSecurity: 256 }],
              [url, { token, maxKeyBytes: 1000 }],
              [url, { token, min_security: 256 }],
              [url.replace("//", "//ann:secret@"), {}],
            ];
            const results = [await model.predict(x), await model.predict([])];
            for (const each of tried) results.push(await failure(connect(...each)));
            for (const bad of [x[0], [[1, 2]], [x[0], x[0].map((v) => v + 50)], [() => 1]]) {
              results.push(await failure(model.predict(bad)));
            }
            model.close();
            return [...results, await failure(model.predict(x))];
            """,
            url=f"{site.url}/",
            token=site.tokens["ann"],
            x=x,
        )
        assert site.metric("samples_total", "ann") == 3
    small.assert_close(np.array(y), reference(small.onnx, x))
    assert (empty, failures[0]["status"], failures[0]["code"]) == ([], 401, "unauthorized")
    expected = [
        ("service", "answered 401"),
        ("security", "256"),
        ("unsupported", "too large for a browser"),
        ("range", "min_security"),
        ("format", "URL is not valid"),
        ("shape", "give [row]"),
        ("shape", "row 0 has 2 values, and the model takes 6"),
        ("range", "column 0 of row 1 is outside the compiled range"),
        ("format", "holds a function"),
        ("unsupported", "closed"),
    ]
    for failure, (kind, words) in zip(failures, expected, strict=True):
        assert_failed(failure, kind, words)


def test_every_form_of_a_table(table, site):
    frame = table.rows(20)
    *results, lacking, absent = node(
        """
        const [model, { rows }] = [await connect(given.url), given];
        const columns = Object.fromEntries(
          Object.keys(rows[0]).reverse().map((name) => [name, rows.map((row) => row[name])]),
        );
        const income = Float64Array.from(columns.income, (x) => x ?? NaN);
        const typed = { age: Int32Array.from(columns.age), income };
        const forms = [rows, rows.map(Object.values), columns, { ...columns, ...typed, other: [] }];
        return Promise.all([
          ...forms.map((x) => model.run(x)),
          failure(model.predict(rows.map(({ dose, ...rest }) => rest))),
          failure(model.predict([rows[0], { ...rows[1], city: undefined }])),
        ]);
        """,
        url=site.url,
        rows=records(frame),
    )
    for run in results:
        table.assert_right(run["outputs"][0], frame)
        assert run["labels"] == list(table.estimator.predict(frame))
    assert sum(run["bytes"]["keys"] > 0 for run in results) == 1
    assert_failed(lacking, "shape", "lacks the columns 'dose'")
    assert_failed(absent, "range", "column 'city' of row 1 is absent")


def test_a_long_batch_is_split_and_its_bad_rows_change_no_request(table, tmp_path):
    frame = table.rows(700)
    bad = frame.copy()
    bad.loc[[3, 600], "age"], bad.loc[300, "plan"] = 9000, "gold"
    script = """
        const model = await connect(given.url);
        const { outputs, refusals } = await model.run(given.x, { errors: "mask" });
        return [outputs[0], refusals];
        """
    with serving(table.model, tmp_path, request_size=1) as site, impostor(relay(site)) as proxy:
        url, seen = proxy
        (y, refusals), _ = (node(script, url=url, x=records(x)) for x in (bad, frame))
    sizes = [len(body) for method, path, body in seen if path.startswith("/v1/jobs?")]
    assert len(sizes) == 6
    assert sizes[:3] == sizes[3:]
    # Python adds advice in its own terms.
    expected = table.model.spec.refusals(bad)
    assert [x["sample"] for x in refusals] == list(expected)
    assert all(expected[x["sample"]].startswith(x["message"].split(". ")[0]) for x in refusals)
    assert [row for row, own in enumerate(y) if own is None] == [3, 300, 600]
    table.assert_right([own for own in y if own], frame.drop(index=[3, 300, 600]))


def test_a_refusal_at_decryption_names_its_sample_and_sends_nothing(tmp_path):
    net = Net()
    x = net.op("MatMul", net.input("batch", 64), np.ones((64, 1), np.float32))
    onnx, samples = net.model(net.op("Tanh", x)), net.weights(64, 64, scale=0.1)
    model = tenfold.compile(onnx, samples)
    x = np.stack([samples[0], samples[1], np.full(64, samples.max()), samples[2]])
    assert list(model.refusals(x)) == [2]
    with serving(model, tmp_path, request_size=1) as site, impostor(relay(site)) as (url, seen):
        assert_failed(node(FAIL, url=url, x=x), "range", "sample 2")
    assert jobs_sent(seen) == 4
    assert seen[-1][0] == "POST"


def steps_of_text():
    x, score = reviews(120, 0)
    estimator = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), max_features=40), LogisticRegression()
    )
    unseen = [f"{text.upper()} naïve ΣΑΣ" for text in x[:3]]
    return estimator.fit(x, score > 0).predict_proba(unseen), estimator, x, unseen


def steps_of_curves():
    frame, score = people(200, 0)
    x = frame[["age", "income"]]
    curves = QuantileTransformer(n_quantiles=20, output_distribution="normal"), SplineTransformer()
    estimator = make_pipeline(*curves, LogisticRegression()).fit(x, score > 2)
    return estimator.predict_proba(x[:3]), estimator, x, records(x[:3])


def steps_of_trees():
    frame, score = people(200, 0)
    x = frame[["age", "dose"]]
    estimator = GradientBoostingRegressor(n_estimators=3, max_depth=2).fit(x, score)
    return estimator.predict(x[:3]), estimator, x, records(x[:3])


@pytest.mark.parametrize("case", [steps_of_text, steps_of_curves, steps_of_trees])
def test_the_clients_steps(case, tmp_path):
    expected, estimator, samples, x = case()
    options = {"thresholds": "public"} if case is steps_of_trees else {}
    model = tenfold.compile(estimator, samples, **options)
    with serving(model, tmp_path) as site:
        found = np.array(node(PREDICT, url=site.url, x=x))
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= model.spec.outputs[0].error


def test_several_inputs_and_outputs(tmp_path):
    net = Net()
    a, b = net.input("batch", 2, 3), net.input("batch", 2, 3)
    onnx = net.model(net.op("Add", a, b), net.op("MatMul", a, net.weights(3, 4)))
    samples = {a: net.weights(16, 2, 3), b: net.weights(16, 2, 3)}
    model, x = tenfold.compile(onnx, samples), {name: own[:2] for name, own in samples.items()}
    with serving(model, tmp_path) as site:
        found = node(PREDICT, url=site.url, x=x | {b: x[b].reshape(2, 6)})
    for own, wanted, info in zip(
        found, reference(onnx, *x.values()), model.spec.outputs, strict=True
    ):
        np.testing.assert_allclose(own, wanted, rtol=0, atol=info.error)


def test_it_reads_and_writes_pythons_bytes(small, tmp_path):
    x, expected = small.samples[:2], reference(small.onnx, small.samples[:2])
    small.spec.save(tmp_path / "spec")
    small.client.save(tmp_path / "python.key", passphrase="pass phrase")
    (tmp_path / "reply").write_bytes(small.server.run(small.client.encrypt(x)))
    y, locked, damaged = node(
        """
        const read = (name) => fs.readFileSync(`${given.folder}/${name}`);
        const write = (name, bytes) => fs.writeFileSync(`${given.folder}/${name}`, bytes);
        const own = await Client.create(read("spec"));
        write("node.key", await own.toBytes({ passphrase: "another" }));
        write("keys", Buffer.from(await (await own.evaluationKeys()).arrayBuffer()));
        write("request", await own.encrypt(given.x));
        const pythons = await Client.load(read("python.key"), { passphrase: "pass phrase" });
        write("copy.key", await pythons.toBytes());
        const [reply, damaged] = [read("reply"), [await failure(own.decrypt(read("reply")))]];
        for (let at = 0; at < reply.length; at += 1 + (at >> 2)) {
          const flipped = reply.map((byte, place) => (place === at ? byte ^ 16 : byte));
          for (const bad of [flipped, reply.subarray(0, at)]) {
            damaged.push(await failure(pythons.decrypt(bad)));
          }
        }
        const locked = await failure(Client.load(read("python.key")));
        return [await pythons.decrypt(reply), locked, damaged];
        """,
        folder=tmp_path,
        x=x,
    )
    small.assert_close(np.array(y), expected)
    assert "passphrase" in locked["message"]
    assert [failure["kind"] for failure in damaged] == ["key-mismatch"] + ["format"] * len(
        damaged[1:]
    )
    assert (tmp_path / "copy.key").read_bytes() == small.client.to_bytes()
    reply = tenfold.Server(small.model, tmp_path / "keys").run(tmp_path / "request")
    client = tenfold.load(tmp_path / "node.key", passphrase="another")
    small.assert_close(client.decrypt(reply), expected)


def test_a_spec_with_an_insecure_ring_is_refused(tiny_ring, tmp_path):
    tenfold.compile(*perceptron([4, 2])).spec.save(tmp_path / "spec")
    failure = node(
        "return failure(Client.create(fs.readFileSync(given.spec)))", spec=tmp_path / "spec"
    )
    assert failure["kind"] in ("security", "format")
    assert "512" in failure["message"]


def test_a_folder_of_keys_is_shared_with_python(table, site, tmp_path):
    script = """
        const { url, keys } = given;
        const models = await Promise.all([connect(url, { keys }), connect(url, { keys })]);
        if (given.forget) await models[0].forget();
        return models.map((model) => model.keyId);
        """
    first, second = node(script, url=site.url, keys=tmp_path)
    (file,) = tmp_path.iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    with site.remote(keys=tmp_path) as remote:
        assert first == second == remote.client.key_id
    assert node(script, url=site.url, keys=tmp_path, forget=True) == [first, first]
    assert not file.exists()
    file.write_bytes(b"damaged")
    failure = node(FAIL, url=site.url, options={"keys": tmp_path})
    assert_failed(failure, "format", f"delete the kept key {file.stem}")
    assert file.read_bytes() == b"damaged"


def test_it_retries_and_asks_before_it_sends_again(small, tmp_path):
    once = {"/v1/spec": (503, {"Retry-After": "0"}, b""), "/v1/keys": None, "/v1/jobs": None}

    def alter(method, path, reply):
        return once.pop(path.partition("?")[0], reply)

    script = """
        const stages = [];
        const model = await connect(given.url, { onProgress: (progress) => stages.push(progress) });
        return [await model.predict(given.x), stages];
        """
    x = small.samples[:2]
    with serving(small.model, tmp_path) as site, impostor(relay(site, alter)) as (url, seen):
        y, stages = node(script, url=url, x=x)
    small.assert_close(np.array(y), reference(small.onnx, x))
    keys, request = (body for method, _, body in seen if method == "POST")
    assert seen[-1][1].startswith(f"/v1/jobs/{fingerprint(request)}")
    assert sum(x["stage"] == "retrying" for x in stages) == 3
    sent = [x["done"] for x in stages if x["stage"] == "sending-keys"]
    assert (sent, sent[0], sent[-1]) == (sorted(sent), 0, len(keys))


def test_a_dishonest_server(small, tmp_path):
    earlier = small.server.run(small.client.encrypt(small.samples[:1]))
    cases = {
        "redirect": ("/v1/spec", (307, {"Location": "/v1/other"}, b""), "service", "a redirect"),
        "spec": ("/v1/spec", (200, {}, b"<html>"), "format", "sent no valid spec"),
        "long": ("/v1/jobs", (200, {}, bytes(1 << 21)), "service", "sent over the"),
        "replayed": ("/v1/jobs", (200, {}, earlier), "format", "no reply to this request"),
        "down": ("/v1/info", (502, {}, b"<html>"), "service", "Gave up after 2 attempts"),
        "proxy": ("/v1/keys", (413, {}, b"<html>"), "service", "client_max_body_size"),
        "words": (
            "/v1/info",
            (400, {}, b'{"error":"x","message":"\\u001b[2J"}'),
            "service",
            "?[2J",
        ),
        "endless": ("/v1/jobs", (202, {}, b"{}"), "service", "has not finished in 0.5 s"),
    }
    with serving(small.model, tmp_path) as site:

        def answer(method, path, body):
            case, _, rest = path[1:].partition("/")
            route, reply, *_ = cases[case]
            return reply if f"/{rest}".startswith(route) else relay(site)(method, f"/{rest}", body)

        with impostor(answer) as (url, seen):
            failures = node(
                """
                const tried = async (name) => {
                  const options = { retries: 1, jobTimeout: 0.5 };
                  return (await connect(`${given.url}/${name}`, options)).predict(given.x);
                };
                return Promise.all(given.cases.map((name) => failure(tried(name))));
                """,
                url=url,
                cases=list(cases),
                x=small.samples[:1],
            )
    for failure, (*_, kind, words) in zip(failures, cases.values(), strict=True):
        assert_failed(failure, kind, words)
    assert not any("other" in path for _, path, _ in seen)


def test_a_long_job_is_polled_and_silence_is_a_failure(small, tmp_path, monkeypatch):
    gate, x = Gate(monkeypatch), small.samples[:1]

    def alter(method, path, reply):
        if method == "GET" and path.startswith("/v1/jobs"):
            gate.open()
        return reply

    with serving(small.model, tmp_path) as site, impostor(relay(site, alter)) as (url, seen):
        y = node(PREDICT, url=url, x=x, options={"timeout": 1})
    small.assert_close(np.array(y), reference(small.onnx, x))
    assert jobs_sent(seen) == 1
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert_failed(
            node(FAIL, url=url, options={"timeout": 0.2, "retries": 0}), "service", "silent"
        )
