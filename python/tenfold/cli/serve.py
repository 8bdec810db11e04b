"""`tenfold serve`, `tenfold token` for its users, and `tenfold page` to host its page apart."""

import logging
import logging.handlers
import re
from pathlib import Path
from typing import Annotated

import typer

from tenfold.cli import outputs
from tenfold.cli.display import size
from tenfold.cli.options import Json
from tenfold.cli.terminal import finish
from tenfold.serve import Limits, add_user
from tenfold.serve import page as web

_ACCESS, _LIMITS, _BROWSERS = "Access", "Limits", "Browsers"
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def _bytes(text: str) -> int:
    parts = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?", str(text).strip().lower())
    if not parts:
        raise typer.BadParameter("Give a size such as 500MB or 4GiB.")
    return int(float(parts[1]) * (1024 if parts[3] else 1000) ** _UNITS[parts[2] or ""])


def _size_option(text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        parser=_bytes, metavar="SIZE", help=text, rich_help_panel=_LIMITS
    )
    return option


def _log_requests(path: Path | None) -> None:
    # A watched file is opened again after it is rotated.
    handler = logging.handlers.WatchedFileHandler(path) if path else logging.StreamHandler()
    log = logging.getLogger("tenfold.serve.requests")
    log.addHandler(handler)
    log.setLevel(logging.INFO)


def serve(
    model: Annotated[Path, typer.Argument(help="What `tenfold compile` wrote.")],
    host: Annotated[str, typer.Option(help="Any but loopback needs --tokens.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    store: Annotated[
        Path | None,
        typer.Option(help="The folder for clients' evaluation keys.", show_default="MODEL.store"),
    ] = None,
    log: Annotated[
        Path | None, typer.Option(help="The request log's file.", show_default="standard error")
    ] = None,
    tokens: Annotated[
        Path | None,
        typer.Option(help="The users, as `tenfold token` lists them.", rich_help_panel=_ACCESS),
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(help="A PEM certificate chain.", rich_help_panel=_ACCESS)
    ] = None,
    tls_key: Annotated[
        Path | None, typer.Option(help="The certificate's PEM key.", rich_help_panel=_ACCESS)
    ] = None,
    key_disk: Annotated[
        int | None, _size_option(f"Disk for evaluation keys; {Limits.key_disk >> 30}GiB.")
    ] = None,
    key_memory: Annotated[
        int | None, _size_option(f"Memory for evaluation keys; {Limits.key_memory >> 30}GiB.")
    ] = None,
    request_size: Annotated[
        int | None, _size_option(f"The largest request; {Limits.request_size >> 20}MiB.")
    ] = None,
    queue: Annotated[
        int, typer.Option(min=1, help="Jobs under way at once.", rich_help_panel=_LIMITS)
    ] = Limits.queue,
    workers: Annotated[
        int | None,
        typer.Option(
            min=1, help="Jobs running at once.", show_default="one a core", rich_help_panel=_LIMITS
        ),
    ] = None,
    grace: Annotated[
        float, typer.Option(help="Seconds to finish jobs at shutdown.", rich_help_panel=_LIMITS)
    ] = Limits.grace,
    as_json: Json = False,
    with_page: Annotated[
        bool,
        typer.Option("--page/--no-page", help="Serve a page at /.", rich_help_panel=_BROWSERS),
    ] = True,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ORIGIN",
            help="Let pages of this origin call the server. Give it once for each.",
            rich_help_panel=_BROWSERS,
        ),
    ] = None,
) -> None:
    """Answer encrypted requests over HTTP, until Ctrl-C or SIGTERM.

    \b
    Examples:
      tenfold serve model.tenfold --port 8000
      tenfold token alice --tokens tokens.txt
      tenfold serve model.tenfold --host 0.0.0.0 --tokens tokens.txt \\
          --tls-cert cert.pem --tls-key key.pem
    """
    from tenfold.serve import Service

    limits = Limits(
        key_disk=Limits.key_disk if key_disk is None else key_disk,
        key_memory=Limits.key_memory if key_memory is None else key_memory,
        request_size=Limits.request_size if request_size is None else request_size,
        queue=queue,
        workers=workers,
        grace=grace,
    )
    _log_requests(log)
    service = Service(
        model,
        host=host,
        port=port,
        tokens=tokens,
        tls_cert=tls_cert,
        tls_key=tls_key,
        store=store,
        limits=limits,
        page=with_page,
        allow_origins=allow_origin or (),
    )
    capacity = service.capacity
    facts = {
        "url": service.url,
        "model": service.fingerprint,
        "store": str(service.store),
        "workers": capacity.workers,
        "queue": capacity.queue,
        "max_samples": capacity.samples,
        "max_stored_keys": capacity.stored,
        "max_loaded_keys": capacity.loaded,
        "page": f"{service.url}/" if with_page and web.is_installed() else None,
    }
    lines = (
        f"Serving {model} at {service.url}, {'to its users' if tokens else 'without tokens'}. "
        f"Its routes are at {service.url}/docs",
        f"Keys  {size(capacity.key_bytes)} a client: up to {capacity.stored} in {service.store}, "
        f"and {capacity.loaded} in memory",
        f"Jobs  {capacity.workers} at once and {capacity.queue} under way, "
        f"of up to {capacity.samples} samples",
        *[f"Page  {facts['page'] or web.HOW_TO_GET}"] * with_page,
    )
    service.run(lambda: finish(as_json, facts, *lines))


def token(
    user: Annotated[str, typer.Argument(help="A name, for the request log.")],
    tokens: Annotated[Path, typer.Option(help="The file, which is made if need be.")] = Path(
        "tokens.txt"
    ),
    replace: Annotated[bool, typer.Option("--replace", help="Revoke the user's token.")] = False,
    as_json: Json = False,
) -> None:
    """Add a user of `tenfold serve`, and print their token. The file keeps only its hash.

    \b
    Examples:
      tenfold token alice --tokens tokens.txt
      tenfold token alice --tokens tokens.txt --replace
    """
    made = add_user(tokens, user, replace=replace)
    finish(as_json, {"user": user, "token": made}, made)


def page(
    folder: Annotated[Path, typer.Argument(help="Where to write it. It is made if need be.")],
    server: Annotated[str, typer.Option(metavar="URL", help="Where `tenfold serve` answers.")],
    as_json: Json = False,
) -> None:
    """Write the page for browsers as static files, to host it apart from the model.

    \b
    Examples:
      tenfold page site --server https://models.example/risk
      tenfold serve model.tenfold --no-page --allow-origin https://app.example
    """
    index = folder / "index.html"
    files = {folder / "static" / name: path.read_bytes() for name, path in web.files().items()}
    files[index] = web.index(server).encode()
    # These are common names, so only an earlier copy of this page is replaced.
    is_ours = index.is_file() and b"<title>Tenfold:" in index.read_bytes()
    if not is_ours and (taken := [path for path in files if path.exists()]):
        raise outputs.OverwriteError(f"{taken[0]} exists. Choose another folder.")
    (folder / "static").mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        outputs.write(path, content)
    advice = "Host it over HTTPS, and start the server with --allow-origin and that host's origin."
    finish(as_json, {"folder": folder, "server": server}, f"Wrote the page to {folder}. {advice}")
