"""`tenfold predict` and `tenfold rotate`: the clients of a running `tenfold serve`."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from tenfold._storage.container import is_locked
from tenfold.cli import options, outputs, passphrases
from tenfold.cli.readers.settings import Reading
from tenfold.cli.terminal import finish, note
from tenfold.errors import MissingKeyError

T = TypeVar("T")

_TOKEN = "TENFOLD_TOKEN"
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 24 * 3600}

Url = Annotated[str, typer.Argument(help="Where `tenfold serve` listens.")]
Keys = Annotated[
    Path | None,
    typer.Option(
        envvar="TENFOLD_KEYS",
        help="A secret key, or a folder that keeps one for each model.",
        show_default="in your settings folder",
    ),
]
Lock = Annotated[
    bool, typer.Option("--lock", help="Lock a new key with a passphrase, as giving one does.")
]
TokenFile = Annotated[
    Path | None, typer.Option(help=f"A file with your token. Otherwise {_TOKEN}.")
]
Authority = Annotated[Path | None, typer.Option(help="A private authority's certificate.")]
Timeout = Annotated[float, typer.Option(help="Seconds of silence that are a failure.")]
Retries = Annotated[int, typer.Option(min=0, help="Failures in a row to try again.")]


def _age(text: str) -> float:
    parts = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([smhd]?)", text.strip())
    if not parts:
        raise typer.BadParameter("Give an age such as 30d, 12h, 90m or 45s.")
    return float(parts[1]) * _SECONDS[parts[2]]


@options.with_reading
def predict(
    url: Url,
    inputs: options.Inputs = None,
    output: options.Results = None,
    text: options.Texts = None,
    skip_bad_rows: options.SkipBadRows = False,
    spreadsheet: options.Spreadsheet = False,
    names: options.ColumnNames = None,
    share: options.Share = False,
    keys: Keys = None,
    max_key_age: Annotated[
        float | None,
        typer.Option(parser=_age, metavar="AGE", help="First rotate an older key: 30d, 12h."),
    ] = None,
    min_security: options.MinSecurity = 128,
    lock: Lock = False,
    passphrase_file: options.PassphraseFile = None,
    token_file: TokenFile = None,
    ca: Authority = None,
    timeout: Timeout = 60,
    retries: Retries = 8,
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
      tenfold predict http://127.0.0.1:8000 --text "A fine film."
    """
    from tenfold import serve
    from tenfold.cli.readers import files
    from tenfold.cli.results import Results
    from tenfold.cli.writers import Writer

    writer = Writer(output, as_json=as_json, spreadsheet=spreadsheet, names=names)
    paths = files.named(inputs, text)
    outputs.check([writer.file], [*paths, keys, passphrase_file, token_file, ca])
    kept = _kept(keys)
    connect = functools.partial(
        serve.RemoteClient,
        url,
        token=_token(token_file),
        ca=ca,
        keys=kept,
        timeout=timeout,
        retries=retries,
        min_security=min_security,
        max_key_age=max_key_age,
    )
    with _unlocking(connect, kept, passphrase_file, lock=lock) as remote:
        if lock and not all(is_locked(str(x)) for x in _key_files(kept)):
            note(f"--lock leaves a key that is already in {kept} as it is. See `tenfold lock`.")
        writer.check(remote.spec)
        batch = files.screened(paths, text, remote.spec, reading, skip=skip_bad_rows)[0]
        writer.check_room(remote.spec, len(batch.rows.numbers))
        writer.check_rows(remote.spec, batch.rows)
        flat, refused = remote._predict_each(
            batch.take(), errors="mask", share=share, skip=batch.rows.faults
        )
    writer.write(Results.of(remote.spec, flat, refused, batch.rows, skip=skip_bad_rows))


def rotate(
    url: Url,
    keys: Keys = None,
    min_security: options.MinSecurity = 128,
    lock: Lock = False,
    passphrase_file: options.PassphraseFile = None,
    token_file: TokenFile = None,
    ca: Authority = None,
    timeout: Timeout = 60,
    retries: Retries = 8,
    as_json: options.Json = False,
) -> None:
    """Replace the secret key that `tenfold predict` uses, and the server's keys for it.

    Decrypt first any reply that you have kept, since only the old key opens it.

    \b
    Examples:
      tenfold rotate http://127.0.0.1:8000
      tenfold rotate https://models.example --keys client.key --token-file token.txt
    """
    from tenfold import serve

    kept = _kept(keys)
    replace = functools.partial(
        serve.rotate_key,
        url,
        kept,
        token=_token(token_file),
        ca=ca,
        timeout=timeout,
        retries=retries,
        min_security=min_security,
    )
    done = _unlocking(replace, kept, passphrase_file, lock=lock)
    locked = is_locked(str(done.path))
    finish(
        as_json,
        {"key": done.path, "old_key_id": done.old, "key_id": done.new, "locked": locked},
        f"Replaced the secret key in {done.path} with a new one, "
        f"{'locked' if locked else 'not locked'}. The server has its evaluation keys.",
    )


def _kept(keys: Path | None) -> Path:
    return keys or Path(typer.get_app_dir("tenfold"), "keys")


def _key_files(kept: Path) -> list[Path]:
    return list(kept.glob("*.key")) if kept.is_dir() else [kept]


def _token(file: Path | None) -> str | None:
    return (passphrases.first_line(file).strip() if file else os.environ.get(_TOKEN)) or None


def _unlocking(use: Callable[..., T], kept: Path, file: Path | None, *, lock: bool) -> T:
    """Calls `use` with a `passphrase`, which is asked for only if the key needs one."""
    try:
        return use(passphrase=(passphrases.new if lock else passphrases.given)(file))
    except MissingKeyError:
        if lock:
            raise
        # Which key of a folder is needed, and so whether it is locked, shows only with the spec.
        return use(passphrase=passphrases.existing(file, kept))
