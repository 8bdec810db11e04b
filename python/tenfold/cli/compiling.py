"""`tenfold compile` and `tenfold encrypt-weights`: what a model's owner runs."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

import tenfold
from tenfold._storage.container import Kind
from tenfold.cli import kinds, options, outputs, passphrases
from tenfold.cli.readers.settings import Reading
from tenfold.cli.terminal import about, finish


class Task(str, Enum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


class Thresholds(str, Enum):
    PRIVATE = "private"
    PUBLIC = "public"


class Embeddings(str, Enum):
    CLIENT = "client"
    SERVER = "server"


@options.with_reading
def compile(
    model: Annotated[
        Path, typer.Argument(help="An ONNX file, or what XGBoost, LightGBM or CatBoost saved.")
    ],
    samples: Annotated[
        Path,
        typer.Option(help="Typical inputs: a table, a .npy or .npz file, or a folder of images."),
    ],
    output: Annotated[Path, options.output("the compiled model")],
    spec: Annotated[
        Path | None, typer.Option(help="Also write the spec, which clients need, here.")
    ] = None,
    input_range: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LOW HIGH", help="What inputs may hold.", show_default="the samples'"),
    ] = None,
    task: Annotated[
        Task | None, typer.Option(help="What the outputs are for.", show_default="a guess")
    ] = None,
    tolerance: Annotated[float | None, typer.Option(help="The largest error of an output.")] = None,
    agreement: Annotated[
        float | None, typer.Option(help="The least share of inputs that keep their class.")
    ] = None,
    batch: Annotated[int, typer.Option(help="Samples that share ciphertexts, for throughput.")] = 1,
    encrypted_weights: Annotated[
        bool, typer.Option("--encrypted-weights", help="Make room for `tenfold encrypt-weights`.")
    ] = False,
    memory: Annotated[
        float | None,
        typer.Option(metavar="GIB", help="What a server may take.", show_default="this machine's"),
    ] = None,
    security: Annotated[
        int, typer.Option(metavar="BITS", help="The level of security: 128, 192 or 256.")
    ] = 128,
    shareable: Annotated[
        bool, typer.Option("--shareable", help="Make room for `tenfold decrypt --share`.")
    ] = False,
    thresholds: Annotated[
        Thresholds,
        typer.Option(help="Whether clients may know where trees split. Public is faster."),
    ] = Thresholds.PRIVATE,
    patience: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="Refuse to start if it would take longer.",
            show_default="4 hours",
        ),
    ] = None,
    embeddings: Annotated[
        Embeddings | None,
        typer.Option(
            help="Who looks up embedding tables. Clients then know them.",
            show_default="the server, up to 4,096 rows",
        ),
    ] = None,
    tokenizer: Annotated[
        Path | None, typer.Option(help="A tokenizer.json, with which the model takes text.")
    ] = None,
    max_length: Annotated[
        int | None,
        typer.Option(help="The most tokens of a text.", show_default="the longest sample's"),
    ] = None,
    as_json: options.Json = False,
    *,
    reading: Reading,
) -> None:
    """Compile an ONNX model or boosted trees for encrypted inputs.

    The header of a table of samples names the model's columns.

    \b
    Examples:
      tenfold compile net.onnx --samples samples.npy -o model.tenfold
      tenfold compile net.onnx --samples train.csv --ignore target \\
          --task regression --batch 256 -o model.tenfold --spec model.spec
      tenfold compile xgb.json --samples train.parquet --thresholds public -o model.tenfold
      tenfold compile net.onnx --samples photos/ --pixels 0 1 -o model.tenfold
      tenfold compile bert.onnx --samples reviews.txt --tokenizer tokenizer.json \\
          --max-length 32 --embeddings client -o model.tenfold
    """
    from tenfold.cli import facts
    from tenfold.cli.readers import files
    from tenfold.cli.readers.samples import ModelFile

    source, paths = ModelFile(model), files.expand([samples])
    outputs.check([output, spec], [*source.files, *paths, tokenizer])
    compiled = tenfold.compile(
        source.model,
        source.samples(paths, reading, takes_text=tokenizer is not None),
        input_range=input_range,
        tolerance=tolerance,
        agreement=agreement,
        batch=batch,
        encrypted_weights=encrypted_weights,
        memory=None if memory is None else memory * 2**30,
        task=task.value if task else None,
        security=security,
        shareable=shareable,
        thresholds=thresholds.value,
        patience=patience,
        embeddings=embeddings.value if embeddings else None,
        tokenizer=tokenizer,
        max_length=max_length,
    )
    # If the disk fills, an old model and its spec both stay.
    with outputs.saving(output) as draft:
        compiled.save(draft)
        if spec:
            outputs.save(spec, compiled.spec.save)
    found, lines = facts.of_model(compiled)
    # Compiling has just given each caution as a note.
    lines = [line for line in lines if not line.startswith("Caution ")]
    written = f"Wrote the model to {output}" + (f", and its spec to {spec}." if spec else ".")
    finish(as_json, {"output": output, "spec": spec, **found}, *lines, "", written)


def encrypt_weights(
    model: Annotated[Path, typer.Argument(help="A model compiled with --encrypted-weights.")],
    public_key: Annotated[Path, typer.Argument(help="From `tenfold keygen --public-key`.")],
    output: Annotated[Path, options.output("the host's copy")],
    as_json: options.Json = False,
) -> None:
    """Make a copy of a model whose weights its host cannot read, for one client.

    \b
    Example:
      tenfold encrypt-weights model.tenfold client.public -o hosted.tenfold
    """
    outputs.check([output], [model, public_key])
    kinds.expect(public_key, Kind.PUBLIC_KEY)
    compiled = passphrases.opened(model, None, Kind.MODEL)
    with about(public_key):
        hosted = compiled.encrypt_weights(public_key)
    outputs.save(output, hosted.save)
    text = f"Wrote {output}. Give it to the host, and never to the client, whose key opens it."
    finish(as_json, {"output": output}, text)
