"""`tenfold keygen` and `tenfold lock`."""

from pathlib import Path
from typing import Annotated

import typer

from tenfold._storage import container
from tenfold._storage.container import SECRET_KINDS, Kind
from tenfold._util.security import security_level
from tenfold.cli import kinds, options, outputs, passphrases
from tenfold.cli.display import size
from tenfold.cli.terminal import finish, note
from tenfold.errors import FormatError
from tenfold.model.inference import Client


def keygen(
    spec: Annotated[
        Path,
        typer.Argument(help="A spec or a model; or a secret key, to make its other keys again."),
    ],
    output: Annotated[Path | None, options.output("the new secret key")] = None,
    evaluation_keys: Annotated[
        Path | None,
        typer.Option(
            help="Where to write the server's keys.", show_default="the key's name, .eval"
        ),
    ] = None,
    public_key: Annotated[
        Path | None, typer.Option(help="Also write a key for `tenfold encrypt-weights` here.")
    ] = None,
    min_security: options.MinSecurity = 128,
    lock: Annotated[
        bool, typer.Option("--lock", help="Lock the key with a passphrase, as giving one does.")
    ] = False,
    passphrase_file: options.PassphraseFile = None,
    as_json: options.Json = False,
) -> None:
    """Make a secret key, which you keep, and evaluation keys, which the server gets.

    \b
    Examples:
      tenfold keygen model.spec -o client.key
      tenfold keygen model.spec -o client.key --lock
      tenfold keygen client.key --evaluation-keys client.eval
    """
    wanted = Kind.SPEC, Kind.MODEL, Kind.HIDDEN_MODEL, Kind.CLIENT
    is_key = kinds.expect(spec, *wanted).kind == Kind.CLIENT
    if is_key and (output or lock):
        raise typer.BadParameter("This is a key already. Give a spec, or see `tenfold lock`.")
    if not (is_key or output):
        raise typer.BadParameter("Say where to write the secret key: -o client.key")
    key = output or spec
    evaluation_keys = evaluation_keys or key.parent / f"{key.stem}.eval"
    if output:
        outputs.check_new(output)
    outputs.check([output, evaluation_keys, public_key], [spec, passphrase_file])

    stored = passphrases.opened(spec, passphrase_file, *wanted)
    described = getattr(stored, "spec", stored)
    described._native.check_security(security_level(min_security, "min_security"))
    client = stored if is_key else Client(described)
    outputs.check_room(evaluation_keys, client.spec.key_bytes, "the evaluation keys")
    lines = []
    # The secret key goes first: if it cannot be written, no other file is replaced.
    if output:
        passphrase = (
            passphrases.new(passphrase_file) if lock else passphrases.given(passphrase_file)
        )
        outputs.write_key(output, client.to_bytes(passphrase=passphrase))
        state = "locked" if passphrase else "not locked"
        lines.append(f"Wrote the secret key to {output}, {state}. Keep it to yourself.")
    outputs.save(evaluation_keys, client.evaluation_keys)
    length = size(evaluation_keys.stat().st_size)
    lines.append(f"Wrote the evaluation keys to {evaluation_keys} ({length}), for the server.")
    if public_key:
        outputs.write(public_key, client.public_key())
        lines.append(f"Wrote the public key to {public_key}, for the model's owner.")
    found = {"key": key, "evaluation_keys": evaluation_keys, "public_key": public_key}
    finish(as_json, {**found, "locked": kinds.Head.of(key).locked}, *lines)


def lock(
    key: Annotated[Path, typer.Argument(help="Any secret key that is not locked.")],
    output: Annotated[Path, options.output("the locked copy")],
    passphrase_file: options.PassphraseFile = None,
    as_json: options.Json = False,
) -> None:
    """Make a copy of a secret key that only a passphrase opens.

    \b
    Example:
      tenfold lock client.key -o locked.key
    """
    outputs.check_new(output)
    outputs.check([output], [key])
    if kinds.Head.of(key).locked:
        raise FormatError(f"{key} is locked already. Use it as it is.")
    # Opened first, so that a damaged key is not locked away as if it were whole.
    stored = passphrases.opened(key, None, *SECRET_KINDS)
    # A copy in another folder must start from what the key has shared so far.
    is_counted = isinstance(stored, Client) and stored.spec.shares
    data = stored.to_bytes() if is_counted else key.read_bytes()
    outputs.write_key(output, container.lock(data, passphrases.new(passphrase_file)))
    note(f"{key} is still there, and not locked. Delete it once you have tried the copy.")
    finish(as_json, {"key": output, "locked": True}, f"Wrote the locked key to {output}.")
