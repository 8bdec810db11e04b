"""Files that earlier releases wrote still load, and still compute. See stored/README.md."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stored import values

import tenfold
import tenfold.tenseal as ts
from commands import ok, read_csv
from estimators import encrypted
from paths import STORED
from tenfold import federated, integers
from tenfold._storage import container
from tenfold._storage.container import Kind
from tenfold.serve import RemoteClient, Service
from threshold_algebra import set_up
from updates import assert_mean


@pytest.fixture(params=sorted(path.name for path in STORED.glob("[0-9]*")))
def enter(request, tmp_path, monkeypatch):
    """Makes a copy of one set the working folder, since ledgers and key stores get written to."""

    def enter(name):
        monkeypatch.chdir(shutil.copytree(STORED / request.param / name, tmp_path / name))

    return enter


def test_every_kind_has_a_file_in_this_version():
    """test_cli.py holds `Kind` to the core's list."""
    files = [path for path in (STORED / str(container.VERSION)).rglob("*") if path.is_file()]
    headers = set(filter(None, (container.read_header(path.read_bytes()) for path in files)))
    assert {header.version for header in headers} == {container.VERSION}
    assert {header.code for header in headers if not header.locked} == set(Kind)
    assert any(header.locked for header in headers)


def test_the_writer_replaces_nothing(tmp_path):
    for script in STORED.glob("*.py"):
        shutil.copy(script, tmp_path)
    (existing := tmp_path / str(container.VERSION) / "arrays").mkdir(parents=True)
    run = subprocess.run([sys.executable, tmp_path / "write.py"], capture_output=True, text=True)
    assert run.returncode
    assert "never change" in run.stderr
    assert list(existing.parent.rglob("*")) == [existing]


def test_records_answer_their_query(enter):
    enter("search")
    context, query = tenfold.load("context"), tenfold.load("query")
    records = tenfold.load("records", context).append(context.encrypt([[0, 1]], {"id": [9]}))
    assert context.decrypt(records.count(context.encrypt_query(values.QUERY), 0.8)) == 2
    for reply in (tenfold.load("reply"), records.fetch(query, 0.8)):
        assert context.decrypt(reply)["id"].to_dict() == {0: 7, 2: 255}
    assert len(tenfold.load("records", tenfold.load("public-without-keys"))) == 3


def test_an_update_of_a_study_adds_to_a_new_one(enter):
    enter("study")
    key, study = tenfold.load("key"), federated.Study(values.RANGES, target="b")
    total = federated.aggregate(["update", study.encrypt({"a": [1], "b": [2]}, key)])
    pooled, found = np.vstack([values.INPUTS, [1, 2]]), study.decrypt(total, key)
    assert_allclose(found.cov(), np.cov(pooled.T))
    assert_allclose(found.regression().coef_, np.polyfit(*pooled.T, 1)[:1])


def test_a_model_answers_its_request(enter):
    enter("inference")
    model, client = tenfold.load("model"), tenfold.load("client")
    assert tenfold.load("spec").to_bytes() == model.spec.to_bytes() == client.spec.to_bytes()
    server = tenfold.Server(model, "evaluation-keys")
    replies = [
        "reply",
        server.run("request"),
        server.run(client.encrypt(values.INPUTS)),
        tenfold.Server(model, client.evaluation_keys()).run("request"),
        tenfold.Server("hidden-model", "evaluation-keys").run("request"),
        tenfold.Server(model.encrypt_weights("public-key"), "evaluation-keys").run("request"),
    ]
    for reply in replies:
        assert_allclose(client.decrypt(reply), values.network(values.INPUTS), rtol=0, atol=0.01)


def test_a_locked_key_and_a_list_of_rows_open_a_reply(enter, monkeypatch):
    enter("inference")
    monkeypatch.setenv("TENFOLD_PASSPHRASE", values.PASSPHRASE)
    ok("decrypt", "client.locked", "reply", "--rows", "rows.json", "-o", "y.csv")
    _, first, bad, *others = read_csv(Path("y.csv"))
    assert [row[0] for row in (first, bad, *others)] == list("abcd")
    assert "row 3, column 'x' is not a number" in bad[-1]
    results = np.array([row[1:3] for row in (first, *others)], float)
    assert_allclose(results, values.network(values.INPUTS), rtol=0, atol=0.01)


def test_a_key_knows_its_stand_ins_and_what_it_has_shared(enter):
    enter("shareable")
    client = tenfold.load("client")
    assert client.spec.to_bytes() == tenfold.load("model").spec.to_bytes()
    assert client.shares_left == 1023
    results = client.decrypt("reply", errors="mask", share=True)
    assert results.mask.any(axis=1).tolist() == [False, True, False, False]
    assert_allclose(results[[0, 2, 3]], values.INPUTS @ values.WEIGHTS, rtol=0, atol=0.01)
    assert client.shares_left == 1022


def test_a_service_and_its_client_find_their_keys_again(enter, monkeypatch):
    enter("service")
    monkeypatch.delattr(tenfold.Client, "evaluation_keys")
    with (
        Service("model", port=0, tokens="tokens.txt") as service,
        RemoteClient(service.url, token=Path("token.txt").read_text(), keys="keys") as remote,
    ):
        results = remote.predict(values.INPUTS)
    assert_allclose(results, values.INPUTS @ values.WEIGHTS, rtol=0, atol=0.01)


def test_a_model_of_a_table_keeps_its_client_steps(enter):
    enter("table")
    model, known = tenfold.load("model"), json.loads(Path("expected.json").read_text())
    client = tenfold.Client(model.spec)
    request = client.encrypt(np.array(known["rows"], object))
    results = client.decrypt(tenfold.Server(model, client.evaluation_keys()).run(request))
    assert model.spec.columns == ("dose", "arm")
    assert_allclose(results, known["probabilities"], rtol=0, atol=0.03)
    assert model.spec.labels(results).tolist() == known["labels"]


def test_contractions_products_and_pairs(enter):
    enter("tensors")
    stack, client = values.WEIGHTS[None], tenfold.load("client")
    assert_allclose(encrypted(tenfold.load("product"), stack), stack @ stack, rtol=0, atol=0.01)
    results = encrypted(tenfold.load("contraction"), values.INPUTS)
    assert_allclose(results, values.network(values.INPUTS), rtol=0, atol=0.01)
    for reply in ("reply", tenfold.Server("paired", client.evaluation_keys()).run("request")):
        assert_allclose(client.decrypt(reply), values.affine(values.INPUTS), rtol=0, atol=0.01)


@pytest.mark.parametrize("name", ["tree-by-splits", "trees"])
def test_trees(enter, name):
    enter(name)
    results = [encrypted(tenfold.load(path), values.INPUTS) for path in Path().iterdir()]
    assert_allclose(results, [values.LEAVES] * (3 if name == "trees" else 1), rtol=0, atol=0.01)


def test_real_arrays(enter):
    enter("arrays")
    context, public = tenfold.load("real-context"), tenfold.load("real-public")
    x, plain = tenfold.load("real-fresh", public), values.REALS
    # The public key, and those to relinearise and rotate.
    pair = public.encrypt(plain[0, :2])
    for array, expected in [
        (x, plain),
        (tenfold.load("real-square", public), plain**2),
        (x * x, plain**2),
        (pair.sum(), plain[0, :2].sum()),
    ]:
        assert_allclose(context.decrypt(array), expected, rtol=0, atol=2**-6)


def test_tiled_arrays(enter):
    enter("tiles")
    context, plain = tenfold.load("context"), values.TABLE
    x, view = (tenfold.load(name, context) for name in ("fresh", "view"))
    total = view.T + x + context.encrypt(plain)
    assert (total.depth, total.checks, x._packing.has_gaps) == (1, 1, True)
    for array, expected in [(view, plain.T), (total / 3, plain), (x.mean(1), plain.mean(1))]:
        assert_allclose(context.decrypt(array), expected, rtol=0, atol=2**-6)


def test_exact_arrays(enter):
    enter("arrays")
    context, public = tenfold.load("exact-context"), tenfold.load("exact-public")
    n = tenfold.load("exact-fresh", public)
    assert_array_equal(context.decrypt(n * n), values.WHOLE**2)
    assert_array_equal(context.decrypt(n + public.encrypt(values.WHOLE)), 2 * values.WHOLE)
    assert context.decrypt(tenfold.load("exact-sum", context)) == values.WHOLE.sum()
    fixed = tenfold.load("decimal-context")
    assert_array_equal(fixed.decrypt(tenfold.load("decimal-fresh", fixed)), values.DECIMALS)


def test_a_secure_context_that_bootstraps(enter):
    enter("bootstrapping")
    context = tenfold.load("context")
    assert (context.depth, context.ring_degree) == (None, 65536)
    assert_allclose(context.decrypt(context.encrypt(values.BIAS)), values.BIAS, rtol=0, atol=2**-8)


@pytest.mark.usefixtures("tiny_ring")
def test_recipes_still_bootstrap_with_keys_of_the_same_outline(enter):
    enter("bootstrapping")
    context = tenfold.load("insecure-context")
    fresh = tenfold.load("insecure-square", context).bootstrap()
    assert_allclose(context.decrypt(fresh), values.REALS**2, rtol=0, atol=2**-9)
    client = tenfold.load("insecure-client")
    keys = client.evaluation_keys()
    assert values.outline(keys) == Path("insecure-keys.txt").read_text()
    results = client.decrypt(tenfold.Server("insecure-model", keys).run("insecure-request"))
    assert_allclose(results, values.iterated(values.INPUTS[:1]), rtol=0, atol=0.01)


@pytest.mark.usefixtures("tiny_ring")
def test_a_functional_bootstrap_still_runs_with_keys_of_the_same_outline(enter):
    enter("fourier")
    client = tenfold.load("insecure-client")
    keys = client.evaluation_keys()
    assert values.outline(keys) == Path("insecure-keys.txt").read_text()
    results = client.decrypt(tenfold.Server("insecure-model", keys).run("insecure-request"))
    assert_allclose(results, values.iterated(values.INPUTS[:1]), rtol=0, atol=0.01)


def test_a_projected_request_and_a_reply_in_a_small_ring(enter):
    enter("fourier")
    client, wanted = tenfold.load("client"), values.high_power(values.INPUTS[:1])
    again = tenfold.Server("model", client.evaluation_keys()).run("request")
    for reply in ("reply", again):
        assert_allclose(client.decrypt(reply), wanted, rtol=0, atol=client.spec.outputs[0].error)


def test_a_shared_key_opens_its_sums(enter):
    enter("shared")
    key = tenfold.load("key")
    second = key.encrypt(values.UPDATES[1], round=1, client=1, weight=values.UPDATE_WEIGHTS[1])
    for total in ("sum", "sum-expanded", federated.aggregate(["update-0", second])):
        assert_mean(key.decrypt(total), values.UPDATES, key, values.UPDATE_WEIGHTS)


@pytest.mark.filterwarnings("error::tenfold.SecurityWarning")
@pytest.mark.parametrize("name", ["threshold", "threshold-masked"])
def test_a_threshold_key_opens_sums_and_keeps_to_its_ledger(enter, name):
    enter(name)
    party, second, public = map(tenfold.load, ["party-0", "key-1", "public"])
    mean = public.decrypt("sum", ["share-0", "share-1"])
    assert_mean(mean, values.UPDATES, public, values.UPDATE_WEIGHTS)
    with pytest.raises(tenfold.SecurityError, match="already"):
        second.share("sum", [0, 1])

    first = party.finish(["deal-0", "deal-1"])
    assert (first.fingerprint, first.masked) == (public.fingerprint, name != "threshold")
    total = federated.aggregate(public.encrypt(update, round=2) for update in values.UPDATES)
    shares = [key.share(total, [0, 1]) for key in (first, second)]
    assert_mean(public.decrypt(total, shares), values.UPDATES, public)
    # Deals only go together if they come from the same hellos.
    assert party.finish([party.deal(["hello-0", "hello-1"]), "deal-1"]).parties == 2


def test_an_unmasked_key_with_parties_to_spare_warns_and_works_and_rotates(enter):
    enter("threshold-2-of-3")
    with pytest.warns(tenfold.SecurityWarning, match="must be rotated") as caught:
        key = tenfold.load("key-0")
    with pytest.warns(tenfold.SecurityWarning, match="must be rotated") as again:
        share = key.share("sum", [0, 2])
    assert {caught[0].filename, again[0].filename} == {__file__}
    assert_mean(key.decrypt("sum", [share, "share-2"]), values.UPDATES, key, values.UPDATE_WEIGHTS)
    settings = {"parties": 3, "threshold": 2, "bits": 8, "max_weight": 4, "min_clients": 2}
    parties = [key.rotate(), *(federated.Party(me, **settings) for me in (1, 2))]
    assert all(new.masked for new in set_up(parties)[2])


def test_integers_of_every_form(enter):
    enter("integers")
    key = tenfold.load("client-key")
    for name, value in {**values.INTEGERS, "computed": 4 * sum(values.SIGNED)}.items():
        assert key.decrypt(tenfold.load(name, key)) == value
    assert key.decrypt(tenfold.load("signed", key)).tolist() == values.SIGNED


def test_an_integer_server_key_bootstraps(enter):
    enter("integers")
    messages = tenfold.load("small-messages", tenfold.load("small-server-key"))
    with integers.count() as cost:
        found = integers.lookup(messages, [2, 0, 3, 1])
    assert cost.bootstraps == 4
    assert tenfold.load("small-client-key").decrypt(found).tolist() == [2, 0, 3, 1]


def test_tenseals_bytes(enter):
    enter("tenseal")
    data = {path.name: path.read_bytes() for path in Path().iterdir()}
    ckks, public, bfv = (
        ts.context_from(data[name]) for name in ("ckks-context", "ckks-public", "bfv-context")
    )
    x, key = ts.ckks_vector_from(public, data["ckks-vector"]), ckks.secret_key()
    product = x * ts.ckks_vector(public, values.REALS[1])
    assert_allclose(product.decrypt(key), values.REALS.prod(axis=0), rtol=0, atol=1e-3)
    tensor = ts.ckks_tensor_from(ckks, data["ckks-tensor"])
    assert_allclose(tensor.decrypt().tolist(), values.REALS[:, :1], rtol=0, atol=1e-3)
    assert ts.bfv_vector_from(bfv, data["bfv-vector"]).decrypt() == values.WHOLE.tolist()
    tensor = ts.bfv_tensor_from(bfv, data["bfv-tensor"])
    assert tensor.decrypt().tolist() == values.WHOLE[:, None].tolist()
    assert ts.plain_tensor_from(data["plain-tensor"]).tolist() == values.REALS.tolist()


def test_a_table_answers_queries(enter, tiny_ring):
    enter("table-queries")
    context = tenfold.load("insecure-context")
    table = tenfold.load("insecure-table", tenfold.load("insecure-public"))
    assert context.decrypt(table[table["dose"] > 0.3]["dose"].sum()) == 2
    assert context.decrypt(context.encrypt(values.RECORDS).append(table)["dose"].count()) == 6
    assert_allclose(context.decrypt(tenfold.load("insecure-result")), [[0.35, 0.35], [1.5, 1.5]])
