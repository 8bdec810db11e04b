"""Three transformers from Hugging Face, compiled unchanged: accuracy, latency, keys and memory.

They are calibrated on SST-2's training sentences and judged on its validation sentences, all cut or
padded to 32 tokens. It needs PyTorch and transformers, and downloads the models.
"""

import argparse
import importlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import tenfold
from harness import (
    Target,
    find_data,
    in_own_process,
    machine,
    peak_memory,
    print_table,
    print_targets,
)

TOKENS, CALIBRATION_SAMPLES = 32, 500
QUERIES, PASSAGES, QUERY_WORDS = 200, 10, 4
COMPILE_SECONDS = 300
FINE_TUNING = Path(__file__).resolve().parents[1] / "examples" / "fine_tune_sentiment.py"
HEADER = ["model", "N", "bits", "bootstraps", "compile", "make keys", "first run", "later runs"]
HEADER += ["keys", "request", "reply", "peak memory"]

Tokens = dict[str, NDArray[np.int64]]


def sentences(name: str) -> list[str]:
    lines = find_data(f"data/sst2_{name}.tsv").read_text("utf-8").splitlines()
    return [line.rpartition("\t")[0] for line in lines]


def alone(texts: list[str]) -> list[Any]:
    return texts


def searches(texts: list[str]) -> list[Any]:
    """Pairs of a query and a passage, ten to a query. A query is some words from the middle of a
    sentence. That sentence is among the passages of every other query, and the rest have no true
    answer, so that their best passage is a close call."""
    random, pairs = np.random.default_rng(0), []
    for number in range(QUERIES):
        source, *others = (texts[i] for i in random.choice(len(texts), PASSAGES + 1, replace=False))
        words = source.split()
        query = " ".join(words[len(words) // 4 :][:QUERY_WORDS])
        pairs += [(query, passage) for passage in [source, *others][number % 2 :][:PASSAGES]]
    return pairs


def same_class(got: Any, wanted: Any) -> Target:
    same = np.mean((got.argmax(axis=1) == wanted.argmax(axis=1)) & ~got.mask.any(axis=1))
    return Target("same class", f"{same:.2%}", "99%", same >= 0.99)


def same_passage(got: Any, wanted: Any) -> Target:
    ours, theirs = (x.reshape(-1, PASSAGES).argmax(axis=1) for x in (got, wanted))
    same = np.mean(ours == theirs)
    return Target("same best passage", f"{same:.1%}", "98%", same >= 0.98)


def least_cosine(got: Any, wanted: Any) -> Target:
    norms = np.linalg.norm(got.data, axis=1) * np.linalg.norm(wanted, axis=1)
    least = ((got * wanted).sum(axis=1) / norms).min()
    return Target("least cosine", f"{least:.5f}", "0.99", least >= 0.99)


class Case(NamedTuple):
    # None for the model that the example fine-tunes.
    source: str | None
    task: str
    inputs: Callable[[list[str]], list[Any]]
    judge: Callable[[Any, Any], Target]
    # The limits that it has: on a run's seconds, and on the bytes of keys and of memory.
    seconds: float | None = None
    keys: float | None = None
    memory: float | None = None


CASES = {
    "bert-tiny": Case(None, "classification", alone, same_class, 60, 1e9, 8 * 2**30),
    "reranker": Case("cross-encoder/ms-marco-TinyBERT-L2-v2", "regression", searches, same_passage),
    "minilm": Case(
        "sentence-transformers/all-MiniLM-L6-v2",
        "regression",
        alone,
        least_cosine,
        seconds=400,
        memory=12 * 2**30,
    ),
}


def embedder(torch: Any, encoder: Any) -> Any:
    """With the mean pooling and the normalising that the model's card prescribes."""

    class Embedder(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.encoder = encoder

        def forward(self, input_ids: Any, attention_mask: Any, token_type_ids: Any) -> Any:
            states = self.encoder(input_ids, attention_mask, token_type_ids)[0]
            kept = attention_mask.unsqueeze(-1).expand(states.size()).float()
            pooled = (states * kept).sum(1) / kept.sum(1).clamp(min=1e-9)
            return torch.nn.functional.normalize(pooled, dim=1)

    return Embedder()


def compile_and_judge(
    name: str, source: str, path: Path, options: argparse.Namespace
) -> tuple[float, list[Target], Tokens]:
    """Saves the model. Returns the seconds that compiling took, and the inputs that it accepts."""
    torch, library = importlib.import_module("torch"), importlib.import_module("transformers")
    torch.set_num_threads(1)
    tenfold.set_num_threads(1)
    case, tokenizer = CASES[name], library.AutoTokenizer.from_pretrained(source)
    if case.judge is least_cosine:
        net = embedder(torch, library.AutoModel.from_pretrained(source)).eval()
    else:
        net = library.AutoModelForSequenceClassification.from_pretrained(source).eval()

    def tokens(texts: list[Any]) -> Tokens:
        shape = {"padding": "max_length", "truncation": True, "max_length": TOKENS}
        return dict(tokenizer(texts, return_tensors="np", **shape))

    train = case.inputs(sentences("train"))
    chosen = np.random.default_rng(0).choice(len(train), CALIBRATION_SAMPLES, replace=False)
    samples, test = (
        tokens([train[i] for i in chosen]),
        tokens(case.inputs(sentences("dev")[: options.judged])),
    )
    memory = options.memory * 2**30 if options.memory else case.memory
    start = time.process_time()
    model = tenfold.compile(net, samples, task=case.task, embeddings="client", memory=memory)
    seconds = time.process_time() - start
    model.save(path)
    print(f"{name}: estimated at {model.report().seconds:.0f} s a run", flush=True)
    with torch.no_grad():
        wanted = net(**{key: torch.tensor(x) for key, x in test.items()})
    wanted, got = getattr(wanted, "logits", wanted).numpy(), model.simulate(test, errors="mask")
    refused = np.ma.getmaskarray(got).any(axis=1)
    got = np.ma.array(got, mask=np.ma.getmaskarray(got))
    error, stated = np.abs(got - wanted).max(), model.spec.outputs[0].error
    targets = [
        case.judge(got, wanted),
        Target("refused", f"{refused.mean():.2%}", "under 0.5%", refused.mean() < 0.005),
        Target("largest error", f"{error:.2g}", f"{stated:.2g}, as stated", error <= stated),
        Target("compiling", f"{seconds:.0f} s", f"{COMPILE_SECONDS} s", seconds <= COMPILE_SECONDS),
    ]
    return seconds, targets, {key: x[~refused] for key, x in test.items()}


def encrypt(name: str, path: Path, inputs: Tokens, count: int) -> tuple[list[str], list[Target]]:
    """Client and server share this process, so its peak memory is that of both."""
    tenfold.set_num_threads(1)
    case, model = CASES[name], tenfold.load(path)
    client, start = tenfold.Client(model.spec), time.process_time()
    client.evaluation_keys(path.with_suffix(".keys"))
    times, errors = [time.process_time() - start], []
    server = tenfold.Server(model, path.with_suffix(".keys"))
    for row in range(count):
        one = {key: x[row : row + 1] for key, x in inputs.items()}
        request, start = client.encrypt(one), time.process_time()
        reply = server.run(request)
        times.append(time.process_time() - start)
        errors.append(np.abs(client.decrypt(reply) - model.simulate(one)).max())
    error, tolerance, peak = max(errors), model.spec.outputs[0].tolerance, peak_memory()
    targets = [Target("from simulation", f"{error:.1e}", f"{tolerance:.1e}", error <= tolerance)]
    for what, value, limit, unit, size in (
        ("slowest run", max(times[1:]), case.seconds, "s", 1),
        ("keys", model.spec.key_bytes, case.keys, "GB", 1e9),
        ("peak memory", peak, case.memory, "GiB", 2**30),
    ):
        if limit:
            shown = f"{value / size:.3g} {unit}", f"{limit / size:.3g} {unit}"
            targets.append(Target(what, *shown, value <= limit))
    later = f"{np.mean(times[2:]):.3g} s" if count > 1 else "not run"
    return [f"{times[0]:.3g} s", f"{times[1]:.3g} s", later, f"{peak / 2**30:.2f} GiB"], targets


def measure(name: str, source: str, options: argparse.Namespace) -> tuple[list[str], list[Target]]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.tenfold")
        count = options.inputs
        seconds, targets, inputs = in_own_process(compile_and_judge, name, source, path, options)
        (*times, peak), more = (
            in_own_process(encrypt, name, path, inputs, count) if count else (["not run"] * 4, [])
        )
        model = tenfold.load(path)
    spec = model.spec
    row = [name, *map(str, (spec.ring_degree, spec.modulus_bits, model.report().bootstraps))]
    sizes = [f"{x / 1e6:,.2f} MB" for x in (spec.key_bytes, spec.request_bytes, spec.reply_bytes)]
    named = [Target(f"{name}: {x.name}", x.measured, x.target, x.met) for x in targets + more]
    return [*row, f"{seconds:.0f} s", *times, *sizes, peak], named


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(CASES)}")
    parser.add_argument("--inputs", type=int, default=3, help="inputs to encrypt")
    parser.add_argument("--fine-tuned", type=Path, help="BERT-tiny's folder, made if it is absent")
    parser.add_argument("--memory", type=float, help="GiB for a server, in place of the targets'")
    parser.add_argument("--judged", type=int, help="validation sentences to use, by default all")
    options = parser.parse_args()
    if unknown := set(options.models) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    names, train = options.models or list(CASES), find_data("data/sst2_train.tsv")
    print(f"{machine()}; one thread, one input a request, {TOKENS} tokens")
    with tempfile.TemporaryDirectory() as directory:
        tuned = options.fine_tuned or Path(directory, "bert-tiny")
        if "bert-tiny" in names and not tuned.exists():
            subprocess.run([sys.executable, FINE_TUNING, train, tuned], check=True)
        measured = [measure(x, CASES[x].source or str(tuned), options) for x in names]
    print_table(HEADER, [row for row, _ in measured])
    print_targets(target for _, targets in measured for target in targets)


if __name__ == "__main__":
    main()
