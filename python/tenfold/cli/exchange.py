"""`tenfold encrypt`, `run` and `decrypt`: a prediction by way of files."""

import time
from pathlib import Path
from typing import Annotated

import typer

import tenfold
from tenfold.cli import kinds, options, outputs, passphrases
from tenfold.cli.display import duration, size
from tenfold.cli.readers.settings import Reading
from tenfold.cli.rows import Rows, kept_at
from tenfold.cli.terminal import about, finish, note, plural
from tenfold.container import Kind
from tenfold.progress import stages

# A request is made in memory.
_MAX_REQUEST_BYTES = 4 << 30
RowsFile = Annotated[
    Path | None,
    typer.Option(
        "--rows", help="The private list of IDs and bad rows.", show_default="in KEY.rows"
    ),
]


@options.with_reading
def encrypt(
    key: options.Key,
    inputs: options.Inputs,
    output: Annotated[Path, options.output("the request")],
    skip_bad_rows: options.SkipBadRows = False,
    rows_file: RowsFile = None,
    passphrase_file: options.PassphraseFile = None,
    as_json: options.Json = False,
    *,
    reading: Reading,
) -> None:
    """Encrypt inputs into a request. IDs and bad rows stay beside the key, for `decrypt`.

    \b
    Examples:
      tenfold encrypt client.key x.npy -o request.bin
      tenfold encrypt client.key visits.csv --id patient -o request.bin
      tenfold encrypt client.key *.jpg --resize crop -o request.bin
    """
    from tenfold.cli.readers import files

    paths = files.expand(inputs)
    outputs.check([output, rows_file], [key, passphrase_file, *paths])
    client = passphrases.opened(key, passphrase_file, Kind.CLIENT)
    with stages("Encrypting", 2) as begin:
        begin("reading")
        batch = files.screened(paths, client.spec, reading, skip=skip_bad_rows)
        rows, good = batch.rows, batch.rows.good()
        _check_size(len(good), client.spec)
        begin(plural(len(good), "sample"))
        request = client.encrypt(batch.take(good))

    request_id = kinds.Head.of(request).envelope().request_id
    lines = [f"Encrypted {plural(len(good), 'sample')} to {output} ({size(len(request))})."]
    # This goes first, so that there is never a request without it.
    if rows_file := _keep(rows, request_id, rows_file, key):
        lines.append(f"Its rows are listed in {rows_file}, which stays with you.")
    outputs.write(output, request)
    found = {"output": output, "samples": len(good), "bytes": len(request), "rows": rows_file}
    finish(as_json, {**found, "bad_rows": rows.bad()}, *lines)


def _keep(rows: Rows, request_id: str, given: Path | None, key: Path) -> Path | None:
    """Every request gets a list, so that `decrypt` can tell when one is lost."""
    path = given or kept_at(key, request_id)
    try:
        if not given:
            path.parent.mkdir(mode=0o700, exist_ok=True)
        outputs.write(path, rows.dumps(request_id), mode=0o600)
    except OSError as error:
        # A key may be on a read-only disk, and plain samples in their order need no list.
        if not (given or rows.ids or rows.faults):
            return None
        raise OSError(f"cannot write {path} ({error.strerror}). Give another --rows.") from None
    return path


def _check_size(samples: int, spec: tenfold.Spec) -> None:
    most = max(_MAX_REQUEST_BYTES // spec.request_bytes, 1) * spec.batch
    if samples > most:
        raise tenfold.ShapeError(
            f"{samples} samples would make a request of over 4 GiB. Give {most} at a time, use "
            "`tenfold predict`, which sends them in parts, or compile with a larger --batch."
        )


def run(
    model: Annotated[Path, typer.Argument(help="What `tenfold compile` wrote.")],
    evaluation_keys: Annotated[Path, typer.Argument(help="From the client's `tenfold keygen`.")],
    request: Annotated[Path, typer.Argument(help="From the client's `tenfold encrypt`.")],
    output: Annotated[Path, options.output("the reply")],
    as_json: options.Json = False,
) -> None:
    """Compute the reply to a request, without seeing what is in either.

    \b
    Example:
      tenfold run model.tenfold client.eval request.bin -o reply.bin
    """
    outputs.check([output], [model, evaluation_keys, request])
    kinds.expect(evaluation_keys, Kind.EVALUATION_KEYS)
    head = kinds.expect(request, Kind.REQUEST)
    compiled = passphrases.opened(model, None, Kind.MODEL, Kind.HIDDEN_MODEL)
    with about(evaluation_keys), stages("Starting", 1) as begin:
        begin("loading keys")
        server = tenfold.Server(compiled, evaluation_keys)
    start = time.perf_counter()
    with about(request):
        reply = server.run(request)
    seconds, samples = time.perf_counter() - start, head.envelope().count
    outputs.write(output, reply)
    finish(
        as_json,
        {"output": output, "samples": samples, "bytes": len(reply), "seconds": seconds},
        f"Answered {plural(samples, 'sample')} in {duration(seconds)}, "
        f"to {output} ({size(len(reply))}).",
    )


def decrypt(
    key: options.Key,
    reply: Annotated[Path, typer.Argument(help="From the server's `tenfold run`.")],
    output: options.Results = None,
    skip_bad_rows: options.SkipBadRows = False,
    spreadsheet: options.Spreadsheet = False,
    rows_file: RowsFile = None,
    passphrase_file: options.PassphraseFile = None,
    as_json: options.Json = False,
) -> None:
    """Decrypt a reply. Never show the result, or an error from here, to the server.

    \b
    Examples:
      tenfold decrypt client.key reply.bin
      tenfold decrypt client.key reply.bin -o y.npy
      tenfold decrypt client.key reply.bin -o scores.csv --spreadsheet
    """
    from tenfold.cli.results import Results, decrypted
    from tenfold.cli.writers import Writer

    writer = Writer(output, as_json=as_json, spreadsheet=spreadsheet)
    head = kinds.expect(reply, Kind.REPLY)
    with about(reply):
        request_id = head.envelope().request_id
    kept = rows_file or kept_at(key, request_id)
    outputs.check([writer.file], [key, reply, kept, passphrase_file])
    client = passphrases.opened(key, passphrase_file, Kind.CLIENT)
    writer.check(client.spec)
    with about(reply):
        flat, refused = decrypted(client, [(0, str(reply))])
    samples = head.envelope().count
    if rows_file or kept.exists():
        rows = Rows.load(kept, request_id, samples)
    else:
        rows = Rows("sample", list(range(samples)))
        note(
            "there is no list of this reply's rows beside the key, so results are in the "
            "request's order, with no IDs or gaps. If `tenfold encrypt` wrote one, give --rows."
        )
    writer.write(Results.of(client.spec, flat, refused, rows, skip=skip_bad_rows))
