"""`tenfold inspect`: what a file holds."""

from pathlib import Path
from typing import Annotated, Any

import typer

import tenfold
from tenfold._storage.container import KINDS, SECRET_KINDS, Kind
from tenfold.cli import facts, kinds, options, outputs, passphrases
from tenfold.cli.display import size
from tenfold.cli.terminal import about, finish

# By kind, what an envelope counts.
_ENVELOPED: dict[int, str] = {
    Kind.EVALUATION_KEYS: "keys",
    Kind.PUBLIC_KEY: "keys",
    Kind.REQUEST: "samples",
    Kind.REPLY: "samples",
}
# The others that `tenfold.load` does not open.
_MESSAGES = (Kind.UPDATE, Kind.HELLO, Kind.DEAL, Kind.SHARE, Kind.LEDGER, Kind.SHARE_COUNT)


def inspect(
    file: Annotated[Path, typer.Argument(help="Any file that Tenfold wrote.")],
    spec: Annotated[
        Path | None, typer.Option(help="Write the spec of a model or a client's key here.")
    ] = None,
    passphrase_file: options.PassphraseFile = None,
    as_json: options.Json = False,
) -> None:
    """Show what a file holds, and whether it is secret. No secret is printed.

    \b
    Examples:
      tenfold inspect model.tenfold
      tenfold inspect model.tenfold --spec model.spec
      tenfold inspect request.bin --json
    """
    outputs.check([spec], [file, passphrase_file])
    head = kinds.Head.of(file)
    if not head.kind:
        raise tenfold.FormatError(f"{file} holds {head.name}. Give a file that this Tenfold wrote.")
    if spec:
        kinds.expect(file, Kind.MODEL, Kind.HIDDEN_MODEL, Kind.CLIENT, Kind.SPEC)
    secret, length = head.kind in SECRET_KINDS, file.stat().st_size
    found = {"file": file, "kind": head.kind, "holds": head.name, "bytes": length}
    found |= {"secret": secret, "locked": head.locked}
    lines = [f"{file} holds {head.name}, in {size(length)}."]
    if secret:
        lock = "locked by a passphrase" if head.locked else "not locked; `tenfold lock` locks it"
        lines.append(f"It is secret, and {lock}.")

    details: facts.Described = {}, []
    if not head.locked and (head.kind in _ENVELOPED or head.kind in _MESSAGES):
        with about(file):
            details = _of_message(file, head)
    elif spec or not head.locked or passphrases.given(passphrase_file):
        stored = passphrases.opened(file, passphrase_file, KINDS[head.kind])
        details = _of_stored(stored)
        if spec:
            outputs.save(spec, getattr(stored, "spec", stored).save)
            details[1].extend(["", f"Wrote the spec to {spec}."])
    finish(as_json, found | details[0], *lines, *details[1])


def _of_message(file: Path, head: kinds.Head) -> facts.Described:
    found: dict[str, Any] = {}
    messages = kinds.count_messages(file)
    if head.kind in _ENVELOPED:
        envelope = head.envelope()
        found = {_ENVELOPED[head.kind]: envelope.count}
        found |= {name: getattr(envelope, name) for name in ("spec_id", "key_id", "request_id")}
    found["messages"] = messages
    labels = {name: name.capitalize().replace("_id", " ID") for name in found}
    return found, [facts.line(labels[x], str(found[x])) for x in found if found[x] != ""]


def _of_stored(stored: object) -> facts.Described:
    if isinstance(stored, tenfold.Model):
        return facts.of_model(stored)
    if isinstance(stored, tenfold.Client):
        return facts.of_client(stored)
    if isinstance(stored, tenfold.Spec):
        return facts.of_spec(stored)
    return {"summary": repr(stored)}, [repr(stored)]
