"""Writes a file of each kind that Tenfold stores, in a folder for this format version.

A set that exists is never written again. For a new kind, add a set and name it:

    python tests/stored/write.py SET...
"""

import argparse
import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import values

import tenfold
import tenfold.tenseal as ts
from tenfold import _native, federated, integers, serve
from tenfold._storage import container

SAMPLES = np.random.default_rng(0).uniform(-1, 1, (32, 2))


def inference(folder: Path) -> None:
    model = tenfold.compile(
        values.network, SAMPLES, input_range=(-1, 1), tolerance=0.01, encrypted_weights=True
    )
    client = tenfold.Client(model.spec)
    model.save(folder / "model")
    model.spec.save(folder / "spec")
    client.save(folder / "client")
    client.save(folder / "client.locked", passphrase=values.PASSPHRASE)
    client.evaluation_keys(folder / "evaluation-keys")
    (folder / "public-key").write_bytes(client.public_key())
    model.encrypt_weights(folder / "public-key").save(folder / "hidden-model")

    # The command also lists the rows, of which the second is bad.
    rows = [f"{name},{a},{b}" for name, (a, b) in zip("acd", values.INPUTS, strict=True)]
    table = "\n".join(["id,x,y", rows[0], "b,?,0", *rows[1:]])
    command = [sys.executable, "-m", "tenfold", "encrypt", "client", "-", "-o", "request"]
    command += ["--rows", "rows.json", "--skip-bad-rows"]
    subprocess.run(command, input=table.encode(), cwd=folder, check=True, capture_output=True)
    server = tenfold.Server(model, folder / "evaluation-keys")
    (folder / "reply").write_bytes(server.run(folder / "request"))


def shareable(folder: Path) -> None:
    """A reply with a stand-in and its note, and a key that has shared it once."""
    model = tenfold.compile(
        lambda x: x @ values.WEIGHTS, values.INPUTS, tolerance=0.01, batch=4, shareable=True
    )
    client = tenfold.Client(model.spec)
    model.save(folder / "model")
    client.save(folder / "client")
    request = client.encrypt(np.insert(values.INPUTS, 1, np.nan, axis=0), errors="mask")
    tenfold.Server(model, client.evaluation_keys()).run(request, folder / "reply")
    client.decrypt(folder / "reply", errors="mask", share=True)


def service(folder: Path) -> None:
    """What a server and its remote client each keep between runs."""
    model = tenfold.compile(lambda x: x @ values.WEIGHTS, values.INPUTS, tolerance=0.01)
    model.save(folder / "model")
    token = serve.add_user(folder / "tokens.txt", "throwaway")
    (folder / "token.txt").write_text(token)
    with (
        serve.Service(folder / "model", port=0, tokens=folder / "tokens.txt") as running,
        serve.RemoteClient(running.url, token=token, keys=folder / "keys") as remote,
    ):
        remote.predict(values.INPUTS)
    (running.store / "tenfold.lock").unlink(missing_ok=True)


def table(folder: Path) -> None:
    """A model with client steps, an activation and its guard, and several samples at a time."""
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    random = np.random.default_rng(0)
    rows = pd.DataFrame({"dose": random.normal(5, 2, 60), "arm": random.choice(list("abc"), 60)})
    outcomes = np.where(rows.dose + 2 * (rows.arm == "b") > 5.5, "high", "low")
    rows.loc[::7, "dose"] = np.nan
    columns = make_column_transformer(
        (OneHotEncoder(), ["arm"]), remainder=make_pipeline(SimpleImputer(), StandardScaler())
    )
    network = MLPClassifier([2], "tanh", solver="lbfgs", alpha=1, random_state=0)
    pipeline = make_pipeline(columns, network).fit(rows, outcomes)
    tenfold.compile(pipeline, rows, tolerance=0.1, batch=4).save(folder / "model")
    known = {
        "rows": rows[:4].astype(object).where(rows[:4].notna(), None).to_numpy().tolist(),
        "probabilities": pipeline.predict_proba(rows[:4]).tolist(),
        "labels": pipeline.predict(rows[:4]).tolist(),
    }
    (folder / "expected.json").write_text(json.dumps(known))


def tensors(folder: Path) -> None:
    """A product of two encrypted values, and a batch that travels in pairs both ways."""
    stacks = SAMPLES.reshape(-1, 2, 2)
    tenfold.compile(values.squared, stacks, input_range=(-1, 1)).save(folder / "product")
    tenfold.compile(values.network, SAMPLES, input_range=(-1, 1)).save(folder / "contraction")
    model = tenfold.compile(values.affine, SAMPLES, input_range=(-1, 1), batch=4096)
    client = tenfold.Client(model.spec)
    model.save(folder / "paired")
    client.save(folder / "client")
    (folder / "request").write_bytes(request := client.encrypt(values.INPUTS))
    tenfold.Server(model, client.evaluation_keys()).run(request, folder / "reply")


def _tree() -> Any:
    from sklearn.tree import DecisionTreeRegressor

    return DecisionTreeRegressor(random_state=0).fit(values.INPUTS, values.LEAVES)


def tree_by_splits(folder: Path) -> None:
    """Written when a request held a column's digits for every 16 splits."""
    tenfold.compile(_tree(), values.INPUTS).save(folder / "private")


def trees(folder: Path) -> None:
    ways: dict[str, dict[str, Any]] = {"private": {}, "batch": {"batch": 512}}
    for name, options in (ways | {"public": {"thresholds": "public"}}).items():
        tenfold.compile(_tree(), values.INPUTS, **options).save(folder / name)


def arrays(folder: Path) -> None:
    real = tenfold.Context(depth=1, precision=8, bound=2)
    real.save(folder / "real-context")
    real.public([1]).save(folder / "real-public")
    x = real.encrypt(values.REALS, batch_axis=0)
    x.save(folder / "real-fresh")
    (x * x).save(folder / "real-square")

    exact = tenfold.ExactContext(depth=1, bound=9, ring_degree=4096)
    exact.save(folder / "exact-context")
    exact.public([]).save(folder / "exact-public")
    n = exact.encrypt(values.WHOLE)
    n.save(folder / "exact-fresh")
    n.sum().save(folder / "exact-sum")

    fixed = tenfold.ExactContext(depth=0, bound=100, decimals=1, ring_degree=4096)
    fixed.save(folder / "decimal-context")
    fixed.encrypt(values.DECIMALS).save(folder / "decimal-fresh")


def tiles(folder: Path) -> None:
    """Under a key that tiles even small arrays: one of those, and a checked view of it."""
    context = tenfold.Context(depth=1, precision=8, bound=2)
    context = context._wrap(context._native.tiling_above(8))
    context.save(folder / "context")
    x = context.encrypt(values.TABLE)
    x.save(folder / "fresh")
    x.within(0.125, 1.5).T.save(folder / "view")


@contextlib.contextmanager
def insecure_ring() -> Iterator[None]:
    _native.use_insecure_test_ring(True)
    try:
        yield
    finally:
        _native.use_insecure_test_ring(False)


def bootstrapping(folder: Path) -> None:
    """Its keys take megabytes even on the insecure ring, so only their outline is kept."""
    tenfold.Context(depth=None, precision=8, bound=1, levels=1).save(folder / "context")
    with insecure_ring():
        context = tenfold.Context(depth=None, precision=12, bound=2, levels=1)
        context.save(folder / "insecure-context")
        x = context.encrypt(values.REALS)
        (x * x).save(folder / "insecure-square")

        _iterated(folder)


def _iterated(folder: Path) -> None:
    model = tenfold.compile(values.iterated, SAMPLES, input_range=(-1, 1), tolerance=0.01)
    client = tenfold.Client(model.spec)
    model.save(folder / "insecure-model")
    client.save(folder / "insecure-client")
    (folder / "insecure-request").write_bytes(client.encrypt(values.INPUTS[:1]))
    (folder / "insecure-keys.txt").write_text(values.outline(client.evaluation_keys()))


def fourier(folder: Path) -> None:
    """Functional bootstraps and a projected request; then a reply in a small ring."""
    with insecure_ring():
        _iterated(folder)
    model = tenfold.compile(values.high_power, SAMPLES, input_range=(-1, 1))
    client = tenfold.Client(model.spec)
    model.save(folder / "model")
    client.save(folder / "client")
    (folder / "request").write_bytes(request := client.encrypt(values.INPUTS[:1]))
    (folder / "reply").write_bytes(tenfold.Server(model, client.evaluation_keys()).run(request))


def _encrypt_updates(key: federated.SharedKey | federated.ThresholdKey) -> list[bytes]:
    pairs = enumerate(zip(values.UPDATES, values.UPDATE_WEIGHTS, strict=True))
    return [key.encrypt(u, round=1, client=n, weight=weight) for n, (u, weight) in pairs]


def shared(folder: Path) -> None:
    key = federated.SharedKey(clients=2, max_weight=4)
    key.save(folder / "key")
    updates = _encrypt_updates(key)
    (folder / "update-0").write_bytes(updates[0])
    (folder / "sum").write_bytes(federated.aggregate(updates))
    (folder / "sum-expanded").write_bytes(federated.aggregate(updates, expand=True))


def threshold(folder: Path) -> None:
    """The set `threshold` is from before shares were masked, and `threshold-masked` from after."""
    parties = [federated.Party(n, parties=2, threshold=2, bits=8, max_weight=4) for n in (0, 1)]
    parties[0].save(folder / "party-0")
    hellos = [party.hello() for party in parties]
    deals = [party.deal(hellos) for party in parties]
    keys = [party.finish(deals) for party in parties]
    # Saved before it answers, so that only the ledger beside it knows of the answer.
    keys[1].save(folder / "key-1")
    keys[1].public().save(folder / "public")
    total = federated.aggregate(_encrypt_updates(keys[0]))
    (folder / "sum").write_bytes(total)
    shares = [key.share(total, [0, 1]) for key in keys]
    for name, messages in {"hello": hellos, "deal": deals, "share": shares}.items():
        for number, message in enumerate(messages):
            (folder / f"{name}-{number}").write_bytes(message)


def two_of_three(folder: Path) -> None:
    """Written before shares were masked."""
    keys = federated.ThresholdKey.simulate(3, 2, bits=8, max_weight=4, min_clients=2)
    total = federated.aggregate(_encrypt_updates(keys[0]))
    keys[0].save(folder / "key-0")
    (folder / "sum").write_bytes(total)
    (folder / "share-2").write_bytes(keys[2].share(total, [0, 2]))


def whole_numbers(folder: Path) -> None:
    key = integers.ClientKey()
    key.save(folder / "client-key")
    for dtype, value in values.INTEGERS.items():
        key.encrypt(value, dtype=dtype).save(folder / dtype)
    signed = key.encrypt(values.SIGNED, bits=8)
    signed.save(folder / "signed")
    (signed.sum() * 4).save(folder / "computed")

    # About the smallest server key that bootstraps. A failure would come from the noise of these
    # very files, so it shows at once or never.
    small = integers.ClientKey(integers.find_parameters(128, 2, 1, 2**-10))
    small.save(folder / "small-client-key")
    small.server_key().save(folder / "small-server-key")
    small.encrypt([0, 1, 2, 3], dtype="message").save(folder / "small-messages")


def tenseal(folder: Path) -> None:
    ckks = ts.context(ts.SCHEME_TYPE.CKKS, 4096, coeff_mod_bit_sizes=[38, 30, 38])
    ckks.global_scale = 2**30
    bfv = ts.context(ts.SCHEME_TYPE.BFV, 4096, 40961, [40, 40])
    files = {
        "ckks-context": ckks.serialize(save_secret_key=True),
        "ckks-public": ckks.serialize(),
        "ckks-vector": ts.ckks_vector(ckks, values.REALS[0]).serialize(),
        "ckks-tensor": ts.ckks_tensor(ckks, values.REALS[:, :1], batch=True).serialize(),
        "bfv-context": bfv.serialize(save_secret_key=True),
        "bfv-vector": ts.bfv_vector(bfv, values.WHOLE).serialize(),
        "bfv-tensor": ts.bfv_tensor(bfv, values.WHOLE[:, None], batch=True).serialize(),
        "plain-tensor": ts.plain_tensor(values.REALS).serialize(),
    }
    for name, data in files.items():
        (folder / name).write_bytes(data)


def search(folder: Path) -> None:
    context = tenfold.SearchContext(2)
    records = context.encrypt(values.EMBEDDINGS, {"id": np.array(values.PAYLOAD, np.uint8)})
    query = context.encrypt_query(values.QUERY)
    context.save(folder / "context")
    records.save(folder / "records")
    query.save(folder / "query")
    records.fetch(query, 0.8).save(folder / "reply")
    # Its keys would take 40 MB, and lie as an array's do.
    keyless = tenfold.load(folder / "query")._array.context
    tenfold.SearchContext._wrap(2, keyless).save(folder / "public-without-keys")


def study(folder: Path) -> None:
    key, agreed = federated.SharedKey(clients=2), federated.Study(values.RANGES, target="b")
    key.save(folder / "key")
    (folder / "update").write_bytes(
        agreed.encrypt(dict(zip("ab", values.INPUTS.T, strict=True)), key)
    )


def table_queries(folder: Path) -> None:
    with insecure_ring():
        context = tenfold.TableContext(values.RECORDS, depth=3)
        context.save(folder / "insecure-context")
        context.public().save(folder / "insecure-public")
        table = context.encrypt(values.RECORDS)
        table.save(folder / "insecure-table")
        table.groupby("ward")["dose"].agg(["mean", "median"]).save(folder / "insecure-result")


SETS = {
    "search": search,
    "study": study,
    "inference": inference,
    "shareable": shareable,
    "service": service,
    "table": table,
    "tensors": tensors,
    "tree-by-splits": tree_by_splits,
    "trees": trees,
    "arrays": arrays,
    "tiles": tiles,
    "bootstrapping": bootstrapping,
    "fourier": fourier,
    "shared": shared,
    "threshold": threshold,
    "threshold-masked": threshold,
    "threshold-2-of-3": two_of_three,
    "integers": whole_numbers,
    "tenseal": tenseal,
    "table-queries": table_queries,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes stored files, and replaces none.")
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"of {', '.join(SETS)}; default all")
    names = parser.parse_args().sets or list(SETS)
    root = Path(__file__).parent / str(container.VERSION)
    for name in names:
        if name not in SETS:
            parser.error(f"there is no set {name}")
        if (root / name).exists():
            parser.error(f"{root / name} exists, and stored files never change. Add a new set.")
    for name in names:
        with tempfile.TemporaryDirectory() as draft:
            SETS[name](Path(draft))
            shutil.copytree(draft, root / name)


if __name__ == "__main__":
    main()
