"""The `tenfold` command."""

import errno
import io
import sys
import warnings
from typing import Annotated

import typer

import tenfold
from tenfold.cli import compiling, demo, exchange, inspecting, keys, params, remote, serve
from tenfold.cli.options import Command
from tenfold.cli.outputs import appending
from tenfold.cli.terminal import in_flags, note, say
from tenfold.serve import ServiceError

# Typer exits with 2 for wrong usage, and with 130 for Ctrl-C.
_SERVICE_FAILED = 3
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

# Rich tracebacks can print local variables, which may hold plaintexts.
app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for _command in (
    demo.demo,
    compiling.compile,
    inspecting.inspect,
    keys.keygen,
    exchange.encrypt,
    exchange.run,
    exchange.decrypt,
    appending(serve.serve, "log"),
    appending(serve.token, "tokens"),
    serve.page,
    remote.predict,
    remote.rotate,
    keys.lock,
    compiling.encrypt_weights,
    params.params,
):
    app.command(cls=Command)(_command)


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
    """Compute on encrypted data.

    \b
    With a server:
      tenfold compile net.onnx --samples samples.npy -o model.tenfold
      tenfold serve model.tenfold --port 8000
      tenfold predict http://127.0.0.1:8000 x.npy -o y.npy
    By way of files:
      tenfold keygen model.tenfold -o client.key
      tenfold encrypt client.key x.npy -o request.bin
      tenfold run model.tenfold client.eval request.bin -o reply.bin
      tenfold decrypt client.key reply.bin -o y.npy
    """


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    note(in_flags(str(message)))


def _described(error: OSError) -> str:
    if not error.strerror:
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    fix = " Free some space, or write to another disk." * (error.errno in _NO_ROOM)
    return f"{place}{error.strerror}.{fix}"


def main() -> None:
    """Run the command. Tenfold's errors name their cause and fix, so they need no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(prog_name="tenfold")
    except tenfold.Error as error:
        say(*in_flags(f"{type(error).__name__}: {error}").split("\n"), err=True)
        sys.exit(_SERVICE_FAILED if isinstance(error, ServiceError) else 1)
    except OSError as error:
        say(f"Error: {_described(error)}", err=True)
        sys.exit(1)
    except MemoryError:
        say("Error: the memory ran out. Free some, or give fewer samples at a time.", err=True)
        sys.exit(1)
