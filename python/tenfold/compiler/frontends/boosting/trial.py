"""Tries a saved model in a process of its own.

The libraries trust their files: a wrong length or index in one ends the process that reads it, or
takes all its memory.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import subprocess
import sys
from typing import Any

import numpy as np

from tenfold.errors import Error, FormatError

from .booster import Library

# Far more than a whole file needs: at least, and then for each of its bytes.
_SECONDS, _SECONDS_A_BYTE = 120, 1e-5
_MEMORY, _MEMORY_A_BYTE = 1 << 32, 200
_STARTED, _REFUSED = b"<tenfold: started>", b"<tenfold: refused>"


def library_named(name: str) -> Library:
    library: Library = importlib.import_module(f"{__package__}.{name}").LIBRARY
    return library


def fault(name: str, data: bytes) -> str | None:
    """Why the library cannot read this file, if it cannot."""
    settings = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": "1"}
    # The current folder may be the one that the file came in, so nothing is imported from it.
    script = f"import sys; del sys.path[0]; from {__name__} import _main; _main({name!r})"
    try:
        done = subprocess.run(
            [sys.executable, "-c", script],
            input=data,
            capture_output=True,
            env=os.environ | settings | {"PYTHONSAFEPATH": ""},
            timeout=_SECONDS + _SECONDS_A_BYTE * len(data),
            check=False,
        )
    except subprocess.TimeoutExpired:
        return "it never finishes"
    if _STARTED not in done.stdout:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise FormatError(
            f"{sys.executable} could not be started to try the file ({said}). Load the model with "
            "its library, and compile that."
        )
    if _REFUSED in done.stdout:
        return done.stdout.partition(_REFUSED)[2].decode(errors="replace").partition("\n")[0]
    return "it crashes on it" if done.returncode else None


class _Unseen:
    def categories(self, feature: int) -> None:
        return None

    def values(self, feature: int) -> list[Any]:
        return []

    def are_integers(self) -> bool:
        return False


def _main(name: str) -> None:
    library, data = library_named(name), sys.stdin.buffer.read()
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # It fails where the limit is lower already.
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY + _MEMORY_A_BYTE * len(data),) * 2)
    os.write(1, _STARTED)
    try:
        model = library.load(data)
        width = library.features(model)[0]
        library.texts(model)
        # Reading again with the samples raises these again, if they still hold.
        with contextlib.suppress(Error):
            codings = library.read(model, _Unseen()).codings
            with contextlib.suppress(ValueError, TypeError):
                library.ask(model, "predict", np.zeros((1, width)), codings)
    except Exception as error:  # the libraries raise classes with no common base
        os.write(1, _REFUSED + library.cause(error).encode(errors="replace") + b"\n")
