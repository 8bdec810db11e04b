"""Makes a module exportable, and exports it quietly."""

from __future__ import annotations

import contextlib
import copy
import io
import logging
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import onnx

from tenfold.errors import UnsupportedError

from ..onnx.file import load_onnx

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_LONGEST_CAUSE = 300


def inference_copy(torch: Any, module: Any) -> Any:
    # Tensors that hooks compute, as weight_norm's does, cannot be copied with their history.
    computed = {
        id(value): value.detach().clone()
        for part in module.modules()
        for value in vars(part).values()
        if isinstance(value, torch.Tensor) and not value.is_leaf
    }
    try:
        return copy.deepcopy(module, computed).cpu().eval()
    except (RuntimeError, TypeError) as error:
        raise UnsupportedError(
            f"the module cannot be copied ({error}). Export it with torch.onnx.export, and "
            "compile that file."
        ) from error


@contextlib.contextmanager
def plain_layers(torch: Any) -> Iterator[None]:
    """Without the fused kernels of nn.TransformerEncoder, which have no export."""
    fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.no_grad():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fused)


@contextlib.contextmanager
def _quiet(torch: Any) -> Iterator[None]:
    """A failing exporter prints and logs the whole graph."""
    level, sink = logging.root.manager.disable, io.StringIO()
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(),
            contextlib.redirect_stdout(sink),
            contextlib.redirect_stderr(sink),
            # This writes from C++, and the older exporter turns it on whatever `verbose` is.
            mock.patch.object(torch._C, "_jit_onnx_log", create=True),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


def exported(torch: Any, module: Any, example: Sequence[Any], **options: Any) -> onnx.ModelProto:
    # Weights may go in a file of their own, so bytes would not do.
    with tempfile.TemporaryDirectory() as directory:
        path, arguments = str(Path(directory) / "module.onnx"), tuple(x.clone() for x in example)
        try:
            with _quiet(torch):
                torch.onnx.export(module, arguments, path, verbose=False, **options)
        except Exception as error:  # it runs the user's code
            # The exporter's own message holds the graph too, so it is not chained.
            raise ExportError(
                f"PyTorch cannot export the module to ONNX: {_cause(error)}. Rewrite that part; if "
                "a package is missing, install tenfold[torch]."
            ) from None
        return load_onnx(path)


class ExportError(UnsupportedError):
    """The exporter's own failure."""


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    line = _COLOURS.sub("", str(error)).strip().partition("\n")[0].partition("[Caused by")[0]
    return line[:_LONGEST_CAUSE].strip().rstrip(".") or type(error).__name__
