"""`tenfold encrypt`, `run` and `decrypt`: a prediction by way of files."""

import math
import time
from pathlib import Path
from typing import Annotated

import typer

from tenfold._storage.container import Kind
from tenfold._util.progress import stages
from tenfold.cli import kinds, options, outputs, passphrases
from tenfold.cli.display import duration, size
from tenfold.cli.readers.settings import Reading
from tenfold.cli.rows import Rows, kept_at
from tenfold.cli.terminal import about, finish, note, plural
from tenfold.model import batching
from tenfold.model.inference import Server
from tenfold.model.spec import Spec

RowsFile = Annotated[
    Path | None,
    typer.Option(
        "--rows", help="The private list of IDs and bad rows.", show_default="in KEY.rows"
    ),
]


@options.with_reading
def encrypt(
    key: options.Key,
    inputs: options.Inputs = None,
    *,
    output: Annotated[Path, options.output("the request")],
    text: options.Texts = None,
    skip_bad_rows: options.SkipBadRows = False,
    rows_file: RowsFile = None,
    passphrase_file: options.PassphraseFile = None,
    as_json: options.Json = False,
    reading: Reading,
) -> None:
    """Encrypt inputs into a request. IDs and bad rows stay beside the key, for `decrypt`.

    \b
    Examples:
      tenfold encrypt client.key x.npy -o request.bin
      tenfold encrypt client.key visits.xlsx --id patient -o request.bin
      tenfold encrypt client.key *.jpg --resize crop -o request.bin
    """
    from tenfold.cli.readers import files

    paths = files.named(inputs, text)
    outputs.check([output, rows_file], [key, passphrase_file, *paths])
    client = passphrases.opened(key, passphrase_file, Kind.CLIENT)
    with stages("Encrypting", 2) as begin:
        begin("reading")
        batch, flat = files.screened(paths, text, client.spec, reading, skip=skip_bad_rows)
        rows, count = batch.rows, len(batch.rows.numbers)
        batching.advise(client.spec, count)
        outputs.check_room(
            output, _groups(client.spec, count) * client.spec.request_bytes, "the request"
        )
        begin(plural(count, "sample"))
        with outputs.saving(output) as draft:
            # A note of stand-ins would show the server that --skip-bad-rows was given.
            client._encrypt_flat(flat, draft, mask=True, note=False)
            request_id, length = kinds.Head.of(draft).envelope().request_id, draft.stat().st_size
            # This goes first, so that there is never a request without it.
            rows_file = _keep(rows, request_id, rows_file, key, skip=skip_bad_rows)

    good, stand_ins = len(rows.good()), len(rows.faults)
    held = plural(good, "sample") + f" and {plural(stand_ins, 'stand-in')}" * bool(stand_ins)
    lines = [f"Encrypted {held} to {output} ({size(length)})."]
    if rows_file:
        lines.append(f"Its rows are listed in {rows_file}, which stays with you.")
    if not good:
        note(f"no {rows.unit} can be used. To hold the request back would tell the server that.")
    found = {"output": output, "samples": good, "bytes": length, "rows": rows_file}
    finish(as_json, {**found, "stand_ins": stand_ins, "bad_rows": rows.bad()}, *lines)


def _keep(rows: Rows, request_id: str, given: Path | None, key: Path, *, skip: bool) -> Path | None:
    """Every request gets a list, so that `decrypt` can tell when one is lost."""
    path = given or kept_at(key, request_id)
    try:
        if not given:
            path.parent.mkdir(mode=0o700, exist_ok=True)
        outputs.write(path, rows.dumps(request_id), mode=0o600)
    except OSError as error:
        # A key may be on a read-only disk, and plain samples in their order need no list. Whether
        # a request is made must not depend on whether any row is bad, so `skip` stands for that.
        if not (given or rows.ids or skip):
            return None
        raise OSError(f"cannot write {path} ({error.strerror}). Give another --rows.") from None
    return path


def _groups(spec: Spec, samples: int) -> int:
    return math.ceil(samples / spec.batch)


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
    with about(request):
        samples = head.envelope().count
    outputs.check_room(
        output, _groups(compiled.spec, samples) * compiled.spec.reply_bytes, "the reply"
    )
    with about(evaluation_keys), stages("Starting", 1) as begin:
        begin("loading keys")
        server = Server(compiled, evaluation_keys)
    start = time.perf_counter()
    with outputs.saving(output) as draft, about(request):
        server.run(request, draft)
    seconds, length = time.perf_counter() - start, output.stat().st_size
    finish(
        as_json,
        {"output": output, "samples": samples, "bytes": length, "seconds": seconds},
        f"Answered {plural(samples, 'sample')} in {duration(seconds)}, "
        f"to {output} ({size(length)}).",
    )


def decrypt(
    key: options.Key,
    reply: Annotated[Path, typer.Argument(help="From the server's `tenfold run`.")],
    output: options.Results = None,
    skip_bad_rows: options.SkipBadRows = False,
    spreadsheet: options.Spreadsheet = False,
    names: options.ColumnNames = None,
    share: options.Share = False,
    rows_file: RowsFile = None,
    passphrase_file: options.PassphraseFile = None,
    as_json: options.Json = False,
) -> None:
    """Decrypt a reply. Never show the server an error from here, or a result without --share.

    \b
    Examples:
      tenfold decrypt client.key reply.bin
      tenfold decrypt client.key reply.bin -o y.npy
      tenfold decrypt client.key reply.bin -o scores.xlsx
      tenfold decrypt client.key reply.bin -o scores.csv --share
    """
    from tenfold.cli.results import Results
    from tenfold.cli.writers import Writer

    writer = Writer(output, as_json=as_json, spreadsheet=spreadsheet, names=names)
    head = kinds.expect(reply, Kind.REPLY)
    with about(reply):
        request_id = head.envelope().request_id
    kept = rows_file or kept_at(key, request_id)
    outputs.check([writer.file], [key, reply, kept, passphrase_file])
    client = passphrases.opened(key, passphrase_file, Kind.CLIENT)
    writer.check(client.spec)
    samples = head.envelope().count
    writer.check_room(client.spec, samples)
    if rows_file or kept.exists():
        rows = Rows.load(kept, request_id, samples)
    else:
        rows = Rows("sample", list(range(samples)))
        note(
            "there is no list of this reply's rows beside the key, so any results are in the "
            "request's order, with no IDs. If `tenfold encrypt` wrote one, give --rows."
        )
    writer.check_rows(client.spec, rows)
    stand_ins = [sample for sample, row in enumerate(rows.sent(samples)) if row in rows.faults]
    with about(reply):
        flat, refused = client._decrypt_flat(reply, stand_ins=stand_ins, share=share)
    writer.write(Results.of(client.spec, flat, refused, rows, skip=skip_bad_rows))
