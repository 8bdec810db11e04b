"""The `tenfold` command."""

import sys
from typing import Annotated

import typer

import tenfold
from tenfold.cli import demo, params, serve

# Rich tracebacks can print local variables, which may hold plaintexts.
app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(demo.demo)
app.command()(params.params)
app.command()(serve.serve)
app.command()(serve.token)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"tenfold {tenfold.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Compute on encrypted data."""


def main() -> None:
    """Run the command. Tenfold's errors name their cause and fix, so they need no traceback."""
    try:
        app(prog_name="tenfold")
    except tenfold.Error as error:
        typer.echo(f"{type(error).__name__}: {error}", err=True)
        sys.exit(1)
