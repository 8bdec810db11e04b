"""`tenfold predict`: a prediction from a running `tenfold serve`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import tenfold
from tenfold.cli import options, outputs, passphrases
from tenfold.cli.readers.settings import Reading
from tenfold.cli.terminal import note
from tenfold.locking import is_locked

if TYPE_CHECKING:
    from tenfold.serve import RemoteClient

_TOKEN = "TENFOLD_TOKEN"


def _key_files(kept: Path) -> list[Path]:
    return list(kept.glob("*.key")) if kept.is_dir() else [kept]


@options.with_reading
def predict(
    url: Annotated[str, typer.Argument(help="Where `tenfold serve` listens.")],
    inputs: options.Inputs,
    output: options.Results = None,
    skip_bad_rows: options.SkipBadRows = False,
    spreadsheet: options.Spreadsheet = False,
    keys: Annotated[
        Path | None,
        typer.Option(
            envvar="TENFOLD_KEYS",
            help="A secret key, or a folder that keeps one for each model.",
            show_default="in your settings folder",
        ),
    ] = None,
    lock: Annotated[
        bool, typer.Option("--lock", help="Lock a new key with a passphrase, as giving one does.")
    ] = False,
    passphrase_file: options.PassphraseFile = None,
    token_file: Annotated[
        Path | None, typer.Option(help=f"A file with your token. Otherwise {_TOKEN}.")
    ] = None,
    ca: Annotated[Path | None, typer.Option(help="A private authority's certificate.")] = None,
    timeout: Annotated[float, typer.Option(help="Seconds of silence that are a failure.")] = 60,
    retries: Annotated[int, typer.Option(min=0, help="Failures in a row to try again.")] = 8,
    as_json: options.Json = False,
    *,
    reading: Reading,
) -> None:
    """Encrypt inputs here, have a server compute, and decrypt here.

    \b
    Examples:
      tenfold predict http://127.0.0.1:8000 x.npy -o y.npy
      tenfold predict https://models.example visits.csv --id patient \\
          --token-file token.txt --skip-bad-rows -o scores.csv
    """
    from tenfold import serve
    from tenfold.cli.readers import files
    from tenfold.cli.results import Results, decrypted
    from tenfold.cli.writers import Writer

    writer = Writer(output, as_json=as_json, spreadsheet=spreadsheet)
    paths = files.expand(inputs)
    for path in paths:
        if str(path) != "-":
            path.stat()
    outputs.check([writer.file], [*paths, keys, passphrase_file, token_file, ca])
    token = passphrases.first_line(token_file).strip() if token_file else os.environ.get(_TOKEN)
    kept = keys or Path(typer.get_app_dir("tenfold"), "keys")

    def connect(passphrase: str | None) -> "RemoteClient":
        return serve.RemoteClient(
            url,
            token=token or None,
            ca=ca,
            keys=kept,
            passphrase=passphrase,
            timeout=timeout,
            retries=retries,
        )

    try:
        remote = connect((passphrases.new if lock else passphrases.given)(passphrase_file))
    except tenfold.MissingKeyError:
        if lock:
            raise
        # Which key of a folder is needed, and so whether it is locked, shows only with the spec.
        remote = connect(passphrases.existing(passphrase_file, kept))
    with remote:
        if lock and not all(is_locked(str(x)) for x in _key_files(kept)):
            note(f"--lock leaves a key that is already in {kept} as it is. See `tenfold lock`.")
        writer.check(remote.spec)
        batch = files.screened(paths, remote.spec, reading, skip=skip_bad_rows)
        flat, refused = decrypted(remote.client, remote.replies(batch.take(batch.rows.good())))
    writer.write(Results.of(remote.spec, flat, refused, batch.rows, skip=skip_bad_rows))
